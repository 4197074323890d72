"""Finds the code behind an operand of a routine, so that the operand need not go through memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.traits import MemoryEffectKind

from castwise.dialects import array, kernel
from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import flatten, unflatten
from castwise.ir.op import Op
from castwise.ir.traits import affected
from castwise.rewriting.graphs import closure
from castwise.rewriting.spelling import is_one_instruction

_FUNCTION_WORK = 12
_SHARED_WORK = 12
"""Up to this, an element may be computed once for each of several users."""
_MOST_VARIABLES = 5


class Producer(NamedTuple):
    """The ops that give one element of a buffer, in terms of the variables of their launch."""

    ops: list[Op]
    store: kernel.StoreOp
    over: Bounds
    """From the slowest to the fastest in the buffer."""
    wide: bool

    @property
    def buffers(self) -> set[SSAValue]:
        return {op.buffer for op in self.ops if isinstance(op, kernel.LoadOp)}

    @property
    def work(self) -> int:
        """About how many instructions an element takes."""
        return sum(map(_work, self.ops))

    def variables(self, at: Index, shape: Shape, position: Shape) -> dict[str, Index]:
        """For an element of a value of `shape`, whose element d0, d1, ... lies at `at`."""
        long = [axis for axis, extent in enumerate(shape) if extent != 1]
        names, axes = [name for name, _ in self.over], extents.axis_symbols(len(shape))
        by_axis = dict(zip(names, (axes[axis] for axis in long)))
        same = [n for _, n in self.over] == [shape[axis] for axis in long]
        if same and extents.substitute(self.store.at.data, by_axis) == at:
            return dict(zip(names, (position[axis] for axis in long)))
        flat = extents.at_position(at, position)
        return dict(zip(names, unflatten(flat, [n for _, n in self.over])))


def _work(op: Op) -> int:
    if isinstance(op, array.ElementwiseOp):
        return 1 if is_one_instruction(op.row.name, op.inputs[-1].dtype) else _FUNCTION_WORK
    return 0 if isinstance(op, array.ConstantOp) else 1 + _FUNCTION_WORK * len(op.regions)


def _in_memory_order(store: kernel.StoreOp, over: Bounds, at: Index, shape: Shape) -> Bounds | None:
    """The variables, if together they fill the buffer, or go along the axes of its value."""
    long = [axis for axis, extent in enumerate(shape) if extent != 1]
    for order in itertools.permutations(over) if len(over) <= _MOST_VARIABLES else [over]:
        position, lengths = [extents.symbol(name) for name, _ in order], [n for _, n in order]
        if lengths == [shape[axis] for axis in long]:
            along = {f"d{axis}": index for axis, index in zip(long, position)}
            if store.at.data == extents.substitute(at, along):
                return tuple(order)
        dense = at == flatten(extents.axis_symbols(len(shape)), shape)
        whole = extents.product(lengths) == extents.product(shape)
        if dense and whole and store.at.data == flatten(position, lengths):
            return tuple(order)
    return None


def _overwritten(first: Operation, last: Operation) -> set[SSAValue]:
    """By these two ops of one block, and by those between them."""
    found: set[SSAValue] = set()
    op: Operation | None = first
    while op is not None and op is not last.next_op:
        found |= affected(op, MemoryEffectKind.WRITE)
        found.update(each.source for each in op.walk() if isinstance(each, kernel.MoveOp))
        op = op.next_op
    return found


def producer_of(
    routine: kernel.RoutineOp, buffer: SSAValue, at: Index, shape: Shape
) -> Producer | None:
    """None unless one launch of the same block fills the buffer, and only routines read it."""
    users = {use.operation for use in buffer.uses}
    stores = [op for op in users if not isinstance(op, kernel.RoutineOp)]
    if len(stores) != 1 or not isinstance(store := stores[0], kernel.StoreOp) or store.when.data:
        return None
    if any(buffer in op.targets for op in users if isinstance(op, kernel.RoutineOp)):
        return None
    over: Bounds = ()
    launch = store.parent_op()
    while isinstance(launch, kernel.LoopOp):
        over, launch = launch.over.data + over, launch.parent_op()
    if not isinstance(launch, kernel.LaunchOp) or launch.group.data:
        return None
    needed = closure([store.value], lambda value: getattr(value.owner, "operands", ()))
    owners = {value.owner for value in needed if not kernel.is_buffer(value)}
    ops = [op for op in launch.walk() if op in owners and isinstance(op, Op)]
    if len(ops) < len(owners) or any(op.regions and type(op) is not array.RepeatOp for op in ops):
        return None
    order = _in_memory_order(store, launch.over.data + over, at, shape)
    if order is None or launch.parent is not routine.parent:
        return None
    found = Producer(ops, store, order, launch.wide.data)
    if len(users) > 2 and (found.work > _SHARED_WORK or len(found.buffers) > 1):
        return None
    return found if found.buffers.isdisjoint(_overwritten(launch, routine)) else None


def drop_unread(buffers: Iterable[SSAValue]) -> None:
    """Removes the stores to those that nothing reads any more."""
    for buffer in dict.fromkeys(buffers):
        users = [use.operation for use in buffer.uses]
        if all(isinstance(op, kernel.StoreOp) for op in users):
            for store in users:
                assert store.parent is not None
                store.parent.erase_op(store)
