"""Writing at positions that arrays of integers name."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from castwise.dialects.array import REPLACE
from castwise.frontend.numpy import gathers, views
from castwise.frontend.numpy.parameters import converted
from castwise.frontend.tracing import aliasing, primitives, windows
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.operands import stored
from castwise.frontend.tracing.primitives import sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.extents import Index, Shape, axis_symbols
from castwise.ir.index_maps import flatten

LIBRARY = Library()
implements = LIBRARY.implements

_SPARSE = 16
"""A write to fewer than one element in so many should not cost a pass over a view."""


class Targets:
    """The elements of `x[key]`, for arrays of indices by axis. If those lay apart, their axes lead.

    An index such as `np.arange(len(x))` pairs up rows, as a slice does, and needs no search.
    """

    def __init__(self, x: Tracer, indices: Mapping[int, Tracer], leading: bool = False) -> None:
        joint = gathers.joint_shape([each.dims for each in indices.values()])
        start = 0 if leading else min(indices)
        others = [axis for axis in range(x.ndim) if axis not in indices]
        kept = [x.dims[axis] for axis in others]
        self.x, self.shape = x, (*kept[:start], *joint, *kept[start:])
        self.paired = {axis: k + len(joint) * (k >= start) for k, axis in enumerate(others)}
        """The axes of `x` that run along one of `shape`."""
        self.named: dict[int, Tracer] = {}
        for axis, each in indices.items():
            counted = gathers.counted_axis(each, x.dims[axis])
            if counted is not None and start + len(joint) + counted not in self.paired.values():
                self.paired[axis] = start + len(joint) + counted
            else:
                inside = primitives.broadcast(gathers.checked(each, x.dims[axis]), joint)
                along = range(start, start + len(joint))
                self.named[axis] = views.placed(inside, along, len(self.shape))

    def _along(self, axis: int) -> Tracer:
        """Each element's position on this axis of `x`."""
        if axis in self.named:
            return self.named[axis]
        counter = gathers.positions((self.x.dims[axis],))
        return views.placed(counter, [self.paired[axis]], len(self.shape))

    def _offsets(self, strides: Mapping[int, Index], first: Index, length: Index) -> Tracer:
        """Places in an axis of this length. A step along each axis of `x` moves by its stride."""
        if first == 0 and list(strides.values()) == [1]:
            return self._along(*strides)
        dtype = gathers.index_dtype(length)
        total = converted(primitives.index(first, [1] * len(self.shape)), dtype)
        for axis, stride in strides.items():
            total = total + converted(self._along(axis), dtype) * converted(stride, dtype)
        return total

    def flat_offsets(self) -> Tracer:
        """Each element's position in `x.ravel()`."""
        dims = self.x.dims
        strides = {axis: extents.product(dims[axis + 1 :]) for axis in range(len(dims))}
        return primitives.broadcast(self._offsets(strides, 0, extents.product(dims)), self.shape)

    def store(self, value: Any, kind: str = REPLACE) -> None:
        """The last value for an element stays, or else the ufunc named `kind` joins them all."""
        x = self.x
        primitives.require_writable(x)
        given = primitives.full(self.shape, 0, x.dtype)
        primitives.assign(given, value)
        if 0 in self.shape:
            return
        if (view := self._sparse_view()) is None:
            return primitives.assign(x, self._changed(given, kind))
        whole, values = Tracer(x.cell.content), Tracer(stored(given.node, x.dtype, x.cell.node))
        place, length = flatten(view.at, whole.dims), extents.product(whole.dims)
        first = extents.at_position(place, [0] * x.ndim)
        offsets = self._offsets(windows.moving_axes(place, x.ndim), first, length)
        offsets = views.ravel(primitives.broadcast(offsets, self.shape))
        flat = primitives.scatter(kind, views.ravel(whole), views.ravel(values), offsets, 0)
        return aliasing.write(x.cell, (), primitives.reshape(flat, whole.dims).node)

    def _sparse_view(self) -> aliasing.Affine | None:
        """What leads to `x` from its memory, if a loop writes to only a little of `x`."""
        x, in_loop = self.x, current().in_loop
        if not in_loop or len(x.path) != 1 or not isinstance(view := x.path[0], aliasing.Affine):
            return None
        place = flatten(view.at, current().dims(x.cell.node))
        strides = windows.moving_axes(place, x.ndim)
        linear = sum(stride * axis_symbols(x.ndim)[axis] for axis, stride in strides.items())
        if place != linear + extents.at_position(place, [0] * x.ndim):
            return None
        count, size = (math.prod(sizes().typical(dims)) for dims in (self.shape, x.dims))
        return view if _SPARSE * count < size else None

    def _changed(self, given: Tracer, kind: str) -> Tracer:
        """The axes from the first named one to the last are merged, so that `x` does not move."""
        x, rank = self.x, len(self.shape)
        low, high = min(self.named, default=x.ndim), max(self.named, default=x.ndim - 1) + 1
        strides = {axis: extents.product(x.dims[axis + 1 : high]) for axis in range(low, high)}
        length = extents.product(x.dims[low:high])
        before = [self.paired[axis] for axis in range(low)]
        after = [self.paired[axis] for axis in range(high, x.ndim)]
        spread = [axis for axis in range(rank) if axis not in (*before, *after)]

        def arranged(items: Tracer) -> Tracer:
            dims = tuple(self.shape[k] if k in spread else n for k, n in enumerate(items.dims))
            count = extents.product(dims[k] for k in spread)
            merged: Shape = (*(dims[k] for k in before), count, *(dims[k] for k in after))
            moved = views.transpose(primitives.broadcast(items, dims), [*before, *spread, *after])
            return primitives.reshape(moved, merged)

        base = primitives.reshape(x, (*x.dims[:low], length, *x.dims[high:]))
        offsets = arranged(self._offsets(strides, 0, length))
        changed = primitives.scatter(kind, base, arranged(given), offsets, low)
        return primitives.reshape(changed, x.dims)


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if not isinstance(arr, Tracer):
        return primitives.assign(arr, values)  # raises: the target is an array from outside
    x, where, axis = gathers.along_axis(arr, indices, axis)
    counters = (views.placed(gathers.positions((n,)), [k], x.ndim) for k, n in enumerate(x.dims))
    return Targets(x, {**dict(enumerate(counters)), axis: where}).store(values)
