"""A tile on a CPU: one thread holds it in local arrays, and sweeps along its rows in vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor, type_of
from castwise.passes.schedule.time_tiles.launching import Leg, computed, named, wrapped
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder, State
from castwise.rewriting.stencils import tiles
from castwise.rewriting.stencils.flow import Flow
from castwise.rewriting.stencils.planes import Planes, Sweep, needed
from castwise.rewriting.stencils.tiles import Tiling


class _Plane(NamedTuple):
    """One value at each point of the tile, along the axes on which it differs."""

    array: Value
    strides: Sequence[int]
    start: Index

    def at(self, point: Sequence[Index]) -> Index:
        return self.start + sum(stride * index for stride, index in zip(self.strides, point))


class _Thread:
    def __init__(self, out: LoopBuilder, flow: Flow, tiling: Tiling, leg: Leg) -> None:
        self.out, self.flow, self.tiling, self.leg = out, flow, tiling, leg
        self.lanes, self.last = tiles.vector_lanes(flow, out.target), len(flow.shape) - 1
        self.every = range(len(flow.shape))
        self.core = [
            extents.ceil_div(extent, extents.ceil_div(extent, most)) if most > 1 else 1
            for extent, most in zip(flow.shape, tiling.core)
        ]
        """The tiles share each axis equally."""
        self.plan = Planes(flow)

    def body(self, *tile: Index) -> None:
        out, flow, steps = self.out, self.flow, self.leg.steps
        self.first = [index * core for index, core in zip(tile, self.core)]
        self.own = [extents.minimum(c, n - k) for c, n, k in zip(self.core, flow.shape, self.first)]
        self.halo = [steps * reach.before for reach in flow.step_reach]
        self.sides = [own + steps * sum(reach) for own, reach in zip(self.own, flow.step_reach)]
        self.vectors = extents.ceil_div(self.sides[-1], self.lanes)
        self.sides[-1] = self.vectors * self.lanes
        self.fields = {k: self._plane(flow.before[k], n) for k, n in self.plan.copies.items()}
        self.planes = {value: self._plane(value) for value in self.plan.others}
        self.left = self._named(self.last, 0)
        self._fill()
        scalars = [k for k in range(len(flow.before)) if k not in self.plan.fields]
        sources = [self.leg.sources[k] for k in scalars]
        state = [out.one(kernel.LoadOp, [each], each.type, at=0) for each in sources]
        state = out.count(steps, state, lambda step, now: self._step(step, dict(zip(scalars, now))))
        for field in self.plan.fields:
            self._store(field)
        for field, value in zip(scalars, state):
            out.store(value, self.leg.targets[field], 0, [Condition(k, "==", 0) for k in tile])

    def _plane(self, value: SSAValue, copies: int = 1) -> _Plane:
        axes = self.flow.axes[value]
        sides = [side if axis in axes else 1 for axis, side in enumerate(self.tiling.sides)]
        strides = [math.prod(sides[axis + 1 :]) * (axis in axes) for axis in self.every]
        spare = tiles.padding(self.flow, self.tiling.sides)
        tensor = Tensor(type_of(value).dtype, (copies, math.prod(sides) + 2 * spare))
        return _Plane(self.out.one(kernel.LocalOp, (), tensor), strides, spare)

    def _field_at(self, field: int, step: Index) -> _Plane:
        if field in self.plan.follows:
            return self._field_at(self.plan.follows[field], step + 1)
        plane = self.fields[field]
        copies, length = plane.array.shape
        return plane._replace(start=plane.start + (step % copies * length if copies != 1 else 0))

    def _rows(self, counts: Sequence[Index], body: Callable[..., object], *outer: Index) -> None:
        if len(outer) == len(counts):
            body(*outer)
        else:
            self.out.for_each(
                counts[len(outer)], lambda index: self._rows(counts, body, *outer, index)
            )

    def _along(self, length: Index, body: Callable[[Index], object]) -> None:
        whole, lanes = length // self.lanes, self.lanes
        self.out.for_each(
            whole, lambda k: self.out.in_lanes(self.lanes, lambda lane: body(k * lanes + lane))
        )
        self.out.for_each(length - whole * lanes, lambda k: body(whole * lanes + k))

    def _on_grid(self, axis: int, index: Index) -> Index:
        """Where a point of the tile lies."""
        if self.tiling.sides[axis] == 1:
            return self.first[axis]
        unwrapped = self.first[axis] + index - self.halo[axis]
        return wrapped(unwrapped, self.flow.shape[axis], self.tiling.start[axis])

    def _named(self, axis: int, index: Index) -> Index:
        """The same, under a name. Multiplied out in an address, its terms could overflow."""
        return named(
            self.out, self.flow.shape[axis], self.out.index(self._on_grid(axis, index), I32)
        )

    def _visit(
        self, axes: Collection[int], body: Callable[[list[Index], list[Index]], None]
    ) -> None:
        """Calls `body` with each point of the tile along `axes`, and with its place on the grid."""
        extent, start = self.flow.shape[-1], self.left

        def row(*outer: Index) -> None:
            place = [self._named(axis, index) for axis, index in enumerate(outer)]

            def turn(number: Index) -> None:
                shift = start - number * extent
                first = extents.maximum(0, -shift)
                length = extents.minimum(self.sides[-1], extent - shift) - first
                self._along(
                    length, lambda k: body([*outer, first + k], [*place, first + k + shift])
                )

            if self.last in axes:
                self.out.for_each(extents.ceil_div(start + self.sides[-1], extent), turn)
            else:
                body([*outer, 0], [*place, 0])

        self._rows([self.sides[axis] if axis in axes else 1 for axis in self.every[:-1]], row)

    def _compute(self, ops: Sequence[Op], operand: Callable[[SSAValue], Value]) -> None:
        for op in ops:
            self.out.location = op.location
            self.out.values[op.results[0]] = computed(self.out, op, list(map(operand, op.operands)))

    def _fill(self) -> None:
        out, flow = self.out, self.flow
        read = [field for field in self.plan.fields if flow.before[field].first_use is not None]

        def fields(point: list[Index], place: list[Index]) -> None:
            for field in read:
                plane, source = self._field_at(field, 0), self.leg.sources[field]
                at, inside = flow.stencil.element(field, tuple(place))
                value = out.one(
                    kernel.LoadOp, [source], Tensor(source.dtype), at=at, guarded=bool(inside)
                )
                out.store(value, plane.array, plane.at(point))

        self._visit(self.every, fields)
        for axes in dict.fromkeys(flow.axes[value] for value in flow.coefficients):
            wanted = [value for value in flow.coefficients if flow.axes[value] == axes]

            def coefficients(
                point: list[Index], place: list[Index], wanted: list[SSAValue] = wanted
            ) -> None:
                with out.assuming(dict(zip(flow.variables, place))):
                    self._compute(needed(flow, wanted, ()), out.values.__getitem__)
                for value in wanted:
                    out.store(
                        out.values[value], self.planes[value].array, self.planes[value].at(point)
                    )

            self._visit(axes, coefficients)
        out.location = flow.stencil.location

    def _step(self, step: Index, scalars: dict[int, Value]) -> State:
        out, flow = self.out, self.flow
        out.values.update((flow.before[field], value) for field, value in scalars.items())
        planes = {value: self.planes[value] for value in flow.coefficients}
        planes |= {flow.before[field]: self._field_at(field, step) for field in self.plan.fields}
        unwritten = {field: self._field_at(field, step + 1) for field in self.fields}
        with out.assuming({flow.counter: self.leg.first + step}):
            uniform = [op for op in flow.ops if not flow.axes[op.results[0]]]
            self._compute(uniform, out.values.__getitem__)
            for sweep in self.plan.sweeps:
                fields = [field for field in unwritten if flow.after[field] in sweep.gives]
                stores = [(flow.after[field], unwritten.pop(field)) for field in fields]
                stores += [(v, self.planes[v]) for v in sweep.gives if v not in flow.after]
                if stores:
                    self._sweep(step, sweep, planes, stores)
                planes = dict(stores) | planes
        return [out.values[flow.after[field]] for field in scalars]

    def _sweep(
        self,
        step: Index,
        sweep: Sweep,
        planes: dict[SSAValue, _Plane],
        stores: Sequence[tuple[SSAValue, _Plane]],
    ) -> None:
        """Over the rows that are not spoilt yet."""
        out, flow = self.out, self.flow
        first, counts = [], []
        for axis, whole in enumerate(flow.step_reach[:-1]):
            before, after = map(min, zip(whole, *(flow.reach[value][axis] for value, _ in stores)))
            first.append(step * whole.before + before)
            counts.append(self.sides[axis] - step * sum(whole) - before - after)

        def read(value: SSAValue, point: Sequence[Index]) -> Value:
            plane = planes[value]
            return out.one(kernel.LoadOp, [plane.array], type_of(value), at=plane.at(point))

        def at(rows: Sequence[Index], *point: Index) -> None:
            known: dict[SSAValue, Value] = {}

            def operand(value: SSAValue) -> Value:
                if value in planes and value not in known:
                    known[value] = read(value, point)
                return known[value] if value in known else out.values[value]

            place = [*rows, self._on_grid(self.last, point[-1])]
            with out.assuming(dict(zip(flow.variables, place))):
                for op in sweep.ops:
                    if isinstance(op, kernel.NeighbourOp) and op.source in flow.shared:
                        known[op.result] = read(
                            op.source, [a + b for a, b in zip(point, op.offsets)]
                        )
                    elif flow.axes[op.results[0]]:
                        self._compute([op], operand)
            for value, plane in [(operand(value), plane) for value, plane in stores]:
                out.store(value, plane.array, plane.at(point))

        def row(*outer: Index) -> None:
            point = [a + b for a, b in zip(first, outer)]
            rows = [self._named(*each) for each in enumerate(point)] if flow.streamed else point
            self.out.for_each(
                self.vectors,
                lambda k: self.out.in_lanes(
                    self.lanes, lambda j: at(rows, *point, k * self.lanes + j)
                ),
            )

        self._rows(counts, row)
        out.location = flow.stencil.location

    def _store(self, field: int) -> None:
        out, stencil, target = self.out, self.flow.stencil, self.leg.targets[field]
        plane, first, counts = self._field_at(field, self.leg.steps), [], []
        for axis, (extent, margin) in enumerate(zip(target.shape, stencil.margins_of(field))):
            start, end = self.first[axis], self.first[axis] + self.own[axis]
            first.append(extents.maximum(start, margin // 2) if margin // 2 else start)
            end = (
                extents.maximum(first[-1], extents.minimum(end, margin // 2 + extent))
                if margin
                else end
            )
            counts.append(end - first[-1])

        def copy(*offsets: Index) -> None:
            place = tuple(a + b for a, b in zip(first, offsets))
            point = [a - b + c for a, b, c in zip(place, self.first, self.halo)]
            value = out.one(kernel.LoadOp, [plane.array], Tensor(target.dtype), at=plane.at(point))
            out.store(value, target, stencil.element(field, place)[0])

        self._rows(counts[:-1], lambda *outer: self._along(counts[-1], lambda k: copy(*outer, k)))


def emit(out: LoopBuilder, flow: Flow, tiling: Tiling, leg: Leg) -> None:
    thread = _Thread(out, flow, tiling, leg)
    counts = [extents.ceil_div(extent, core) for extent, core in zip(flow.shape, thread.core)]
    out.launch(counts, thread.body, **leg.fields)
