"""Plans a stencil or a join: straight code in vectors for each piece, and scalars between them."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.sizes import Condition
from castwise.passes.schedule.moves.layout import Layout, Move
from castwise.passes.schedule.moves.seams import Box, Piece, Seams, Within
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.sweeper import Sweeper
from castwise.rewriting.loops import State

_CHANNELS = 8
"""A last variable up to this long is part of the row, as the colours of a picture are."""
_LONG_PIECE = 8
_MOST_CASES = 8


class Rows:
    """A launch as rows of elements: along `column`, and along the `channel` after it, if any."""

    def __init__(self, nest: Nest) -> None:
        self.layout = layout = Layout(nest)
        self.seams = Seams(nest.launch, nest.sizes)
        *self.outer, self.column = layout.names
        self.channel, self.channels = "", 1

    def take_channels(self) -> None:
        layout, last = self.layout, self.column
        if self.outer and (count := layout.pinned(layout.extent(last), _CHANNELS)):
            self.channel, self.channels, self.column = last, count, self.outer.pop()

    @property
    def run(self) -> list[str]:
        return [self.channel, self.column] if self.channel else [self.column]

    @property
    def length(self) -> Index:
        return self.layout.extent(self.column) * self.channels

    def names(self, row: Sequence[Index], element: Index) -> dict[str, Index]:
        names = dict(zip(self.outer, row)) | {self.column: element // self.channels}
        return names | ({self.channel: element % self.channels} if self.channel else {})

    def step(self, op: Move) -> Index | None:
        """From one element of a row to the next, away from any bend."""
        names = self.names([], extents.symbol(self.column))
        return extents.coefficient(extents.substitute(self.layout.address(op), names), self.column)

    def is_shifted(self, name: str) -> bool:
        """Whether one buffer is read at neighbouring values of the variable."""
        layout, after = self.layout, {name: extents.symbol(name) + 1}
        loads = {(op.buffer, layout.address(op)) for op in layout.moves}
        moving = (each for each in loads if name in extents.names(each[1]))
        for buffer, at in moving:
            if any((buffer, at := extents.substitute(at, after)) in loads for _ in range(2)):
                return True
        return False

    def is_stencil(self) -> bool:
        """Whether it reads neighbours, and its rows have seams only near their ends."""
        return any(map(self.is_shifted, self.layout.names)) and len(self.pieces(1)) < 2

    def pieces(self, lanes: int) -> list[Piece]:
        """Of `column`. Each holds a whole vector, wherever that must start."""
        least = max(_LONG_PIECE, 2 * lanes)
        return self.seams.long_pieces(self.column, math.ceil(least / self.channels))

    def has_thin_borders(self) -> bool:
        """Whether nearly all rows lie in one long piece of each variable that is tested."""
        tested = filter(self.seams.is_tested, self.outer)
        return all(self._is_nearly_whole(name) for name in tested)

    def _is_nearly_whole(self, name: str) -> bool:
        long = self.seams.long_pieces(name, _LONG_PIECE)
        rest = self.seams.bounds[name] - sum(piece.length for piece in long)
        return len(long) == 1 and self.layout.sizes.exceeds(long[0].length - 16 * rest, 0)

    def cases(self, strips: bool) -> tuple[list[Box], bool]:
        """The boxes of rows that get code of their own, and whether they are all the rows."""
        seams, complete = self.seams, True
        choices: list[list[tuple[str, Piece]]] = []
        for name in self.outer:
            tested, down = seams.is_tested(name), strips and name == self.outer[-1]
            if not (tested or (down and seams.is_bent(name))):
                continue
            every, long = seams.pieces(name), seams.long_pieces(name, _LONG_PIECE)
            if name == self.outer[0] and tested and len(long) == 1 < len(every):
                long = [Piece(long[0].start + 1, long[0].end - 1)]  # no corner then needs a guard
            pieces = long or (every if tested and not down else [])
            if pieces and len(pieces) * math.prod(len(c) for c in choices) <= _MOST_CASES:
                choices.append([(name, piece) for piece in pieces])
                complete &= pieces == every
        return [dict(each) for each in itertools.product(*choices)], complete


class RowWriter(Sweeper):
    def __init__(self, nest: Nest) -> None:
        super().__init__(nest.func, nest.room)
        self.rows = Rows(nest)
        self.rows.take_channels()
        self.layout = self.rows.layout
        self._within: Within | None = None

    def settings(self, op: Op) -> dict[str, Any]:
        fields = op.settings if self._within is None else self._within.settings(op)
        return op.map_indices(fields, self.renamed)

    @contextlib.contextmanager
    def within(self, box: Box) -> Iterator[None]:
        self._within = Within(self.rows.seams, box)
        yield
        self._within = None

    def point(self, op: kernel.LaunchOp, row: Sequence[Index], element: Index) -> State:
        with self.assuming(self.rows.names(row, element)):
            return self.inline(op.block(), ())

    def elements(self, piece: Piece) -> Piece:
        return Piece(*(self.renamed(end) * self.rows.channels for end in piece))

    def holds(self, box: Box, row: Sequence[Index], height: int = 1) -> list[Condition]:
        """That `height` rows from this one on lie in the box."""
        conditions = []
        for name, first in zip(self.rows.outer, row):
            last = first + (height - 1) * (name == self.rows.outer[-1])
            start, end = map(self.renamed, box.get(name, Piece(0, self.layout.extent(name))))
            conditions += [Condition(first, ">=", start), Condition(last, "<", end)]
        return conditions

    def first_of(self, arms: Sequence[tuple[Sequence[Condition], Callable[[], object]]]) -> None:
        """Runs the first arm whose conditions hold."""
        (conditions, arm), *others = arms
        self.branch(conditions, arm, *[lambda: self.first_of(others)] * bool(others))


def skipping(number: Index, covered: Sequence[Piece]) -> Index:
    """The element with that number among those which are not covered."""
    element, skipped = number, 0 * number
    for piece in covered:
        past = extents.minimum(1, extents.maximum(0, number + skipped - piece.start + 1))
        element, skipped = element + past * piece.length, skipped + piece.length
    return element
