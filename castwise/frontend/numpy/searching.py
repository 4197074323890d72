"""Looking values up in a sorted table, and counting them into bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError, TraceError
from castwise.frontend.numpy import reductions, views
from castwise.frontend.numpy.gathers import lookup, positions
from castwise.frontend.numpy.parameters import (
    choice,
    common_dtype,
    constant,
    converted,
    inexact_dtype,
    is_sequence,
    shape_text,
    stable,
)
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import as_index, asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import F64, I64

LIBRARY = Library()
implements = LIBRARY.implements


def _precedes(x: Tracer, y: Tracer) -> Any:
    """The order of `np.sort`, which puts NaN last."""
    return (x < y) | ((y != y) & (x == x)) if dtypes.is_inexact(x.dtype) else x < y


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left") -> Tracer:
    """A binary search, unrolled. Each power of two of the table's length is a size class."""
    dtype = common_dtype("searchsorted", [a, asarray(v)])
    table, values = converted(a, dtype), converted(v, dtype)
    if table.ndim != 1:
        raise ArgumentError(
            f"a sorted table needs one dimension, not the shape {shape_text(table)}"
        )
    left = choice(side, "side", ("left", "right")) == "left"
    found, length = primitives.full(values.dims, 0, I64), primitives.index(table.dims[0])
    steps = sizes().value(table.dims[0]).bit_length()
    sizes().holds(table.dims[0], "<", 2**steps)
    for power in reversed(range(steps)):
        further = found + constant(2**power, I64)
        entry = lookup(table, further - 1)
        passed = _precedes(entry, values) if left else ~_precedes(values, entry)
        found = elementwise("where", passed & (further <= length), further, found)
    return found


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Tracer:
    edges, side = asarray(bins), "left" if right else "right"
    rising = searchsorted(edges, x, side)
    if edges.dims[0] in (0, 1):
        return rising
    rises, falls = (edges[1:] > edges[:-1]).any(), (edges[1:] < edges[:-1]).any()
    primitives.check(
        rises & falls, ValueError, "bins must be monotonically increasing or decreasing"
    )
    falling = primitives.index(edges.dims[0]) - searchsorted(views.flip(edges), x, side)
    return elementwise("where", falls, falling, rising)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Tracer:
    given = [asarray(each) for each in (x, xp, fp)]
    dtype = stable(np.result_type(given[2].dtype, F64), *given)
    points, knots = (converted(each, dtypes.real_of(dtype)) for each in given[:2])
    values = converted(given[2], dtype)
    if knots.ndim != 1 or shape_text(knots) != shape_text(values) or knots.dims[0] == 0:
        raise ArgumentError("np.interp needs xp and fp of one dimension and one length, not 0")
    above = searchsorted(knots, points, "right")
    x0, x1, y0, y1 = (lookup(table, k) for table in (knots, values) for k in (above - 1, above))
    width = elementwise("where", x1 == x0, 1, x1 - x0)
    line = (y1 - y0) / converted(width, dtype) * converted(points - x0, dtype) + y0
    result = elementwise("where", (points == x0) & (line != line), y0, line)
    for outside, fill, end in ((points < knots[0], left, 0), (points > knots[-1], right, -1)):
        beyond = values[end] if fill is None else converted(fill, dtype)
        result = elementwise("where", outside, beyond, result)
    return result


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    matches = views.expand_dims(element, -1) == views.ravel(test_elements)
    found = reductions.reduce(np.logical_or, matches, -1)
    return ~found if invert else found


def _even_edges(x: Tracer, count: Any, limits: Any) -> Tracer:
    bins, dtype = as_index(count), inexact_dtype(x)
    if sizes().holds(bins, "<", 1):
        raise ArgumentError("np.histogram needs at least one bin")
    if limits is None:
        limits = (0, 1) if x.dims[0] == 0 else (reductions.min_(x), reductions.max_(x))
    low, high = (converted(limit, dtype) for limit in limits)
    valid = elementwise("isfinite", low) & elementwise("isfinite", high) & (low <= high)
    primitives.check(~valid, ValueError, "the range of a histogram must be finite and rising")
    margin = elementwise("where", low == high, constant(0.5, dtype), constant(0, dtype))
    low, high, steps = low - margin, high + margin, positions((bins + 1,))
    edges = converted(steps, dtype) * ((high - low) / converted(bins, dtype)) + low
    return elementwise("where", steps == primitives.index(bins), high, edges)


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tracer, Tracer]:
    """Each bin looks at every element."""
    x = views.ravel(a)
    if isinstance(bins, str):
        raise TraceError(f"bins={bins!r} makes the shape depend on the data; pass a number of bins")
    edges = asarray(bins).copy() if is_sequence(bins) else _even_edges(x, bins, range)
    if edges.ndim != 1 or edges.dims[0] == 0:
        raise ArgumentError("the edges of a histogram need one dimension")
    low, high = (views.expand_dims(each, 1) for each in (edges[:-1], edges[1:]))
    if is_sequence(bins):
        primitives.check(low > high, ValueError, "bins must increase monotonically")
    is_last = positions(low.dims) == primitives.index(low.dims[0] - 1)
    inside = (x >= low) & ((x < high) | (is_last & (x == high)))
    amounts = constant(1, I64) if weights is None else views.ravel(weights)
    counts = primitives.reduce(
        "add", elementwise("where", inside, amounts, constant(0, amounts.dtype)), [1]
    )
    if density:
        dtype = stable(np.result_type(counts.dtype, F64), counts, edges)
        counts = converted(counts, dtype)
        counts = counts / converted(edges[1:] - edges[:-1], dtype) / reductions.sum_(counts)
    return counts, edges
