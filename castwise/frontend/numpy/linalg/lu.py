"""Gaussian elimination with partial pivoting.

The loops work on the transpose, in which a column runs along memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from castwise.frontend.numpy import views
from castwise.frontend.numpy.linalg import blocks, slopes, tiny, triangular
from castwise.frontend.numpy.linalg.blocks import block, with_block
from castwise.frontend.numpy.linalg.elements import nonzero, size, where
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.primitives import sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index
from castwise.ir.types import Tensor

_WIDTHS, _LARGE, _WIDTHS_IF_LARGE = (32,), 3968, (128, 32)
"""Of the panels, and of the panels within those."""


class Factors(NamedTuple):
    both: Tracer
    """U, and below its diagonal L."""
    pivots: Tracer
    """A row that holds, for each step, the row that was exchanged with the step's own."""
    order: Tracer
    """A row that holds, for each row of the factors, the row of the matrix that it came from."""


def factor(a: Tracer) -> Factors:
    rows, columns = a.dims[-2:]
    steps = sizes().smaller(rows, columns)
    square = not sizes().moves(rows, columns) and sizes().holds(rows, "==", columns)
    single = _padded if square and blocks.pays_to_block(rows, a.dims[:-2]) else _by_columns
    types = [Tensor(a.dtype, (columns, rows)), Tensor(I64, (1, steps)), Tensor(I64, (1, rows))]
    turned, pivots, order = blocks.each(lambda x: single(x, steps), [slopes.frozen(a).mT], types)
    return Factors(turned.mT, pivots, order)


def factor_with_slopes(a: Tracer) -> Factors:
    found, (rows, columns) = factor(a), a.dims[-2:]
    if not slopes.are_wanted():
        return found
    k = sizes().smaller(rows, columns)
    corner = block(found.both, 0, k, 0, k)

    def left(x: Tracer) -> Tracer:
        return blocks.triangle(block(x, 0, rows, 0, k), lower=True, unit=True)

    def right(x: Tracer) -> Tracer:
        return blocks.triangle(block(x, 0, k, 0, columns), lower=False)

    def improve(both: Tracer) -> list[Tracer]:
        rest = reordered(a, found.order) - left(both) @ right(both)
        wide = triangular.substitute(corner, block(rest, 0, k, 0, columns), lower=True, unit=True)
        tall = triangular.substitute(corner.mT, block(rest, 0, rows, 0, k).mT, lower=True).mT
        inner = triangular.substitute(corner, block(tall, 0, k, 0, k), lower=True, unit=True)
        upper = blocks.triangle(inner, lower=False)
        tall, wide = tall - left(found.both) @ upper, wide - (inner - upper) @ right(found.both)
        zeros = primitives.full(both.dims, 0, both.dtype)
        changes = (with_block(zeros, part, 0, 0) for part in (tall, wide))
        return [both + where(blocks.offsets(rows, columns) < 0, *changes)]

    return found._replace(both=slopes.corrected([found.both], improve)[0])


def reordered(x: Tracer, order: Tracer) -> Tracer:
    """The rows of `x` that the row `order` names."""
    rank = max(x.ndim, order.ndim)
    return primitives.gather(views.with_rank(x, rank), views.with_rank(order.mT, rank), rank - 2)


def solve(a: Tracer, b: Tracer) -> tuple[Tracer, Tracer]:
    """The solution, and the pivots, of which one is 0 if `a` is singular."""
    if tiny.fits(a.dims[-1]):
        pivots, fixed = diagonal_of(slopes.frozen(a))[0], slopes.frozen(a)

        def solved(b: Tracer) -> Tracer:
            system = tiny.system_of(fixed, b)
            return tiny.solution_of(tiny.substituted(tiny.eliminated(system, len(system))[0]), b)
    else:
        both, _, order = factor(a)
        pivots = blocks.diagonal(both)

        def solved(b: Tracer) -> Tracer:
            halfway = triangular.substitute(both, reordered(b, order), lower=True, unit=True)
            return triangular.substitute(both, halfway, lower=False)

    (x,) = slopes.corrected([solved(slopes.frozen(b))], lambda x: [x + solved(b - a @ x)])
    return x, pivots


