"""The ops that only move elements. In an index map, d0, d1, ... are a position in the part."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, var_operand_def

from castwise.dialects import promotion
from castwise.dialects.array.base import ArrayOp, ConstantOp, Simpler, whole_extents
from castwise.ir import boxes, extents, index_maps
from castwise.ir.attributes import IndicesAttr, IntegerAttr, TensorType
from castwise.ir.boxes import Box
from castwise.ir.dtypes import I32, I64
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import long_axes
from castwise.ir.interfaces import (
    Alias,
    Evaluator,
    Lookup,
    Movement,
    Requirement,
    Source,
    Tile,
    Trim,
)
from castwise.ir.op import Op
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor, type_of


class AliasOp(ArrayOp, Alias):
    """One operand, `source`, and one result of its dtype."""

    result = result_def(TensorType)

    def verify_(self) -> None:
        self.expect_dtype_kept()
        super().verify_()

    @property
    def source_shape(self) -> Shape:
        return type_of(self.source).shape

    def requirements(self, sizes: Sizes) -> Iterable[Requirement]:
        return whole_extents(self.type.shape)

    def simpler(self) -> Simpler:
        shape, first = self.type.shape, self.source.owner
        if isinstance(first, ConstantOp):
            return first.value.data
        here = index_maps.through_broadcast(extents.axis_symbols(len(shape)), shape)
        if self.source_shape == shape and self.source_of(here).position == here:
            return self.source
        return self.after(first) if type(first) is type(self) else None

    def after(self, first: Any) -> Op | None:
        """One op that does the work of `first`, which is of the same class, and then its own."""
        return None


@irdl_op_definition
class BroadcastOp(AliasOp):
    """Adds leading axes, and stretches axes whose extent is the constant 1."""

    name = "array.broadcast"

    def check(self) -> None:
        joined = promotion.broadcast_shapes([self.source_shape, self.type.shape])
        self.expect(joined == self.type.shape, f"cannot make {self.type} of {type_of(self.source)}")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return [np.broadcast_to(operands[0], on.shape(self.type.shape))]

    def source_of(self, position: Shape) -> Source:
        return Source(self.source, index_maps.through_broadcast(position, self.source_shape))

    def tile(self, box: Box) -> Tile:
        return Tile(box, [boxes.stretched(box, self.source_shape)])

    def after(self, first: BroadcastOp) -> Op:
        return BroadcastOp.make([first.source], self.types, {})


def _check_map(op: Op, at: Shape, whole: Shape, part: Shape) -> None:
    op.expect(len(at) == len(whole), f"needs one index for each of {len(whole)} axes")
    ranges = extents.by_axis(part)
    for index, extent in zip(at, whole):
        reach = extents.span(index, ranges)
        op.expect(reach, f"needs an affine index, not {index}")
        assert reach is not None
        outside = any(extents.is_nonnegative(x) for x in (-reach[0] - 1, reach[1] - extent))
        op.expect(0 in part or not outside, f"has index {index} outside an extent of {extent}")


def _in_range(at: Shape, whole: Shape, part: Shape, sizes: Sizes) -> Iterator[Requirement]:
    ranges = extents.by_axis(part)
    for index, extent in zip(() if sizes.is_empty(part) else at, whole):
        low, high = extents.span(index, ranges) or (0, 0)
        for condition in (Condition(low, ">=", 0), Condition(high, "<", extent)):
            yield Requirement(condition, "an index is out of range")


@irdl_op_definition
class ViewOp(AliasOp):
    """`result[d0, d1, ...] = source[at]`, for an affine map: a slice, transpose, flip or window."""

    name = "array.view"
    at = prop_def(IndicesAttr)

    @property
    def named_axes(self) -> int:
        return len(self.type.shape)

    def check(self) -> None:
        _check_map(self, self.at.data, self.source_shape, self.type.shape)

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        shape = on.shape(self.type.shape)
        return [np.broadcast_to(operands[0][on.positions(self.at.data, shape)], shape)]

    def source_of(self, position: Shape) -> Source:
        return Source(self.source, tuple(extents.at_position(i, position) for i in self.at.data))

    def requirements(self, sizes: Sizes) -> Iterator[Requirement]:
        yield from super().requirements(sizes)
        yield from _in_range(self.at.data, self.source_shape, self.type.shape, sizes)

    def tile(self, box: Box) -> Tile:
        moved = self.source_of(boxes.positions(box)).position
        spans = (extents.span(index, extents.by_axis(boxes.shape_of(box))) for index in moved)
        reach = tuple(
            (span[0], span[1] - span[0] + 1) if span else (0, extent)
            for span, extent in zip(spans, self.source_shape)
        )
        return Tile(box, [reach], {"at": tuple(i - start for i, (start, _) in zip(moved, reach))})

    def after(self, first: ViewOp) -> Op | None:
        at, ranges = first.source_of(self.at.data).position, extents.by_axis(self.type.shape)
        affine = all(extents.span(index, ranges) for index in at)
        return ViewOp.make([first.source], self.types, {"at": at}) if affine else None


@irdl_op_definition
class ReshapeOp(AliasOp):
    """The same elements in C order, in another shape."""

    name = "array.reshape"

    WORK: ClassVar[int] = 0

    @property
    def _counts(self) -> tuple[Index, Index]:
        return extents.product(self.source_shape), extents.product(self.type.shape)

    def check(self) -> None:
        gap = self._counts[0] - self._counts[1]
        self.expect(gap == 0 or not isinstance(gap, int), "cannot change the number of elements")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return [np.reshape(operands[0], on.shape(self.type.shape))]

    def source_of(self, position: Shape) -> Source:
        found = index_maps.through_reshape(position, self.type.shape, self.source_shape)
        return Source(self.source, found, largest=extents.product(self.source_shape))

    def sources(self, position: Shape, sizes: Sizes) -> Sequence[Source]:
        """Axes whose extents only happen to match need no division either."""
        shapes, count = (self.type.shape, self.source_shape), extents.product(self.source_shape)
        if min(len(long_axes(shape)) for shape in shapes) < 2 or not sizes.is_large(count):
            return [self.source_of(position)]
        found = index_maps.through_reshape(position, *shapes, sizes.are_equal)
        return [Source(self.source, found, largest=count)]

    def requirements(self, sizes: Sizes) -> Iterator[Requirement]:
        yield from super().requirements(sizes)
        before, after = self._counts
        yield Requirement(Condition(before, "==", after), "cannot reshape")

    def tile(self, box: Box) -> Tile:
        """Rows of the result come from the rows of the source that hold them."""
        source, shape = self.source_shape, self.type.shape
        if long_axes(source) == long_axes(shape):
            ranges = (each for each, extent in zip(box, shape) if extent != 1)
            return Tile(box, [tuple((0, 1) if e == 1 else next(ranges) for e in source)])
        while source and shape and source[-1] == shape[-1]:
            source, shape = source[:-1], shape[:-1]
        tail = box[len(shape) :]
        if not shape or not source or 0 in source or box[0] == (0, shape[0]):
            return Tile(boxes.whole(shape) + tail, [boxes.whole(source) + tail])
        (start, length), new, old = box[0], extents.product(shape[1:]), extents.product(source[1:])
        first = start * new // old
        count = extents.ceil_div((start + length) * new, old) - first
        if source[0] == 1:
            first, count = 0, 1
        trim = None
        if count * old != length * new:
            kept, (along, *rest) = boxes.shape_of(tail), extents.axis_symbols(1 + len(tail))
            at = (along + start * new - first * old, *rest)
            trim = Trim((count * old, *kept), at, (length * new, *kept))
        rows = ((first, count), *boxes.whole(source[1:]), *tail)
        return Tile((box[0], *boxes.whole(shape[1:]), *tail), [rows], trim=trim)

    def after(self, first: ReshapeOp) -> Op:
        return ReshapeOp.make([first.source], self.types, {})


@irdl_op_definition
class UpdateOp(ArrayOp, Movement):
    """`base`, with `result[at] = part[d0, d1, ...]`. No element is written twice."""

    name = "array.update"
    base = operand_def(TensorType)
    part = operand_def(TensorType)
    at = prop_def(IndicesAttr)
    result = result_def(TensorType)

    WORK: ClassVar[int] = 3

    @property
    def named_axes(self) -> int:
        return len(type_of(self.part).shape)

    def check(self) -> None:
        base, part, at = type_of(self.base), type_of(self.part), self.at.data
        self.expect(base == self.type, "gives the type of its first operand")
        self.expect(part.dtype == base.dtype, "needs operands of one dtype")
        _check_map(self, at, base.shape, part.shape)
        self.expect(index_maps.is_one_to_one(at, part.shape), "may write an element twice")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        base, part = operands
        if not self.at.data:
            return [part.reshape(()) if part.size else base]
        result = np.array(base)
        result[on.positions(self.at.data, part.shape)] = part
        return [result]

    def sources(self, position: Shape, sizes: Sizes) -> Sequence[Source]:
        shape, otherwise = type_of(self.part).shape, Source(self.base, position)
        if sizes.is_empty(shape):
            return [otherwise]
        found = index_maps.invert(self.at.data, shape, position)
        assert found is not None  # the verifier has inverted the same map
        return [Source(self.part, found.position, found.conditions, inside=False), otherwise]

    def requirements(self, sizes: Sizes) -> Iterator[Requirement]:
        yield from whole_extents(self.type.shape)
        yield from _in_range(self.at.data, self.type.shape, type_of(self.part).shape, sizes)

    def tile(self, box: Box) -> Tile:
        """It is cut only along the axes that the part spans in full, and in step with the base."""
        at, shape, part = self.at.data, self.type.shape, type_of(self.part).shape
        names, needed = extents.axis_symbols(len(part)), list(boxes.whole(part))
        alike = [
            k
            for k, index in enumerate(at)
            if (index, shape[k]) in zip(names, part)
            and not extents.names(index) & extents.names(*at[:k], *at[k + 1 :])
        ]
        for axis in alike:
            needed[names.index(at[axis])] = box[axis]
        box = boxes.only(box, shape, alike)
        return Tile(box, [box, tuple(needed)])


@irdl_op_definition
class InterleaveOp(ArrayOp, Movement):
    """Stacks its operands along a new last axis."""

    name = "array.interleave"
    parts = var_operand_def(TensorType)
    result = result_def(TensorType)

    def check(self) -> None:
        self.expect(len(set(self.inputs)) == 1, "needs operands of one type")
        first = type_of(self.parts[0])
        result = Tensor(first.dtype, (*first.shape, len(self.parts)))
        self.expect(self.type == result, f"gives {result} here")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return [np.stack(operands, axis=-1)]

    def sources(self, position: Shape, sizes: Sizes) -> Sequence[Source]:
        inner, last = position[:-1], position[-1]
        if isinstance(last, int):
            return [Source(self.parts[last % len(self.parts)], inner)]
        *chosen, otherwise = self.parts
        tested = (Source(part, inner, (Condition(last, "==", k),)) for k, part in enumerate(chosen))
        return [*tested, Source(otherwise, inner)]

    def requirements(self, sizes: Sizes) -> Iterable[Requirement]:
        return whole_extents(self.type.shape)

    def tile(self, box: Box) -> Tile:
        return Tile((*box[:-1], (0, len(self.parts))), [box[:-1]] * len(self.parts))


@irdl_op_definition
class GatherOp(ArrayOp, Lookup):
    """`np.take_along_axis`. Indices are clamped to the axis; the source's other axes broadcast."""

    name = "array.gather"
    axis = prop_def(IntegerAttr)
    result = result_def(TensorType)

    WORK: ClassVar[int] = 3

    @property
    def picked_axis(self) -> int:
        return self.axis.data

    def check(self) -> None:
        source, indices, picked = type_of(self.source), type_of(self.indices), self.axis.data
        self.expect_dtype_kept()
        self.expect(indices.dtype in (I32, I64), "needs i32 or i64 indices")
        self.expect(indices.shape == self.type.shape, "gives the shape of its indices")
        self.expect(picked < len(source.shape) == len(indices.shape), "has the wrong rank or axis")
        for axis, (have, want) in enumerate(zip(source.shape, indices.shape)):
            self.expect(axis == picked or have in (1, want), f"cannot broadcast axis {axis}")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        (source, indices), axis = operands, self.axis.data
        if not source.size:
            return [np.zeros(indices.shape, self.type.dtype)]
        return [np.take_along_axis(source, np.clip(indices, 0, source.shape[axis] - 1), axis)]

    def source_position(self, position: Shape, picked: Index) -> Shape:
        stretched = index_maps.through_broadcast(position, type_of(self.source).shape)
        return index_maps.replaced(stretched, self.axis.data, picked)

    def tile(self, box: Box) -> Tile:
        source = type_of(self.source).shape
        others = [axis for axis in range(len(box)) if axis != self.axis.data]
        return Tile(box, [boxes.only(boxes.stretched(box, source), source, others), box])
