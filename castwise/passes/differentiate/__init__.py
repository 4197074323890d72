"""`differentiate`: reverse mode, as one backward sweep for each `array.vjp`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.transforms.common_subexpression_elimination import cse

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES, ElementwiseOp
from castwise.ir import dtypes
from castwise.ir.interfaces import Alias
from castwise.ir.op import Op
from castwise.ir.types import type_of
from castwise.passes.differentiate import slopes
from castwise.passes.differentiate.adjoints import ADJOINTS
from castwise.passes.differentiate.cotangents import Cotangent, Reach
from castwise.passes.differentiate.derivatives import DERIVATIVES
from castwise.rewriting import needs
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.rewriter import Rewriter


def _widened(value: Value) -> Value:
    """The sweep works in float32 at least: a mean's 1/n would underflow in float16."""
    return value.astype(dtypes.wide(value.dtype))


def _conjugated(value: Value) -> Value:
    return fn.conjugate(value) if dtypes.is_complex(value.dtype) else value


def _is_sinc(op: Op, variables: set[SSAValue]) -> bool:
    """Whether it is `sin(x) / x`, which has a slope of its own. That is how `np.sinc` is traced."""
    if not isinstance(op, OP_CLASSES["divide"]) or op.operands[0] in variables:
        return False
    sine = op.operands[0].owner
    return isinstance(sine, OP_CLASSES["sin"]) and sine.operands[0] is op.operands[1]


class _Differentiator(Rewriter):
    """Sweeps over the ops that it has emitted, so an outer vjp sees an inner one expanded."""

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, array.VjpOp):
            return super().rewrite(op, operands)
        count = op.output_count
        outputs, seeds, variables = (
            operands[:count],
            operands[count : 2 * count],
            operands[2 * count :],
        )
        tape, active = self._dependents(variables)
        watched = {variable.ssa for variable in variables}
        cotangents: dict[SSAValue, Cotangent] = {}

        def accumulate(value: SSAValue, part: Cotangent) -> None:
            cotangents[value] = cotangents[value] + part if value in cotangents else part

        for output, seed in zip(outputs, seeds):
            accumulate(output.ssa, Cotangent(_conjugated(_widened(seed))))
        for step in reversed(tape):
            if any(result in cotangents for result in step.results):
                self.location = step.location
                if _is_sinc(step, watched):
                    parts = self._pull_sinc(step, cotangents[step.results[0]])
                else:
                    parts = self._pull(step, cotangents, active)
                for operand, part in zip(step.operands, parts, strict=True):
                    if part is not None and operand in active:
                        accumulate(operand, part)
        self.location = op.location
        return [
            _conjugated(cotangents[v.ssa].cleared()).astype(v.dtype)
            if v.ssa in cotangents
            else v.like(0)
            for v in variables
        ]

    def _dependents(self, variables: Sequence[Value]) -> tuple[list[Op], set[SSAValue]]:
        """The ops and values that move with `variables`.

        The search goes back no further than the first of them, so a loop of many gradient steps
        takes time in proportion to its length.
        """
        active = {variable.ssa for variable in variables}
        unseen, recent = set(active), []
        for op in reversed(self.scope.block.ops):
            if not unseen:
                break
            unseen.difference_update(op.results)
            recent.append(op)
        tape = []
        for op in reversed(recent):
            if isinstance(op, Op) and not active.isdisjoint(op.operands):
                active.update(r for r in op.results if dtypes.is_inexact(type_of(r).dtype))
                tape.append(op)
        return tape, active

    def _pull(
        self, op: Op, cotangents: dict[SSAValue, Cotangent], active: set[SSAValue]
    ) -> Sequence[Cotangent | None]:
        """The cotangent that `op` hands to each of its operands."""
        rules = DERIVATIVES.get(op.row.name) if isinstance(op, ElementwiseOp) else None
        op.expect(rules or type(op) in ADJOINTS, "has no derivative")
        values = [_widened(Value(self, value)) for value in (*op.results, *op.operands)]
        given = [
            cotangents[result] if result in cotangents else Cotangent(value.like(0))
            for result, value in zip(op.results, values)
        ]
        if rules is None:
            return self._pull_structural(op, given, values)
        (g,) = given
        parts = [
            rule(g.value, *values) if rule and operand in active else None
            for rule, operand in zip(rules, op.operands, strict=True)
        ]
        handed = [g] * len(parts)
        if isinstance(op, OP_CLASSES["where"]):
            handed[1:] = [g.restricted(values[1], side) for side in (True, False)]
        return [None if part is None else each.carrying(part) for each, part in zip(handed, parts)]

    def _pull_sinc(self, op: Op, g: Cotangent) -> Sequence[Cotangent | None]:
        return [None, g.carrying(g.value * slopes.sinc(_widened(Value(self, op.operands[1]))))]

    def _pull_structural(
        self, op: Op, given: Sequence[Cotangent], values: Sequence[Value]
    ) -> Sequence[Cotangent | None]:
        adjoint, g = ADJOINTS[type(op)], given[0]
        if isinstance(op, array.CastOp | array.WatchOp):
            return [
                None if part is None else g.carrying(part) for part in adjoint(op, g.value, *values)
            ]
        parts = adjoint(op, *(each.cleared() for each in given), *values)
        reach = None
        if isinstance(op, Alias) and g.reach is not None:
            # An element counts if any of its copies does, and the adjoint adds those up.
            (copies,) = adjoint(op, g.reach.mask.astype(dtypes.F32), *values)
            reach = None if copies is None else Reach(copies > 0)
        return [None if part is None else Cotangent(part, reach, is_cleared=True) for part in parts]


class DropWatch(RewritePattern):
    """Before: `%1 = array.watch %0`, and `array.sin %1`
    After:  `array.sin %0`
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: array.WatchOp, rewriter: PatternRewriter, /) -> None:
        rewriter.replace(op, (), (op.source,))


@dataclass(frozen=True)
class Differentiate(FunctionPass):
    """Replaces each `array.vjp` by ordinary ops that compute it, and drops each `array.watch`.

    Before: `%y = array.sin %x`, and `array.vjp %y, %g, %x`
    After:  `array.multiply` of `%g` and `array.cos %x`
    """

    name = "differentiate"

    def has_work(self, function: FuncOp) -> bool:
        return needs.WRITTEN_GRADIENTS.offender(function) is not None

    def run(self, function: FuncOp) -> None:
        _Differentiator(function).run()
        PatternRewriteWalker(DropWatch(), apply_recursively=False).rewrite_region(function.body)
        cse(function)  # what was computed both from a value and from its watch
