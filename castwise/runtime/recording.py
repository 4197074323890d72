"""What a device does while it is profiled: each launch, transfer and compilation, with its time."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects.builtin import ModuleOp

from castwise.backends.opencl.manifest import Launch, Manifest
from castwise.runtime.transfers import Bytes, Transfers

Moving: TypeAlias = tuple[tuple[str, int], ...]
"""The values that the host's counters and the sizes from data have at one launch."""

TO_DEVICE, TO_HOST = "to the device", "to the host"
LOWERING, BUILDING = "lowering", "building"
_PENDING = 1024
"""The host is never this many launches ahead, so reading older events does not wait."""


class Span(NamedTuple):
    what: Launch | str
    start: float
    """In the seconds of `time.perf_counter`."""
    seconds: float
    nbytes: int = 0
    """Of a transfer."""
    moving: Moving = ()


class Lowering(NamedTuple):
    """A program at the `kernel` level, or at a later one if it came so, and its manifest."""

    module: ModuleOp
    manifest: Manifest


class Recorder:
    """For a queue with profiling enabled, which one thread uses."""

    def __init__(self, queue: Any) -> None:
        self.has_timer = queue.device.profiling_timer_resolution > 0
        """If not, as on Rusticl, the events' times are made up, and the host's clock is used."""
        self.lowerings: list[Lowering] = []
        self._spans: list[Span] = []
        self._pending: list[tuple[Launch, Moving, Any, float]] = []
        self._epoch: float | None = None
        """The host's time at which the device's was 0."""

    def launched(self, launch: Launch, event: Any, moving: Moving = ()) -> None:
        now = time.perf_counter()
        if not self.has_timer:
            event.wait()
            self._spans.append(Span(launch, now, time.perf_counter() - now, moving=moving))
            return
        self._pending.append((launch, moving, event, now))
        if len(self._pending) == 2 * _PENDING:
            self._read_events(_PENDING)

    def _read_events(self, count: int) -> None:
        done, self._pending = self._pending[:count], self._pending[count:]
        if done and self._epoch is None:
            # The host looks at its clock after the driver does, so the least gap is the truest.
            done[-1][2].wait()
            self._epoch = min(now - event.profile.queued * 1e-9 for _, _, event, now in done)
        for launch, moving, event, _ in done:
            event.wait()
            start, end = event.profile.start, event.profile.end
            began = (self._epoch or 0) + start * 1e-9
            self._spans.append(Span(launch, began, (end - start) * 1e-9, moving=moving))

    @contextlib.contextmanager
    def timing(self, what: str, nbytes: int = 0) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._spans.append(Span(what, start, time.perf_counter() - start, nbytes))

    def take(self) -> list[Span]:
        """All that has happened since it was last asked."""
        self._read_events(len(self._pending))
        spans, self._spans, self._epoch = self._spans, [], None
        return sorted(spans, key=lambda span: span.start)


class RecordedTransfers(Transfers):
    """A transfer waits for the kernels before it. That wait is no part of its time."""

    def __init__(self, commands: Any, recorder: Recorder, *, staged: bool) -> None:
        super().__init__(commands, staged=staged)
        self._recorder = recorder

    def write(self, buffer: Any, source: Bytes) -> None:
        self._commands.finish()
        with self._recorder.timing(TO_DEVICE, source.size):
            super().write(buffer, source)

    def read(self, buffer: Any, destination: Bytes) -> None:
        self._commands.finish()
        with self._recorder.timing(TO_HOST, destination.size):
            super().read(buffer, destination)
