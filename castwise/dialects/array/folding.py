"""Pointwise ops whose result is already at hand. The builder and `canonicalize` both ask here."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from castwise.dialects.array.base import constant_of, literal
from castwise.dialects.elementwise import COMPARISONS, OPS
from castwise.ir import dtypes
from castwise.ir.attributes import Literal
from castwise.ir.dtypes import BOOL, DType, Number
from castwise.ir.types import type_of

_CANCELLING = (*COMPARISONS, "subtract", "bitwise_xor", "logical_xor")
"""Of an integer and itself, these give the same for every value."""


def fold_cast(value: SSAValue, dtype: DType) -> SSAValue | Literal | None:
    source = type_of(value)
    if source.dtype == dtype and not source.weak:
        return value
    if (number := constant_of(value)) is None:
        return None
    return literal(number if source.weak else np.array(number, source.dtype), dtype)


def fold_bitcast(value: SSAValue, dtype: DType) -> SSAValue | Literal | None:
    source = type_of(value)
    if source.dtype == dtype:
        return value
    if (number := constant_of(value)) is None:
        return None
    bits = np.array(number, source.dtype).view(dtype)
    # A literal cannot hold the payload of a NaN.
    return None if dtypes.is_float(dtype) and np.isnan(bits) else literal(bits, dtype)


def fold_elementwise(
    name: str, operands: Sequence[SSAValue], result: DType
) -> SSAValue | Literal | None:
    """For operands that need no conversion and no broadcast."""
    numbers, dtype = [constant_of(value) for value in operands], type_of(operands[0]).dtype
    same_sides = len(operands) == 2 and operands[0] is operands[1]
    if same_sides and name in _CANCELLING and not dtypes.is_inexact(dtype):
        # Rusticl finds such a zero too, and then takes `0 / x` to be 0 even where x is 0.
        numbers = [0, 0]
    if None not in numbers:
        arrays = [np.array(number, type_of(v).dtype) for number, v in zip(numbers, operands)]
        return literal(OPS[name].evaluate(arrays, result), result)
    if name == "where":
        decided = operands[1] is operands[2] or numbers[0] is not None
        return operands[1 if numbers[0] else 2] if decided else None
    if len(operands) != 2 or dtypes.is_complex(dtype):
        return None
    return _with_one_constant(name, operands, numbers, dtype)


def _with_one_constant(
    name: str, operands: Sequence[SSAValue], numbers: Sequence[Number | None], dtype: DType
) -> SSAValue | Literal | None:
    for kept, number in zip(operands, reversed(numbers)):
        if number is None:
            continue
        if dtype == BOOL and name in ("bitwise_and", "bitwise_or"):
            return kept if number == (name == "bitwise_and") else Literal(number)
        neutral = "0" if dtypes.is_integer(dtype) else "-0.0"  # adding 0.0 would change -0.0
        if (name == "multiply" and number == 1) or (name == "add" and repr(number) == neutral):
            return kept
    return None
