"""The sixteen dtypes, how they relate, and what a cast between two of them means."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from castwise.errors import DTypeError

DType: TypeAlias = np.dtype[Any]
Number: TypeAlias = bool | int | float | complex

BOOL: DType = np.dtype(bool)
I8, I16, I32, I64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
F16, F32, F64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
BF16: DType = np.dtype(ml_dtypes.bfloat16)
C32: DType = np.dtype(ml_dtypes.complex32)
C64, C128 = (np.dtype(f"c{size}") for size in (8, 16))

BY_NAME: dict[str, DType] = {
    "bool": BOOL,
    **{"i8": I8, "i16": I16, "i32": I32, "i64": I64},
    **{"u8": U8, "u16": U16, "u32": U32, "u64": U64},
    **{"f16": F16, "bf16": BF16, "f32": F32, "f64": F64},
    **{"c32": C32, "c64": C64, "c128": C128},
}
NAMES: dict[DType, str] = {dtype: name for name, dtype in BY_NAME.items()}

_REAL_OF = {C32: F16, C64: F32, C128: F64}
_COMPLEX_OF = {F16: C32, BF16: C64, F32: C64, F64: C128}
_WIDE = {F16: F32, BF16: F32, C32: C64}


def supported(spec: Any) -> DType:
    """The dtype that `spec` names, in native byte order, or an error that names it."""
    try:
        dtype: DType = np.dtype(spec)
    except TypeError as error:
        raise DTypeError(f"{spec!r} is not a dtype") from error
    name = NAMES.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if name is None:
        raise DTypeError(
            f"dtype {dtype} cannot be compiled; convert it to bool, an integer, "
            "a float of at most 64 bits or a complex of at most 128"
        )
    return BY_NAME[name]


def kind(dtype: DType) -> str:
    """One of `b`, `i`, `u`, `f` and `c`. NumPy's own kind for bfloat16 is `V`."""
    return NAMES[dtype].replace("bf", "f")[0]


def is_integer(dtype: DType) -> bool:
    return kind(dtype) in "iu"


def is_float(dtype: DType) -> bool:
    return dtype in _COMPLEX_OF


def is_complex(dtype: DType) -> bool:
    return dtype in _REAL_OF


def is_inexact(dtype: DType) -> bool:
    return is_float(dtype) or is_complex(dtype)


def is_double(dtype: DType) -> bool:
    return real_of(dtype) == F64


def real_of(dtype: DType) -> DType:
    """The dtype of a complex number's parts; any other dtype is its own."""
    return _REAL_OF.get(dtype, dtype)


def complex_of(dtype: DType) -> DType:
    return _COMPLEX_OF[real_of(dtype)]


def wide(dtype: DType) -> DType:
    """The dtype in which reductions over `dtype` accumulate."""
    return _WIDE.get(dtype, dtype)


def signed(dtype: DType) -> DType:
    """The signed integer as wide as `dtype`."""
    return np.dtype(f"i{dtype.itemsize}")


def unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def finfo(dtype: DType) -> Any:
    return ml_dtypes.finfo(real_of(dtype))


def cast(values: Any, dtype: DType) -> NDArray[Any]:
    """`astype`, except that float to integer saturates and NaN becomes 0 on every processor."""
    source = np.asarray(values)
    if source.dtype == dtype:
        return source
    if source.dtype in _WIDE:
        source = source.astype(_WIDE[source.dtype])
    if source.dtype.kind == "c" and kind(dtype) in "iuf":
        source = source.real
    with np.errstate(all="ignore"):
        if source.dtype.kind == "f" and is_integer(dtype):
            limits = np.iinfo(dtype)
            source = source.astype(F64)
            above = source >= float(limits.max)
            inside = np.where(above | np.isnan(source), 0, np.maximum(source, float(limits.min)))
            return np.where(above, dtype.type(limits.max), inside.astype(dtype))
        return source.astype(dtype)


def as_number(value: Any, dtype: DType) -> Number:
    """`value` rounded to `dtype`, as the Python number that holds it exactly."""
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        value = float(value)
    number: Number = cast(cast(value, dtype), wide(dtype)).item()
    return number
