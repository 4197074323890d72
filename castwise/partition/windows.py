"""Runs a loop, a branch or some plain ops on windows of their arrays.

A window holds a block, a halo as wide as some steps reach, and the marks of its lines. The ops run
on it as if it were the whole array. What comes out is wrong only near the seams where points were
left out, and the block is clear of those. So one program serves every block and every round.

If the counter runs along an axis, a round takes the steps of one chunk, and gets only their rows.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.partition.isolation import FIRST, STEPS, Isolated
from castwise.partition.lines import Axis, Line, Lines, Need, Reach, axes_of, extent_of
from castwise.partition.shares import (
    Blocked,
    Chunks,
    Read,
    Share,
    Span,
    Swept,
    Write,
    chunks_between,
    length_of,
)

_MOST_STEPS = 64
"""Of one round, if each step reaches farther."""
_MOST_ROUNDS = 100_000
_TINY = 32
"""A window may hold all of an axis that is no longer."""


class Uncuttable(Exception):
    """The op needs all of this axis of one of its inputs, which is in several chunks."""

    def __init__(self, value: SSAValue, axis: int) -> None:
        self.value, self.axis = value, axis


class Cut(NamedTuple):
    """How an axis of an input is chunked. If that is not `firm`, it may be taken whole instead."""

    chunks: Chunks
    firm: bool


class Job(NamedTuple):
    sizes: dict[str, int]
    reads: list[list[Read]]
    """For each input."""
    writes: list[list[Write] | None]
    """For each result, unless another job of the round gives the same."""


class Windows:
    """One program for all blocks, and its jobs.

    `count` is asked for the steps of a guarded loop, if that must be cut into rounds.
    With a `grid`, the first result gets those chunks, and not the ones that its inputs suggest.
    """

    def __init__(
        self,
        own: Isolated,
        cut_of: Callable[[SSAValue, int], Cut],
        count: Callable[[], int | None] = lambda: None,
        grid: Sequence[Chunks] = (),
    ) -> None:
        self._own, self._lines = own, Lines(own.ops, own.loop)
        self.inputs = own.inputs
        """The values that a job reads. A loop's carried values come first."""
        self._given = [axes_of(value) for value in own.given]
        self._made = [axes_of(value) for value in own.made]
        self._sources = {
            axis: (value, axis[1]) for value, axes in zip(self.inputs, self._given) for axis in axes
        }
        self._cuts = {axis: cut_of(*source) for axis, source in self._sources.items()}
        self._wanted = {axis: Cut(chunks, firm=True) for axis, chunks in zip(self._made[0], grid)}
        self._cuts |= self._wanted
        self._blocked: dict[Line, Blocked] = {}
        self._swept: dict[Line, Swept] = {}
        self._sweep: list[int] = []
        """The steps at which the counter enters another chunk."""
        self._halos: dict[Line, tuple[int, int]] = {}
        self._choose_lines()
        self._rounds = self._choose_rounds(count)

    def _axes_on(self, line: Line, groups: list[list[Axis]]) -> list[Axis]:
        return [axis for axes in groups for axis in axes if axis in line.places]

    def _finest(self, line: Line) -> Axis:
        """The input whose chunks the line follows."""
        made = self._axes_on(line, self._made)

        def rank(axis: Axis) -> tuple[bool, bool, int]:
            chunks, firm = self._cuts[axis]
            return firm and len(chunks) > 1, axis in made and len(chunks) > 1, len(chunks)

        wanted = self._axes_on(line, [list(self._wanted)])
        return max(wanted or self._axes_on(line, self._given), key=rank)

    def _refusal(self, line: Line) -> Uncuttable:
        axis = self._finest(line)
        return Uncuttable(*self._sources.get(axis, axis))

    def _choose_lines(self) -> None:
        lines = list(dict.fromkeys(self._lines.of(axis) for axis in self._cuts))
        cuts = {line: self._cuts[self._finest(line)] for line in lines}
        split = [line for line in lines if len(cuts[line].chunks) > 1]
        if self._own.takes_rounds and any(Swept.suits(line) for line in split):
            suited = filter(Swept.suits, lines)
            self._swept = {line: Swept(line, f"swept{k}") for k, line in enumerate(suited)}
            leading = [line for line in split if line in self._swept]
            first = max(
                leading, key=lambda line: (bool(self._swept[line].written), cuts[line].firm)
            )
            self._sweep = self._swept[first].steps_at(cuts[first].chunks)
        for k, line in enumerate(split):
            is_written = bool(self._axes_on(line, self._made))
            allowed = {Need.COUNTER} if self._swept else set()
            allowed |= set() if is_written else {Need.LOOKUP}
            if line in self._swept:
                continue
            if not line.needs and not line.accesses:
                axis = self._finest(line)
                self._blocked[line] = Blocked(line, f"kept{k}", axis, cuts[line].chunks, is_written)
            elif cuts[line].firm and (line.accesses or line.needs - allowed):
                raise self._refusal(line)

    def _choose_rounds(self, count_steps: Callable[[], int | None]) -> list[Span] | None:
        """None if the op runs just once, as it is."""
        steps, count = self._choose_halos(), self._own.count
        if steps is None and not self._swept:
            return None
        if self._own.loop is not None and self._own.loop.guarded.data:
            foreseen = count_steps()
            count = count if foreseen is None else foreseen
        if count is None or (steps and count > steps * _MOST_ROUNDS):
            raise self._refusal(max(self._halos, key=self._halos.__getitem__))
        rounds = []
        for first, stop in itertools.pairwise(
            [0, *itertools.accumulate(chunks_between(self._sweep, count))]
        ):
            length = steps or max(1, count)
            rounds += [(at, min(at + length, stop)) for at in range(first, stop, length)]
        return rounds

    def _choose_halos(self) -> int | None:
        """Gives how many steps a round takes, or None if it can take them all."""
        reach: Reach = {}
        for steps in itertools.count():
            further = self._lines.after_a_step(reach, list(self._blocked))
            if steps and (further == reach or steps == self._own.count):
                return None
            halos = {line: self._halo(line, further) for line in self._blocked}
            if not steps:
                for line in [line for line, halo in halos.items() if self._is_vain(line, halo)]:
                    if self._cuts[self._finest(line)].firm:
                        raise self._refusal(line)
                    del self._blocked[line], halos[line]
            elif self._own.takes_rounds:
                if steps == _MOST_STEPS or any(map(self._is_too_wide, halos, halos.values())):
                    break
            elif wide := [line for line, halo in halos.items() if self._is_vain(line, halo)]:
                raise self._refusal(wide[0])
            reach = further
            self._halos = {line: (int(a), int(b)) for line, (a, b) in halos.items()}
        return steps

    def _halo(self, line: Line, reach: Reach) -> tuple[float, float]:
        own = [reach.get(axis, (0, 0)) for axis in line.places]
        return max(before for before, _ in own), max(after for _, after in own)

    def _is_vain(self, line: Line, halo: tuple[float, float]) -> bool:
        """Whether every window would hold all of a line that is long."""
        blocked = self._blocked[line]
        return math.inf in halo or (blocked.length > _TINY and all(blocked.are_whole(halo)))

    def _is_too_wide(self, line: Line, halo: tuple[float, float]) -> bool:
        """Whether the points that are computed twice would cost more than another round."""
        blocked, before = self._blocked[line], self._halos[line]
        if max(halo) > max(*before, blocked.typical // 16, min(8, blocked.typical // 4), 2):
            return True
        return any(blocked.are_whole(halo)) and not any(blocked.are_whole(before))

    @property
    def in_rounds(self) -> bool:
        """Its results then start as the carried inputs, and each round changes them."""
        return self._rounds is not None

    @property
    def is_wasteful(self) -> bool:
        """Whether one step alone reaches across much of a block."""
        halos = ((max(self._halos[line]), own.typical) for line, own in self._blocked.items())
        return any(halo > max(8, typical // 2) for halo, typical in halos)

    def grid(self, number: int) -> tuple[Chunks, ...]:
        """The chunks of a result. Along a line that is blocked, each job writes one of them."""
        grid = []
        for axis in self._made[number]:
            line, (chunks, _) = self._lines.of(axis), self._cuts.get(axis, Cut((), False))
            if line in self._blocked:
                chunks = self._blocked[line].chunks(axis)
            elif line in self._swept and len(chunks) == 1:
                starts = (self._swept[line].touched(each, True)[0] for each in self._rounds or ())
                chunks = chunks_between(sorted(starts)[1:], length_of(axis))
            elif line not in self._swept:
                chunks = (length_of((self._own.results[number], axis[1])),)
            grid.append(chunks)
        return tuple(grid)

    def leader(self, number: int, axis: int) -> Axis | None:
        """The axis of an input whose chunks an axis of a result follows."""
        line = self._lines.of(self._made[number][axis])
        return self._sources.get(self._finest(line)) if self._axes_on(line, self._given) else None

    def module(self) -> ModuleOp:
        return self._own.module(self._index, self._extent, self.in_rounds)

    def _extent(self, axis: Axis) -> Index:
        line = self._lines.of(axis)
        if line in self._swept:
            return extents.symbol(self._swept[line].length)
        if line in self._blocked:
            return self._blocked[line].index(axis, length_of(axis))
        return extent_of(axis)

    def _index(self, axis: Axis, least: int) -> Index:
        """What to add to an index into `axis` that is at least `least`, for a window."""
        line = self._lines.of(axis)
        if line in self._swept:
            return -extents.symbol(self._swept[line].start)
        return self._blocked[line].index(axis, least) - least if line in self._blocked else 0

    def rounds(self) -> Iterator[list[Job]]:
        """The jobs of a round all read what the round before it left."""
        blocks = []
        for line, blocked in self._blocked.items():
            axes = self._axes_on(line, self._given + self._made)
            blocks.append([blocked.share(each, self._halos[line], axes) for each in blocked.blocks])
        for steps in [None] if self._rounds is None else self._rounds:
            common = []
            if steps is not None:
                common = [Share({FIRST: steps[0], STEPS: steps[1] - steps[0]}, {}, {})]
                common += [swept.share(steps) for swept in self._swept.values()]
            yield [
                self._job([*common, *(own for _, own in each)], [own for k, own in each if k])
                for each in itertools.product(*map(enumerate, blocks))
            ]

    def _job(self, shares: list[Share], later: list[Share]) -> Job:
        """`later` are those of `shares` that are not the first block of their line."""
        sizes, reads, writes = Share({}, {}, {})
        for share in shares:
            sizes |= share.sizes
            reads |= share.reads
            writes |= share.writes
        job = Job(sizes, [], [])
        for argument, axes in zip(self._own.arguments, self._given):
            whole = [Read([(0, length_of(axis))]) for axis in axes_of(argument)]
            job.reads.append(list(map(reads.get, axes, whole)))
        for value, axes in zip(self._own.results, self._made):
            all_of_it = [Write((0, length_of(axis)), 0) for axis in axes_of(value)]
            own = list(map(writes.get, axes, all_of_it))
            is_repeated = any(share.writes.keys().isdisjoint(axes) for share in later)
            is_empty = any(
                axis in writes and start == stop for axis, ((start, stop), _) in zip(axes, own)
            )
            job.writes.append(None if is_repeated or is_empty else own)
        return job
