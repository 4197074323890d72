"""A scatter that is being expanded, and the puts that every way of expanding it is made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from castwise.dialects import array
from castwise.dialects.target import Target
from castwise.ir import dtypes
from castwise.ir.sizes import Sizes
from castwise.ir.types import Tensor
from castwise.rewriting.builder import Builder, Value


@dataclass(frozen=True)
class Scatter:
    out: Builder
    sizes: Sizes
    target: Target
    kind: str
    base: Value
    values: Value
    indices: Value
    axis: int

    def join(self, old: Value, new: Value) -> list[Value]:
        return [new if self.kind == array.REPLACE else self.out.apply(self.kind, old, new)]

    def put(
        self,
        bases: Sequence[Value],
        items: Sequence[Value],
        join: Callable[..., Sequence[Value]],
        *,
        unique: bool = False,
        atomic: str = "",
    ) -> list[Value]:
        out, operands = self.out, [*bases, *items]
        body = out.region([Tensor(each.dtype) for each in operands], join, closed=True)
        fields = {"axis": self.axis, "unique": unique, "atomic": atomic}
        types = [base.type for base in bases]
        return out.emit(array.PutOp, [*operands, self.indices], types, (body,), **fields)

    def in_order(self, *, unique: bool = False) -> Value:
        dtype = self.base.dtype
        held = dtypes.wide(dtype) if self.kind in array.REORDERABLE and not unique else dtype
        base, values = self.base.astype(held), self.values.astype(held)
        return self.put([base], [values], self.join, unique=unique)[0].astype(dtype)
