"""What a sort may give, if its elements are known only within intervals."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.dialects import array
from castwise.ir.interfaces import Evaluator
from castwise.testing.intervals import Interval


def sorted_interval(op: array.SortOp, on: Evaluator, x: Interval, *ranks: Interval) -> Interval:
    """Each place of the order grows with each element, and NaN counts as the largest."""
    op.expect(not ranks, "has no error bound with ranks")
    axis, kept = op.axis.data, tuple(map(slice, on.shape(op.type.shape)))
    top = np.where(x.nan, np.nan, x.high) if x.is_float else x.high
    if op.positions.data:
        found = _positions(x, top, axis)
    else:
        exact, low, high = (_sorted(values, axis) for values in (x.exact, x.low, top))
        nan = np.isnan(high)
        if x.is_float and x.exact.size:  # beside a NaN, any of the numbers may come this late
            largest = np.fmax.reduce(x.high, axis, keepdims=True)
            high = np.where(nan & ~np.isnan(low), largest, high)
        found = Interval(exact, low, high, nan)
    return Interval(*(field[kept] for field in found))


def _sorted(values: Any, axis: int) -> Any:
    return np.take_along_axis(values, np.lexsort([~np.signbit(values), values], axis), axis)


def _positions(x: Interval, top: Any, axis: int) -> Interval:
    """An element may change places within a run of the order that no sure gap divides."""
    order = np.argsort(x.exact, axis, kind="stable")
    if not order.size or not np.any(x.varies | (x.nan & ~np.isnan(x.low))):
        return Interval.of(order)
    own, low, high = (
        np.moveaxis(each, axis, -1)
        for each in (order, *(np.take_along_axis(v, order, axis) for v in (x.low, top)))
    )
    before = np.maximum.accumulate(high, -1)[..., :-1]
    after = np.fmin.accumulate(low[..., ::-1], -1)[..., -2::-1]
    gaps = (before < after) | (np.isnan(after) & ~np.isnan(before))
    starts = np.flatnonzero(np.concatenate([np.ones_like(own[..., :1], bool), gaps], -1))
    lengths = np.diff(starts, append=own.size)

    def over_runs(ufunc: np.ufunc, values: Any) -> Any:
        joined = np.repeat(ufunc.reduceat(values.ravel(), starts), lengths)
        return np.moveaxis(joined.reshape(own.shape), -1, axis)

    unsure = over_runs(np.logical_or, (low != high) & ~np.isnan(low))
    first, last = (over_runs(ufunc, own) for ufunc in (np.minimum, np.maximum))
    return Interval.of(order).including(first, last, unsure)
