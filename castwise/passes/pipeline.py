"""The passes in order. `cw.jit` and `opencl-pipeline` both run exactly this."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from castwise.dialects import text
from castwise.dialects.function import functions, set_target
from castwise.dialects.target import named_target
from castwise.dialects.verify import level_of
from castwise.errors import ArgumentError
from castwise.passes.bind_scalars import BindScalars
from castwise.passes.branch_unlikely import BranchUnlikely
from castwise.passes.cheapen_math import CheapenMath
from castwise.passes.differentiate import Differentiate
from castwise.passes.disambiguate_calls import DisambiguateCalls
from castwise.passes.expand_reductions import ExpandReductions
from castwise.passes.fuse import Fuse
from castwise.passes.legalize_complex import LegalizeComplex
from castwise.passes.legalize_f64 import LegalizeF64
from castwise.passes.legalize_half import LegalizeHalf
from castwise.passes.lower_to_opencl import LowerToOpencl
from castwise.passes.promote_types import PromoteTypes
from castwise.passes.schedule import Schedule
from castwise.passes.share_kernels import ShareKernels
from castwise.passes.vectorize import Vectorize
from castwise.rewriting.function_pass import FunctionPass

STAGES: dict[str, tuple[type[FunctionPass], ...]] = {
    "array": (PromoteTypes, Differentiate),
    "kernel": (
        BindScalars,
        ExpandReductions,
        LegalizeComplex,
        CheapenMath,
        LegalizeF64,
        LegalizeHalf,
        DisambiguateCalls,
        Fuse,
        Schedule,
        Vectorize,
    ),
    "ocl": (LowerToOpencl, ShareKernels, BranchUnlikely),
}
"""The passes that lead to each level from the one before it."""

PASSES = tuple(each for stage in STAGES.values() for each in stage)

_OBJECTS_PER_COLLECTION = 20_000


@contextlib.contextmanager
def _rare_collections() -> Iterator[None]:
    """At Python's usual rate, the collector takes a third of the time of a long program."""
    young, *older = gc.get_threshold()
    if not 0 < young < _OBJECTS_PER_COLLECTION:  # another thread, or the user, has seen to it
        yield
        return
    gc.set_threshold(_OBJECTS_PER_COLLECTION, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


def lower(module: ModuleOp, to: str = "ocl") -> None:
    """Runs, in place, every pass up to the end of the level `to`."""
    if to not in STAGES:
        raise ArgumentError(f"unknown level {to!r}; choose from {', '.join(STAGES)}")
    with _rare_collections():
        for each in PASSES[: PASSES.index(STAGES[to][-1]) + 1]:
            each().apply(text.context(), module)


@dataclass(frozen=True)
class OpenclPipeline(ModulePass):
    """Runs every pass in order, from any level down to `ocl`."""

    name = "opencl-pipeline"

    target: str | None = None
    """A named target. Without one: the function's own, and otherwise `minimal`."""

    def prepare(self, module: ModuleOp) -> None:
        for function in functions(module):
            if self.target is not None and level_of(function) != "ocl":
                set_target(function, named_target(self.target))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.prepare(op)
        lower(op)
