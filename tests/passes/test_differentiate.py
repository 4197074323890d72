"""Every derivative rule, and its own derivative, against float64 finite differences."""

import numpy as np
import pytest
from all_dtypes import NAMES
from finite_differences import inner, numeric_gradient

from castwise.backends.reference import evaluate
from castwise.dialects import array, text
from castwise.dialects.elementwise import OPS
from castwise.dialects.promotion import Mode
from castwise.errors import DTypeError
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, C128, F64, I32
from castwise.ir.types import Tensor
from castwise.passes import pipeline
from castwise.rewriting.derivatives.elementwise import DERIVATIVES


def program(arguments, lines, results):
    """A checked callable. `arguments` and `results` map value names to types."""
    signature = ", ".join(f"%{name}: !array.nd<{kind}>" for name, kind in arguments.items())
    kinds = ", ".join(f"!array.nd<{kind}>" for kind in results.values())
    names = ", ".join(f"%{name}" for name in results)
    body = "\n".join(lines)
    module = text.parse(
        f"func.func @f({signature}) -> ({kinds}) attributes "
        f'{{array.options = #array.options<promotion = "numpy">}} {{\n'
        f"{body}\nfunc.return {names} : {kinds}\n}}"
    )
    pipeline.lower(module, "array")
    module = text.parse(text.render(module))
    return lambda *values: evaluate(module, values)


def type_text(value):
    return str(Tensor(value.dtype, value.shape))


def random_like(value, seed):
    real, imaginary = np.random.default_rng(seed).uniform(0.5, 1.5, (2, *value.shape))
    return np.asarray(real + 1j * imaginary if np.iscomplexobj(value) else real)


def check(line, result, values, second=True):
    """`line` computes a value of type `result` from %a, %b and %c."""
    arguments = {name: type_text(value) for name, value in zip("abc", values)}
    forward = [f"%r = array.{line} : {result}"]
    function = program(arguments, forward, {"r": result})
    seed = random_like(function(*values)[0], 0)
    moving = [k for k, value in enumerate(values) if dtypes.is_inexact(value.dtype)]
    variables = ", ".join(f"%{'abc'[k]}" for k in moving)
    kinds = [type_text(values[k]) for k in moving]

    def vjp(name, operands):
        results = ", ".join(f"%{name}{k}" for k in moving)
        return f"{results} = array.vjp {operands}, {variables} : {', '.join(kinds)}"

    arguments["g"] = result
    backward = [*forward, vjp("d", "%r, %g")]
    first = program(arguments, backward, {f"d{k}": kind for k, kind in zip(moving, kinds)})
    for k, gradient in zip(moving, first(*values, seed)):
        expected = numeric_gradient(lambda *xs: inner(seed, function(*xs)[0]), values, k)
        np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-7, strict=True)
    if not second:
        return

    weights = [random_like(values[k], k + 1) for k in moving]
    arguments |= {f"w{k}": kind for k, kind in zip(moving, kinds)}
    pairs = ", ".join(f"%{name}{k}" for name in "dw" for k in moving)
    twice = program(
        arguments, [*backward, vjp("h", pairs)], {f"h{k}": kind for k, kind in zip(moving, kinds)}
    )
    for k, curvature in zip(moving, twice(*values, seed, *weights)):
        expected = numeric_gradient(
            lambda *xs: sum(map(inner, weights, first(*xs, seed))), values, k
        )
        np.testing.assert_allclose(curvature, expected, rtol=1e-6, atol=1e-7, strict=True)


def inexact_loops():
    for name, row in OPS.items():
        for dtype in (F64, C128):
            inputs = {"where": (BOOL, dtype, dtype), "ldexp": (dtype, I32)}.get(
                name, (dtype,) * row.arity
            )
            try:
                loop = row.resolve([Tensor(each) for each in inputs], Mode())
            except DTypeError:
                continue
            if dtypes.is_inexact(loop.output) and not row.internal:
                yield pytest.param(name, loop, id=f"{name}-{NAMES[dtype]}")


POINTS = np.array([[0.3, -0.7, 0.45, -0.2], [0.8, 0.55, -1.3, -0.6], [1.7, -0.4, 0.1, 0.9]])
POSITIVE = ("sqrt", "log", "log2", "log10", "logit", "power", "float_power", "xlogy", "ndtri")
OTHER_POINTS = {
    "arccosh": [[1.2, 2.5, 7.0]],
    "gammaln": [[0.3, 4.5, 60.0, -0.4, -3.3]],
    "heaviside": [[-1.0, 2.0], [0.3, 0.4]],
}


@pytest.mark.parametrize(("name", "loop"), list(inexact_loops()))
def test_elementwise_rule(name, loop):
    points = abs(POINTS) if name in POSITIVE else POINTS
    if loop.inputs[-1] == C128:
        points = POINTS + 1j * np.roll(POINTS, 1, axis=1)
    elif name in OTHER_POINTS:
        points = np.array(OTHER_POINTS[name])
    values = [
        row > 0 if dtype == BOOL else (3 * row if dtype == I32 else row).astype(dtype)
        for row, dtype in zip(points, loop.inputs)
        for row in [row if dtype == C128 else row.real]
    ]
    operands = ", ".join(f"%{letter}" for letter in "abc"[: len(values)])
    check(f"{name} {operands}", str(Tensor(loop.output, values[0].shape)), values)


