"""One tridiagonal system, with partial pivoting: row after row, or in parallel if it is long.

The three diagonals are columns as long as the system, so `below` begins with 0 and `above` ends so.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from castwise.dialects.array import IN_THREAD
from castwise.frontend.numpy import views
from castwise.frontend.numpy.gathers import lookup
from castwise.frontend.numpy.linalg import blocks, slopes, tiny
from castwise.frontend.numpy.linalg.blocks import block, with_block
from castwise.frontend.numpy.linalg.elements import epsilon, shortcut, size, times, where
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import BOOL, I64
from castwise.ir.extents import Index, axis_symbols

_SHORT, _SHORT_WITH_SLOPES = 128, 2**13
"""Up to so many rows, one work-item is faster than a parallel way."""
_HALVINGS = 15
"""So many steps of cyclic reduction are worth their extra work, and fit one work-group."""
_MANY_SIDES = 256
"""So many right sides are parallel work enough. Each then eliminates for itself."""
_RUNS = (16, 32)
"""How many pairs of equations become one, at each level but the last."""
_MOST_GROWTH = 64
_SAFE_PIVOT, _SAFE_SHARE = 2.0**-10, 2.0**-4


class System(NamedTuple):
    below: Tracer
    main: Tracer
    above: Tracer
    sides: Tracer


class Eliminated(NamedTuple):
    """What LAPACK's `gtsv` leaves. It stops at a pivot that is 0."""

    main: Tracer
    above: Tracer
    second: Tracer
    """The diagonal that exchanges fill in, above `above`."""
    solution: Tracer
    failure: Tracer
    """The number of the pivot that is 0, counted from 1, or else 0."""


def solve(system: System) -> tuple[Tracer, Tracer]:
    """The `solution` and the `failure`."""
    rows, columns = system.sides.dims
    short = _SHORT_WITH_SLOPES if slopes.are_wanted() else _SHORT
    if not blocks.can_exceed(rows, short) or blocks.exceeds(columns, _MANY_SIDES):
        return in_order(system)[3:]
    is_long = slopes.are_wanted() or blocks.can_exceed(rows, 2**_HALVINGS)
    found, sound = _in_parallel(system) if is_long else _by_cyclic_reduction(system)
    # Only the plain order can say which pivot is 0, so it takes whatever is nearly singular.
    solution, failure = regions.either(
        sound, lambda: [found, primitives.full((), 0, I64)], lambda: in_order(system)[3:]
    )
    if slopes.are_wanted():
        return solution, failure
    # One thread takes the rows in order faster than a few take them in parallel.
    serial = in_order(system)
    return shortcut(IN_THREAD, solution, serial.solution), shortcut(
        IN_THREAD, failure, serial.failure
    )


def _row(x: Tracer, k: Index) -> Tracer:
    return block(x, k, 1, 0, x.dims[1])


def in_order(system: System) -> Eliminated:
    n, columns = system.sides.dims
    width, dtype = columns if blocks.exceeds(columns, _MANY_SIDES) else 1, system.main.dtype
    below, main, above = (primitives.broadcast(x, (n, width)) for x in system[:3])
    zero = primitives.full((1, width), 0, dtype)

    def forward(k: Index, stopped: Tracer, *state: Tracer) -> list[Tracer]:
        old = [state[0], state[1], zero, state[2]]
        new = [_row(x, k + 1) for x in (below, main, above, system.sides)]
        exchange = (size(new[0]) > size(old[0])) & ~stopped
        top = [where(exchange, y, x) for x, y in zip(old, new)]
        other = [where(exchange, x, y) for x, y in zip(old, new)]
        stopped = stopped | (top[0] == 0)
        factor = where(stopped, 0, other[0] / top[0])
        rest = [other[1] - factor * top[1], where(exchange, -factor * top[2], other[2])]
        rest.append(other[3] - factor * top[3])
        top[2] = where(stopped, new[0], top[2])
        return [stopped, *rest, *(with_block(x, row, k, 0) for x, row in zip(state[3:], top))]

    firsts = [_row(x, 0) for x in (main, above, system.sides)]
    blanks = [primitives.full((n, count), 0, dtype) for count in (width, width, width, columns)]
    start = [primitives.full(zero.dims, False, BOOL), *firsts, *blanks]
    _, last, _, side, *filled = start if n == 1 else regions.repeat(n - 1, start, forward)
    rows = [with_block(x, row, n - 1, 0) for x, row in zip(filled, (last, zero, zero, side))]

    def backward(done: Index, next_: Tracer, after: Tracer, x: Tracer) -> list[Tracer]:
        pivot, first, second, side = (_row(each, n - 1 - done) for each in rows)
        found = (side - second * after - first * next_) / pivot
        return [found, next_, with_block(x, found, n - 1 - done, 0)]

    nothing = primitives.full((1, columns), 0, dtype)
    solution = regions.repeat(n, [nothing, nothing, blanks[3]], backward)[2]
    pivots, first, second = (block(x, 0, n, 0, 1) for x in rows[:3])
    numbers = where(pivots == 0, blocks.counting(n).mT, primitives.index(n))
    earliest = primitives.reduce("minimum", numbers, [0, 1])
    failure = where(earliest == primitives.index(n), 0, earliest + 1)
    return Eliminated(pivots, first, second, where(failure == 0, solution, rows[3]), failure)


