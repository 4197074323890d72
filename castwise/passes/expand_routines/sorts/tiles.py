"""How a thread or a group counts a tile's digits, and moves its records, in a radix sort."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32, U32, U64
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.sorts.rows import Problem, largest
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting.builder import Value, fn

_THREAD_TILE = 2**16
_THREAD_BITS = 11
_MOST_ITEMS = 15
"""For each work-item. It is odd, so that the runs of neighbours start in different banks."""
_FIELDS = {"strategy": "radix", "why": "it sorts"}


class Pass(NamedTuple):
    shift: Index
    """The lowest bit of its digit."""
    sources: Sequence[Held]
    """The keys, and then their positions if those are wanted."""
    targets: Sequence[Held]
    counts: Held
    ends: Held
    """The sums of the counts up to each tile, with its own."""

    def digit(self, key: Value, bits: int) -> Value:
        key = key if key.dtype == U64 else key.astype(U32)
        shift = key.builder.index(self.shift, I32).astype(key.dtype)
        return ((key >> shift).astype(U32) & (1 << bits) - 1).bitcast(I32)


def group_bits(out: Writer) -> int:
    """Of a digit on a GPU. A group has a work-item for each value of it."""
    roomy = (bits for bits in (8, 6) if out.target.local_bytes >= 96 << bits)
    return next((bits for bits in roomy if 1 << bits <= out.target.max_group), 4)


class ThreadTiles:
    def __init__(self, out: Writer, problem: Problem) -> None:
        self.out, self.rows, self.length = out, problem.rows, problem.length
        self.tile, self.bits = _THREAD_TILE, _THREAD_BITS
        if isinstance(total := problem.bits, int):  # as few passes, with fewer places to write to
            self.bits = max(1, -(-total // max(1, -(-total // _THREAD_BITS))))
        self.tiles, self.digits = extents.ceil_div(self.length, self.tile), 1 << self.bits

    def _walk(self, step: Pass, row: Index, tile: Index, cursors: Held, *, moves: bool) -> None:
        """Advances the cursor of each record's digit."""
        out, first = self.out, tile * self.tile

        def visit(k: Index) -> None:
            record = [source.load(row, first + k) for source in step.sources]
            digit = out.named(step.digit(record[0], self.bits), self.digits)
            cursor = cursors.load(digit)
            cursors.store(cursor + 1, digit)
            place = out.named(cursor, self.length) if moves else 0
            for target, word in zip(step.targets if moves else (), record):
                target.store(word, row, place)

        out.for_each(extents.minimum(self.tile, self.length - first), visit)

    def count(self, step: Pass) -> None:
        out = self.out

        def body(row: Index, tile: Index) -> None:
            own = out.local(I32, self.digits)
            out.for_each(self.digits, lambda digit: own.store(out.constant(0, I32), digit))
            self._walk(step, row, tile, own, moves=False)
            out.for_each(self.digits, lambda d: step.counts.store(own.load(d), row, tile, d))

        out.launch([self.rows, self.tiles], body, group=1, **_FIELDS)

    def move(self, step: Pass) -> None:
        out = self.out

        def body(row: Index, tile: Index) -> None:
            cursors = out.local(I32, self.digits)

            def start(digit: Index, state: list[Value]) -> list[Value]:
                earlier = step.ends.load(row, tile, digit) - step.counts.load(row, tile, digit)
                cursors.store(state[0] + earlier, digit)
                return [state[0] + step.ends.load(row, self.tiles - 1, digit)]

            out.count(self.digits, [out.constant(0, I32)], start)
            self._walk(step, row, tile, cursors, moves=True)

        out.launch([self.rows, self.tiles], body, group=1, **_FIELDS)


