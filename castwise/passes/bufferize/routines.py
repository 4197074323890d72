"""Puts off the work that a routine does not need, so that it fuses with what follows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import Block, SSAValue

from castwise.dialects import array
from castwise.ir.interfaces import Alias, Control, Routine
from castwise.ir.op import Op, ops_of
from castwise.rewriting.graphs import closure


def defer_past_routines(block: Block) -> None:
    waiting: dict[Op, None] = {}
    for op in list(ops_of(block)):
        if isinstance(op, Control):
            waiting = {}
            for region in op.regions:
                defer_past_routines(region.block)
        elif isinstance(op, Routine):
            early = _before(op, waiting)
            waiting = {each: None for each in waiting if each not in early}
            block.insert_ops_after([block.detach_op(each) for each in waiting], op)
        else:
            waiting[op] = None


def _before(routine: Routine, waiting: dict[Op, None]) -> set[Op]:
    """What it needs, what reads an array that is overwritten by then, and the reductions.

    After it, a reduction of something that it needs would keep all of that in memory.
    """

    def needs(op: Op) -> Sequence[Op]:
        makers = [value.owner for value in op.operands]
        bases = op.overwritten if isinstance(op, Routine) else ()
        bases = [op.base] if isinstance(op, array.UpdateOp) else bases
        readers = [reader for base in bases for reader in _readers(_unreshaped(base))]
        return [each for each in (*makers, *readers) if isinstance(each, Op) and each in waiting]

    folds = (op for op in waiting if isinstance(op, array.FoldOp) and not op.running.data)
    return closure([routine, *folds], needs)


def _unreshaped(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, array.ReshapeOp):
        value = op.source
    return value


def _readers(value: SSAValue) -> Iterator[Op]:
    for use in value.uses:
        if isinstance(op := use.operation, Op):
            yield op
            yield from _readers(op.results[0]) if isinstance(op, Alias) else ()
