"""Estimates what the body of a nest moves and computes."""

from __future__ import annotations

from castwise.passes.schedule.costs import Work
from castwise.passes.schedule.nest import Nest
from castwise.rewriting import analysis


def plain_work(nest: Nest) -> Work:
    """With a work-item for each point, and nothing that two points share."""
    steps = sum(nest.about(analysis.length(loop.over.data), ratio=4) for loop in nest.loops) or 1
    moved = sum(access.itemsize for access in analysis.accesses(nest.launch))
    group = 1 if nest.target.cpu else min(256, nest.target.max_group)
    instructions = steps * analysis.op_count(nest.launch)
    return Work(nest.points, group, nest.points * steps * moved, instructions, steps)
