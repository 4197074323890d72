"""The steps that lead from a device array to a view of it: basic indices, reshapes, transposes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Reshaped:
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Transposed:
    axes: tuple[int, ...]


def followed(array: NDArray[Any], path: Iterable[Any]) -> NDArray[Any]:
    """The same view of a NumPy array, which is not read. A reshape raises if it cannot be one."""
    for step in path:
        if type(step) is Reshaped:
            array = array.reshape(step.shape, copy=False)
        elif type(step) is Transposed:
            array = array.transpose(step.axes)
        else:
            items = step if isinstance(step, tuple) else (step,)
            array = array[items if any(item is ... for item in items) else (*items, ...)]
    return array
