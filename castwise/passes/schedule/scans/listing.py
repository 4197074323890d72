"""Lists the schedules of a launch around a scan, each with an estimate of its work."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator

from castwise.ir import extents
from castwise.ir.schedules import Schedule
from castwise.passes.schedule.costs import Work
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.scans import lengthwise, sheets, staged
from castwise.passes.schedule.scans.parts import ScanScheduler
from castwise.passes.schedule.scans.scan import BLOCK, IN_ORDER, Axes, Scan
from castwise.passes.schedule.scans.team import local_slots, sets_of
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.passes.schedule.sweeper import power_of_two_within
from castwise.rewriting import analysis
from castwise.rewriting.joins import WORD_BYTES, word_count

_LIGHT_JOIN, _LIGHT_CPU_JOIN = 32, 100
"""A longer join is not unrolled over lanes, slots and shuffles."""
_MOST_OPS = 1200
"""In the lanes and slots of one work-item."""
_RUN = 16
_GROUP = 128
"""Where its teams have nothing to do with each other."""
_BUSY_ITEMS = 2**20
_SECTOR = 32
_THREADS, _THREAD_WORK, _MOST_CPU_PARTS = 8, 2**17, 64
_SHEET_BYTES, _SWEEP = 4096, 8
_STAGED_COLUMNS = 16


class _Problem:
    """A launch around a scan, with its orders of magnitude."""

    def __init__(self, nest: Nest, scan: Scan) -> None:
        self.nest, self.scan, self.axes = nest, scan, Axes.of(nest.launch, scan)
        self.target, self.sizes, self.large = nest.target, nest.sizes, nest.large
        self.short = self.sizes.at_most(scan.length, IN_ORDER)
        self.bytes = sum(access.itemsize for access in scan.streams)
        self.read = sum(access.itemsize for access in scan.streams if not access.store)
        self.state_bytes = WORD_BYTES * word_count(scan.dtypes)
        self.light = scan.join_size <= (_LIGHT_CPU_JOIN if self.target.cpu else _LIGHT_JOIN)
        self.most_group = power_of_two_within(self.target.max_group)
        self.local_room = self.target.local_bytes * 7 // 16  # Rusticl counts each array twice
        self.warp = self.target.warp if self.target.warp <= self.most_group and self.light else 0

    @functools.cached_property
    def length(self) -> int:
        if not self.large:
            return IN_ORDER if self.short else analysis.LARGE // 8
        return self.nest.about(self.scan.length, IN_ORDER, 2**32)

    @functools.cached_property
    def rows(self) -> int:
        return self.nest.about(self.axes.rows, most=2**20, ratio=4) if self.large else 1

    @functools.cached_property
    def columns(self) -> int:
        if not self.axes.inner:
            return 1
        return self.nest.about(self.axes.columns, most=2**20) if self.large else 8

    def width(self, name: str) -> int:
        """How many values of a variable one vector holds."""
        found = [
            (a.itemsize, a.stride(name)) for a in self.scan.streams if a.stride(name) in (1, 2)
        ]
        if not found or not self.light or name in extents.names(*self._inner_extents()):
            return 1
        if self.target.cpu:
            widest = max(*(size for size, _ in found), *(t.itemsize for t in self.scan.dtypes))
            return min(16, self.target.vector_bytes // widest, self.nest.room.lanes)
        fitting = max(2, self.target.vector_bytes // max(size * step for size, step in found))
        whole = 64 // max(dtype.itemsize for dtype in self.scan.dtypes)
        return min(16, fitting, whole, self.nest.room.lanes, self.most_slots(1))

    def _inner_extents(self) -> list[extents.Index]:
        return [extent for over in analysis.bounds_in(self.scan.loop) for _, extent in over]

    def most_slots(self, width: int) -> int:
        size = width * (self.scan.body_size + 2 * self.scan.join_size) + 10 * self.scan.join_size
        return power_of_two_within(_MOST_OPS // size)

    def is_unaligned(self, lanes: int) -> bool:
        """Whether some rows start in the middle of a vector of the widest store."""
        at, name = self.scan.anchor.at, self.scan.name
        first = extents.substitute(at, {name: 0}) + (extents.coefficient(at, name) == -1)
        factor = lanes * self.scan.anchor.stride(name)
        variables = frozenset(self.axes.outer)
        return bool(factor) and not analysis.is_multiple(first, factor, variables, self.sizes)

    def levels(self, steps: int) -> int:
        return 1 if self.short else self.scan.levels(steps)


def _walk(problem: _Problem, parts: int = 0, **knobs: int) -> Candidate:
    """The candidate for `lengthwise` on a GPU."""
    scan, knobs = problem.scan, {"team": 1, "slots": 1, "lanes": 1} | knobs
    team, slots, lanes = knobs["team"], knobs["slots"], max(knobs["lanes"], knobs.get("run", 1))
    across, width, squad = (knobs.get(name, 1) for name in ("across", "width", "squad"))
    squads, share = team // squad, problem.length // max(parts, 1)
    group = team * across if squads > 1 else min(_GROUP, problem.most_group)
    steps = math.ceil(share / (team * slots * lanes))
    lines = problem.rows * math.ceil(problem.columns / (across * width))
    items, moved = (
        lines * max(parts, 1) * team * across,
        problem.rows * problem.columns * problem.length,
    )

    # Neighbouring work-items that take runs of their own use only a part of each sector at a time.
    together = across * width * lanes * squad if problem.axes.inner or squad > 1 else lanes
    if problem.axes.inner and team == 1:
        together = problem.columns
    elif across * width < problem.columns:
        together = across * width
    waste = 1 + _SECTOR / 4 / (together * scan.anchor.itemsize)
    joins = (scan.join_size + 1) * width
    shuffles = (squad.bit_length() - 1) * (2 * joins + problem.state_bytes // 2 * width)
    reads = (squads > 1) * (3 + sets_of(squads))
    piece = lanes * (scan.body_size * width + 2 * joins) + 8
    each = slots * (piece + shuffles) + reads * (joins + 2) + 10
    local = local_slots(squads) * across * width * problem.state_bytes
    work = Work(
        items,
        group,
        moved * problem.bytes * waste,
        steps * each,
        steps * (lanes if "run" in knobs else 1) + 2 * knobs.get("peel", 0),
        steps * 2 * (squads > 1),
        registers=min(128, 24 + slots * knobs["lanes"] * width * problem.state_bytes // 3),
        local_bytes=local * (1 + bool(parts)),
    )
    works = [work]
    if parts:
        first = work._replace(
            bytes=moved * problem.read * waste, instructions=steps * slots * piece / 2
        )
        works = [first._replace(barriers=2), work._replace(waits=work.waits + 1 + parts / team / 8)]
    knobs |= {"parts": parts, "levels": problem.levels(steps)}
    schedule = Schedule.of("scan", group=group, **knobs)
    return Candidate(
        schedule, works, () if team == knobs["levels"] == 1 >= parts and lanes == 1 else schedule
    )


def _iterations(problem: _Problem, schedule: Schedule) -> int:
    """An upper bound for the loops of one work-item."""
    team, size = schedule["team"], max(schedule["lanes"], schedule["run"]) * schedule["slots"]
    steps = problem.length // (max(schedule["parts"], 1) * team * size) + 2
    inner = extents.product(map(problem.sizes.most, problem._inner_extents()[1:]))
    nested = 2 * problem.nest.about(inner) if inner != 1 else 0
    return steps * (2 + 2 * BLOCK * (team > 1) + 2 * schedule["run"] + size * nested)


def _shapes_along_rows(problem: _Problem) -> Iterator[dict[str, int]]:
    scan, warp = problem.scan, problem.warp
    teams = [warp or 32, 128, 256, 1024] if problem.large else [_GROUP]
    teams = list(
        dict.fromkeys(min(team, problem.most_group, 1024 if warp else 256) for team in teams)
    )
    if not problem.light:
        yield from ({"team": team, "run": _RUN * (team > 1)} for team in teams)
        return
    lanes = problem.width(scan.name) if problem.large else 1
    forms = [{"lanes": lanes, "slots": min(k, problem.most_slots(lanes))} for k in (2, 4)]
    if lanes == 1 or problem.is_unaligned(lanes):
        forms = [form | {"peel": 1} for form in forms if lanes > 1 and not scan.in_place]
        forms.append({"lanes": 1, "slots": min(8 if problem.large else 4, problem.most_slots(1))})
    for team, form in itertools.product(teams, forms):
        yield form | {"team": team, "squad": warp or 1}


def _shapes_down_columns(problem: _Problem) -> Iterator[dict[str, int]]:
    axes, warp = problem.axes, problem.warp
    width = problem.width(list(axes.inner)[-1]) if problem.large else 1
    while width > 1 and not problem.sizes.is_multiple(axes.columns, width):
        width //= 2
    slots = min(8 if width <= 2 else 4, problem.most_slots(width)) if problem.light else 1
    if problem.short or problem.large or problem.most_group == 1:
        yield {"width": width, "slots": slots if problem.large else 1}
    if problem.short:
        return
    vectors = max(1, problem.columns // width)
    every = itertools.product((256, 512), (4, 8, 32), (slots, 2 * slots))
    for most, wanted, slots in every if problem.large else [(256, 8, 4)]:
        group = min(most, problem.most_group)
        across = min(wanted, vectors, max(1, group // 2))
        squad = max(1, warp // across) if across == vectors or group // across >= 32 else 1
        form = {"slots": slots, "squad": squad} if problem.light else {"run": _RUN}
        if 1 < group // across <= 256 * squad:
            yield form | {"width": width, "across": across, "team": group // across}


def _on_a_gpu(problem: _Problem) -> Iterator[Candidate]:
    if problem.axes.inner:
        shapes = list(_shapes_down_columns(problem))
    else:
        shapes = [{}] if problem.short else list(_shapes_along_rows(problem))
    found = {}
    for shape in shapes:
        whole = _walk(problem, **shape)
        found[whole.schedule] = whole
        knobs, items = whole.schedule, int(whole.works[0].items)
        tile = knobs["team"] * knobs["slots"] * max(knobs["lanes"], knobs["run"])
        most = min(problem.length // max(tile, BLOCK), 2 * BLOCK * knobs["team"])
        wanted = [_BUSY_ITEMS // items, _BUSY_ITEMS // 4 // items]
        if limit := problem.target.max_iterations:
            wanted.append(4 * _iterations(problem, knobs) // limit)
        for parts in wanted if problem.large and not problem.short else ():
            if (parts := power_of_two_within(min(parts, most))) > 1:
                split = _walk(problem, parts, **shape)
                found[split.schedule] = split
    fitting = [each for each in found.values() if each.works[-1].local_bytes <= problem.local_room]
    fitting = fitting or [_walk(problem)]
    if limit := problem.target.max_iterations:
        limit = max(limit, min(_iterations(problem, each.schedule) for each in fitting))
        fitting = [each for each in fitting if _iterations(problem, each.schedule) <= limit]
    yield from fitting


def _staged(problem: _Problem) -> Iterator[Candidate]:
    if not (problem.short and problem.large and problem.columns <= _STAGED_COLUMNS):
        return
    scan, moved = problem.scan, problem.rows * problem.columns * problem.length
    for group, slots in ((256, 8), (128, 16), (256, 16)):
        local = extents.evaluate(staged.padded(group * slots), {}) * problem.state_bytes
        if group <= problem.most_group and local <= problem.local_room:
            instructions = slots * (scan.body_size + scan.join_size + 16)
            work = Work(moved / slots, group, moved * problem.bytes, instructions, 2, 2)
            schedule = Schedule.of("scan_staged", group=group, slots=slots)
            yield Candidate(schedule, [work._replace(local_bytes=local)])


def _on_a_cpu(problem: _Problem) -> Iterator[Candidate]:
    scan, inner = problem.scan, problem.axes.inner
    moved = problem.rows * problem.columns * problem.length
    if inner:
        width = problem.width(list(inner)[-1])
        most = _SHEET_BYTES // max(dtype.itemsize for dtype in scan.dtypes)
        across = min(most, 2048, max(most // 4, problem.rows * problem.columns // _THREADS))
        step = _SWEEP if problem.columns > 16 else BLOCK
        name, knobs = "scan_sheets", {"width": width, "across": across, "run": step}
        threads = problem.rows * math.ceil(problem.columns / across)
    else:
        width = step = 1 if problem.short else problem.width(scan.name)
        name, knobs, threads = "scan", {"team": 1, "slots": 1, "lanes": width}, problem.rows
    wanted = min(_MOST_CPU_PARTS // threads, moved // threads // _THREAD_WORK)
    for parts in (0, power_of_two_within(wanted)) if wanted > 1 and not problem.short else (0,):
        steps = problem.length // max(parts, 1) // step
        # A sweep in one tier goes element by element, so it gets another as soon as it is long.
        levels = problem.levels(max(4 * steps, 4 * BLOCK) if inner else steps)
        items = threads * max(parts, 1)
        each = moved / items / width * (scan.body_size + 4 * scan.join_size)
        works = [Work(items, 1, moved * problem.bytes, each)]
        if parts:
            works.insert(0, Work(items, 1, moved * problem.read, each / 2))
        schedule = Schedule.of(name, parts=parts, levels=levels, **knobs)
        yield Candidate(schedule, works, schedule)


def _strategy(
    name: str,
    emit: Callable[[ScanScheduler], None],
    find: Callable[[_Problem], Iterator[Candidate]],
) -> Strategy:
    def candidates(nest: Nest) -> Iterator[Candidate]:
        scan = Scan.of_launch(nest.launch)
        found = find(_Problem(nest, scan)) if scan else ()
        return (each for each in found if each.schedule.strategy == name)

    return Strategy(name, candidates, lambda nest, knobs: ScanScheduler(nest, knobs, emit).run())


ON_GPUS = (
    _strategy("scan", lengthwise.emit, _on_a_gpu),
    _strategy("scan_staged", staged.emit, _staged),
)
ON_CPUS = (
    _strategy("scan", lengthwise.emit, _on_a_cpu),
    _strategy("scan_sheets", sheets.emit, _on_a_cpu),
)
