"""The elements that basic indices select from an array in C order, as a driver can copy them."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from castwise.runtime.view_paths import followed

_ROW_COST = 16
"""A driver takes as long to start on a row as a kernel takes for so many elements."""


@functools.lru_cache(maxsize=256)
def _model(shape: tuple[int, ...]) -> tuple[NDArray[np.uint8], int]:
    """An array of bytes in C order that has no memory, and its address."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    model = as_strided(np.empty(1, np.uint8), shape, strides)
    return model, model.ctypes.data


class Rectangle(NamedTuple):
    start: int
    shape: tuple[int, ...]
    axes: tuple[tuple[int, int], ...]
    """Counts and strides in elements, the slowest first. The last is a row, with a stride of 1."""

    @staticmethod
    def of(shape: tuple[int, ...], keys: Sequence[Any] = ()) -> Rectangle | None:
        """What the keys select, one after the other; None if that runs backwards or across.

        NumPy works it out, on an array that is never read.
        """
        if len(keys) == 1 and type(row := keys[0]) is int and shape and 0 <= row < shape[0]:
            size = math.prod(shape[1:])
            return Rectangle(row * size, shape[1:], ((size, 1),))
        whole, address = _model(shape)
        part = followed(whole, keys)
        if not part.size:
            return Rectangle(0, part.shape, ((0, 1),))
        axes = [(1, 1)]
        for count, stride in zip(part.shape[::-1], part.strides[::-1]):
            if stride == math.prod(axes[0]):
                axes[0] = axes[0][0] * count, axes[0][1]
            elif count > 1:
                axes.insert(0, (count, stride))
        if any(outer[1] < inner[1] for outer, inner in itertools.pairwise(axes)):
            return None
        return Rectangle(part.ctypes.data - address, part.shape, tuple(axes))

    @staticmethod
    def whole(shape: tuple[int, ...]) -> Rectangle:
        return Rectangle(0, shape, ((math.prod(shape), 1),))

    @property
    def is_contiguous(self) -> bool:
        return len(self.axes) == 1

    @property
    def cost(self) -> int:
        """In elements of a pass over a whole array."""
        return math.prod(self.shape) + _ROW_COST * math.prod(n for n, _ in self.axes[:-1])

    def copies(self, itemsize: int, dense: str, spread: str) -> Iterator[dict[str, Any]]:
        """The arguments of each `enqueue_copy` between it and a buffer without gaps.

        `dense` is that buffer's side, "src" or "dst", and `spread` is its own.
        """
        *outer, (length, _) = self.axes
        width, (rows, pitch) = length * itemsize, outer.pop()
        planes, depth = outer.pop() if outer and outer[-1][1] % pitch == 0 else (1, 0)
        offsets = itertools.product(*(range(0, n * stride, stride) for n, stride in outer))
        for number, offset in enumerate(offsets):
            z, rest = (
                divmod(self.start + sum(offset), depth) if depth else (0, self.start + sum(offset))
            )
            y, x = divmod(rest, pitch)
            yield {
                f"{dense}_origin": (0, 0, number * planes),
                f"{spread}_origin": (x * itemsize, y, z),
                "region": (width, rows, planes),
                f"{dense}_pitches": (width, width * rows),
                f"{spread}_pitches": (pitch * itemsize, depth * itemsize),
            }
