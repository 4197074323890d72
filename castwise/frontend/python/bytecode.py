"""What a function's code says about the names that it uses."""

from __future__ import annotations

import dis
import functools
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_DEREF", "IMPORT_FROM")
_FILLERS = ("PUSH_NULL", "EXTENDED_ARG")


class Mentions(NamedTuple):
    names: frozenset[str]
    """Of globals and attributes."""
    strings: frozenset[str]
    """`getattr` may use these as names."""


class Load(NamedTuple):
    name: str
    called: bool
    attribute: str = ""
    """The attribute that is at once taken of it, if any."""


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
def loads(code: CodeType) -> dict[int, Load]:
    """The loads of variables and attributes, by every offset that a running frame may report."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS]
    call_ends = {_span(step)[0]: _span(step)[1] for step in steps if step.opname.startswith("CALL")}
    found: dict[int, Load] = {}
    for step, following in itertools.pairwise(steps):
        if step.opname in _LOADS:
            # In `np.float32(x)` the attribute starts where the call does, and no other follows it.
            start, end = _span(step)
            chained = following.opname in _LOADS and _span(following)[0] == start
            called = call_ends.get(start, end) > end and not chained
            load = Load(step.argval, called, following.argval if chained else "")
            found |= dict.fromkeys(range(step.offset, following.offset, 2), load)
    return found


def _span(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = step.positions or dis.Positions()
    if line is None or end_line is None or column is None or end_column is None:
        return (0, 0), (0, 0)
    return (line, column), (end_line, end_column)


def is_called(code: CodeType, name: str) -> bool:
    return any(Load(name, True) in loads(each).values() for each in _nested(code))
