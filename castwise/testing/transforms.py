"""The error bound of an FFT. It holds for each line as a whole, whatever the algorithm."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from castwise.dialects import array
from castwise.testing.intervals import Box, Enclosure, Interval
from castwise.testing.rounding import Rounding

_ROUNDINGS_A_STAGE = 8
"""Of the line's norm. That also covers rounded roots, and the three transforms of a convolution."""


def transformed(op: array.FftOp, x: Enclosure, length: int, rounding: Rounding) -> Enclosure:
    axis, scale = op.axis.data, length ** (-op.norm.data / 2)

    def total(values: Any) -> Any:
        return np.sum(values, axis, keepdims=True) * (1 + op.to_real)

    size = abs(x.exact) + x.radius
    own = _ROUNDINGS_A_STAGE * math.log2(2 * length) * rounding.unit
    error = total(x.radius) + own * np.sqrt(length * total(size * size))
    error = (error + 4 * length * rounding.underflow) * scale + rounding.underflow
    # An infinity, a NaN or an overflow on the way can leave anything in any place.
    lost = ~(4 * total(size) <= rounding.largest) | ~np.isfinite(error) | (total(x.nan) > 0)
    exact = op.transformed(x.exact, length)
    real, imag = (
        rounding.off_by(Interval.of(part), np.where(lost, 0, error)).unknown(lost)
        for part in (exact.real, exact.imag)
    )
    return real if op.to_real else Box(real, imag)
