"""`differentiate`: reverse mode, as one backward sweep for each `array.vjp`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.transforms.common_subexpression_elimination import cse

from castwise.dialects import array
from castwise.dialects.function import set_sizes
from castwise.ir import dtypes
from castwise.ir.op import Op
from castwise.passes.differentiate.cotangents import Cotangent
from castwise.passes.differentiate.ledger import Ledger
from castwise.passes.differentiate.pulls import widened
from castwise.passes.differentiate.steps import StepBuilder
from castwise.passes.differentiate.sweep import Sweep
from castwise.rewriting import needs
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.liveness import remove_idle_control


def _conjugated(value: Value) -> Value:
    return fn.conjugate(value) if dtypes.is_complex(value.dtype) else value


class _Differentiator(StepBuilder):
    """Sweeps over the ops that it has emitted, so an outer vjp sees an inner one expanded."""

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, array.VjpOp):
            return super().rewrite(op, operands)
        count, ledger = op.output_count, Ledger(self)
        outputs, variables = operands[:count], operands[2 * count :]
        sweep = Sweep(self, outputs, variables)
        for output, seed in zip(outputs, operands[count:]):
            ledger.add(output.ssa, Cotangent(_conjugated(widened(seed))))
        sweep.run(ledger)
        return [
            _conjugated(ledger.total(v.ssa)).astype(v.dtype) if v.ssa in ledger else v.like(0)
            for v in variables
        ]


class DropWatch(RewritePattern):
    """Before: `%1 = array.watch %0`, and `array.sin %1`
    After:  `array.sin %0`

    An `array.attach` goes likewise.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: array.WatchOp | array.AttachOp, rewriter: PatternRewriter, /
    ) -> None:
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
        differentiator = _Differentiator(function)
        differentiator.run()
        set_sizes(function, differentiator.sizes)
        has_models = any(isinstance(op, array.AttachOp) for op in function.walk())
        PatternRewriteWalker(DropWatch(), apply_recursively=False).rewrite_region(function.body)
        if has_models:
            remove_idle_control(function.body.block)
        cse(function)  # what was computed both from a value and from its watch
