"""`map_coordinates`, with the nearest element or with linear interpolation."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any, NamedTuple

import numpy as np

from castwise.errors import DTypeError, TraceError
from castwise.frontend.numpy import gathers, views
from castwise.frontend.numpy.parameters import converted, inexact_dtype
from castwise.frontend.scipy.ndimage.parameters import Output, image, invalid, sum_dtype
from castwise.frontend.scipy.ndimage.windows import pad_mode
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import elementwise, integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import I32, I64, DType
from castwise.ir.extents import Index

LIBRARY = Library()
implements = LIBRARY.implements


class _Tap(NamedTuple):
    """One of the elements along an axis that a point is made of."""

    place: Tracer
    weight: Tracer | None
    outside: Any
    """Where `cval` takes its place, or None."""


def _where(test: Any, chosen: Any, otherwise: Any) -> Any:
    return elementwise("where", test, chosen, otherwise)


def _folded(at: Any, length: Any, mode: str) -> Any:
    """The coordinate within about one element of the axis that has the same value."""
    if mode == "grid-wrap":
        return at - length * np.floor(at / length)
    if mode == "wrap":  # its first and last elements lie at the same place
        turns = _where(at < 0, np.ceil(at / (length - 1)) - 1, np.floor(at / (length - 1)))
        return _where((at < 0) | (at > length - 1), at - (length - 1) * turns, at)
    gap = int(mode != "mirror")
    period = 2 * (length - 1 + gap)
    near = at - period * np.trunc(at / period)
    left = _where(near < 1 - gap - length, near + period, -gap - near)
    return _where(at < 0, left, _where(near >= length, period - gap - near, near))


def _within(index: Any, length: Any, mode: str) -> Any:
    """For an index that is at most two beyond the axis."""
    if mode == "grid-wrap":
        return _where(index >= length, index - length, index)
    if mode in ("mirror", "wrap", "constant"):
        index = _where(index >= length, 2 * (length - 1) - index, index)
    return np.clip(index, 0, length - 1)


def _taps(at: Tracer, extent: Index, order: int, mode: str, indices: DType) -> list[_Tap]:
    length, count = (primitives.full((), primitives.index(extent), d) for d in (at.dtype, indices))
    if mode not in ("nearest", "constant", "grid-constant"):
        at = at * 0 if extent == 1 else _folded(at, length, mode)
    start = np.floor(at)
    part = at - start
    first = converted(
        np.clip(start if order else _where(part >= 0.5, start + 1, start), -2, length), indices
    )
    weights = (
        [1 - part, 1 - (1 - part) if dtypes.is_double(at.dtype) else part] if order else [None]
    )
    taps = []
    for step, weight in enumerate(weights):
        index = first + step if step else first
        outside = (index < 0) | (index >= count) if mode == "grid-constant" else None
        taps.append(_Tap(_within(index, count, mode), weight, outside))
    return taps


def _rounded(x: Tracer, dtype: DType) -> Tracer:
    """To the nearest number of an integer dtype, with halves away from zero."""
    if not dtypes.is_integer(dtype) or not dtypes.is_inexact(x.dtype):
        return x
    limits, whole = np.iinfo(dtype), np.trunc(x + _where(x > 0, 0.5, x * 0 - 0.5))
    return converted(np.clip(whole, float(limits.min), float(limits.max)), dtype)


@implements("scipy.ndimage.map_coordinates")
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Tracer:
    """`prefilter` has no effect below order 2."""
    x, points, order = image(input), primitives.asarray(coordinates), integer(order, "order")
    if not 0 <= order <= 5:
        raise invalid("the order of a spline must be from 0 to 5")
    if order > 1:
        raise TraceError(f"map_coordinates is compiled for order=0 and order=1, not order={order}")
    if dtypes.is_complex(points.dtype):
        raise DTypeError("the coordinates must not be complex")
    if not x.ndim or points.ndim < 2 or not sizes().unify(points.dims[0], x.ndim):
        raise invalid(f"the coordinates need an array of points for each of {x.ndim} axes")
    pad_mode(mode)
    out, shape = Output(output, x, points.dims[1:]), points.dims[1:]
    wide = sum_dtype(x.dtype, out.dtype)
    if 0 in x.dims:
        return out.deliver(_rounded(primitives.full(shape, cval, wide), out.dtype))
    real = dtypes.real_of(wide)
    points = converted(points, np.promote_types(dtypes.wide(inexact_dtype(points)), real))
    small = not sizes().moves(*x.dims) and sizes().holds(extents.product(x.dims), "<", 2**30)
    indices, rows = I32 if small else I64, [views.picked(points, 0, k) for k in range(x.ndim)]
    axes = [_taps(at, extent, order, mode, indices) for at, extent in zip(rows, x.dims)]
    flat, filler, terms = views.ravel(x), converted(cval, wide), []
    for corner in itertools.product(*axes):
        place = corner[0].place
        for tap, extent in zip(corner[1:], x.dims[1:]):
            place = elementwise("multiply", place, extent) + tap.place
        term = converted(gathers.lookup(flat, place), wide)
        if mode == "grid-constant":
            term = _where(functools.reduce(operator.or_, (t.outside for t in corner)), filler, term)
        for tap in corner:
            term = term if tap.weight is None else term * converted(tap.weight, real)
        terms.append(term)
    total = functools.reduce(operator.add, terms)
    if mode == "constant":
        inside = ((at >= 0) & elementwise("less_equal", at, n - 1) for at, n in zip(rows, x.dims))
        total = _where(functools.reduce(operator.and_, inside), total, filler)
    return out.deliver(_rounded(total, out.dtype))
