"""Rewrites a function so that its calls, and its reads and writes of state, go through hooks.

    self.time += rate(x)
    hooks.updating(hooks.attributes(self))["time"] += hooks.callee(hooks.module()["rate"])(x)

A variable, an attribute and an item all become a subscript, which Python accepts wherever it
accepts them. Every node keeps its place in the user's file, and calls are still made from the
user's frame. A nested function is left as it is, and is rewritten in turn when it is called.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from castwise.frontend.python import scopes
from castwise.frontend.python.jumps import changed
from castwise.frontend.python.sources import Definition

HOOKS = "\0hooks"
"""A constant in the tree. The compiled code holds the module of hooks in its place, so that no
name is added to the user's variables."""

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Mod: "mod"},
    **{ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.BitXor: "xor"},
    **{ast.LShift: "lshift", ast.RShift: "rshift", ast.BitOr: "or", ast.BitAnd: "and"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}
"""The name of each operator's special method."""


def is_literal(node: ast.AST) -> bool:
    """Python folds these, and the tracer knows a number in the source by that."""
    if isinstance(node, ast.BinOp):
        return is_literal(node.left) and is_literal(node.right)
    return is_literal(node.operand) if isinstance(node, ast.UnaryOp) else type(node) is ast.Constant


def pattern_of(target: ast.AST) -> tuple[Any, ...]:
    """For `a, (b, c)` it is `((), ((), ()))`: what is unpacked is not empty."""
    return tuple(map(pattern_of, target.elts)) if isinstance(target, ast.Tuple | ast.List) else ()


def hook(name: str, at: ast.AST, *arguments: Any) -> ast.Call:
    given = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    hook = ast.Attribute(ast.Constant(HOOKS), name, ast.Load())
    return ast.copy_location(ast.Call(hook, given, []), at)


def thunk(body: ast.expr, *parameters: str) -> ast.Lambda:
    return ast.Lambda(
        ast.arguments([], list(map(ast.arg, parameters)), None, [], [], None, []), body
    )


def can_wait(*nodes: ast.AST) -> bool:
    """Whether these expressions mean the same inside a lambda."""
    parts = (part for node in nodes for part in ast.walk(node))
    return not any(
        isinstance(p, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await) for p in parts
    )


