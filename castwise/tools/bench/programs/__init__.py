"""Whole programs with loops and branches, in plain NumPy and Python, in three sets."""

from castwise.tools.bench.programs import (
    core,
    dynamic_programming,
    library,
    linear_algebra,
    signals,
    simulations,
    stencils,
)
from castwise.tools.bench.programs.program import TINY

__all__ = ["PROGRAMS", "SETS", "TINY"]

_WIDER = (linear_algebra, stencils, dynamic_programming, signals, simulations)
SETS = {
    "core": dict(core.PROGRAMS),
    "wider": {name: each for module in _WIDER for name, each in module.PROGRAMS.items()},
    "library": dict(library.PROGRAMS),
}
"""Each program of `core` stands for one kind of loop. Those of `wider` come from five fields."""
PROGRAMS = {name: each for programs in SETS.values() for name, each in programs.items()}
