"""What the launches of a tiled stencil do, for the cost model."""

from __future__ import annotations

import math

from castwise.dialects.target import Target
from castwise.ir.types import bytes_of
from castwise.passes.schedule.costs import Work
from castwise.passes.schedule.time_tiles.groups import takes_turns
from castwise.rewriting.stencils import tiles
from castwise.rewriting.stencils.flow import Flow
from castwise.rewriting.stencils.tiles import Point, Tiling

_USUAL_STEPS = 200
"""For a count that is not a constant, which is not worth size classes."""
_SETUP, _ACCESS, _EDGE = 150, 16, 4
"""A work-item's instructions: to find its points, for an access, and to exchange a value."""
_ROW, _COPY, _NEW_ROW = 20, 15, 200
"""A thread's: to start a row, to copy a vector to or from memory, and to start a row of those."""


def work_of(flow: Flow, tiling: Tiling, about: Point, target: Target) -> Work:
    """Of a launch that takes the average number of steps."""
    count = flow.count if isinstance(flow.count, int) else _USUAL_STEPS
    repeats = -(-count // tiling.steps) if isinstance(flow.count, int) else count / tiling.steps
    groups, sides = tiles.counts_and_sides(flow, tiling, about, target)
    steps, held = count / repeats, bytes_of(flow.fields) + bytes_of(flow.coefficients)
    moved = math.prod(about) * (held + bytes_of(flow.fields))
    if tiles.runs_in_threads(target):
        rows, vectors = math.prod(sides[:-1]), sides[-1] / tiles.vector_lanes(flow, target)
        accesses = len(flow.fields) + sum(map(len, flow.shared.values())) + len(flow.coefficients)
        step = vectors * (flow.instructions + accesses) + _ROW * flow.levels
        copying = (2 * len(flow.fields) + len(flow.coefficients)) * (vectors * _COPY + _NEW_ROW)
        return Work(groups, 1, moved, rows * (steps * step + copying), repeats=repeats)
    points, edges = math.prod(tiling.block), sum(map(len, tiles.edges(flow, tiling.block).values()))
    accesses = points * (2 * len(flow.fields) + len(flow.coefficients)) // tiling.vector
    turns = 1 + takes_turns(flow, tiling, target.local_bytes)
    return Work(
        groups * tiling.group,
        tiling.group,
        moved,
        steps * (points * flow.instructions + _EDGE * edges) + _SETUP + _ACCESS * accesses,
        waits=2 + steps * bool(flow.streamed),
        barriers=steps * flow.levels,
        cached=groups * math.prod(sides) * held,
        registers=tiles.registers(flow, tiling.block),
        local_bytes=turns * tiles.exchanged_bytes(flow, tiling.block, tiling.group),
        repeats=repeats,
    )
