"""An array in a device's memory."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import NDArray

from castwise.backends.storage import Storage
from castwise.ir import dtypes
from castwise.runtime.binding import refuse_after_fork
from castwise.runtime.device import Device
from castwise.runtime.rectangles import Rectangle
from castwise.runtime.transfers import as_bytes


class DeviceData:
    """Contiguous and in C order. One array owns it, and it is the same object until that changes.

    If it is `shared` with pyopencl, it stays the same object, and may change at any time.
    """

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

    def copy(self) -> DeviceData:
        return self.part(Rectangle.whole(self.shape))

    def part(self, place: Rectangle) -> DeviceData:
        """A copy of these elements."""
        part, itemsize = self.blank(place.shape), self.storage.itemsize
        transfers, buffers = self.device.transfers, (part.buffer, self.buffer)
        if place.is_contiguous:
            transfers.copy(*buffers, part.nbytes, src_offset=place.start * itemsize)
        else:
            transfers.copy_rectangles(*buffers, place.copies(itemsize, "dst", "src"))
        return part

    def blank(self, shape: tuple[int, ...]) -> DeviceData:
        """Room for other elements of its kind."""
        refuse_after_fork()
        buffer = self.device.pool.buffer(math.prod(shape) * self.storage.itemsize)
        return DeviceData(self.device, buffer, shape, self.storage)

    def with_part(self, place: Rectangle, part: DeviceData) -> DeviceData:
        """Writes `part` into this very buffer. From then on, only the result may be used."""
        source, itemsize = part.stored_as(self.storage, "an array"), self.storage.itemsize
        if source.device is not self.device:
            source = self.upload(self.device, source.download(), self.storage)
        converted, self._converted = self._converted, None
        transfers, buffers = self.device.transfers, (self.buffer, source.buffer)
        if place.is_contiguous:
            transfers.copy(*buffers, source.nbytes, dst_offset=place.start * itemsize)
        else:
            transfers.copy_rectangles(*buffers, place.copies(itemsize, "src", "dst"))
        if self.shared:
            return self
        result = DeviceData(self.device, self.buffer, self.shape, self.storage)
        if converted is not None and converted.storage == part.storage:
            result._converted = converted.with_part(place, part)
        return result
