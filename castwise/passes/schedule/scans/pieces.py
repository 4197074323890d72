"""What a work-item takes of a line at a time: an element, a vector along the axis, or a run."""

from __future__ import annotations

import itertools

from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.passes.schedule.scans.lines import Line, Start, width_of
from castwise.rewriting.loops import State


class Elements:
    """The `count` pieces of a line from `origin` on."""

    def __init__(self, line: Line, origin: Index, length: Index) -> None:
        self.line, self.origin, self.count, self.width = line, origin, length, line.width

    def load(self, piece: Index) -> State:
        return self.line.items(self.origin + piece)

    def total(self, loaded: State) -> State:
        return loaded

    def finish(self, piece: Index, start: Start, loaded: State) -> None:
        self.line.finish(self.origin + piece, self.line.join(start, loaded))

    def prefixes(self, loaded: State) -> State:
        return loaded


class Vectors(Elements):
    """Whole vectors, which leave up to `width - 1` elements over."""

    def __init__(self, line: Line, origin: Index, length: Index, width: int) -> None:
        super().__init__(line, origin, length // width)
        self.width = width

    def load(self, piece: Index) -> State:
        first, line = self.origin + piece * self.width, self.line
        return line.out.each_of(self.width, [], lambda lane, _: line.item(0, first + lane))

    def prefixes(self, loaded: State) -> State:
        """A GPU's lanes are scalars, and a CPU's shift by 1, 2, 4 and 8."""
        line, lanes = self.line, range(self.width)
        if not line.out.target.cpu:
            items = ([line.pick([value], [lane]) for value in loaded] for lane in lanes)
            return [line.pick(each, lanes) for each in zip(*itertools.accumulate(items, line.join))]
        identity = line.identity(self.width)
        for shift in (1 << bit for bit in range(self.width.bit_length() - 1)):
            moved = [self.width - shift + lane for lane in lanes]
            loaded = line.join([line.pick(pair, moved) for pair in zip(identity, loaded)], loaded)
        return loaded

    def total(self, loaded: State) -> State:
        return [self.line.pick([value], [width_of(loaded) - 1]) for value in loaded]

    def finish(self, piece: Index, start: Start, loaded: State) -> None:
        first, line = self.origin + piece * self.width, self.line
        prefixes = line.join(start, loaded)
        line.out.each_of(self.width, prefixes, lambda lane, own: line.use(0, first + lane, own))


class Runs(Elements):
    """Loops over `size` elements, which read them twice and hold just two copies of the join."""

    def __init__(self, line: Line, origin: Index, length: Index, size: int) -> None:
        super().__init__(line, origin, extents.ceil_div(length, size))
        self.length, self.size = length, size

    def _span(self, piece: Index) -> tuple[Index, Index]:
        first = piece * self.size
        return self.origin + first, extents.minimum(self.size, self.length - first)

    def load(self, piece: Index) -> State:
        return self.line.in_order(*self._span(piece), None, stores=False)

    def finish(self, piece: Index, start: Start, loaded: State) -> None:
        self.line.in_order(*self._span(piece), start, stores=True)
