"""The functions that keep the elements at which a mask is true, or find those."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError, IndexingError
from castwise.frontend.numpy import gathers, joining, masks, on_data, reductions, views
from castwise.frontend.numpy.parameters import axes_of, choice, converted
from castwise.frontend.numpy.scatters import Targets
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.compaction import true_positions
from castwise.frontend.tracing.indices import counted
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, deliver, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.dtypes import BOOL, I64
from castwise.ir.extents import Index

LIBRARY = Library()
implements = LIBRARY.implements
shaped_by_data = on_data.implementer(LIBRARY)


def truth(value: Any) -> Tracer:
    x = asarray(value)
    return x if x.dtype == BOOL else elementwise("not_equal", x, 0)


@shaped_by_data(np.nonzero)
def nonzero(a: Any) -> tuple[Tracer, ...]:
    if not (mask := truth(a)).ndim:
        raise ArgumentError("np.nonzero needs an array with axes; use np.atleast_1d(x).nonzero()")
    return tuple(masks.coordinates(mask))


@shaped_by_data(np.flatnonzero)
def flatnonzero(a: Any) -> Tracer:
    return masks.coordinates(truth(a), flat=True)[0]


@shaped_by_data(np.argwhere)
def argwhere(a: Any) -> Tracer:
    if not (mask := truth(a)).ndim:
        return primitives.full((*true_positions(mask).dims, 0), 0, I64)
    return joining.stack(masks.coordinates(mask), 1).copy("F")


def kept(x: Tracer, mask: Tracer, axis: int = 0) -> Tracer:
    """`x[:, ..., mask]`, in C order."""
    if mask.known:
        return gathers.take(x, np.flatnonzero(mask.forced()), axis)
    return masks.compacted(masks.select(x, mask, axis)).copy()


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Tracer:
    mask, (x, axis) = truth(condition), views.along(a, axis)
    if mask.ndim != 1:
        raise ArgumentError("the condition of np.compress must be a 1-d array")
    have, length = x.dims[axis], mask.dims[0]
    if sizes().moves(have, length) or sizes().value(have) != sizes().value(length):
        shared = sizes().smaller(have, length)
        beyond = views.sliced(mask, 0, shared, length - shared)
        primitives.check(beyond, IndexError, "the condition is true beyond the end of the axis")
        x, mask = views.sliced(x, axis, 0, shared), views.sliced(mask, 0, 0, shared)
    result = kept(x, mask, axis)
    if isinstance(out, Tracer):
        fits = out.ndim == result.ndim and all(map(sizes().unify, out.dims, result.dims))
        if not fits:
            raise ArgumentError("the out= of np.compress must have the shape of the result")
    return deliver(result, out)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Tracer:
    return compress(views.ravel(condition), views.ravel(arr))


def _target(value: Any, name: str) -> Tracer:
    if not isinstance(value, Tracer | np.ndarray):
        raise DTypeError(f"np.{name} writes into an array, not into a {type(value).__name__}")
    if not isinstance(value, Tracer):
        primitives.assign(value, 0)  # raises: the target is an array from outside
    assert isinstance(value, Tracer)
    return value


def _cycled(values: Tracer, count: Index) -> Tracer:
    """One value stays one, since it broadcasts."""
    return values if values.dims in ((count,), (1,)) else gathers.cycled(values, count)


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    x, chosen, values = _target(arr, "place"), truth(mask), views.ravel(vals)
    if isinstance(vals, Tracer | np.ndarray):
        primitives.check_cast(values.dtype, x.dtype, "safe")
    if not sizes().unify(extents.product(x.dims), extents.product(chosen.dims)):
        raise ArgumentError("np.place needs a mask of the array's size")
    chosen = primitives.reshape(chosen.copy(), x.dims)
    if sizes().moves(*values.dims) or values.dims == (0,):
        is_empty = primitives.index(values.dims[0]) == 0
        primitives.check(is_empty & chosen, ValueError, "cannot insert from an empty array")
    if values.dims != (0,):
        given = _cycled(values, true_positions(chosen).dims[0])
        masks.store(x, masks.select(x, chosen, 0), given[0] if given.dims == (1,) else given)


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    x, where = _target(a, "put"), converted(views.ravel(gathers.integers(ind)), I64)
    flat, values = views.ravel(x).copy(), views.ravel(primitives.cast(v, x.dtype, "assignment"))
    if flat.dims == (0,) and where.dims != (0,) and not sizes().moves(*where.dims):
        raise IndexingError("cannot replace elements of an empty array")
    if choice(mode, "mode", ("raise", "wrap", "clip")) != "raise":
        where = gathers.in_range(where, flat.dims[0], mode)
    if sizes().moves(*values.dims) and values.dims != where.dims:  # none of them changes nothing
        length = primitives.index(where.dims[0]) * (primitives.index(values.dims[0]) > 0)
        where = views.sliced(where, 0, 0, counted(length, where.dims[0]))
    if values.dims != (0,):
        Targets(flat, {0: where}).store(_cycled(values, where.dims[0]))
        primitives.assign(x, primitives.reshape(flat, x.dims))


@shaped_by_data(np.trim_zeros)
def trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> Tracer:
    x = asarray(filt)
    if (ends := trim.lower()) not in ("fb", "bf", "f", "b"):
        raise ArgumentError(f"unexpected character(s) in `trim`: {trim!r}")
    mask = truth(x)
    for k in axes_of(axis, x.ndim):
        length = x.dims[k]
        size, filled = primitives.index(length), np.any(mask, tuple({*range(x.ndim)} - {k}))
        place = gathers.positions((length,))
        first = (
            reductions.min_(np.where(filled, place, size), initial=size)
            if "f" in ends
            else 0 * size
        )
        end = np.max(np.where(filled, place + 1, 0), initial=0) if "b" in ends else size
        start = counted(first, length) if "f" in ends else 0
        x = views.sliced(x, k, start, counted((end - first) * filled.any(), length - start))
    return x
