"""`cdist`, `pdist` and `squareform`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.dialects import promotion
from castwise.dialects.array import REPLACE
from castwise.errors import ArgumentError, DTypeError, TraceError
from castwise.frontend.numpy import gathers
from castwise.frontend.numpy.parameters import choice, converted, shape_text
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import F64
from castwise.ir.extents import Index

LIBRARY = Library()
implements = LIBRARY.implements


def _total(terms: Any, w: Any = None) -> Any:
    return np.sum(terms if w is None else terms * w, axis=-1)


def _gaps(a: Any, b: Any) -> Any:
    return a[:, None] - b


def _root(x: Any, power: Any = 0.5) -> Any:
    """Its slope at 0 is 0, so that a point's distance from itself spoils no gradient."""
    return np.where(x == 0, 0, np.where(x == 0, 1, x) ** power)


def sqeuclidean(a: Any, b: Any, w: Any = None) -> Any:
    return _total(np.square(_gaps(a, b)), w)


def euclidean(a: Any, b: Any, w: Any = None) -> Any:
    return _root(sqeuclidean(a, b, w))


def cityblock(a: Any, b: Any, w: Any = None) -> Any:
    return _total(abs(_gaps(a, b)), w)


def chebyshev(a: Any, b: Any, w: Any = None) -> Any:
    gaps = abs(_gaps(a, b))
    return np.fmax.reduce(gaps if w is None else np.where(w > 0, gaps, 0), axis=-1, initial=0)


def minkowski(a: Any, b: Any, p: Any = 2.0, w: Any = None) -> Any:
    if (p := float(p)) == 0:
        raise ArgumentError("Minkowski's p must not be 0")
    if special := {1: cityblock, 2: euclidean, math.inf: chebyshev}.get(p):
        return special(a, b, w)
    return _root(_total(abs(_gaps(a, b)) ** p, w), 1 / p)


def cosine(a: Any, b: Any, w: Any = None) -> Any:
    lengths = [np.sqrt(_total(each * each, w)) for each in (a, b)]
    products = (a if w is None else a * w) @ b.T
    return 1 - np.clip(products / np.multiply.outer(*lengths), -1, 1)


def correlation(a: Any, b: Any, w: Any = None) -> Any:
    centred = (x - np.average(x, axis=1, weights=w, keepdims=True) for x in (a, b))
    return cosine(*centred, w)  # type: ignore[call-arg]


def hamming(a: Any, b: Any, w: Any = None) -> Any:
    return np.average(converted(a[:, None] != b, a.dtype), axis=-1, weights=w)


def _share(part: Any, whole: Any) -> Any:
    return part / np.where(whole == 0, 1, whole)


def jaccard(a: Any, b: Any, w: Any = None) -> Any:
    left, right = (a != 0)[:, None], b != 0
    return _share(*(_total(converted(each, a.dtype), w) for each in (left ^ right, left | right)))


def canberra(a: Any, b: Any, w: Any = None) -> Any:
    return _total(_share(abs(_gaps(a, b)), abs(a)[:, None] + abs(b)), w)


def braycurtis(a: Any, b: Any, w: Any = None) -> Any:
    return cityblock(a, b, w) / _total(abs(a[:, None] + b), w)


def seuclidean(a: Any, b: Any, V: Any) -> Any:
    return euclidean(a, b, 1 / V)


def mahalanobis(a: Any, b: Any, VI: Any) -> Any:
    centre = np.mean(b, axis=0)  # far from it, the two products would cancel
    return _root(np.maximum(_total(_gaps(a, b) * _gaps((a - centre) @ VI, (b - centre) @ VI)), 0))


_ALIASES: dict[Callable[..., Any], str] = {
    braycurtis: "",
    canberra: "",
    chebyshev: "chebychev cheby cheb ch",
    cityblock: "cblock cb c",
    correlation: "co",
    cosine: "cos",
    euclidean: "euclid eu e",
    hamming: "matching hamm ha h",
    jaccard: "jacc ja j",
    mahalanobis: "mahal mah",
    minkowski: "mi m pnorm",
    seuclidean: "se s",
    sqeuclidean: "sqe sqeuclid",
}
_METRICS = {name: f for f, more in _ALIASES.items() for name in (f.__name__, *more.split())}


