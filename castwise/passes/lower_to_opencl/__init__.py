"""`lower-to-opencl`: each launch becomes an `ocl.kernel`, and the function the host's part."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import function, kernel, ocl
from castwise.ir import extents
from castwise.ir.op import Op
from castwise.passes.lower_to_opencl.lowerer import KernelLowerer
from castwise.rewriting import needs
from castwise.rewriting.builder import Value
from castwise.rewriting.fingerprints import fingerprint
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import Rewriter


class _HostLowerer(Rewriter):
    def __init__(self, func: FuncOp) -> None:
        super().__init__(func)
        assert func.parent is not None
        self.module = func.parent
        self.sizes = function.sizes_of(func)
        self.earlier = {op.symbol.data for op in self.module.ops if isinstance(op, ocl.KernelOp)}
        self.kernels: dict[Hashable, ocl.KernelOp] = {}
        words = re.findall(r"[A-Za-z][A-Za-z0-9]*", func.sym_name.data)
        self.stem = "_".join(words)[:48] or "function"

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, kernel.AllocOp):
            return self.emit(ocl.BufferOp, (), op.types)
        assert isinstance(op, kernel.LaunchOp)
        number = len(self.kernels)
        while f"{self.stem}_k{number}" in self.earlier:
            number += 1
        lowerer = KernelLowerer(self.function, self.sizes, op)
        made = lowerer.lower(f"{self.stem}_k{number}")
        callee = self.kernels.setdefault(fingerprint(made), made)
        if callee is made:
            self.earlier.add(made.symbol.data)
            self.module.insert_op_before(made, self.function)
        picks = tuple(element or 0 for _, element in lowerer.memory.parameters)
        return self.emit(
            ocl.LaunchOp,
            [self.values[host] for host, _ in lowerer.memory.parameters],
            (),
            kernel=callee.symbol.data,
            items=extents.product(extent for _, extent in op.over.data),
            sizes=tuple(lowerer.variables.parameters),
            picks=picks if any(picks) else (),
            strategy=op.strategy.data,
            why=op.why.data,
        )


@dataclass(frozen=True)
class LowerToOpencl(TargetedPass):
    """Makes everything explicit that OpenCL C needs: ids, masks, local memory and barriers.

    Before: `kernel.launch [i < n] group 256`, with `array.less` of two `f32[4]`
    After:  an `ocl.kernel` with `ocl.operator "<"` that gives `i32[4]`, and an `ocl.launch` of it
    """

    name = "lower-to-opencl"
    level = "kernel"
    needs = (needs.SCHEDULED, needs.CLOSED_JOINS)

    def run(self, func: FuncOp) -> None:
        lowerer = _HostLowerer(func)
        lowerer.run()
        function.set_sizes(func, lowerer.sizes)
        function.set_level(func, "ocl")
