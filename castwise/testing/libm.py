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

_GAUSSIAN_SIDES = {"erfc": 1, "erfcx": -1, "ndtr": -1.5, "log_ndtr": 1.5}
"""The sign of the operands for which SciPy takes `exp` of a square, and how much that weighs."""
_GIVING_UP = ("erfc", "expit", "ndtr", "log_ndtr", "gamma")
"""These may be zero where they would leave the normal numbers."""
_EXP_REACH = np.log(np.finfo(np.float64).max)


def including_scipys(name: str, result: Interval, x: Interval, rounding: Rounding) -> Interval:
    """Adds what SciPy's formulas lose in float64, which is also where it computes float32."""
    if rounding.largest < np.finfo(np.float64).max or not rounding.numpy:
        return result
    tiny = float(np.finfo(np.float64).smallest_normal)
    if name in _GAUSSIAN_SIDES:  # exp(-x * x) times a quotient magnifies the square's rounding
        side = _GAUSSIAN_SIDES[name]
        reach = np.clip(x.high if side > 0 else -x.low, 0, 28 * abs(side)) * abs(side)
        result = rounding.off_by(result, np.nan_to_num(reach**2 * rounding.unit * result.largest))
    if name in _GIVING_UP:
        return result.including(0.0, 0.0, (result.low < tiny) & (result.high > -tiny))
    if name == "psi":  # left of zero it rounds the distance from the pole on the right
        error = np.where(x.low < 0, 2 * rounding.unit * result.largest**2, 0)
        return rounding.off_by(result, np.minimum(error, 0.4 * result.largest))
    if name in ("i1", "i1e"):  # half of the least number is rounded up
        result = rounding.off_by(result, np.where(x.largest < tiny, rounding.smallest, 0))
    if name in ("i0", "i1"):  # they overflow when `exp` does
        result = result.including(-np.inf, -np.inf, (x.low < -_EXP_REACH) & (name == "i1"))
        return result.including(
            np.inf, np.inf, (x.largest if name == "i0" else x.high) > _EXP_REACH
        )
    if name == "gammaln":  # near zero it takes the logarithm of 1 / x
        return result.including(np.inf, np.inf, (x.low < tiny) & (x.high > -tiny))
    return result
