"""Lists a GPU's schedules for a scan, each with an estimate of its work."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from castwise.ir import extents
from castwise.ir.extents import power_of_two_within
from castwise.ir.schedules import Schedule
from castwise.passes.schedule.costs import Work
from castwise.passes.schedule.scans import staged
from castwise.passes.schedule.scans.problem import Problem
from castwise.passes.schedule.scans.scan import BLOCK
from castwise.passes.schedule.scans.team import local_slots, sets_of
from castwise.passes.schedule.strategy import Candidate

_RUN = 16
_GROUP = 128
"""Where its teams have nothing to do with each other."""
_BUSY_ITEMS = 2**20
_RUN_START = 8
"""What memory loses at the start of each run of neighbouring elements, in bytes."""
_DRIFT = 0.02
"""What it loses for each doubling of the steps, as groups that run side by side drift apart."""
_STAGED_COLUMNS = 16
_LINE = 3
"""The instructions that a warp could run while it reads one line of the cache."""


def _walk(problem: Problem, parts: int = 0, **knobs: int) -> Candidate:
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
    waste = 1 + _RUN_START / (together * scan.anchor.itemsize) + _DRIFT * math.log2(steps)
    joins = (scan.join_size + 1) * width
    shuffles = (squad.bit_length() - 1) * (2 * joins + problem.state_bytes // 2 * width)
    if problem.axes.inner:  # each work-item of a row then reads a line of the cache of its own
        crossing = sum(access.stride(scan.name) == 1 for access in scan.streams)
        shuffles += crossing * width * _LINE * min(across if squads > 1 else problem.columns, 32)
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


def _iterations(problem: Problem, schedule: Schedule) -> int:
    """An upper bound for the loops of one work-item."""
    team, size = schedule["team"], max(schedule["lanes"], schedule["run"]) * schedule["slots"]
    steps = problem.length // (max(schedule["parts"], 1) * team * size) + 2
    inner = extents.product(map(problem.sizes.most, problem.inner_extents()[1:]))
    nested = 2 * problem.nest.about(inner) if inner != 1 else 0
    return steps * (2 + 2 * BLOCK * (team > 1) + 2 * schedule["run"] + size * nested)


def _shapes_along_rows(problem: Problem) -> Iterator[dict[str, int]]:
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


def _shapes_down_columns(problem: Problem) -> Iterator[dict[str, int]]:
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


def walks(problem: Problem) -> Iterator[Candidate]:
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


def staged_lines(problem: Problem) -> Iterator[Candidate]:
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
