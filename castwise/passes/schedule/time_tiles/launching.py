"""The host's part of a tiled stencil: a loop of launches that each write new buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.schedules import Schedule
from castwise.passes.schedule.nest import Nest
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder
from castwise.rewriting.stencils.flow import Flow
from castwise.rewriting.stencils.tiles import Tiling

_NAME = "named'"


class Leg(NamedTuple):
    """The steps that one launch takes, of which there is at least one."""

    first: Index
    steps: Index
    sources: Sequence[Value]
    targets: Sequence[Value]
    fields: dict[str, Any]
    """For the launch."""


Emitter = Callable[[LoopBuilder, Flow, Tiling, Leg], None]


def wrapped(index: Index, extent: Index, least: int) -> Index:
    """`index % extent`, for an index of at least `-least`. C's remainder would keep its sign."""
    return (index + extents.ceil_div(least, extent) * extent) % extent


def named(out: LoopBuilder, limit: Index, value: Value) -> Index:
    out.let(_NAME, limit, value)
    return out.names[_NAME]


def computed(out: LoopBuilder, op: Op, operands: list[Value]) -> Value:
    """For an op that needs no exchange. A neighbour is such if all points have the same value."""
    return operands[0] if isinstance(op, kernel.NeighbourOp) else out.rewrite(op, operands)[0]


class Legs(LoopBuilder):
    def __init__(self, nest: Nest, schedule: Schedule, tiling: Tiling, emitter: Emitter) -> None:
        super().__init__(nest.func)
        self.schedule, self.tiling, self.emitter = schedule, tiling, emitter

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if (stencil := kernel.stencil_in(op)) is None:
            return super().rewrite(op, operands)
        flow, tiling, schedule = Flow(stencil), self.tiling, self.schedule
        name = f"{flow.counter}_legs"
        while name in self.size_names:
            name += "_"
        first = extents.symbol(name) * tiling.steps
        equal = flow.count % tiling.steps == 0
        steps = tiling.steps if equal else extents.minimum(tiling.steps, flow.count - first)
        core = " x ".join(map(str, tiling.core))
        why = f"it takes up to {tiling.steps} steps, on overlapping tiles that give {core} points"
        fields = op.settings | {"group": tiling.group, "strategy": schedule.strategy, "why": why}
        fields = {key: value for key, value in fields.items() if key != "over"}
        fields["schedule"] = schedule

        def leg() -> None:
            sources = [self.values[field] for field in stencil.fields]
            targets = [self.one(kernel.AllocOp, (), source.type) for source in sources]
            self.emitter(self, flow, tiling, Leg(first, steps, sources, targets, fields))
            for source, target in zip(sources, targets):
                self.emit(kernel.MoveOp, (target, source), ())

        over = ((name, extents.ceil_div(flow.count, tiling.steps)),)
        self.emit(kernel.StepsOp, (), (), (self.statements(leg),), over=over, covers=tiling.steps)
        return []
