"""Counting values into bins, along one axis or several."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import bin_rules, makers, reductions, views
from castwise.frontend.numpy.gathers import index_dtype, lookup, positions
from castwise.frontend.numpy.parameters import (
    common_dtype,
    constant,
    converted,
    is_sequence,
    stable,
)
from castwise.frontend.numpy.searching import distance, searchsorted
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.layouts import Layout
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.precision import is_narrowed
from castwise.frontend.tracing.primitives import asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, F64, I32, I64, U8, DType
from castwise.ir.extents import Expr, Index

LIBRARY = Library()
implements = LIBRARY.implements

_BAD_RANGE = "the range of a histogram must be finite and rising"
_TOO_MANY = "too many bins for the range of the data"
_ESTIMATED_BINS = 2**20
"""float32 finds the nearest of so many even edges."""


class _Bins(NamedTuple):
    edges: Tracer
    scale: Tracer | None = None
    """If they are even: how many there are in a unit."""

    @property
    def number(self) -> Index:
        return self.edges.dims[0] - 1

    def of(self, x: Tracer) -> Tracer:
        """Each value's bin, or -1. Among even edges it is compared with the nearest one alone."""
        low, high, dtype = self.edges[0], self.edges[-1], index_dtype(self.number)
        few = dtype == I32 and sizes().holds(self.number, "<", _ESTIMATED_BINS)
        if self.scale is not None and few and not dtypes.is_half(low.dtype):
            offset = distance(converted(x, low.dtype), low)
            nearest = primitives.cast(offset * self.scale + 0.5, dtype)
            found = nearest - converted(x < lookup(self.edges, nearest), dtype)
        else:
            found = converted(searchsorted(self.edges, x, "right"), dtype) - 1
        found = np.minimum(found, converted(self.number - 1, dtype))
        return elementwise("where", (x >= low) & (x <= high), found, -1)


def _given(bins: Any) -> _Bins:
    edges = asarray(bins)
    if edges.ndim != 1:
        raise ArgumentError("the edges of a histogram need one dimension")
    primitives.require_elements(edges.dims, "a histogram needs at least one edge")
    primitives.check(edges[:-1] > edges[1:], ValueError, "bins must increase monotonically")
    return _Bins(edges)


def _count_of(bins: Any) -> Index:
    if isinstance(bins, Expr):
        return bins
    (count,) = primitives.as_shape([bins])
    if sizes().moves(count):
        primitives.require_elements([count], "a histogram needs at least one bin")
    elif sizes().holds(count, "<", 1):
        raise ArgumentError("a histogram needs at least one bin")
    return count


def _limits(x: Tracer, limits: Any) -> tuple[Any, Any]:
    if limits is not None:
        low, high = limits
        return low, high
    if not sizes().moves(*x.dims):
        return (0, 1) if 0 in x.dims else (reductions.min_(x), reductions.max_(x))
    is_empty = primitives.index(x.dims[0]) == 0
    low, high = (primitives.reduce(kind, x, [0]) for kind in ("minimum", "maximum"))
    return elementwise("where", is_empty, 0, low), elementwise("where", is_empty, 1, high)


def _even(x: Tracer, bins: Any, limits: Any, dtype: DType | None, *, distinct: bool) -> _Bins:
    """The edges are computed in the dtype of the limits, and then rounded to `dtype`."""
    count, (low, high) = _count_of(bins), _limits(x, limits)
    if {type(low), type(high)} <= {int, float} and not sizes().moves(count):
        if not -math.inf < low <= high < math.inf:
            raise ArgumentError(_BAD_RANGE)
        ends = (low - 0.5, high + 0.5) if low == high else (low, high)
        bins = sizes().pin(count)
        edges = asarray(makers.linspace(*ends, bins + 1, dtype=dtype))
        values = np.linspace(*ends, bins + 1, dtype=dtype)
        if distinct and np.any(values[:-1] >= values[1:]):
            raise ArgumentError(_TOO_MANY)
        scale = bins / (float(values[-1]) - float(values[0]))
        is_usual = 1e-30 < scale < 1e30
        return _Bins(edges, constant(scale, edges.dtype) if is_usual else None)
    floats = common_dtype("histogram", [low, high, 1.0])
    low, high = converted(low, floats), converted(high, floats)
    valid = elementwise("isfinite", low) & elementwise("isfinite", high) & (low <= high)
    primitives.check(~valid, ValueError, _BAD_RANGE)
    margin = elementwise("where", low == high, constant(0.5, floats), constant(0, floats))
    low, high, steps = low - margin, high + margin, positions((count + 1,))
    edges = converted(steps, floats) * ((high - low) / converted(count, floats)) + low
    edges = elementwise("where", steps == primitives.index(count), high, edges)
    edges = edges if dtype is None else primitives.cast(edges, dtype)
    if distinct:
        primitives.check(edges[:-1] >= edges[1:], ValueError, _TOO_MANY)
    return _Bins(edges, converted(count, edges.dtype) / (edges[-1] - edges[0]))


