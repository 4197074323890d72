"""Cuts a transform's length into passes that fit local memory, and each pass into radices."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

from castwise.dialects.target import WARP, Target
from castwise.errors import ArgumentError
from castwise.ir import extents
from castwise.ir.dtypes import DType
from castwise.ir.extents import Index, Shape, power_of_two_within
from castwise.ir.index_maps import replaced
from castwise.ir.sizes import Sizes

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)
"""The code of a butterfly grows with the square of a prime."""
_LONGEST = 2**30
_THREAD_RADIX, _GROUP_RADIX, _SHORT_RADIX = 10, 16, 4
_THREAD_BYTES = 2**18
_LONE_LINE = 512
"""A longer line with few others beside it takes two passes, whose own lines fill the vectors."""
_SECTOR_BYTES, _SEGMENT_BYTES = 32, 256
"""The least that neighbouring work-items should move together, and the most that pays."""
_USUAL_ELEMENTS = 2048
_PADDING = 1024
"""At most so many elements of local memory go to keeping work-items off each other's banks."""


class Pass(NamedTuple):
    """The fields of an `array.butterflies`."""

    radices: tuple[int, ...]
    lines: int
    group: int


def _prime_factors(n: int) -> list[int]:
    """Those that have a butterfly."""
    found = []
    for prime in _PRIMES:
        while n % prime == 0:
            found.append(prime)
            n //= prime
    return found


def is_smooth(n: Index) -> bool:
    return isinstance(n, int) and math.prod(_prime_factors(n)) == n


@functools.lru_cache(maxsize=4096)
def factors(n: int, limit: int) -> tuple[int, ...]:
    """As few and as even as can be, the largest first. Only a prime may exceed `limit`."""
    primes = _prime_factors(n)
    if n <= limit or len(primes) == 1:
        return (n,)
    divisors = (d for d in range(2, max(limit, *primes) + 1) if n % d == 0)
    ways = (
        tuple(sorted((d, *factors(n // d, limit)), reverse=True))
        for d in divisors
        if d <= limit or d in primes
    )
    return min(ways, key=lambda way: (len(way), way))


@dataclass(frozen=True)
class Planner:
    target: Target
    sizes: Sizes
    dtype: DType
    """Of each part of a complex number."""

    def padded_length(self, n: Index) -> int:
        """A smooth length for the convolution that gives a transform of `n`."""
        least = 2 * self.sizes.most(n) - 1
        if isinstance(least, int):
            length = min(odd << ((least - 1) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
        else:
            length = self.sizes.magnitude(least, 16, _LONGEST, 2)
        if length > _LONGEST or not self.sizes.at_most(least, length):
            raise ArgumentError(
                f"an FFT of a length that is not fixed, or has a prime factor over {_PRIMES[-1]}, "
                f"needs that length known to be at most {_LONGEST // 2}; if it comes from data, "
                "bound it by a slice such as x[:n], or give the FFT its n"
            )
        return length

    def passes(self, shape: Shape, axis: int) -> list[Pass]:
        n = shape[axis]
        assert isinstance(n, int)
        if self.target.cpu:
            return self._for_threads(n, extents.product(replaced(shape, axis)))
        if extents.product(shape[axis + 1 :]) == 1 and n <= self._group_elements:
            return [self._for_group(n, across=False)]
        most = self._group_elements // self._lines_of(_SECTOR_BYTES)
        return [self._for_group(size, across=True) for size in factors(n, max(most, _GROUP_RADIX))]

    def _for_threads(self, n: int, lines: Index) -> list[Pass]:
        lanes = min(16, self.target.register_bytes // self.dtype.itemsize)
        most = min(self.target.local_bytes, _THREAD_BYTES) // (2 * lanes * self.dtype.itemsize)
        if _LONE_LINE < n <= most and self.sizes.at_most(lines, 2):
            most = n // 2
        return [Pass(factors(size, _THREAD_RADIX), lanes, 0) for size in factors(n, most)]

    @property
    def _largest_group(self) -> int:
        return min(self.target.max_group, 512 if self.target.ptx else 256)

    @property
    def _group_elements(self) -> int:
        """The most that a group holds. The two parts can go through local memory in turn."""
        room = self.target.local_bytes // self.dtype.itemsize - _PADDING
        return min(room, self._largest_group * _GROUP_RADIX)

    def _lines_of(self, size: int) -> int:
        return size // (2 * self.dtype.itemsize)

    def _for_group(self, size: int, *, across: bool) -> Pass:
        # A work-item that had a whole short line to itself would read far from its neighbours.
        short = not across and size <= _GROUP_RADIX and self.target.max_group >= WARP
        radices = factors(size, _SHORT_RADIX if short else _GROUP_RADIX)
        lines = min(_USUAL_ELEMENTS, self._largest_group * radices[0]) // size
        if across:
            wide = min(self._lines_of(_SEGMENT_BYTES), 2 * _USUAL_ELEMENTS // size)
            lines = max(lines, wide, self._lines_of(_SECTOR_BYTES))
        lines = power_of_two_within(min(lines, self._group_elements // size))
        # A work-item holds about as many numbers in each stage as in the first.
        group = max(math.ceil(lines * size / (radices[0] // r * r)) for r in radices)
        return Pass(radices, lines, min(group + -group % WARP, self._largest_group))
