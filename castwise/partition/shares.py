"""What a job holds of one line: a block with its halo and the marks, or the rows of some steps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.partition.lines import Axis, Line, extent_of

Chunks: TypeAlias = tuple[int, ...]
Span: TypeAlias = tuple[int, int]
"""A start and a stop."""


class Read(NamedTuple):
    """What a window holds of one axis: these spans, between so many zeros."""

    spans: Sequence[Span]
    padding: tuple[int, int] = (0, 0)


class Write(NamedTuple):
    """A span of one axis of a result, and where it starts in the window."""

    span: Span
    start: int

    @property
    def source(self) -> slice:
        return slice(self.start, self.start + self.span[1] - self.span[0])


class Share(NamedTuple):
    """What one job has of one line."""

    sizes: dict[str, int]
    reads: dict[Axis, Read]
    writes: dict[Axis, Write]


def length_of(axis: Axis) -> int:
    extent = extent_of(axis)
    assert isinstance(extent, int)
    return extent


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        else:
            joined.append((start, stop))
    return joined


def _within(spans: Iterable[Span], low: int, high: int) -> int:
    return sum(max(0, min(stop, high) - max(start, low)) for start, stop in spans)


def chunks_between(edges: Iterable[int], length: int) -> Chunks:
    inner = sorted({edge for edge in edges if 0 < edge < length})
    return tuple(stop - start for start, stop in itertools.pairwise([0, *inner, length]))


class Blocked:
    """A line that is cut into blocks. A size says how much a window keeps of each of its gaps."""

    def __init__(self, line: Line, name: str, axis: Axis, chunks: Chunks, is_written: bool) -> None:
        self.line, self.cell = line, math.lcm(*(place.scale for place in line.places.values()))
        self._marks = self._widened(line.marks, 0, 0)
        between = ((a[1], b[0]) for a, b in itertools.pairwise(self._marks))
        self._gaps = {f"{name}_{k}": gap for k, gap in enumerate(between)}
        place, self.ends = line.places[axis], (self._marks[0][0], self._marks[-1][1])
        inner = [place.at(edge) for edge in itertools.accumulate(chunks[:-1])]
        self.blocks = list(itertools.pairwise([self.ends[0], *inner, self.ends[1]]))
        self.length = self.ends[1] - self.ends[0]
        self.typical = place.scale * sum(chunks) // len(chunks)
        if not is_written:
            self.blocks = [(self.ends[0], self.ends[0])]

    def _widened(self, spans: Iterable[Span], before: int, after: int) -> list[Span]:
        cell = self.cell
        return _joined(
            ((a - before) // cell * cell, -(-(b + after) // cell) * cell) for a, b in spans
        )

    def _index(self, axis: Axis, position: int) -> int:
        origin, scale = self.line.places[axis]
        return min(max(0, -((origin - position) // scale)), length_of(axis))

    def index(self, axis: Axis, index: int) -> Index:
        """Where an element that lies at a mark is in any window."""
        place = self.line.places[axis]
        moved: Index = index
        for name, (start, stop) in self._gaps.items():
            if place.origin <= start and stop <= place.at(index):
                kept = extents.symbol(name) * (self.cell // place.scale)
                moved += kept - (stop - start) // place.scale
        return moved

    def chunks(self, axis: Axis) -> Chunks:
        return chunks_between(
            (self._index(axis, start) for start, _ in self.blocks), length_of(axis)
        )

    def window(self, block: Span, halo: tuple[int, int]) -> tuple[list[Span], list[Span]]:
        """All that the window holds, and that part of it whose values matter."""
        real = self._widened([block, *self._marks] if self.line.marks_are_read else [block], *halo)
        return _joined([*real, *self._marks]), real

    def are_whole(self, halo: tuple[float, float]) -> Iterator[bool]:
        """For each window, whether it leaves nothing out."""
        for block in self.blocks:
            held, _ = self.window(block, (int(halo[0]), int(halo[1])))
            yield _within(held, *self.ends) == self.length

    def share(self, block: Span, halo: tuple[int, int], axes: Iterable[Axis]) -> Share:
        held, real = self.window(block, halo)
        sizes = {name: _within(held, *gap) // self.cell for name, gap in self._gaps.items()}
        reads, writes = {}, {}
        for axis in axes:
            own, spans, ((start, stop),) = (
                [(self._index(axis, a), self._index(axis, b)) for a, b in each]
                for each in (held, real, [block])
            )
            spans, length = [(a, b) for a, b in spans if a < b], length_of(axis)
            before = _within(own, 0, spans[0][0] if spans else length)
            after = _within(own, 0, length) - before - _within(spans, 0, length)
            reads[axis] = Read(spans, (before, after))
            writes[axis] = Write((start, stop), _within(own, 0, start))
        return Share(sizes, reads, writes)


class Swept:
    """A line that the counter runs along. Two sizes say which part of it a round has."""

    def __init__(self, line: Line, name: str) -> None:
        self.line, self.start, self.length = line, f"{name}_start", f"{name}_length"
        self.written = [access for access in line.accesses if access.writes]

    @staticmethod
    def suits(line: Line) -> bool:
        strides = {access.stride for access in line.accesses}
        return len(strides) == 1 and line.is_only_indexed and not line.needs

    def steps_at(self, chunks: Chunks) -> list[int]:
        """The steps that are the first in a chunk."""
        stride, low, _, _ = (self.written or self.line.accesses)[0]
        edges = itertools.accumulate(chunks[:-1])
        return [-((low - e) // stride) if stride > 0 else (low - e) // -stride + 1 for e in edges]

    def touched(self, steps: Span, written: bool) -> Span:
        length = length_of(next(iter(self.line.places)))
        places = [
            stride * step + offset
            for stride, low, high, _ in (self.written if written else self.line.accesses)
            for step in (steps[0], steps[1] - 1)
            for offset in (low, high)
        ]
        first, last = (min(max(0, f(places, default=0)), length - 1) for f in (min, max))
        return first, last + bool(places)

    def share(self, steps: Span) -> Share:
        (start, stop), written = self.touched(steps, False), self.touched(steps, True)
        return Share(
            {self.start: start, self.length: stop - start},
            dict.fromkeys(self.line.places, Read([(start, stop)])),
            dict.fromkeys(self.line.places, Write(written, written[0] - start)),
        )
