"""Brings slices of an operand into local memory, and computes its producers on the way."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import flatten
from castwise.ir.sizes import Condition, undecided
from castwise.ir.types import Tensor
from castwise.passes.schedule.products.gpu.builder import Array, TileBuilder
from castwise.passes.schedule.products.gpu.plan import Plan, packed_lanes
from castwise.passes.schedule.products.gpu.problem import Operand, Problem
from castwise.passes.schedule.products.product import Side
from castwise.passes.schedule.products.terms import Position, Terms
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.loops import State

_WHY = "an operand of a product is copied into aligned rows"


def _packed_shape(problem: Problem, operand: Operand) -> list[Index]:
    lanes, lengths = packed_lanes(operand.dtypes), (operand.own.length, problem.summed.length)
    outer, inner = lengths if operand.along_sum else lengths[::-1]
    return [problem.batch.length, outer, extents.ceil_div(inner, lanes) * lanes]


def pack(out: TileBuilder, problem: Problem, operand: Operand) -> list[Value]:
    """A launch that writes each staged value into a buffer, with rows that end in zeros."""
    shape = _packed_shape(problem, operand)
    buffers = [out.one(kernel.AllocOp, (), Tensor(dtype, tuple(shape))) for dtype in operand.dtypes]
    axes = (operand.own, problem.summed)
    outer, inner = axes if operand.along_sum else axes[::-1]

    def element(matrix: Index, line: Index, place: Index) -> None:
        clamped = extents.minimum(place, inner.length - 1)
        position = problem.batch.at(matrix) | outer.at(line) | inner.at(clamped)
        inside = out.test([Condition(place, "<", inner.length)])
        for value, buffer in zip(
            Terms(out, problem.product).operand(operand.side, position), buffers
        ):
            at = flatten((matrix, line, place), shape)
            out.store(fn.where(inside, value, value.like(0)), buffer, at)

    out.launch(shape, element, why=_WHY)
    return buffers


class _Fetch(NamedTuple):
    """One vector that a work-item brings for each slice."""

    own: Index
    """Along the operand's own axis, counted in vectors if they lie that way."""
    term: Index
    """Likewise, along the slice."""
    place: tuple[Index, Index]
    """Its first element within the slice."""
    when: Sequence[Condition]


