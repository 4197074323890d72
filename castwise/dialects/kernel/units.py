"""What NVIDIA's matrix units need: copies that run in the background, fragments, and products.

A warp is 32 consecutive work-items, all of which must reach an op on fragments together. In it,
work-item `4 * g + t` holds the words `t`, `t + 4`, ... of row `g` of each block of 8 rows.
"""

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
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, NoMemoryEffect

from castwise.dialects.kernel.nests import LocalOp, is_buffer
from castwise.ir.attributes import (
    ConditionsAttr,
    FlagAttr,
    IndexAttr,
    IntegerAttr,
    TensorType,
    TextAttr,
)
from castwise.ir.dtypes import F32, F64, U16, U32
from castwise.ir.op import Op
from castwise.ir.traits import reads, writes
from castwise.ir.types import Tensor, type_of

COPY_BYTES = (4, 8, 16)

_HALVES = Tensor(U32, (4,)), Tensor(U32, (2,)), Tensor(F32, (4,))
UNIT_SHAPES: dict[tuple[str, tuple[Tensor, ...]], tuple[int, int]] = {
    ("f16", _HALVES): (16, 16),
    ("bf16", _HALVES): (16, 16),
    ("f64", (Tensor(F64), Tensor(F64), Tensor(F64, (2,)))): (8, 4),
    ("f64", (Tensor(F64, (4,)), Tensor(F64, (2,)), Tensor(F64, (4,)))): (16, 8),
}
"""The rows and the depth of a product, by its format and its operands. All have 8 columns."""


def unit_shape(op: Op, format_: str) -> tuple[int, int]:
    key = format_, tuple(op.inputs)
    op.expect(key in UNIT_SHAPES and op.type == op.inputs[2], "has no such format or fragments")
    return UNIT_SHAPES[key]


@irdl_op_definition
class CopyOp(Op):
    """Starts to copy `count` elements from `at` in a buffer to `to` in a `kernel.local`.

    Unless the conditions hold, it reads nothing and writes zeros. Both places are multiples of
    `count`. The elements are sure to be there only after a `kernel.await`.
    """

    name = "kernel.copy"
    buffer = operand_def(TensorType)
    target = operand_def(TensorType)
    at = prop_def(IndexAttr)
    to = prop_def(IndexAttr)
    count = prop_def(IntegerAttr)
    when = opt_prop_def(ConditionsAttr, ConditionsAttr(()))
    traits = traits_def(reads("buffer"), writes("target"))

    def check(self) -> None:
        between = is_buffer(self.buffer) and isinstance(self.target.owner, LocalOp)
        self.expect(between, "copies from a buffer to a kernel.local")
        dtype = type_of(self.buffer).dtype
        self.expect(dtype == type_of(self.target).dtype, "cannot change the dtype")
        self.expect(dtype.itemsize * self.count.data in COPY_BYTES, "moves 4, 8 or 16 bytes")


@irdl_op_definition
class AwaitOp(Op):
    """Makes a batch of this work-item's new copies, and waits until only `pending` are left."""

    name = "kernel.await"
    pending = prop_def(IntegerAttr)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    LEAD: ClassVar[str] = "pending"


@irdl_op_definition
class FragmentsOp(Op):
    """A warp's fragments of four 8 x 8 blocks of 16-bit elements in a `kernel.local`.

    Work-item `8 * b + r` gives the place of row `r` of block `b`, which is a multiple of 8.
    """

    name = "kernel.fragments"
    buffer = operand_def(TensorType)
    at = prop_def(IndexAttr)
    transposed = opt_prop_def(FlagAttr, FlagAttr(False))
    result = result_def(TensorType)
    traits = traits_def(reads("buffer"))

    def check(self) -> None:
        local = isinstance(self.buffer.owner, LocalOp) and type_of(self.buffer).dtype == U16
        self.expect(local and self.type == Tensor(U32, (4,)), "reads u32[4] from a local of u16")


@irdl_op_definition
class MultiplyOp(Op):
    """A warp's `left @ right.T + totals`, in fragments. A `u32` holds two 16-bit elements.

    Each work-item holds the columns `2 * t` and `2 * t + 1` of its rows of the totals.
    """

    name = "kernel.multiply"
    left = operand_def(TensorType)
    right = operand_def(TensorType)
    totals = operand_def(TensorType)
    format = prop_def(TextAttr)
    result = result_def(TensorType)
    traits = traits_def(NoMemoryEffect())

    LEAD: ClassVar[str] = "format"

    def check(self) -> None:
        unit_shape(self, self.format.data)
