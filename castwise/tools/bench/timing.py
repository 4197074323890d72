"""The one way in which everything is timed, and the copy that sets the ceiling."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from castwise.backends.opencl.splitting import KernelSource
from castwise.runtime.binding import cl
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device

_BATCH_SECONDS, _BUDGET_SECONDS = 0.01, 0.3
_MAX_CALLS, _MAX_BATCHES = 500, 11
_COPY = """
__kernel void copy(__global const T *restrict from, __global T *restrict to) {
    to[get_global_id(0)] = from[get_global_id(0)];
}
"""


@dataclass
class Tally:
    count: int = 0


def seconds_per_call(call: Callable[[], Any], wait: Callable[[Any], object], made: Tally) -> float:
    """The median over batches. A batch makes calls back to back, then waits for the last result."""

    def batch(calls: int) -> float:
        made.count += calls
        start = time.perf_counter()
        for _ in range(calls - 1):
            call()
        wait(call())
        return (time.perf_counter() - start) / calls

    deadline = time.perf_counter() + _BUDGET_SECONDS
    alone = batch(1)
    if time.perf_counter() > deadline:
        return alone
    calls = min(int(_BATCH_SECONDS / min(alone, batch(1))) + 1, _MAX_CALLS)
    samples = [batch(calls)]
    while len(samples) < 3 or (len(samples) < _MAX_BATCHES and time.perf_counter() < deadline):
        samples.append(batch(calls))
    return statistics.median(samples)


def copy_bandwidth(device: Device, elements: int) -> float:
    """Bytes read and written a second by the fastest plain copy of so many float32."""
    queue = device.queue
    size = elements // 1024 * 4096
    source, target = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size) for _ in range(2))
    cl.enqueue_copy(queue, source, np.ones(size, np.uint8))

    def with_kernel(lanes: int) -> Callable[[], Any]:
        built = device.kernel_cache.get(
            [KernelSource("copy", _COPY)], f"-DT=float{lanes}", Counters()
        )
        kernel = built["copy"].handle
        kernel.set_arg(0, source)
        kernel.set_arg(1, target)
        return lambda: cl.enqueue_nd_range_kernel(queue, kernel, (size // 4 // lanes,), None)

    copies = (with_kernel(4), with_kernel(16), lambda: cl.enqueue_copy(queue, target, source))
    for copy in copies:
        copy().wait()
    times = (seconds_per_call(copy, lambda _: queue.finish(), Tally()) for copy in copies)
    return 2 * size / min(times)
