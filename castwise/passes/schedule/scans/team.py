"""Finds prefixes across the work-items that share a line: by shuffles, then in local memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from castwise.dialects import kernel
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.schedule.scans.lines import Line, Start, width_of
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import State

_LARGEST_SET = 32


class Team(NamedTuple):
    """`size` members along the axis, for each of `across` neighbouring lines.

    Members that follow each other form squads, which lie in one warp. A team of several squads
    is a whole work-group.
    """

    size: int = 1
    member: Index = 0
    squad: int = 1
    across: int = 1
    column: Index = 0

    @property
    def squads(self) -> int:
        return self.size // self.squad

    def in_squad(self, line: Line, own: State) -> tuple[Start, State]:
        """The total of the members before this one in its squad, and that of the whole squad."""
        before: Start = None
        for step in (1 << bit for bit in range(self.squad.bit_length() - 1)):
            other = [_exchange(line, value, step * self.across) for value in own]
            later = [Condition(self.member // step % 2, "==", 1)]
            before = line.either(
                later, other if before is None else line.join(other, before), before
            )
            own = line.join(own, other)
        return before, own

    def between_squads(self, line: Line, own: State) -> tuple[Start, State]:
        """From the total of this member's squad, to that of the squads before it, and of all.

        The first few members each scan a set of those totals. What is read after one of the two
        barriers is next written after the other, so a loop needs no third one.
        """
        out, squads, squad = line.out, self.squads, self.member // self.squad
        if squads == 1:
            return None, own
        sets = sets_of(squads)
        size, room = squads // sets, self.across * line.width
        given, starts, totals = (local_arrays(line, n * room) for n in (squads, squads, sets))

        def read(arrays: Sequence[Value], slot: Index) -> State:
            return line.read(arrays, slot * room + self.column * line.width, aligned=True)

        def write(state: State, arrays: Sequence[Value], slot: Index) -> None:
            line.write(state, arrays, slot * room + self.column * line.width, aligned=True)

        def lead() -> None:
            which = self.member if sets > 1 else 0

            def advance(k: Index, total: State) -> State:
                write(total, starts, which * size + k)
                return line.join(total, read(given, which * size + k))

            write(out.count(size, line.identity(), advance), totals, which)

        def gather(k: Index, both: State) -> State:
            total = line.join(both[len(own) :], read(totals, k))
            return line.either([Condition(k, "<", squad // size)], total, both[: len(own)]) + total

        with out.assuming(when=[Condition(self.member % self.squad, "<", 1)]):
            write(own, given, squad)
        out.emit(kernel.BarrierOp, (), (), local=True)
        out.branch([Condition(self.member, "<", sets)], lead)
        out.emit(kernel.BarrierOp, (), (), local=True)
        if sets == 1:
            return read(starts, squad), read(totals, 0)
        both = out.count(sets, line.identity() * 2, gather)
        return line.join(both[: len(own)], read(starts, squad)), both[len(own) :]

    def total(self, line: Line, own: State) -> State:
        return self.between_squads(line, self.in_squad(line, own)[1])[1]


def sets_of(squads: int) -> int:
    return 1 if squads <= _LARGEST_SET else squads // _LARGEST_SET


def local_slots(squads: int) -> int:
    """How many states of each line `between_squads` holds in local memory."""
    return 0 if squads == 1 else 2 * squads + sets_of(squads)


def local_arrays(line: Line, length: int) -> list[Value]:
    """One for each value of the state, declared at the top level of the launch."""
    out, scope = line.out, line.out.scope
    while scope.parent is not None and scope.parent.parent is not None:
        scope = scope.parent
    with out.inside(scope):
        return [out.one(kernel.LocalOp, (), Tensor(dtype, (length,))) for dtype in line.scan.dtypes]


def _exchange(line: Line, value: Value, mask: int) -> Value:
    if not value.shape:
        return line.out.one(kernel.ExchangeOp, (value,), value.type, mask=mask)
    lanes = range(width_of([value]))
    return line.pick([_exchange(line, line.pick([value], [k]), mask) for k in lanes], lanes)
