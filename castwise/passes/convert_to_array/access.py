"""Reads and writes a part of a tensor. A position outside it is an error, and is never touched."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from castwise.ir import extents, index_maps
from castwise.ir.dtypes import I64, U64
from castwise.ir.extents import Index, Shape
from castwise.ir.sizes import Condition
from castwise.passes.convert_to_array.emitter import Emitter, Failure, Points
from castwise.rewriting.builder import Value

Position: TypeAlias = Sequence[Index | Value]
"""For each axis of the tensor: an expression of the part's axes d0, d1..., or i64 values."""

OUT_OF_RANGE = Failure("IndexError", "an index is out of range")


def _affine(emitter: Emitter, position: Position, part: Shape) -> Shape | None:
    at = [emitter.known(each) if isinstance(each, Value) else each for each in position]
    axes = extents.by_axis(part)
    found = tuple(index for index in at if index is not None and extents.span(index, axes))
    return found if len(found) == len(at) else None


def _excesses(emitter: Emitter, at: Shape, whole: Shape, part: Shape) -> list[Condition]:
    """The ways in which a part that is not empty may reach outside the whole."""
    found = []
    for index, extent in zip(at, whole, strict=True):
        low, high = extents.span(index, extents.by_axis(part)) or (0, 0)
        found += [Condition(low, "<", 0), Condition(high, ">=", extent)]
    return [condition for condition in found if emitter.decide(condition) is not False]


def _may_be_inside(emitter: Emitter, at: Shape, whole: Shape, part: Shape) -> bool:
    """Checks the part's range. One that can only be empty or outside needs no access."""
    filled = [Condition(extent, ">=", 1) for extent in part]
    excesses = _excesses(emitter, at, whole, part)
    for excess in excesses:
        emitter.check(OUT_OF_RANGE, excess, *filled)
    return 0 not in part and not any(map(emitter.decide, excesses))


def _offsets(emitter: Emitter, position: Position, whole: Shape, part: Shape) -> Value:
    """Checks each position, and gives its place in the flattened tensor."""
    offsets = emitter.constant(0, I64, part)
    for each, extent in zip(position, whole, strict=True):
        index = each if isinstance(each, Value) else emitter.integer(each, part)
        at = _affine(emitter, [index], part)
        if at is None or _excesses(emitter, at, (extent,), part):
            outside = index.astype(U64) >= emitter.index(extent, I64, index.shape).astype(U64)
            with emitter.at(emitter.points or Points(part)):
                emitter.check_points(OUT_OF_RANGE, outside)
        index = emitter.broadcast(index, part)
        before = offsets.constant != 0
        offsets = offsets * emitter.index(extent, I64, part) + index if before else index
    return offsets


def _flat(value: Value, rank: int = 1) -> Value:
    return value.builder.reshape(value, (*[1] * (rank - 1), extents.product(value.shape)))


def _gathered(emitter: Emitter, tensor: Value, position: Position, part: Shape) -> Value:
    offsets = emitter.reshape(_offsets(emitter, position, tensor.shape, part), part or (1,))
    if 0 in tensor.shape:
        return emitter.constant(0, tensor.dtype, part)
    rank = len(offsets.shape)
    return emitter.reshape(emitter.gather(_flat(tensor, rank), offsets, rank - 1), part)


def read(emitter: Emitter, tensor: Value, position: Position, part: Shape) -> Value:
    if (at := _affine(emitter, position, part)) is None:
        return _gathered(emitter, tensor, position, part)
    if not _may_be_inside(emitter, at, tensor.shape, part):
        return emitter.constant(0, tensor.dtype, part)
    return emitter.view(tensor, at, part)


def read_where_run(emitter: Emitter, tensor: Value, position: Position, part: Shape) -> Value:
    """Like `read`, in a region that may skip some of its points, at which anything may be asked."""
    assert emitter.points is not None
    shape, mask = emitter.points
    unseen = (extent for axis, extent in enumerate(shape) if not part or part[axis] != extent)
    always = mask is None and all(emitter.is_nonnegative(extent - 1) for extent in unseen)
    at = _affine(emitter, position, part)
    if always or (at is not None and not _excesses(emitter, at, tensor.shape, part)):
        return read(emitter, tensor, position, part)
    return _gathered(emitter, tensor, position, part)


def write(emitter: Emitter, base: Value, position: Position, part: Value) -> Value:
    """`base`, with `part` at that position."""
    at = _affine(emitter, position, part.shape)
    if at is None or not index_maps.is_one_to_one(at, part.shape):
        offsets = _offsets(emitter, position, base.shape, part.shape)
        if 0 in base.shape or 0 in part.shape:
            return base
        flat = emitter.scatter("replace", _flat(base), _flat(part), _flat(offsets), 0)
        return emitter.reshape(flat, base.shape)
    if not _may_be_inside(emitter, at, base.shape, part.shape):
        return base
    axes = extents.axis_symbols(len(part.shape))
    targets = {index: k for k, index in enumerate(at) if base.shape[k] != 1}
    lengths = {axis: extent for axis, extent in zip(axes, part.shape) if extent != 1}
    covers = len(targets) == len(index_maps.long_axes(base.shape))
    if not covers or lengths != {index: base.shape[k] for index, k in targets.items()}:
        return emitter.update(base, part, at)
    here = extents.axis_symbols(len(at))
    back = [here[targets[axis]] if axis in targets else 0 for axis in axes]
    return emitter.view(part, back, base.shape)
