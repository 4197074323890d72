"""A launch around a scan as the listing sees it: its orders of magnitude, and what fits."""

from __future__ import annotations

import functools

from castwise.ir import extents
from castwise.ir.extents import power_of_two_within
from castwise.ir.sizes import LARGE
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.scans.scan import IN_ORDER, Axes, Scan
from castwise.rewriting import analysis
from castwise.rewriting.joins import WORD_BYTES, word_count

_LIGHT_JOIN, _LIGHT_CPU_JOIN = 32, 100
"""A longer join is not unrolled over lanes, slots and shuffles."""
_MOST_OPS = 1200
"""In the lanes and slots of one work-item."""


class Problem:
    def __init__(self, nest: Nest, scan: Scan) -> None:
        self.nest, self.scan, self.axes = nest, scan, Axes.of(nest.launch, scan)
        self.target, self.sizes, self.large = nest.target, nest.sizes, nest.large
        self.short = self.sizes.at_most(scan.length, IN_ORDER)
        self.bytes = sum(access.itemsize for access in scan.streams)
        self.read = sum(access.itemsize for access in scan.streams if not access.store)
        self.state_bytes = WORD_BYTES * word_count(scan.dtypes)
        self.light = scan.join_size <= (_LIGHT_CPU_JOIN if self.target.cpu else _LIGHT_JOIN)
        self.most_group = power_of_two_within(self.target.max_group)
        self.local_room = self.target.local_bytes * 7 // 16  # Rusticl counts each array twice
        self.warp = self.target.warp if self.target.warp <= self.most_group and self.light else 0

    @functools.cached_property
    def length(self) -> int:
        if not self.large:
            return IN_ORDER if self.short else LARGE // 8
        return self.nest.about(self.scan.length, IN_ORDER, 2**32)

    @functools.cached_property
    def rows(self) -> int:
        return self.nest.about(self.axes.rows, most=2**20, ratio=4) if self.large else 1

    @functools.cached_property
    def columns(self) -> int:
        if not self.axes.inner:
            return 1
        return self.nest.about(self.axes.columns, most=2**20) if self.large else 8

    @functools.cached_property
    def cpu_lanes(self) -> int:
        sizes = [*(a.itemsize for a in self.scan.streams), *(t.itemsize for t in self.scan.dtypes)]
        return min(16, max(1, self.target.vector_bytes // max(sizes)), self.nest.room.lanes)

    def width(self, name: str) -> int:
        """How many values of a variable one vector holds."""
        found = [
            (a.itemsize, a.stride(name)) for a in self.scan.streams if a.stride(name) in (1, 2)
        ]
        if not self.light or name in extents.names(*self.inner_extents()):
            return 1
        if self.target.cpu:
            return self.cpu_lanes
        if not found:
            return 1
        fitting = max(2, self.target.vector_bytes // max(size * step for size, step in found))
        whole = 64 // max(dtype.itemsize for dtype in self.scan.dtypes)
        return min(16, fitting, whole, self.nest.room.lanes, self.most_slots(1))

    def inner_extents(self) -> list[extents.Index]:
        return [extent for over in analysis.bounds_in(self.scan.loop) for _, extent in over]

    def most_slots(self, width: int) -> int:
        size = width * (self.scan.body_size + 2 * self.scan.join_size) + 10 * self.scan.join_size
        return power_of_two_within(_MOST_OPS // size)

    def is_unaligned(self, lanes: int) -> bool:
        """Whether some rows start in the middle of a vector of the widest store."""
        at, name = self.scan.anchor.at, self.scan.name
        first = extents.substitute(at, {name: 0}) + (extents.coefficient(at, name) == -1)
        factor = lanes * self.scan.anchor.stride(name)
        variables = frozenset(self.axes.outer)
        return bool(factor) and not analysis.is_multiple(first, factor, variables, self.sizes)

    def levels(self, steps: int) -> int:
        return 1 if self.short else self.scan.levels(steps)
