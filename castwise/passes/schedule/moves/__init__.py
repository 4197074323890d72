"""Strategies for launches whose accesses are not a plain stream."""

from castwise.passes.schedule.moves import blocks, reordering, staging, strips, sweeps
from castwise.passes.schedule.strategy import Strategy

ON_GPUS = (
    Strategy(staging.candidates, staging.apply),
    Strategy(strips.candidates, strips.apply),
    Strategy(reordering.candidates, reordering.apply),
)
ON_CPUS = (
    Strategy(blocks.candidates, blocks.apply),
    Strategy(sweeps.candidates, sweeps.apply),
    Strategy(reordering.candidates, reordering.apply),
)
