"""The questions that the standard asks about dtypes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from castwise.array_api.operands import default_float, dtype_of, is_scalar
from castwise.dialects import promotion
from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import THREAD
from castwise.frontend.tracing.scalars import scalar_type
from castwise.ir import dtypes
from castwise.ir.dtypes import DType
from castwise.ir.types import Tensor
from castwise.tracebacks import entry

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
_FAMILIES = ("b", "iu", "fc")
"""The standard promotes only within each."""


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


@entry
def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating dtype, or of the parts of a complex one."""
    dtype = dtype_of(type)
    if not dtypes.is_inexact(dtype):
        raise ArgumentError(f"finfo takes a floating dtype, not {dtype.name}; use iinfo")
    part = dtypes.real_of(dtype)
    info = dtypes.finfo(part)
    eps, largest, least = float(info.eps), float(info.max), float(info.smallest_normal)
    return FloatInfo(8 * part.itemsize, eps, largest, -largest, least, part)


@entry
def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = dtype_of(type)
    if not dtypes.is_integer(dtype):
        raise ArgumentError(f"iinfo takes an integer dtype, not {dtype.name}")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


@entry
def isdtype(dtype: Any, kind: Any) -> bool:
    """`kind` is a dtype, a name such as "real floating", or a tuple of those."""
    if isinstance(kind, tuple):
        return True in [isdtype(dtype, each) for each in kind]
    if not isinstance(dtype, np.dtype | type):
        raise DTypeError(f"isdtype takes a dtype, not a {type(dtype).__name__}")
    if not isinstance(kind, str):
        return bool(np.dtype(dtype) == dtype_of(kind))
    if kind not in _KINDS:
        raise ArgumentError(f"kind must be one of {', '.join(map(repr, _KINDS))}, not {kind!r}")
    given = np.dtype(dtype)
    return (dtypes.kind(given) if dtypes.is_supported(given) else given.kind) in _KINDS[kind]


@entry
def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether the standard's promotion leads from one to the other, which keeps the family."""
    source, target = dtype_of(from_), dtype_of(to)
    related = any(dtypes.kind(source) in each and dtypes.kind(target) in each for each in _FAMILIES)
    return related and bool(np.can_cast(source, target))


@entry
def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype in which arrays, dtypes and Python numbers meet."""
    if not arrays_and_dtypes:
        raise ArgumentError("result_type needs at least one array or dtype")
    types = [_type_of(each) for each in arrays_and_dtypes]
    floats = [each.dtype for each in types if not each.weak and dtypes.is_inexact(each.dtype)]
    if THREAD.trace is not None:
        mode = THREAD.trace.mode
    else:
        working = promotion.working_float(floats) if floats else default_float()
        mode = promotion.Mode("stable", working)
    return promotion.stabilize(promotion.common_rule(types).output, types, mode)


def _type_of(value: Any) -> Tensor:
    if not is_scalar(value):
        return Tensor(dtype_of(value))
    if THREAD.trace is not None:
        return primitives.type_of(value)
    return scalar_type(value, promotion.Mode("stable"))
