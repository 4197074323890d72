"""Runs the host loop that a stencil's schedule makes, on buffers that the caller holds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from castwise.backends.opencl.manifest import Manifest, compute
from castwise.runtime.binding import cl
from castwise.runtime.device import Device
from castwise.runtime.kernel_cache import BuiltKernel
from castwise.runtime.launches import enqueue, ready_launches


class Legs:
    """Each leg is one launch into new buffers, which then move into the fields' places."""

    def __init__(
        self, manifest: Manifest, kernels: Mapping[str, BuiltKernel], sizes: Mapping[str, int]
    ) -> None:
        (loop,) = manifest.program or []
        numbers = range(compute(loop["count"], sizes))
        legs = (ready_launches(manifest, kernels, {**sizes, loop["counter"]: k}) for k in numbers)
        self._legs = [[launch._replace(drops=[]) for launch in leg] for leg in legs]
        moves = (each for each in loop["body"] if each["do"] == "move")
        self._moves = {move["target"]: move["source"] for move in moves}
        self._bytes = {slot: compute(manifest.buffers[slot].bytes, sizes) for slot in self._moves}

    def enqueue(self, device: Device, slots: list[Any]) -> None:
        own = list(slots)
        for leg in self._legs:
            enqueue(device, leg, own)
            for target, source in self._moves.items():
                own[target] = own[source]
        for slot, size in self._bytes.items() if self._legs else ():
            cl.enqueue_copy(device.queue, slots[slot], own[slot], byte_count=size)
