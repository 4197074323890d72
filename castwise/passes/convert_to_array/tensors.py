"""The rules for `tensor`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IntegerType
from xdsl.ir import SSAValue

from castwise.errors import IRError
from castwise.ir import extents, index_maps
from castwise.ir.dtypes import BOOL, I64
from castwise.ir.extents import Index, Shape
from castwise.passes.convert_to_array import access
from castwise.passes.convert_to_array.access import OUT_OF_RANGE, Position
from castwise.passes.convert_to_array.arithmetic import cast, compute
from castwise.passes.convert_to_array.control import needs_single_points
from castwise.passes.convert_to_array.converter import Converter, Rule
from castwise.passes.convert_to_array.emitter import (
    MOST_FROM_DATA,
    Emitter,
    Failure,
    Points,
    joined,
    plainest,
)
from castwise.passes.convert_to_array.types import dimensions_of, dtype_of
from castwise.rewriting.builder import Value


def _mixed(
    converter: Converter, static: Iterable[int | None], dynamic: Sequence[SSAValue]
) -> list[Value]:
    """MLIR's list of constants, with an operand in the place of each that is dynamic."""
    entries, given = [None if n == DYNAMIC_INDEX else n for n in static], converter.each(dynamic)
    if entries.count(None) != len(given):
        raise IRError(f"needs {entries.count(None)} dynamic sizes, not {len(given)}")
    return [given.pop(0) if n is None else converter.emitter.constant(n, I64) for n in entries]


def _listed(
    converter: Converter,
    static: DenseArrayBase[IntegerType],
    dynamic: Sequence[SSAValue],
    rank: int,
) -> list[Value]:
    if len(static) != rank:
        raise IRError(f"needs one entry in each list for each of {rank} axes")
    return _mixed(converter, static.get_values(), dynamic)


def _declared_shape(converter: Converter, result: SSAValue, sizes: Sequence[SSAValue]) -> Shape:
    values = _mixed(converter, dimensions_of(result.type), sizes)
    return tuple(map(converter.emitter.extent, values))


def _empty(converter: Converter, op: tensor.EmptyOp) -> list[Value]:
    shape = _declared_shape(converter, op.tensor, op.dynamic_sizes)
    return [converter.emitter.constant(0, dtype_of(op.tensor.type), shape)]


def _splat(converter: Converter, op: tensor.SplatOp) -> list[Value]:
    shape = _declared_shape(converter, op.result, op.dynamicSizes)
    return [converter.emitter.broadcast(converter.value(op.input), shape)]


def _from_elements(converter: Converter, op: tensor.FromElementsOp) -> list[Value]:
    emitter, elements = converter.emitter, converter.each(op.elements)
    shape = op.result.type.get_shape()
    if None in dimensions_of(op.result.type) or math.prod(shape) != len(elements):
        raise IRError(f"cannot make {op.result.type} of {len(elements)} elements")
    numbers = [each.constant for each in elements]
    if None not in numbers:
        return [emitter.dense(np.array(numbers, dtype_of(op.result.type)).reshape(shape))]
    result = emitter.reshape(emitter.interleave(elements), shape)
    converter.elements[result.ssa] = elements
    return [result]


def _dim(converter: Converter, op: tensor.DimOp) -> list[Value]:
    emitter, (source, axis) = converter.emitter, converter.each(op.operands)
    if isinstance(number := axis.constant, int) and 0 <= number < len(source.shape):
        return [emitter.integer(source.shape[number])]
    return [_element(converter, emitter.interleave([*map(emitter.integer, source.shape)]), [axis])]


def _bound(emitter: Emitter, source: Value, indices: Sequence[Value]) -> Shape:
    return tuple(emitter.named(i, n, OUT_OF_RANGE) for i, n in zip(indices, source.shape))


def _expect_indices(source: Value, indices: Sequence[Value]) -> None:
    if len(indices) != len(source.shape):
        raise IRError(f"needs {len(source.shape)} indices, not {len(indices)}")


