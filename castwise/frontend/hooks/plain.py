"""The hooks as plain Python, for rewritten code that runs while nothing is traced."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Callable
from types import CellType, FrameType, FunctionType
from typing import Any

from castwise.frontend.flow.plain import DECIDED, Consumer, PlainLoop
from castwise.frontend.flow.variables import GARBAGE
from castwise.frontend.state.records import MISSING


class Places:
    """What the rewritten code subscripts: the variables, attributes or items of one owner."""

    __slots__ = ("get", "owner", "set")

    def __init__(self, get: Callable[..., Any], set: Callable[..., None], owner: Any) -> None:
        """`set` deletes when it is given `MISSING`."""
        self.get, self.set, self.owner = get, set, owner

    def __getitem__(self, key: Any) -> Any:
        return self.get(self.owner, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.set(self.owner, key, value)

    def __delitem__(self, key: Any) -> None:
        self.set(self.owner, key, MISSING)


def builtin(frame: FrameType, name: str) -> Any:
    if name not in frame.f_builtins:
        raise NameError(f"name {name!r} is not defined", name=name)
    return frame.f_builtins[name]


def _get_global(frame: FrameType, name: str) -> Any:
    return frame.f_globals[name] if name in frame.f_globals else builtin(frame, name)


def unbound(name: str) -> NameError:
    return NameError(f"the free variable {name!r} has no value here", name=name)


def get_cell(cell: CellType, name: str) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        raise unbound(name) from None


def _set_attribute(owner: Any, name: str, value: Any) -> None:
    delattr(owner, name) if value is MISSING else setattr(owner, name, value)


def _set_item(owner: Any, key: Any, value: Any) -> None:
    operator.delitem(owner, key) if value is MISSING else operator.setitem(owner, key, value)


def set_cell(cell: CellType, name: str, value: Any) -> None:
    _set_attribute(cell, "cell_contents", value)


def cell_of(function: FunctionType, position: int = 0) -> CellType:
    assert function.__closure__ is not None
    return function.__closure__[position]


@functools.cache
def function_of(name: str) -> Any:
    """The operator whose special method is `__name__`."""
    return getattr(operator, f"__{name}__")


def imported_module(frame: FrameType, name: str, level: int, item: str) -> Any:
    return __import__(name, frame.f_globals, None, (item,), level)


def _each(items: Any, body: Callable[[Any], Any]) -> None:
    for item in items:
        body(item)


class PlainHooks:
    """It also lists the hooks that there are. `hooking` and `control` say where each is called."""

    def value(self, value: Any, *_: Any) -> Any:
        return value

    kept = passed = callee = updating = operand = tested = shown = truth = iterable = value
    unpacked = each_unpacked = subject = manager = made = displayed = value

    def unfollowed(self) -> None:
        pass

    def watching(self, *caught: Any) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    # Loops, branches and tests

    bound = sequence = raising = mentioned = value

    def formatted(self, text: str, values: Any) -> Any:
        return text % values

    def garbage(self) -> Any:
        return GARBAGE

    def condition(self, value: Any) -> Any:
        return bool(value)

    def negated(self, value: Any) -> Any:
        return not value

    def branch(self, site: Any, condition: Any) -> Any:
        return DECIDED[condition]

    def loop(self, site: Any, go: str | None, *items: Any) -> Any:
        return PlainLoop(*items)

    def chosen(self, condition: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        return first() if condition else second()

    def both(self, value: Any, *rest: Callable[[], Any]) -> Any:
        return (value and self.both(rest[0](), *rest[1:])) if rest else value

    def either(self, value: Any, *rest: Callable[[], Any]) -> Any:
        return (value or self.either(rest[0](), *rest[1:])) if rest else value

    def compared(self, names: tuple[str, ...], left: Any, right: Any, *rest: Any) -> Any:
        """`left < right < rest[0]()`, and so on."""
        later = [lambda: self.compared(names[1:], right, rest[0](), *rest[1:])] if rest else []
        return self.both(self.binary(names[0], left, right), *later)

    def listed(self, produce: Callable[..., Any]) -> Any:
        items: list[Any] = []
        produce(Consumer(_each, items.append))
        return items

    def consumed(self, function: Any, _: Any, lazy: Any, /, *args: Any, **named: Any) -> Any:
        return function(lazy(), *args, **named)

    # Places

    def module(self) -> Places:
        def put(frame: FrameType, name: str, value: Any) -> None:
            _set_item(frame.f_globals, name, value)

        return Places(_get_global, put, sys._getframe(1))

    def closure(self, thunk: FunctionType) -> Places:
        return Places(get_cell, set_cell, cell_of(thunk))

    def attributes(self, owner: Any) -> Places:
        return Places(getattr, _set_attribute, owner)

    def items(self, owner: Any) -> Any:
        return owner

    def assigned(self, places: Places, name: str, value: Any) -> Any:
        places[name] = value
        return value

    def imported(self, name: str, level: int, item: str) -> Any:
        return getattr(imported_module(sys._getframe(1), name, level, item), item)

    def binary(self, name: str, *operands: Any) -> Any:
        return function_of(name)(*operands)

    unary = binary

    def in_place(self, name: str, left: Any, right: Any) -> Any:
        return self.binary("i" + name, left, right)

    def identical(self, left: Any, right: Any) -> bool:
        return left is right

    def contains(self, item: Any, container: Any) -> bool:
        return item in container
