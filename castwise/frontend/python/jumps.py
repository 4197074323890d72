"""Takes `break`, `continue` and early `return` out of a function, so that each block has one exit.

    for x in xs:                    running = True
        if x < 0:                   for x in xs, while running:
            break                       if x < 0:
        total += x                          running = False
                                        else:
                                            total += x

What follows a jump moves into the other side of its `if`, or else under a test of a flag. Each loop
and branch is told which variables it changes, and which of those are read later.
"""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from castwise.frontend.python import liveness, scopes
from castwise.frontend.python.liveness import Exits, Names

RESULT, _PENDING = ".result", ".pending"
"""The names of the variables that are added start with a dot."""
_OF_THE_FRAME = frozenset(("locals", "vars", "dir", "eval", "exec"))
_JUMPS = (ast.Break, ast.Continue, ast.Return)


class Branch(ast.stmt):
    _fields = ("test", "body", "orelse")
    test: ast.expr
    body: list[ast.stmt]
    orelse: list[ast.stmt]
    live: Names


class Loop(ast.stmt):
    """Without `iter` it is a `while`. It ends before a step at which the variable `go` is false."""

    _fields = ("target", "iter", "body")
    target: ast.expr | None
    iter: ast.expr | None
    body: list[ast.stmt]
    go: str | None
    flags: tuple[str, ...]
    """They mean nothing outside it and its `else`. The first says that it has not been left."""
    live: Names


class Truth(ast.expr):
    """`bool(value)`."""

    _fields = ("value",)
    value: ast.expr


class Garbage(ast.expr):
    """A value that nothing reads."""


class _Flags(NamedTuple):
    """Of one loop."""

    running: str
    """No `break` or `return` has ended the loop."""
    active: str
    """No jump has ended this step."""


def changed(node: Any, **fields: Any) -> Any:
    """A copy, since the old tree is shared."""
    new = copy.copy(node)
    vars(new).update(fields)
    return new


def _made(kind: type[ast.AST], at: ast.AST, **fields: Any) -> Any:
    node = kind.__new__(kind)
    vars(node).update(fields)
    return ast.copy_location(node, at)


def _read(name: str, at: ast.AST) -> ast.expr:
    return ast.copy_location(ast.Name(name, ast.Load()), at)


def _set(names: Sequence[str], value: Any, at: ast.AST) -> list[ast.stmt]:
    value = value if isinstance(value, ast.expr) else ast.Constant(value)
    targets: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names]
    return [ast.copy_location(ast.Assign(targets, value), at)] if names else []


def _jumps(*nodes: ast.AST, returns_only: bool = False) -> Iterator[type]:
    """The kinds of those that leave these statements."""
    for node in nodes:
        if isinstance(node, ast.Return if returns_only else _JUMPS):
            yield type(node)
        elif isinstance(node, ast.For | ast.While):
            yield from _jumps(*node.body, returns_only=True)
            yield from _jumps(*node.orelse, returns_only=returns_only)
        elif not isinstance(node, scopes.Nested | ast.expr):
            yield from _jumps(*ast.iter_child_nodes(node), returns_only=returns_only)


def _no_result(block: Sequence[ast.stmt], at: ast.AST) -> list[ast.stmt]:
    """For a place that no `return` in `block` leads to. Later writes then cannot spoil a view."""
    return _set([RESULT] * (ast.Return in _jumps(*block)), Garbage(), at)


def _ends(block: Sequence[ast.stmt]) -> bool:
    """Whether it never runs on to what follows it."""
    return any(map(_always_leaves, block))


