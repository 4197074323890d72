"""`map` on a GPU: neighbouring work-items take neighbouring vectors of a launch without loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from castwise.dialects import kernel
from castwise.dialects.target import WARP
from castwise.ir import extents
from castwise.ir.extents import Index, power_of_two_within
from castwise.ir.index_maps import unflatten
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Condition
from castwise.passes.schedule.bodies import Body, bodies_of
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.passes.schedule.sweeper import Cut, Sweeper, scheduled, width_of
from castwise.passes.schedule.traffic import Sharing, shared_work
from castwise.rewriting import analysis

_GROUPS = (256, 128)
_LONG_ROW = 128
"""In vectors. The ends of a longer one cost little."""
_MOST_OPS, _DIVISION = 400, 12


class Mapper(Sweeper):
    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        super().__init__(nest.func, nest.room)
        self.schedule, self.nest = schedule, nest

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        """One work-item for each vector of the last variable, and one for each scalar left over."""
        schedule, shape = self.schedule, self.extents_of(op.over.data)
        fields = scheduled(op, schedule.strategy, schedule["group"])
        width, large = self.room.take_lanes(schedule["lanes"]), bool(shape[1:]) and self.nest.large
        if self.schedule["copies"]:
            return self._copies(op, [*shape[:-1], shape[-1] // width], width)
        if width == 1:
            self.launch(shape, lambda *position: self.body_at(op, position), **fields)
            return

        # A warp that had both vectors and scalars would run a long loop twice, and finish last.
        uneven = large and self.nest.loops and not self.sizes.is_multiple(shape[-1], width)
        warp = WARP if uneven and self.sizes.exceeds(shape[-1], 8 * WARP * width) else 1

        def whole_warps(count: Index) -> Index:
            return extents.ceil_div(count, warp) * warp

        def cut(row: Sequence[Index]) -> Cut:
            with self.assuming(dict(zip((name for name, _ in op.over.data), row))):
                return self.cut(op, op.over.data[-1][0], shape[-1], width, large)

        def body(*position: Index) -> None:
            *row, item = position
            run = cut(row)
            extra = item - whole_warps(run.vectors)

            def vector() -> None:
                self.lanes(None, width, lambda k: self.body_at(op, [*row, run.element(item, k)]))

            def edge() -> None:
                inside = [Condition(extra, ">=", 0)] if warp > 1 else []
                if warp > 1 or run.head != 0:  # some work-items are then spare
                    inside.append(Condition(extra, "<", run.edges))
                self.branch(inside, lambda: self.body_at(op, [*row, run.edge(extra)]))

            self.branch([] if run.exact else [Condition(item, "<", run.vectors)], vector, edge)

        with self.points(shape[:-1], "i") as (_, row):
            items = whole_warps(shape[-1] // width) + whole_warps(cut(row).most_edges)
        self.launch([*shape[:-1], items], body, **fields)

    def _copies(self, op: kernel.LaunchOp, grid: list[Index], width: int) -> None:
        """A work-item takes several vectors, a group apart. Past the end it repeats the last."""
        group, count = self.schedule["group"], extents.product(grid)
        copies = self.room.take_copies(self.schedule["copies"])

        def vector(*position: Index) -> None:
            *row, last = position
            self.lanes(None, width, lambda k: self.body_at(op, [*row, last * width + k]))

        def body(which: Index, item: Index) -> None:
            for k in range(copies):
                vector(
                    *unflatten(
                        extents.minimum((which * copies + k) * group + item, count - 1), grid
                    )
                )

        self.launch(
            [extents.ceil_div(count, copies * group), group], body, **scheduled(op, "map", group)
        )


def _with_edges(nest: Nest, lanes: int) -> float:
    """A warp that holds the end of a row runs the scalars' code as well as the vectors'."""
    if not (nest.large and nest.shape[1:]) or nest.sizes.is_multiple(nest.shape[-1], lanes):
        return 1
    vectors = nest.about(nest.shape[-1], least=64, most=_LONG_ROW * lanes) / lanes
    return (1 + 2 * lanes / vectors) * (1 + min(1.0, WARP / vectors) / 2)


def _in_copies(nest: Nest, bodies: Sequence[Body], usual: int, group: int) -> Iterator[Candidate]:
    """For a gather, which waits twice, and for rows that whole vectors do not fill."""
    if not (nest.large and nest.shape[1:]) or analysis.depends_on_order(nest.launch.block()):
        return
    lanes = next(
        n for n in (usual, 2, 1) if n <= usual and nest.sizes.is_multiple(nest.shape[-1], n)
    )
    gathers = any(stream.picked for stream in bodies[0].streams)
    if not gathers and (
        lanes == usual or not nest.sizes.at_most(nest.shape[-1], _LONG_ROW * usual)
    ):
        return
    for copies in (4, 2) if lanes < usual else (2,):
        if copies <= nest.room.copies and copies * analysis.op_count(nest.launch) <= _MOST_OPS:
            work = shared_work(bodies, nest.points, Sharing(False, lanes, group), nest.target)
            each = copies * (work.instructions + _DIVISION * len(nest.shape[1:]))
            work = work._replace(items=work.items / copies, instructions=each)
            yield Candidate(Schedule.of("map", lanes=lanes, group=group, copies=copies), [work])


def _candidates(nest: Nest) -> Iterator[Candidate]:
    if nest.loops or nest.rolled:
        return
    launch, most, bodies = nest.launch, power_of_two_within(nest.target.max_group), bodies_of(nest)
    usual = width_of(nest, launch, launch.over.data[-1][0]) if nest.shape else 1
    widths = [n for n in (usual, 2 * usual, usual // 2) if usual > 1 and n <= nest.room.lanes]
    widths = widths if nest.large else widths[:1]
    for lanes in widths or [1]:
        for group in dict.fromkeys(
            min(each, most) for each in _GROUPS[: None if nest.large else 1]
        ):
            work = shared_work(bodies, nest.points, Sharing(False, lanes, group), nest.target)
            work = work._replace(instructions=work.instructions * _with_edges(nest, lanes))
            yield Candidate(Schedule.of("map", lanes=lanes, group=group), [work])
    yield from _in_copies(nest, bodies, usual, min(_GROUPS[0], most))


STRATEGIES = (Strategy(_candidates, lambda nest, each: Mapper(nest, each).run()),)
