"""Along which axes each `array` op can run on one block at a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from castwise.dialects import array, extents
from castwise.dialects.extents import Index, Shape
from castwise.dialects.syntax import Op

Axes: TypeAlias = tuple[int | None, ...]
"""For each axis of an array, the axis of something else that it runs along, if any."""


class Split(NamedTuple):
    operands: list[Axes]
    """The result's axis for each operand's axes. Where there is none, a block needs all of it."""
    whole: frozenset[int] = frozenset()
    """The axes of the result that cannot be computed in pieces."""


def split_of(op: Op) -> Split:
    shape, inputs = op.type.shape, [tensor.shape for tensor in op.inputs]
    every = frozenset(range(len(shape)))
    if isinstance(op, array.ViewOp):
        axes = _unmoved(op.at, inputs[0], shape)
        return Split([axes], frozenset(_used(op.at, len(shape))).difference(axes))
    if isinstance(op, array.UpdateOp):
        into = _unmoved(op.at, shape, inputs[1])
        axes = tuple(into.index(k) if k in into else None for k in range(len(inputs[1])))
        return Split([_aligned(shape, shape), axes], every.difference(axes))
    if isinstance(op, array.ReshapeOp):
        axes = _through_reshape(inputs[0], shape)
        return Split([axes], every.difference(axes))
    if isinstance(op, array.FoldOp) and not op.running:
        kept = [axis for axis in range(len(inputs[0])) if axis not in op.axes]
        axes = tuple(kept.index(k) if k in kept else None for k in range(len(inputs[0])))
        return Split([axes[: len(each)] for each in inputs])
    if isinstance(op, array.InterleaveOp):
        return Split([tuple(range(len(each))) for each in inputs], frozenset({len(shape) - 1}))
    operands = [_aligned(each, shape) for each in inputs]
    if isinstance(op, array.GatherOp):
        operands[0] = tuple(None if axis == op.axis else axis for axis in operands[0])
    return Split(operands, frozenset(op.axes if isinstance(op, array.FoldOp) else ()))


def _aligned(operand: Shape, result: Shape) -> Axes:
    """As in broadcasting."""
    numbered = enumerate(operand, len(result) - len(operand))
    return tuple(axis if extent == result[axis] else None for axis, extent in numbered)


def _used(at: Shape, rank: int) -> list[int]:
    """The axes that an index map mentions, once for each index that does."""
    return [axis for index in at for axis in range(rank) if f"d{axis}" in extents.names(index)]


def _unmoved(at: Shape, whole: Shape, part: Shape) -> Axes:
    """For each axis of `whole`, the axis of `part` that covers all of it, in order, on its own."""
    used = _used(at, len(part))
    plain: dict[tuple[Index, Index], int] = {
        pair: axis
        for axis, pair in enumerate(zip(extents.axis_symbols(len(part)), part))
        if used.count(axis) == 1
    }
    return tuple(plain.get(pair) for pair in zip(at, whole))


def _through_reshape(source: Shape, result: Shape) -> Axes:
    def places(shape: Shape) -> list[tuple[Index, Index]]:
        return [(extents.product(shape[:axis]), extent) for axis, extent in enumerate(shape)]

    found = {place: axis for axis, place in enumerate(places(result)) if place[1] not in (0, 1)}
    return tuple(found.get(place) for place in places(source))


def as_slices(
    op: array.ViewOp, sizes: Mapping[str, int]
) -> tuple[tuple[int | slice, ...], tuple[int, ...]] | None:
    """The view as a NumPy index, and the view's axis for each axis that is left after it.

    None for a diagonal or a sliding window.
    """
    rank = len(op.type.shape)
    axes = _used(op.at, rank)
    if len(set(axes)) < len(axes) or any(len(_used((index,), rank)) > 1 for index in op.at):
        return None
    origin = {**sizes, **{f"d{axis}": 0 for axis in range(rank)}}
    slices: list[int | slice] = []
    for index in op.at:
        start = extents.evaluate(index, origin)
        if not (moving := _used((index,), rank)):
            slices.append(start)
            continue
        step = extents.evaluate(index, origin | {f"d{moving[0]}": 1}) - start
        stop = start + step * extents.evaluate(op.type.shape[moving[0]], sizes)
        if step == 0 or stop == start:
            return None
        slices.append(slice(start, stop if stop >= 0 else None, step))
    return tuple(slices), tuple(axes)
