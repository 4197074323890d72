"""Weighted sums of neighbours.

SciPy sums in double and then truncates, so an integer result depends on the last bit of the sum.
Such a sum is done in integers if its weights are whole, and else in double and in SciPy's order.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.frontend.numpy.parameters import converted
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.scipy.ndimage.parameters import sum_dtype
from castwise.frontend.scipy.ndimage.windows import Neighbours, Window
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import I32, I64, DType
from castwise.ir.extents import Index

_EPSILON = 2.0**-52
"""SciPy takes weights for equal, or one for zero, if they differ by no more than this."""
_MOST_WRITTEN_OUT = 49
"""More terms than this become a product or a loop."""
_LONGEST_LINE = 33
"""Along one axis, a product is as fast from here on, and builds sooner."""


def whole_sum_dtype(x: Tracer, window: Window, weight: float) -> DType | None:
    """An integer dtype for the neighbours' sum, if the sizes of whole weights total `weight`."""
    cval: Any = window.cval if window.uses_cval else 0
    if dtypes.is_inexact(x.dtype) or (is_stand_in(cval) and not cval.known):
        return None
    if not float(abs(cval)).is_integer():
        return None
    return I32 if max(256**x.dtype.itemsize, abs(cval)) * weight < 2**31 else I64


def _sum_dtype(x: Tracer, weights: Any, window: Window, dtype: DType) -> DType:
    whole = None
    if isinstance(weights, Tracer):
        if not dtypes.is_inexact(weights.dtype):
            whole = I64 if whole_sum_dtype(x, window, 1) is not None else None
    elif weights.dtype.kind != "c" and np.all(abs(weights) < 2**31) and not np.any(weights % 1):
        whole = whole_sum_dtype(x, window, float(abs(weights).sum()))
    return sum_dtype(x.dtype, dtype) if whole is None else whole


def _prepared(x: Tracer, weights: Any, window: Window, dtype: DType) -> tuple[Neighbours, Any]:
    """Both in the dtype of the sum, though a plain array of weights keeps all its digits."""
    if not isinstance(weights, Tracer):
        weights = weights.astype(complex if weights.dtype.kind == "c" else float)
    wide = _sum_dtype(x, weights, window, dtype)
    if isinstance(weights, Tracer):
        weights = weights.astype(wide if weights.dtype.kind == "c" else dtypes.real_of(wide))
    elif dtypes.is_integer(wide):
        weights = weights.astype(int)
    return window.around(converted(x, wide)), weights


def _times(x: Tracer, weights: Any, *place: Index) -> Any:
    if isinstance(weights, Tracer):
        return x * primitives.view(weights, place, ())
    weight = weights[place].item()
    return x if weight == 1 else x * weight


def _total(terms: Any) -> Tracer:
    return functools.reduce(operator.add, terms)  # type: ignore[no-any-return]


def _needs_order(near: Neighbours, dtype: DType) -> bool:
    return dtypes.is_inexact(near.padded.dtype) and not dtypes.is_inexact(dtype)


def _table(weights: Any, dtype: DType) -> Tracer:
    """A plain array is rounded on the host, so that no float64 reaches a float32 program."""
    return converted(weights if isinstance(weights, Tracer) else weights.astype(dtype), dtype)


def _as_product(near: Neighbours, weights: Any) -> Tracer:
    windows, kernel = near.all(), near.matching(_table(weights, near.padded.dtype))
    labels = range(windows.ndim)
    return primitives.contract(windows, labels, kernel, near.inner_axes, len(near.shape))


def _add_in_turn(
    total: Tracer, count: int, term: Callable[[Index, Any], Tracer], weights: Any
) -> Tracer:
    """Adds `term(k, weights)` for each `k` below `count`."""
    if count <= _MOST_WRITTEN_OUT:
        return _total([total, *(term(k, weights) for k in range(count))])
    table = _table(weights, total.dtype)
    return regions.repeat(count, [total], lambda k, sum_: [sum_ + term(k, table)])[0]


