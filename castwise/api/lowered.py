"""`f.lower(...)`: a traced call, at every level of the compiler, without running it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from castwise import tracebacks
from castwise.backends.opencl import Manifest
from castwise.backends.opencl.flattening import in_oldest_format
from castwise.backends.opencl.manifest import Launch
from castwise.dialects import function, text
from castwise.dialects.target import Target
from castwise.frontend.program import TracedProgram
from castwise.passes import pipeline
from castwise.runtime import tuning
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device


class Lowered:
    """Each level is computed on demand. A device is needed only if no target is named."""

    def __init__(
        self, program: TracedProgram, values: list[Any], destination: Target | Callable[[], Device]
    ) -> None:
        self.program = program
        self._values, self._destination = values, destination

    @property
    def arguments(self) -> list[Any]:
        """This call's value for each argument of the IR function."""
        return self.program.arguments(self._values)

    @functools.cached_property
    def target(self) -> Target:
        where = self._destination
        return where if isinstance(where, Target) else where().target

    @property
    def sizes(self) -> dict[str, int]:
        return self.program.listing.symbols.sizes()

    def nest(self, results: Sequence[Any], *, store: bool = False) -> Any:
        """What the Python function returns, from the results of the IR function."""
        return self.program.nest(results, self._values, store=store)

    def pulled_back(self, cotangents: Sequence[Any]) -> Lowered:
        """The program for the gradients, if this is the forward pass of `cw.vjp`."""
        pullback = self.program.pullback
        assert pullback is not None
        return Lowered(
            pullback.program, pullback.values(self._values, cotangents), self._destination
        )

    def module(self, level: str | None = None) -> ModuleOp:
        """A fresh module. Without a level it is as traced, with implicit casts and no target."""
        module = self.program.module(self._values)
        if level is not None:
            function.set_target(function.first_function(module), self.target)
            self._lower(module, level)
        return module

    def _lower(self, module: ModuleOp, level: str) -> None:
        """As a call would, and so with tuning if that is on. A named target cannot be tuned for."""
        if isinstance(self._destination, Target):
            pipeline.lower(module, level)
        else:
            tuning.lower(module, self._destination(), Counters(), level)

    @tracebacks.entry
    def ir(self, level: str = "array") -> str:
        """The text of the IR at the level `"array"`, `"kernel"` or `"ocl"`."""
        return text.render(self.module(level), locations=True)

    @functools.cached_property
    def _as_lowered(self) -> Manifest:
        return Manifest.of(self.module("ocl"))

    @functools.cached_property
    def _manifest(self) -> Manifest:
        return in_oldest_format(self._as_lowered)

    @property
    @tracebacks.entry
    def manifest(self) -> Manifest:
        """The buffers and launches, for a host that runs `source` itself."""
        return self._manifest

    @property
    @tracebacks.entry
    def source(self) -> str:
        """The OpenCL C."""
        return self._as_lowered.source

    @property
    @tracebacks.entry
    def kernels(self) -> list[Launch]:
        """One entry for each launch. One in a loop counts once."""
        return self._as_lowered.launches

    def __repr__(self) -> str:
        return f"<lowered {self.program.listing.name}: see .ir(level), .source and .kernels>"
