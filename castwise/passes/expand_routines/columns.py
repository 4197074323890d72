"""The launch of an `array.columns`: one work-group, whose members each keep to their own rows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from castwise.dialects import array, kernel
from castwise.ir.dtypes import I32, I64
from castwise.ir.extents import Index, power_of_two_within
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.loops import Advance, State

_GROUP = 512
_AHEAD = 8
"""So many elements are read before any is written, since a driver moves no load past a store."""


def expand(out: Writer, op: array.ColumnsOp) -> None:
    team = _Team(out, op)
    body = functools.partial(team.run, _Pivots if op.kind.data == "lu" else _Reflections)
    out.launch([team.size], body, group=team.size, strategy="panel", why="it factors a panel")


class _Team:
    def __init__(self, out: Writer, op: array.ColumnsOp) -> None:
        self.out, self.x = out, out.results[0]
        width, self.rows = self.x.shape
        assert isinstance(width, int)
        self.width, self.size = width, power_of_two_within(min(_GROUP, out.target.max_group))

    def run(self, method: type[_Pivots | _Reflections], member: Index) -> None:
        self.member = member
        steps = method(self)
        self.each_row(0, self._fetch)
        self.out.for_each(self.width, steps.step)

    def _fetch(self, row: Index) -> None:
        given = [self.out.operands[0].compute(column, row) for column in range(self.width)]
        for column, value in enumerate(given):
            self.x.store(value, column, row)

    def over_rows(self, first: Index, state: Sequence[Value], advance: Advance) -> State:
        """Goes through a member's rows from `first` on, which is at most the team's size."""
        start = first + (self.member + self.size - first) % self.size
        turns = (self.rows + self.size - 1 - start) // self.size
        return self.out.count(turns, state, lambda k, old: advance(start + k * self.size, old))

    def each_row(self, first: Index, body: Callable[[Index], None]) -> None:
        def advance(row: Index, state: State) -> State:
            body(row)
            return state

        self.over_rows(first, [], advance)

    def joined(self, state: State, join: Callable[..., Sequence[Value]]) -> State:
        types = [each.type for each in state]
        body = self.out.region(types * 2, join, closed=True)
        return self.out.emit(kernel.CombineOp, state, types, [body], across=self.size)

    def subtract(
        self, k: Index, row: Index, columns: Sequence[Index], terms: Sequence[Value]
    ) -> None:
        """In those of the `columns` that come after column `k`."""
        old = [self.x.load(column, row) for column in columns]
        for column, x, term in zip(columns, old, terms):
            self.x.store(x - term, column, row, when=[Condition(k, "<", column)])


def _larger(size: Value, place: Value, other: Value, elsewhere: Value) -> State:
    wins = (other > size) | ((other == size) & (elsewhere < place))
    return [fn.where(wins, other, size), fn.where(wins, elsewhere, place)]


class _Pivots:
    def __init__(self, team: _Team) -> None:
        self.team, self.out = team, team.out
        self.x, self.pivots, self.order = self.out.results
        self.top = self.out.local(self.x.dtype, team.width)
        team.each_row(0, lambda row: self.order.store(self.out.index(row, I64), 0, row))

    def step(self, k: Index) -> None:
        out, team = self.out, self.team

        def search(row: Index, best: State) -> State:
            size = abs(self.x.load(k, row))
            size = fn.where(fn.isnan(size), np.inf, size)
            return _larger(best[0], best[1], size, out.index(row, I32))

        best = team.over_rows(k, [out.constant(-1, self.x.dtype), out.index(k, I32)], search)
        chosen = out.named(team.joined(best, _larger)[1], team.rows)
        out.barrier(local=False)
        out.branch([Condition(team.member, "<", team.width)], lambda: self._exchange(k, chosen))
        out.branch([Condition(team.member, "==", team.width)], lambda: self._note(k, chosen))
        out.barrier(local=False)
        pivot = self.top.load(k)
        team.each_row(k + 1, functools.partial(self._eliminate, k, fn.where(pivot == 0, 1, pivot)))

    def _exchange(self, k: Index, chosen: Index) -> None:
        column = self.team.member
        sinking, rising = self.x.load(column, k), self.x.load(column, chosen)
        self.x.store(sinking, column, chosen)
        self.x.store(rising, column, k)
        self.top.store(rising, column)

    def _note(self, k: Index, chosen: Index) -> None:
        sinking, rising = self.order.load(0, k), self.order.load(0, chosen)
        self.order.store(sinking, 0, chosen)
        self.order.store(rising, 0, k)
        self.pivots.store(self.out.index(chosen, I64), 0, k)

    def _eliminate(self, k: Index, pivot: Value, row: Index) -> None:
        factor, first = self.x.load(k, row) / pivot, (k + 1) // _AHEAD

        def batch(number: Index) -> None:
            columns = [(first + number) * _AHEAD + j for j in range(_AHEAD)]
            self.team.subtract(k, row, columns, [self.top.load(j) * factor for j in columns])

        self.out.for_each(self.team.width // _AHEAD - first, batch)
        self.x.store(factor, k, row)


class _Reflections:
    def __init__(self, team: _Team) -> None:
        self.team, self.out = team, team.out
        self.x, self.scales = self.out.results

    def step(self, k: Index) -> None:
        out, team, columns = self.out, self.team, range(self.team.width)

        def add(row: Index, sums: State) -> State:
            own = self.x.load(k, row)
            return [total + own * self.x.load(j, row) for j, total in zip(columns, sums)]

        sums = team.over_rows(k + 1, [out.constant(0, self.x.dtype)] * team.width, add)
        sums = team.joined(sums, lambda *two: [x + y for x, y in zip(two, two[team.width :])])
        below = sums[0]
        for j in columns[1:]:
            below = fn.where(out.test([Condition(k, "==", j)]), sums[j], below)
        out.barrier(local=False)
        head, tops = self.x.load(k, k), [self.x.load(j, k) for j in columns]
        out.barrier(local=False)
        square = head * head + below
        idle = (below == 0) | (square <= array.negligible_square(head.dtype))
        new = fn.where(idle, head, -fn.copysign(fn.sqrt(square), head))
        scale, inverse = fn.where(idle, 0, (new - head) / new), fn.where(idle, 1, 1 / (head - new))
        amounts = [scale * (top + total * inverse) for top, total in zip(tops, sums)]
        self.scales.store(scale, k, 0, when=[Condition(team.member, "==", 0)])

        def reflect(row: Index) -> None:
            is_first = out.test([Condition(row, "==", k)])
            vector = fn.where(is_first, 1, self.x.load(k, row) * inverse)
            team.subtract(k, row, columns, [amount * vector for amount in amounts])
            self.x.store(fn.where(is_first, new, vector), k, row)

        team.each_row(k, reflect)
