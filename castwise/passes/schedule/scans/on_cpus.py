"""Lists a CPU's schedules for a scan, each with an estimate of its work."""

from __future__ import annotations

import math
from collections.abc import Iterator

from castwise.ir.extents import power_of_two_within
from castwise.ir.schedules import Schedule
from castwise.passes.schedule.bodies import instructions_in
from castwise.passes.schedule.costs import Work, units_of
from castwise.passes.schedule.scans.problem import Problem
from castwise.passes.schedule.scans.scan import BLOCK
from castwise.passes.schedule.strategy import Candidate

_THREAD_WORK, _MOST_PARTS = 2**17, 64
_SHEET_BYTES, _MOST_COLUMNS, _SWEEP = 4096, 2048, 8
_LINE = 64


def _work(problem: Problem, threads: int, width: int, name: str, joins: float) -> Work:
    """For vectors along the variable `name`, each of which takes so many joins."""
    scan, points = problem.scan, problem.rows * problem.columns * problem.length
    join = sum(instructions_in(op.block()) for op in scan.joins)
    vector, cached = instructions_in(scan.loop.block()) + joins * (join + 1), 0
    for access in scan.streams:
        apart = width > 1 and access.moves_with(name) and not access.stride(name)
        vector += 3 * width if apart else 1
        cached += _LINE * (name == scan.name and not access.stride(name))
    # A few threads cannot draw all that memory can give.
    idle = max(1.0, units_of(problem.target) / threads) ** 0.5
    each = points / threads / width * vector
    return Work(threads, 1, points * problem.bytes * idle, each, cached=points * cached)


def _whole_or_in_parts(
    problem: Problem, base: Schedule, threads: int, step: int, width: int, name: str, joins: float
) -> Iterator[Candidate]:
    points = problem.rows * problem.columns * problem.length
    wanted = min(_MOST_PARTS // threads, points // threads // _THREAD_WORK)
    for parts in (0, power_of_two_within(wanted)) if wanted > 1 and not problem.short else (0,):
        steps = problem.length // max(parts, 1) // step
        # A sweep in one tier goes element by element, so it gets another as soon as it is long.
        levels = problem.levels(max(4 * steps, 4 * BLOCK) if base["run"] else steps)
        works = [work := _work(problem, threads * max(parts, 1), width, name, joins)]
        if parts:
            read = work.bytes * problem.read / problem.bytes
            works.insert(0, work._replace(bytes=read, instructions=work.instructions / 2))
        schedule = base.with_knobs(parts=parts, levels=levels)
        yield Candidate(schedule, works, schedule)


def walks(problem: Problem) -> Iterator[Candidate]:
    if problem.axes.inner:
        return
    name = problem.scan.name
    lanes = 1 if problem.short else problem.width(name)
    base, joins = Schedule.of("scan", team=1, slots=1, lanes=lanes), 2 * math.log2(lanes) + 1
    yield from _whole_or_in_parts(problem, base, problem.rows, lanes, lanes, name, joins)


def sheets(problem: Problem) -> Iterator[Candidate]:
    scan, axes = problem.scan, problem.axes
    if not axes.inner:
        return
    name = list(axes.inner)[-1]
    width, overlap = problem.width(name), problem.large and not scan.in_place
    while overlap and width > 1 and not problem.sizes.always_exceeds(axes.columns, width - 1):
        width //= 2
    most = min(_MOST_COLUMNS, _SHEET_BYTES // max(dtype.itemsize for dtype in scan.dtypes))
    across = min(most, max(most // 4, problem.rows * problem.columns // units_of(problem.target)))
    run = _SWEEP if problem.columns > 16 else BLOCK
    base = Schedule.of("scan_sheets", width=width, across=across, run=run, overlap=overlap)
    threads = problem.rows * math.ceil(problem.columns / across)
    yield from _whole_or_in_parts(problem, base, threads, run, width, name, 2)


def abreast(problem: Problem) -> Iterator[Candidate]:
    scan, axes = problem.scan, problem.axes
    if not problem.large or scan.in_place or not axes.outer or problem.columns > _SWEEP:
        return
    width = problem.cpu_lanes if len(problem.inner_extents()) == 1 else 1
    if width > 1 and problem.sizes.always_exceeds(axes.rows * axes.columns, width - 1):
        name = "" if axes.inner else list(axes.outer)[-1]
        work = _work(problem, max(1, problem.rows * problem.columns // width), width, name, 2)
        if axes.inner:  # no access is then one of whole vectors
            moves = 3 * len(scan.streams) * width * problem.length
            work = work._replace(instructions=work.instructions + moves)
        schedule = Schedule.of("scan_abreast", width=width, levels=problem.levels(problem.length))
        yield Candidate(schedule, [work], schedule)
