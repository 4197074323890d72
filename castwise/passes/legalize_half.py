"""`legalize-half`: float16 and bfloat16 are computed in float32, and stored as their bits.

float32 has more than twice their digits, so rounding its +, -, *, / and sqrt again is harmless.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.dialects.array import CastOp
from castwise.dialects.function import options_of, target_of
from castwise.ir import dtypes
from castwise.ir.dtypes import F16, F32, F64, U16, U32, DType, Number, is_half
from castwise.ir.op import Op
from castwise.ir.types import type_of
from castwise.rewriting import needs
from castwise.rewriting.builder import Operand, Value, fn
from castwise.rewriting.conversion import Conversion, Parts, uses_dtype, without_dtype
from castwise.rewriting.formulas import Formula, floats, integers
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import Rewriter
from castwise.rewriting.spelling import spelling_of

_EXACT = frozenset(
    """
    absolute ceil clip conjugate fabs floor fmax fmin fmod frexp_mantissa heaviside maximum minimum
    modf_fraction modf_whole negative positive rint sign trunc where
    """.split()  # noqa: SIM905
)
"""On operands of a narrow format, these give a number of that format without rounding."""

_ON_BITS: dict[str, Formula] = {
    "absolute": floats.absolute,
    "fabs": floats.absolute,
    "negative": floats.negative,
    "copysign": floats.copysign,
    "signbit": floats.signbit,
    "nextafter": floats.nextafter,
    "spacing": floats.spacing,
}
"""These depend on the format, or on the sign of a NaN, which a conversion need not keep."""


def _round_to_odd(x: Value) -> Value:
    """`x` as float32, with the last bit set if any was lost, so that it can be rounded again."""
    near = x.astype(F32)
    bits, back = near.bitcast(U32), near.astype(x.dtype)
    size = abs if x.dtype == F64 else integers.magnitude
    towards_zero = fn.where(size(back) > size(x), bits - 1, bits)
    return fn.where(back == x, bits, towards_zero | 1).bitcast(F32)


class _Widener(Rewriter):
    """Leaves narrow values only in moves, bitcasts, casts with float32, and native arithmetic."""

    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.native = target_of(function).half
        self.fast_math = options_of(function).fast_math
        self.wide: ChainMap[SSAValue, Value] = ChainMap()
        """The float32 that a narrow value was made from, where that can stand in for it."""

    def copy_region(self, op: Op, number: int) -> Block:
        outer = self.wide
        self.wide = outer.new_child()  # what a region computes cannot be used after it
        block = super().copy_region(op, number)
        self.wide = outer
        return block

    def _widen(self, value: Value) -> Value:
        if not is_half(value.dtype):
            return value
        return self.wide[value.ssa] if value.ssa in self.wide else super().cast(value, F32)

    def cast(self, value: Value, dtype: DType, why: str = "") -> Value:
        if value.dtype == dtype or value.constant is not None:
            return super().cast(value, dtype, why)
        value = self._widen(value)
        if is_half(dtype) and value.dtype != F32:
            # An integer that float32 must round is infinite in float16.
            rounds = value.dtype == F64 or (dtypes.is_bfloat16(dtype) and value.dtype.itemsize >= 4)
            value = _round_to_odd(value) if rounds else super().cast(value, F32)
        elif (
            isinstance(op := value.ssa.owner, CastOp)
            and type_of(op.source).dtype == dtype
            and is_half(dtype)
        ):
            return Value(self, op.source)
        return super().cast(value, dtype, why)

    def apply(self, name: str, *operands: Operand) -> Value:
        values = self.coerce(name, operands)
        dtype = values[name == "where"].dtype
        if not is_half(dtype) or all(value.constant is not None for value in values):
            return super().apply(name, *values)
        if self.native and dtype == F16 and spelling_of(name, F16):
            return super().apply(name, *values)
        if name in _ON_BITS or name == "where":
            result = _ON_BITS[name](*values) if name in _ON_BITS else super().apply(name, *values)
            if name in _EXACT and any(value.ssa in self.wide for value in values):
                self.wide[result.ssa] = super().apply(name, *map(self._widen, values))
            return result
        if dtype == F16 and name in ("maximum", "minimum"):
            values.reverse()  # of two zeros, NumPy's float16 loops give the first
        wide = super().apply(name.replace("float_power", "power"), *map(self._widen, values))
        if dtypes.is_bfloat16(dtype) and name == "sign":  # ml_dtypes keeps the sign of a zero
            wide = fn.copysign(wide, self._widen(values[0]))
        if wide.dtype != F32:
            return wide
        result = super().cast(wide, dtype)
        if (name in _EXACT or self.fast_math) and result.constant is None:
            # A cast of its own, so that an explicit `astype` of the same float32 still rounds.
            result = super().cast(wide, dtype, "half")
            self.wide[result.ssa] = wide
        return result


def _encode_bf16(x: Value) -> Value:
    bits = x.bitcast(U32)
    nearest_even = bits + 0x7FFF + ((bits >> 16) & 1)
    return (fn.where(x == x, nearest_even, bits | 0x400000) >> 16).astype(U16)


class _Storer(Conversion):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.native = target_of(function).half
        self.encode_bf16 = fn.encode_bf16 if target_of(function).matrix_units else _encode_bf16

    def is_illegal(self, dtype: DType) -> bool:
        return dtypes.is_bfloat16(dtype) if self.native else is_half(dtype)

    def part_types(self, dtype: DType) -> Sequence[DType]:
        return [U16]

    def split(self, number: Number, dtype: DType) -> Sequence[Number]:
        return [int(dtypes.cast(number, dtype).view(np.uint16))]

    def convert(self, value: Parts, source: DType, result: DType) -> Parts:
        (x,) = value
        if source == F32:
            return [fn.encode_f16(x) if result == F16 else self.encode_bf16(x)]
        return [fn.decode_f16(x) if source == F16 else (x.astype(U32) << 16).bitcast(F32)]

    def reinterpret(self, value: Parts, source: DType, result: DType) -> Parts:
        return [value[0].bitcast(U16 if self.is_illegal(result) else result)]


@dataclass(frozen=True)
class LegalizeHalf(TargetedPass):
    """Computes float16 and bfloat16 in float32, rounding after each op, and stores them as u16.

    A target with half keeps float16, and its own add, subtract, multiply, compare and select.

    Before: `array.sqrt %x : f16`
    After:  `array.encode_f16` of `array.sqrt` of `array.decode_f16 %x`, with `%x : u16`
    """

    name = "legalize-half"
    needs = (without_dtype("legalize-complex", dtypes.is_complex), needs.FOLDS, needs.PUTS)

    def has_work(self, function: FuncOp) -> bool:
        return uses_dtype(function, lambda dtype: is_half(dtypes.real_of(dtype))) is not None

    def run(self, function: FuncOp) -> None:
        _Widener(function).run()
        _Storer(function).run()
