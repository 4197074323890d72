"""The derivatives of gathers and scatters, each of which is stated in the other."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.dtypes import I32, I64
from castwise.ir.extents import Index, Shape, axis_symbols
from castwise.ir.index_maps import flatten
from castwise.ir.types import type_of
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.derivatives import slopes
from castwise.rewriting.steps import StepBuilder

_EXACT_POSITIONS = 2**24
"""float32 holds each position up to this."""


def _unrepeated(index: Value, axes: Iterable[int]) -> Value:
    """`index`, cut to one element along those of `axes` on which it only repeats."""
    position = here = axis_symbols(len(index.shape))
    value = index.ssa
    while isinstance(op := value.owner, array.BroadcastOp | array.ViewOp):
        value, position = op.source, op.source_of(position).position
    same = [k for k in axes if f"d{k}" not in extents.names(*position)]
    same = [k for k in same if not extents.names(index.shape[k]) & _moving(index)]
    shape = tuple(1 if k in same else n for k, n in enumerate(index.shape))
    return index.builder.view(index, [0 if k in same else d for k, d in enumerate(here)], shape)


def _moving(value: Value) -> set[str]:
    assert isinstance(value.builder, StepBuilder)
    return set(value.builder.sizes.moving)


def _clamped(index: Value, length: Index) -> Value:
    last = index.builder.index(length - 1, I64, index.shape)
    return fn.minimum(fn.maximum(index.astype(I64), 0), last)


def _transposed(value: Value, order: Sequence[int]) -> Value:
    position = axis_symbols(len(order))
    at = [position[order.index(axis)] for axis in range(len(order))]
    return value.builder.view(value, at, tuple(value.shape[axis] for axis in order))


def gather(
    op: array.GatherOp, g: Value, result: Value, x: Value, index: Value
) -> list[Value | None]:
    """The axes along which `x` repeats join the picked one, where the first of them stands.

    For `table[indices]` neither `g` nor the table's cotangent is then transposed in memory.
    """
    builder, axis, rank = g.builder, op.axis.data, len(g.shape)
    spread = [k for k in range(rank) if k == axis or x.shape[k] != g.shape[k]]
    kept = [k for k in range(rank) if k not in spread]
    first = next((k for k in spread if g.shape[k] != 1), axis)
    before, after = [k for k in kept if k < first], [k for k in kept if k > first]

    def merged(shape: Shape, count: Index) -> Shape:
        return (*(shape[k] for k in before), count, *(shape[k] for k in after))

    def arranged(items: Value) -> Value:
        shape = merged(items.shape, extents.product(g.shape[k] for k in spread))
        return builder.reshape(_transposed(items, [*before, *spread, *after]), shape)

    zeros = builder.constant(0, g.dtype, merged(x.shape, x.shape[axis]))
    places = arranged(_clamped(_unrepeated(index, kept), x.shape[axis]))
    total = builder.scatter("add", zeros, arranged(g), places, len(before))
    position = axis_symbols(rank)
    return [builder.view(total, merged(position, position[axis]), x.shape), None]


def flat_offsets(
    op: array.GatherOp, index: Value, views: Sequence[array.AliasOp], root: SSAValue
) -> Value | None:
    """Where each picked element lies in `root`, flattened, of which `views` make the table."""
    position = op.source_position(axis_symbols(len(index.shape)), extents.symbol("picked"))
    for view in views:
        position = view.source_of(position).position
    place = flatten(position, type_of(root).shape)
    step = extents.coefficient(place, "picked")
    if step is None:
        return None
    start = extents.substitute(place, {"picked": 0})
    first, stride = (index.builder.index(each, I64, index.shape) for each in (start, step))
    return first + stride * _clamped(index, type_of(op.source).shape[op.axis.data])


class _Bins:
    """Goes between the elements of a scatter's base and its items."""

    def __init__(self, op: array.ScatterOp, values: Value, index: Value) -> None:
        self.builder, self.axis, self.index = values.builder, op.axis.data, index
        self.each = self.builder.broadcast(index, values.shape)
        length = self.builder.index(op.type.shape[self.axis], I64, values.shape)
        self.inside = (self.each >= 0) & (self.each.astype(I64) < length)

    def join(self, kind: str, base: Value, values: Value) -> Value:
        return self.builder.scatter(kind, base, values, self.index, self.axis)

    def read(self, whole: Value) -> Value:
        return self.builder.gather(whole, self.each, self.axis)

    def hand(self, part: Value, where: Value | None = None) -> Value:
        return fn.where(self.inside if where is None else self.inside & where, part, 0)


def _replace(op: array.ScatterOp, bins: _Bins, g: Value, values: Value) -> list[Value]:
    """Only the last value for a place counts. `g` itself serves to find it, in place."""
    builder, taken, count = g.builder, bins.read(g), values.shape[bins.axis]
    assert isinstance(builder, StepBuilder)
    is_last = None
    if not op.unique.data and count != 1:
        order = builder.index(extents.symbol(f"d{bins.axis}"), I64, values.shape)
        if builder.sizes.at_most(count, _EXACT_POSITIONS):
            order = order.astype(I32).astype(g.dtype)
            latest = g = bins.join(array.REPLACE, g, order)
        else:
            latest = bins.join(array.REPLACE, builder.constant(0, I64, g.shape), order)
        is_last = bins.read(latest) == order
    handed = bins.hand(taken, is_last)
    return [bins.join(array.REPLACE, g, values.like(0)), handed]


def _extreme(bins: _Bins, g: Value, result: Value, base: Value, values: Value) -> list[Value]:
    """Ties share equally."""
    stays, wins = base == result, values == bins.read(result)
    share = g / bins.join("add", stays.astype(g.dtype), wins.astype(g.dtype))
    return [fn.where(stays, share, 0), bins.hand(bins.read(share), wins)]


def _product(bins: _Bins, g: Value, base: Value, values: Value) -> list[Value]:
    """Each factor is divided out of the product, and a zero is left out instead."""
    zeros = bins.join("add", (base == 0).astype(I32), (values == 0).astype(I32))
    rest = g * bins.join("multiply", slopes.nonzero(base), slopes.nonzero(values))

    def slope(x: Value, rest: Value, zeros: Value) -> Value:
        return fn.where(zeros == (x == 0).astype(I32), rest / slopes.nonzero(x), 0)

    return [slope(base, rest, zeros), bins.hand(slope(values, bins.read(rest), bins.read(zeros)))]


def _shares(kind: str, bins: _Bins, g: Value, base: Value, values: Value) -> list[Value]:
    top = bins.join("maximum", slopes.size_in(kind, base), slopes.size_in(kind, values))
    own, theirs = slopes.weight_in(kind, base, top), slopes.weight_in(kind, values, bins.read(top))
    each = g / slopes.nonzero(bins.join("hypot" if kind == "hypot" else "add", own, theirs))
    return [each * own, bins.hand(bins.read(each) * theirs)]


def scatter(
    op: array.ScatterOp, g: Value, result: Value, base: Value, values: Value, index: Value
) -> list[Value | None]:
    op.expect(op.first.data == 0, "is a piece; differentiate before cutting")
    bins, kind = _Bins(op, values, index), op.kind.data
    if kind == "add":
        parts = [g, bins.hand(bins.read(g))]
    elif kind == array.REPLACE:
        parts = _replace(op, bins, g, values)
    elif kind == "multiply":
        parts = _product(bins, g, base, values)
    elif kind in slopes.EXTREMES:
        parts = _extreme(bins, g, result, base, values)
    else:
        parts = _shares(kind, bins, g, base, values)
    return [*parts, None]
