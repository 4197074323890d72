"""The cotangents that one block has gathered so far. A small part is added in place."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.ir import dtypes, extents
from castwise.ir.extents import Shape
from castwise.ir.types import type_of
from castwise.passes.differentiate.cotangents import Cotangent
from castwise.rewriting.builder import Builder, Value


def _reshaped(value: Value, shape: Shape) -> Value:
    if value.shape != shape and isinstance(first := value.ssa.owner, array.ReshapeOp):
        value = Value(value.builder, first.source)
    return value.builder.reshape(value, shape)


def _with_part(whole: Value, part: Value, at: Shape) -> Value:
    """`whole[at] += part`."""
    builder, op = whole.builder, whole.ssa.owner
    if whole.constant == 0:
        return builder.update(whole, part, at)
    same_place = isinstance(op, array.UpdateOp) and (op.at.data, op.inputs[1]) == (at, part.type)
    if not (same_place and isinstance(op, array.UpdateOp) and array.constant_of(op.part) == 0):
        return builder.update(whole, builder.view(whole, at, part.shape) + part, at)
    # The forward code read these elements and wrote them back, as `a[i] += x` does.
    before = Value(builder, op.base)
    unchanged = builder.view(before, at, part.shape).ssa is part.ssa
    return before if unchanged else builder.update(before, part, at)


class Ledger:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._wholes: dict[SSAValue, Cotangent] = {}
        self._parts: dict[SSAValue, list[tuple[Shape, Callable[[Value], Value]]]] = {}
        """They wait until they are asked for, so that they go into a whole one and not zeros."""

    def __contains__(self, value: SSAValue) -> bool:
        return value in self._wholes or value in self._parts

    def __getitem__(self, value: SSAValue) -> Cotangent:
        if value in self._wholes and value not in self._parts:
            return self._wholes[value]
        dtype, shape, _ = type_of(value)
        known = self._wholes.get(value)
        whole = known.cleared() if known else self._builder.constant(0, dtypes.wide(dtype), shape)
        if value not in self._parts:
            return Cotangent.handed_over(whole)
        for seen_as, add in self._parts.pop(value):
            whole = _reshaped(add(_reshaped(whole, seen_as)), shape)
        self.replace(value, whole)
        return self._wholes[value]

    def total(self, value: SSAValue) -> Value:
        return self[value].cleared()

    def add(self, value: SSAValue, part: Cotangent) -> None:
        self._wholes[value] = self._wholes[value] + part if value in self._wholes else part

    def add_at(self, value: SSAValue, part: Value, at: Shape, seen_as: Shape) -> None:
        """`at` is a place in `value`, reshaped to `seen_as`."""
        self._parts.setdefault(value, []).append((seen_as, lambda all_: _with_part(all_, part, at)))

    def add_scattered(self, value: SSAValue, part: Value, offsets: Value) -> None:
        """`offsets` are places in `value`, flattened."""
        builder, count = self._builder, extents.product(part.shape)

        def add(whole: Value) -> Value:
            items, places = (builder.reshape(each, (count,)) for each in (part, offsets))
            return builder.scatter("add", whole, items, places, 0)

        self._parts.setdefault(value, []).append(((extents.product(type_of(value).shape),), add))

    def replace(self, value: SSAValue, total: Value) -> None:
        """`total` is what has been gathered for `value`, and more."""
        self._parts.pop(value, None)
        self._wholes[value] = Cotangent.handed_over(total, self.is_full(value))

    def is_full(self, value: SSAValue) -> bool:
        return value in self._wholes and self._wholes[value].is_full
