"""Where a loop runs fastest: in one work-item, in a work-group, in many, or from the host."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import function, kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.ranges import UNBOUNDED
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.passes.map_loops.amounts import amount, is_open, parallel_parts
from castwise.passes.map_loops.copying import body_of
from castwise.passes.map_loops.dependence import allocated, touches
from castwise.rewriting import analysis

_PRIVATE_ELEMENTS = 64
_PINNED_EXTENT = 4
"""An array with extents up to this is kept in registers, and so compiled for each of them."""
_SEGMENT = 64
"""The guess for a length whose two ends come from data."""

_CPU_LAUNCH = 2**17
"""A launch of fewer elements has so few tiles that its threads gain less than it costs."""
_CPU_CACHED = 2**20
"""A larger step leaves the caches, and needs a launch's schedule, which suits the prefetcher."""
_GROUP_TURNS = 32
"""A work-group that takes more turns at an array than this is slower than a launch.

Twice as many pay where the host would have to wait for a loop's test.
"""
_TEAM, _LONE_TEAM = 256, 1024
_SCALAR_WORK = 24
"""Up to this, the barriers of a team would cost more than it gains."""
_UNBROKEN_WORK = 2**28
_BUSY_POINTS = 2**15
_FEW_POINTS = 7
_SMALL_MATRIX = 256
_ARGUMENT_ROOM = 40
"""Among a kernel's arguments, for sizes and for the state of a loop that is resumed."""