def diagonal_of(a: Tracer) -> tuple[Tracer, Tracer]:
    """That of U, and whether an odd number of rows were exchanged."""
    if tiny.fits(a.dims[-1]):
        given = tiny.rows_of(a)
        rows, odd = tiny.eliminated(given, len(given))
        return primitives.interleave([row[k] for k, row in enumerate(rows)]), odd
    both, pivots, _ = factor_with_slopes(a)
    moved = pivots != blocks.counting(a.dims[-1])
    return blocks.diagonal(both), primitives.reduce("logical_xor", moved, range(a.ndim)[-2:])


def exchanged(x: Tracer, first: Index, second: Index) -> Tracer:
    """With two columns in each other's place."""
    one, other = (block(x, 0, x.dims[0], k, 1) for k in (first, second))
    return with_block(with_block(x, other, 0, first), one, 0, second)


def _by_columns(turned: Tracer, steps: Index) -> list[Tracer]:
    columns, rows = turned.dims

    def step(k: Index, x: Tracer, pivots: Tracer, order: Tracer) -> list[Tracer]:
        largest = primitives.reduce(
            "argmax", size(views.picked(block(x, k, 1, k, rows - k), 0, 0)), [0]
        )
        chosen = current().bind((largest + primitives.index(k)).node, rows)
        x, below, beside = exchanged(x, k, chosen), rows - k - 1, columns - k - 1
        factors = block(x, k, 1, k + 1, below) / nonzero(block(x, k, 1, k, 1))
        x = with_block(x, factors, k, k + 1)
        rest = block(x, k + 1, beside, k + 1, below) - block(x, k + 1, beside, k, 1) * factors
        pivots = with_block(pivots, primitives.index(chosen, (1, 1)), 0, k)
        return [with_block(x, rest, k + 1, k + 1), pivots, exchanged(order, k, chosen)]

    return regions.repeat(steps, [turned, blocks.counting(steps), blocks.counting(rows)], step)


def _by_panels(turned: Tracer, widths: Sequence[int]) -> list[Tracer]:
    """The number of columns is a multiple of each width, and at most the number of rows."""
    if not widths:
        return blocks.with_shortcuts("lu", _by_columns(turned, turned.dims[0]), turned)
    (columns, rows), width = turned.dims, widths[0]

    def step(number: Index, x: Tracer, pivots: Tracer, order: Tracer) -> list[Tracer]:
        k = number * width
        end, shift = k + width, primitives.index(k)
        panel, chosen, sources = _by_panels(block(x, k, width, k, rows - k), widths[1:])
        risen = block(sources, 0, 1, 0, width) + shift
        sunk = primitives.gather(sources, chosen, 1) + shift

        def permuted(x: Tracer) -> Tracer:
            top, others = (primitives.gather(x, each, 1) for each in (risen, sunk))
            return with_block(
                primitives.scatter("replace", x, others, chosen + shift, 1), top, 0, k
            )

        x = with_block(permuted(x), panel, k, k)
        corner, beside = block(panel, 0, width, 0, width).mT, block(x, end, columns - end, k, width)
        beside = triangular.of_panel(corner, beside.mT, lower=True, unit=True).mT
        x = with_block(x, beside, end, k)
        terms = beside @ block(panel, 0, width, width, rows - end)
        x = with_block(x, block(x, end, columns - end, end, rows - end) - terms, end, end)
        return [x, with_block(pivots, chosen + shift, 0, k), permuted(order)]

    start = [turned, blocks.counting(columns), blocks.counting(rows)]
    return regions.repeat(columns // width, start, step)


def _padded(turned: Tracer, n: Index) -> list[Tracer]:
    widths = _WIDTHS_IF_LARGE if blocks.exceeds(n, _LARGE) else _WIDTHS
    side = blocks.rounded_up(n, widths[0])
    whole = with_block(blocks.identity(side, side, turned.dtype), turned, 0, 0)
    both, pivots, order = _by_panels(whole, widths)
    return [block(both, 0, n, 0, n), block(pivots, 0, 1, 0, n), block(order, 0, 1, 0, n)]
