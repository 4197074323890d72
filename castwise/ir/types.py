"""The one value type of all three dialects: a dtype and a shape.

At `array` level that is a whole tensor. Inside a kernel it is a scalar, or a vector when it has one
constant extent.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.errors import IRError
from castwise.ir import dtypes
from castwise.ir.dtypes import C128, F64, I64, DType
from castwise.ir.extents import Shape

WEAK_DTYPES: dict[type, DType] = {int: I64, float: F64, complex: C128}


class Tensor(NamedTuple):
    dtype: DType
    shape: Shape = ()
    weak: bool = False
    """A Python number: it takes the precision of the arrays that it meets."""

    def __str__(self) -> str:
        text = "weak " * self.weak + dtypes.name_of(self.dtype)
        return f"{text}{list(self.shape)}" if self.shape else text


def type_of(value: SSAValue) -> Tensor:
    tensor = getattr(value._type, "data", None)
    if not isinstance(tensor, Tensor):
        raise IRError(f"expected a value of type !array.nd, not {value.type}")
    return tensor


def bytes_of(values: Iterable[SSAValue]) -> int:
    """Of one element of each."""
    return sum(type_of(value).dtype.itemsize for value in values)
