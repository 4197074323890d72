"""The `Work` of the strategies for stencils, joins and transposes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from castwise.dialects import kernel
from castwise.dialects.target import WARP
from castwise.ir import bends, extents
from castwise.ir.extents import Index
from castwise.ir.schedules import Schedule
from castwise.passes.schedule import cpu
from castwise.passes.schedule.bodies import FAR, bodies_of, instructions_in
from castwise.passes.schedule.costs import Work
from castwise.passes.schedule.moves.crossings import Crossing, Side
from castwise.passes.schedule.moves.layout import Layout, Move, itemsize
from castwise.passes.schedule.moves.rows import Rows
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.traffic import Sharing, shared_work
from castwise.rewriting import analysis

_LINE, _VECTOR = 128, 16
_RUN_START = 12
"""What memory loses at the start of each run of neighbouring elements, in bytes."""
_SETUP, _DIVISION = 24, 12
"""The instructions for a work-item's position, and for each more variable of it."""
_LONG_ROW, _TURNED_RUN = 4096, 256


def _computing(layout: Layout, tested: bool = True) -> float:
    """For one point. Unless it is `tested`, its tests and the choices by them are gone."""
    block = layout.nest.launch.block()
    tests = (op for op in block.ops if isinstance(op, kernel.TestOp))
    settled = 0 if tested else sum(1 + len(list(op.result.uses)) for op in tests)
    return max(0, instructions_in(block) - settled)


def _streams(layout: Layout, moves: Iterable[Move]) -> list[Move]:
    """Those that reach main memory: one for each element of a buffer that a point takes."""
    found: dict[object, Move] = {}
    for op in filter(layout.is_full, moves):
        at = layout.address(op)
        moving = at - extents.substitute(at, dict.fromkeys(layout.names, 0))
        store = isinstance(op, kernel.StoreOp)
        found[op.buffer, at if store else moving, store] = op
    return list(found.values())


def _bytes(layout: Layout, moves: Iterable[Move], run: float = math.inf) -> float:
    """In all, in runs of so many elements."""
    return layout.points * sum(itemsize(op) + _RUN_START / run for op in _streams(layout, moves))


def _access(layout: Layout, size: int, count: int, aligned: bool, lines: float) -> float:
    """The instructions for `count` neighbouring elements, of which a warp's lie in those lines."""
    if aligned:
        return math.ceil(count * size / _VECTOR) * (2 + lines)
    if size < 4 <= count and layout.nest.target.ptx:
        return (count * size / 4 + 1) * (4 + lines)
    return count * (2 + lines)


def _rows_read(rows: Rows, height: int) -> dict[Move, list[int]]:
    """For a load of each array: how many shifts along each of its rows a strip takes."""
    layout, first, shifts = rows.layout, dict[object, Move](), defaultdict(set)
    for op in layout.moves:
        for k in range(height):
            down: dict[str, Index] = {name: extents.symbol(name) + k for name in rows.outer[-1:]}
            at = extents.substitute(layout.address(op), down)
            key = op.buffer, isinstance(op, kernel.StoreOp)
            shifts[first.setdefault(key, op), at - extents.constant_term(at)].add(at)
    found = defaultdict(list)
    for (op, _), each in shifts.items():
        found[op].append(len(each))
    return found


def _apart(rows: Rows) -> list[Move]:
    """Those whose elements along a row lie far apart."""
    steps = {op: rows.step(op) for op in rows.layout.moves}
    near = range(-analysis.MAX_STRIDE, analysis.MAX_STRIDE + 1)
    return [op for op, step in steps.items() if step is not None and step not in near]


def _live(rows: Rows, stencil: bool) -> list[Move]:
    """Of the parts of a join, each point reads only one."""
    guarded = [op for op in rows.layout.moves if isinstance(op, kernel.LoadOp) and op.guarded.data]
    return [op for op in rows.layout.moves if stencil or op not in guarded[1:]]


def of_strips(rows: Rows, schedule: Schedule) -> Work:
    layout, (lanes, height, cut) = rows.layout, (schedule[k] for k in ("lanes", "height", "cut"))
    live, apart, accessing = _live(rows, schedule.strategy == "stencil"), _apart(rows), 0.0
    read = {op: shifts for op, shifts in _rows_read(rows, height).items() if op in live}
    for op, shifts in read.items():
        size, step = itemsize(op), rows.step(op)
        near = isinstance(step, int) and op not in apart
        gap = abs(step) if near and isinstance(step, int) else 0
        lines = max(1.0, WARP * lanes * size * gap / _LINE)
        aligned = isinstance(op, kernel.StoreOp) or layout.alignment(op, rows.run, lanes) == lanes
        for count in shifts:
            if near and step:
                accessing += _access(layout, size, lanes * gap, aligned, lines) + (count - 1) * (
                    2 + lines
                )
            else:
                accessing += count * (3 if step == 0 else lanes * (2 + (WARP if step else 4)))
    computing = _computing(layout, tested=not cut and lanes == 1)
    if min(map(itemsize, live)) < 4:  # integers go at half the rate, and bytes must be picked apart
        computing, accessing = 2 * computing, accessing + 2 * lanes * sum(map(len, read.values()))
    each = _SETUP * (1 + cut) + _DIVISION * len(rows.outer) + accessing + lanes * height * computing
    if cut:  # the scalars round each piece take a warp or two
        length = layout.nest.about(rows.length, least=16, most=_LONG_ROW, ratio=4) / 2
        scalar = _SETUP + height * (_computing(layout) + 6 * len(layout.moves))
        each += 2 * lanes * len(rows.pieces(lanes)) * scalar / max(1.0, length / lanes)
    moved = _bytes(layout, live) + layout.points * _RUN_START * len(_streams(layout, apart))
    again = sum(itemsize(op) * (len(shifts) / height - 1) for op, shifts in read.items())
    registers = 24 + lanes * height * max(map(itemsize, live)) // 4
    items, cached = layout.points / (lanes * height), layout.points * max(again, 0)
    return Work(items, schedule["group"], moved, each, cached=cached, registers=registers)


