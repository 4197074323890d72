"""How far the arithmetic of each float type may move a result."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from castwise.ir import dtypes
from castwise.ir.dtypes import F16, F32, F64, DType
from castwise.testing.intervals import Interval

NEAREST = 0.5 + 2**-7
"""Half an ulp, and a little for rounding twice on the way and for the working dtype's own error."""


@dataclass(frozen=True)
class Rounding:
    """A float format. The default has no error, and stands in for integers too."""

    digits: int = 0
    smallest: float = 0.0
    """The least ulp."""
    largest: float = np.inf
    flushed_below: float = 0.0
    """A number below this may be read or written as zero."""
    emulated: bool = False
    """Even a result that the format can hold may be missed."""
    fast: bool = False
    """`fast_math` allows less accurate functions."""
    numpy: bool = False
    """The result may be NumPy's or SciPy's, which in places is less accurate than a device's."""

    @staticmethod
    def of(
        dtype: DType, float64: str = "native", fast: bool = False, numpy: bool = False
    ) -> Rounding:
        """`float64` says what the device makes of it: `native`, `demote` or `emulate`."""
        if not dtypes.is_inexact(dtype):
            return Rounding()
        real = dtypes.real_of(dtype)
        if real == F64 and float64 == "demote":
            return Rounding.of(F32, fast=fast, numpy=numpy)
        if real == F64 and float64 == "emulate":
            # Half an ulp of 43 digits is the promised 2**-44. The low word underflows first.
            single = Rounding.of(F32, numpy=numpy)
            floor = 8 * single.flushed_below
            return dataclasses.replace(single, digits=43, smallest=floor, emulated=True)
        info = dtypes.finfo(real)
        # OpenCL makes float32 subnormals optional, and bfloat16 is computed in float32.
        flushed = 0.0 if real in (F16, F64) else float(info.smallest_normal)
        digits, smallest, largest = info.nmant + 1, float(info.smallest_subnormal), float(info.max)
        if real == F64 and np.finfo(np.longdouble).nmant < digits:
            # Where long double is only double, the exact value is as uncertain as the result.
            return Rounding(digits - 2, smallest * 4, largest, emulated=True, numpy=numpy)
        return Rounding(digits, smallest, largest, flushed, fast=fast, numpy=numpy)

    def without_limits(self) -> Rounding:
        """The same digits, with neither overflow nor underflow."""
        return Rounding(self.digits, emulated=self.emulated, fast=self.fast)

    @property
    def unit(self) -> float:
        """The largest relative error of one rounding."""
        return 2 * NEAREST * 2.0**-self.digits if self.digits else 0.0

    @property
    def underflow(self) -> float:
        """The largest absolute error of one rounding near zero."""
        return max(self.flushed_below, self.smallest)

    def ulp(self, values: Any) -> Any:
        values = np.asarray(values)
        if not self.digits:
            return np.zeros_like(values)
        step = np.ldexp(values.dtype.type(1), np.frexp(values)[1] - self.digits)
        return np.where(np.isfinite(values) & (values != 0), np.maximum(step, self.smallest), 0)

    def function_ulps(self, single: float) -> float:
        """The limit for a function that OpenCL allows `single` ulps in float32."""
        if self.digits < 24:
            return 4 if single >= 16 else 2
        if self.fast and self.digits == 24:
            return 8192  # that of OpenCL's `half_` functions
        return max(single, 8) if self.emulated else single

    def flush(self, x: Interval) -> Interval:
        if not (self.flushed_below and x.is_float):
            return x
        x = x.including(0.0, 0.0, (x.low > 0) & (x.low < self.flushed_below))
        return x.including(-0.0, -0.0, (x.high < 0) & (x.high > -self.flushed_below))

    def settle(self, x: Interval) -> Interval:
        """Adds zero where a value may underflow, and infinity where it may overflow."""
        if not self.digits:
            return x
        x = x.including(np.inf, np.inf, x.high > self.largest)
        return self.flush(x.including(-np.inf, -np.inf, x.low < -self.largest))

    def store(self, x: Interval) -> Interval:
        """Rounded to the nearest value of this format or of any wider one, or not at all."""
        if not self.digits:
            return x

        def outward(end: Any, sign: int) -> Any:
            step = self.ulp(end)
            # No rounding passes a number that the format holds.
            beyond = np.ceil(sign * end / step) * step
            moved = sign * np.minimum(beyond, sign * end + NEAREST * step)
            return np.where(step > 0, moved, end)

        return self.settle(x._replace(low=outward(x.low, -1), high=outward(x.high, 1)))

    def round(self, x: Interval) -> Interval:
        """The result of a correctly rounded op."""
        return self.within(x, NEAREST) if self.emulated else self.store(x)

    def within(self, x: Interval, ulps: float) -> Interval:
        """The result of a function that is accurate to `ulps`, and never has the wrong sign."""

        def error(end: Any) -> Any:
            # Just inside the interval there may be a power of two, beyond which an ulp is doubled.
            return ulps * self.ulp(abs(end) + 2 * ulps * self.ulp(end) * x.varies)

        low, high = x.low - error(x.low), x.high + error(x.high)
        low = np.where(np.signbit(x.low), low, np.maximum(low, 0))
        high = np.where(np.signbit(x.high) & (high >= 0), -0.0, high)
        return self.settle(x._replace(low=low, high=high))

    def off_by(self, x: Interval, error: Any) -> Interval:
        """A result with this absolute error. An error that is NaN is unbounded."""
        error = np.where(np.isnan(error), np.inf, error)
        return self.settle(x.including(x.low - error, x.high + error, error > 0))
