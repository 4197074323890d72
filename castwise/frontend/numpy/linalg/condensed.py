"""The eigenpairs and singular triples of large matrices, by way of two or three diagonals.

The largest element must be of the order of 1.
"""

from __future__ import annotations

from castwise.frontend.numpy import views
from castwise.frontend.numpy.linalg import blocks, householder, secular
from castwise.frontend.numpy.linalg.blocks import block, with_block
from castwise.frontend.numpy.linalg.elements import (
    conj,
    like,
    real,
    squared,
    total,
    where,
)
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.extents import Index
from castwise.ir.types import Tensor


def _blank(n: Index, model: Tracer) -> list[Tracer]:
    """Room for `n` reflectors, their scales, and what each leaves of its line."""
    types = (((n, n), model.dtype), ((n, 1), model.dtype), ((1, n), dtypes.real_of(model.dtype)))
    return [primitives.full(shape, 0, dtype) for shape, dtype in types]


def _reflector(line: Tracer, k: Index, found: list[Tracer]) -> tuple[Tracer, Tracer]:
    """The vector and the scale that clear all but the first of a row. They are noted in `found`."""
    length = line.dims[1]
    below = total(squared(block(line, 0, 1, 1, length - 1)))
    head, scale, divisor = householder.reflection(block(line, 0, 1, 0, 1), below)
    parts = (where(blocks.counting(length) == 0, 1, line / divisor), scale, real(head))
    found[:] = (
        with_block(x, part, *at) for x, part, at in zip(found, parts, [(k, k), (k, 0), (0, k)])
    )
    return block(found[0], k, 1, k, length), scale


def _tridiagonal_pairs(a: Tracer) -> list[Tracer]:
    n = a.dims[0]

    def step(k: Index, x: Tracer, *state: Tracer) -> list[Tracer]:
        found, left = list(state), n - k - 1
        v, scale = _reflector(conj(block(x, k, 1, k + 1, left)), k, found)
        rest = block(x, k + 1, left, k + 1, left)
        p = scale * (rest @ v.mT).mT
        w = p - scale * total(conj(p) * v) * 0.5 * v
        return [with_block(x, rest - (v.mT * conj(w) + w.mT * conj(v)), k + 1, k + 1), *found]

    x, turned, scales, beside = regions.repeat(n - 1, [a, *_blank(n - 1, a)], step)
    main = blocks.as_row(real(blocks.diagonal(x)))
    return [*secular.eigenpairs(main, blocks.with_zeros(beside, 0, 1)), turned, scales]


def diagonalized(a: Tracer) -> tuple[Tracer, Tracer]:
    """As `jacobi.diagonalized`."""
    n, part = a.dims[-1], dtypes.real_of(a.dtype)
    types = [Tensor(part, (n, 1)), Tensor(part, (n, n))]
    types += [Tensor(a.dtype, (n - 1, n - 1)), Tensor(a.dtype, (n - 1, 1))]
    values, rows, turned, scales = blocks.each(_tridiagonal_pairs, [a], types)
    rows = like(rows, a)
    rest = householder.applied(turned, scales, block(rows, 0, n, 1, n - 1))
    return _unless_zero(a, values), conj(with_block(rows, rest, 0, 1))


def _unless_zero(a: Tracer, values: Tracer) -> Tracer:
    """The errors are small beside 1, which is not enough for a matrix of zeros."""
    return where((a != 0).any((-2, -1), keepdims=True), values, 0)


def _bidiagonal_pairs(a: Tracer) -> list[Tracer]:
    """The eigenvalues are the singular values with both signs, and their vectors mingle V and U."""
    n = a.dims[0]

    def step(k: Index, x: Tracer, *state: Tracer) -> list[Tracer]:
        lefts, rights, length = list(state[:3]), list(state[3:]), n - k
        u, scale = _reflector(block(x, k, length, k, 1).mT, k, lefts)
        rest = block(x, k, length, k + 1, length)
        x = with_block(x, rest - u.mT * (conj(scale) * (conj(u) @ rest)), k, k + 1)
        v, scale = _reflector(conj(block(x, k, 1, k + 1, length)), k, rights)
        rest = block(x, k + 1, length - 1, k + 1, length)
        x = with_block(x, rest - scale * (rest @ v.mT) * conj(v), k + 1, k + 1)
        return [x, *lefts, *rights]

    # A column of zeros gives the last row a reflector too.
    _, *found = regions.repeat(n, [blocks.with_zeros(a, 0, 1), *_blank(n, a) * 2], step)
    turned, scales, lines = (primitives.interleave(pair) for pair in zip(found[:3], found[3:]))
    beside = primitives.reshape(lines, (1, 2 * n))
    pairs = secular.eigenpairs(primitives.full(beside.dims, 0, beside.dtype), beside)
    flat = (
        primitives.reshape(views.moveaxis(x, 2, 0), (2 * n, x.dims[1])) for x in (turned, scales)
    )
    return [*pairs, *flat]


def singular_triples(a: Tracer) -> tuple[Tracer, Tracer, Tracer]:
    """U, a row of the singular values, and V, of a square matrix."""
    batch, n, part = a.dims[:-2], a.dims[-1], dtypes.real_of(a.dtype)
    types = [Tensor(part, (2 * n, 1)), Tensor(part, (2 * n, 2 * n))]
    types += [Tensor(a.dtype, (2 * n, n)), Tensor(a.dtype, (2 * n, 1))]
    values, rows, *reflectors = blocks.each(_bidiagonal_pairs, [a], types)
    values, rows = (
        block(x, 0, n, 0, x.dims[-1]) for x in blocks.sorted_rows(-values, values, rows)
    )
    # From here on, the left side and the right are a stack of two.
    both = views.moveaxis(primitives.reshape(rows, (*batch, n, n, 2))[..., ::-1], -1, -3)
    # The vectors of small values have mixed with those of their negatives.
    q, r = householder.qr(both.mT)
    both = like(where(blocks.as_column(blocks.diagonal(r)) < 0, -q.mT, q.mT), a)
    left, right = (views.picked(both, len(batch), k) for k in range(2))
    zeros = primitives.full(right.dims, 0, a.dtype)
    shifted = with_block(zeros, block(right, 0, n, 1, n - 1), 0, 0)
    turned, scales = (primitives.reshape(x, (*batch, 2, n, x.dims[-1])) for x in reflectors)
    both = householder.applied(
        turned, scales, views.moveaxis(primitives.interleave([left, shifted]), -1, -3)
    )
    left, shifted = (views.picked(both, len(batch), k) for k in range(2))
    right = with_block(right, block(shifted, 0, n, 0, n - 1), 0, 1)
    return left.mT, _unless_zero(a, elementwise("maximum", values, 0)).mT, right.mT
