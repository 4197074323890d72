"""What each elementwise op may give for bools, integers and real floats."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.dialects import special
from castwise.dialects.elementwise import COMPARISONS, OPS
from castwise.ir import dtypes
from castwise.ir.dtypes import F64, DType
from castwise.testing.intervals import ZEROS, Interval, image, select
from castwise.testing.libm import NUMPY_ULPS, including_scipys
from castwise.testing.rounding import Rounding

ULPS: dict[str, float] = {
    # The full profile's limits, from section 7.4 of the OpenCL 1.2 specification.
    **dict.fromkeys(("cbrt", "log1p", "deg2rad", "rad2deg"), 2),
    **dict.fromkeys(("divide", "reciprocal"), 2.5),
    **dict.fromkeys(("sqrt", "exp", "exp2", "expm1", "log", "log2", "log10"), 3),
    **dict.fromkeys(("sin", "cos", "sinh", "cosh", "hypot"), 4),
    **dict.fromkeys(("arcsin", "arccos", "arcsinh", "arccosh"), 4),
    **dict.fromkeys(("tan", "tanh", "arctan", "arctanh"), 5),
    "arctan2": 6,
    **dict.fromkeys(("power", "erf", "erfc"), 16),
    # OpenCL has no limit for these: each is what its usual formula adds up to.
    **dict.fromkeys(("xlogy", "logaddexp", "logaddexp2"), 8),
    **dict.fromkeys(("expit", "logit"), 12),
    "gammaln": 16,
    **dict.fromkeys(special.FUNCTIONS, 16),
}
"""How many ulps of float32 or float64 a function may be off."""

_ROUNDED = ("add", "subtract", "multiply", "square", "remainder", "ldexp")
_DIVISIONS = ("divide", "reciprocal", "sqrt")
_EXTREMES = ("maximum", "minimum", "fmax", "fmin")
_LOGICAL = ("logical_and", "logical_or", "logical_xor", "logical_not")

_TURNS: dict[str, tuple[float, ...]] = {
    **dict.fromkeys((*_DIVISIONS, *_LOGICAL, "multiply", "square", "floor_divide"), ZEROS),
    **dict.fromkeys(("absolute", "fabs", "copysign", "heaviside", "hypot", "cosh"), ZEROS),
    **dict.fromkeys(("arctan2", "log", "log2", "log10", "isinf", "isfinite"), ZEROS),
    **dict.fromkeys(("arcsin", "arccos", "arccosh", "arctanh", "log1p"), (-1.0, 1.0)),
    **dict.fromkeys(("power", "logit", "xlogy"), (-1.0, *ZEROS, 1.0)),
    **dict.fromkeys(("gammaln", "gamma", "psi"), (*ZEROS, 1.4616321449683623)),
    **dict.fromkeys(("ndtri", "erfinv"), (-1.0, *ZEROS, 1.0)),
    **dict.fromkeys(("i0", "i1", "i0e"), (-1000.0, *ZEROS, 1000.0)),
    "i1e": (-1.5451272579, 1.5451272579),
}
"""Where an op changes direction, jumps, or leaves its domain."""

_NEVER_WRAP = (*COMPARISONS, *_EXTREMES, *_LOGICAL, "sign", "positive", "invert")
_MAY_WRAP = ("add", "subtract", "multiply", "negative", "absolute", "square")


def apply(name: str, operands: list[Interval], dtype: DType, rounding: Rounding) -> Interval:
    """The op `name` with a result of `dtype`, in the arithmetic of `rounding`."""
    if name == "where":
        return select(*operands)
    if name == "clip":
        raised = apply("maximum", operands[:2], dtype, rounding)
        return apply("minimum", [raised, operands[2]], dtype, rounding)
    operands = [rounding.flush(operand) for operand in operands]
    if name in ("equal", "not_equal"):
        sides = (image(side, *operands) for side in (np.less_equal, np.greater_equal))
        equal = image(np.logical_and, *sides)
        return equal if name == "equal" else image(np.logical_not, equal)
    if not operands[0].is_float:
        return _integer(name, operands, dtype)
    if name in ("nextafter", "spacing"):
        return _neighbour(name, operands, dtype, rounding)
    result = image(OPS[name].reference, *operands, turns=_TURNS.get(name, ()))
    if name in _BETWEEN_ENDS:
        result = _BETWEEN_ENDS[name](result, *operands)
    return _with_error(name, result, operands, rounding)


def _with_error(
    name: str, result: Interval, operands: list[Interval], rounding: Rounding
) -> Interval:
    if name in ("multiply", "square") and rounding.digits == 53:
        return _with_unrounded_product(rounding.round(result), operands[0], operands[-1])
    if name in _ROUNDED:
        return rounding.round(result)
    if name == "floor_divide":
        # NumPy's formula rounds twice and then snaps to an integer, which repairs small quotients.
        large = rounding.ulp(np.minimum(result.largest, rounding.largest)) > 1 / 12
        rough = rounding.within(result, 6)
        return result.including(rough.low - 1, rough.high + 1, large)
    if name in _DIVISIONS and rounding.digits != 24:
        # Libraries divide by a count, as in a mean, by multiplying with its rounded reciprocal.
        return rounding.within(result, 1.5) if name == "divide" else rounding.round(result)
    if name not in ULPS:
        return rounding.settle(result) if result.is_float else result
    ulps = rounding.function_ulps(ULPS[name])
    if rounding.numpy:
        ulps = max(ulps, NUMPY_ULPS.get((name, rounding.digits), 0))
    result = including_scipys(name, rounding.within(result, ulps), operands[0], rounding)
    if name in ("logaddexp", "logaddexp2"):  # max + log1p(exp(-gap)), and the two may cancel
        a, b = operands
        gap = np.fmax(np.fmax(a.low - b.high, b.low - a.high), 0)
        return rounding.off_by(result, ulps * rounding.ulp(np.minimum(1, 2 * np.exp2(-gap))))
    if name == "gammaln":  # near its zeros only the absolute error is small
        scale = 1 + OPS[name].reference(1 - np.fmin(operands[0].low, 0)).astype(result.low.dtype)
        return rounding.off_by(result, ulps * rounding.ulp(scale))
    if name == "psi":  # likewise
        scale = np.log(3 - np.fmin(operands[0].low, 0))
        return rounding.off_by(result, ulps * rounding.ulp(scale))
    if rounding.fast and name.startswith(("sin", "cos", "tan", "log", "arc", "erf", "expm1")):
        return rounding.off_by(result, ulps * rounding.ulp(np.ones_like(result.low)))
    return result


def _with_unrounded_product(result: Interval, a: Interval, b: Interval) -> Interval:
    """A fused multiply-add keeps all 106 digits of a product, which long double may have lost."""

    def halves(x: Any) -> tuple[Any, Any]:
        mantissa, exponent = np.frexp(x)
        high = np.ldexp(np.rint(mantissa * 2**26), exponent - 26)
        return high, x - high

    (a_high, a_low), (b_high, b_low) = halves(a.exact), halves(b.exact)
    lost = a_high * b_high - result.exact + (a_high * b_low + a_low * b_high) + a_low * b_low
    below, above = (np.nextafter(result.exact, end) for end in (-np.inf, np.inf))
    return result.including(below, above, abs(lost) > 0)


def _integer(name: str, operands: list[Interval], dtype: DType) -> Interval:
    row = OPS[name]
    result = image(lambda *values: row.evaluate(list(values), dtype), *operands, turns=(0,))
    missed = functools.reduce(np.logical_or, map(has_inside, operands))
    if name in _NEVER_WRAP or not np.any(missed):
        return result
    if name in _MAY_WRAP:
        unwrapped = image(lambda *values: row.reference(*map(np.float64, values)), *operands)
        missed = missed & ~_fits(unwrapped, dtype)
    return result.unknown(missed)


def has_inside(x: Interval) -> Any:
    """Where an integer may lie strictly between its ends."""
    return x.varies & (x.low + 1 != x.high)


def _fits(x: Interval, dtype: DType) -> Any:
    limits = np.iinfo(dtype)
    # These are compared as floats, which cannot tell neighbours apart beyond 2**53.
    return (x.low >= max(limits.min, -(2**52))) & (x.high <= min(limits.max, 2**52))


def _neighbour(name: str, operands: list[Interval], dtype: DType, rounding: Rounding) -> Interval:
    """These two speak of the dtype's own numbers, so they are evaluated in it."""
    working = operands[0].exact.dtype

    def step(*values: Any) -> Any:
        return _widen(OPS[name].evaluate([_nearest(v, dtype) for v in values], dtype), working)

    largest = float(dtypes.finfo(dtype).max)
    result = rounding.flush(image(step, *operands, turns=(-largest, *ZEROS, largest)))
    if rounding.digits in (0, dtypes.finfo(dtype).nmant + 1):
        return result
    return rounding.off_by(result, 2 * rounding.ulp(operands[0].largest) + rounding.smallest)


