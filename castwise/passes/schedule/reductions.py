"""Lists `rows` and `columns`, the schedules of a GPU's launch with loops. `shares.py` applies them.

Their knobs: a `team` of work-items for each point, in a `group`; the `lanes` of each; how many
turns of a loop to `unroll`, or how many vectors are `held` in registers in place of a loop; and
`waves`, if the longest loop is split into parts that fill the device so many times over.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

from castwise.ir import extents
from castwise.ir.extents import Index, power_of_two_within
from castwise.ir.schedules import Schedule
from castwise.passes.schedule import split
from castwise.passes.schedule.bodies import FAR, bodies_of
from castwise.passes.schedule.costs import units_of
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.shares import Sharer
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.passes.schedule.sweeper import width_of
from castwise.passes.schedule.traffic import Sharing, joining_work, shared_work
from castwise.rewriting import analysis
from castwise.rewriting.joins import WORD_BYTES, independent_parts
from castwise.rewriting.sweeps import divides

_GROUP, _ROW_GROUP = 256, 128
_MOST_UNROLLED_OPS, _MOST_HELD_OPS, _MOST_HELD = 400, 1200, 8
_WAVES, _UNIT_ITEMS = (2, 1, 6), 2048
_FEWEST_STEPS, _MOST_STEPS = 8, 256
"""For one work-item, in a part. The first divides them."""
_LEAST_READ = 10
"""Bytes that a lone work-item reads for each of its part's result. With fewer, a team joins."""
_LONG_ROW = 512
_LIGHT_TURN, _MANY_STEPS = 8, 128


def _is_nested(nest: Nest) -> bool:
    return any(len(list(analysis.bounds_in(loop))) > 1 for loop in nest.loops)


