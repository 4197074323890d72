"""The random choices from which a family makes a program."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from castwise.tools.bench.problem import Operand, Problem

T = TypeVar("T")
Extent = int | tuple[int, int] | None
"""A number, a range to draw one from, or None for a share of the elements that are left."""
_LEAST = 6
"""No free axis is shorter, so that stencils have an inside at tiny sizes."""


class Draw:
    def __init__(self, key: str, size: int) -> None:
        # Python promises the same numbers in every version from `random()` alone.
        self._random = random.Random(key).random
        self.size = size
        self.scale = size * self._spread(0.6, 2)
        self.round = self.chance(0.45)
        """Extents are multiples of large powers of two. Otherwise they are any numbers."""

    def _spread(self, low: float, high: float) -> float:
        return low * math.pow(high / low, self._random())

    def chance(self, share: float) -> bool:
        return self._random() < share

    def choice(self, *options: T) -> T:
        return options[int(self._random() * len(options))]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self._random())

    def real(self) -> np.dtype[Any]:
        return np.dtype(self.choice("f4", "f4", "f8"))

    def any_float(self) -> np.dtype[Any]:
        """For a formula that computes in float32 at least, whatever is stored."""
        return np.dtype(self.choice("f4", "f4", "f4", "f4", "f8", "f8", "f2", ml_dtypes.bfloat16))

    def _tidy(self, extent: float, bits: int) -> int:
        whole = max(int(extent + 0.5), 1)
        unit = 1 << max(whole.bit_length() - bits, 0) if self.round else 1
        return (whole + unit // 2) // unit * unit

    def extent(self, low: int, high: int) -> int:
        return min(max(self._tidy(self._spread(low, high), 2), low), high)

    def fit(self, count: float, *wishes: Extent) -> tuple[int, ...]:
        """A shape of about `count` elements. Drawn extents shrink where they leave too few."""
        extents = [self.extent(*x) if isinstance(x, tuple) else x or _LEAST for x in wishes]
        drawn = [axis for axis, wish in enumerate(wishes) if isinstance(wish, tuple)]
        while drawn and math.prod(extents) > count:
            longest = max(drawn, key=extents.__getitem__)
            if extents[longest] < 2 * _LEAST:
                break
            extents[longest] //= 2
        free = [axis for axis, wish in enumerate(wishes) if wish is None]
        for done, axis in enumerate(free):
            left = len(free) - done
            growth = (count / math.prod(extents)) ** (1 / left)
            aspect = self._spread(0.7, 1.4) if left > 1 else 1
            extents[axis] = max(self._tidy(_LEAST * growth * aspect, 3), _LEAST)
        return tuple(extents)

    def shape(self, moved: float, *wishes: Extent) -> tuple[int, ...]:
        """For a program that reads and writes `moved` bytes for each element of this shape."""
        return self.fit(4 * self.scale / moved, *wishes)

    @property
    def pair_terms(self) -> float:
        """For sums over all pairs. NumPy stores each term, so small devices get fewer."""
        return self.scale * max(self.size / 2**23, 1)

    @property
    def product_terms(self) -> float:
        return self.scale * 64

    def array(
        self, shape: Iterable[int], dtype: DTypeLike, low: float = -1, high: float = 1
    ) -> Operand:
        """Mostly in C order. Otherwise in Fortran's, transposed, or cut from wider rows."""
        plain = Operand(tuple(shape), dtype, low, high)
        axes = tuple(range(len(plain.shape)))
        others = [replace(plain, step=2), replace(plain, margin=self.choice(1, 2, 4))]
        if len(axes) > 1:
            swapped = (*axes[:-2], axes[-1], axes[-2])
            others += [replace(plain, order=order) for order in (axes[::-1], swapped)] * 2
        other = self.choice(*others)
        return other if self.chance(0.3 if len(axes) > 1 else 0.1) else plain

    def arrays(
        self, count: int, shape: Iterable[int], dtype: DTypeLike, low: float = -1, high: float = 1
    ) -> list[Operand]:
        """Arrays that one piece of code has made, which so have one layout."""
        return [self.array(shape, dtype, low, high)] * count


Family = Callable[[Draw], Problem]
