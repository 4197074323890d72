"""Jacobi's rotations: of both sides of a Hermitian matrix, or of the rows of any matrix.

In round `t` of a sweep, row `i` turns with row `t - i`, modulo their number. All pairs of a round
turn at once, and a sweep has each pair once. The largest element must be of the order of 1.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from castwise.frontend.numpy.linalg import blocks, tiny
from castwise.frontend.numpy.linalg.elements import (
    conj,
    epsilon,
    like,
    over,
    real,
    size,
    sqrt,
    squared,
    times,
    total,
    where,
)
from castwise.frontend.numpy.parameters import constant
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Index, axis_symbols
from castwise.ir.types import Tensor

_SCALE = 2.0**30
"""With it, the squares of the shortest rows that count are well within the range of float32."""
_MOST_SWEEPS = 40
_TINY_SWEEPS = {1: 0, 2: 2, 3: 6, 4: 8}
"""By the number of rows. Tiny matrices all take as many, since a test would cost more."""


class _Turn(NamedTuple):
    """A rotation that takes a row `x`, whose partner is `y`, to `(1 - loss) x + sine y`."""

    sine: Tracer
    loss: Tracer
    """One less the cosine. Rounding a cosine near 1 would lengthen the rows a little each time."""
    gain: Tracer
    """What it adds to the row's element on the diagonal."""

    def of(self, x: Tracer, y: Tracer) -> Tracer:
        result: Tracer = x + (self.sine * y - times(x, self.loss))
        return result

    def opposite(self) -> _Turn:
        return _Turn(-conj(self.sine), self.loss, -self.gain)

    def conjugate(self) -> _Turn:
        return self._replace(sine=conj(self.sine))


def _turn(gap: Tracer, coupling: Tracer, wanted: Tracer, first: Tracer | bool = True) -> _Turn:
    """For the Hermitian `[[a, coupling], [., a - gap]]`. Two partners differ in `first`."""
    length = where(wanted, abs(coupling), 1)
    ratio = abs(gap) / (length + length)
    tangent = where(wanted, 1 / (ratio + sqrt(1 + ratio * ratio)), 0)
    tangent = where((gap > 0) | ((gap == 0) & first), tangent, -tangent)
    cosine = 1 / sqrt(1 + tangent * tangent)
    sine = tangent * cosine
    return _Turn(times(over(coupling, length), sine), sine * sine / (1 + cosine), tangent * length)


def _matters(coupling: Tracer, own: Tracer, other: Tracer) -> Tracer:
    """Whether an element of a Hermitian matrix could change the two on the diagonal."""
    eps = epsilon(own)
    matters: Tracer = size(coupling) > eps / 4 * (sqrt(abs(own * other)) + eps)
    return matters


def _are_oblique(product: Tracer, own: Tracer, other: Tracer, length: Index) -> Tracer:
    """Of two rows with this inner product and these squared norms, unless one is negligible."""
    eps = epsilon(own)
    noise = sqrt(primitives.cast(primitives.index(length), own.dtype)) * eps
    least = squared(eps * _SCALE) * eps
    count = (own > least) & (other > least)
    oblique: Tracer = (size(product) > noise * (sqrt(own) * sqrt(other))) & count
    return oblique


def _partners(n: Index, turn: Index) -> tuple[Tracer, Tracer]:
    """Two columns: each row's own number, and that of its partner."""
    row = axis_symbols(2)[0]
    own, other = primitives.index(row, (n, 1)), primitives.index(turn - row, (n, 1))
    return own, where(other < 0, other + primitives.index(n), other)


def _agreed(couplings: Tracer, own: Tracer, partner: Tracer) -> Tracer:
    """Both partners take the later one's, since their own may differ by rounding."""
    return where(own > partner, couplings, conj(primitives.gather(couplings, partner, 0)))


def _rows_turned(x: Tracer, turn: _Turn, partner: Tracer) -> Tracer:
    return turn.of(x, primitives.gather(x, partner, 0))


def diagonalized(a: Tracer) -> tuple[Tracer, Tracer]:
    """A column of the eigenvalues, and the `g` for which `g a g*` has those on its diagonal."""
    n = a.dims[-1]
    start = blocks.identity(n, n, a.dtype)
    if tiny.fits(n):
        found, rows = _tiny_sweeps(_two_sided_pair, a, start)
    else:
        found, rows = blocks.each(_two_sided, [a, start], [Tensor(a.dtype, (n, n))] * 2)
    return blocks.as_column(real(blocks.diagonal(found))), rows


