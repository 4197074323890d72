"""What a function's code says about the names that it uses."""

from __future__ import annotations

import dis
import functools
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_DEREF")
_FILLERS = ("PUSH_NULL", "EXTENDED_ARG")


class Mentions(NamedTuple):
    names: frozenset[str]
    """Of globals and attributes."""
    strings: frozenset[str]
    """`getattr` may use these as names."""


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType) -> Mentions:
    constants = [constant for each in _nested(code) for constant in each.co_consts]
    constants += [item for each in constants if isinstance(each, tuple) for item in each]
    return Mentions(
        frozenset(name for each in _nested(code) for name in each.co_names),
        frozenset(constant for constant in constants if isinstance(constant, str)),
    )


@functools.lru_cache(maxsize=256)
def callees(code: CodeType) -> dict[int, str]:
    """The variables and attributes that are called at once, by the offset where they are loaded.

    In `np.float32(x)` the attribute starts where the call does, and what follows it does not.
    """
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS]
    start = {s.offset: s.positions and (s.positions.lineno, s.positions.col_offset) for s in steps}
    calls = {start[step.offset] for step in steps if step.opname.startswith("CALL")}
    return {
        step.offset: step.argval
        for step, following in itertools.pairwise(steps)
        if step.opname in _LOADS
        and start[step.offset] in calls
        and (start[following.offset] != start[step.offset] or following.opname not in _LOADS)
    }


def is_called(code: CodeType, name: str) -> bool:
    return any(name in callees(each).values() for each in _nested(code))
