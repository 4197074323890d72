"""Takes costly work that is the same at every step out of its loop."""

from __future__ import annotations

from xdsl.ir import Block, Operation

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.interfaces import Fusible, Routine, host_ops
from castwise.ir.op import Op, ops_of
from castwise.ir.sizes import Sizes
from castwise.rewriting.liveness import names_in
from castwise.rewriting.spelling import is_one_instruction

_MOST_ELEMENTS = 2**24
"""More are computed again, since they may never have been in memory together."""


def hoist_invariants(block: Block, sizes: Sizes) -> None:
    for op in reversed(list(host_ops(block))):
        if isinstance(op, array.LoopOp):
            _hoist(op, sizes)


def _hoist(loop: array.LoopOp, sizes: Sizes) -> None:
    body, invariant = loop.block(), dict[Op, None]()
    for op in ops_of(body):
        inner = (v.owner for v in op.operands if body in (v.owner, v.owner.parent))
        if all(owner in invariant for owner in inner) and is_safe_anywhere(op, sizes):
            invariant[op] = None
    wanted: set[Operation | Block] = set()
    for op in reversed(invariant):
        if op in wanted or _is_worth_storing(op, sizes):
            wanted.update((op, *(value.owner for value in op.operands)))
    assert loop.parent is not None
    loop.parent.insert_ops_before([body.detach_op(op) for op in invariant if op in wanted], loop)


def is_safe_anywhere(op: Op, sizes: Sizes) -> bool:
    """A moving index may be in range only because the loop runs, or a check has passed."""
    if not isinstance(op, Fusible | array.FoldOp | Routine):
        return False
    if not names_in(op).isdisjoint(sizes.moving):
        return False
    needed = op.requirements(sizes) if isinstance(op, Fusible) else ()
    return all(sizes.ask(each.condition, unknown=False) for each in needed)


def _is_worth_storing(op: Op, sizes: Sizes) -> bool:
    if isinstance(op, array.ElementwiseOp):
        costly = not is_one_instruction(op.row.name, op.inputs[-1].dtype)
    else:
        costly = bool(op.regions) or isinstance(op, Routine)
    return costly and not sizes.exceeds(extents.product(op.type.shape), _MOST_ELEMENTS)
