"""Unsigned integers that are in the same order as the numbers that they stand for."""

from __future__ import annotations

from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, U8, DType
from castwise.rewriting.builder import Value, fn


def _sign(dtype: DType) -> int:
    return 1 << 8 * dtype.itemsize - 1


def _fraction(dtype: DType) -> int:
    """The mask of a float's fraction, which is also how many NaNs have each sign."""
    return (1 << int(dtypes.finfo(dtype).nmant)) - 1


def _ones_if_top(bits: Value) -> Value:
    """All ones where the top bit is set."""
    signed = bits.bitcast(dtypes.signed(bits.dtype))
    return (signed >> 8 * bits.dtype.itemsize - 1).bitcast(bits.dtype)


def key_of(x: Value) -> Value:
    """It keeps every bit. Negative NaNs would come first, and wrap round to the end instead."""
    if x.dtype == BOOL:
        return x.astype(U8)
    bits = x.bitcast(dtypes.unsigned(x.dtype))
    if dtypes.is_integer(x.dtype):
        return bits if x.dtype == bits.dtype else bits ^ _sign(x.dtype)
    return (bits ^ (_ones_if_top(bits) | _sign(x.dtype))) - _fraction(x.dtype)


def number_of(key: Value, dtype: DType) -> Value:
    """Undoes `key_of`."""
    if dtype == BOOL:
        return key.astype(BOOL)
    if dtypes.is_integer(dtype):
        return key if dtype == key.dtype else (key ^ _sign(dtype)).bitcast(dtype)
    bits = key + _fraction(dtype)
    return (bits ^ (~_ones_if_top(bits) | _sign(dtype))).bitcast(dtype)


def tied_key_of(x: Value) -> Value:
    """The same for both zeros, and for all NaNs."""
    if not dtypes.is_float(x.dtype):
        return key_of(x)
    bits, sign = x.bitcast(dtypes.unsigned(x.dtype)), _sign(x.dtype)
    size, negative = bits & (sign - 1), _ones_if_top(bits)
    is_nan = size > sign - 1 - _fraction(x.dtype)
    return fn.where(is_nan, 2 * sign - 1, ((size ^ negative) - negative) ^ sign)
