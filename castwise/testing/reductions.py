"""What a reduction or a scan may give, whatever the order in which it combines its elements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from castwise.dialects.array import identity_of
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, DType
from castwise.testing import complexes, real
from castwise.testing.intervals import ZEROS, Box, Enclosure, Interval, by_parts, image, rearrange
from castwise.testing.rounding import NEAREST, Rounding


@dataclass(frozen=True)
class Reduction:
    """Combines along the last axis, which stays: with one element, or with every prefix."""

    dtype: DType
    rounding: Rounding
    """That of the accumulator."""
    running: bool = False

    def combine(self, kind: str, x: Enclosure) -> Any:
        x = by_parts(self.rounding.flush, x)
        if not dtypes.is_inexact(self.dtype):
            return self._tree(kind, x)
        if kind == "add":
            return by_parts(self._sum, x)
        if kind == "multiply":
            return self._complex_product(x) if isinstance(x, Box) else self._product(x)
        result = self._tree(kind, x)
        if isinstance(result, Box):  # which of several NaNs wins depends on the order
            several = self._count(x.nan) > 1
            return complexes.unknown(result, several)
        if kind not in real.ULPS:
            return result
        # hypot and logaddexp: no step magnifies an earlier error, or exceeds the largest value.
        assert isinstance(x, Interval)
        size = np.where(np.isfinite(result.largest), result.largest, 0)
        if kind != "hypot":
            finite = np.where(np.isfinite(x.largest), x.largest, 0)
            size = size + 1 + self._along(np.maximum, finite, 0)
        each = 2 * self.rounding.function_ulps(real.ULPS[kind]) * self.rounding.unit
        steps = self._count(~np.isnan(x.low)) - 1
        error = size * np.expm1(steps * np.log1p(each)) + steps * self.rounding.underflow
        return self.rounding.off_by(result, error)

    def _along(self, ufunc: np.ufunc, values: Any, empty: Any = None) -> Any:
        if self.running:
            return ufunc.accumulate(values, -1)
        start = {} if empty is None else {"initial": empty}
        return ufunc.reduce(values, -1, keepdims=True, **start)

    def _count(self, where: Any) -> Any:
        return np.maximum(self._along(np.add, where.astype(np.int64)), 1)

    def _tree(self, kind: str, x: Enclosure) -> Any:
        """The range without rounding, in which order does not matter."""

        def join(a: Any, b: Any) -> Any:
            if isinstance(a, Box):
                return complexes.apply(kind, [a, b], Rounding())
            return real.apply(kind, [a, b], self.dtype, Rounding())

        def cut(x: Enclosure, part: slice) -> Any:
            return rearrange(lambda values: values[..., part], x)

        def glue(*parts: Enclosure) -> Any:
            return rearrange(lambda *values: np.concatenate(values, -1), *parts)

        length, step = x.exact.shape[-1], 1
        if self.running:
            while step < length:
                joined = join(cut(x, slice(-step)), cut(x, slice(step, None)))
                x, step = glue(cut(x, slice(step)), joined), 2 * step
            return x
        if not length or kind in ("gcd", "hypot"):  # for these two, even one element loses its sign
            start = np.asarray(identity_of(kind, self.dtype)).astype(x.exact.dtype)
            values = np.broadcast_to(start, (*x.exact.shape[:-1], 1))
            parts = Box(Interval.of(values.real), Interval.of(values.imag))
            x = glue(parts if isinstance(x, Box) else parts.real, x)
        while (length := x.exact.shape[-1]) > 1:
            even = length - length % 2
            joined = join(cut(x, slice(0, even, 2)), cut(x, slice(1, even, 2)))
            x = glue(joined, cut(x, slice(even, None)))
        return x

    def _any(self, where: Any) -> Any:
        return self._along(np.logical_or, where)

    def _sum(self, x: Interval) -> Interval:
        exact, low, high = (self._along(np.add, values) for values in (x.exact, x.low, x.high))
        # An end that is NaN because infinities met there leaves the other end's infinity.
        low, high = np.where(np.isnan(low), high, low), np.where(np.isnan(high), low, high)
        result = Interval(exact, low, high, self._any(x.nan) | np.isnan(exact))

        def total(far: Any, near: Any) -> Any:
            terms = np.where(far == np.inf, near, far)
            return self._along(np.add, np.where(np.isfinite(terms) & (terms > 0), terms, 0))

        # No partial sum, in any order, is beyond the sum of the terms of one sign.
        up, down = total(x.high, x.low), total(-x.low, -x.high)
        error = self._sum_error(x, up, down)
        result = self.rounding.off_by(result, error).including(*ZEROS, result.holds(0))
        # Rounding at most doubles a term, since to ignore the term would be nearer.
        rises = self._any(x.high == np.inf) | (up + np.minimum(error, up) > self.rounding.largest)
        falls = self._any(x.low == -np.inf) | (
            down + np.minimum(error, down) > self.rounding.largest
        )
        result = result.including(np.inf, np.inf, rises & (result.high > -np.inf))
        result = result.including(-np.inf, -np.inf, falls & (result.low < np.inf))
        return result._replace(nan=result.nan | (rises & falls))

    def _sum_error(self, x: Interval, up: Any, down: Any) -> Any:
        rounding, nonzero = self.rounding, x.largest != 0
        reach, steps = np.maximum(up, down), self._count(nonzero) - 1
        # Jeannerod and Rump's limit needs no higher-order term, however many steps there are.
        error = steps * rounding.unit * (up + down)
        if not rounding.emulated:
            error = np.minimum(error, steps * NEAREST * rounding.ulp(reach + error))
        # A partial sum is a multiple of its smallest term's ulp, so only tiny terms underflow.
        tiny = rounding.flushed_below * 2.0**rounding.digits
        underflows = self._any((x.low < tiny) & (x.high > -tiny) & nonzero & bool(tiny))
        error = error + steps * underflows * 2 * rounding.underflow
        if not rounding.digits or self.running:
            return error
        # Multiples of the largest partial sum's ulp add up without any rounding.
        step = np.maximum(rounding.ulp(reach), rounding.flushed_below)
        return np.where(self._any(x.varies | (np.rint(x.low / step) * step != x.low)), error, 0)

    def _product_error(self, low: Any, high: Any, unit: float) -> tuple[Any, Any, Any]:
        """For factors of these sizes: relative error, absolute error, and if it may overflow."""
        rounding = self.rounding
        steps = self._count((low != 1) | (high != 1) | (unit > rounding.unit)) - 1
        relative = np.expm1(steps * np.log1p(unit)).astype(low.dtype)
        # A partial product may hold just the large factors, or just the small ones.
        most = self._along(np.multiply, np.fmax(high, 1)) * (1 + relative)
        fewest = self._along(np.multiply, np.where(high == 0, 1, np.fmin(low, 1)))
        normal = max(rounding.flushed_below, rounding.smallest * 2.0**rounding.digits)
        # One part of a complex product may underflow however large the other is.
        underflows = (fewest < 2 * normal * (1 + relative)) | (unit > rounding.unit)
        lost = np.where(underflows & (steps > 0), 2 * steps * rounding.underflow * most, 0)
        return relative, lost * bool(rounding.digits), (most > rounding.largest) & (steps > 0)

    def _product(self, x: Interval) -> Interval:
        result, size = self._tree("multiply", x), image(np.abs, x, turns=ZEROS)
        relative, lost, overflows = self._product_error(size.low, size.high, self.rounding.unit)
        zero = result.largest == 0
        error = np.where(np.isfinite(result.largest), result.largest * relative, np.inf) + lost
        result = self.rounding.off_by(result, np.where(zero | np.isnan(result.low), 0, error))
        # Once infinite it stays so, unless it meets a zero.
        meets_zero = zero | (lost > 0) | self._any(size.low == 0)
        infinite = overflows | self._any(size.high == np.inf)
        result = result.including(np.inf, np.inf, overflows & (result.high > 0))
        result = result.including(-np.inf, -np.inf, overflows & (result.low < 0))
        return result._replace(nan=result.nan | (infinite & meets_zero))

    def _complex_product(self, z: Box) -> Box:
        size, radius = abs(z.exact), z.radius
        # Brent, Percival and Zimmermann: one complex product errs by at most sqrt(5) roundings.
        unit = np.sqrt(5) * self.rounding.unit
        relative, lost, overflows = self._product_error(size, size + radius, unit)
        exact, most = self._along(np.multiply, z.exact), self._along(np.multiply, size + radius)
        moved = most - self._along(np.multiply, size)
        error = most * (relative + self.rounding.unit * self._any(radius > 0) / 64)
        error = error + moved + lost
        doubtful = overflows | self._any(z.nan)
        return complexes.disc(exact, np.where(doubtful, np.inf, error), self.rounding)

    def deviation(self, x: Interval) -> Interval:
        """The sum of squared distances from the mean, in two passes or from shifted moments."""
        rounding, count = self.rounding, max(x.exact.shape[-1], 1)
        x = rounding.flush(x)
        total = self._sum(x)
        distance = x.exact - total.exact / count
        exact = self._along(np.add, distance**2)
        # The root is a seminorm, so errors in the elements move it by at most their own norm.
        root, moved = np.sqrt(exact), np.sqrt(self._along(np.add, x.radius**2))
        low, high = np.maximum(root - moved, 0) ** 2, (root + moved) ** 2
        result = Interval.of(exact).including(low, high, moved > 0)
        mean_error = (total.radius + 6 * rounding.unit * abs(total.exact)) / count
        # Measured from one of the elements, the data has at most this norm.
        farthest = self._along(np.maximum, abs(distance) + x.radius, 0)
        shifted = np.sqrt(high + count * farthest**2)
        relative = np.expm1((count + 8) * np.log1p(rounding.unit))
        error = count * mean_error**2 * (1 + relative) + 4 * count * rounding.underflow
        error = error + relative * np.sqrt(high) * shifted
        result = rounding.off_by(result, error if count > 1 else 0 * error)
        result = result._replace(low=np.maximum(result.low, 0))
        spoilt = self._any(np.isnan(x.low) | (np.isinf(x.low) & ~x.varies))
        result = result.including(0, np.inf, total.nan | ~np.isfinite(result.high), nan=True)
        return result._replace(
            low=np.where(spoilt, np.nan, result.low), high=np.where(spoilt, np.nan, result.high)
        )


def contenders(x: Enclosure, largest: bool, rounding: Rounding) -> Any:
    """Which elements along the last axis may be the first largest, or the first smallest."""
    x = by_parts(rounding.flush, x)
    if isinstance(x, Box):  # ordered by real part first, so that alone rules an element out
        doubt = np.any((x.radius > 0) | (x.nan & ~np.isnan(x.exact)), -1, keepdims=True)
        winner = (np.argmax if largest else np.argmin)(x.exact, -1, keepdims=True)
        best, worst = (x.real.high, x.real.low) if largest else (-x.real.low, -x.real.high)
        close = best >= np.fmax.reduce(worst, -1, keepdims=True)
        return (np.arange(close.shape[-1]) == winner) | (doubt & (close | x.nan))
    if not largest:
        x = image(np.negative if x.is_float else np.invert, x)
    certain_nan = np.isnan(x.low)
    beats_all = x.high >= np.fmax.reduce(x.low, -1, keepdims=True)
    beats_earlier = np.ones(beats_all.shape, BOOL)
    beats_earlier[..., 1:] = x.high[..., 1:] > np.fmax.accumulate(x.low, -1)[..., :-1]
    as_number = beats_all & beats_earlier & ~np.any(certain_nan, -1, keepdims=True)
    return as_number | (x.nan & (np.cumsum(certain_nan, -1) == certain_nan))
