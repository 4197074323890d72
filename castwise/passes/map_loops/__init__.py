"""`map-loops`: decides where each loop and branch runs, and moves it there."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import kernel
from castwise.ir.interfaces import host_ops
from castwise.passes.map_loops.placing import Placer
from castwise.passes.map_loops.reordering import Reorderer
from castwise.passes.map_loops.stencils import StencilFinder
from castwise.passes.map_loops.widening import Widener
from castwise.rewriting.function_pass import TargetedPass


def _has_loops(func: FuncOp) -> bool:
    return any(isinstance(op, kernel.StepsOp) for op in host_ops(func.body.block))


@dataclass(frozen=True)
class MapLoops(TargetedPass):
    """Moves loops and branches from the host into kernels, wherever that is faster.

    Independent steps become the points of a launch. A loop that keeps the points of an axis apart
    runs at each of them. On a GPU, a recurrence in two dimensions runs by diagonals. A loop whose
    steps read only points nearby becomes a `kernel.stencil`. A loop of small steps runs in one
    work-item or work-group, in `kernel.rounds`. The host runs the rest.

    Before: `kernel.steps [t0 < n]` around a `kernel.launch [i0 < m]` that writes row `t0`
    After:  `kernel.launch [i0 < n, i1 < m]`
    """

    name = "map-loops"
    level = "kernel"

    def has_work(self, func: FuncOp) -> bool:
        ops = list(host_ops(func.body.block))
        done = any(isinstance(op, kernel.LaunchOp) and op.team.data for op in ops)
        return not done and any(isinstance(op, kernel.HostOp) for op in ops)

    def run(self, func: FuncOp) -> None:
        for step in (Widener, StencilFinder, Reorderer):
            if _has_loops(func):
                step(func).run()
        Placer(func).run()
