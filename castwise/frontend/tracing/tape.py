"""What the host reads and computes for a call, and what it must find for a trace to serve it."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any, NamedTuple

from castwise.errors import Place
from castwise.frontend.python.equality import Content, content_of, same_value, shown
from castwise.runtime.code import Code


class Slot(int):
    """A position among the call's leaves, or after them among the results of the tape's steps."""


class _Step(NamedTuple):
    function: Callable[..., Any] | None
    """None gives the operand itself."""
    operands: tuple[Any, ...]
    gives: type


class _Guard(NamedTuple):
    test: str
    """An expression, with a field for each operand."""
    operands: tuple[Any, ...]
    outside: bool
    change: Callable[..., str] | None
    """Says what has happened if it fails, given the values of the operands that are slots."""


class Failure(NamedTuple):
    """Why a replay fails."""

    slots: Sequence[Slot]
    change: str
    """What has happened to their values, such as `changed from 1 to 2`."""


def _value_change(old: Any, new: Any) -> str:
    return f"changed from {shown(old)} to {shown(new)}"


def _object_change(_: Any, *others: Any) -> str:
    return "are no longer one object" if others else "is another object"


def _raises(kind: type[Exception], function: Callable[..., Any], *operands: Any) -> bool:
    try:
        function(*operands)
    except Exception as error:
        return type(error) is kind
    return False


def _passes(guard: _Guard, operands: Sequence[Any]) -> bool:
    code = Code("")
    code.add(f"return {guard.test.format(*map(code.name, operands))}")
    return bool(code.function()())


def _identity(operand: Any) -> Any:
    if type(operand) in (Slot, int, bool, str):
        return type(operand), operand
    return repr(operand) if type(operand) in (float, complex) else id(operand)


class Tape:
    """Its steps change nothing, so a replay that fails has done no harm."""

    def __init__(self, leaves: int) -> None:
        self._leaves = leaves
        self._of_arguments: set[int] = set()
        self._lines: list[_Step | _Guard] = []
        self._known: dict[Hashable, Slot] = {}
        self._contents: list[Content] = []
        self._steps: dict[int, _Step] = {}
        self.outdated = False
        """A replay has failed because something besides the arguments had changed."""
        self.paths: dict[Slot, tuple[Hashable, ...]] = {}
        """The names and keys by which the code came to a value from outside."""
        self.needed_at: dict[Slot, Place] = {}
        """Where the code looked at a value that could otherwise have been left to run time."""
        self.unchecked: tuple[Place, str] | None = None
        """The first line that depends on what no guard can check, and what it does."""

    def record(self, values: list[Any], function: Callable[..., Any], *operands: Any) -> Slot:
        """The same step gets the same slot. One that raises must raise in later calls too."""
        key = (id(function), *map(_identity, operands))
        if key not in self._known:
            try:
                value = function(*[values[o] if type(o) is Slot else o for o in operands])
            except Exception as error:
                self.require(_raises, type(error), function, *operands)
                raise
            self._known[key] = self._add(values, value, _Step(function, operands, type(value)))
            if any(type(each) is Slot and each in self._of_arguments for each in operands):
                self._of_arguments.add(self._known[key])
        return self._known[key]

    def hold(self, values: list[Any], value: Any) -> Slot:
        """A slot that has this very object in every call."""
        if id(value) not in self._known:
            self._known[id(value)] = self._add(values, value, _Step(None, (value,), type(value)))
        return self._known[id(value)]

    def _add(self, values: list[Any], value: Any, step: _Step) -> Slot:
        values.append(value)
        self._lines.append(step)
        self._steps[len(values) - 1] = step
        return Slot(len(values) - 1)

    def origin(self, slot: Slot) -> tuple[Callable[..., Any] | None, tuple[Any, ...]]:
        """The function that gives `slot` its value, and the operands. A leaf has none."""
        return self._steps[slot][:2] if slot in self._steps else (None, ())

    def check(
        self,
        test: str,
        *operands: Any,
        outside: bool = False,
        change: Callable[..., str] | None = None,
    ) -> None:
        """`test` is a Python expression, with a field for each operand."""
        if (key := (test, *map(_identity, operands))) not in self._known:
            self._known[key] = Slot()
            self._lines.append(_Guard(test, operands, outside, change))

    def require(
        self,
        test: Callable[..., Any],
        *operands: Any,
        outside: bool = False,
        change: Callable[..., str] | None = None,
    ) -> None:
        fields = ", ".join(["{}"] * len(operands))
        self.check(f"{{}}({fields})", test, *operands, outside=outside, change=change)

    def expect(self, slot: Slot, value: Any, *, outside: bool = False) -> None:
        test, change = "({0} is {1} or {2}({0}, {1}))", functools.partial(_value_change, value)
        self.check(test, slot, value, same_value, outside=outside, change=change)

    def expect_object(self, slot: Slot, value: Any) -> None:
        """`value` may be a slot too. It is not kept alive, if that can be avoided."""
        weak = type(value).__weakrefoffset__ and type(value) is not Slot
        test, known = ("{} is {}()", weakref.ref(value)) if weak else ("{} is {}", value)
        self.check(test, slot, known, change=_object_change)

    def expect_content(self, slot: Slot, array: Any) -> Content:
        self._contents.append(content := content_of(array))
        self.require(Content.matches, content, slot, outside=True, change=content.change)
        return content

    def is_obsolete(self) -> bool:
        """Whether an array that it has a copy of is gone or has changed."""
        return not all(map(Content.is_current, self._contents))

    def is_orphaned(self) -> bool:
        return any(each.array() is None for each in self._contents)

    def reads(self, slots: Container[int]) -> bool:
        """Whether a step or a guard takes one of these."""
        operands = (operand for line in self._lines for operand in line.operands)
        return any(type(operand) is Slot and operand in slots for operand in operands)

    def mark_argument(self, slot: Slot) -> None:
        """`slot` is an array or a number that the caller passes."""
        self._of_arguments.add(slot)

    def follows_from_arguments(self, slot: Slot) -> bool:
        """Whether it is an argument, or a number computed from one: not read from an object."""
        return slot in self._of_arguments

    def _note_outdated(self) -> None:
        self.outdated = True

    def replaying(self, miss: Any) -> Code:
        """The start of a function of the leaves, which leaves slot `k` in the variable `vk`.

        It returns `miss` if these leaves need another trace.
        """
        code, count = Code("leaves"), self._leaves
        fail, note = f"return {code.name(miss)}", code.name(self._note_outdated)
        code.add(f"[{', '.join(f'v{k}' for k in range(count))}] = leaves", "try:", " pass")
        for line in self._lines:
            names = [f"v{o:d}" if type(o) is Slot else code.name(o) for o in line.operands]
            if isinstance(line, _Guard):
                code.add(
                    f" if not {line.test.format(*names)}: {f'{note}(); ' * line.outside}{fail}"
                )
                continue
            if line.function is None:
                code.add(f" v{count} = {names[0]}")
            else:
                code.add(f" v{count} = {code.name(line.function)}({', '.join(names)})")
                code.add(f" if type(v{count}) is not {code.name(line.gives)}: {fail}")
            count += 1
        code.add(f"except Exception: {fail}")  # tracing again raises it at the user's line
        self._known.clear()
        return code

    def failure(self, leaves: Sequence[Any]) -> Failure | None:
        """A slow replay, which tells where it fails."""
        values = list(leaves)
        for line in self._lines:
            slots = [each for each in line.operands if type(each) is Slot]
            given = [values[each] if type(each) is Slot else each for each in line.operands]
            try:
                if isinstance(line, _Step):
                    values.append(line.function(*given) if line.function else given[0])
                    if (kind := type(values[-1])) is not line.gives:
                        change = f"changed its type from {line.gives.__name__} to {kind.__name__}"
                        return Failure([Slot(len(values) - 1)], change)
                elif not _passes(line, given):
                    found = [values[slot] for slot in slots]
                    plain = "have changed, or now share memory" if slots[1:] else "has changed"
                    return Failure(slots, line.change(*found) if line.change else plain)
            except Exception as error:
                return Failure(slots, f"now causes a {type(error).__name__}")
        return None

    @functools.cached_property
    def replay(self) -> Callable[[Sequence[Any]], list[Any] | None]:
        """Gives the value in every slot, or None if these leaves need another trace."""
        code, steps = self.replaying(None), sum(type(line) is _Step for line in self._lines)
        code.add(f"return [{', '.join(f'v{k}' for k in range(self._leaves + steps))}]")
        return code.function()
