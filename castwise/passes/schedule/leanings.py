"""Corrects the cost model where, in timings, it favoured or wronged a strategy or a knob.

The entry `""` is a factor on a strategy's time. A knob's is the factor for each doubling of one more
than its value, and so for setting a flag. `docs/calibrate.py` fits these tables.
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
        "": 1.48,
        "group": 0.9,
        "held": 0.9,
        "lanes": 1.1,
        "rolled": 1.21,
        "spread": 1.1,
        "team": 1.06,
        "waves": 0.97,
    },
    "map": {"": 0.56, "group": 1.07, "lanes": 1.06},
    "matrix_units": {
        "": 2.09,
        "columns": 0.99,
        "depth": 0.95,
        "direct": 0.97,
        "parts": 0.98,
        "rolled": 0.95,
        "rows": 0.95,
        "stages": 1.06,
        "width": 0.95,
    },
    "pieces": {"": 1.02},
    "reordered": {"": 0.99},
    "rows": {
        "": 0.82,
        "group": 1.08,
        "held": 0.81,
        "lanes": 1.03,
        "rolled": 1.21,
        "team": 0.98,
        "unroll": 0.88,
        "waves": 0.93,
    },
    "scan": {
        "": 0.61,
        "across": 0.97,
        "group": 1.06,
        "lanes": 1.01,
        "parts": 1.02,
        "slots": 0.98,
        "squad": 1.03,
    },
    "scan_staged": {"": 1.13, "group": 0.97, "slots": 1.03},
    "staged": {"": 0.44, "group": 0.91, "lanes": 1.1, "points": 1.13},
    "stencil": {"": 1.32, "cut": 0.96, "height": 0.86, "lanes": 1.06},
    "tiles": {
        "": 1.12,
        "columns": 0.97,
        "depth": 1.08,
        "height": 0.87,
        "parts": 0.99,
        "rolled": 1.02,
        "rows": 0.99,
        "stages": 1.08,
        "width": 0.98,
    },
    "time_tiles": {"": 0.96, "items1": 1.04, "points0": 0.99, "points1": 0.97, "steps": 0.98},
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
