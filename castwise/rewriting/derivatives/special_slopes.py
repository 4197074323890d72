"""The slopes of SciPy's special functions, under the rules of `slopes.py`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from castwise.ir import dtypes
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas.special import SERIES, STEPS, exp_of_square, polynomial

_HALF_ROOT = math.sqrt(0.5)


def _size(x: Value) -> Value:
    return fn.where(x < 0, -x, x)


def ndtr(x: Value) -> Value:
    return exp_of_square(x, -0.5) * (1 / math.sqrt(2 * math.pi))


def log_ndtr(x: Value) -> Value:
    """Far to the left, the density and the tail both underflow, and their ratio does not."""
    left = math.sqrt(2 / math.pi) / fn.erfcx(x * -_HALF_ROOT)
    return fn.where(x < 0, left, ndtr(x) / fn.ndtr(x))


def _over_tail(scaled: Value, tail: Value) -> Value:
    return fn.where(tail == 0, math.inf, scaled / tail)


def ndtri(p: Value, r: Value) -> Value:
    """As Mills' ratio over the tail, since `exp(r**2 / 2)` would magnify the rounding of `r`."""
    upper = p > 0.5
    ratio = fn.erfcx(fn.where(upper, r, -r) * _HALF_ROOT) * math.sqrt(math.pi / 2)
    return _over_tail(ratio, fn.where(upper, 1 - p, p))


def erfinv(y: Value, r: Value) -> Value:
    ratio = fn.erfcx(fn.where(y < 0, -r, r)) * (math.sqrt(math.pi) / 2)
    return _over_tail(ratio, 1 - _size(y))


def _asymptotic(x: Value, ratios: Sequence[float]) -> Value:
    """`1 + ratios[0] * x * (1 + ratios[1] * x * ...)`."""
    total = x.like(1)
    for ratio in reversed(ratios):
        total = 1 + total * x * ratio
    return total


def erfcx(x: Value, r: Value) -> Value:
    """The two terms of `2 x erfcx(x) - 2 / sqrt(pi)` cancel more as `x` grows."""
    start, terms = (7, 26) if dtypes.is_double(x.dtype) else (5, 12)
    inverse = 1 / x / x
    far = _asymptotic(inverse, [-0.5 - k for k in range(1, terms)]) * inverse
    return fn.where(x > start, far * (-1 / math.sqrt(math.pi)), 2 * x * r - 2 / math.sqrt(math.pi))


def digamma(x: Value) -> Value:
    reflected = x <= 0
    y = fn.where(reflected, 1 - x, x)
    inverse = 1 / (y + STEPS)
    series = polynomial(inverse * inverse, [2 * k * c for k, c in enumerate(SERIES, 1)])
    total = inverse * (1 + inverse * (0.5 + inverse * series))
    for k in reversed(range(STEPS)):
        total = total + fn.square(1 / (y + k))
    cosecant = math.pi / fn.sin(math.pi * (x - fn.rint(x)))
    return fn.where(reflected, cosecant * cosecant - total, total)


def _over_x(x: Value, odd: Value, *, scaled: bool) -> Value:
    """`i1(x) / x` or `i1e(x) / x`, which goes smoothly through 0."""
    near = polynomial(x * x, [0.5, 1 / 16, 1 / 384])
    near = near * fn.exp(-abs(x)) if scaled else near
    return fn.where(abs(x) < 2.0**-8, near, odd / x)


def i1(x: Value, r: Value) -> Value:
    return fn.where(abs(r) == math.inf, math.inf, fn.i0(x) - _over_x(x, r, scaled=False))


def _far_from_zero(x: Value, order: int, near: Value) -> Value:
    """The slope of `i0e` or `i1e` from their asymptotic series, where `near` would cancel."""
    start, terms = (22, 28) if dtypes.is_double(x.dtype) else (12, 12)
    ratios = [
        ((2 * k - 1) ** 2 - 4 * order) / (8 * k) * (2 * k + 1) / (2 * k - 1)
        for k in range(1, terms)
    ]
    size = _size(x)
    far = _asymptotic(1 / size, ratios) * (-0.5 / math.sqrt(2 * math.pi)) / fn.sqrt(size)
    return fn.where(size > start, far / (size if order else x), near)


def i0e(x: Value, r: Value) -> Value:
    return _far_from_zero(x, 0, fn.i1e(x) - fn.sign(x) * r)


def i1e(x: Value, r: Value) -> Value:
    return _far_from_zero(x, 1, fn.i0e(x) - fn.sign(x) * r - _over_x(x, r, scaled=True))
