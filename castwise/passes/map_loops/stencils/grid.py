"""Works out index expressions at each kind of point of a grid, for all large enough sizes.

Along an axis, each of the first and last few points is a *case*, and all between them are one more.
A set of cases of the whole grid is a *mask*, with one bit for each.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from castwise.ir import extents
from castwise.ir.extents import Call, Expr, Index
from castwise.ir.sizes import Condition, Sizes

BORDER = 8
"""The points at each end of an axis that are cases, and so the furthest neighbour."""


class NoStencil(Exception):
    """The loop is not shown to be a stencil."""


class _Linear(NamedTuple):
    """`constant + before * x + after * y`. An inner point has x others before it, and y after."""

    constant: int
    before: int = 0
    after: int = 0

    def plus(self, other: _Linear, times: int = 1) -> _Linear:
        (a, b, c), (d, e, f) = self, other
        return _Linear(a + times * d, b + times * e, c + times * f)

    @property
    def number(self) -> int | None:
        return None if self.before or self.after else self.constant

    @property
    def is_negative(self) -> bool | None:
        if min(self) >= 0:
            return False
        return True if self.constant < 0 and max(self) <= 0 else None


_ZERO = _Linear(0)


def value_at_hand(index: Index, sizes: Sizes) -> int | None:
    known = extents.names(index) <= sizes.values.keys()
    return extents.evaluate(index, sizes.values) if known else None


class Axis:
    def __init__(self, name: str, extent: Index, sizes: Sizes) -> None:
        self.name, self.extent, self.sizes = name, extent, sizes
        self.point = extents.symbol(name)
        self.places: list[Index | None]
        """The point of each case. None is for the inner ones."""
        if sizes.always_exceeds(extent, 2 * BORDER):
            self._length = length = _Linear(2 * BORDER + 1, 1, 1)
            back = range(-BORDER, 0)
            self._cases = [*map(_Linear, range(BORDER)), _Linear(BORDER, 1)]
            self._cases += [length.plus(_Linear(k)) for k in back]
            self.places = [*range(BORDER), None, *(extent + k for k in back)]
        elif count := sizes.exactly(extent, 2 * BORDER):
            self._length, self._cases = _Linear(count), [*map(_Linear, range(count))]
            self.places = [*range(count)]
        else:
            raise NoStencil
        self._fixed = functools.cache(self._near_an_end)
        self._values = functools.cache(self._at_each_case)

    def _near_an_end(self, index: Index) -> _Linear | None:
        """For an index that is the same at all points."""
        for times in (0, 1, -1, 2, -2):
            gap = index - times * self.extent
            if isinstance(gap, int) and abs(gap) <= 2 * BORDER:
                return _Linear(gap).plus(self._length, times)
        value, length = (value_at_hand(each, self.sizes) for each in (index, self.extent))
        if value is not None and length:
            times = round(value / length)
            gap = value - times * length
            same = Condition(index - times * self.extent, "==", gap)
            if abs(gap) <= BORDER and self.sizes.ask(same, unknown=False):
                return _Linear(gap).plus(self._length, times)
        return _Linear(index) if isinstance(index, int) else None

    def _at_each_case(self, index: Index) -> list[_Linear | None]:
        fixed: Index = 0
        moving = []
        for monomial, factor in extents.terms(index).items():
            own = [atom for atom in monomial if self.name in Expr({(atom,): 1}).names]
            rest = tuple(atom for atom in monomial if atom not in own)
            times: Index = Expr({rest: factor}) if rest else factor
            if own[1:]:
                return [None] * len(self._cases)
            if own:
                moving.append((own[0], times))
            else:
                fixed += times
        totals = [self._fixed(fixed)] * len(self._cases)
        for atom, times in moving:
            scale = _Linear(times) if isinstance(times, int) else self._fixed(times)
            values = self._cases if isinstance(atom, str) else self._call(atom)
            totals = [_add_product(total, scale, value) for total, value in zip(totals, values)]
        return totals

    def _call(self, call: Call) -> list[_Linear | None]:
        pairs = zip(self._values(call.left), self._values(call.right))
        return [None if a is None or b is None else _apply(call.function, a, b) for a, b in pairs]

    def answers(self, condition: Condition) -> list[bool | None]:
        """At each case, whether it holds, if that is known."""
        gaps = self._values(condition.left - condition.right)
        return [None if gap is None else _holds(gap, condition.relation) for gap in gaps]

    def offsets(self, position: Index) -> list[int | None]:
        """At each case, how far `position` is from the point, the shorter way round."""

        def shortest(gap: _Linear | None) -> int | None:
            ways = (gap.plus(self._length, turns).number for turns in (0, 1, -1) if gap is not None)
            near = [way for way in ways if way is not None and abs(way) <= BORDER]
            return min(near, key=lambda way: (abs(way), way), default=None)

        return [shortest(gap) for gap in self._values(position - self.point)]


def _add_product(total: _Linear | None, a: _Linear | None, b: _Linear | None) -> _Linear | None:
    if total is None or a is None or b is None:
        return None
    if a.number is not None:
        return total.plus(b, a.number)
    return None if b.number is None else total.plus(a, b.number)


def _apply(function: str, left: _Linear, right: _Linear) -> _Linear | None:
    if function in ("floordiv", "wrap"):
        for quotient in range(-1, 2 if function == "wrap" else 4):
            rest = left.plus(right, -quotient)
            if rest.is_negative is False and rest.plus(right, -1).is_negative:
                return rest if function == "wrap" else _Linear(quotient)
        return None
    for low, high in (left, right), (right, left):
        if high.plus(low, -1).is_negative is False:
            return {"min": low, "max": high}.get(function)
    return None


def _holds(gap: _Linear, relation: str) -> bool | None:
    if relation in ("<", ">="):
        return None if gap.is_negative is None else gap.is_negative == (relation == "<")
    if gap.is_negative or _ZERO.plus(gap, -1).is_negative:
        return relation == "!="
    return relation == "==" if gap == _ZERO else None


class Grid:
    def __init__(self, names: Sequence[str], shape: Sequence[Index], sizes: Sizes) -> None:
        self.sizes = sizes
        self.axes = [Axis(name, extent, sizes) for name, extent in zip(names, shape)]
        self.point = tuple(axis.point for axis in self.axes)
        counts = [len(axis.places) for axis in self.axes]
        self.everywhere = (1 << math.prod(counts)) - 1
        self.slabs: list[list[int]] = []
        """The mask of each case of each axis."""
        for k, count in enumerate(counts):
            run = math.prod(counts[:k])
            first = self.everywhere // ((1 << run * count) - 1) * ((1 << run) - 1)
            self.slabs.append([first << run * case for case in range(count)])
        self.truth = functools.cache(self._truth)

    def _truth(self, condition: Condition) -> tuple[int, int]:
        """Where it is sure to hold, and where it may."""
        names = extents.names(condition.left - condition.right)
        used = [k for k, axis in enumerate(self.axes) if axis.name in names]
        if len(used) == 1:
            pairs = list(zip(self.slabs[used[0]], self.axes[used[0]].answers(condition)))
            sure = sum(slab for slab, answer in pairs if answer)
            return sure, sum(slab for slab, answer in pairs if answer is not False)
        if extents.names(condition.left, condition.right) <= self.sizes.values.keys():
            return (self.everywhere * self.sizes.ask(condition, unknown=True),) * 2
        return 0, self.everywhere

    def split(self, conditions: Iterable[Condition], mask: int) -> tuple[int, int]:
        """The parts of `mask` where all of them may hold, and where one may fail."""
        sure = maybe = mask
        for condition in conditions:
            always, sometimes = self.truth(condition)
            sure, maybe = sure & always, maybe & sometimes
        return maybe, mask & ~sure
