"""Goes through the host's ops, and hands those that run better on the device to a launcher."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.dialects import kernel
from castwise.ir import extents, ranges
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.types import type_of
from castwise.passes.map_loops.copying import HostCopier
from castwise.passes.map_loops.dependence import touches
from castwise.passes.map_loops.launching import Launcher
from castwise.passes.map_loops.policy import Policy
from castwise.passes.map_loops.status import Status
from castwise.rewriting.builder import Value

_LONGEST_RUN = 48
_STRUCTURED = (kernel.StepsOp, kernel.ChooseOp)


def _late_allocations(ops: Iterable[Op]) -> Iterator[Op]:
    """Each allocation just before its first use, so that it goes into a kernel with that."""
    pending: dict[SSAValue, Op] = {}
    for op in ops:
        if isinstance(op, kernel.AllocOp):
            pending[op.buffer] = op
            continue
        used = dict.fromkeys(touch.buffer for touch in touches([op])) if pending else {}
        yield from [pending.pop(buffer) for buffer in used if buffer in pending]
        yield op
    yield from pending.values()


def _is_used_outside(buffer: SSAValue, ops: set[Op], block: Block) -> bool:
    return any(block.find_ancestor_op_in_block(use.operation) not in ops for use in buffer.uses)


def _unit(team: int) -> str:
    return "work-item" if team == 1 else "work-group"


class Placer(HostCopier):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.policy, self.status = Policy(function, self.sizes), Status(self, function)
        self._top, self._in_loop = self.scope, False

    def settings(self, op: Op) -> dict[str, Any]:
        fields = super().settings(op)
        fields.pop("position", None)
        if isinstance(op, kernel.LoadOp) and op.guarded.data and self._stays_inside(op):
            fields["guarded"] = False
        if isinstance(op, kernel.LoadOp | kernel.StoreOp) and self.offsets.get(op.buffer, 0) != 0:
            if fields.get("guarded") and not self.target.cpu and not op.operands[1:]:
                # Beyond its ends lies memory that other work-items may be writing.
                last = self.renamed(extents.product(type_of(op.buffer).shape)) - 1
                fields["at"] = extents.maximum(0, extents.minimum(fields["at"], last))
            fields["at"] += self.offsets[op.buffer]
        return fields

    def _stays_inside(self, load: kernel.LoadOp) -> bool:
        """As it does at a position that only the counters move. Drivers merge no guarded loads."""
        at, size = load.at.data, extents.product(type_of(load.buffer).shape)
        if load.offset or not extents.names(at) <= self.size_names:
            return False
        gaps = (ranges.greatest(gap, self.sizes.moving) for gap in (-at, at - size + 1))
        return all(gap is not None and extents.is_nonnegative(-self.renamed(gap)) for gap in gaps)

    def inline(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        owner = block.parent_op()
        if not isinstance(owner, FuncOp | kernel.HostOp):
            return super().inline(block, arguments)
        self.values.update(zip(block.args, arguments, strict=True))
        location, ops = self.location, list(_late_allocations(ops_of(block)))
        while ops:
            count = self._run_length(ops)
            self._place(ops[: count or 1], block, sinks=bool(count))
            del ops[: count or 1]
        if isinstance(owner, FuncOp) or (isinstance(owner, kernel.StepsOp) and owner.flag):
            self.status.report()
        self.location = location
        return [self.values[value] for value in yielded(block)]

    def _fits_in(self, op: Op) -> bool:
        """Whether it can join other ops in a kernel with one point."""
        policy = self.policy
        if isinstance(op, kernel.StepsOp) and op.independent.data:
            count = op.over.data[0][1]
            return isinstance(count, int) and count < 8 and policy.is_small(op)
        if isinstance(op, kernel.LaunchOp | kernel.MoveOp) and not self.target.cpu:
            return policy.is_scalar([op]) and policy.can_sink([op])
        if isinstance(op, kernel.MoveOp):
            return policy.is_scalar([op])  # the host swaps buffers for nothing
        return policy.is_small(op)

    def _run_length(self, ops: Sequence[Op]) -> int:
        """How many of the first ops should become one kernel with one point, or 0."""
        policy, count, teams = self.policy, 0, set[int]()
        for position, op in enumerate(ops[:_LONGEST_RUN]):
            if isinstance(op, kernel.AllocOp):
                continue
            # The ops after these may rely on them, and so must be in the same kernel.
            if isinstance(op, kernel.BindOp) or (isinstance(op, kernel.CheckOp) and op.when.data):
                worth = isinstance(op, kernel.BindOp) or count
                if (
                    worth
                    and len(ops) < 4 * _LONGEST_RUN
                    and all(map(self._fits_in, ops[position:]))
                ):
                    count = len(ops) if policy.can_sink(ops) else count
                break
            if not self._fits_in(op):
                break
            teams |= {policy.team_for([op]) > 1} if isinstance(op, _STRUCTURED) else set()
            if len(teams) > 1 or not policy.can_sink(ops[: position + 1]):
                break
            count = position + 1
        acting = [op for op in ops[:count] if not isinstance(op, kernel.AllocOp)]
        waits = self._in_loop and any(isinstance(op, kernel.CheckOp) for op in acting)
        gains = waits or acting[1:] or any(isinstance(op, _STRUCTURED) for op in acting)
        return count if gains else 0

    def _place(self, ops: Sequence[Op], block: Block, *, sinks: bool) -> None:
        op, policy = ops[0], self.policy
        self.location = next((o for o in ops if isinstance(o, _STRUCTURED)), ops[-1]).location
        if sinks:
            inside = set(ops)
            allocations = (each for each in ops if isinstance(each, kernel.AllocOp))
            shared = [a for a in allocations if _is_used_outside(a.buffer, inside, block)]
            self.rewrite_all(shared)
            rest, team = [each for each in ops if each not in shared], policy.team_for(ops)
            fresh = [each.buffer for each in shared]
            why = f"its steps are small, and run in one {_unit(team)}"
            launcher = Launcher(self, policy, self.status, rest, team, fresh=fresh)
            launcher.emit(why, runs_once=self.scope is self._top)
        elif (
            isinstance(op, kernel.StepsOp)
            and op.independent.data
            and (team := policy.team_for_steps(op))
        ):
            why = f"its steps are independent, and each runs in a {_unit(team)}"
            Launcher(self, policy, self.status, ops, team, op).emit(why, runs_once=False)
        else:
            self._on_host(op)

    def _on_host(self, op: Op) -> None:
        outer = self._in_loop
        if isinstance(op, kernel.StepsOp):
            self._in_loop = True
            if any(isinstance(each, kernel.CheckOp) for each in op.walk()):
                self.status.prepare()
                self.status.unread = True  # by an earlier step
        elif isinstance(op, kernel.CheckOp) and self.status.is_unread:  # an earlier error wins
            self.only_if(op.when.data, self.status.report)
        elif isinstance(op, kernel.BindOp):  # a kernel that failed has not written the number
            self.status.report()
        self.rewrite_all([op])
        self._in_loop = outer
