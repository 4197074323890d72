"""The standard's reductions, running totals and differences."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.array_api.operands import AnyArray, Axes, array, call, floating, fused, is_scalar
from castwise.frontend.numpy.parameters import axes_of
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.tracebacks import entry


@entry
def all(x: AnyArray, /, *, axis: Axes = None, keepdims: bool = False) -> AnyArray:
    return call(np.all, x, axis, keepdims=keepdims)


@entry
def any(x: AnyArray, /, *, axis: Axes = None, keepdims: bool = False) -> AnyArray:
    return call(np.any, x, axis, keepdims=keepdims)


@entry
def max(x: AnyArray, /, *, axis: Axes = None, keepdims: bool = False) -> AnyArray:
    return call(np.max, x, axis, keepdims=keepdims)


@entry
def min(x: AnyArray, /, *, axis: Axes = None, keepdims: bool = False) -> AnyArray:
    return call(np.min, x, axis, keepdims=keepdims)


@entry
def sum(
    x: AnyArray, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False
) -> AnyArray:
    return call(np.sum, x, axis, dtype, keepdims=keepdims)


@entry
def prod(
    x: AnyArray, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False
) -> AnyArray:
    return call(np.prod, x, axis, dtype, keepdims=keepdims)


@entry
def mean(x: AnyArray, /, *, axis: Axes = None, keepdims: bool = False) -> AnyArray:
    return call(np.mean, floating(x), axis, keepdims=keepdims)


def _spread(
    function: Callable[..., Any], x: Tracer, axis: Axes, correction: Any, keepdims: bool
) -> Any:
    count = primitives.index(extents.product([x.dims[k] for k in axes_of(axis, x.ndim)]))
    found = function(x, axis, ddof=correction, keepdims=keepdims)
    return np.where(count > correction, found, math.nan)[()]


def _corrected(
    function: Callable[..., Any], x: Any, axis: Axes, correction: Any, keepdims: bool
) -> AnyArray:
    """NaN if the correction leaves no degree of freedom, where NumPy may give infinity."""
    if type(correction) in (int, float) and correction == 0:
        return call(function, floating(x), axis, keepdims=keepdims)
    return fused(_spread, function, floating(x), axis, correction, keepdims)


@entry
def std(
    x: AnyArray, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> AnyArray:
    return _corrected(np.std, x, axis, correction, keepdims)


@entry
def var(
    x: AnyArray, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> AnyArray:
    return _corrected(np.var, x, axis, correction, keepdims)


@entry
def cumulative_sum(
    x: AnyArray, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> AnyArray:
    return call(np.cumulative_sum, x, axis=axis, dtype=dtype, include_initial=include_initial)


@entry
def cumulative_prod(
    x: AnyArray, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> AnyArray:
    return call(np.cumulative_prod, x, axis=axis, dtype=dtype, include_initial=include_initial)


@entry
def diff(
    x: AnyArray,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: AnyArray | None = None,
    append: AnyArray | None = None,
) -> AnyArray:
    source, ends = array(x), {"prepend": prepend, "append": append}
    given = {
        name: end if is_scalar(end) else array(end, [source])
        for name, end in ends.items()
        if end is not None
    }
    return call(np.diff, source, n, axis, **given)


# The standard lacks these two. scikit-learn looks for them, and otherwise computes on the host.


@entry
def median(x: AnyArray, /, *, axis: Axes = None, keepdims: bool = False) -> AnyArray:
    return call(np.median, floating(x), axis, keepdims=keepdims)


@entry
def bincount(x: AnyArray, /, weights: AnyArray | None = None, minlength: int = 0) -> AnyArray:
    keys = array(x)
    return call(np.bincount, keys, None if weights is None else array(weights, [keys]), minlength)
