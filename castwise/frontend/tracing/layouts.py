"""Where NumPy would put an array's elements in memory, and the order that it gives a new array.

No kernel depends on this. It decides which reshapes are views, and what `order="K"` reads.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from castwise.errors import ArgumentError

Order: TypeAlias = tuple[int, ...]
"""The axes from slowest to fastest. C order may also be written `()`."""


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    itemsize: int

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def dense(shape: tuple[int, ...], itemsize: int, order: Order = ()) -> Layout:
        strides, step = [0] * len(shape), 0 if 0 in shape else itemsize
        for axis in reversed(order or range(len(shape))):
            strides[axis], step = step, step * shape[axis]
        return Layout(shape, tuple(strides), itemsize)

    def is_dense(self, order: Order = ()) -> bool:
        """Whether the elements follow each other in `order`, with no gap."""
        wanted = Layout.dense(self.shape, self.itemsize, order).strides
        steps = zip(self.shape, self.strides, wanted)
        return 0 in self.shape or all(extent == 1 or a == b for extent, a, b in steps)

    @property
    def is_fortran(self) -> bool:
        """NumPy's test for `order="A"`."""
        return self.is_dense(fortran(len(self.shape))) and not self.is_dense()

    @property
    def by_stride(self) -> Order:
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis])))

    def of_axes(self, axes: Sequence[int]) -> Layout:
        shape, strides = (tuple(each[k] for k in axes) for each in (self.shape, self.strides))
        return Layout(shape, strides, self.itemsize)

    def reshaped(self, shape: tuple[int, ...]) -> Layout | None:
        """None if NumPy's reshape would have to copy."""
        try:
            return Layout(shape, self._hollow().reshape(shape, copy=False).strides, self.itemsize)
        except ValueError:
            return None

    def flags(self, writable: bool) -> Any:
        return as_strided(self._hollow(), writeable=writable).flags

    def _hollow(self) -> NDArray[Any]:
        """An array with these strides and no memory behind them: never read it."""
        return as_strided(np.empty(1, f"V{self.itemsize}"), self.shape, self.strides)


def fortran(rank: int) -> Order:
    return tuple(reversed(range(rank)))


def letter(order: Any, default: str, allowed: str = "CFAK") -> str:
    """The user's `order=`, which NumPy takes in either case."""
    found = default if order is None else order
    if not isinstance(found, str) or found.upper() not in tuple(allowed):
        raise ArgumentError(f"order must be one of {', '.join(map(repr, allowed))}, not {order!r}")
    return found.upper()


def of_copy(source: Layout, order: str = "K", rank: int | None = None) -> Order:
    """As `copy`, `astype` and `empty_like` choose. The last may be asked for another `rank`."""
    rank = len(source.shape) if rank is None else rank
    if order == "F" or (order == "A" and source.is_fortran):
        return fortran(rank)
    if order != "K" or rank != len(source.shape) or source.is_dense():
        return ()
    return fortran(rank) if source.is_fortran else source.by_stride


def of_ufunc(operands: Sequence[Layout], rank: int, order: str = "K") -> Order:
    """As NumPy's iterator runs over operands that broadcast, and so lays out their result."""
    if order == "A":
        order = "F" if all(each.is_dense(fortran(len(each.shape))) for each in operands) else "C"
    if order != "K":
        return fortran(rank) if order == "F" else ()
    rows = [
        [0] * (rank - len(shape)) + [abs(s) * (n != 1) for n, s in zip(shape, strides)]
        for shape, strides, _ in operands
    ]
    return _sorted(fortran(rank), lambda a, b: [s[a] < s[b] for s in rows if s[a] and s[b]])[::-1]


def of_selection(indices: Sequence[Layout], others: Layout, start: int) -> Order:
    """Of `x[indices]`. Their axes begin at `start`, and are slower than the `others` of `x`."""
    count = max(len(each.shape) for each in indices)
    alone = math.prod(others.shape) == 1
    slow = of_ufunc(indices, count) if alone else range(count)
    return (*(start + k for k in slow), *(k + count * (k >= start) for k in others.by_stride))


def of_join(parts: Sequence[Layout]) -> Order:
    """As `concatenate` chooses."""

    def slower(a: int, b: int) -> list[bool]:
        return [abs(s[a]) > abs(s[b]) for shape, s, _ in parts if 1 not in (shape[a], shape[b])]

    return _sorted(range(len(parts[0].shape)), slower)


def _sorted(axes: Iterable[int], precedes: Callable[[int, int], list[bool]]) -> Order:
    """Each array that can compare two axes has a vote. An axis passes another only if all agree."""
    order: list[int] = []
    for axis in axes:
        place = len(order)
        for earlier in reversed(range(place)):
            votes = precedes(axis, order[earlier])
            if not all(votes):
                break
            place = earlier if votes else place
        order.insert(place, axis)
    return tuple(order)


def arranged(values: NDArray[Any], order: Order) -> NDArray[Any]:
    """The same values, read-only, and dense in `order`."""
    result = np.asarray(values.transpose(order), order="C").transpose(np.argsort(order))
    result.flags.writeable = False
    return result


def without(order: Order, axes: Sequence[int]) -> Order:
    """The order of what a reduction over `axes` leaves."""
    return tuple(k - sum(axis < k for axis in axes) for k in order if k not in axes)
