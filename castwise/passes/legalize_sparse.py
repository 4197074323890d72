"""`legalize-sparse`: leaves only the sparse products that a kernel can sum row by row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import array, function
from castwise.ir import dtypes
from castwise.ir.dtypes import F32, F64, I32
from castwise.ir.op import Op
from castwise.rewriting import sparse
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import Rewriter, all_ops


class _Legalizer(Rewriter):
    def __init__(self, func: FuncOp) -> None:
        super().__init__(func)
        self.sizes, self.doubles = function.sizes_of(func), function.float64_form(func)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, array.SparseProductOp):
            return super().rewrite(op, operands)
        if any(self.sizes.is_empty(each.shape) for each in (*op.inputs, op.type)):
            return [self.constant(0, op.type.dtype, op.type.shape)]
        return [self._product(op, *operands)]

    def _product(
        self, op: array.SparseProductOp, values: Value, columns: Value, starts: Value, dense: Value
    ) -> Value:
        def times(left: Value, right: Value) -> Value:
            return self._product(op, left, columns, starts, right)

        dtype, shape = dense.dtype, op.type.shape
        if op.transposed.data or (dtypes.is_double(dtype) and self.doubles == "emulate"):
            read, written = sparse.places(columns, starts, op.transposed.data)
            terms = sparse.spread(values, dense) * sparse.rows_at(dense, read)
            zeros = self.constant(0, dtype, shape)
            return self.scatter("add", zeros, terms, sparse.upright(written, dense), 0)
        if dtypes.is_complex(dtype):
            (a, b), (c, d) = ((fn.real(each), fn.imag(each)) for each in (values, dense))
            return fn.complex(times(a, c) - times(b, d), times(a, d) + times(b, c))
        if dtype.itemsize < 4 or (dtype == F64 and self.doubles != "native"):
            held = F32 if dtype == F64 else I32
            return times(values.astype(held), dense.astype(held)).astype(dtype)
        return sparse.product(values, columns, starts, dense, shape, transposed=False)


@dataclass(frozen=True)
class LegalizeSparse(TargetedPass):
    """Gives each `array.sparse_product` a real dtype of the target's, or makes it a scatter.

    Before: `array.sparse_product %values, %columns, %starts, %x transposed : f32[n]`
    After:  an `array.scatter` of `%values` times the elements of `%x` for their rows
    """

    name = "legalize-sparse"

    def has_work(self, func: FuncOp) -> bool:
        return any(isinstance(op, array.SparseProductOp) for op in all_ops(func))

    def run(self, func: FuncOp) -> None:
        legalizer = _Legalizer(func)
        legalizer.run()
        function.set_sizes(func, legalizer.sizes)
