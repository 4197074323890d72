"""Lists the legal schedules of a launch, and takes the cheapest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.func import FuncOp

from castwise.dialects import kernel
from castwise.dialects.target import Target
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Sizes
from castwise.passes.schedule import cpu, gpu, moves, reductions, time_tiles
from castwise.passes.schedule.growth import Room
from castwise.passes.schedule.leanings import price
from castwise.passes.schedule.nest import Nest, launches_of
from castwise.passes.schedule.products import direct, packed
from castwise.passes.schedule.products import gpu as gpu_products
from castwise.passes.schedule.scans import listing as scans
from castwise.passes.schedule.scans.scan import Scan
from castwise.passes.schedule.strategy import Candidate, Strategy

_ON_GPUS = (
    *moves.ON_GPUS,
    *gpu.STRATEGIES,
    *reductions.STRATEGIES,
    *gpu_products.STRATEGIES,
)
_ON_CPUS = (
    *cpu.STRATEGIES,
    *packed.STRATEGIES,
    *direct.STRATEGIES,
    *moves.ON_CPUS,
)
_NEAR, _NEAR_SECONDS = 0.02, 5e-7
"""Of those that cost about the least, the one that was listed first is taken. The model cannot tell
them apart, and sizes then share their kernels more often."""


class Option(NamedTuple):
    """A candidate, with all that is needed to apply it."""

    candidate: Candidate
    seconds: float
    strategy: Strategy
    nest: Nest


def strategies_for(target: Target) -> tuple[Strategy, ...]:
    return _ON_CPUS if target.cpu else _ON_GPUS


def room_of(schedule: Schedule) -> Room:
    whole = Room()
    return Room(schedule["most_copies"] or whole.copies, schedule["most_lanes"] or whole.lanes)


def _options_for(nest: Nest, strategies: tuple[Strategy, ...] = ()) -> Iterator[Option]:
    """Each schedule also states the form of the nest that it is for."""
    room, whole = nest.room, Room()
    form = {
        "rolled": nest.rolled,
        "most_copies": room.copies * (room.copies < whole.copies),
        "most_lanes": room.lanes * (room.lanes < whole.lanes),
    }
    for strategy in strategies or strategies_for(nest.target):
        for schedule, works, order in strategy.candidates(nest):
            order = (nest.rolled, order) if nest.loops else order
            candidate = Candidate(schedule.with_knobs(**form), works, order)
            yield Option(candidate, price(candidate, nest.target), strategy, nest)


def options(fused: FuncOp, sizes: Sizes, room: Room) -> list[Option]:
    """For a function of one launch. There are none if it stores nothing."""
    if Scan.of_launch(launches_of(fused)[0]):  # any other strategy would run it in order
        nest = Nest(fused, sizes, room, rolled=True)
        strategies = scans.ON_CPUS if nest.target.cpu else scans.ON_GPUS
        if nest.launches and (found := list(_options_for(nest, strategies))):
            return sorted(found, key=lambda option: option.seconds)
    if any(map(kernel.stencil_in, launches_of(fused))):
        tiled = _options_for(Nest(fused, sizes, room), (time_tiles.STRATEGY,))
        return sorted(tiled, key=lambda option: option.seconds)
    nests = [Nest(fused, sizes, room)]
    if not nests[0].launches:
        return []
    if not nests[0].only_merged and nests[0].large:
        nests.append(Nest(fused, sizes, Room(room.copies, room.lanes), rolled=True))
    found = [option for nest in nests for option in _options_for(nest)]
    enough = min(option.seconds for option in found) * (1 + _NEAR) + _NEAR_SECONDS
    taken = next(option for option in found if option.seconds <= enough)
    return sorted(found, key=lambda option: (option is not taken, option.seconds))
