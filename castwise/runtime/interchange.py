"""Shares buffers with `pyopencl.array`."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from castwise.backends.storage import Storage
from castwise.errors import ArgumentError
from castwise.ir import dtypes
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.selection import select_device


def is_pyopencl(value: object) -> bool:
    module = sys.modules.get("pyopencl.array")
    return module is not None and isinstance(value, module.Array)


def from_pyopencl(array: Any, choice: Any) -> DeviceData:
    device: Device = select_device(array.queue if choice is None else choice)
    storage = Storage(dtypes.supported(array.dtype))
    if array.queue is None and array.context != device.context:
        raise ArgumentError("this pyopencl array has no queue; pass one of its context as device=")
    if not array.flags.c_contiguous or not array.dtype.isnative:
        raise ArgumentError("a pyopencl array must be C-contiguous, in native byte order")
    array.finish()
    if array.queue is not None and array.queue != device.queue:
        array.queue.finish()
    if array.context != device.context or not array.size:
        return DeviceData.upload(device, array.get())
    buffer = array.base_data
    if array.offset:  # kernels take no offset, and a sub-buffer must be aligned to the device
        buffer = device.pool.buffer(array.nbytes)
        device.transfers.copy(buffer, array.base_data, array.nbytes, src_offset=array.offset)
        device.finish()
    data = DeviceData(device, buffer, array.shape, storage)
    data.shared = not array.offset
    return data


def to_pyopencl(data: DeviceData) -> Any:
    data.shared = True
    module = importlib.import_module("pyopencl.array")
    return module.Array(data.device.queue, data.shape, data.dtype, data=data.buffer)
