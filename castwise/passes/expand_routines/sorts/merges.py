"""A merge sort of long rows by threads, in vectors.

Blocks are sorted by a network, and then each launch merges the runs in pairs. A merge takes whole
vectors in the order of their first records, and carries the largest records along. So a thread can
start anywhere, once a binary search has told it how many vectors of each run come before.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32, U32
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.sorts.bitonic import capacity
from castwise.passes.expand_routines.sorts.rows import Rows, Wanted
from castwise.passes.expand_routines.sorts.threads import Block
from castwise.passes.expand_routines.sorts.vectors import Vectors, lanes_for
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting import networks
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas.integers import ones_up_to
from castwise.rewriting.networks import Record

_MOST_LEVELS = 31
_FIELDS = {"group": 1, "strategy": "merges", "why": "it sorts"}


def sort(out: Writer, rows: Rows, wanted: Wanted) -> None:
    width, size = lanes_for(out, rows.words[0]), capacity(out, rows.words) // 2
    count, blocks = extents.ceil_div(rows.length, width), extents.ceil_div(rows.length, size)
    runs, twins = (
        [out.temporary(dtype, rows.number, count, width) for dtype in rows.words] for _ in range(2)
    )

    def start(row: Index, number: Index) -> None:
        length = extents.minimum(size, rows.length - number * size)
        block = Block(out, rows.words, length)
        block.fill(length, lambda k: rows.read(row, number * size + k))
        block.sort()
        out.for_each(
            extents.ceil_div(length, width),
            lambda k: block.lanes.store(runs, block.vector(k), row, number * size // width + k, 0),
        )

    def level(number: Index) -> None:
        merge = functools.partial(_merge, out, runs, twins, count, size // width, number)
        out.launch([rows.number, blocks], merge, **_FIELDS)
        for twin, run in zip(twins, runs):
            out.emit(kernel.MoveOp, [twin.buffer, run.buffer], ())

    def deliver(row: Index, k: Index) -> None:
        rank = wanted.place(out, rows, row, k)
        wanted.write(row, k, [each.load(row, rank // width, rank % width) for each in runs])

    levels = _halvings(out, blocks)
    out.launch([rows.number, blocks], start, **_FIELDS)
    out.steps(levels, level)
    out.launch([rows.number, wanted.number], deliver, why="it sorts")


def _halvings(out: Writer, count: Index) -> Index:
    """How many bring `count` down to 1. No index expression gives that, so a kernel does."""
    found = out.temporary(I32)

    def body() -> None:
        mask = ones_up_to(out.index(extents.maximum(count - 1, 0), I32).bitcast(U32))
        found.store(fn.bitwise_count(mask).astype(I32))

    out.launch([], body, **_FIELDS)
    return out.read_back(found, _MOST_LEVELS + 1)


def _merge(
    out: Writer,
    sources: Sequence[Held],
    targets: Sequence[Held],
    count: Index,
    piece: int,
    level: Index,
    row: Index,
    number: Index,
) -> None:
    """One `piece` of a level's result. All places and lengths here count vectors."""
    lanes = Vectors(out, sources[0].dtype)
    run, own = out.constant(piece, I32) << out.index(level, I32), out.index(number * piece, I32)
    start = own & -(run + run)
    middle, end = (fn.minimum(start + k * run, out.index(count, I32)) for k in (1, 2))

    def place(at: Value) -> Index:
        return out.named(at, count)

    def head(at: Value) -> Record:
        inside = place(fn.minimum(at, end - 1))
        return [each.load(row, inside, 0) for each in sources]

    def left_is_next(left: Value, right: Value) -> Value:
        return (left < middle) & ((right >= end) | ~networks.precedes(head(right), head(left)))

    # The first vector of the piece is complete once one more than those before it are taken.
    total = own + 1 + middle
    highest = fn.minimum(middle, own + 1)

    def narrow(k: Index, state: list[Value]) -> list[Value]:
        further = fn.minimum(state[0] + (run >> out.index(k, I32)), highest)
        passed = left_is_next(fn.maximum(further - 1, start), total - further)
        return [fn.where(passed, further, state[0])]

    (left,) = out.count(level + piece.bit_length(), [fn.maximum(start, total - end)], narrow)

    def last_taken(following: Value, first: Value) -> Record:
        record = lanes.load(sources, row, place(fn.maximum(following - 1, start)), 0)
        any_taken = out.broadcast(following > first, record[0].shape)
        return [fn.where(any_taken, word, 0) for word in record]

    def advance(k: Index, state: list[Value]) -> list[Value]:
        left, right, *carried = state
        is_left = left_is_next(left, right)
        taken = lanes.load(sources, row, place(fn.where(is_left, left, right)), 0)
        low, high = lanes.merged(carried, taken)
        lanes.store(targets, low, row, number * piece + k, 0)
        return [left + is_left.astype(I32), right + (~is_left).astype(I32), *high]

    _, carried = lanes.merged(last_taken(left, start), last_taken(total - left, middle))
    steps = out.named(fn.minimum(end - own - 1, piece), piece + 1)
    _, _, *carried = out.count(steps, [left, total - left, *carried], advance)
    last = number * piece + steps
    out.branch([Condition(steps, "<", piece)], lambda: lanes.store(targets, carried, row, last, 0))
