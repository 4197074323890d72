"""A team walks along a stretch of a line, a tile at a step, and carries the total so far."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.schedule.scans.lines import Line, Start
from castwise.passes.schedule.scans.pieces import Elements, Runs, Vectors
from castwise.passes.schedule.scans.team import Team
from castwise.rewriting.loops import State


class _Stretch(NamedTuple):
    """Whole pieces, and the elements before and after them, each as a first one and a count."""

    head: tuple[Index, Index]
    pieces: Elements
    tail: tuple[Index, Index]


class Walk(NamedTuple):
    """In a tile, each member takes `slots` pieces: vectors of `lanes`, runs, or else elements.

    The members of a squad take neighbouring pieces, and a squad takes all of its slots in a row.
    """

    line: Line
    team: Team = Team()
    slots: int = 1
    levels: int = 1
    lanes: int = 1
    run: int = 0
    head: Index = 0
    """How many elements come before the first vector that is aligned."""
    when: Sequence[Condition] = ()
    """Otherwise this is a spare work-item, which repeats another's line and stores nothing."""

    def scan(self, first: Index, length: Index, base: Start = None) -> None:
        line, team = self.line, self.team
        head, pieces, tail = self._cut(first, length)
        leads = [*self.when, Condition(team.member, "<", 1)]
        if head[1] != 0:
            with line.out.assuming(when=leads):
                base = line.in_order(*head, base, stores=True)

        def step(tile: Index, start: Start) -> State:
            places = self._places(pieces, tile)
            loaded = [pieces.load(piece) for piece, _ in places]
            loaded = [pieces.prefixes(each) for each in loaded]
            totals = [pieces.total(each) for each in loaded]
            if tail[1] != 0:  # only the tail comes after the spare pieces
                totals = [line.either(at[1], each, None) for at, each in zip(places, totals)]
            ranks = [team.in_squad(line, each) for each in totals]
            before, total = team.between_squads(line, line.total([each for _, each in ranks]))
            start = line.after(start, before)
            for (piece, inside), own, (nearer, squad) in zip(places, loaded, ranks):
                with line.out.assuming(when=[*self.when, *inside]):
                    pieces.finish(piece, line.after(start, nearer), own)
                start = line.join(start, squad)
            return start if carries_on and start else total

        steps = extents.ceil_div(pieces.count, team.size * self.slots)
        if carries_on := team.size == self.levels == 1 and not (base and line.scan.rounds):
            end = line.out.count(steps, base or line.identity(), step)
        else:
            end = line.join(base, line.chain(steps, self.levels, base, step))
        if tail[1] != 0:
            line.out.branch(leads, lambda: line.in_order(*tail, end, stores=True))

    def total(self, first: Index, length: Index) -> State:
        """Every member gets it."""
        line = self.line
        head, pieces, tail = self._cut(first, length)

        def step(tile: Index, start: Start) -> State:
            places = self._places(pieces, tile)
            loaded = [pieces.load(piece) for piece, _ in places]
            return line.total([line.either(at[1], each, None) for at, each in zip(places, loaded)])

        steps = extents.ceil_div(pieces.count, self.team.size * self.slots)
        own = line.chain(steps, self.levels, None, step, pieces.width)
        total = self.team.total(line, pieces.total(pieces.prefixes(own)))
        return line.in_order(*tail, line.in_order(*head, total, stores=False), stores=False)

    def _cut(self, first: Index, length: Index) -> _Stretch:
        line, none = self.line, (first, 0)
        if self.run:
            return _Stretch(none, Runs(line, first, length, self.run), none)
        if self.lanes == 1:
            return _Stretch(none, Elements(line, first, length), none)
        head, rest = self.head, length
        if head != 0:
            head, rest = extents.minimum(head, length), extents.maximum(0, length - head)
        pieces = Vectors(line, first + self.head, rest, self.lanes)
        whole = pieces.count * self.lanes
        return _Stretch((first, head), pieces, (pieces.origin + whole, rest - whole))

    def _places(self, pieces: Elements, tile: Index) -> list[tuple[Index, list[Condition]]]:
        """A slot past the end takes the last piece, so that every load is unconditional."""
        team = self.team
        if team.size * self.slots == 1:
            return [(tile, [])]
        squad, rank = team.member // team.squad, team.member % team.squad
        first = (tile * team.squads + squad) * self.slots * team.squad + rank
        own = (first + slot * team.squad for slot in range(self.slots))
        return [
            (extents.minimum(k, pieces.count - 1), [Condition(k, "<", pieces.count)]) for k in own
        ]
