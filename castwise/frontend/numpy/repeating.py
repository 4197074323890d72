"""Rolling and repeating."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.numpy import gathers, views
from castwise.frontend.numpy.on_data import are_constants
from castwise.frontend.numpy.parameters import (
    axis_of,
    constant,
    converted,
    listed,
)
from castwise.frontend.tracing import primitives, singles
from castwise.frontend.tracing.compaction import position_dtype
from castwise.frontend.tracing.indices import MOST_FROM_DATA, is_from_data, python_int, sized_by
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.primitives import as_index, as_shape, asarray, integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.dtypes import I32, I64, U64
from castwise.ir.extents import Expr, Index, axis_symbols
from castwise.ir.index_maps import replaced

LIBRARY = Library()
implements = LIBRARY.implements

_ONE_COUNT_EACH = "np.repeat needs one count, not below 0, for each element"


def _rolled(x: Tracer, shift: Any, axis: int) -> Tracer:
    length = x.dims[axis]
    if length in (0, 1):
        return x
    if type(shift) is DeviceNumber or sizes().moves(length):
        shift = asarray(shift if isinstance(shift, Tracer | Expr) else python_int(shift))
    if isinstance(shift, Tracer) and (not shift.known or sizes().moves(length)):
        exact = converted(shift, U64 if shift.dtype == U64 else I64)
        turn = converted(exact % converted(primitives.index(length), exact.dtype), I64)
        places = primitives.index(axis_symbols(1)[0], [length]) - turn
        return gathers.lookup(x, places % primitives.index(length), axis)
    if not isinstance(shift, Expr) and abs(shift := integer(shift, "shift")) > sizes().value(
        length
    ):
        # Whole turns are taken off here: their count times the length need not fit an index.
        shift %= sizes().reveal((length,))[0]
    start = as_index(shift)
    turns = abs(sizes().value(start)) // sizes().value(length)
    start -= (turns if sizes().value(start) > 0 else -turns) * length
    if sizes().holds(start, "==", 0):
        return x
    sizes().holds(-start, "<", length)
    sizes().holds(start, "<", length)
    return primitives.extend(x, axis, start, length, "wrap")


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tracer:
    x = asarray(a)
    if axis is None:
        return primitives.reshape(roll(views.ravel(x), shift, 0), x.dims)
    shifts, axes = listed(shift), listed(axis)
    count = max(len(shifts), len(axes))
    if not {len(shifts), len(axes)} <= {1, count}:
        raise ArgumentError("np.roll needs one shift for each axis")
    for k in range(count):
        x = _rolled(x, shifts[k % len(shifts)], axis_of(axes[k % len(axes)], x.ndim))
    return primitives.like(x, a)


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Tracer:
    return _rolled_by_half(asarray(x), axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Tracer:
    return _rolled_by_half(asarray(x), axes, -1)


def _rolled_by_half(source: Tracer, axes: Any, sign: int) -> Tracer:
    x = source
    for axis in range(x.ndim) if axes is None else [axis_of(k, x.ndim) for k in listed(axes)]:
        x = _rolled(x, x.dims[axis] // 2 * sign, axis)
    return primitives.like(x, source)


def _stretched(x: Tracer, axis: int, count: Index, *, outer: bool) -> Tracer:
    """`count` copies along `axis`: of the whole of it, or else of each element."""
    if views.is_negative(count):
        raise ArgumentError("a number of repetitions cannot be negative")
    new = axis if outer else axis + 1
    longer = views.expand_dims(x, new)
    copies = primitives.broadcast(longer, replaced(longer.dims, new, count)).copy()
    return primitives.reshape(copies, replaced(x.dims, axis, x.dims[axis] * count))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tracer:
    counts = as_shape(reps)
    x = views.with_rank(asarray(A), len(counts))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = x if count == 1 else _stretched(x, axis, count, outer=True)
    return x.copy("K")


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Tracer:
    x, shape = views.ravel(a), primitives.checked_shape(new_shape)
    count = extents.product(shape)
    if x.dims[0] == 0:
        return primitives.reshape(primitives.full((count,), 0, x.dtype), shape)
    if sizes().moves(x.dims[0], count):
        length, found = primitives.index(x.dims[0]), gathers.cycled(x, count)
        return primitives.reshape(np.where(length > 0, found, constant(0, x.dtype)), shape)
    if sizes().holds(x.dims[0], "<", count):
        x = tile(x, extents.ceil_div(count, x.dims[0]))
    return primitives.reshape(views.sliced(x, 0, 0, count).copy(), shape)


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Tracer:
    x, axis = views.along(a, axis)
    if not are_constants(repeats) and not isinstance(repeats, DeviceNumber):
        return _repeated_by(x, asarray(repeats), axis)
    if len(counts := listed(repeats.forced() if isinstance(repeats, Tracer) else repeats)) == 1:
        count = counts[0]
        times = primitives.checked_shape((count,))[0] if is_from_data(count) else as_index(count)
        return _stretched(x, axis, times, outer=False)
    if not sizes().unify(x.dims[axis], len(counts)) or min(counts, default=0) < 0:
        raise ArgumentError(_ONE_COUNT_EACH)
    return gathers.take(x, np.repeat(range(len(counts)), counts), axis)


def _repeated_by(x: Tracer, repeats: Tracer, axis: int) -> Tracer:
    """An element's source is the number of runs that have ended by its place."""
    primitives.check_cast(repeats.dtype, I64, "safe")
    counts, length = converted(repeats, I64), x.dims[axis]
    if counts.dims in ((), (1,)):
        (times,) = primitives.checked_shape((views.ravel(counts)[0],))
        return _stretched(x, axis, times, outer=False)
    counts = Tracer(singles.stretched_to(counts.node, (length,)))
    if counts.ndim != 1 or not sizes().unify(counts.dims[0], length):
        raise ArgumentError(_ONE_COUNT_EACH)
    if length == 0:
        return x.copy()
    primitives.check(counts < 0, ValueError, _ONE_COUNT_EACH)
    counts = counts.clip(0, MOST_FROM_DATA + 1)
    total, dtype = sized_by(counts.sum()), position_dtype(length)
    if 0 in x.dims:
        return primitives.full(replaced(x.dims, axis, total), 0, x.dtype)
    ends, zeros = (
        primitives.scan("add", converted(counts, I32), 0),
        primitives.full([total], 0, dtype),
    )
    ended = primitives.scatter("add", zeros, constant(1, dtype), ends, 0)
    return gathers.lookup(x, primitives.scan("add", ended, 0), axis)
