"""MLIR's types as dtypes and shapes, and its constants as NumPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from castwise.errors import IRError
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, DType

_DTYPES = {
    **{f"{sign}i{bits}": f"i{bits}" for sign in ("", "s") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{name: name for name in ("f16", "bf16", "f32", "f64")},
    **{"i1": "bool", "index": "i64", "complex<f32>": "c64", "complex<f64>": "c128"},
}
"""A signless integer is held as a signed one. Each op that reads it as unsigned casts it."""


def is_tensor(declared: Attribute) -> bool:
    return isinstance(declared, builtin.TensorType)


def dtype_of(declared: Attribute) -> DType:
    """Of a scalar, or of a ranked tensor's elements."""
    if isinstance(declared, builtin.TensorType):
        if not isinstance(declared.encoding, builtin.NoneAttr):
            raise IRError(f"cannot convert {declared}: a tensor with an encoding is not dense")
        element = declared.element_type
    else:
        element = declared
    if (name := _DTYPES.get(str(element))) is None:
        raise IRError(
            f"cannot convert the type {declared}: castwise takes scalars and ranked tensors of "
            "i1, i8, i16, i32, i64, index, f16, bf16, f32 and f64"
        )
    return dtypes.named(name)


def dimensions_of(declared: Attribute) -> tuple[int | None, ...]:
    """With None for each `?`. A scalar has none, like a tensor of rank 0."""
    shape = declared.get_shape() if isinstance(declared, builtin.TensorType) else ()
    return tuple(None if extent < 0 else extent for extent in shape)


def array_of(constant: Attribute) -> NDArray[Any]:
    if isinstance(constant, builtin.IntegerAttr | builtin.FloatAttr):
        dtype = dtype_of(constant.type)
        return dtypes.cast(np.array(constant.value.data), dtype)
    if not isinstance(constant, builtin.DenseIntOrFPElementsAttr):
        raise IRError(f"cannot convert the constant {constant}; write it as dense<...>")
    dtype, shape = dtype_of(constant.type), constant.get_shape()
    if dtype != BOOL:
        return np.frombuffer(constant.data.data, dtype).reshape(shape)
    flags = np.frombuffer(constant.data.data, np.uint8)
    if not np.isin(flags, (0, 1, 255)).all():  # MLIR packs eight to a byte, and xDSL one
        raise IRError("cannot convert i1 elements in hexadecimal; write them as true and false")
    return flags.astype(BOOL).reshape(shape)
