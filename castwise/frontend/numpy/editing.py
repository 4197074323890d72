"""`np.delete` and `np.insert`."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.numpy import gathers, positions, views
from castwise.frontend.numpy.compacting import kept
from castwise.frontend.numpy.joining import joined
from castwise.frontend.numpy.on_data import are_constants
from castwise.frontend.numpy.parameters import converted, is_sequence
from castwise.frontend.numpy.sorting import order_of
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.indices import counted, is_from_data
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import as_index, asarray, like, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import BOOL, I64
from castwise.ir.extents import Index
from castwise.ir.index_maps import replaced

LIBRARY = Library()
implements = LIBRARY.implements


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Tracer:
    x, axis = views.along(arr, axis)
    if not (isinstance(obj, slice) or is_sequence(obj)):
        place = positions.position(obj, x.dims[axis], axis)
        after = views.sliced(x, axis, place + 1, x.dims[axis] - place - 1)
        return like(joined([views.sliced(x, axis, 0, place), after], axis), x, "A")
    ends = (obj.start, obj.stop, obj.step) if isinstance(obj, slice) else obj
    if sizes().moves(x.dims[axis]) or not are_constants(ends):
        return kept(x, _staying(obj, x.dims[axis]), axis)
    gone = obj.forced() if isinstance(obj, Tracer) else obj
    staying = asarray(np.delete(np.arange(sizes().pin(x.dims[axis])), gone))
    rest = gathers.select(x, {axis: staying})
    is_run = isinstance(gone, slice) or (np.size(gone) == 1 and np.asarray(gone).dtype != bool)
    return like(rest, x, "A") if is_run else rest


def _staying(gone: Any, length: Index) -> Tracer:
    if not isinstance(gone, slice) and (mask := asarray(gone)).dtype == BOOL:
        if mask.ndim != 1 or not sizes().unify(mask.dims[0], length):
            raise ArgumentError("a mask for np.delete needs one axis, as long as the array's")
        return primitives.elementwise("logical_not", mask)
    staying = primitives.full((length,), True, BOOL)
    staying[gone] = False
    return staying


def _gaps(indices: Any, length: Index) -> Tracer:
    """Places before an element or after the last, counted from the start."""
    given, size = converted(indices, I64), primitives.index(length)
    primitives.check((given < -size) | (given > size), IndexError, "an index is out of bounds")
    return asarray(np.clip(np.where(given < 0, given + size, given), 0, size))


def _gap(obj: Any, length: Index, axis: int) -> Index:
    if is_from_data(obj) or (isinstance(obj, Tracer) and not obj.known):
        return counted(_gaps(gathers.integers(obj), length), length)
    place = as_index(obj)
    if sizes().moves(place, length):
        return counted(_gaps(primitives.index(place), length), length)
    if sizes().holds(place, ">=", 0) and sizes().holds(length, ">=", place):
        return place
    return positions.position(place, length, axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Tracer:
    x, axis = views.along(arr, axis)
    length, new = x.dims[axis], views.with_rank(converted(values, x.dtype), x.ndim)
    if isinstance(obj, slice) or is_sequence(obj):
        given = gathers.positions((length,))[obj] if isinstance(obj, slice) else asarray(obj)
        if given.ndim != 1:
            raise ArgumentError("the positions for np.insert need one axis, or none")
        if given.dims != (0,):
            given = asarray(np.flatnonzero(given)) if given.dtype == BOOL else given
            given = gathers.integers(given)
        if given.dims != (1,):
            return like(_interleaved(x, _gaps(given, length), new, axis), x, "A")
        obj = given[0]
    else:
        new = views.moveaxis(new, 0, axis)
    place = _gap(obj, length, axis)
    new = primitives.broadcast(new, replaced(x.dims, axis, new.dims[axis]))
    before, after = views.sliced(x, axis, 0, place), views.sliced(x, axis, place, length - place)
    return like(joined([before, new, after], axis), x, "A")


def _interleaved(x: Tracer, gaps: Tracer, new: Tracer, axis: int) -> Tracer:
    """Each new slab moves up by the number of those that go before it."""
    (count,), length = gaps.dims, x.dims[axis]
    new = primitives.broadcast(new, replaced(x.dims, axis, count))
    if count == 0:
        return x.copy()
    order, numbers = order_of(gaps, 0), gathers.positions((count,))
    goals = gathers.lookup(gaps, order) + numbers
    is_old = primitives.full((length + count,), True, BOOL)
    is_old = primitives.scatter("replace", is_old, False, goals, 0, unique=True)
    olds_so_far = primitives.scan("add", converted(is_old, I64), 0) - 1
    first_new = primitives.index(length)
    sources = primitives.scatter("replace", olds_so_far, order + first_new, goals, 0, unique=True)
    return gathers.lookup(joined([x, new], axis), sources, axis)
