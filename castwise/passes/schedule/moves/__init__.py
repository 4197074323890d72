"""Strategies for launches without loops whose accesses are not a plain stream."""

from castwise.passes.schedule.moves import blocks, reordering, staging, strips, sweeps
from castwise.passes.schedule.strategy import Strategy

ON_GPUS = (
    Strategy("staged", staging.candidates, staging.apply),
    Strategy("stencil and pieces", strips.candidates, strips.apply),
)
ON_CPUS = (
    Strategy("blocks", blocks.candidates, blocks.apply),
    Strategy("stencil and pieces", sweeps.candidates, sweeps.apply),
    Strategy("reordered", reordering.candidates, reordering.apply),
)
