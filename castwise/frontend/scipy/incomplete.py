"""The incomplete gamma and beta functions, and the distributions of test statistics that they give.

Each computes the tail that converges quickly, as a density times a series or a continued
fraction. The other tail is 1 less that.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from castwise.frontend.numpy.linalg.elements import epsilon, where
from castwise.frontend.scipy import stirling
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.primitives import elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.extents import Index

_MOST_TERMS = 2**20
"""Near the mean, the count grows as the root of the parameters."""

_Tails: TypeAlias = tuple[Tracer, Tracer]
"""The lower and the upper one."""
_Level: TypeAlias = Callable[[Any], tuple[Any, Any, Any]]
"""Gives a continued fraction's numerator at a depth, as two factors, and then its denominator."""


def _rest(x: Tracer) -> Tracer:
    """As `stirling.rest`, for any positive number."""
    plain = elementwise("gammaln", x) - (x - 0.5) * np.log(x) + x - stirling.HALF_LOG_OF_A_TURN
    return where(x < stirling.HOLDS_FROM, plain, stirling.rest(x))


def _deviance(count: Tracer, mean: Any, excess: Any) -> Any:
    """`count * log(count / mean) + excess`, where `excess` is `mean - count` in all its digits."""
    ratio = mean / count
    far = where((ratio > 1e-30) & (ratio < 1e30), np.log(ratio), np.log(mean) - np.log(count))
    return excess - count * where(abs(excess) < count * 0.5, np.log1p(excess / count), far)


def _summed(first: Tracer, term: Tracer, carried: Tracer, ratios: Callable[..., Any]) -> Tracer:
    """`first + term + ...`, until no element gains any more.

    `ratios(m, carried)` gives the m-th term over the one before, a bound on that, and the next
    `carried`. The bound is never 0: where a fraction ends, its derivatives go on.
    """
    least = epsilon(first) * 0.125

    def step(k: Index, _: Tracer, total: Tracer, *state: Tracer) -> list[Any]:
        term, reach, carried = state
        ratio, bound, carried = ratios(
            primitives.cast(primitives.index(k + 2), term.dtype), carried
        )
        term, reach = term * ratio, reach * bound
        return [np.any(reach > least * abs(total)), total + term, term, reach, carried]

    start = [True, first + term, term, abs(first) + abs(term), carried]
    unfinished, total, *_ = regions.repeat(_MOST_TERMS, start, step, guarded=True)
    primitives.check(unfinished, ValueError, "the parameters of this distribution are too large")
    return total


def _next_of_fraction(level: _Level, m: Any, inverse: Tracer) -> tuple[Any, Any, Any]:
    """Steed's method, which makes a series of a continued fraction."""
    factor, vanishing, denominator = level(m)
    following = 1 / (denominator + factor * vanishing * inverse)
    scale = factor * inverse * following
    return -scale * vanishing, abs(scale) * np.maximum(abs(vanishing), 0.5), following


def _alike(*operands: Tracer) -> list[Tracer]:
    shape = sizes().broadcast([each.dims for each in operands])
    return [primitives.broadcast(each, shape) for each in operands]


def _settled(tails: _Tails, none: Any, whole: Any, invalid: Any) -> _Tails:
    """The lower tail is 0 at `none`, and 1 at `whole`."""
    lower, upper = (
        where(invalid, math.nan, where(none, k, where(whole, 1 - k, tail)))
        for k, tail in enumerate(tails)
    )
    return lower, upper


def _gamma_tails(shape: Tracer, point: Tracer) -> _Tails:
    shape, point = _alike(shape, point)
    none, whole = (point == 0) | (shape == math.inf), (shape == 0) | (point == math.inf)
    invalid = ~((shape >= 0) & (point >= 0)) | (none & whole & (shape == point))
    a, x = (where(none | whole | invalid, 1, each) for each in (shape, point))
    density = np.exp(-_rest(a) - _deviance(a, x, x - a) - stirling.HALF_LOG_OF_A_TURN) * np.sqrt(a)
    by_series = x < a + 1

    def level(m: Any) -> tuple[Any, Any, Any]:
        return m, a - m, (x - a) + (2 * m + 1)

    def ratios(m: Any, inverse: Tracer) -> tuple[Any, ...]:
        of_fraction = _next_of_fraction(level, m, inverse)
        return tuple(map(where, [by_series] * 3, (x / (a + m), x / (a + m), 0), of_fraction))

    inverse = 1 / where(by_series, 1, level(1)[2])
    first, term = where(by_series, 1, level(0)[2]), where(by_series, x / (a + 1), (a - 1) * inverse)
    total = _summed(first, term, inverse, ratios)
    tail = np.minimum(where(by_series, density * total / a, density / total), 1)
    tails = where(by_series, tail, 1 - tail), where(by_series, 1 - tail, tail)
    return _settled(tails, none, whole, invalid)


