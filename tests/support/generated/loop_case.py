"""A generated loop program with its arguments, and the watch that keeps its answer unique.

The compiler may sum floats in any order. So a program is kept only if, in NumPy, every float that
it stores is a small multiple of a half, or else if it sums nothing.
"""

import ast
import inspect
import linecache
import random
import warnings
from dataclasses import dataclass, replace

import numpy as np

import castwise as cw
from generated import arguments as dtypes
from generated.loop_writer import HELPERS, Statements

RAISED = (IndexError, ValueError, OverflowError, AssertionError)
_DTYPES = {
    **{"i32": 6, "i64": 6, "f32": 5, "f64": 5, "f16": 2, "c64": 1, "c128": 1},
    **dict.fromkeys(["b8", "i8", "i16", "u8", "u16", "u32", "u64", "bf16"], 0.7),
    "c32": 0.3,
}
_SIZES = (6, *range(13, 25), 33, 40, 67, 67, 130, 300)
"""In all but the first, most loops are too long to be unrolled."""
_MOST_STEPS = 6000


class UnfitError(Exception):
    """The program takes too long, or has no one answer."""


def _kind(name):
    return "f" if name == "bf16" else name[0]


def _watch(value, is_variable):
    if type(value) is int and abs(value) > 2**20:
        raise UnfitError
    if isinstance(value, bool | int) or np.asarray(value).dtype.kind in "biu":
        return
    value = np.asarray(value)
    bytes_ = value.itemsize // (1 + (value.dtype.name.startswith("complex")))
    limit = {2: 100, 4: 2**15 if is_variable and not value.ndim else 200, 8: 2**20}[bytes_]
    if not np.all(abs(value.astype(complex)) <= limit):
        raise UnfitError


class _Watched(ast.NodeTransformer):
    """Counts the steps of loops, and looks at each value that is stored."""

    def visit_For(self, node):
        self.generic_visit(node).body.insert(0, ast.parse("step()").body[0])
        return node

    def visit_Assign(self, node):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        stored = target.elts if isinstance(target, ast.Tuple) else [target]
        lines = (f"watch({ast.unparse(each)}, {isinstance(each, ast.Name)})" for each in stored)
        return [node, *ast.parse("\n".join(lines)).body]

    visit_While, visit_AugAssign = visit_For, visit_Assign


@dataclass(frozen=True)
class LoopCase:
    seed: int
    source: str
    flavour: str
    """`exact`, `rounded`, or `gradient`, whose data are not whole numbers."""
    dtype: str
    other: str
    """The dtype of `z`."""
    n: int

    @property
    def file(self):
        return f"<loops {self.seed} {hash(self.source)}>"

    def function(self):
        text, scope = self.source + HELPERS, {"np": np}
        linecache.cache[self.file] = len(text), None, text.splitlines(True), self.file
        exec(compile(text, self.file, "exec"), scope)
        return scope["program"]

    def arguments(self):
        rng, n = np.random.default_rng(self.seed), self.n
        m = n + self.seed % 3

        def data(*shape, name=self.dtype):
            if self.flavour == "gradient":
                return rng.uniform(-2, 4, shape)
            parts = rng.integers(
                0 if name[0] in "ub" else -3, 2 if name == "b8" else 6, (2, *shape)
            )
            values = parts[0] + 1j * parts[1] if name[0] == "c" else parts[0]
            return values.astype(getattr(dtypes, name))

        made = {"x": data(n), "y": data(n), "z": data(n, name=self.other)}
        made |= {"a": data(n, m), "b": data(n, m), "c": data(3, n, m)}
        made["k"] = rng.integers(0, max(n, 1), n, np.int32 if self.seed % 2 else np.int64)
        made["e"] = np.sort(rng.integers(0, n + 1, n + 1))
        made["steps"] = int(rng.choice([0, 1, 2, 2, 3, 3, 4, 5, 5, 20, 21]))
        return [made[each.arg] for each in ast.parse(self.source).body[0].args.args]

    def fit(self, given=None):
        """The class of the error that NumPy raises, or None. `UnfitError` if it is no use."""
        if self.flavour == "gradient" and not self.loss()[1]:
            raise UnfitError
        fuel = iter(range(_MOST_STEPS))

        def step():
            if next(fuel, None) is None:
                raise UnfitError

        tree = ast.fix_missing_locations(_Watched().visit(ast.parse(self.source + HELPERS)))
        watch = (lambda *_: None) if self.flavour == "rounded" else _watch
        scope = {"np": np, "step": step, "watch": watch}
        exec(compile(tree, "<watched>", "exec"), scope)
        try:
            with warnings.catch_warnings(action="error"):
                warnings.filterwarnings("ignore", "overflow encountered in scalar")  # ints wrap
                scope["program"](*(given or self.arguments()))
        except RAISED as error:
            if self.flavour == "gradient":
                raise UnfitError from None
            return next(kind for kind in RAISED if isinstance(error, kind))
        except (TypeError, NameError, AttributeError, ArithmeticError, Warning):
            raise UnfitError from None
        return None

    def is_fit(self, given=None):
        try:
            self.fit(given)
        except UnfitError:
            return False
        return True

    def loss(self, differentiated=False):
        """A weighted sum of the results and the arrays afterwards, or its gradient."""
        program, given = self.function(), self.arguments()
        names = inspect.signature(program).parameters
        floats = [k for k, name in enumerate(names) if name in "xyzabc"]

        def loss(arrays):
            arguments = [
                arrays[floats.index(k)].copy() if k in floats else each
                for k, each in enumerate(given)
            ]
            total = sum(np.sum(np.sin(each + 0.0)) for each in program(*arguments))
            return total + sum(np.sum(np.sin(arguments[k])) for k in floats)

        return cw.grad(loss) if differentiated else loss, [given[k] for k in floats]

    def __str__(self):
        helpers = [
            each for each in HELPERS.split("\ndef ")[1:] if each.split("(")[0] in self.source
        ]
        given = [f"{x.dtype}{list(x.shape)}" if np.ndim(x) else str(x) for x in self.arguments()]
        about = f"# seed {self.seed}, {self.flavour}; arguments: {', '.join(given)}"
        return "\ndef ".join([f"{about}\n{self.source}", *helpers])