def _always_leaves(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return _ends(node.body) and _ends(node.orelse)
    if isinstance(node, ast.For | ast.While) and ast.Break not in _jumps(*node.body):
        return liveness.is_endless(node) or _ends(node.orelse)
    return isinstance(node, (*_JUMPS, ast.Raise))


def can_be_structured(function: ast.FunctionDef) -> bool:
    for node in scopes.own_nodes(function):
        if isinstance(node, ast.Yield | ast.YieldFrom | ast.Await):
            return False
        if isinstance(node, ast.Try | ast.TryStar) and any(_jumps(*node.finalbody)):
            return False
    return not looks_at_its_frame(function)


def looks_at_its_frame(function: ast.AST) -> bool:
    calls = (each for each in ast.walk(function) if isinstance(each, ast.Call))
    return any(
        isinstance(call.func, ast.Name)
        and call.func.id in _OF_THE_FRAME
        and (not call.args or call.func.id in ("eval", "exec"))
        for call in calls
    )


def structured(function: ast.FunctionDef) -> list[ast.stmt]:
    """Its body."""
    body = function.body
    if ast.Return not in _jumps(*(each for each in body if not isinstance(each, ast.Return))):
        return _Structurer(early_return=False).block(body, Exits())
    last = body[-1]
    block = _Structurer(early_return=True).block(
        [*body, _made(ast.Return, last, value=None)], Exits()
    )
    start = [*_set([_PENDING], True, function), *_set([RESULT], Garbage(), function)]
    return [*start, *block, ast.copy_location(ast.Return(_read(RESULT, last)), last)]


class _Structurer:
    def __init__(self, *, early_return: bool) -> None:
        self._early_return = early_return
        self._loops: list[_Flags] = []
        self._numbers = itertools.count()

    def block(self, block: Sequence[ast.stmt], exits: Exits) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        ends = [exits.end]
        for node in reversed(block[1:]):
            ends.append(liveness.before([node], exits._replace(end=ends[-1])))
        for k, node in enumerate(block):
            rest = [] if _always_leaves(node) else block[k + 1 :]
            jumps = bool(rest) and any(_jumps(node))
            if jumps and isinstance(node, ast.If) and (_ends(node.body) or _ends(node.orelse)):
                side = "orelse" if _ends(node.body) else "body"
                longer = changed(node, **{side: [*getattr(node, side), *rest]})
                return done + self._statement(longer, exits)
            done += self._statement(node, exits._replace(end=ends.pop()))
            if jumps:
                flag = self._loops[-1].active if self._loops else _PENDING
                return [*done, self._guarded(flag, rest, exits, node)]
            if not rest:
                break
        return done

    def _guarded(self, flag: str, block: Sequence[ast.stmt], exits: Exits, at: ast.stmt) -> Branch:
        live = self._live(exits, at, *block)
        body = _no_result([at], at) + self.block(block, exits)
        guard: Branch = _made(Branch, at, test=_read(flag, at), body=body, orelse=[], live=live)
        return guard

    @staticmethod
    def _live(exits: Exits, *nodes: ast.stmt) -> Names:
        """After these statements, wherever they go on."""
        kinds = set(_jumps(*nodes))
        jumps = ((ast.Break, exits.on_break), (ast.Continue, exits.on_continue))
        return exits.end.union(exits.on_error, *(names for kind, names in jumps if kind in kinds))

    def _flags(self, kinds: set[type]) -> list[str]:
        """Those that such jumps clear."""
        if ast.Return in kinds and self._early_return:
            return [_PENDING, *itertools.chain(*self._loops)]
        if ast.Break in kinds:
            return [*self._loops[-1]]
        return [self._loops[-1].active] if ast.Continue in kinds else []

    def _statement(self, node: ast.stmt, exits: Exits) -> list[ast.stmt]:
        match node:
            case ast.Return() if self._early_return:
                result = _set([RESULT], node.value, node)
                return result + _set(self._flags({ast.Return}), False, node)
            case ast.Break() | ast.Continue():
                return _set(self._flags({type(node)}), False, node)
            case ast.Assert() if __debug__:
                test = ast.copy_location(ast.UnaryOp(ast.Not(), node.test), node)
                failing = changed(node, test=ast.Constant(False))
                return [_made(Branch, node, test=test, body=[failing], orelse=[], live=exits.end)]
            case ast.If():
                sides = {
                    side: self.block(getattr(node, side), exits) for side in ("body", "orelse")
                }
                return [_made(Branch, node, test=node.test, live=self._live(exits, node), **sides)]
            case ast.For() | ast.While():
                return self._loop(node, exits)
            case ast.With():
                return [changed(node, body=self.block(node.body, exits))]
            case ast.Try() | ast.TryStar():
                return [self._try(node, liveness.in_try(node, exits))]
            case ast.Match():
                cases = [changed(each, body=self.block(each.body, exits)) for each in node.cases]
                return [changed(node, cases=cases)]
        return [node]

    def _try(self, node: ast.Try | ast.TryStar, exits: Exits) -> ast.stmt:
        kinds = set(_jumps(*node.body))
        # An error from a `finally` or a `with` inside it cancels the jump that was under way.
        resumed = _set(self._flags(kinds), True, node)
        handlers = [changed(h, body=resumed + self.block(h.body, exits)) for h in node.handlers]
        if kinds and node.orelse:
            flag = self._loops[-1].active if self._loops else _PENDING
            orelse: list[Any] = [self._guarded(flag, node.orelse, exits, node)]
        else:
            orelse = self.block(node.orelse, exits)
        blocks = {name: self.block(getattr(node, name), exits) for name in ("body", "finalbody")}
        new: ast.stmt = changed(node, handlers=handlers, orelse=orelse, **blocks)
        return new

    def _loop(self, node: ast.For | ast.While, exits: Exits) -> list[ast.stmt]:
        number, kinds = next(self._numbers), set(_jumps(*node.body))
        flags = _Flags(f".running{number}", f".active{number}")
        head, stops = liveness.at_head(node, exits), bool(kinds - {ast.Continue})
        live = head | exits.on_error | (exits.end if ast.Break in kinds else frozenset())
        self._loops.append(flags)
        # A step begins only if no jump is under way. Saying so spares the tests of those flags.
        body = _set(self._flags(kinds), True, node)
        body += _no_result(node.body, node)
        body += self.block(node.body, Exits(head, exits.end, head, exits.on_error))
        self._loops.pop()
        done = _set([flags.running] * stops, True, node)
        fields: dict[str, Any] = {"target": None, "iter": None, "go": f".go{number}"}
        if isinstance(node, ast.For):
            fields = {
                "target": node.target,
                "iter": node.iter,
                "go": flags.running if stops else None,
            }
        else:
            test = _set([fields["go"]], _made(Truth, node.test, value=node.test), node)
            done += test
            if stops:
                ended, running = _set([fields["go"]], False, node), _read(flags.running, node)
                test = [_made(Branch, node, test=running, body=test, orelse=ended, live=live)]
            body += test
        body = body or [ast.copy_location(ast.Pass(), node)]
        done.append(
            _made(Loop, node, body=body, live=live, flags=(*flags, f".go{number}"), **fields)
        )
        if stops and node.orelse:
            return [*done, self._guarded(flags.running, node.orelse, exits, node)]
        return done + self.block(node.orelse, exits)
