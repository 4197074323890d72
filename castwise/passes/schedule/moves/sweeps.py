"""Stencils and joins on a CPU: a thread runs along each piece of a row in vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Condition
from castwise.passes.schedule.moves import estimates
from castwise.passes.schedule.moves.layout import is_plain, itemsize
from castwise.passes.schedule.moves.rows import Rows, RowWriter, skipping
from castwise.passes.schedule.moves.seams import Box, Piece
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.strategy import Candidate
from castwise.passes.schedule.sweeper import scheduled
from castwise.passes.schedule.tiles import Tiling
from castwise.rewriting.loops import State

_TILE = 2**15


class _Sweep(RowWriter):
    """A long row is shared out in parts, each of which takes its share of every piece."""

    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        super().__init__(nest)
        self.schedule, self.lane_count = schedule, self.room.take_lanes(schedule["lanes"])
        self.pieces = self.rows.pieces(self.lane_count)
        self.cases, self.complete = self.rows.cases(strips=False)
        self.shared = not self.sizes.at_most(self.rows.length, 2 * _TILE)
        self.overlaps = not self.shared and not self.layout.in_place
        """The last vector of a piece goes back over the one before it, and leaves no scalars."""

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        length, shape = self.rows.length, list(map(self.layout.extent, self.rows.outer))
        tiling = Tiling.of(shape, 1 if self.shared else extents.maximum(1, _TILE // length))
        parts = extents.ceil_div(length, _TILE) if self.shared else 1

        def body(*which: Index) -> None:
            origin = tiling.origin(which[:-1])

            def row(position: Sequence[Index], state: State) -> State:
                self._row(op, [a + b for a, b in zip(origin, position)], which[-1], parts)
                return state

            self.serial.nest(None, tiling.extents(which[:-1]), [], row)

        with self.assuming(self.layout.pins):
            self.launch([*tiling.counts, parts], body, **scheduled(op, self.schedule.strategy, 1))

    def _row(self, op: kernel.LaunchOp, row: list[Index], part: Index, parts: Index) -> None:
        lanes, covered = self.lane_count, list(map(self.elements, self.pieces))
        if not self.overlaps:
            covered = [Piece(a, a + (b - a) // lanes * lanes) for a, b in covered]

        def sweep(start: Index, end: Index) -> None:
            count = extents.ceil_div(end - start, lanes)
            share = extents.ceil_div(count, parts)

            def vector(number: Index, state: State) -> State:
                first = start + (part * share + number) * lanes
                if self.overlaps and (end - start) % lanes != 0:
                    first = extents.minimum(first, end - lanes)
                return self.lanes(None, lanes, lambda lane: self.point(op, row, first + lane))

            self.count(extents.minimum(share, count - part * share), [], vector)

        def vectors(box: Box) -> None:
            for piece, (start, end) in zip(self.pieces, covered):
                with self.within({**box, self.rows.column: piece}):
                    sweep(start, end)

        def scalars() -> None:
            count = self.rows.length - sum(piece.length for piece in covered)
            self.count(count, [], lambda k, _: self.point(op, row, skipping(k, covered)))

        arms = [(self.holds(box, row), partial(vectors, box)) for box in self.cases]
        self.first_of([*arms, *[([], partial(vectors, {}))] * (not self.complete)])
        self.branch([Condition(part, "==", 0)], scalars)


def candidates(nest: Nest) -> Iterator[Candidate]:
    if not is_plain(nest):
        return
    rows = Rows(nest)
    if not (rows.seams.conditions or rows.seams.bends) or not nest.large:
        return
    rows.take_channels()
    name = "stencil" if rows.is_stencil() else "pieces"
    most = min(nest.room.lanes, nest.target.vector_bytes // max(map(itemsize, rows.layout.moves)))
    for lanes in (most, most // 2):
        if lanes and rows.pieces(lanes):
            schedule = Schedule.of(name, lanes=lanes)
            yield Candidate(schedule, [estimates.of_sweep(rows, schedule, _TILE)], schedule)


def apply(nest: Nest, schedule: Schedule) -> None:
    _Sweep(nest, schedule).run()
