"""Stencils and joins on a GPU: a work-item takes a vector of a few rows, or one border element."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index, power_of_two_within
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Condition
from castwise.passes.schedule.moves import estimates
from castwise.passes.schedule.moves.layout import is_plain, itemsize
from castwise.passes.schedule.moves.rows import Rows, RowWriter, skipping
from castwise.passes.schedule.moves.seams import Box, Piece
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.strategy import Candidate
from castwise.passes.schedule.sweeper import scheduled
from castwise.rewriting import analysis
from castwise.rewriting.loops import State

_GROUP = 256
_MOST_OPS = 4000


class _Strips(RowWriter):
    """With `cut`, vectors keep to the pieces of a row, and start where its store is aligned."""

    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        super().__init__(nest)
        self.schedule, rows = schedule, self.rows
        self.lane_count = lanes = self.room.take_lanes(schedule["lanes"])
        self.height = self.room.take_copies(schedule["height"])
        self.aligned = self.layout.alignment(self.layout.stores[0], rows.run, lanes) == lanes
        self.pieces = rows.pieces(lanes) if schedule["cut"] else []
        self.cases, complete = rows.cases(self.height > 1)
        self.complete = complete and self.height == 1

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        with self.assuming(self.layout.pins):
            shape = list(map(self.layout.extent, self.rows.outer))
            shape[-1:] = [extents.ceil_div(extent, self.height) for extent in shape[-1:]]
            items = self.rows.length // self.lane_count + self._most_edges()
            fields = scheduled(op, self.schedule.strategy, self.schedule["group"])
            self.launch([*shape, items], partial(self._item, op), **fields)

    def _head(self, row: Sequence[Index]) -> Index:
        """The first element of the row whose store is aligned."""
        store, lanes = self.layout.stores[0], self.lane_count
        if not self.pieces or self.rows.step(store) != 1 or not self._can_align():
            return 0
        start = extents.substitute(self.layout.address(store), self.rows.names(row, 0))
        if self.aligned and isinstance(offset := self._first_store(), int):
            return -offset % lanes
        return (start + lanes - 1) // lanes * lanes - start

    def _first_store(self) -> Index:
        address = self.layout.address(self.layout.stores[0])
        return extents.substitute(address, dict.fromkeys(self.layout.names, 0))

    def _can_align(self) -> bool:
        return self.aligned or self.height == 1

    def _covered(self, head: Index) -> list[Piece]:
        """The whole vectors of each piece."""
        lanes, found = self.lane_count, []
        for start, end in map(self.elements, self.pieces):
            ends = (start + lanes - 1, end)
            found.append(Piece(*(head + (each - head) // lanes * lanes for each in ends)))
        return found

    def _most_edges(self) -> Index:
        if not self.pieces:
            return 0
        with self.points(list(map(self.layout.extent, self.rows.outer)), "i") as (_, row):
            head = self._head(row)
        if isinstance(head, int):
            return self.rows.length - sum(piece.length for piece in self._covered(head))
        spare = 2 * (self.lane_count - 1)
        return self.rows.length - sum(self.elements(each).length - spare for each in self.pieces)

    def _item(self, op: kernel.LaunchOp, *position: Index) -> None:
        *row, item = position
        row[-1:] = [strip * self.height for strip in row[-1:]]
        lanes, length, head = self.lane_count, self.rows.length, self._head(row)
        first, vectors = head + item * lanes, length // lanes
        if not self.pieces:
            self._vector(op, row, first, {})
            return
        covered = self._covered(head)
        edge = skipping(item - vectors, covered)

        def scalar() -> None:
            self._each_row(row, lambda each: self.point(op, each, edge))

        arms = [
            (
                [Condition(first, ">=", start), Condition(first, "<", end)],
                partial(self._vector, op, row, first, {self.rows.column: piece}),
            )
            for piece, (start, end) in zip(self.pieces, covered)
        ]
        self.branch(
            [Condition(item, "<", vectors)],
            lambda: self.first_of(arms),
            lambda: self.branch([Condition(edge, "<", length)], scalar),
        )

    def _each_row(self, row: Sequence[Index], body: Callable[[Sequence[Index]], State]) -> None:
        if self.height == 1:
            body(row)
            return
        left = extents.minimum(self.height, self.layout.extent(self.rows.outer[-1]) - row[-1])
        self.count(left, [], lambda k, _: body([*row[:-1], row[-1] + k]))

    def _vector(self, op: kernel.LaunchOp, row: list[Index], first: Index, piece: Box) -> None:
        def copies(rows: Sequence[Sequence[Index]], box: Box) -> State:
            def lane(number: Index) -> State:
                for each in rows:
                    self.point(op, each, first + number)
                return []

            with self.within({**piece, **box}):
                return self.lanes(None, self.lane_count, lane)

        def rest(each: Sequence[Index]) -> State:
            """Vectors with guards and no alignment would be much code, for a few rows."""
            if self.height > 1 or self.aligned or not self.rows.has_thin_borders():
                return copies([each], {})
            return self.count(self.lane_count, [], lambda k, _: self.point(op, each, first + k))

        strip = [[*row[:-1], *(last + k for last in row[-1:])] for k in range(self.height)]
        arms = [(self.holds(b, row, self.height), partial(copies, strip, b)) for b in self.cases]
        others = partial(self._each_row, row, rest)
        self.first_of([*arms, *[([], others)] * (not self.complete)])


def _choices(rows: Rows, stencil: bool) -> Iterator[tuple[int, int, bool]]:
    """Lanes, height, and whether the row is cut."""
    layout, seams, nest = rows.layout, rows.seams, rows.layout.nest
    along = [op for op in layout.moves if layout.is_full(op) and rows.step(op) in (1, -1, 2)]
    widest = max(map(itemsize, along), default=nest.target.vector_bytes)
    most = min(nest.room.lanes, max(2, nest.target.vector_bytes // widest))
    down = stencil and bool(rows.outer) and rows.is_shifted(rows.outer[-1])
    seamed = seams.is_tested(rows.column) or seams.is_bent(rows.column)
    aligned = layout.alignment(layout.stores[0], rows.run, most)
    whole = not seamed or (stencil and not rows.channel)
    if aligned > 1 and 2 * aligned >= most and whole:
        yield from ((aligned, height, False) for height in ((4, 2, 1) if down else (1,)))
    # Rows of bytes that all start at other places in a word take longer to shift than to read.
    shifted = down and widest < 4 and aligned < most and not rows.channel
    if (aligned < most or not whole) and most > 1 and not shifted and rows.pieces(most):
        heights = (2, 4, 1) if down and aligned == most else (1,)
        yield from ((most, height, True) for height in heights)
    if rows.outer and aligned < most and (stencil or rows.pieces(1)):
        yield from ((1, height, not stencil) for height in (8, 4))
    elif rows.outer and stencil and not whole:
        yield 1, 8, False


def candidates(nest: Nest) -> Iterator[Candidate]:
    if not is_plain(nest):
        return
    rows = Rows(nest)
    seams = rows.seams.conditions or rows.seams.bends
    if not (seams or any(map(rows.is_shifted, rows.layout.names))) or not nest.large:
        return
    rows.take_channels()
    stencil = rows.is_stencil()
    group = min(_GROUP, power_of_two_within(nest.target.max_group))
    size = analysis.op_count(nest.launch)
    for lanes, height, cut in _choices(rows, stencil):
        pieces = len(rows.pieces(lanes)) if cut else 1
        if height > nest.room.copies or (stencil and pieces * size * lanes * height > _MOST_OPS):
            continue
        knobs = {"lanes": lanes, "height": height, "cut": cut, "group": group}
        schedule = Schedule.of("stencil" if stencil else "pieces", **knobs)
        yield Candidate(schedule, [estimates.of_strips(rows, schedule)])


def apply(nest: Nest, schedule: Schedule) -> None:
    _Strips(nest, schedule).run()
