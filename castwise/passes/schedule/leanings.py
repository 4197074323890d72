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
        "": 2.09,
        "group": 0.9,
        "held": 0.94,
        "lanes": 0.98,
        "rolled": 1.05,
        "spread": 1.33,
        "team": 1.01,
        "unroll": 0.98,
        "waves": 0.95,
    },
    "map": {"": 0.74, "group": 1.05, "lanes": 1.05},
    "matrix_units": {
        "": 2.07,
        "depth": 0.94,
        "direct": 0.97,
        "packed": 1.01,
        "parts": 0.96,
        "rolled": 0.98,
        "rows": 0.96,
        "stages": 1.03,
        "width": 0.96,
    },
    "pieces": {"": 1.01},
    "reordered": {"": 0.84},
    "rows": {
        "": 0.96,
        "by_row": 0.99,
        "group": 1.02,
        "held": 0.9,
        "rolled": 1.2,
        "unroll": 0.97,
        "waves": 0.96,
    },
    "scan": {"": 0.39, "across": 0.95, "group": 1.09, "parts": 1.02, "slots": 1.03, "squad": 1.08},
    "scan_staged": {"": 1.08, "group": 0.98, "slots": 1.02},
    "staged": {"": 1.11, "group": 0.89, "lanes": 1.13, "points": 1.05, "rolled": 1.02},
    "stencil": {"": 1.35, "cut": 1.02, "height": 0.88, "lanes": 1.04},
    "tiles": {
        "": 0.88,
        "columns": 0.98,
        "depth": 1.05,
        "direct": 0.97,
        "height": 0.9,
        "matrices": 1.04,
        "parts": 1.1,
        "rolled": 1.05,
        "rows": 1.02,
        "stages": 1.06,
        "width": 0.96,
    },
    "time_tiles": {
        "": 2.45,
        "items0": 1.1,
        "items1": 0.94,
        "points0": 0.88,
        "points1": 0.92,
        "steps": 0.87,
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
