"""Integer expressions over named sizes and loop indices.

An `Index` is an int or an `Expr`: a polynomial in canonical form, so that equal expressions compare
equal. A remainder is written out as `a - b * (a floordiv b)`. That one choice makes a flattened
index that was split by a reshape fold back together, and makes alignment visible in coefficients.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from castwise.errors import IRError


class Call(NamedTuple):
    """A `floordiv`, `min`, `max` or `wrap` that could not be simplified."""

    text: str
    function: str
    left: Index
    right: Index


Atom: TypeAlias = "str | Call"
Monomial: TypeAlias = "tuple[Atom, ...]"

_remembered = functools.lru_cache(maxsize=4096, typed=True)
"""Each lane, slot and step of a traced loop works out the same few expressions again."""


def _atom_text(atom: Atom) -> str:
    return atom if isinstance(atom, str) else atom.text


def _term_order(term: tuple[Monomial, int]) -> tuple[bool, bool, list[str]]:
    return term[1] < 0, not term[0], list(map(_atom_text, term[0]))


class Expr:
    """A polynomial that is not a constant. Make one with `symbol` and arithmetic."""

    __slots__ = ("names", "terms", "text")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = dict(sorted(terms.items(), key=_term_order))
        self.text = spell(self, _atom_text)
        self.names: frozenset[str] = frozenset().union(*map(_monomial_names, terms))

    def __repr__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.text == other.text

    def __add__(self, other: Index) -> Index:
        return self if other == 0 else _sum(self, other)

    def __mul__(self, other: Index) -> Index:
        return self if other == 1 else _product(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index) -> Index:
        return self + -other

    def __rsub__(self, other: Index) -> Index:
        return -self + other

    def __floordiv__(self, other: Index) -> Index:
        return _floordiv(self, other)

    def __rfloordiv__(self, other: Index) -> Index:
        return _floordiv(other, self)

    def __mod__(self, other: Index) -> Index:
        return self - other * (self // other)

    def __rmod__(self, other: Index) -> Index:
        return other - self * (other // self)


Index: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Index, ...]


@_remembered
def symbol(name: str) -> Expr:
    return Expr({(name,): 1})


def axis_symbols(rank: int) -> Shape:
    """`d0, d1, ...`: the position in a result, as index maps name it."""
    return tuple(symbol(f"d{axis}") for axis in range(rank))


def by_axis(values: Sequence[Index]) -> dict[str, Index]:
    """Each of `values` under the name of its axis: `d0, d1, ...`."""
    return {f"d{axis}": value for axis, value in enumerate(values)}


def at_position(index: Index, position: Sequence[Index]) -> Index:
    """`index` with `d0, d1, ...` replaced by `position`."""
    return substitute(index, by_axis(position))


def terms(index: Index) -> Mapping[Monomial, int]:
    return index.terms if isinstance(index, Expr) else {(): index}


def is_name(index: Index) -> bool:
    return isinstance(index, Expr) and index.text in index.names


def names(*indices: Index) -> frozenset[str]:
    found: frozenset[str] = frozenset()
    for index in indices:
        if isinstance(index, Expr):
            found |= index.names
    return found


@_remembered
def _monomial_names(monomial: Monomial) -> frozenset[str]:
    return frozenset().union(
        *({atom} if isinstance(atom, str) else names(atom.left, atom.right) for atom in monomial)
    )


def _collect(pairs: Iterable[tuple[Monomial, int]]) -> Index:
    total: dict[Monomial, int] = {}
    for monomial, factor in pairs:
        total[monomial] = total.get(monomial, 0) + factor
    total = {monomial: factor for monomial, factor in total.items() if factor}
    return Expr(total) if any(total) else total.get((), 0)


@_remembered
def _sum(left: Expr, right: Index) -> Index:
    return _collect([*left.terms.items(), *terms(right).items()])


@_remembered
def _product(left: Expr, right: Index) -> Index:
    return _collect(
        (tuple(sorted(first + second, key=_atom_text)), a * b)
        for first, a in left.terms.items()
        for second, b in terms(right).items()
    )


def spell(index: Index, atom_text: Callable[[Atom], str]) -> str:
    """The polynomial as infix text, with the caller's spelling of its atoms."""
    text = ""
    for monomial, factor in terms(index).items():
        factors = [atom_text(atom) for atom in monomial]
        if abs(factor) != 1 or not factors:
            factors.insert(0, str(abs(factor)))
        sign = (" - " if factor < 0 else " + ") if text else "-" * (factor < 0)
        text += sign + " * ".join(factors)
    return text


def is_atomic(index: Index) -> bool:
    """Whether the text of `index` needs no parentheses as an operand."""
    if isinstance(index, int):
        return index >= 0
    return [(len(monomial), factor) for monomial, factor in index.terms.items()] == [(1, 1)]


