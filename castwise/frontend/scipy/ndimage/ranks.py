"""The median, rank and percentile filters, in three ways that need no copy of each window."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.dialects.array import REPLACE
from castwise.frontend.numpy import gathers, padding, sorting, views
from castwise.frontend.numpy.parameters import axes_of, converted, identity
from castwise.frontend.scipy.ndimage import boxes
from castwise.frontend.scipy.ndimage.parameters import (
    Output,
    for_each,
    image,
    invalid,
    pinned_shape,
)
from castwise.frontend.scipy.ndimage.windows import Neighbours, Window
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import elementwise, integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import I32
from castwise.ir.extents import Index
from castwise.rewriting import networks

LIBRARY = Library()
implements = LIBRARY.implements

_MOST_IN_A_NETWORK = 64
_MOST_COUNTED_BITS = 2048
"""A window along one axis that has more bits than this is not read again for each element."""
_OUTSIDE = "the rank is not within the filter's footprint"


def _by_network(items: list[Tracer], rank: int) -> Tracer:
    """The exchanges that do not lead to `rank` are dead code."""
    for low, high in networks.exchanges(len(items)):
        a, b = items[low], items[high]
        if dtypes.is_integer(a.dtype):
            items[low], items[high] = elementwise("minimum", a, b), elementwise("maximum", a, b)
        else:
            falls = b < a
            items[low], items[high] = (elementwise("where", falls, *p) for p in ((b, a), (a, b)))
    return items[rank]


def _keys(x: Tracer) -> Tracer:
    """Unsigned integers in the order of `x`."""
    unsigned, width = dtypes.unsigned(x.dtype), 8 * x.dtype.itemsize
    bits, sign = primitives.bitcast(x, unsigned), 1 << width - 1
    if dtypes.is_inexact(x.dtype):
        return elementwise("where", bits >= sign, ~bits, bits | sign)
    return x if x.dtype == unsigned else bits ^ sign


def _by_counting(near: Neighbours, mask: Any, rank: Any) -> Tracer:
    """Finds the bits of the result one by one: it is the greatest with at most `rank` below it."""
    keys, inner = near._replace(padded=_keys(near.padded)), near.inner_axes
    dtype, rank_of_x = keys.padded.dtype, len(near.shape)
    inside = True if mask is None else near.matching(mask)

    def spread(x: Tracer) -> Tracer:
        return views.placed(x, range(rank_of_x), rank_of_x + len(inner))

    def step(_: Index, found: Tracer, bit: Tracer) -> list[Tracer]:
        below = keys.all() < spread(found | bit)
        count = primitives.reduce("add", below if mask is None else below & inside, inner, I32)
        return [elementwise("where", count <= rank, found | bit, found), bit >> 1]

    width = 8 * dtype.itemsize
    start = [primitives.full(near.shape, 0, dtype), primitives.full((), 1 << width - 1, dtype)]
    found, _ = regions.repeat(width, start, step)
    if dtypes.is_integer(near.padded.dtype):
        signed = near.padded.dtype != dtype
        return primitives.bitcast(found ^ (1 << width - 1), near.padded.dtype) if signed else found
    # The element itself is taken, and not its bits, so that the gradient reaches it.
    chosen = (keys.all() == spread(found)) & inside
    items = elementwise("where", chosen, near.all(), identity("maximum", near.padded.dtype))
    return primitives.reduce("maximum", items, inner)


def _by_splitting(near: Neighbours, axis: int, rank: int) -> Tracer:
    """Range queries on a wavelet matrix, of which one level at a time is built.

    Each level sorts the elements stably by one bit of their rank. A window stays a range of them,
    and follows the half in which its answer lies.
    """
    lines = views.moveaxis(near.padded, axis, -1)
    flat, size = views.ravel(lines), near.window.lengths[axis]
    (count,) = flat.dims
    dtype = gathers.index_dtype(count)
    levels = next(bits for bits in range(4, 64, 2) if sizes().holds(count, "<", 1 << bits))
    order, places = sorting.order_of(flat, 0), converted(gathers.positions(flat.dims), dtype)
    ranks = primitives.scatter(REPLACE, places, places, order, 0)
    starts = views.sliced(
        primitives.reshape(places, lines.dims), lines.ndim - 1, 0, near.shape[axis]
    )

    def step(_: Index, ranks: Tracer, low: Any, high: Any, rest: Any, bit: Tracer) -> list[Any]:
        clear = (ranks & bit) == 0
        before = padding.pad(primitives.scan("add", converted(clear, dtype), 0), (1, 0))
        total, own = views.picked(before, 0, count), views.sliced(before, 0, 0, count)
        moved = elementwise("where", clear, own, total + places - own)
        first, last = gathers.lookup(before, low), gathers.lookup(before, high)
        lower = rest < last - first
        return [
            primitives.scatter(REPLACE, ranks, ranks, moved, 0),
            elementwise("where", lower, first, total + low - first),
            elementwise("where", lower, last, total + high - last),
            elementwise("where", lower, rest, rest - (last - first)),
            bit >> 1,
        ]

    rest, top = (
        primitives.full(starts.dims, rank, dtype),
        primitives.full((), 1 << levels - 1, dtype),
    )
    ranks, low, *_ = regions.repeat(levels, [ranks, starts, starts + size, rest, top], step)
    found = gathers.lookup(flat, gathers.lookup(order, gathers.lookup(ranks, low)))
    return views.moveaxis(found, -1, axis)


def _filter(
    rank_among: Callable[[Any], Any],
    input: Any,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Tracer:
    x = image(input, real=True)
    if footprint is None and size is None:
        raise invalid("the filter needs a size or a footprint")
    if footprint is None:
        lengths = for_each(size, len(axes_of(axes, x.ndim)), "size")
        footprint = np.ones([integer(each, "size") for each in lengths], bool)
    mask = boxes.mask_of(footprint)
    is_traced = isinstance(mask, Tracer)
    count = primitives.reduce("add", mask, range(mask.ndim), I32) if is_traced else int(mask.sum())
    rank = rank_among(count)
    rank = rank + count * (rank < 0)
    if is_traced:
        primitives.check((rank < 0) | (rank >= count), RuntimeError, _OUTSIDE)
    elif not 0 <= rank < count:
        raise invalid(_OUTSIDE)
    elif rank in (0, count - 1):
        kind = "maximum" if rank else "minimum"
        shape, origins, *_ = Window.of_kernel(x, mask, axes, origin, "wrap", cval)
        mask = mask.reshape(shape)
        return boxes.extreme_filter(kind, x, None, mask, output, mode, cval, origins)
    out = Output(output, x)
    x, window = boxes.comparable(x, Window.of_kernel(x, mask, axes, origin, mode, cval))
    near, mask = window.around(x), mask.reshape(window.lengths)
    if 0 in x.dims:
        return out.deliver(x)
    if is_traced:
        return out.deliver(_by_counting(near, mask, rank))
    if count <= _MOST_IN_A_NETWORK:
        return out.deliver(_by_network([near.at(p) for p in np.argwhere(mask).tolist()], rank))
    is_line = len(window.axes) == 1 and mask.all() and not sizes().moves(*x.dims)
    if is_line and count * 8 * x.dtype.itemsize > _MOST_COUNTED_BITS:
        return out.deliver(_by_splitting(near, window.axes[0], rank))
    return out.deliver(_by_counting(near, None if mask.all() else mask, rank))


@implements("scipy.ndimage.median_filter")
def median_filter(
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
    return _filter(
        lambda count: count // 2, input, size, footprint, output, mode, cval, origin, axes
    )


@implements("scipy.ndimage.rank_filter")
def rank_filter(
    input: Any,
    rank: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Tracer:
    place = integer(rank, "rank")
    return _filter(lambda _: place, input, size, footprint, output, mode, cval, origin, axes)


@implements("scipy.ndimage.percentile_filter")
def percentile_filter(
    input: Any,
    percentile: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Tracer:
    share = float(percentile) + 100 * (float(percentile) < 0)
    if not 0 <= share <= 100:
        raise invalid("the percentile must be between -100 and 100")

    def rank_among(count: Any) -> Any:
        if not isinstance(count, Tracer):
            return min(int(count * share / 100), count - 1)
        most = math.prod(pinned_shape(footprint))
        return gathers.lookup(
            primitives.asarray(np.array([*map(rank_among, range(most + 1))])), count
        )

    return _filter(rank_among, input, size, footprint, output, mode, cval, origin, axes)
