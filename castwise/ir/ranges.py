"""Bounds on an index whose names move: a loop's counter, or a position that comes from data."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TypeAlias

from castwise.ir import extents
from castwise.ir.extents import Call, Expr, Index

Ranges: TypeAlias = Mapping[str, Index]
"""Each moving name runs from 0 to below its limit. A limit may use the names before it."""

UNBOUNDED = 2**62
"""The limit of a name about which nothing is known."""

_Limits: TypeAlias = tuple[tuple[str, Index], ...]


def moves(index: Index, ranges: Ranges) -> bool:
    return isinstance(index, Expr) and not index.names.isdisjoint(ranges)


def greatest(index: Index, ranges: Ranges) -> Index | None:
    """A bound without moving names that `index` never exceeds, if one can be found.

    It holds wherever all the ranges of `index` have a value, that is, wherever `index` is used.
    """
    return _greatest(index, tuple(ranges.items())) if moves(index, ranges) else index


def least(index: Index, ranges: Ranges) -> Index | None:
    bound = greatest(-index, ranges)
    return None if bound is None else -bound


@functools.lru_cache(maxsize=4096)
def _greatest(index: Index, limits: _Limits) -> Index | None:
    ranges = dict(limits)
    if not moves(index, ranges):
        return index
    for monomial in extents.terms(index):
        for atom in monomial:
            if isinstance(atom, Call) and moves(Expr({(atom,): 1}), ranges):
                return _without_call(index, atom, ranges)
    name = next(name for name in reversed(ranges) if name in extents.names(index))
    last = ranges[name] - 1
    if (step := extents.coefficient(index, name)) is None:  # a power: each term grows or shrinks
        terms: list[Index] = [Expr({m: f}) if m else f for m, f in extents.terms(index).items()]
        peaks = (functools.reduce(extents.maximum, _ends(t, name, last, t)) for t in terms)
        return greatest(sum(peaks), ranges)
    return _largest(_ends(index, name, last, step), ranges)


def _ends(index: Index, name: str, last: Index, slope: Index) -> list[Index]:
    """`index` at each end of the range of `name` where it may be largest."""
    positions: dict[int, list[Index]] = {1: [last], -1: [0], 0: [0, last]}
    return [extents.substitute(index, {name: each}) for each in positions[_sign(slope)]]


def _sign(index: Index) -> int:
    """0 if it is not known."""
    return 1 if extents.is_nonnegative(index) else -1 if extents.is_nonnegative(-index) else 0


def _largest(indices: list[Index], ranges: Ranges) -> Index | None:
    bounds = [greatest(index, ranges) for index in indices]
    known = [bound for bound in bounds if bound is not None]
    return functools.reduce(extents.maximum, known) if len(known) == len(bounds) else None


def _smaller(left: Index, right: Index) -> Index:
    """A multiple of `UNBOUNDED` must drop out, or products of it would pass 64 bits."""
    return {1: right, -1: left}.get(_sign(left - right), extents.minimum(left, right))


def _without_call(index: Index, call: Call, ranges: Ranges) -> Index | None:
    """`index` is `rest + factor * call`."""
    rest: Index = 0
    factor: Index = 0
    for monomial, times in extents.terms(index).items():
        others = list(monomial)
        if call in others:
            others.remove(call)
            factor += Expr({tuple(others): times}) if others else times
        else:
            rest += Expr({monomial: times}) if monomial else times
    sign, (left, right) = _sign(factor), call[2:]
    if call.function == "wrap":
        highs, lows = [right - 1, left - right], [0, left + right]
        ends = {1: highs, -1: lows, 0: highs + lows}[sign]
        return _largest([rest + factor * end for end in ends], ranges)
    if call.function != "floordiv":
        sides = [rest + factor * left, rest + factor * right]
        if sign in (0, 1 if call.function == "max" else -1):
            return _largest(sides, ranges)
        known = [bound for side in sides if (bound := greatest(side, ranges)) is not None]
        return functools.reduce(_smaller, known) if known else None
    sign = 1 if factor == right else -1 if factor == -right else sign  # a divisor is positive
    if _sign(right) < 0:
        return None
    if sign == 0:  # whatever the sign is, the largest lies at an end of the quotient's range
        low, high = least(left, ranges), greatest(left, ranges)
        if low is None or high is None or moves(right, ranges):
            return None
        return _largest([rest + factor * (end // right) for end in (low, high)], ranges)
    multiple = left if sign > 0 else left - right + 1  # bounds `right * call`, as in a remainder
    whole = 1 if factor == right else -1 if factor == -right else factor // right
    if whole * right == factor:
        return greatest(rest + whole * multiple, ranges)
    if isinstance(right, int):
        scaled = greatest(rest * right + factor * multiple, ranges)
        return None if scaled is None else scaled // right
    end = (greatest if sign > 0 else least)(left, ranges)
    if end is None or moves(right, ranges):
        return greatest(rest + factor * left if sign > 0 else rest, ranges)
    return greatest(rest + factor * (end // right), ranges)
