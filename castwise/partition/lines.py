"""Finds how the axes of some ops' arrays line up, and how far a step of a loop looks.

A *line* is a set of axes that move together: the rows of `u`, of `u[1:-1]` and of their sums. Each
lies at an origin in the line's frame, with a scale if it is strided. A *mark* is a range of the
frame at which something special happens: an axis begins or ends, or a fixed row is read or written.
Between the marks every point is treated alike, so points can be left out there.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from xdsl.ir import Block, SSAValue

from castwise.dialects import array
from castwise.ir import extents, ranges
from castwise.ir.extents import Index
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.types import type_of
from castwise.partition.tiles import any_box, tile_of

Axis: TypeAlias = tuple[SSAValue, int]
Reach: TypeAlias = dict[Axis, tuple[float, float]]
"""How far before and after its own place in the frame a point of an axis has looked."""

_SHORT = 8
"""An axis or a slice of so few elements is kept whole, as a mark."""
_MOST_REPEATS = 256
"""An inner loop that looks farther with each of more steps than this counts as looking anywhere."""


class Need(Enum):
    """Why a piece must have all of an axis."""

    ALL = auto()
    """An op takes it as a whole, as a reduction or a sort does."""
    LOOKUP = auto()
    """It is read at places that come from data."""
    COUNTER = auto()
    """The counter of an inner loop indexes it."""


class Access(NamedTuple):
    """Step `t` of the outermost loop touches `stride * t + low` up to `stride * t + high`."""

    stride: int
    low: int
    high: int
    writes: bool


class _Link(NamedTuple):
    """Element `i` of `part` is at `step * i + offset` in `whole`, with an offset in `low..high`."""

    part: Axis
    whole: Axis
    step: int = 1
    low: int = 0
    high: int = 0
    reads: bool = True
    """`part` is computed from `whole`, and not the other way round."""


class _Repeat(NamedTuple):
    times: float
    links: list[_Link | _Repeat]


class Placing(NamedTuple):
    origin: int
    scale: int

    def at(self, index: int) -> int:
        return self.origin + self.scale * index


@dataclass(eq=False)
class Line:
    places: dict[Axis, Placing]
    marks: list[tuple[int, int]] = field(default_factory=list)
    needs: set[Need] = field(default_factory=set)
    accesses: list[Access] = field(default_factory=list)
    marks_are_read: bool = False
    """What lies at a mark can reach any other place, as it does when a roll wraps round."""
    is_only_indexed: bool = True
    """It is one array's, which the steps index by their counter and otherwise leave alone."""


def extent_of(axis: Axis) -> Index:
    return type_of(axis[0]).shape[axis[1]]


def axes_of(value: SSAValue) -> list[Axis]:
    return [(value, k) for k in range(len(type_of(value).shape))]


