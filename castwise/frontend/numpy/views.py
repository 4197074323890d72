"""The functions that rearrange axes. Each is an index map, and shares memory as NumPy's does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from castwise.errors import ArgumentError
from castwise.frontend.numpy.parameters import (
    axes_of,
    axis_of,
    is_always,
    listed,
    shape_text,
)
from castwise.frontend.tracing import layouts, primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.primitives import as_index, as_shape, asarray, integer, sizes, view
from castwise.frontend.tracing.singles import is_count
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.extents import Index, axis_symbols
from castwise.ir.index_maps import replaced

LIBRARY = Library()
implements = LIBRARY.implements

_ONE_BY_CHANCE = (
    "a length that comes from data is 1 here, so np.squeeze would give fewer axes than in other "
    "calls; name the axis, or index with [0]"
)


def placed(x: Tracer, axes: Sequence[int], rank: int) -> Tracer:
    """A view with `rank` axes: those of `x` lie at `axes`, and the others have the extent 1."""
    position, found = axis_symbols(rank), dict(zip(axes, x.dims, strict=True))
    return view(x, [position[axis] for axis in axes], [found.get(k, 1) for k in range(rank)])


def sliced(x: Tracer, axis: int, start: Index, length: Index, step: int = 1) -> Tracer:
    position = axis_symbols(x.ndim)
    at = replaced(position, axis, start + step * position[axis])
    return view(x, at, replaced(x.dims, axis, length))


def picked(x: Tracer, axis: int, place: Index) -> Tracer:
    position = axis_symbols(x.ndim - 1)
    return view(x, (*position[:axis], place, *position[axis:]), replaced(x.dims, axis))


def with_rank(x: Tracer, rank: int) -> Tracer:
    """With leading axes of extent 1, if it has fewer than `rank`."""
    return x if x.ndim >= rank else placed(x, range(rank - x.ndim, rank), rank)


def along(a: Any, axis: Any) -> tuple[Tracer, int]:
    """For the functions that flatten their operand when `axis` is None."""
    x = ravel(a) if axis is None else with_rank(asarray(a), 1)
    return x, axis_of(0 if axis is None else axis, x.ndim)


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Tracer:
    x = asarray(a)
    order = tuple(reversed(range(x.ndim))) if axes is None else axes_of(axes, x.ndim)
    if len(order) != x.ndim:
        raise ArgumentError(f"the axes {order} do not match an array of shape {shape_text(x)}")
    return x if x.scalar else placed(x, [order.index(axis) for axis in range(x.ndim)], x.ndim)


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Tracer:
    x = asarray(a)
    first, second = axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    return transpose(x, [{first: second, second: first}.get(k, k) for k in range(x.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any) -> Tracer:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Tracer:
    x = asarray(a)
    sources, goals = axes_of(source, x.ndim), axes_of(destination, x.ndim)
    if len(sources) != len(goals):
        raise ArgumentError("moveaxis needs as many destinations as sources")
    moved, free = dict(zip(sources, goals)), (k for k in range(x.ndim) if k not in goals)
    places = [moved[k] if k in moved else next(free) for k in range(x.ndim)]
    return x if x.scalar else placed(x, places, x.ndim)


@implements(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Tracer:
    x = asarray(a)
    axis, start = axis_of(axis, x.ndim), x.ndim if start == x.ndim else axis_of(start, x.ndim)
    return moveaxis(x, axis, start - (axis < start))


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Tracer:
    x, wanted = asarray(a), list(as_shape(shape))
    unknown = [axis for axis, extent in enumerate(wanted) if is_negative(extent)]
    if len(unknown) > 1:
        raise ArgumentError("a shape can have only one unknown extent")
    for axis in unknown:
        total, rest = extents.product(x.dims), extents.product(replaced(wanted, axis))
        if sizes().moves(total, rest):
            primitives.require_elements([rest], "cannot reshape an empty array into this shape")
        elif not sizes().value(rest) or sizes().value(total) % sizes().value(rest):
            given = sizes().concrete(tuple(wanted))
            raise ArgumentError(f"cannot reshape an array of shape {shape_text(x)} into {given}")
        wanted[axis] = total // sizes().resolve(rest)
    if x.scalar and not wanted:
        return x
    turned = _in_fortran_order(x, layouts.letter(order, "C", "CFA"))
    source = transpose(x) if turned else x
    result = primitives.reshape(source.copy() if copy else source, wanted[:: -1 if turned else 1])
    if copy is False and result.cell is not x.cell:
        raise ArgumentError("this reshape needs a copy, which copy=False forbids")
    return transpose(result) if turned else result


def is_negative(extent: Index) -> bool:
    return sizes().holds(extent, "<", 0) if sizes().moves(extent) else sizes().value(extent) < 0


def _in_fortran_order(x: Tracer, order: str) -> bool:
    return x.layout.is_fortran if order == "A" else order == "F"


@implements(np.ravel)
def ravel(a: Any, order: Any = "C") -> Tracer:
    x, letter = asarray(a), layouts.letter(order, "C")
    if letter == "K":
        x = transpose(x, layouts.of_ufunc([x.layout], x.ndim))
    elif _in_fortran_order(x, letter):
        x = transpose(x)
    # Unlike reshape, ravel copies whatever has gaps.
    shape = (extents.product(x.dims),)
    return primitives.reshape(primitives.reshapable(x, shape, dense=True), shape)


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Tracer:
    x = asarray(a)
    for extent in (x.dims[k] for k in axes_of(axis, x.ndim) if is_count(x.dims[k])):
        if axis is None:
            primitives.require(extent, "!=", 1, _ONE_BY_CHANCE)
        else:
            primitives.require(extent, "==", 1, f"cannot squeeze axis {axis}, which is not 1 long")
    gone = [k for k in axes_of(axis, x.ndim) if axis is not None or is_always(x.dims[k], 1)]
    if not all(is_always(x.dims[k], 1) for k in gone):
        raise ArgumentError(f"cannot squeeze axis {axis} of the shape {shape_text(x)}")
    if x.scalar:
        return x
    position = iter(axis_symbols(x.ndim))
    at = [0 if k in gone else next(position) for k in range(x.ndim)]
    return view(x, at, [extent for k, extent in enumerate(x.dims) if k not in gone])


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Tracer:
    x = asarray(a)
    rank = x.ndim + len(listed(axis))
    new = axes_of(listed(axis), rank)
    return placed(x, [k for k in range(rank) if k not in new], rank)


def _one_or_all(results: list[Tracer]) -> Tracer | tuple[Tracer, ...]:
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.atleast_1d)
def atleast_1d(*arrays: Any) -> Any:
    return _one_or_all([with_rank(asarray(a), 1) for a in arrays])


@implements(np.atleast_2d)
def atleast_2d(*arrays: Any) -> Any:
    return _one_or_all([with_rank(asarray(a), 2) for a in arrays])


@implements(np.atleast_3d)
def atleast_3d(*arrays: Any) -> Any:
    flat = [with_rank(asarray(a), 2) for a in arrays]
    return _one_or_all([expand_dims(x, 2) if x.ndim == 2 else x for x in flat])


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Tracer:
    x = asarray(m)
    for k in axes_of(axis, x.ndim):
        x = sliced(x, k, x.dims[k] - 1, x.dims[k], -1)
    return x if x.ndim else Tracer(x.node)


@implements(np.flipud)
def flipud(m: Any) -> Tracer:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Any) -> Tracer:
    return flip(m, 1)


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Tracer:
    x = asarray(m)
    plane = axes_of(axes, x.ndim)
    if len(plane) != 2:
        raise ArgumentError("rot90 needs two axes")
    for _ in range(integer(k, "k") % 4):
        x = swapaxes(flip(x, plane[1]), *plane)
    return x


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tracer:
    return primitives.broadcast(array, primitives.checked_shape(shape))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tracer, ...]:
    arrays = [asarray(a) for a in args]
    shape = sizes().broadcast([x.dims for x in arrays])
    return tuple(x if x.dims == shape else primitives.broadcast(x, shape) for x in arrays)


def offset_of(number: Any, name: str) -> Index:
    """Which diagonal is meant."""
    return as_index(number) if type(number) is DeviceNumber else integer(number, name)


@implements(np.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Tracer:
    x, offset = moveaxis(a, (axis1, axis2), (-2, -1)), offset_of(offset, "offset")
    row, column = sizes().larger(-offset, 0), sizes().larger(offset, 0)
    height, width = x.dims[-2] - row, x.dims[-1] - column
    length = sizes().smaller(height, width)
    *batch, step = axis_symbols(x.ndim - 1)
    shape = (*x.dims[:-2], sizes().larger(length, 0))
    return view(x, (*batch, step + row, step + column), shape, writable=False)


@implements(np.linalg.diagonal)
def last_diagonal(x: Any, *, offset: Any = 0) -> Tracer:
    return diagonal(x, offset, -2, -1)


def windows(
    x: Tracer, lengths: Sequence[Index], axes: Sequence[int], writable: bool = False
) -> Tracer:
    position, shape = axis_symbols(x.ndim + len(axes)), list(x.dims)
    at = list(position[: x.ndim])
    for axis, length, step in zip(axes, lengths, position[x.ndim :]):
        if is_negative(length) or not sizes().proves(shape[axis], ">=", length):
            given = sizes().shown(tuple(lengths))
            message = f"a window of {given} does not fit the shape {shape_text(x)}"
            primitives.require(length, ">=", 0, message)
            primitives.require(shape[axis], ">=", length, message)
        at[axis] += step
        shape[axis] -= length - 1
    return view(x, at, (*shape, *lengths), writable)


@implements(sliding_window_view)
def sliding_windows(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Tracer:
    source, lengths = asarray(x), [as_index(each) for each in listed(window_shape)]
    axes = range(source.ndim) if axis is None else [axis_of(k, source.ndim) for k in listed(axis)]
    if len(axes) != len(lengths):
        raise ArgumentError(f"window_shape needs one length for each of {len(axes)} axes")
    return windows(source, lengths, axes, bool(writeable))


@implements(np.unstack)
def unstack(x: Any, *, axis: Any = 0) -> tuple[Tracer, ...]:
    source = asarray(x)
    axis = axis_of(axis, source.ndim)
    parts = (picked(source, axis, k) for k in range(sizes().pin(source.dims[axis])))
    return tuple(part if part.ndim else Tracer(part.node) for part in parts)  # elements are values
