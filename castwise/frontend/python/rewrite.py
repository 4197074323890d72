"""Makes the function that runs in place of the user's: the same code, calling hooks."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from castwise.frontend.python import scopes, sources
from castwise.frontend.python.control import ControlHooker
from castwise.frontend.python.hooking import HOOKS, Hooker
from castwise.frontend.python.sources import Definition

_FUNCTION = "<function>"
_MAX_BLOCKS = (20, 16, 12)
"""Python allows twenty nested blocks. The function's own `try` and `with` use up some of them."""


def _scaffold(found: Definition, code: CodeType, hooker: Hooker) -> ast.Module:
    """A module that gives the rewritten function the same free variables and private names."""
    node, body = found.node, hooker.body()
    body = body if isinstance(body, list) else [ast.copy_location(ast.Return(body), body)]
    given = node.args

    def bare(names: Iterable[ast.arg | None]) -> list[Any]:
        return [each and ast.arg(each.arg) for each in names]

    (rest, named), only_named = bare((given.vararg, given.kwarg)), bare(given.kwonlyargs)
    nothing: list[Any] = [None] * len(only_named)
    signature = ast.arguments(
        bare(given.posonlyargs), bare(given.args), rest, only_named, nothing, named, []
    )
    module = ast.parse("def scope():\n class Inside:\n  def function(): pass")
    scope: Any = module.body[0]
    inside, function = scope.body[0], scope.body[0].body[0]
    scope.args.args, inside.name = list(map(ast.arg, code.co_freevars)), found.inside or "_"
    function.name, function.args, function.body = _FUNCTION, signature, body
    # The class's own name must not become a variable that the function could see.
    if inside.name not in code.co_freevars:
        scope.body.insert(0, ast.Global([inside.name]))
    ast.copy_location(function, node).lineno = code.co_firstlineno
    function.end_lineno = (node.end_lineno or node.lineno) + 1
    return ast.fix_missing_locations(module)


@functools.lru_cache(maxsize=1024)
def _rewritten(found: Definition, code: CodeType, hooks: ModuleType) -> CodeType | None:
    if scopes.statement_names(scopes.own_nodes(found.node)) & scopes.declared_names(found.node):
        return None  # as `global np; import numpy as np`: there the name cannot be a subscript
    where = code.co_filename, sources.future_flags(code)
    for blocks in _MAX_BLOCKS:
        with contextlib.suppress(SyntaxError, RecursionError):
            tree = _scaffold(found, code, ControlHooker(found, code.co_freevars, blocks))
            module, definitions = sources.compile_tree(tree, *where)
            break
    else:
        tree = _scaffold(found, code, Hooker(found, code.co_freevars))
        module, definitions = sources.compile_tree(tree, *where)
    new = next(each for each in sources.nested_code(module) if each.co_name == _FUNCTION)

    def finished(part: CodeType) -> CodeType:
        constants = [
            finished(each) if isinstance(each, CodeType) else hooks if each == HOOKS else each
            for each in part.co_consts
        ]
        done = part.replace(
            co_consts=tuple(constants),
            co_name=code.co_name if part is new else part.co_name,
            co_qualname=code.co_qualname + part.co_qualname.removeprefix(new.co_qualname),
        )
        if part is not new and part in definitions:
            sources.remember(done, definitions[part])
        return done

    return finished(new)


def rewritten(function: FunctionType, hooks: ModuleType) -> FunctionType | None:
    """The same function, on the same variables, calling `hooks`. None if it has no source."""
    found, old = sources.definition(function), function.__code__
    try:
        code = found and _rewritten(found, old, hooks)
    except RecursionError:  # a generated formula of many hundred terms
        code = None
    if code is None:
        return None
    cells = dict(zip(old.co_freevars, function.__closure__ or ()))
    closure = tuple(cells[name] for name in code.co_freevars)
    new = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    new.__kwdefaults__ = function.__kwdefaults__
    return new
