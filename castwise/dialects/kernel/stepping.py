"""What a kernel needs in order to run a loop or a branch that data controls."""

from __future__ import annotations

from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
)
from xdsl.traits import (
    MemoryAllocEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    RecursiveMemoryEffect,
)

from castwise.ir.attributes import BoundsAttr, FlagAttr, TensorType
from castwise.ir.dtypes import BOOL, I32, I64
from castwise.ir.op import Op
from castwise.ir.types import Tensor


@irdl_op_definition
class WhileOp(Op):
    """Runs its body if `enters` is true, and again for as long as the body yields true."""

    name = "kernel.while"
    enters = operand_def(TensorType)
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())

    def check(self) -> None:
        self.expect(self.inputs == [Tensor(BOOL)], "takes a bool")
        self.expect_region(0, [], self.inputs)


@irdl_op_definition
class LetOp(Op):
    """Names an integer, which lies in the range of `over`, for the index expressions after it."""

    name = "kernel.let"
    source = operand_def(TensorType)
    over = prop_def(BoundsAttr)

    traits = traits_def(MemoryAllocEffect())  # it is used by name, which `dce` would not see
    LEAD: ClassVar[str] = "over"

    def check(self) -> None:
        self.expect(len(self.over.data) == 1, "defines one name")
        self.expect(self.inputs[0] in (Tensor(I32), Tensor(I64)), "takes a scalar i32 or i64")


@irdl_op_definition
class ExitOp(Op):
    """Ends this point of the launch."""

    name = "kernel.exit"

    traits = traits_def(MemoryWriteEffect())


@irdl_op_definition
class BarrierOp(Op):
    """Waits for the work-group, all of which must reach it, and makes its stores visible to it.

    With `local`, that holds only for the stores to a `kernel.local`. One that `pins` keeps the
    driver from putting off the loads before it, which are issued early on purpose.
    """

    name = "kernel.barrier"
    local = opt_prop_def(FlagAttr, FlagAttr(False))
    pins = opt_prop_def(FlagAttr, FlagAttr(False))

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
