"""Indices that are straight but for a few bends: a roll's `wrap`, a margin's `min` or `max`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from castwise.ir import extents, ranges
from castwise.ir.extents import Atom, Call, Expr, Index
from castwise.ir.sizes import Condition, Sizes

Prover: TypeAlias = Callable[[Index], bool]
"""Whether an index is known never to be negative."""


def bends_in(index: Index) -> Iterator[Call]:
    """Each after those in its arguments."""
    for term in extents.terms(index):
        for atom in term:
            if isinstance(atom, Call):
                yield from bends_in(atom.left)
                yield from bends_in(atom.right)
                if atom.function != "floordiv":
                    yield atom


def _mapped(index: Index, change: Callable[[str, Index, Index], Index | None]) -> Index:
    """`index`, with each bend for which `change` gives something replaced by that."""

    def new(atom: Atom) -> Index:
        if isinstance(atom, str):
            return extents.symbol(atom)
        left, right = _mapped(atom.left, change), _mapped(atom.right, change)
        if atom.function == "floordiv":
            return Expr({(atom,): 1}) if (left, right) == atom[2:] else left // right
        found = change(atom.function, left, right)
        return extents.call(atom.function, left, right) if found is None else found

    if next(bends_in(index), None) is None:
        return index
    terms = extents.terms(index).items()
    return sum(extents.product([factor, *map(new, atoms)]) for atoms, factor in terms)


def straightened(index: Index, proves: Prover) -> Index:
    """`index` without the bends that it never reaches."""

    def piece(function: str, left: Index, right: Index) -> Index | None:
        if function == "wrap":
            if not proves(left):
                return left + right if proves(-left - 1) else None
            if proves(right - 1 - left):
                return left
            return left - right if proves(left - right) else None
        low, high = (left, right) if function == "min" else (right, left)
        return low if proves(right - left) else high if proves(left - right) else None

    return _mapped(index, piece)


def unbent(index: Index, *names: str) -> Index:
    """`index` as it is in the middle of these variables' ranges, if each bend is near an end."""

    def middle(function: str, left: Index, right: Index) -> Index | None:
        moves = [not extents.names(side).isdisjoint(names) for side in (left, right)]
        return left if moves == [True, False] else None

    return _mapped(index, middle)


def prover_for(variables: Mapping[str, Index]) -> Prover:
    """What holds for each variable below its extent, whatever the sizes are."""

    def proves(index: Index) -> bool:
        sizes = sorted(extents.names(index, *variables.values()) - variables.keys())
        least = ranges.least(index, {**dict.fromkeys(sizes, ranges.UNBOUNDED), **variables})
        return isinstance(least, int) and least >= 0

    return proves


def composed(index: Index, variables: Mapping[str, Index], sizes: Sizes) -> Index:
    """If `index` is a `wrap` of a sum with others of its period, the same with at most one.

    The two are equal wherever `index` lies within its period.
    """
    match list(extents.terms(index).items()):
        case [((Call(_, "wrap", inner, period),), 1)]:
            plain = _without_wraps(inner, period)
        case _:
            return index
    if (reach := extents.span(plain, variables)) is None:
        return index
    low, high = reach
    if Condition(low, ">=", 0).decide() and Condition(high, "<", period).decide():
        return plain
    for turn in (0, period, -period) if plain != inner else ():
        room = (low + turn + period, 2 * period - 1 - high - turn)
        if all(sizes.always_exceeds(each, -1) for each in room):
            return extents.wrap(plain + turn, period)
    return index


def _without_wraps(index: Index, period: Index) -> Index:
    """An index that differs from `index` by whole periods."""
    for term, factor in extents.terms(index).items():
        match term:
            case (Call(_, "wrap", inner, own),) if own == period:
                index += factor * (inner - extents.call("wrap", inner, own))
    return index
