"""A caller's values, in the form in which kernels take them."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from castwise.backends.opencl.manifest import PortEntry
from castwise.backends.storage import convert_scalar
from castwise.errors import ArgumentError
from castwise.ir.dtypes import DType
from castwise.runtime.binding import cl
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.transfers import Bytes, as_bytes

_FLOATS = {"f32": "=f", "f64": "=d"}
_INTEGERS = {
    **{"i8": "=b", "i16": "=h", "i32": "=i", "i64": "=q"},
    **{"u8": "=B", "u16": "=H", "u32": "=I", "u64": "=Q"},
    "bool": "=?",  # what a count or an offset is, since no kernel reads it
}
"""The conversions that `struct` does as NumPy does, in a small part of the time."""
_EXACT = 2**53
"""`struct` would round a larger int twice on its way to float32."""


def name_of(port: PortEntry) -> str:
    return f"argument {port.name!r}" if port.name else f"argument {port.source}"


def captured_value(data: str, dtype: DType, shape: tuple[int, ...]) -> NDArray[Any]:
    """The value that the IR itself holds for an argument."""
    try:
        return np.frombuffer(bytes.fromhex(data), dtype).reshape(shape)
    except ValueError:
        raise ArgumentError(f"a port's data does not fill the shape {shape}") from None


def scalar_encoder(port: PortEntry) -> Callable[[Any], bytes]:
    storage, name = port.storage, name_of(port)

    def encode(value: Any) -> bytes:
        if isinstance(value, DeviceData):
            value = value.download()
        return storage.encode(convert_scalar(value, storage.dtype), name).tobytes()

    if port.floats:
        return encode
    own, layout = storage.dtype.type, (_FLOATS | _INTEGERS).get(port.dtype)
    pack, is_float = layout and struct.Struct(layout).pack, port.dtype in _FLOATS

    def encode_quickly(value: Any) -> bytes:
        kind = type(value)
        if pack and ((kind is float and is_float) or (kind is int and -_EXACT < value < _EXACT)):
            try:
                return pack(value)
            except (OverflowError, struct.error):
                return encode(value)
        return np.asarray(value).tobytes() if kind is own else encode(value)

    return encode_quickly


class HostArguments:
    """Buffers for the arguments of one call that are not on the device in the right form."""

    def __init__(self, device: Device, in_place: bool) -> None:
        self.device, self._in_place = device, in_place
        self.borrowed: list[tuple[int, int, Any]] = []
        """The address ranges that kernels will read in place, each with its buffer."""

    def buffer(self, port: PortEntry, value: Any, shape: tuple[int, ...]) -> Any:
        """The kernels will read as many elements as `shape` has, whatever they are given."""
        storage, name = port.storage, name_of(port)
        given = value.shape if isinstance(value, DeviceData | np.ndarray) else ()
        if math.prod(given) != math.prod(shape):
            raise ArgumentError(f"{name} has the shape {given}, but the kernels are for {shape}")
        if isinstance(value, DeviceData):
            if value.device.queue is not self.device.queue:
                raise ArgumentError(
                    f"{name} is on {value.device}, but the function runs on another queue, of "
                    f"{self.device}; move it with cw.asarray(x, device=...)"
                )
            if not port.order:
                return value.stored_as(storage, name).buffer
            value = value.download()
        elif not isinstance(value, np.ndarray):
            value = convert_scalar(value, storage.dtype)
        if port.order:
            value = value.transpose(port.order)
        memory = as_bytes(storage.encode(value, name))
        in_place = self._in_place and 0 < memory.size <= self.device.pool.largest
        buffer = self._borrow(memory) if in_place else None
        if buffer is None:
            buffer = self.device.pool.buffer(memory.size)
            self.device.transfers.write(buffer, memory)
        return buffer

    def _borrow(self, memory: Bytes) -> Any:
        if self.device.takes_pointers:
            self.borrowed.append((0, 0, self.device.lend(memory, cl.mem_flags.READ_ONLY)))
            return self.borrowed[-1][2]
        start = memory.ctypes.data
        end = start + memory.size
        for other_start, other_end, buffer in self.borrowed:
            if start < other_end and other_start < end:  # overlapping buffers are undefined
                return buffer if start == other_start and end <= other_end else None
        buffer = self.device.lend(memory, cl.mem_flags.READ_ONLY)
        self.borrowed.append((start, end, buffer))
        return buffer
