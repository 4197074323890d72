"""Workers that compile side by side, and are then timed one at a time."""

from __future__ import annotations

import functools
import itertools
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from castwise.tools.bench.forms import Form
from castwise.tools.bench.problem import Problem
from castwise.tools.bench.station import Prepare, Station, Time
from castwise.tools.bench.worker import Entry, Worker

_EFFORT = {"castwise": 5, "torch": 4, "jax": 4, "numpy": 1}
"""Shares of the processes. castwise's also compute the references."""
_PATIENCE = 5
"""How much longer castwise may take than a peer, since it may tune, and runs NumPy too."""
_FEWEST_PROGRAMS = 4
"""For each process, whose start takes about as long as these do."""


@dataclass(frozen=True)
class Options:
    device: str | None
    host: bool
    tune: bool
    jobs: int
    timeout: float


@dataclass(frozen=True)
class Prepared:
    """A program that has been compiled, and waits in its worker."""

    task: Prepare
    entry: Entry
    worker: Worker
    losses: int
    timeout: float


class Crew:
    def __init__(self, libraries: Sequence[str], programs: int, options: Options) -> None:
        self._timeout, self._keys = options.timeout, itertools.count()
        self._turns = threading.Semaphore(options.jobs)
        self._workers: dict[str, list[Worker]] = {}
        self._idle: dict[str, queue.SimpleQueue[Worker]] = {}
        self._threads: dict[str, ThreadPoolExecutor] = {}
        for name in libraries:
            share = options.jobs * _EFFORT[name] / sum(_EFFORT[each] for each in libraries)
            count = max(min(round(share), programs // _FEWEST_PROGRAMS), 1)
            start = functools.partial(Station, name, options.device, options.host)
            self._workers[name] = [Worker(start) for _ in range(count)]
            self._threads[name], self._idle[name] = ThreadPoolExecutor(count), queue.SimpleQueue()
            for worker in self._workers[name]:
                self._idle[name].put(worker)

    def greetings(self) -> dict[str, Entry]:
        """Waits until every process has started. No task may be under way."""
        return {
            name: min([each.greeting() for each in workers], key=lambda x: "error" in x)
            for name, workers in self._workers.items()
        }

    def prepare(
        self, library: str, problem: Problem, form: Form, check_on: Problem | None
    ) -> Future[Prepared]:
        task = Prepare(next(self._keys), problem, form, check_on)
        return self._threads[library].submit(self._prepare, library, task)

    def _prepare(self, library: str, task: Prepare) -> Prepared:
        worker = self._idle[library].get()
        seconds = self._timeout * (_PATIENCE if library == "castwise" else 1)
        try:
            worker.greeting()
            with self._turns:
                return Prepared(task, worker.run(task, seconds), worker, worker.losses, seconds)
        finally:
            self._idle[library].put(worker)

    def time(self, prepared: Prepared, tune: bool = False) -> Entry:
        """The whole entry. No task may be under way."""
        entry, worker = prepared.entry, prepared.worker
        if "sample" not in entry:
            return entry
        if worker.losses != prepared.losses:  # another program has hung there
            again = worker.run(replace(prepared.task, check_on=None), prepared.timeout)
            if "error" in again:
                return entry | again
        return entry | worker.run(Time(prepared.task.key, tune), prepared.timeout)

    def close(self) -> None:
        for threads in self._threads.values():
            threads.shutdown(wait=False, cancel_futures=True)
        workers = list(itertools.chain(*self._workers.values()))
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.close()
