"""What a worker does with a whole program: it compiles, checks and times it."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import castwise as cw
from castwise.runtime.selection import select_device
from castwise.tools.bench.contenders import Castwise, Contender
from castwise.tools.bench.programs import PROGRAMS
from castwise.tools.bench.programs.program import mismatch, outcome
from castwise.tools.bench.whole import contenders
from castwise.tools.bench.worker import Entry

_BUDGET_SECONDS, _MAX_CALLS = 1.0, 11


@dataclass(frozen=True)
class Task:
    program: str
    scale: int
    host: bool
    gradient: bool = False
    """castwise's gradient in the first argument is wanted, and not the result."""


def _complex_step(function: Callable[..., Any]) -> Callable[..., Any]:
    """The gradient by finite differences along the imaginary axis, where nothing cancels."""

    def gradient(x: Any, *others: Any) -> Any:
        return np.array([function(x + h, *others).imag / 1e-20 for h in 1e-20j * np.eye(len(x))])

    return gradient


class _Calls:
    """Timed calls of one program at one scale. Copying the arguments is not timed."""

    def __init__(self, contender: Contender, task: Task, scale: int) -> None:
        program = PROGRAMS[task.program]
        self.contender, self.host = contender, task.host
        self.arguments: Sequence[Any] = program.arguments(scale)
        start = time.perf_counter()
        function: Any = cw.grad(program.function) if task.gradient else program.function
        self.compiled = contender.compile(function, self.arguments)
        self.compile_seconds = time.perf_counter() - start
        self.seconds: list[float] = []
        self.last: tuple[Any, list[Any]] = None, []

    def call(self) -> None:
        self.last = None, []
        given = contenders.fresh(self.contender, self.arguments, self.host)
        start = time.perf_counter()
        result = contenders.finish(self.contender, self.compiled(*given), given, self.host)
        self.seconds.append(time.perf_counter() - start)
        self.last = result, given

    def median(self, budget: float) -> float:
        """Takes at least one call in which nothing is compiled."""
        first = int(contenders.compiles_in_first_call(self.contender))
        while len(self.seconds) <= first:
            self.call()
        deadline = time.perf_counter() + budget - self.seconds[-1]
        while len(self.seconds) < first + _MAX_CALLS and time.perf_counter() < deadline:
            self.call()
        return statistics.median(self.seconds[first:])


def measure(contender: Contender, task: Task) -> Iterator[Entry]:
    """Gives the entry piece by piece, so that what is known outlives a time-out.

    The program is compiled and checked at scale 1 at most, where NumPy is quick.
    """
    program, small = PROGRAMS[task.program], min(task.scale, 1)
    calls = _Calls(contender, task, small)
    seconds = calls.median(_BUDGET_SECONDS if small == task.scale else 0)
    checked = contenders.can_match_numpy(contender, calls.arguments)
    if type(contender) is not Contender:
        yield {"compile": calls.compile_seconds + max(calls.seconds[0] - seconds, 0)}
        plain = _complex_step(program.function) if task.gradient else program.function
        arguments = program.arguments(small)
        expected = outcome(plain(*arguments), arguments)
        bits = 32 if isinstance(contender, Castwise) and not contender.device.target.double else 64
        if checked and (problem := mismatch(outcome(*calls.last), expected, bits)):
            yield {"error": f"against NumPy at scale {small}, {problem}"}
    if small != task.scale:
        calls = _Calls(contender, task, task.scale)
        if not contenders.compiles_in_first_call(contender):
            yield {"running": True}
            calls.call()
            yield {"running": False}
            yield {"time": calls.seconds[0]}
        seconds = calls.median(_BUDGET_SECONDS)
    yield {"time": seconds}
    if checked and small != task.scale:
        yield {"outcome": outcome(*calls.last)}


class Server:
    def __init__(self, name: str, device: str | None) -> None:
        self.contender = contenders.CONTENDERS[name](select_device(device))
        self.version = self.contender.version
        # A library's start must not count as the first program's compile time.
        if contenders.compiles_in_first_call(self.contender):
            self.contender.compile(lambda x: x + 1, [])(np.ones(8, np.float32))

    def __call__(self, task: Task) -> Iterator[Entry]:
        try:
            yield from measure(self.contender, task)
        except contenders.RefusedError:
            yield {"refused": True}
