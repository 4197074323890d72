"""Finds what a loop's step or a branch's side has done to older Python objects, and undoes it."""

from __future__ import annotations

import collections
import dataclasses
import functools
import operator
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from castwise.errors import TraceError
from castwise.frontend.flow.variables import Lost, Unsure
from castwise.frontend.python import classes, containers
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state.choices import Choice
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import ENTRY, MEMBER, MISSING, Access, Variable, name_of
from castwise.frontend.state.runs import GrownList

_CELL_CONTENT = vars(CellType)["cell_contents"]
_ITEM = Access(lambda items, k, _: items[k], operator.setitem, operator.delitem)
_ATOMS = frozenset((int, float, complex, bool, str, type(None), np.ndarray, Lost))


class Resized(TraceError):
    """Only a loop that is an op can give a list a length that the data decides."""


@dataclass(frozen=True)
class Spot:
    """An attribute, an item, a global or a closure's variable."""

    identity: Hashable
    label: str = dataclasses.field(compare=False)
    get: Callable[[], Any] = dataclasses.field(compare=False)
    set: Callable[[Any], None] = dataclasses.field(compare=False)
    in_closure: bool = False
    """It is read as a local variable is, so it can be left without a value."""


def _put(access: Access, owner: Any, key: Any, value: Any) -> None:
    if value is not MISSING:
        access.set(owner, key, value)
    elif access.get(owner, key, MISSING) is not MISSING:
        access.delete(owner, key)


def _spot(access: Access, owner: Any, key: Any) -> Spot:
    in_closure = key is _CELL_CONTENT
    label = "a closure's variable" if in_closure else repr(getattr(key, "__name__", key))
    get = functools.partial(access.get, owner, key, MISSING)
    put = functools.partial(_put, access, owner, key)
    return Spot((id(owner), key), f"item {key}" if access is _ITEM else label, get, put, in_closure)


