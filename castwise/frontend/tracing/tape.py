"""The host's arithmetic on scalar arguments, recorded once and repeated for each call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from castwise.frontend.python.equality import same_value


class Slot(int):
    """A position among the call's leaves, or after them among the results of the tape's steps."""


class _Computation(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[Any, ...]
    gives: type


class Tape:
    def __init__(self) -> None:
        self.steps: list[_Computation] = []
        self.guards: dict[Slot, Any] = {}
        """The values that the traced code has looked at. The trace holds only while they stay."""

    def record(self, values: list[Any], function: Callable[..., Any], *operands: Any) -> Slot:
        values.append(function(*[values[o] if type(o) is Slot else o for o in operands]))
        self.steps.append(_Computation(function, operands, type(values[-1])))
        return Slot(len(values) - 1)

    def replay(self, leaves: Sequence[Any]) -> list[Any] | None:
        """The value in every slot, or None if these leaves need another trace."""
        values = list(leaves)
        for function, operands, gives in self.steps:
            try:
                value = function(*[values[o] if type(o) is Slot else o for o in operands])
            except (ArithmeticError, ValueError, TypeError):
                return None  # tracing again will raise it at the user's line, or avoid it
            if type(value) is not gives:
                return None
            values.append(value)
        for slot, expected in self.guards.items():
            if not same_value(values[slot], expected):
                return None
        return values
