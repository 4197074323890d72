"""One banded system, by elimination in a window that moves down the diagonal."""

from __future__ import annotations

from castwise.frontend.numpy import joining, views
from castwise.frontend.numpy.linalg import blocks, tridiagonal
from castwise.frontend.numpy.linalg.blocks import block, with_block
from castwise.frontend.numpy.linalg.elements import nonzero, size, where
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.primitives import sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.extents import Index, axis_symbols


def rows_of(bands: Tracer, below: int) -> Tracer:
    """From LAPACK's storage by diagonals: each row, from `below` places left of the diagonal on."""
    (width, n), (row, place) = bands.dims, axis_symbols(2)
    padded = with_block(primitives.full((width, n + width - 1), 0, bands.dtype), bands, 0, below)
    return primitives.view(padded, (width - 1 - place, row + place), (n, width))


def solve(rows: Tracer, below: int, b: Tracer) -> tuple[Tracer, Tracer]:
    """The solution, and whether the matrix is singular."""
    n, width = rows.dims
    if (below, width) == (1, 3) and not sizes().proves(n, ">=", 1):
        # One more equation, of an unknown of its own, gives the elimination a row to start from.
        rows = with_block(blocks.with_zeros(rows, 1, 0), primitives.full((1, 1), 1, b.dtype), n, 1)
        x, is_singular = solve(rows, below, blocks.with_zeros(b, 1, 0))
        return block(x, 0, n, 0, b.dims[1]), is_singular
    if (below, width) == (1, 3):
        diagonals = (block(rows, 0, n, k, 1) for k in range(3))
        x, failure = tridiagonal.solve(tridiagonal.System(*diagonals, b))  # type: ignore[call-arg]
        return x, failure != 0
    upper, sides = eliminated(rows, below, b)
    return substituted(upper, sides), (block(upper, 0, n, 0, 1) == 0).any()


def eliminated(
    rows: Tracer, below: int, b: Tracer, *, pivoting: bool = True
) -> tuple[Tracer, Tracer]:
    """The rows of U, each from its diagonal on, and their right sides."""
    if not below:
        return rows, b
    (n, width), columns, dtype = rows.dims, b.dims[1], b.dtype
    # Rows of the identity come before the system, and rows of zeros after it.
    given = [blocks.with_zeros(x, below, 0) for x in (rows, b)]

    def step(k: Index, *state: Tracer) -> list[Tracer]:
        pairs = zip(state[:2], given)
        windows = [joining.joined([old, block(x, k, 1, 0, x.dims[1])], 0) for old, x in pairs]
        tops = [block(x, 0, 1, 0, x.dims[1]) for x in windows]
        others = [block(x, 1, below, 0, x.dims[1]) for x in windows]
        if pivoting:
            chosen = blocks.as_row(primitives.reduce("argmax", size(windows[0][:, :1]), [0]))
            vacated = blocks.counting(below).mT + 1 == chosen
            others = [where(vacated, *pair) for pair in zip(tops, others)]
            tops = [primitives.gather(x, chosen, 0) for x in windows]
        factors = others[0][:, :1] / nonzero(tops[0][:, :1])
        rest, sides = (x - factors * top for x, top in zip(others, tops))
        moved = blocks.with_zeros(rest[:, 1:], 0, 1)
        return [moved, sides, *(with_block(x, top, k, 0) for x, top in zip(state[2:], tops))]

    start = [blocks.identity(below, width, dtype), primitives.full((below, columns), 0, dtype)]
    blanks = [primitives.full(x.dims, 0, dtype) for x in given]
    upper, sides = regions.repeat(n + below, [*start, *blanks], step)[2:]
    return views.sliced(upper, 0, below, n), views.sliced(sides, 0, below, n)


def substituted(upper: Tracer, sides: Tracer) -> Tracer:
    (n, width), columns = upper.dims, sides.dims[1]

    def step(done: Index, x: Tracer) -> list[Tracer]:
        k = n - 1 - done
        terms = block(upper, k, 1, 1, width - 1) @ block(x, k + 1, width - 1, 0, columns)
        rest = block(sides, k, 1, 0, columns) - terms
        return [with_block(x, rest / block(upper, k, 1, 0, 1), k, 0)]

    (x,) = regions.repeat(n, [primitives.full((n + width - 1, columns), 0, sides.dtype)], step)
    return block(x, 0, n, 0, columns)
