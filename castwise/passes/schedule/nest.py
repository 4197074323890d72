"""One launch as the strategies see it: reshaped, and in a function that they may rewrite."""

from __future__ import annotations

import functools
import math

from xdsl.dialects.func import FuncOp

from castwise.dialects import function, kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.op import ops_of
from castwise.ir.sizes import Sizes
from castwise.passes.schedule.growth import Room
from castwise.passes.schedule.reshape import Reshaper
from castwise.rewriting import analysis
from castwise.rewriting.loops import size_names

_MANY_POINTS = 2**24
"""From here on, time grows in step with the points under any schedule."""
_FEW_POINTS = 2**6
_LAUNCH_WORK = 2**21
"""A GPU goes through so many elements while the host enqueues a launch. Fewer share its kernels."""


def launches_of(func: FuncOp) -> list[kernel.LaunchOp]:
    return [op for op in ops_of(func.body.block) if isinstance(op, kernel.LaunchOp)]


class Nest:
    """Its variables are merged. Unless it is `rolled`, tiny ones are unrolled or run together.

    A launch has both forms only where they differ, and each strategy is offered both.
    """

    def __init__(self, fused: FuncOp, sizes: Sizes, room: Room, rolled: bool = False) -> None:
        self.sizes, self.room, self.rolled = sizes, room, rolled
        self.target = function.target_of(fused)
        reshaper = Reshaper(fused, room, sizes, merges_only=rolled)
        self.func = reshaper.copy()
        self.only_merged = reshaper.only_merged
        """No tiny variable is gone from it."""
        self.keeps_points = reshaper.keeps_points
        self.size_names = size_names(fused, sizes)
        (self._fused,) = launches_of(fused)
        self.launches = launches_of(self.func)
        """Its launch, unless that stores nothing."""

    @property
    def launch(self) -> kernel.LaunchOp:
        return self.launches[0]

    @functools.cached_property
    def shape(self) -> list[Index]:
        return [extent for _, extent in self.launch.over.data]

    @functools.cached_property
    def loops(self) -> list[kernel.LoopOp]:
        return analysis.loops_of(self.launch)

    @functools.cached_property
    def large(self) -> bool:
        """Otherwise it takes microseconds under any schedule, and is worth few size classes."""
        return analysis.is_large(self._fused, self.sizes)

    @property
    def unknown(self) -> bool:
        """Whether it is compiled for any size."""
        return not extents.names(*self.shape) <= self.sizes.values.keys() | self.sizes.moving.keys()

    def about(self, extent: Index, least: int = 1, most: int = 2**24, ratio: int = 2) -> int:
        """`extent`, rounded up to `least` times a power of `ratio`, but no further than `most`."""
        if not extents.names(extent) <= self.size_names:
            extent = extents.upper_bound(extent) or extent
        return self.sizes.magnitude(extent, least, most, ratio)

    def count(self, extent: Index, ratio: int = 2) -> int:
        """Like `about`, but exact in the factors that are known, and so alike in both forms."""
        factor, rest = self._known_factor(extent)
        return factor * self.about(rest, most=2**32, ratio=ratio)

    def length_of(self, loop: kernel.LoopOp) -> Index:
        """Its points. A join's parts are counted exactly, or the join would be split without end:
        the only constant that bounds their number is the length of the whole reduction."""
        exact = extents.product(extent for _, extent in loop.over.data)
        if self.launch.strategy.data == "join" and extents.names(exact) <= self.size_names:
            return exact
        return analysis.length(loop.over.data)

    def _known_factor(self, extent: Index) -> tuple[int, Index]:
        equal = (c for c in self.sizes.assumed if c.relation == "==" and extents.is_name(c.left))
        extent = extents.substitute(extent, {str(c.left): c.right for c in equal})
        factor = math.gcd(*extents.terms(extent).values()) or 1
        return factor, extent // factor

    @functools.cached_property
    def points(self) -> int:
        """About how many the launch has. Every strategy counts with this, so that costs compare."""
        factor, rest = self._known_factor(extents.product(self.shape))
        if isinstance(rest, int):
            return factor
        if len(list(analysis.bounds_in(self._fused))) == 1:
            return factor * _MANY_POINTS  # no choice depends on it
        if not self.large:
            return factor * _FEW_POINTS
        steps = sum(self.count(analysis.length(loop.over.data)) for loop in self.loops) or 1
        fewest = 1 if self.target.cpu else max(1, _LAUNCH_WORK // (factor * steps))
        return factor * self.about(rest, extents.power_of_two_within(fewest), _MANY_POINTS)
