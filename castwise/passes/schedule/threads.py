"""Applies the plain schedules of a CPU, where a thread loops over a tile in long vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Condition
from castwise.passes.schedule.growth import Room
from castwise.passes.schedule.nest import launches_of
from castwise.passes.schedule.sweeper import Cut, Sweeper, scheduled, width_of
from castwise.passes.schedule.tiles import Tiling
from castwise.rewriting import analysis
from castwise.rewriting.builder import fn
from castwise.rewriting.loops import State
from castwise.rewriting.sweeps import divides

_Point: TypeAlias = Callable[[Sequence[Index], State], State]


class CpuScheduler(Sweeper):
    """Schedules the first launch of its function."""

    def __init__(
        self, function: FuncOp, room: Room, schedule: Schedule, large: bool = False
    ) -> None:
        super().__init__(function, room)
        self.schedule, self.first = schedule, launches_of(function)[0]
        self.row_loops: list[kernel.LoopOp] = []
        self.large = large
        """Its rows are then asked whether they fill a vector."""
        self.repeatable = False
        """A point may run twice."""

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        if op is not self.first:
            return self.keep(op)
        strategy, shape = self.schedule.strategy, self.extents_of(op.over.data)
        self.row_loops = analysis.loops_of(op) if strategy == "rows" else []
        width = 1 if strategy == "rows" else self.room.take_lanes(self.schedule["lanes"])
        tile = self.schedule["tile"]
        inner = analysis.work(op) // analysis.length(op.over.data) if shape else 1
        if not extents.names(inner) <= self.size_names or len(extents.terms(inner)) > 4:
            inner = tile
        tiling = Tiling.of(shape, width * extents.maximum(1, tile // width // inner))
        if strategy == "transpose":
            square = (analysis.transposed_variable(op), len(shape) - 1)
            tiling = Tiling(shape, [tile if axis in square else 1 for axis in range(len(shape))])
        self.repeatable = not analysis.depends_on_order(op.block())
        along = self._map
        if width > 1 and (filled := self._filled(shape[-1], width)):
            width, along = filled, self._cover if self.repeatable else self._map

        def body(*which: Index) -> None:
            origin, sides = tiling.origin(which), tiling.extents(which)

            def point(position: Sequence[Index], state: State) -> State:
                return self.body_at(op, [a + b for a, b in zip(origin, position)])

            if width == 1:
                self.serial.nest(None, sides, [], point)
            else:
                self.serial.nest(
                    None, sides[:-1], [], lambda at, _: along(at, sides[-1], width, point)
                )

        self.launch(tiling.counts, body, **scheduled(op, strategy, 1))
        return None

    def width(self, root: Operation, name: str) -> int:
        most = self.schedule["lanes"] or self.room.lanes
        return self.room.take_lanes(min(most, width_of(self, root, name)))

    def row_cut(self, extent: Index, width: int) -> Cut:
        return Cut(extent, width)

    def _filled(self, extent: Index, width: int) -> int:
        """The widest vector, up to `width`, that each row of this extent is known to fill."""
        if self.large and self.sizes.always_exceeds(extent, width - 1):
            return width
        short = self.large or self.room.copies < analysis.MAX_STRIDE  # too much code to unroll
        if not short or not self.sizes.at_most(extent, width):
            return 0
        while width > 1 and not self.sizes.always_exceeds(extent, width - 1):
            width //= 2
        return width

    def _cover(self, row: Sequence[Index], extent: Index, width: int, point: _Point) -> State:
        """Vectors alone, of which the last overlaps the one before it, even in another tile."""
        whole = extent % width == 0

        def vector(index: Index, state: State) -> State:
            first = index * width if whole else extents.minimum(index * width, extent - width)
            return self.lanes(None, width, lambda lane: point([*row, first + lane], []))

        return self.count(extents.ceil_div(extent, width), [], vector)

    def _map(self, row: Sequence[Index], extent: Index, width: int, point: _Point) -> State:
        run = self.row_cut(extent, width)

        def vector(index: Index, state: State) -> State:
            return self.lanes(None, width, lambda lane: point([*row, run.element(index, lane)], []))

        self.count(run.vectors, [], vector)
        return self.count(run.edges, [], lambda index, _: point([*row, run.edge(index)], []))

    def rewrite_loop(self, op: kernel.LoopOp, starts: State) -> State:
        if op not in self.row_loops:
            return super().rewrite_loop(op, starts)
        *leading, extent = self.extents_of(op.over.data)
        width = self.width(op, op.over.data[-1][0])
        filled = self._filled(extent, width) if width > 1 else 0
        width, covers = filled or width, filled > 1 and self.repeatable

        def sweep(row: Sequence[Index], state: State) -> State:
            def point(position: Sequence[Index], state: State) -> State:
                return self.join(op, state, self.body_at(op, position))

            if not starts:
                return (self._cover if covers else self._map)(row, extent, width, point)
            run = self.row_cut(extent, width)

            def lane(lane: Index) -> State:
                return self.serial.along(
                    op, run.vectors, starts, lambda k, s: point([*row, run.element(k, lane)], s)
                )

            total = self.lanes(op, width, lane)
            total = self.count(run.edges, total, lambda k, s: point([*row, run.edge(k)], s))
            return self.join(op, state, total) if leading else total

        if covers and starts:
            return self._masked(op, [*leading, extent], width)
        return self.serial.nest(op, leading, starts, sweep)

    def _masked(self, op: kernel.LoopOp, shape: list[Index], width: int) -> State:
        """Reduces in vectors alone. Those lanes of a row's last one that overlap are left out."""
        *leading, extent = shape
        starts = self.serial.starts(op)

        def lane(lane: Index) -> State:
            def items(position: Sequence[Index]) -> State:
                *row, vector = position
                at = extents.minimum(vector * width, extent - width) + lane
                new = self.test([Condition(at, ">=", vector * width)])
                return [fn.where(new, *pair) for pair in zip(self.body_at(op, [*row, at]), starts)]

            def whole(position: Sequence[Index]) -> State:
                return self.body_at(op, [*position[:-1], position[-1] * width + lane])

            def row(position: Sequence[Index]) -> State:
                """Counts stay scalars, and so are quick to divide by, until a lane is left out."""
                full = self.serial.reduce(
                    op, [extent // width], starts, lambda v: whole([*position, *v])
                )
                return self.join(op, full, items([*position, extent // width]))

            exact = self.sizes.is_multiple(extent, width)
            if divides(op) and not exact:
                return self.serial.reduce(op, leading, starts, row) if leading else row([])
            vectors = [*leading, extents.ceil_div(extent, width)]
            return self.serial.reduce(op, vectors, starts, whole if exact else items)

        return self.lanes(op, width, lane)
