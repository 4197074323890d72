"""Cholesky's factorisation. It makes the upper factor, whose rows run along memory."""

from __future__ import annotations

from collections.abc import Sequence

from castwise.frontend.numpy.linalg import blocks, slopes, tiny, triangular
from castwise.frontend.numpy.linalg.blocks import block, with_block
from castwise.frontend.numpy.linalg.elements import (
    adjoint,
    conj,
    like,
    over,
    real,
    shortcut,
    sqrt,
    where,
)
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.extents import Index
from castwise.ir.types import Tensor

_OUTER_WIDTH = 256
"""A long product for one narrow panel has too few tiles to fill a GPU."""


def upper_factor(a: Tracer) -> Tracer:
    """From the upper triangle. A pivot that is not positive stays on the diagonal."""
    fixed, n = slopes.frozen(a), a.dims[-1]
    if tiny.fits(n):
        found = _unrolled(fixed)
    else:
        single = _of_large if blocks.pays_to_block(n, a.dims[:-2]) else _by_rows
        (found,) = blocks.each(lambda a: [single(a)], [fixed], [Tensor(a.dtype, (n, n))])

    def improve(u: Tracer) -> list[Tracer]:
        rest = blocks.hermitian(a, lower=False) - adjoint(u) @ u
        for _ in range(2):
            rest = adjoint(triangular.substitute(adjoint(found), rest, lower=True))
        return [u + upper_half(rest) @ found]

    return slopes.corrected([found], improve)[0]


def has_failed(u: Tracer) -> Tracer:
    failed: Tracer = real(blocks.diagonal(u)) <= 0
    return failed


def upper_half(x: Tracer) -> Tracer:
    """The upper triangular matrix that gives the Hermitian `x` when it is added to its adjoint."""
    offset = blocks.offsets(*x.dims[-2:])
    return where(offset > 0, x, where(offset == 0, x * 0.5, 0))


def _root(pivot: Tracer) -> Tracer:
    return where(pivot > 0, sqrt(pivot), pivot)


def _unrolled(a: Tracer) -> Tracer:
    rows, zero = tiny.rows_of(a), primitives.full(a.dims[:-2], 0, a.dtype)
    for k, row in enumerate(rows):
        for above in rows[:k]:
            row[k:] = [x - conj(above[k]) * y for x, y in zip(row[k:], above[k:])]
        root = _root(real(row[k]))
        row[:] = [*[zero] * k, like(root, a), *(over(x, root) for x in row[k + 1 :])]
    return tiny.matrix_of(rows)


def _remainder(a: Tracer, u: Tracer, k: Index, rows: Index) -> Tracer:
    """Some rows of `a`, from the diagonal on, less the terms of the factor's rows above them."""
    length = a.dims[1] - k
    terms = adjoint(block(u, 0, k, k, rows)) @ block(u, 0, k, k, length)
    result: Tracer = block(a, k, rows, k, length) - terms
    return result


def _by_rows(a: Tracer) -> Tracer:
    def step(k: Index, u: Tracer) -> list[Tracer]:
        row = _remainder(a, u, k, 1)
        root = _root(real(block(row, 0, 1, 0, 1)))
        first = blocks.counting(row.dims[1]) == 0
        return [with_block(u, where(first, like(root, a), over(row, root)), k, k)]

    return regions.repeat(a.dims[0], [primitives.full(a.dims, 0, a.dtype)], step)[0]


def _panel(rows: Tracer) -> Tracer:
    width, length = rows.dims
    square, beside = block(rows, 0, width, 0, width), block(rows, 0, width, width, length - width)
    corner = _by_rows(square)
    beside = triangular.by_rows(adjoint(corner), beside, lower=True)
    plain = with_block(with_block(rows, corner, 0, 0), beside, 0, width)
    return shortcut("cholesky", plain, square, rows)


def _by_blocks(a: Tracer, widths: Sequence[int]) -> Tracer:
    """`a` may have more columns than rows."""
    if not widths:
        return _panel(a)
    count, start = blocks.overlapping(a.dims[0], widths[0])

    def step(number: Index, u: Tracer) -> list[Tracer]:
        k = start(number)
        return [with_block(u, _by_blocks(_remainder(a, u, k, widths[0]), widths[1:]), k, k)]

    return regions.repeat(count, [primitives.full(a.dims, 0, a.dtype)], step)[0]


def _of_large(a: Tracer) -> Tracer:
    n = a.dims[0]
    outer = [_OUTER_WIDTH] if blocks.exceeds(n, 8 * _OUTER_WIDTH) else []
    return _by_blocks(a, [*outer, triangular.width_for(n)])
