"""The launches of an `array.sparse_product`: a work-item or a team sums each row.

A long row must not hold up the others. So the values are also cut into blocks, and an earlier
launch totals each block that lies within one row. Such a row then adds up those totals.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from castwise.dialects import array
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import I32, I64
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.loops import State

_WHY = "it multiplies by a sparse matrix"
_GROUP = 128
_TEAMS = ((96, 32), (24, 8), (5, 4))
"""If the mean row has more values than the first number, so many work-items share a row."""
_TURNS_IN_A_BLOCK = {True: 1024, False: 64}
"""How many values of a block one work-item takes, on a CPU or not."""
_MOST_TURNS = 2**13
"""If a row could have more blocks than this for each work-item, those get blocks in turn."""
_THREAD_ROWS, _THREAD_BLOCKS = 512, 8

_Finish = Callable[[Value], None]
"""Takes a work-item's share of a sum."""
_Share = Callable[[Value, Value, _Finish], None]
"""Sums a work-item's share of what lies between two bounds."""
_Bound = Callable[[Index], Value]
"""Where the range of a sum begins, and that of the one before it ends."""


def expand(out: Writer, op: array.SparseProductOp) -> None:
    op.expect(not op.transposed.data, "is transposed; run legalize-sparse first")
    _Product(out).emit()


