"""A bitonic sort by a thread, which is each worker in turn. Its slots hold vectors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from castwise.ir import extents
from castwise.ir.dtypes import I32, U32, DType
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.sorts import vectors
from castwise.passes.expand_routines.sorts.bitonic import (
    FIELDS,
    Phases,
    capacity,
)
from castwise.passes.expand_routines.sorts.rows import Rows, Wanted, largest
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting import networks
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas.integers import ones_up_to
from castwise.rewriting.networks import Record


def sort(out: Writer, rows: Rows, wanted: Wanted) -> None:
    width = vectors.lanes_for(out, rows.words[0])
    longest = capacity(out, rows.words) // width if rows.abreast else 8 * width
    many = out.sizes.is_large(rows.number * rows.length)
    many = many and out.sizes.always_exceeds(rows.number, width - 1)
    if many and out.sizes.at_most(rows.length, longest):
        body = functools.partial(_abreast, out, rows, wanted)
        return out.launch([extents.ceil_div(rows.number, width)], body, group=1, **FIELDS)

    def lengthwise(row: Index) -> None:
        block = Block(out, rows.words, rows.length)
        block.fill(rows.length, functools.partial(rows.read, row))
        block.sort()
        if wanted.rank is None:
            return block.deliver(wanted.number, functools.partial(wanted.write, row))
        return out.for_each(
            wanted.number,
            lambda k: wanted.write(row, k, block.record(wanted.place(out, rows, row, k))),
        )

    return out.launch([rows.number], lengthwise, group=1, **FIELDS)


class _Slots:
    """The first power of two slots that is enough, which the kernel works out."""

    def __init__(self, out: Writer, words: Sequence[DType], needed: Index) -> None:
        self.out, self.lanes = out, vectors.Vectors(out, words[0])
        held, self.most = (
            vectors.registers_for(out, words),
            capacity(out, words) // self.lanes.width,
        )
        mask = ones_up_to(out.index(needed - 1, I32).bitcast(U32) | (held - 1))
        self.height = out.named(mask.bitcast(I32), self.most) + 1
        self.levels = out.named(fn.bitwise_count(mask).astype(I32), self.most.bit_length())
        room = self.most + self.most // held
        self.arrays = [out.local(dtype, room, self.lanes.width) for dtype in words]

        def workers(work: Callable[[Value], None]) -> None:
            out.for_each(self.height // held, lambda k: work(out.index(k, I32)))

        self.phases = Phases(out, held, self.most, self.load, self.store, workers)

    def load(self, place: Index) -> Record:
        return self.lanes.load(self.arrays, place, 0)

    def store(self, record: Record, place: Index) -> None:
        self.lanes.store(self.arrays, record, place, 0)

    def load_lane(self, place: Index, lane: Index) -> Record:
        return [each.load(place, lane) for each in self.arrays]

    def store_lane(self, record: Record, place: Index, lane: Index) -> None:
        for each, word in zip(self.arrays, record, strict=True):
            each.store(word, place, lane)

    def place(self, slot: Index) -> Index:
        return self.phases.place(self.out.index(slot, I32))

    def fill(self, count: Index, read: Callable[[Index, Index], Record]) -> None:
        """The first slots, from a slot's and a lane's number; and the others with the largest."""
        out, words = self.out, [each.dtype for each in self.arrays]
        filling = largest(out, words, (self.lanes.width,))

        def fill(slot: Index) -> None:
            self.store(self.lanes.made(lambda lane: read(slot, lane)), self.place(slot))

        out.for_each(count, fill)
        out.for_each(self.height - count, lambda k: self.store(filling, self.place(count + k)))


def _abreast(out: Writer, rows: Rows, wanted: Wanted, block: Index) -> None:
    """Each lane has a row. The last vector of rows overlaps the one before it."""
    slots = _Slots(out, rows.words, rows.length)
    width = slots.lanes.width
    first = extents.minimum(block * width, rows.number - width)
    slots.fill(rows.length, lambda slot, lane: rows.read(first + lane, slot))
    slots.phases.sort(slots.levels)

    def whole(k: Index) -> None:
        record = slots.load(slots.place(k))
        slots.lanes.each(record, lambda lane, own: wanted.write(first + lane, k, own))

    def picked(k: Index, lane: Index) -> None:
        place = slots.place(wanted.place(out, rows, first + lane, k))
        wanted.write(first + lane, k, slots.load_lane(place, lane))

    if wanted.rank is None:
        out.for_each(wanted.number, whole)
    else:
        out.for_each(wanted.number, lambda k: out.for_each(width, lambda lane: picked(k, lane)))


class Block:
    """Records that one thread sorts together.

    Meanwhile a lane's number is the high part of a rank, so that few stages cross the lanes.
    """

    def __init__(self, out: Writer, words: Sequence[DType], length: Index) -> None:
        self.out, self.width = out, vectors.lanes_for(out, words[0])
        needed = extents.maximum(extents.ceil_div(length, self.width), self.width)
        self.slots = _Slots(out, words, needed)
        self.lanes = self.slots.lanes

    def fill(self, length: Index, read: Callable[[Index], Record]) -> None:
        slots, width, whole = self.slots, self.width, length // self.width
        slots.fill(whole, lambda slot, lane: read(slot * width + lane))
        last = slots.place(whole)
        self.out.for_each(
            length % width, lambda k: slots.store_lane(read(whole * width + k), last, k)
        )

    def sort(self) -> None:
        out, slots, phases = self.out, self.slots, self.slots.phases
        within, across = slots.levels - phases.stages, self.width.bit_length() - 1

        def merge(level: Index) -> None:
            is_within = [Condition(level, "<", within)]
            out.branch(is_within, lambda: phases.phase(level + 1, mirrored=True))
            for k in range(across):
                crossing = functools.partial(self._cross, 2 << k)
                out.branch([Condition(level, "==", within + k)], crossing)
            bits = fn.where(
                out.test(is_within), *(out.index(n, I32) for n in (level + 1, slots.levels))
            )
            phases.finish_level(out.named(bits, slots.most.bit_length()))

        phases.sort_runs()
        out.for_each(within + across, merge)
        out.for_each(slots.height // self.width, self._transpose)

    def _cross(self, span: int) -> None:
        """The first stages of the level that merges each `span` lanes."""
        slots, lanes = self.slots, self.lanes

        def work(slot: Index) -> None:
            places = slots.place(slot), slots.place(slots.height - 1 - slot)
            own, mirrored = slots.load(places[0]), lanes.swapped(slots.load(places[1]), span - 1)
            low, high = networks.ordered(own, mirrored)
            own = lanes.by_bit(span // 2, low, high)
            other = lanes.swapped(lanes.by_bit(span // 2, high, low), span - 1)
            for record, place in zip((own, other), places):
                slots.store(lanes.cleaned(record, span // 2), place)

        self.out.for_each(slots.height // 2, work)

    def _transpose(self, square: Index) -> None:
        """Afterwards a slot holds neighbours in the order."""
        places = [self.slots.place(square * self.width + k) for k in range(self.width)]
        for record, place in zip(self.lanes.transposed([*map(self.slots.load, places)]), places):
            self.slots.store(record, place)

    def _place(self, rank: Index) -> Index:
        out, slots = self.out, self.slots
        number = out.index(rank, I32)
        square = number & out.index(slots.height - self.width, I32)
        return slots.phases.place(square + (number >> out.index(slots.levels, I32)))

    def vector(self, number: Index) -> Record:
        """Of the sorted records."""
        return self.slots.load(self._place(number * self.width))

    def record(self, rank: Index) -> Record:
        return self.slots.load_lane(self._place(rank), rank % self.width)

    def replace(self, rank: Index, record: Record) -> None:
        self.slots.store_lane(record, self._place(rank), rank % self.width)

    def deliver(self, count: Index, write: Callable[[Index, Record], None]) -> None:
        """The first of the sorted records, each with its rank."""
        out, width, rest = self.out, self.width, count // self.width * self.width

        def whole(k: Index) -> None:
            self.lanes.each(self.vector(k), lambda lane, own: write(k * width + lane, own))

        out.for_each(count // width, whole)
        out.for_each(count - rest, lambda k: write(rest + k, self.record(rest + k)))
