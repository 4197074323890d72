"""Scalar and vector arithmetic in OpenCL C's terms: masks for bool, and no signed overflow."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from castwise.dialects import array, kernel, ocl
from castwise.dialects.array import ElementwiseOp
from castwise.dialects.target import Target
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, I8, I32, I64, U32, U64, DType, Number
from castwise.ir.extents import Shape, power_of_two_within
from castwise.ir.types import Tensor
from castwise.rewriting.builder import Builder, Value
from castwise.rewriting.spelling import spelling_of

_WRAPPING = ("+", "-", "*", "<<")
_LARGE_NETWORK = 100


def _is_scalar_extreme(op: object) -> bool:
    if not isinstance(op, ElementwiseOp) or op.type.shape or not dtypes.is_integer(op.type.dtype):
        return False
    return spelling_of(op.row.name, op.inputs[-1].dtype) in ("min", "max")


def _mask_for(value: Value) -> Tensor:
    """What a comparison of such values gives."""
    return Tensor(dtypes.signed(value.dtype) if value.shape else I32, value.shape)


class Arithmetic:
    """A scalar bool is an `i32` 0 or 1. A vector one is a mask, as wide as what it came from."""

    def __init__(self, out: Builder, target: Target, launch: kernel.LaunchOp) -> None:
        self.out, self.target = out, target
        extremes = sum(map(_is_scalar_extreme, launch.walk())) if target.faulty_networks else 0
        self._avoids_extremes = extremes > _LARGE_NETWORK

    def literal(self, number: Number, dtype: DType, shape: Shape = ()) -> Value:
        if dtype == BOOL:
            number, dtype = -int(bool(number)) if shape else int(bool(number)), I32
        value = array.literal(number, dtype)
        return self.out.one(ocl.ConstantOp, (), Tensor(dtype, shape), value=value)

    def operator(self, symbol: str, *operands: Value, gives: Tensor | None = None) -> Value:
        return self.out.one(ocl.OperatorOp, operands, gives or operands[-1].type, symbol=symbol)

    def call(self, callee: str, *operands: Value, gives: Tensor | None = None) -> Value:
        return self.out.one(ocl.CallOp, operands, gives or operands[0].type, callee=callee)

    def convert(self, value: Value, dtype: DType, saturate: bool = False) -> Value:
        if value.dtype == dtype:
            return value
        if self.target.faulty_widening and value.dtype == I32 and dtype in (I64, U64):
            # The sign is extended by arithmetic, which the driver does not see through.
            bits = self.convert(self.reinterpret(value, Tensor(U32, value.shape)), U64)
            sign = self.literal(2**31, U64, value.shape)
            extended = self.operator("-", self.operator("^", bits, sign), sign)
            return self.reinterpret(extended, Tensor(dtype, value.shape))
        return self.out.one(ocl.ConvertOp, (value,), Tensor(dtype, value.shape), saturate=saturate)

    def reinterpret(self, value: Value, tensor: Tensor) -> Value:
        if isinstance(value.ssa.owner, ocl.ReinterpretOp):
            value = Value(self.out, value.ssa.owner.source)
        return value if value.type == tensor else self.out.one(ocl.ReinterpretOp, (value,), tensor)

    def to_words(self, value: Value) -> Iterator[Value]:
        """The bits of a scalar, as one or two `u32`."""
        if value.dtype.itemsize == 8:
            pair = self.reinterpret(value, Tensor(U32, (2,)))
            yield from (self._swizzle(pair, (k,)) for k in (0, 1))
        else:
            yield self.convert(self.reinterpret(value, Tensor(dtypes.unsigned(value.dtype))), U32)

    def from_words(self, words: Sequence[Value], dtype: DType) -> Value:
        if dtype.itemsize == 8:
            return self.reinterpret(self.lower_shuffle(words, [0, 1], U32), Tensor(dtype))
        return self.reinterpret(self.convert(words[0], dtypes.unsigned(dtype)), Tensor(dtype))

    def select(self, mask: Value, chosen: Value, otherwise: Value) -> Value:
        if not mask.shape and chosen.dtype != I8:  # Rusticl's compiler crashes on `?:` of a char
            return self.operator("?:", mask, chosen, otherwise)
        mask = self.convert(mask, dtypes.signed(chosen.dtype))
        return self.call("select", otherwise, chosen, mask)

    def nonzero(self, value: Value) -> Value:
        zero = self.literal(0, value.dtype, value.shape)
        return self.operator("!=", value, zero, gives=_mask_for(value))

    def lower_cast(self, value: Value, source: DType, result: DType) -> Value:
        if source == result:
            return value
        if result == BOOL:
            return self.nonzero(value)
        if source == BOOL:
            one, zero = (self.literal(number, result, value.shape) for number in (1, 0))
            return self.select(value, one, zero)
        if dtypes.is_float(source) and dtypes.is_integer(result):
            # Rusticl's saturating conversion does not make NaN 0.
            nan = self.call("isnan", value, gives=_mask_for(value))
            value = self.select(nan, self.literal(0, source, value.shape), value)
            return self.convert(value, result, saturate=True)
        return self.convert(value, result)

    def lower_splat(self, value: Value, result: Tensor) -> Value:
        if value.shape == result.shape:
            return value
        if result.dtype == BOOL:
            value = self.operator("-", value)
        return self.out.one(ocl.VectorOp, (value,), Tensor(value.dtype, result.shape))

    def lower_shuffle(self, parts: Sequence[Value], pick: Sequence[int], dtype: DType) -> Value:
        if dtype == BOOL:
            parts = self._alike([p if p.shape else self.operator("-", p) for p in parts])
        lanes = [(k, lane) for k, p in enumerate(parts) for lane in range(kernel.lanes_of(p.type))]
        pieces = []
        for source, group in itertools.groupby((lanes[k] for k in pick), key=lambda pair: pair[0]):
            run = [lane for _, lane in group]
            while run:
                count = power_of_two_within(len(run)) if parts[source].shape else 1
                pieces.append(self._swizzle(parts[source], tuple(run[:count])))
                run = run[count:]
        if pieces[1:]:
            return self.out.one(ocl.VectorOp, pieces, Tensor(pieces[0].dtype, (len(pick),)))
        return self.nonzero(pieces[0]) if dtype == BOOL and not pick[1:] else pieces[0]

    def _swizzle(self, value: Value, pick: tuple[int, ...]) -> Value:
        if pick == tuple(range(kernel.lanes_of(value.type))):
            return value
        tensor = Tensor(value.dtype, (len(pick),) if pick[1:] else ())
        return self.out.one(ocl.SwizzleOp, (value,), tensor, pick=pick)

    def _alike(self, masks: Sequence[Value]) -> list[Value]:
        """The masks, all as wide as the first."""
        return [self.convert(mask, masks[0].dtype) for mask in masks]

    def lower_elementwise(self, op: ElementwiseOp, operands: list[Value]) -> Value:
        name, dtype, result = op.row.name, op.inputs[-1].dtype, op.type
        spelling = spelling_of(name, dtype)
        if spelling is None:
            raise op.error(f"has no spelling for {dtype.name}; run disambiguate-calls first")
        if spelling == "select":
            arms = self._alike(operands[1:]) if dtype == BOOL else operands[1:]
            return self.select(operands[0], *arms)
        if spelling in ("vload_half", "vstore_half"):
            return self.out.one(ocl.HalfOp, operands, result)
        if self._avoids_extremes and _is_scalar_extreme(op):
            rises = self.operator("<", *operands, gives=Tensor(I32))
            return self.select(rises, *(operands if spelling == "min" else operands[::-1]))
        if spelling == "bfloat":
            return self._bfloat_bits(operands[0], result)
        if dtype == BOOL:
            operands = self._alike(operands)
            spelling = "!" if spelling == "~" and not result.shape else spelling
        gives = _mask_for(operands[0]) if result.dtype == BOOL else operands[0].type
        if spelling.isidentifier():
            value = self.call(spelling, *operands, gives=gives)
            return value if result.dtype == BOOL else self.convert(value, result.dtype)
        if spelling in _WRAPPING and dtypes.is_integer(dtype):
            return self.wrapping(spelling, *operands)
        return self.operator(spelling, *operands, gives=gives)

    def _bfloat_bits(self, value: Value, result: Tensor) -> Value:
        lanes = kernel.lanes_of(result)
        picks = [(k, min(k + 1, lanes - 1)) for k in range(0, lanes, 2)]
        pairs = (self.lower_shuffle([value], pick, value.dtype) for pick in picks)
        words = [self.out.one(ocl.BfloatOp, (pair,), Tensor(U32)) for pair in pairs]
        whole = self.lower_shuffle(words, range(len(words)), U32)
        return self.reinterpret(whole, result) if lanes > 1 else self.convert(whole, result.dtype)

    def wrapping(self, symbol: str, *operands: Value) -> Value:
        """Signed overflow is undefined, and a narrow scalar is promoted to a signed `int`."""
        tensor = operands[0].type
        if not tensor.shape and tensor.dtype.itemsize < 4:
            wide = self.operator(symbol, *(self.convert(value, U32) for value in operands))
            return self.convert(wide, tensor.dtype)
        bits = Tensor(dtypes.unsigned(tensor.dtype), tensor.shape)
        result = self.operator(symbol, *(self.reinterpret(value, bits) for value in operands))
        return self.reinterpret(result, tensor)
