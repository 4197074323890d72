"""Reshapes and transposes that share their elements with the array that they were made from.

The array API's functions give these, since SciPy writes through such views.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.api import eager
from castwise.api.array import Array, _View
from castwise.api.eager.forms import NUMBERS
from castwise.runtime.data import DeviceData
from castwise.runtime.footprints import Footprint
from castwise.runtime.view_paths import Reshaped, Transposed


def _copied(array: Array, step: Reshaped | Transposed) -> Array:
    if isinstance(step, Reshaped):
        return eager.call(Array, np.reshape, (array, step.shape), {}, NUMBERS, True)  # type: ignore[no-any-return]
    return eager.call(Array, np.transpose, (array, step.axes), {})  # type: ignore[no-any-return]


class _Rearranged(_View):
    __slots__ = ()

    def _selected(self) -> Array:
        return _copied(self._base, self._key)

    def _replace(self, values: DeviceData) -> None:
        back: Reshaped | Transposed = Reshaped(self._base.shape)
        if isinstance(self._key, Transposed):
            back = Transposed(tuple(map(self._key.axes.index, range(self.ndim))))
        self._base._replace(_copied(Array(values, scalar=False), back)._data)


def can_reshape(array: Array, shape: tuple[int, ...]) -> bool:
    """Whether NumPy would give a view."""
    owner, path = array._origin()
    wholes = filter(None, (Footprint.of_original(owner), owner._footprint))
    try:
        for whole in wholes:
            whole.part((*path, Reshaped(shape)))
    except ValueError:
        return False
    return not array._scalar


def reshaped(array: Array, shape: tuple[int, ...]) -> Array:
    """`can_reshape` must hold. Two reshapes make one, so that a loop of them piles nothing up."""
    if type(array) is _Rearranged and isinstance(array._key, Reshaped):
        array = array._base
    return array if shape == array.shape else _Rearranged(array, Reshaped(shape), shape)


def transposed(array: Array, transpose: Callable[[Any], Any]) -> Array:
    """`transpose` permutes the axes of a NumPy array."""
    axes = transpose(np.empty(range(array.ndim), np.dtype([]))).shape
    if type(array) is _Rearranged and isinstance(array._key, Transposed):
        array, axes = array._base, tuple(array._key.axes[k] for k in axes)
    if axes == tuple(range(array.ndim)):
        return array
    return _Rearranged(array, Transposed(axes), tuple(array.shape[k] for k in axes))
