"""What has to be known of some host ops before they can be written as one kernel."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir.op import Op
from castwise.passes.map_loops.copying import body_of
from castwise.passes.map_loops.dependence import touches
from castwise.passes.map_loops.policy import Policy

_SHORT_LOOP = 8


class Outline:
    """`spread` is a loop whose steps go to different points of the launch.

    With `loops_on`, a point takes several of them even if none is long.
    """

    def __init__(
        self, ops: Sequence[Op], policy: Policy, team: int, spread: Op | None, *, loops_on: bool
    ) -> None:
        self._loops_on = loops_on or policy.target.cpu
        self._policy, self._team, self._spread = policy, team, spread
        self.shared: set[Op] = set()
        """The loops whose steps the members of a team share out."""
        self.stops: dict[Op, int] = {}
        """The loops at which the kernel can stop, numbered from 1."""
        self.holds: dict[Op, range] = {}
        """For each op that has such loops in it, their numbers."""
        self.live: dict[Op, list[SSAValue]] = {}
        """For such an op: the buffers of its own block that have content while it runs."""
        self._block(ops)

    def _block(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if isinstance(op, kernel.StepsOp | kernel.ChooseOp):
                self._visit(op)
        if not any(op in self.holds for op in ops):
            return
        spans: dict[SSAValue, list[int]] = {}
        for position, op in enumerate(ops):
            for buffer in dict.fromkeys(touch.buffer for touch in touches([op])):
                spans.setdefault(buffer, []).append(position)
            if isinstance(op, kernel.BindOp):  # a kernel that resumes reads it again
                spans[op.source].append(len(ops))
        own = [op.buffer for op in ops if isinstance(op, kernel.AllocOp) and op.buffer in spans]
        for position, op in enumerate(ops):
            if op in self.holds:
                self.live[op] = [b for b in own if spans[b][0] <= position <= max(spans[b])]

    def _visit(self, op: kernel.StepsOp | kernel.ChooseOp) -> None:
        is_loop, first = isinstance(op, kernel.StepsOp), len(self.stops) + 1
        in_team = self._team > 1 and op is not self._spread
        if in_team and isinstance(op, kernel.StepsOp) and self._policy.can_share_out(op):
            self.shared.add(op)
            return
        for region in range(len(op.regions)):
            self._block(body_of(op, region))
        if is_loop and (len(self.stops) >= first or not self._is_short(op)):
            self.stops[op] = len(self.stops) + 1
        if len(self.stops) >= first:
            self.holds[op] = range(first, len(self.stops) + 1)

    def _is_short(self, op: Op) -> bool:
        assert isinstance(op, kernel.StepsOp)
        if op is self._spread:
            return not self._loops_on
        counts = [count for _, count in op.over.data]
        few = bool(counts) and isinstance(counts[0], int) and counts[0] <= _SHORT_LOOP
        return few and not self._policy.target.max_iterations