class Policy:
    def __init__(self, func: FuncOp, sizes: Sizes) -> None:
        self.target, self.sizes = function.target_of(func), sizes
        binds = (op for op in func.walk() if isinstance(op, kernel.BindOp))
        self._from_data = {name for op in binds for name, _ in op.defines}
        most = 1 if self.target.cpu else min(_LONE_TEAM, self.target.max_group)
        self.full_team = extents.power_of_two_within(most)

    def _likely(self, extent: Index) -> Index:
        segment = len(extents.names(extent) & self._from_data) > 1
        return _SEGMENT if segment else self.sizes.most(self._halfway(extent))

    def _halfway(self, extent: Index) -> Index:
        """The length of `x[::i]` is large only at the first few steps, so it is taken midway."""
        calls = (a for term in extents.terms(extent) for a in term if isinstance(a, extents.Call))
        divisors = [each.right for each in calls if each.function == "floordiv"]
        if not all(extents.is_nonnegative(each - 1) for each in divisors):
            return extent
        counters = (extents.names(*divisors) & self.sizes.moving.keys()) - self._from_data
        counts = {name: self.sizes.most(self.sizes.moving[name]) for name in counters}
        middle = {k: extents.maximum(n, 0) // 2 for k, n in counts.items() if n != UNBOUNDED}
        return extents.substitute(extent, middle)

    def fits(self, ops: Sequence[Op], limit: int) -> bool:
        """Whether each part that could be shared out has at most that many elements."""
        amounts = dict.fromkeys(amount([op], self._likely) for op in parallel_parts(ops))
        return all(self.sizes.at_most(each, limit) for each in amounts)

    def is_scalar(self, ops: Sequence[Op]) -> bool:
        return self.fits(ops, _SCALAR_WORK)

    def private_shape(self, buffer: SSAValue) -> tuple[int, ...] | None:
        """Its shape, if it is small enough for each work-item to hold."""
        shape = []
        for extent in type_of(buffer).shape:
            known = (
                extent if isinstance(extent, int) else self.sizes.exactly(extent, _PINNED_EXTENT)
            )
            if not known:
                return None
            shape.append(known)
        return tuple(shape) if extents.product(shape) in range(_PRIVATE_ELEMENTS + 1) else None

    def can_share_out(self, loop: kernel.StepsOp) -> bool:
        """Whether the members of a team can each take some of its steps, and never stop in one."""
        if not loop.independent.data or is_open(loop):
            return False
        longest = self.target.max_iterations // 8 or _UNBROKEN_WORK
        if not self.sizes.at_most(amount([loop], self.sizes.most), longest):
            return False
        return all(self.private_shape(buffer) is not None for buffer in allocated([loop]))

    def loses_reuse(self, op: Op, variable: str | int) -> bool:
        """Whether `op` is a large product, of which each row alone would read all of a matrix."""
        if not isinstance(op, kernel.LaunchOp) or not isinstance(variable, str):
            return False
        for loop in analysis.loops_of(op):
            for access in analysis.accesses(loop):
                own, summed = (
                    [b for b in o.over.data if access.moves_with(b[0])] for o in (op, loop)
                )
                if own and summed and not access.moves_with(variable):
                    matrix = analysis.length((*own, *summed))
                    if self.sizes.exceeds(matrix, _SMALL_MATRIX):
                        return True
        return False

    def suits_wavefront(self, step: Sequence[Op]) -> bool:
        """A step that is wide in itself keeps the device busy as it is."""
        return self.fits(step, _GROUP_TURNS * self.full_team) and self.can_sink(step)

    def can_sink(self, ops: Sequence[Op]) -> bool:
        """Whether one kernel can hold them at all."""
        if any(map(_is_placed, _within(ops))):
            return False
        local = allocated(ops)
        used = {touch.buffer for touch in touches(ops)}
        taken = [b for b in used if b not in local or self.private_shape(b) is None]
        if len(taken) + _ARGUMENT_ROOM > self.target.max_argument_bytes // 8:
            return False
        if not self.target.max_iterations:
            return True
        whole = [op for op in _within(ops) if isinstance(op, kernel.LaunchOp | kernel.MoveOp)]
        return self.sizes.at_most(amount(whole, self.sizes.most), self.target.max_iterations // 2)

    def is_small(self, op: Op) -> bool:
        """Whether one work-item or one work-group runs it faster than launches would."""
        if not self.target.cpu:
            for part in parallel_parts([op]):
                if isinstance(part, kernel.StepsOp) and not self.can_share_out(part):
                    return False
        turns = _GROUP_TURNS * (2 if isinstance(op, kernel.StepsOp) and op.flag else 1)
        limit = _CPU_LAUNCH if self.target.cpu else turns * self.full_team
        return self.fits([op], limit) and self.can_sink([op])

    def team_for(self, ops: Sequence[Op]) -> int:
        """For a launch with one point."""
        if self.full_team == 1 or self.is_scalar(ops):
            return 1
        return min(self.full_team, _TEAM if self.fits(ops, 2 * _TEAM) else _LONE_TEAM)

    def team_for_steps(self, loop: kernel.StepsOp) -> int:
        """For each step of an independent loop. 0 if the host had better run it."""
        body, ((_, count),) = body_of(loop), loop.over.data
        if not self.can_sink([loop]):
            return 0
        if self.is_scalar(body):
            return 1
        if self.sizes.at_most(count, _FEW_POINTS) and not self.fits(body, _CPU_LAUNCH):
            return 0
        if self.full_team == 1:
            plain = all(isinstance(op, kernel.LaunchOp | kernel.AllocOp) for op in body)
            return 0 if plain and not self.fits(body, _CPU_CACHED) else 1
        if self.fits(body, _TEAM // 2):
            return 1 if self.sizes.exceeds(count, _BUSY_POINTS) else min(32, self.full_team)
        return min(self.full_team, _TEAM)


def _within(ops: Sequence[Op]) -> list[Op]:
    return [each for op in ops for each in op.walk() if isinstance(each, Op)]


def _is_placed(op: Op) -> bool:
    scheduled = isinstance(op, kernel.LaunchOp) and (op.group.data or op.team.data)
    allocates_by = isinstance(op, kernel.BindOp) and op.is_sizing
    return bool(scheduled) or allocates_by or isinstance(op, kernel.RoundsOp | kernel.StencilOp)
