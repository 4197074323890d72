"""States the parts of an `array.sparse_product` in gathers and scatters."""

from __future__ import annotations

from castwise.dialects import array
from castwise.ir.extents import Shape
from castwise.ir.types import Tensor
from castwise.rewriting.builder import Value, fn


def product(
    values: Value, columns: Value, starts: Value, dense: Value, shape: Shape, transposed: bool
) -> Value:
    operands, tensor = (values, columns, starts, dense), Tensor(dense.dtype, shape)
    return dense.builder.one(array.SparseProductOp, operands, tensor, transposed=transposed)


def places(columns: Value, starts: Value, transposed: bool) -> tuple[Value, Value]:
    """For each value: the row of the dense operand that it multiplies, and that of the result.

    The second is -1 for a value that lies in no row.
    """
    out = starts.builder
    none = out.constant(0, starts.dtype, columns.shape)
    marks = out.scatter("add", none, starts.like(1), starts, 0)
    rows = out.one(array.ScanOp, (marks,), marks.type, kind="add", axis=0) - 1
    inside = (rows >= 0) & (rows < out.index(starts.shape[0] - 1, rows.dtype, rows.shape))
    read, written = (rows, columns) if transposed else (columns, rows)
    return read, fn.where(inside, written, -1)


def upright(vector: Value, like: Value) -> Value:
    """As a column, if `like` is a matrix."""
    return vector.builder.reshape(vector, (*vector.shape, *(1 for _ in like.shape[1:])))


def spread(vector: Value, like: Value) -> Value:
    """Repeated for each column of `like`."""
    return vector.builder.broadcast(upright(vector, like), (*vector.shape, *like.shape[1:]))


def rows_at(dense: Value, positions: Value) -> Value:
    return dense.builder.gather(dense, spread(positions, dense), 0)
