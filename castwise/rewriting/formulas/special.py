"""SciPy's special functions of real floats, each within a few ulp.

A float64 may be emulated, with float32's range. So every constant lies within that range, no step
overflows before the result does, and nothing looks at bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from castwise.dialects.function import target_of
from castwise.ir import dtypes
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas import fitted
from castwise.rewriting.rewriter import Rewriter

_LARGE = 2.0**60


def polynomial(x: Value, coefficients: Sequence[float], *, fused: bool = False) -> Value:
    """The constant term comes first. `fma` has no derivative, so a slope must not be `fused`."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fn.fma(total, x, coefficient) if fused else total * x + coefficient
    return total


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    fused = isinstance(x.builder, Rewriter) and target_of(x.builder.function).fma
    return polynomial(x, coefficients, fused=fused)


def _fit(x: Value, fit: fitted.Fit) -> Value:
    middle, reach = (fit.high + fit.low) / 2, (fit.high - fit.low) / 2
    coefficients = fit.double if dtypes.is_double(x.dtype) else fit.single
    return _horner((x - middle if middle else x) * (1 / reach), coefficients)


def _capped(x: Value, most: float) -> Value:
    """NaN stays."""
    return fn.where(x > most, most, x)


def exp_of_square(x: Value, factor: float) -> Value:
    """`exp(factor * x**2)` for a power of two, corrected by what rounding takes from the square."""
    unit = 2.0**-12 if dtypes.is_double(x.dtype) else 2.0**-7
    square, short = x * x, fn.rint(x * (1 / unit)) * unit  # whose square is exact
    lost = (short * short - square) + (x - short) * (x + short)
    return fn.exp(square * factor) * fn.where(square < 2048, 1 + lost * factor, 1)


def _scaled_tail(x: Value) -> Value:
    """`erfcx` of a number that is not negative, in the form of Shepherd and Laframboise (1981)."""
    moderate = _capped(x, _LARGE)
    u = moderate / (moderate + 4)
    return (0.5 * u * _fit(u, fitted.ERFCX) + 0.5) / (x + 0.5)


def erfcx(x: Value) -> Value:
    tail = _scaled_tail(abs(x))
    return fn.where(x < 0, 2 * exp_of_square(x, 1) - tail, tail)


def _normal_tail(x: Value) -> tuple[Value, Value]:
    """`ndtr(-abs(x))`, as a slowly falling factor and a Gaussian."""
    return 0.5 * _scaled_tail(abs(x) * math.sqrt(0.5)), exp_of_square(x, -0.5)


def ndtr(x: Value) -> Value:
    factor, gaussian = _normal_tail(x)
    return fn.where(x > 0, 1 - factor * gaussian, factor * gaussian)


def log_ndtr(x: Value) -> Value:
    factor, gaussian = _normal_tail(x)
    return fn.where(x > 0, fn.log1p(-(factor * gaussian)), fn.log(factor) - 0.5 * x * x)


def _inverse_erf(y: Value, tail: Value) -> Value:
    """`tail` is `1 - abs(y)`, with all its digits. The variable `w` is that of Giles (2011)."""
    w = -fn.log(tail * (2 - tail))
    log_w = fn.log(w)
    far, farther = _fit(log_w, fitted.ERFINV_TAIL), _fit(log_w, fitted.ERFINV_FAR_TAIL)
    far = fn.where(log_w > fitted.ERFINV_TAIL.high, farther, far)
    far = fn.where(tail == 0, math.inf, far * fn.sqrt(w))
    return y * fn.where(fn.unlikely(w > fitted.ERFINV.high), far, _fit(w, fitted.ERFINV))


def erfinv(y: Value) -> Value:
    size = _inverse_erf(abs(y), 1 - abs(y))
    return fn.where(y < 0, -size, size)


def ndtri(p: Value) -> Value:
    return _inverse_erf(2 * p - 1, 2 * fn.where(p > 0.5, 1 - p, p)) * math.sqrt(2)


def _signed_by_parity(x: Value, whole: Value) -> Value:
    """`x * (-1) ** whole`."""
    return fn.where(fn.floor(whole * 0.5) * 2 == whole, x, -x)


