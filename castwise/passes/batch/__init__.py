"""`batch`: writes the region of each `array.vmap` as ops on the whole batch."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import array
from castwise.dialects.function import set_sizes
from castwise.ir.interfaces import Alias, Control, host_ops
from castwise.ir.op import Op, yielded
from castwise.passes.batch.batcher import Batcher
from castwise.passes.batch.items import Items
from castwise.passes.batch.rules import has_rule
from castwise.passes.batch.variation import Variation
from castwise.rewriting import needs
from castwise.rewriting.builder import Value
from castwise.rewriting.derivatives.paths import is_transform
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.liveness import remove_idle_control
from castwise.rewriting.steps import StepBuilder


def _is_on_scalars(loop: array.LoopOp) -> bool:
    inner = [op for op in host_ops(loop.block()) if not isinstance(op, Alias)]
    return not any(tensor.shape for op in (loop, *inner) for tensor in op.types)


def _stacks(builder: StepBuilder, op: array.VmapOp, has_gradients: bool) -> list[Value]:
    if op.defines[0][1] == 0:
        return [builder.constant(0, tensor.dtype, tensor.shape) for tensor in op.types]

    def runs_alone(inner: Op, variation: Variation) -> bool:
        # Each item of a loop on scalars gets a work-item, which waits for no other and for no host.
        # But a gradient would go back over those items one by one.
        if isinstance(inner, array.LoopOp):
            return _is_on_scalars(inner) and not has_gradients
        return not isinstance(inner, Control) and not has_rule(inner, variation)

    items = Items(builder, op, Variation(op, runs_alone), has_gradients)
    Batcher(items).block(op.block())
    return [items.batched(value) for value in yielded(op.block())]


@dataclass(frozen=True)
class Batch(FunctionPass):
    """Replaces each `array.vmap` by ops whose first axis is the batch.

    Before: `array.vmap [t0 < n]` around an `array.contract` of a matrix and a row of `%x`
    After:  one `array.contract` of that matrix and `%x`

    What is the same for all items is computed once. Where items take different steps or sides, all
    run together under a mask. Ops whose shapes differ by item run in a loop over the batch. An
    `array.vmap` stays if it holds a derivative; `differentiate` comes back to it.
    """

    name = "batch"

    def has_work(self, function: FuncOp) -> bool:
        return needs.BATCHED.offender(function) is not None

    def run(self, function: FuncOp) -> None:
        builder, block = StepBuilder(function), function.body.block
        ops = list(host_ops(block))
        has_gradients = any(isinstance(op, array.VjpOp) for op in ops)
        for op in reversed(ops):  # so the inner ones come first
            if isinstance(op, array.VmapOp) and not any(map(is_transform, host_ops(op.block()))):
                builder.location = op.location
                with builder.before(op):
                    stacks = _stacks(builder, op, has_gradients)
                for result, stack in zip(op.results, stacks):
                    result.replace_all_uses_with(stack.ssa)
                assert op.parent is not None
                op.parent.erase_op(op)
        remove_idle_control(block)
        set_sizes(function, builder.sizes)
