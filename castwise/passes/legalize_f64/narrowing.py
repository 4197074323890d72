"""What demoted and emulated float64 both lack: the range of a double, and its bits."""

from __future__ import annotations

import math

from xdsl.dialects.func import FuncOp

from castwise.dialects import array
from castwise.dialects.function import options_of, set_options, target_of
from castwise.errors import RangeError
from castwise.ir import dtypes
from castwise.ir.dtypes import F32, F64, I32, I64, SMALLEST_NORMAL, DType, Number
from castwise.ir.op import place_at
from castwise.ir.types import type_of
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.conversion import Conversion
from castwise.rewriting.rewriter import Rewriter, all_ops

_HIDDEN_BIT = 1 << 52
_INFINITY = 0x7FF << 52


class Narrowing(Conversion):
    """Replaces float64 by float32 parts, and brings its constants into their range."""

    def is_illegal(self, dtype: DType) -> bool:
        return dtype == F64

    def within_range(self, number: Number) -> float:
        """The constant, unless it would become zero, or is "the largest finite number"."""
        assert isinstance(number, float)
        rounded = abs(dtypes.as_number(number, F32))
        if number and rounded < SMALLEST_NORMAL:
            is_kept = rounded and target_of(self.function).subnormals
            return number if is_kept else self._raised(number)
        if rounded != math.inf or not math.isfinite(number):
            return number
        if abs(number) == dtypes.finfo(F64).max:
            return math.copysign(dtypes.finfo(F32).max, number)
        if options_of(self.function).carried:  # its type is float32, in which it is infinite
            return math.copysign(math.inf, number)
        raise RangeError(
            f"the constant {number:g} is too large: float64 has only float32's range here; "
            "scale it, write np.inf, or use a device that has double"
        )

    def _raised(self, number: float) -> float:
        place = (self.location and place_at(self.location)) or self.function.sym_name.data
        notes = options_of(self.function).raised.splitlines()
        notes.append(f"{number!r} at {place}")
        set_options(self.function, raised="\n".join(dict.fromkeys(notes)))
        return math.copysign(SMALLEST_NORMAL, number)


def _bits_of(x: Value) -> Value:
    # The mantissa's leading bit carries into the exponent field, and completes the bias.
    mantissa = fn.ldexp(abs(fn.frexp_mantissa(x)), 53).astype(I64)
    bits = fn.where(x == 0, 0, ((fn.frexp_exponent(x) + 1021).astype(I64) << 52) + mantissa)
    special = fn.where(fn.isnan(x), bits.like(_INFINITY | _HIDDEN_BIT >> 1), _INFINITY)
    return fn.where(fn.isfinite(x), bits, special) | (fn.signbit(x).astype(I64) << 63)


def _value_of(bits: Value) -> Value:
    mantissa = (bits & (_HIDDEN_BIT - 1) | _HIDDEN_BIT).astype(F64)
    size = fn.ldexp(mantissa, ((bits >> 52) & 0x7FF).astype(I32) - 1075)
    size = fn.where((bits & (2**63 - 1)) > _INFINITY, math.nan, size)
    return fn.where(bits < 0, -size, size)


class _BitcastExpander(Rewriter):
    def bitcast(self, value: Value, dtype: DType) -> Value:
        if value.dtype == dtype or F64 not in (value.dtype, dtype):
            return super().bitcast(value, dtype)
        return _value_of(value.astype(I64)) if dtype == F64 else _bits_of(value).astype(dtype)


def expand_bitcasts(function: FuncOp) -> None:
    """Computes the bits that a double of the same value would have, and the reverse."""
    bitcasts = (op for op in all_ops(function) if isinstance(op, array.BitcastOp))
    if any(F64 in (op.type.dtype, type_of(op.source).dtype) for op in bitcasts):
        _BitcastExpander(function).run()
