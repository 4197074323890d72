"""Tiny matrices as lists of their elements, each an array over the stack.

An algorithm on those is one elementwise formula, so a work-item or a vector's lane takes a matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from castwise.frontend.numpy import views
from castwise.frontend.numpy.linalg.blocks import as_column
from castwise.frontend.numpy.linalg.elements import nonzero, size, where
from castwise.frontend.numpy.parameters import constant
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.primitives import sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Index

Rows: TypeAlias = list[list[Tracer]]
_MOST = 4


def fits(*lengths: Index) -> bool:
    return not sizes().moves(*lengths) and all(sizes().holds(n, "<", _MOST + 1) for n in lengths)


def _along(x: Tracer, axis: int) -> list[Tracer]:
    return [views.picked(x, axis, k) for k in range(sizes().pin(x.dims[axis]))]


def rows_of(x: Tracer) -> Rows:
    return [_along(row, x.ndim - 2) for row in _along(x, x.ndim - 2)]


def matrix_of(rows: Sequence[Sequence[Tracer]]) -> Tracer:
    return primitives.interleave([primitives.interleave(each) for each in zip(*rows)])


def system_of(a: Tracer, b: Tracer) -> Rows:
    """The rows of `a`, each followed by that of `b`. A long row of `b` stays one array."""
    if fits(b.dims[-1]):
        return [left + right for left, right in zip(rows_of(a), rows_of(b))]
    pairs = zip(rows_of(a), _along(b, b.ndim - 2))
    return [[*map(as_column, left), right] for left, right in pairs]


def solution_of(rows: Rows, b: Tracer) -> Tracer:
    """Joins rows that are laid out as `system_of` lays out those of `b`."""
    if fits(b.dims[-1]):
        return matrix_of(rows)
    return views.matrix_transpose(primitives.interleave([whole for (whole,) in rows]))


def eliminated(given: Rows, count: int) -> tuple[Rows, Tracer]:
    """Gaussian elimination in the first columns, and whether it made an odd number of exchanges.

    What lies below the pivots afterwards means nothing.
    """
    rows, odd = [list(row) for row in given], constant(False, BOOL)
    for k, top in enumerate(rows[:count]):
        for row in rows[k + 1 :]:
            larger = size(row[k]) > size(top[k])
            odd = odd ^ larger
            for j in range(k, len(top)):
                top[j], row[j] = where(larger, row[j], top[j]), where(larger, top[j], row[j])
        for row in rows[k + 1 :]:
            factor = row[k] / nonzero(top[k])
            row[k + 1 :] = [x - factor * y for x, y in zip(row[k + 1 :], top[k + 1 :])]
    return rows, odd


def by_cofactors(rows: Rows) -> Tracer:
    """The determinant, as a polynomial."""
    first, *others = rows
    if not others:
        return first[0]
    found: Tracer = first[0] * by_cofactors([row[1:] for row in others])
    for k in range(1, len(first)):
        term = first[k] * by_cofactors([row[:k] + row[k + 1 :] for row in others])
        found = found - term if k % 2 else found + term
    return found


def substituted(rows: Rows, *, lower: bool = False, unit: bool = False) -> Rows:
    """The solution of a triangular system, whose right sides follow its square."""
    count, found = len(rows), dict[int, list[Tracer]]()
    for k in range(count) if lower else reversed(range(count)):
        rest = rows[k][count:]
        for j, known in found.items():
            rest = [x - rows[k][j] * y for x, y in zip(rest, known)]
        found[k] = rest if unit else [x / rows[k][k] for x in rest]
    return [found[k] for k in range(count)]
