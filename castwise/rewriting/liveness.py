"""Drops what loops and branches give in vain, and the binds whose names nothing uses.

A sweep for unused results finds neither: a carried value uses itself, and a name is no result.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from castwise.dialects.array import BindOp, BranchOp, CustomVjpOp, LoopOp, VmapOp
from castwise.ir import extents
from castwise.ir.interfaces import host_ops
from castwise.ir.op import Op, indices_of, yielded
from castwise.ir.traits import is_pure


def _forward_unchanged(op: LoopOp | BranchOp) -> None:
    """Users of a value that `op` only passes along take it from where it came."""
    for k, result in enumerate(op.results):
        given = [yielded(region.block)[k] for region in op.regions]
        if isinstance(op, BranchOp):
            if given[0] is given[1]:
                result.replace_all_uses_with(given[0])
        elif given[0] in (op.block().args[k], op.initial[k]):
            result.replace_all_uses_with(op.initial[k])
            op.block().args[k].replace_all_uses_with(op.initial[k])


def origins(value: SSAValue) -> Sequence[SSAValue]:
    """What `value` is computed from, or is a copy of. What decides a count or a branch is not."""
    assert isinstance(value, OpResult | BlockArgument)
    op = value.op if isinstance(value, OpResult) else value.block.parent_op()
    if isinstance(op, LoopOp):
        return op.operands[value.index], yielded(op.block())[value.index]
    if isinstance(op, BranchOp | VmapOp):
        return [yielded(region.block)[value.index] for region in op.regions]
    return value.op.operands if isinstance(value, OpResult) else ()


def names_in(op: Op) -> frozenset[str]:
    """The names in the fields and the result types of `op`."""
    return extents.names(*indices_of(op), *(n for tensor in op.types for n in tensor.shape))


def _needed(block: Block, ops: list[Op]) -> set[Operation | SSAValue]:
    binds = {op.defines[0][0]: op for op in ops if isinstance(op, BindOp)}
    pending: list[Operation | SSAValue] = [*yielded(block)]
    optional = LoopOp | BranchOp | BindOp | VmapOp | CustomVjpOp
    pending += [op for op in ops if not (is_pure(type(op)) or isinstance(op, optional))]
    found: set[Operation | SSAValue] = set()
    inside = set(ops)
    while pending:
        if (each := pending.pop()) in found:
            continue
        found.add(each)
        if isinstance(each, OpResult):
            if each.op in inside:
                pending += (each.op, *origins(each))
                pending += [each.op.block().args[each.index]] if isinstance(each.op, LoopOp) else ()
        elif isinstance(each, BlockArgument):
            loop = each.block.parent_op()
            pending += [loop.results[each.index]] if isinstance(loop, LoopOp) else ()
        elif isinstance(each, Op):
            if isinstance(each, LoopOp):
                pending += each.results[: each.guarded.data]
            else:
                pending += each.operands
            if isinstance(each, VmapOp | CustomVjpOp):
                pending += yielded(each.block())
            pending += [parent] if (parent := each.parent_op()) else ()
            pending += [binds[name] for name in names_in(each) & binds.keys()]
    return found


def _keep_only(op: LoopOp | BranchOp, kept: list[int]) -> None:
    blocks = [region.detach_block(0) for region in op.regions]
    for block in blocks:
        assert block.last_op is not None
        block.last_op.operands = [yielded(block)[k] for k in kept]
        for argument in [each for each in block.args if each.index not in kept]:
            block.erase_arg(argument, safe_erase=False)
    operands = [op.initial[k] for k in kept] if isinstance(op, LoopOp) else op.operands
    types = op.types
    made = op.make(operands, [types[k] for k in kept], op.settings, blocks, op.location)
    for k, result in zip(kept, made.results):
        op.results[k].replace_all_uses_with(result)
    assert op.parent is not None
    op.parent.insert_op_before(made, op)
    op.parent.erase_op(op, safe_erase=False)


def remove_idle_control(block: Block) -> None:
    """For a function's body or a region at `array` level. It removes all other dead code too."""
    ops = list(host_ops(block))
    giving = [op for op in reversed(ops) if isinstance(op, LoopOp | BranchOp)]
    for op in giving:
        _forward_unchanged(op)
    needed = _needed(block, ops)
    for each in reversed(ops):
        if each not in needed:
            assert each.parent is not None
            each.parent.erase_op(each, safe_erase=False)
    for op in giving:
        kept = [result.index for result in op.results if result in needed]
        if op in needed and len(kept) < len(op.results):
            _keep_only(op, kept)
