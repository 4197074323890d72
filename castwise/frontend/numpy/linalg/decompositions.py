"""Eigenvalues and singular values in their order, with their vectors, and the pseudo-inverse."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from castwise.frontend.numpy import joining, views
from castwise.frontend.numpy.linalg import (
    blocks,
    condensed,
    elements,
    householder,
    jacobi,
    slopes,
    tiny,
)
from castwise.frontend.numpy.linalg.blocks import as_column, as_row, block, diagonal, with_block
from castwise.frontend.numpy.linalg.elements import (
    adjoint,
    conj,
    like,
    nonzero,
    over,
    real,
    squared,
    times,
    total,
    where,
)
from castwise.frontend.numpy.parameters import constant
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.primitives import elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.sizes import Condition

_EIGH_ROTATED, _SVD_ROTATED = 32, 64
"""Up to these orders, Jacobi's rotations cost less than the way through three diagonals."""


def _unit(a: Tracer) -> Tracer:
    """It is NaN unless the whole matrix is finite."""
    finite = np.all(elementwise("isfinite", a), (-2, -1), keepdims=True)
    return where(finite, elements.unit_of(a, [-2, -1]), math.nan)


def _divided(x: Tracer, by: Tracer, at_zero: Any = 0) -> Tracer:
    return times(x, where(by == 0, at_zero, 1 / nonzero(by)))


def _turns(x: Tracer, gaps: Tracer) -> Tracer:
    """How far the vectors turn into each other. For two equal values, that has no derivative."""
    undefined = constant(math.nan, gaps.dtype)
    return _divided(x, gaps, where(blocks.offsets(gaps.dims[-2], gaps.dims[-1]) == 0, 0, undefined))


def _shortfall(vectors: Tracer) -> Tracer:
    """A row of the parts by which the columns must grow to have the length 1."""
    return like((1 - total(squared(vectors), -2)) * 0.5, vectors)


def eigh(a: Tracer) -> tuple[Tracer, Tracer]:
    """`a` is Hermitian in full."""
    fixed = slopes.frozen(a)
    unit = _unit(fixed)
    method = condensed if blocks.exceeds(a.dims[-1], _EIGH_ROTATED) else jacobi
    column, rows = method.diagonalized(over(fixed, unit))
    column, rows = blocks.sorted_rows(column, column, rows)
    values, vectors = (column * unit).mT, adjoint(rows)

    def improve(w: Tracer, v: Tracer) -> list[Tracer]:
        rest = adjoint(vectors) @ (a @ v - times(v, w))
        turned = vectors @ _turns(rest, values - values.mT) + vectors * _shortfall(v)
        return [w + as_row(real(diagonal(rest))), v + turned]

    w, v = slopes.corrected([values, vectors], improve)
    return views.picked(w, w.ndim - 2, 0), v


def _of_rows(x: Tracer, complete: bool) -> tuple[Tracer, Tracer, Tracer]:
    """U, a row of singular values and V, for a matrix that is square, or else tiny and wide."""
    unit = _unit(x)
    if blocks.exceeds(x.dims[-1], _SVD_ROTATED):
        u, values, v = condensed.singular_triples(over(x, unit))
        return u, values * unit, v
    rows, turns = jacobi.orthogonalized(over(x, unit))
    lengths = elements.sqrt(total(squared(rows)))
    lengths, rows, turns = blocks.sorted_rows(-lengths, lengths, rows, turns)
    # Unlike a division, this also gives a direction to the rows that have vanished.
    turned, scales = householder.reflectors(adjoint(rows))
    basis = householder.product_of(turned, scales, x.dims[-1 if complete else -2])
    flipped = as_column(real(diagonal(turned))) < 0
    return adjoint(where(flipped, -turns, turns)), (lengths * unit).mT, basis


def _of_tall(a: Tracer, complete: bool) -> tuple[Tracer, Tracer, Tracer]:
    rows, columns = a.dims[-2:]
    if rows == columns or tiny.fits(rows):
        v, values, u = _of_rows(adjoint(a), complete)
        return u, values, v
    q, r = householder.qr(a, complete=complete)
    inner, values, v = _of_rows(block(r, 0, columns, 0, columns), False)
    u = block(q, 0, rows, 0, columns) @ inner
    return with_block(q, u, 0, 0) if complete else u, values, v


