"""`differentiate`: reverse mode, as one backward sweep for each `array.vjp`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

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
from castwise.ir.op import Op
from castwise.passes.differentiate.cotangents import Cotangent, conjugated
from castwise.passes.differentiate.ledger import Ledger
from castwise.passes.differentiate.sweep import Sweep
from castwise.rewriting import needs
from castwise.rewriting.builder import Scope, Value
from castwise.rewriting.derivatives.elementwise import widened
from castwise.rewriting.derivatives.paths import Path
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.liveness import remove_idle_control
from castwise.rewriting.steps import StepBuilder


def _earlier(scope: Scope | None) -> Iterator[Op]:
    while scope is not None:
        yield from cast(Iterable[Op], reversed(scope.block.ops))
        scope = scope.parent


class _Differentiator(StepBuilder):
    """Sweeps over the ops that it has emitted, so an outer vjp sees an inner one expanded."""

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, array.VjpOp):
            return super().rewrite(op, operands)
        count, ledger = op.output_count, Ledger(self)
        outputs, variables = [v.ssa for v in operands[:count]], operands[2 * count :]
        path = Path(_earlier(self.scope), outputs, [v.ssa for v in variables])
        if not path.is_ready:
            return super().rewrite(op, operands)
        for output, seed in zip(outputs, operands[count:]):
            ledger.add(output, Cotangent(conjugated(widened(seed))))
        Sweep(self, path).run(ledger)
        return [
            conjugated(ledger.total(v.ssa)).astype(v.dtype) if v.ssa in ledger else v.like(0)
            for v in variables
        ]


class DropWatch(RewritePattern):
    """Before: `%1 = array.watch %0`, and `array.sin %1`
    After:  `array.sin %0`

    An `array.attach` and an `array.custom_vjp` go likewise.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: array.WatchOp | array.AttachOp | array.CustomVjpOp, rewriter: PatternRewriter, /
    ) -> None:
        rewriter.replace(op, (), op.operands[: len(op.results)])


@dataclass(frozen=True)
class Differentiate(FunctionPass):
    """Replaces each `array.vjp` by ordinary ops that compute it, and drops each `array.watch`.

    Before: `%y = array.sin %x`, and `array.vjp %y, %g, %x`
    After:  `array.multiply` of `%g` and `array.cos %x`

    Nested transforms are written out from the inside, so the pipeline runs `batch`, `push-forward`
    and this pass in turn until none is left.
    """

    name = "differentiate"
    alternates_with = ("batch", "push-forward")

    def has_work(self, function: FuncOp) -> bool:
        return needs.WRITTEN_GRADIENTS.offender(function) is not None

    def run(self, function: FuncOp) -> None:
        differentiator = _Differentiator(function)
        differentiator.run()
        set_sizes(function, differentiator.sizes)
        kinds = set(map(type, function.walk()))
        if kinds & {array.VjpOp, array.JvpOp}:
            return
        PatternRewriteWalker(DropWatch(), apply_recursively=False).rewrite_region(function.body)
        if kinds & {array.AttachOp, array.CustomVjpOp}:
            remove_idle_control(function.body.block)
        cse(function)  # what was computed both from a value and from its watch
