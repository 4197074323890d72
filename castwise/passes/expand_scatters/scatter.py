"""A scatter that is being expanded, and the puts that every way of expanding it is made of."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from castwise.dialects import array
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import I32, I64, DType, Number
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import replaced
from castwise.ir.sizes import Sizes
from castwise.ir.types import Tensor
from castwise.rewriting.builder import Builder, Value


@dataclass(frozen=True)
class Scatter:
    out: Builder
    sizes: Sizes
    kind: str
    base: Value
    values: Value
    indices: Value
    axis: int

    @property
    def count(self) -> Index:
        return self.values.shape[self.axis]

    @property
    def length(self) -> Index:
        return self.base.shape[self.axis]

    def on(self, base: Value, values: Value) -> Scatter:
        return dataclasses.replace(self, base=base, values=values)

    def widened(self) -> Scatter:
        """In the dtype that accumulates."""
        held = self.base.dtype if self.kind == array.REPLACE else dtypes.wide(self.base.dtype)
        return self.on(self.base.astype(held), self.values.astype(held))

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

    def in_order(self) -> Value:
        wide = self.widened()
        return self.put([wide.base], [wide.values], self.join)[0].astype(self.base.dtype)

    def at_once(self, where: Value | None = None) -> Value:
        """Of the items at `where`, which name each place once at most."""
        kept = self.indices if where is None else self.out.apply("where", where, self.indices, -1)
        chosen = dataclasses.replace(self, indices=kept)
        return chosen.put([self.base], [self.values], self.join, unique=True)[0]

    def atomically(self, kind: str, bases: Sequence[Value], items: Sequence[Value]) -> list[Value]:
        def join(*both: Value) -> list[Value]:
            return [self.out.apply(kind, *pair) for pair in zip(both, both[len(bases) :])]

        return self.put(bases, items, join, atomic=kind)

    def totals(self, kind: str, items: Sequence[Value], start: Number | None = None) -> list[Value]:
        """For each place, its integers joined, with no base."""
        shape, dtype = replaced(items[0].shape, self.axis, self.length), items[0].dtype
        start = array.identity_of(kind, dtype) if start is None else start
        return self.atomically(kind, [self.out.constant(start, dtype, shape)] * len(items), items)

    def read(self, totals: Value) -> Value:
        """For each item, the element of `totals` at its place."""
        shape = replaced(totals.shape, self.axis, self.count)
        return self.out.gather(totals, self.out.broadcast(self.indices, shape), self.axis)

    def positions(self, shape: Shape) -> Value:
        dtype: DType = I32 if self.sizes.fits_int32(self.count) else I64
        return self.out.index(extents.symbol(f"d{self.axis}"), dtype, shape)