def _element(converter: Converter, source: Value, indices: Sequence[Value]) -> Value:
    emitter, numbers = converter.emitter, [index.constant for index in indices]
    _expect_indices(source, indices)
    fixed = [i for i, n in zip(numbers, source.shape) if type(i) is type(n) is int and 0 <= i < n]
    if len(fixed) == len(indices):  # a size that went into a tensor comes out as what it was
        offset = extents.evaluate(index_maps.flatten(fixed, source.shape), {})
        if source.ssa in converter.elements:
            return converter.elements[source.ssa][offset]
        if source.ssa in emitter.tables:
            return emitter.constant(emitter.tables[source.ssa].flat[offset], source.dtype)
    if emitter.points is None:
        return access.read(emitter, source, _bound(emitter, source, indices), ())
    return access.read_where_run(emitter, source, indices, joined(*(i.shape for i in indices)))


def _extract(converter: Converter, op: tensor.ExtractOp) -> list[Value]:
    return [_element(converter, converter.value(op.tensor), converter.each(op.indices))]


def _insert(converter: Converter, op: tensor.InsertOp) -> list[Value]:
    emitter, (scalar, base, *indices) = converter.emitter, converter.each(op.operands)
    _expect_indices(base, indices)
    return [access.write(emitter, base, _bound(emitter, base, indices), scalar)]


def _kept_axes(sizes: Sequence[int], part: SSAValue) -> list[int]:
    """The axes of a slice that the type of `part` has. It may leave out any of size 1."""
    wanted, kept = dimensions_of(part.type), list[int]()
    for axis, size in enumerate(sizes):
        if size != 1 or wanted[len(kept) :][:1] == (1,):
            kept.append(axis)
    if len(kept) != len(wanted):
        raise IRError(f"the sizes do not fit {part.type}")
    return kept


def _slice(
    converter: Converter,
    op: tensor.ExtractSliceOp | tensor.InsertSliceOp,
    whole: Shape,
    part: SSAValue,
) -> tuple[Position, Shape]:
    """Where the slice lies in the whole, and its shape without the axes that are left out."""
    emitter, rank = converter.emitter, len(whole)
    offsets = _listed(converter, op.static_offsets, op.offsets, rank)
    sizes = _listed(converter, op.static_sizes, op.sizes, rank)
    strides = _listed(converter, op.static_strides, op.strides, rank)
    kept = _kept_axes(op.static_sizes.get_values(), part)
    shape = tuple(
        emitter.extent(sizes[k], whole[k] if strides[k].constant else MOST_FROM_DATA) for k in kept
    )
    position: list[Index | Value] = []
    for axis, (offset, stride) in enumerate(zip(offsets, strides)):
        start = emitter.named(offset, whole[axis] + 1, OUT_OF_RANGE)
        if axis in kept:
            along = compute(emitter, "arith.muli", emitter.counter(shape, kept.index(axis)), stride)
            position.append(compute(emitter, "arith.addi", emitter.integer(start), along))
        else:
            position.append(start)
    return position, shape


def _extract_slice(converter: Converter, op: tensor.ExtractSliceOp) -> list[Value]:
    source = converter.value(op.source)
    return [access.read(converter.emitter, source, *_slice(converter, op, source.shape, op.result))]


def _insert_slice(converter: Converter, op: tensor.InsertSliceOp) -> list[Value]:
    emitter, part, base = converter.emitter, converter.value(op.source), converter.value(op.dest)
    if part.dtype != base.dtype:
        raise IRError(f"cannot insert {op.source.type} into {op.dest.type}")
    position, shape = _slice(converter, op, base.shape, op.source)
    part = emitter.conform(part, shape, "the sizes are not those of the inserted tensor")
    return [access.write(emitter, base, position, part)]


def _groups(op: tensor.CollapseShapeOp | tensor.ExpandShapeOp, expanded: Shape) -> Shape:
    """The shape in which each group of axes of `expanded` is one."""
    groups = [[axis.value.data for axis in group] for group in op.reassociation]
    if groups and [axis for group in groups for axis in group] != list(range(len(expanded))):
        raise IRError(f"the groups must list each of {len(expanded)} axes in order")
    return tuple(extents.product(expanded[axis] for axis in group) for group in groups)


def _reshaped(emitter: Emitter, source: Value, shape: Shape) -> Value:
    counts = extents.product(source.shape), extents.product(shape)
    emitter.equate(*counts, "the number of elements changes")
    return emitter.reshape(source, shape)


