"""Elementary functions as straight-line code, for where a built-in is slow or wrong."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from castwise.ir import dtypes
from castwise.ir.dtypes import F32, F64, DType
from castwise.rewriting.builder import Operand, Value, fn
from castwise.rewriting.formulas.floats import bits_of, power_of_two

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
_LN2 = Fraction("0.693147180559945309417232121458")


@functools.cache
def _economized(
    series: Callable[[int], Fraction], low: float, high: float, terms: int
) -> list[float]:
    """A power series cut to `terms` by subtracting Chebyshev polynomials: nearly the best fit."""
    coefficients = [series(k) for k in range(terms + 3)]
    width = Fraction(high) - Fraction(low)
    offset, slope = -(Fraction(high) + Fraction(low)) / width, 2 / width
    zero = Fraction(0)
    chebyshev = [[Fraction(1)], [offset, slope]]
    while len(chebyshev) < len(coefficients):
        last, before = chebyshev[-1], chebyshev[-2]
        rows = zip([*last, zero], [zero, *last], [*before, zero, zero])
        chebyshev.append([2 * (offset * same + slope * lower) - old for same, lower, old in rows])
    for row in reversed(chebyshev[terms:]):
        share = coefficients[-1] / row[-1]
        coefficients = [kept - share * each for kept, each in zip(coefficients, row[:-1])]
    return [float(each) for each in coefficients]


def _sine_series(k: int) -> Fraction:
    """Of `(sin(r) - r) / r**3`, in `r**2`."""
    return Fraction((-1) ** (k + 1), math.factorial(2 * k + 3))


def _cosine_series(k: int) -> Fraction:
    """Of `(cos(r) - 1 + r**2 / 2) / r**4`, in `r**2`."""
    return Fraction((-1) ** k, math.factorial(2 * k + 4))


def _exp_series(k: int) -> Fraction:
    """Of `(exp(r) - 1 - r) / r**2`."""
    return Fraction(1, math.factorial(k + 2))


def _arctanh_series(k: int) -> Fraction:
    """Of `(arctanh(s) - s) / s**3`, in `s**2`."""
    return Fraction(1, 2 * k + 3)


def _unfused(a: Value, b: Operand, c: Operand) -> Value:
    return a * b + c


def _horner(x: Value, coefficients: Sequence[float], fma: Callable[..., Value] = fn.fma) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def _pieces(number: Fraction, digits: int, count: int) -> list[float]:
    """Floats of `digits` bits that sum to about `number`. All have its sign, which keeps a -0.0."""
    pieces = []
    for _ in range(count):
        unit = Fraction(2) ** (math.frexp(number)[1] - digits)
        pieces.append(float(math.trunc(number / unit) * unit))
        number -= Fraction(pieces[-1])
    return pieces


def _shifter(dtype: DType) -> float:
    """Adding this rounds to a whole number, and leaves that number in the lowest bits."""
    return float(1.5 * 2.0 ** dtypes.finfo(dtype).nmant)


def _less_multiple(x: Value, count: Value, period: Fraction, pieces: int) -> Value:
    """`x - count * period`, by the method of Cody and Waite."""
    for piece in _pieces(period, dtypes.finfo(x.dtype).nmant + 1, pieces):
        x = fn.fma(count, -piece, x)
    return x


def _sine(r: Value, reach: float, terms: int) -> Value:
    square = r * r
    series = _horner(square, _economized(_sine_series, 0, reach**2, terms))
    return fn.fma(series, fn.fma(square, r, 0), r)  # the inner 0 keeps the sign of r = -0.0


def _negated_if(x: Value, bits: Value, bit: int) -> Value:
    flip = (bits << (8 * x.dtype.itemsize - 1 - bit)) & bits_of(x.like(-0.0))
    return (bits_of(x) ^ flip).bitcast(x.dtype)


def sine_or_cosine(x: Value, cosine: bool) -> tuple[Value, Value]:
    """Within 2 ulp, and where it is too large for that. The two share all but their last steps."""
    limit, terms = (2.0**30, 6) if x.dtype == F64 else (2.0**16, 3)
    shifted = fn.fma(x, 2 / math.pi, _shifter(x.dtype))
    r = _less_multiple(x, shifted - _shifter(x.dtype), _PI / 2, 3)
    even = _horner(r * r, [1, -0.5, *_economized(_cosine_series, 0, 0.79**2, terms)])
    odd, quadrant = _sine(r, 0.79, terms), bits_of(shifted)
    swapped = (quadrant & 1) != 0
    result = fn.where(swapped, odd, even) if cosine else fn.where(swapped, even, odd)
    return _negated_if(result, quadrant + cosine, 1), abs(x) > limit


def sine_or_cosine_of_half(x: Value, cosine: bool) -> Value:
    """Of a float32 that holds a float16, so that no argument is large. It may round above 1."""
    shifter = _shifter(F32)
    shifted = fn.fma(x, 1 / math.pi, 0.5) + shifter if cosine else fn.fma(x, 1 / math.pi, shifter)
    turns = shifted - shifter - 0.5 if cosine else shifted - shifter
    return _negated_if(_sine(_less_multiple(x, turns, _PI, 2), 1.58, 4), bits_of(shifted), 0)


def _as_integer(whole: Value) -> Value:
    """Cheaper than a cast, which must saturate."""
    return bits_of(whole + _shifter(F32)) - bits_of(whole.like(_shifter(F32)))


def _expm1_near_zero(r: Value, fma: Callable[..., Value]) -> Value:
    return fma(_horner(r, _economized(_exp_series, -0.35, 0.35, 5), fma), r * r, r)


def exp(x: Value) -> Value:
    """Of a float32, within 1 ulp, and without `fma`."""
    x = fn.clip(x, -105, 89)
    whole, (high,) = fn.rint(x * math.log2(math.e)), _pieces(_LN2, 16, 1)
    r = x - whole * high - whole * float(_LN2 - Fraction(high))
    n = _as_integer(whole)
    # In two factors, because 2**n alone may be out of range.
    return (_expm1_near_zero(r, _unfused) + 1) * power_of_two(n >> 1) * power_of_two(n - (n >> 1))


def tanh(x: Value) -> Value:
    """Of a float32, within 3 ulp, as `expm1(2x) / (expm1(2x) + 2)`."""
    twice = fn.minimum(abs(x), 10) * 2
    shifted = fn.fma(twice, math.log2(math.e), _shifter(F32))
    r = _less_multiple(twice, shifted - _shifter(F32), _LN2, 2)
    scale = power_of_two(bits_of(shifted))
    grown = fn.fma(_expm1_near_zero(r, fn.fma), scale, scale - 1)
    return fn.copysign(grown / (grown + 2), x)


def _log2_near_one(m: Value) -> Value:
    s = (m - 1) / (m + 1)
    series = _horner(s * s, _economized(_arctanh_series, 0, 0.03, 3))
    return fn.fma(series, s * s * s, s) * (2 * math.log2(math.e))


def _exp2_near_zero(x: Value) -> Value:
    return _expm1_near_zero(x * math.log(2), fn.fma) + 1


def constant_power(x: Value, y: float, inline: bool) -> tuple[Value, Value]:
    """Of a float32, for a fraction `y` of at most 4 in size; and where `x` is beyond its reach.

    The exponent's share of `y * log2(x)` is exact, so the error does not grow with `log2(x)`.
    `inline` uses polynomials in place of the two built-ins.
    """
    log2, exp2 = (_log2_near_one, _exp2_near_zero) if inline else (fn.log2, fn.exp2)
    exponent = (bits_of(x) - bits_of(x.like(math.sqrt(0.5)))) >> 23
    mantissa, e = (bits_of(x) - (exponent << 23)).bitcast(F32), exponent.astype(F32)
    (high,) = _pieces(Fraction(y), 16, 1)
    exact, rest = e * high, e * (y - high) + log2(mantissa) * y
    whole = fn.rint(exact + rest)
    result = exp2((exact - whole) + rest) * power_of_two(_as_integer(whole))
    reach = 2.0 ** (120 // max(1, abs(y)))
    beyond = ~((x >= 1 / reach) & (x <= reach)) & (x != 0)
    return fn.where(x == 0, 0 if y > 0 else math.inf, result), beyond


def native_log2(x: Value) -> Value:
    """To 2**-18. NVIDIA's own has an absolute error of 2**-22, which is too much near 1."""
    series = [(-1) ** k / (k + 1) * math.log2(math.e) for k in range(4)]
    return fn.where(abs(x - 1) < 1 / 16, (x - 1) * _horner(x - 1, series), fn.native_log2(x))


def quotient(a: Value, b: Value, reciprocal: Value) -> Value:
    """`a / b` correctly rounded, if `reciprocal` is and nothing leaves the normal range.

    Brisebarre, Muller and Raina, IEEE Transactions on Computers 53(8), 2004.
    """
    near = a * reciprocal
    return fn.fma(fn.fma(-near, b, a), reciprocal, near)
