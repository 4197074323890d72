"""Reductions and scans with a ufunc: `sum`, `max`, `argmax`, `cumsum` and their kin."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.dialects.array import REORDERABLE
from castwise.errors import ArgumentError, DTypeError, TraceError
from castwise.frontend.numpy import joining, pointwise, views
from castwise.frontend.numpy.parameters import (
    axes_of,
    axis_of,
    constant,
    converted,
    identity,
    is_sequence,
    rounded,
    shape_text,
    stable,
    widened,
)
from castwise.frontend.tracing import layouts, primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, I64, DType
from castwise.ir.extents import axis_symbols
from castwise.ir.index_maps import replaced

LIBRARY = Library()
implements = LIBRARY.implements

_MAX_IN_ORDER = 256
"""A ufunc whose order matters is unrolled, along an axis of at most this length."""


def finish(result: Tracer, axes: Sequence[int], keepdims: Any, out: Any) -> Tracer:
    """Honours `keepdims=` and `out=`."""
    if keepdims and axes:
        result = views.expand_dims(result, axes).copy("K")
    if isinstance(out, Tracer) and not primitives.same_shape(out.dims, result.dims):
        given, wanted = map(shape_text, (out, result))
        raise ArgumentError(f"out has the shape {given}, but the result has {wanted}")
    return primitives.deliver(result, out, "unsafe")


def mask_of(where: Any, x: Tracer) -> Tracer | None:
    """The elements that `where=` lets in, or None for all."""
    if where is True:
        return None
    if (mask := asarray(where)).dtype != BOOL:
        raise DTypeError(f"where= must be bool, not {mask.dtype.name}")
    return primitives.broadcast(mask, x.dims)


def reduced_axes(axis: Any, x: Tracer) -> tuple[int, ...]:
    # NumPy lets an array without axes be reduced along 0 or -1.
    lenient = not x.ndim and not is_sequence(axis) and axis in (0, -1)
    return () if lenient else axes_of(axis, x.ndim)


def loop_dtype(ufunc: np.ufunc, x: Tracer, dtype: Any, out: Any) -> DType:
    """The dtype in which `ufunc` combines the elements of `x`."""
    wanted = None if dtype is None else dtypes.supported(dtype)
    stored = out.dtype if isinstance(out, Tracer) and wanted is None else None
    try:
        loop = ufunc.resolve_dtypes(
            (stored, x.dtype, None),
            signature=(wanted, None, None),
            casting="unsafe",
            reduction=True,
        )
    except (TypeError, ValueError):
        name = (x.dtype if wanted is None else wanted).name
        raise DTypeError(f"np.{ufunc.__name__} cannot reduce {name}; convert with astype") from None
    found = dtypes.supported(loop[-1])
    return found if wanted is not None else stable(found, x, *[out] * (stored is not None))


def _in_order(ufunc: np.ufunc, x: Tracer, axis: int, initial: Any = None) -> list[Tracer]:
    """Every prefix, for a ufunc such as subtract."""
    if primitives.sizes().value(x.dims[axis]) > _MAX_IN_ORDER:
        raise TraceError(
            f"np.{ufunc.__name__} combines elements one after another, which is compiled for at "
            f"most {_MAX_IN_ORDER} of them; rewrite it with sum, prod, cumsum or cumprod"
        )
    first = [] if initial is None else [primitives.full(replaced(x.dims, axis), initial, x.dtype)]
    return list(itertools.accumulate([*first, *views.unstack(x, axis=axis)], ufunc))


@implements(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    x, kind = asarray(array), ufunc.__name__
    axes, mask = reduced_axes(axis, x), mask_of(where, x)
    loop = loop_dtype(ufunc, x, dtype, out)
    if initial is None and ufunc.identity is None:
        if mask is not None:
            raise ArgumentError(f"{kind} has no identity, so where= needs initial= too")
        message = f"{kind} of a zero-size array has no identity; pass initial="
        primitives.require_elements([x.dims[k] for k in axes], message)
    order = layouts.without(primitives.order_of([x, True if mask is None else mask], x.ndim), axes)
    if kind not in REORDERABLE:
        if len(axes) != 1 or mask is not None:
            raise ArgumentError(f"{kind} is not reorderable: give it one axis and no where=")
        result = _in_order(ufunc, converted(x, loop), axes[0], initial)[-1]
        return finish(result.copy_in(order), axes, keepdims, out)
    x = converted(x, loop) if dtype is None else primitives.cast(x, loop)
    if mask is not None:
        x = elementwise("where", mask, x, identity(kind, loop))
    if initial is None:
        return finish(primitives.reduce(kind, x, axes).copy_in(order), axes, keepdims, out)
    if 0 in x.dims:
        kept = [extent for k, extent in enumerate(x.dims) if k not in axes]
        return finish(primitives.full(kept, initial, loop), axes, keepdims, out)
    total = primitives.reduce(kind, widened(x, loop), axes)
    result = rounded(elementwise(kind, widened(initial, loop), total), loop)
    return finish(result.copy_in(order), axes, keepdims, out)


def _without_nans(a: Any, fill: float) -> Tracer:
    x = asarray(a)
    if not dtypes.is_inexact(x.dtype):
        return x
    return elementwise("where", elementwise("isnan", x), constant(fill, x.dtype), x)


def _arithmetic(ufunc: np.ufunc, prepare: Callable[[Any], Tracer] = asarray) -> Callable[..., Any]:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tracer:
        return reduce(ufunc, prepare(a), axis, dtype, out, keepdims, initial, where)

    return function


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    def function(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tracer:
        return reduce(ufunc, a, axis, None, out, keepdims, initial, where)

    return function


def _truth(ufunc: np.ufunc) -> Callable[..., Any]:
    def function(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
    ) -> Tracer:
        return reduce(ufunc, converted(a, BOOL), axis, BOOL, out, keepdims, None, where)

    return function


def _position(kind: str, for_nan: float | None = None) -> Callable[..., Any]:
    def function(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Tracer:
        source = asarray(a)
        x, along = views.along(source, axis)
        primitives.require_elements([x.dims[along]], f"attempt to get {kind} of an empty sequence")
        if for_nan is not None and dtypes.is_inexact(x.dtype):
            nothing = all_(elementwise("isnan", x), along)
            primitives.check(nothing, ValueError, "All-NaN slice encountered")
            x = _without_nans(x, for_nan)
        result = primitives.reduce(kind, x, [along]).copy()
        return finish(result, reduced_axes(axis, source), keepdims, out)

    return function


sum_ = implements(np.sum)(_arithmetic(np.add))
max_ = implements(np.max, np.amax)(_extreme(np.maximum))
min_ = implements(np.min, np.amin)(_extreme(np.minimum))
all_ = implements(np.all)(_truth(np.logical_and))
implements(np.any)(_truth(np.logical_or))
implements(np.prod)(_arithmetic(np.multiply))
implements(np.argmax)(_position("argmax"))
implements(np.argmin)(_position("argmin"))
implements(np.nansum)(_arithmetic(np.add, lambda a: _without_nans(a, 0)))
implements(np.nanprod)(_arithmetic(np.multiply, lambda a: _without_nans(a, 1)))
implements(np.nanmax)(_extreme(np.fmax))
implements(np.nanmin)(_extreme(np.fmin))
implements(np.nanargmax)(_position("argmax", -math.inf))
implements(np.nanargmin)(_position("argmin", math.inf))


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Tracer:
    return finish(max_(a, axis, None, keepdims) - min_(a, axis, None, keepdims), (), False, out)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Tracer:
    return reduce(np.add, converted(converted(a, BOOL), I64), axis, keepdims=keepdims)


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return all_(pointwise.isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y, sizes = asarray(a1), asarray(a2), primitives.sizes()
    if x.ndim != y.ndim:
        return False
    if x.dims != y.dims and sizes.moves(*x.dims, *y.dims):
        at, shared = axis_symbols(x.ndim), [*map(sizes.smaller, x.dims, y.dims)]
        left, right = (primitives.view(each, at, shared) for each in (x, y))
        same = array_equal(left, right, equal_nan)
        for ours, theirs in zip(x.dims, y.dims):
            same = same & (primitives.index(ours - theirs) == 0)
        return same
    if x.dims != y.dims and sizes.concrete(x.dims) != sizes.concrete(y.dims):
        return False
    return all_((x == y) | ((x != x) & (y != y)) if equal_nan else x == y)


@implements(np.ufunc.accumulate)
def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Tracer:
    x = asarray(array)
    axis, loop = axis_of(axis, x.ndim), loop_dtype(ufunc, x, dtype, out)
    order = primitives.order_of([x], x.ndim)
    x = converted(x, loop) if dtype is None else primitives.cast(x, loop)
    if ufunc.__name__ in REORDERABLE:
        x = primitives.scan(ufunc.__name__, x, axis)
    elif x.dims[axis] != 0:
        x = joining.stack(_in_order(ufunc, x, axis), axis)
    return finish(x.copy_in(order), (), False, out)


def _running(ufunc: np.ufunc, prepare: Callable[[Any], Tracer] = asarray) -> Callable[..., Any]:
    def function(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Tracer:
        return accumulate(ufunc, *views.along(prepare(a), axis), dtype, out)

    return function


def _cumulative(ufunc: np.ufunc) -> Callable[..., Any]:
    def function(
        x: Any,
        *,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: Any = False,
    ) -> Tracer:
        if axis is None and asarray(x).ndim > 1:
            raise ArgumentError("an array of more than one dimension needs an axis here")
        source, axis = views.along(x, axis)
        result = accumulate(ufunc, source, axis, dtype)
        if include_initial:
            first = primitives.full(replaced(result.dims, axis, 1), ufunc.identity, result.dtype)
            result = joining.concatenate([primitives.like(first, result), result], axis)
        return finish(result, (), False, out)

    return function


implements(np.cumsum)(_running(np.add))
implements(np.cumprod)(_running(np.multiply))
implements(np.nancumsum)(_running(np.add, lambda a: _without_nans(a, 0)))
implements(np.nancumprod)(_running(np.multiply, lambda a: _without_nans(a, 1)))
implements(np.cumulative_sum)(_cumulative(np.add))
implements(np.cumulative_prod)(_cumulative(np.multiply))
