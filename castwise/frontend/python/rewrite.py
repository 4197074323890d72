"""Rewrites a function so that its calls, and its reads and writes of state, go through hooks.

    self.time += rate(x)
    hooks.updating(hooks.attributes(self))["time"] += hooks.callee(hooks.module()["rate"])(x)

A variable, an attribute and an item all become a subscript, which Python accepts wherever it
accepts them. Every node keeps its place in the user's file, and calls are still made from the
user's frame. A nested function is left as it is, and is rewritten in turn when it is called.
"""

from __future__ import annotations

import ast
import copy
import functools
from collections.abc import Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from castwise.frontend.python import scopes, sources
from castwise.frontend.python.sources import Definition

_HOOKS = "\0hooks"
"""A constant in the tree. The compiled code holds the module of hooks in its place, so that no
name is added to the user's variables."""
_FUNCTION = "<function>"

_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Mod: "mod"},
    **{ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.BitXor: "xor"},
    **{ast.LShift: "lshift", ast.RShift: "rshift", ast.BitOr: "or", ast.BitAnd: "and"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}
"""The name of each operator's special method."""


def _is_literal(node: ast.AST) -> bool:
    """Python folds these, and the tracer knows a number in the source by that."""
    if isinstance(node, ast.BinOp):
        return _is_literal(node.left) and _is_literal(node.right)
    return (
        _is_literal(node.operand) if isinstance(node, ast.UnaryOp) else type(node) is ast.Constant
    )


def _pattern(target: ast.AST) -> tuple[Any, ...]:
    """For `a, (b, c)` it is `((), ((), ()))`: what is unpacked is not empty."""
    return tuple(map(_pattern, target.elts)) if isinstance(target, ast.Tuple | ast.List) else ()


def _hook(name: str, at: ast.AST, *arguments: Any) -> ast.Call:
    given = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    hook = ast.Attribute(ast.Constant(_HOOKS), name, ast.Load())
    return ast.copy_location(ast.Call(hook, given, []), at)


def _changed(node: Any, **fields: Any) -> Any:
    new = copy.copy(node)
    vars(new).update(fields)
    return new


def _thunk(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), body)


