"""Between the host's values and the form that legalization gave them on the device."""

from __future__ import annotations

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from castwise.dialects.promotion import check_fits
from castwise.errors import PrecisionWarning, RangeError
from castwise.ir import dtypes
from castwise.ir.dtypes import F32, F64, I64, DType
from castwise.ir.types import Tensor

_ROUNDS_TO_ZERO = 2.0**-150


class Storage(NamedTuple):
    dtype: DType
    """The dtype that the user sees."""
    floats: int = 0
    """How many float32 stand for each float64: 1 if demoted, 2 if emulated, 0 if it is kept."""
    carried: bool = False
    """The pairs carry a value whose type is float32, so one beyond its range is infinite."""

    @staticmethod
    def between(host: Tensor, stored: Tensor, carried: bool = False) -> Storage:
        if (
            not dtypes.is_double(host.dtype)
            or dtypes.is_double(stored.dtype)
            or stored.dtype == I64
        ):
            return Storage(host.dtype)
        split = dtypes.is_complex(host.dtype) and not dtypes.is_complex(stored.dtype)
        return Storage(host.dtype, 1 + len(stored.shape) - len(host.shape) - split, carried)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize // (2 if self.floats == 1 else 1)

    def encode(self, values: NDArray[Any], name: str) -> NDArray[Any]:
        """A contiguous array with the bytes that the device holds."""
        values = np.asarray(values, self.dtype, order="C")
        if not values.flags.aligned:
            values = values.copy()
        if not self.floats:
            return values
        exact = values.reshape(-1).view(F64)
        if not values.ndim:
            exact = np.array([_above_zero(part, name) for part in exact.tolist()])
        with np.errstate(all="ignore"):
            high = exact.astype(F32)
            infinite = np.isinf(high)
            if not values.ndim:
                largest = abs(exact) == np.finfo(F64).max
                high[largest] = np.copysign(np.finfo(F32).max, exact[largest])
                exact, infinite = np.where(largest, high, exact), infinite & ~largest
            if not self.carried and (lost := exact[infinite & np.isfinite(exact)]).size:
                raise RangeError(
                    f"{name} holds {lost[0]:g}, but float64 has only float32's range here; "
                    "scale it, or use a device that has double"
                )
            if self.floats == 1:
                return high
            low = np.where(np.isfinite(high), exact - high, 0).astype(F32)
            # Where `low` rounds to half an ulp, arithmetic would choose the other `high`.
            total = high + low
            moved = np.isfinite(total) & (total != high)
            low[moved] -= total[moved] - high[moved]
            high[moved] = total[moved]
        return np.stack([high, low], axis=-1)

    def decode(self, data: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        """The values in the contiguous `data`, without a copy if they are stored as they are."""
        flat = data.reshape(-1)
        if self.floats:
            parts = flat.view(F32).reshape(-1, self.floats)
            flat = parts[:, 0].astype(F64)
            if self.floats == 2:  # adding a zero would lose the sign of -0.0
                np.add(flat, parts[:, 1], out=flat, where=np.isfinite(flat) & (flat != 0))
        return flat.view(self.dtype).reshape(shape)


def _above_zero(number: float, name: str) -> float:
    """A lone number is often a floor, as in `maximum(x, tiny)`, and must not become zero."""
    if not 0 < abs(number) <= _ROUNDS_TO_ZERO:
        return number
    warnings.warn(dtypes.too_small(f"{name} =", number), PrecisionWarning, stacklevel=1)
    return math.copysign(dtypes.SMALLEST_NORMAL, number)


def convert_scalar(value: Any, dtype: DType) -> NDArray[Any]:
    """A Python or NumPy number as `dtype`, refusing an int that does not fit, as NumPy does."""
    check_fits(value, dtype)
    return dtypes.cast(dtypes.as_number(value, dtype), dtype)
