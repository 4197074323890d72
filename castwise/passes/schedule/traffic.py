"""Estimates the `Work` of a GPU's launch, from its bodies and from how work-items share them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from castwise.dialects.target import WARP, Target
from castwise.passes.schedule.bodies import FAR, Body, Stream
from castwise.passes.schedule.costs import REGISTERS, Work, units_of

_LINE, _VECTOR = 128, 16
_LOAD_LINE, _STORE_LINE = 1.4, 14.0
"""The instructions that a warp could run while it reads or writes one line of the cache."""
_CROWDING = 0.7
"""How much dearer a line is if each work-item has a whole one, as they then evict each other."""
_TABLE_LINES = 0.71
_GUARD = 6.0
"""Those for each lane of a load that may leave its buffer."""
_ACCESS, _UNSTEADY = 1.1, 1.7
"""Those for any load or store, and for an address that each lane works out anew."""
_JOINING, _SHUFFLE, _ENDING = 3.4, 0.92, 12.0
"""The weight of a join at a loop's end, the instructions that move one word, and all others."""
_RUN_START = 7.9
"""What memory loses at the start of each run of neighbouring elements, in bytes."""
_AGAIN_WAIT, _TABLE_WAIT, _PICK_WAIT, _TAIL_WAIT = 0.32, 0.17, 0.8, 0.58
"""As shares of a trip to memory: for what is read again, shared, gathered, and left over."""
_UNIT_CACHE = 450000.0
_IN_FLIGHT = 370.0
"""The most bytes that a work-item waits for at once."""
_PASSING, _SPILLING = 0.46, 0.65
"""Scale the registers that a long body takes, and the loss where a group has too few."""
_BUSY_UNIT = 1536
"""About how many work-items a unit runs at once."""
_SETUP, _LOOP, _DIVISION = 11.0, 8.7, 16.0
"""The instructions for a work-item's position, a turn of a loop, and an index's quotient."""