def _on_a_cpu(layout: Layout, lanes: int, each: float, moved: float, tile: int) -> Work:
    """`each` is for one vector of points."""
    target = layout.nest.target
    registers = max(1, 4 * lanes // (target.register_bytes or target.vector_bytes))
    return Work(layout.points / tile, 1, moved, tile * registers * each / lanes, 0)


def of_sweep(rows: Rows, schedule: Schedule, tile: int) -> Work:
    layout, lanes, apart = rows.layout, schedule["lanes"], _apart(rows)
    live = _live(rows, schedule.strategy == "stencil")
    single = (op in apart or rows.step(op) is None for op in live)
    each = _computing(layout, tested=False) + sum(2 * lanes if one else 1 for one in single)
    moved = _bytes(layout, live) + layout.points * _RUN_START * len(_streams(layout, apart))
    return _on_a_cpu(layout, lanes, each, moved, tile)


def _is_bent(layout: Layout, op: Move) -> bool:
    return layout.address(op) != extents.substitute(op.at.data, layout.pins)


def of_blocks(crossing: Crossing, schedule: Schedule, tile: int) -> Work:
    layout, own, other, short = crossing
    lanes, side = schedule["lanes"], schedule["height"] * layout.count(other.lead)
    each = _computing(layout) + 2 / layout.count(short) / schedule["height"]
    for op in layout.moves:
        if own.long not in extents.names(op.at.data):
            continue
        guarded = isinstance(op, kernel.LoadOp) and op.guarded.data
        if _is_bent(layout, op) or op not in (*own.moves, *other.moves):
            each += 2 * lanes
        elif op in own.moves:
            each += 1 + bool(own.lead) + 2 * guarded
        else:
            each += math.log2(lanes) + (1 + 2 * guarded) * lanes / min(side, 16)
    run = math.inf if own.long == other.long else schedule["across"]
    return _on_a_cpu(layout, lanes, each, _bytes(layout, layout.moves, run), tile)


def _transposing(points: float, moved: float) -> Work:
    return Work(points / 16, 256, moved, 8 * _SETUP, 2, 1)


def of_reordered(crossing: Crossing, tile: int) -> list[Work]:
    """The launch that computes in the order of the other side, and the one that transposes."""
    layout, own, other, _ = crossing
    if not layout.nest.target.cpu:
        each = _SETUP + 16 * (_computing(layout) + len(layout.moves) / 2)
        computing = Work(layout.points / 16, 256, _bytes(layout, layout.moves), each)
        return [computing, _transposing(layout.points, 2.5 * _bytes(layout, layout.stores))]
    lanes = min(kernel.VECTOR_WIDTHS[-1], layout.nest.target.vector_bytes // other.itemsize)
    each = _computing(layout, tested=False) + len(layout.moves) + 4 * (len(own.moves) - 1)
    copying = 2 * _bytes(layout, layout.stores, _TURNED_RUN), (4 + 2) * len(layout.stores)
    return [
        _on_a_cpu(layout, lanes, each, _bytes(layout, layout.moves), tile),
        _on_a_cpu(layout, lanes, copying[1], copying[0], tile),
    ]


def of_reduced(nest: Nest, tile: int) -> list[Work]:
    """Likewise for a launch with loops, whose results are then neighbours."""
    own, *loops = bodies_of(nest)
    streams = [each._replace(across=1) if each.store else each for each in own.streams]
    bodies, points = [own._replace(streams=streams), *loops], nest.points
    moved = 2.5 * points * sum(each.itemsize for each in streams if each.store)
    if nest.target.cpu:
        schedule = Schedule.of("columns", lanes=kernel.VECTOR_WIDTHS[-1], tile=tile)
        return [cpu.work_of(bodies, points, schedule, FAR), Work(points / tile, 1, moved, tile, 0)]
    reducing = shared_work(bodies, points, Sharing(False, 4, 256, unroll=4), nest.target)
    return [reducing, _transposing(points, moved)]


def of_tiles(
    crossing: Crossing,
    schedule: Schedule,
    walks: Sequence[tuple[Side, int, int]],
    staged: Sequence[Move],
    local_bytes: int,
) -> Work:
    """Each walk through the tile has its lanes, and the length of its runs."""
    layout, group = crossing.layout, schedule["group"]
    each, moved = _computing(layout) + 4 * len(staged), 0.0
    for side, lanes, run in walks:
        moved += _bytes(layout, side.moves, run)
        each += (6 + 3 * len(side.lead)) / lanes + 2 * len(side.lead)
        for op in side.moves:
            lines = max(1.0, WARP * lanes * itemsize(op) / _LINE, WARP * lanes / run)
            whole = layout.alignment(op, [*side.lead, side.long], lanes) == lanes
            whole = whole and op.at.data == bends.unbent(op.at.data, side.long)
            each += (2 + lines) / (lanes if whole else 1)
    each = each * schedule["points"] / group + _SETUP + _DIVISION * len(layout.names)
    mixed = len({isinstance(op, kernel.LoadOp) for op in staged}) + (len(layout.moves) > 2)
    items = layout.points / schedule["points"] * group
    registers = 20 + sum(map(itemsize, layout.moves)) * schedule["points"] // group // 6
    return Work(items, group, moved, each, mixed, 1, 0, min(registers, 255), local_bytes)
