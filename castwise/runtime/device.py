"""A device, with its queue, its memory and its kernels, and the trial that shows it to work."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from castwise.backends.opencl.manifest import Manifest, build_options
from castwise.backends.opencl.splitting import KernelSource, split_source
from castwise.errors import ArgumentError, DeviceError
from castwise.runtime import drivers
from castwise.runtime.binding import cl, refuse_after_fork
from castwise.runtime.counters import Counters
from castwise.runtime.kernel_cache import BuiltKernel, KernelCache, set_pointer
from castwise.runtime.pool import Pool, amount
from castwise.runtime.recording import RecordedTransfers, Recorder
from castwise.runtime.stage import Stage
from castwise.runtime.transfers import Bytes, Transfers, as_bytes
from castwise.runtime.waiting import waiter

_TRIAL = KernelSource(
    "trial",
    """\
__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void trial(__global float *x)
{
    x[0] = x[0] * 2.0f + 1.0f;
}
""",
)


class Device:
    """An OpenCL device. `queue` is its pyopencl command queue, and `target` what it can do."""

    def __init__(self, queue: Any) -> None:
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise ArgumentError(
                "castwise needs an in-order command queue; this one is out of order"
            )
        self.queue, self.context = queue, queue.context
        self.name: str = queue.device.name.strip()
        self.platform: str = queue.device.platform.name.strip()
        self.kind = drivers.kind_of(queue.device)
        self.memory_bytes: int = queue.device.global_mem_size
        self.target = drivers.target_of(queue.device)
        self._finish = drivers.finisher(queue)
        self.wait = waiter(queue)
        """Takes an event, and returns when that is complete."""
        self.kernel_cache = KernelCache(queue)
        self.transfers = Transfers(queue, staged=self.kind != "CPU")
        self._checked = self.target.name == "oclgrind"
        self.pool = Pool(queue, shares_host=self.kind == "CPU", checked=self._checked)
        self.backlog = Backlog()
        self.in_place = self.takes_pointers = self._tried = False
        """Kernels read and write the host's own memory, however it is aligned. See `try_out`."""
        self.set_buffer: Callable[[Any, int, Any], object] = cl.Kernel.set_arg
        """Sets a kernel's argument to one of the pool's buffers, or to what `lend` gave."""
        self.stage = Stage()
        self.recorder: Recorder | None = None
        """Only a device that `recording` has made has one."""
        self.confirm: Callable[[], object] = lambda: None
        """Set by whoever puts the trial off: it runs the trial, and explains a failure."""

    def try_out(self) -> None:
        """Builds and runs a kernel, once, and sees whether it works on the host's memory itself."""
        if self._tried:
            return
        kernel = self.kernel_cache.get([_TRIAL], build_options(self.target), Counters())["trial"]
        memory, result = np.full(5, 3, np.float32)[1:], np.zeros(4, np.float32)
        sharing = cl.mem_flags.USE_HOST_PTR if self.kind == "CPU" else cl.mem_flags.COPY_HOST_PTR
        buffer = cl.Buffer(self.context, cl.mem_flags.READ_WRITE | sharing, hostbuf=memory)
        with kernel.lock:
            kernel.handle.set_arg(0, buffer)
            cl.enqueue_nd_range_kernel(self.queue, kernel.handle, (1,), (1,))
        self._finish()
        in_place = bool(memory[0] == 7) and self.kind == "CPU" and not self._checked
        self.transfers.read(buffer, as_bytes(result))
        if result[0] != 7:
            raise DeviceError(f"{self.name} gave a wrong answer to a trial kernel")
        self.in_place = in_place
        self.takes_pointers = in_place and drivers.shares_all_memory(self.queue.device)
        self.set_buffer = set_pointer if self.takes_pointers else cl.Kernel.set_arg
        self._tried = True

    def build(self, manifest: Manifest, counters: Counters) -> dict[str, BuiltKernel]:
        """The manifest's kernels, by name. A trial that is still due shares their build."""
        sources, options = split_source(manifest.source), manifest.build_options
        if self._tried:
            return self.kernel_cache.get(sources, options, counters)
        along = [_TRIAL] if options == build_options(self.target) else []
        try:
            kernels = self.kernel_cache.get(sources, options, counters, along)
        except DeviceError:
            self.confirm()  # the fault may be the device's, and not these kernels'
            raise
        self.confirm()
        return kernels

    def lend(self, memory: Bytes, access: int) -> Any:
        """A kernel's argument that is the host's own `memory`."""
        if not self.takes_pointers:
            return cl.Buffer(self.context, access | cl.mem_flags.USE_HOST_PTR, 0, memory)
        # For a buffer, Intel's runtime copies memory that is not aligned to 128 bytes.
        if not memory.flags.writeable:  # pyopencl asks for that, though the kernel only reads
            layout = memory.__array_interface__ | {"data": (memory.ctypes.data, False)}
            memory = np.asarray(SimpleNamespace(__array_interface__=layout, owner=memory))
        return cl.SVM(memory)

    def finish(self) -> None:
        """Waits for everything that has been enqueued."""
        refuse_after_fork()
        self._finish()

    def recording(self) -> tuple[Device, Recorder]:
        """A twin for profiling, with the same context and kernels but its own queue and pool.

        A queue that keeps its events' times is slower, so this one's stays as it is.
        """
        self.confirm()
        self.try_out()
        timed = cl.command_queue_properties.PROFILING_ENABLE
        twin = Device(cl.CommandQueue(self.context, self.queue.device, timed))
        twin.target, twin.kernel_cache = self.target, self.kernel_cache
        twin.pool.largest, twin.pool.capacity = self.pool.largest, self.pool.capacity
        twin.in_place, twin.takes_pointers = self.in_place, self.takes_pointers
        twin.set_buffer, twin._tried = self.set_buffer, True
        recorder = twin.recorder = Recorder(twin.queue)
        twin.transfers = RecordedTransfers(twin.queue, recorder, staged=self.transfers.staged)
        return twin, recorder

    def with_target(self, **changes: Any) -> Device:
        """For tests: the same queue and memory, compiled for as if the device were another."""
        twin = object.__new__(Device)
        vars(twin).update(vars(self), target=dataclasses.replace(self.target, **changes))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self.platform,)  # `device=` takes this, in a process with other handles

    def __repr__(self) -> str:
        return f"<{self.platform}: {self.name} ({self.kind}, {amount(self.memory_bytes)})>"


class Backlog:
    """Holds back a host that never waits, whose queued commands would otherwise fill its memory."""

    LAUNCHES = 256

    def __init__(self) -> None:
        self.room = self.LAUNCHES
        self._earlier: Any = None

    def catch_up(self, queue: Any) -> None:
        self.room = self.LAUNCHES
        earlier, self._earlier = self._earlier, cl.enqueue_marker(queue)
        if earlier is not None:
            earlier.wait()
