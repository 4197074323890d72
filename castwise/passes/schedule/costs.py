"""The cost model: from what a launch does to the time that it takes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from castwise.dialects.target import WARP, Target


class Work(NamedTuple):
    """An estimate for one launch."""

    items: float
    group: int
    bytes: float
    """To and from main memory in all, with the unused parts of the sectors that are touched."""
    instructions: float
    """For each work-item. On a CPU a vector op is one; on a GPU each lane is."""
    waits: float = 1
    """For each work-item, the trips to memory that follow each other and cannot overlap."""
    barriers: float = 0
    """For each work-item."""
    cached: float = 0
    """The bytes in all that are read again, from a cache."""
    registers: int = 32
    local_bytes: int = 0
    repeats: float = 1
    """How often the host makes the launch."""


class Machine(NamedTuple):
    """Times are in seconds, and rates are for one compute unit."""

    launch: float
    start: float
    """Of one work-group."""
    bytes_per_second: float
    cached_per_second: float
    instructions_per_second: float
    instruction: float
    """In a work-item that runs alone."""
    wait: float
    barrier: float
    turn: float
    """What a unit loses between one work-group and the next."""
    tail: float
    """The share of the last wave of work-groups for which the device stands idle."""
    sharpness: float
    """How fully the slowest part hides the others: the exponent of the norm that joins them."""


GPU = Machine(1.1e-5, 3.4e-8, 3.2e10, 4.5e10, 1.7e11, 3.2e-10, 1.3e-6, 1.6e-8, 0, 0.27, 2.7)
CPU = Machine(1.1e-5, 9.8e-8, 5.5e9, 1.9e10, 1.6e9, 1.2e-10, 4.4e-9, 0, 2.1e-7, 0.26, 2.3)
_USUAL_UNITS, _USUAL_THREADS = 32, 8
_RESIDENT_ITEMS, _RESIDENT_GROUPS, _LOCAL_ARRAYS = 2048, 32, 4
REGISTERS = 2**16
"""Of one unit of a GPU."""


def units_of(target: Target) -> int:
    """A processor's cores are not counted, so that the order of its sums is the same everywhere."""
    return _USUAL_THREADS if target.cpu else target.units or _USUAL_UNITS


def _resident_groups(work: Work, target: Target) -> int:
    """How many work-groups one unit runs at once."""
    if target.cpu:
        return 1
    items = min(_RESIDENT_ITEMS, REGISTERS // work.registers)
    by_memory = _LOCAL_ARRAYS * target.local_bytes // max(work.local_bytes, 1)
    return max(1, min(_RESIDENT_GROUPS, items // max(work.group, WARP), by_memory))


def _seconds(work: Work, target: Target, machine: Machine) -> float:
    units, groups = units_of(target), max(1.0, work.items / work.group)
    # Sizes are known only roughly, so on a GPU the last turn is taken to be half empty.
    turns = math.ceil(groups / units) if target.cpu else max(1.0, groups / units + 0.5)
    lanes = work.group if target.cpu else max(work.group, WARP)
    alone = (
        work.waits * machine.wait
        + work.barriers * machine.barrier
        + work.instructions * machine.instruction
    )
    waves = turns / _resident_groups(work, target)
    parts = (
        work.bytes / units / machine.bytes_per_second,
        work.cached / groups * turns / machine.cached_per_second,
        turns * lanes * work.instructions / machine.instructions_per_second,
        turns * machine.start,
        max(1.0, waves) * alone,
    )
    power = machine.sharpness
    busy = math.pow(sum(part**power for part in parts), 1 / power)
    draining = machine.tail * min(1.0, waves) / max(1.0, waves)
    return machine.launch + busy * (1 + draining) + turns * machine.turn


def seconds(works: Iterable[Work], target: Target, machine: Machine | None = None) -> float:
    machine = machine or (CPU if target.cpu else GPU)
    return sum(work.repeats * _seconds(work, target, machine) for work in works)
