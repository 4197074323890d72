"""Casts between pairs and the other real dtypes."""

from __future__ import annotations

import numpy as np

from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, F32, I32, DType
from castwise.passes.legalize_f64.arithmetic import trunc
from castwise.passes.legalize_f64.pair import Pair
from castwise.rewriting.builder import Value, fn


def to_pair(value: Value) -> Pair:
    if not dtypes.is_integer(value.dtype) or value.dtype.itemsize < 4:
        return Pair(value.astype(F32))
    # Pieces of at most 24 bits convert exactly. The first keeps the sign.
    top, *lower = range(8 * value.dtype.itemsize - 24, -24, -24)
    total = Pair((value >> top).astype(I32).astype(F32) * 2.0**top)
    for start in lower:
        shift = max(start, 0)
        piece = (value >> shift) & (2 ** (start + 24 - shift) - 1)
        total = total + piece.astype(I32).astype(F32) * 2.0**shift
    return total


def from_pair(x: Pair, dtype: DType) -> Value:
    if dtype in (BOOL, F32) or x.is_single:
        return x.high.astype(dtype)
    if dtypes.is_float(dtype):
        return _rounded_to_odd(x).astype(dtype)
    return _to_integer(trunc(x), dtype)


def _rounded_to_odd(x: Pair) -> Value:
    """A float32 whose last bit says that more followed, so that rounding it again is harmless."""
    bits = x.high.bitcast(I32)
    towards_zero = bits - (abs(x).low < 0).astype(I32)
    return (towards_zero | (x.low != 0).astype(I32)).bitcast(F32)


def _to_integer(whole: Pair, dtype: DType) -> Value:
    saturated = whole.high.astype(dtype)
    if dtype.itemsize < 4:
        return saturated
    limits = np.iinfo(dtype)
    bottom, top = whole.like(float(limits.min)), whole.like(float(limits.max + 1))
    # A high word that rounded up to `top` has saturated, and so lost one.
    rest = whole.low.astype(dtypes.signed(dtype)).astype(dtype)
    rest = rest + (whole.high == top.high).astype(dtype)
    return saturated + fn.where((bottom < whole) & (whole < top), rest, 0)
