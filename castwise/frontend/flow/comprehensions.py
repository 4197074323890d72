"""Runs a comprehension as the loop that it stands for, so that it too can become an op."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from castwise.frontend.flow import sequences
from castwise.frontend.flow.course import Course
from castwise.frontend.flow.loops import Looping
from castwise.frontend.flow.variables import GARBAGE, Frame, Site
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing.scalars import is_number

Producer = Callable[[Callable[[Callable[[], Any]], None]], Any]
"""It calls its argument for each element, with what computes that element."""

_SHORT = 32
"""More than for a `for`: these are often the terms of one formula, which fuse if unrolled."""


class _Decided(BaseException):
    """`any` or `all` has its answer, and takes no more elements."""


class Comprehensions:
    def __init__(self, course: Course, hooks: Any) -> None:
        self._course, self._hooks = course, hooks

    def each(self, items: Any, body: Callable[[Any], Any]) -> None:
        frame = Frame(sys._getframe(), Site(0), self._course.trace.here())
        steps = sequences.of_value(items, self._hooks)
        loop = Looping(self._course, frame, None, steps, body.__code__, _SHORT)
        try:
            while loop.next(True):
                with loop:
                    body(loop.take())
        finally:
            del frame, loop

    def listed(self, produce: Producer) -> Any:
        items: list[Any] = []
        produce(lambda element: self._course.append(items, element()))
        return self._hooks.value(items)

    def consumed(self, function: Any, produce: Producer, lazy: Callable[[], Any]) -> Any:
        """`function` of a generator, which `lazy` makes."""
        if function is sum:
            return self._sum(produce)
        if function is any or function is all:
            return self._tested(function is any, produce)
        if function is min or function is max:
            return self._extreme(function, produce)
        return self._hooks.callee(function)(lazy())

    def _sum(self, produce: Producer) -> Any:
        total: list[Any] = [0]
        terms: list[Any] = []
        trace, depth = self._course.trace, len(self._course.trace.regions)

        def add(element: Callable[[], Any]) -> None:
            total[0] = self._hooks.binary("add", total[0], term := element())
            if len(trace.regions) == depth:
                terms.append(term)

        produce(add)
        plain = is_number(total[0]) and not is_stand_in(total[0]) and float in map(type, terms)
        return sum(terms) if plain else total[0]  # Python may compensate for rounding

    def _tested(self, wanted: bool, produce: Producer) -> Any:
        hooks, found = self._hooks, [not wanted]
        trace, depth = self._course.trace, len(self._course.trace.regions)

        def test(element: Callable[[], Any]) -> None:
            junction = hooks.either if wanted else hooks.both
            found[0] = junction(found[0], lambda: hooks.condition(element()))
            if found[0] is wanted and len(trace.regions) == depth:
                raise _Decided

        try:
            produce(test)
        except _Decided:
            return wanted
        return found[0]

    def _extreme(self, function: Any, produce: Producer) -> Any:
        hooks, best = self._hooks, [False, GARBAGE]

        def keep(element: Callable[[], Any]) -> None:
            new = element()
            better = hooks.chosen(
                best[0], lambda: hooks.callee(function)(best[1], new), lambda: new
            )
            best[:] = True, better

        produce(keep)
        return hooks.chosen(best[0], lambda: best[1], lambda: _raise(hooks, function))


def _raise(hooks: Any, function: Any) -> None:
    try:
        function(())
    except ValueError as error:
        raise hooks.raising(error) from None
