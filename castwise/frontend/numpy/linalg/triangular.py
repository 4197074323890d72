"""Triangular systems, by substitution."""

from __future__ import annotations

from castwise.dialects.array import PANEL_ROWS
from castwise.frontend.numpy import views
from castwise.frontend.numpy.linalg import blocks, slopes, tiny
from castwise.frontend.numpy.linalg.blocks import block, with_block
from castwise.frontend.numpy.linalg.elements import shortcut
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.primitives import sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.types import Tensor

_LARGE, _FEW_SIDES = 1500, 8


def solve(t: Tracer, b: Tracer, *, lower: bool, unit: bool = False) -> Tracer:
    """It reads only one triangle of `t`, and with `unit` not its diagonal."""
    fixed = slopes.frozen(t)

    def improve(x: Tracer) -> list[Tracer]:
        residual = b - blocks.triangle(t, lower=lower, unit=unit) @ x
        return [x + substitute(fixed, residual, lower=lower, unit=unit)]

    found = substitute(fixed, slopes.frozen(b), lower=lower, unit=unit)
    return slopes.corrected([found], improve)[0]


def substitute(t: Tracer, b: Tracer, *, lower: bool, unit: bool = False) -> Tracer:
    """Like `solve`, for a `t` that has no gradient."""
    n, batch = t.dims[-1], blocks.batch_of(t, b)
    if tiny.fits(n):
        return tiny.solution_of(tiny.substituted(tiny.system_of(t, b), lower=lower, unit=unit), b)
    if t.ndim == 2 < b.ndim:
        columns = primitives.reshape(
            views.moveaxis(b, -2, 0), (n, extents.product((*batch, b.dims[-1])))
        )
        found = substitute(t, columns, lower=lower, unit=unit)
        return views.moveaxis(primitives.reshape(found, (n, *batch, b.dims[-1])), 0, -2)
    single = _by_blocks if blocks.pays_to_block(n, batch) else by_rows
    types = [Tensor(b.dtype, b.dims[-2:])]
    return blocks.each(lambda t, b: [single(t, b, lower=lower, unit=unit)], [t, b], types)[0]


def _remainder(t: Tracer, b: Tracer, x: Tracer, done: Index, rows: Index, lower: bool) -> Tracer:
    """The next rows of `b`, less the terms of the unknowns that are `done`."""
    n, columns = b.dims
    first, known = (done, 0) if lower else (n - done - rows, n - done)
    terms = block(t, first, rows, known, done) @ block(x, known, done, 0, columns)
    result: Tracer = block(b, first, rows, 0, columns) - terms
    return result


def by_rows(t: Tracer, b: Tracer, *, lower: bool, unit: bool = False) -> Tracer:
    """For one small matrix."""
    n = b.dims[0]

    def step(done: Index, x: Tracer) -> list[Tracer]:
        k, row = done if lower else n - 1 - done, _remainder(t, x, x, done, 1, lower)
        return [with_block(x, row if unit else row / block(t, k, 1, k, 1), k, 0)]

    return regions.repeat(n, [b], step)[0]


def of_panel(t: Tracer, b: Tracer, *, lower: bool, unit: bool = False) -> Tracer:
    """For a block on the diagonal of a large matrix."""
    plain = by_rows(t, b, lower=lower, unit=unit)
    return shortcut("unit_" * unit + ("lower" if lower else "upper"), plain, t, b)


def width_for(n: Index) -> int:
    """Wide blocks save launches and memory traffic, but leave more work outside the products."""
    return 64 if blocks.exceeds(n, _LARGE) else 32


def _by_blocks(t: Tracer, b: Tracer, *, lower: bool, unit: bool) -> Tracer:
    n, columns = b.dims
    width = PANEL_ROWS if sizes().proves(columns, "<", _FEW_SIDES + 1) else width_for(n)
    if not blocks.exceeds(n, width):
        return of_panel(t, b, lower=lower, unit=unit)
    count, start = blocks.overlapping(n, width)

    def step(number: Index, x: Tracer) -> list[Tracer]:
        done = start(number)
        k, rest = done if lower else n - done - width, _remainder(t, b, x, done, width, lower)
        found = of_panel(block(t, k, width, k, width), rest, lower=lower, unit=unit)
        return [with_block(x, found, k, 0)]

    return regions.repeat(count, [primitives.full(b.dims, 0, b.dtype)], step)[0]
