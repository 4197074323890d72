"""The keys at a few ranks of long rows, found a digit at a time from the top. No key moves.

Each pass counts the next digit of the keys that begin as a wanted one is known to, and the counts
then tell that digit. Ranks that still begin alike use the counts of the first of them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from castwise.ir import extents
from castwise.ir.dtypes import I32, U32
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.sorts.rows import Problem, on_threads
from castwise.passes.expand_routines.sorts.vectors import Vectors
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting.builder import Value, fn

MOST_RANKS = 16
_BITS, _LONG_BITS = 8, 11
_THREAD_PART = 2**16
_VECTORS = 4
"""A thread passes over so many at once if none of their keys counts."""
_GROUP, _AHEAD, _TURNS = 256, 8, 8
_FIELDS = {"strategy": "ranks", "why": "it selects"}


def select(out: Writer, problem: Problem, count: int) -> None:
    _Selection(out, problem, count).emit()


class _Selection:
    def __init__(self, out: Writer, problem: Problem, count: int) -> None:
        self.out, self.problem, self.count, self.alone = out, problem, count, on_threads(out)
        roomy = self.alone and 8 * count << _LONG_BITS <= out.target.local_bytes
        long = roomy and out.sizes.exceeds(problem.length, _THREAD_PART)
        self.bits, self.dtype = _LONG_BITS if long else _BITS, problem.words[0]
        self.digits, self.bins = 1 << self.bits, count << self.bits
        self.passes = -(-8 * problem.dtype.itemsize // self.bits)
        self.group = 1 if self.alone else min(_GROUP, out.target.max_group)
        self.part = _THREAD_PART if self.alone else self.group * _AHEAD * _TURNS
        self.counts = out.temporary(I32, self.passes, problem.rows, self.bins)
        self.starts = out.temporary(self.dtype, self.passes + 1, problem.rows, count)
        """Before each pass, the digits that are known of each wanted key, and zeros after them."""
        self.ranks = out.temporary(I32, problem.rows, count)
        """Among the keys that begin so."""

    def emit(self) -> None:
        out, problem, rows = self.out, self.problem, self.problem.rows

        def start(row: Index, k: Index) -> None:
            self.starts.store(out.constant(0, self.dtype), 0, row, k)
            self.ranks.store(problem.rank(row, k), row, k)

        def one(number: Index) -> None:
            points = [rows, extents.ceil_div(problem.length, self.part), self.group]
            count, choose = (functools.partial(f, number) for f in (self._count, self._choose))
            out.launch(points, count, group=self.group, **_FIELDS)
            out.launch([rows, self.count], choose, group=min(self.group, 32), **_FIELDS)

        def clear(*at: Index) -> None:
            self.counts.store(out.constant(0, I32), *at)

        out.launch(self.counts.shape, clear, why="it selects")
        out.launch([rows, self.count], start, why="it selects")
        out.steps(self.passes, one)

    def _shift(self, number: Index) -> Value:
        return self.out.index((self.passes - 1 - number) * self.bits, I32).astype(self.dtype)

    def _count(self, number: Index, row: Index, part: Index, member: Index) -> None:
        out, shift = self.out, self._shift(number)
        starts = [self.starts.load(number, row, k) for k in range(self.count)]
        own = out.local(I32, self.bins + 16)

        def bin_of(place: Index, spare: Index = 0) -> Value:
            """One of the spare bins at the end if the key does not count."""
            key = self.problem.key(row, place).astype(self.dtype)
            found = out.index(self.bins + spare, I32).astype(self.dtype)
            for k in reversed(range(self.count)):
                rest = (key ^ starts[k]) >> shift
                found = fn.where(rest < self.digits, rest + k * self.digits, found)
            return found

        def deliver(place: Index) -> None:
            total = own.load(place)
            add = functools.partial(self.counts.store, total, number, row, place, atomic="add")
            out.branch_on(total != 0, add)

        out.in_turns(
            self.bins + 16, member, self.group, lambda k: own.store(out.constant(0, I32), k)
        )
        first = part * self.part
        length = extents.minimum(self.part, self.problem.length - first)
        if self.alone:
            self._count_alone(own, length, lambda k, *spare: bin_of(first + k, *spare))
        else:
            self._count_together(own, length, member, lambda k: bin_of(first + k))
        out.in_turns(self.bins, member, self.group, deliver)

    def _count_alone(self, own: Held, length: Index, bin_of: Callable[..., Value]) -> None:
        out, lanes = self.out, Vectors(self.out, self.dtype)
        batch = _VECTORS * lanes.width
        staged = out.local(self.dtype, batch)

        def add(found: Value) -> None:
            place = out.named(found.astype(U32).bitcast(I32), self.bins + 16)
            own.store(own.load(place) + 1, place)

        def vector(first: Index) -> Value:
            return lanes.made(lambda lane: [bin_of(first + lane, lane)])[0]

        def turn(k: Index) -> None:
            found = [vector(k * batch + j * lanes.width) for j in range(_VECTORS)]

            def add_all() -> None:
                for j, each in enumerate(found):
                    lanes.store([staged], [each], j * lanes.width)
                out.for_each(batch, lambda j: add(staged.load(j)))

            out.branch_on(lanes.least(found) < self.bins, add_all)

        out.for_each(length // batch, turn)
        out.for_each(length % batch, lambda k: add(bin_of(length // batch * batch + k)))

    def _count_together(
        self, own: Held, length: Index, member: Index, bin_of: Callable[[Index], Value]
    ) -> None:
        out = self.out

        def add(place: Index) -> None:
            own.store(out.constant(1, I32), place, atomic="add")

        def turn(k: Index) -> None:
            places = [(k * _AHEAD + j) * self.group + member for j in range(_AHEAD)]
            for place, found in [(at, bin_of(extents.minimum(at, length - 1))) for at in places]:
                inside = out.test([Condition(place, "<", length)])
                out.if_inside(fn.where(inside, found.astype(I32), -1), self.bins, add)

        out.barrier()
        out.for_each(extents.ceil_div(length, _AHEAD * self.group), turn)
        out.barrier()

    def _choose(self, number: Index, row: Index, k: Index) -> None:
        out = self.out
        start, rank = self.starts.load(number, row, k), self.ranks.load(row, k)
        first = out.index(k, I32)
        for other in reversed(range(self.count)):
            first = fn.where(self.starts.load(number, row, other) == start, other, first)
        offset = out.named(first, self.count) * self.digits

        def advance(digit: Index, state: list[Value]) -> list[Value]:
            total, passed, below = state
            total = total + self.counts.load(number, row, offset + digit)
            return [
                total,
                passed + (total <= rank).astype(I32),
                fn.where(total <= rank, total, below),
            ]

        zeros, unroll = [out.constant(0, I32)] * 3, 0 if self.alone else 32
        _, digit, below = out.count(self.digits, zeros, advance, unroll)
        known = start | (digit.astype(self.dtype) << self._shift(number))
        self.ranks.store(rank - below, row, k)
        self.starts.store(known, number + 1, row, k)
        self.problem.result.store(known.astype(self.problem.dtype), row, k)