class _Product:
    def __init__(self, out: Writer) -> None:
        self.out, (self.result,) = out, out.results
        self.values, self.columns, self.starts, self.dense = out.operands
        (self.count,), (self.rows, *self.across) = self.values.shape, self.result.shape
        self.places = I32 if out.sizes.fits_int32(self.count) else I64
        self.team = 1
        if not out.target.cpu and out.target.max_group >= _GROUP and self.across in ([], [1]):
            fitting = (
                n for mean, n in _TEAMS if out.sizes.exceeds(self.count - mean * self.rows, 0)
            )
            self.team = next(fitting, 1)
        self.block = _TURNS_IN_A_BLOCK[out.target.cpu] * self.team
        self.totals: list[Held] = []
        """Of the blocks, of the blocks of those, and so on."""
        self.member: Index = 0
        self.column: Sequence[Index] = ()

    def emit(self) -> None:
        out, count, most = self.out, self.count, 4 * self.block
        while out.sizes.exceeds(count, most):
            count, most = count // self.block, _MOST_TURNS * self.team
            totals = out.temporary(self.result.dtype, count, *self.across)
            share = functools.partial(self._block, len(self.totals))
            self._launch(totals, self._block_start, share, _THREAD_BLOCKS)
            self.totals.append(totals)
        self._launch(self.result, self._start, self._row, _THREAD_ROWS)

    def _launch(self, sums: Held, bound: _Bound, share: _Share, run: int) -> None:
        """Fills `sums`. On a CPU, a thread takes a `run` of its rows."""
        out, count = self.out, sums.shape[0]

        def alone(first: Value, last: Value, k: Index, *column: Index) -> None:
            self.column = column
            share(first, last, lambda total: sums.store(total, k, *column))

        def in_vectors(k: Index, first: Value) -> State:
            """The last one overlaps the one before it."""
            (length,) = self.across or [1]
            most = min(16, out.target.vector_bytes // sums.dtype.itemsize)
            fitting = (
                n for n in (16, 8, 4, 2) if n <= most and out.sizes.always_exceeds(length, n - 1)
            )
            width, last = next(fitting, 1), bound(k + 1)

            def vector(number: Index) -> None:
                at, axes = extents.minimum(number * width, length - width), len(self.across)
                out.in_lanes(width, lambda lane: alone(first, last, k, *[at + lane] * axes))

            out.for_each(extents.ceil_div(length, width), vector)
            return [last]

        def in_a_run(point: Index) -> None:
            start, length = point * run, extents.minimum(run, count - point * run)
            out.count(length, [bound(start)], lambda k, state: in_vectors(start + k, *state))

        if self.team > 1:
            teams = _GROUP // self.team
            body = functools.partial(self._together, sums, bound, share)
            points = [extents.ceil_div(count, teams), teams, self.team]
            out.launch(points, body, group=_GROUP, strategy="sparse_rows", why=_WHY)
        elif out.target.cpu:
            fields = {"group": 1, "strategy": "sparse_rows", "why": _WHY}
            out.launch([extents.ceil_div(count, run)], in_a_run, **fields)
        else:
            out.launch(sums.shape, lambda k, *j: alone(bound(k), bound(k + 1), k, *j), why=_WHY)

    def _together(self, sums: Held, bound: _Bound, share: _Share, *point: Index) -> None:
        out, (group, team, self.member) = self.out, point
        self.column, k = [0] * len(self.across), group * (_GROUP // self.team) + team
        shares, exists = out.local(sums.dtype, _GROUP), Condition(k, "<", sums.shape[0])

        def join() -> None:
            parts = [shares.load(team * self.team + member) for member in range(self.team)]
            while parts[1:]:
                parts = [left + right for left, right in zip(parts[::2], parts[1::2])]
            sums.store(parts[0], k, *self.column)

        def keep(own: Value) -> None:
            shares.store(own, team * self.team + self.member)

        out.branch([exists], lambda: share(bound(k), bound(k + 1), keep))
        out.barrier()
        out.branch([exists, Condition(self.member, "==", 0)], join)

    def _start(self, row: Index) -> Value:
        start = self.starts.load(row)
        wide = start.astype(I64) if self.places == I64 else start
        return fn.minimum(fn.maximum(wide, 0), self.out.index(self.count, wide.dtype)).astype(
            self.places
        )

    def _add(self, level: int, first: Value, last: Value, total: Value) -> Value:
        """Adds this work-item's share of the terms, or of the totals of that level, in a range."""
        out, length = self.out, (self.totals[level - 1] if level else self.values).shape[0]

        def advance(turn: Index, state: State) -> State:
            k = start + turn * self.team + self.member
            if level:
                return [state[0] + self.totals[level - 1].load(k, *self.column)]
            column, inner = self.columns.load(k), self.dense.shape[0]
            column = column if out.sizes.fits_int32(inner) else column.astype(I64)
            unsigned = dtypes.unsigned(column.dtype)
            last_row = out.index(inner - 1, column.dtype).bitcast(unsigned)
            row = out.named(
                fn.minimum(column.bitcast(unsigned), last_row).bitcast(column.dtype), inner
            )
            return [state[0] + self.values.load(k) * self.dense.load(row, *self.column)]

        with out.assuming():
            start = out.named(first, length + 1)
            own = last - first
            if self.team > 1:
                own = (own + out.index(self.team - 1 - self.member, self.places)) >> _log2(
                    self.team
                )
            turns = out.named(fn.maximum(own, 0), length + 1)
            return out.count(turns, [total], advance)[0]

    def _zero(self) -> Value:
        return self.out.constant(0, self.result.dtype)

    def _block_start(self, block: Index) -> Value:
        return self.out.index(block * self.block, self.places)

    def _block(self, level: int, first: Value, last: Value, finish: _Finish) -> None:
        if level == 0:
            last = fn.where(self._next_start(first) >= last, last, first)
        finish(self._add(level, first, last, self._zero()))

    def _next_start(self, place: Value) -> Value:
        """The first of `starts` beyond `place`, or else the last, by bisection."""
        out, rows = self.out, self.rows
        dtype = I32 if out.sizes.fits_int32(rows) else I64

        def halve(_: Index, state: State) -> State:
            low, high = state
            middle = (low + high) >> 1
            beyond = self._start(out.named(middle, rows + 1)) > place
            return [
                fn.where(beyond, low, fn.minimum(middle + 1, high)),
                fn.where(beyond, middle, high),
            ]

        steps = next(
            bits
            for bits in (12, 18, 24, 30, 62)
            if bits == 62 or out.sizes.at_most(rows, 2**bits - 1)
        )
        _, found = out.count(steps, [out.constant(0, dtype), out.index(rows, dtype)], halve)
        return self._start(out.named(found, rows + 1))

    def _row(self, first: Value, last: Value, finish: _Finish) -> None:
        def short() -> None:
            finish(self._add(0, first, last, self._zero()))

        if not self.totals:
            return short()
        return self.out.branch_on(
            last - first < self.block, short, lambda: finish(self._long(first, last))
        )

    def _long(self, first: Value, last: Value) -> Value:
        """At each level: what lies before the first whole block, and after the last."""
        total, shift = self._zero(), _log2(self.block)
        for level in range(len(self.totals)):
            low, high = (first + (self.block - 1)) >> shift, last >> shift
            head = fn.minimum(low << shift, last)
            total = self._add(level, first, head, total)
            total = self._add(level, fn.maximum(high << shift, head), last, total)
            first, last = fn.minimum(low, high), high
        return self._add(len(self.totals), first, last, total)


def _log2(power: int) -> int:
    return power.bit_length() - 1
