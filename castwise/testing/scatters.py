"""What a scatter may give, whatever the order in which it joins its values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from castwise.dialects import array
from castwise.dialects.array.scatters import places
from castwise.testing import real
from castwise.testing.intervals import Box, Enclosure, Interval, by_parts, rearrange, select


class Scattered:
    """An index that rounding may move has two candidates, or else it may name any place."""

    def __init__(self, axis: int, base: Enclosure, values: Enclosure, index: Interval) -> None:
        self.shape, items = base.exact.shape, values.exact.shape
        self.base, self.values = rearrange(np.ravel, base), rearrange(np.ravel, values)
        self.exact, self.low, self.high = (
            places(each, axis, items, self.shape).ravel() for each in index[:3]
        )
        self.varies = np.broadcast_to(index.varies, items).ravel()
        anywhere = np.any(real.has_inside(index), axis, keepdims=True)
        self.anywhere = np.broadcast_to(anywhere, self.shape).ravel()

    def _shaped(self, result: Enclosure) -> Any:
        return rearrange(lambda v: v.reshape(self.shape), result)

    def replaced(self) -> Any:
        kept, last = np.flatnonzero(self.exact >= 0), np.full(self.anywhere.size, -1)
        np.maximum.at(last, self.exact[kept], kept)
        doubtful = self.anywhere.copy()
        for targets in (self.low[self.varies], self.high[self.varies]):
            doubtful[targets[targets >= 0]] = True

        def part(base: Interval, values: Interval) -> Interval:
            both = rearrange(lambda *each: np.concatenate(each), base, values)
            chosen = np.where(last < 0, np.arange(last.size), last.size + last)
            found: Interval = rearrange(lambda v: v[chosen], both)
            if not doubtful.any():
                return found
            low, high = np.fmin.reduce(both.low), np.fmax.reduce(both.high)
            return found.including(low, high, doubtful, both.nan.any())

        return self._shaped(by_parts(part, self.base, self.values))

    def combined(self, kind: str, dtype: Any, combine: Callable[[Enclosure], Enclosure]) -> Any:
        """`combine` takes rows of items. Places with about as many of them are padded alike."""
        size, nothing = self.anywhere.size, self._identity(kind, dtype)
        sure, moved = np.flatnonzero(~self.varies), np.flatnonzero(self.varies)
        parts = [self.base, rearrange(lambda v: v[sure], self.values)]
        targets = [np.arange(size), self.exact[sure]]
        for end in (self.low, self.high):
            there = Interval.of(end[moved] == self.exact[moved]).unknown(True)
            parts.append(select(there, rearrange(lambda v: v[moved], self.values), nothing))
            targets.append(end[moved])
        items = rearrange(lambda *each: np.concatenate(each), *parts, nothing)
        bins, totals = [np.zeros(0, int)], [rearrange(lambda v: v[:0], self.base)]
        for named, rows in _rows(np.concatenate(targets), size):
            bins.append(named)
            totals.append(combine(rearrange(functools.partial(np.take, indices=rows), items)))
        source = np.arange(size)
        source[np.concatenate(bins)] = size + np.arange(sum(map(len, bins)))
        result = rearrange(lambda *each: np.concatenate(each)[source], self.base, *totals)
        return self._shaped(by_parts(lambda part: part.unknown(self.anywhere), result))

    def _identity(self, kind: str, dtype: Any) -> Enclosure:
        number = np.array([array.identity_of(kind, dtype)]).astype(self.base.exact.dtype)
        parts = Box(Interval.of(number.real), Interval.of(number.imag))
        return parts if isinstance(self.base, Box) else parts.real


def _rows(targets: Any, size: int) -> Iterator[tuple[Any, Any]]:
    """Places that have several items, and the positions of those, padded with -1."""
    kept = np.flatnonzero(targets >= 0)
    order = kept[np.argsort(targets[kept], kind="stable")]
    counts = np.bincount(targets[kept], minlength=size)
    starts, widths = np.cumsum(counts) - counts, 2 ** np.frexp(counts - 1)[1].astype(int)
    for width in np.unique(widths[counts > 1]):
        named, step = np.flatnonzero((widths == width) & (counts > 1)), np.arange(width)
        found = order.take(starts[named, None] + step, mode="clip")
        yield named, np.where(step < counts[named, None], found, -1)
