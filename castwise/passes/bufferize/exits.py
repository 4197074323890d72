"""Runs what follows a `break` in any case, where that is harmless, and so spares a branch."""

from __future__ import annotations

from xdsl.ir import Block, SSAValue

from castwise.dialects import array
from castwise.ir.interfaces import Alias, Generator, Pointwise, host_ops
from castwise.ir.op import ops_of, yielded
from castwise.ir.sizes import Sizes
from castwise.passes.bufferize.hoisting import is_safe_anywhere
from castwise.rewriting.builder import Builder, Value, fn


def flatten_exits(block: Block, sizes: Sizes) -> None:
    for loop in list(host_ops(block)):
        if isinstance(loop, array.LoopOp) and loop.guarded.data:
            branch = yielded(loop.block())[0].owner
            if isinstance(branch, array.BranchOp) and branch.parent is loop.block():
                _flatten(loop, branch, sizes)


def _flatten(loop: array.LoopOp, branch: array.BranchOp, sizes: Sizes) -> None:
    """The arm that ends the loop runs once, so the other one is run in vain only once."""
    body, arms = loop.block(), [region.block for region in branch.regions]
    number = branch.results.index(yielded(body)[0])
    ends = [array.constant_of(yielded(arm)[number]) is False for arm in arms]
    if branch.flag is None or branch.when.data or True not in ends:
        return
    last = ends.index(True)
    kinds = [Generator if k == last else (Generator, Alias, Pointwise) for k in (0, 1)]
    for arm, kind in zip(arms, kinds):
        if not all(isinstance(op, kind) and is_safe_anywhere(op, sizes) for op in ops_of(arm)):
            return
    builder = Builder()
    builder.location = branch.location
    flag = Value(builder, branch.flag)
    for result, *given in zip(branch.results, *map(yielded, arms)):
        if _is_lost_at_the_end(result, loop):
            result.replace_all_uses_with(given[1 - last])
        else:
            one, other = (Value(builder, value) for value in given)
            chosen = fn.where(builder.broadcast(flag, one.shape), one, other)
            result.replace_all_uses_with(chosen.ssa)
    moved = [arm.detach_op(op) for arm in arms for op in list(ops_of(arm))]
    body.insert_ops_before([*moved, *builder.detached()], branch)
    body.erase_op(branch)


def _is_lost_at_the_end(value: SSAValue, loop: array.LoopOp) -> bool:
    """Whether only a next step could use it."""
    end = loop.block().last_op
    return all(
        use.operation is end and use.index and loop.results[use.index].first_use is None
        for use in value.uses
    )
