"""Means, variances, norms and covariances. Narrow floats stay wide until one final rounding."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import joining, products, reductions, views
from castwise.frontend.numpy.linalg.spectra import spectral_norm
from castwise.frontend.numpy.parameters import (
    axes_of,
    common_dtype,
    constant,
    converted,
    inexact_dtype,
    rounded,
    shape_text,
    stable,
    widened,
)
from castwise.frontend.numpy.pointwise import by_parts, conjugated, imag, real
from castwise.frontend.numpy.reductions import finish, mask_of, reduced_axes
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import F64, I64, DType

LIBRARY = Library()
implements = LIBRARY.implements

_SHRINK = 2.0**-80
"""A factor that makes any bfloat16 so small that float32 can sum the squares."""


def _guarded(compute: Callable[[Tracer], Tracer], x: Tracer, dtype: DType, degree: int) -> Tracer:
    """`compute(x)`, for a function that grows as the `degree`th power of the widened `x`.

    bfloat16 has all of float32's range, so a sum can overflow although the answer is finite. The
    same pass over the data therefore computes a scaled copy too.
    """
    result = compute(x)
    if not dtypes.is_bfloat16(dtype):
        return result
    scaled = compute(x * constant(_SHRINK, x.dtype))
    for _ in range(degree):
        scaled = scaled * constant(1 / _SHRINK, x.dtype)
    return elementwise("where", elementwise("isfinite", result), result, scaled)


def _root(squares: Tracer, take: Callable[[Tracer], Any] = np.sqrt) -> Tracer:
    """Its gradient at 0 is 0, like that of `abs`, and not NaN."""
    zero = squares == 0
    return elementwise("where", zero, squares, take(elementwise("where", zero, 1, squares)))


def _parts(x: Tracer) -> list[Tracer]:
    return [real(x), imag(x)] if dtypes.is_complex(x.dtype) else [x]


def _squared(x: Tracer) -> Tracer:
    first, *rest = (part * part for part in _parts(x))
    total: Tracer = sum(rest, first)
    return total


def _total(x: Tracer, axes: Sequence[int], mask: Tracer | None = None) -> Tracer:
    kept = x if mask is None else elementwise("where", mask, x, constant(0, x.dtype))
    return primitives.reduce("add", kept, axes)


def _count(x: Tracer, axes: Sequence[int], mask: Tracer | None) -> Tracer:
    """In the real dtype of `x`."""
    if mask is None:
        count = primitives.index(extents.product(x.dims[axis] for axis in axes))
    else:
        count = primitives.reduce("add", mask, axes, I64)
    return converted(count, dtypes.real_of(x.dtype))


def _over(x: Tracer, divisor: Tracer) -> Tracer:
    """Division by a real number, which for a complex one is by parts."""
    return by_parts(lambda part: part / divisor, x)


def _mean(x: Tracer, axes: Sequence[int], mask: Tracer | None = None) -> Tracer:
    return _over(_total(x, axes, mask), _count(x, axes, mask))


def _sample(
    a: Any, axis: Any, dtype: Any, out: Any, where: Any, skip_nans: bool
) -> tuple[Tracer, tuple[int, ...], Tracer | None, DType]:
    """The widened elements, the axes, which elements count, and the dtype of their mean."""
    x = asarray(a)
    mask = mask_of(where, x)
    if skip_nans and dtypes.is_inexact(x.dtype):
        mask = x == x if mask is None else mask & (x == x)
    result = inexact_dtype(x) if dtype is None else dtypes.supported(dtype)
    if dtype is not None:
        x = primitives.cast(x, result)
    elif isinstance(out, Tracer) and dtypes.is_double(out.dtype):
        result = np.result_type(result, F64)
    return widened(x, result), reduced_axes(axis, x), mask, result


def _averaging(skip_nans: bool) -> Callable[..., Any]:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        *,
        where: Any = True,
    ) -> Tracer:
        x, axes, mask, result = _sample(a, axis, dtype, out, where, skip_nans)
        if dtypes.is_inexact(result):
            mean = _guarded(lambda x: _mean(x, axes, mask), x, result, 1)
        else:
            mean = _total(x, axes, mask) / _count(x, axes, mask)
        return finish(rounded(mean, result), axes, keepdims, out)

    return function


def _deviation(x: Tracer, axes: Sequence[int], mask: Tracer | None) -> Tracer:
    """The sum of squared distances from the mean."""
    if mask is None and axes:
        first, *rest = (primitives.reduce("deviation", part, axes) for part in _parts(x))
        total: Tracer = sum(rest, first)
        return total
    return _total(_squared(_centred(x, axes, mask)), axes, mask)


def _centred(x: Tracer, axes: Sequence[int], mask: Tracer | None = None) -> Tracer:
    """`x` less its mean. A second round removes the first mean's rounding error."""
    for _ in range(2):
        x = x - views.expand_dims(_mean(x, axes, mask), axes)
        x = x if mask is None else elementwise("where", mask, x, constant(0, x.dtype))
    return x


