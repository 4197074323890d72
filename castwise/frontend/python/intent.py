"""What a function's source says that it will write to, before it has run.

A number or an array from outside is a constant of the trace, unless the function changes it: then
it is state, and is passed at run time. That must be decided when it is first read. The source gives
the names to expect. A name that it misses costs one more trace, and never a wrong result.
"""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

from castwise.frontend.python import frames, scopes, sources
from castwise.frontend.python.sources import Definition

GROWING = ("append", "extend")
"""The methods of a list that need not know what it holds."""


class _Summary(NamedTuple):
    written: frozenset[Hashable]
    """Names of variables and attributes, and keys of dicts."""
    grown: frozenset[str]
    read: frozenset[str]
    called: frozenset[str]


def _label(node: ast.AST) -> Hashable:
    """The last name in `self.layers[k]["bias"][1:]`."""
    if isinstance(node, ast.Subscript):
        key = node.slice.value if isinstance(node.slice, ast.Constant) else None
        return key if isinstance(key, str) else _label(node.value)
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _labels(node: ast.AST) -> set[Hashable]:
    """Of the arrays that an expression may give, or give views of."""
    if isinstance(node, ast.Call):  # `zip(self.u, self.v)`, `self.params.values()`
        receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        return {label for each in (*receiver, *node.args) for label in _labels(each)}
    if isinstance(node, ast.Tuple | ast.List):
        return {label for each in node.elts for label in _labels(each)}
    return {_label(node)}


def _bindings(target: ast.AST, value: ast.AST) -> Iterator[tuple[str, set[Hashable]]]:
    items = value.args if isinstance(value, ast.Call) else getattr(value, "elts", ())
    if isinstance(target, ast.Tuple) and len(target.elts) == len(items):
        for pair in zip(target.elts, items):
            yield from _bindings(*pair)
    else:
        yield from ((name, _labels(value)) for name in scopes.stored_names(target))


@functools.lru_cache(maxsize=1024)
def _summary(found: Definition) -> _Summary:
    nodes, local = list(ast.walk(found.node)), scopes.local_names(found.node)
    targets: list[ast.AST] = []
    aliases: list[tuple[str, set[Hashable]]] = []
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            targets.append(node)
        elif isinstance(node, ast.AugAssign):
            targets.append(node.target)
        elif isinstance(node, ast.keyword) and node.arg == "out":
            targets.append(node.value)
        elif isinstance(node, ast.For):
            aliases += _bindings(node.target, node.iter)
        elif isinstance(node, ast.Assign):
            made = isinstance(node.value, ast.Call)
            aliases += [] if made else _bindings(node.targets[0], node.value)
    written: set[Hashable] = {*scopes.declared_names(found.node)}
    for target in targets:
        root = target
        while isinstance(root, ast.Subscript):
            root = root.value
        label = _label(target)
        if isinstance(root, ast.Name) and label == root.id and label in local:
            written.update(*(labels for name, labels in aliases if name == label))
        else:
            written.add(label)
    loads = [n for n in nodes if isinstance(n, ast.Name | ast.Attribute)]
    loads = [n for n in loads if not (isinstance(n, ast.Name) and n.id in local)]
    read = {_label(n) for n in loads if isinstance(n.ctx, ast.Load)}
    read |= {_label(n.target) for n in nodes if isinstance(n, ast.AugAssign)}
    read |= {
        _label(n) for n in nodes if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Load)
    }
    called = {_label(n.func) for n in nodes if isinstance(n, ast.Call)}
    grown = {_label(each) for each in map(_grown, nodes) if each}

    def spelt(names: set[Hashable]) -> frozenset[str]:
        return frozenset(scopes.mangled(n, found.inside) for n in names if isinstance(n, str))

    return _Summary(spelt(written), spelt(grown), spelt(read), spelt(called))


def _source(function: Any) -> Definition | None:
    users = type(function) is FunctionType and frames.is_users_file(function.__code__.co_filename)
    return sources.definition(function) if users else None


def _inner(function: Any) -> Any:
    """Without decorators such as `jit`."""
    if inspect.isfunction(function) or type(function).__module__.startswith("castwise."):
        function = inspect.unwrap(function)
    return function.__func__ if inspect.ismethod(function) else function


def variables_of(function: FunctionType) -> Callable[[Any], Any]:
    """Looks up a name that is not local to `function`."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))

    def find(name: Any) -> Any:
        try:
            return cells[name].cell_contents if name in cells else function.__globals__.get(name)
        except ValueError:  # an empty cell
            return None

    return find


class Intent:
    """Gathered over the functions that a trace has entered, and those that they name in calls."""

    def __init__(self) -> None:
        self.written: set[Hashable] = set()
        self.assigned: set[Hashable] = set()
        """Without those that are only appended to."""
        self.read: set[str] = set()
        self.namespaces: list[Callable[[Any], Any]] = []
        """For each function, what looks up its globals and closure."""
        self._called: set[str] = set()
        self._classes: set[type] = set()
        self._seen: set[Definition] = set()

    def enter(self, function: Any) -> None:
        function = _inner(function)
        found = _source(function)
        if found is None or found in self._seen:
            return
        self._seen.add(found)
        summary, find = _summary(found), variables_of(function)
        self.namespaces.append(find)
        self.assigned |= summary.written
        self.written |= summary.written | summary.grown
        self.read |= summary.read
        self._called |= summary.called
        for name in summary.called:
            for candidate in (find(name), *(vars(kind).get(name) for kind in list(self._classes))):
                self.enter(candidate)

    def meet(self, kind: type) -> None:
        """Takes in the methods of a class whose instance the trace has reached."""
        for base in kind.__mro__:
            if base not in self._classes and not frames.is_library(base):
                self._classes.add(base)
                for name in self._called & vars(base).keys():
                    self.enter(vars(base)[name])


def _grown(node: ast.AST) -> ast.AST | None:
    """The list in `log.append(x)` or `log += [x]`."""
    if isinstance(node, ast.AugAssign) and isinstance(node.value, ast.List):
        return node.target
    return node.value if isinstance(node, ast.Attribute) and node.attr in GROWING else None


def logs(function: Any) -> list[tuple[Any, ...]]:
    """The arguments that it appends to: a parameter's position or name, and then any keys."""
    if (found := _source(_inner(function))) is None:
        return []
    given = [each.arg for each in (*found.node.args.posonlyargs, *found.node.args.args)]
    given, paths = given[inspect.ismethod(function) :], list[tuple[Any, ...]]()
    for node in map(_grown, ast.walk(found.node)):
        keys: tuple[Any, ...] = ()
        while isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            keys, node = (node.slice.value, *keys), node.value
        if isinstance(node, ast.Name):
            paths.append((node.id, *keys))
            paths += [(given.index(node.id), *keys)] if node.id in given else []
    return paths
