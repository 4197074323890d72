"""Cuts long lines into parts: one launch finds their totals, and the next one scans each part."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.schedules import Schedule
from castwise.ir.types import Tensor
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.scans.lines import Line, Start
from castwise.passes.schedule.scans.scan import Axes, Scan
from castwise.passes.schedule.scans.team import Team
from castwise.passes.schedule.sweeper import Sweeper, scheduled
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import State

_WHY = "a long scan runs in parts, each of which starts from the totals of those before it"


class ScanScheduler(Sweeper):
    """The builder for a launch around a scan. `emit` writes what takes its place."""

    def __init__(self, nest: Nest, schedule: Schedule, emit: Callable[[Any], None]) -> None:
        super().__init__(nest.func, nest.room)
        scan = Scan.of_launch(nest.launch)
        assert scan is not None
        self.old, self.schedule, self.scan, self._emit = nest.launch, schedule, scan, emit
        self.axes = Axes.of(nest.launch, scan)

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        self.location = self.scan.location
        self._emit(self)

    def fields(self, totals: bool = False) -> dict[str, Any]:
        fields = scheduled(self.old, self.schedule.strategy, self.schedule["group"] or 1)
        return fields | {"strategy": "scan parts", "why": _WHY} if totals else fields


class Parts:
    """At most as many as the schedule says, each a multiple of `tile` long but for the last."""

    def __init__(self, out: ScanScheduler, tile: int) -> None:
        self._out, most, length = out, out.schedule["parts"], out.scan.length
        self.count: Index = 1
        self._size = length
        self._totals: list[Value] = []
        if most:
            self._size = extents.maximum(1, extents.ceil_div(length, most * tile)) * tile
            self.count = extents.ceil_div(length, self._size)
            room = (out.sizes.most(out.axes.rows), most, out.sizes.most(out.axes.columns))
            self._totals = [out.one(kernel.AllocOp, (), Tensor(t, room)) for t in out.scan.dtypes]

    @property
    def launches(self) -> tuple[bool, ...]:
        """For each: whether it only finds totals."""
        return (True, False) if self._totals else (False,)

    def taken(self, number: Index, totals: bool) -> Index:
        """The second launch starts at the end, which the first has left in the cache."""
        return number if totals else self.count - 1 - number

    def span(self, part: Index) -> tuple[Index, Index]:
        first, length = part * self._size, self._out.scan.length
        return first, extents.minimum(self._size, length - first)

    def _at(self, row: Index, part: Index, column: Index) -> Index:
        return (row * self._out.schedule["parts"] + part) * self._out.axes.columns + column

    def save(self, line: Line, total: State, row: Index, part: Index, column: Index) -> None:
        line.write(total, self._totals, self._at(row, part, column))

    def start(self, line: Line, team: Team, row: Index, part: Index, column: Index) -> Start:
        if not self._totals:
            return None

        def earlier(k: Index, start: Start) -> State:
            return line.read(self._totals, self._at(row, k * team.size + team.member, column))

        own = (part + team.size - 1 - team.member) // team.size
        return team.total(line, line.chain(own, 1, None, earlier))
