"""The mean, the minimum and the maximum of a window. A box costs the same whatever its size."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.numpy import gathers, padding, views
from castwise.frontend.numpy.parameters import axes_of, axis_of, converted, identity
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.scipy.ndimage.correlation import whole_sum_dtype
from castwise.frontend.scipy.ndimage.parameters import (
    Output,
    for_each,
    image,
    invalid,
    on_host,
    pinned_shape,
    sum_dtype,
)
from castwise.frontend.scipy.ndimage.windows import Neighbours, Window
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, I64, U8, U64, DType
from castwise.ir.index_maps import replaced

LIBRARY = Library()
implements = LIBRARY.implements

_MOST_WRITTEN_OUT = 32
_MOST_IN_A_FOOTPRINT = 64


def _combined(kind: str, terms: list[Tracer]) -> Tracer:
    return functools.reduce(functools.partial(elementwise, kind), terms)


def _by_blocks(kind: str, near: Neighbours, axis: int) -> Tracer:
    """The method of van Herk, Gil and Werman, in which nothing is subtracted.

    The axis is cut into blocks of the window's length. A window is then the end of one block and
    the start of the next, and two scans give all of those.
    """
    size, length, x = near.window.lengths[axis], near.shape[axis], near.padded
    blocks = (length + size - 1) // size

    def scanned(start: int, *, backwards: bool) -> Tracer:
        part = views.sliced(x, axis, start, x.dims[axis] - start)
        room = (blocks + 1) * size - part.dims[axis]
        part = padding.pad(part, [(0, room * (k == axis)) for k in range(x.ndim)])
        part = views.sliced(part, axis, 0, blocks * size)
        cut = primitives.reshape(part, (*x.dims[:axis], blocks, size, *x.dims[axis + 1 :]))
        if backwards:
            sums = views.flip(primitives.scan(kind, views.flip(cut, axis + 1), axis + 1), axis + 1)
        else:  # the first of these is the last of the other block, so it must not count again
            first = gathers.positions(cut.dims, axis + 1) == 0
            sums = primitives.scan(kind, np.where(first, identity(kind, x.dtype), cut), axis + 1)
        whole = primitives.reshape(sums, replaced(x.dims, axis, blocks * size))
        return views.sliced(whole, axis, 0, length)

    return elementwise(kind, scanned(0, backwards=True), scanned(size - 1, backwards=False))


def _along(kind: str, x: Tracer, axis: int, window: Window) -> Tracer:
    near, size = window.around(x), window.lengths[axis]
    if size <= _MOST_WRITTEN_OUT:
        return _combined(kind, [near.along(axis, k) for k in range(size)])
    return x if 0 in x.dims else _by_blocks(kind, near, axis)


def _mean(x: Tracer, axis: int, window: Window, dtype: DType) -> Tracer:
    size, inexact = window.lengths[axis], sum_dtype(x.dtype, dtype)
    whole = whole_sum_dtype(x, window, size)
    wide = inexact if whole is None else whole
    total = _along("add", converted(x, wide), axis, window)
    if dtypes.is_inexact(wide) or dtypes.is_inexact(dtype):
        return converted(total, inexact) / size  # type: ignore[no-any-return]
    quotient = abs(total) // size
    return elementwise("where", total < 0, -quotient, quotient)


def _whole(cval: Any) -> Any:
    if is_stand_in(cval) and not cval.known:
        return converted(cval, I64)
    return int(np.clip(np.nan_to_num(float(cval)), -(2**62), 2**62))


def comparable(x: Tracer, window: Window) -> tuple[Tracer, Window]:
    """For a footprint, SciPy converts `cval` to the input's dtype, in which it may wrap round."""
    x = converted(x, U8) if x.dtype == BOOL else x
    if dtypes.is_inexact(x.dtype) or not window.uses_cval:
        return x, window
    cval = _whole(window.cval)
    return x, window._replace(cval=cval if is_stand_in(cval) else np.int64(cval).astype(x.dtype))


