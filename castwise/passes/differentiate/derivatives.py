"""The derivative of each elementwise op: one rule for each operand.

A rule takes the cotangent `g`, the op's result `r` and its operands, and gives that operand's
cotangent. `None` says that the result does not move with the operand. An op that never gives a
float or a complex needs no row.

For a complex `x + iy` the cotangent here is `dL/dx - i dL/dy`. With that choice a holomorphic
function has the same rule as its real namesake. `differentiate` conjugates on the way in and out.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from castwise.ir import dtypes
from castwise.rewriting.builder import Value, fn

Rule: TypeAlias = Callable[..., Value | None]

_LN2, _LN10 = math.log(2), math.log(10)
_ERF_SLOPE = 2 / math.sqrt(math.pi)
_DIGAMMA_SHIFT = 10
_DIGAMMA_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)
"""B(2k) / 2k, for the Bernoulli numbers B. From 10 upwards they reach float64's precision."""


def nonzero(x: Value) -> Value:
    """`x`, with 1 for 0. Masking a quotient afterwards would leave a NaN in its own derivative."""
    return fn.where(x == 0, 1, x)


def _same(g: Value, *_: Value) -> Value:
    return g


def _absolute(g: Value, r: Value, x: Value) -> Value:
    if dtypes.is_complex(x.dtype):
        return fn.complex(g * (fn.real(x) / nonzero(r)), -g * (fn.imag(x) / nonzero(r)))
    return g * fn.sign(x)


def _sign(g: Value, r: Value, x: Value) -> Value | None:
    return fn.complex(0, fn.imag(g * r)) / nonzero(x) if dtypes.is_complex(x.dtype) else None


def _arcsinh(g: Value, r: Value, x: Value) -> Value:
    return g / (fn.sqrt(1 + x * x) if dtypes.is_complex(x.dtype) else fn.hypot(x, 1))


def _power_base(g: Value, r: Value, x: Value, y: Value) -> Value | None:
    if y.constant is None:
        return g * y * fn.power(fn.where((x == 0) & (y == 0), 1, x), y - 1)
    if y.constant == 0:
        return None
    if y.constant == 1:
        return g
    return g * y * (x if y.constant == 2 else fn.power(x, y - 1))


def _power_exponent(g: Value, r: Value, x: Value, y: Value) -> Value:
    return g * r * fn.log(nonzero(x))


def _chosen(g: Value, r: Value, x: Value, other: Value) -> Value:
    """The cotangent of an operand of a maximum or a minimum. A tie is shared evenly."""
    return fn.where(x == r, fn.where(other == r, 0.5 * g, g), 0)


def _clip(operand: int) -> Rule:
    def rule(g: Value, r: Value, x: Value, low: Value, high: Value) -> Value:
        raised = fn.maximum(x, low)
        if operand == 2:
            return _chosen(g, r, high, raised)
        return _chosen(_chosen(g, r, raised, high), raised, *((low, x) if operand else (x, low)))

    return rule


def _log_share(exponential: str) -> Rule:
    """x's share of `log(exp(x) + exp(y))`. It needs no `r`, which may be infinite."""

    def rule(g: Value, r: Value, x: Value, y: Value) -> Value:
        gap = fn.where((x == y) & fn.isinf(x), 0, x - y)
        return g * fn.expit(gap * _LN2 if exponential == "exp2" else gap)

    return rule


def _over_squared_length(numerator: Value, x: Value, y: Value) -> Value:
    length = nonzero(fn.hypot(x, y))
    return numerator / length / length


def _digamma(x: Value) -> Value:
    """Reflects a negative argument, steps up by the recurrence, then sums the asymptotic series."""
    reflected = x <= 0
    start = fn.where(reflected, 1 - x, x)
    far = start + _DIGAMMA_SHIFT
    step, series = 1 / (far * far), x.like(0)
    for coefficient in reversed(_DIGAMMA_SERIES):
        series = (series + coefficient) * step
    total = fn.log(far) - 0.5 / far - series
    for k in reversed(range(_DIGAMMA_SHIFT)):
        total = total - 1 / (start + k)
    angle = math.pi * fn.where(reflected, x - fn.rint(x), 0.25)
    return fn.where(reflected, total - math.pi / fn.tan(angle), total)


def _symmetric(rule: Rule) -> tuple[Rule, Rule]:
    return rule, lambda g, r, x, y: rule(g, r, y, x)


_MODULO = (_same, lambda g, r, x, y: -g * fn.rint((x - r) / y))

