"""Copies between host memory and a buffer. Each has finished when it returns."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from castwise.runtime.binding import cl

Bytes: TypeAlias = NDArray[np.uint8]

_CHUNK = 4 << 20
_MAX_THREADS = 8


def as_bytes(array: NDArray[Any]) -> Bytes:
    """A view of a contiguous array. bfloat16 and complex32 lack the buffer protocol."""
    return array.reshape(-1).view(np.uint8)


class Transfers:
    """With `staged`, large copies go through pinned memory, which a GPU reads ten times faster.

    Several threads each move one chunk at a time, so one's memcpy overlaps another's transfer.
    """

    def __init__(self, commands: Any, *, staged: bool) -> None:
        self.staged = staged
        self._commands = commands
        self._blocking = threading.RLock()
        """NVIDIA's driver has crashed while several threads copied pageable memory at once. The
        queue takes them in order anyway."""
        self._aside: Any = None
        self._threads = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1), "castwise-copy")
        self._pinned: queue.SimpleQueue[Bytes] = queue.SimpleQueue()

    def write(self, buffer: Any, source: Bytes) -> None:
        def send(start: int, part: Bytes, stage: Bytes) -> None:
            stage[:] = part
            cl.enqueue_copy(self._commands, buffer, stage, dst_offset=start)

        if self.staged and source.size > _CHUNK:
            self._in_chunks(send, source)
        elif source.size:
            with self._blocking:
                cl._cl._enqueue_write_buffer(self._commands, buffer, source)

    def read(self, buffer: Any, destination: Bytes) -> None:
        def fetch(start: int, part: Bytes, stage: Bytes) -> None:
            cl.enqueue_copy(self._commands, stage, buffer, src_offset=start)
            part[:] = stage

        if self.staged and destination.size > _CHUNK:
            self._in_chunks(fetch, destination)
        elif destination.size:
            with self._blocking:
                cl._cl._enqueue_read_buffer(self._commands, buffer, destination)

    def read_after(self, event: Any, buffer: Any, destination: Bytes) -> None:
        """Waits for `event` alone. Nothing that was enqueued after that may write the buffer."""
        if self._aside is None:
            self._aside = cl.CommandQueue(self._commands.context, self._commands.device)
        self._commands.flush()
        cl._cl._enqueue_read_buffer(self._aside, buffer, destination, wait_for=[event])

    def copy(self, destination: Any, source: Any, size: int, **offsets: int) -> None:
        """Between two buffers. Only this copy is merely enqueued."""
        if size and destination is not source:
            cl._cl._enqueue_copy_buffer(self._commands, source, destination, size, **offsets)
            self._commands.flush()

    def copy_rectangles(self, destination: Any, source: Any, parts: Iterable[Any]) -> None:
        """Likewise, with the origins, the region and the pitches of each part."""
        for part in parts:
            cl.enqueue_copy(self._commands, destination, source, **part)
        self._commands.flush()

    def _in_chunks(self, move: Callable[[int, Bytes, Bytes], None], host: Bytes) -> None:
        def chunk(start: int) -> None:
            part, stage = host[start : start + _CHUNK], self._stage()
            move(start, part, stage[: part.size])
            self._pinned.put(stage)

        # After a Ctrl-C, `map` cancels what waits, and what runs keeps both ends alive.
        for _ in self._threads.map(chunk, range(0, host.size, _CHUNK)):
            pass

    def _stage(self) -> Bytes:
        try:
            return self._pinned.get_nowait()
        except queue.Empty:
            pinned = cl.Buffer(self._commands.context, cl.mem_flags.ALLOC_HOST_PTR, _CHUNK)
            both_ways = cl.map_flags.READ | cl.map_flags.WRITE
            stage, _ = cl.enqueue_map_buffer(self._commands, pinned, both_ways, 0, _CHUNK, np.uint8)
            return np.asarray(stage)
