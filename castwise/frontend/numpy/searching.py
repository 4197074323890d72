"""Looking values up in a sorted table."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import joining, sorting, views
from castwise.frontend.numpy.gathers import lookup
from castwise.frontend.numpy.parameters import (
    choice,
    common_dtype,
    constant,
    converted,
    shape_text,
    stable,
)
from castwise.frontend.numpy.pointwise import by_parts
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.moving import undecided
from castwise.frontend.tracing.operands import as_exact
from castwise.frontend.tracing.precision import is_lossy, is_narrowed
from castwise.frontend.tracing.primitives import asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import F32, F64, I64
from castwise.ir.extents import Index

LIBRARY = Library()
implements = LIBRARY.implements


def _checked_sorter(sorter: Any, table: Tracer) -> Tracer:
    order = asarray(sorter)
    if not dtypes.is_integer(order.dtype):
        raise DTypeError(f"sorter must hold integers, not {order.dtype.name}")
    if order.ndim != 1:
        raise DTypeError(f"sorter needs one dimension, not the shape {shape_text(order)}")
    if not sizes().unify(order.dims[0], table.dims[0]):
        raise ArgumentError(f"sorter must have the shape of the table, {shape_text(table)}")
    order = converted(order, I64)
    outside = (order < 0) | (order >= primitives.index(table.dims[0]))
    primitives.check(outside, ValueError, "an index in sorter is out of range")
    return order


def halvings(length: Index) -> int:
    """The steps of a binary search. Each power of two of the length is a size class."""
    if sizes().moves(length) and (most := sizes().greatest(length)) is not None:
        length = most
    steps = max(sizes().value(length), 0).bit_length()
    sizes().holds(length, "<", 2**steps)
    return steps


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Tracer:
    """A binary search, unrolled."""
    dtype = common_dtype("searchsorted", [a, asarray(v)])
    table, values = asarray(a), asarray(v)
    if dtype != F32:  # integers are compared with float32 exactly, if they are left as they are
        table, values = converted(a, dtype), converted(v, dtype)
    if table.ndim != 1:
        raise ArgumentError(
            f"a sorted table needs one dimension, not the shape {shape_text(table)}"
        )
    left = choice(side, "side", ("left", "right")) == "left"
    order = None if sorter is None else _checked_sorter(sorter, table)
    found, length = primitives.full(values.dims, 0, I64), primitives.index(table.dims[0])
    steps = halvings(table.dims[0])
    if sizes().moves(*table.dims) and not sizes().proves(table.dims[0], ">=", 1):
        if order is not None:
            raise undecided()
        table = joining.joined([table, primitives.full([1], 0, table.dtype)], 0)  # never empty
    for power in reversed(range(steps)):
        further = found + constant(2**power, I64)
        entry = lookup(table, further - 1 if order is None else lookup(order, further - 1))
        passed = sorting.precedes(entry, values) if left else ~sorting.precedes(values, entry)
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


def _periodic(knots: Tracer, values: Tracer, period: Tracer) -> tuple[Tracer, Tracer]:
    """The table within one period, in order, and with one more knot at each end."""
    knots = knots % period
    order = sorting.order_of(knots, 0)
    knots, values = lookup(knots, order), lookup(values, order)
    return (
        joining.joined([knots[-1:] - period, knots, knots[:1] + period], 0),
        joining.joined([values[-1:], values, values[:1]], 0),
    )


def distance(x: Tracer, y: Tracer) -> Tracer:
    """`x - y`. Beside float32 data, a value that is carried wide is rounded only afterwards."""
    if is_narrowed(x.node) == is_narrowed(y.node) or not (is_lossy(x.node) or is_lossy(y.node)):
        return elementwise("subtract", x, y)
    return primitives.cast(Tracer(as_exact(x.node)) - Tracer(as_exact(y.node)), x.dtype)


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Tracer:
    given = [asarray(each) for each in (x, xp, fp)]
    dtype = stable(np.result_type(given[2].dtype, F64), *given)
    points, knots = (converted(each, dtypes.real_of(dtype)) for each in given[:2])
    values = converted(given[2], dtype)
    message = "np.interp needs xp and fp of one dimension and one length, not 0"
    if knots.ndim != 1 or not primitives.same_shape(knots.dims, values.dims):
        raise ArgumentError(message)
    primitives.require_elements(knots.dims, message)
    if period is not None:
        length = abs(converted(period, knots.dtype))
        if length.ndim:
            raise ArgumentError(f"period must be one number, not of shape {shape_text(length)}")
        primitives.check(length == 0, ValueError, "period must be a non-zero value")
        sizes().unify(knots.dims[0], values.dims[0])
        points, (knots, values) = points % length, _periodic(knots, values, length)
        left = right = None
    above = searchsorted(knots, points, "right")
    x0, x1 = lookup(knots, above - 1), lookup(knots, above)
    width = elementwise("where", x1 == x0, 1, x1 - x0)

    def between(heights: Tracer) -> Tracer:
        y0, y1 = lookup(heights, above - 1), lookup(heights, above)
        slope = (y1 - y0) / width
        line = slope * distance(points, x0) + y0
        # Beside an infinity that is NaN. NumPy then starts from the other end, or keeps the level.
        level = (points == x0) | (y0 == y1)
        rescue = elementwise("where", level, y0, slope * distance(points, x1) + y1)
        return elementwise("where", elementwise("isnan", line), rescue, line)

    result = by_parts(between, values)
    if knots.dims[0] != 1:
        lost = elementwise("isnan", points)
        lost = lost & (primitives.index(knots.dims[0]) > 1) if sizes().moves(*knots.dims) else lost
        result = elementwise("where", lost, constant(np.nan, dtype), result)
    for outside, fill, end in ((points < knots[0], left, 0), (points > knots[-1], right, -1)):
        beyond = values[end] if fill is None else converted(fill, dtype)
        result = elementwise("where", outside, beyond, result)
    return result
