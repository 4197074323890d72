"""A bitonic sort on a GPU: a slot holds one record, and the workers are a group's work-items."""

from __future__ import annotations

from collections.abc import Callable

from castwise.ir import extents
from castwise.ir.dtypes import I32
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.sorts.bitonic import (
    FIELDS,
    Phases,
    capacity,
    held_by_work_item,
)
from castwise.passes.expand_routines.sorts.rows import Rows, Wanted
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting.builder import Value
from castwise.rewriting.networks import Record

_USUAL_HEIGHT = 256
"""A small sort takes this many slots for a row, or else all, so that it has two builds."""


def sort(out: Writer, rows: Rows, wanted: Wanted) -> None:
    _InGroups(out, rows, wanted).emit()


class _InGroups:
    """A group sorts as many whole rows as its slots hold."""

    def __init__(self, out: Writer, rows: Rows, wanted: Wanted) -> None:
        self.out, self.rows, self.wanted = out, rows, wanted
        self.held, self.slots = held_by_work_item(rows.words), capacity(out, rows.words)
        if out.sizes.is_large(rows.number * rows.length):
            heights = [self.held << k for k in range((self.slots // self.held).bit_length())]
        else:
            heights = [min(_USUAL_HEIGHT, self.slots), self.slots]
        self.height = next(h for h in heights if out.sizes.at_most(rows.length, h))
        self.group, self.together = self.slots // self.held, self.slots // self.height

    def emit(self) -> None:
        groups = extents.ceil_div(self.rows.number, self.together)
        self.out.launch([groups, self.group], self._body, group=self.group, **FIELDS)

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

        phases = Phases(out, self.held, self.slots, load, store, workers)

        def place(row: Index, k: Index) -> Index:
            return phases.place(out.index(row * self.height + k, I32))

        def fill(turn: Index, state: list[Value]) -> list[Value]:
            row, k = self._split(turn * self.group + member, self.height)
            store(rows.padded(out, extents.minimum(first + row, rows.number - 1), k), place(row, k))
            return state

        def deliver(number: Index) -> None:
            row, k = self._split(number, wanted.number)

            def write() -> None:
                rank = wanted.place(out, rows, first + row, k)
                wanted.write(first + row, k, load(place(row, rank)))

            with out.assuming():
                out.branch([Condition(first + row, "<", rows.number)], write)

        out.count(self.held, [], fill, unroll=self.held)
        out.barrier()
        phases.sort(self.height.bit_length() - 1)
        out.in_turns(self.together * wanted.number, member, self.group, deliver)