def _collapse_shape(converter: Converter, op: tensor.CollapseShapeOp) -> list[Value]:
    source = converter.value(op.src)
    return [_reshaped(converter.emitter, source, _groups(op, source.shape))]


def _expand_shape(converter: Converter, op: tensor.ExpandShapeOp) -> list[Value]:
    emitter, source = converter.emitter, converter.value(op.src)
    rank = len(dimensions_of(op.result.type))
    sizes = _listed(converter, op.static_output_shape, op.dynamic_output_shape, rank)
    shape = tuple(map(emitter.extent, sizes))
    for have, want in zip(source.shape, _groups(op, shape)):
        emitter.equate(have, want, "the sizes of a group do not multiply to its axis")
    return [_reshaped(emitter, source, shape)]


def _reshape(converter: Converter, op: tensor.ReshapeOp) -> list[Value]:
    emitter, (source, sizes) = converter.emitter, converter.each(op.operands)
    dimensions, shape = dimensions_of(op.result.type), list[Index]()
    sizes = emitter.conform(sizes, (len(dimensions),), "it needs one size for each axis")
    for axis, declared in enumerate(dimensions):
        size = _element(converter, sizes, [emitter.integer(axis)])
        size = cast(emitter, "arith.index_cast", size, I64)
        if declared is None:
            shape.append(emitter.extent(size))
        else:
            wrong = Failure("ValueError", f"the sizes are not those of {op.result.type}")
            emitter.check(wrong, flag=size != declared)
            shape.append(declared)
    return [_reshaped(emitter, source, tuple(shape))]


def _concat(converter: Converter, op: tensor.ConcatOp) -> list[Value]:
    emitter, parts, axis = converter.emitter, converter.each(op.inputs), op.dim.value.data
    if axis < 0:
        raise IRError(f"there is no axis {axis}")
    common = tuple(map(plainest, zip(*(part.shape for part in parts))))
    shape = index_maps.replaced(common, axis, sum(part.shape[axis] for part in parts))
    result, here = emitter.constant(0, parts[0].dtype, shape), extents.axis_symbols(len(shape))
    start: Index = 0
    for part in parts:
        own = index_maps.replaced(shape, axis, part.shape[axis])
        part = emitter.conform(part, own, "the operands differ along another axis")
        at = index_maps.replaced(here, axis, here[axis] + start)
        result, start = access.write(emitter, result, at, part), start + own[axis]
    return [result]


def _pad(converter: Converter, op: tensor.PadOp) -> list[Value]:
    emitter, source = converter.emitter, converter.value(op.source)
    rank = len(source.shape)
    low = [*map(emitter.extent, _listed(converter, op.static_low, op.low, rank))]
    high = [*map(emitter.extent, _listed(converter, op.static_high, op.high, rank))]
    shape = tuple(map(sum, zip(low, source.shape, high)))
    if needs_single_points(converter, op.region.block):
        raise IRError("cannot convert a region that holds a loop or makes a tensor")
    counters, margin = [emitter.counter(shape, k) for k in range(rank)], emitter.constant(0, BOOL)
    for counter, start, extent in zip(counters, low, source.shape):
        first, end = (emitter.index(n, I64, counter.shape) for n in (start, start + extent))
        margin = compute(emitter, "arith.ori", margin, (counter < first) | (counter >= end))
    with emitter.at(Points(shape, margin)):
        filling = converter.block(op.region.block, counters)
    if [each.dtype for each in filling] != [source.dtype]:
        raise IRError("its region must yield one element")
    at = [axis + start for axis, start in zip(extents.axis_symbols(rank), low)]
    return [access.write(emitter, emitter.broadcast(filling[0], shape), at, source)]


RULES: dict[str, Rule] = {
    "tensor.cast": lambda converter, op: converter.each(op.operands),
    "tensor.collapse_shape": _collapse_shape,
    "tensor.concat": _concat,
    "tensor.dim": _dim,
    "tensor.empty": _empty,
    "tensor.expand_shape": _expand_shape,
    "tensor.extract": _extract,
    "tensor.extract_slice": _extract_slice,
    "tensor.from_elements": _from_elements,
    "tensor.insert": _insert,
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.reshape": _reshape,
    "tensor.splat": _splat,
}
