"""The eigenpairs of a symmetric tridiagonal matrix, by Cuppen's divide and conquer.

Two solved halves join as a diagonal matrix plus one of rank one, whose eigenvalues are the roots of
the secular equation. As Gu and Eisenstat showed, the vectors are orthogonal if they are made from
the weights for which those roots are exact. Nothing is deflated, so that all roots take the same
steps: poles are moved apart, and weights are raised, by less than a rounding error.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from castwise.frontend.numpy.linalg import blocks
from castwise.frontend.numpy.linalg.blocks import block, with_block
from castwise.frontend.numpy.linalg.elements import epsilon, sqrt, squared, total, where
from castwise.frontend.numpy.parameters import constant
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.dtypes import BOOL, I32
from castwise.ir.extents import Index

_MOST_LEVELS = 30
_LEAST_TILE = 128
"""Smaller blocks share one product of matrices."""
_SPARE_BISECTIONS = 9
"""They find the exponent."""
_SCALE = 2.0**90
"""With it, the least distance of a root from its pole is within the range of float32."""


def eigenpairs(main: Tracer, beside: Tracer) -> list[Tracer]:
    """A column of the values, in no order, and the vectors as rows.

    Both operands are rows of one length, with elements of the order of 1. `beside` ends in 0.
    """
    main, beside = main * _SCALE, beside * _SCALE
    n, coupling = main.dims[1], abs(beside)
    before = with_block(
        primitives.full((1, n), 0, main.dtype), block(coupling, 0, 1, 0, n - 1), 0, 1
    )

    def level(_: Index, __: Tracer, half: Tracer, values: Tracer, rows: Tracer) -> list[Tracer]:
        runs = _Runs(n, half + half)
        cut = runs.starts + half
        tie = primitives.gather(beside, cut - 1, 1)
        last, first = (primitives.gather(rows, at.mT, 1).mT for at in (cut - 1, cut))
        pulls = sqrt(abs(tie)) * (last + where(tie < 0, -first, first))
        values, mixtures = _joined(runs, values, pulls)
        return [runs.length < runs.total, runs.length, values, runs.mixed(mixtures, rows)]

    start = [constant(True, BOOL), constant(1, I32), main - coupling - before]
    state = [*start, blocks.identity(n, n, main.dtype)]
    *_, values, rows = regions.repeat(_MOST_LEVELS, state, level, guarded=True)
    return [values.mT / _SCALE, rows]


def _bound(number: Tracer, most: Index) -> Index:
    return current().bind(number.node, most + 1)


class _Runs:
    """The blocks of one level. Each position has a column in a table, which holds its block."""

    def __init__(self, n: Index, length: Tracer) -> None:
        self.n, self.length, self.total = n, length, primitives.cast(primitives.index(n), I32)
        self.own = primitives.cast(blocks.counting(n), I32)
        self.starts = self.own & -length
        self.members = self.starts + primitives.cast(blocks.counting(_bound(length, n)).mT, I32)
        self.exist = self.members < self.total

    def table(self, row: Tracer) -> Tracer:
        return primitives.gather(row, self.members, 1)

    def reduce(
        self, kind: str, table: Tracer, neutral: float, keep: Tracer | bool = True
    ) -> Tracer:
        return blocks.as_row(primitives.reduce(kind, where(self.exist & keep, table, neutral), [0]))

    def mixed(self, mixtures: Tracer, rows: Tracer) -> Tracer:
        """Each row becomes the sum of those of its block, in the parts that its column gives."""
        n, tile = self.n, elementwise("maximum", self.length, _LEAST_TILE)

        def step(number: Index, x: Tracer) -> list[Tracer]:
            corner = primitives.cast(primitives.index(number), I32) * tile
            k = _bound(corner, n - 1)
            side = extents.minimum(_bound(tile, n), n - k)
            places = block(self.own, 0, 1, k, side).mT - block(self.starts, 0, 1, k, side)
            parts = primitives.gather(block(mixtures, 0, mixtures.dims[0], k, side), places, 0)
            parts = where((places >= 0) & (places < self.length), parts, 0)
            return [with_block(x, parts.mT @ block(rows, k, side, k, side), k, k)]

        count = _bound((self.total - 1) // tile + 1, n)
        return regions.repeat(count, [primitives.full(rows.dims, 0, rows.dtype)], step)[0]


class _Poles(NamedTuple):
    """Each lies at its value, plus its rank times a spacing that no value could hold."""

    values: Tracer
    ranks: Tracer

    def beyond(self, origin: _Poles, spacing: Tracer) -> Tracer:
        gap: Tracer = (self.values - origin.values) + (self.ranks - origin.ranks) * spacing
        return gap


def _limits(values: Tracer, n: Index) -> tuple[Tracer, Tracer, Tracer]:
    """The spacing of the poles, the least pull, and a bound on how near a root is to its pole."""
    eps, count = epsilon(values), primitives.cast(primitives.index(n), values.dtype)
    spacing, pull = eps * _SCALE / count, eps / 8 * sqrt(_SCALE / count)
    return spacing, pull, squared(pull) * (eps / 16 / squared(count))


def _joined(runs: _Runs, values: Tracer, pulls: Tracer) -> tuple[Tracer, Tracer]:
    """The eigenvalues of `diag(values) + outer(pulls, pulls)`, and a table of its vectors."""
    one, (spacing, least, nearest) = constant(1, values.dtype), _limits(values, runs.n)
    others = runs.table(values)
    lower = (others < values) | ((others == values) & (runs.members < runs.own))
    own = _Poles(values, runs.reduce("add", primitives.cast(lower, values.dtype), 0))
    all_ = _Poles(others, runs.table(own.ranks))
    weights = where(runs.exist, runs.table(squared(elementwise("maximum", abs(pulls), least))), 0)

    # A root lies above its own pole. It is measured from that one or the next, whichever is nearer.
    above = _Poles(runs.reduce("minimum", others, math.inf, all_.ranks > own.ranks), own.ranks + 1)
    is_last = above.values == math.inf
    reach = where(is_last, 2 * total(weights, 0), above.beyond(own, spacing) / 2)
    at_half = 1 + runs.reduce("add", weights / (all_.beyond(own, spacing) - reach), 0)
    is_near = is_last | (at_half >= 0)
    origin = _Poles(*(where(is_near, *pair) for pair in zip(own, above)))
    side = where(is_near, one, -one)
    gaps = where(runs.exist, all_.beyond(origin, spacing) * side, -1)

    def bisect(_: Index, low: Tracer, high: Tracer) -> list[Tracer]:
        middle = sqrt(low) * sqrt(high)
        is_past = side + total(weights / (gaps - middle), 0) >= 0
        return [where(is_past, low, middle), where(is_past, middle, high)]

    steps = np.finfo(values.dtype).nmant + _SPARE_BISECTIONS
    _, distance = regions.repeat(steps, [primitives.broadcast(nearest, reach.dims), reach], bisect)
    offset = distance * side

    to_roots = _Poles(*map(runs.table, origin)).beyond(own, spacing) + runs.table(offset)
    to_poles = where(runs.members == runs.own, 1, all_.beyond(own, spacing))
    exact = elementwise("copysign", sqrt(runs.reduce("multiply", to_roots / to_poles, 1)), pulls)
    vectors = where(runs.exist, runs.table(exact) * (distance / (gaps - distance)), 0)
    return origin.values + offset, vectors / sqrt(total(squared(vectors), 0))
