"""A tile on a GPU: each work-item holds a block of points in registers.

Only the edges of a block go through local memory, in which each has a run of one slot a work-item.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor, type_of
from castwise.passes.schedule.time_tiles.launching import Leg, computed, named, wrapped
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.loops import LoopBuilder, State
from castwise.rewriting.stencils import tiles
from castwise.rewriting.stencils.flow import Flow
from castwise.rewriting.stencils.tiles import Point, Tiling


def takes_turns(flow: Flow, tiling: Tiling, local_bytes: int) -> bool:
    """Whether odd and even steps have slots of their own, which saves a second barrier."""
    return (
        flow.levels == 1
        and 2 * tiles.exchanged_bytes(flow, tiling.block, tiling.group) <= local_bytes
    )


class _Group:
    def __init__(self, out: LoopBuilder, flow: Flow, tiling: Tiling, leg: Leg) -> None:
        self.out, self.flow, self.tiling, self.leg = out, flow, tiling, leg
        self.points = list(tiles.points_of(tiling.block))
        self.values: dict[Point, dict[SSAValue, Value]] = {point: {} for point in self.points}
        self.edges = tiles.edges(flow, tiling.block)
        self.turns = 1 + takes_turns(flow, tiling, out.target.local_bytes)

    def body(self, *position: Index) -> None:
        out, flow, tiling = self.out, self.flow, self.tiling
        *self.tile, self.item = position
        self.corner = [
            self.item // math.prod(tiling.items[axis + 1 :]) % count * side
            for axis, (count, side) in enumerate(zip(tiling.items, tiling.block))
        ]
        """Of this work-item's block, within the tile."""
        self.wrapped = [self._wrapped(axis) for axis in range(len(flow.shape))]
        self.slots = {
            value: out.one(kernel.LocalOp, (), Tensor(type_of(value).dtype, shape))
            for value, points in self.edges.items()
            if points
            for shape in [(self.turns, len(points), tiling.group)]
        }
        for op in flow.ops:
            if op.results[0] not in flow.changing:
                self._before_the_steps(op)
        state = [value for field in range(len(flow.before)) for value in self._load(field)]
        state = out.count(self.leg.steps, state, self._step)
        for field, values in enumerate(self._by_field(state)):
            self._store(field, values)

    def _unwrapped(self, axis: int) -> Index:
        tiling = self.tiling
        return self.tile[axis] * tiling.core[axis] + self.corner[axis] - tiling.start[axis]

    def _wrapped(self, axis: int) -> list[Index]:
        """Where the block's points lie on the grid. Only the first needs a division."""
        out, tiling, extent = self.out, self.tiling, self.flow.shape[axis]
        if tiling.sides[axis] == 1:
            return [self.tile[axis]]
        unit = tiling.vector if axis == len(tiling.block) - 1 else 1
        length, start = extent // unit, tiling.start[axis] // unit
        place = out.index(wrapped(self._unwrapped(axis) // unit, length, start), I32)
        found: list[Index] = []
        for _ in range(tiling.block[axis] // unit):
            first = named(out, length, place) * unit
            found += [first + lane for lane in range(unit)]
            place = fn.where(place + 1 == out.index(length, I32), 0, place + 1)
        return found

    def _position(self, point: Point) -> tuple[Index, ...]:
        return tuple(along[index] for along, index in zip(self.wrapped, point))

    def _copy(self, op: Op, point: Point) -> None:
        out, values = self.out, self.values[point]
        operands = [values[each] if each in values else out.values[each] for each in op.operands]
        out.location = op.location
        with out.assuming(dict(zip(self.flow.variables, self._position(point)))):
            values[op.results[0]] = computed(out, op, operands)

    def _before_the_steps(self, op: Op) -> None:
        if isinstance(op, kernel.LoadOp) and not (op.operands[1:] or op.guarded.data):
            names = (dict(zip(self.flow.variables, self._position(p))) for p in self.points)
            places = [extents.substitute(op.at.data, each) for each in names]
            self.out.location = op.location
            for point, value in zip(self.points, self._read(self.out.values[op.buffer], places)):
                self.values[point][op.result] = value
        else:
            for point in self.points:
                self._copy(op, point)

    def _runs(self, buffer: Value, places: Sequence[Index]) -> Iterator[range]:
        """The numbers of the points that one access serves."""
        out, first = self.out, 0
        width = min(self.tiling.vector, max(1, out.target.vector_bytes // buffer.dtype.itemsize))
        while first < len(places):
            run = [place - places[first] for place in places[first : first + width]]
            whole = width > 1 and first % width == 0 and run == list(range(width))
            variables = frozenset(out.ranges)
            whole = whole and analysis.is_multiple(places[first], width, variables, out.sizes)
            yield range(first, first := first + (width if whole else 1))

    def _read(self, buffer: Value, places: Sequence[Index]) -> list[Value]:
        out, scalar, values = self.out, Tensor(buffer.dtype), []
        for run in self._runs(buffer, places):
            at = places[run.start]
            if len(run) == 1:
                values.append(out.one(kernel.LoadOp, [buffer], scalar, at=at))
                continue
            tensor = Tensor(buffer.dtype, (len(run),))
            vector = out.one(kernel.LoadOp, [buffer], tensor, at=at, aligned=True)
            values += [
                out.one(kernel.ShuffleOp, [vector], scalar, pick=(k,)) for k in range(len(run))
            ]
        return values

    def _points_of(self, field: int) -> list[Point]:
        return self.points if self.leg.sources[field].shape else self.points[:1]

    def _by_field(self, state: State) -> Iterator[State]:
        values = iter(state)
        for field in range(len(self.flow.before)):
            yield [next(values) for _ in self._points_of(field)]

    def _load(self, field: int) -> list[Value]:
        out, stencil, source = self.out, self.flow.stencil, self.leg.sources[field]
        places = [stencil.element(field, self._position(p))[0] for p in self._points_of(field)]
        out.location = stencil.location
        if self.flow.before[field].first_use is None:
            return [out.constant(0, source.dtype)] * len(places)
        if not any(stencil.margins_of(field)):
            return self._read(source, places)
        scalar = Tensor(source.dtype)
        return [out.one(kernel.LoadOp, [source], scalar, at=at, guarded=True) for at in places]

    def _step(self, step: Index, state: State) -> State:
        out, flow = self.out, self.flow
        for before, values in zip(flow.before, self._by_field(state)):
            for number, point in enumerate(self.points):
                self.values[point][before] = values[number % len(values)]
        self.turn = step % self.turns
        with out.assuming({flow.counter: self.leg.first + step}):
            for level in range(flow.levels + 1):
                self._level(level)
                if level < flow.levels:
                    self._publish(level)
        if flow.levels == 1 and self.turns == 1:
            out.emit(kernel.BarrierOp, (), (), local=True)
        fields = enumerate(flow.after)
        return [self.values[point][after] for k, after in fields for point in self._points_of(k)]

    def _level(self, level: int) -> None:
        flow = self.flow
        ops = [op for op in flow.ops if op.results[0] in flow.changing]
        ops = [op for op in ops if flow.level[op.results[0]] == level]
        read: dict[tuple[SSAValue, Point, Point], Value] = {}
        for point in self.points:
            for op in ops:
                if not (isinstance(op, kernel.NeighbourOp) and op.source in flow.shared):
                    self._copy(op, point)
                    continue
                away, own = tiles.owner_of(point, op.offsets, self.tiling.block)
                if any(away) and (op.source, away, own) not in read:
                    slots, at = self.slots[op.source], self._slot(op.source, own, away)
                    read[op.source, away, own] = self.out.one(
                        kernel.LoadOp, [slots], op.type, at=at
                    )
                held = self.values[own][op.source]
                self.values[point][op.result] = read[op.source, away, own] if any(away) else held

    def _slot(self, value: SSAValue, point: Point, away: Point = ()) -> Index:
        """At the tile's edge it is that of some other work-item, and spoils only the halo."""
        group, points = self.tiling.group, self.edges[value]
        ahead = sum(k * math.prod(self.tiling.items[axis + 1 :]) for axis, k in enumerate(away))
        item = (self.item + ahead % group) % group if ahead else self.item
        return (self.turn * len(points) + points.index(point)) * group + item

    def _publish(self, level: int) -> None:
        self.out.location = self.flow.stencil.location
        for value, slots in self.slots.items():
            if self.flow.level[value] == level:
                for point in self.edges[value]:
                    self.out.store(self.values[point][value], slots, self._slot(value, point))
        self.out.emit(kernel.BarrierOp, (), (), local=True)

    def _in_core(self, point: Point) -> list[Condition]:
        tiling, conditions = self.tiling, []
        for axis, index in enumerate(point):
            if tiling.sides[axis] > 1:
                within, start = self.corner[axis] + index, tiling.start[axis]
                conditions.append(Condition(within, ">=", start))
                conditions.append(Condition(within, "<", start + tiling.core[axis]))
                conditions.append(
                    Condition(self._unwrapped(axis) + index, "<", self.flow.shape[axis])
                )
        return conditions

    def _store(self, field: int, values: State) -> None:
        out, stencil, target = self.out, self.flow.stencil, self.leg.targets[field]
        out.location = stencil.location
        if not target.shape:
            first = [Condition(index, "==", 0) for index in (*self.tile, self.item)]
            return out.store(values[0], target, 0, first)
        places, inside = zip(*(stencil.element(field, self._position(p)) for p in self.points))
        singly = [range(k, k + 1) for k in range(len(places))]
        for run in singly if stencil.margins_of(field)[-1] else self._runs(target, places):
            value, wide = values[run.start], len(run) > 1
            if wide:
                parts, tensor = values[run.start : run.stop], Tensor(target.dtype, (len(run),))
                value = out.one(kernel.ShuffleOp, parts, tensor, pick=tuple(range(len(run))))
            when = [*self._in_core(self.points[run.start]), *inside[run.start]]
            out.store(value, target, places[run.start], when, aligned=wide)
        return None


def emit(out: LoopBuilder, flow: Flow, tiling: Tiling, leg: Leg) -> None:
    counts = [extents.ceil_div(extent, core) for extent, core in zip(flow.shape, tiling.core)]
    out.launch([*counts, tiling.group], _Group(out, flow, tiling, leg).body, **leg.fields)
