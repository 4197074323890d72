"""What the `ocl` ops share: C's types and names, and the base of the ops inside a kernel."""

from __future__ import annotations

import re
from typing import ClassVar

from xdsl.traits import (
    MemoryAllocEffect,
)

from castwise.dialects.kernel import is_register
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import DType
from castwise.ir.op import Op
from castwise.ir.types import Tensor

C_NAMES = {
    dtypes.named(name): spelling
    for name, spelling in zip(
        ("i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "f32", "f64"),
        "char uchar short ushort int uint long ulong half float double".split(),  # noqa: SIM905
    )
}
VARIABLE = re.compile(r"[ijn][0-9]+|gid|lid")
"""Index variables have names that no keyword, built-in or value of the printer's can have."""

DEFINES_NAMES = MemoryAllocEffect()
"""Index variables and kernels are used by name, so only an effect keeps them from `dce`."""


def pointer_to(dtype: DType) -> Tensor:
    return Tensor(dtype, (extents.symbol("any"),))


def is_pointer(tensor: Tensor) -> bool:
    return tensor == pointer_to(tensor.dtype)


class DeviceOp(Op):
    """An op inside an `ocl.kernel`."""

    POINTERS: ClassVar[tuple[int, ...]] = ()
    """The positions of the operands that are pointers."""
    GIVES_POINTER: ClassVar[bool] = False

    def verify_(self) -> None:
        for tensor in self.types:
            legal = tensor.dtype in C_NAMES and (is_register(tensor) or self.GIVES_POINTER)
            self.expect(legal, f"cannot give {tensor}: OpenCL C has no such type")
        pointers = tuple(k for k, tensor in enumerate(self.inputs) if not is_register(tensor))
        self.expect(
            pointers == self.POINTERS, "has a pointer where a value belongs, or the reverse"
        )
        super().verify_()
