"""Rewrites loops, branches and tests, so that a hook decides what runs and how often.

    for x in xs:            driver = hooks.loop(site, xs)
        total += x          while driver.next(True):
                                with driver:
                                    if driver.rebinds: total, x = driver.values()
                                    x = driver.take()
                                    total += x
                            if driver.rebinds: total, x = driver.values()

The statements stay in the user's frame. On plain values a driver runs them as Python would. On
traced ones it runs a loop's body for a step that stands for all, and both sides of a branch.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from castwise.frontend.python import jumps, scopes
from castwise.frontend.python.hooking import (
    OPERATORS,
    Hooker,
    can_wait,
    hook,
    is_literal,
    pattern_of,
    thunk,
)
from castwise.frontend.python.jumps import Branch, Loop, changed
from castwise.frontend.python.sources import Definition

_COUNTING = ("range", "ndindex", "ndenumerate", "arange", "count")
_COMBINING = ("enumerate", "zip", "reversed", "product")
"""The functions whose arguments may be ranges that are never made."""
_LOADS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.IfExp, ast.BoolOp)
_CONSUMING = ("sum", "min", "max", "any", "all", "next", "list")


def _consumes(call: ast.Call) -> bool:
    """Whether it looks like `sum(f(x) for x in xs)`."""
    named = isinstance(call.func, ast.Name) and call.func.id in _CONSUMING
    return named and bool(call.args) and isinstance(call.args[0], ast.GeneratorExp)


def _chooses(call: ast.Call) -> bool:
    """Whether it looks like `max(xs, key=f)`."""
    named = isinstance(call.func, ast.Name) and call.func.id in ("min", "max")
    one = len(call.args) == 1 and not isinstance(call.args[0], ast.Starred)
    return named and one and bool(call.keywords)


def _generator_over(items: ast.expr) -> ast.GeneratorExp:
    loop = ast.comprehension(ast.Name(".element", ast.Store()), items, [], 0)
    generator = ast.GeneratorExp(ast.Name(".element", ast.Load()), [loop])
    return ast.fix_missing_locations(ast.copy_location(generator, items))


def _at(at: ast.AST, node: Any) -> Any:
    """`node`, on the first line of `at`."""
    ast.copy_location(node, at)
    node.end_lineno, node.end_col_offset = node.lineno, node.col_offset
    return node


class _Driver:
    """Spells the uses of one statement's driver."""

    def __init__(self, number: int, at: ast.stmt, names: list[str]) -> None:
        self._name, self._at, self._names = f".driver{number}", at, names

    def __getitem__(self, attribute: str) -> ast.expr:
        return ast.Attribute(ast.Name(self._name, ast.Load()), attribute, ast.Load())

    def made(self, name: str, *arguments: Any) -> Any:
        made = _at(self._at, hook(name, self._at, *arguments))
        return _at(self._at, ast.Assign([ast.Name(self._name, ast.Store())], made))

    def rebinding(self) -> list[ast.stmt]:
        targets = ast.Tuple([ast.Name(name, ast.Store()) for name in self._names], ast.Store())
        assignment = ast.Assign([targets], ast.Call(self["values"], [], []))
        return [_at(self._at, ast.If(self["rebinds"], [assignment], []))]

    def ending(self) -> list[ast.stmt]:
        """The driver holds the frame, and so must not stay in it."""
        return [*self.rebinding(), _at(self._at, ast.Delete([ast.Name(self._name, ast.Del())]))]

    def running(self, body: list[ast.stmt]) -> list[ast.stmt]:
        item = ast.withitem(ast.Name(self._name, ast.Load()), None)
        return [_at(self._at, ast.With([item], body or [ast.Pass()]))]


