"""Spells a manifest's formulas in Python. What does not move is worked out once."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from castwise.backends.opencl.manifest import SizeFormula, compute
from castwise.runtime.code import Code


class Formulas:
    def __init__(self, code: Code, sizes: Mapping[str, int]) -> None:
        self._code, self._sizes = code, sizes
        self._variables: dict[str, str] = {}
        self._divisors = itertools.count()

    def define(self, name: str | None) -> str:
        if name is None:
            return "_"
        return self._variables.setdefault(name, f"t{len(self._variables)}")

    def moves(self, formula: SizeFormula) -> bool:
        if isinstance(formula, list):
            return any(map(self.moves, formula[1:]))
        return isinstance(formula, str) and formula not in self._sizes

    def spell(self, formula: SizeFormula) -> str:
        if not self.moves(formula):
            return self._code.name(compute(formula, self._sizes))
        if not isinstance(formula, list):
            return self._variables[str(formula)]
        operator, *parts = formula
        if operator in ("+", "*"):
            fixed = [part for part in parts if not self.moves(part)]
            parts = [*filter(self.moves, parts), *([[operator, *fixed]] if fixed else [])]
        spelt = list(map(self.spell, parts))
        if operator in ("min", "max"):
            return f"{operator}({', '.join(spelt)})"
        if operator == "floordiv":
            divisor = f"d{next(self._divisors)}"
            return f"({spelt[0]} // {divisor} if ({divisor} := {spelt[1]}) else 0)"
        return f"({f' {operator} '.join(spelt)})"
