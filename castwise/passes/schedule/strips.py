"""Transposes and stencils on a GPU: a work-item takes a few values of one more variable."""

from __future__ import annotations

from collections.abc import Iterator

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Condition
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.passes.schedule.sweeper import Cut, Sweeper, power_of_two_within, scheduled
from castwise.passes.schedule.traffic import plain_work
from castwise.rewriting import analysis
from castwise.rewriting.loops import State

_GROUP = 256


class _Strips(Sweeper):
    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        super().__init__(nest.func, nest.room)
        self.schedule = schedule

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        schedule, shape = self.schedule, self.extents_of(op.over.data)
        axis, across, group = schedule["axis"], schedule["across"], schedule["group"]
        height = self.room.take_lanes(schedule["height"])
        down, run = group // across, Cut(shape[axis], height)
        tiles = list(shape)
        tiles[axis] = extents.ceil_div(shape[axis], height * down)
        tiles[-1] = extents.ceil_div(shape[-1], across)

        def body(*position: Index) -> None:
            *point, strip, column = position
            strip += point[axis] * down
            point[-1] = point[-1] * across + column

            def at(row: Index) -> State:
                return self.body_at(op, [*point[:axis], row, *point[axis + 1 :]])

            def whole() -> None:
                self.lanes(None, height, lambda lane: at(run.element(strip, lane)))

            def partial() -> None:
                left = shape[axis] - strip * height
                self.count(left, [], lambda row, _: at(run.element(strip, row)))

            def inside() -> None:
                self.branch([Condition(strip, "<", run.vectors)], whole, partial)

            self.branch([Condition(point[-1], "<", shape[-1])], inside)

        self.launch([*tiles, down, across], body, **scheduled(op, schedule.strategy, group))


def _candidate(nest: Nest, name: str, axis: int, height: int, across: int) -> Candidate:
    group, height = (
        min(_GROUP, power_of_two_within(nest.target.max_group)),
        min(height, nest.room.lanes),
    )
    schedule = Schedule.of(name, axis=axis, height=height, across=min(across, group), group=group)
    work = plain_work(nest)
    return Candidate(schedule, [work._replace(bytes=work.bytes / 2)])


def _transposes(nest: Nest) -> Iterator[Candidate]:
    axis = analysis.transposed_variable(nest.launch)
    if not nest.loops and not nest.rolled and axis is not None:
        yield _candidate(nest, "transpose", axis, 8, 32)


def _stencils(nest: Nest) -> Iterator[Candidate]:
    if not nest.loops and not nest.rolled and analysis.is_stencil(nest.launch):
        yield _candidate(nest, "stencil", len(nest.shape) - 2, 4, _GROUP)


def _apply(nest: Nest, schedule: Schedule) -> None:
    _Strips(nest, schedule).run()


STRATEGIES = (Strategy("transpose", _transposes, _apply), Strategy("stencil", _stencils, _apply))