def along_axis(x: Tracer, weights: Any, axis: int, window: Window, dtype: DType) -> Tracer:
    """The sums of `correlate1d`, for a result of `dtype`. `weights` is a tracer or an array."""
    near, weights = _prepared(x, weights, window, dtype)
    count, ordered = window.lengths[axis], _needs_order(near, dtype)
    if count > _LONGEST_LINE and not ordered:
        return _as_product(near, weights)

    def single(k: Index, weights: Any) -> Any:
        return _times(near.along(axis, k), weights, k)

    def paired(join: Any) -> Tracer:
        def pair(k: Index, weights: Any) -> Any:
            return _times(join(near.along(axis, k), near.along(axis, count - 1 - k)), weights, k)

        return _add_in_turn(single(count // 2, weights), count // 2, pair, weights)

    def plain() -> Tracer:
        return _add_in_turn(single(count - 1, weights), count - 1, single, weights)

    if count % 2 == 0 or count == 1 or (isinstance(weights, Tracer) and not ordered):
        return plain()
    left, right = weights[: count // 2], weights[: count // 2 : -1]
    even, odd = (np.all(abs(gap) <= _EPSILON) for gap in (left - right, left + right))
    if isinstance(weights, Tracer):
        otherwise = elementwise("where", odd, paired(operator.sub), plain())
        return elementwise("where", even, paired(operator.add), otherwise)
    return paired(operator.add if even else operator.sub) if even or odd else plain()


def _in_c_order(near: Neighbours, weights: Tracer, total: Tracer, place: tuple[Index, ...]) -> Any:
    """Adds the terms whose place in the window begins with `place`, in a loop for each axis."""
    if len(place) == weights.ndim:
        return total + _times(near.at(place), weights, *place)
    if (count := near.window.lengths[len(place)]) == 1:
        return _in_c_order(near, weights, total, (*place, 0))

    def step(k: Index, total: Tracer) -> list[Tracer]:
        return [_in_c_order(near, weights, total, (*place, k))]

    return regions.repeat(count, [total], step)[0]


def _ignoring(x: Tracer, weight: Any) -> Tracer:
    """SciPy leaves out the terms whose weight is zero, and with them an infinity or a NaN."""
    if not dtypes.is_inexact(x.dtype):
        return x
    return elementwise("where", (abs(weight) <= _EPSILON) & ~np.isfinite(x), 0, x)


def _without_negligible(weights: Any) -> Any:
    """SciPy drops tiny weights and NaN. A weight of zero stays itself, and so keeps its slope."""
    if weights.dtype.kind != "f":
        return weights
    return np.where((abs(weights) > _EPSILON) | (weights == 0), weights, 0)


def over_window(x: Tracer, weights: Any, window: Window, dtype: DType) -> Tracer:
    """The sums of `correlate`. `weights` has the window's shape."""
    near, weights = _prepared(x, weights, window, dtype)
    weights = _without_negligible(weights)
    zero, is_traced = primitives.full(x.dims, 0, near.padded.dtype), isinstance(weights, Tracer)
    places = list(itertools.product(*map(range, window.lengths)))
    kept = places if is_traced else [place for place in places if abs(weights[place]) > _EPSILON]
    may_skip = dtypes.is_inexact(x.dtype) and (is_traced or len(kept) < len(places))
    if len(kept) <= _MOST_WRITTEN_OUT:
        seen = (
            _ignoring(near.at(p), weights[p]) if may_skip and is_traced else near.at(p)
            for p in kept
        )
        return _total([_times(each, weights, *p) for each, p in zip(seen, kept)] or [zero])
    table = _table(weights, zero.dtype)
    if _needs_order(near, dtype):
        return _in_c_order(near, table, zero, ())  # type: ignore[no-any-return]
    if not may_skip:
        return _as_product(near, weights)
    kernel = near.matching(table)
    return primitives.reduce("add", _ignoring(near.all(), kernel) * kernel, near.inner_axes)
