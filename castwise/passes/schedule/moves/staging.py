"""Transposes through local memory: a group reads a tile in one order, and writes it in another."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from castwise.dialects import kernel
from castwise.dialects.target import WARP
from castwise.ir import extents
from castwise.ir.extents import Index, power_of_two_within
from castwise.ir.index_maps import flatten, unflatten
from castwise.ir.op import Op
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor, type_of
from castwise.passes.schedule.moves import estimates
from castwise.passes.schedule.moves.crossings import Crossing, Side, crossing_of
from castwise.passes.schedule.moves.layout import Move, itemsize
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.strategy import Candidate
from castwise.passes.schedule.sweeper import Sweeper, scheduled
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import State

_SHORT_RUN = 32
_CHOICES = ((16, 256), (8, 256), (32, 256), (16, 128), (4, 256))
"""The points for each work-item, and the work-group."""
_MOST_LOADS = 16
_BANK, _SKEWED_ROW = 4, 16
_MOST_OPS = 3000

_Position: TypeAlias = Mapping[str, Index]


class Walk(NamedTuple):
    """One way for a group to go through its tile."""

    side: Side
    order: list[str]
    """The variables of the tile, from the fastest on."""
    lanes: int


class Tile:
    """The body runs in the order of most of its accesses. The others are `staged`."""

    def __init__(self, crossing: Crossing, points: int, most_lanes: int) -> None:
        self.layout, own, other, self.short = crossing
        self.sides = {name: self.layout.count([name]) for name in self.short}
        self.sides |= {own.long: 1, other.long: 1}
        self._grow((own, other), points)
        copied, computed = sorted((other, own), key=lambda side: sum(map(itemsize, side.moves)))
        self.staged = [op for op in copied.moves if _can_be_staged(op)]
        self.copying, self.computing = (self._walk(s, most_lanes) for s in (copied, computed))
        self.kept, self.crossing = sorted(
            (self.copying, self.computing), key=lambda walk: self.layout.count(walk.side.lead)
        )
        """Local memory has the order of the first."""

    @property
    def points(self) -> int:
        return math.prod(self.sides.values())

    def run(self, side: Side) -> int:
        return self.layout.count(side.lead) * self.sides[side.long]

    def _grow(self, sides: Sequence[Side], points: int) -> None:
        """Doubles the shorter run, for as long as there is more of it."""
        while 2 * self.points <= points:
            growing = [
                side
                for side in sides
                if not self.layout.sizes.at_most(
                    self.layout.extent(side.long), self.sides[side.long]
                )
            ]
            if not growing:
                return
            self.sides[min(growing, key=lambda side: self.run(side) * side.itemsize).long] *= 2

    def _walk(self, side: Side, most: int) -> Walk:
        layout, op, run = self.layout, side.moves[0], [*side.lead, side.long]
        unit, lanes = layout.step(op, run[0]), 1
        steps = ((layout.step(op, name), layout.count(run[:k])) for k, name in enumerate(run))
        if unit in (1, 2) and all(step == unit * count for step, count in steps):
            assert isinstance(unit, int)
            most = min(most, layout.nest.target.vector_bytes // (unit * side.itemsize))
            lanes = layout.alignment(op, run, math.gcd(power_of_two_within(most), self.run(side)))
        return Walk(side, [name for name in side.order if name in self.sides], lanes)

    def place(self, position: _Position, size: int) -> Index:
        """In local memory. Rows are shifted apart, so that a column lies in different banks."""
        order = self.kept.order

        def flat(names: Sequence[str]) -> Index:
            return flatten(*([each[n] for n in names[::-1]] for each in (position, self.sides)))

        lengths = (math.prod(self.sides[n] for n in order[:k]) for k in range(len(order) + 1))
        split, row = next(
            (k, n) for k, n in enumerate(lengths) if n >= min(_SKEWED_ROW, self.points)
        )
        shift = max(self.kept.lanes, _BANK // size, 1)
        together = max(1, self.crossing.lanes // self.layout.count(self.crossing.side.lead))
        return flat(order) + (0 if row % shift else shift * (flat(order[split:]) // together))

    def length(self, size: int) -> int:
        last = self.place({name: side - 1 for name, side in self.sides.items()}, size)
        assert isinstance(last, int)
        return last + 1

    @property
    def local_bytes(self) -> int:
        return sum(-(-self.length(size) * size // 64) * 64 for size in map(itemsize, self.staged))


def _can_be_staged(op: Move) -> bool:
    if isinstance(op, kernel.LoadOp):
        return not op.offset
    return not op.when.data and not op.once.data


class _Stager(Sweeper):
    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        super().__init__(nest.func, nest.room)
        crossing = crossing_of(nest, _SHORT_RUN)
        assert crossing is not None
        self.tile = Tile(crossing, schedule["points"], self.room.take_lanes(schedule["lanes"]))
        self.layout, self.group = crossing.layout, schedule["group"]
        self.arrays: dict[Op, Value] = {}
        self._position: _Position = {}
        """Within the tile."""

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        tile, layout = self.tile, self.layout
        outer = [name for name in layout.names if name not in tile.short]
        loads = [each for each in tile.staged if isinstance(each, kernel.LoadOp)]
        stores = [each for each in tile.staged if isinstance(each, kernel.StoreOp)]

        def body(*position: Index) -> None:
            which, member = dict(zip(outer, position)), position[-1]
            for each in tile.staged:
                tensor = Tensor(type_of(each.buffer).dtype, (tile.length(itemsize(each)),))
                self.arrays[each] = self.emit(kernel.LocalOp, (), (tensor,))[0]
            if loads:
                self._sweep(tile.copying, which, member, lambda: self._fetch(loads))
                self.emit(kernel.BarrierOp, (), (), local=True)
            self._sweep(tile.computing, which, member, lambda: self.inline(op.block(), ()))
            if stores:
                self.emit(kernel.BarrierOp, (), (), local=True)
                self._sweep(tile.copying, which, member, lambda: self._deliver(stores))

        counts = [extents.ceil_div(layout.extent(n), tile.sides.get(n, 1)) for n in outer]
        with self.assuming(layout.pins):
            self.launch([*counts, self.group], body, **scheduled(op, "staged", self.group))

    def _place(self, op: Move) -> Index:
        return self.tile.place(self._position, itemsize(op))

    def _local(self, op: Move) -> Value:
        element = Tensor(type_of(op.buffer).dtype)
        return self.one(kernel.LoadOp, [self.arrays[op]], element, at=self._place(op))

    def _keep(self, op: Move, value: Value) -> None:
        """A tile has room for the points past the end too."""
        when, self.when = self.when, ()
        self.store(value, self.arrays[op], self._place(op))
        self.when = when

    def _fetch(self, loads: Sequence[kernel.LoadOp]) -> None:
        for op in loads:
            self.location = op.location
            self._keep(op, super().rewrite(op, [self.values[op.buffer]])[0])

    def _deliver(self, stores: Sequence[kernel.StoreOp]) -> None:
        for op in stores:
            self.location = op.location
            super().rewrite(op, [self._local(op), self.values[op.buffer]])

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, kernel.LoadOp) and op in self.arrays:
            return [self._local(op)]
        if isinstance(op, kernel.StoreOp) and op in self.arrays:
            self._keep(op, operands[0])
            return []
        return super().rewrite(op, operands)

    def _sweep(
        self, walk: Walk, which: _Position, member: Index, point: Callable[[], object]
    ) -> None:
        vectors = self.tile.points // walk.lanes
        for first in range(0, vectors, self.group):
            vector = first + member
            spare = [Condition(vector, "<", vectors)] if first + self.group > vectors else []
            self.branch(spare, partial(self._visit, walk, which, vector, point))

    def _visit(
        self, walk: Walk, which: _Position, vector: Index, point: Callable[[], object]
    ) -> None:
        """Past the end it repeats the last points and stores nothing, so that no load waits."""
        tile, layout, (side, order, lanes) = self.tile, self.layout, walk
        run, rest = order[len(side.lead) :: -1], order[: len(side.lead) : -1]
        in_run, inside = tile.run(side) // lanes, []

        def clamped(index: Index, count: Index) -> Index:
            inside.append(Condition(index, "<", count))
            return index if layout.in_place else extents.minimum(index, count - 1)

        own = dict(zip(rest, unflatten(vector // in_run, [tile.sides[name] for name in rest])))
        names = {**which, **own}
        for name in rest:
            if name not in tile.short:
                index = which[name] * tile.sides[name] + own[name]
                names[name] = clamped(index, layout.extent(name))
        length = layout.count(side.lead) * layout.extent(side.long)
        along = clamped(which[side.long] * in_run + vector % in_run, length // lanes)

        def lane(number: Index) -> State:
            def spread(index: Index) -> dict[str, Index]:
                shape = [tile.sides[name] for name in run]
                return dict(zip(run, unflatten(index * lanes + number, shape)))

            self._position = own | spread(vector % in_run)
            with self.assuming(names | spread(along), when=() if layout.in_place else inside):
                point()
            return []

        self.branch(inside if layout.in_place else [], lambda: self.lanes(None, lanes, lane))


def candidates(nest: Nest) -> Iterator[Candidate]:
    most = power_of_two_within(nest.target.max_group)
    if most < WARP or (crossing := crossing_of(nest, _SHORT_RUN)) is None:
        return
    seen, size = set(), analysis.op_count(nest.launch)
    for share, group in _CHOICES:
        tile = Tile(crossing, share * min(group, most), nest.room.lanes)
        lanes = max(tile.copying.lanes, tile.computing.lanes)
        group = min(most, max(2 * WARP, power_of_two_within(tile.points // share)))
        each = math.ceil(tile.points / group)
        fits = tile.staged and tile.local_bytes <= nest.target.local_bytes
        short = each * size <= _MOST_OPS and each <= _MOST_LOADS * tile.copying.lanes
        if fits and short and (tile.points, lanes, group) not in seen:
            seen.add((tile.points, lanes, group))
            schedule = Schedule.of("staged", points=tile.points, lanes=lanes, group=group)
            walks = [(w.side, w.lanes, tile.run(w.side)) for w in (tile.copying, tile.computing)]
            work = estimates.of_tiles(crossing, schedule, walks, tile.staged, tile.local_bytes)
            yield Candidate(schedule, [work])


def apply(nest: Nest, schedule: Schedule) -> None:
    _Stager(nest, schedule).run()