def _by_cyclic_reduction(system: System) -> tuple[Tracer, Tracer]:
    """The solution, and whether the diagonal dominates so well that no pivoting was needed.

    At each step, every equation trades its two neighbours for those twice as far away.
    """
    n = system.sides.dims[0]
    below, above, sides = (x / system.main for x in (system.below, system.above, system.sides))
    places = primitives.index(axis_symbols(1)[0], (n,))

    def step(k: Index, sound: Tracer, *own: Tracer) -> list[Tracer]:
        stride = 1 << primitives.index(k)
        before, after = ([lookup(x, places + by) for x in own] for by in (-stride, stride))
        a, c, side = own
        pivot = 1 - a * before[1] - c * after[0]
        traded = (-a * before[0], -c * after[1], side - a * before[2] - c * after[2])
        return [sound & (size(pivot) > _SAFE_SHARE), *(x / pivot for x in traded)]

    dominates = abs(below) + abs(above) <= 1 + 4 * epsilon(below)
    count = _HALVINGS if blocks.can_exceed(n, 2**11) else 11
    sound, _, _, found = regions.repeat(count, [dominates, below, above, sides], step)
    return found, _all(sound)


def _in_parallel(system: System) -> tuple[Tracer, Tracer]:
    """The solution, and whether no pivot was small and no element grew large.

    Two neighbouring equations tie two unknowns to the next two. A run of such pairs has all its
    inner unknowns to itself, so it can pivot on them, and leaves one pair of the same form.
    """
    n, columns = system.sides.dims
    whole = blocks.rounded_up(n + 1, 2 * _RUNS[0] * _RUNS[1])
    largest = elementwise("maximum", size(system.below), size(system.above))
    scale = 1 / elementwise("maximum", largest, size(system.main))
    padded = [
        with_block(primitives.full((whole, x.dims[1]), fill, x.dtype), times(x, scale), 0, 0)
        for x, fill in zip(system, (0, 1, 0, 0))
    ]
    even, odd = ([views.sliced(x, 0, k, whole // 2, 2) for x in padded] for k in (0, 1))
    zero = primitives.full(even[0].dims, 0, even[0].dtype)
    noise = primitives.cast(primitives.index(n), scale.dtype) * (epsilon(scale) / 8)
    least = elementwise("minimum", noise, _SAFE_PIVOT)
    found, sound = _of_pairs([[*even[:3], zero, even[3]], [zero, *odd]], _RUNS, least)
    unknowns = primitives.reshape(primitives.interleave(found).mT, (whole, columns))
    return block(unknowns, 1, n, 0, columns), sound


def _of_pairs(pairs: tiny.Rows, runs: Sequence[int], least: Tracer) -> tuple[list[Tracer], Tracer]:
    """The first two unknowns of each pair of equations. Those after the last pair are 0.

    An equation has the factors of its first two unknowns, of its last two, and its right sides.
    """
    count, columns = pairs[0][4].dims
    if count == 1:  # the very first unknown and the very last stand for none
        rows, _ = tiny.eliminated([[row[1], row[2], row[4]] for row in pairs], 2)
        (first,), _ = tiny.substituted(rows)
        return [primitives.full(first.dims, 0, first.dtype), first], _all(_is_safe(rows, least))
    length, groups = (runs[0], count // runs[0]) if runs else (count, 1)
    group, column = axis_symbols(2)

    def pair_at(k: Index) -> tiny.Rows:
        at = (group * length + k, column)
        return [[primitives.view(x, at, (groups, x.dims[1])) for x in row] for row in pairs]

    def forward(k: Index, sound: Tracer, *state: Tracer) -> list[Tracer]:
        zeros = [primitives.full((groups, 1), 0, state[0].dtype)] * 2
        old = [[*row[2:4], *row[:2], *zeros, row[4]] for row in (state[:5], state[5:10])]
        new = [[*row[:2], *zeros, *row[2:]] for row in pair_at(k + 1)]
        rows, _ = tiny.eliminated(old + new, 2)
        inner = [x for row in tiny.substituted(rows[:2]) for x in row]
        left = [x for row in rows[2:] for x in row[2:]]
        sound = sound & _is_safe(rows, least)
        for entry in (*left[:4], *left[5:9]):
            sound = sound & (size(entry) < _MOST_GROWTH)
        stored = (primitives.update(x, y, (k, group, column)) for x, y in zip(state[10:], inner))
        return [sound, *left, *stored]

    opening = [x for row in pair_at(0) for x in row]
    blanks = [primitives.full((length - 1, *x.dims), 0, x.dtype) for x in opening]
    initial = [primitives.full((groups, 1), True, BOOL), *opening, *blanks]
    sound, *state = regions.repeat(length - 1, initial, forward)
    starts, outer = _of_pairs([state[:5], state[5:10]], runs[1:], least)

    def backward(done: Index, *carried: Tracer) -> list[Tracer]:
        k, known, found = length - 2 - done, [*starts, *carried[:2]], []
        for row in (state[10:15], state[15:]):
            *factors, rest = (views.picked(x, 0, k) for x in row)
            for factor, x in zip(factors, known):
                rest = rest - factor * x
            found.append(rest)
        at = (k + 1, group, column)
        return [*found, *(primitives.update(x, y, at) for x, y in zip(carried[2:], found))]

    nothing = primitives.full((groups, columns), 0, starts[0].dtype)
    ends = [with_block(nothing, block(x, 1, groups - 1, 0, columns), 0, 0) for x in starts]
    spread = [primitives.broadcast(x, (length, groups, columns)) for x in starts]
    found = regions.repeat(length - 1, [*ends, *spread], backward)[2:]
    in_line = [primitives.reshape(views.swapaxes(x, 0, 1), (count, columns)) for x in found]
    return in_line, outer & _all(sound)


def _is_safe(rows: tiny.Rows, least: Tracer) -> Tracer:
    safe: Tracer = (size(rows[0][0]) > least) & (size(rows[1][1]) > least)
    return safe


def _all(flags: Tracer) -> Tracer:
    return primitives.reduce("logical_and", flags, range(flags.ndim))
