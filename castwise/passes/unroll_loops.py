"""`unroll-loops`: writes out the short loops that are only a formula, so that they fuse."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.dialects.function import set_sizes, sizes_of
from castwise.ir import extents
from castwise.ir.interfaces import Copying, Generator, Pointwise, host_ops
from castwise.ir.op import Op, ops_of
from castwise.ir.sizes import LARGE
from castwise.ir.types import type_of
from castwise.rewriting.builder import Value
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.renaming import Copier, FreshNames
from castwise.rewriting.rewriter import Rewriter

_MOST_OPS = 400
"""Of those that compute or load whole arrays, in all the steps together."""


def _is_formula(loop: array.LoopOp) -> bool:
    """Whether each element of a carried array needs only that element of the others."""
    carried: set[SSAValue] = {each for each in loop.block().args if type_of(each).shape}
    for op in ops_of(loop.block()):
        if not carried.isdisjoint(op.operands):
            if not isinstance(op, Pointwise):
                return False
            carried.update(op.results)
        elif not isinstance(op, Pointwise | Generator | Copying | array.CheckOp):
            return False
    return not loop.guarded.data and loop.inputs == loop.types


class _WithoutIndexChecks(Copier):
    def copy(self, op: Op) -> list[Value]:
        return [] if isinstance(op, array.CheckOp) and op.when.data else super().copy(op)


class _Unroller(Rewriter):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.sizes, self._fresh = sizes_of(function), FreshNames(function)
        self._of_shapes = extents.names(*(n for x in function.args for n in type_of(x).shape))

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        results = super().rewrite(op, operands)  # inner loops first
        loop = results[0].ssa.owner if isinstance(op, array.LoopOp) and results else None
        if not isinstance(loop, array.LoopOp) or not (count := self._count(loop)):
            return results
        state = operands
        for step in range(count):
            copier = _WithoutIndexChecks(self, self._fresh, {loop.defines[0][0]: step})
            state = copier.inline(loop.block(), state)
        self.scope.block.erase_op(loop)
        return state

    def _count(self, loop: array.LoopOp) -> int | None:
        """None if it stays a loop. So does one that counts to a number argument, for any number."""
        sizes = self.sizes
        if not _is_formula(loop) or not extents.names(loop.defines[0][1]) <= self._of_shapes:
            return None
        if not any(sizes.exceeds(extents.product(each.shape), LARGE) for each in loop.types):
            return None
        ((name, steps),), ops = loop.defines, list(ops_of(loop.block()))
        work = [op for op in ops if not isinstance(op, array.BroadcastOp | array.CheckOp)]
        count = sizes.exactly(steps, _MOST_OPS // (sum(bool(op.type.shape) for op in work) or 1))
        checks = [op.when.data for op in ops if isinstance(op, array.CheckOp) and op.when.data]
        may_fail = count is None or any(
            all(sizes.ask(each.substitute({name: step}), unknown=True) for each in conditions)
            for step in range(count)
            for conditions in checks
        )
        return None if may_fail or count is None or count < 0 else count


@dataclass(frozen=True)
class UnrollLoops(FunctionPass):
    """Unrolls a short loop of elementwise steps on large arrays, which then take one pass.

    Before: `array.loop [t0 < 12]` around an `array.multiply` of a carried `f32[1000000]`
    After:  twelve `array.multiply` ops

    The count must be a constant, or follow from the arguments' shapes.
    """

    name = "unroll-loops"

    def has_work(self, function: FuncOp) -> bool:
        loops = (op for op in host_ops(function.body.block) if isinstance(op, array.LoopOp))
        return any(map(_is_formula, loops))

    def run(self, function: FuncOp) -> None:
        unroller = _Unroller(function)
        unroller.run()
        set_sizes(function, unroller.sizes)
