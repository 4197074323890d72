"""What a function without source can reach besides its arguments, judged from its bytecode.

The search starts at the function, and follows globals, closures, containers, and the attributes
whose names its code mentions. It does not enter NumPy or the standard library.
"""

from __future__ import annotations

import argparse
import array
import collections
import enum
import functools
import inspect
import operator
import os
import pickle
import random
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from castwise.frontend.python import bytecode, frames
from castwise.frontend.python.equality import Content, content_of, same_value, shown
from castwise.frontend.python.stand_ins import is_stand_in, original_of
from castwise.runtime.device_array import DeviceArray

Variable: TypeAlias = tuple[Any, Hashable, Any]
"""A mapping such as a module's globals, a key of it, and the value that was found there."""

_MISSING: Any = object()
_NUMBERS = (int, float, complex, np.generic)
_PLAIN = (*_NUMBERS, str, bytes, type(None), range, np.dtype, np.ufunc, enum.Enum)
_MAPPINGS = (dict, MappingProxyType, collections.ChainMap, collections.UserDict, type(os.environ))
_CONTAINERS = (*_MAPPINGS, list, set, collections.deque, collections.UserList)
_BUFFERS = (bytearray, memoryview, array.array)
_RANDOM = (np.random.Generator, np.random.RandomState, random.Random)
_RANDOM_SOURCES = (random, np.random, np.random.default_rng)
"""Looked up once: while code without source runs, a look-up of `np.random` counts as a draw."""
_NAMESPACES = (SimpleNamespace, argparse.Namespace)
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_REFLECTION = frozenset(("vars", "__dict__", "asdict", "astuple", "globals"))