class _Rewriter(ast.NodeVisitor):
    """Each `visit_` method gives a new node, or a list of statements. The old tree is shared."""

    def __init__(self, found: Definition, free: Iterable[str]) -> None:
        self.node, self.inside = found
        self.local = {self.mangled(name) for name in scopes.local_names(self.node)}
        self.free = set(free)

    def mangled(self, name: str) -> str:
        return scopes.mangled(name, self.inside)

    def generic_visit(self, node: ast.AST, **ready: Any) -> Any:
        fields = {name: self.each(old) for name, old in ast.iter_fields(node) if name not in ready}
        return _changed(node, **fields, **ready)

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
            cell = _thunk(ast.Name(node.id, ast.Load()))
            holder = _hook("closure", node, cell) if free else _hook("module", node)
        elif isinstance(node, ast.Attribute):
            holder = _hook("attributes", node, self.place(node.value))
            key = ast.Constant(self.mangled(node.attr))
        elif isinstance(node, ast.Subscript):
            holder, key = _hook("items", node, self.place(node.value)), self.visit(node.slice)
        else:
            return self.visit(node)
        return ast.copy_location(ast.Subscript(holder, key, node.ctx), node)

    def visit_Name(self, node: ast.expr) -> Any:
        loaded = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return _hook("value", node, self.place(node)) if loaded else self.place(node)

    visit_Attribute = visit_Subscript = visit_Call = visit_Name

    def visit_Assign(self, node: ast.Assign) -> Any:
        if all(map(self.is_local, node.targets)):
            return self.generic_visit(node, value=self.place(node.value))
        value, patterns = self.visit(node.value), list(map(_pattern, node.targets))
        if len(patterns) == 1 and patterns[0]:
            value = _hook("unpacked", node.value, value, patterns[0])
        elif any(patterns):
            value = _hook("operand", node.value, value)
        return self.generic_visit(node, value=value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:
            return node
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        target, value = self.place(node.target), self.visit(node.value)
        if isinstance(target, ast.Name):
            old = _changed(target, ctx=ast.Load())
            new = _hook("in_place", node, _OPERATORS[type(node.op)], old, value)
            return ast.copy_location(ast.Assign([target], new), node)
        holder = _hook("updating", target, target.value)
        return _changed(node, target=_changed(target, value=holder), value=value)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        if self.is_local(node.target):
            return self.generic_visit(node)
        target = self.place(node.target)
        return _hook("assigned", node, target.value, target.slice, self.visit(node.value))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        """`from settings import gain` reads an attribute."""
        reads = []
        for alias in node.names:
            name = alias.asname or alias.name
            read = _hook("imported", node, node.module or "", node.level, alias.name)
            reads.append(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], read), node))
        return [node, *reads]

    # Calls and operators

    def call(self, node: ast.Call) -> Any:
        plain_super = isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args
        if plain_super and "__class__" in self.free:
            names = "__class__", scopes.parameters(self.node)[0]
            node = _changed(
                node, args=[ast.copy_location(ast.Name(n, ast.Load()), node) for n in names]
            )
        return self.generic_visit(node, func=_hook("callee", node.func, self.place(node.func)))

    def visit_keyword(self, node: ast.keyword) -> Any:
        value = self.visit(node.value)
        return _changed(node, value=value if node.arg else _hook("operand", node.value, value))

    def visit_Dict(self, node: ast.Dict) -> Any:
        new = self.generic_visit(node)
        pairs = zip(new.keys, new.values)
        return _changed(new, values=[v if key else _hook("operand", node, v) for key, v in pairs])

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        if _is_literal(node):
            return node
        return _hook("binary", node, _OPERATORS[type(node.op)], *self.each([node.left, node.right]))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if _is_literal(node):
            return node
        if isinstance(node.op, ast.Not):
            return _changed(node, operand=self.truth(node.operand))
        return _hook("unary", node, _OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> Any:
        operands, first = [node.left, *node.comparators], node.ops[0]
        if len(node.ops) > 1:
            left, *rest = (_hook("operand", node, self.visit(each)) for each in operands)
            return _changed(node, left=left, comparators=rest)
        if isinstance(first, ast.Is | ast.IsNot):
            found = _hook("identical", node, *map(self.place, operands))
        elif isinstance(first, ast.In | ast.NotIn):
            found = _hook("contains", node, self.visit(node.left), self.place(operands[1]))
        else:
            return _hook("binary", node, _OPERATORS[type(first)], *self.each(operands))
        return found if isinstance(first, ast.In | ast.Is) else ast.UnaryOp(ast.Not(), found)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        *tested, last = self.each(node.values)
        return _changed(node, values=[*(_hook("tested", node, each) for each in tested), last])

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        return self.generic_visit(node, value=_hook("shown", node, self.visit(node.value)))

    # Tests and iteration

    def truth(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BoolOp):
            joined: ast.expr = _changed(node, values=list(map(self.truth, node.values)))
            return joined
        return node if _is_literal(node) else _hook("truth", node, self.visit(node))

    def iterable(self, node: ast.expr) -> ast.expr:
        return _hook("iterable", node, self.visit(node))

    def looped(self, loop: ast.For | ast.comprehension) -> ast.expr:
        items, pattern = self.iterable(loop.iter), _pattern(loop.target)
        return _hook("each_unpacked", loop.iter, items, pattern) if pattern else items

    def visit_If(self, node: ast.If | ast.IfExp | ast.While | ast.Assert) -> Any:
        return self.generic_visit(node, test=self.truth(node.test))

    visit_IfExp = visit_While = visit_Assert = visit_If

    def visit_For(self, node: ast.For) -> Any:
        return self.generic_visit(node, iter=self.looped(node))

    def visit_Starred(self, node: ast.Starred | ast.YieldFrom) -> Any:
        if isinstance(getattr(node, "ctx", None), ast.Store):
            return self.generic_visit(node)
        return _changed(node, value=self.iterable(node.value))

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
        subject = _hook("subject", node.subject, self.visit(node.subject), takes_apart, *named)
        cases = [self.generic_visit(case, pattern=case.pattern) for case in node.cases]
        return _changed(node, subject=subject, cases=cases)

    # Exceptions

    def watched(self, body: list[ast.stmt], at: ast.stmt) -> list[ast.stmt]:
        """Shows a hook each exception that leaves `body`, before the user's code can drop it."""
        handler = ast.ExceptHandler(None, None, [ast.Expr(_hook("raised", at)), ast.Raise()])
        return [ast.copy_location(ast.Try(self.each(body), [handler], [], []), at)]

    def visit_Try(self, node: ast.Try | ast.TryStar) -> Any:
        return self.generic_visit(node, body=self.watched(node.body, node))

    visit_TryStar = visit_Try

    def visit_With(self, node: ast.With) -> Any:
        return self.generic_visit(node, body=self.watched(node.body, node))

    def visit_withitem(self, node: ast.withitem) -> Any:
        manager = _hook("manager", node.context_expr, self.visit(node.context_expr))
        return self.generic_visit(node, context_expr=manager)

    # Nested definitions

    def with_defaults(self, node: Any) -> Any:
        defaults = {
            name: self.each(getattr(node.args, name)) for name in ("defaults", "kw_defaults")
        }
        return _changed(node, args=_changed(node.args, **defaults))

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        return _hook("made", node, self.with_defaults(node))

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Any:
        decorators = [_hook("callee", each, self.place(each)) for each in node.decorator_list]
        made = ast.copy_location(_hook("made", node).func, node)
        return _changed(self.with_defaults(node), decorator_list=[*decorators, made])

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        """Its body runs as it is."""
        return [ast.copy_location(ast.Expr(_hook("unfollowed", node)), node), node]

    def visit_TypeAlias(self, node: ast.AST) -> Any:
        return node


def _scaffold(found: Definition, code: CodeType) -> ast.Module:
    """A module that gives the rewritten function the same free variables and private names."""
    node, rewriter = found.node, _Rewriter(found, code.co_freevars)
    body = rewriter.each(node.body)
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
    if scopes.statement_names(found.node) & scopes.declared_names(found.node):
        return None  # as `global np; import numpy as np`: there the name cannot be a subscript
    tree, flags = _scaffold(found, code), sources.future_flags(code)
    module, definitions = sources.compile_tree(tree, code.co_filename, flags)
    new = next(each for each in sources.nested_code(module) if each.co_name == _FUNCTION)

    def finished(part: CodeType) -> CodeType:
        constants = [
            finished(each) if isinstance(each, CodeType) else hooks if each == _HOOKS else each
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
