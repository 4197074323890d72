"""`fuse`: turns whole-tensor ops into as few loop nests as memory traffic and the target allow."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import function
from castwise.passes.fuse.blocks import fuse_function
from castwise.rewriting import needs
from castwise.rewriting.function_pass import TargetedPass


@dataclass(frozen=True)
class Fuse(TargetedPass):
    """Turns `array` ops into `kernel.launch` loop nests over buffers.

    Views become index arithmetic. A value is stored only if it is a result, or if computing it
    where it is used would cost more than memory does; the launch's `why` then gives the reason.
    Loops and branches stay around the launches, and keep their values in buffers, which updates
    change in place.

    Before: `array.exp %x`, and an `array.fold` of it along axis 1
    After:  `kernel.launch [i0 < n]` around a `kernel.loop [j0 < m]` that loads, and applies `exp`
    """

    name = "fuse"
    needs = (
        needs.WRITTEN_GRADIENTS,
        needs.WRITTEN_TANGENTS,
        needs.BATCHED,
        needs.BOUND_SCALARS,
        needs.FOLDS,
        needs.PUTS,
        needs.BUFFERIZED,
    )

    def run(self, func: FuncOp) -> None:
        sizes = function.sizes_of(func)
        fuse_function(func, sizes)
        function.set_options(func, bufferized=False)
        function.set_sizes(func, sizes)
        function.set_level(func, "kernel")