class Heap:
    """A snapshot of all that `roots` and the trace's outside state lead to."""

    def __init__(
        self, outside: Outside, roots: Iterable[Any], is_outside: Callable[[CellType], Any]
    ) -> None:
        self._outside, self._is_outside, self.frozen = outside, is_outside, outside.frozen
        self._contents: dict[int, tuple[Any, list[Any]]] = {}
        self._members: list[tuple[Any, Any, Any]] = []
        self._seen: dict[int, Any] = {}
        self.holders = collections.Counter[int]()
        """By an object's id, how many references to it were met."""
        self.opaque: set[int] = set()
        """The ids of the objects whose state cannot be saved, such as iterators."""
        self._variables = {v: (v.value, v.deleted) for v in outside.writes}
        records = dict.fromkeys(outside.reached.values())
        self._tails = {found: list(found.tail) for found in records if found.tail}
        self.add(*roots, *(value for value, _ in self._variables.values()), *self._tails.values())
        self.add(*(found.shadow for found in records if found.shadow is not None))

    def has(self, value: Any) -> bool:
        return id(value) in self._seen or id(value) in self._outside.reached

    def add(self, *roots: Any) -> None:
        pending = list(roots)
        while pending:
            value = pending.pop()
            value = value.value if type(value) is Choice else value
            value = value.items if type(value) is GrownList else value
            if type(value) is np.ndarray and value.dtype == object and id(value) not in self._seen:
                self._seen[id(value)] = value
                pending += list(value.flat)
            if type(value) in _ATOMS or is_stand_in(value):
                continue
            self.holders[id(value)] += 1
            found = self._outside.reached.get(id(value))
            if id(value) not in self._seen and (found is None or found.shadow is value):
                self._seen[id(value)] = value
                pending += self._saved(value)

    def _saved(self, value: Any) -> Iterable[Any]:
        """Saves its state, and gives what it holds."""
        kind = type(value)
        if kind in classes.CONTAINERS:
            self._contents[id(value)] = value, (items := containers.content(value))
            return () if _ATOMS.issuperset(map(type, items)) else items
        if classes.is_tuple(kind):
            return value  # type: ignore[no-any-return]
        if kind is Unsure:
            return [value.value]
        if kind is MethodType:
            return value.__func__, value.__self__
        if kind is functools.partial:
            return value.func, value.args, value.keywords
        if kind is FunctionType:
            cells = [each for each in value.__closure__ or () if not self._is_outside(each)]
            return *cells, value.__defaults__, value.__kwdefaults__, vars(value)
        if kind is CellType:
            return self._saved_members(value, [_CELL_CONTENT])
        if not (classes.is_transparent(kind) or classes.is_plain(value) or classes.is_fixed(value)):
            self.opaque.add(id(value))
        if classes.has_attributes(kind):
            own = [object.__getattribute__(value, "__dict__")] if kind.__dictoffset__ else []
            return *own, *self._saved_members(value, classes.slots_of(kind))
        if issubclass(kind, BaseException):
            return [vars(value)]
        if classes.is_own(kind):  # a compiled function, or a gradient
            return [getattr(value, "function", None)]
        return [getattr(value, "__self__", None)] if callable(value) else ()

    def _saved_members(self, owner: Any, members: Iterable[Any]) -> list[Any]:
        saved = [(owner, member, MEMBER.get(owner, member, MISSING)) for member in members]
        self._members += saved
        return [value for _, _, value in saved if value is not MISSING]

    def _same(self, old: Any, new: Any) -> bool:
        """A container from outside is replaced by its shadow when the code looks into it."""
        found = self._outside.reached.get(id(old))
        return old is new or (found is not None and found.shadow is new)

    def undo(self) -> tuple[dict[Spot, Any], TraceError | None]:
        """Gives the new value of each spot that has one, and why that is not all, if it is not."""
        changes: dict[Spot, Any] = {}
        resized = self._undo_outside(changes)
        for container, old in self._contents.values():
            if not containers.same_items(new := containers.content(container), old):
                if not self._note_items(container, old, new, changes):
                    resized = type(container).__name__
                if len(old) != len(new) or not all(map(self._same, old, new)):
                    containers.fill(container, *old)
        for owner, member, old in self._members:
            if (new := MEMBER.get(owner, member, MISSING)) is not old:
                changes[_spot(MEMBER, owner, member)] = new
                _put(MEMBER, owner, member, old)
        return changes, Resized(f"it changes what a {resized} holds") if resized else None

    def _note_items(
        self, container: Any, old: list[Any], new: list[Any], changes: dict[Spot, Any]
    ) -> bool:
        if isinstance(container, dict):
            before = dict(zip(old[: len(old) // 2], old[len(old) // 2 :]))
            for key, value in container.items():
                if not self._same(before.get(key, MISSING), value):
                    changes[_spot(ENTRY, container, key)] = value
            return containers.same_items(list(container)[: len(before)], list(before))
        if len(old) != len(new) or isinstance(container, set):
            return False
        for k, (first, second) in enumerate(zip(old, new)):
            if not self._same(first, second):
                changes[_spot(_ITEM, container, k)] = second
        return True

    def _undo_outside(self, changes: dict[Spot, Any]) -> str:
        outside, resized = self._outside, ""
        for variable in outside.writes:
            saved = self._variables.get(variable)
            if saved is None or variable.value is not saved[0]:
                changes[self._outside_spot(variable)] = variable.value
            if saved is None:
                del outside.variables[variable.owner, variable.key]  # it will be read again
            else:
                variable.value, variable.deleted = saved
        outside.writes = dict.fromkeys(self._variables)
        for found in outside.reached.values():
            if len(found.tail) != len(saved_tail := self._tails.get(found, ())):
                found.tail, resized = list(saved_tail), "list"
        return resized

    def _outside_spot(self, variable: Variable) -> Spot:
        where = variable.access, variable.owner, variable.key, variable.label
        get = functools.partial(self._outside.read, *where)
        put = functools.partial(self._outside.write, *where)
        label = name_of((*variable.owner.path, variable.label))
        return Spot((variable.owner, variable.key), repr(label), get, put)