def test_exactly_the_ops_that_give_floats_have_rules():
    assert set(DERIVATIVES) == {case.values[0] for case in inexact_loops()}
    assert all(len(rules) == OPS[name].arity for name, rules in DERIVATIVES.items())


def data(*shape, seed=7):
    return np.random.default_rng(seed).uniform(-1.5, 1.5, shape)


WITH_ZEROS = np.array([[2.0, 3, 0.5, 4], [2, 0, 3, 4], [0, 3, 0, 2], [0, 2, 0, 0]])
STRUCTURAL = [
    ("cast %a", "c128[3]", [data(3)]),
    ("cast %a", "f64[3]", [data(3) + 1j]),
    ("broadcast %a", "f64[2, 3, 4]", [data(3, 1)]),
    ("reshape %a", "f64[3, 2]", [data(2, 3)]),
    ("view %a at [d1, 4 - 2 * d0]", "f64[3, 2]", [data(2, 5)]),
    ("view %a at [d0, d0 + 1]", "f64[3]", [data(3, 4)]),
    ("view %a at [1, d1]", "f64[2, 3]", [data(2, 3)]),
    ("view %a at [2]", "f64", [data(4)]),
    ("view %a at [d0 + d1]", "f64[4, 3]", [data(6)]),
    ("view %a at [2 * d0 + d2, d1 + d3]", "f64[2, 2, 3, 2]", [data(5, 3)]),
    ("view %a at [d0]", "f64[0]", [data(3)]),
    ("update %a, %b at [d0 + 1, 2 * d1]", "f64[3, 3]", [data(3, 3), data(2, 2)]),
    ("extend %a axis 1 start -2 mode wrap", "f64[2, 3]", [data(2, 3)]),
    *(
        (f"extend %a axis 0 start 2 mode {mode}", "f64[6, 2]", [data(3, 2)])
        for mode in array.ExtendOp.MODES
    ),
    ("interleave %a, %b", "f64[3, 2]", [data(3), data(3, seed=1)]),
    ("gather %a, %b axis 1", "f64[2, 4]", [data(2, 3), np.array([[0, 2, 2, 9], [1, -4, 0, 1]])]),
    ("gather %a, %b axis 0", "f64[2, 2]", [data(3, 1), np.array([[0, 2], [2, 2]], np.int32)]),
    ("reduce deviation %a axes [0, 2]", "f64[2]", [data(2, 2, 3)]),
    ("reduce multiply %a axes [1]", "f64[4]", [WITH_ZEROS]),
    ("reduce multiply %a axes [0]", "c128[2]", [data(3, 2) + 1j * data(3, 2, seed=1)]),
    ("scan multiply %a axis 1", "f64[4, 4]", [WITH_ZEROS]),
]
for kind in array.REORDERABLE:
    if kind in DERIVATIVES:
        STRUCTURAL.append((f"reduce {kind} %a axes [0, 2]", "f64[2]", [data(2, 2, 3)]))
        # The first prefix of a hypot keeps its sign in NumPy, and loses it in a fold.
        scanned = abs(data(5, 2)) if kind == "hypot" else data(5, 2)
        STRUCTURAL.append((f"scan {kind} %a axis 0", "f64[5, 2]", [scanned]))


@pytest.mark.parametrize(("line", "result", "values"), STRUCTURAL, ids=[c[0] for c in STRUCTURAL])
def test_structural_rule(line, result, values):
    check(line, result, values)


@pytest.mark.parametrize(
    ("line", "result", "values"),
    [
        ("maximum %a, %b", "f64[2]", [np.array([1.0, 2]), np.array([1.0, 0])]),
        ("clip %a, %b, %c", "f64[2]", [np.array([0.0, 1]), np.zeros(2), np.ones(2)]),
        ("reduce maximum %a axes [0]", "f64", [np.array([3.0, 1, 3])]),
        ("absolute %a", "f64[1]", [np.zeros(1)]),
        ("absolute %a", "f64[1]", [np.zeros(1, complex)]),
        ("hypot %a, %b", "f64[1]", [np.zeros(1), np.zeros(1)]),
        ("heaviside %b, %a", "f64[1]", [np.ones(1), np.zeros(1, int)]),
        ("power %a, %b", "f64[3]", [np.zeros(3), np.array([0, 1, 2])]),
    ],
)
def test_a_kink_gets_the_mean_of_its_slopes(line, result, values):
    check(line, result, values, second=False)


def test_narrow_cotangents_are_rounded_once():
    lines = [
        "%small = array.constant 0.0001 : f16",
        "%large = array.constant 10000.0 : f16",
        "%0 = array.multiply %x, %large : f16",
        "%1 = array.multiply %0, %small : f16",
        "%2 = array.vjp %1, %small, %x : f16",
    ]
    (gradient,) = program({"x": "f16"}, lines, {"2": "f16"})(np.float16(1))
    assert gradient == np.float16(float(np.float16(0.0001)) ** 2 * 10000) != 0


def test_a_long_chain_needs_no_recursion():
    lines = [f"%{k + 1} = array.negative %{k} : f64" for k in range(1501)]
    lines.append("%d = array.vjp %1501, %0, %0 : f64")
    assert program({"0": "f64"}, lines, {"d": "f64"})(np.float64(3)) == [-3]
