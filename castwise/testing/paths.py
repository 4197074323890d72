"""Follows intervals through loops and branches, along every path that rounding may take.

The exact values take one path. Where a test is too close to call, the other paths are followed as
well, and their results join the intervals. If they are too many, the results may be anything.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Block

from castwise.backends.reference.tensors import TensorEvaluator
from castwise.dialects import array
from castwise.errors import failed_check
from castwise.testing.intervals import Enclosure, Interval, by_parts

State: TypeAlias = Sequence[Enclosure]

_DETOUR = 200
"""How many open-ended steps and other integers are tried after leaving the exact values' path."""


class _TooManyPaths(Exception):
    pass


class _Raises(Exception):
    """A path beside the exact one ends in an error, so no result comes from it."""


def _joined(state: State, other: State) -> State:
    return [by_parts(Interval.union, *pair) for pair in zip(state, other)]


class Paths:
    """`block` evaluates a region, under the names of `plain`."""

    def __init__(self, plain: TensorEvaluator, block: Callable[[Block, State], State]) -> None:
        self._plain, self._block = plain, block
        self._allowance: int | None = None
        """What is left of `_DETOUR`, or None on the exact values' path."""

    def loop(self, op: array.LoopOp, *initial: Enclosure) -> State:
        state: Any = initial
        steps, guarded = self._steps(op), op.guarded.data
        early: list[State] = []
        while (not guarded or state[0].exact) and (step := next(steps, None)) is not None:
            if guarded and not state[0].low:
                early = [functools.reduce(_joined, early, state)]
            try:
                state = self._step(op, step, state)
            except _Raises:
                if not early:
                    raise
                return early[0]
        result: State = functools.reduce(_joined, early, state)
        if not guarded:
            return result

        def later(state: Any) -> Iterator[State]:
            while state[0].high and (step := next(steps, None)) is not None:
                if not (state := self._step(op, step, state))[0].low:
                    yield state
            yield state

        return self._including(result, later(state))

    def _steps(self, op: array.LoopOp) -> Iterator[int]:
        counts = self._plain.shape(tuple(count for _, count in op.over.data))
        return iter(range(*counts)) if counts else itertools.count()

    def _step(self, op: array.LoopOp, step: int, state: State) -> Any:
        self._plain.names.update((name, step) for name, _ in op.over.data)
        if op.guarded.data:
            self._spend()
            state = [Interval.of(True), *state[1:]]
        return self._block(op.block(), state)

    def branch(self, op: array.BranchOp, *flag: Interval) -> State:
        test = self._test(op, flag)
        sides = [op.block(k) for k in ((0, 1) if test.exact else (1, 0))]
        possible = sides if test.varies else sides[:1]
        return self._one_of(functools.partial(self._block, side, ()) for side in possible)

    def check(self, op: array.CheckOp, *flag: Interval) -> State:
        test = self._test(op, flag)
        if self._allowance is None and test.exact:
            raise failed_check(op.raises.data)
        if test.low:
            raise _Raises
        return ()

    def bind(self, op: array.BindOp, x: Interval, rest: Callable[[], State]) -> State:
        """What the `rest` of the block yields, for each integer that `x` may be."""
        ((name, _),) = op.over.data

        def clamped(number: Any) -> int:
            op.evaluate(self._plain, number)
            return int(self._plain.names[name])

        def attempt(number: int) -> State:
            self._plain.names[name] = number
            return rest()

        exact, low, high = map(clamped, (x.exact, x.low, x.high))
        numbers = itertools.chain([exact], range(low, exact), range(exact + 1, high + 1))
        return self._one_of(functools.partial(attempt, number) for number in numbers)

    def _test(self, op: array.BranchOp | array.CheckOp, flag: Sequence[Interval]) -> Interval:
        holds = op.passes(self._plain, ())
        return flag[0] if flag and holds else Interval.of(holds)

    def _one_of(self, ways: Iterable[Callable[[], State]]) -> State:
        """The first way is that of the exact values."""
        ways = iter(ways)
        for first in ways:
            try:
                result = first()
            except _Raises:  # this is a detour already, on which the exact values mean nothing
                self._spend()
            else:
                return self._including(result, self._survivors(ways))
        raise _Raises

    def _survivors(self, ways: Iterable[Callable[[], State]]) -> Iterator[State]:
        for way in ways:
            self._spend()
            try:
                yield way()
            except _Raises:
                continue

    def _including(self, result: State, detours: Iterator[State]) -> State:
        outermost = self._allowance is None
        if outermost:
            self._allowance = _DETOUR
        try:
            for other in detours:
                result = _joined(result, other)
        except _Raises:
            pass
        except _TooManyPaths:
            if not outermost:
                raise
            return [by_parts(lambda part: part.unknown(np.True_), x) for x in result]
        finally:
            if outermost:
                self._allowance = None
        return result

    def _spend(self) -> None:
        if self._allowance == 0:
            raise _TooManyPaths
        if self._allowance is not None:
            self._allowance -= 1
