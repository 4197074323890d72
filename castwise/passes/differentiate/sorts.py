"""The derivative of a sort. Among equal elements, each cotangent goes where a stable sort says."""

from __future__ import annotations

from castwise.dialects import array
from castwise.ir.dtypes import I32
from castwise.ir.types import Tensor
from castwise.rewriting.builder import Value


def sort(op: array.SortOp, g: Value, result: Value, x: Value, *ranks: Value) -> list[Value | None]:
    builder, axis = g.builder, op.axis.data
    order = builder.one(array.SortOp, [x, *ranks], Tensor(I32, g.shape), axis=axis, positions=True)
    kind, zeros = "add" if ranks else array.REPLACE, builder.constant(0, g.dtype, x.shape)
    return [builder.scatter(kind, zeros, g, order, axis, unique=not ranks), *[None] * len(ranks)]