def _is_wide(a: Tracer) -> bool:
    """Of two extents that cannot be compared, the one that moves counts as the longer."""
    rows, columns = a.dims[-2:]
    is_wide = sizes().decide(Condition(rows, "<", columns))
    return not sizes().moves(rows) if is_wide is None else is_wide


def _of_either_shape(a: Tracer, complete: bool) -> tuple[Tracer, Tracer, Tracer]:
    """Rows of zeros make it tall, if it is not."""
    rows, columns = a.dims[-2:]
    k, longer = extents.minimum(rows, columns), extents.maximum(rows, columns)
    u, values, v = svd(
        with_block(primitives.full((*a.dims[:-2], longer, columns), 0, a.dtype), a, 0, 0)
    )
    # A vector of the value 0 may reach into those rows.
    q, r = householder.qr(block(u, 0, rows, 0, k), complete=complete)
    left = block(q, 0, rows, 0, k)
    u = with_block(q, where(as_row(real(diagonal(r))) < 0, -left, left), 0, 0)
    return (
        u,
        views.sliced(values, values.ndim - 1, 0, k),
        v if complete else block(v, 0, columns, 0, k),
    )


def svd(a: Tracer, *, complete: bool = False) -> tuple[Tracer, Tracer, Tracer]:
    """U, the singular values, and V, which is not transposed."""
    if _is_wide(a):
        v, values, u = svd(adjoint(a), complete=complete)
        return u, values, v
    rows, columns = a.dims[-2:]
    if not sizes().proves(rows, ">=", columns):
        return _of_either_shape(a, complete)
    whole, values, right = _of_tall(slopes.frozen(a), complete)
    left = block(whole, 0, rows, 0, columns)

    def improve(all_of_u: Tracer, s: Tracer, v: Tracer) -> list[Tracer]:
        u = block(all_of_u, 0, rows, 0, columns)
        rest = a @ v - times(u, s)
        p, q = adjoint(left) @ rest, adjoint(right) @ (adjoint(a) @ u - times(v, s))
        gaps = (values - values.mT) * (values + values.mT)
        phases = _divided(as_row(diagonal(p - conj(p))) * 0.5, values)
        outward = _divided(rest - left @ p, values, 0 if rows == columns else math.nan)
        du = left @ _turns(times(p, values) + times(q, values.mT), gaps)
        du = du + left * (_shortfall(u) + phases) + outward
        dv = right @ _turns(times(p, values.mT) + times(q, values), gaps) + right * _shortfall(v)
        if complete and rows != columns:  # the other columns turn no more than they must
            first, others = (block(x, 0, rows, columns, rows - columns) for x in (whole, all_of_u))
            skew = (
                blocks.identity(rows - columns, rows - columns, a.dtype) - adjoint(others) @ others
            )
            turned = first @ (skew * 0.5) - left @ (adjoint(u + du) @ others)
            du = joining.joined([du, turned], a.ndim - 1)
        return [all_of_u + du, s + as_row(real(diagonal(p + q))) * 0.5, v + dv]

    u, s, v = slopes.corrected([whole, values, right], improve)
    return u, views.picked(s, s.ndim - 2, 0), v


def inverted(values: Tracer, cutoff: Tracer) -> Tracer:
    """A row of the reciprocals of the values that exceed a part of the largest, and otherwise 0."""
    largest = np.max(abs(values), -1, keepdims=True, initial=0)
    return as_row(where(abs(values) <= as_column(cutoff) * largest, 0, 1 / nonzero(values)))


def with_slopes_of_pinv(a: Tracer, found: Tracer) -> Tracer:
    """For as long as the rank stays what it is."""
    if _is_wide(a) if slopes.are_wanted() else False:
        return with_slopes_of_pinv(a.mT, found.mT).mT

    def improve(x: Tracer) -> list[Tracer]:
        # Give it the range and the null space of the adjoint, and then take a step of Newton's.
        y = slopes.moving_as(found, adjoint(x @ a) @ x)
        z = slopes.moving_as(found, (y @ adjoint(x)) @ adjoint(a))
        return [z + z - (z @ a) @ z]

    return slopes.corrected([found], improve)[0]
