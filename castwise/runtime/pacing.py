"""Keeps the work that a device has been given short, so that Ctrl-C and a display get their turn.

Both classes go by the clock, and neither has any effect on a result.
"""

from __future__ import annotations

import time
from typing import Any

from castwise.runtime.device import Device

_BATCH_SECONDS = 0.05
_MOST_STEPS = 256
_ROUND_SECONDS = 0.15
_CPU_FUEL, _GPU_FUEL = 2**27, 2**22
_LEAST_FUEL = 2**10
_GPU_ITEMS_PER_UNIT = 512
"""About how many work-items one compute unit of a GPU advances at full speed."""
_MOST_REMEMBERED = 8
"""The next call may have more work-items that run long, so it starts with limited trust."""


class Pace:
    """Keeps one loop at most two batches of steps ahead of the device, which so never runs dry."""

    __slots__ = ("_earlier", "_steps", "_then")

    FIRST = 2
    """The steps of the first batch."""

    def __init__(self) -> None:
        self._earlier: Any = None
        self._steps, self._then = self.FIRST, 0.0

    def catch_up(self, latest: Any) -> int:
        """Takes the event of the last launch, if that may be running, and gives the next steps."""
        earlier, self._earlier = self._earlier, latest
        if earlier is not None:
            earlier.wait()
        then, self._then = self._then, time.perf_counter()
        if earlier is not None:
            # The batch that was timed is the one before the last, so growth must be gradual.
            scale = min(2.0, _BATCH_SECONDS / max(self._then - then, 1e-9))
            self._steps = max(1, min(_MOST_STEPS, int(self._steps * scale)))
        return self._steps


class Fuel:
    """Chooses the fuel for the rounds of one launch. Calls on several threads may share it."""

    def __init__(self, device: Device) -> None:
        units: int = device.queue.device.max_compute_units
        cpu = device.kind == "CPU"
        self._at_once = units if cpu else units * _GPU_ITEMS_PER_UNIT
        self._usual = self._budget = _CPU_FUEL if cpu else _GPU_FUEL
        """What work-items that run one after another may use together."""

    def _waves(self, items: int) -> int:
        return max(1, -(-items // self._at_once))

    def first(self, items: int, below: int) -> int:
        return min(max(self._budget // self._waves(items), _LEAST_FUEL), below - 1)

    def next(self, fuel: int, seconds: float, number: int, items: int, below: int) -> int:
        """After the round `number` has used up `fuel` in `seconds`."""
        scale = max(1 / 8, min(8.0, _ROUND_SECONDS / max(seconds, 1e-9)))
        fuel = min(max(int(fuel * scale), _LEAST_FUEL), below - 1)
        if number == 0:  # later rounds are quicker only because some work-items are done
            self._budget = min(fuel * self._waves(items), _MOST_REMEMBERED * self._usual)
        return fuel
