"""The elementwise functions that are no ufuncs."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy._core import umath

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numbers import integers
from castwise.frontend.numpy.parameters import (
    common_dtype,
    constant,
    converted,
    inexact_dtype,
    rounded,
    widened,
)
from castwise.frontend.tracing import dispatch, primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.primitives import asarray, deliver, elementwise, integer, like
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL

LIBRARY = Library()
implements = LIBRARY.implements


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return dispatch.call_function(np.nonzero, (condition,), {})
    if len(choices) != 2:
        raise ArgumentError("np.where needs a condition and two choices")
    result = elementwise("where", condition, *choices)
    result.scalar = False
    return result


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tracer:
    conditions, choices = [asarray(each) for each in condlist], list(choicelist)
    if not conditions or len(conditions) != len(choices):
        raise ArgumentError("np.select needs one choice for each of one or more conditions")
    if any(condition.dtype != BOOL for condition in conditions):
        raise DTypeError("the conditions of np.select must be bool arrays")
    dtype = common_dtype("select", [*choices, default])
    result = converted(default, dtype)
    for condition, value in zip(reversed(conditions), reversed(choices)):
        result = where(condition, converted(value, dtype), result)
    return result.copy()


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    **options: Any,
) -> Any:
    x, low, high = asarray(a), a_min if min is None else min, a_max if max is None else max
    if dtypes.is_integer(x.dtype):  # NumPy drops a Python int that is beyond the dtype's range
        limits = np.iinfo(x.dtype)
        low = None if isinstance(low, int) and low <= limits.min else low
        high = None if isinstance(high, int) and high >= limits.max else high
        if type(low) is DeviceNumber and low.kind is int:
            low = integers.extreme(builtins.max, low, limits.min)
        if type(high) is DeviceNumber and high.kind is int and limits.max < 2**63:
            high = integers.extreme(builtins.min, high, limits.max)
    ufuncs = {
        (True, True): umath.clip,  # type: ignore[attr-defined]
        (True, False): np.maximum,
        (False, True): np.minimum,
        (False, False): np.positive,
    }
    bounds = [bound for bound in (low, high) if bound is not None]
    return ufuncs[low is not None, high is not None](x, *bounds, out=out, **options)


def by_parts(function: Callable[[Tracer], Tracer], x: Tracer) -> Tracer:
    if dtypes.is_complex(x.dtype):
        return elementwise("complex", function(real(x)), function(imag(x)))
    return function(x)


def _round_integers(x: Tracer, places: int) -> Tracer:
    """In integers, where NumPy goes through float64: the device may have no double."""
    unit = 10 ** min(places, 20)  # no integer dtype has more digits
    if unit // 2 > np.iinfo(x.dtype).max or unit >= 2**63:
        return primitives.full(x.dims, 0, x.dtype)
    exact = x if x.dtype.itemsize == 8 else converted(x, dtypes.I64)
    step = constant(unit, exact.dtype)
    quotient, twice = exact // step, exact % step * 2
    up = (twice > step) | ((twice == step) & (quotient % 2 == 1))
    return converted((quotient + converted(up, exact.dtype)) * step, x.dtype)


@implements(np.round, np.around)
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Tracer:
    x, digits = asarray(a), integer(decimals, "decimals")
    if dtypes.is_integer(x.dtype):
        whole = x.copy("K") if digits >= 0 else like(_round_integers(x, -digits), x, "A")
        return deliver(whole, out)

    def rounded(part: Tracer) -> Tracer:
        if not digits:
            return elementwise("rint", part)
        scale = constant(10.0 ** min(abs(digits), 308), part.dtype)
        there, back = ("multiply", "divide") if digits > 0 else ("divide", "multiply")
        return elementwise(back, elementwise("rint", elementwise(there, part, scale)), scale)

    result = by_parts(rounded, x)
    if dtypes.is_complex(x.dtype) or digits:
        result = like(result, x, "K" if dtypes.is_complex(x.dtype) else "A")
    return deliver(result, out)


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Tracer:
    return deliver(elementwise("trunc", x), out)


@implements(np.real)
def real(val: Any) -> Tracer:
    x = asarray(val)
    return primitives.part(x, "real") if dtypes.is_complex(x.dtype) else x


@implements(np.imag)
def imag(val: Any) -> Tracer:
    x = asarray(val)
    if dtypes.is_complex(x.dtype):
        return primitives.part(x, "imag")
    zeros = like(primitives.full(x.dims, 0, x.dtype), x, "A")
    zeros.writable, zeros.scalar = False, x.scalar
    return zeros


def conjugated(x: Tracer) -> Tracer:
    """Unlike `np.conjugate`, it leaves bool as it is."""
    return elementwise("conjugate", x) if dtypes.is_complex(x.dtype) else x


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Tracer:
    x = asarray(z)
    result = elementwise("arctan2", imag(x) if dtypes.is_complex(x.dtype) else 0, real(x))
    return elementwise("multiply", result, constant(180 / math.pi, result.dtype)) if deg else result


@implements(np.sinc)
def sinc(x: Any) -> Any:
    source = asarray(x)
    dtype = inexact_dtype(source)
    turn = converted(source, dtype) * constant(math.pi, dtype)
    one, at_zero = constant(1, dtype), turn == 0
    safe = elementwise("where", at_zero, one, turn)
    series = one - turn * turn / constant(6, dtype)  # 1, with the right second derivative
    return elementwise("where", at_zero, series, elementwise("sin", safe) / safe)


@implements(np.i0)
def i0(x: Any) -> Tracer:
    source = asarray(x)
    dtype = inexact_dtype(source)
    wide = widened(source, dtype)
    result = rounded(elementwise("where", np.isinf(wide), np.inf, elementwise("i0", wide)), dtype)
    result.scalar = False
    return result


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tracer:
    def replace(part: Tracer) -> Tracer:
        largest = float(dtypes.finfo(part.dtype).max)
        high = constant(largest, part.dtype) if posinf is None else posinf
        low = constant(-largest, part.dtype) if neginf is None else neginf
        result = part
        for found, value in ((np.isnan, nan), (isposinf, high), (isneginf, low)):
            result = elementwise("where", found(part), converted(value, part.dtype), result)
        return result

    source = asarray(x)
    result = by_parts(replace, source) if dtypes.is_inexact(source.dtype) else source
    return deliver(like(result, source), None if copy or source.scalar else source)


@implements(np.isposinf)
def isposinf(x: Any, out: Any = None) -> Tracer:
    return deliver(elementwise("isinf", x) & ~elementwise("signbit", x), out)


@implements(np.isneginf)
def isneginf(x: Any, out: Any = None) -> Tracer:
    return deliver(elementwise("isinf", x) & elementwise("signbit", x), out)


@implements(np.isreal)
def isreal(x: Any) -> Tracer:
    return elementwise("logical_not", imag(x))


@implements(np.iscomplex)
def iscomplex(x: Any) -> Tracer:
    result = converted(imag(x), BOOL)
    return result if dtypes.is_complex(asarray(x).dtype) else result.copy()


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    dtype = common_dtype("isclose", [a, b])
    x, y = converted(a, dtype), converted(b, dtype)
    equal = x == y
    if not dtypes.is_inexact(dtype):
        x, y = converted(x, inexact_dtype(x)), converted(y, inexact_dtype(y))
    size = abs(y)
    allowed = converted(atol, size.dtype) + converted(rtol, size.dtype) * size
    close = ((abs(x - y) <= allowed) & elementwise("isfinite", y)) | equal
    return close | (elementwise("isnan", x) & elementwise("isnan", y)) if equal_nan else close
