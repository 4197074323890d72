"""A manifest's launches at one set of sizes, ready to be enqueued one after another."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from castwise.backends.opencl.manifest import Launch, Manifest, compute
from castwise.errors import ArgumentError
from castwise.runtime.binding import cl
from castwise.runtime.device import Device
from castwise.runtime.kernel_cache import BuiltKernel, set_pointer


class ReadyLaunch(NamedTuple):
    kernel: BuiltKernel
    items: tuple[int]
    group: tuple[int]
    buffers: list[tuple[int, int]]
    """A parameter's position, and its slot."""
    scalars: list[tuple[int, int, slice]]
    fixed: list[tuple[Callable[[Any, int, Any], object], int, Any]]
    """The arguments that stay set between calls: what sets each, its position and its value."""
    needs: list[tuple[int, int]]
    """The slots that are first used here, with their bytes."""
    drops: list[int]
    """The temporaries that are last used here."""
    launch: Launch

    def on_buffers(self, kept: Mapping[int, Any]) -> ReadyLaunch:
        """For calls that always have these buffers in these slots, every temporary among them."""
        bound = [(set_pointer, at, kept[slot]) for at, slot in self.buffers if slot in kept]
        others = [(at, slot) for at, slot in self.buffers if slot not in kept]
        return self._replace(buffers=others, fixed=[*self.fixed, *bound], needs=[], drops=[])


def _ready(launch: Launch, kernel: BuiltKernel, sizes: Mapping[str, int]) -> ReadyLaunch:
    groups = -(-compute(launch.items, sizes) // launch.group)
    step = ReadyLaunch(
        kernel, (groups * launch.group,), (launch.group,), [], [], [], [], [], launch
    )
    for position, parameter in enumerate(launch.parameters):
        if "buffer" in parameter:
            step.buffers.append((position, parameter["buffer"]))
        elif "scalar" in parameter:
            part = slice(parameter["offset"], parameter["offset"] + parameter["bytes"])
            step.scalars.append((position, parameter["scalar"], part))
        else:
            try:
                size = compute(parameter["size"], sizes)
                data = size.to_bytes(parameter["bytes"], sys.byteorder, signed=True)
            except OverflowError:
                raise ArgumentError(f"{size} is too large for {launch.kernel}'s indices") from None
            step.fixed.append((cl.Kernel._set_arg_buf, position, data))
    return step


def ready_launches(
    manifest: Manifest, kernels: Mapping[str, BuiltKernel], sizes: Mapping[str, int]
) -> list[ReadyLaunch]:
    """Those that have work. A temporary has a buffer only from its first use to its last."""
    steps = [
        _ready(launch, kernels[launch.kernel], sizes)
        for launch in manifest.launches
        if compute(launch.items, sizes) > 0
    ]
    last_use: dict[int, ReadyLaunch] = {}
    returned = {port.buffer for port in manifest.results}
    for step in steps:
        for _, slot in step.buffers:
            if slot >= len(manifest.arguments) and slot not in returned:
                if slot not in last_use:
                    step.needs.append((slot, max(0, compute(manifest.buffers[slot].bytes, sizes))))
                last_use[slot] = step
    for slot, step in last_use.items():
        step.drops.append(slot)
    return steps


def enqueue(device: Device, steps: Sequence[ReadyLaunch], slots: list[Any]) -> Any:
    """Gives the last launch's event, or None if there is no launch."""
    event, set_buffer, recorder = None, device.set_buffer, device.recorder
    for kernel, items, group, buffers, scalars, fixed, needs, drops, launch in steps:
        for slot, size in needs:
            slots[slot] = device.pool.buffer(size)
        handle = kernel.handle
        with kernel.lock:
            if kernel.fixed is not fixed:
                kernel.fixed = None  # in case a Ctrl-C comes between two of them
                for set_argument, position, value in fixed:
                    set_argument(handle, position, value)
                kernel.fixed = fixed
            for position, slot in buffers:
                set_buffer(handle, position, slots[slot])
            for position, slot, part in scalars:
                handle._set_arg_buf(position, slots[slot][part])
            event = cl.enqueue_nd_range_kernel(device.queue, handle, items, group)
        if recorder is not None:
            recorder.launched(launch, event)
        for slot in drops:
            slots[slot] = None
    return event
