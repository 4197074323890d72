"""Breaks the chains of ops that stage after stage would compute again from their start.

A clock, a decaying weight or a running record grows by a few ops with each step of an unrolled
loop. If each step's stage computed all of it, the programs together would be quadratic in length.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Sequence

from xdsl.ir import Operation, SSAValue

from castwise.partition import pieces

_OLDEST = 4
"""The ops on one path to a value may come from so many earlier stages before it is stored."""


class Chains:
    def __init__(self, known: Container[SSAValue], can_store: Callable[[SSAValue], bool]) -> None:
        self._known, self._can_store = known, can_store
        self._stages = itertools.count()
        self._first: dict[Operation, int] = {}
        """The stage that was the first to compute each op."""

    def breaks(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        """What to store before a new stage computes `values`."""
        stage, ops = next(self._stages), pieces.producers(values, self._known)
        ages: dict[SSAValue, tuple[int, int]] = {}
        for op in ops:
            first = self._first.setdefault(op, stage)
            before = (ages[value] for value in op.operands if value in ages)
            age = max((age + (other != first) for age, other in before), default=1)
            ages.update((value, (age, first)) for value in op.results if value not in self._known)
        found, needed = list[SSAValue](), set(values)
        for op in reversed(ops):
            for value in filter(needed.__contains__, op.results):
                is_old = self._first[op] != stage and ages.get(value, (0, 0))[0] >= _OLDEST
                if is_old and value not in values and self._can_store(value):
                    found.append(value)
                else:
                    needed.update(op.operands)
        return found[::-1]
