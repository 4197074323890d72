"""The names that have no one value in a trace, and what is known of them where the code now is."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from castwise.errors import TraceError
from castwise.ir import extents, ranges
from castwise.ir.extents import Expr, Index
from castwise.ir.sizes import Condition

_MAX_FACTS_TRIED = 12


class Undecided(TraceError):
    """The code needs the value of something that only the device will know."""


def undecided(what: str = "this") -> Undecided:
    return Undecided(
        f"{what} needs the value of a number that follows a loop's index or comes from data, "
        "such as the length of x[mask], and it has none while the function is traced"
    )


class MovingNames:
    """Loop counters, and integers from data."""

    def __init__(self) -> None:
        self.limits: dict[str, Index] = {}
        self._facts: list[Index] = []
        """Each is at least 0."""
        self._unequal: list[Index] = []
        """None of them is 0."""
        self.memo: dict[Hashable, Any] = {}
        """The checks and binds that every path to this place has passed."""

    def enter(self, prefix: str, limit: Index) -> Expr:
        name = f"{prefix}{len(self.limits)}"
        self.limits[name] = limit
        return extents.symbol(name)

    def mark(self) -> Any:
        return len(self.limits), len(self._facts), len(self._unequal), len(self.memo)

    def rewind(self, mark: Any, *, keep_names: bool = False) -> None:
        names, facts, unequal, remembered = mark
        del self._facts[facts:], self._unequal[unequal:]
        while len(self.memo) > remembered:
            self.memo.popitem()
        while len(self.limits) > names and not keep_names:
            self.limits.popitem()

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        mark = self.mark()
        try:
            yield
        finally:
            self.rewind(mark, keep_names=True)

    def assume(self, conditions: Iterable[Condition]) -> None:
        for left, relation, right in conditions:
            gap = left - right
            if relation == "!=":
                self._unequal += [gap, -gap]
            else:
                self._facts += {">=": [gap], "<": [-gap - 1], "==": [gap, -gap]}[relation]

    def decide(
        self,
        gap: Index,
        relation: str,
        resolve: Callable[[Index], Index],
        accept: Callable[[Index], bool],
    ) -> bool | None:
        """Whether `gap` stands in this relation to 0 at every step, or at none.

        `accept` says whether an expression of the sizes alone may be taken to be at least 0.
        """
        limits = {name: resolve(limit) for name, limit in self.limits.items()}
        unequal = list(map(resolve, self._unequal))
        near = [fact for fact in map(resolve, self._facts) if _share_names(fact, gap, limits)]
        # Bounding takes a quotient apart first, and so misses that it is a name's limit.
        named = sorted(extents.names(gap) & limits.keys())
        below = [
            limits[n] - 1 - extents.symbol(n) for n in named if ranges.moves(limits[n], limits)
        ]
        facts = [0, *near[: -_MAX_FACTS_TRIED - 1 : -1], *below]

        def at_least_0(index: Index) -> bool:
            # What is not -1, and at least -1, is at least 0.
            index += index + 1 in unequal
            bounds = (ranges.least(index - fact, limits) for fact in facts)
            return any(bound is not None and accept(bound) for bound in bounds)

        if relation in (">=", "<"):
            if at_least_0(gap):
                return relation == ">="
            return relation == "<" if at_least_0(-gap - 1) else None
        if gap in unequal or at_least_0(gap - 1) or at_least_0(-gap - 1):
            return relation == "!="
        return relation == "==" if at_least_0(gap) and at_least_0(-gap) else None


def _share_names(first: Index, second: Index, limits: ranges.Ranges) -> bool:
    return any(name in limits for name in extents.names(first) & extents.names(second))
