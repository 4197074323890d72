"""Memory that is kept for reuse: fresh buffers and fresh pages cost more than most kernels.

Nothing here is returned by a finalizer written in Python, because one would swallow a Ctrl-C.
"""

from __future__ import annotations

import gc
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from castwise.errors import DeviceMemoryError
from castwise.runtime.binding import cl
from castwise.runtime.drivers import finisher

_SMALLEST = 16
"""OpenCL has no empty buffer."""
_POOLED_HOST_BYTES = 1 << 18
"""malloc itself reuses smaller blocks."""
_IDLE_BYTES = 16 << 20
_TRACKED_HOST_BYTES = 2 << 30
_TRACKED_HOST_BLOCKS = 64
_PAGE = 4096
_PERIOD = 256


def amount(size: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} bytes"


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | cl.MemoryError) or (
        isinstance(error, cl.Error)
        and error.code in (cl.status_code.OUT_OF_HOST_MEMORY, cl.status_code.OUT_OF_RESOURCES)
    )


class _Loan(NamedTuple):
    block: NDArray[np.uint8]
    borrower: weakref.ref[NDArray[np.uint8]]
    """The array that every view of a result keeps alive."""


class Pool:
    """A buffer is reused as soon as it is dropped: the in-order queue keeps its users apart."""

    def __init__(self, queue: Any, *, shares_host: bool, checked: bool) -> None:
        """`checked` gives a memory checker fresh buffers of the exact size."""
        self.name: str = queue.device.name
        self.capacity: int = queue.device.global_mem_size
        self.largest: int = queue.device.max_mem_alloc_size
        self._queue = queue
        # Sizes are rounded up to this many bits. On a CPU the excess is never touched, so is free.
        self._bits = 24 if checked else 2 if shares_host else 5
        self._buffers = cl._cl.MemoryPool(cl._cl.ImmediateAllocator(queue), self._bits)
        if checked:
            self._buffers.stop_holding()
        self._idle_floor = _IDLE_BYTES if shares_host else self.capacity // 16
        self._loans: list[_Loan] = []
        self._lock = threading.RLock()
        self._lent = self._peak = self._baseline = 0
        self._requests = self._recent = self._earlier = 0
        """The buffers asked for in this period, and the most bytes in use in it and in the last."""

    @property
    def peak_bytes(self) -> int:
        """The most that buffers and large results have taken, beyond that at `reset_peak`."""
        return self._peak - self._baseline

    def reset_peak(self) -> None:
        self._count_loans()
        self._peak = self._baseline = self._buffers.active_bytes + self._lent

    @property
    def idle_bytes(self) -> int:
        held: int = self._buffers.managed_bytes - self._buffers.active_bytes
        return held + sum(loan.block.size for loan in self._loans if loan.borrower() is None)

    def free(self) -> None:
        """Gives back all memory that nothing uses."""
        gc.collect()
        finisher(self._queue)()
        self._buffers.free_held()
        self._forget_loans(0)

    def buffer(self, size: int) -> Any:
        buffers = self._buffers
        managed = buffers.managed_bytes
        if managed + 2 * size < self.largest:
            try:
                buffer = buffers.allocate(size or _SMALLEST)
            except (MemoryError, cl.Error):
                buffer = self._scarce_buffer(size)
        else:
            buffer = self._scarce_buffer(size)
        active = buffers.active_bytes
        if active + self._lent > self._peak:
            self._peak = active + self._lent
        if active > self._recent:
            self._recent = active
        self._requests += 1
        if self._requests >= _PERIOD or buffers.managed_bytes > managed:
            self._let_go_if_idle(managed)
        return buffer

    def _let_go_if_idle(self, managed: int) -> None:
        """Of a call's phases one may need little, so what counts is the most in use of late."""
        if managed > max(self._idle_floor, 3 * self._recent, 3 * self._earlier):
            self._buffers.free_held()  # sizes have moved on, and the old ones would pile up
        if self._requests >= _PERIOD:
            self._earlier, self._recent, self._requests = self._recent, 0, 0

    def _scarce_buffer(self, size: int) -> Any:
        if size > self.largest:
            raise DeviceMemoryError(
                f"an array of {amount(size)} is needed, but the largest buffer on {self.name} is "
                f"{amount(self.largest)}; keep it in NumPy, from where it can be streamed"
            )
        for attempt in range(2):
            if attempt:
                self.free()
            # CPU drivers promise more than they have, and the system would kill the process.
            if self._buffers.active_bytes + size > self.capacity:
                continue
            try:
                if size + (size >> self._bits) > self.largest:  # the pool would round it up too far
                    return cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, size)
                buffer = self._buffers.allocate(size or _SMALLEST)
            except (MemoryError, cl.Error) as error:
                if not is_out_of_memory(error):
                    raise
                continue
            if self._buffers.managed_bytes > self.capacity:
                self._buffers.free_held()
            return buffer
        raise self.exhausted(size)

    def exhausted(self, size: int) -> DeviceMemoryError:
        return DeviceMemoryError(
            f"{self.name} is out of memory: {amount(size)} more was needed, while arrays hold "
            f"{amount(self._buffers.active_bytes)} of its {amount(self.capacity)}; "
            "delete arrays that are no longer used, or work in smaller pieces"
        )

    def host(self, size: int) -> NDArray[np.uint8]:
        """Host memory for a result, whose pages have most likely been touched before."""
        if size < _POOLED_HOST_BYTES:
            return np.empty(size, np.uint8)
        with self._lock:
            for position, (block, borrower) in enumerate(self._loans):
                if size + _PAGE <= block.size <= 2 * size and borrower() is None:
                    del self._loans[position]
                    break
            else:
                self._forget_loans(max(_IDLE_BYTES, 2 * size))
                block = np.empty(size + size // 4 + _PAGE, np.uint8)
            # Through a memoryview, so that NumPy takes this array as the base of its views.
            memory = np.frombuffer(block.data, np.uint8, size, -block.ctypes.data % _PAGE)
            self._loans.append(_Loan(block, weakref.ref(memory)))
            self._count_loans()
            self._peak = max(self._peak, self._buffers.active_bytes + self._lent)
        return memory

    def _count_loans(self) -> None:
        self._lent = sum(getattr(loan.borrower(), "size", 0) for loan in self._loans)

    def _forget_loans(self, idle_room: int) -> None:
        """Keeps the newest. A forgotten block is freed when its borrower goes, like any array."""
        with self._lock:
            kept, room = [], _TRACKED_HOST_BYTES
            for loan in self._loans[: -_TRACKED_HOST_BLOCKS - 1 : -1]:
                idle = loan.block.size if loan.borrower() is None else 0
                if idle <= idle_room and loan.block.size <= room:
                    kept.append(loan)
                    idle_room -= idle
                    room -= loan.block.size
            self._loans = kept[::-1]
