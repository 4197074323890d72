"""Computes a loop's values for all of its steps at once, along a new first axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Block, SSAValue

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.dtypes import BOOL, I64
from castwise.ir.extents import Index, Shape
from castwise.ir.interfaces import Alias, Control, Fusible, Pointwise, host_ops
from castwise.ir.op import Op, indices_of, ops_of, yielded
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor
from castwise.passes.lift_reductions.accumulators import Accumulator
from castwise.rewriting.builder import Builder, Value, fn

_COMPARISONS = {"<": "less", ">=": "greater_equal", "==": "equal", "!=": "not_equal"}
_STEP = extents.symbol("d0")


def is_always_valid(op: Op, sizes: Sizes) -> bool:
    """Whether `op` is within its bounds without the help of the checks and branches around it."""

    def holds(left: Index, relation: str, right: Index) -> bool:
        gaps = {">=": [left - right], "<": [right - left - 1], "==": [left - right, right - left]}
        return relation in gaps and all(sizes.always_exceeds(gap, -1) for gap in gaps[relation])

    needed = op.requirements(sizes) if isinstance(op, Fusible) else ()
    return all(holds(*each.condition) for each in needed)


class Widening:
    """Both sides of each branch are computed. Checks are left out, and stay in the loop."""

    def __init__(self, builder: Builder, loop: array.LoopOp, sizes: Sizes, steps: Index) -> None:
        self._builder, self._loop, self._sizes, self._steps = builder, loop, sizes, steps
        self._counter = loop.defines[0][0]
        inner = (op for op in host_ops(loop.block()) if isinstance(op, Control))
        self._unknown = {name for op in inner for name, _ in op.defines}
        self._wide: dict[SSAValue, Value] = {}
        self._steady: dict[SSAValue, Value] = {}
        """Copies of the loop's values that are the same in each step."""

    def terms(self, accumulator: Accumulator, identity: Value) -> Value | None:
        """None if they need a carried value, an inner loop, a bind, or a branch's protection."""
        self._steady[accumulator.start] = identity
        self._block(self._loop.block(), accumulator)
        term = yielded(self._loop.block())[accumulator.index]
        return self._widened(term) if self._has(term) else None

    def _has(self, value: SSAValue) -> bool:
        return value in self._wide or value in self._steady or self._is_outside(value)

    def _is_outside(self, value: SSAValue) -> bool:
        return not self._loop.is_ancestor(value.owner)

    def _narrow(self, value: SSAValue) -> Value:
        return self._steady[value] if value in self._steady else Value(self._builder, value)

    def _widened(self, value: SSAValue) -> Value:
        if value in self._wide:
            return self._wide[value]
        narrow = self._narrow(value)
        return self._builder.broadcast(narrow, (self._steps, *narrow.shape))

    def _index(self, index: Index, rank: int = 0) -> Index:
        """Of a position in one step's value, as that of a position in all."""
        shifted = extents.by_axis(extents.axis_symbols(rank + 1)[1:])
        return extents.substitute(index, {**shifted, self._counter: _STEP})

    def _block(self, block: Block, accumulator: Accumulator) -> None:
        for op in ops_of(block):
            shapes = [extent for tensor in op.types for extent in tensor.shape]
            names = extents.names(*indices_of(op), *shapes)
            if names & self._unknown or self._counter in extents.names(*shapes):
                continue
            self._builder.location = op.location
            if isinstance(op, array.BranchOp):
                self._branch(op, accumulator)
            elif not all(map(self._has, op.operands)):
                continue
            elif isinstance(op, array.ViewOp | array.UpdateOp) and op.result in accumulator.totals:
                self._wide[op.result] = self._widened(op.operands[-1])  # the part stands for all
            elif isinstance(op, Fusible | array.CombiningOp | array.ContractOp) and not op.regions:
                self._straight(op, self._counter in names)

    def _straight(self, op: Op, moves: bool) -> None:
        if not is_always_valid(op, self._sizes):
            return
        if not moves and self._wide.keys().isdisjoint(op.operands):
            operands = list(map(self._narrow, op.operands))
            self._steady[op.results[0]] = self._emit(op, operands, op.type.shape, op.settings)
        elif (wide := self._op(op)) is not None:
            self._wide[op.results[0]] = wide

    def _branch(self, op: array.BranchOp, accumulator: Accumulator) -> None:
        for region in op.regions:
            self._block(region.block, accumulator)
        if not all(map(self._has, op.operands)):
            return
        builder = self._builder
        test = builder.constant(True, BOOL, (self._steps,))
        for each in (*map(self._widened, op.operands), *map(self._condition, op.when.data)):
            test = test & each
        for result, *sides in zip(op.results, yielded(op.block(0)), yielded(op.block(1))):
            if all(map(self._has, sides)):
                yes, no = map(self._widened, sides)
                self._wide[result] = fn.where(builder.view(test, [_STEP], yes.shape), yes, no)

    def _condition(self, condition: Condition) -> Value:
        gap = self._index(condition.left - condition.right)
        gaps = self._builder.index(gap, I64, (self._steps,))
        return self._builder.apply(_COMPARISONS[condition.relation], gaps, 0)

    def _op(self, op: Op) -> Value | None:
        rank, fields = len(op.type.shape), op.settings
        shape = (self._steps, *op.type.shape)
        if isinstance(op, Alias) and not isinstance(op, array.ReshapeOp):
            at = op.source_of(extents.axis_symbols(rank)).position
            return self._view(op.source, [self._index(index, rank) for index in at], shape)
        if isinstance(op, array.ContractOp):
            return self._contraction(op)
        if isinstance(op, array.IndexOp):
            fields["value"] = self._index(op.value.data, rank)
        elif isinstance(op, array.ReduceOp):
            fields["axes"] = tuple(axis + 1 for axis in op.axes.data)
        elif not isinstance(op, Pointwise | array.ReshapeOp | array.InterleaveOp):
            return None
        return self._emit(op, list(map(self._widened, op.operands)), shape, fields)

    def _contraction(self, op: array.ContractOp) -> Value:
        """The steps become one more free axis, or a batch axis if both operands move."""

        def side(value: SSAValue, labels: Sequence[int]) -> tuple[Value, list[int]]:
            own = [label + 1 for label in labels]
            return (
                (self._wide[value], [0, *own])
                if value in self._wide
                else (self._narrow(value), own)
            )

        first, second = map(side, op.operands, op.labels)
        return self._builder.contract(*first, *second, len(op.type.shape) + 1)

    def _emit(self, op: Op, operands: list[Value], shape: Shape, fields: dict[str, Any]) -> Value:
        if isinstance(op, array.ElementwiseOp):
            return self._builder.apply(op.row.name, *operands)
        return self._builder.one(type(op), operands, Tensor(op.type.dtype, shape), **fields)

    def _view(self, source: SSAValue, at: Sequence[Index], shape: Shape) -> Value | None:
        if not all(extents.span(index, extents.by_axis(shape)) for index in at):
            return None
        if source in self._wide:
            return self._builder.view(self._wide[source], [_STEP, *at], shape)
        return self._builder.view(self._narrow(source), at, shape)
