"""Which names a function's syntax tree binds."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from castwise.frontend.python.sources import Function

Comprehension: TypeAlias = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Nested: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef


def mangled(name: str, inside: str) -> str:
    """`__name` as Python reads it in the class `inside`."""
    private = name.startswith("__") and not name.endswith("__") and inside.strip("_")
    return f"_{inside.lstrip('_')}{name}" if private else name


def parameters(node: Function) -> list[str]:
    given = node.args
    every = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
    return [each.arg for each in every if each is not None]


def own_nodes(node: Function) -> Iterator[ast.AST]:
    return nodes_in([node.body] if isinstance(node, ast.Lambda) else node.body)


def nodes_in(block: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Without the inside of nested functions and the variables of comprehensions."""
    pending = list(block)
    while pending:
        yield (each := pending.pop())
        if isinstance(each, ast.comprehension):
            pending += [each.iter, *each.ifs]
        elif not isinstance(each, Nested):
            pending += ast.iter_child_nodes(each)


def stored_names(target: ast.AST) -> set[str]:
    names = (each for each in ast.walk(target) if isinstance(each, ast.Name))
    return {each.id for each in names if not isinstance(each.ctx, ast.Load)}


def statement_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Those that `def`, `class`, `import`, `except` and `case` bind."""
    names: set[str | None] = set()
    for each in nodes:
        if isinstance(each, ast.alias):
            names.add(each.asname or each.name.partition(".")[0])
        elif isinstance(each, ast.MatchMapping):
            names.add(each.rest)
        elif isinstance(each, Nested | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
            names.add(getattr(each, "name", None))
    return {name for name in names if name}


def declared_names(node: Function) -> set[str]:
    """Those in `global` and `nonlocal` statements."""
    found = (each for each in own_nodes(node) if isinstance(each, ast.Global | ast.Nonlocal))
    return {name for each in found for name in each.names}


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    given = list(nodes)
    names = (each for each in given if isinstance(each, ast.Name))
    return {n.id for n in names if not isinstance(n.ctx, ast.Load)} | statement_names(given)


def local_names(node: Function) -> set[str]:
    return {*parameters(node), *bound_names(own_nodes(node))} - declared_names(node)


def captured_names(node: Function) -> set[str]:
    """Those that a nested function or a generator names, and so may use at any later time."""
    nested = (each for each in own_nodes(node) if isinstance(each, Nested | ast.GeneratorExp))
    return {part.id for each in nested for part in ast.walk(each) if isinstance(part, ast.Name)}
