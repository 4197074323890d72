"""The one way in which everything is timed, and the copy that sets the ceiling."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from castwise.runtime.bandwidth import copies
from castwise.runtime.device import Device

_BATCH_SECONDS, _BUDGET_SECONDS = 0.01, 0.3
_MAX_CALLS, _MAX_BATCHES = 500, 11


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
    size, finish = elements // 1024 * 4096, device.queue.finish
    times = (seconds_per_call(copy, lambda _: finish(), Tally()) for copy in copies(device, size))
    return 2 * size / min(times)
