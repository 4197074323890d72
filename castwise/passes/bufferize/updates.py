"""Makes an update name only the elements that change, and a read of them take the new part."""

from __future__ import annotations

from xdsl.ir import Block, SSAValue

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.extents import Shape
from castwise.ir.index_maps import is_one_to_one
from castwise.ir.interfaces import host_ops
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of


def narrow_updates(block: Block, sizes: Sizes) -> None:
    ops = list(host_ops(block))
    for op in reversed(ops):
        while isinstance(op, array.UpdateOp) and _narrow(op, sizes):
            pass
    for op in ops:
        if isinstance(op, array.UpdateOp) and _is_part(op.part, op.base, op.at.data):
            op.result.replace_all_uses_with(op.base)
        elif isinstance(op, array.ViewOp):
            last = op.source.owner
            if isinstance(last, array.UpdateOp) and (op.at, op.type) == (last.at, last.inputs[1]):
                op.result.replace_all_uses_with(last.part)


def _is_part(part: SSAValue, whole: SSAValue, at: Shape) -> bool:
    """Whether `part` is what `whole` holds at `at`."""
    view, update = part.owner, whole.owner
    if isinstance(view, array.ViewOp) and (view.source, view.at.data) == (whole, at):
        return True
    return isinstance(update, array.UpdateOp) and (update.part, update.at.data) == (part, at)


def _narrow(op: array.UpdateOp, sizes: Sizes) -> bool:
    """`a[i] = (a[i] with [j] = v)` becomes `a[i, j] = v`, also if `a[i]` is reshaped between."""
    inner = op.part.owner
    reshaped = isinstance(inner, array.ReshapeOp)
    if isinstance(inner, array.ReshapeOp):
        inner = inner.source.owner
    if not isinstance(inner, array.UpdateOp):
        return False
    old, within = inner.base, inner.at.data
    if reshaped:
        there = old.owner
        if not isinstance(there, array.ReshapeOp) or sizes.moves(
            *there.source_shape, *there.type.shape
        ):
            return False
        old, within = there.source, there.source_of(within).position
    if type_of(old) != type_of(op.part) or not _is_part(old, op.base, op.at.data):
        return False
    at = tuple(extents.at_position(index, within) for index in op.at.data)
    if not is_one_to_one(at, type_of(inner.part).shape):
        return False
    op.operands[1] = inner.part
    op.set(at=at)
    return True
