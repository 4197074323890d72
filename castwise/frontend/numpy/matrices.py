"""Grids, triangles and diagonals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import gathers, repeating, views
from castwise.frontend.numpy.gathers import positions
from castwise.frontend.numpy.parameters import (
    choice,
    constant,
    converted,
)
from castwise.frontend.python import trees
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import axis_symbols

LIBRARY = Library()
implements = LIBRARY.implements


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    axes = list(range(len(xi)))
    if choice(indexing, "indexing", ("xy", "ij")) == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    lines = tuple(views.placed(views.reshape(x, -1), [axis], len(xi)) for x, axis in zip(xi, axes))
    grids = lines if sparse else views.broadcast_arrays(*lines)
    return trees.map_leaves(Tracer.copy, grids) if copy else grids


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Tracer, ...]:
    lines = [asarray(each) for each in args]
    if any(line.ndim != 1 for line in lines):
        raise ArgumentError("np.ix_ needs one-dimensional arrays")
    lines = [asarray(np.flatnonzero(line)) if line.dtype == BOOL else line for line in lines]
    return tuple(views.placed(line, [axis], len(lines)) for axis, line in enumerate(lines))


def _diagonals(m: Any) -> tuple[Tracer, Tracer]:
    """The array, and the diagonal that each element lies on. A vector stands for its rows."""
    x = asarray(m)
    if not x.ndim:
        raise ArgumentError("a triangle needs an array with at least one axis")
    row, column = axis_symbols(2)
    return x, primitives.index(column - row, (x.dims * 2)[-2:])


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Tracer:
    x, diagonal = _diagonals(m)
    return elementwise("where", diagonal >= converted(k, dtypes.I64), x, constant(0, x.dtype))


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Tracer:
    x, diagonal = _diagonals(m)
    return elementwise("where", diagonal <= converted(k, dtypes.I64), x, constant(0, x.dtype))


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Tracer:
    x = asarray(v)
    if x.ndim == 2:
        return views.diagonal(x, k)
    if x.ndim != 1:
        raise ArgumentError("np.diag needs an array of one or two dimensions")
    offset, (step,) = views.offset_of(k, "k"), axis_symbols(1)
    row, column = sizes().larger(-offset, 0), sizes().larger(offset, 0)
    side, at = x.dims[0] + row + column, (step + row, step + column)
    return primitives.update(primitives.full((side, side), 0, x.dtype), x, at)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Tracer:
    return diag(views.ravel(v), k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    x = asarray(a)
    if x.ndim < 2 or (x.ndim > 2 and len(set(sizes().concrete(x.dims))) > 1):
        raise ArgumentError("np.fill_diagonal needs a matrix, or an array of equal extents")
    rows, columns = x.dims[:2]
    wraps = wrap and columns != 0 and sizes().holds(columns + 1, "<", rows)
    if wraps:  # the diagonal of a tall matrix starts again below each square, after one row
        flat = x.flatten()
        count = extents.ceil_div(flat.dims[0], step := sizes().pin(columns) + 1)
        line = views.sliced(flat, 0, 0, count, step)
    else:
        line = primitives.view(x, axis_symbols(1) * x.ndim, [sizes().smaller(rows, columns)])
    values = repeating.resize(val, line.dims[0]) if primitives.type_of(val).shape else val
    primitives.assign(line if x is a else a, values)
    if wraps:
        primitives.assign(x, primitives.reshape(flat, x.dims))


@implements(np.diag_indices_from)
def diag_indices_from(arr: Tracer) -> tuple[Tracer, ...]:
    if arr.ndim < 2 or not all(sizes().unify(arr.dims[0], extent) for extent in arr.dims):
        raise ArgumentError("np.diag_indices_from needs two or more axes of one length")
    return (positions(arr.dims[:1]),) * arr.ndim


def _triangle_indices(indices_from: Callable[..., Any]) -> None:
    implements(indices_from)(lambda arr, k=0: indices_from(np.broadcast_to(0, arr.shape), k))


_triangle_indices(np.triu_indices_from)
_triangle_indices(np.tril_indices_from)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Tracer, ...]:
    if not dtypes.is_integer(asarray(indices).dtype):
        raise DTypeError("np.unravel_index needs integers")
    offset, dims = converted(indices, dtypes.I64), primitives.as_shape(shape)
    outside = (offset < 0) | (offset >= primitives.index(extents.product(dims)))
    primitives.check(outside, ValueError, "an index is out of bounds for this shape")
    step, found = -1 if choice(order, "order", ("C", "F")) == "C" else 1, []
    for extent in dims[::step]:
        offset, position = divmod(offset, primitives.index(extent))
        found.append(position)
    if not offset.ndim:
        return tuple(found[::step])
    slower = primitives.order_of([indices], offset.ndim) or range(offset.ndim)
    table = primitives.interleave(found[::step]).copy_in((*slower, offset.ndim))
    return views.unstack(table, axis=-1)  # NumPy's are views of one array too


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Tracer:
    coordinates, shape = [asarray(each) for each in multi_index], primitives.as_shape(dims)
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not len(coordinates) == len(modes) == len(shape):
        raise ArgumentError("np.ravel_multi_index needs an index and a mode for each extent")
    if any(dtypes.is_inexact(each.dtype) for each in coordinates):
        raise DTypeError("np.ravel_multi_index needs integers")
    step = 1 if choice(order, "order", ("C", "F")) == "C" else -1
    offset = constant(0, dtypes.I64)
    for coordinate, extent, how in list(zip(coordinates, shape, modes))[::step]:
        place, length = converted(coordinate, dtypes.I64), primitives.index(extent)
        if choice(how, "mode", ("raise", "wrap", "clip")) != "raise":
            place = gathers.in_range(place, extent, how)
        if how == "raise" or not sizes().proves(0, "<", extent):
            outside = (place < 0) | (place >= length)
            primitives.check(outside, ValueError, "a coordinate is out of bounds for this shape")
        offset = offset * length + place
    return offset
