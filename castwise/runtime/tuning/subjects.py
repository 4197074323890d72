"""Takes each launch out of its program, with its candidates and with sizes to try them at."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from castwise.backends.opencl.manifest import Manifest
from castwise.dialects import function, kernel, ocl
from castwise.ir import extents, ranges
from castwise.ir.extents import Index
from castwise.ir.interfaces import host_ops
from castwise.ir.op import Op, ops_of
from castwise.ir.schedules import Schedule
from castwise.ir.types import type_of
from castwise.passes import pipeline
from castwise.passes.schedule import ApplySchedule
from castwise.passes.schedule.applying import candidates_of, schedule_alone, unscheduled
from castwise.passes.schedule.strategy import Candidate
from castwise.rewriting.outlining import Outliner

BEFORE_SCHEDULE = pipeline.PASSES[: pipeline.PASSES.index(ApplySchedule)]
FROM_SCHEDULE = pipeline.PASSES[len(BEFORE_SCHEDULE) :]

_STENCIL_STEPS = 192
_EXACT = frozenset(
    """
    ceil copysign fabs floor fma fmax fmin fmod isfinite isinf isnan ldexp max min nextafter
    popcount rint select signbit sqrt trunc
    """.split()  # noqa: SIM905
)
"""The built-ins that have only one right answer, or that one instruction computes."""


class Lowering(NamedTuple):
    manifest: Manifest
    approximations: frozenset[tuple[str, bool]]
    """The other built-ins that it calls, each with whether that is on four or more lanes."""


@dataclass(frozen=True)
class Subject:
    launch: kernel.LaunchOp
    """In the program."""
    alone: ModuleOp
    """A function of a copy of it. Its arguments and results are the launch's buffers."""
    candidates: Sequence[Candidate]
    """The cost model's choice comes first."""
    sizes: Mapping[str, int] | None
    """With a value for each moving name. None if it cannot safely run on made-up data."""

    @property
    def func(self) -> FuncOp:
        return function.first_function(self.alone)

    def lowered(self, schedule: Schedule) -> Lowering:
        module = self.alone.clone()
        # The first stays as it is without tuning. A stencil's may not, as its copy is shorter.
        if schedule != self.candidates[0].schedule or kernel.stencil_in(self.launch):
            unscheduled(function.first_function(module))[0].set(schedule=schedule)
        pipeline.run(module, (each() for each in FROM_SCHEDULE))
        calls = [op for op in module.walk() if isinstance(op, ocl.CallOp)]
        forms = {(op.callee.data, kernel.lanes_of(op.type) >= 4) for op in calls}
        return Lowering(Manifest.of(module), frozenset(f for f in forms if f[0] not in _EXACT))


def subjects_of(func: FuncOp) -> list[Subject]:
    """For a function as `schedule` finds it."""
    listed = candidates_of(func)
    outliner, certain = Outliner(func, schedule_alone, schedule_alone), set(_certain(func))
    subjects = []
    for launch, candidates in listed.items():
        alone = outliner.alone(launch)
        module = alone.parent_op()
        assert isinstance(module, ModuleOp)
        if (sizes := _safe_sizes(alone, launch in certain)) is not None:
            _shorten(alone, sizes)
        subjects.append(Subject(launch, module, candidates, sizes))
    return subjects


def _shorten(alone: FuncOp, sizes: Mapping[str, int]) -> None:
    """A stencil could take hours over all its steps, and its first few are like the rest."""
    for op in alone.walk():
        if isinstance(op, kernel.StencilOp):
            ((counter, count),) = op.over.data
            if extents.evaluate(count, sizes) > _STENCIL_STEPS:
                op.set(over=((counter, _STENCIL_STEPS),))


def _certain(func: FuncOp) -> Iterator[Op]:
    """The ops that run in every call: no loop, branch or check stands between them and a fault."""
    for op in ops_of(func.body.block):
        if isinstance(op, kernel.HostOp):
            return
        yield op


def _safe_sizes(alone: FuncOp, certain: bool) -> dict[str, int] | None:
    (launch,) = (op for op in host_ops(alone.body.block) if isinstance(op, kernel.LaunchOp))
    if any(isinstance(op, kernel.WhileOp) for op in launch.walk()):  # it might never end
        return None
    for divisor in (2, ranges.UNBOUNDED):  # the middle step, or else the first
        sizes = function.sizes_of(alone).values
        for name, limit in function.outer_names(alone):
            steps = extents.evaluate(limit, sizes)
            sizes[name] = steps // divisor if 0 < steps < ranges.UNBOUNDED else 0
        if certain or _stays_inside(launch, {}, sizes):
            return sizes
    return None


def _stays_inside(op: Op, variables: Mapping[str, Index], sizes: Mapping[str, int]) -> bool:
    """Whether all accesses are sure to lie in their buffers. An index from data is clamped."""
    if isinstance(op, kernel.LoadOp | kernel.StoreOp):
        if isinstance(op, kernel.LoadOp) and op.guarded.data:
            return True
        at = extents.substitute(op.at.data, sizes)
        low, high = ranges.least(at, variables), ranges.greatest(at, variables)
        length = extents.substitute(extents.product(type_of(op.buffer).shape), sizes)
        if not (isinstance(low, int) and isinstance(high, int) and isinstance(length, int)):
            return False
        return low >= 0 and high < length
    if isinstance(op, kernel.LaunchOp | kernel.LoopOp | kernel.ForOp | kernel.StencilOp):
        own = {name: extents.substitute(extent, sizes) for name, extent in op.over.data}
        variables = {**variables, **own}
    inner = (each for region in op.regions for each in ops_of(region.block))
    return all(_stays_inside(each, variables, sizes) for each in inner)
