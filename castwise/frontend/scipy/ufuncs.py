"""The ufuncs of `scipy.special` that have no op, and the way to those that have one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.dialects import promotion
from castwise.dialects.elementwise import OPS
from castwise.errors import TraceError
from castwise.frontend.numbers.operators import in_double, keeps_double
from castwise.frontend.numpy import ufuncs
from castwise.frontend.numpy.parameters import constant
from castwise.frontend.scipy import incomplete, names, stirling
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.dispatch import unsupported
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes


def _where(test: Any, chosen: Any, otherwise: Any) -> Tracer:
    return elementwise("where", test, chosen, otherwise)


def erfcinv(y: Tracer) -> Any:
    return elementwise("ndtri", y * 0.5) * -0.7071067811865476


def log_expit(x: Tracer) -> Tracer:
    below = x < 0
    rest = np.log1p(np.exp(_where(below, x, -x)))
    return _where(below, x - rest, -rest)


def xlog1py(x: Tracer, y: Tracer) -> Any:
    idle = (x == 0) & ((y <= -1) | np.isinf(y))
    return x * _where(idle, 0, np.log1p(y))


def entr(x: Tracer) -> Tracer:
    return _where(x <= 0, _where(x == 0, x * x, -math.inf), -x * np.log(x))


def rel_entr(x: Tracer, y: Tracer) -> Tracer:
    ratio = x / y
    apart = _where((ratio > 1e-30) & (ratio < 1e30), np.log(ratio), np.log(x) - np.log(y))
    inside = x * _where((ratio > 0.5) & (ratio < 2), np.log1p((x - y) / y), apart)
    outside = _where((x == 0) & (y >= 0), constant(0, x.dtype), math.inf)
    return _where(((x > 0) & (y > 0)) | np.isnan(x) | np.isnan(y), inside, outside)


def kl_div(x: Tracer, y: Tracer) -> Tracer:
    entropy = rel_entr(x, y)
    return _where((x > 0) & (y > 0), entropy - x + y, _where(entropy == 0, y, entropy))


def _is_pole(x: Tracer) -> Any:
    return (x <= 0) & (x == np.floor(x))


def _has_negative_gamma(x: Tracer) -> Any:
    return (x < 0) & (np.floor(x * 0.5) * 2 != np.floor(x))


def _log_beta(a: Tracer, b: Tracer) -> tuple[Tracer, Tracer]:
    """The logarithm of its size, and where it is negative.

    The large terms of the three `gammaln` are cancelled by hand, in Stirling's formula.
    """
    small, large = _where(a < b, a, b), _where(a < b, b, a)
    # Between whole numbers, the pole of the sum may cancel that of the smaller one.
    finite = _is_pole(small) & (large > 0) & _is_pole(small + large)
    flipped = finite & _has_negative_gamma(-large)
    small = _where(finite, 1 - small - large, small)
    small, large = _where(small < large, small, large), _where(small < large, large, small)
    total, of_small = small + large, elementwise("gammaln", small)
    plain = of_small + (elementwise("gammaln", large) - elementwise("gammaln", total))
    shared = stirling.rest(large) - stirling.rest(total) - (large - 0.5) * np.log1p(small / large)
    lone = of_small + small - small * np.log(total)
    both = stirling.HALF_LOG_OF_A_TURN - 0.5 * np.log(small) - small * np.log1p(large / small)
    far = shared + _where(small < stirling.HOLDS_FROM, lone, both + stirling.rest(small))
    size = _where((large >= stirling.HOLDS_FROM) & (total >= stirling.HOLDS_FROM), far, plain)
    size = _where((large == math.inf) & np.isfinite(small), small * -math.inf, size)
    poles = _is_pole(small) | _is_pole(large)
    negative = _has_negative_gamma(small) ^ _has_negative_gamma(large) ^ _has_negative_gamma(total)
    return _where(poles, math.inf, size), (negative ^ flipped) & ~poles


def betaln(a: Tracer, b: Tracer) -> Tracer:
    return _log_beta(a, b)[0]


def beta(a: Tracer, b: Tracer) -> Tracer:
    logarithm, negative = _log_beta(a, b)
    return _where(negative, -np.exp(logarithm), np.exp(logarithm))


FORMULAS: dict[str, Callable[..., Tracer]] = {
    each.__name__: each
    for each in (erfcinv, log_expit, xlog1py, entr, rel_entr, kl_div, beta, betaln)
}
_WITHOUT_OP = FORMULAS | incomplete.FORMULAS
COMPILED = frozenset((*_WITHOUT_OP, *OPS, "digamma"))
"""A ufunc of `scipy.special` is compiled if it has one of these names."""


def _by_formula(
    ufunc: np.ufunc, *inputs: Any, out: Any = None, where: Any = True, **options: Any
) -> Any:
    name, mode, plain = ufunc.__name__, primitives.mode(), out is None and where is True
    if plain and mode.name != "numpy" and keeps_double(inputs):
        return in_double(lambda: _by_formula(ufunc, *inputs, **options))
    types = [primitives.type_of(each) for each in inputs]
    loop = promotion.resolve(name, promotion.special_rule, types, mode).inputs
    casting, dtype = options.pop("casting", "same_kind"), options.pop("dtype", None)
    if options:
        raise TraceError(f"scipy.special.{name} cannot be compiled with {', '.join(options)}=")
    if mode.name == "numpy" or dtype is not None:
        loop = ufuncs.requested_loop(ufunc, types, dtype, None, casting)
    result = _WITHOUT_OP[name](*(primitives.cast(x, d, "scipy") for x, d in zip(inputs, loop)))
    if plain:
        return result
    return ufuncs.apply_ufunc(np.positive, result, out=out, where=where, casting=casting)


def apply_ufunc(ufunc: np.ufunc, *inputs: Any, **options: Any) -> Any:
    """Any elementwise ufunc. Another library's may have the name of one of SciPy's."""
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return ufuncs.apply_ufunc(ufunc, *inputs, **options)
    row, is_scipys = OPS.get(name), bool(names.names_of(ufunc))
    takes_complex = is_scipys and any("D" in loop for loop in ufunc.types)
    if takes_complex and any(dtypes.is_complex(primitives.type_of(x).dtype) for x in inputs):
        return unsupported(f"scipy.special.{name} of complex numbers", ufunc, inputs, options)
    if is_scipys and name in _WITHOUT_OP:
        return _by_formula(ufunc, *inputs, **options)
    if is_scipys and row is None:
        return unsupported(f"scipy.special.{name}", ufunc, inputs, options)
    if not is_scipys and row and row.rule is promotion.special_rule:
        return unsupported(f"the ufunc {name}", ufunc, inputs, options)
    return ufuncs.apply_ufunc(ufunc, *inputs, **options)
