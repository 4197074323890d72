"""The sixteen dtypes, how they relate, and what a cast between two of them means.

bfloat16 and complex32 come from ml_dtypes, whose import takes longer than a small compilation. So
they have no constants here: `is_bfloat16` and `is_complex32` test for them, and load nothing.
"""

import functools
import importlib
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from castwise.errors import DTypeError

DType: TypeAlias = np.dtype[Any]
Number: TypeAlias = bool | int | float | complex

BOOL: DType = np.dtype(bool)
I8, I16, I32, I64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
F16, F32, F64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
C64, C128 = (np.dtype(f"c{size}") for size in (8, 16))

SMALLEST_NORMAL = 2.0**-126
"""Of float32, and so of demoted and emulated float64."""

_NUMPY_TYPES: dict[str, DType] = {
    "bool": BOOL,
    **{"i8": I8, "i16": I16, "i32": I32, "i64": I64},
    **{"u8": U8, "u16": U16, "u32": U32, "u64": U64},
    **{"f16": F16, "f32": F32, "f64": F64, "c64": C64, "c128": C128},
}
_ML_TYPES = {"bf16": "bfloat16", "c32": "complex32"}
_BY_LONG_NAME = {dtype.name: name for name, dtype in _NUMPY_TYPES.items()} | {
    long: name for name, long in _ML_TYPES.items()
}

NUMPY_DTYPES = tuple(_NUMPY_TYPES.values())
"""Those that NumPy has by itself."""
NAMES = tuple("bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 c32 c64 c128".split())  # noqa: SIM905
"""How IR text writes each dtype."""

_REAL_OF = {"c32": F16, "c64": F32, "c128": F64}
_COMPLEX_OF = {"f16": "c32", "bf16": "c64", "f32": "c64", "f64": "c128"}
_WIDE = {"f16": F32, "bf16": F32, "c32": C64}


@functools.cache
def named(name: str) -> DType:
    """The dtype that IR text writes as `name`."""
    if name in _ML_TYPES:
        dtype: DType = np.dtype(getattr(importlib.import_module("ml_dtypes"), _ML_TYPES[name]))
        return dtype
    return _NUMPY_TYPES[name]


@functools.lru_cache(maxsize=256)
def name_of(dtype: DType) -> str:
    """How IR text writes `dtype`, or "" if it is none of the sixteen in native byte order."""
    name = _BY_LONG_NAME.get(dtype.name, "")
    return name if name and named(name) == dtype else ""


def short_name(spelling: str) -> str:
    """`f32` for `f32` or `float32`, and so on; or "" for any other text."""
    return spelling if spelling in NAMES else _BY_LONG_NAME.get(spelling, "")


def is_supported(dtype: DType) -> bool:
    return bool(name_of(dtype))


def supported(spec: Any) -> DType:
    """The dtype that `spec` names, in native byte order, or an error that names it."""
    if isinstance(spec, str) and spec in _BY_LONG_NAME:  # NumPy may not know the name yet
        return named(_BY_LONG_NAME[spec])
    try:
        dtype: DType = np.dtype(spec)
    except TypeError as error:
        raise DTypeError(f"{spec!r} is not a dtype") from error
    if not (name := name_of(dtype if dtype.isnative else dtype.newbyteorder("="))):
        raise DTypeError(
            f"dtype {dtype} cannot be compiled; convert it to bool, an integer, "
            "a float of at most 64 bits or a complex of at most 128"
        )
    return named(name)


@functools.cache
def kind(dtype: DType) -> str:
    """One of `b`, `i`, `u`, `f` and `c`. NumPy's own kind for bfloat16 is `V`."""
    return name_of(dtype).replace("bf", "f")[0]


def is_integer(dtype: DType) -> bool:
    return kind(dtype) in "iu"


def is_float(dtype: DType) -> bool:
    return name_of(dtype) in _COMPLEX_OF


def is_complex(dtype: DType) -> bool:
    return name_of(dtype) in _REAL_OF


def is_bfloat16(dtype: DType) -> bool:
    return name_of(dtype) == "bf16"


def is_complex32(dtype: DType) -> bool:
    return name_of(dtype) == "c32"


def is_half(dtype: DType) -> bool:
    """Whether it is float16 or bfloat16."""
    return name_of(dtype) in ("f16", "bf16")


def is_inexact(dtype: DType) -> bool:
    return is_float(dtype) or is_complex(dtype)


def is_double(dtype: DType) -> bool:
    return real_of(dtype) == F64


def real_of(dtype: DType) -> DType:
    """The dtype of a complex number's parts; any other dtype is its own."""
    return _REAL_OF.get(name_of(dtype), dtype)


def complex_of(dtype: DType) -> DType:
    return named(_COMPLEX_OF[name_of(real_of(dtype))])


def wide(dtype: DType) -> DType:
    """The dtype in which reductions over `dtype` accumulate."""
    return _WIDE.get(name_of(dtype), dtype)


def signed(dtype: DType) -> DType:
    """The signed integer as wide as `dtype`."""
    return np.dtype(f"i{dtype.itemsize}")


def unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def finfo(dtype: DType) -> Any:
    library = importlib.import_module("ml_dtypes") if is_bfloat16(dtype) else np
    return library.finfo(real_of(dtype))


def too_small(name: str, number: float) -> str:
    """The warning for a float64 number that is raised to `SMALLEST_NORMAL`."""
    return (
        f"{name} {number:g} is too small: float64 has only float32's range here, so it is taken "
        f"as {np.copysign(SMALLEST_NORMAL, number):.3g}; scale it, or use a device that has double"
    )


def cast(values: Any, dtype: DType) -> NDArray[Any]:
    """`astype`, except that float to integer saturates and NaN becomes 0 on every processor."""
    source = np.asarray(values)
    if source.dtype == dtype:
        return source
    source = source.astype(wide(source.dtype), copy=False)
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
    if type(value) is float and value == value:
        return _remembered_number(value, dtype, math.copysign(1, value))
    return (_remembered_number if type(value) in (int, bool) else _as_number)(value, dtype)


@functools.lru_cache(maxsize=1024, typed=True)
def _remembered_number(value: Any, dtype: DType, sign: float = 0) -> Number:
    """Every pass asks for each constant again. `sign` keeps -0.0 apart from 0.0."""
    return _as_number(value, dtype)


def _as_number(value: Any, dtype: DType) -> Number:
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        value = float(value)
    number: Number = cast(cast(value, dtype), wide(dtype)).item()
    return number
