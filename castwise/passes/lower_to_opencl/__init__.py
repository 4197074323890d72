"""`lower-to-opencl`: each launch becomes an `ocl.kernel`, and the function the host's part."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.rewriter import Rewriter

from castwise.dialects import function, kernel, ocl
from castwise.ir import extents
from castwise.ir.interfaces import host_ops
from castwise.ir.sizes import Sizes
from castwise.passes.lower_to_opencl.lowerer import KernelLowerer
from castwise.rewriting import needs
from castwise.rewriting.function_pass import LaunchPass


def _lower(launch: kernel.LaunchOp, func: FuncOp, sizes: Sizes, symbol: str) -> None:
    lowerer = KernelLowerer(func, sizes, launch)
    assert func.parent is not None
    func.parent.insert_op_before(lowerer.lower(symbol), func)
    picks = tuple(element or 0 for _, element in lowerer.memory.parameters)
    fields = {
        "kernel": symbol,
        "items": extents.product(extent for _, extent in launch.over.data),
        "sizes": tuple(lowerer.variables.parameters),
        "picks": picks if any(picks) else (),
        "strategy": launch.strategy.data,
        "why": launch.why.data,
    }
    buffers = [buffer for buffer, _ in lowerer.memory.parameters]
    Rewriter.replace_op(launch, ocl.LaunchOp.make(buffers, (), fields, (), launch.location))


@dataclass(frozen=True)
class LowerToOpencl(LaunchPass):
    """Makes everything explicit that OpenCL C needs: ids, masks, local memory and barriers.

    Before: `kernel.launch [i < n] group 256`, with `array.less` of two `f32[4]`
    After:  an `ocl.kernel` with `ocl.operator "<"` that gives `i32[4]`, and an `ocl.launch` of it
    """

    name = "lower-to-opencl"
    needs = (needs.SCHEDULED, needs.CLOSED_JOINS)

    def run_alone(self, func: FuncOp) -> None:
        sizes = function.sizes_of(func)
        launches = [op for op in host_ops(func.body.block) if isinstance(op, kernel.LaunchOp)]
        for number, launch in enumerate(launches):
            _lower(launch, func, sizes, f"launch_k{number}")
        function.set_sizes(func, sizes)
        self.finish(func)

    def finish(self, func: FuncOp) -> None:
        for op in [op for op in host_ops(func.body.block) if isinstance(op, kernel.AllocOp)]:
            Rewriter.replace_op(op, ocl.BufferOp.make((), op.types, {}, (), op.location))
        function.set_level(func, "ocl")
