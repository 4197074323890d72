"""Functions of neighbouring elements: differences, the trapezoid rule, convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import convolution, joining, padding, products, reductions, views
from castwise.frontend.numpy.parameters import (
    axes_of,
    axis_of,
    choice,
    common_dtype,
    constant,
    converted,
    inexact_dtype,
)
from castwise.frontend.numpy.pointwise import conjugated
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise, integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Index
from castwise.ir.index_maps import replaced
from castwise.ir.sizes import Condition

LIBRARY = Library()
implements = LIBRARY.implements

_SHORT_KERNEL = 32
"""Beyond this length, a convolution's ends are worth computing apart from its middle."""


def _shifts(x: Tracer, axis: int, count: int) -> list[Tracer]:
    """`x[:-1]` and `x[1:]`, or as many such views as `count` says."""
    length = sizes().larger(x.dims[axis] - count + 1, 0)
    return [views.sliced(x, axis, start, length) for start in range(count)]


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Tracer:
    x, order = asarray(a), integer(n, "n")
    if not order:
        return x
    if order < 0 or not x.ndim:
        raise ArgumentError("np.diff needs an order of 0 or more, and at least one dimension")
    axis = axis_of(axis, x.ndim)
    if prepend is not None or append is not None:
        ends = [asarray(each) for each in (prepend, x, append) if each is not None]
        slab = replaced(x.dims, axis, 1)
        x = joining.concatenate(
            [e if e.ndim else primitives.broadcast(e, slab) for e in ends], axis
        )
    for _ in range(order):
        before, after = _shifts(x, axis, 2)
        x = after != before if x.dtype == BOOL else after - before
    return x


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tracer:
    steps = diff(views.ravel(ary))
    parts = (converted(each, steps.dtype) for each in (to_begin, steps, to_end) if each is not None)
    return joining.joined([views.ravel(part) for part in parts], 0)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Tracer:
    x = asarray(p)
    steps, axis = diff(x, axis=axis), axis_of(axis, x.ndim)
    dtype = common_dtype("unwrap", [steps, period])
    is_whole = dtypes.is_integer(dtype)
    half = period // 2 if is_whole else period / 2
    nearest = (steps + half) % period - half
    # A step of half a period keeps its sign.
    is_tie = (nearest == -half) & (steps > 0) & (period % 2 == 0 if is_whole else True)
    jumps = elementwise("where", is_tie, half, nearest) - steps
    jumps = elementwise(
        "where", abs(steps) < (period / 2 if discont is None else discont), 0, jumps
    )
    result, later = converted(x, dtype).copy("K"), (*[slice(None)] * axis, slice(1, None))
    result[later] = x[later] + jumps.cumsum(axis)
    return result


def _even_slope(x: Tracer, axis: int, step: Any, edge_order: int) -> list[Any]:
    """The first slope, the inner ones and the last."""
    before, _, after = _shifts(x, axis, 3)
    count = edge_order + 1
    first = [views.sliced(x, axis, k, 1) for k in range(count)]
    last = [views.sliced(x, axis, x.dims[axis] - count + k, 1) for k in range(count)]
    inner = (after - before) / (2.0 * step)
    if edge_order == 1:
        return [(first[1] - first[0]) / step, inner, (last[1] - last[0]) / step]
    return [
        (-1.5 / step) * first[0] + (2.0 / step) * first[1] + (-0.5 / step) * first[2],
        inner,
        (0.5 / step) * last[0] + (-2.0 / step) * last[1] + (1.5 / step) * last[2],
    ]


def _uneven_slope(x: Tracer, axis: int, places: Tracer, edge_order: int) -> list[Any]:
    """The slope of the parabola through three neighbours, from their divided differences."""
    if places.ndim != 1 or not sizes().unify(places.dims[0], x.dims[axis]):
        raise ArgumentError("np.gradient needs a number, or one coordinate for each element")
    steps = views.placed(diff(converted(places, inexact_dtype(places))), [axis], x.ndim)
    slopes = diff(x, axis=axis) / steps
    (left, right), (left_step, right_step) = _shifts(slopes, axis, 2), _shifts(steps, axis, 2)
    bend = (right - left) / (left_step + right_step)

    def end(values: Tracer, last: bool) -> Tracer:
        return views.sliced(values, axis, values.dims[axis] - 1 if last else 0, 1)

    first, last = end(slopes, False), end(slopes, True)
    if edge_order == 2:
        first = first - end(bend, False) * end(steps, False)
        last = last + end(bend, True) * end(steps, True)
    # Where all steps are equal NumPy leaves the middle neighbour out, and with it a NaN there.
    before, _, after = _shifts(x, axis, 3)
    even = reductions.all_(left_step == right_step)
    inner = primitives.elementwise(
        "where", even, (after - before) / (left_step + right_step), left + bend * left_step
    )
    return [first, inner, last]


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    x, order = asarray(f), integer(edge_order, "edge_order")
    axes = axes_of(axis, x.ndim)
    if len(varargs) not in (0, 1, len(axes)):
        raise DTypeError(f"np.gradient needs one spacing, or one for each of {len(axes)} axes")
    if order not in (1, 2):
        raise ArgumentError("edge_order must be 1 or 2")
    x, results = converted(x, inexact_dtype(x)), []
    for along, step in zip(axes, (varargs or (1.0,)) * len(axes)):
        message = f"np.gradient needs at least {order + 1} elements along each axis"
        primitives.require(x.dims[along], ">=", order + 1, message)
        if primitives.type_of(step).shape:
            parts = _uneven_slope(x, along, asarray(step), order)
        else:
            parts = _even_slope(x, along, step, order)
        slope = joining.joined([converted(part, x.dtype) for part in parts], along)
        results.append(primitives.like(slope, f))
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Tracer:
    values = asarray(y)
    along = axis_of(axis, values.ndim)
    if x is not None:
        places = asarray(x)
        dx = views.placed(diff(places), [along], values.ndim) if places.ndim == 1 else None
        dx = diff(places, axis=axis) if dx is None else dx
    before, after = _shifts(values, along, 2)
    return reductions.reduce(np.add, dx * (after + before) / 2.0, axis)


