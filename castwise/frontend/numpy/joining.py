"""Joining and splitting. A join is a chain of updates, which fuses into its users."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError, TraceError
from castwise.frontend.numpy import positions, views
from castwise.frontend.numpy.parameters import (
    axis_of,
    common_dtype,
    converted,
    is_sequence,
    shape_text,
)
from castwise.frontend.tracing import layouts, primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.operands import is_traced
from castwise.frontend.tracing.primitives import as_index, asarray, deliver, integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import DType
from castwise.ir.extents import Index, axis_symbols
from castwise.ir.index_maps import replaced

LIBRARY = Library()
implements = LIBRARY.implements

_MAX_INTERLEAVED = 4


def _unified(name: str, arrays: Any, out: Any, dtype: Any, casting: Any) -> list[Tracer]:
    """The operands of a join, in the dtype of its result."""
    given = list(arrays)
    if not given:
        raise ArgumentError(f"need at least one array to {name}")
    if dtype is None and out is None:
        common = common_dtype(name, [_as_operand(each) for each in given])
        return [_as(each, common) for each in given]
    wanted = asarray(out).dtype if dtype is None else dtypes.supported(dtype)
    for each in map(asarray, given):
        if not np.can_cast(each.dtype, wanted, casting):
            raise DTypeError(f"cannot cast {each.dtype} to {wanted} by the rule {casting!r}")
    return [primitives.cast(each, wanted) for each in given]


def _as(value: Any, dtype: DType) -> Tracer:
    """A part that needs no cast is not copied, since its strides decide the order of a join."""
    return value if isinstance(value, Tracer) and value.dtype == dtype else converted(value, dtype)


def _as_operand(value: Any) -> Any:
    """NumPy makes a float64 array of a Python float here. Only `promotion="numpy"` follows it."""
    return asarray(value) if primitives.mode().name == "numpy" else value


def joined(parts: Sequence[Tracer], axis: int) -> Tracer:
    """Concatenates arrays of one dtype."""
    first = parts[0]
    for part in parts:
        others = zip(replaced(first.dims, axis), replaced(part.dims, axis))
        if part.ndim != first.ndim or not all(itertools.starmap(sizes().unify, others)):
            shapes = f"{shape_text(first)} and {shape_text(part)}"
            raise ArgumentError(f"cannot join the shapes {shapes} along axis {axis}")
    starts: list[Index] = [0, *itertools.accumulate(part.dims[axis] for part in parts)]
    result = primitives.full(replaced(first.dims, axis, starts[-1]), 0, first.dtype)
    position = axis_symbols(first.ndim)
    for part, start in zip(parts, starts):
        result = primitives.update(result, part, replaced(position, axis, position[axis] + start))
    return result.copy_in(_order(parts))


def _order(parts: Sequence[Tracer]) -> layouts.Order:
    return layouts.of_join([part.layout for part in parts]) if parts[0].ndim > 1 else ()


@implements(np.concatenate)
def concatenate(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    parts = _unified("concatenate", arrays, out, dtype, casting)
    if axis is None:
        parts, axis = [views.ravel(part) for part in parts], 0
    if not all(part.ndim for part in parts):
        raise ArgumentError("zero-dimensional arrays cannot be concatenated; use np.stack")
    return deliver(joined(parts, axis_of(axis, parts[0].ndim)), out)


@implements(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    parts = _unified("stack", arrays, out, dtype, casting)
    if not all(primitives.same_shape(parts[0].dims, part.dims) for part in parts):
        shapes = dict.fromkeys(map(shape_text, parts))
        raise ArgumentError(f"np.stack needs arrays of one shape, not {' and '.join(shapes)}")
    axis = axis_of(axis, parts[0].ndim + 1)
    slabs = [views.expand_dims(part, axis) for part in parts]
    if axis == parts[0].ndim and len(parts) <= _MAX_INTERLEAVED:
        return deliver(primitives.interleave(parts).copy_in(_order(slabs)), out)
    return deliver(joined(slabs, axis), out)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tracer:
    parts = _unified("vstack", tup, None, dtype, casting)
    return joined([views.with_rank(part, 2) for part in parts], 0)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tracer:
    parts = [views.with_rank(part, 1) for part in _unified("hstack", tup, None, dtype, casting)]
    return joined(parts, int(parts[0].ndim > 1))


@implements(np.dstack)
def dstack(tup: Any) -> Tracer:
    return concatenate([views.atleast_3d(part) for part in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Tracer:
    parts = [asarray(part) for part in tup]
    return concatenate([x if x.ndim > 1 else views.reshape(x, (-1, 1)) for x in parts], 1)


@implements(np.block)
def block(arrays: Any) -> Tracer:
    def depth(item: Any) -> int:
        if not isinstance(item, list):
            return 0
        if len(depths := set(map(depth, item))) != 1:
            raise ArgumentError("np.block needs lists that are not empty, and nested equally deep")
        return 1 + depths.pop()

    def rank(item: Any) -> int:
        return max(map(rank, item)) if isinstance(item, list) else asarray(item).ndim

    def build(item: Any, level: int) -> Tracer:
        if not level:
            return views.with_rank(asarray(item), final_rank)
        return concatenate([build(each, level - 1) for each in item], -level)

    final_rank = max(depth(arrays), rank(arrays))
    return build(arrays, depth(arrays)) if depth(arrays) else asarray(arrays).copy()


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Tracer:
    return concatenate([arr, values], axis)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tracer]:
    x = asarray(ary)
    axis = axis_of(axis, x.ndim)
    length = x.dims[axis]
    if is_sequence(indices_or_sections):
        cuts = [positions.clamped(as_index(cut), length, 0, length) for cut in indices_or_sections]
    else:
        count = integer(indices_or_sections, "the number of sections")
        if count < 1:
            raise ArgumentError("the number of sections must be larger than 0")
        each, extra = length // count, length % count
        if not sizes().moves(length):
            sizes().holds(length % count, "==", extra := sizes().value(extra))
        cuts = [k * each + extents.minimum(k, extra) for k in range(1, count)]
        length = count * each + extra  # in terms of `each`, so equal sections match in shape
    return [
        views.sliced(x, axis, start, sizes().larger(stop - start, 0))
        for start, stop in itertools.pairwise([0, *cuts, length])
    ]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tracer]:
    parts = array_split(ary, indices_or_sections, axis)
    if not is_sequence(indices_or_sections):
        message = "array split does not result in an equal division; use np.array_split"
        primitives.require(asarray(ary).dims[axis] % len(parts), "==", 0, message)
    return parts


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Tracer]:
    if asarray(ary).ndim < 2:
        raise ArgumentError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Tracer]:
    return split(ary, indices_or_sections, int(asarray(ary).ndim > 1))


@implements(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Tracer]:
    return split(ary, indices_or_sections, 2)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Tracer:
    """Unrolled, like the Python loop that it is in NumPy."""
    axis = axis_of(axis, asarray(arr).ndim)
    x = views.moveaxis(arr, axis, -1)
    others = tuple(map(sizes().pin, x.dims[:-1]))
    results = stack([func1d(x[place], *args, **kwargs) for place in np.ndindex(others)])
    results = primitives.reshape(results.copy(), (*others, *results.dims[1:]))
    new = range(len(others), results.ndim)
    return views.moveaxis(results, new, range(axis, axis + len(new)))


class Joiner:
    """`np.r_` or `np.c_`, which NumPy does not dispatch."""

    def __init__(self, original: Any) -> None:
        self.original = original

    def __getitem__(self, key: Any) -> Any:
        if not is_traced(key):
            return self.original[key]
        items = key if isinstance(key, tuple) else (key,)
        if isinstance(items[0], str):
            raise TraceError("np.r_ is compiled without a leading string; use np.concatenate")
        parts = [np.r_[item] if isinstance(item, slice) else item for item in items]
        dtype = common_dtype("concatenate", parts)
        arrays = [views.with_rank(_as(part, dtype), 1) for part in parts]
        return concatenate(arrays) if self.original is np.r_ else column_stack(arrays)
