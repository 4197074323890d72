"""The functions of `numpy.linalg` that rest on a factorisation in finitely many steps."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg._linalg import QRResult, SlogdetResult

from castwise.errors import ArgumentError
from castwise.frontend.numpy import on_data, views
from castwise.frontend.numpy.linalg import blocks, householder, lu, operands, slopes, tiny
from castwise.frontend.numpy.linalg.cholesky import has_failed, upper_factor
from castwise.frontend.numpy.linalg.elements import nonzero, over, where
from castwise.frontend.numpy.linalg.operands import computed, is_empty, squares
from castwise.frontend.numpy.parameters import axes_of, choice
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise, integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents

LIBRARY = Library()
implements = on_data.implementer(LIBRARY)


def solved(a: Tracer, b: Tracer) -> list[Tracer]:
    if is_empty(a, b):
        return [blocks.stacked(b, blocks.batch_of(a, b))]
    x, pivots = lu.solve(a, b)
    operands.fail_if(pivots == 0, "Singular matrix")
    return [x]


def inverse(a: Tracer) -> list[Tracer]:
    return solved(a, blocks.identity(a.dims[-2], a.dims[-1], a.dtype))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Tracer:
    left, right = squares(a), asarray(b)
    if not right.ndim:
        raise ArgumentError("np.linalg.solve needs a right side with at least one axis")
    columns = blocks.as_column(right) if right.ndim == 1 else right
    (x,) = computed(solved, left, operands.with_rows(columns, left.dims[-1]))
    return views.picked(x, x.ndim - 1, 0) if right.ndim == 1 else x


@implements(np.linalg.inv)
def inv(a: Any) -> Tracer:
    return computed(inverse, squares(a))[0]


def _diagonal(a: Tracer) -> tuple[Tracer, Tracer | bool]:
    return (blocks.diagonal(a), False) if is_empty(a) else lu.diagonal_of(a)


def _sign_and_log(pivots: Tracer, odd: Tracer | bool) -> list[Tracer]:
    last, lengths = [pivots.ndim - 1], abs(pivots)
    signs = over(pivots, nonzero(lengths)) if pivots.dtype.kind == "c" else _signs(pivots)
    sign = primitives.reduce("multiply", signs, last)
    log = primitives.reduce("add", elementwise("log", lengths), last)
    singular = primitives.reduce("logical_or", pivots == 0, last)
    return [where(singular, 0, where(odd, -sign, sign)), where(singular, -np.inf, log)]


def _signs(x: Tracer) -> Tracer:
    return where(x < 0, -1, primitives.full((), 1, x.dtype))


def determinant(a: Tracer) -> list[Tracer]:
    pivots, odd = _diagonal(a)
    product = primitives.reduce("multiply", pivots, [pivots.ndim - 1])
    product = where(odd, -product, product) + 0.0  # a singular matrix gives no negative zero
    if blocks.exceeds(a.dims[-1], 2):
        # A part of the product can leave the dtype's range although the whole does not.
        sign, log = _sign_and_log(pivots, odd)
        lost = elementwise("unlikely", ~elementwise("isfinite", product) | (product == 0))
        product = where(lost, sign * primitives.cast(elementwise("exp", log), a.dtype), product)
    if tiny.fits(a.dims[-1]) and slopes.are_wanted():  # at a pivot of 0, elimination has no slope
        return [slopes.moving_as(product, tiny.by_cofactors(tiny.rows_of(a)))]
    return [product]


@implements(np.linalg.det)
def det(a: Any) -> Tracer:
    return computed(determinant, squares(a))[0]


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    found: Any = computed(lambda a: _sign_and_log(*_diagonal(a)), squares(a))
    return SlogdetResult(*found)


def cholesky_factor(a: Tracer, *, lower: bool) -> Tracer:
    if is_empty(a):
        return a
    u = upper_factor(a.mT if lower else a)
    operands.fail_if(has_failed(u), "Matrix is not positive definite")
    return u.mT if lower else u


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Tracer:
    return computed(lambda a: [cholesky_factor(a, lower=not upper)], squares(a))[0]


@implements(np.linalg.qr)
def qr(a: Any, mode: Any = "reduced") -> Any:
    x, mode = operands.matrices(a), choice(mode, "mode", ("reduced", "complete", "r", "raw"))
    *batch, rows, columns = x.dims
    k = rows if mode == "complete" else sizes().smaller(rows, columns)

    def factors(a: Tracer) -> list[Tracer]:
        if not is_empty(a):
            return list(householder.qr(a, complete=mode == "complete"))
        q = blocks.stacked(blocks.identity(rows, k, a.dtype), tuple(batch))
        return [q, blocks.block(a, 0, k, 0, columns)]

    def raw(a: Tracer) -> list[Tracer]:
        if is_empty(a):
            return [a, primitives.full((*batch, k), 0, a.dtype)]
        turned, scales = householder.reflectors(a)
        return [turned.mT, views.picked(scales, a.ndim - 1, 0)]

    first: Any
    second: Any
    first, second = computed(raw if mode == "raw" else factors, x)
    if mode == "raw":
        return first.mT, second
    return second if mode == "r" else QRResult(first, second)


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: Any = 2) -> Tracer:
    x, count = asarray(a), integer(ind, "ind")
    if count < 1:
        raise ArgumentError("np.linalg.tensorinv needs a positive ind")
    before, after = x.dims[:count], x.dims[count:]
    flat = primitives.reshape(x, (extents.product(before), extents.product(after)))
    return primitives.reshape(inv(flat), (*after, *before))


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Tracer:
    x, right = asarray(a), asarray(b)
    if axes is not None:
        last = axes_of(axes, x.ndim)
        x = views.transpose(x, [*(k for k in range(x.ndim) if k not in last), *last])
    before, after = x.dims[: right.ndim], x.dims[right.ndim :]
    flat = primitives.reshape(x, (extents.product(before), extents.product(after)))
    return primitives.reshape(solve(flat, views.ravel(right)), after)
