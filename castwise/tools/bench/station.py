"""What a worker does: it compiles and checks programs, and holds each until it is timed."""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

import castwise as cw
from castwise.runtime.selection import select_device
from castwise.tools.bench import check, timing, workloads
from castwise.tools.bench.contenders import PEERS, Castwise, Contender
from castwise.tools.bench.forms import Form
from castwise.tools.bench.problem import Operand, Problem, as_list
from castwise.tools.bench.worker import Entry

_WARM_UP = Problem(workloads.column_sum, [Operand((3, 5), "f4")])


@dataclass(frozen=True)
class Prepare:
    key: int
    problem: Problem
    form: Form
    check_on: Problem | None = None
    """What is compared with NumPy in full: `problem`, or the same at a size that NumPy can bear."""


@dataclass(frozen=True)
class Time:
    key: int
    tune: bool = False
    """castwise tunes only now, since its timings too need the device to themselves."""


@dataclass(frozen=True)
class _Ready:
    function: Callable[..., Any]
    compiled: Any
    stored: Sequence[NDArray[Any]]
    """Only their first elements, unless the calls take NumPy arrays."""
    arguments: Sequence[Any]


def _page_faults() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


class Station:
    def __init__(self, library: str, device: str | None, host: bool) -> None:
        chosen = select_device(device)
        self.contender = Castwise(chosen) if library == Castwise.name else PEERS[library](chosen)
        self.version, self.host = self.contender.version, host
        self._held: dict[int, _Ready] = {}
        # A library's start must not count in the first call of some program.
        self._results(self._ready(_WARM_UP, Form(_WARM_UP.formula), _WARM_UP.arguments()))

    def __call__(self, task: Prepare | Time) -> Iterator[Entry]:
        try:
            yield from self._prepare(task) if isinstance(task, Prepare) else self._time(task)
        finally:
            self.contender.free()

    def _ready(self, problem: Problem, form: Form, stored: Sequence[NDArray[Any]]) -> _Ready:
        contender, function = self.contender, problem.bind(form.formula)
        contender.set_up(stored)
        compiled = (contender.eager if form.eager else contender.compile)(function, stored)
        arguments = [contender.put(x) for x in stored]
        contender.wait(arguments)
        kept = stored if self.host else [x.flat[:1] for x in stored]
        return _Ready(function, compiled, kept, arguments)

    def _call(self, ready: _Ready) -> Callable[[], Any]:
        if self.host:
            return functools.partial(self.contender.call_from_host, ready.compiled, ready.stored)
        return functools.partial(ready.compiled, *ready.arguments)

    def _fetch(self, result: Any) -> list[NDArray[Any]]:
        return result if self.host else [self.contender.fetch(x) for x in as_list(result)]

    def _results(self, ready: _Ready) -> list[NDArray[Any]]:
        return self._fetch(self._call(ready)())

    def _prepare(self, task: Prepare) -> Iterator[Entry]:
        problem, stored = task.problem, task.problem.arguments()
        ready = self._ready(problem, task.form, stored)
        start = time.perf_counter()
        self.contender.wait(result := self._call(ready)())
        yield {"first_call": time.perf_counter() - start}
        results = self._fetch(result)
        del result
        self._held[task.key] = ready
        moved = sum(x.nbytes for x in problem.operands) + sum(x.nbytes for x in results)
        yield {"bytes_moved": moved, "sample": check.sample(results)}
        if isinstance(self.contender, Castwise):
            yield {"kernels": len(ready.compiled.lower(*ready.arguments).kernels)}
        if task.check_on is not None:
            yield from self._check(task, task.check_on, stored, results)

    def _check(
        self, task: Prepare, problem: Problem, stored: check.Arrays, results: check.Arrays
    ) -> Iterator[Entry]:
        if problem != task.problem:
            stored = problem.arguments()
            results = self._results(self._ready(problem, task.form, stored))
        expected = check.expected(problem, stored)
        if problem == task.problem:
            yield {"expected": check.sample(expected)}
        bits = 64 if self.contender.device.target.double else 32
        if wrong := check.mismatch(problem, results, expected, bits):
            yield {"error": f"against NumPy, {wrong}"}

    def _tune(self, ready: _Ready) -> tuple[_Ready, Entry]:
        before = self._results(ready)
        tuned = cw.jit(ready.function, device=self.contender.device, tune=True)
        ready, start = replace(ready, compiled=tuned), time.perf_counter()
        self.contender.wait(result := self._call(ready)())
        entry: Entry = {"tuning": time.perf_counter() - start}
        if any(a.tobytes() != b.tobytes() for a, b in zip(before, self._fetch(result))):
            entry["error"] = "tuning changed its results"
        return ready, entry

    def _time(self, task: Time) -> Iterator[Entry]:
        contender: Contender = self.contender
        ready = self._held.pop(task.key)
        contender.set_up(ready.stored)
        if task.tune:
            ready, entry = self._tune(ready)
            yield entry
        yield {"peak_bytes": contender.peak_bytes(ready.compiled, ready.arguments)}
        call, calls = self._call(ready), timing.Tally()
        contender.wait(call())  # brings back the memory that went while the program waited
        faults = _page_faults()
        seconds = timing.seconds_per_call(call, contender.wait, calls)
        yield {"time": seconds, "page_faults": (_page_faults() - faults) / calls.count}
