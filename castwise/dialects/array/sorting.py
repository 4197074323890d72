"""The op behind every sort, selection and order statistic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)

from castwise.dialects.array.base import ArrayOp
from castwise.ir import dtypes
from castwise.ir.attributes import FlagAttr, IndexAttr, IntegerAttr, TensorType
from castwise.ir.boxes import Box
from castwise.ir.dtypes import I32, I64
from castwise.ir.extents import Index
from castwise.ir.index_maps import replaced
from castwise.ir.interfaces import Evaluator, Routine, Tile
from castwise.ir.sizes import Sizes

ALL_BITS = 64
_USUAL_BITS = (8, 11, 16, 22, 24, 32)
"""Each is the most that some number of radix passes covers."""


def bits_below(limit: Index, sizes: Sizes) -> int:
    """Enough bits for each integer from 0 to below `limit`, with few size classes."""
    return next((bits for bits in _USUAL_BITS if sizes.at_most(limit, 2**bits)), ALL_BITS)


@irdl_op_definition
class SortOp(ArrayOp, Routine):
    """The real numbers along `axis` from the smallest up: as many as the result has room for.

    NaN comes last, and -0.0 before 0.0. With `positions`, it gives where each came from, and there
    all NaNs are equal, as are the zeros, and equal numbers keep their order. With `ranks`, which
    are clamped, it gives the numbers at those places of the order. `bits` promises integers from
    0 to below 2 to that power.
    """

    name = "array.sort"
    source = operand_def(TensorType)
    ranks = opt_operand_def(TensorType)
    axis = prop_def(IntegerAttr)
    positions = opt_prop_def(FlagAttr, FlagAttr(False))
    bits = opt_prop_def(IndexAttr, IndexAttr(ALL_BITS))
    result = result_def(TensorType)

    def check(self) -> None:
        (source, *ranks), result, axis = self.inputs, self.type, self.axis.data
        self.expect(not dtypes.is_complex(source.dtype), "takes real numbers")
        self.expect(axis < len(source.shape) == len(result.shape), "has the wrong rank or axis")
        same = replaced(source.shape, axis) == replaced(result.shape, axis)
        self.expect(same, "can change the shape only along its axis")
        if self.positions.data:
            self.expect(result.dtype in (I32, I64), "gives positions as i32 or i64")
        else:
            self.expect_dtype_kept()
        if ranks:
            fits = ranks[0].dtype in (I32, I64) and ranks[0].shape == result.shape
            self.expect(fits, "needs an i32 or i64 rank for each element of its result")
        else:
            spare = source.shape[axis] - result.shape[axis]
            self.expect(not isinstance(spare, int) or spare >= 0, "gives more than it takes")
        whole = dtypes.is_integer(source.dtype) or self.bits.data == ALL_BITS
        self.expect(whole, "counts the bits of integers only")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        (source, *ranks), axis, shape = operands, self.axis.data, on.shape(self.type.shape)
        if not source.size:
            return [np.zeros(shape, self.type.dtype)]
        numbers = dtypes.cast(source, dtypes.wide(source.dtype))
        signed = dtypes.is_float(source.dtype) and not self.positions.data
        order = np.lexsort([~np.signbit(numbers)] * signed + [numbers], axis)
        if ranks:
            order = np.take_along_axis(order, np.clip(ranks[0], 0, order.shape[axis] - 1), axis)
        order = order[tuple(map(slice, shape))]
        if self.positions.data:
            return [order.astype(self.type.dtype)]
        return [np.take_along_axis(source, order, axis)]

    def tile(self, box: Box) -> Tile:
        return self.whole_along(self.axis.data, box)
