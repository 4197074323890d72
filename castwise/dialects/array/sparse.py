"""The product of a sparse matrix and a dense array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, result_def

from castwise.dialects.array.base import ArrayOp
from castwise.ir import boxes, dtypes
from castwise.ir.attributes import FlagAttr, TensorType
from castwise.ir.boxes import Box
from castwise.ir.dtypes import I32, I64
from castwise.ir.interfaces import Evaluator, Routine, Tile


@irdl_op_definition
class SparseProductOp(ArrayOp, Routine):
    """A matrix in compressed rows, or its transpose, times a vector or a matrix.

    Row `i` has `values[k]` in the column `columns[k]`, for `k` from `starts[i]` to below
    `starts[i + 1]`. `starts` must not fall. Both are clamped. A sum may take any order, and `fma`.
    """

    name = "array.sparse_product"
    values = operand_def(TensorType)
    columns = operand_def(TensorType)
    starts = operand_def(TensorType)
    dense = operand_def(TensorType)
    transposed = opt_prop_def(FlagAttr, FlagAttr(False))
    result = result_def(TensorType)

    def check(self) -> None:
        (values, columns, starts, dense), result = self.inputs, self.type
        vectors = len(values.shape) == len(starts.shape) == 1 and values.shape == columns.shape
        self.expect(vectors, "needs three vectors, the first two of one length")
        self.expect({columns.dtype, starts.dtype} <= {I32, I64}, "needs i32 or i64 positions")
        same = values.dtype == dense.dtype == result.dtype == dtypes.wide(result.dtype)
        self.expect(same, "needs values of one dtype, which is no narrow float")
        fits = len(dense.shape) in (1, 2) and result.shape and dense.shape[1:] == result.shape[1:]
        self.expect(fits, "needs a vector or a matrix, and keeps its columns")
        rows = (dense if self.transposed.data else result).shape[0]
        self.expect(starts.shape[0] == rows + 1, "needs a start for each row, and an end")

    def places(self, columns: Any, starts: Any, inner: int, outer: int) -> tuple[Any, Any]:
        """For each value: the row of `dense` that it multiplies, and that of the result or -1."""
        rows = np.searchsorted(starts, np.arange(len(columns)), "right") - 1
        inside = (rows >= 0) & (rows < len(starts) - 1)
        read, written = (rows, columns) if self.transposed.data else (columns, rows)
        kept = inside & (written >= 0) & (written < outer)
        return np.clip(read, 0, inner - 1), np.where(kept, written, -1)

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        (values, columns, starts, dense), dtype = operands, self.type.dtype
        held = np.result_type(dtype, dtypes.F64) if dtypes.is_inexact(dtype) else dtype
        result = np.zeros(on.shape(self.type.shape), held)
        read, written = self.places(columns, starts, len(dense), len(result))
        if len(dense):
            terms = (dense[read].astype(held).T * values).T
            np.add.at(result, written[written >= 0], terms[written >= 0])
        return [dtypes.cast(result, dtype)]

    def tile(self, box: Box) -> Tile:
        """It is cut only between the columns of `dense`."""
        *matrix, dense = (each.shape for each in self.inputs)
        needed = [*map(boxes.whole, matrix), boxes.only(box, dense, [1])]
        return Tile(boxes.only(box, self.type.shape, [1]), needed)
