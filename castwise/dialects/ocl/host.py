"""What the host sees: kernels, buffers and launches."""

from __future__ import annotations

import re
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import (
    IsolatedFromAbove,
)

from castwise.dialects.ocl.base import C_NAMES, DEFINES_NAMES, is_pointer
from castwise.ir.attributes import (
    FlagAttr,
    IndexAttr,
    IndicesAttr,
    IntegerAttr,
    IntegersAttr,
    TensorType,
    TextAttr,
)
from castwise.ir.op import Op
from castwise.ir.traits import allocates, reads, writes
from castwise.ir.types import Tensor, type_of


@irdl_op_definition
class KernelOp(Op):
    """A `__kernel` function. After its region's arguments it takes `sizes` integers n0, n1, ...

    `writes` lists the pointers that are not const, and `wide` makes every index a `long`.
    `subgroup` asks Intel's drivers for sub-groups of that size.
    """

    name = "ocl.kernel"
    symbol = prop_def(TextAttr)
    group = prop_def(IntegerAttr)
    sizes = opt_prop_def(IntegerAttr, IntegerAttr(0))
    writes = opt_prop_def(IntegersAttr, IntegersAttr(()))
    wide = opt_prop_def(FlagAttr, FlagAttr(False))
    contract = opt_prop_def(FlagAttr, FlagAttr(False))
    subgroup = opt_prop_def(IntegerAttr, IntegerAttr(0))
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), DEFINES_NAMES)

    LEAD: ClassVar[str] = "symbol"

    @property
    def parameters(self) -> list[Tensor]:
        return [type_of(argument) for argument in self.block().args]

    def check(self) -> None:
        valid = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*_k[0-9]+", self.symbol.data)
        self.expect(valid, "needs a name of letters, digits and underscores that ends like _k0")
        self.expect(
            self.group.data > 0 and self.sizes.data < 1024, "needs a group size, and few sizes"
        )
        self.expect_region(0, self.parameters)
        for tensor in self.parameters:
            plain = is_pointer(tensor) or tensor == Tensor(tensor.dtype)
            self.expect(plain and tensor.dtype in C_NAMES, f"cannot take {tensor}")


@irdl_op_definition
class BufferOp(Op):
    """A buffer that the host allocates."""

    name = "ocl.buffer"
    buffer = result_def(TensorType)
    traits = traits_def(allocates("buffer"))


@irdl_op_definition
class LaunchOp(Op):
    """Enqueues a kernel on `items` work-items, rounded up to whole work-groups.

    A by-value parameter takes the element of its operand that `picks` gives at its position.
    """

    name = "ocl.launch"
    arguments = var_operand_def(TensorType)
    kernel = prop_def(TextAttr)
    items = prop_def(IndexAttr)
    sizes = opt_prop_def(IndicesAttr, IndicesAttr(()))
    picks = opt_prop_def(IntegersAttr, IntegersAttr(()))
    strategy = opt_prop_def(TextAttr, TextAttr(""))
    why = opt_prop_def(TextAttr, TextAttr(""))
    traits = traits_def(reads("arguments"), writes("arguments"))

    LEAD: ClassVar[str] = "kernel"

    def callee(self) -> KernelOp:
        module = self.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        kernels = (op for op in module.ops if isinstance(op, KernelOp))
        found = next((op for op in kernels if op.symbol.data == self.kernel.data), None)
        self.expect(found, f"names no kernel: {self.kernel.data!r}")
        assert found is not None
        return found

    def check(self) -> None:
        kernel = self.callee()
        matches = [t.dtype.itemsize for t in self.inputs] == [
            t.dtype.itemsize for t in kernel.parameters
        ]
        self.expect(
            matches and len(self.sizes.data) == kernel.sizes.data, "does not match its kernel"
        )
        self.expect(len(self.picks.data) in (0, len(self.inputs)), "needs a pick for each operand")