def _slide(signal: Tracer, kernel: Tracer, mode: Any) -> Tracer:
    """The product of `kernel` with each window of `signal`, which is no shorter."""
    reach = kernel.dims[0] - 1
    half = kernel.dims[0] // 2
    margins: dict[str, tuple[Index, Index]] = {
        "valid": (0, 0),
        "same": (half, reach - half),
        "full": (reach, reach),
    }
    widths = margins[choice(mode, "mode", tuple(margins))]
    if convolution.is_long(kernel.dims[0], results := signal.dims[0] + sum(widths) - reach):
        return convolution.convolved(signal, views.flip(kernel), reach - widths[0], results)

    def windows(x: Tracer) -> Tracer:
        return views.windows(padding.pad(x, widths), kernel.dims, [0])

    if mode == "valid" or not dtypes.is_inexact(kernel.dtype):
        return products.dot(windows(signal), kernel)
    # NumPy multiplies nothing beyond the signal's ends, where 0 * inf would be NaN.
    inside = windows(primitives.full(signal.dims, True, BOOL))
    weights = primitives.elementwise("where", inside, kernel, constant(0, kernel.dtype))

    def masked(start: Index, count: Index) -> Tracer:
        factors = (views.sliced(each, 0, start, count) for each in (windows(signal), weights))
        return products.contract("dot", [products.Term(each, "ik") for each in factors], "i")

    count, (head, tail) = weights.dims[0], widths
    length, taps = sizes().typical((signal.dims[0], kernel.dims[0]))
    if taps <= _SHORT_KERNEL or length < 4 * taps or sizes().moves(count):
        return masked(0, count)
    return joining.joined(
        [masked(0, head), _slide(signal, kernel, "valid"), masked(count - tail, tail)], 0
    )


def _signals(a: Any, v: Any) -> tuple[Tracer, Tracer, bool | None]:
    """Both as vectors, and whether the second is the longer, unless the data decides that."""
    first, second = (views.with_rank(asarray(each), 1) for each in (a, v))
    message = "a convolution needs two one-dimensional arrays that are not empty"
    if first.ndim > 1 or second.ndim > 1:
        raise ArgumentError(message)
    primitives.require_elements([*first.dims, *second.dims], message)
    return first, second, sizes().decide(Condition(first.dims[0], "<", second.dims[0]))


def _cut_from_full(first: Tracer, second: Tracer, mode: Any, lean: Index = 0) -> Tracer:
    """A convolution, whichever is the longer. `lean` rounds the start of the mode `same` up."""
    lengths = first.dims[0], second.dims[0]
    short, long = extents.minimum(*lengths), extents.maximum(*lengths)
    runs = {
        "valid": (short - 1, long - short + 1),
        "same": ((short - 1 + lean) // 2, long),
        "full": (0, sum(lengths) - 1),
    }
    start, length = runs[choice(mode, "mode", tuple(runs))]
    kernel, signal = sorted((second, first), key=lambda x: sizes().typical(x.dims))
    return views.sliced(_slide(signal, views.flip(kernel), "full"), 0, start, length).copy()


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Tracer:
    first, second, swap = _signals(a, v)
    if swap is None:
        return _cut_from_full(first, second, mode)
    return (
        _slide(second, views.flip(first), mode) if swap else _slide(first, views.flip(second), mode)
    )


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Tracer:
    first, second, swap = _signals(a, v)
    if swap is None:
        lean = extents.minimum(1, extents.maximum(0, second.dims[0] - first.dims[0]))
        return _cut_from_full(first, views.flip(conjugated(second)), mode, lean)
    if swap:
        return views.flip(_slide(conjugated(second), first, mode)).copy()
    return _slide(first, conjugated(second), mode)
