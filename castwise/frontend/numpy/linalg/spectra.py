"""The functions of NumPy's that rest on eigenvalues or singular values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult, SVDResult

from castwise.errors import ArgumentError
from castwise.frontend.numpy import on_data, views
from castwise.frontend.numpy.linalg import blocks, decompositions, lu, operands, slopes
from castwise.frontend.numpy.linalg.blocks import as_column, as_row
from castwise.frontend.numpy.linalg.elements import adjoint, epsilon, sqrt, times, where
from castwise.frontend.numpy.linalg.operands import (
    LinAlgError,
    computed,
    is_empty,
    matrices,
    squares,
)
from castwise.frontend.numpy.parameters import choice, converted
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import I64

LIBRARY = Library()
implements = on_data.implementer(LIBRARY)

_NOT_GIVEN: Any = np._NoValue


def eigenpairs(a: Tracer, *, lower: bool = True) -> list[Tracer]:
    if is_empty(a):
        return [primitives.full(a.dims[:-1], 0, dtypes.real_of(a.dtype)), a]
    whole = blocks.hermitian(a, lower=lower)
    if blocks.exceeds(a.dims[-1], 2):  # LAPACK iterates only on these
        operands.fail_if(~elementwise("isfinite", whole), "Eigenvalues did not converge")
    return list(decompositions.eigh(whole))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: Any = "L") -> Any:
    lower = choice(str(UPLO).upper(), "UPLO", ("L", "U")) == "L"
    found: Any = computed(lambda a: eigenpairs(a, lower=lower), squares(a))
    return EighResult(*found)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    return eigh(a, UPLO).eigenvalues


def singular_triples(a: Tracer, *, complete: bool = False, hermitian: bool = False) -> list[Tracer]:
    """U, the singular values, and the adjoint of V."""
    batch, (rows, columns) = a.dims[:-2], a.dims[-2:]
    if is_empty(a):
        k = sizes().smaller(rows, columns)
        shapes = ((rows, rows), (columns, columns)) if complete else ((rows, k), (k, columns))
        u, vh = (blocks.stacked(blocks.identity(*shape, a.dtype), batch) for shape in shapes)
        return [u, primitives.full((*batch, k), 0, dtypes.real_of(a.dtype)), vh]
    if hermitian:
        values, vectors = eigenpairs(squares(a))
        column, turned = as_column(values[..., ::-1]), vectors.mT[..., ::-1, :]
        column, turned = blocks.sorted_rows(-abs(column), column, turned)
        signed = where(column < 0, -turned, turned)
        return [turned.mT, abs(column[..., 0]), adjoint(signed).mT]
    operands.fail_if(elementwise("isnan", a), "SVD did not converge")
    u, values, v = decompositions.svd(a, complete=complete)
    return [u, values, adjoint(v)]


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    options = {"complete": bool(full_matrices and compute_uv), "hermitian": bool(hermitian)}
    found: Any = computed(lambda a: singular_triples(a, **options), matrices(a))
    return SVDResult(*found) if compute_uv else found[1]


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


def spectral_norm(x: Tracer, order: Any, axes: Any) -> Tracer:
    """The matrix norm 2, -2 or "nuc"."""
    values = svdvals(views.moveaxis(x, axes, (-2, -1)))
    if order == "nuc":
        return primitives.reduce("add", values, [values.ndim - 1])
    norm: Tracer = values.max(-1, initial=0) if order == 2 else values.min(-1)
    return norm


def usual_cutoff(a: Tracer) -> Tracer:
    """The part of the largest singular value up to which another does not count for the rank."""
    longer = primitives.index(extents.maximum(*a.dims[-2:]))
    return elementwise("multiply", primitives.cast(longer, dtypes.real_of(a.dtype)), epsilon(a))


def noise_of(a: Tracer) -> Tracer:
    """The part of the largest singular value that rounding can leave in place of a 0.

    NumPy's default cutoffs may be less, since it computes in double also for float32.
    """
    count = primitives.cast(
        primitives.index(extents.minimum(*a.dims[-2:])), dtypes.real_of(a.dtype)
    )
    return elementwise("multiply", sqrt(count), epsilon(a) * 3)


def pseudo_inverse_times(
    a: Tracer, b: Tracer | None, cutoff: Any, *, hermitian: bool = False
) -> list[Tracer]:
    """It also gives the rank, and the singular values. Without `b` it gives the inverse itself."""
    u, values, vh = singular_triples(a, hermitian=hermitian)
    fixed_u, fixed_values, fixed_vh = map(slopes.frozen, (u, values, vh))
    factors = decompositions.inverted(fixed_values, converted(cutoff, values.dtype))
    rank = primitives.reduce("add", factors != 0, range(factors.ndim)[-2:], I64)
    scaled = times(adjoint(fixed_vh), factors)
    if b is not None and not slopes.are_wanted():
        return [scaled @ (adjoint(u) @ b), rank, values]
    whole = blocks.hermitian(a, lower=True) if hermitian else a
    found = decompositions.with_slopes_of_pinv(whole, scaled @ adjoint(fixed_u))
    return [found if b is None else found @ b, rank, values]


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = _NOT_GIVEN) -> Tracer:
    x = matrices(a)
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise ArgumentError("np.linalg.pinv takes only one of rcond and rtol")
    if is_empty(x):
        return views.matrix_transpose(x).copy()
    cutoff = rcond if rcond is not None else rtol

    def inverse(a: Tracer) -> list[Tracer]:
        part = elementwise("maximum", noise_of(a), 1e-15) if cutoff is _NOT_GIVEN else cutoff
        part = usual_cutoff(a) if part is None else part
        return pseudo_inverse_times(a, None, part, hermitian=bool(hermitian))[:1]

    return computed(inverse, x)[0]


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: Any = False, *, rtol: Any = None) -> Any:
    x = asarray(A)
    if tol is not None and rtol is not None:
        raise ArgumentError("np.linalg.matrix_rank takes only one of tol and rtol")
    if x.ndim < 2:
        return primitives.cast(primitives.reduce("logical_or", x != 0, range(x.ndim)), I64)

    def rank(a: Tracer) -> list[Tracer]:
        values = singular_triples(a, hermitian=bool(hermitian))[1]
        given = tol if tol is not None else usual_cutoff(a) if rtol is None else rtol
        least = as_column(converted(given, values.dtype))
        if tol is None:
            least = least * values.max(-1, keepdims=True, initial=0)
        counted = values > least
        return [primitives.reduce("add", counted, [counted.ndim - 1], I64)]

    return computed(rank, x)[0]


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Tracer:
    given = matrices(x)
    if 0 in given.dims[-2:]:
        raise LinAlgError("an empty matrix has no condition number")
    spectral = p is None or p in (2, -2)

    def number(a: Tracer) -> list[Tracer]:
        if spectral:
            values = singular_triples(a)[1]
            ratio = (
                values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
            )
        elif is_empty(a):
            ratio = np.linalg.norm(a, p, (-2, -1))
        else:
            inverse, pivots = lu.solve(a, blocks.identity(a.dims[-2], a.dims[-1], a.dtype))
            singular = (pivots == 0).any(-1)
            both = (a, where(as_row(as_column(singular)), 0, inverse))
            norms = [np.linalg.norm(each, p, (-2, -1)) for each in both]
            ratio = where(singular, math.nan, norms[0] * norms[1])
        has_nan = elementwise("isnan", a).any((-2, -1))
        return [where((ratio != ratio) & ~has_nan, math.inf, ratio)]

    return computed(number, given if spectral else squares(given))[0]
