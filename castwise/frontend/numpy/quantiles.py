"""Medians and quantiles. Each reads a few places of a sort, which so becomes a selection."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from castwise.errors import ArgumentError, DTypeError, IndexingError
from castwise.frontend.numpy import joining, quantile_places, searching, sorting, statistics, views
from castwise.frontend.numpy.parameters import (
    axes_of,
    choice,
    constant,
    converted,
    shape_text,
    stable,
)
from castwise.frontend.numpy.reductions import finish
from castwise.frontend.tracing import precision, primitives, scalars
from castwise.frontend.tracing.indices import fail_if
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import AS_NUMBER, Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import F64, I64, DType
from castwise.ir.extents import Index
from castwise.ir.index_maps import replaced
from castwise.ir.sizes import Condition

LIBRARY = Library()
implements = LIBRARY.implements

_NO_ELEMENTS = "a quantile needs at least one element"


def _merged(x: Tracer, axes: tuple[int, ...]) -> tuple[Tracer, int]:
    """`x` with one axis for all of `axes`, and that axis."""
    if len(axes) == 1:
        return x, axes[0]
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = (*(x.dims[axis] for axis in kept), extents.product(x.dims[axis] for axis in axes))
    return primitives.reshape(views.transpose(x, [*kept, *sorted(axes)]), shape), len(kept)


def _count(x: Tracer, axis: int, *, skip_nans: bool) -> Tracer:
    """How many elements count, with an extent of 1 along the axis."""
    if not skip_nans:
        return primitives.broadcast(primitives.index(x.dims[axis]), [1] * x.ndim)
    return views.expand_dims(primitives.reduce("add", x == x, [axis], I64), axis)


def _picked(x: Tracer, axis: int, places: list[Tracer]) -> list[Tracer]:
    """The elements at these places of the order, by one gather, so that one selection does it."""
    lines = sizes().broadcast([replaced(each.dims, axis, 1) for each in places])
    spread = [primitives.broadcast(each, replaced(lines, axis, each.dims[axis])) for each in places]
    found = primitives.gather(sorting.in_order(x, axis), joining.joined(spread, axis), axis)
    counts = [each.dims[axis] for each in places]
    return [views.sliced(found, axis, sum(counts[:k]), count) for k, count in enumerate(counts)]


def _mean(*parts: Tracer) -> Tracer:
    mean: Tracer = statistics.mean(primitives.interleave(parts), -1)
    return mean


def _unless_nan(last: Tracer, result: Tracer) -> Tracer:
    """A NaN is the last of its order."""
    return elementwise("where", elementwise("isnan", last), converted(last, result.dtype), result)


def _middle(x: Tracer, axis: int) -> Tracer:
    """Of a length that the sizes fix."""
    length, order = x.dims[axis], sorting.in_order(x, axis)
    places = [length // 2] if sizes().holds(length % 2, "==", 1) else [length // 2 - 1, length // 2]
    result = _mean(*(views.picked(order, axis, place) for place in places))
    if not dtypes.is_inexact(x.dtype):
        return result
    return _unless_nan(views.picked(order, axis, length - 1), result)


def _counted_middle(x: Tracer, axis: int, *, skip_nans: bool) -> Tracer:
    count = _count(x, axis, skip_nans=skip_nans)
    spreads_nan = dtypes.is_inexact(x.dtype) and not skip_nans
    places = [(count - 1) >> 1, count >> 1, *[count - 1] * spreads_nan]
    low, high, *last = _picked(x, axis, places)
    result = elementwise("where", (count & 1) == 1, _mean(low), _mean(low, high))
    result = _unless_nan(last[0], result) if last else result
    result = elementwise("where", count == 0, constant(math.nan, result.dtype), result)
    return Tracer(views.picked(result, axis, 0).node)


def _median(skip_nans: bool) -> Callable[..., Tracer]:
    def function(
        a: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        keepdims: Any = False,
    ) -> Tracer:
        axes = axes_of(axis, asarray(a).ndim)
        x, along = _merged(asarray(a), axes)
        skips = skip_nans and dtypes.is_inexact(x.dtype)
        if 0 in x.dims:
            result = statistics.mean(x, along)
        elif skips or sizes().moves(x.dims[along]):
            result = _counted_middle(x, along, skip_nans=skips)
        else:
            result = _middle(x, along)
        return finish(result, axes, keepdims, out)

    return function


median = implements(np.median)(_median(skip_nans=False))
implements(np.nanmedian)(_median(skip_nans=True))


class _Quantiles(NamedTuple):
    given: Any
    """From 0 to 1. A Python number stays one, since it takes the dtype of the data."""
    limbs: Any
    """Those of `quantile_places.limbs_of`, if the host knows the quantiles as doubles."""


def _is_fraction(number: Any) -> bool:
    return bool(np.all((number >= 0) & (number <= 1)))


def _is_narrow(q: Any) -> bool:
    """Whether NumPy too holds it in a float of less than 64 bits."""
    dtype = primitives.type_of(q).dtype
    return dtypes.is_float(dtype) and dtype != F64 and not precision.is_narrowed(asarray(q).node)


def _quantiles(q: Any, scale: int) -> _Quantiles:
    message = f"{'Quantiles' if scale == 1 else 'Percentiles'} must be in the range [0, {scale}]"
    dtype, shape, weak = primitives.type_of(q)
    if dtypes.is_complex(dtype):
        raise DTypeError("q must be real")
    if len(shape) > 2:
        raise ArgumentError("q can have at most two dimensions")
    q = q if weak or scalars.is_number(q) else asarray(q)
    q = q if scale == 1 else q / scale
    if scalars.is_number(q) and not _is_narrow(q):
        on_host = scalars.compute if type(q) is scalars.HostScalar else operator.call
        if not on_host(_is_fraction, q):
            raise ArgumentError(message)
        return _Quantiles(q, on_host(quantile_places.limbs_of, q))
    array = asarray(q)
    if _is_narrow(q) or not array.known:
        primitives.check(~((array >= 0) & (array <= 1)), ValueError, message)
        return _Quantiles(q, None)
    values = array.forced(AS_NUMBER).astype(F64).ravel()
    if not _is_fraction(values):
        raise ArgumentError(message)
    limbs = np.array([*map(quantile_places.limbs_of, values)], I64)
    return _Quantiles(q, limbs.reshape(-1, 3).T)


def _along(values: Any, x: Tracer, axis: int) -> Tracer:
    return views.placed(views.ravel(values), [axis], x.ndim)


def _blend_dtype(x: Tracer, q: Any) -> DType:
    """An integer quantile counts as a float."""
    dtype, _, weak = primitives.type_of(q)
    factor = 0.5 if weak else q if dtypes.is_float(dtype) else asarray(q) / 1
    return elementwise("multiply", primitives.full((), 0, x.dtype), factor).dtype


def _multiplier(x: Tracer, axis: int, q: _Quantiles) -> tuple[Tracer, Callable[..., Any]]:
    """The quantiles along the axis, and what multiplies a count by them."""
    dtype = dtypes.wide(_blend_dtype(x, q.given))
    if q.limbs is None:
        own, _, weak = primitives.type_of(q.given)
        own = own if dtypes.is_float(own) and not weak else dtype
        floats = _along(converted(q.given, own), x, axis)
        return floats, lambda count: quantile_places.float_product(count, floats)
    is_wide = precision.is_lossy(x.node) or (dtypes.is_integer(x.dtype) and x.dtype.itemsize > 2)
    to_float = functools.partial(converted if is_wide else primitives.cast, dtype=dtype)
    limbs = [_along(asarray(limb, I64), x, axis) for limb in q.limbs]
    times = functools.partial(quantile_places.exact_product, limbs=limbs, to_float=to_float)
    once = times(constant(1, I64))
    return to_float(once.whole) + once.fraction, times


def _blended(low: Tracer, high: Tracer, weight: Tracer, dtype: DType) -> Tracer:
    """From the nearer end, so that each end is met exactly."""
    step = converted(high - low, dtype)
    from_low = converted(low, dtype) + step * converted(weight, dtype)
    from_high = converted(high, dtype) - step * converted(1 - weight, dtype)
    return elementwise("where", weight >= constant(0.5, weight.dtype), from_high, from_low)


def _unweighted(x: Tracer, axis: int, q: _Quantiles, method: str, *, skip_nans: bool) -> Tracer:
    """With the quantiles along the axis."""
    count = _count(x, axis, skip_nans=skip_nans)
    if method == "linear" and not dtypes.is_float(primitives.type_of(q.given).dtype):
        method = "lower"  # as in NumPy, the result then keeps its dtype
    place, weight = quantile_places.place_of(method, count, *_multiplier(x, axis, q))
    places = [place] if weight is None else [place, place + 1]
    places = [elementwise("maximum", elementwise("minimum", each, count - 1), 0) for each in places]
    spreads_nan = dtypes.is_float(x.dtype) and not skip_nans
    found = _picked(x, axis, [*places, *[count - 1] * spreads_nan])
    result = found[0]
    if weight is not None:
        result = _blended(found[0], found[1], weight, _blend_dtype(x, q.given))
    if skip_nans:
        return elementwise("where", count == 0, constant(math.nan, result.dtype), result)
    return _unless_nan(found[-1], result) if spreads_nan else result


def _weights(weights: Any, x: Tracer, axis: Any) -> Tracer:
    given, axes = asarray(weights), axes_of(axis, x.ndim)
    if not primitives.same_shape(given.dims, x.dims):
        if axis is None:
            raise DTypeError("a quantile needs an axis when the weights have another shape")
        if not primitives.same_shape(given.dims, tuple(x.dims[k] for k in axes)):
            raise ArgumentError(f"weights of shape {shape_text(given)} do not fit the axes {axes}")
        given = views.placed(given, axes, x.ndim)
    primitives.check(given < 0, ValueError, "Weights must be non-negative.")
    return primitives.broadcast(given, x.dims)


def _weighted(x: Tracer, weights: Tracer, axis: int, q: Any, *, skip_nans: bool) -> Tracer:
    """The first element at which the running share of the weights reaches each quantile."""
    length, order = x.dims[axis], sorting.order_of(x, axis)
    values, weights = (primitives.gather(each, order, axis) for each in (x, weights))
    first, last = (views.sliced(values, axis, place, 1) for place in (0, length - 1))
    own, _, weak = primitives.type_of(q)
    dtype = stable(F64, x, weights, *([] if weak else [asarray(q)]))
    if skip_nans:
        weights = elementwise("where", values == values, weights, constant(0, weights.dtype))
    sums = primitives.scan("add", converted(weights, dtype), axis)
    total = views.sliced(sums, axis, length - 1, 1)
    invalid = ~elementwise("isfinite", total) | (total == 0)
    invalid = invalid & (first == first) if skip_nans else invalid
    primitives.check(invalid, ValueError, "Weights included NaN, inf or were all zero.")

    def comparable(value: Any) -> Tracer:
        """A share and a quantile are rounded alike, so that those which are equal stay so."""
        if _is_narrow(q):
            return primitives.cast(value, own)
        return (converted if precision.is_lossy(sums.node) else primitives.cast)(value, dtype)

    goals = _along(comparable(q), x, axis)
    found = primitives.full(replaced(x.dims, axis, goals.dims[axis]), 0, I64)
    for power in reversed(range(searching.halvings(length))):
        further = found + constant(2**power, I64)
        share = comparable(primitives.gather(sums, further - 1, axis) / total)
        found = elementwise("where", (share < goals) | (share == 0), further, found)
    result = primitives.gather(values, found, axis)
    return _unless_nan(first if skip_nans else last, result) if dtypes.is_float(x.dtype) else result


def _require_elements(length: Index) -> None:
    if length == 0:
        raise IndexingError(_NO_ELEMENTS)
    if sizes().moves(length):
        fail_if([Condition(length, "<", 1)], IndexError, _NO_ELEMENTS)


def _quantile(scale: int, skip_nans: bool) -> Callable[..., Tracer]:
    def function(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        method: Any = "linear",
        keepdims: Any = False,
        *,
        weights: Any = None,
        interpolation: Any = None,
    ) -> Tracer:
        source = asarray(a)
        if dtypes.is_complex(source.dtype):
            raise DTypeError("a must be an array of real numbers")
        quantiles, axes = _quantiles(q, scale), axes_of(axis, source.ndim)
        method = choice(interpolation or method, "method", quantile_places.METHODS)
        if weights is not None and method != "inverted_cdf":
            raise ArgumentError(f"only the method 'inverted_cdf' takes weights, not {method!r}")
        (x, along), skips = _merged(source, axes), skip_nans and dtypes.is_float(source.dtype)
        if skip_nans and 0 in x.dims:
            return finish(statistics.mean(x, along), axes, keepdims, out)
        if not skips or weights is not None:
            _require_elements(x.dims[along])
        if weights is None:
            found = _unweighted(x, along, quantiles, method, skip_nans=skips)
        else:
            factors = _merged(_weights(weights, source, axis), axes)[0]
            found = _weighted(x, factors, along, quantiles.given, skip_nans=skips)
        leading = primitives.type_of(quantiles.given).shape
        found = views.moveaxis(found, along, 0)
        result = Tracer(primitives.reshape(found, (*leading, *found.dims[1:])).node)
        return finish(result, [len(leading) + k for k in axes], keepdims, out)

    return function


implements(np.quantile)(_quantile(1, skip_nans=False))
implements(np.nanquantile)(_quantile(1, skip_nans=True))
implements(np.percentile)(_quantile(100, skip_nans=False))
implements(np.nanpercentile)(_quantile(100, skip_nans=True))
