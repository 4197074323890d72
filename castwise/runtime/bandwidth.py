"""The speed of a plain copy in a device's memory, which no kernel that moves data can beat."""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from castwise.backends.opencl.splitting import KernelSource
from castwise.runtime.binding import cl
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device

_COPY = """
__kernel void copy(__global const T *restrict from, __global T *restrict to) {
    to[get_global_id(0)] = from[get_global_id(0)];
}
"""
_CPU_BYTES, _GPU_BYTES = 1 << 26, 1 << 28
"""Of each side of the copy: more than the caches hold."""
_BATCH_SECONDS, _BATCHES, _BUDGET_SECONDS = 0.005, 5, 0.1
_measured: weakref.WeakKeyDictionary[Device, float] = weakref.WeakKeyDictionary()


def copies(device: Device, size: int) -> list[Callable[[], Any]]:
    """Three ways to enqueue a copy of `size` bytes, a multiple of 64. Each has run once."""
    queue = device.queue
    source, target = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size) for _ in range(2))
    cl.enqueue_copy(queue, source, np.ones(size, np.uint8))

    def with_kernel(lanes: int) -> Callable[[], Any]:
        built = device.kernel_cache.get(
            [KernelSource("copy", _COPY)], f"-DT=float{lanes}", Counters()
        )
        kernel = built["copy"].take()
        kernel.set_arg(0, source)
        kernel.set_arg(1, target)
        return lambda: cl.enqueue_nd_range_kernel(queue, kernel, (size // 4 // lanes,), None)

    ways = [with_kernel(4), with_kernel(16)]
    ways.append(partial(cl.enqueue_copy, queue, target, source))
    for copy in ways:
        copy().wait()
    return ways


def least_seconds(call: Callable[[], object], device: Device) -> float:
    """Of one call, in the fastest of a few batches that each end with a wait for the device."""
    best, calls, deadline = float("inf"), 1, time.perf_counter() + _BUDGET_SECONDS
    for _ in range(_BATCHES):
        start = time.perf_counter()
        for _ in range(calls):
            call()
        device.finish()
        best = min(best, ((end := time.perf_counter()) - start) / calls)
        if end > deadline:
            break
        calls = int(_BATCH_SECONDS / best) + 1
    return best


def bandwidth_of(device: Device) -> float:
    """Bytes read and written a second by the fastest copy. It is measured once in a process."""
    if device not in _measured:
        usual = _CPU_BYTES if device.kind == "CPU" else _GPU_BYTES
        size = min(usual, device.queue.device.max_mem_alloc_size, device.memory_bytes // 32) & -4096
        _measured[device] = 2 * size / min(least_seconds(c, device) for c in copies(device, size))
    return _measured[device]
