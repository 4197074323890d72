"""An array in a device's memory."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import NDArray

from castwise.backends.storage import Storage
from castwise.ir import dtypes
from castwise.runtime.binding import refuse_after_fork
from castwise.runtime.device import Device
from castwise.runtime.transfers import as_bytes


class DeviceData:
    """Contiguous, in C order, and never changed unless it is `shared` with pyopencl."""

    __slots__ = ("_converted", "buffer", "device", "dtype", "shape", "shared", "storage")

    def __init__(self, device: Device, buffer: Any, shape: tuple[int, ...], storage: Storage):
        self.device = device
        self.buffer = buffer
        self.shape = shape
        self.storage = storage
        self.dtype = storage.dtype
        self.shared = False
        self._converted: DeviceData | None = None

    @staticmethod
    def upload(
        device: Device, values: NDArray[Any], storage: Storage | None = None, name: str = "an array"
    ) -> DeviceData:
        """By default float64 is kept whole, even where no kernel can read it: it is only bytes."""
        refuse_after_fork()
        storage = storage or Storage(dtypes.supported(values.dtype))
        buffer = device.pool.buffer(values.size * storage.itemsize)
        device.transfers.write(buffer, as_bytes(storage.encode(values, name)))
        return DeviceData(device, buffer, values.shape, storage)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.storage.itemsize

    def download(self) -> NDArray[Any]:
        refuse_after_fork()
        memory = self.device.pool.host(self.nbytes)
        self.device.transfers.read(self.buffer, memory)
        return self.storage.decode(memory, self.shape)

    def stored_as(self, storage: Storage, name: str) -> DeviceData:
        """The same values with float64 in another form. The host converts them, once."""
        if storage == self.storage:
            return self
        converted = self._converted
        if converted is None or converted.storage != storage or self.shared:
            converted = self._converted = self.upload(self.device, self.download(), storage, name)
        return converted

    def part(self, start: int, shape: tuple[int, ...]) -> DeviceData:
        """A copy of the elements from the flat position `start` on."""
        refuse_after_fork()
        size, offset = (count * self.storage.itemsize for count in (math.prod(shape), start))
        buffer = self.device.pool.buffer(size)
        self.device.transfers.copy(buffer, self.buffer, size, src_offset=offset)
        return DeviceData(self.device, buffer, shape, self.storage)

    def with_part(self, start: int, part: DeviceData) -> DeviceData:
        """With `part` at the flat position `start`: in this very buffer, if that is shared."""
        result = self if self.shared else self.part(0, self.shape)
        source, offset = part.stored_as(self.storage, "an array"), start * self.storage.itemsize
        self.device.transfers.copy(result.buffer, source.buffer, source.nbytes, dst_offset=offset)
        return result