def loop_case(seed, largest=_SIZES[-1], double=True):
    """Draws programs until one is fit. The dtype stays, so that none is crowded out."""
    chance = random.Random(seed)
    (dtype,) = chance.choices(list(_DTYPES), list(_DTYPES.values()))
    flavour = "exact"
    if double and chance.random() < 0.08:
        flavour, dtype = "gradient", "f64"
    elif _kind(dtype) == "f" and double and chance.random() < 0.3:
        flavour = "rounded"
    mixed = flavour == "exact" and dtype not in ("bf16", "c32") and chance.random() < 0.25
    other = chance.choice(["b8", "i8", "u8", "i32", "i64", "f32", "f64"]) if mixed else dtype
    n = min(chance.choice(_SIZES), largest)
    while True:
        options = {"half": dtype in ("f16", "bf16", "c32"), "mixed": mixed}
        rounded = flavour == "rounded" or (flavour == "gradient" and chance.random() < 0.6)
        writer = Statements(chance, _kind(dtype), rounded=rounded, **options)
        case = LoopCase(seed, writer.function(), flavour, dtype, other, n)
        for size in dict.fromkeys([n, min(n, 40), min(n, 13)]):
            try:
                raised = (sized := replace(case, n=size)).fit()
            except UnfitError:
                continue
            if raised is None or chance.random() < (0.9 if writer.careless else 0.05):
                return sized
            break


def _variants(node):
    """The lists of statements, or the expressions, that could stand in a node's place."""
    if isinstance(node, ast.stmt) and not isinstance(node, ast.FunctionDef):
        yield from ([] if isinstance(node, ast.Return) else [[ast.Pass()]])
        yield from filter(None, (getattr(node, "body", None), getattr(node, "orelse", None)))
    elif isinstance(node, ast.BinOp):
        yield from (node.left, node.right)
    elif isinstance(node, ast.BoolOp):
        yield from node.values
    elif isinstance(node, ast.IfExp):
        yield from (node.body, node.orelse)
    elif isinstance(node, ast.List) and len(node.elts) > 1:
        yield from (ast.List([each], ast.Load()) for each in node.elts)


class _Replaced(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def smaller_cases(case):
    if case.n > 13:
        yield replace(case, n=13)
    for position, node in enumerate(ast.walk(ast.parse(case.source))):
        for number, _ in enumerate(_variants(node)):
            tree = ast.parse(case.source)
            old = list(ast.walk(tree))[position]
            source = ast.unparse(_Replaced(old, list(_variants(old))[number]).visit(tree)) + "\n"
            try:
                compile(source, "<smaller>", "exec")
            except SyntaxError:  # a `break` has lost its loop
                continue
            if not isinstance(old, ast.Pass):
                yield replace(case, source=source)
