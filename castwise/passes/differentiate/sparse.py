"""The derivative of a product with a sparse matrix."""

from __future__ import annotations

from castwise.dialects import array
from castwise.rewriting import sparse
from castwise.rewriting.builder import Value, fn


def product(
    op: array.SparseProductOp, g: Value, result: Value, *operands: Value
) -> list[Value | None]:
    (values, columns, starts, dense), transposed = operands, op.transposed.data
    back = sparse.product(values, columns, starts, g, dense.shape, not transposed)
    read, written = sparse.places(columns, starts, transposed)
    terms = sparse.rows_at(g, written) * sparse.rows_at(dense, read)
    slopes = g.builder.reduce("add", terms, range(1, len(terms.shape)))
    return [fn.where(written >= 0, slopes, 0), None, None, back]
