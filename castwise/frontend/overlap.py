"""Whether two arrays, on the host or on a device, share memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.runtime.device_array import DeviceArray
from castwise.runtime.view_paths import followed

_OVERLAP_WORK = 100_000
"""Deciding overlap exactly can take exponential time. Past this effort it is assumed."""


def overlaps(left: Any, right: Any) -> bool:
    if isinstance(left, DeviceArray) and isinstance(right, DeviceArray):
        return left is right or _views_overlap(left, right)
    if not (isinstance(left, np.ndarray) and isinstance(right, np.ndarray)):
        return left is right
    try:
        return np.shares_memory(left, right, _OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _views_overlap(left: DeviceArray, right: DeviceArray) -> bool:
    """NumPy decides, on the same views of a host array of that shape, which is never read."""
    (owner, left_keys), (right_owner, right_keys) = left._origin(), right._origin()
    if owner is not right_owner:
        return False
    shape = owner._data.shape
    strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    model = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), shape, strides)
    return overlaps(followed(model, left_keys), followed(model, right_keys))


def identical(left: Any, right: Any) -> bool:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return left.__array_interface__ == right.__array_interface__
    return left is right


def apart(count: int, *arrays: Any) -> bool:
    """Whether each of the first `count` arrays shares memory with none of the others."""
    whole = [
        getattr(each, "base" if type(each) is np.ndarray else "_base", 0) is None for each in arrays
    ]
    if all(whole) and len(set(map(id, arrays))) == len(arrays):
        return True
    return not any(overlaps(arrays[k], other) for k in range(count) for other in arrays[k + 1 :])
