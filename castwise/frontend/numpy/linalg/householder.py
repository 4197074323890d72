"""QR by Householder's reflections, with LAPACK's signs.

All of it works on transposes, in which a column and its reflector run along memory.
"""

from __future__ import annotations

import functools
import operator

from castwise.frontend.numpy.linalg import blocks, cholesky, elements, slopes, tiny, triangular
from castwise.frontend.numpy.linalg.blocks import block, with_block, with_zeros
from castwise.frontend.numpy.linalg.elements import (
    adjoint,
    conj,
    like,
    over,
    real,
    squared,
    times,
    total,
    where,
)
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.primitives import elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.extents import Index
from castwise.ir.types import Tensor

_WIDTH = 16
_NARROW = 32
"""So few columns gain nothing from products of matrices."""


def qr(a: Tracer, *, complete: bool = False) -> tuple[Tracer, Tracer]:
    rows, columns = a.dims[-2:]
    k = sizes().smaller(rows, columns)
    if complete and rows != k:  # no equation determines the other columns of Q
        return _factors(a, rows)
    q, r = _factors(slopes.frozen(a), k)
    corner = block(r, 0, k, 0, k)

    def improve(left: Tracer, right: Tracer) -> list[Tracer]:
        rest = a - left @ right
        tall = triangular.substitute(corner.mT, block(rest, 0, rows, 0, k).mT, lower=True).mT
        inner, skew = adjoint(q) @ tall, adjoint(left) @ left - blocks.identity(k, k, a.dtype)
        upper = cholesky.upper_half(inner + adjoint(inner) + skew)
        change = adjoint(q) @ rest - (inner - upper) @ r
        return [left + tall - q @ upper, right + blocks.triangle(change, lower=False)]

    left, right = slopes.corrected([q, r], improve)
    return left, right


def _factors(a: Tracer, kept: Index) -> tuple[Tracer, Tracer]:
    turned, scales = reflectors(a)
    upper = blocks.triangle(block(turned.mT, 0, kept, 0, a.dims[-1]), lower=False)
    return product_of(turned, scales, kept), upper


def reflectors(a: Tracer, steps: Index | None = None) -> tuple[Tracer, Tracer]:
    """The transpose of R with the reflectors below it, and a column of their scales.

    With `steps`, only so many rows of R are wanted.
    """
    rows, columns = a.dims[-2:]
    k, unit = (
        sizes().smaller(rows, columns) if steps is None else steps,
        elements.unit_of(a.mT, [-1]),
    )
    scaled = over(a.mT, unit)
    if tiny.fits(rows, columns):
        turned, scales = _unrolled(scaled)
    else:
        single = _by_panels if _is_blocked(k, a) else _by_columns
        types = [Tensor(a.dtype, (columns, rows)), Tensor(a.dtype, (k, 1))]
        turned, scales = blocks.each(lambda x: single(x, k), [scaled], types)
    return where(blocks.offsets(columns, rows) > 0, turned, times(turned, unit)), scales


def product_of(turned: Tracer, scales: Tracer, columns: Index) -> Tracer:
    """The first columns of Q."""
    start = blocks.identity(columns, turned.dims[-1], turned.dtype)
    if tiny.fits(*turned.dims[-2:]):
        return _unrolled_product(turned, scales, start).mT
    return applied(turned, scales, start, is_identity=True).mT


def applied(turned: Tracer, scales: Tracer, rows: Tracer, *, is_identity: bool = False) -> Tracer:
    """Q times each of `rows`. A reflection leaves the identity's earlier rows as they are."""
    single = _product_by_panels if _is_blocked(scales.dims[-2], turned) else _product_by_columns
    stacks, types = [turned, scales, rows], [Tensor(rows.dtype, rows.dims[-2:])]
    return blocks.each(lambda *given: [single(*given, skips=is_identity)], stacks, types)[0]


def _is_blocked(steps: Index, x: Tracer) -> bool:
    longer = sizes().larger(*x.dims[-2:])
    return blocks.exceeds(steps, _NARROW) and blocks.pays_to_block(longer, x.dims[:-2])


def reflection(head: Tracer, below: Tracer) -> tuple[Tracer, Tracer, Tracer]:
    """For a column with this first element, and this sum of squares `below` it.

    It gives what the first element becomes, the scale, and the divisor of the other elements.
    """
    square = squared(head) + below
    idle = ((below == 0) & (head == conj(head))) | (square <= elements.negligible_square(head))
    new = like(-elementwise("copysign", elements.sqrt(where(idle, 1, square)), real(head)), head)
    scale = where(idle, 0, over(new - head, real(new)))
    return where(idle, head, new), scale, where(idle, 1, head - new)


def _reflected(x: list[Tracer], vector: list[Tracer], scale: Tracer) -> list[Tracer]:
    """`vector` lacks its first element, which is 1."""
    terms = (y * conj(v) for y, v in zip(x[1:], vector))
    amount = functools.reduce(operator.add, terms, x[0]) * scale
    return [x[0] - amount, *(y - amount * v for y, v in zip(x[1:], vector))]


