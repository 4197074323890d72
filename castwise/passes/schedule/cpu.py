"""Lists the schedules `map`, `rows` and `columns` for CPUs. `threads.py` applies them.

Their knobs: the `lanes` of a vector; about how many elements make the `tile` of one thread; and the
length of a `part`, if the longest loop is split and a second launch joins the parts.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from castwise.ir.schedules import Schedule
from castwise.passes.schedule import split
from castwise.passes.schedule.bodies import FAR, Body, bodies_of
from castwise.passes.schedule.costs import Work
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.passes.schedule.sweeper import width_of
from castwise.passes.schedule.threads import CpuScheduler
from castwise.rewriting import analysis

_TILES = (2**15, 2**13, 2**17)
_SQUARE_TILE = 256
"""The side of a tile whose rows and columns both stay in the cache."""
_ROW_PART = 2**14
_COLUMN_PARTS = (128, 4096)
_PREFETCHED_ROWS = 12
"""A prefetcher follows only so many rows at once."""
_MAPPED_ROWS, _PAGE_WAITS = 1024, 4
"""A longer walk down a column finds each row's page gone from the TLB, and waits so much longer."""
_LINE = 64
_SETUP = 6


def _vector(body: Body, lanes: int, along: bool) -> float:
    """The instructions for one vector of points. Elements that lie far apart move one by one."""
    total = body.instructions + body.join
    for stream in body.streams:
        step = stream.along if along else stream.across
        apart = step == FAR or not stream.steady
        total += stream.times * (2 * lanes if apart else 2 if step > 1 else 1)
    return total


def work_of(bodies: Sequence[Body], points: float, schedule: Schedule, row: float) -> Work:
    """A `row` of the launch has about so many points."""
    (own, *loops), along, lanes = bodies, schedule.strategy == "rows", schedule["lanes"]
    outer = 1 if along else lanes
    filled = 1 if along else math.ceil(row / lanes) * lanes / row
    each = filled * (_SETUP * bool(loops) + _vector(own, outer, False)) / outer
    scattered = sum(stream.store and stream.across == FAR for stream in own.streams)
    moved, cached, waits = own.fresh_bytes + scattered * _LINE * bool(loops), 0.0, 0.0
    for body in loops:
        if along:
            ending = _SETUP + 2 * math.log2(lanes) * (body.join + body.words)
            each += math.ceil(body.length / lanes) * _vector(body, lanes, True) + ending
        else:
            each += filled * body.length * _vector(body, lanes, False) / lanes
        for stream in body.streams:
            size = body.length * stream.itemsize * stream.times
            if not stream.fresh or stream.again:
                cached += size / (1 if along or stream.across else lanes)
                continue
            moved += size
            if stream.along == FAR and body.length > 2 * _PREFETCHED_ROWS:
                run = stream.itemsize * (outer if stream.across < FAR else 1)
                waits += size / min(run, _LINE) * (_PAGE_WAITS if body.length > _MAPPED_ROWS else 1)
    inner = sum(body.length for body in loops) or 1
    tile = min(points, outer * max(1, schedule["tile"] // outer // inner))
    return Work(points / tile, 1, points * moved, tile * each, tile * waits, 0, points * cached)


class _Lister:
    def __init__(self, nest: Nest) -> None:
        self.nest, self.bodies = nest, bodies_of(nest)
        self.split = split.loop_to_split(nest, self.bodies)
        self.length = max(body.length for body in self.bodies)
        asks = nest.large and nest.loops and nest.shape
        self.row = nest.about(nest.shape[-1], least=4, most=64, ratio=4) if asks else FAR

    def _candidates(self, name: str, lanes: int, part: int = 0) -> Iterator[Candidate]:
        nest, bodies, points, after = self.nest, self.bodies, float(self.nest.points), []
        if part and self.split is not None:
            whole = bodies[1 + nest.loops.index(self.split)]
            parts = math.ceil(whole.length / part)
            moved = 8 * whole.words * points * parts
            items = max(1.0, points * parts / _TILES[0])
            after = [Work(items, 1, moved, points * parts * (whole.join + 2) / 8 / items, 0)]
            own = bodies[0]._replace(streams=[], instructions=2 * whole.words)
            bodies, points = [own, whole._replace(length=part)], points * parts
        for tile in _TILES if nest.large else _TILES[:1]:
            schedule = Schedule.of(name, lanes=lanes, tile=tile, part=part)
            work = work_of(bodies, points, schedule, self.row)
            registers = max(
                1, 4 * lanes // (nest.target.register_bytes or nest.target.vector_bytes)
            )
            works = [work._replace(instructions=work.instructions * registers), *after]
            # A driver's functions may round otherwise in vectors of another width.
            yield Candidate(schedule, works, (name, lanes, part))

    def _across(self) -> int:
        launch = self.nest.launch
        lanes = width_of(self.nest, launch, launch.over.data[-1][0]) if launch.over.data else 1
        # Sums down columns wait on their accumulators, and so gain from twice as many.
        twice = lanes > 1 and self.nest.large and self.nest.loops and self.row > 2 * lanes
        return min(2 * lanes, self.nest.room.lanes) if twice else lanes

    def maps(self) -> Iterator[Candidate]:
        nest, lanes = self.nest, self._across()
        if analysis.transposed_variable(nest.launch) is None:
            yield from self._candidates("map", lanes)
            return
        schedule = Schedule.of("transpose", lanes=lanes, tile=_SQUARE_TILE)
        work = work_of(self.bodies, nest.points, schedule.with_knobs(tile=_SQUARE_TILE**2), FAR)
        yield Candidate(schedule, [work], ("transpose", lanes))

    def rows(self) -> Iterator[Candidate]:
        nest = self.nest
        lanes = max(width_of(nest, loop, loop.over.data[-1][0]) for loop in nest.loops)
        long = self.length > 4 * _ROW_PART or split.is_unknown(nest)
        yield from self._candidates("rows", lanes, _ROW_PART * (long and self.split is not None))

    def columns(self) -> Iterator[Candidate]:
        lanes = self._across()
        if self.split is None or self.length <= split.most_steps(self.nest, nested=False):
            yield from self._candidates("columns", lanes)
        if self.split is None or not self.nest.large:
            return
        body = self.bodies[1 + self.nest.loops.index(self.split)]
        parts = list(_COLUMN_PARTS)
        if (
            body.fresh_bytes and not self.nest.launch.strategy.data
        ):  # the parts are then at most a twelfth of what is read
            parts.append(_PREFETCHED_ROWS * math.ceil(4 * body.words / body.fresh_bytes))
        for part in sorted({part for part in parts if 2 * part <= self.length}):
            yield from self._candidates("columns", lanes, part)


def _candidates(nest: Nest) -> Iterator[Candidate]:
    if not nest.loops:
        yield from () if nest.rolled else _Lister(nest).maps()
        return
    lister = _Lister(nest)
    along = any(analysis.runs_along_rows(nest.launch, loop) for loop in nest.loops)
    if along or nest.large:
        yield from lister.rows()
    if nest.shape and (nest.large or not along):
        yield from lister.columns()


def _apply(nest: Nest, schedule: Schedule) -> None:
    if schedule["part"]:
        split.split(nest, lambda _: schedule["part"])
    CpuScheduler(nest.func, nest.room, schedule, nest.large).run()


STRATEGIES = (Strategy(_candidates, _apply),)
