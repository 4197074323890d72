"""Where NumPy's and SciPy's real functions are less accurate than OpenCL's must be."""

from __future__ import annotations

import numpy as np

from castwise.testing.intervals import Interval
from castwise.testing.rounding import Rounding

_SINGLE, _DOUBLE = 24, 53
_EXPONENTIALS = ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")

NUMPY_ULPS: dict[tuple[str, int], float] = {
    # NumPy's SIMD loops for float32, Intel's SVML among them, promise under 4 ulps.
    **{(name, _SINGLE): 4 for name in ("cbrt", *_EXPONENTIALS)},
    # glibc lists 4 ulps, counted from the correctly rounded result.
    ("cbrt", _DOUBLE): 4.5,
}
"""By function and digits, the limits that exceed `real.ULPS`."""


def including_scipys(name: str, result: Interval, x: Interval, rounding: Rounding) -> Interval:
    """Adds what SciPy's formulas lose in float64, which is also where it computes float32."""
    if rounding.largest < np.finfo(np.float64).max or not rounding.numpy:
        return result
    tiny = float(np.finfo(np.float64).smallest_normal)
    if name == "erfc":  # exp(-x * x) times a quotient, so the square's rounding is magnified
        reach = np.clip(x.high, 0, 28)
        result = rounding.off_by(result, np.nan_to_num(reach**2 * rounding.unit * result.high))
    if name in ("erfc", "expit"):  # both give up where their `exp` leaves the normal numbers
        return result.including(0.0, 0.0, result.low < tiny)
    if name == "gammaln":  # near zero it takes the logarithm of 1 / x
        return result.including(np.inf, np.inf, (x.low < tiny) & (x.high > -tiny))
    return result
