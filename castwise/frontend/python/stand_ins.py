"""What the user's code holds in place of its real values, while it is traced."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from castwise.frontend.python import frames


class StandIn:
    """The base of traced arrays and numbers."""

    __slots__ = ()

    @property
    def known(self) -> bool:
        """Whether it depends on no array argument, so that `forced` can give its value."""
        return True

    def forced(self) -> Any:
        """The real value, on which the trace is then specialised. It raises unless `known`."""
        raise NotImplementedError

    @property
    def imitated(self) -> type:
        """The type that the value has in plain Python."""
        return type(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `isinstance`, `match` and `singledispatch` ask this. NumPy and castwise get the truth.
        return self.imitated if frames.asked_by_user(sys._getframe().f_back) else type(self)


def is_stand_in(value: Any) -> bool:
    # Not `isinstance`, which would run a `__class__` property of the user's.
    return issubclass(type(value), StandIn)


def lasting(value: Any) -> Any:
    """What an exception carries out of the trace in place of a stand-in."""
    if not is_stand_in(value):
        return value
    if value.known:
        return value.forced()
    return repr(value) if hasattr(type(value), "dims") else f"<traced {value.imitated.__name__}>"


class Swap(NamedTuple):
    """A variable of the user's, and what it holds while code without source is traced."""

    variables: Any
    name: Hashable
    original: Any
    substitute: Any

    def replace(self, old: Any, new: Any) -> None:
        if self.variables.get(self.name, None) is old:
            self.variables[self.name] = new


_swaps: dict[int, Swap] = {}
"""Those in force, by the id of the substitute. Whoever changes them must hold a lock."""


def swap_in(swaps: Iterable[Swap]) -> None:
    for swap in swaps:
        _swaps[id(swap.substitute)] = swap
        swap.replace(swap.original, swap.substitute)


def restore_originals() -> None:
    for swap in _swaps.values():
        swap.replace(swap.substitute, swap.original)
    _swaps.clear()


def original_of(value: Any) -> Any:
    """What a variable that holds `value` would hold if no thread were tracing."""
    swap = _swaps.get(id(value))
    return value if swap is None else swap.original
