"""Strategies for CPUs: a work-item is a thread that loops over a tile in long vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from xdsl.dialects.func import FuncOp

from castwise.dialects import function, kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.schedules import Schedule
from castwise.passes.schedule.growth import Room
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.split import Splitter
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.passes.schedule.sweeper import SHORT_ROW, Cut, Sweeper, scheduled
from castwise.passes.schedule.tiles import Tiling
from castwise.passes.schedule.traffic import plain_work
from castwise.rewriting import analysis
from castwise.rewriting.loops import State

TILE = 2**15
TRANSPOSED_TILE = 256
"""The side of a square tile, whose rows and columns both stay in the cache."""

_Point: TypeAlias = Callable[[Sequence[Index], State], State]


class CpuScheduler(Sweeper):
    def __init__(self, function: FuncOp, room: Room) -> None:
        super().__init__(function, room)
        self.row_loops: list[kernel.LoopOp] = []

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        if op.group.data:
            return super().rewrite_launch(op)
        loops, shape = analysis.loops_of(op), self.extents_of(op.over.data)
        rows = any(analysis.runs_along_rows(op, loop) for loop in loops)
        self.row_loops = loops if rows else []
        width = self.width(op, op.over.data[-1][0]) if shape and not rows else 1
        inner = analysis.work(op) // analysis.length(op.over.data) if shape else 1
        if not extents.names(inner) <= self.size_names or len(extents.terms(inner)) > 4:
            inner = TILE
        tiling = Tiling.of(shape, width * extents.maximum(1, TILE // width // inner))
        strategy = "rows" if rows else "columns" if loops else "map"
        if not loops and (across := analysis.transposed_variable(op)) is not None:
            square = (across, len(shape) - 1)
            tile = [TRANSPOSED_TILE if axis in square else 1 for axis in range(len(shape))]
            tiling, strategy = Tiling(shape, tile), "transpose"
        along = self._map
        if strategy == "map" and width > 1 and self._has_short_rows(op):
            if not analysis.depends_on_order(op.block()):  # else a point must run only once
                along = self._cover
            width = self._within(shape[-1], width)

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

    def row_cut(self, extent: Index, width: int) -> Cut:
        return Cut(extent, width)

    def _has_short_rows(self, op: kernel.LaunchOp) -> bool:
        *outer, row = self.extents_of(op.over.data)
        large = bool(outer) and analysis.is_large(op, self.sizes)
        return large and self.sizes.at_most(row, SHORT_ROW)

    def _within(self, extent: Index, width: int) -> int:
        """The widest vector, up to `width`, that a row of this extent fills."""
        while width > 1 and not self.sizes.always_exceeds(extent, width - 1):
            width //= 2
        return width

    def _cover(self, row: Sequence[Index], extent: Index, width: int, point: _Point) -> State:
        """Vectors alone, of which the last overlaps the one before it. A row holds at least one."""

        def vector(index: Index, state: State) -> State:
            first = extents.minimum(index * width, extent - width)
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
        if self.room.copies < analysis.MAX_STRIDE and self.sizes.at_most(extent, width):
            width = self._within(extent, width)  # it was too much code to unroll

        def sweep(row: Sequence[Index], state: State) -> State:
            def point(position: Sequence[Index], state: State) -> State:
                return self.join(op, state, self.body_at(op, position))

            if not starts:
                return self._map(row, extent, width, point)
            run = self.row_cut(extent, width)

            def lane(lane: Index) -> State:
                return self.serial.along(
                    op, run.vectors, starts, lambda k, s: point([*row, run.element(k, lane)], s)
                )

            total = self.lanes(op, width, lane)
            total = self.count(run.edges, total, lambda k, s: point([*row, run.edge(k)], s))
            return self.join(op, state, total) if leading else total

        return self.serial.nest(op, leading, starts, sweep)


def _candidates(nest: Nest) -> Iterator[Candidate]:
    if not nest.rolled:
        yield Candidate(Schedule("plain"), [plain_work(nest)], "plain" if nest.loops else ())


def _apply(nest: Nest, schedule: Schedule) -> None:
    while (splitter := Splitter(nest.func)).plans:
        splitter.run()
    function.set_sizes(nest.func, splitter.sizes)
    CpuScheduler(nest.func, nest.room).run()


STRATEGIES = (Strategy("plain", _candidates, _apply),)
