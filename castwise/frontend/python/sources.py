"""Finds the syntax tree that a function's code was compiled from.

A file may have been edited since it was imported. So its text is compiled again, and counts as a
function's source only if that gives the function's own code.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import functools
import inspect
import linecache
import os
import threading
import time
import warnings
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple, TypeAlias

Function: TypeAlias = ast.FunctionDef | ast.Lambda

_FAR = 1 << 24
"""A line number that no file reaches."""


class Definition(NamedTuple):
    node: Function
    inside: str
    """The innermost class around it, whose name private names are mangled with."""


_known: dict[int, tuple[Any, Definition | None]] = {}
"""By the id of the code, since equal code may come from different files."""
_texts: dict[str, str] = {}
"""Files as they were when a function in them was first given to `jit`."""
_STARTED = time.time()
_compiling = threading.Lock()


def remember(code: CodeType, found: Definition | None) -> None:
    key, known = id(code), _known
    known[key] = weakref.ref(code, lambda _: known.pop(key, None)), found


def definition(function: FunctionType) -> Definition | None:
    code = function.__code__
    if id(code) not in _known:
        found = _search(code, _texts.get(code.co_filename) or _text(code, function.__globals__))
        if found is None:  # the module may have been loaded again since its text was read
            linecache.checkcache(code.co_filename)
            found = _search(code, _text(code, function.__globals__))
        remember(code, found)
    return _known[id(code)][1]


def keep_text(function: FunctionType) -> None:
    """Reads its file now, since that may be edited before the function is first called."""
    file = function.__code__.co_filename
    if file not in _texts and os.path.isfile(file):
        _texts[file] = _text(function.__code__, function.__globals__)


def was_edited(function: FunctionType) -> bool:
    """Whether its file has changed while this program was running."""
    file = function.__code__.co_filename
    return os.path.isfile(file) and os.path.getmtime(file) > _STARTED


def _text(code: CodeType, namespace: dict[str, Any]) -> str:
    lines = linecache.getlines(code.co_filename, namespace)
    if not lines and code.co_filename.startswith("<"):  # the prompt's, from Python 3.13 on
        with contextlib.suppress(OSError):
            lines = inspect.findsource(code)[0]
    return "".join(lines)


def _search(code: CodeType, text: str) -> Definition | None:
    file, flags = code.co_filename, future_flags(code)
    try:
        whole = _compiled(text, file, flags, None)
        if code in whole:
            return whole[code]
        # A notebook compiles each statement of a cell alone, which gives other instructions.
        if found := _compiled(text, file, flags, code.co_firstlineno).get(code):
            return found
    except (SyntaxError, ValueError):
        return None
    named = (code.co_qualname, code.co_firstlineno)
    for again, found in whole.items():
        if (again.co_qualname, again.co_firstlineno) == named and _alike(code, again, found.node):
            return found
    return None


def future_flags(code: CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


@functools.lru_cache(maxsize=32)
def _compiled(text: str, file: str, flags: int, line: int | None) -> dict[CodeType, Definition]:
    """Of the whole text, or of the one statement at `line`."""
    with _quietly():
        tree = ast.parse(text, file)
    if line is not None:
        tree.body = [each for each in tree.body if line <= (each.end_lineno or 0)][:1]
    return compile_tree(tree, file, flags)[1]


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Python has given its warnings about this text already."""
    with _compiling, warnings.catch_warnings(action="ignore"):
        yield


def compile_tree(
    tree: ast.Module, file: str, flags: int
) -> tuple[CodeType, dict[CodeType, Definition]]:
    """The module's code, and the definition of each function in it."""

    def compiled() -> CodeType:
        with _quietly():
            return compile(tree, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)  # type: ignore[no-any-return]

    module = numbered = compiled()
    found = list(_definitions(tree))
    by_start = {_start(each.node): each for each in found}
    if len(by_start) < len(found):
        # Lambdas share a line. A second compilation, with a line for each, tells which is which.
        lambdas: list[Any] = [each.node for each in found if isinstance(each.node, ast.Lambda)]
        lines = [(node.lineno, node.end_lineno) for node in lambdas]
        for k, node in enumerate(lambdas):
            node.lineno, node.end_lineno = _FAR + k, _FAR + k + 1
        numbered, by_start = compiled(), {_start(each.node): each for each in found}
        for node, (first, last) in zip(lambdas, lines):
            node.lineno, node.end_lineno = first, last
    codes, twins = list(nested_code(module)), list(nested_code(numbered))
    starts = [(twin.co_name, twin.co_firstlineno) for twin in twins]
    pairs = zip(codes, starts) if len(codes) == len(twins) else ()
    return module, {code: by_start[start] for code, start in pairs if start in by_start}


def _definitions(tree: ast.AST) -> Iterator[Definition]:
    pending: list[tuple[ast.AST, str]] = [(tree, "")]
    while pending:
        node, inside = pending.pop()
        if isinstance(node, Function):
            yield Definition(node, inside)
        inside = node.name if isinstance(node, ast.ClassDef) else inside
        pending += [(child, inside) for child in ast.iter_child_nodes(node)]


def _start(node: Function) -> tuple[str, int]:
    if isinstance(node, ast.Lambda):
        return "<lambda>", node.lineno
    return node.name, min([node.lineno, *(each.lineno for each in node.decorator_list)])


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _alike(code: CodeType, again: CodeType, node: Function) -> bool:
    """Whether two codes differ only in their `assert` statements, which pytest rewrites."""
    asserts = [each for each in ast.walk(node) if isinstance(each, ast.Assert)]
    skipped = {n for each in asserts for n in range(each.lineno, (each.end_lineno or 0) + 1)}

    def meaning(whole: CodeType) -> set[tuple[Any, ...]]:
        return {
            (step.positions, step.argrepr if step.opname != "LOAD_GLOBAL" else step.argval)
            for part in nested_code(whole)
            for step in dis.get_instructions(part)
            if step.positions and step.positions.lineno not in skipped and _is_telling(step)
        }

    return bool(asserts) and meaning(code) == meaning(again)


def _is_telling(step: dis.Instruction) -> bool:
    """Whether it names a variable, a constant or an operator, however the code is laid out."""
    if step.opcode in dis.hasconst:
        return not (step.argval is None or isinstance(step.argval, CodeType))
    if step.opcode in dis.haslocal:
        return not isinstance(step.argval, tuple) and step.opname.startswith("STORE")
    return step.opcode in dis.hasname or step.opname in (
        "BINARY_OP",
        "COMPARE_OP",
        "LOAD_SMALL_INT",
    )