class Sharing(NamedTuple):
    """Work-items and their lanes run `along` the loops' last variable, or else the launch's."""

    along: bool
    lanes: int
    group: int
    team: int = 1
    unroll: int = 1
    held: bool = False
    scattered: bool = False
    """Each lane is loaded on its own."""
    spread: bool = False
    """Lanes lie a whole row of the group apart."""
    divisions: int = 0
    """For each vector, to find its position in a loop of several variables."""
    most_run: int = FAR
    """How many work-items one row of the launch has room for."""
    whole_turns: bool = False
    """No steps are left over by `unroll`."""

    @property
    def run(self) -> int:
        """How many neighbouring work-items take neighbouring positions."""
        return self.team if self.along else min(self.group // self.team, self.most_run)


def _steps(stream: Stream, sharing: Sharing) -> tuple[int, int]:
    """Within a run of work-items, and from one run to the next."""
    if sharing.along:
        return stream.along, stream.across
    return stream.across, stream.along if sharing.team > 1 else stream.across


def _access_instructions(stream: Stream, sharing: Sharing) -> float:
    """For the lanes of one vector. A warp's access takes longer for each cache line in it."""
    (fast, slow), lanes = _steps(stream, sharing), sharing.lanes
    whole = stream.steady and fast < FAR and not (sharing.scattered or sharing.spread)
    count: float = (
        1 if not fast else math.ceil(lanes * stream.itemsize / _VECTOR) if whole else lanes
    )
    if whole and fast > 1 and lanes > 1:  # the fields of a record share their vectors
        count = math.ceil(fast * lanes * stream.itemsize / _VECTOR) / fast
    gap, near = fast * stream.itemsize * (1 if sharing.spread else lanes), min(sharing.run, WARP)
    lines = min(near, max(1.0, near * gap / _LINE))
    lines = max(lines, WARP / near * min(lines, slow * stream.itemsize / _LINE))
    if not (stream.fresh or stream.steady):  # a small table that the lanes go round
        lines = _TABLE_LINES
    lines *= _STORE_LINE if stream.store else _LOAD_LINE
    lines *= 1 + _CROWDING * (gap / _LINE if whole and stream.fresh else 0)
    if whole and stream.along == stream.across == 1 and not sharing.along and sharing.team == 1:
        return (lanes + sharing.unroll) / sharing.unroll * (2 + lines) / 4  # a window that slides
    guard = _GUARD * lanes / count * stream.guarded
    return count * (_ACCESS + lines + _UNSTEADY * (not stream.steady) + guard) * stream.times


def _waste(stream: Stream, sharing: Sharing) -> float:
    """The bytes that memory moves for each that is wanted."""
    fast, slow = _steps(stream, sharing)
    if fast < FAR:
        run = max(fast, 1) * sharing.run * sharing.lanes
    else:
        run = max(slow, 1) * sharing.group // sharing.run if slow < FAR else 1
        run = run if sharing.along else max(run, sharing.unroll * (stream.along < FAR))
    return 1 + _RUN_START / (run * stream.itemsize)


def _wait(load: Stream) -> float:
    return _AGAIN_WAIT if load.again else 1 if load.fresh else _TABLE_WAIT


def _combine(body: Body, sharing: Sharing) -> tuple[float, int, int]:
    """The instructions, barriers and local bytes that join a team's states."""
    lanes, team, words = sharing.lanes, sharing.team, body.words
    if not words or (team == 1 and not sharing.along):
        return 0, 0, 0
    step = _JOINING * body.join + _SHUFFLE * words
    if not sharing.along:  # a warp that has a part in a round takes all of that round
        warps = max(1, sharing.group // WARP)
        joins = 1 + math.sqrt(team) * (max(1.0, warps / math.sqrt(team)) + 1) / warps
        return lanes * joins * step, 3, 4 * words * lanes * sharing.group
    return (lanes - 1) * body.join * _JOINING + _ENDING + math.log2(team) * step, team > WARP, 0


def shared_work(bodies: Sequence[Body], points: float, sharing: Sharing, target: Target) -> Work:
    """`bodies` are those of a launch of so many points, and of its loops."""
    (own, *loops), lanes = bodies, sharing.lanes
    outer = 1 if sharing.along else lanes
    items = math.ceil(points / outer) * sharing.team
    alone = sharing._replace(along=False, lanes=outer, team=1)
    instructions = _SETUP + outer * own.instructions + _DIVISION * lanes * sharing.spread
    instructions += sum(_access_instructions(stream, alone) for stream in own.streams)
    moved = points * sum(s.itemsize * s.times * _waste(s, alone) for s in own.streams if s.fresh)
    waits = 1.0 + max((s.times for s in own.streams), default=1) // 4
    waits += _PICK_WAIT * any(s.picked for body in bodies for s in body.streams)
    cached, barriers, local_bytes, live = 0.0, 0.0, 0, own.fresh_bytes * outer / 4
    for body in loops:
        steps = math.ceil(body.length / sharing.team / (lanes if sharing.along else 1))
        streams = [s for s in body.streams if not (s.again and sharing.held)]
        vector = (
            lanes * (body.instructions + body.join) - (lanes - 1 / sharing.unroll) * body.shared
        )
        vector += _DIVISION * sharing.divisions
        vector += sum(_access_instructions(stream, sharing) for stream in streams)
        ending, meets, words = _combine(body, sharing)
        turns = 1 if sharing.held else math.ceil(steps / sharing.unroll)
        instructions += steps * vector + ending + (0 if sharing.held else _LOOP * (turns + 4))
        barriers, local_bytes = barriers + meets * sharing.group / 256, max(local_bytes, words)
        open_bytes = min(items, _BUSY_UNIT * units_of(target)) * steps * lanes * body.fresh_bytes
        misses = min(1.0, max(0.0, open_bytes / (_UNIT_CACHE * units_of(target)) - 0.5))
        for stream in streams:
            size = points * body.length * stream.itemsize * stream.times
            if stream.fresh:
                moved += size * _waste(stream, sharing) * (misses if stream.again else 1)
                cached += size * stream.again
            elif stream.across or sharing.team == sharing.group:
                cached += size / 2
        loads = [s for s in streams if not s.store]
        delay = max(map(_wait, loads), default=0)
        each = lanes * sum(s.itemsize for s in loads) or 1
        together = max(1.0, min(steps if sharing.held else sharing.unroll, _IN_FLIGHT / each))
        left = 0 if sharing.held or sharing.whole_turns else (sharing.unroll - 1) / 2
        waits += delay * (steps / together + left * _TAIL_WAIT)
        instructions += left * (_LOOP + body.shared)
        ahead = steps if sharing.held else min(steps, sharing.unroll)
        loaded = sum(s.itemsize for s in body.streams if not s.store) * lanes * ahead / 4
        passing = _PASSING * lanes * math.sqrt(body.instructions + body.join)
        live = max(live, loaded + body.words * lanes + passing)
    registers = min(255, 20 + int(live))
    instructions *= max(1.0, registers * sharing.group / REGISTERS) ** _SPILLING
    return Work(
        items, sharing.group, moved, instructions, waits, barriers, cached, registers, local_bytes
    )


def joining_work(bodies: Sequence[Body], split: Body, points: float, parts: float) -> Work:
    """Of the launch that joins the parts of the loop `split`, and runs all the other bodies."""
    team = min(256.0, max(1.0, min(parts / 4, 2**17 / points)))
    others = [body for body in bodies if body is not split]
    moved = points * (8 * split.words * parts + sum(b.fresh_bytes * b.length for b in others))
    steps = (parts + sum(body.length for body in others[1:])) / team
    instructions = 4 * _SETUP + steps * (split.join + 4 * split.words)
    instructions += sum(body.length * body.instructions for body in others[1:]) / team
    return Work(points * team, 256, moved, instructions, 8 + steps / 4, 2)
