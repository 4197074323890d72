"""NumPy's and SciPy's functions of real floats that OpenCL lacks, or defines otherwise."""

from __future__ import annotations

import math

from castwise.ir import dtypes
from castwise.ir.dtypes import I32
from castwise.rewriting.builder import Value, fn


def _is_number(x: Value) -> bool:
    return isinstance(number := x.constant, float) and not math.isnan(number)


def maximum(a: Value, b: Value) -> Value:
    """NaN if either is. Of two zeros it is the second, as in NumPy's loops for x86."""
    return fn.where(a <= b, b, a) if _is_number(b) else fn.where((a > b) | (a != a), a, b)


def minimum(a: Value, b: Value) -> Value:
    return fn.where(a >= b, b, a) if _is_number(b) else fn.where((a < b) | (a != a), a, b)


def sign(x: Value) -> Value:
    return fn.where(x > 0, 1, fn.where(x < 0, -1, fn.where(x == 0, 0, x)))


def heaviside(x: Value, at_zero: Value) -> Value:
    return fn.where(x > 0, 1, fn.where(x < 0, 0, fn.where(x == 0, at_zero, x)))


def deg2rad(x: Value) -> Value:
    return x * (x.like(math.pi) / 180)


def rad2deg(x: Value) -> Value:
    return x * (180 / x.like(math.pi))


def fmod(a: Value, b: Value) -> Value:
    """Long division, in which each digit is nearly as wide as a float. Most need one digit."""
    info = dtypes.finfo(a.dtype)
    width = info.nmant - 3

    def less_multiple(x: Value, y: Value) -> Value:
        rest = fn.fma(-fn.rint(x / y), y, x)
        return fn.where(x < y, x, fn.where(rest < 0, rest + y, rest))

    def step(_: Value, x: Value, y: Value) -> list[Value]:
        shift = fn.maximum(fn.frexp_exponent(x) - fn.frexp_exponent(y) - width, 0)
        return [less_multiple(x, fn.ldexp(y, shift)), y]

    x, y = abs(a), abs(b)
    digits = (info.maxexp - info.minexp + info.nmant) // width + 1
    long = a.builder.repeat(digits, [x, y], step)[0]
    return fn.copysign(fn.where(fn.unlikely(x > y * 2.0**width), long, less_multiple(x, y)), a)


def has_other_sign(rest: Value, b: Value) -> Value:
    """Of C's remainder: then C's quotient is one above NumPy's."""
    return fn.where(b < 0, rest > 0, rest < 0)


def remainder(a: Value, b: Value) -> Value:
    rest = fn.fmod(a, b)
    return fn.copysign(fn.where(has_other_sign(rest, b), rest + b, rest), b)


def floor_divide(a: Value, b: Value) -> Value:
    """The quotient that goes with `remainder`. `floor(a / b)` can be one too many."""
    rest = fn.fmod(a, b)
    near = (a - rest) / b
    near = fn.where(has_other_sign(rest, b), near - 1, near)
    whole = fn.floor(near)
    whole = fn.where(near - whole > 0.5, whole + 1, whole)
    return fn.where(b == 0, a / b, fn.where(near == 0, fn.copysign(0, a / b), whole))


def modf_fraction(x: Value) -> Value:
    return fn.copysign(fn.where(fn.isinf(x), 0, x - fn.trunc(x)), x)


def _minus_distance(a: Value, b: Value) -> Value:
    return fn.where(a == b, 0, -abs(a - b))  # two like infinities are 0 apart


def logaddexp(a: Value, b: Value) -> Value:
    return fn.maximum(a, b) + fn.log1p(fn.exp(_minus_distance(a, b)))


def logaddexp2(a: Value, b: Value) -> Value:
    excess = fn.log1p(fn.exp2(_minus_distance(a, b))) * math.log2(math.e)
    return fn.maximum(a, b) + fn.where(a == b, 1, excess)


