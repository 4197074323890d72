"""Other libraries' arrays: on the host through DLPack or `__array__`, and pyopencl's in place."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from castwise.backends.opencl import Device, DeviceData, select_device
from castwise.backends.storage import Storage
from castwise.dialects import dtypes
from castwise.errors import ArgumentError, DTypeError, Error


def host_array(value: Any) -> NDArray[Any]:
    """`value` as a NumPy array of a supported dtype, without a copy where it allows that."""
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(value, masked.MaskedArray):
        raise DTypeError(
            "a masked array (numpy.ma.MaskedArray) cannot be compiled; "
            "pass x.filled(value), and x.mask if it is needed"
        )
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        # NumPy's DLPack lacks bfloat16 and other devices, which `__array__` may still offer.
        with contextlib.suppress(BufferError, RuntimeError, TypeError):
            value = np.from_dlpack(value)
    try:
        array = np.asarray(value)
    except Error:
        raise
    except (RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"this {type(value).__name__} is not an array: {error}") from error
    if array.dtype == object and array.ndim == 0:
        raise DTypeError(f"a {type(value).__name__} is not an array of numbers on the host")
    dtypes.supported(array.dtype)
    return array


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
