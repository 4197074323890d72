"""A call on small NumPy arrays, on a device that works in the host's memory.

Handing an array to the driver costs more than copying a small one. So the arrays are copied to the
device's `Stage`, whose blocks stay set as the kernels' arguments from one call to the next.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from castwise.backends.opencl.manifest import PortEntry
from castwise.backends.storage import Storage
from castwise.runtime.binding import cl
from castwise.runtime.code import Code
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.host_program import HostProgram
from castwise.runtime.launches import ReadyLaunch, enqueue
from castwise.runtime.stage import BLOCK_BYTES, BLOCKS, Block

SmallCall: TypeAlias = Callable[[Sequence[Any]], list[Any] | None]
"""From the arguments to the results, or to None if this call must be made in the general way."""


class Layout(NamedTuple):
    """What a plan keeps in its slots."""

    constants: list[Any]
    """For each slot, its value if that is the same in every call."""
    nbytes: Sequence[int]
    arrays: Sequence[PortEntry]
    """The arguments that have elements."""
    scalars: Sequence[tuple[int, int, Callable[[Any], bytes]]]
    """Each has its slot, its place among the arguments and its encoder."""
    results: Sequence[tuple[int, tuple[int, ...], Storage]]


def small_call(
    device: Device,
    layout: Layout,
    work: Sequence[ReadyLaunch] | HostProgram,
    arguments: Sequence[Any],
) -> SmallCall | None:
    """For later calls with arguments like these. It is None if they do not suit the stage."""
    given = {port.buffer: arguments[port.source or 0] for port in layout.arrays}
    staged = [slot for slot, value in given.items() if type(value) is not DeviceData]
    if not isinstance(work, HostProgram):  # which finds room for its own buffers
        staged += [slot for step in work for slot, _ in step.needs]
        staged += [slot for slot, _, _ in layout.results]
    if (
        len(staged) > BLOCKS
        or any(layout.nbytes[slot] > BLOCK_BYTES for slot in staged)
        or any(storage.floats for _, _, storage in layout.results)
        or not all(_is_plain(port, given[port.buffer]) for port in layout.arrays)
    ):
        return None
    lend = functools.partial(device.lend, access=cl.mem_flags.READ_WRITE)
    blocks = {slot: device.stage.block(number, lend) for number, slot in enumerate(staged)}
    return _Writer(device, layout, blocks).function(work, given)


def _is_plain(port: PortEntry, value: Any) -> bool:
    if type(value) is DeviceData:
        return not port.order and value.storage == port.storage
    return type(value) is np.ndarray and not port.floats


def _view(block: Block, shape: Sequence[int], storage: Storage) -> NDArray[Any]:
    return storage.decode(block.memory[: math.prod(shape) * storage.itemsize], tuple(shape))


class _Writer:
    """In its function, `a3` is the argument for slot 3."""

    def __init__(self, device: Device, layout: Layout, blocks: dict[int, Block]) -> None:
        self.device, self.layout, self.blocks = device, layout, blocks
        self.code = Code("arguments")

    def function(
        self, work: Sequence[ReadyLaunch] | HostProgram, given: dict[int, Any]
    ) -> SmallCall:
        code, device = self.code, self.device
        stage, lock = code.name(device.stage), code.name(device.stage.lock)
        finish = code.name(device.finish)
        for port in self.layout.arrays:
            self._take(port, given[port.buffer])
        code.add(f"slots = [{', '.join(self._slots())}]")
        # Waiting could be for ever: this may be a signal handler, inside another small call.
        code.add(f"if {lock}.locked(): return None")
        with code.block(f"with {lock}"):
            code.add(f"if {stage}.unfinished: {finish}()", f"{stage}.unfinished = True")
            for port in self.layout.arrays:
                if port.buffer in self.blocks:
                    self._copy_in(port, given[port.buffer].shape)
            if isinstance(work, HostProgram):
                code.add(f"results = {code.name(work.into_memory)}(slots)")
            else:
                code.add(f"results = [{', '.join(self._launch(work))}]")
            code.add(f"{stage}.unfinished = False", "return results")
        return code.function()

    def _take(self, port: PortEntry, like: Any) -> None:
        code, value = self.code, f"a{port.buffer:d}"
        same = [f"type({value}) is {code.name(type(like))}"]
        same += [f"{value}.shape == {code.name(like.shape)}"]
        if type(like) is DeviceData:
            same += [f"{value}.device.queue is {code.name(self.device.queue)}"]
            same += [f"{value}.storage == {code.name(port.storage)}"]
        code.add(f"{value} = arguments[{port.source:d}]")
        code.add(f"if not ({' and '.join(same)}): return None")

    def _slots(self) -> list[str]:
        code, layout = self.code, self.layout
        slots = list(map(code.name, layout.constants))
        for port in layout.arrays:
            block = self.blocks.get(port.buffer)
            slots[port.buffer] = code.name(block.buffer) if block else f"a{port.buffer:d}.buffer"
        for slot, source, encode in layout.scalars:
            slots[slot] = f"{code.name(encode)}(arguments[{source:d}])"
        return slots

    def _copy_in(self, port: PortEntry, shape: tuple[int, ...]) -> None:
        order = port.order or list(range(len(shape)))
        stored = _view(self.blocks[port.buffer], [shape[axis] for axis in order], port.storage)
        view = stored.transpose([order.index(axis) for axis in range(len(shape))])
        self.code.add(f"{self.code.name(view)}[...] = a{port.buffer:d}")

    def _launch(self, steps: Sequence[ReadyLaunch]) -> list[str]:
        code, device = self.code, self.device
        buffers = {slot: block.buffer for slot, block in self.blocks.items()}
        if steps:
            ready = code.name([step.on_buffers(buffers) for step in steps])
            event = f"{code.name(enqueue)}({code.name(device)}, {ready}, slots)"
            code.add(f"try: {code.name(device.wait)}({event})")
            # The device may be dropped next, and its blocks with it.
            code.add(f"except BaseException: {code.name(device.finish)}(); raise")
        views = (_view(self.blocks[k], shape, storage) for k, shape, storage in self.layout.results)
        return [f"{code.name(view.copy)}()" for view in views]
