"""Tells a bound that has grown too wide to judge by from one that is wide for a good reason.

Intervals forget that two values share an error, so over a long iteration they can grow until they
hold every number. Ties, overflow and cancellation make wide intervals too, but ones that describe
what a correct evaluation may really give. So a function with a wide result is evaluated again, with
each tie decided as the exact values decide it and with no limit to the range. An interval that is
wide even then, and not small beside the numbers that it came from, says nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.dialects import array
from castwise.ir import dtypes
from castwise.ir.op import Op
from castwise.testing.intervals import Box, Enclosure, Interval, by_parts

_CANCELLED = 1 / 16
"""An error below this share of the largest number on the way may come from one cancellation."""

_JUMPS = (
    *("ceil", "floor", "rint", "trunc", "modf_whole", "modf_fraction", "frexp_mantissa"),
    *("floor_divide", "remainder", "fmod", "sign", "copysign", "heaviside", "arctan2", "spacing"),
)
_BRANCH_CUTS = (
    *("sqrt", "power", "log", "log2", "log10", "log1p"),
    *("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
)
_COMPLEX_CHOICES = ("maximum", "minimum", "fmax", "fmin", "clip")


def jumps(op: Op) -> bool:
    """Whether the least change in an operand can change the result by much."""
    dtype = op.type.dtype
    if not dtypes.is_inexact(dtype):
        return any(dtypes.is_inexact(tensor.dtype) for tensor in op.inputs)
    if isinstance(op, array.ElementwiseOp):
        in_the_plane = dtypes.is_complex(dtype) and op.row.name in _BRANCH_CUTS + _COMPLEX_CHOICES
        return in_the_plane or op.row.name in _JUMPS
    return isinstance(op, array.BitcastOp)


def largest_finite(values: Any) -> Any:
    sizes = abs(values) if values.dtype.kind in "fc" else np.zeros(0)
    return np.max(sizes, initial=0, where=np.isfinite(sizes))


def _half_width(x: Enclosure) -> Any:
    if isinstance(x, Box):
        return np.maximum(_half_width(x.real), _half_width(x.imag))
    return np.where(x.low < x.high, x.high / 2 - x.low / 2, 0)


def is_wide(x: Enclosure, scale: Any = 0) -> Any:
    """Where not even the first digit is known. `scale` is the largest number on the way to `x`."""
    if isinstance(x, Interval) and not x.is_float:
        return x.varies
    size = np.where(np.isfinite(x.exact), abs(x.exact), 0)
    return _half_width(x) > np.maximum(size, _CANCELLED * scale)


def scale_that_explains(x: Enclosure) -> Any:
    """A `scale` at which `x` is not wide, even with some more rounding."""
    return 2 * largest_finite(_half_width(x)) / _CANCELLED


def holds_every_real(x: Enclosure) -> Any:
    if isinstance(x, Interval) and x.exact.dtype == dtypes.I64:
        return (x.low == -(2**63)) & (x.high == 2**63 - 1)
    return isinstance(x, Interval) and (x.low == -np.inf) & (x.high == np.inf)


def varies(x: Enclosure) -> Any:
    return x.real.varies | x.imag.varies if isinstance(x, Box) else x.varies


def exact_unless(x: Enclosure, kept: Any) -> Enclosure:
    result: Enclosure = by_parts(lambda part: Interval.of(part.exact).union(part, kept), x)
    return result


def decided(x: Enclosure, scale: Any) -> Enclosure:
    """The exact value alone, except where the interval is too wide for that to be a tie."""
    return exact_unless(x, is_wide(x, scale))
