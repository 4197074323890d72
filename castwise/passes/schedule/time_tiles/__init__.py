"""The strategy for a `kernel.stencil`: several steps a launch, on overlapping tiles.

Every point computes what it would without tiles, so all its schedules give the same bits.
"""

from __future__ import annotations

from collections.abc import Iterator

from castwise.dialects import kernel
from castwise.ir.schedules import Schedule
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.passes.schedule.time_tiles import groups, threads
from castwise.passes.schedule.time_tiles.launching import Legs
from castwise.passes.schedule.time_tiles.work import work_of
from castwise.rewriting.stencils import tiles
from castwise.rewriting.stencils.flow import Flow
from castwise.rewriting.stencils.tiles import Tiling

_NAME = "time_tiles"


def _schedule(tiling: Tiling) -> Schedule:
    """`items1` and `points1` are the work-items along axis 1, and the points of each."""
    knobs = {f"items{axis}": n for axis, n in enumerate(tiling.items) if n > 1}
    knobs |= {f"points{axis}": n for axis, n in enumerate(tiling.block) if n > 1}
    return Schedule.of(_NAME, steps=tiling.steps, **knobs)


def _flow(nest: Nest) -> Flow:
    stencil = kernel.stencil_in(nest.launch)
    assert stencil is not None
    return Flow(stencil)


def _candidates(nest: Nest) -> Iterator[Candidate]:
    flow = _flow(nest)
    found = tiles.tilings(flow, nest.target, nest.sizes)
    flow.stencil.expect(found, f"fits in no tile on the target {nest.target.name}")
    about = tiles.magnitudes(flow, nest.sizes)
    for tiling in found:
        yield Candidate(_schedule(tiling), [work_of(flow, tiling, about, nest.target)])


def _apply(nest: Nest, schedule: Schedule) -> None:
    found = tiles.tilings(_flow(nest), nest.target, nest.sizes)
    tiling = next(each for each in found if _schedule(each) == schedule)
    emitter = threads.emit if tiles.runs_in_threads(nest.target) else groups.emit
    Legs(nest, schedule, tiling, emitter).run()


STRATEGY = Strategy(_candidates, _apply)
