"""Corrects the cost model where, in timings, it favoured or wronged a strategy or a knob.

The entry `""` is a factor on a strategy's time. A knob's is the factor for each doubling of its
value plus 1, and so for setting a flag. `docs/calibrate.py` fits these tables.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from castwise.dialects.target import Target
from castwise.ir.schedules import Schedule
from castwise.passes.schedule import costs
from castwise.passes.schedule.strategy import Candidate

_Table: TypeAlias = Mapping[str, Mapping[str, float]]

GPU: _Table = {
    "columns": {
        "": 1.16,
        "held": 0.97,
        "lanes": 0.93,
        "rolled": 1.07,
        "spread": 1.32,
        "team": 0.99,
        "unroll": 0.96,
        "waves": 0.96,
    },
    "map": {"": 1.13},
    "matrix_units": {
        "": 1.21,
        "columns": 1.01,
        "direct": 0.98,
        "height": 0.99,
        "packed": 0.99,
        "parts": 0.99,
        "rows": 0.98,
        "stages": 0.99,
    },
    "reordered": {"": 0.95, "rolled": 0.96},
    "rows": {"": 1.08, "held": 0.94, "rolled": 1.1, "team": 1.01, "unroll": 0.97, "waves": 0.95},
    "scan": {"": 0.77, "across": 0.97, "squad": 1.03, "team": 1.04},
    "staged": {"": 0.57, "lanes": 1.04, "points": 1.04, "rolled": 1.01},
    "stencil": {"": 1.37, "height": 0.96, "lanes": 0.93},
    "tiles": {
        "": 1.27,
        "columns": 0.95,
        "depth": 1.06,
        "direct": 1.03,
        "height": 0.95,
        "parts": 1.03,
        "rolled": 1.01,
        "rows": 0.98,
        "stages": 0.97,
    },
    "time_tiles": {
        "": 1.27,
        "items0": 1.04,
        "items1": 0.99,
        "points0": 0.96,
        "points1": 0.97,
        "steps": 0.95,
    },
}
CPU: _Table = {
    "blocks": {"": 3.43, "across": 0.95, "height": 0.87, "lanes": 0.94},
    "columns": {"": 1.61, "lanes": 0.93, "rolled": 1.31},
    "direct": {
        "": 1.04,
        "depth": 0.93,
        "panels": 1.1,
        "rows": 0.98,
        "strips": 0.97,
        "vectors": 1.02,
    },
    "dots": {"": 1.22, "lanes": 1.05, "rows": 0.85},
    "map": {"": 0.77, "lanes": 1.08},
    "packed": {
        "": 2.14,
        "lanes": 0.97,
        "panels": 0.91,
        "rolled": 1.02,
        "strips": 0.98,
        "swapped": 1.16,
        "vectors": 0.79,
    },
    "pieces": {"": 0.43, "lanes": 1.18},
    "reordered": {"": 0.87, "rolled": 1.02},
    "rows": {"": 0.57, "lanes": 1.17, "part": 1.02, "rolled": 1.07},
    "scan": {"": 0.56, "lanes": 1.19},
    "scan_abreast": {"": 1.24, "levels": 0.98, "width": 0.97},
    "scan_sheets": {"": 0.93, "parts": 1.06},
    "stencil": {"": 0.95, "rolled": 0.95},
    "transpose": {"": 1.03},
}


def powers(schedule: Schedule) -> Iterator[tuple[str, float]]:
    """The entries that apply, each with how often."""
    yield "", 1
    for knob, value in schedule.knobs:
        yield knob, math.log2(1 + value)


def price(candidate: Candidate, target: Target) -> float:
    """In seconds."""
    table = (CPU if target.cpu else GPU).get(candidate.schedule.strategy, {})
    factors = (math.pow(table.get(name, 1), times) for name, times in powers(candidate.schedule))
    return math.prod(factors, start=costs.seconds(candidate.works, target))