def _table(sets: list[Any], metric: Any, options: dict[str, Any]) -> Tracer:
    """The distance from each point of the first set to each of the last."""
    if not isinstance(metric, str) or (function := _METRICS.get(metric.lower())) is None:
        known = ", ".join(each.__name__ for each in _ALIASES)
        raise TraceError(f"distances are compiled for the metrics {known}, not for {metric!r}")
    points = [asarray(each) for each in sets]
    if any(x.ndim != 2 for x in points) or not sizes().unify(points[0].dims[1], points[-1].dims[1]):
        shapes = " and ".join(map(shape_text, points))
        raise ArgumentError(f"the points must be rows of equal length, not the shapes {shapes}")
    if any(dtypes.is_complex(x.dtype) for x in points):
        raise DTypeError("distances are defined for real points")
    if extra := options.keys() - list(inspect.signature(function).parameters)[2:]:
        raise DTypeError(f"the metric {function.__name__} takes no {', '.join(sorted(extra))}")
    dtype = promotion.stabilize(F64, list(map(primitives.type_of, points)), primitives.mode())
    points, width = [converted(x, dtype) for x in points], points[0].dims[1]
    options = {name: each for name, each in options.items() if each is not None}
    for name, shape in {"w": (width,), "V": (width,), "VI": (width, width)}.items():
        if name in options:
            given = options[name] = converted(options[name], dtype)
            if given.ndim != len(shape) or not all(map(sizes().unify, given.dims, shape)):
                raise ArgumentError(f"{name} must have the shape {sizes().concrete(shape)}")
    if "w" in options:
        primitives.check(options["w"] < 0, ValueError, "the weights must not be negative")
    if function is seuclidean and "V" not in options:
        options["V"] = np.var(np.concatenate(points), axis=0, ddof=1)
    if function is mahalanobis and "VI" not in options:
        options["VI"] = np.linalg.inv(np.atleast_2d(np.cov(np.concatenate(points).T)))
    return function(points[0], points[-1], **options).copy()  # type: ignore[no-any-return]


def _delivered(result: Tracer, out: Any) -> Tracer:
    if out is not None and not (out.dtype == F64 and primitives.same_shape(out.dims, result.dims)):
        raise ArgumentError(f"out must be a float64 array of the shape {shape_text(result)}")
    return primitives.deliver(result, out, whole=True)


@implements("scipy.spatial.distance.cdist")
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **kwargs: Any) -> Tracer:
    return _delivered(_table([XA, XB], metric, kwargs), out)


def _places(count: Index) -> tuple[Any, Any]:
    """For each pair of points: its place in a condensed table, and its column less its row."""
    row, column = (gathers.positions((count, count), axis) for axis in (0, 1))
    low, high = np.minimum(row, column), np.maximum(row, column)
    return (low * (primitives.index(2 * count - 3) - low) >> 1) + high - 1, column - row


def _condensed(table: Tracer) -> Tracer:
    count = table.dims[0]
    place, side = _places(count)
    empty = primitives.full([count * (count - 1) // 2], 0, table.dtype)
    if 0 in empty.dims:
        return empty
    return primitives.scatter(
        REPLACE, empty, table.ravel(), np.where(side > 0, place, -1).ravel(), 0
    )


@implements("scipy.spatial.distance.pdist")
def pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, **kwargs: Any) -> Tracer:
    return _delivered(_condensed(_table([X], metric, kwargs)), out)


@implements("scipy.spatial.distance.squareform")
def squareform(X: Any, force: Any = "no", checks: Any = True) -> Any:
    x = asarray(X)
    ranks = {"no": (1, 2), "tomatrix": (1,), "tovector": (2,)}
    if x.ndim not in ranks[choice(force.lower(), "force", tuple(ranks))]:
        raise ArgumentError(
            f"squareform with force={force!r} cannot take the shape {shape_text(x)}"
        )
    if x.ndim == 2:
        if not sizes().unify(*x.dims):
            raise ArgumentError(f"a table of distances must be square, not {shape_text(x)}")
        if checks:
            primitives.check(x != x.T, ValueError, "a table of distances must be symmetric")
            primitives.check(np.diagonal(x) != 0, ValueError, "its diagonal must be zero")
        return _condensed(x)
    length = sizes().pin(x.dims[0])
    count = math.isqrt(2 * length) + 1
    if count * (count - 1) != 2 * length:
        raise ArgumentError(f"{length} is not the number of pairs of any number of points")
    if not length:
        return primitives.full((1, 1), 0, x.dtype)
    place, side = _places(count)
    return np.where(side == 0, primitives.full((), 0, x.dtype), gathers.lookup(x, place))
