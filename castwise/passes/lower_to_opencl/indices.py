"""Index expressions in a kernel's own variables.

The host works out whatever depends on sizes alone. A division or other call that is left gets a
variable, in the outermost loop where it is known.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from castwise.dialects import ocl
from castwise.ir import extents
from castwise.ir.extents import Atom, Expr, Index
from castwise.ir.sizes import Condition
from castwise.rewriting.builder import Builder, Scope

_SIZE = "size:"
"""Marks the function's sizes, whose names could be those of a kernel's variables."""


def marked(names: Iterable[str]) -> dict[str, Index]:
    return {name: extents.symbol(_SIZE + name) for name in names}


class Variables:
    def __init__(
        self, builder: Builder, sizes: Iterable[str], room: int, moving: Iterable[str]
    ) -> None:
        """At most `room` derived sizes become parameters; the kernel computes any others."""
        self.builder = builder
        self.room = room
        self.parameters: list[Index] = []
        """The value of n0, n1, ..., in the function's sizes."""
        self._root = builder.scope
        self._unmarked = {_SIZE + name: extents.symbol(name) for name in sizes}
        self._moving = {_SIZE + name for name in moving}
        self._numbers = itertools.count()
        self._scopes: dict[str, tuple[int, Scope]] = {}
        self._known: dict[Atom, Index] = {}

    def fresh(self) -> str:
        return f"j{next(self._numbers)}"

    def enter(self, name: str) -> None:
        """Notes that the current scope defines `name`."""
        depth, scope = 0, self.builder.scope
        while scope.parent is not None:
            depth, scope = depth + 1, scope.parent
        self._scopes[name] = depth, self.builder.scope

    def spell(self, index: Index) -> Index:
        if isinstance(index, int):
            return index
        total: Index = 0
        for monomial, factor in index.terms.items():
            total += extents.product([factor, *map(self._atom, monomial)])
        return total

    def spell_all(self, conditions: Sequence[Condition]) -> tuple[Condition, ...]:
        return tuple(Condition(self.spell(a), rule, self.spell(b)) for a, rule, b in conditions)

    def let(self, index: Index) -> Index:
        """A variable for an expression that is already spelled."""
        if isinstance(index, int) or extents.is_name(index):
            return index
        known = (self._scopes.get(name, (0, self._root)) for name in sorted(index.names))
        name = f"i{next(self._numbers)}"
        with self.builder.inside(max(known, key=lambda pair: pair[0])[1]):
            self.builder.emit(ocl.LetOp, (), (), bindings=((name, index),))
            self.enter(name)
        return extents.symbol(name)

    def _atom(self, atom: Atom) -> Index:
        if atom not in self._known:
            alone = Expr({(atom,): 1})
            if alone.names <= self._unmarked.keys() and (isinstance(atom, str) or self.room > 0):
                self.room -= not isinstance(atom, str)
                self._known[atom] = extents.symbol(f"n{len(self.parameters)}")
                self.parameters.append(extents.substitute(alone, self._unmarked))
            elif isinstance(atom, str):
                self._known[atom] = alone
            else:
                right = atom.right
                if atom.function == "floordiv" and extents.names(right) & self._moving:
                    right = extents.maximum(right, 1)  # it may be 0 around a loop that is empty
                sides = self.spell(atom.left), self.spell(right)
                self._known[atom] = self.let(extents.call(atom.function, *sides))
        return self._known[atom]