def _nearest(values: Any, dtype: DType) -> Any:
    values = np.asarray(values)
    return dtypes.cast(values.astype(F64) if values.dtype == np.longdouble else values, dtype)


def _widen(values: Any, working: DType) -> Any:
    return values.astype(F64).astype(working) if dtypes.is_float(values.dtype) else values


def convert(x: Interval, dtype: DType, working: DType) -> Interval:
    """A cast that is part of the program's meaning: even the exact value is rounded."""
    result = image(lambda values: _widen(_nearest(values, dtype), working), x, turns=ZEROS)
    if dtypes.is_integer(dtype) and not x.is_float:
        return result.unknown(has_inside(x) & ~_fits(x, dtype))
    return result


def reinterpret(x: Interval, source: DType, dtype: DType, working: DType) -> Interval:
    low, high = (_nearest(end, source).view(dtypes.unsigned(source)) for end in (x.low, x.high))
    result = Interval.of(_widen(_nearest(x.exact, source).view(dtype), working))
    return result.unknown((low != high) | x.nan)


def _wave(slope: Callable[[Any], Any]) -> Callable[[Interval, Interval], Interval]:
    def between_ends(result: Interval, x: Interval) -> Interval:
        long, before, after = x.high - x.low > 3, slope(x.low), slope(x.high)
        result = result.including(1, 1, long | ((before > 0) & (after < 0)))
        return result.including(-1, -1, long | ((before < 0) & (after > 0)))

    return between_ends


