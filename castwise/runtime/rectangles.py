"""The elements that basic indices select from an array in C order, as a driver can copy them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

_ROW_COST = 16
"""A driver takes as long to start on a row as a kernel takes for so many elements."""


class Rectangle(NamedTuple):
    start: int
    shape: tuple[int, ...]
    axes: tuple[tuple[int, int], ...]
    """Counts and strides in elements, the slowest first. The last is a row, with a stride of 1."""

    @staticmethod
    def of(shape: tuple[int, ...], keys: Iterable[Any] = ()) -> Rectangle | None:
        """What the keys select, one after the other; None if that runs backwards.

        NumPy works it out, on an array without memory that is never read.
        """
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        part = whole = as_strided(np.empty(1, np.uint8), shape, strides)
        for key in keys:
            items = key if isinstance(key, tuple) else (key,)
            part = part[items if any(item is ... for item in items) else (*items, ...)]
        if not part.size:
            return Rectangle(0, part.shape, ((0, 1),))
        axes = [(1, 1)]
        for count, stride in zip(part.shape[::-1], part.strides[::-1]):
            if stride == math.prod(axes[0]):
                axes[0] = axes[0][0] * count, axes[0][1]
            elif count > 1:
                axes.insert(0, (count, stride))
        if any(stride < 0 for _, stride in axes):
            return None
        return Rectangle(part.ctypes.data - whole.ctypes.data, part.shape, tuple(axes))

    @property
    def is_contiguous(self) -> bool:
        return len(self.axes) == 1

    @property
    def cost(self) -> int:
        """In elements of a pass over a whole array."""
        return math.prod(self.shape) + _ROW_COST * math.prod(n for n, _ in self.axes[:-1])

    def copies(self, itemsize: int) -> Iterator[dict[str, Any]]:
        """The arguments of each `enqueue_copy` that fills it from a buffer without gaps."""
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
                "src_origin": (0, 0, number * planes),
                "dst_origin": (x * itemsize, y, z),
                "region": (width, rows, planes),
                "src_pitches": (width, width * rows),
                "dst_pitches": (pitch * itemsize, depth * itemsize),
            }