DERIVATIVES: dict[str, tuple[Rule | None, ...]] = {
    "positive": (_same,),
    "negative": (lambda g, r, x: -g,),
    "add": (_same, _same),
    "subtract": (_same, lambda g, r, x, y: -g),
    "multiply": _symmetric(lambda g, r, x, y: g * y),
    "divide": (lambda g, r, x, y: g / y, lambda g, r, x, y: -(g / y) * r),
    "reciprocal": (lambda g, r, x: -g * r * r,),
    "square": (lambda g, r, x: g * (2 * x),),
    "sqrt": (lambda g, r, x: g / (2 * r),),
    "cbrt": (lambda g, r, x: g / (3 * r * r),),
    "power": (_power_base, _power_exponent),
    "float_power": (_power_base, _power_exponent),
    "hypot": _symmetric(lambda g, r, x, y: g * (x / nonzero(r))),
    "exp": (lambda g, r, x: g * r,),
    "exp2": (lambda g, r, x: g * r * _LN2,),
    "expm1": (lambda g, r, x: g * fn.exp(x),),
    "log": (lambda g, r, x: g / x,),
    "log2": (lambda g, r, x: g / (x * _LN2),),
    "log10": (lambda g, r, x: g / (x * _LN10),),
    "log1p": (lambda g, r, x: g / (1 + x),),
    "logaddexp": _symmetric(_log_share("exp")),
    "logaddexp2": _symmetric(_log_share("exp2")),
    "sin": (lambda g, r, x: g * fn.cos(x),),
    "cos": (lambda g, r, x: -g * fn.sin(x),),
    "tan": (lambda g, r, x: g * (1 + r * r),),
    "arcsin": (lambda g, r, x: g / fn.sqrt((1 - x) * (1 + x)),),
    "arccos": (lambda g, r, x: -g / fn.sqrt((1 - x) * (1 + x)),),
    "arctan": (lambda g, r, x: g / (1 + x * x),),
    "arctan2": (
        lambda g, r, y, x: g * _over_squared_length(x, x, y),
        lambda g, r, y, x: -g * _over_squared_length(y, x, y),
    ),
    "sinh": (lambda g, r, x: g * fn.cosh(x),),
    "cosh": (lambda g, r, x: g * fn.sinh(x),),
    "tanh": (lambda g, r, x: g * ((1 - r) * (1 + r)),),
    "arcsinh": (_arcsinh,),
    "arccosh": (lambda g, r, x: g / (fn.sqrt(x - 1) * fn.sqrt(x + 1)),),
    "arctanh": (lambda g, r, x: g / ((1 - x) * (1 + x)),),
    "deg2rad": (lambda g, r, x: fn.deg2rad(g),),
    "rad2deg": (lambda g, r, x: fn.rad2deg(g),),
    "absolute": (_absolute,),
    "fabs": (_absolute,),
    "sign": (_sign,),
    "copysign": (lambda g, r, x, y: g * fn.sign(x) * fn.sign(r), None),
    "conjugate": (lambda g, r, x: fn.conjugate(g),),
    "real": (lambda g, r, x: fn.complex(g, 0),),
    "imag": (lambda g, r, x: fn.complex(0, -g),),
    "complex": (lambda g, r, x, y: fn.real(g), lambda g, r, x, y: -fn.imag(g)),
    "where": (
        None,
        lambda g, r, test, x, y: fn.where(test, g, 0),
        lambda g, r, test, x, y: fn.where(test, 0, g),
    ),
    **dict.fromkeys(("maximum", "minimum", "fmax", "fmin"), _symmetric(_chosen)),
    "clip": (_clip(0), _clip(1), _clip(2)),
    **dict.fromkeys(("ceil", "floor", "rint", "trunc", "modf_whole", "spacing"), (None,)),
    "floor_divide": (None, None),
    "remainder": _MODULO,
    "fmod": _MODULO,
    "modf_fraction": (_same,),
    "frexp_mantissa": (lambda g, r, x: fn.ldexp(g, -fn.frexp_exponent(x)),),
    "ldexp": (lambda g, r, x, n: fn.ldexp(g, n), None),
    "nextafter": (_same, None),
    "heaviside": (None, lambda g, r, x, y: fn.where(x == 0, g, 0)),
    "erf": (lambda g, r, x: g * _ERF_SLOPE * fn.exp(-x * x),),
    "erfc": (lambda g, r, x: g * -_ERF_SLOPE * fn.exp(-x * x),),
    "expit": (lambda g, r, x: g * r * fn.expit(-x),),
    "logit": (lambda g, r, x: g / (x * (1 - x)),),
    "gammaln": (lambda g, r, x: g * _digamma(x),),
    "xlogy": (
        lambda g, r, x, y: g * fn.log(y),
        lambda g, r, x, y: g * (x / fn.where((x == 0) & (y == 0), 1, y)),
    ),
}
