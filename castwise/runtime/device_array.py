"""What the tracer and compiled functions know of `cw.Array`, which is itself built on them."""

from __future__ import annotations

import threading
from typing import Any

from numpy.typing import NDArray

from castwise.runtime.data import DeviceData
from castwise.runtime.footprints import Footprint
from castwise.runtime.rectangles import Rectangle

WRITING = threading.RLock()
"""A write to part of an array may replace all of its data. Whoever writes holds this from reading
the old data to storing the new, or else another thread's write in between would be lost."""


class DeviceArray:
    """An array that can be written to, over data on a device. A write replaces `_data`.

    Its names begin with an underscore, so that they are no part of `cw.Array`'s public interface.
    """

    __slots__ = ("__weakref__", "_data", "_footprint", "_scalar")
    _base: Any = None
    """The array that it is a view of."""

    def __init__(self, data: DeviceData, scalar: bool = True) -> None:
        self._data = data
        self._scalar = scalar and not data.shape
        """Whether NumPy would have a scalar here, and not an array without axes."""
        self._footprint: Footprint | None = None
        """Only once NumPy would share its memory with another array."""

    def _version(self) -> object:
        """An object that is the same at two times only if the content is."""
        return object() if self._data.shared else self._data  # pyopencl writes to it unseen

    def _origin(self) -> tuple[DeviceArray, tuple[Any, ...]]:
        """The array that owns the elements, and the keys that lead from that to this view."""
        return self, ()

    def _assign(self, values: DeviceData | NDArray[Any]) -> None:
        """Gives the whole array new content."""
        self._write(self._uploaded(values))

    def _assign_part(self, key: tuple[slice, ...], values: DeviceData | NDArray[Any]) -> None:
        """`values` are the elements that these rising slices select, in C order."""
        owner, keys = self._origin()
        place = Rectangle.of(owner._data.shape, (*keys, key))
        assert place is not None
        owner._put(place, owner._uploaded(values))

    def _uploaded(self, values: DeviceData | NDArray[Any]) -> DeviceData:
        if isinstance(values, DeviceData):
            return values
        return DeviceData.upload(self._data.device, values)

    def _write(self, values: DeviceData) -> None:
        with WRITING:
            if self._data.shared:
                self._put(Rectangle.whole(values.shape), values)
            else:
                self._data = values

    def _put(self, place: Rectangle, values: DeviceData) -> None:
        with WRITING:
            self._data = self._data.with_part(place, values)