def _spreading(skip_nans: bool, root: bool) -> Callable[..., Any]:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Tracer:
        if correction is not None and ddof != 0:
            raise ArgumentError("ddof and correction cannot both be given")
        x, axes, mask, result = _sample(a, axis, dtype, out, where, skip_nans)
        if not dtypes.is_inexact(result):
            raise DTypeError(f"a variance cannot be computed in {result.name}; use a float dtype")
        count = _count(x, axes, mask)
        freedom = count - converted(ddof if correction is None else correction, count.dtype)
        has_nans = skip_nans and dtypes.is_inexact(asarray(a).dtype)
        least = constant(math.nan if has_nans else 0, count.dtype)
        freedom = elementwise("where", freedom > 0, freedom, least)

        def spread(x: Tracer) -> Tracer:
            total = _deviation(x, axes, mask) if mean is None else _total(_squared(x), axes, mask)
            return _root(total / freedom) if root else _over(total, freedom)

        x = x if mean is None else x - converted(mean, x.dtype)
        value = _guarded(spread, x, result, 1 if root else 2)
        final = dtypes.real_of(result) if dtype is None else result
        return finish(rounded(value, final), axes, keepdims, out)

    return function


mean = implements(np.mean)(_averaging(skip_nans=False))
implements(np.nanmean)(_averaging(skip_nans=True))
implements(np.var)(_spreading(skip_nans=False, root=False))
implements(np.std)(_spreading(skip_nans=False, root=True))
implements(np.nanvar)(_spreading(skip_nans=True, root=False))
implements(np.nanstd)(_spreading(skip_nans=True, root=True))


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False
) -> Any:
    x = asarray(a)
    axes = axes_of(axis, x.ndim)
    if weights is None:
        result = mean(x, axis, keepdims=keepdims)
        count = extents.product(x.dims[k] for k in axes)
        return (result, primitives.full(result.dims, count, result.dtype)) if returned else result
    given = asarray(weights)
    dtype = common_dtype("average", [x, given])
    if not dtypes.is_inexact(x.dtype):
        dtype = stable(np.result_type(dtype, F64), x, given)
    if not primitives.same_shape(given.dims, x.dims):
        if axis is None:
            raise DTypeError("np.average needs an axis when the weights have another shape")
        if not primitives.same_shape(given.dims, tuple(x.dims[k] for k in axes)):
            raise ArgumentError(f"weights of shape {shape_text(given)} do not fit the axes {axes}")
        given = views.placed(given, axes, x.ndim)
    factors = widened(given, dtype)
    total = _total(factors, axes)
    primitives.check(total == 0, ValueError, "weights sum to zero, can't be normalized")
    value = _guarded(lambda x: _total(x * factors, axes) / total, widened(x, dtype), dtype, 1)
    both = (value, primitives.broadcast(total, value.dims))
    results = tuple(finish(rounded(each, dtype), axes, keepdims, None) for each in both)
    return results if returned else results[0]


def _vector_norm(x: Tracer, order: Any, axes: Sequence[int]) -> Tracer:
    if order is None or order == 2:
        return _root(_total(_squared(x), axes))
    if isinstance(order, str):
        raise ArgumentError(f"invalid norm order {order!r} for vectors")
    size = abs(x)
    if order in (math.inf, -math.inf):
        start = 0 if order > 0 else None
        return reductions.reduce(np.maximum if order > 0 else np.minimum, size, axes, initial=start)
    if order in (0, 1):
        return _total(size if order else converted(size != 0, size.dtype), axes)
    return _root(_total(size**order, axes), lambda total: total ** (1 / order))


def _scaled_norm(x: Tracer, order: Any, axes: Sequence[int]) -> Tracer:
    """A high power leaves even float32's range, unless the largest element is brought to 1."""
    size = abs(x)
    largest = _vector_norm(size, math.inf, axes)
    unit = elementwise("where", (largest > 0) & (largest < math.inf), largest, 1)
    norm: Tracer = _vector_norm(size / views.expand_dims(unit, axes), order, axes) * unit
    return norm


def _matrix_norm(x: Tracer, order: Any, axes: Sequence[int]) -> Tracer:
    if order in (None, "fro", "f"):
        return _vector_norm(x, 2, axes)
    if order in (2, -2, "nuc"):
        return spectral_norm(x, order, axes)
    if order not in (1, -1, math.inf, -math.inf):
        raise ArgumentError(f"invalid norm order {order!r} for matrices")
    summed, other = axes if abs(order) == 1 else reversed(axes)
    totals = _total(abs(x), [summed])
    return _vector_norm(totals, math.copysign(math.inf, order), [other - (other > summed)])


