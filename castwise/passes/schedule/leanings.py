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
CPU: _Table = {}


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