class ControlHooker(Hooker):
    def __init__(self, found: Definition, free: Iterable[str], max_blocks: int) -> None:
        """A branch that would lie in more than `max_blocks` nested blocks is left to Python."""
        super().__init__(found, free)
        self._max_blocks = max_blocks
        self._captured = scopes.captured_names(self.node)
        self._unsure: set[str] = set()
        """The variables that a driver may leave without a value of the user's."""
        self._has_frame = jumps.looks_at_its_frame(self.node)
        self._drivers = self._blocks = 0
        self._raising = False

    def body(self) -> Any:
        if isinstance(self.node, ast.Lambda):
            return self._returned(self.node.body)
        if not (isinstance(self.node, ast.FunctionDef) and jumps.can_be_structured(self.node)):
            return super().body()
        body = jumps.structured(self.node)
        self.local |= {name for name in scopes.bound_names(scopes.nodes_in(body)) if name[0] == "."}
        driven = (each for each in scopes.nodes_in(body) if isinstance(each, Branch | Loop))
        self._unsure = scopes.bound_names(scopes.nodes_in(driven)) | self._captured
        return self._holding_cells() + self.each(body)

    def _holding_cells(self) -> list[ast.stmt]:
        """A frame shows no cells, so a closure lets the drivers find those that `nonlocal` sets."""
        declared = (
            n for each in ast.walk(self.node) if type(each) is ast.Nonlocal for n in each.names
        )
        names = sorted({name for name in declared if self.mangled(name) in self.local | self.free})
        closure = thunk(ast.Tuple([ast.Name(name, ast.Load()) for name in names], ast.Load()))
        holder = _at(self.node, ast.Assign([ast.Name(".cells", ast.Store())], closure))
        return [holder] if names else []

    def place(self, node: Any) -> Any:
        if self.is_local(node) and node.id in self._unsure and isinstance(node.ctx, ast.Load):
            return hook("bound", node, node, node.id)
        if isinstance(node, ast.IfExp) and self._can_wait(node.body, node.orelse):
            sides = [thunk(self._kept(each)) for each in (node.body, node.orelse)]
            return hook("chosen", node, self.condition(node.test), *sides)
        if isinstance(node, ast.BoolOp) and self._can_wait(*node.values[1:]):
            return self._junction(node, list(map(self._kept, node.values)))
        if isinstance(node, ast.NamedExpr) and self.is_local(node.target):
            return changed(node, value=self._kept(node.value))
        return super().place(node)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        is_local = self.is_local(node.target)
        return hook("value", node, self.place(node)) if is_local else super().visit_NamedExpr(node)

    def _kept(self, node: ast.expr) -> Any:
        """A load whose value is only passed on or tested, so the data may make it None."""
        return (
            hook("kept", node, self.place(node)) if isinstance(node, _LOADS) else self.visit(node)
        )

    def _returned(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Tuple | ast.List):
            return changed(node, elts=list(map(self._returned, node.elts)))
        if isinstance(node, ast.Dict) and all(node.keys):
            return self.generic_visit(node, values=list(map(self._returned, node.values)))
        return self._kept(node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        return changed(node, value=self._kept(node.value))

    def visit_Return(self, node: ast.Return) -> Any:
        return changed(node, value=node.value and self._returned(node.value))

    def visit_Assign(self, node: ast.Assign) -> Any:
        (target, *others), value = node.targets, node.value
        is_display = isinstance(value, ast.Tuple | ast.List | ast.Dict)
        unpacks = isinstance(value, ast.Tuple) and pattern_of(target) == ((),) * len(value.elts)
        if is_display and not others and (unpacks or getattr(target, "id", None) == jumps.RESULT):
            return self.generic_visit(node, value=self._returned(value))
        if any(map(pattern_of, node.targets)) or all(map(self.is_local, node.targets)):
            return super().visit_Assign(node)
        return self.generic_visit(node, value=self._kept(value))

    def visit_Delete(self, node: ast.Delete) -> Any:
        names = [changed(each, ctx=ast.Load()) for each in node.targets if self.is_local(each)]
        reads = [ast.copy_location(ast.Expr(self.place(each)), node) for each in names]
        return [*reads, self.generic_visit(node)]

    # Statements

    def _driver(self, node: Branch | Loop, *blocks: Any) -> tuple[_Driver, Any]:
        """And the fields of its `Site`."""
        bound = scopes.bound_names(scopes.nodes_in(blocks))
        names = sorted(name for name in bound if self.mangled(name) in self.local)
        inner = [each for each in scopes.nodes_in(blocks) if isinstance(each, Loop)]
        ended = {name for each in inner for name in each.flags}
        ended.update(node.flags[1:2] if isinstance(node, Loop) else ())
        live = [
            name for name in names if name in node.live or (name[0] == "." and name not in ended)
        ]
        captured = [name for name in names if name in self._captured and name not in live]
        self._drivers += 1
        site = [tuple(map(self.mangled, each)) for each in (names, live, captured)]
        return _Driver(self._drivers, node, names), (self._drivers, *site, bool(inner))

    def _nested(self, body: list[ast.stmt], blocks: int) -> Any:
        self._blocks += blocks
        done = self.each(body)
        self._blocks -= blocks
        return done

    def visit_Branch(self, node: Branch) -> Any:
        if self._blocks >= self._max_blocks:
            plain = ast.If(node.test, node.body or [ast.Pass()], node.orelse)
            return self.visit(ast.copy_location(plain, node))
        driver, site = self._driver(node, *node.body, *node.orelse)
        made = driver.made("branch", site, self.condition(node.test))
        first = driver.running(self._nested(node.body, 1))
        second = driver.running(driver.rebinding() + self._nested(node.orelse, 1))
        sides = (("first", first), ("second", second))
        tests = [_at(node, ast.If(driver[name], body, [])) for name, body in sides]
        return [made, *tests, *driver.ending()]

    def visit_Loop(self, node: Loop) -> Any:
        driver, site = self._driver(node, *filter(None, [node.target]), *node.body)
        body = driver.rebinding()
        if node.iter is None or node.target is None:
            made = driver.made("loop", site, node.go)
        else:
            made = driver.made("loop", site, node.go, self._sequence(node.iter))
            item = _ready(ast.Call(driver["take"], [], []), node.target)
            body.append(self.visit(ast.copy_location(ast.Assign([node.target], item), node.target)))
        go = ast.Name(node.go, ast.Load()) if node.go else ast.Constant(True)
        steps = driver.running(body + self._nested(node.body, 2))
        loop = _at(node, ast.While(ast.Call(driver["next"], [go], []), steps, []))
        return [made, loop, *driver.ending()]

    def _sequence(self, node: ast.expr) -> ast.expr:
        """What a `for` runs over. A call of `range` or its kin is described, and not made."""
        called = getattr(node, "func", None)
        name = getattr(called, "id", None) or getattr(called, "attr", None)
        if not isinstance(node, ast.Call) or name not in (*_COUNTING, *_COMBINING):
            return self.visit(node)  # type: ignore[no-any-return]
        arguments = map(self._sequence if name in _COMBINING else self.visit, node.args)
        function = hook("sequence", node.func, self.place(node.func))
        return self.generic_visit(node, func=function, args=list(arguments))  # type: ignore[no-any-return]

    def visit__Ready(self, node: _Ready) -> Any:
        return node.value

    def visit_Garbage(self, node: jumps.Garbage) -> Any:
        return hook("garbage", self.node)

    def visit_Raise(self, node: ast.Raise | ast.Assert) -> Any:
        self._raising = True
        new = (
            super().visit_Assert(node) if isinstance(node, ast.Assert) else self.generic_visit(node)
        )
        self._raising = False
        return (
            changed(new, exc=hook("raising", node, new.exc)) if getattr(node, "exc", None) else new
        )

    visit_Assert = visit_Raise  # type: ignore[assignment]

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        new = super().visit_FormattedValue(node)
        return changed(new, value=hook("mentioned", node, new.value)) if self._raising else new

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        is_text = isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
        if self._raising and is_text and isinstance(node.op, ast.Mod):
            return hook("formatted", node, node.left, self.visit(node.right))
        return super().visit_BinOp(node)

    # Comprehensions

    def visit_ListComp(self, node: Any) -> Any:
        if not self._is_eager(node):
            return super().visit_ListComp(node)
        return hook("listed", node, self._producer(node))

    def call(self, node: ast.Call) -> Any:
        if _consumes(node) and self._is_eager(node.args[0]):
            producer = self._producer(node.args[0])
        elif _chooses(node) and self._can_wait(node.args[0]):
            producer = self._producer(_generator_over(node.args[0]))
        elif isinstance(node.func, ast.Name) and (node.args or node.keywords):
            return self._call_by_name(node)
        else:
            return super().call(node)
        items, *others = self.each(node.args)
        new = hook("consumed", node, self.place(node.func), producer, thunk(items), *others)
        return changed(new, keywords=self.each(node.keywords))

    def _call_by_name(self, node: ast.Call) -> Any:
        """A name can be read again, so each argument's hook is told which function will get it."""

        def passed(value: ast.expr) -> Any:
            if not isinstance(value, _LOADS):
                return value
            return _ready(hook("passed", value, self.place(value), self.place(node.func)), value)

        keywords = [changed(k, value=passed(k.value)) if k.arg else k for k in node.keywords]
        return super().call(changed(node, args=list(map(passed, node.args)), keywords=keywords))

    def _is_eager(self, node: Any) -> bool:
        """Whether no function in it could see a variable of it after that step."""
        parts = list(ast.walk(node))
        consumed = [
            each.args[0] for each in parts if isinstance(each, ast.Call) and _consumes(each)
        ]
        lazy = (each for each in parts[1:] if isinstance(each, ast.Lambda | ast.GeneratorExp))
        return self._can_wait(node) and all(each in consumed for each in lazy)

    def _producer(self, node: Any) -> ast.expr:
        """`lambda to: to.each(xs, lambda item: [to.take(f(x)) for x in (item,)])`."""
        outer = self.local

        def call(method: str, *arguments: ast.expr) -> ast.expr:
            function = ast.Attribute(ast.Name(".to", ast.Load()), method, ast.Load())
            return ast.copy_location(ast.Call(function, list(arguments), []), node)

        def loop(generator: ast.comprehension, *rest: ast.comprehension) -> ast.expr:
            items = self._sequence(generator.iter)
            self.local = self.local | set(map(self.mangled, scopes.stored_names(generator.target)))
            tests = list(map(self.condition, generator.ifs))
            body = loop(*rest) if rest else call("take", self.visit(node.elt))
            for test in reversed(tests):
                body = hook("chosen", node, test, thunk(body), thunk(ast.Constant(None)))
            item: ast.expr = ast.Name(".item", ast.Load())
            if pattern := pattern_of(generator.target):
                item = hook("unpacked", node, item, pattern)
            once = ast.comprehension(
                self.visit(generator.target), ast.Tuple([item], ast.Load()), [], 0
            )
            return call("each", items, thunk(ast.ListComp(body, [once]), ".item"))

        producer, self.local = thunk(loop(*node.generators), ".to"), outer
        return producer

    # Tests

    def _can_wait(self, *nodes: ast.expr) -> bool:
        return can_wait(*nodes) and not self._has_frame

    def condition(self, node: ast.expr) -> ast.expr:
        """A bool, which may be traced."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return hook("negated", node, self.condition(node.operand))
        if isinstance(node, ast.BoolOp) and self._can_wait(*node.values[1:]):
            return self._junction(node, list(map(self.condition, node.values)))
        plain = isinstance(node, ast.BoolOp)
        return hook("condition", node, self.truth(node) if plain else self._kept(node))

    def visit_Truth(self, node: jumps.Truth) -> Any:
        return self.condition(node.value)

    def _junction(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        name = "both" if isinstance(node.op, ast.And) else "either"
        return hook(name, node, values[0], *map(thunk, values[1:]))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if not self._can_wait(*node.values[1:]):
            return super().visit_BoolOp(node)
        return hook("value", node, self.place(node))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        negates = isinstance(node.op, ast.Not) and not is_literal(node)
        return self.condition(node) if negates else super().visit_UnaryOp(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:  # type: ignore[override]
        if not self._can_wait(node.body, node.orelse):
            return super().visit_IfExp(node)
        labels = (getattr(each, "value", 0) for each in (node.body, node.orelse))
        is_meant = any(each is None or type(each) is str for each in labels)
        return self._kept(node) if is_meant else hook("value", node, self.place(node))

    def visit_Compare(self, node: ast.Compare) -> Any:
        names = tuple(OPERATORS.get(type(each)) for each in node.ops)
        if names in (("eq",), ("ne",)):
            return hook("binary", node, *names, *map(self._kept, (node.left, *node.comparators)))
        if len(names) == 1 or None in names or not self._can_wait(*node.comparators[1:]):
            new = super().visit_Compare(node)
            return hook("negated", node, new.operand) if isinstance(new, ast.UnaryOp) else new
        left, right, *rest = self.each([node.left, *node.comparators])
        return hook("compared", node, names, left, right, *map(thunk, rest))


class _Ready(ast.expr):
    """An expression that needs no hooks."""

    _fields = ("value",)
    value: ast.expr


def _ready(value: ast.expr, at: ast.AST) -> _Ready:
    node = ast.copy_location(_Ready.__new__(_Ready), at)
    node.value = value
    return node
