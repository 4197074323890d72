"""The records that a trace keeps of outside objects and of their variables."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from castwise.errors import Place
from castwise.frontend.python import containers
from castwise.frontend.tracing.tape import Slot

MISSING: Any = type("Missing", (), {"__slots__": ()})()
"""The value of a variable that does not exist."""

Path: TypeAlias = tuple[Hashable, ...]
"""The names and keys that lead to a value, which are the same in every trace."""


@dataclass
class Experience:
    """What earlier traces of a function have shown."""

    numbers: dict[Path, Any] = field(default_factory=dict)
    state: set[Path] = field(default_factory=set)
    """The numbers that have changed, and the arrays that were written to."""
    shares_memory: bool = False
    """It writes to views of one array, so the whole of that array is passed."""
    changes: bool = False
    """Outside values differ between calls, so numbers computed from them are passed at run time."""
    rows: dict[Place, int] = field(default_factory=dict)
    """By a loop's line, how many items to make room for in a list that it appends to."""
    obstacles: dict[int, str] = field(default_factory=dict)
    """By the hash of a call's signature, why its random generators cannot be followed."""


class Access(NamedTuple):
    """How to work on one kind of variable, given its owner and its key."""

    get: Callable[..., Any]
    """It also takes what to give if there is none."""
    set: Callable[..., Any]
    delete: Callable[..., Any]


def _through(owner: Any, descriptor: Any, default: Any) -> Any:
    try:
        return descriptor.__get__(owner)
    except (AttributeError, ValueError):  # the second for an empty cell
        return default


ENTRY = Access(dict.get, dict.__setitem__, dict.__delitem__)
"""Of a dict, and so also a global or an instance's attribute."""
CLASS = Access(lambda c, name, no: vars(c).get(name, no), type.__setattr__, type.__delattr__)
MEMBER = Access(_through, lambda o, d, value: d.__set__(o, value), lambda o, d: d.__delete__(o))
"""One of `__slots__`, or the content of a closure's cell. Its key is the descriptor."""
ITEM = Access(lambda o, key, no: o[key] if key in o else no, operator.setitem, operator.delitem)  # noqa: SIM401
"""Of a mapping that is no dict."""
ATTRIBUTE = Access(getattr, setattr, delattr)
"""Of an object that keeps it in some way of its own."""


@dataclass(eq=False)
class Reached:
    real: Any
    slot: Slot
    path: Path
    given: Any
    """What the traced code holds for it."""
    is_state: bool = False
    """The numbers and arrays in it are expected to change."""
    holds_inputs: bool = False
    """It is an argument, or in one, and its arrays are what the call computes on."""
    foreign: bool = False
    """What it holds and what it does cannot be seen."""
    shadow: Any = None
    before: list[Any] = field(default_factory=list)
    """What the shadow held at first."""
    lazy: bool = False
    """Its shadow may hold containers that are still closed, such as a log in a dict argument."""
    reads: int = 0
    tail: list[Any] = field(default_factory=list)
    """What was appended while it had no shadow."""

    @property
    def changed(self) -> bool:
        now = self.before if self.shadow is None else containers.content(self.shadow)
        return not containers.same_items(now, self.before)


@dataclass(eq=False)
class Variable:
    access: Access
    owner: Reached
    key: Any
    label: Hashable
    value: Any = MISSING
    written: bool = False
    deleted: bool = False
    """At some point, which changes its place in a dict's order."""


def name_of(path: Path) -> str:
    return ".".join(str(label) for label in path if type(label) in (str, int)) or "an outside array"
