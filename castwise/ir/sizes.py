"""What is known about run-time extents, and what the compiler has assumed about them.

Passes never read a size. They ask yes-or-no questions, which are answered from the sizes at hand
and recorded. The lowered program serves every call that gives the same answers: its size class.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from castwise.errors import ArgumentError, Place
from castwise.ir import extents, ranges
from castwise.ir.extents import Index, Shape

RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_OPPOSITE = {"<": ">=", ">=": "<", "==": "!=", "!=": "=="}
LARGE = 2**15
"""Below this many elements a launch costs more than its work, so few sizes are told apart."""
_USUAL_EXTENT = 2**12


class Condition(NamedTuple):
    left: Index
    relation: str
    right: Index

    def __str__(self) -> str:
        return f"{self.left} {self.relation} {self.right}"

    def negated(self) -> Condition:
        return self._replace(relation=_OPPOSITE[self.relation])

    def substitute(self, values: Mapping[str, Index]) -> Condition:
        left, right = (extents.substitute(side, values) for side in (self.left, self.right))
        return Condition(left, self.relation, right)

    def holds(self, values: Mapping[str, int]) -> bool:
        left, right = (extents.evaluate(side, values) for side in (self.left, self.right))
        return bool(RELATIONS[self.relation](left, right))

    def decide(self, ranges: Mapping[str, Index] | None = None) -> bool | None:
        """The answer, if it is the same for all sizes and for each variable below its extent."""
        gap = self.left - self.right
        if isinstance(gap, int):
            return bool(RELATIONS[self.relation](gap, 0))
        low, high = (ranges and extents.span(gap, ranges)) or (gap, gap)
        if extents.is_nonnegative(-high - 1):
            return self.relation in ("<", "!=")
        if extents.is_nonnegative(low - (self.relation in ("==", "!="))):
            return self.relation in (">=", "!=")
        return None


def undecided(
    conditions: Iterable[Condition], ranges: Mapping[str, Index] | None = None
) -> tuple[Condition, ...] | None:
    """The conditions that must be tested at run time, or None if one of them never holds."""
    answers = {condition: condition.decide(ranges) for condition in conditions}
    if False in answers.values():
        return None
    return tuple(condition for condition, answer in answers.items() if answer is None)


def _capped(bound: Index | None) -> Index:
    """A product of loose bounds could pass 64 bits."""
    if bound is None or max(extents.terms(bound).values()) > 2 * ranges.UNBOUNDED - 1:
        return ranges.UNBOUNDED
    return bound


class Sizes:
    """The sizes at hand (perhaps none), and the conditions that the program now depends on.

    A `moving` name has no one value. A question about an amount is then about the most it can be.
    The host learns those that are `sizing` before it allocates what depends on them.
    """

    def __init__(
        self,
        values: Mapping[str, int],
        assumed: Iterable[Condition] = (),
        moving: Iterable[tuple[str, Index]] = (),
        sizing: Iterable[str] = (),
    ) -> None:
        self.values = dict(values)
        self.assumed = dict.fromkeys(assumed)
        self.moving = dict(moving)
        self.sizing = set(sizing)

    def moves(self, *indices: Index) -> bool:
        return bool(self.moving) and not extents.names(*indices).isdisjoint(self.moving)

    def most(self, extent: Index) -> Index:
        return _capped(ranges.greatest(extent, self.moving))

    def room(self, extent: Index) -> Index:
        """The extent to allocate: the most that it can be, given the names that are `sizing`."""
        others = {name: n for name, n in self.moving.items() if name not in self.sizing}
        return _capped(ranges.greatest(extent, others))

    def ask(self, condition: Condition, unknown: bool) -> bool:
        """Whether `condition` holds. With no sizes at hand, it is assumed to be `unknown`.

        Of a condition that moves, `unknown` is only a guess, which nothing may rely on.
        """
        if (answer := condition.decide()) is not None:
            return answer
        if self.moves(condition.left, condition.right):
            return unknown
        if extents.names(condition.left, condition.right) <= self.values.keys():
            answer = condition.holds(self.values)
        else:
            stated = condition in self.assumed
            answer = stated or (unknown and condition.negated() not in self.assumed)
        self.assumed[condition if answer else condition.negated()] = None
        return answer

    def _hint(self, condition: Condition) -> bool:
        """Like `ask`, for a fact that the program is right without: by default it is not used."""
        known = extents.names(condition.left, condition.right) <= self.values.keys()
        if known or condition in self.assumed or condition.decide() is not None:
            return self.ask(condition, unknown=False)
        return False

    def at_most(self, extent: Index, limit: int) -> bool:
        return self._hint(Condition(self.most(extent), "<", limit + 1))

    def exceeds(self, extent: Index, limit: int) -> bool:
        """For choosing what is faster. Code that relies on the answer asks `always_exceeds`."""
        return self._hint(Condition(self.most(extent), ">=", limit + 1))

    def is_large(self, count: Index) -> bool:
        return self.exceeds(count, LARGE)

    def are_equal(self, left: Index, right: Index) -> bool:
        return left == right or self._hint(Condition(left, "==", right))

    def always_exceeds(self, extent: Index, limit: int) -> bool:
        bound = ranges.least(extent, self.moving)
        return bound is not None and self._hint(Condition(bound, ">=", limit + 1))

    def is_multiple(self, extent: Index, factor: int) -> bool:
        if self.moves(extent):
            steps = extents.strides_over(extent, frozenset(self.moving))
            return all(self.is_multiple(step, factor) for step in steps)
        return self._hint(Condition(extent % factor, "==", 0))

    def is_empty(self, shape: Shape) -> bool:
        """A shape that moves can be empty at some steps, although this says no."""
        return any(self.ask(Condition(extent, "<", 1), unknown=False) for extent in shape)

    def fits_int32(self, extent: Index) -> bool:
        """With room to spare: a launch is rounded up, and an address is a sum of such terms."""
        return self.ask(Condition(self.most(extent), "<", 2**30), unknown=True)

    def exactly(self, extent: Index, limit: int) -> int | None:
        """The value of `extent`, if it is at most `limit`. Each value is a size class."""
        if self.moves(extent) or not self.at_most(extent, limit):
            return None
        if not extents.names(extent) <= self.values.keys():
            return None
        value = extents.evaluate(extent, self.values)
        self.ask(Condition(extent, "==", value), unknown=True)
        return value

    def magnitude(self, extent: Index, least: int, most: int, ratio: int) -> int:
        """`extent`, rounded up to `least` times a power of `ratio`, but no further than `most`.

        It is for weighing costs. With no sizes at hand it is a guess, which nothing may rely on.
        """
        extent = self.most(extent)
        if not extents.names(extent) <= self.values.keys():
            return max(least, min(most, _USUAL_EXTENT))
        value, below, bound = extents.evaluate(extent, self.values), 0, least
        while bound < min(value, most):
            below, bound = bound, bound * ratio
        if below:
            self.exceeds(extent, below)
        if bound < most:
            self.at_most(extent, bound)
        return min(bound, most)

    def require(self, condition: Condition, message: str, place: Place | None) -> None:
        if not self.ask(condition, unknown=True):
            raise ArgumentError(f"{message}: it needs {condition}{describe(self.values)}", place)


def describe(values: Mapping[str, int]) -> str:
    return ", with " + ", ".join(f"{k} = {v}" for k, v in values.items()) if values else ""


def bind_sizes(
    declared: Sequence[Shape], actual: Sequence[tuple[int, ...]], stated: Mapping[str, int]
) -> dict[str, int]:
    """The value of each named size: from the shapes of a call's arguments, or else as `stated`."""
    values: dict[str, int] = {}
    for shape, given in zip(declared, actual, strict=True):
        for extent, value in zip(shape, given):
            if extents.is_name(extent):
                values.setdefault(str(extent), value)
    values = {**stated, **values}
    for position, (shape, given) in enumerate(zip(declared, actual)):
        if tuple(extents.substitute(extent, values) for extent in shape) != given:
            raise ArgumentError(
                f"argument {position} has shape {given}, but the program takes "
                f"{list(shape)}{describe(values)}"
            )
    return values
