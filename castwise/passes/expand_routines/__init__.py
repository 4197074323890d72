"""`expand-routines`: writes the launches of each op that cannot be computed element by element."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.func import FuncOp

from castwise.dialects import array, function, kernel
from castwise.ir.interfaces import Routine, host_ops
from castwise.passes.expand_routines import (
    columns,
    draws,
    fourier,
    nonzero,
    panels,
    producers,
    put,
    sorts,
    sparse,
)
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting import needs
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import blaming, remove_dead_code

EXPANSIONS: dict[type[Routine], Callable[[Writer, Any], None]] = {
    array.NonzeroOp: nonzero.expand,
    array.ButterfliesOp: fourier.expand,
    array.ColumnsOp: columns.expand,
    array.PanelOp: panels.expand,
    array.DrawOp: draws.expand,
    array.PutOp: put.expand,
    array.SparseProductOp: sparse.expand,
    array.SortOp: sorts.expand,
}
"""Each takes a writer, which has the op's operands and results, and the op."""


@dataclass(frozen=True)
class ExpandRoutines(TargetedPass):
    """Replaces each `kernel.routine` by launches that suit the target and the sizes.

    An operand that was stored only for the routine is computed inside its kernels instead.

    Before: a launch that stores indices, and a `kernel.routine` of an `array.put` that reads them
    After:  one launch, which computes each index and stores there
    """

    name = "expand-routines"
    level = "kernel"

    def has_work(self, func: FuncOp) -> bool:
        return needs.LAUNCHES.offender(func) is not None

    def run(self, func: FuncOp) -> None:
        sizes, block = function.sizes_of(func), func.body.block
        for op in [op for op in host_ops(block) if isinstance(op, kernel.RoutineOp)]:
            writer, routine, operands = Writer(func, sizes, op), op.routine, list(op.sources)
            routine.expect(type(routine) in EXPANSIONS, "has no expansion")
            if not all(sizes.is_empty(tensor.shape) for tensor in routine.types):
                with blaming(op):
                    EXPANSIONS[type(routine)](writer, routine)
            assert op.parent is not None
            op.parent.insert_ops_before(writer.detached(), op)
            op.parent.erase_op(op)
            producers.drop_unread(operands)
        remove_dead_code(block)
        function.set_sizes(func, sizes)