def _tan(result: Interval, x: Interval) -> Interval:
    pole = (x.high - x.low > 3) | (np.cos(x.low) * np.cos(x.high) < 0)
    return result.including(-np.inf, np.inf, pole)


def _power(result: Interval, base: Interval, exponent: Interval) -> Interval:
    """A negative base gives a number of either sign at the whole exponents, and NaN between."""
    doubtful = np.signbit(base.low) & exponent.varies
    if not np.any(doubtful):
        return result
    size = image(lambda a, b: abs(a) ** b, base, exponent, turns=_TURNS["power"]).high
    return result.including(-size, size, doubtful, nan=base.low < 0)


def _between_poles(x: Interval) -> tuple[Any, Any, Any]:
    """Where `x` varies left of zero, where it may reach a pole, and how far `gammaln` may dip.

    It is convex between poles, so it dips by at most its slope times the width.
    """
    left, cell = (x.low < 0) & x.varies, np.floor(x.low)
    slope = 1 / (x.low - cell) + 1 / (cell + 1 - x.high) + np.log(2 - x.low) + 1
    return left, left & ((x.low == cell) | (x.high >= cell + 1)), slope * (x.high - x.low)


def _gammaln(result: Interval, x: Interval) -> Interval:
    left, pole, dip = _between_poles(x)
    return result.including(result.low - dip, result.high, left).including(-np.inf, np.inf, pole)


def _gamma(result: Interval, x: Interval) -> Interval:
    left, pole, dip = _between_poles(x)
    least = np.where(result.low > 0, result.low, result.high) * np.exp(-dip)
    return result.including(least, least, left & ~pole).including(-np.inf, np.inf, pole, nan=True)


def _digamma(result: Interval, x: Interval) -> Interval:
    return result.including(-np.inf, np.inf, _between_poles(x)[1], nan=True)


def _may_jump(a: Interval, b: Interval) -> Any:
    """Where `a / b` may pass a whole number."""
    quotient = image(np.divide, a, b, turns=ZEROS)
    cell = np.floor(quotient.low)
    smooth = (quotient.low > cell) & (quotient.high < cell + 1)
    return (a.varies | b.varies) & ~smooth & ~np.isnan(a.low + 0 * np.sign(b.low))


def _toward_zero(result: Interval, x: Interval, size: Any, where: Any, nan: Any) -> Interval:
    """Adds the numbers up to `size` that have a sign which `x` may have."""
    low, high = np.where(np.signbit(x.low), -size, 0.0), np.where(np.signbit(x.high), -0.0, size)
    return result.including(low, high, where, nan)


def _fmod(result: Interval, a: Interval, b: Interval) -> Interval:
    return _toward_zero(result, a, np.minimum(a.largest, b.largest), _may_jump(a, b), b.holds(0))


def _remainder(result: Interval, a: Interval, b: Interval) -> Interval:
    return _toward_zero(result, b, b.largest, _may_jump(a, b), b.holds(0))


def _floor_divide(result: Interval, a: Interval, b: Interval) -> Interval:
    """An infinite end gives NaN, which says nothing of the numbers before it."""
    quotient = image(lambda x, y: np.floor(x / y), a, b, turns=ZEROS)
    return result.union(quotient, a.varies & np.isinf(a.largest))


def _fraction(result: Interval, x: Interval) -> Interval:
    return _toward_zero(result, x, 1.0, x.varies & (np.trunc(x.low) != np.trunc(x.high)), False)


def _frexp(reach: int) -> Callable[[Interval, Interval], Interval]:
    def between_ends(result: Interval, x: Interval) -> Interval:
        edge = x.holds(0) | np.isinf(x.largest)
        if result.is_float:
            edge = edge | (np.frexp(x.low)[1] != np.frexp(x.high)[1])
        return result.including(-reach, reach, x.varies & edge)

    return between_ends


def _either_zero(result: Interval, a: Interval, b: Interval) -> Interval:
    """NumPy does not say which of two zeros is the larger."""
    return result.including(*ZEROS, a.holds(0) & b.holds(0) & result.holds(0))


_BETWEEN_ENDS: dict[str, Callable[..., Interval]] = {
    **dict.fromkeys(_EXTREMES, _either_zero),
    "sin": _wave(np.cos),
    "cos": _wave(lambda x: -np.sin(x)),
    "tan": _tan,
    "power": _power,
    "gammaln": _gammaln,
    "gamma": _gamma,
    "psi": _digamma,
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "modf_fraction": _fraction,
    "frexp_mantissa": _frexp(1),
    "frexp_exponent": _frexp(1074),
}
"""For an op with no fixed list of turns: adds what it may reach between the ends."""
