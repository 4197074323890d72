"""Schedules a launch whose body is a whole program: vectors on a CPU, and a team on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import MemoryEffectKind

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import unflatten
from castwise.ir.op import Op, ops_of
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Condition
from castwise.ir.traits import affected
from castwise.passes.schedule.borders import Borders, borders_of
from castwise.passes.schedule.growth import Room
from castwise.passes.schedule.products.direct import run_in_thread
from castwise.passes.schedule.scans import stepping
from castwise.passes.schedule.scans.scan import Scan
from castwise.passes.schedule.sweeper import SHORT_ROW, Cut, Sweeper, scheduled
from castwise.passes.schedule.threads import CpuScheduler
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import State

_STRATEGY = "steps"
_LONE_GROUP = 32
"""For work-items that each run a program of their own. Small groups spread over the device."""
_FEW_POINTS = 4
_UNIFORM = (kernel.ForOp, kernel.WhileOp, kernel.IfOp)


def _inner_loops(op: Op) -> list[kernel.LoopOp]:
    return [each for each in op.block().walk() if isinstance(each, kernel.LoopOp)]


class ThreadScheduler(CpuScheduler):
    """Each loop runs in vectors, along itself or along the loops in it, and its ends in scalars."""

    def __init__(self, function: FuncOp, room: Room) -> None:
        super().__init__(function, room, Schedule(_STRATEGY))
        self._borders, self._in_lanes = Borders(), False
        lets = (op.over.data[0] for op in function.walk() if isinstance(op, kernel.LetOp))
        self._slots = {name: limit for name, limit in lets if isinstance(limit, int)}

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        shape = self.extents_of(op.over.data)
        self.launch(shape, lambda *at: self.body_at(op, at), **scheduled(op, _STRATEGY, 1))

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if (scan := stepping.long_scan(self, op)) is None:
            return super().rewrite(op, operands)
        stepping.alone(self, scan, vectors=not self.row_loops)
        return operands

    def rewrite_loop(self, op: kernel.LoopOp, starts: State) -> State:
        if not self.row_loops and run_in_thread(self, op):
            return []
        if self.row_loops or not op.over.data or not self._suits_vectors(op):
            return super().rewrite_loop(op, starts)
        self.row_loops, self._borders = [op], borders_of(op, self._slots)
        totals = super().rewrite_loop(op, starts)
        self.row_loops = []
        return totals

    def width(self, root: Operation, name: str) -> int:
        """Sums down columns wait on their accumulators, and so gain from twice as many."""
        width = super().width(root, name)
        assert isinstance(root, kernel.LoopOp)
        extent = self.renamed(root.over.data[-1][1])
        if width > 1 and _inner_loops(root) and not self.sizes.at_most(extent, SHORT_ROW):
            return min(2 * width, kernel.VECTOR_WIDTHS[-1])
        return width

    def row_cut(self, extent: Index, width: int) -> Cut:
        return Cut(extent, width, self._borders.head, tail=self._borders.tail)

    def lanes(self, op: kernel.LoopOp | None, width: int, body: Callable[[Index], State]) -> State:
        self._in_lanes = True
        totals = super().lanes(op, width, body)
        self._in_lanes = False
        return totals

    def settings(self, op: Op) -> dict[str, Any]:
        fields, borders = op.settings, self._borders
        if self._in_lanes and op in borders.loads:
            fields["guarded"] = False
        elif self._in_lanes and isinstance(op, kernel.TestOp):
            fields["conditions"] = [c for c in op.conditions.data if c not in borders.conditions]
        return op.map_indices(fields, self.renamed)

    def _suits_vectors(self, op: kernel.LoopOp) -> bool:
        name, extent = op.over.data[-1]
        scans = filter(None, (stepping.long_scan(self, each) for each in ops_of(op.block())))
        if any(scan.anchor.stride(scan.name) == 1 for scan in scans):
            return False
        if self.sizes.at_most(self.renamed(extent), _FEW_POINTS) or any(
            not kernel.is_buffer(buffer) for buffer in affected(op, MemoryEffectKind.WRITE)
        ):
            return False
        for inner in _inner_loops(op):
            along = inner.over.data[-1] if inner.over.data else ("", 1)
            contiguous = any(a.stride(along[0]) == 1 for a in analysis.accesses(inner))
            across = any(
                a.moves_with(name) and not a.stride(name) for a in analysis.accesses(inner)
            )
            if (
                contiguous
                and across
                and not self.sizes.at_most(self.renamed(along[1]), _FEW_POINTS)
            ):
                return False
        return True


class TeamScheduler(Sweeper):
    """All the members run the scalar code alike, and the first one does its stores.

    They share out each outermost loop. A barrier stands between two accesses to one buffer, of
    which one is a store, and at the end of each loop and branch that has had any.
    """

    def __init__(self, function: FuncOp, room: Room) -> None:
        super().__init__(function, room)
        self._team, self._together = 1, False
        self._member: Index = 0
        self._written: set[SSAValue] = set()
        self._pending: dict[SSAValue | None, set[str]] = {}
        """The accesses since the last barrier: `load`, `store`, or `first` for member 0's store."""

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        shape, team = self.extents_of(op.over.data), op.team.data
        self._team, self._together, self._pending = team, team > 1, {}
        self._written = set(filter(kernel.is_buffer, affected(op, MemoryEffectKind.WRITE)))

        def body(*position: Index) -> None:
            self._member = position[-1]
            self.body_at(op, position[:-1])

        group = team if team > 1 or not shape else min(_LONE_GROUP, self.target.max_group)
        self.launch([*shape, team], body, **scheduled(op, _STRATEGY, group))

    def _barrier(self) -> None:
        if self._pending:
            self.emit(kernel.BarrierOp, (), ())
            self._pending = {}

    def _access(self, kinds: dict[SSAValue, set[str]]) -> None:
        kinds = {buffer: each for buffer, each in kinds.items() if buffer in self._written}
        for buffer, each in kinds.items():
            if buffer in self._pending and each | self._pending[buffer] not in (
                {"load"},
                {"first"},
            ):
                self._barrier()
        for buffer, each in kinds.items():
            self._pending.setdefault(buffer, set()).update(each)

    def inline(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        results = super().inline(block, arguments)
        if self._together and isinstance(block.parent_op(), (*_UNIFORM, kernel.LoopOp)):
            self._barrier()
        return results

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if (scan := stepping.long_scan(self, op)) is not None and self._scans(scan):
            return operands
        if not self._together:
            return super().rewrite(op, operands)
        if isinstance(op, _UNIFORM):
            return self._region(op, operands)
        if isinstance(op, kernel.ExitOp):
            self._pending = {}
        elif isinstance(op, kernel.LoadOp):
            self._access({op.buffer: {"load"}})
        elif isinstance(op, kernel.StoreOp) and op.buffer in self._written:
            self._access({op.buffer: {"first"}})
            with self.assuming(when=[Condition(self._member, "==", 0)]):
                return super().rewrite(op, operands)
        return super().rewrite(op, operands)

    def _scans(self, scan: Scan) -> bool:
        """Tells whether it has emitted the scan. Each member needs all of a private buffer."""
        if not self._together:
            stepping.alone(self, scan)
            return True
        stores, loads = (
            affected(scan.loop, kind) for kind in (MemoryEffectKind.WRITE, MemoryEffectKind.READ)
        )
        if not stores <= self._written:
            return False
        self._access({b: {"store" if b in stores else "load"} for b in stores | loads})
        self._together = False
        if stepping.suits_a_team(self, scan, self._team):
            stepping.together(self, scan, self._team, self._member)
        else:
            self.branch([Condition(self._member, "==", 0)], lambda: stepping.alone(self, scan))
        self._together = True
        return True

    def _region(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        """One that touches nothing which is pending needs no barrier before it."""
        used = affected(op, MemoryEffectKind.READ) | affected(op, MemoryEffectKind.WRITE)
        if not used.isdisjoint(self._pending):
            self._barrier()
        pending, self._pending = self._pending, {}
        results = super().rewrite(op, operands)
        self._pending = pending
        return results

    def rewrite_loop(self, op: kernel.LoopOp, starts: State) -> State:
        shape = self.extents_of(op.over.data)
        if not self._together:
            return super().rewrite_loop(op, starts)
        stores, loads = (
            affected(op, kind) for kind in (MemoryEffectKind.WRITE, MemoryEffectKind.READ)
        )
        own = {each.buffer for each in op.walk() if isinstance(each, kernel.PrivateOp)}
        total = extents.product(shape)
        few = bool(starts or _inner_loops(op)) and self.sizes.at_most(total, _FEW_POINTS)
        few = few or stepping.needs_the_team(self, op, total)
        if few or not stores <= self._written | own:  # each member needs all of a private buffer
            self._barrier()
            return super().rewrite_loop(op, starts)
        self._access({b: {"store" if b in stores else "load"} for b in stores | loads})
        team, member = self._team, self._member

        def turn(k: Index, state: State) -> State:
            items = self.body_at(op, unflatten(k * team + member, shape))
            return self.join(op, state, items)

        self._together = False
        state = self.serial.along(op, (total + team - 1 - member) // team, starts, turn)
        if starts:
            state = self.emit(
                kernel.CombineOp, state, op.types, [self.copy_region(op, 1)], across=team
            )
            self._pending.setdefault(None, set())  # its local memory is used again by the next step
        self._together = True
        return state