class Hooker(ast.NodeVisitor):
    """Each `visit_` method gives a new node, or a list of statements. The old tree is shared."""

    def __init__(self, found: Definition, free: Iterable[str]) -> None:
        self.node, self.inside = found
        self.local = {self.mangled(name) for name in scopes.local_names(self.node)}
        self.free = set(free)

    def body(self) -> Any:
        return self.each(self.node.body)

    def mangled(self, name: str) -> str:
        return scopes.mangled(name, self.inside)

    def generic_visit(self, node: ast.AST, **ready: Any) -> Any:
        fields = {name: self.each(old) for name, old in ast.iter_fields(node) if name not in ready}
        return changed(node, **fields, **ready)

    def each(self, field: Any) -> Any:
        if not isinstance(field, list):
            return self.visit(field) if isinstance(field, ast.AST) else field
        parts = map(self.each, field)
        return [node for part in parts for node in (part if isinstance(part, list) else [part])]

    # Variables, attributes and items

    def is_local(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and self.mangled(node.id) in self.local

    def place(self, node: Any) -> Any:
        """A load that does not open the container that it finds. Other nodes are only visited."""
        holder: ast.expr
        if self.is_local(node):
            return node
        if isinstance(node, ast.Call):
            return self.call(node)
        if isinstance(node, ast.Name):
            key: ast.expr = ast.Constant(name := self.mangled(node.id))
            free = name in self.free
            cell = thunk(ast.Name(node.id, ast.Load()))
            holder = hook("closure", node, cell) if free else hook("module", node)
        elif isinstance(node, ast.Attribute):
            holder = hook("attributes", node, self.place(node.value))
            key = ast.Constant(self.mangled(node.attr))
        elif isinstance(node, ast.Subscript):
            holder, key = hook("items", node, self.place(node.value)), self.visit(node.slice)
        else:
            return self.visit(node)
        return ast.copy_location(ast.Subscript(holder, key, node.ctx), node)

    def visit_Name(self, node: ast.expr) -> Any:
        loaded = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return hook("value", node, self.place(node)) if loaded else self.place(node)

    visit_Attribute = visit_Subscript = visit_Call = visit_Name

    def visit_Assign(self, node: ast.Assign) -> Any:
        if all(map(self.is_local, node.targets)):
            return self.generic_visit(node, value=self.place(node.value))
        value, patterns = self.visit(node.value), list(map(pattern_of, node.targets))
        if len(patterns) == 1 and patterns[0]:
            value = hook("unpacked", node.value, value, patterns[0])
        elif any(patterns):
            value = hook("operand", node.value, value)
        return self.generic_visit(node, value=value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:
            return node
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        target, value = self.place(node.target), self.visit(node.value)
        if isinstance(target, ast.Name):
            old = self.place(changed(target, ctx=ast.Load()))
            new = hook("in_place", node, OPERATORS[type(node.op)], old, value)
            return ast.copy_location(ast.Assign([target], new), node)
        holder = hook("updating", target, target.value)
        return changed(node, target=changed(target, value=holder), value=value)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        if self.is_local(node.target):
            return self.generic_visit(node)
        target = self.place(node.target)
        return hook("assigned", node, target.value, target.slice, self.visit(node.value))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        """`from settings import gain` reads an attribute."""
        reads = []
        for alias in node.names:
            name = alias.asname or alias.name
            read = hook("imported", node, node.module or "", node.level, alias.name)
            reads.append(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], read), node))
        return [node, *reads]

    # Calls and operators

    def call(self, node: ast.Call) -> Any:
        plain_super = isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args
        if plain_super and "__class__" in self.free:
            names = "__class__", scopes.parameters(self.node)[0]
            node = changed(
                node, args=[ast.copy_location(ast.Name(n, ast.Load()), node) for n in names]
            )
        return self.generic_visit(node, func=hook("callee", node.func, self.place(node.func)))

    def visit_keyword(self, node: ast.keyword) -> Any:
        value = self.visit(node.value)
        return changed(node, value=value if node.arg else hook("operand", node.value, value))

    def visit_List(self, node: ast.List) -> Any:
        new = self.generic_visit(node)
        return hook("displayed", node, new) if isinstance(node.ctx, ast.Load) and node.elts else new

    def visit_Dict(self, node: ast.Dict) -> Any:
        new = self.generic_visit(node)
        pairs = zip(new.keys, new.values)
        return changed(new, values=[v if key else hook("operand", node, v) for key, v in pairs])

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        if is_literal(node):
            return node
        return hook("binary", node, OPERATORS[type(node.op)], *self.each([node.left, node.right]))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if is_literal(node):
            return node
        if isinstance(node.op, ast.Not):
            return changed(node, operand=self.truth(node.operand))
        return hook("unary", node, OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> Any:
        operands, first = [node.left, *node.comparators], node.ops[0]
        if len(node.ops) > 1:
            left, *rest = (hook("operand", node, self.visit(each)) for each in operands)
            return changed(node, left=left, comparators=rest)
        if isinstance(first, ast.Is | ast.IsNot):
            found = hook("identical", node, *map(self.place, operands))
        elif isinstance(first, ast.In | ast.NotIn):
            found = hook("contains", node, self.visit(node.left), self.place(operands[1]))
        else:
            return hook("binary", node, OPERATORS[type(first)], *self.each(operands))
        return found if isinstance(first, ast.In | ast.Is) else ast.UnaryOp(ast.Not(), found)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        *tested, last = self.each(node.values)
        return changed(node, values=[*(hook("tested", node, each) for each in tested), last])

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        return self.generic_visit(node, value=hook("shown", node, self.visit(node.value)))

    # Tests and iteration

    def truth(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BoolOp):
            joined: ast.expr = changed(node, values=list(map(self.truth, node.values)))
            return joined
        return node if is_literal(node) else hook("truth", node, self.visit(node))

    def iterable(self, node: ast.expr) -> ast.expr:
        return hook("iterable", node, self.visit(node))

    def looped(self, loop: ast.For | ast.comprehension) -> ast.expr:
        items, pattern = self.iterable(loop.iter), pattern_of(loop.target)
        return hook("each_unpacked", loop.iter, items, pattern) if pattern else items

    def visit_If(self, node: ast.If | ast.IfExp | ast.While | ast.Assert) -> Any:
        return self.generic_visit(node, test=self.truth(node.test))

    visit_IfExp = visit_While = visit_Assert = visit_If

    def visit_For(self, node: ast.For) -> Any:
        return self.generic_visit(node, iter=self.looped(node))

    def visit_Starred(self, node: ast.Starred | ast.YieldFrom) -> Any:
        if isinstance(getattr(node, "ctx", None), ast.Store):
            return self.generic_visit(node)
        return changed(node, value=self.iterable(node.value))

    visit_YieldFrom = visit_Starred

    def visit_ListComp(self, node: scopes.Comprehension) -> Any:
        first, outer = self.looped(node.generators[0]), self.local
        bound = (name for each in node.generators for name in scopes.stored_names(each.target))
        self.local = outer | set(map(self.mangled, bound))
        loops = [
            self.generic_visit(
                each,
                iter=self.looped(each) if k else first,
                ifs=[*map(self.truth, each.ifs)],
            )
            for k, each in enumerate(node.generators)
        ]
        new, self.local = self.generic_visit(node, generators=loops), outer
        return new

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_Match(self, node: ast.Match) -> Any:
        """A pattern must stay a pattern. So the values that it names are read before it."""
        parts = [part for case in node.cases for part in ast.walk(case.pattern)]
        named = [self.visit(part.value) for part in parts if isinstance(part, ast.MatchValue)]
        takes_apart = any(
            isinstance(part, ast.MatchClass) and bool(part.patterns or part.kwd_patterns)
            for part in parts
        )
        subject = hook("subject", node.subject, self.visit(node.subject), takes_apart, *named)
        cases = [self.generic_visit(case, pattern=case.pattern) for case in node.cases]
        return changed(node, subject=subject, cases=cases)

    # Exceptions

    def watched(self, body: list[ast.stmt], at: ast.stmt, *caught: Any) -> list[ast.stmt]:
        """Shows a hook each exception that leaves `body`, before the user's code can drop it."""
        item = ast.withitem(hook("watching", at, *caught), None)
        return [ast.copy_location(ast.With([item], self.each(body)), at)]

    def visit_Try(self, node: ast.Try | ast.TryStar) -> Any:
        kinds = (each.type for each in node.handlers)
        caught = [thunk(self.visit(k)) if k and can_wait(k) else None for k in kinds]
        return self.generic_visit(node, body=self.watched(node.body, node, *caught))

    visit_TryStar = visit_Try

    def visit_With(self, node: ast.With) -> Any:
        return self.generic_visit(node, body=self.watched(node.body, node))

    def visit_withitem(self, node: ast.withitem) -> Any:
        manager = hook("manager", node.context_expr, self.visit(node.context_expr))
        return self.generic_visit(node, context_expr=manager)

    # Nested definitions

    def with_defaults(self, node: Any) -> Any:
        defaults = {
            name: self.each(getattr(node.args, name)) for name in ("defaults", "kw_defaults")
        }
        return changed(node, args=changed(node.args, **defaults))

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        return hook("made", node, self.with_defaults(node))

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Any:
        decorators = [hook("callee", each, self.place(each)) for each in node.decorator_list]
        made = ast.copy_location(hook("made", node).func, node)
        return changed(self.with_defaults(node), decorator_list=[*decorators, made])

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        """Its body runs as it is."""
        return [ast.copy_location(ast.Expr(hook("unfollowed", node)), node), node]

    def visit_TypeAlias(self, node: ast.AST) -> Any:
        return node
