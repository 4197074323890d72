"""The functions on pairs that need a series or a Newton step. The rest are built from these."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from castwise.ir.dtypes import I32
from castwise.passes.legalize_f64.arithmetic import add, copysign
from castwise.passes.legalize_f64.pair import (
    Pair,
    choose,
    exact_product,
    ordered_sum,
    polynomial,
    words,
)
from castwise.rewriting.builder import Value, fn

# Range reduction needs more digits than a Python float has.
_HALF_PI = words(Fraction("1.570796326794896619231321691639751442"), 3)
_LN2 = words(Fraction("0.693147180559945309417232121458176568"), 3)

_EXPM1 = [1 / math.factorial(k + 1) for k in range(16)]
_SIN = [(-1) ** k / math.factorial(2 * k + 1) for k in range(12)]
_COS = [(-1) ** k / math.factorial(2 * k) for k in range(12)]
_ARCTANH = [1 / (2 * k + 1) for k in range(20)]
_ERF = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(12)]

_LARGEST_ANGLE = 2.0**44
"""Beyond this, neighbouring pairs are a good part of a radian apart."""
_ERFC_END = 10.5
"""erfc is below every float32 from here on."""


def _terms(coefficients: Sequence[float], reach: float) -> tuple[int, int]:
    """For `|x| <= reach`: how many leading terms need a pair, and how many matter at all."""
    sizes = [abs(c / coefficients[0]) * reach**k for k, c in enumerate(coefficients)]
    wide, needed = (
        1 + max(k for k, size in enumerate(sizes) if size > limit) for limit in (2**-22, 2**-48)
    )
    return wide, needed


def _series(x: Pair, coefficients: Sequence[float], reach: float) -> Pair:
    wide, needed = _terms(coefficients, reach)
    narrow = [x.high.like(c) for c in coefficients[wide:needed]]
    return polynomial(x, [x.like(c) for c in coefficients[:wide]], narrow)


def _reduced(x: Pair, unit: Sequence[float]) -> tuple[Value, Pair]:
    """The whole number of `unit`s nearest to x, and what is left."""
    times = fn.rint(x.high * (1 / unit[0]))
    return times, x.reduced([times.like(word) for word in unit], times)


def _small_expm1(x: Pair) -> Pair:
    return x * _series(x, _EXPM1, math.log(2) / 2)


def _exponential(doublings: Value, rest: Pair) -> Pair:
    """`2 ** doublings * exp(rest)`."""
    beyond = fn.where(doublings < 0, 0, doublings * math.inf)
    result = (_small_expm1(rest) + 1.0).shifted(doublings)
    return choose(abs(doublings) < 160, result, 0.0).settled(beyond)


def exp(x: Pair) -> Pair:
    return _exponential(*_reduced(x, _LN2))


def exp2(x: Pair) -> Pair:
    doublings = fn.rint(x.high)
    return _exponential(doublings, (x - doublings) * math.log(2))


def expm1(x: Pair) -> Pair:
    doublings, rest = _reduced(x, _LN2)
    large = add(_exponential(doublings, rest), x.like(-1.0))
    return choose(doublings == 0, _small_expm1(rest).settled(x.high), large)


def _logarithm(x: Pair, less_one: Pair | None = None) -> tuple[Value, Pair]:
    """The k and r of `x = 2 ** k * exp(r)`. The caller may know `x - 1` better than x tells."""
    doublings = fn.rint(fn.log2(x.high))
    excess = x.shifted(-doublings) - 1.0
    if less_one is not None:
        excess = choose(doublings == 0, less_one, excess)
    ratio = excess / (excess.scaled(0.5) + 1.0)
    return doublings, ratio * _series((ratio * ratio).scaled(0.25), _ARCTANH, 0.03)


def log(x: Pair, less_one: Pair | None = None) -> Pair:
    doublings, rest = _logarithm(x, less_one)
    special = fn.where(doublings == 0, 0 if less_one is None else less_one.high, doublings)
    return (Pair(doublings) * math.log(2) + rest).settled(special)


def log2(x: Pair) -> Pair:
    doublings, rest = _logarithm(x)
    return (rest * (1 / math.log(2)) + doublings).settled(doublings)


def _sine(x: Pair, quarter_turns: int) -> Pair:
    """`sin(x + quarter_turns * pi / 2)`."""
    # One float32 counts 2**22 quarter turns reliably, so a second counts those that it missed.
    many, rest = _reduced(x, _HALF_PI)
    few, rest = _reduced(rest, _HALF_PI)
    quadrant = (many - 4 * fn.floor(many * 0.25) + few).astype(I32) + quarter_turns
    odd = (quadrant & 1) != 0
    wide, needed = _terms(_COS, 0.65)
    series = polynomial(
        rest * rest,
        [choose(odd, x.like(c), s) for c, s in zip(_COS[:wide], _SIN)],
        [fn.where(odd, x.high.like(c), s) for c, s in zip(_COS[wide:needed], _SIN[wide:])],
    )
    result = choose(~odd, rest, 1.0) * series
    result = choose((quadrant & 2) == 0, result, -result)
    plain = fn.cos(x.high) if quarter_turns else fn.sin(x.high)
    ordinary = abs(x.high) < _LARGEST_ANGLE
    special = fn.where(fn.unlikely(~ordinary), plain, 1 if quarter_turns else x.high)
    return choose(ordinary & (x.high != 0), result, special)


def arctan(x: Pair) -> Pair:
    """Turns the point (1, |x|) back by none, one or two eighths of a circle."""
    size, edge = abs(x), math.tan(math.pi / 8)
    size = choose(~(size.high > 2.0**60), size, 2.0**60)
    low, high = size.high < edge, size.high > 1 / edge
    rise = choose(low, size, choose(~high, size - 1.0, -1.0))
    run = choose(high, size, choose(~low, size + 1.0, 1.0))
    slope = rise / run
    turned = choose(high, x.like(math.pi / 2), choose(low, x.like(0.0), math.pi / 4))
    return copysign(turned + slope * _series(-(slope * slope), _ARCTANH, edge**2), x)


def cbrt(x: Pair) -> Pair:
    def correction(root: Value) -> Value:
        square = exact_product(root, root)
        return x.excess(square, root) / (3 * square.high)

    estimate = fn.cbrt(x.high)
    closer = estimate + correction(estimate)
    return ordered_sum(closer, correction(closer)).settled(estimate)


def hypot(x: Pair, y: Pair) -> Pair:
    larger = fn.fmax(abs(x.high), abs(y.high))
    doublings = fn.rint(fn.log2(larger))
    a, b = x.shifted(-doublings), y.shifted(-doublings)
    special = fn.where(fn.isinf(larger), larger, (abs(x.high) + abs(y.high)) * 2)
    return (a * a + b * b).sqrt().shifted(doublings).settled(special)


@functools.cache
def _erfc_coefficients() -> list[float]:
    """`erfc(x) * exp(x * x) * (x + 3)` is nearly flat in `t = (x - 3) / (x + 3)`."""

    def flattened(t: float) -> float:
        x = 3 * (1 + t) / (1 - t)
        return math.erfc(x) * math.exp(x * x) * (x + 3)

    domain = (-1, (_ERFC_END - 3) / (_ERFC_END + 3))
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(flattened), 18, domain)
    return [float(c) for c in fit.convert(kind=np.polynomial.Polynomial).coef]


def _upper_tail(x: Pair) -> Pair:
    """`erfc(|x|)`."""
    size = abs(x)
    size = choose(~(size.high > _ERFC_END), size, _ERFC_END)
    inverse = x.like(1.0) / (size + 3.0)
    return _series((size - 3.0) * inverse, _erfc_coefficients(), 1) * inverse * exp(-(size * size))


def erf(x: Pair) -> Pair:
    small = (x * _series(x * x, _ERF, 0.25)).settled(x.high)
    return choose(abs(x.high) < 0.5, small, copysign(-_upper_tail(x) + 1.0, x))


def erfc(x: Pair) -> Pair:
    tail = _upper_tail(x)
    return choose(x.high != 0, choose(x.high < 0, -tail + 2.0, tail), 1.0)


FUNCTIONS: dict[str, Callable[..., Pair]] = {
    **{each.__name__: each for each in (exp, exp2, expm1, log, log2, arctan, cbrt, hypot, erf)},
    "erfc": erfc,
    "log1p": lambda x: log(add(x, x.like(1.0)), x),
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 1),
}