def _beta_tails(p: Tracer, q: Tracer, point: Any, complement: Any) -> _Tails:
    """The `complement` is `1 - point`. Where that is small, the caller may know more digits."""
    p, q, point, complement = _alike(p, q, point, complement)
    at_one, at_zero = (p == math.inf) | (q == 0), (q == math.inf) | (p == 0)
    none, whole = (point == 0) | (at_one & (complement > 0)), (complement == 0) | at_zero
    invalid = ~((p >= 0) & (q >= 0) & (point >= 0) & (complement >= 0)) | (at_one & at_zero)
    special = none | whole | invalid
    p, q, point, complement = (where(special, 0.5, each) for each in (p, q, point, complement))
    direct = (p + 1) * complement >= (q + 1) * point
    a, b = where(direct, p, q), where(direct, q, p)
    x, y = where(direct, point, complement), where(direct, complement, point)
    n, lack = a + b, a * y - b * x
    exponent = _rest(n) - _rest(a) - _rest(b) - stirling.HALF_LOG_OF_A_TURN
    exponent = exponent - _deviance(a, n * x, -lack) - _deviance(b, n * y, lack)
    density = np.exp(exponent) * np.sqrt(a * (b / n))

    def level(m: Any) -> tuple[Any, Any, Any]:
        """DiDonato and Morris's fraction, in which nothing cancels for a large `a`."""
        width = a + (2 * m - 1)
        factor = (a + (m - 1)) / width * ((n + (m - 1)) * x / width) * m * x
        rest = (a + m) / (width + 2) * (lack + 1 + m * (1 + y))
        return factor, b - m, m + m * (b - m) * x / width + rest

    factor, vanishing, denominator = level(1)
    first, inverse = a / (a + 1) * (lack + 1), 1 / denominator
    total = _summed(
        first, factor * vanishing * inverse, inverse, lambda *at: _next_of_fraction(level, *at)
    )
    tail = np.minimum(density / total, 1)
    tails = where(direct, tail, 1 - tail), where(direct, 1 - tail, tail)
    return _settled(tails, none, whole, invalid)


def gammainc(a: Tracer, x: Tracer) -> Tracer:
    return _gamma_tails(a, x)[0]


def gammaincc(a: Tracer, x: Tracer) -> Tracer:
    return _gamma_tails(a, x)[1]


def chdtr(v: Tracer, x: Tracer) -> Tracer:
    return gammainc(v * 0.5, x * 0.5)


def chdtrc(v: Tracer, x: Tracer) -> Tracer:
    return gammaincc(v * 0.5, x * 0.5)


def betainc(a: Tracer, b: Tracer, x: Tracer) -> Tracer:
    return _beta_tails(a, b, x, 1 - x)[0]


def betaincc(a: Tracer, b: Tracer, x: Tracer) -> Tracer:
    return _beta_tails(a, b, x, 1 - x)[1]


def _shares(odds: Any) -> tuple[Any, Any]:
    """`odds / (1 + odds)` and its complement."""
    return where(odds == math.inf, 1, odds / (1 + odds)), 1 / (1 + odds)


def _f_tails(dfn: Tracer, dfd: Tracer, x: Tracer) -> _Tails:
    dfn, dfd = (where(x == math.inf, np.sign(each), each) for each in (dfn, dfd))
    odds = where((dfn > 0) & (dfd > 0) & np.isfinite(dfn + dfd), dfn * x / dfd, math.nan)
    return _beta_tails(dfn * 0.5, dfd * 0.5, *_shares(odds))


def fdtr(dfn: Tracer, dfd: Tracer, x: Tracer) -> Tracer:
    return _f_tails(dfn, dfd, x)[0]


def fdtrc(dfn: Tracer, dfd: Tracer, x: Tracer) -> Tracer:
    return _f_tails(dfn, dfd, x)[1]


def stdtr(df: Tracer, t: Tracer) -> Tracer:
    odds, half = t * t / df, primitives.full((), 0.5, t.dtype)
    beyond = _beta_tails(half, df * 0.5, *_shares(odds))[1] * 0.5
    # The square hides the slope at 0, which is the density there.
    peak = _rest((df + 1) * 0.5) - _rest(df * 0.5) + df * 0.5 * np.log1p(1 / df) - 0.5
    straight = 0.5 + t * np.exp(peak - stirling.HALF_LOG_OF_A_TURN)
    found = where(odds == 0, straight, where(t < 0, beyond, 1 - beyond))
    return where(df == math.inf, elementwise("ndtr", t), where(df > 0, found, math.nan))


FORMULAS: dict[str, Callable[..., Tracer]] = {
    each.__name__: each
    for each in (gammainc, gammaincc, chdtr, chdtrc, betainc, betaincc, fdtr, fdtrc, stdtr)
}
