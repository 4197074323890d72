"""What SciPy's special functions mean, on float64 arrays, by slow and plain methods.

They work in long double, and share nothing with the formulas that kernels use.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

_LONG = np.longdouble
_PI = 4 * np.arctan(_LONG(1))
_SHIFT = 24
_BERNOULLI = ((1, 6), (-1, 30), (1, 42), (-1, 30), (5, 66), (-691, 2730), (7, 6))
"""B(2), B(4) and so on. From `_SHIFT` upwards they take Stirling's series past 64 bits."""


def each(function: Callable[[float], float]) -> Callable[..., Any]:
    return np.vectorize(function, otypes=[np.float64])


def _in_long_double(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def rounded(x: Any) -> Any:
        with np.errstate(all="ignore"):
            return np.asarray(function(np.asarray(x, _LONG))).astype(np.float64)

    return rounded


def _series(ratio: Callable[[int], Any], terms: int) -> Any:
    """`1 + ratio(1) + ratio(1) * ratio(2) + ...`."""
    total = 1
    for k in range(terms, 0, -1):
        total = 1 + total * ratio(k)
    return total


def _scaled_tail(x: Any) -> Any:
    """`erfcx` of a number that is not negative."""
    near = x.astype(np.float64)
    direct = np.exp(near.astype(_LONG) ** 2) * each(math.erfc)(near)
    direct += (x - near) * (2 * x * direct - 2 / np.sqrt(_PI))
    far = _series(lambda k: (0.5 - k) / x / x, 14) / x / np.sqrt(_PI)
    return np.where(x < 16, direct, far)


@_in_long_double
def erfcx(x: Any) -> Any:
    tail = _scaled_tail(abs(x))
    return np.where(x < 0, 2 * np.exp(x * x) - tail, tail)


@_in_long_double
def ndtr(x: Any) -> Any:
    tail = _scaled_tail(abs(x) / np.sqrt(_LONG(2))) / 2 * np.exp(-x * x / 2)
    return np.where(x > 0, 1 - tail, tail)


@_in_long_double
def log_ndtr(x: Any) -> Any:
    scaled = _scaled_tail(abs(x) / np.sqrt(_LONG(2))) / 2
    return np.where(x > 0, np.log1p(-scaled * np.exp(-x * x / 2)), np.log(scaled) - x * x / 2)


def _quantile(p: float) -> float:
    if 0 < p < 1:
        return statistics.NormalDist().inv_cdf(p)
    return math.copysign(math.inf, p - 0.5) if p in (0, 1) else math.nan


@_in_long_double
def ndtri(p: Any) -> Any:
    """The standard library's, and a step of Newton's method."""
    tail = np.minimum(p, 1 - p)
    size = -each(_quantile)(tail.astype(np.float64)).astype(_LONG)
    ratio = _scaled_tail(abs(size) / np.sqrt(_LONG(2))) / 2
    far = size + (ratio - tail * np.exp(size * size / 2)) * np.sqrt(2 * _PI)
    size = np.where((tail > 0) & (tail < 0.125), far, abs(size))
    return np.where(p < 0.5, -size, size)


@_in_long_double
def erfinv(y: Any) -> Any:
    start = abs(ndtri((1 - abs(y)) / 2)).astype(_LONG) / np.sqrt(_LONG(2))
    square = start * start
    area = start * _series(lambda k: square / (k + 0.5), 24)  # erf, over its slope
    closer = start + (abs(y) * np.exp(square) * np.sqrt(_PI) / 2 - area)
    size = np.where(abs(y) < 0.75, closer, start)
    return np.where(y < 0, -size, size)


def _bernoulli_terms(y: Any) -> list[Any]:
    return [_LONG(top) / low / y ** (2 * k) for k, (top, low) in enumerate(_BERNOULLI, 1)]


@_in_long_double
def gamma(x: Any) -> Any:
    size = np.minimum(abs(x), 200)
    y = size + _SHIFT
    rest = sum(b * y / (2 * k * (2 * k - 1)) for k, b in enumerate(_bernoulli_terms(y), 1))
    steps = math.prod(size + k for k in range(1, _SHIFT))
    root = y ** (y / 2 - 0.25) * np.exp(-y / 2)
    factorial = root / steps * np.sqrt(2 * _PI) * np.exp(rest) * root
    whole = np.rint(x)
    sine = np.sin(_PI * (x - whole)) * (1 - 2 * (whole % 2))
    reflected = np.where(x == whole, np.nan, _PI / sine / factorial)
    return np.where(x < 0, reflected, factorial / np.copysign(size, x))


@_in_long_double
def digamma(x: Any) -> Any:
    size = np.where(x < 0, 1 - x, x)
    y = size + _SHIFT
    rest = sum(b / (2 * k) for k, b in enumerate(_bernoulli_terms(y), 1))
    total = np.log(y) - 0.5 / y - rest - sum(1 / (size + k) for k in range(_SHIFT))
    total = np.where(x == 0, -1 / x, total)
    part = x - np.rint(x)
    return np.where(x < 0, np.where(part == 0, np.nan, total - _PI / np.tan(_PI * part)), total)


def _bessel(order: int, *, scaled: bool) -> Callable[[Any], Any]:
    @_in_long_double
    def function(x: Any) -> Any:
        size = abs(x)
        near = _series(lambda k: size * size / (4 * k * (k + order)), 48) * (size / 2) ** order
        far = _series(lambda k: ((2 * k - 1) ** 2 - 4 * order) / (8 * k * size), 24)
        result = np.where(size < 28, near * np.exp(-size), far / np.sqrt(2 * _PI * size))
        if not scaled:
            result = result * np.exp(np.where(np.isinf(x), size, np.minimum(size, 2000)))
        return np.where((x < 0) & (order == 1), -result, result)

    return function


FUNCTIONS = {
    "ndtr": ndtr,
    "log_ndtr": log_ndtr,
    "ndtri": ndtri,
    "erfcx": erfcx,
    "erfinv": erfinv,
    "gamma": gamma,
    "psi": digamma,
    **{
        f"i{n}{'e' * scaled}": _bessel(n, scaled=scaled) for n in (0, 1) for scaled in (False, True)
    },
}
