"""Shares buffers with `pyopencl.array`, and exchanges copies through DLPack."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from castwise.backends.storage import Storage
from castwise.errors import ArgumentError, AttributeMissingError, Error
from castwise.ir import dtypes
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.selection import select_device

DLPACK_HOST = (1, 0)
"""DLPack's `kDLCPU`, and its only device."""


class ExchangeError(Error, BufferError, ValueError):
    """DLPack cannot do what was asked. The standard names both of these classes for that."""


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


def to_dlpack(
    download: Callable[[], NDArray[Any]],
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    if dl_device is not None and tuple(dl_device) != DLPACK_HOST:
        raise ExchangeError(f"a cw.Array goes only to the host, {DLPACK_HOST}, not to {dl_device}")
    if copy is False:
        raise ExchangeError("a cw.Array cannot come to the host without a copy")
    values = download()
    try:
        return values.__dlpack__(max_version=max_version, copy=copy)
    except BufferError:
        raise ExchangeError(f"{values.dtype.name} cannot be exported; use astype") from None


def on_host(producer: Any) -> Any:
    """A DLPack producer whose data is on the host. One that is elsewhere is asked to copy it."""
    if not hasattr(producer, "__dlpack__"):
        raise AttributeMissingError(f"a {type(producer).__name__} has no __dlpack__; use asarray")
    if producer.__dlpack_device__()[0] == DLPACK_HOST[0]:
        return producer
    return np.from_dlpack(producer, device="cpu")
