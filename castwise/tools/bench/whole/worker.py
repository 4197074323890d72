"""A process that runs programs with one library, and is replaced when one takes too long."""

from __future__ import annotations

import multiprocessing
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import castwise as cw
from castwise.runtime.selection import select_device
from castwise.tools import diagnostics
from castwise.tools.bench.contenders import Castwise, Contender
from castwise.tools.bench.programs import PROGRAMS
from castwise.tools.bench.programs.program import mismatch, outcome
from castwise.tools.bench.whole import contenders

Entry = dict[str, Any]
_BUDGET_SECONDS, _MAX_CALLS = 1.0, 11
_START_SECONDS = 120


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
    if type(contender) is not Contender:
        yield {"compile": calls.compile_seconds + max(calls.seconds[0] - seconds, 0)}
        plain = _complex_step(program.function) if task.gradient else program.function
        arguments = program.arguments(small)
        expected = outcome(plain(*arguments), arguments)
        bits = 32 if isinstance(contender, Castwise) and not contender.device.target.double else 64
        if problem := mismatch(outcome(*calls.last), expected, bits):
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
    if small != task.scale:
        yield {"outcome": outcome(*calls.last)}


def _serve(name: str, device: str | None, pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    try:
        contender = contenders.CONTENDERS[name](select_device(device))
        # A library's start must not count as the first program's compile time.
        if contenders.compiles_in_first_call(contender):
            contender.compile(lambda x: x + 1, [])(np.ones(8, np.float32))
    except Exception as error:  # a peer may fail in any way, and the run goes on
        pipe.send({"error": diagnostics.cause(error)})
        return
    pipe.send({"version": contender.version})
    while True:
        task = pipe.recv()
        try:
            for piece in measure(contender, task):
                pipe.send(piece)
        except contenders.RefusedError:
            pipe.send({"refused": True})
        except Exception as error:
            if diagnostics.keeps_tracebacks():
                raise
            pipe.send({"error": diagnostics.cause(error)[:500]})
        pipe.send(None)


class Worker:
    def __init__(self, name: str, device: str | None) -> None:
        self.name, self._device = name, device
        self._process: Any = None
        self.greeting = self._start()
        """The library's `version`, or the `error` for which it cannot be used."""

    def _start(self) -> Entry:
        context = multiprocessing.get_context("spawn")  # drivers do not survive a fork
        self._pipe, theirs = context.Pipe()
        arguments = self.name, self._device, theirs
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()
        return self._receive(_START_SECONDS) or {}

    def _receive(self, seconds: float) -> Entry | None:
        try:
            if self._pipe.poll(max(seconds, 0)):
                piece: Entry | None = self._pipe.recv()
                return piece
            problem: Entry = {"error": "it ran out of time", "timed_out": True}
        except EOFError:
            problem = {"error": "its process died"}
        self.close()
        return problem

    def run(self, task: Task, seconds: float) -> Entry:
        """If a peer's one timed call outlasts the limit, `at_least` is how long it had run."""
        if self._process is None and "error" in (greeting := self._start()):
            return greeting
        self._pipe.send(task)
        entry: Entry = {}
        deadline = time.perf_counter() + seconds
        started: float | None = None
        while self._process and (piece := self._receive(deadline - time.perf_counter())):
            if "running" in piece:
                started = time.perf_counter() if piece["running"] else None
            elif "timed_out" in piece and started:
                entry["at_least"] = deadline - started
            elif "timed_out" not in piece or "time" not in entry:
                entry |= piece
        return entry

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None