class _GroupScan:
    """Sums a number over the work-items of a group. A barrier must lie between two uses."""

    def __init__(self, out: Writer, bits: int, member: Index) -> None:
        self.out, self.member, self.group = out, member, 1 << bits
        self.shuffles = bool(out.target.warp) and self.group % out.target.warp == 0
        self.team = out.target.warp if self.shuffles else 1 << bits // 2
        self.values = None if self.shuffles else out.local(U32, self.group)
        self.totals = out.local(U32, self.group // self.team)

    def _along(self, array: Held, first: Index, count: int, own: Index) -> list[Value]:
        out = self.out

        def advance(k: Index, state: list[Value]) -> list[Value]:
            value = array.load(first + k)
            earlier = fn.where(out.test([Condition(k, "<", own)]), value, 0)
            return [state[0] + earlier, state[1] + value]

        return out.count(count, [out.constant(0, U32)] * 2, advance, unroll=count)

    def __call__(self, value: Value) -> tuple[Value, Value]:
        """The sum of those before this one, and of all."""
        out, member, lane = self.out, self.member, self.member % self.team
        before, total = value.like(0), value
        if self.values is None:
            for mask in (1 << bit for bit in range(self.team.bit_length() - 1)):
                other = out.one(kernel.ExchangeOp, [total], total.type, mask=mask)
                before = before + fn.where((out.index(member, I32) & mask) != 0, other, 0)
                total = total + other
        else:
            self.values.store(value, member)
            out.barrier()
            before, total = self._along(self.values, member - lane, self.team, lane)
        self.totals.store(total, member // self.team, when=[Condition(lane, "==", 0)])
        out.barrier()
        earlier, total = self._along(self.totals, 0, self.group // self.team, member // self.team)
        return before + earlier, total


class GroupTiles:
    """A group sorts its tile by the digit in local memory, so that it writes runs of neighbours.

    It does so by half a digit at a time, for which each work-item has counters of its own.
    """

    def __init__(self, out: Writer, problem: Problem) -> None:
        self.out, self.rows, self.length = out, problem.rows, problem.length
        self.bits = group_bits(out)
        self.group, self.half = 1 << self.bits, self.bits // 2
        self.words = [U64 if problem.dtype == U64 else U32, *[I32] * problem.positions]
        self.pairs = 1 << self.half - 1
        """A word holds two counters. A work-item has this many, and one more that stays 0."""
        room = out.target.local_bytes // self.group - 4 * (self.pairs + 6)
        fitting = room // sum(dtype.itemsize for dtype in self.words)
        self.items = min(_MOST_ITEMS, fitting - 1 | 1)
        self.tile = self.group * self.items
        self.tiles = extents.ceil_div(self.length, self.tile)

    def _read(self, column: Held, row: Index, place: Index) -> Value:
        return column.load(row, extents.minimum(place, self.length - 1))

    def _launch(self, body: Callable[[Index, Index, Index], None]) -> None:
        self.out.launch([self.rows, self.tiles, self.group], body, group=self.group, **_FIELDS)

    def count(self, step: Pass) -> None:
        out = self.out

        def body(row: Index, tile: Index, member: Index) -> None:
            own = out.local(I32, self.group)
            own.store(out.constant(0, I32), member)
            out.barrier()
            places = [tile * self.tile + k * self.group + member for k in range(self.items)]
            for place, key in [(at, self._read(step.sources[0], row, at)) for at in places]:
                digit = out.named(step.digit(key, self.bits), self.group)
                inside = [Condition(place, "<", self.length)]
                own.store(out.constant(1, I32), digit, atomic="add", when=inside)
            out.barrier()
            step.counts.store(own.load(member), row, tile, member)

        self._launch(body)

    def move(self, step: Pass) -> None:
        out = self.out

        def body(row: Index, tile: Index, member: Index) -> None:
            arrays = [out.local(dtype, self.tile) for dtype in self.words]
            counters = out.local(U32, (self.pairs + 1) * self.group)
            shifts, scan = out.local(I32, self.group), _GroupScan(out, self.bits, member)
            slots, first = [k * self.group + member for k in range(self.items)], tile * self.tile
            own, end = step.counts.load(row, tile, member), step.ends.load(row, tile, member)
            total = step.ends.load(row, self.tiles - 1, member)
            for slot in slots:
                key, *position = (self._read(each, row, first + slot) for each in step.sources)
                inside = out.test([Condition(first + slot, "<", self.length)])
                key = fn.where(inside, key.astype(self.words[0]), *largest(out, self.words[:1]))
                for each, word in zip(arrays, [key, *position]):
                    each.store(word, slot)
            # The first record with a digit goes after all lower digits and all earlier tiles.
            lower, _ = scan((total - own).bitcast(U32))
            shifts.store(lower.bitcast(I32) + end - own, member)
            out.for_each(2, lambda half: self._split(step, half, arrays, counters, scan))

            def deliver(k: Index, state: list[Value]) -> list[Value]:
                slot = k * self.group + member
                record = [each.load(slot) for each in arrays]
                digit = out.named(step.digit(record[0], self.bits), self.group)
                place = out.named(shifts.load(digit) + out.index(slot, I32), self.length)
                inside = [Condition(first + slot, "<", self.length)]
                for target, word in zip(step.targets, record):
                    target.store(word.astype(target.dtype), row, place, when=inside)
                return state

            out.count(self.items, [], deliver, unroll=self.items)

        self._launch(body)

    def _split(
        self, step: Pass, half: Index, arrays: Sequence[Held], counters: Held, scan: _GroupScan
    ) -> None:
        """Sorts the tile by one half of the digit. Each work-item takes a run of it."""
        out, member, own = self.out, scan.member, self.pairs + 1
        records = [
            [each.load(member * self.items + k) for each in arrays] for k in range(self.items)
        ]
        for k in range(own):
            counters.store(out.constant(0, U32), k * self.group + member)
        found = []
        for record in records:
            part = step.digit(record[0], self.bits) >> out.index(half * self.half, I32)
            word = out.named(part & self.pairs - 1, self.pairs) * self.group + member
            shift = ((part & self.pairs) << 5 - self.half).bitcast(U32)  # 0 or 16
            count = counters.load(word)
            counters.store(count + (count.like(1) << shift), word)
            found.append((word, shift, count))
        out.barrier()
        counts = [counters.load(member * own + k) for k in range(own)]
        running, total = scan(sum(counts[1:], counts[0]))
        running = running + (total << 16)  # the high counters come after all the low ones
        for k, count in enumerate(counts):
            counters.store(running, member * own + k)
            running = running + count
        out.barrier()
        for record, (word, shift, count) in zip(records, found):
            slot = ((counters.load(word) + count) >> shift) & 0xFFFF
            place = out.named(slot.bitcast(I32), self.tile)
            for each, value in zip(arrays, record):
                each.store(value, place)
        out.barrier()