def _extreme(kind: str, x: Tracer, axis: int, window: Window, dtype: DType) -> Tracer:
    """Along an axis, SciPy compares with `cval` as it is."""
    x = converted(x, U8) if x.dtype == BOOL else x
    if window.uses_cval and dtypes.is_inexact(dtype):
        x = converted(x, np.promote_types(x.dtype, dtype))
    elif window.uses_cval and dtypes.is_integer(x.dtype):
        cval, limits = _whole(window.cval), np.iinfo(x.dtype)
        fits = x.dtype == U64 if is_stand_in(cval) else limits.min <= cval <= limits.max
        x, window = x if fits else converted(x, I64), window._replace(cval=cval)
    return _along(kind, x, axis, window)


_Line = Callable[[Tracer, int, Window, DType], Tracer]


def _one_dimensional(name: str, line: _Line) -> None:
    @implements(f"scipy.ndimage.{name}_filter1d")
    def function(
        input: Any,
        size: Any,
        axis: Any = -1,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
    ) -> Tracer:
        x = image(input, real=name != "uniform")
        out, axis = Output(output, x), axis_of(axis, x.ndim)
        return out.deliver(
            line(x, axis, Window.along(x, axis, size, origin, mode, cval), out.dtype)
        )


def _box(
    line: _Line, x: Tracer, out: Output, size: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> Tracer:
    chosen = axes_of(axes, x.ndim)
    options = {"size": size, "origin": origin, "mode": mode}
    rows = zip(chosen, *(for_each(each, len(chosen), name) for name, each in options.items()))

    def along(axis: int, length: Any, shift: Any, border: Any, x: Tracer) -> Tracer:
        return line(x, axis, Window.along(x, axis, int(length), shift, border, cval), out.dtype)

    passes = [functools.partial(along, *row) for row in rows if row[1] > 1]
    return out.deliver(out.in_turn(x, passes))


@implements("scipy.ndimage.uniform_filter")
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Tracer:
    x = image(input)
    return _box(_mean, x, Output(output, x), size, mode, cval, origin, axes)


def mask_of(footprint: Any) -> Any:
    given = on_host(footprint)
    return converted(given, BOOL) if isinstance(given, Tracer) else given.astype(bool)


def _over_footprint(kind: str, x: Tracer, mask: Any, window: Window) -> Tracer:
    x, window = comparable(x, window)
    near, mask = window.around(x), mask.reshape(window.lengths)
    if not isinstance(mask, Tracer) and mask.sum() <= _MOST_IN_A_FOOTPRINT:
        return _combined(kind, [near.at(place) for place in np.argwhere(mask).tolist()])
    items = elementwise("where", near.matching(mask), near.all(), identity(kind, x.dtype))
    return primitives.reduce(kind, items, near.inner_axes)


def extreme_filter(
    kind: str,
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Tracer:
    x, empty = image(input, real=True), "the footprint must have an element that is not zero"
    out = Output(output, x)
    if footprint is not None:
        if isinstance(mask := mask_of(footprint), Tracer):
            primitives.check(~np.any(mask), ValueError, empty)
        elif not mask.any():
            raise ArgumentError(empty)
        if isinstance(mask, Tracer) or not mask.all():
            window = Window.of_kernel(x, mask, axes, origin, mode, cval)
            return out.deliver(_over_footprint(kind, x, mask, window))
        size = pinned_shape(mask)
    if size is None:
        raise invalid("the filter needs a size or a footprint")
    return _box(functools.partial(_extreme, kind), x, out, size, mode, cval, origin, axes)


_one_dimensional("uniform", _mean)
for _kind in ("minimum", "maximum"):
    _one_dimensional(_kind, functools.partial(_extreme, _kind))
    implements(f"scipy.ndimage.{_kind}_filter")(functools.partial(extreme_filter, _kind))