def _gamma_by_stirling(x: Value, whole: Value, part: Value) -> Value:
    y = _capped(abs(x), 200)
    power = fn.power(y, 0.5 * y - 0.25)  # half of the power, since all of it overflows early
    rest = fn.where(fn.isinf(power), power, power * fn.exp(-y) * _fit(1 / y, fitted.STIRLING))
    sine = _signed_by_parity(fn.sin(math.pi * part), whole)
    return fn.where(x < 0, math.pi / (y * sine) / rest / power, rest * power)


def gamma(x: Value) -> Value:
    """A moderate argument steps to within a half of 1, so that factorials are exact."""
    steps, y, whole = 23 if dtypes.is_double(x.dtype) else 14, abs(x), fn.rint(x)
    part, product = x - whole, x.like(1)
    for k in range(1, steps):
        product = product * fn.where(abs(whole) > k, y - k, 1)
    reciprocal = part * _fit(part, fitted.RECIPROCAL_GAMMA) + 1
    below = fn.where(whole == 0, x, -_signed_by_parity(x * part, whole) * product)
    near = fn.where(whole > 0, product, 1) / (reciprocal * fn.where(whole > 0, 1, below))
    result = fn.where(fn.unlikely(y > steps), _gamma_by_stirling(x, whole, part), near)
    return fn.where((x < 0) & (x == whole), math.nan, result)


_ROOT = Fraction("1.461632144968362341262659542325721328468196204006446351295988")
"""Where digamma is zero."""
STEPS = 9
SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12, -3617 / 8160)
"""B(2k) / 2k, for the Bernoulli numbers B. From `STEPS` upwards they reach float64's precision."""


def _from_root(x: Value) -> Value:
    """`x - _ROOT`, with full relative accuracy. The first two pieces are exact in float32."""
    rest = _ROOT
    for unit in (2**23, 2**47):
        piece = Fraction(round(rest * unit), unit)
        x, rest = x - float(piece), rest - piece
    return x - float(rest)


def _positive_digamma(x: Value) -> Value:
    """As `digamma(x) - digamma(_ROOT)`, with the factor `x - _ROOT` taken out of every term.

    The recurrence steps both up by `STEPS`, to where the asymptotic series holds.
    """
    gap, far, root_far = _from_root(x), x + STEPS, float(_ROOT + STEPS)
    u, root_u = 1 / far / far, root_far**-2
    # The series is a polynomial in `u`. This is its divided difference between `u` and `root_u`.
    divided = [sum(c * root_u**n for n, c in enumerate(SERIES[k:])) for k in range(len(SERIES))]
    tail = 0.5 / root_far + polynomial(u, divided) * root_u * (1 + root_far / far)
    total = gap / far * tail
    for k in reversed(range(STEPS)):
        total = total + gap * float(1 / (_ROOT + k)) / (x + k)
    return fn.where(fn.isinf(x), x, fn.log1p(gap / root_far) + total)


def digamma_between_poles(x: Value) -> Value:
    """A negative argument is reflected. As a slope, it can be differentiated again."""
    reflected = x <= 0
    total = _positive_digamma(fn.where(reflected, 1 - x, x))
    return fn.where(reflected, total - math.pi / fn.tan(math.pi * (x - fn.rint(x))), total)


def psi(x: Value) -> Value:
    at_pole = fn.where(x == 0, fn.copysign(math.inf, -x), math.nan)
    return fn.where((x <= 0) & (x == fn.rint(x)), at_pole, digamma_between_poles(x))


def _bessel(order: int, *, scaled: bool) -> Callable[[Value], Value]:
    def formula(x: Value) -> Value:
        size, count = abs(x), 22 if dtypes.is_double(x.dtype) else 14
        series = [16**k / (math.factorial(k) * math.factorial(k + order)) for k in range(count)]
        near = _horner(size * size * 2.0**-6, series)
        near = near * (0.5 * size) if order else near
        far = _fit(1 / size, (fitted.I0_FAR, fitted.I1_FAR)[order]) / fn.sqrt(size)
        growth = fn.exp(-size if scaled else 0.5 * size)
        near, far = (near * growth, far) if scaled else (near, far * growth * growth)
        result = fn.where(size < 8, near, far)
        return fn.where(x < 0, -result, result) if order else result

    return formula


FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    **{each.__name__: each for each in (ndtr, log_ndtr, ndtri, erfcx, erfinv, gamma, psi)},
    **{
        f"i{n}{'e' * scaled}": _bessel(n, scaled=scaled) for n in (0, 1) for scaled in (False, True)
    },
}