def _two_sided(a: Tracer, start: Tracer) -> list[Tracer]:
    n = a.dims[0]

    def is_coupled(x: Tracer) -> Tracer:
        offset = blocks.offsets(n, n)
        on, off = (np.max(where(part, size(x), 0), initial=0) for part in (offset == 0, offset < 0))
        coupled: Tracer = off > on * epsilon(x)
        return coupled

    def round_(number: Index, x: Tracer, rows: Tracer) -> list[Tracer]:
        (own, partner), values = _partners(n, number), blocks.as_column(real(blocks.diagonal(x)))
        crossing, others = primitives.gather(x, partner, 1), primitives.gather(values, partner, 0)
        coupling = _agreed(crossing, own, partner)
        wanted = _matters(coupling, values, others) & (own != partner)
        turn = _turn(values - others, coupling, wanted, own < partner)
        x = _rows_turned(x, turn, partner)
        x = (
            _Turn(*(each.mT for each in turn))
            .conjugate()
            .of(x, primitives.gather(x, partner.mT, 1))
        )
        x = where(partner == own.mT, 0, x)
        return [
            where(own == own.mT, like(values + turn.gain, x), x),
            _rows_turned(rows, turn, partner),
        ]

    def sweep(_: Index, __: Tracer, *state: Tracer) -> list[Tracer]:
        x, rows = regions.repeat(n, state, round_)
        return [is_coupled(x), x, rows]

    return regions.repeat(_MOST_SWEEPS, [is_coupled(a), a, start], sweep, guarded=True)[1:]


def orthogonalized(x: Tracer) -> tuple[Tracer, Tracer]:
    """`g x`, whose rows are orthogonal, and the unitary `g`."""
    n, x = x.dims[-2], x * _SCALE
    start = blocks.identity(n, n, x.dtype)
    if tiny.fits(*x.dims[-2:]):
        found, rows = _tiny_sweeps(_one_sided_pair, x, start)
    else:
        types = [Tensor(x.dtype, x.dims[-2:]), Tensor(x.dtype, (n, n))]
        found, rows = blocks.each(_one_sided, [x, start], types)
    return found * (1 / _SCALE), rows


def _one_sided(a: Tracer, start: Tracer) -> list[Tracer]:
    n, length = a.dims

    def round_(number: Index, turned: Tracer, x: Tracer, rows: Tracer) -> list[Tracer]:
        own, partner = _partners(n, number)
        y = primitives.gather(x, partner, 0)
        norms, products = total(squared(x)), total(x * conj(y))
        others, product = primitives.gather(norms, partner, 0), _agreed(products, own, partner)
        wanted = _are_oblique(product, norms, others, length) & (own != partner)
        turn = _turn(norms - others, product, wanted, own < partner)
        return [turned | wanted, turn.of(x, y), _rows_turned(rows, turn, partner)]

    def sweep(_: Index, __: Tracer, *state: Tracer) -> list[Tracer]:
        turned, x, rows = regions.repeat(n, [primitives.full((n, 1), False, BOOL), *state], round_)
        return [primitives.reduce("logical_or", turned, [0, 1]), x, rows]

    return regions.repeat(_MOST_SWEEPS, [constant(True, BOOL), a, start], sweep, guarded=True)[1:]


def _turn_pair(rows: tiny.Rows, p: int, q: int, turn: _Turn) -> None:
    back, pairs = turn.opposite(), list(zip(rows[p], rows[q]))
    rows[p], rows[q] = [turn.of(x, y) for x, y in pairs], [back.of(y, x) for x, y in pairs]


def _two_sided_pair(a: tiny.Rows, p: int, q: int) -> _Turn:
    own, other, coupling = real(a[p][p]), real(a[q][q]), a[p][q]
    turn = _turn(own - other, coupling, _matters(coupling, own, other))
    _turn_pair(a, p, q, turn)
    a[p][p], a[q][q] = like(own + turn.gain, coupling), like(other - turn.gain, coupling)
    a[p][q] = primitives.full(coupling.dims, 0, coupling.dtype)
    for row, k in itertools.product((p, q), range(len(a))):
        a[k][row] = a[k][row] if k == row else conj(a[row][k])
    return turn


def _one_sided_pair(a: tiny.Rows, p: int, q: int) -> _Turn:
    own, other = (functools.reduce(operator.add, map(squared, a[k])) for k in (p, q))
    product = functools.reduce(operator.add, (x * conj(y) for x, y in zip(a[p], a[q])))
    turn = _turn(own - other, product, _are_oblique(product, own, other, 1))
    _turn_pair(a, p, q, turn)
    return turn


def _tiny_sweeps(
    turn_pair: Callable[[tiny.Rows, int, int], _Turn], a: Tracer, start: Tracer
) -> tuple[Tracer, Tracer]:
    given = tiny.rows_of(a) + tiny.rows_of(blocks.stacked(start, a.dims[:-2]))
    n = len(given) // 2

    def halves(flat: Sequence[Tracer]) -> tuple[tiny.Rows, tiny.Rows]:
        items = iter(flat)
        rows = [[next(items) for _ in row] for row in given]
        return rows[:n], rows[n:]

    def sweep(_: Index, *flat: Tracer) -> list[Tracer]:
        x, rows = halves(flat)
        for p, q in itertools.combinations(range(n), 2):
            _turn_pair(rows, p, q, turn_pair(x, p, q))
        return list(itertools.chain(*x, *rows))

    state = list(itertools.chain(*given))
    x, rows = halves(regions.repeat(_TINY_SWEEPS[n], state, sweep) if n > 1 else state)
    return tiny.matrix_of(x), tiny.matrix_of(rows)
