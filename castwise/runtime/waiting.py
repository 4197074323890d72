"""Waits for an event in the way that returns soonest. That has no effect on a result."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from castwise.runtime import drivers
from castwise.runtime.binding import cl

_PATIENCE = 100e-6
_WAKING = 30e-6
"""About what it takes to wake a thread on an idle core, which a successful poll saves."""
_MOST_CREDIT, _MOST_DEBT = 1e-3, 5e-3
_REPAID = _WAKING / 16
"""By each plain wait. So it is also the most that vain polls cost a call, on average."""


def waiter(queue: Any) -> Callable[[Any], object]:
    """Intel's runtime needs no help: a thread that waits for a kernel helps to run it."""
    polls = drivers.driver_of(queue.device) == "pocl" and hasattr(os, "sched_yield")
    wait: Callable[[Any], object] = Poller(queue).wait if polls else cl.Event.wait
    return wait


class Poller:
    """PoCL puts a waiting thread to sleep at once, for longer than a small kernel takes.

    Polling is quicker, unless kernels are long or other work wants the cores. So it goes on only
    while it has saved more time than it has lost. Threads may share it: no update is vital.
    """

    def __init__(self, queue: Any) -> None:
        self._flush, self._status = queue.flush, cl.event_info.COMMAND_EXECUTION_STATUS
        self._credit = 0.0

    def wait(self, event: Any) -> None:
        gain = self._poll(event) if self._credit >= 0 else _REPAID
        self._credit = max(-_MOST_DEBT, min(self._credit + gain, _MOST_CREDIT))
        event.wait()  # which also raises if the command has failed

    def _poll(self, event: Any) -> float:
        """Gives the seconds that it has saved."""
        self._flush()
        start = time.perf_counter()
        while event.get_info(self._status) > 0:
            os.sched_yield()  # the driver's thread may be waiting for this very core
            if (spent := time.perf_counter() - start) > _PATIENCE:
                return -spent
        return _WAKING
