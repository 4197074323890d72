"""Inline PTX, for GPUs with matrix units. An op means what its namesake in `kernel` does."""

from __future__ import annotations

from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, NoMemoryEffect, Pure

from castwise.dialects.kernel.units import COPY_BYTES, unit_shape
from castwise.dialects.ocl.base import DeviceOp
from castwise.dialects.ocl.statements import is_local
from castwise.ir.attributes import (
    ConditionsAttr,
    FlagAttr,
    IndexAttr,
    IntegerAttr,
    TensorType,
    TextAttr,
)
from castwise.ir.dtypes import F32, U32
from castwise.ir.traits import reads, writes
from castwise.ir.types import Tensor


@irdl_op_definition
class CopyOp(DeviceOp):
    """`cp.async` of this many `bytes`, which are zeros unless the conditions hold."""

    name = "ocl.copy"
    source = operand_def(TensorType)
    target = operand_def(TensorType)
    at = prop_def(IndexAttr)
    to = prop_def(IndexAttr)
    bytes = prop_def(IntegerAttr)
    when = opt_prop_def(ConditionsAttr, ConditionsAttr(()))
    traits = traits_def(reads("source"), writes("target"))

    POINTERS: ClassVar[tuple[int, ...]] = (0, 1)

    def check(self) -> None:
        inwards = is_local(self.target) and not is_local(self.source)
        self.expect(inwards and self.bytes.data in COPY_BYTES, "moves 4, 8 or 16 bytes to a local")


@irdl_op_definition
class AwaitOp(DeviceOp):
    """`cp.async.commit_group`, and then `cp.async.wait_group`."""

    name = "ocl.await"
    pending = prop_def(IntegerAttr)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    LEAD: ClassVar[str] = "pending"


@irdl_op_definition
class FragmentsOp(DeviceOp):
    """`ldmatrix` of four blocks."""

    name = "ocl.fragments"
    pointer = operand_def(TensorType)
    at = prop_def(IndexAttr)
    transposed = opt_prop_def(FlagAttr, FlagAttr(False))
    result = result_def(TensorType)
    traits = traits_def(reads("pointer"))

    POINTERS: ClassVar[tuple[int, ...]] = (0,)

    def check(self) -> None:
        fits = is_local(self.pointer) and self.type == Tensor(U32, (4,))
        self.expect(fits, "reads u32[4] from a local")


@irdl_op_definition
class MultiplyOp(DeviceOp):
    """`mma.sync`, of the shape that its operands have."""

    name = "ocl.multiply"
    left = operand_def(TensorType)
    right = operand_def(TensorType)
    totals = operand_def(TensorType)
    format = prop_def(TextAttr)
    result = result_def(TensorType)
    traits = traits_def(NoMemoryEffect())

    LEAD: ClassVar[str] = "format"

    def check(self) -> None:
        unit_shape(self, self.format.data)


@irdl_op_definition
class BfloatOp(DeviceOp):
    """The bits of the bfloat16s nearest to two f32. A NaN keeps its sign."""

    name = "ocl.bfloat"
    source = operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    def check(self) -> None:
        valid = (self.inputs[0], self.type) == (Tensor(F32, (2,)), Tensor(U32))
        self.expect(valid, "converts f32[2] to u32")
