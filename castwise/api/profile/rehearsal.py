"""Takes a call as far as its kernels, runs those on a device that records, and stops there.

Kernels never change their arguments, and a call makes its writes only when they have run. So they
can be repeated, and a call that is then abandoned leaves no mark.
"""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from xdsl.dialects.builtin import ModuleOp

from castwise.api.array import Array
from castwise.api.calls import CallCache, has_dask_arrays
from castwise.api.compile import Compiled
from castwise.api.jit import Jitted
from castwise.dialects import function
from castwise.errors import DTypeError
from castwise.frontend.program import TracedProgram
from castwise.frontend.state import changes
from castwise.frontend.trace import Traced
from castwise.partition.streaming import streaming_executable
from castwise.runtime.counters import Counters
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.host_plan import Runnable
from castwise.runtime.recording import Recorder, Span

TRACING = "tracing"
_WARM_UPS, _MOST_RUNS, _BUDGET_SECONDS = 2, 11, 0.5
"""A plan takes its quickest way from its third call on."""


class Run(NamedTuple):
    start: float
    seconds: float
    spans: list[Span]


@dataclass
class Rehearsal:
    name: str = ""
    device: Device = field(init=False)
    recorder: Recorder = field(init=False)
    runs: list[Run] = field(default_factory=list)
    """Those after the warm-up."""
    before: list[Span] = field(default_factory=list)
    """All that happened until then, of which only the compiling counts."""
    counters: Counters = field(default_factory=Counters)
    remarks: list[str] = field(default_factory=list)


class _Done(BaseException):
    """Abandons the call."""


def _planner(
    rehearsal: Rehearsal, device: Device, key: str, build: Callable[[], ModuleOp]
) -> Callable[[Mapping[str, int]], Runnable]:
    """Like `Executable.plan`, but a plan measures itself and then ends the call."""
    twin, recorder = device.recording()
    rehearsal.device, rehearsal.recorder = device, recorder
    executable = streaming_executable(twin, key, build, rehearsal.counters)

    def on_twin(value: Any) -> Any:
        if type(value) is DeviceData and value.device.queue is device.queue:
            return DeviceData(twin, value.buffer, value.shape, value.storage)
        return value

    def measure(plan: Runnable, arguments: Sequence[Any], on_device: bool) -> NoReturn:
        given = list(map(on_twin, arguments))
        device.finish()  # the twin's queue does not wait for what computes the arguments

        def run() -> Run:
            start = time.perf_counter()
            plan(given, on_device)
            twin.finish()
            return Run(start, time.perf_counter() - start, recorder.take())

        try:
            rehearsal.before += recorder.take()
            _repeat(run, rehearsal)
        finally:
            twin.pool.free()
        raise _Done

    return lambda sizes: functools.partial(measure, executable.plan(sizes))


def _repeat(run: Callable[[], Run], rehearsal: Rehearsal) -> None:
    for _ in range(_WARM_UPS):
        rehearsal.before += (first := run()).spans
        if first.seconds > _BUDGET_SECONDS:
            break
    runs, deadline = rehearsal.runs, time.perf_counter() + _BUDGET_SECONDS
    while not runs or (len(runs) < _MOST_RUNS and time.perf_counter() < deadline):
        runs.append(run())


class _RehearsingCache(CallCache):
    """It is new and is used once, so the function's own cache and counters are left alone."""

    def __init__(self, jitted: Jitted[..., Any]) -> None:
        super().__init__(jitted.function, jitted.options, jitted.device, Array, name="cw.profile")
        self.rehearsal = Rehearsal(counters=self.counters)

    def _trace(self, *args: Any) -> Traced:
        start = time.perf_counter()
        traced = super()._trace(*args)
        self.rehearsal.before.append(Span(TRACING, start, time.perf_counter() - start))
        traced.program.undo_draws()
        return traced

    def _plan(self, program: TracedProgram, device: Device) -> Runnable:
        listing, rehearsal = program.listing, self.rehearsal
        rehearsal.name = listing.name
        if program.volatile:
            rehearsal.remarks = [f"Add the tracing: {changes.unchecked(program.tape)}"]
        plan = _planner(rehearsal, device, listing.digest(), listing.module)
        return plan(listing.symbols.sizes())


def rehearse_function(
    jitted: Jitted[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Rehearsal:
    if has_dask_arrays(args, kwargs):
        raise DTypeError(
            "a call on Dask arrays only builds a graph; profile one block, as x.blocks[0].compute()"
        )
    cache = _RehearsingCache(jitted)
    with contextlib.suppress(_Done):
        cache.call(args, kwargs)
    return cache.rehearsal


class _Planning(NamedTuple):
    plan: Callable[[Mapping[str, int]], Runnable]


class _RehearsingIr(Compiled):
    def __init__(self, compiled: Compiled) -> None:
        vars(self).update(vars(compiled))
        self.rehearsal = Rehearsal(function.first_function(self._module).sym_name.data)

    def _executable(self, device: Device) -> Any:
        return _Planning(_planner(self.rehearsal, device, self._text, self._module.clone))


def rehearse_ir(compiled: Compiled, args: tuple[Any, ...]) -> Rehearsal:
    rehearsing = _RehearsingIr(compiled)
    with contextlib.suppress(_Done):
        rehearsing(*args)
    return rehearsing.rehearsal
