"""Least squares."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import joining, on_data, views
from castwise.frontend.numpy.linalg import (
    blocks,
    decompositions,
    householder,
    operands,
    slopes,
    solving,
    spectra,
    triangular,
)
from castwise.frontend.numpy.linalg.elements import (
    adjoint,
    epsilon,
    over,
    sqrt,
    squared,
    total,
    where,
)
from castwise.frontend.numpy.linalg.operands import LinAlgError, computed, is_empty
from castwise.frontend.numpy.parameters import converted, inexact_dtype, stable
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.indices import fail_if
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise, integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import C128, F64, I32, I64
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition

LIBRARY = Library()
implements = on_data.implementer(LIBRARY)


def _fit(a: Tracer, b: Tracer, cutoff: Tracer, *, is_default: bool) -> list[Tracer]:
    """The solution, the sums of its squared residuals, the rank and the singular values."""
    rows, columns = a.dims
    if sizes().moves(rows):  # rows of zeros change no solution, and make it tall whatever it is
        a, b = (blocks.with_zeros(each, columns + 1, 0) for each in (a, b))
    raised = elementwise("maximum", cutoff, spectra.noise_of(a)) if is_default else cutoff
    if is_empty(a):
        x, rank = primitives.full((columns, b.dims[1]), 0, a.dtype), primitives.full((), 0, I32)
        values = spectra.singular_triples(a)[1]
    elif not sizes().proves(a.dims[0], ">=", columns):
        x, rank, values = spectra.pseudo_inverse_times(a, b, raised)
    elif slopes.are_wanted():
        q, r = householder.qr(slopes.frozen(a))
        inverse, rank, _ = _of_triangle(slopes.frozen(r), cutoff, raised)
        x = decompositions.with_slopes_of_pinv(a, slopes.frozen(inverse @ adjoint(q))) @ b
        values = spectra.singular_triples(a)[1]
    else:
        # The reflections reach `b` as further columns, so that Q is never formed.
        upper = householder.reflectors(joining.joined([a, b], 1), columns)[0].mT
        r = blocks.triangle(blocks.block(upper, 0, columns, 0, columns), lower=False)
        inverse, rank, values = _of_triangle(r, cutoff, raised)
        x = inverse @ blocks.block(upper, 0, columns, columns, b.dims[1])
    if sizes().moves(rows):
        values = views.sliced(values, 0, 0, sizes().smaller(rows, columns))
    return [x, primitives.reduce("add", squared(b - a @ x), [0]), converted(rank, I32), values]


def _of_triangle(r: Tracer, cutoff: Tracer, raised: Tracer) -> list[Tracer]:
    """The pseudo-inverse, the rank and the singular values.

    Columns in very different units give singular values below the noise, although the columns are
    clearly independent. Substitution does not mind their units.
    """
    n = r.dims[0]
    truncated, rank, values = spectra.pseudo_inverse_times(r, None, raised)
    largest = values.max(initial=0)
    scaled = over(r, largest)
    inverse = triangular.substitute(scaled, blocks.identity(n, n, r.dtype), lower=False)
    growths, lengths = total(squared(inverse)).mT, total(squared(scaled), 0)
    is_independent = sqrt(total(growths * lengths)) * spectra.noise_of(r) < 1
    is_regular = (is_independent & (sqrt(total(growths)) * cutoff < 1))[0, 0]
    found = where(is_regular, over(inverse, largest), truncated)
    return [found, where(is_regular, primitives.index(n), rank), values]


def _if_determined(residuals: Tracer, rank: Tracer, rows: Index, columns: Index) -> Any:
    """NumPy gives them only if there are more equations than unknowns, and the rank is full."""
    if sizes().proves(columns, ">=", rows):
        return views.sliced(residuals, 0, 0, 0).copy()
    given = (converted(rank, I64) == primitives.index(columns)) & (
        primitives.index(rows - columns) > 0
    )
    return residuals[primitives.broadcast(given, residuals.dims)]


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    left, given = asarray(a), asarray(b)
    right = blocks.as_column(given) if given.ndim == 1 else given
    if left.ndim != 2 or right.ndim != 2 or not sizes().unify(left.dims[0], right.dims[0]):
        shapes = " and ".join(sizes().shown(each.dims) for each in (left, given))
        raise LinAlgError(f"np.linalg.lstsq needs matrices with as many rows, not {shapes}")

    def fit(a: Tracer, b: Tracer) -> list[Tracer]:
        if rcond is None:
            longer = primitives.index(extents.maximum(*a.dims))
            usual = primitives.cast(longer, dtypes.real_of(a.dtype)) * sys.float_info.epsilon
            return _fit(a, b, usual, is_default=True)
        part = converted(rcond, dtypes.real_of(a.dtype))
        return _fit(a, b, where((part <= 0) | (part >= 1), epsilon(a) / 2, part), is_default=False)

    x, residuals, rank, values = computed(fit, left, operands.with_rows(right, left.dims[0]))
    x = views.picked(x, 1, 0) if given.ndim == 1 else x
    return x, _if_determined(residuals, rank, *left.dims), rank, values


def _powers(x: Tracer, degree: int) -> Tracer:
    """Vandermonde's matrix, with the highest power first."""
    found = [primitives.full(x.dims, 1, x.dtype)]
    for _ in range(degree):
        found.append(found[-1] * x)
    return primitives.interleave(found[::-1])