def _part(nest: Nest, schedule: Schedule, points: Index, length: Index) -> Index:
    """Equal parts, as an expression of the sizes, so that many sizes share their kernels."""
    team, lanes = schedule["team"], schedule["lanes"]
    along = lanes if schedule.strategy == "rows" else 1
    teams = schedule["waves"] * units_of(nest.target) * _UNIT_ITEMS // team * (lanes // along)
    parts = extents.maximum(1, teams // points)
    steps = extents.ceil_div(length, parts * team * along * _FEWEST_STEPS) * _FEWEST_STEPS
    most = min(_MOST_STEPS, split.most_steps(nest, _is_nested(nest)))
    return extents.minimum(most, extents.maximum(_FEWEST_STEPS, steps)) * team * along


class _Lister:
    def __init__(self, nest: Nest) -> None:
        self.nest, self.bodies = nest, bodies_of(nest)
        self.length = max(body.length for body in self.bodies)
        self.split = split.loop_to_split(nest, self.bodies)
        self.size = sum(map(analysis.op_count, nest.loops))
        self.nested, self.divides = _is_nested(nest), any(map(divides, nest.loops))
        streams = [stream for body in self.bodies[1:] for stream in body.streams]
        self.slides = any(stream.along == stream.across == 1 for stream in streams)
        self.streams = any(stream.fresh for stream in streams)
        """Otherwise all that it reads is in a cache."""
        self.rank = max(len(loop.over.data) for loop in nest.loops)

    @functools.cached_property
    def most_group(self) -> int:
        """Local memory must hold, for each work-item, the values that cannot be joined apart."""
        joins = (loop.joining for loop in self.nest.loops if loop.results)
        words = max((part.words for join in joins for part in independent_parts(join)), default=1)
        target = self.nest.target
        return power_of_two_within(min(target.max_group, target.local_bytes // WORD_BYTES // words))

    def _ways(self, share: int, lanes: int, width: int, part: int) -> Iterator[dict[str, int]]:
        """To run the loops, of which a team takes `share` elements at a time."""
        nest, steps = self.nest, math.ceil((part or self.length) / share)
        most_held = min(_MOST_HELD, nest.room.copies, _MOST_HELD_OPS // self.size)
        lengths = [extents.product(n for _, n in loop.over.data) for loop in nest.loops]
        if (
            steps <= most_held
            and (self.streams or self.slides or nest.loops[1:] or steps < _MOST_HELD)
            and not (part or self.nested)
            and all(extents.names(length) <= nest.size_names for length in lengths)
            and all(nest.sizes.at_most(length, steps * share) for length in lengths)
            and all(nest.sizes.always_exceeds(length, 2 * lanes) for length in lengths)
        ):
            yield {"held": steps}
            if not nest.loops[1:] or steps < _MOST_HELD:
                return
        room = 1 if self.nested else min(nest.room.copies, _MOST_UNROLLED_OPS // self.size, steps)
        # What is left over runs alone, so eight must have many turns or little to load in each.
        light = width * max(body.fresh_bytes for body in self.bodies[1:]) <= _LIGHT_TURN
        turns = (4, 8) if light or self.divides or steps >= _MANY_STEPS else (4,)
        for unroll in dict.fromkeys(min(each, power_of_two_within(room)) for each in turns):
            yield {"unroll": unroll}

    def _candidates(
        self, sharing: Sharing, waves: int, least_read: int = 0, **more: int
    ) -> Iterator[Candidate]:
        nest, bodies, points = self.nest, self.bodies, self.nest.points
        lanes, team, part, after = sharing.lanes, sharing.team, 0, []
        name, along = ("rows", lanes) if sharing.along else ("columns", 1)
        base = Schedule.of(name, lanes=lanes, team=team, group=sharing.group, waves=waves, **more)
        if waves and self.split is not None:
            whole = bodies[1 + nest.loops.index(self.split)]
            part = extents.evaluate(_part(nest, base, points, whole.length), {})
            if (parts := math.ceil(whole.length / part)) < 2:
                return
            # Points and length are both rounded up, so real parts are about half as long.
            length, parts = (
                (part, parts) if part <= _FEWEST_STEPS * team * along else (part // 2, 2 * parts)
            )
            if 0 < length * whole.fresh_bytes < least_read * WORD_BYTES * whole.words:
                return
            after = [joining_work(bodies, whole, points, parts)]
            own = bodies[0]._replace(streams=[], instructions=4 * whole.words)
            bodies, points = [own, whole._replace(length=length)], points * parts
        for way in self._ways(team * along, along, lanes, part):
            done = sharing._replace(unroll=way.get("unroll", 1), held="held" in way)
            done = done._replace(whole_turns=bool(part) and self.rank == 1)
            work = shared_work(bodies, points, done, nest.target)
            grouping = way.get("unroll") if self.divides else "held" in way
            order = name, team, lanes if waves else along, waves, grouping, base["by_row"]
            yield Candidate(base.with_knobs(**way), [work, *after], order)

    def _splits(self, items: float, steps: float) -> Iterator[int]:
        """The `waves` for a launch that would have so many work-items, and steps for each."""
        short = self.split is None or self._is_short(steps)
        yield from [0] * short
        for waves in _WAVES if self.split is not None else ():
            if not short or items < waves * units_of(self.nest.target) * _UNIT_ITEMS:
                yield waves

    def _is_short(self, steps: float) -> bool:
        return steps <= split.most_steps(self.nest, self.nested)

    def _small(self) -> Iterator[Candidate]:
        """One schedule, from as few questions as may be."""
        nest, sizes, most = self.nest, self.nest.sizes, min(_GROUP, self.most_group)
        lengths = [analysis.length(loop.over.data) for loop in nest.loops]
        rows = any(analysis.runs_along_rows(nest.launch, loop) for loop in nest.loops)
        if rows or any(sizes.exceeds(length, 64) for length in lengths):
            short = nest.shape and all(sizes.at_most(length, 2048) for length in lengths)
            team = min(most, 32 if short else _GROUP)
            waves = _WAVES[0] * (split.is_unknown(nest) and self.split is not None)
            group, lanes = max(team, min(64, most)), self._row_lanes()
            schedule = Schedule.of("rows", lanes=lanes, team=team, group=group, waves=waves)
        else:
            schedule = Schedule.of("columns", lanes=1, team=1, group=most)
        sharing = Sharing(rows, schedule["lanes"], schedule["group"], schedule["team"])
        work = shared_work(self.bodies, nest.points, sharing, nest.target)
        yield Candidate(schedule, [work], schedule)

    def _row_lanes(self) -> int:
        """Loops along one row use one width, so that what one has loaded serves the next."""
        return min(width_of(self.nest, loop, loop.over.data[-1][0]) for loop in self.nest.loops)

    def rows(self) -> Iterator[Candidate]:
        nest = self.nest
        if not nest.large:
            yield from self._small()
            return
        streams = [stream for body in self.bodies[1:] for stream in body.streams]
        if nest.points > 2**14 and not any(0 < stream.along < FAR for stream in streams):
            return
        lanes = min(self._row_lanes(), power_of_two_within(self.length // 2))
        rows = [loop.over.data[-1][1] for loop in nest.loops if loop.over.data[1:]]
        ragged = [row for row in rows if lanes > 1 and not nest.sizes.is_multiple(row, lanes)]
        divisions = (self.rank - 1) * (lanes if ragged else 1)
        teams = [1 << bit for bit in range(self.most_group.bit_length())]
        fitting = [team for team in teams if team * lanes < 2 * self.length] or [1]
        usual = min(_GROUP, self.most_group)
        for team in sorted(fitting, key=lambda team: team != usual):
            steps = self.length / team / lanes
            if steps > 32 and team not in (32, usual, fitting[-1]):
                continue
            sharing = Sharing(True, lanes, team, team, scattered=bool(ragged), divisions=divisions)
            long = max(_LONG_ROW, team * lanes)
            by_row = bool(ragged) and all(nest.sizes.exceeds(row, long) for row in rows)
            for waves in self._splits(nest.points * team, steps):
                if waves and team != min(usual, fitting[-1]):
                    continue
                group = max(team, min(_ROW_GROUP, usual)) if nest.shape and not waves else team
                yield from self._candidates(sharing._replace(group=group), waves)
                if by_row:
                    aligned = sharing._replace(group=group, scattered=False, divisions=1)
                    each = self._candidates(aligned, waves, by_row=1)
                    yield from (c for c in each if not c.schedule["held"])

    def _column_lanes(self, team: int) -> Iterator[tuple[int, bool]]:
        """Each width, and whether its lanes are spread. A team's vectors must fill their rows."""
        nest = self.nest
        name, row = nest.launch.over.data[-1]
        if name not in extents.names(
            *(n for over in analysis.bounds_in(nest.launch) for _, n in over)
        ):
            usual = lanes = width_of(nest, nest.launch, name)
            while lanes > 1 and not nest.sizes.is_multiple(row, lanes):
                lanes //= 2
            if team == 1 and lanes < usual and nest.sizes.exceeds(row, 16 * usual):
                lanes = usual
            if lanes > 1:
                yield lanes, False
            if self.slides and team == 1 and 1 < 2 * lanes <= nest.room.lanes:
                yield 2 * lanes, False
            in_place = nest.launch.unordered.data  # a spare lane would read what another writes
            if lanes < 4 <= nest.room.lanes and self.size < _MOST_UNROLLED_OPS and not in_place:
                yield 4, True
        yield 1, False

    def _is_aligned(self, lanes: int) -> bool:
        """Whether each row of the launch, and of what the loops read, is made of whole vectors."""
        nest = self.nest
        name, row = nest.launch.over.data[-1]
        variables = frozenset(name for over in analysis.bounds_in(nest.launch) for name, _ in over)
        found = (a for loop in nest.loops for a in analysis.accesses(loop) if a.stride(name) == 1)
        starts = [row, *(extents.substitute(access.at, {name: 0}) for access in found)]
        return all(analysis.is_multiple(each, lanes, variables, nest.sizes) for each in starts)

    def columns(self) -> Iterator[Candidate]:
        nest = self.nest
        if not nest.large or not nest.shape:
            return
        usual, row = min(_GROUP, self.most_group), nest.about(nest.shape[-1], most=FAR, ratio=4)
        streams = [s for body in self.bodies[1:] for s in body.streams if s.fresh]
        strided = bool(streams) and all(stream.across == FAR for stream in streams)
        words = any(stream.itemsize >= 4 and stream.across == 1 for stream in streams)
        shapes = [(1, usual)]
        if not strided:
            shapes += [(team, usual) for team in (8, 4, 32) if team < usual]
            wide = [(team, self.most_group) for team in (32, 128) if team < self.most_group]
            shapes += wide if self.most_group > usual and nest.loops[1:] else []
        for team, group in (each for each in shapes if 2 * each[0] <= max(self.length, 2)):
            least_read = _LEAST_READ if team == 1 and (8, usual) in shapes else 0
            for lanes, spread in self._column_lanes(team):
                sharing = Sharing(False, lanes, group, team, spread=spread, divisions=self.rank - 1)
                ragged = not spread and not self._is_aligned(lanes)
                if ragged and words and not self.slides:
                    continue  # a warp of scalars reads the same words, but side by side
                run = max(1, row // (1 if spread else lanes))
                sharing = sharing._replace(most_run=run, scattered=ragged and not self.slides)
                for waves in self._splits(nest.points / lanes * team, self.length / team):
                    if not waves or (team != 4 and waves in _WAVES[:2]):
                        yield from self._candidates(sharing, waves, least_read, spread=spread)


def _candidates(nest: Nest) -> Iterator[Candidate]:
    if nest.loops:
        lister = _Lister(nest)
        yield from lister.rows()
        yield from lister.columns()


def _apply(nest: Nest, schedule: Schedule) -> None:
    if schedule["waves"]:
        points = nest.sizes.most(extents.product(nest.shape))
        split.split(nest, lambda length: _part(nest, schedule, points, length))
    Sharer(nest, schedule).run()


STRATEGIES = (Strategy(_candidates, _apply),)
