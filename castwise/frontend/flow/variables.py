"""A frame's variables as a loop or a branch sees them, and what they hold in place of a value."""

from __future__ import annotations

from types import FrameType
from typing import Any, NamedTuple

from castwise.errors import Place, TraceError
from castwise.frontend.state.records import MISSING
from castwise.frontend.tracing import context


class Site(NamedTuple):
    """One loop or branch in a function's source."""

    number: int
    names: tuple[str, ...] = ()
    """The variables that it assigns."""
    live: tuple[str, ...] = ()
    """Those of them that may be read before they are assigned again."""
    captured: tuple[str, ...] = ()
    """Those of the others that a nested function could read."""
    nests: bool = False
    """It has a loop inside."""


class Lost:
    """A value that no op can give. That matters only if the variable is read."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


GARBAGE = Lost("it has no value on any path that leads here")
"""What nothing reads, so that any other value can take its place."""


class Unsure:
    """The variable has `value` where the traced bool `is_set` is true, and else is unbound."""

    def __init__(self, is_set: Any, value: Any) -> None:
        self.is_set, self.value = is_set, value


def bound(value: Any, name: str) -> Any:
    """What reading a variable gives."""
    kind = type(value)
    if kind is Lost:
        raise TraceError(f"{name!r} cannot be used here: {value.reason}")
    if kind is not Unsure and value is not MISSING:
        return value
    message = f"cannot access local variable {name!r} where it is not associated with a value"
    if value is MISSING:
        raise UnboundLocalError(message)
    unset = value.is_set.negated()
    if unset is not False:
        flag, conditions = tested(unset)
        context.current().fail(flag, conditions, UnboundLocalError, message)
    return value.value


def tested(condition: Any) -> tuple[Any, Any]:
    """The operand and the `when` of an op that tests a bool, which is traced or true."""
    if condition is True:
        return None, ()
    return (None, condition.conditions) if condition.conditions else (condition.node, ())


class Frame:
    """Only the user's code can assign its variables. It asks for `values` if any are `pending`."""

    def __init__(self, frame: FrameType, site: Site, place: Place | None = None) -> None:
        self.frame, self.site = frame, site
        self.place = place or Place(frame.f_code.co_filename, frame.f_lineno)
        self.pending: dict[str, Any] = {}

    def variables(self) -> dict[str, Any]:
        return {**self.frame.f_locals, **self.pending}

    def own(self) -> dict[str, Any]:
        """Those that the statement assigns."""
        variables = self.variables()
        return {name: variables.get(name, MISSING) for name in self.site.names}

    def values(self) -> list[Any]:
        values, self.pending = list(self.own().values()), {}
        return values