class _Attributes:
    """An object's attributes as a mapping, for those that are not kept in a dict."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __getitem__(self, name: str) -> Any:
        return getattr(self.owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self.owner, name, value)

    def get(self, name: str, default: Any) -> Any:
        try:
            return self[name]
        except (AttributeError, ValueError):  # the second for an empty cell
            return default


def _items(container: Any) -> list[Any]:
    if isinstance(container, _MAPPINGS):
        return [*container, *container.values()]
    return list(np.asarray(container).flat if hasattr(container, "__array__") else container)


def _same(old: Any, new: Any) -> bool:
    new = original_of(new)
    return old is new or (isinstance(old, (*_NUMBERS, str)) and same_value(old, new))


class Captures:
    def __init__(self, roots: Iterable[Any]) -> None:
        self._variables: list[Variable] = []
        self._mentions: list[tuple[CodeType, str, Variable]] = []
        """The globals and closure cells of the user's functions, with the name that each uses."""
        self._containers: list[tuple[Any, list[Any]]] = []
        self._contents: list[tuple[Any, Content]] = []
        self._versions: list[tuple[DeviceArray, object]] = []
        self._streams: list[Any] = []
        self._names: set[str] = {"__call__", "__getitem__", "__wrapped__"}
        self._classes: set[type] = set()
        self._owners: list[tuple[Any, set[str]]] = []
        self._search(list(roots))

    def unchanged(self) -> bool:
        for variables, name, value in self._variables:
            now = variables.get(name, _MISSING)
            if now is not value and not _same(value, now):
                return False
        for container, items in self._containers:
            now = _items(container)
            if len(now) != len(items) or not (
                all(map(operator.is_, items, now)) or all(map(_same, items, now))
            ):
                return False
        for holder, version in self._versions:
            if holder._version() is not version:
                return False
        return all(content.matches(np.asarray(holder)) for holder, content in self._contents)

    def change(self) -> str:
        """What has happened, unless it is `unchanged`."""
        for variables, name, value in self._variables:
            if not _same(value, now := variables.get(name, _MISSING)):
                return f"has changed: {name!r} was {shown(value)}, and is {shown(now)}"
        return "has changed: an array or a container that code without source can reach"

    def array_holders(self) -> list[Any]:
        return [holder for holder, _ in (*self._contents, *self._versions)]

    def stream_states(self) -> list[Any]:
        """Equal at two times only if no random number and no item was drawn in between."""
        return [_state_of(stream) for stream in self._streams]

    def accept_growth(self) -> None:
        """A log or a memo that the function filled while it was traced is no reason to retrace."""
        for container, items in self._containers:
            if len(now := _items(container)) > len(items):
                items[:] = now

    def called(self, is_wanted: Callable[[Any], bool]) -> list[Variable]:
        """The globals and closure cells that the code calls, of those whose value is wanted."""
        return [
            variable
            for code, name, variable in self._mentions
            if is_wanted(variable[2]) and bytecode.is_called(code, name)
        ]

    def named(self, is_wanted: Callable[[Any], bool]) -> list[Variable]:
        """Like `called`, whatever the code does with them."""
        return [variable for _, _, variable in self._mentions if is_wanted(variable[2])]

    def arrays(self) -> list[Variable]:
        """The variables that hold a plain NumPy array, and can be assigned."""
        return [
            (variables, name, value)
            for variables, name, value in self._variables
            if type(value) is np.ndarray and hasattr(variables, "__setitem__")
        ]

    def _search(self, pending: list[Any]) -> None:
        seen: dict[int, Any] = {}
        while pending:
            while pending:
                value = pending.pop()
                if isinstance(value, str):
                    self._names.add(value)
                elif not issubclass(type(value), _PLAIN) and id(value) not in seen:
                    seen[id(value)] = value
                    pending += self._visit(value)
            # Code that was found late may name attributes of an object that was found early.
            for owner, done in self._owners:
                pending += self._attributes(owner, done)
        self._owners.clear()

    def _watch(self, variables: Any, name: Hashable) -> Any:
        value = original_of(variables.get(name, _MISSING))
        self._variables.append((variables, name, value))
        return value

    def _visit(self, value: Any) -> list[Any]:
        """Records what can change in `value`, and gives what it leads to."""
        kind = type(value)
        if is_stand_in(value):
            return []
        if _is_a_stream(value):
            self._streams.append(value)
            return []
        if issubclass(kind, DeviceArray):  # too costly to read at each call
            self._versions.append((value, value._version()))
            return []
        if isinstance(value, (tuple, frozenset, *_CONTAINERS)):
            if kind.__module__ != "builtins":
                self._owners.append((value, set()))
            items = list(value) if isinstance(value, tuple | frozenset) else self._contain(value)
            self._enter_class(kind)
            return items
        lazy = hasattr(kind, "__dask_graph__") and value.__dask_graph__() is not None
        if isinstance(value, _BUFFERS) or (hasattr(kind, "__array__") and not lazy):
            return self._visit_array(value)
        if isinstance(value, FunctionType):
            return self._visit_function(value)
        for wrapper, parts in _WRAPPERS:
            if isinstance(value, wrapper):
                return [getattr(value, part) for part in parts]
        if inspect.isbuiltin(value):
            return [value.__self__]
        if isinstance(value, type | ModuleType) and frames.is_library(value):
            return []
        if isinstance(value, type):  # the code may call it
            self._enter_class(value)
            return [vars(base).get(name) for base in value.__mro__ for name in _CONSTRUCTORS]
        self._owners.append((value, set()))
        self._enter_class(kind)
        return []

    def _enter_class(self, kind: type) -> None:
        for base in kind.__mro__:
            if base not in self._classes and not frames.is_library(base):
                self._owners.append((base, set()))
            self._classes.add(base)

    def _contain(self, container: Any) -> list[Any]:
        self._containers.append((container, _items(container)))
        return self._containers[-1][1]

    def _visit_array(self, value: Any) -> list[Any]:
        try:
            if np.asarray(value).dtype.hasobject:
                return self._contain(value)
            self._contents.append((value, content_of(np.asarray(value))))
        except (TypeError, ValueError, RuntimeError):
            pass  # the host cannot read it, so neither can the trace
        return []

    def _visit_function(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        found = [function.__defaults__, function.__kwdefaults__]
        cells = [_Attributes(cell) for cell in function.__closure__ or ()]
        if not frames.is_users_file(code.co_filename):
            return [cell.get("cell_contents", None) for cell in cells]  # a decorator, as cw.grad is
        names, strings = bytecode.mentions(code)
        self._names |= names | strings
        self._owners.append((function, set()))
        places: list[tuple[str, Any, str]]
        places = [(n, cell, "cell_contents") for n, cell in zip(code.co_freevars, cells)]
        reached = names & function.__globals__.keys()
        if names & {"globals", "eval"}:  # it may then read any of them
            reached |= {name for name in function.__globals__ if not name.startswith("__")}
        places += [(n, function.__globals__, n) for n in reached]
        for name, variables, key in places:
            found.append(value := self._watch(variables, key))
            self._mentions.append((code, name, (variables, key, value)))
        imported = (sys.modules.get(name) for name in names if name not in function.__globals__)
        return found + [m for m in imported if m is not None and not frames.is_library(m)]

    def _attributes(self, owner: Any, done: set[str]) -> list[Any]:
        variables, found = getattr(owner, "__dict__", {}), []
        slots = [] if isinstance(owner, type) else _slots(type(owner))
        names, users = {*variables, *slots}, not frames.is_library(type(owner))
        if isinstance(owner, type):
            names = {n for n in names if n in self._names or _is_operator(variables[n], n)}
        elif not (self._names & _REFLECTION and (users or type(owner) in _NAMESPACES)):
            names &= self._names
        if users and not isinstance(owner, type):
            # An attribute of the class can come to be hidden by one of the instance.
            inherited = self._names.intersection(dir(type(owner))) - done
            names |= {name for name in inherited if not name.startswith("__")}
        for name in names - done:
            done.add(name)
            found.append(self._watch(_Attributes(owner) if name in slots else variables, name))
        return found


_WRAPPERS: tuple[tuple[Any, tuple[str, ...]], ...] = (
    (MethodType, ("__func__", "__self__")),
    (functools.partial, ("func", "args", "keywords")),
    (property, ("fget",)),
    (functools.cached_property, ("func",)),
    (staticmethod | classmethod, ("__func__",)),
)


def _is_a_stream(value: Any) -> bool:
    """Whether `value` gives something else each time that it is used."""
    if isinstance(value, Iterator):
        return not hasattr(value, "write")  # a file is taken for a log, which is only written
    return isinstance(value, _RANDOM) or any(value is source for source in _RANDOM_SOURCES)


def _state_of(stream: Any) -> Any:
    if stream is random or type(stream) is random.Random:
        return stream.getstate()
    if isinstance(stream, _RANDOM) and not isinstance(stream, random.Random):
        return pickle.dumps(stream)
    return object()  # its state cannot be read, so it counts as changed


def _is_operator(value: Any, name: str) -> bool:
    """Python calls such a method without its name being in the code."""
    special = name.startswith("__") and name not in (*_CONSTRUCTORS, "__repr__", "__eq__")
    return special and isinstance(value, FunctionType)


def _slots(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    users = not frames.is_library(kind)
    return [name for name, value in members if users and inspect.ismemberdescriptor(value)]