class Stager:
    """Neighbouring work-items read neighbouring vectors. Past an end they read the last one."""

    def __init__(
        self,
        out: TileBuilder,
        plan: Plan,
        number: int,
        arrays: Sequence[Array],
        packed: Sequence[Value],
    ) -> None:
        self.out, self.plan, self.number, self.packed = out, plan, number, packed
        self.arrays, self.operand = arrays, plan.problem.operands[number]
        self.layouts = [plan.engine.layout(number, dtype) for dtype in self.operand.dtypes]
        self.lanes = plan.lanes(number)
        self._own_lanes, self._sum_lanes = (1, self.lanes)[:: 1 if self.operand.along_sum else -1]

    def locate(self, member: Index, matrix: Index, tile: Index) -> None:
        """Works out which vectors are this work-item's, in the tile of that number."""
        out, plan, along_sum = self.out, self.plan, self.operand.along_sum
        length, size = plan.length(self.number), plan.engine.size
        own, terms = length // self._own_lanes, plan.tile.depth // self._sum_lanes
        lines, each = (own, terms) if along_sum else (terms, own)
        together = min(each, size)
        column, line = out.digits(member, together, size // together)
        limit = extents.ceil_div(self.operand.own.length, self._own_lanes)
        clamped: dict[Index, Index] = {}
        self.matrix, self.fetches = matrix, []
        side, outside = self.operand.side, plan.problem.product.launch.block()
        # What the loop does not change is emitted here, and found at hand there.
        steady = replace(side, staged=(), ops=[op for op in side.ops if op.parent is outside])
        for n in range(plan.fetches(self.number)):
            down, along = divmod(n, each // together)
            here = line + down * (size // together), column + along * together
            i, k = here if along_sum else here[::-1]
            if i not in clamped:
                clamped[i] = out.named(extents.minimum(tile * own + i, limit - 1), limit)
                self._values(clamped[i], 0, steady)
            when = [Condition(line, "<", lines)] if size // together > lines else []
            place = i * self._own_lanes, k * self._sum_lanes
            self.fetches.append(_Fetch(clamped[i], k, place, when))

    def slice(self, stage: Index) -> list[Array]:
        return [array + stage * layout.size for array, layout in zip(self.arrays, self.layouts)]

    def _terms(self, step: Index) -> Iterator[tuple[_Fetch, Index, Index]]:
        """Each vector of a slice, with its place on the summed axis and the last such place."""
        last = extents.ceil_div(self.plan.problem.summed.length, self._sum_lanes) - 1
        for fetch in self.fetches:
            yield fetch, step * (self.plan.tile.depth // self._sum_lanes) + fetch.term, last

    def prefetch(self, step: Index) -> None:
        """Emits the loads of slice number `step`, which `fetch` then finds at hand."""
        if not self.plan.is_direct(self.number):
            for fetch, term, last in self._terms(step):
                self._values(fetch.own, extents.minimum(term, last), self.operand.side.reading)

    def fetch(self, step: Index, stage: Index) -> None:
        """Writes slice number `step` to `stage`, or starts to if the operand is direct."""
        out, plan, arrays = self.out, self.plan, self.slice(stage)
        for fetch, term, last in self._terms(step):
            inside = Condition(term, "<", last + 1)
            if plan.is_direct(self.number):
                out.branch(fetch.when, functools.partial(self._copy, fetch, term, inside, arrays))
                continue
            values = self._values(fetch.own, extents.minimum(term, last), self.operand.side)
            for value, array, layout in zip(values, arrays, self.layouts):
                if plan.engine.whole_slices:
                    value = fn.where(out.test([inside]), value, value.like(0))
                vector, (own, k) = (
                    out.broadcast(value, (self.lanes,) * (self.lanes > 1)),
                    fetch.place,
                )
                if not plan.turns(self.number):
                    out.write(vector, array + layout.address(own, k), fetch.when)
                    continue
                for lane in range(self.lanes):
                    place = array + layout.address(own, k + lane)
                    out.write(out.pick([vector], [lane]), place, fetch.when)

    def _position(self, own: Index, term: Index) -> Position:
        problem = self.plan.problem
        return (
            problem.batch.at(self.matrix)
            | self.operand.own.at(own, self._own_lanes)
            | problem.summed.at(term, self._sum_lanes)
        )

    def _sources(self, own: Index, term: Index) -> list[Array]:
        """Where the values of a packed or a plain operand lie."""
        out, operand = self.out, self.operand
        if self.packed:
            line, vector = (own, term) if operand.along_sum else (term, own)
            shape = _packed_shape(self.plan.problem, operand)
            at = flatten((self.matrix, line, vector * self.lanes), shape)
            return [Array(buffer, at) for buffer in self.packed]
        loads = [
            op for value in operand.side.staged if isinstance(op := value.owner, kernel.LoadOp)
        ]
        with out.assuming(self._position(own, term)):
            return [Array(out.values[op.buffer], out.renamed(op.at.data)) for op in loads]

    def _values(self, own: Index, term: Index, side: Side) -> State:
        out, operand, problem = self.out, self.operand, self.plan.problem
        if self.packed:
            return [out.read(source, self.lanes) for source in self._sources(own, term)]
        with out.in_vectors(
            (problem.summed if operand.along_sum else operand.own).last, self.lanes
        ):
            return Terms(out, problem.product).operand(side, self._position(own, term))

    def _copy(self, fetch: _Fetch, term: Index, inside: Condition, arrays: Sequence[Array]) -> None:
        when = undecided([inside], self.out.ranges)
        for source, array, layout in zip(self._sources(fetch.own, term), arrays, self.layouts):
            self.out.emit(
                kernel.CopyOp,
                (source.buffer, array.buffer),
                (),
                at=source.first,
                to=array.first + layout.address(*fetch.place),
                count=self.lanes,
                when=(inside,) if when is None else when,
            )
