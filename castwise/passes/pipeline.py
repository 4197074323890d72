"""The passes in order. `cw.jit` and `opencl-pipeline` both run exactly this."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from castwise.dialects import text
from castwise.dialects.function import functions, set_target
from castwise.dialects.target import named_target
from castwise.dialects.verify import level_of
from castwise.errors import ArgumentError
from castwise.passes.rewrite import FunctionPass


def _landed(*names: str) -> tuple[type[FunctionPass], ...]:
    found = []
    for name in names:
        if importlib.util.find_spec(f"castwise.passes.{name}"):
            module = importlib.import_module(f"castwise.passes.{name}")
            found.append(getattr(module, name.title().replace("_", "")))
    return tuple(found)


STAGES: dict[str, tuple[type[FunctionPass], ...]] = {
    "array": _landed("promote_types", "differentiate"),
    "kernel": _landed(
        "bind_scalars",
        "expand_reductions",
        "legalize_complex",
        "cheapen_math",
        "legalize_f64",
        "legalize_half",
        "disambiguate_calls",
        "fuse",
        "schedule",
        "vectorize",
    ),
    "ocl": _landed("lower_to_opencl", "branch_unlikely"),
}
"""The passes that lead to each level from the one before it."""

PASSES = tuple(each for stage in STAGES.values() for each in stage)


def lower(module: ModuleOp, to: str = "ocl") -> None:
    """Runs, in place, every pass up to the end of the level `to`."""
    if to not in STAGES:
        raise ArgumentError(f"unknown level {to!r}; choose from {', '.join(STAGES)}")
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
