"""Which variables a function may still read, at each of its statements."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from castwise.frontend.python import scopes

Names: TypeAlias = frozenset[str]


class Exits(NamedTuple):
    """What may be read after each way out of a block."""

    end: Names = frozenset()
    on_break: Names = frozenset()
    on_continue: Names = frozenset()
    on_error: Names = frozenset()
    """In the handlers and the `finally` of a `try` around it."""


def read_in(*nodes: ast.AST | None) -> Names:
    """A nested function counts as reading its variables where it is defined."""
    found: set[str] = set()
    for node in filter(None, nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
        inner = read_in(*ast.iter_child_nodes(node))
        if isinstance(node, scopes.Comprehension):
            own = {name for each in node.generators for name in _assigned([each.target])}
            inner = inner - own | read_in(node.generators[0].iter)
        found |= inner
    return frozenset(found)


def _assigned(targets: Iterable[ast.AST]) -> Names:
    names = (each for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
    return frozenset(each.id for each in names if isinstance(each.ctx, ast.Store))


def is_endless(loop: ast.For | ast.While) -> bool:
    test = getattr(loop, "test", None)
    return isinstance(test, ast.Constant) and bool(test.value)


def at_head(loop: ast.For | ast.While, exits: Exits) -> Names:
    """Where the loop decides whether to take a step. One round is enough to find all."""
    ended = frozenset() if is_endless(loop) else before(loop.orelse, exits)
    stepped = before(loop.body, Exits(ended, exits.end, ended, exits.on_error))
    if isinstance(loop, ast.While):
        return ended | stepped | read_in(loop.test)
    return ended | (stepped - _assigned([loop.target])) | read_in(loop.target)


def in_try(node: ast.Try | ast.TryStar, exits: Exits) -> Exits:
    """For each of its blocks."""
    later = read_in(*node.handlers, *node.orelse, *node.finalbody)
    caught = exits.end if node.handlers else frozenset()
    wider = Exits._make(names | later for names in exits)
    return wider._replace(on_error=wider.on_error | caught)


def before(block: Sequence[ast.stmt], exits: Exits) -> Names:
    live = exits.end
    for node in reversed(block):
        live = _before(node, exits._replace(end=live)) | exits.on_error
    return live


def _before(node: ast.stmt, exits: Exits) -> Names:
    match node:
        case ast.Break():
            return exits.on_break
        case ast.Continue():
            return exits.on_continue
        case ast.Return() | ast.Raise():
            return read_in(node)
        case ast.Assign():
            return exits.end - _assigned(node.targets) | read_in(node)
        case ast.AnnAssign() if node.value:
            return exits.end - _assigned([node.target]) | read_in(node)
        case ast.FunctionDef():
            return exits.end - {node.name} | read_in(node)
        case ast.If():
            return read_in(node.test) | before(node.body, exits) | before(node.orelse, exits)
        case ast.For():
            return at_head(node, exits) | read_in(node.iter)
        case ast.While():
            return at_head(node, exits)
        case ast.With():
            return read_in(*node.items) | before(node.body, exits)
        case ast.Try() | ast.TryStar():
            inner = in_try(node, exits)
            blocks = (node.body, *(handler.body for handler in node.handlers))
            return frozenset().union(*(before(block, inner) for block in blocks))
        case ast.Match():
            tests = read_in(node.subject, *(p for c in node.cases for p in (c.pattern, c.guard)))
            return tests.union(exits.end, *(before(each.body, exits) for each in node.cases))
    return exits.end | read_in(node)
