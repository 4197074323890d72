"""`map` on a GPU: neighbouring work-items take neighbouring vectors of a launch without loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from castwise.dialects import kernel
from castwise.ir.extents import Index
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Condition
from castwise.passes.schedule.bodies import bodies_of
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.passes.schedule.sweeper import Cut, Sweeper, power_of_two_within, scheduled, width_of
from castwise.passes.schedule.traffic import Sharing, shared_work

_GROUPS = (256, 128, 512)


class _Mapper(Sweeper):
    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        super().__init__(nest.func, nest.room)
        self.schedule, self.large = schedule, len(nest.shape) > 1 and nest.large

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        """One work-item for each vector of the last variable, and one for each scalar left over."""
        fields, shape = scheduled(op, "map", self.schedule["group"]), self.extents_of(op.over.data)
        width = self.room.take_lanes(self.schedule["lanes"])
        if width == 1:
            self.launch(shape, lambda *position: self.body_at(op, position), **fields)
            return

        def cut(row: Sequence[Index]) -> Cut:
            with self.assuming(dict(zip((name for name, _ in op.over.data), row))):
                return self.cut(op, op.over.data[-1][0], shape[-1], width, self.large)

        def body(*position: Index) -> None:
            *row, item = position
            run = cut(row)
            extra = item - run.vectors

            def vector() -> None:
                self.lanes(None, width, lambda k: self.body_at(op, [*row, run.element(item, k)]))

            def edge() -> None:
                inside = [Condition(extra, "<", run.edges)] if run.head != 0 else []
                self.branch(inside, lambda: self.body_at(op, [*row, run.edge(extra)]))

            self.branch([] if run.exact else [Condition(item, "<", run.vectors)], vector, edge)

        with self.points(shape[:-1], "i") as (_, row):
            items = shape[-1] // width + cut(row).most_edges
        self.launch([*shape[:-1], items], body, **fields)


def _candidates(nest: Nest) -> Iterator[Candidate]:
    if nest.loops or nest.rolled:
        return
    launch, most, bodies = nest.launch, power_of_two_within(nest.target.max_group), bodies_of(nest)
    usual = width_of(nest, launch, launch.over.data[-1][0]) if nest.shape else 1
    widths = [n for n in (usual, 2 * usual, usual // 2) if usual > 1 and n <= nest.room.lanes]
    for lanes in widths or [1]:
        for group in dict.fromkeys(min(each, most) for each in _GROUPS):
            work = shared_work(bodies, nest.points, Sharing(False, lanes, group), nest.target)
            yield Candidate(Schedule.of("map", lanes=lanes, group=group), [work])


STRATEGIES = (Strategy("map", _candidates, lambda nest, each: _Mapper(nest, each).run()),)
