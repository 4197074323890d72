"""`ufunc.reduceat`: a loop over the segments, whose steps are independent."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.dialects.array import REORDERABLE
from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import gathers, joining, reductions, views
from castwise.frontend.numpy.parameters import axes_of, converted, rounded, widened
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.digits import with_all_digits
from castwise.frontend.tracing.indices import bound
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.primitives import elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index
from castwise.ir.index_maps import replaced

LIBRARY = Library()
implements = LIBRARY.implements

_BLOCK = 512
"""A long segment takes the totals of whole blocks, which are computed side by side."""
_LONG = 16 * _BLOCK


@implements(np.ufunc.reduceat)
def reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Tracer:
    x, starts = primitives.asarray(array), converted(gathers.integers(indices), I64)
    if not x.ndim:
        raise DTypeError("np.ufunc.reduceat needs an array with an axis")
    if starts.ndim != 1:
        raise ArgumentError("the indices of np.ufunc.reduceat need one dimension")
    if len(axes := axes_of(axis, x.ndim)) != 1:
        raise ArgumentError("np.ufunc.reduceat works along one axis")
    (axis,), loop = axes, reductions.loop_dtype(ufunc, x, dtype, out)
    length, shape = primitives.index(x.dims[axis]), replaced(x.dims, axis, starts.dims[0])
    primitives.check((starts < 0) | (starts >= length), IndexError, "an index is out of bounds")
    if 0 in (*shape, *x.dims):
        return reductions.finish(primitives.full(shape, 0, loop), (), False, out)
    ends = joining.joined([starts[1:], views.ravel(length)], 0)
    x = converted(x, loop) if dtype is None else primitives.cast(x, loop)
    x = widened(x, loop) if ufunc.__name__ in REORDERABLE else x
    (result,) = with_all_digits(lambda x: _totals(ufunc, x, axis, starts, ends), x)
    return reductions.finish(rounded(result, loop).copy(), (), False, out)


def _named(number: Tracer, limit: Index) -> Index:
    return bound(DeviceNumber.of_node(number.node), limit)


def _totals(ufunc: np.ufunc, x: Tracer, axis: int, starts: Tracer, ends: Tracer) -> list[Tracer]:
    kind, length = ufunc.__name__, x.dims[axis]
    blocks = None
    if kind in REORDERABLE and not sizes().moves(length) and sizes().holds(length, ">=", _LONG):
        whole = views.sliced(x, axis, 0, length // _BLOCK * _BLOCK)
        rows = primitives.reshape(whole, replaced(x.dims, axis, length // _BLOCK, _BLOCK))
        blocks = primitives.reduce(kind, rows, [axis + 1])

    def total(items: Tracer, first: Tracer, last: Tracer) -> Tracer:
        start = _named(first, items.dims[axis] + 1)
        count = _named(last - first, items.dims[axis] + 1 - start)
        return primitives.reduce(kind, views.sliced(items, axis, start, count), [axis])

    def edge(first: Tracer, last: Tracer) -> Tracer:
        """Less than a block. That bound keeps it in the kernel where a driver limits loops."""
        start = _named(first, length + 1)
        count = extents.minimum(_named(last - first, _BLOCK), length - start)
        return primitives.reduce(kind, views.sliced(x, axis, start, count), [axis])

    def segment(first: Tracer, last: Tracer) -> Tracer:
        start = _named(first, length)
        head = views.picked(x, axis, start)

        def further(k: Index, so_far: Tracer) -> list[Tracer]:
            return [ufunc(so_far, views.picked(x, axis, start + 1 + k))]

        if kind not in REORDERABLE:
            return regions.repeat(_named(last - first - 1, length - start), [head], further)[0]
        if blocks is None:
            found = total(x, first, last)
        else:
            low, high = (first + (_BLOCK - 1)) // _BLOCK, last // _BLOCK
            left = np.minimum(low * _BLOCK, last)
            edges = ufunc(edge(first, left), edge(np.maximum(high * _BLOCK, left), last))
            found = ufunc(edges, total(blocks, low, high))
        return elementwise("where", last > first + 1, found, head)

    def step(k: Index, result: Tracer) -> list[Tracer]:
        found = segment(views.picked(starts, 0, k), views.picked(ends, 0, k))
        at = extents.axis_symbols(x.ndim - 1)
        return [primitives.update(result, found, (*at[:axis], k, *at[axis:]))]

    empty = primitives.full(replaced(x.dims, axis, starts.dims[0]), 0, x.dtype)
    return regions.repeat(starts.dims[0], [empty], step)
