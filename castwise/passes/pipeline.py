"""The passes in order, and the one way to run them: for `cw.jit`, `castwise-opt` and `xdsl-opt`."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from castwise.collector import rare_collections
from castwise.dialects import text
from castwise.dialects.function import functions, level_of, set_target
from castwise.dialects.target import named_target
from castwise.dialects.verify import verify
from castwise.errors import ArgumentError
from castwise.passes.batch import Batch
from castwise.passes.bind_scalars import BindScalars
from castwise.passes.branch_unlikely import BranchUnlikely
from castwise.passes.bufferize import Bufferize
from castwise.passes.cheapen_math import CheapenMath
from castwise.passes.convert_to_array import ConvertToArray
from castwise.passes.differentiate import Differentiate
from castwise.passes.disambiguate_calls import DisambiguateCalls
from castwise.passes.expand_reductions import ExpandReductions
from castwise.passes.expand_routines import ExpandRoutines
from castwise.passes.expand_scatters import ExpandScatters
from castwise.passes.expand_transforms import ExpandTransforms
from castwise.passes.fuse import Fuse
from castwise.passes.hoist_gathers import HoistGathers
from castwise.passes.legalize_complex import LegalizeComplex
from castwise.passes.legalize_f64 import LegalizeF64
from castwise.passes.legalize_half import LegalizeHalf
from castwise.passes.legalize_sorts import LegalizeSorts
from castwise.passes.legalize_sparse import LegalizeSparse
from castwise.passes.lift_reductions import LiftReductions
from castwise.passes.lower_to_opencl import LowerToOpencl
from castwise.passes.map_loops import MapLoops
from castwise.passes.promote_types import PromoteTypes
from castwise.passes.push_forward import PushForward
from castwise.passes.schedule import ApplySchedule
from castwise.passes.share_kernels import ShareKernels
from castwise.passes.sink_constants import SinkConstants
from castwise.passes.take_shortcuts import TakeShortcuts
from castwise.passes.unroll_loops import UnrollLoops
from castwise.passes.vectorize import Vectorize
from castwise.rewriting.function_pass import FunctionPass, LaunchPass
from castwise.rewriting.needs import UnmetNeed

STAGES: dict[str, tuple[type[ModulePass], ...]] = {
    "array": (PromoteTypes, Batch, LiftReductions, UnrollLoops, PushForward, Differentiate),
    "kernel": (
        BindScalars,
        TakeShortcuts,
        HoistGathers,
        ExpandTransforms,
        LegalizeSparse,
        ExpandScatters,
        LegalizeSorts,
        ExpandReductions,
        LegalizeComplex,
        CheapenMath,
        LegalizeF64,
        LegalizeHalf,
        DisambiguateCalls,
        Bufferize,
        Fuse,
        ExpandRoutines,
        MapLoops,
        ApplySchedule,
        Vectorize,
    ),
    "ocl": (LowerToOpencl, ShareKernels, BranchUnlikely),
}
"""The passes that lead to each level from the one before it."""

PASSES = tuple(each for stage in STAGES.values() for each in stage)

Observer: TypeAlias = Callable[[ModulePass], None]
"""It is told of each pass that has ended, and takes over the verifying."""


def run(module: ModuleOp, passes: Iterable[ModulePass], after: Observer | None = None) -> None:
    """Runs each pass in place, and before it those that its automatic needs call for.

    Functions in MLIR's own dialects are converted before the first pass that needs `array` IR.
    With `CASTWISE_VERIFY=1`, the module is verified after each pass that has worked on it.
    """
    with rare_collections():
        for each in passes if after else _nested(passes):
            if isinstance(each, FunctionPass | OpenclPipeline) and ConvertToArray.has_work(module):
                run(module, [ConvertToArray()], after)
            if isinstance(each, OpenclPipeline):
                each.prepare(module)
                run(module, (step() for step in PASSES), after)
                continue
            if isinstance(each, FunctionPass):
                worked = any([_run_to_the_end(function, each) for function in functions(module)])
            else:
                each.apply(text.context(), module)
                worked = True
            if after is not None:
                after(each)
            elif worked:
                _verify_if_asked(module)


def _verify_if_asked(module: ModuleOp) -> None:
    if os.environ.get("CASTWISE_VERIFY") == "1":
        verify(module)


@dataclass(frozen=True)
class _Nest(LaunchPass):
    """Passes that each launch goes through in one visit, with the same result as one by one."""

    name = "nest"
    steps: tuple[LaunchPass, ...] = ()

    def run_alone(self, function: FuncOp) -> None:
        module = function.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        for step in self.steps:
            if level_of(function) == step.level:
                step.apply_alone(function)
                _verify_if_asked(module)

    def finish(self, function: FuncOp) -> None:
        for step in self.steps:
            step.finish(function)


def _nested(passes: Iterable[ModulePass]) -> Iterator[ModulePass]:
    def nests(each: ModulePass) -> bool:
        return isinstance(each, LaunchPass) and each == type(each)()

    for together, group in itertools.groupby(passes, nests):
        steps = tuple(group)
        if together and steps[1:]:
            yield _Nest(steps=cast(tuple[LaunchPass, ...], steps))
        else:
            yield from steps


def _run_to_the_end(function: FuncOp, wanted: FunctionPass) -> bool:
    """Each round writes out at least the innermost of some nested transforms."""
    worked = _run_on(function, wanted)
    if wanted.alternates_with:
        others = (cast(FunctionPass, BY_NAME[name]()) for name in wanted.alternates_with)
        passes = [*others, wanted]
        while any([_run_on(function, each) for each in passes]):
            worked = True
    return worked


def _run_on(function: FuncOp, wanted: FunctionPass) -> bool:
    try:
        return wanted.apply_to(function)
    except UnmetNeed as unmet:
        if not unmet.need.automatic:
            raise
        provider = BY_NAME[unmet.need.provider]()
        assert isinstance(provider, FunctionPass)
        _run_on(function, provider)
        if unmet.need.offender(function) is not None:
            raise
    _run_on(function, wanted)
    return True


def lower(module: ModuleOp, to: str = "ocl") -> None:
    """Runs, in place, every pass up to the end of the level `to`."""
    if to not in STAGES:
        raise ArgumentError(f"unknown level {to!r}; choose from {', '.join(STAGES)}")
    run(module, (each() for each in PASSES[: PASSES.index(STAGES[to][-1]) + 1]))


@dataclass(frozen=True)
class OpenclPipeline(ModulePass):
    """Runs every pass in order, from any level, or from MLIR's own dialects, down to `ocl`."""

    name = "opencl-pipeline"

    target: str | None = None
    """A named target. Without one: the function's own, and otherwise `minimal`."""

    def prepare(self, module: ModuleOp) -> None:
        for function in functions(module):
            if self.target is not None and level_of(function) != "ocl":
                set_target(function, named_target(self.target))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        run(op, [self])


_OTHERS: tuple[type[ModulePass], ...] = (ConvertToArray, SinkConstants, OpenclPipeline)
BY_NAME = {each.name: each for each in PASSES + _OTHERS}


@functools.cache
def self_contained(name: str) -> type[ModulePass]:
    """A pass for xDSL's own tools, which know nothing of needs or of castwise's verifier."""
    plain = BY_NAME[name]

    def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
        verify(op)
        run(op, [plain(**vars(self))])

    return type(plain.__name__, (plain,), {"apply": apply, "__doc__": plain.__doc__})
