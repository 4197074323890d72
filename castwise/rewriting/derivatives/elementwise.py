"""The derivative of each elementwise op: one rule for each operand.

A rule takes the cotangent `g`, the op's result `r` and its operands, and gives that operand's
cotangent. `None` says that the result does not move with the operand. An op that never gives a
float or a complex needs no row. A formula that needs care for its accuracy is in `slopes.py`.

For a complex `x + iy` the cotangent here is `dL/dx - i dL/dy`. With that choice a holomorphic
function has the same rule as its real namesake. `differentiate` conjugates on the way in and out.

A rule multiplies by the slope, so `push-forward` gives it a tangent in place of `g`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from typing import TypeAlias

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES, ElementwiseOp
from castwise.ir import dtypes
from castwise.ir.op import Op
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.derivatives import slopes, special_slopes
from castwise.rewriting.derivatives.slopes import nonzero, plus_one, times_i
from castwise.rewriting.formulas.special import digamma_between_poles, exp_of_square

Rule: TypeAlias = Callable[..., Value | None]

_LN2, _LN10 = math.log(2), math.log(10)
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _same(g: Value, *_: Value) -> Value:
    return g


def _absolute(g: Value, r: Value, x: Value) -> Value:
    if dtypes.is_complex(x.dtype):
        cosine, sine = slopes.direction(fn.real(x), fn.imag(x))
        return fn.complex(g * cosine, -g * sine)
    return g * fn.sign(x)


def _sign(g: Value, r: Value, x: Value) -> Value | None:
    return fn.complex(0, fn.imag(g * r)) / nonzero(x) if dtypes.is_complex(x.dtype) else None


def _tan(g: Value, r: Value, x: Value) -> Value:
    return g * (slopes.tanh(times_i(x), times_i(r)) if dtypes.is_complex(x.dtype) else 1 + r * r)


def _arcsinh(g: Value, r: Value, x: Value) -> Value:
    return slopes.arcsin(g, times_i(x)) if dtypes.is_complex(x.dtype) else g / fn.hypot(x, 1)


def _power_base(g: Value, r: Value, x: Value, y: Value) -> Value | None:
    if y.constant == 0:
        return None
    if y.constant == 1:
        return g
    if y.constant == 2:
        return g * y * x
    if dtypes.is_complex(x.dtype):
        return g * y * fn.power(fn.where((x == 0) & (y == 0), 1, x), y - 1)
    return g * slopes.power(x, y, r)


def _power_exponent(g: Value, r: Value, x: Value, y: Value) -> Value:
    return g * r * fn.log(fn.where((x == 0) | (fn.isinf(x) & (r == 0)), 1, x))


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


def _log_shares(base_two: bool) -> tuple[Rule, Rule]:
    """The shares of `x` and `y` in `log(exp(x) + exp(y))`. They need no `r`, which is rounded."""

    def shares(x: Value, y: Value) -> tuple[Value, Value]:
        rising = x < y
        small = slopes.weight(fn.where(rising, x, y), fn.where(rising, y, x), base_two)
        return fn.where(rising, small, 1) / (1 + small), fn.where(rising, 1, small) / (1 + small)

    return lambda g, r, x, y: g * shares(x, y)[0], lambda g, r, x, y: g * shares(x, y)[1]


def _over_squared_length(numerator: Value, x: Value, y: Value) -> Value:
    length = nonzero(fn.hypot(x, y))
    return fn.where(fn.isinf(length), 0, numerator / length / length)


def _symmetric(rule: Rule) -> tuple[Rule, Rule]:
    return rule, lambda g, r, x, y: rule(g, r, y, x)


_MODULO = (_same, lambda g, r, x, y: -g * fn.rint(x / y - r / y))

DERIVATIVES: dict[str, tuple[Rule | None, ...]] = {
    "positive": (_same,),
    "negative": (lambda g, r, x: -g,),
    "add": (_same, _same),
    "subtract": (_same, lambda g, r, x, y: -g),
    "multiply": _symmetric(lambda g, r, x, y: g * y),
    "divide": (lambda g, r, x, y: g / y, lambda g, r, x, y: -(g * r) / y),
    "reciprocal": (lambda g, r, x: -g * r * r,),
    "square": (lambda g, r, x: g * (2 * x),),
    "sqrt": (lambda g, r, x: g / (2 * r),),
    "cbrt": (lambda g, r, x: g / (3 * r * r),),
    "power": (_power_base, _power_exponent),
    "float_power": (_power_base, _power_exponent),
    "hypot": (
        lambda g, r, x, y: g * slopes.direction(x, y)[0],
        lambda g, r, x, y: g * slopes.direction(x, y)[1],
    ),
    "exp": (lambda g, r, x: g * r,),
    "exp2": (lambda g, r, x: g * r * _LN2,),
    "expm1": (lambda g, r, x: g * fn.exp(x),),
    "log": (lambda g, r, x: g / x,),
    "log2": (lambda g, r, x: g * (1 / _LN2) / x,),
    "log10": (lambda g, r, x: g * (1 / _LN10) / x,),
    "log1p": (lambda g, r, x: g / (1 + x),),
    "logaddexp": _log_shares(base_two=False),
    "logaddexp2": _log_shares(base_two=True),
    "sin": (lambda g, r, x: g * fn.cos(x),),
    "cos": (lambda g, r, x: -g * fn.sin(x),),
    "tan": (_tan,),
    "arcsin": (lambda g, r, x: slopes.arcsin(g, x),),
    "arccos": (lambda g, r, x: slopes.arcsin(-g, x),),
    "arctan": (lambda g, r, x: slopes.arctan(g, x),),
    "arctan2": (
        lambda g, r, y, x: g * _over_squared_length(x, x, y),
        lambda g, r, y, x: -g * _over_squared_length(y, x, y),
    ),
    "sinh": (lambda g, r, x: g * fn.cosh(x),),
    "cosh": (lambda g, r, x: g * fn.sinh(x),),
    "tanh": (lambda g, r, x: g * slopes.tanh(x, r),),
    "arcsinh": (_arcsinh,),
    "arccosh": (lambda g, r, x: g / fn.sqrt(x - 1) / fn.sqrt(plus_one(x)),),
    "arctanh": (lambda g, r, x: slopes.arctanh(g, x),),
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
    "where": (None, _same, _same),  # the sweep restricts each to its side: see `cotangents.py`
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
    "erf": (lambda g, r, x: g * _ERF_SLOPE * exp_of_square(x, -1),),
    "erfc": (lambda g, r, x: g * -_ERF_SLOPE * exp_of_square(x, -1),),
    "expit": (lambda g, r, x: g * r * fn.expit(-x),),
    "logit": (lambda g, r, x: g / (x * (1 - x)),),
    "gammaln": (lambda g, r, x: g * digamma_between_poles(x),),
    "gamma": (lambda g, r, x: g * r * digamma_between_poles(x),),
    "psi": (lambda g, r, x: g * special_slopes.digamma(x),),
    "ndtr": (lambda g, r, x: g * special_slopes.ndtr(x),),
    "log_ndtr": (lambda g, r, x: g * special_slopes.log_ndtr(x),),
    "ndtri": (lambda g, r, x: g * special_slopes.ndtri(x, r),),
    "erfcx": (lambda g, r, x: g * special_slopes.erfcx(x, r),),
    "erfinv": (lambda g, r, x: g * special_slopes.erfinv(x, r),),
    "i0": (lambda g, r, x: g * fn.i1(x),),
    "i1": (lambda g, r, x: g * special_slopes.i1(x, r),),
    "i0e": (lambda g, r, x: g * special_slopes.i0e(x, r),),
    "i1e": (lambda g, r, x: g * special_slopes.i1e(x, r),),
    "xlogy": (
        lambda g, r, x, y: g * fn.log(y),
        lambda g, r, x, y: g * (x / fn.where((x == 0) & (y == 0), 1, y)),
    ),
}
_BOUNDED_SLOPES = (
    *("add", "subtract", "negative", "positive", "real", "imag", "complex", "conjugate"),
    *("where", "maximum", "minimum", "fmax", "fmin", "clip"),
)


def widened(value: Value) -> Value:
    """A derivative is computed in float32 at least: a mean's 1/n would underflow in float16."""
    return value.astype(dtypes.wide(value.dtype))


def has_finite_slopes(op: ElementwiseOp) -> bool:
    factors = {"multiply": op.operands, "divide": op.operands[1:]}.get(op.row.name, ())
    constants = (array.constant_of(factor) for factor in factors)
    scales = any(number is not None and 0 < abs(number) < float("inf") for number in constants)
    return scales or op.row.name in _BOUNDED_SLOPES


def keeping_zeros(factor: Value, product: Value) -> Value:
    """`product`, with 0 where a `factor` of 0 has met an infinite or NaN slope.

    Only a NaN is replaced: a product that is 0 still has a derivative of its own.
    """
    if product.ssa is factor.ssa:
        return product
    return fn.where((factor == 0) & fn.isnan(product), 0, product)


def is_sinc(op: Op, variables: Container[SSAValue]) -> bool:
    """Whether it is `sin(x) / x`, which has a slope of its own. So `np.sinc` is traced."""
    if not isinstance(op, OP_CLASSES["divide"]) or op.operands[0] in variables:
        return False
    sine = op.operands[0].owner
    return isinstance(sine, OP_CLASSES["sin"]) and sine.operands[0] is op.operands[1]
