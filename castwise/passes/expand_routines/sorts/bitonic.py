"""The bitonic network, for rows that fit in local memory.

Records lie in numbered slots. In a phase, a worker loads 8 or 16 evenly spaced slots to registers,
and does 3 or 4 stages of the network there. `groups.py` and `threads.py` say who the workers are.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from castwise.ir import extents
from castwise.ir.dtypes import I32, DType
from castwise.ir.extents import Index, power_of_two_within
from castwise.passes.expand_routines.sorts.rows import on_threads
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting import networks
from castwise.rewriting.builder import Value
from castwise.rewriting.networks import Record

_THREAD_BYTES = 2**17
_GROUP = 256
FIELDS = {"strategy": "bitonic", "why": "it sorts"}


def held_by_work_item(words: Sequence[DType]) -> int:
    return 16 if len(words) == 1 else 8


def capacity(out: Writer, words: Sequence[DType]) -> int:
    """The longest row. There is a spare slot after each 8 or 16."""
    size = sum(dtype.itemsize for dtype in words)
    room = power_of_two_within(out.target.local_bytes * 8 // 9 // size)
    if on_threads(out):
        return min(room, _THREAD_BYTES // size)
    return min(
        room, power_of_two_within(min(_GROUP, out.target.max_group)) * held_by_work_item(words)
    )


@dataclass(frozen=True)
class Phases:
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
