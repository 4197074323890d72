"""The plug-in through which stock `xdsl-opt` reads castwise's dialects and runs its passes.

xDSL loads it for every run, so it imports the compiler only when something here is asked for.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any

from xdsl.universe import Universe

_PASSES = """
    promote-types batch lift-reductions unroll-loops push-forward differentiate bind-scalars
    take-shortcuts hoist-gathers expand-transforms legalize-sparse expand-scatters legalize-sorts
    expand-reductions legalize-complex cheapen-math legalize-f64 legalize-half disambiguate-calls
    bufferize fuse expand-routines map-loops schedule vectorize lower-to-opencl share-kernels
    branch-unlikely convert-to-array sink-constants opencl-pipeline
"""


def _dialect(name: str) -> Any:
    return getattr(importlib.import_module(f"castwise.dialects.{name}"), name.title())


def _pass(name: str) -> Any:
    return importlib.import_module("castwise.passes.pipeline").self_contained(name)


def _opencl() -> Any:
    return importlib.import_module("castwise.tools.opt").OpenclTarget


UNIVERSE = Universe(
    all_dialects={name: functools.partial(_dialect, name) for name in ("array", "kernel", "ocl")},
    all_passes={name: functools.partial(_pass, name) for name in _PASSES.split()},
    all_targets={"opencl": _opencl},
)