@implements(np.polyfit)
def polyfit(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: Any = False, w: Any = None, cov: Any = False
) -> Any:
    points, given, degree = asarray(x), asarray(y), integer(deg, "deg")
    weights = [] if w is None else [asarray(w)]
    if degree < 0:
        raise ArgumentError("np.polyfit needs a degree of at least 0")
    if points.ndim != 1 or is_empty(points) or given.ndim not in (1, 2):
        raise DTypeError(
            "np.polyfit needs a vector x that is not empty, and a y of one or two axes"
        )
    (count,), arrays = points.dims, [points, given, *weights]
    if any(v.ndim != 1 for v in weights) or not all(
        sizes().unify(v.dims[0], count) for v in arrays
    ):
        raise DTypeError("np.polyfit needs a y, and a vector w, of the length of x")
    rough = inexact_dtype(points)
    fail_if([Condition(count, "<", 1)], TypeError, "np.polyfit needs a vector x that is not empty")
    if cov and not full and cov != "unscaled":
        message = "a covariance needs more points than the polynomial has coefficients"
        fail_if([Condition(count, "<", degree + 2)], ValueError, message)

    def fit(x: Tracer, y: Tracer, *w: Tracer) -> list[Tracer]:
        a, b = _powers(x, degree), operands.with_rows(y if y.ndim == 2 else y[:, None], x.dims[0])
        for each in w:
            a, b = a * each[:, None], b * each[:, None]
        lengths = sqrt(total(squared(a), 0))
        a, many = over(a, lengths), primitives.cast(primitives.index(count), lengths.dtype)
        eps = float(np.finfo(rough if dtypes.is_inexact(points.dtype) else a.dtype).eps)
        cutoff = many * eps if rcond is None else converted(rcond, lengths.dtype)
        found, residuals, rank, values = _fit(a, b, cutoff, is_default=rcond is None)
        results = [over(found, lengths.mT), residuals, rank, values, cutoff]
        if full or not cov:
            return results
        spread = over(solving.inverse(a.mT @ a)[0], lengths * lengths.mT)[..., None]
        factor = 1 if cov == "unscaled" else converted(residuals / (many - (degree + 1)), a.dtype)
        return [*results, spread * factor]

    dtype = stable(C128 if any(dtypes.is_complex(v.dtype) for v in arrays) else F64, *arrays)
    found, residuals, rank, values, cutoff, *spread = computed(fit, *arrays, dtype=dtype)
    if given.ndim == 1:
        found, spread = found[:, 0], [each[..., 0] for each in spread]
    if full:
        cutoff = converted(cutoff, dtypes.real_of(rough)) if rcond is None else rcond
        return found, _if_determined(residuals, rank, count, degree + 1), rank, values, cutoff
    return (found, *spread) if spread else found