def expit(x: Value) -> Value:
    small = fn.exp(-abs(x))
    return fn.where(x < 0, small, 1) / (1 + small)


def logit(p: Value) -> Value:
    """As `log1p` of the odds less one, which does not cancel near a half."""
    lesser = fn.minimum(p, 1 - p)
    excess = (1 - 2 * lesser) / lesser
    size = fn.where(lesser < 2**-60, -fn.log(lesser), fn.log1p(excess))
    return fn.where(p < 0.5, -size, size)


def xlogy(x: Value, y: Value) -> Value:
    return fn.where((x == 0) & (y == y), 0, x * fn.log(y))


def ldexp_of_int64(x: Value, exponent: Value) -> Value:
    return fn.ldexp(x, fn.clip(exponent, -4096, 4096).astype(I32))


# The rest work on the bits, so they serve every format, and devices that flush subnormals.


def bits_of(x: Value) -> Value:
    return x.bitcast(dtypes.signed(x.dtype))


def power_of_two(exponent: Value) -> Value:
    """As a float32, for an i32 from -126 to 127."""
    return ((exponent + 127) << 23).bitcast(dtypes.F32)


def magnitude_bits(x: Value) -> Value:
    return bits_of(x) & ~bits_of(x.like(-0.0))


def _is_nan(x: Value) -> Value:
    return magnitude_bits(x) > bits_of(x.like(math.inf))


def signbit(x: Value) -> Value:
    return bits_of(x) < 0


def absolute(x: Value) -> Value:
    return magnitude_bits(x).bitcast(x.dtype)


def negative(x: Value) -> Value:
    return (bits_of(x) ^ bits_of(x.like(-0.0))).bitcast(x.dtype)


def copysign(x: Value, source: Value) -> Value:
    return (magnitude_bits(x) | (bits_of(source) & bits_of(x.like(-0.0)))).bitcast(x.dtype)


def nextafter(x: Value, goal: Value) -> Value:
    def rank(y: Value) -> Value:
        return fn.where(signbit(y), -magnitude_bits(y), bits_of(y))

    outward = (rank(x) < rank(goal)) ^ signbit(x)
    moved = fn.where(outward, bits_of(x) + 1, bits_of(x) - 1).bitcast(x.dtype)
    least = copysign(bits_of(x).like(1).bitcast(x.dtype), goal)
    arrived = x if x.dtype == dtypes.F16 else goal  # as in NumPy 2.4; they differ in a zero's sign
    moved = fn.where(rank(x) == rank(goal), arrived, fn.where(rank(x) == 0, least, moved))
    return fn.where(_is_nan(x) | _is_nan(goal), math.nan, moved)


def spacing(x: Value) -> Value:
    """NumPy steps away from zero, except in float16, where it always steps up."""
    goal = x.like(math.inf)
    if dtypes.is_bfloat16(x.dtype):
        goal = copysign(goal, x)
    elif x.dtype != dtypes.F16:
        goal = fn.where(x < 0, -goal, goal)
    return fn.where(fn.isinf(x), math.nan, nextafter(x, goal) - x)


def frexp(x: Value) -> tuple[Value, Value]:
    info = dtypes.finfo(x.dtype)
    size, fraction = magnitude_bits(x), 2**info.nmant - 1
    # The bits of a subnormal are an integer multiple of the least one, and that integer is normal.
    subnormal = size <= fraction
    as_whole = (size | bits_of(x.like(2.0**info.nmant))).bitcast(x.dtype) - 2.0**info.nmant
    normal = fn.where(subnormal, bits_of(as_whole), size)
    exponent = (normal >> info.nmant) + info.minexp
    exponent = fn.where(subnormal, exponent + (info.minexp - info.nmant), exponent)
    mantissa = ((normal & fraction) | bits_of(x.like(0.5))).bitcast(x.dtype)
    special = (size == 0) | (size >= bits_of(x.like(math.inf)))
    return fn.where(special, x, copysign(mantissa, x)), fn.where(special, 0, exponent).astype(I32)