def _norm(
    measure: Callable[..., Tracer], x: Tracer, order: Any, axes: Sequence[int], keepdims: Any
) -> Tracer:
    # NumPy takes ml_dtypes' types for integers, whose norm is float64.
    dtype = stable(F64, x) if x.dtype not in dtypes.NUMPY_DTYPES else inexact_dtype(x)
    wide = widened(x, dtypes.complex_of(dtype) if dtypes.is_complex32(x.dtype) else dtype)
    is_high = measure is _vector_norm and not isinstance(order, str) and 2 < (order or 2) < math.inf
    if is_high and dtypes.wide(x.dtype) != x.dtype:
        value = _scaled_norm(wide, order, axes)
    else:
        value = _guarded(lambda x: measure(x, order, axes), wide, x.dtype, 1)
    return finish(rounded(value, dtypes.real_of(dtype)), axes, keepdims, None)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Tracer:
    source = asarray(x)
    axes = axes_of(axis, source.ndim)
    if len(axes) not in (1, 2) and (axis is not None or ord is not None):
        raise ArgumentError("a norm is taken along one axis or two; see np.linalg.vector_norm")
    return _norm(_matrix_norm if len(axes) == 2 else _vector_norm, source, ord, axes, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Tracer:
    return _norm(_vector_norm, asarray(x), ord, axes_of(axis, asarray(x).ndim), keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: Any = False, ord: Any = "fro") -> Tracer:
    return norm(x, ord, (-2, -1), keepdims)


def _variables(m: Any, y: Any, rowvar: bool, dtype: Any) -> tuple[Tracer, DType]:
    """One widened row for each variable, and the dtype of their covariance."""
    given = [asarray(each) for each in (m, y) if each is not None]
    if any(each.ndim > 2 for each in given):
        raise ArgumentError("a covariance takes arrays of at most 2 dimensions")
    if dtype is None:
        result = stable(np.result_type(common_dtype("cov", given), F64), *given)
    else:
        result = dtypes.supported(dtype)
        given = [primitives.cast(each, result) for each in given]
    if not dtypes.is_inexact(result):
        raise DTypeError(f"a covariance cannot be computed in {result.name}; use a float dtype")
    rows = [views.with_rank(x if rowvar else views.transpose(x), 2) for x in given]
    # From float16 to a float32 result is a widening too, which other libraries may leave out.
    rows = [widened(x, x.dtype if dtypes.wide(x.dtype) == result else result) for x in rows]
    return joining.joined(rows, 0), result


def _has_bfloat16(*given: Any) -> bool:
    return any(each is not None and dtypes.is_bfloat16(asarray(each).dtype) for each in given)


def _scatter(centred: Tracer, weights: Tracer | None = None) -> Tracer:
    weighted = centred if weights is None else centred * converted(weights, centred.dtype)
    return products.inner(centred, conjugated(weighted))


def _weights(given: Any, x: Tracer, name: str) -> Tracer:
    weights = widened(given, dtypes.real_of(x.dtype))
    if weights.ndim != 1 or not sizes().unify(weights.dims[0], x.dims[1]):
        raise ArgumentError(f"{name} needs one weight for each observation")
    primitives.check(weights < 0, ValueError, f"{name} cannot be negative")
    return weights


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Tracer:
    x, result = _variables(m, y, rowvar, dtype)
    count, weights = _count(x, [1], None), None
    lost = converted(int(not bias) if ddof is None else ddof, count.dtype)
    if fweights is not None:
        weights = _weights(fweights, x, "fweights")
    if aweights is not None:
        trust = _weights(aweights, x, "aweights")
        weights = trust if weights is None else weights * trust
        lost = lost * _total(weights * trust, [0]) / _total(weights, [0])
    if weights is not None:
        count = _total(weights, [0])

    def covariance(x: Tracer) -> Tracer:
        if weights is None:
            centred = _centred(x, [1])
        else:
            centre = _over(_total(x * converted(weights, x.dtype), [1]), count)
            centred = x - views.expand_dims(centre, 1)
        return _over(_scatter(centred, weights), elementwise("maximum", count - lost, 0))

    value = _guarded(covariance, x, dtypes.named("bf16") if _has_bfloat16(m, y) else result, 2)
    return rounded(views.squeeze(value), result)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Tracer:
    rows, result = _variables(x, y, rowvar, dtype)
    if _has_bfloat16(x, y):
        largest = reductions.max_(abs(rows), 1, keepdims=True, initial=0)
        huge, tiny = largest > _SHRINK**-0.5, largest < _SHRINK**0.5
        for extreme, factor in ((huge, _SHRINK), (tiny, 1 / _SHRINK)):
            rows = elementwise("where", extreme, rows * constant(factor, rows.dtype), rows)
    scatter = _scatter(_centred(rows, [1]))
    lengths = elementwise("sqrt", real(views.diagonal(scatter)))
    ratios = _over(_over(scatter, views.expand_dims(lengths, 1)), lengths)
    # Rounding can take a ratio past 1. `clip` would mend that too, but halve the gradient at 1.
    ratios = by_parts(lambda r: elementwise("where", abs(r) > 1, elementwise("sign", r), r), ratios)
    return rounded(views.squeeze(ratios), result)
