"""The strategy `scan`: a team of work-items, or a single one, walks along each line."""

from __future__ import annotations

from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import unflatten
from castwise.ir.sizes import Condition
from castwise.passes.schedule.scans.lines import Line
from castwise.passes.schedule.scans.parts import Parts, ScanScheduler
from castwise.passes.schedule.scans.team import Team
from castwise.passes.schedule.scans.walk import Walk
from castwise.rewriting.builder import Value

THREAD_ELEMENTS = 2**15
"""A CPU's thread takes rows until it has this many."""


def emit(out: ScanScheduler) -> None:
    """Its `lanes` lie along the axis, and its `width` across it."""
    knobs = out.schedule
    parts = Parts(out, knobs["team"] * knobs["slots"] * max(knobs["lanes"], knobs["run"]))
    for totals in parts.launches:
        _launch(out, parts, totals)


def _head(out: ScanScheduler, row: Index) -> Index:
    """How many elements of a row come before the first whose vector is stored aligned."""
    if not out.schedule["peel"]:
        return 0
    scan, lanes = out.scan, out.schedule["lanes"]
    first = extents.substitute(scan.anchor.at, out.axes.names(row, 0) | {scan.name: 0})
    step = extents.coefficient(scan.anchor.at, scan.name)
    assert isinstance(step, int)
    if step < 0:
        return (first + 1) % lanes
    first //= step
    return (first + lanes - 1) // lanes * lanes - first


def _launch(out: ScanScheduler, parts: Parts, totals: bool) -> None:
    knobs, axes = out.schedule, out.axes
    size, across, width = knobs["team"], knobs["across"] or 1, knobs["width"] or 1
    vectors = axes.columns // width

    def walk(row: Index, number: Index, strip: Index, member: Index, beside: Index) -> None:
        vector, part = strip * across + beside, parts.taken(number, totals)
        inside = [Condition(vector, "<", vectors)] if across > 1 else []
        column = (extents.minimum(vector, vectors - 1) if inside else vector) * width
        line = Line(out, out.scan, lambda lane: axes.names(row, column + lane), width)
        team = Team(size, member, knobs["squad"] or 1, across, beside)
        sizes = {name: knobs[name] for name in ("slots", "levels", "lanes", "run")}
        own = Walk(line, team, head=_head(out, row), when=inside, **sizes)
        if not totals:
            own.scan(*parts.span(part), parts.start(line, team, row, part, column))
            return
        total = own.total(*parts.span(part))
        with out.assuming(when=[*inside, Condition(member, "<", 1)]):
            parts.save(line, total, row, part, column)

    if not out.target.cpu:
        shape = [axes.rows, parts.count, extents.ceil_div(vectors, across), size, across]
        out.launch(shape, walk, **out.fields(totals))
        return
    share = extents.maximum(1, THREAD_ELEMENTS // extents.maximum(1, out.scan.length))
    share = 1 if axes.rows == 1 or knobs["parts"] else share

    def thread(which: Index, number: Index) -> None:
        def row(k: Index, _: object) -> list[Value]:
            walk(which * share + k, number, 0, 0, 0)
            return []

        out.count(1 if share == 1 else extents.minimum(share, axes.rows - which * share), [], row)

    out.launch([extents.ceil_div(axes.rows, share), parts.count], thread, **out.fields(totals))


def emit_abreast(out: ScanScheduler) -> None:
    """The strategy `scan_abreast`, for CPUs: each lane of a vector scans a line of its own.

    The last vector overlaps the one before it, so there must be at least `width` lines.
    """
    axes, width = out.axes, out.schedule["width"]
    lines = axes.rows * axes.columns
    vectors = extents.ceil_div(lines, width)
    share = extents.maximum(1, THREAD_ELEMENTS // width // extents.maximum(1, out.scan.length))

    def walk(vector: Index) -> list[Value]:
        first = extents.minimum(vector * width, lines - width)

        def names(lane: Index) -> dict[str, Index]:
            return axes.names(*unflatten(first + lane, [axes.rows, axes.columns]))

        line = Line(out, out.scan, names, width)
        Walk(line, levels=out.schedule["levels"]).scan(0, out.scan.length)
        return []

    def thread(which: Index) -> None:
        count = extents.minimum(share, vectors - which * share)
        out.count(count, [], lambda k, _: walk(which * share + k))

    out.launch([extents.ceil_div(vectors, share)], thread, **out.fields())