def call(function: str, left: Index, right: Index) -> Expr:
    if function == "floordiv":
        a, b = (str(side) if is_atomic(side) else f"({side})" for side in (left, right))
        text = f"({a} floordiv {b})"
    else:
        text = f"{function}({left}, {right})"
    return Expr({(Call(text, function, left, right),): 1})


def _reduced_quotient(dividend: Expr, divisor: int) -> Index | None:
    """One form for equal quotients, such as those of the lanes of a vector."""
    offset = constant_term(dividend)
    moving = {monomial: factor for monomial, factor in dividend.terms.items() if monomial}
    if (common := math.gcd(divisor, *moving.values())) > 1:
        reduced = Expr({monomial: factor // common for monomial, factor in moving.items()})
        return (reduced + offset // common) // (divisor // common)
    if offset >= divisor and is_nonnegative(dividend):
        return (dividend - offset + offset % divisor) // divisor + offset // divisor
    match list(dividend.terms.items()):
        case [((Call(_, "floordiv", inner, int(first)),), 1)] if first > 0:
            return inner // (first * divisor)
    return None


@_remembered
def _floordiv(dividend: Index, divisor: Index) -> Index:
    if divisor == 0:
        raise IRError("an index is divided by zero")
    if divisor == 1 or dividend == 0:
        return dividend
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    if dividend == divisor:
        return 1
    if len(terms(divisor)) > 1:
        return call("floordiv", dividend, divisor)
    ((unit, scale),) = terms(divisor).items()
    by_constant = not unit and scale > 0
    if by_constant and isinstance(dividend, Expr) and (same := _reduced_quotient(dividend, scale)):
        return same
    whole = []
    for monomial, factor in terms(dividend).items():
        if factor % scale == 0 and all(monomial.count(atom) >= unit.count(atom) for atom in unit):
            rest = list(monomial)
            for atom in unit:
                rest.remove(atom)
            whole.append((tuple(rest), factor // scale))
    quotient = _collect(whole)
    remainder = dividend - quotient * divisor
    if isinstance(remainder, int) and (remainder == 0 or isinstance(divisor, int)):
        return quotient + remainder // scale
    # C's division truncates, so a dividend must not be made negative by taking terms out of it.
    if is_nonnegative(remainder):
        return quotient + call("floordiv", remainder, divisor)
    return call("floordiv", dividend, divisor)


def ceil_div(dividend: Index, divisor: Index) -> Index:
    whole = dividend // divisor
    return whole if whole * divisor == dividend else (dividend + divisor - 1) // divisor


def power_of_two_within(limit: int) -> int:
    """The largest one that does not exceed `limit`, and at least 1."""
    return 1 << max(limit, 1).bit_length() - 1


def minimum(left: Index, right: Index) -> Index:
    gap = left - right
    return (right if gap > 0 else left) if isinstance(gap, int) else call("min", left, right)


def maximum(left: Index, right: Index) -> Index:
    gap = left - right
    return (left if gap > 0 else right) if isinstance(gap, int) else call("max", left, right)


def wrap(index: Index, period: Index) -> Index:
    """`index`, moved by one period if it is outside the first: a remainder with no division."""
    if isinstance(index, int) and isinstance(period, int):
        return _wrapped(index, period)
    return call("wrap", index, period)


def _wrapped(index: int, period: int) -> int:
    return index + period * (index < 0) - period * (index >= period)


def is_nonnegative(index: Index) -> bool:
    """Whether `index` is provably at least 0, given that every name is."""

    def holds(atom: Atom) -> bool:
        if isinstance(atom, str):
            return True
        return (any if atom.function == "max" else all)(map(is_nonnegative, atom[2:]))

    return all(
        factor >= 0 and all(map(holds, monomial)) for monomial, factor in terms(index).items()
    )


def upper_bound(index: Index) -> int | None:
    """A constant that `index` never exceeds, if its form shows one."""

    def of_atom(atom: Atom) -> int | None:
        if isinstance(atom, str):
            return None
        left, right = upper_bound(atom.left), upper_bound(atom.right)
        if atom.function == "floordiv":
            return left and left // (atom.right if isinstance(atom.right, int) else 1)
        known = [bound for bound in (left, right) if bound is not None]
        if atom.function == "wrap" and not is_nonnegative(atom.right):
            return None
        if atom.function == "min":
            return min(known, default=None)
        return max(known) if len(known) == 2 else None

    total = 0
    for monomial, factor in terms(index).items():
        if monomial and factor < 0 and is_nonnegative(Expr({monomial: 1})):
            continue
        bounds = [of_atom(atom) for atom in monomial]
        if None in bounds or len(monomial) > (factor > 0):
            return None
        total += factor * math.prod(bound or 0 for bound in bounds)
    return total


def constant_term(index: Index) -> int:
    return terms(index).get((), 0)


def _fold(index: Index, leaf: Callable[[str], Any], calls: Mapping[str, Callable[..., Any]]) -> Any:
    if isinstance(index, int):
        return index
    total: Any = 0
    for monomial, factor in index.terms.items():
        term: Any = factor
        for atom in monomial:
            if isinstance(atom, str):
                term = term * leaf(atom)
            else:
                sides = _fold(atom.left, leaf, calls), _fold(atom.right, leaf, calls)
                term = term * calls[atom.function](*sides)
        total = total + term
    return total


_ON_INDICES: dict[str, Callable[..., Any]] = {
    # A divisor is an extent. Where that comes out as 0, no point uses the quotient.
    "floordiv": lambda dividend, divisor: 0 if divisor == 0 else _floordiv(dividend, divisor),
    "min": minimum,
    "max": maximum,
    "wrap": wrap,
}
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "floordiv": operator.floordiv,
    "min": np.minimum,
    "max": np.maximum,
    "wrap": _wrapped,
}


def substitute(index: Index, values: Mapping[str, Index]) -> Index:
    if isinstance(index, int):
        return index
    changed = frozenset((name, values[name]) for name in index.names if name in values)
    return _substitute(index, changed) if changed else index


@_remembered
def _substitute(index: Expr, changed: frozenset[tuple[str, Index]]) -> Index:
    values = dict(changed)

    def replaced(atom: Atom) -> Index:
        if isinstance(atom, str):
            return values[atom] if atom in values else symbol(atom)
        left, right = substitute(atom.left, values), substitute(atom.right, values)
        result: Index = _ON_INDICES[atom.function](left, right)
        return result

    pairs: list[tuple[Monomial, int]] = []
    for monomial, factor in index.terms.items():
        if values.keys().isdisjoint(_monomial_names(monomial)):
            pairs.append((monomial, factor))
        else:
            pairs += terms(product([factor, *map(replaced, monomial)])).items()
    return _collect(pairs)


def with_values(index: Index, known: Mapping[Atom, int]) -> Index:
    """Like `substitute`, but a whole quotient can have a value too."""
    return _with_values(index, frozenset(known.items())) if known else index


@_remembered
def _with_values(index: Index, known: frozenset[tuple[Atom, int]]) -> Index:
    values = dict(known)

    def replaced(atom: Atom) -> Index:
        if isinstance(atom, str) or atom in values:
            return values.get(atom, Expr({(atom,): 1}))
        sides = _with_values(atom.left, known), _with_values(atom.right, known)
        result: Index = _ON_INDICES[atom.function](*sides)
        return result

    return sum(product([factor, *map(replaced, atoms)]) for atoms, factor in terms(index).items())


def evaluate(index: Index, values: Mapping[str, int]) -> int:
    result: int = _fold(index, values.__getitem__, _ON_INDICES)
    return result


def evaluate_on_arrays(index: Index, values: Mapping[str, Any]) -> Any:
    return _fold(index, values.__getitem__, _ON_ARRAYS)


def coefficient(index: Index, name: str) -> Index | None:
    """How far `index` moves for each step of `name`, or None if that is not steady."""
    linear = []
    for monomial, factor in terms(index).items():
        rest = tuple(atom for atom in monomial if atom != name)
        if name in _monomial_names(rest) or len(rest) < len(monomial) - 1:
            return None
        if len(rest) < len(monomial):
            linear.append((rest, factor))
    return _collect(linear)


def strides_over(index: Index, variables: frozenset[str]) -> list[Index]:
    """The amounts, free of `variables`, that `index` is a sum of whole multiples of."""
    groups: dict[Monomial, list[tuple[Monomial, int]]] = {}
    for monomial, factor in terms(index).items():
        moving = tuple(atom for atom in monomial if _monomial_names((atom,)) & variables)
        fixed = tuple(atom for atom in monomial if atom not in moving)
        groups.setdefault(moving, []).append((fixed, factor))
    return [_collect(group) for group in groups.values()]


def span(index: Index, extents: Mapping[str, Index]) -> tuple[Index, Index] | None:
    """The least and greatest `index` as each variable runs from 0 up to its extent, if known."""
    low = high = substitute(index, dict.fromkeys(extents, 0))
    for name in sorted(names(index) & extents.keys()):
        step = coefficient(index, name)
        if step is None or names(step) & extents.keys():
            return None
        if is_nonnegative(step):
            high += step * (extents[name] - 1)
        elif is_nonnegative(-step):
            low += step * (extents[name] - 1)
        else:
            return None
    return low, high


def product(shape: Iterable[Index]) -> Index:
    result: Index = math.prod(shape)
    return result
