"""The batched form of each op that has no region.

A rule takes the `Items` and an op of which something varies. It gives the result, whose first axis
is the batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.ir import dtypes, extents, index_maps
from castwise.ir.extents import Index, Shape, axis_symbols
from castwise.ir.op import Op
from castwise.ir.types import type_of
from castwise.passes.batch.items import Items, along_items, chosen, shifted
from castwise.passes.batch.variation import Variation
from castwise.rewriting import sparse
from castwise.rewriting.builder import Value, fn


def _factor(items: Items, op: Op, operand: SSAValue) -> Value:
    """An operand that `op` computes with, and does not just copy."""
    value = items.value(operand)
    has_slope = operand in items.variation and dtypes.is_inexact(op.type.dtype)
    return items.following(value) if has_slope else value


def _computed(items: Items, result: Value) -> Value:
    if items.mask is not None and dtypes.is_inexact(result.dtype):
        items.mask.following.add(result.ssa)
    return result


def _again(items: Items, op: Op, operands: list[Value], **changes: Any) -> Value:
    """The same op, one axis further on."""
    fields = op.settings | changes
    if "axis" in fields:
        fields["axis"] += 1
    return items.out.one(type(op), operands, items.stacked(op.type), **fields)


def _copying(items: Items, op: Op) -> Value:
    return _again(items, op, list(map(items.batched, op.operands)))


def _factors(items: Items, op: Op) -> list[Value]:
    shapes = (items.stacked(tensor).shape for tensor in op.inputs)
    return list(map(items.out.broadcast, (_factor(items, op, v) for v in op.operands), shapes))


def _computing(items: Items, op: Op) -> Value:
    return _computed(items, _again(items, op, _factors(items, op)))


def _reduce(items: Items, op: array.ReduceOp) -> Value:
    axes = tuple(axis + 1 for axis in op.axes.data)
    return _computed(items, _again(items, op, _factors(items, op), axes=axes))


def _contract(items: Items, op: array.ContractOp) -> Value:
    """If only one operand varies, the batch is one more free axis, so a matrix is read once."""
    left, right = (
        (0,) * (operand in items.variation) + tuple(label + 1 for label in labels)
        for operand, labels in zip(op.operands, op.labels)
    )
    operands = [_factor(items, op, operand) for operand in op.operands]
    return _computed(items, _again(items, op, operands, left=left, right=right))


def _broadcast(items: Items, op: array.BroadcastOp) -> Value:
    ones = (1,) * (len(op.type.shape) - len(op.source_shape))
    source = items.out.reshape(items.value(op.source), (items.count, *ones, *op.source_shape))
    return items.out.broadcast(source, items.stacked(op.type).shape)


def _index(items: Items, op: array.IndexOp) -> Value:
    return items.evaluated(op.value.data, op.type.shape).astype(op.type.dtype)


def _picked(items: Items, source: SSAValue, at: Shape, shape: Shape) -> Value:
    """`source[at]`, where `at` varies. Each item gathers from its own elements."""
    out, whole, table = items.out, type_of(source).shape, items.lifted(source)
    places = items.evaluated(index_maps.flatten(at, whole), shape or (1,))
    ones = (1,) * (len(places.shape) - 2)
    flat = out.reshape(table, (table.shape[0], extents.product(whole), *ones))
    return out.reshape(out.gather(flat, places, 1), (items.count, *shape))


def _stays_inside(at: Shape, whole: Shape, part: Shape) -> bool:
    def fits(index: Index, extent: Index) -> bool:
        reach = extents.span(index, extents.by_axis(part))
        return bool(reach and all(map(extents.is_nonnegative, (reach[0], extent - 1 - reach[1]))))

    return all(map(fits, at, whole))


def _view(items: Items, op: array.ViewOp) -> Value:
    source, shape = items.value(op.source), items.stacked(op.type).shape
    own = axis_symbols(1) if op.source in items.variation else ()
    at = (*own, *(shifted(index, len(op.type.shape)) for index in op.at.data))
    if not items.variation.moves(*at):
        return items.out.view(source, at, shape)
    at = tuple(extents.substitute(index, {items.counter: extents.symbol("d0")}) for index in at)
    if not items.variation.moves(*at) and _stays_inside(at, source.shape, shape):
        return items.out.view(source, at, shape)
    return _picked(items, op.source, op.at.data, op.type.shape)


def _extend(items: Items, op: array.ExtendOp) -> Value:
    if not items.variation.moves(op.start.data):
        return _copying(items, op)
    (source,) = op.sources(axis_symbols(len(op.type.shape)), items.out.sizes)
    return _picked(items, op.source, source.position, op.type.shape)


def _gather(items: Items, op: array.GatherOp) -> Value:
    return _again(items, op, [items.lifted(op.source), items.batched(op.indices)])


def _dropping_idle(items: Items, op: Op, indices: Value) -> Value:
    if items.mask is None or op not in items.masked_writes:
        return indices
    each = items.out.broadcast(indices, (items.count, *indices.shape[1:]))
    return fn.where(along_items(items.mask.active, each.shape), each, -1)


def _scatter(items: Items, op: array.ScatterOp) -> Value:
    indices = _dropping_idle(items, op, items.lifted(op.indices))
    return _again(items, op, [items.batched(op.base), items.batched(op.values), indices])


def _update(items: Items, op: array.UpdateOp) -> Value:
    out, base, part = items.out, items.batched(op.base), items.batched(op.part)
    shape = part.shape[1:]
    if items.variation.moves(*op.at.data):
        places = items.evaluated(index_maps.flatten(op.at.data, op.type.shape), shape)
        flat, values, places = (
            out.reshape(each, (items.count, extents.product(each.shape[1:])))
            for each in (base, part, _dropping_idle(items, op, places))
        )
        written = out.scatter(array.REPLACE, flat, values, places, 1, unique=True)
        return out.reshape(written, base.shape)
    at = (*axis_symbols(1), *(shifted(index, len(shape)) for index in op.at.data))
    if items.mask is not None and op in items.masked_writes:
        part = chosen(items.mask.active, part, out.view(base, at, part.shape))
    return out.update(base, part, at)


def _shortcut(items: Items, op: array.ShortcutOp) -> Value:
    """The other ways are made for one matrix, and a batch already fills the device."""
    return _copying(items, op) if op.kind.data in array.NARROWED else items.batched(op.plain)


def _sparse_product(items: Items, op: array.SparseProductOp) -> Value:
    """The items become further columns of the dense operand."""
    out, dense = items.out, _factor(items, op, op.dense)
    (count, inner, *columns), rows = dense.shape, op.type.shape[0]
    first, second, *rest = axis_symbols(len(dense.shape))
    swapped, width = (second, first, *rest), extents.product((count, *columns))
    wide = out.reshape(out.view(dense, swapped, (inner, count, *columns)), (inner, width))
    values, places, starts = map(items.value, op.operands[:3])
    found = sparse.product(values, places, starts, wide, (rows, width), op.transposed.data)
    return out.view(out.reshape(found, (rows, count, *columns)), swapped, (count, rows, *columns))


BATCHINGS: dict[type[Op], Callable[[Items, Any], Value]] = {
    **dict.fromkeys(array.OP_CLASSES.values(), _computing),
    **dict.fromkeys((array.CastOp, array.BitcastOp, array.ScanOp, array.FftOp), _computing),
    **dict.fromkeys((array.ReshapeOp, array.InterleaveOp, array.SortOp), _copying),
    **dict.fromkeys((array.WatchOp, array.AttachOp), _copying),
    array.IndexOp: _index,
    array.BroadcastOp: _broadcast,
    array.ViewOp: _view,
    array.UpdateOp: _update,
    array.ExtendOp: _extend,
    array.GatherOp: _gather,
    array.ScatterOp: _scatter,
    array.ReduceOp: _reduce,
    array.ContractOp: _contract,
    array.ShortcutOp: _shortcut,
    array.SparseProductOp: _sparse_product,
}


def has_rule(op: Op, variation: Variation) -> bool:
    """Any other op runs in a loop over the batch."""
    if isinstance(op, array.SparseProductOp):
        return not any(operand in variation for operand in op.operands[:3])
    if isinstance(op, array.ScatterOp):
        return op.first.data == 0
    if isinstance(op, array.SortOp):
        return not variation.moves(op.bits.data)
    return type(op) in BATCHINGS
