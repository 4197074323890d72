"""A process that serves one library, and is replaced when a task takes too long."""

from __future__ import annotations

import ctypes
import multiprocessing
import platform
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from castwise.tools import diagnostics

Entry = dict[str, Any]
_START_SECONDS = 180
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


class Server(Protocol):
    version: str

    def __call__(self, task: Any) -> Iterator[Entry]:
        """Gives the entry piece by piece, so that what is known outlives a time-out.

        A timed call may stand between the pieces `{"running": True}` and `{"running": False}`.
        """


def _keep_freed_memory() -> None:
    """Has glibc reuse large blocks, as castwise's pool does, in place of mapping fresh pages.

    Otherwise much of NumPy's time would be the page faults of its results and temporaries.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


def _serve(start: Callable[[], Server], pipe: Any) -> None:
    from tqdm import tqdm

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak
    _keep_freed_memory()
    try:
        server = start()
    except Exception as error:  # a peer may fail in any way, and the run goes on
        pipe.send({"error": diagnostics.cause(error)})
        return
    pipe.send({"version": server.version})
    while True:
        try:
            task = pipe.recv()
        except EOFError:  # the parent was killed
            return
        try:
            for piece in server(task):
                pipe.send(piece)
        except Exception as error:
            if diagnostics.keeps_tracebacks():
                raise
            pipe.send({"error": diagnostics.cause(error)[:500]})
        pipe.send(None)


class Worker:
    """One thread at a time gives it tasks, and any thread may close it."""

    def __init__(self, start: Callable[[], Server]) -> None:
        self._start_server = start
        self.losses = 0
        """How often the process, and so all that it held, has been lost."""
        self._closed = False
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # drivers do not survive a fork
        self._pipe, theirs = context.Pipe()
        arguments = self._start_server, theirs
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()
        self._greeting: Entry | None = None

    def greeting(self) -> Entry:
        """Waits for the library's `version`, or the `error` for which it cannot be used."""
        if self._greeting is None:
            self._greeting = self._receive(_START_SECONDS) or {}
        return self._greeting

    def _receive(self, seconds: float) -> Entry | None:
        try:
            if self._pipe.poll(max(seconds, 0)):
                piece: Entry | None = self._pipe.recv()
                return piece
            problem: Entry = {"error": "it ran out of time", "timed_out": True}
        except (EOFError, ConnectionError):
            problem = {"error": "its process died"}
        self._process.kill()
        self._process.join()
        self.losses += 1
        return problem

    def run(self, task: Any, seconds: float) -> Entry:
        """If a timed call outlasts the limit, `at_least` is how long it had run."""
        if "error" not in self.greeting() and not self._closed and not self._process.is_alive():
            self._start()
        if "error" in (greeting := self.greeting()):
            return dict(greeting)
        self._pipe.send(task)
        entry: Entry = {}
        deadline, losses = time.perf_counter() + seconds, self.losses
        started: float | None = None
        while self.losses == losses and (piece := self._receive(deadline - time.perf_counter())):
            if "running" in piece:
                started = time.perf_counter() if piece["running"] else None
            elif "timed_out" in piece and started:
                entry["at_least"] = deadline - started
            elif "timed_out" not in piece or "time" not in entry:
                entry |= piece
        return entry

    def kill(self) -> None:
        """Does not wait, since a GPU's driver takes about a second to let a process go."""
        self._closed = True
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.join()
