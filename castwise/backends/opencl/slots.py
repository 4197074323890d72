"""Numbers a function's buffers for its manifest."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Attribute, Block, SSAValue

from castwise.dialects import kernel, ocl
from castwise.ir.interfaces import host_ops
from castwise.ir.op import ops_of


def _successions(block: Block) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Pairs of a temporary of `block` and an earlier one of its type that is no longer needed."""
    ops = list(ops_of(block))
    own = {
        op.buffer
        for op in ops
        if isinstance(op, ocl.BufferOp)
        and all(isinstance(use.operation, ocl.LaunchOp) for use in op.buffer.uses)
    }
    used = [
        list(dict.fromkeys(value for each in op.walk() for value in each.operands if value in own))
        for op in ops
    ]
    last_use = {value: position for position, values in enumerate(used) for value in values}
    free: dict[Attribute, list[SSAValue]] = {}
    for position, values in enumerate(used):
        for value in values:
            if value in own and free.get(value.type):
                yield value, free[value.type].pop()
        own.difference_update(values)
        for value in values:
            if last_use[value] == position:
                free.setdefault(value.type, []).append(value)


def slots_of(body: Block) -> dict[SSAValue, int]:
    """The arguments come first. A loop holds its buffers throughout, so its temporaries share."""
    ops = list(host_ops(body))
    loops = (op for op in ops if isinstance(op, kernel.StepsOp))
    earlier = dict(pair for loop in loops for pair in _successions(loop.block()))
    made = [op.buffer for op in ops if isinstance(op, ocl.BufferOp) and op.buffer not in earlier]
    slots: dict[SSAValue, int] = {value: slot for slot, value in enumerate([*body.args, *made])}
    for value, other in earlier.items():
        slots[value] = slots[other]
    return slots