def _flat(a: Any, weights: Any) -> tuple[Tracer, Tracer | None]:
    x = asarray(a)
    if dtypes.is_complex(x.dtype):
        raise DTypeError("a histogram needs real values")
    if weights is not None and not primitives.same_shape(asarray(weights).dims, x.dims):
        raise ArgumentError("weights should have the same shape as a")
    x = views.ravel(converted(x, U8) if x.dtype == BOOL else x)
    return x, None if weights is None else views.ravel(weights)


def _bins_for(x: Tracer, bins: Any, limits: Any, weights: Tracer | None) -> _Bins:
    if is_sequence(bins):
        return _given(bins)
    if isinstance(bins, str):
        if weights is not None:
            raise DTypeError("a rule for the number of bins does not take weights")
        low, high = _limits(x, limits)
        inside = x if limits is None else np.extract((x >= low) & (x <= high), x)
        bins = 1 if 0 in x.dims else bin_rules.count_by(bins, asarray(inside), low, high)
    strong = [] if limits is None else [e for e in limits if not primitives.type_of(e).weak]
    typed = [each for each in map(asarray, (x, *strong)) if not is_narrowed(each.node)]
    dtype = np.result_type(*(each.dtype for each in typed), BOOL)
    rounded = stable(dtype, *typed) if dtypes.is_inexact(dtype) else None
    return _even(x, bins, limits, rounded, distinct=True)


def _counts(places: Tracer, length: Index, weights: Tracer | None) -> Tracer:
    amounts = constant(1, I64) if weights is None else weights
    return primitives.scatter(
        "add", primitives.full([length], 0, amounts.dtype), amounts, places, 0
    )


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tracer:
    x, amounts = _flat(a, weights)
    return _bins_for(x, bins, range, amounts).edges


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tracer, Tracer]:
    x, amounts = _flat(a, weights)
    found = _bins_for(x, bins, range, amounts)
    counts, edges = _counts(found.of(x), found.number, amounts), found.edges
    if density:
        dtype = stable(np.result_type(counts.dtype, F64), counts, edges)
        counts = converted(counts, dtype)
        counts = counts / converted(edges[1:] - edges[:-1], dtype) / reductions.sum_(counts)
    return counts, edges


def _columns(sample: Any) -> list[Tracer]:
    if isinstance(sample, Tracer | np.ndarray) and sample.ndim == 2:
        return list(views.unstack(asarray(sample), axis=1))
    if isinstance(sample, list | tuple) and sample and all(map(is_sequence, sample)):
        columns = [asarray(each) for each in sample]  # a stack would round wide integers
        if all(c.ndim == 1 and sizes().unify(c.dims[0], columns[0].dims[0]) for c in columns):
            return [converted(each, common_dtype("histogramdd", columns)) for each in columns]
    rows = views.with_rank(asarray(sample), 2)
    if rows.ndim != 2:
        raise ArgumentError("a sample needs the shape (N, D), or D arrays of N values")
    return list(views.unstack(rows))


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tracer, list[Tracer]]:
    columns = [_flat(each, weights)[0] for each in _columns(sample)]
    bins = list(bins) if is_sequence(bins) else [bins] * len(columns)
    limits: Sequence[Any] = [None] * len(columns) if range is None else range
    if not len(bins) == len(limits) == len(columns):
        raise ArgumentError("bins and range need one entry for each dimension of the sample")
    axes = [
        _given(each) if is_sequence(each) else _even(x, each, ends, None, distinct=False)
        for x, each, ends in zip(columns, bins, limits)
    ]
    shape = tuple(each.number for each in axes)
    dtype = index_dtype(extents.product(shape))
    places = constant(0, dtype)
    for x, along in zip(columns, axes):
        found = converted(along.of(x), dtype)
        inside = (found >= 0) & (places >= 0)
        places = elementwise("where", inside, places * converted(along.number, dtype) + found, -1)
    given = [] if weights is None else [asarray(weights)]
    for each in given:
        primitives.check_cast(each.dtype, F64, "safe")
    floats = stable(F64, *columns, *given)
    amounts = converted(weights, floats) if given else None
    counts = converted(_counts(places, extents.product(shape), amounts), floats)
    counts, edges = primitives.reshape(counts, shape), [each.edges for each in axes]
    if density:
        widths = [views.placed(e[1:] - e[:-1], [k], len(axes)) for k, e in enumerate(edges)]
        counts = functools.reduce(operator.truediv, widths, counts) / reductions.sum_(counts)
    counts = counts.copy()
    if not density:  # NumPy's are the middle of an array that also counts the outliers
        counts.cell.strides = Layout.dense(tuple(n + 2 for n in sizes().typical(shape)), 1).strides
    return counts, edges


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tracer, Tracer, Tracer]:
    if not primitives.same_shape(asarray(x).dims[:1], asarray(y).dims[:1]):
        raise ArgumentError("x and y must have the same length")
    if is_sequence(bins) and len(bins) not in (1, 2):
        bins = [bins, bins]
    counts, (across, down) = histogramdd([x, y], bins, range, density, weights)
    return counts, across, down