def _unrolled(turned: Tracer) -> tuple[Tracer, Tracer]:
    columns, scales = tiny.rows_of(turned), []
    zero = real(primitives.full(turned.dims[:-2], 0, turned.dtype))
    for k, column in enumerate(columns[: len(columns[0])]):
        below = functools.reduce(operator.add, map(squared, column[k + 1 :]), zero)
        head, scale, divisor = reflection(column[k], below)
        column[k:] = [head, *(x / divisor for x in column[k + 1 :])]
        for other in columns[k + 1 :]:
            other[k:] = _reflected(other[k:], column[k + 1 :], conj(scale))
        scales.append([scale])
    return tiny.matrix_of(columns), tiny.matrix_of(scales)


def _unrolled_product(turned: Tracer, scales: Tracer, start: Tracer) -> Tracer:
    vectors, columns = tiny.rows_of(turned), tiny.rows_of(blocks.stacked(start, turned.dims[:-2]))
    for k, (scale,) in reversed(list(enumerate(tiny.rows_of(scales)))):
        for column in columns[k:]:
            column[k:] = _reflected(column[k:], vectors[k][k + 1 :], scale)
    return tiny.matrix_of(columns)


def _vectors(turned: Tracer, k: Index, count: Index) -> Tracer:
    return blocks.triangle(block(turned, k, count, k, turned.dims[1] - k), lower=False, unit=True)


def _reflect(x: Tracer, first: Index, k: Index, vectors: Tracer, scales: Tracer) -> Tracer:
    """Reflects the rows from `first` on, whose first `k` elements stay as they are."""
    part = block(x, first, x.dims[0] - first, k, x.dims[1] - k)
    amounts = part @ adjoint(vectors)
    change = amounts * scales * vectors if scales.dims[0] == 1 else amounts @ (scales @ vectors)
    return with_block(x, part - change, first, k)


def _by_columns(turned: Tracer, steps: Index) -> list[Tracer]:
    rows = turned.dims[1]

    def step(k: Index, x: Tracer, scales: Tracer) -> list[Tracer]:
        tail = block(x, k, 1, k + 1, rows - k - 1)
        head, scale, divisor = reflection(block(x, k, 1, k, 1), total(squared(tail)))
        x = with_block(with_block(x, tail / divisor, k, k + 1), head, k, k)
        x = _reflect(x, k + 1, k, _vectors(x, k, 1), conj(scale))
        return [x, with_block(scales, scale, k, 0)]

    return regions.repeat(steps, [turned, primitives.full((steps, 1), 0, turned.dtype)], step)


def _product_by_columns(turned: Tracer, scales: Tracer, start: Tracer, *, skips: bool) -> Tracer:
    def step(done: Index, x: Tracer) -> list[Tracer]:
        k = scales.dims[0] - 1 - done
        return [
            _reflect(x, k if skips else 0, k, _vectors(turned, k, 1), block(scales, k, 1, 0, 1))
        ]

    return regions.repeat(scales.dims[0], [start], step)[0]


def _joint_scales(vectors: Tracer, scales: Tracer) -> Tracer:
    """The triangle T for which the product of the reflections is `I - V T V*`."""
    overlaps = scales * (conj(vectors) @ vectors.mT)
    sides = where(blocks.offsets(_WIDTH, _WIDTH) == 0, scales, 0)
    return triangular.of_panel(overlaps, sides, lower=False, unit=True)


def _by_panels(turned: Tracer, steps: Index) -> list[Tracer]:
    more = blocks.rounded_up(steps, _WIDTH) - steps

    def step(number: Index, x: Tracer, scales: Tracer) -> list[Tracer]:
        k = number * _WIDTH
        given = block(x, k, _WIDTH, k, x.dims[1] - k)
        panel, own = blocks.with_shortcuts("qr", _by_columns(given, _WIDTH), given)
        vectors = _vectors(panel, 0, _WIDTH)
        joint = conj(_joint_scales(vectors, own))
        x = _reflect(with_block(x, panel, k, k), k + _WIDTH, k, vectors, joint)
        return [x, with_block(scales, own, k, 0)]

    start = [with_zeros(turned, more, more), primitives.full((steps + more, 1), 0, turned.dtype)]
    found, scales = regions.repeat((steps + more) // _WIDTH, start, step)
    return [block(found, 0, turned.dims[0], 0, turned.dims[1]), block(scales, 0, steps, 0, 1)]


def _product_by_panels(turned: Tracer, scales: Tracer, start: Tracer, *, skips: bool) -> Tracer:
    steps = scales.dims[0]
    more = blocks.rounded_up(steps, _WIDTH) - steps
    turned, scales = with_zeros(turned, more, more), with_zeros(scales, more, 0)

    def step(done: Index, x: Tracer) -> list[Tracer]:
        k = steps + more - (done + 1) * _WIDTH
        vectors = _vectors(turned, k, _WIDTH)
        return [
            _reflect(
                x,
                k if skips else 0,
                k,
                vectors,
                _joint_scales(vectors, block(scales, k, _WIDTH, 0, 1)).mT,
            )
        ]

    (found,) = regions.repeat((steps + more) // _WIDTH, [with_zeros(start, more, more)], step)
    return block(found, 0, start.dims[0], 0, start.dims[1])
