"""The first few records of each row's order, without sorting the rest.

Each part of a row gives its own first few, and those are a shorter row of the same problem. Most
records only meet the last of the best so far.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

from castwise.ir import extents
from castwise.ir.dtypes import BOOL, I32
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.sorts import groups, threads
from castwise.passes.expand_routines.sorts.bitonic import capacity
from castwise.passes.expand_routines.sorts.rows import (
    Rows,
    Wanted,
    largest,
    on_threads,
    temporary_rows,
)
from castwise.passes.expand_routines.sorts.vectors import Vectors
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting import networks
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.networks import Record

_IN_REGISTERS = 16
_FEWER = 4
"""A block has at least this many times more records than it gives."""
_SHORTEST_BLOCK = 256
_THREAD_PART, _WORK_ITEM_PART = 2**17, 128
_BATCH = 16
"""A thread passes over so many records at once if none of them counts."""
_AHEAD = 8
"""A work-item reads so many records before it looks at the first of them."""
_GROUP = 128
_LONGEST_ROW = 2**30
_FIELDS = {"strategy": "smallest", "why": "it selects"}

Keep: TypeAlias = Callable[[Index, Record], None]
"""Takes a rank within a part, and its record."""


def suits(out: Writer, rows: Rows, wanted: Wanted) -> bool:
    sizes, room = out.sizes, capacity(out, rows.words)
    if wanted.rank is not None or wanted.number == rows.length:
        return False
    if sizes.at_most(rows.length, room) and not sizes.is_large(rows.number * rows.length):
        return False
    few = sizes.at_most(wanted.number, _IN_REGISTERS)
    if not few and sizes.at_most(rows.length, min(room, 2 * _block_for(out, rows, wanted))):
        return False
    return sizes.at_most(wanted.number, room // _FEWER) and sizes.at_most(rows.length, _LONGEST_ROW)


def _block_for(out: Writer, rows: Rows, wanted: Wanted) -> int:
    room = capacity(out, rows.words)
    return out.sizes.magnitude(_FEWER * wanted.number, min(_SHORTEST_BLOCK, room), room, 2)


def select(out: Writer, rows: Rows, wanted: Wanted) -> None:
    """For a problem that it `suits`."""
    sizes, alone, most = out.sizes, on_threads(out), out.sizes.most(wanted.number)
    few = sizes.exactly(most, _IN_REGISTERS)
    block = 0 if few else _block_for(out, rows, wanted)
    part = _THREAD_PART if alone else block or _WORK_ITEM_PART
    is_last = sizes.at_most(rows.length, part)
    parts = 1 if is_last else extents.ceil_div(rows.length, part)
    shorter, write = (None, wanted.write)
    if not is_last:
        shorter, write = temporary_rows(out, rows.number, parts * most, rows.words)

    def keep(row: Index, number: Index, k: Index, record: Record) -> None:
        needed = [Condition(k, "<", wanted.number)] if is_last and most != wanted.number else []
        out.branch(needed, lambda: write(row, number * most + k, record))

    def body(row: Index, number: Index) -> None:
        kept, first = functools.partial(keep, row, number), number * part
        if not alone:
            return _insert_in_turns(out, rows, few or 0, row, number, parts, kept)
        run = _Run(out, rows, row, first, extents.minimum(rows.length - first, part))
        return run.insert(few, kept) if few else run.sieve(most, block, kept)

    if alone or few:
        group = 1 if alone else min(_GROUP, out.target.max_group)
        if rows.abreast:
            out.launch([parts, rows.number], lambda k, row: body(row, k), group=group, **_FIELDS)
        else:
            out.launch([rows.number, parts], body, group=group, **_FIELDS)
    else:
        _by_blocks(out, rows, block, parts, most, keep)
    if shorter is not None and sizes.at_most(shorter.length, capacity(out, rows.words)):
        (threads if alone else groups).sort(out, shorter, wanted)
    elif shorter is not None:
        select(out, shorter, wanted)


def _by_blocks(
    out: Writer, rows: Rows, block: int, parts: Index, count: Index, keep: Callable[..., None]
) -> None:
    """On a GPU, each part is sorted."""

    def read(part: Index, place: Index) -> Record:
        return rows.padded(out, part // parts, part % parts * block + place)

    wanted = Wanted(count, lambda part, k, record: keep(part // parts, part % parts, k, record))
    groups.sort(out, Rows(rows.number * parts, block, rows.words, read), wanted)


class _Best:
    """A few records in registers, in order."""

    def __init__(self, out: Writer, rows: Rows, count: int) -> None:
        self.out, self.count = out, count
        self.arrays = [out.private(dtype, count) for dtype in rows.words]
        for k in range(count):
            self[k] = largest(out, rows.words)

    def __getitem__(self, k: int) -> Record:
        return [each.load(k % self.count) for each in self.arrays]

    def __setitem__(self, k: int, record: Record) -> None:
        for each, word in zip(self.arrays, record):
            each.store(word, k)

    def offer(self, record: Record) -> None:
        def insert() -> None:
            rising = record
            for k in reversed(range(self.count - 1)):
                rising, self[k + 1] = networks.ordered(self[k], rising)
            self[0] = rising

        self.out.branch_on(networks.precedes(record, self[-1]), insert)

    def deliver(self, keep: Keep) -> None:
        for k in range(self.count):
            keep(k, self[k])


def _insert_in_turns(
    out: Writer, rows: Rows, count: int, row: Index, part: Index, parts: Index, keep: Keep
) -> None:
    """The parts take turns along the row, so that neighbouring work-items read neighbours."""
    best = _Best(out, rows, count)

    def turn(k: Index) -> None:
        places = (part + (k * _AHEAD + j) * parts for j in range(_AHEAD))
        for record in [rows.padded(out, row, place) for place in places]:
            best.offer(record)

    out.for_each(extents.ceil_div(rows.length, parts * _AHEAD), turn)
    best.deliver(keep)


class _Run:
    """A thread's part of a row."""

    def __init__(self, out: Writer, rows: Rows, row: Index, first: Index, length: Index) -> None:
        self.out, self.rows, self.length = out, rows, length
        self.read: Callable[[Index], Record] = lambda k: rows.read(row, first + k)
        self.lanes = Vectors(out, rows.words[0])

    def _visit(self, batch: Index, limit: Value, offer: Callable[[Record], None]) -> None:
        """Offers the records of a batch, unless all their first words exceed `limit`."""
        out, first = self.out, batch * _BATCH

        def words(start: Index) -> Value:
            return self.lanes.made(lambda lane: self.read(start + lane)[:1])[0]

        def look() -> None:
            found = [words(first + k) for k in range(0, _BATCH, self.lanes.width)]
            counts.store(self.lanes.least(found) <= limit, 0)

        counts = out.private(BOOL, 1)
        counts.store(out.constant(True, BOOL), 0)
        out.branch([Condition(first + _BATCH - 1, "<", self.length)], look)
        length = extents.minimum(_BATCH, self.length - first)
        out.branch_on(
            counts.load(0), lambda: out.for_each(length, lambda k: offer(self.read(first + k)))
        )

    def insert(self, count: int, keep: Keep) -> None:
        best = _Best(self.out, self.rows, count)
        batches = extents.ceil_div(self.length, _BATCH)
        self.out.for_each(batches, lambda k: self._visit(k, best[-1][0], best.offer))
        best.deliver(keep)

    def sieve(self, count: Index, size: int, keep: Keep) -> None:
        """Records that may count join the best in a block, which is sorted when it is full."""
        out, words = self.out, self.rows.words
        block, batches = threads.Block(out, words, size), extents.ceil_div(self.length, _BATCH)
        used, limit = out.private(I32, 1), out.private(words[0], 1)
        block.fill(0, self.read)
        used.store(out.constant(0, I32), 0)
        limit.store(largest(out, words)[0], 0)

        def offer(record: Record) -> None:
            def append() -> None:
                block.replace(out.named(rank := used.load(0), size), record)
                used.store(rank + 1, 0)

            out.branch_on(record[0] <= limit.load(0), append)

        def settle() -> None:
            """The records past the used ranks have lost once, and lose again, as ties do."""
            block.sort()
            used.store(out.index(count, I32), 0)
            limit.store(fn.maximum(block.record(count - 1)[0], 1) - 1, 0)

        def turn(k: Index) -> None:
            self._visit(k, limit.load(0), offer)
            is_last = out.test([Condition(k + 1, "==", batches)])
            out.branch_on((used.load(0) > size - _BATCH) | is_last, settle)

        out.for_each(batches, turn)
        block.deliver(count, keep)
