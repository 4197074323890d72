"""Every value that each element may take, and the range of a function over such sets."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

ZEROS = (-0.0, 0.0)

_any = np.count_nonzero
"""On the scalars of a loop, `np.any` would take a quarter of all the time."""


class Interval(NamedTuple):
    """For each element, its value without rounding and the limits of what may be computed.

    -0.0 counts as less than 0.0. Where nothing but NaN is possible, `low` and `high` are NaN.
    Floats are held in a working dtype with more digits; integers and bools in their own.
    """

    exact: Any
    low: Any
    high: Any
    nan: Any
    """NaN is possible too."""

    @staticmethod
    def of(values: Any) -> Interval:
        values = np.asarray(values)
        return Interval(values, values, values, np.isnan(values))

    @property
    def is_float(self) -> bool:
        return bool(self.exact.dtype.kind == "f")

    @property
    def varies(self) -> Any:
        """Where more than one number is possible."""
        return precedes(self.low, self.high)

    @property
    def largest(self) -> Any:
        return np.maximum(abs(self.low), abs(self.high))

    @property
    def radius(self) -> Any:
        """How far a possible number can be from the exact one."""
        distance = np.maximum(self.high - self.exact, self.exact - self.low)
        same = (self.low == self.exact) & (self.high == self.exact)
        return np.where(
            same | np.isnan(self.low), 0, np.where(np.isnan(distance), np.inf, distance)
        )

    def holds(self, values: Any) -> Any:
        return np.where(np.isnan(values), self.nan, (self.low <= values) & (values <= self.high))

    def including(self, low: Any, high: Any, where: Any = True, nan: Any = False) -> Interval:
        """These values and, at `where`, those from `low` to `high`, with NaN if `nan`."""
        if not _any(where):
            return self
        dtype = self.exact.dtype
        return Interval(
            self.exact,
            np.where(where, least(self.low, np.asarray(low, dtype)), self.low),
            np.where(where, greatest(self.high, np.asarray(high, dtype)), self.high),
            self.nan | (where & nan),
        )

    def union(self, other: Interval, where: Any = True) -> Interval:
        return self.including(other.low, other.high, where, other.nan)

    def unknown(self, where: Any) -> Interval:
        """At `where`, any value of the type."""
        if self.is_float:
            return self.including(-np.inf, np.inf, where, nan=True)
        if self.exact.dtype == bool:
            return self.including(False, True, where)
        limits = np.iinfo(self.exact.dtype)
        return self.including(limits.min, limits.max, where)

    def candidates(self, turns: Sequence[float]) -> list[Any]:
        """The ends, the `turns` that lie between them, and NaN where it is possible."""
        found = [self.low]
        if _any(self.varies):
            found.append(self.high)
            for turn in turns:
                inside = precedes(self.low, turn) & precedes(turn, self.high)
                if _any(inside):
                    found.append(np.where(inside, self.low.dtype.type(turn), self.low))
        if _any(self.nan):  # the sign of a computed NaN is the processor's choice
            found += [np.where(self.nan, nan, self.low) for nan in (np.nan, -np.nan)]
        return found


class Box(NamedTuple):
    """The same for complex numbers: a rectangle for each element."""

    real: Interval
    imag: Interval

    @property
    def exact(self) -> Any:
        return as_complex(self.real.exact, self.imag.exact)

    @property
    def radius(self) -> Any:
        return np.hypot(self.real.radius, self.imag.radius)

    @property
    def nan(self) -> Any:
        return self.real.nan | self.imag.nan


Enclosure: TypeAlias = Interval | Box
E = TypeVar("E", bound=Enclosure)


def as_complex(real: Any, imag: Any) -> Any:
    """Unlike `real + 1j * imag`, this keeps infinities and signed zeros."""
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, np.complex128))
    result.real, result.imag = real, imag
    return result


def by_parts(function: Callable[..., Interval], *operands: Any) -> Any:
    """`function` of intervals, or of the real parts of boxes and then of their imaginary parts."""
    if isinstance(operands[0], Box):
        return Box(*(function(*parts) for parts in zip(*operands)))
    return function(*operands)


def rearrange(function: Callable[..., Any], *operands: Enclosure) -> Any:
    """Applies a function of arrays that only moves their elements."""
    return by_parts(
        lambda *parts: Interval(*(np.asarray(function(*fields)) for fields in zip(*parts))),
        *operands,
    )


def precedes(a: Any, b: Any) -> Any:
    if np.result_type(a, b).kind != "f" or not _any(tied := (a == 0) & (b == 0)):
        return a < b
    return (a < b) | (tied & np.signbit(a) & ~np.signbit(b))


def least(a: Any, b: Any) -> Any:
    return np.where(precedes(b, a) | np.isnan(a), b, a)


def greatest(a: Any, b: Any) -> Any:
    return np.where(precedes(a, b) | np.isnan(a), b, a)


def image(
    function: Callable[..., Any], *operands: Interval, turns: Sequence[float] = ()
) -> Interval:
    """The range of a function that is monotonic in each operand between the `turns`."""
    points = itertools.product(*(operand.candidates(turns) for operand in operands))
    result = Interval.of(function(*next(points)))
    for point in points:
        result = result.union(Interval.of(function(*point)))
    exact = np.asarray(function(*(operand.exact for operand in operands)))
    # The working functions are monotonic only to their last digit.
    return result._replace(exact=exact).union(Interval.of(exact))


def select(condition: Interval, yes: E, no: E) -> E:
    """`np.where`. Both sides are possible where the condition is too close to call."""

    def choose(a: Interval, b: Interval) -> Interval:
        chosen = Interval(*(np.where(condition.exact, x, y) for x, y in zip(a, b)))
        return chosen.union(a, condition.varies).union(b, condition.varies)

    result: E = by_parts(choose, yes, no)
    return result
