"""`push-forward`: forward mode, as a tangent beside each value for each `array.jvp`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from castwise.dialects import array
from castwise.dialects.function import set_sizes
from castwise.ir.interfaces import host_ops
from castwise.ir.op import Op
from castwise.passes.push_forward.sweep import Sweep
from castwise.rewriting import needs
from castwise.rewriting.builder import Value
from castwise.rewriting.derivatives.paths import Path
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.liveness import remove_idle_control
from castwise.rewriting.renaming import Copier
from castwise.rewriting.steps import StepBuilder


def _earlier(op: Operation | None) -> Iterator[Op]:
    """The ops whose results `op` can see, from the latest back."""
    while isinstance(op, Op):
        previous = op
        while isinstance(before := previous.prev_op, Op):
            yield (previous := before)
        op = op.parent_op()


def _come_first(tangents: Sequence[SSAValue], path: Path) -> bool:
    if not path.ops:
        return True
    first = path.ops[0]
    unseen = {value for value in tangents if not isinstance(value.owner, array.ConstantOp)}
    for op in _earlier(first):
        if not unseen:
            break
        unseen.difference_update(op.results)
    block_of = (value.owner for value in unseen)
    return all(not isinstance(block, Operation) and block.is_ancestor(first) for block in block_of)


def _repeated(builder: StepBuilder, op: array.JvpOp, path: Path) -> list[SSAValue]:
    """Copies the path to just before `op`, where the tangents exist. It gives the new outputs.

    A Jacobian needs that: its function runs once, and its tangents differ by item of a batch.
    """
    active, copier = path.active(), Copier(builder, builder.fresh)
    with builder.before(op):
        for each in path.ops:
            if not active.isdisjoint(each.results):
                copier.copy(each)
    return [copier.value(value).ssa for value in (*op.outputs, *op.variables)]


def _expand(builder: StepBuilder, op: array.JvpOp) -> None:
    path = Path(_earlier(op), op.outputs, op.variables)
    if not path.is_ready:
        return
    outputs, variables = op.outputs, op.variables
    if not _come_first(op.seeds, path):
        values = _repeated(builder, op, path)
        outputs, variables = values[: len(outputs)], values[len(outputs) :]
        path = Path(_earlier(op), outputs, variables)
    sweep = Sweep(builder, path, dict(zip(variables, op.seeds)))
    sweep.run()
    builder.location = op.location
    with builder.before(op):
        for result, output in zip(op.results, outputs):
            tangent = sweep.tangent(output).astype(Value(builder, output).dtype)
            result.replace_all_uses_with(tangent.ssa)
    assert op.parent is not None
    op.parent.erase_op(op)


@dataclass(frozen=True)
class PushForward(FunctionPass):
    """Replaces each `array.jvp` by ops that compute a tangent beside each value on its way.

    Before: `%y = array.sin %x`, and `array.jvp %y, %x, %t`
    After:  `array.multiply` of `%t` and `array.cos %x`

    A loop carries its tangents along, and stores no step. An `array.jvp` stays if an `array.vjp`
    or an `array.vmap` lies on its way; `differentiate` comes back to it.
    """

    name = "push-forward"

    def has_work(self, function: FuncOp) -> bool:
        return needs.WRITTEN_TANGENTS.offender(function) is not None

    def run(self, function: FuncOp) -> None:
        builder, block = StepBuilder(function), function.body.block
        for op in [op for op in host_ops(block) if isinstance(op, array.JvpOp)]:
            _expand(builder, op)
        remove_idle_control(block)
        set_sizes(function, builder.sizes)
