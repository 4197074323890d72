"""Transposes on a CPU: small blocks, which `vectorize` reads by rows and turns in registers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index, power_of_two_within
from castwise.ir.schedules import Schedule
from castwise.passes.schedule.moves import estimates
from castwise.passes.schedule.moves.crossings import Crossing, Side, crossing_of
from castwise.passes.schedule.moves.layout import itemsize
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.strategy import Candidate
from castwise.passes.schedule.sweeper import Sweeper, scheduled
from castwise.passes.schedule.tiles import Tiling
from castwise.rewriting import analysis
from castwise.rewriting.loops import State

_SHORT_RUN = 15
_MOST_OPS = 600
_TILE = 2**15
_TILE_WIDTHS = (256, 64)


class _Blocks(Sweeper):
    """Lanes run along the result's long variable, and `height` copies along the operand's.

    A thread loops over a tile that is `across` points wide. The last block along a variable
    overlaps the one before it.
    """

    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        super().__init__(nest.func, nest.room)
        crossing = crossing_of(nest, _SHORT_RUN, records=True)
        assert crossing is not None
        self.schedule, self.layout, self.short = schedule, crossing.layout, crossing.short
        self.along, self.down = crossing.own.long, crossing.other.long
        self.lane_count, self.height = self.room.take_lanes(schedule["lanes"]), schedule["height"]
        self.copies = self.room.take_copies(self.height * self.layout.count(self.short))

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        layout, last = self.layout, {self.down: self.height, self.along: self.lane_count}
        steps = {name: 1 for name in layout.names if name not in (*self.short, *last)} | last
        counts = [extents.ceil_div(layout.extent(name), step) for name, step in steps.items()]
        wide = self.schedule["across"] // self.lane_count
        rest = _TILE // (self.copies * self.lane_count) // extents.minimum(wide, counts[-1])
        tiling = Tiling(counts, [*Tiling.of(counts[:-1], extents.maximum(1, rest)).tile, wide])

        def body(*which: Index) -> None:
            def block(position: Sequence[Index], state: State) -> State:
                corner = {}
                for (name, step), first, k in zip(steps.items(), tiling.origin(which), position):
                    start, end = (first + k) * step, layout.extent(name) - step
                    corner[name] = extents.minimum(start, end) if step > 1 else start
                return self._block(op, corner)

            self.serial.nest(None, tiling.extents(which), [], block)

        with self.assuming(layout.pins):
            self.launch(tiling.counts, body, **scheduled(op, self.schedule.strategy, 1))

    def _block(self, op: kernel.LaunchOp, corner: Mapping[str, Index]) -> State:
        counts = [range(self.layout.count([name])) for name in self.short]

        def lane(number: Index) -> State:
            for row, *digits in itertools.product(range(self.height), *counts):
                names = {**corner, self.down: corner[self.down] + row}
                names[self.along] += number
                with self.assuming(names | dict(zip(self.short, digits))):
                    self.inline(op.block(), ())
            return []

        return self.lanes(None, self.lane_count, lane)


def _step(crossing: Crossing, side: Side, size: int, most: int) -> int:
    """The largest that suits the side's long variable, for elements of that size."""
    layout, sizes = crossing.layout, crossing.layout.sizes
    extent, fitting = layout.extent(side.long), layout.nest.target.vector_bytes // size
    step = power_of_two_within(min(most, kernel.VECTOR_WIDTHS[-1], fitting))
    while step > 1 and not (
        sizes.is_multiple(extent, step)
        if layout.in_place
        else sizes.always_exceeds(extent, step - 1)
    ):
        step //= 2
    return step


def candidates(nest: Nest) -> Iterator[Candidate]:
    if (crossing := crossing_of(nest, _SHORT_RUN, records=True)) is None:
        return
    layout, own, other, short = crossing
    copies = min(nest.room.copies, _MOST_OPS // analysis.op_count(nest.launch))
    if not (most := copies // layout.count(short)):
        return
    lanes = _step(crossing, own, max(map(itemsize, (*own.moves, *other.moves))), nest.room.lanes)
    if own.long == other.long:
        shapes = [(1, _TILE)]
    else:
        tallest = _step(crossing, other, other.itemsize, most)
        shapes = list(itertools.product(dict.fromkeys([tallest, tallest // 2 or 1]), _TILE_WIDTHS))
    for height, across in shapes:
        schedule = Schedule.of("blocks", lanes=lanes, height=height, across=across)
        # A driver's functions may round otherwise in vectors of another width.
        yield Candidate(
            schedule, [estimates.of_blocks(crossing, schedule, _TILE)], ("blocks", lanes)
        )


def apply(nest: Nest, schedule: Schedule) -> None:
    _Blocks(nest, schedule).run()
