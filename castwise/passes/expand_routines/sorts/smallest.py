"""The first few records of each row's order, without sorting the rest.

Each part of a row gives its own first few, and those are a shorter row of the same problem.
"""

from __future__ import annotations

from collections.abc import Callable

from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.sorts import bitonic
from castwise.passes.expand_routines.sorts.rows import (
    Rows,
    Wanted,
    largest,
    on_threads,
    temporary_rows,
)
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting import networks
from castwise.rewriting.networks import Record

_IN_REGISTERS = 16
_FEWER = 8
"""A part has at least this many times more records than it gives."""
_THREAD_PART, _WORK_ITEM_PART = 2**15, 128
_AHEAD = 8
"""A work-item reads so many records before it looks at the first of them."""
_GROUP = 128
_SHORTEST_BLOCK = 512
_LONGEST_ROW = 2**30


def suits(out: Writer, rows: Rows, wanted: Wanted) -> bool:
    if wanted.rank is not None or wanted.number == rows.length:
        return False
    most = max(_IN_REGISTERS, bitonic.capacity(out, rows.words) // _FEWER)
    return out.sizes.at_most(wanted.number, most) and out.sizes.at_most(rows.length, _LONGEST_ROW)


def select(out: Writer, rows: Rows, wanted: Wanted) -> None:
    sizes, room = out.sizes, bitonic.capacity(out, rows.words)
    if sizes.at_most(rows.length, room) and not sizes.is_large(rows.number * rows.length):
        return bitonic.sort(out, rows, wanted)
    if count := sizes.exactly(sizes.most(wanted.number), _IN_REGISTERS):
        return _by_insertion(out, rows, wanted, count)
    block = sizes.magnitude(_FEWER * wanted.number, min(_SHORTEST_BLOCK, room), room, 2)
    while not sizes.at_most(rows.length, min(2 * block, room)):
        rows = _by_blocks(out, rows, sizes.most(wanted.number), block)
    return bitonic.sort(out, rows, wanted)


def _by_blocks(out: Writer, rows: Rows, count: Index, block: int) -> Rows:
    blocks = extents.ceil_div(rows.length, block)
    shorter, write = temporary_rows(out, rows.number, blocks * count, rows.words)

    def read(part: Index, place: Index) -> Record:
        return rows.padded(out, part // blocks, part % blocks * block + place)

    def keep(part: Index, k: Index, record: Record) -> None:
        write(part // blocks, part % blocks * count + k, record)

    bitonic.sort(out, Rows(rows.number * blocks, block, rows.words, read), Wanted(count, keep))
    return shorter


def _by_insertion(out: Writer, rows: Rows, wanted: Wanted, count: int) -> None:
    longest = _THREAD_PART if on_threads(out) else _WORK_ITEM_PART
    if out.sizes.at_most(rows.length, longest):

        def deliver(row: Index, part: Index, k: int, record: Record) -> None:
            out.branch([Condition(k, "<", wanted.number)], lambda: wanted.write(row, k, record))

        return _insert(out, rows, count, 1, deliver)
    parts = extents.ceil_div(rows.length, longest)
    shorter, write = temporary_rows(out, rows.number, parts * count, rows.words)
    _insert(out, rows, count, parts, lambda row, p, k, record: write(row, k * parts + p, record))
    if out.sizes.at_most(shorter.length, bitonic.capacity(out, rows.words)):
        return bitonic.sort(out, shorter, wanted)
    return _by_insertion(out, shorter, wanted, count)


def _insert(
    out: Writer,
    rows: Rows,
    count: int,
    parts: Index,
    keep: Callable[[Index, Index, int, Record], None],
) -> None:
    """A work-item holds the best of its part in order. Most records only meet the last of them.

    A thread's part is a run of the row. On a GPU the parts take turns.
    """
    alone = on_threads(out)

    def body(row: Index, part: Index) -> None:
        arrays = [out.private(dtype, count) for dtype in rows.words]

        def best(k: int) -> Record:
            return [each.load(k) for each in arrays]

        def set_best(k: int, record: Record) -> None:
            for each, word in zip(arrays, record):
                each.store(word, k)

        def offer(record: Record) -> None:
            def insert() -> None:
                rising = record
                for k in reversed(range(count - 1)):
                    rising, displaced = networks.ordered(best(k), rising)
                    set_best(k + 1, displaced)
                set_best(0, rising)

            out.branch_on(networks.precedes(record, best(count - 1)), insert)

        def turn(k: Index) -> None:
            places = (part + (k * _AHEAD + j) * parts for j in range(_AHEAD))
            for record in [rows.padded(out, row, place) for place in places]:
                offer(record)

        for k in range(count):
            set_best(k, largest(out, rows.words))
        if alone:
            first = part * _THREAD_PART
            length = extents.minimum(rows.length - first, _THREAD_PART)
            out.for_each(length, lambda k: offer(rows.read(row, first + k)))
        else:
            out.for_each(extents.ceil_div(rows.length, parts * _AHEAD), turn)
        for k in range(count):
            keep(row, part, k, best(k))

    group = 1 if alone else min(_GROUP, out.target.max_group)
    fields = {"group": group, "strategy": "smallest", "why": "it selects"}
    if rows.abreast:
        out.launch([parts, rows.number], lambda part, row: body(row, part), **fields)
    else:
        out.launch([rows.number, parts], body, **fields)