class Lines:
    """Of a loop's step, or else of `ops`. Their extents are numbers, unless they move."""

    def __init__(self, ops: Sequence[Op], loop: array.LoopOp | None) -> None:
        self._limits: dict[str, Index] = {} if loop is None else dict(loop.defines)
        self._counter = next(iter(self._limits), None)
        self._bound: set[str] = set()
        self._neighbours: dict[Axis, list[_Link]] = {}
        self._marks: list[tuple[Axis, int, int, bool]] = []
        self._needs: list[tuple[Axis, Need]] = []
        self._accesses: list[tuple[Axis, Access]] = []
        self._computed: set[Axis] = set()
        self._order: list[_Link | _Repeat] = []
        carried = () if loop is None else loop.block().args
        self._carried = {axis for value in carried for axis in axes_of(value)}
        if loop is None:
            for op in ops:
                self._op(op)
        else:
            self._block(loop.block(), carried)
        self._lines: dict[Axis, Line] = {}
        for axis, start, stop, is_read in self._marks:
            line = self.of(axis)
            line.marks.append((line.places[axis].at(start), line.places[axis].at(stop)))
            line.marks_are_read |= is_read
        for axis, need in self._needs:
            self.of(axis).needs.add(need)
        for axis, access in self._accesses:
            self.of(axis).accesses.append(access)

    def of(self, axis: Axis) -> Line:
        if axis not in self._lines:
            line = self._line_from(axis)
            self._lines.update(dict.fromkeys(line.places, line))
        return self._lines[axis]

    def after_a_step(self, reach: Reach, lines: Sequence[Line]) -> Reach:
        """`reach`, one step later. Only the axes of `lines` are followed."""
        reach = dict(reach)
        self._spread(self._order, reach, {a: p for line in lines for a, p in line.places.items()})
        return reach

    def _spread(
        self, links: list[_Link | _Repeat], reach: Reach, places: dict[Axis, Placing]
    ) -> None:
        for link in links:
            if isinstance(link, _Repeat):
                before: Reach | None = None
                for _ in range(int(min(link.times, _MOST_REPEATS))):
                    before = dict(reach)
                    self._spread(link.links, reach, places)
                    if reach == before:
                        break
                if before is not None and link.times > _MOST_REPEATS:
                    growing = [axis for axis in reach if reach[axis] != before.get(axis)]
                    reach.update(dict.fromkeys(growing, (math.inf, math.inf)))
            elif link.part in places:
                origin, whole = places[link.part].origin, places[link.whole]
                back, ahead = origin - whole.at(link.low), whole.at(link.high) - origin
                source, target = link.whole, link.part
                if not link.reads:
                    source, target, back, ahead = target, source, ahead, back
                (a, b), (c, d) = reach.get(source, (0, 0)), reach.get(target, (0, 0))
                reach[target] = max(a + back, c), max(b + ahead, d)

    def _placed(self, root: Axis) -> dict[Axis, Placing]:
        """A sum of shifted views lies where it is assigned to, which keeps its reach short."""
        found: dict[Axis, tuple[Fraction, Fraction]] = {}
        queues: list[list[tuple[Axis, Fraction, Fraction]]] = [[], [], []]
        queues[0].append((root, Fraction(0), Fraction(1)))
        while queue := next(filter(None, queues), None):
            axis, origin, scale = queue.pop()
            if axis in found:
                continue
            found[axis] = origin, scale
            for part, whole, step, low, _, reads in self._neighbours.get(axis, ()):
                is_same = low == 0 and extent_of(part) == extent_of(whole)
                queues[0 if is_same else 1 + reads].append(
                    (part, origin + scale * low, scale * step)
                    if axis == whole
                    else (whole, origin - scale / step * low, scale / step)
                )
        unit = math.lcm(*(number.denominator for pair in found.values() for number in pair))
        return {axis: Placing(int(o * unit), int(s * unit)) for axis, (o, s) in found.items()}

    def _line_from(self, root: Axis) -> Line:
        line = Line(found := self._placed(root))
        links = {link for axis in found for link in self._neighbours.get(axis, ())}
        arrays = found.keys() - ({link.part for link in links} - self._carried)
        line.is_only_indexed = self._computed.isdisjoint(found) and len(arrays) == 1
        lengths = {axis: n for axis in found if isinstance(n := extent_of(axis), int)}
        if len({value for value, _ in found}) < len(found) or len(lengths) < len(found):
            line.needs.add(Need.ALL)
            return line
        for axis, place in line.places.items():
            ends = place.origin, place.at(lengths[axis])
            line.marks += [ends] if lengths[axis] < 2 else [(end, end) for end in ends]
        for link in links:
            part, whole, count = line.places[link.part], line.places[link.whole], lengths[link.part]
            if part.scale != whole.scale * link.step:
                line.needs.add(Need.ALL)
            for index in (0, count):
                others = [whole.at(link.step * index + offset) for offset in (link.low, link.high)]
                line.marks.append((min(part.at(index), *others), max(part.at(index), *others)))
        return line

    def _link(self, link: _Link, computes: bool = True) -> None:
        if computes:
            self._computed.update(link[:2])
        if not all(isinstance(extent_of(axis), int) for axis in link[:2]):
            self._needs += [(axis, Need.ALL) for axis in link[:2]]
            return
        self._order.append(link)
        for axis in link[:2]:
            self._neighbours.setdefault(axis, []).append(link)

    def _passes(self, source: SSAValue, target: SSAValue) -> None:
        for pair in zip(axes_of(target), axes_of(source)):
            self._link(_Link(*pair), computes=False)

    def _mark(self, axis: Axis, start: int, stop: int, is_read: bool) -> None:
        self._computed.add(axis)
        self._marks.append((axis, start, stop, is_read))

    def _whole(self, axis: Axis, need: Need = Need.ALL) -> None:
        extent = extent_of(axis)
        if isinstance(extent, int) and extent <= _SHORT:
            self._mark(axis, 0, extent, is_read=True)
        else:
            self._needs.append((axis, need))

    def _block(self, block: Block, targets: Sequence[SSAValue]) -> None:
        for op in ops_of(block):
            self._op(op)
        for source, target in zip(yielded(block), targets, strict=True):
            self._passes(source, target)

    def _op(self, op: Op) -> None:
        if isinstance(op, array.ControlOp):
            self._limits.update(op.defines)
        if isinstance(op, array.BindOp):
            self._bound.add(op.defines[0][0])
        elif isinstance(op, array.LoopOp):
            self._inner_loop(op)
        elif isinstance(op, array.BranchOp):
            for region in op.regions:
                self._block(region.block, op.results)
        elif isinstance(op, array.ViewOp):
            self._map(op.result, op.source, op.at.data, reads=True)
        elif isinstance(op, array.UpdateOp):
            self._passes(op.base, op.result)
            self._map(op.part, op.result, op.at.data, reads=False)
        elif isinstance(op, array.ExtendOp):
            self._extension(op)
        elif op.results:
            self._by_tile(op)

    def _inner_loop(self, op: array.LoopOp) -> None:
        carried = op.block().args
        for start, value in zip(op.initial, carried):
            self._passes(start, value)
        count = ranges.greatest(op.defines[0][1], self._limits) if op.defines else None
        repeat = _Repeat(count if isinstance(count, int) else math.inf, [])
        outer, self._order = [*self._order, repeat], repeat.links
        self._block(op.block(), carried)
        self._order = outer
        for value, result in zip(carried, op.results):
            self._passes(value, result)

    def _by_tile(self, op: Op) -> None:
        box = any_box(len(op.type.shape))
        tile, first = tile_of(op, box), op.results[0]
        fixed = set(extents.names(*(v for v in tile.fields.values() if isinstance(v, Index))))
        for operand, needed in zip(op.operands, tile.operands):
            for axis, span in zip(axes_of(operand), needed):
                if span in box and extent_of(axis) == op.type.shape[box.index(span)]:
                    self._link(_Link((first, box.index(span)), axis))
                else:
                    fixed |= extents.names(*span)
                    self._whole(axis, Need.LOOKUP if isinstance(op, array.GatherOp) else Need.ALL)
        for axis, span, computed in zip(axes_of(first), box, tile.box):
            if span != computed or fixed & extents.names(*span):
                self._whole(axis)
        for other in op.results[1:]:
            self._passes(first, other)

    def _bounds(self, index: Index, limits: dict[str, Index]) -> tuple[int, int] | None:
        low, high = ranges.least(index, limits), ranges.greatest(index, limits)
        return (low, high) if isinstance(low, int) and isinstance(high, int) else None

    def _map(self, part: SSAValue, whole: SSAValue, at: Sequence[Index], reads: bool) -> None:
        own = {f"d{k}": (part, k) for k in range(len(type_of(part).shape))}
        limits = self._limits | {name: extent_of(axis) for name, axis in own.items()}
        for axis, index in zip(axes_of(whole), at):
            moving = [name for name in own if name in extents.names(index)]
            link = self._link_of(axis, index, moving, limits, own, reads)
            for name in moving:
                if link is None or own[name] != link.part:
                    self._whole(own[name])
            if link is None:
                self._pick(axis, index, limits, reads)
            else:
                self._link(link)

    def _link_of(
        self,
        axis: Axis,
        index: Index,
        moving: list[str],
        limits: dict[str, Index],
        own: dict[str, Axis],
        reads: bool,
    ) -> _Link | None:
        """The longest axis of the part runs along `axis`. The others, and counters, blur that."""
        lengths = {name: n for name in moving if isinstance(n := limits[name], int)}
        if not lengths or not isinstance(extent := extent_of(axis), int):
            return None
        name = max(lengths, key=lengths.__getitem__)
        step = extents.coefficient(index, name)
        bounds = self._bounds(extents.substitute(index, {name: 0}), limits)
        is_short = lengths[name] <= max(1, min(_SHORT, extent // 4))
        is_near = bounds is not None and 2 * (bounds[1] - bounds[0]) < extent
        if isinstance(step, int) and step > 0 and bounds and is_near and not is_short:
            return _Link(own[name], axis, step, *bounds, reads)
        return None

    def _pick(self, axis: Axis, index: Index, limits: dict[str, Index], reads: bool) -> None:
        """`index` names a few places of `axis`, or else a few for each step."""
        names, bounds = extents.names(index), self._bounds(index, limits)
        if self._counter in names:
            stride = extents.coefficient(index, self._counter)
            near = self._bounds(extents.substitute(index, {self._counter: 0}), limits)
            if isinstance(stride, int) and near and names.isdisjoint(self._bound):
                self._accesses.append((axis, Access(stride, *near, not reads)))
                return
        if names & self._bound:
            self._whole(axis, Need.LOOKUP if reads else Need.ALL)
        elif bounds and bounds[1] - bounds[0] < _SHORT and isinstance(extent_of(axis), int):
            self._mark(axis, bounds[0], bounds[1] + 1, reads)
        else:
            inner = names & self._limits.keys() - {self._counter}
            self._whole(axis, Need.COUNTER if inner else Need.ALL)

    def _extension(self, op: array.ExtendOp) -> None:
        for k, (result, source) in enumerate(zip(axes_of(op.result), axes_of(op.source))):
            start, length, extent = shift_of(op), op.length, extent_of(result)
            if k != op.axis.data:
                self._link(_Link(result, source))
            elif isinstance(start, int) and isinstance(length, int) and isinstance(extent, int):
                self._link(_Link(source, result, 1, start, start, reads=False))
                margin = max(abs(start), extent - length - start) + (op.mode.data == "reflect")
                for axis, end in ((source, length), (result, extent)):
                    self._mark(axis, 0, margin, is_read=True)
                    self._mark(axis, end - margin, end, is_read=True)
            else:
                self._whole(result)
                self._whole(source)


def shift_of(op: array.ExtendOp) -> Index:
    """Its `start`. A roll goes the shorter way round."""
    start, length = op.start.data, op.length
    if op.rolls and isinstance(start, int) and isinstance(length, int):
        return (start + length // 2) % length - length // 2
    return start
