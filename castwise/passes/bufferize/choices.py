"""Lets a loop carry the number of an array that it only chooses, as `return k, table` does."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Block, OpResult, SSAValue, Use
from xdsl.rewriter import Rewriter

from castwise.dialects import array
from castwise.ir.attributes import TensorType
from castwise.ir.dtypes import I32
from castwise.ir.interfaces import host_ops
from castwise.ir.op import yielded
from castwise.ir.types import Tensor
from castwise.rewriting.builder import Builder, Value, fn


def choose_afterwards(block: Block) -> None:
    """The steps then hold no work on whole arrays, which would decide where they run."""
    for loop in reversed(list(host_ops(block))):
        if isinstance(loop, array.LoopOp):
            for index, (first, last) in enumerate(zip(loop.inputs, loop.types)):
                if first.shape and first == last:
                    _choose(loop, index)


def _path(block: Block, index: int) -> Iterator[Use]:
    """The yield of that value, and those of the branches in `block` that only hand it on."""
    assert block.last_op is not None
    yield Use(block.last_op, index)
    value = yielded(block)[index]
    if _is_handed_on(value, block):
        assert isinstance(value, OpResult)
        for region in value.op.regions:
            yield from _path(region.block, value.index)


def _is_handed_on(value: SSAValue, block: Block | None) -> bool:
    owner = value.owner
    return isinstance(owner, array.BranchOp) and owner.parent is block and value.has_one_use()


def _choose(loop: array.LoopOp, index: int) -> None:
    carried, path = loop.block().args[index], list(_path(loop.block(), index))
    given = [(use, use.operation.operands[use.index]) for use in path]
    joined = [value for use, value in given if _is_handed_on(value, use.operation.parent)]
    ends = [(use, value) for use, value in given if value is not carried and value not in joined]
    only_passed = carried.uses.get_length() == len(given) - len(joined) - len(ends)
    if not joined or not only_passed or any(loop.is_ancestor(value.owner) for _, value in ends):
        return

    before, after = Builder(), Builder()
    before.location = after.location = loop.location
    choices = list(dict.fromkeys([loop.initial[index], *(value for _, value in ends)]))
    for use, value in [(Use(loop, index), choices[0]), *ends]:
        use.operation.operands[use.index] = before.constant(choices.index(value), I32).ssa
    users = list(loop.results[index].uses)
    for value in (carried, *joined, loop.results[index]):
        number = Rewriter.replace_value_with_new_type(value, TensorType.of(Tensor(I32)))
    chosen = Value(after, choices[0])
    for k, value in enumerate(choices[1:], 1):
        is_it = after.broadcast(Value(after, number) == k, chosen.shape)
        chosen = fn.where(is_it, Value(after, value), chosen)
    for use in users:
        use.operation.operands[use.index] = chosen.ssa
    assert loop.parent is not None
    loop.parent.insert_ops_before(before.detached(), loop)
    loop.parent.insert_ops_after(after.detached(), loop)
