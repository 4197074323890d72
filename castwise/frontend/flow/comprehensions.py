"""Runs a comprehension as the loop that it stands for, so that it too can become an op.

`python/control.py` turns one into a producer: a function that gives its elements to a `Consumer`.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from castwise.frontend.flow import sequences
from castwise.frontend.flow.course import Course
from castwise.frontend.flow.loops import Looping
from castwise.frontend.flow.plain import Consumer
from castwise.frontend.flow.variables import GARBAGE, Frame, Site
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state.records import MISSING
from castwise.frontend.tracing.scalars import is_number

_SHORT = 32
"""More than for a `for`: these are often the terms of one formula, which fuse if unrolled."""
Producer = Callable[[Consumer], Any]


class Comprehensions:
    """What changes from one element to the next is kept in a list, where the loops find it."""

    def __init__(self, course: Course, hooks: Any) -> None:
        self._course, self._hooks = course, hooks

    def _run(
        self,
        produce: Producer,
        take: Callable[[Any], None],
        wants_more: Callable[[], Any] | None = None,
    ) -> None:
        """`take` gets each element, for as long as `wants_more` gives true, which may be traced."""
        produce(Consumer(functools.partial(self._each, wants_more), take))

    def _each(
        self, wants_more: Callable[[], Any] | None, items: Any, body: Callable[[Any], Any]
    ) -> None:
        """It drives its loop as a rewritten `for` does, with a `break` where `go` is false."""
        frame = Frame(sys._getframe(), Site(0, ("go",), ("go",)), self._course.trace.here())
        steps, go = sequences.of_value(items, self._hooks), wants_more() if wants_more else True
        guard = "go" if wants_more else None
        loop = Looping(self._course, frame, guard, steps, body.__code__, _SHORT)
        try:
            while loop.next(go):
                with loop:
                    (go,) = loop.values()
                    body(loop.take())
                    go = wants_more() if wants_more else True
                (go,) = loop.values()
        finally:
            del frame, loop

    def listed(self, produce: Producer) -> Any:
        def fill(taken: Callable[[Any], Any]) -> list[Any]:
            items: list[Any] = []
            self._run(produce, lambda element: self._course.append(items, taken(element)))
            return items

        return self._hooks.value(self._course.lists.listed(fill))

    def consumed(
        self, function: Any, produce: Producer, lazy: Callable[[], Any], /, *args: Any, **named: Any
    ) -> Any:
        """`function(lazy(), *args, **named)`. `produce` gives the same elements as `lazy()`."""
        others = len(args) + len(named)
        if function is sum and others <= 1 and named.keys() <= {"start"}:
            return self._sum(produce, *args, **named)
        if (function is any or function is all) and not others:
            return self._tested(function is any, produce)
        if (function is min or function is max) and not args and named.keys() <= {"key", "default"}:
            return self._extreme(function, produce, **named)
        if function is next and others <= 1 and not named:
            return self._first(produce, *args)
        if function is list and not others:
            return self.listed(produce)
        return self._hooks.callee(function)(lazy(), *args, **named)

    def _sum(self, produce: Producer, start: Any = 0) -> Any:
        total: list[Any] = [start]
        terms: list[Any] = []
        trace, depth = self._course.trace, len(self._course.trace.regions)

        def add(term: Any) -> None:
            total[0] = self._hooks.binary("add", total[0], term)
            if len(trace.regions) == depth:
                terms.append(term)

        self._run(produce, add)
        plain = is_number(total[0]) and not is_stand_in(total[0]) and float in map(type, terms)
        return sum(terms, start) if plain else total[0]  # Python may compensate for rounding

    def _tested(self, wanted: bool, produce: Producer) -> Any:
        hooks, undecided = self._hooks, [True]

        def test(element: Any) -> None:
            undecided[0] = hooks.negated(element) if wanted else hooks.condition(element)

        self._run(produce, test, lambda: undecided[0])
        return hooks.negated(undecided[0]) if wanted else undecided[0]

    def _first(self, produce: Producer, default: Any = MISSING) -> Any:
        state: list[Any] = [True, GARBAGE]

        def keep(element: Any) -> None:
            state[:] = False, element

        self._run(produce, keep, lambda: state[0])
        return self._hooks.chosen(
            state[0], self._or(default, lambda: next(iter(()))), lambda: state[1]
        )

    def _extreme(
        self, function: Any, produce: Producer, key: Any = None, default: Any = MISSING
    ) -> Any:
        hooks = self._hooks
        state: list[Any] = [False, GARBAGE]

        def better(old: Any, new: Any) -> Any:
            if key is None and type(new[0]) is not tuple:
                return (hooks.callee(function)(old[0], new[0]),)
            wins = hooks.binary("lt" if function is min else "gt", new[-1], old[-1])
            return hooks.chosen(hooks.condition(wins), lambda: new, lambda: old)

        def keep(element: Any) -> None:
            new = (element,) if key is None else (element, hooks.value(hooks.callee(key)(element)))
            state[:] = True, hooks.chosen(state[0], lambda: better(state[1], new), lambda: new)

        self._run(produce, keep)
        return hooks.chosen(state[0], lambda: state[1][0], self._or(default, lambda: function(())))

    def _or(self, default: Any, fail: Callable[[], Any]) -> Callable[[], Any]:
        """What gives the result if there is no element. `fail` raises Python's error for that."""

        def otherwise() -> Any:
            try:
                return fail() if default is MISSING else default
            except (ValueError, StopIteration) as error:
                raise self._hooks.raising(error) from None

        return otherwise
