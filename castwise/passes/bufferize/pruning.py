"""Takes from loops and branches the values that they do not change, or that nothing uses."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.interfaces import Control, host_ops
from castwise.ir.op import Op, indices_of, ops_of, yielded


def bypass_unchanged(block: Block) -> None:
    for op in ops_of(block):
        for region in op.regions if isinstance(op, Control) else ():
            bypass_unchanged(region.block)
        if isinstance(op, array.BranchOp):
            for result, one, other in zip(op.results, yielded(op.block(0)), yielded(op.block(1))):
                if one is other:
                    result.replace_all_uses_with(one)
        elif isinstance(op, array.LoopOp):
            carried = zip(op.initial, op.block().args, yielded(op.block()), op.results)
            for initial, argument, after, result in carried:
                if after in (initial, argument):
                    argument.replace_all_uses_with(initial)
                    result.replace_all_uses_with(initial)


def prune(block: Block) -> None:
    """Unlike `dce`, it sees that a carried value which only feeds itself is dead."""
    ops = list(host_ops(block))
    binds = {op.defines[0][0]: op for op in ops if isinstance(op, array.BindOp)}
    pending: list[Operation | SSAValue] = [op for op in ops if isinstance(op, array.CheckOp)]
    pending += yielded(block)
    live: set[Operation | SSAValue] = set()
    while pending:
        if (each := pending.pop()) not in live:
            live.add(each)
            pending += _behind(each, binds) if isinstance(each, Op) else _giving(each)
    _sweep(block, live)


def _giving(value: Operation | SSAValue) -> Iterator[Operation | SSAValue]:
    assert isinstance(value, OpResult | BlockArgument)
    op = value.owner if isinstance(value, OpResult) else value.block.parent_op()
    if isinstance(op, Op):
        yield op
    if isinstance(op, Control):
        yield from (yielded(region.block)[value.index] for region in op.regions)
    if isinstance(op, array.LoopOp):
        yield from (op.initial[value.index], op.results[value.index])


def _behind(op: Op, binds: dict[str, array.BindOp]) -> Iterator[Operation | SSAValue]:
    if isinstance(op, array.LoopOp):
        yield from op.results[: op.guarded.data]
    else:
        yield from op.operands
    if isinstance(parent := op.parent_op(), Control):
        yield parent
    names = extents.names(*indices_of(op), *(n for tensor in op.types for n in tensor.shape))
    yield from (binds[name] for name in names if name in binds)


def _sweep(block: Block, live: set[Operation | SSAValue]) -> None:
    """Backwards, so that the users of a value go before it."""
    for op in reversed(list(ops_of(block))):
        if op not in live:
            block.erase_op(op)
        elif isinstance(op, Control):
            kept = [number for number, result in enumerate(op.results) if result in live]
            for region in op.regions:
                end = region.block.last_op
                assert end is not None
                end.operands = [end.operands[number] for number in kept]
                _sweep(region.block, live)
            if len(kept) < len(op.results):
                _keep_only(op, kept, block)


def _keep_only(op: Control, kept: list[int], block: Block) -> None:
    operands = [op.operands[k] for k in kept] if isinstance(op, array.LoopOp) else op.operands
    bodies = [region.detach_block(0) for region in op.regions]
    for body in bodies:
        for argument in [each for each in body.args if each.index not in kept]:
            body.erase_arg(argument)
    new = op.make(operands, [op.types[k] for k in kept], op.settings, bodies, op.location)
    block.insert_op_before(new, op)
    for number, result in zip(kept, new.results):
        op.results[number].replace_all_uses_with(result)
    block.erase_op(op)
