"""Bitonic sorts of rows that fit in local memory.

Records lie in numbered slots. In a phase, a worker loads 8 or 16 evenly spaced slots to registers,
and does 3 or 4 stages of the network there. On a GPU a slot holds one record and the workers are a
group's work-items. A thread is each worker in turn, and its slots hold vectors: of as many rows, or
of as many parts of one row, which the last levels merge across the lanes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from castwise.ir import extents
from castwise.ir.dtypes import I32, U32, DType
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.sorts import vectors
from castwise.passes.expand_routines.sorts.rows import Rows, Wanted, largest, on_threads
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting import networks
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.networks import Record

_THREAD_BYTES = 2**17
_GROUP = 256
_USUAL_HEIGHT = 256
"""A small sort on a GPU takes this many slots for a row, or else all, so that it has two builds."""
_FIELDS = {"strategy": "bitonic", "why": "it sorts"}


def _floor_power(number: int) -> int:
    return 1 << number.bit_length() - 1


def _held_by_work_item(words: Sequence[DType]) -> int:
    return 16 if len(words) == 1 else 8


def capacity(out: Writer, words: Sequence[DType]) -> int:
    """The longest row. There is a spare slot after each 8 or 16."""
    size = sum(dtype.itemsize for dtype in words)
    room = _floor_power(out.target.local_bytes * 8 // 9 // size)
    if on_threads(out):
        return min(room, _THREAD_BYTES // size)
    return min(room, _floor_power(min(_GROUP, out.target.max_group)) * _held_by_work_item(words))


def sort(out: Writer, rows: Rows, wanted: Wanted) -> None:
    if not on_threads(out):
        return _InGroups(out, rows, wanted).emit()
    width = vectors.lanes_for(out, rows.words[0])
    longest = capacity(out, rows.words) // width if rows.abreast else 8 * width
    many = out.sizes.is_large(rows.number * rows.length)
    many = many and out.sizes.always_exceeds(rows.number, width - 1)
    abreast = many and out.sizes.at_most(rows.length, longest)
    return (_Abreast if abreast else _Lengthwise)(out, rows, wanted).emit()


@dataclass(frozen=True)
class _Phases:
    out: Writer
    held: int
    """How many slots a worker takes."""
    slots: int
    load: Callable[[Index], Record]
    store: Callable[[Record, Index], None]
    """Both take a slot's place in memory."""
    workers: Callable[[Callable[[Value], None]], None]
    """Runs a phase for each worker's number."""

    @property
    def stages(self) -> int:
        return self.held.bit_length() - 1

    def place(self, slot: Value) -> Index:
        """With the spare slots, no power of two is a stride that meets one bank or cache set."""
        return self.out.named(slot + (slot >> self.stages), self.slots + self.slots // self.held)

    def _apply(self, places: Sequence[Index], network: Callable[..., list[Record]]) -> None:
        for record, place in zip(network([self.load(at) for at in places]), places):
            self.store(record, place)

    def sort_runs(self) -> None:
        def work(worker: Value) -> None:
            first = self.place(worker << self.stages)
            self._apply([first + k for k in range(self.held)], networks.in_order)

        self.workers(work)

    def phase(self, bit: Index, *, mirrored: bool = False) -> None:
        """The stages that compare slots which differ in `bit`, or in one of the next few above."""
        stride = self.out.constant(1, I32) << self.out.index(bit, I32)

        def work(worker: Value) -> None:
            offset = worker & (stride - 1)
            first = (worker - offset) << self.stages
            halves = first + offset, first + (stride - 1 - offset if mirrored else offset)
            slots = [halves[2 * k // self.held] + stride * k for k in range(self.held)]
            network = functools.partial(networks.bitonic_stages, mirrored=mirrored)
            self._apply([*map(self.place, slots)], network)

        self.workers(work)

    def finish_level(self, bits: Index) -> None:
        """The stages for the lowest `bits`. The last phase may repeat some, which moves nothing."""
        self.out.for_each(
            extents.ceil_div(bits, self.stages),
            lambda k: self.phase(extents.maximum(bits - (k + 1) * self.stages, 0)),
        )

    def sort(self, levels: Index) -> None:
        """Each run of `2 ** levels` slots."""

        def merge(level: Index) -> None:
            self.phase(level + 1, mirrored=True)
            self.finish_level(level + 1)

        self.sort_runs()
        self.out.for_each(levels - self.stages, merge)


class _InGroups:
    """A group sorts as many whole rows as its slots hold."""

    def __init__(self, out: Writer, rows: Rows, wanted: Wanted) -> None:
        self.out, self.rows, self.wanted = out, rows, wanted
        self.held, self.slots = _held_by_work_item(rows.words), capacity(out, rows.words)
        if out.sizes.is_large(rows.number * rows.length):
            heights = [self.held << k for k in range((self.slots // self.held).bit_length())]
        else:
            heights = [min(_USUAL_HEIGHT, self.slots), self.slots]
        self.height = next(h for h in heights if out.sizes.at_most(rows.length, h))
        self.group, self.together = self.slots // self.held, self.slots // self.height

    def emit(self) -> None:
        groups = extents.ceil_div(self.rows.number, self.together)
        self.out.launch([groups, self.group], self._body, group=self.group, **_FIELDS)

    def _split(self, number: Index, length: Index) -> tuple[Index, Index]:
        """A row of the group and a place in it. Neighbouring numbers are neighbours in memory."""
        if self.rows.abreast or self.together == 1:
            return number % self.together, number // self.together
        return number // length, number % length

    def _body(self, number: Index, member: Index) -> None:
        out, rows, wanted, first = self.out, self.rows, self.wanted, number * self.together
        arrays = [out.local(dtype, self.slots + self.slots // self.held) for dtype in rows.words]

        def store(record: Record, place: Index) -> None:
            for each, word in zip(arrays, record):
                each.store(word, place)

        def workers(work: Callable[[Value], None]) -> None:
            work(out.index(member, I32))
            out.barrier()

        def load(place: Index) -> Record:
            return [each.load(place) for each in arrays]

        phases = _Phases(out, self.held, self.slots, load, store, workers)

        def place(row: Index, k: Index) -> Index:
            return phases.place(out.index(row * self.height + k, I32))

        def fill(turn: Index, state: list[Value]) -> list[Value]:
            row, k = self._split(turn * self.group + member, self.height)
            store(rows.padded(out, extents.minimum(first + row, rows.number - 1), k), place(row, k))
            return state

        def deliver(turn: Index) -> None:
            row, k = self._split(turn * self.group + member, wanted.number)

            def write() -> None:
                rank = wanted.place(out, rows, first + row, k)
                wanted.write(first + row, k, load(place(row, rank)))

            with out.assuming():
                out.branch([Condition(first + row, "<", rows.number)], write)

        out.count(self.held, [], fill, unroll=self.held)
        out.barrier()
        phases.sort(self.height.bit_length() - 1)
        out.for_each(extents.ceil_div(self.together * wanted.number - member, self.group), deliver)


class _InThreads:
    """The number of slots in use follows the row's length at run time."""

    def __init__(self, out: Writer, rows: Rows, wanted: Wanted) -> None:
        self.out, self.rows, self.wanted = out, rows, wanted
        self.vectors = vectors.Vectors(out, rows.words[0])
        self.width, self.held = self.vectors.width, vectors.registers_for(out, rows.words)
        self.slots = capacity(out, rows.words) // self.width

    def _prepare(self, needed: Index, least: int) -> None:
        """Takes the first power of two slots that is enough."""
        out = self.out
        mask = out.index(needed - 1, I32).bitcast(U32) | (least - 1)
        for shift in (1, 2, 4, 8):
            mask = mask | (mask >> shift)
        self.height = out.named(mask.bitcast(I32), self.slots) + 1
        self.levels = out.named(fn.bitwise_count(mask).astype(I32), self.slots.bit_length())
        room = self.slots + self.slots // self.held
        self.arrays = [out.local(dtype, room, self.width) for dtype in self.rows.words]

        def workers(work: Callable[[Value], None]) -> None:
            out.for_each(self.height // self.held, lambda k: work(out.index(k, I32)))

        self.phases = _Phases(out, self.held, self.slots, self._load, self._store, workers)

    def _load(self, place: Index) -> Record:
        return self.vectors.load(self.arrays, place, 0)

    def _store(self, record: Record, place: Index) -> None:
        self.vectors.store(self.arrays, record, place, 0)

    def _place(self, slot: Index) -> Index:
        return self.phases.place(self.out.index(slot, I32))

    def _fill(self, count: Index, read: Callable[[Index, Index], Record]) -> None:
        """The first slots, from a slot's and a lane's number; and the others with the largest."""
        out, filling = self.out, largest(self.out, self.rows.words, (self.width,))

        def fill(slot: Index) -> None:
            self._store(self.vectors.made(lambda lane: read(slot, lane)), self._place(slot))

        out.for_each(count, fill)
        out.for_each(self.height - count, lambda k: self._store(filling, self._place(count + k)))


class _Abreast(_InThreads):
    """Each lane has a row. The last vector of rows overlaps the one before it."""

    def emit(self) -> None:
        blocks = extents.ceil_div(self.rows.number, self.width)
        self.out.launch([blocks], self._body, group=1, **_FIELDS)

    def _body(self, block: Index) -> None:
        out, rows, wanted = self.out, self.rows, self.wanted
        first = extents.minimum(block * self.width, rows.number - self.width)
        self._prepare(rows.length, self.held)
        self._fill(rows.length, lambda slot, lane: rows.read(first + lane, slot))
        self.phases.sort(self.levels)

        def whole(k: Index) -> None:
            record = self._load(self._place(k))
            self.vectors.each(record, lambda lane, own: wanted.write(first + lane, k, own))

        def picked(k: Index, lane: Index) -> None:
            place = self._place(wanted.place(out, rows, first + lane, k))
            wanted.write(first + lane, k, [each.load(place, lane) for each in self.arrays])

        if wanted.rank is None:
            out.for_each(wanted.number, whole)
        else:
            out.for_each(wanted.number, lambda k: out.for_each(self.width, lambda j: picked(k, j)))


class _Lengthwise(_InThreads):
    """A lane's number is the high part of a place in the order, so few stages cross the lanes."""

    def emit(self) -> None:
        self.out.launch([self.rows.number], self._body, group=1, **_FIELDS)

    def _body(self, row: Index) -> None:
        out, rows, width = self.out, self.rows, self.width
        self._prepare(extents.ceil_div(rows.length, width), max(self.held, width))
        whole = rows.length // width
        self._fill(whole, lambda slot, lane: rows.read(row, slot * width + lane))
        last = self._place(whole)

        def rest(lane: Index) -> None:
            for each, word in zip(self.arrays, rows.read(row, whole * width + lane)):
                each.store(word, last, lane)

        out.for_each(rows.length % width, rest)
        self._sort()
        out.for_each(self.height // width, self._transpose)
        self._deliver(row)

    def _sort(self) -> None:
        out, phases = self.out, self.phases
        within, across = self.levels - phases.stages, self.width.bit_length() - 1

        def merge(level: Index) -> None:
            out.branch(
                [Condition(level, "<", within)], lambda: phases.phase(level + 1, mirrored=True)
            )
            for k in range(across):
                crossing = functools.partial(self._cross, 2 << k)
                out.branch([Condition(level, "==", within + k)], crossing)
            is_within = out.test([Condition(level, "<", within)])
            bits = fn.where(is_within, out.index(level + 1, I32), out.index(self.levels, I32))
            phases.finish_level(out.named(bits, self.slots.bit_length()))

        phases.sort_runs()
        out.for_each(within + across, merge)

    def _cross(self, span: int) -> None:
        """The first stages of the level that merges each `span` lanes."""
        lanes = self.vectors

        def work(slot: Index) -> None:
            places = self._place(slot), self._place(self.height - 1 - slot)
            own, mirrored = self._load(places[0]), lanes.swapped(self._load(places[1]), span - 1)
            low, high = networks.ordered(own, mirrored)
            own = lanes.by_bit(span // 2, low, high)
            other = lanes.swapped(lanes.by_bit(span // 2, high, low), span - 1)
            for record, place in zip((own, other), places):
                self._store(lanes.cleaned(record, span // 2), place)

        self.out.for_each(self.height // 2, work)

    def _transpose(self, block: Index) -> None:
        """Afterwards a slot holds neighbours in the order."""
        places = [self._place(block * self.width + k) for k in range(self.width)]
        for record, place in zip(self.vectors.transposed([*map(self._load, places)]), places):
            self._store(record, place)

    def _place_of_rank(self, rank: Index) -> Index:
        out = self.out
        number = out.index(rank, I32)
        block = number & out.index(self.height - self.width, I32)
        return self.phases.place(block + (number >> out.index(self.levels, I32)))

    def _deliver(self, row: Index) -> None:
        out, wanted, width = self.out, self.wanted, self.width
        whole = 0 if wanted.rank else wanted.number // width

        def vector(k: Index) -> None:
            record = self._load(self._place_of_rank(k * width))
            self.vectors.each(record, lambda lane, own: wanted.write(row, k * width + lane, own))

        def single(k: Index) -> None:
            rank = wanted.place(out, self.rows, row, k)
            place = self._place_of_rank(rank)
            wanted.write(row, k, [each.load(place, rank % width) for each in self.arrays])

        out.for_each(whole, vector)
        out.for_each(wanted.number - whole * width, lambda k: single(whole * width + k))
