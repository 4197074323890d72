"""Each `arith` and `math` op on tensors of edge values, against Python's integers and NumPy."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
import scipy.special
from all_dtypes import BY_NAME
from marks import only
from mlir_cases import assert_same, tensor

WIDTHS = (1, 8, 16, 32, 64)
FLOATS = ("f16", "bf16", "f32", "f64")
UNDEFINED = None


def program(arguments, ops):
    """`ops` has the text and the result types of each op."""
    lines, names, types = [], [], []
    for k, (op, *results) in enumerate(ops):
        own = [f"%r{k}_{j}" for j in range(len(results))]
        lines.append(f"{', '.join(own)} = {op}")
        names, types = names + own, types + results
    body, types = "\n".join(lines), ", ".join(types)
    return (
        f"func.func @f({arguments}) -> ({types}) {{\n{body}\nreturn {', '.join(names)} : {types}}}"
    )


def signed(number, width):
    return (number + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


def stored(numbers, width):
    dtype = bool if width == 1 else f"i{width // 8}"
    return np.array([signed(n, width) for n in numbers]).astype(dtype)


def edges(width):
    top = 2 ** (width - 1)
    return sorted({signed(n, width) for n in (0, 1, 2, 3, 7, -1, -2, -7, 100, top, top - 1)})


def truncating(a, b):
    return math.trunc(Fraction(a, b))


def integer_ops(width):
    def on_unsigned(function):
        return lambda a, b: function(a % 2**width, b % 2**width)

    def dividing(function):
        return lambda a, b: function(a, b) if b else UNDEFINED

    def shifting(function):
        return lambda a, b: function(a, b) if 0 <= b < width else UNDEFINED

    def ceiling(a, b):
        return -(-a // b)

    def power(a, b):
        return pow(a, b, 2**width) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0 if a else None

    return {
        "arith.addi": operator.add,
        "arith.subi": operator.sub,
        "arith.muli": operator.mul,
        "arith.andi": operator.and_,
        "arith.ori": operator.or_,
        "arith.xori": operator.xor,
        "arith.divsi": dividing(truncating),
        "arith.remsi": dividing(lambda a, b: a - b * truncating(a, b)),
        "arith.floordivsi": dividing(operator.floordiv),
        "arith.ceildivsi": dividing(ceiling),
        "arith.divui": on_unsigned(dividing(operator.floordiv)),
        "arith.remui": on_unsigned(dividing(operator.mod)),
        "arith.ceildivui": on_unsigned(dividing(ceiling)),
        "arith.minsi": min,
        "arith.maxsi": max,
        "arith.minui": on_unsigned(min),
        "arith.maxui": on_unsigned(max),
        "arith.shli": shifting(operator.lshift),
        "arith.shrsi": shifting(operator.rshift),
        "arith.shrui": on_unsigned(shifting(operator.rshift)),
        "math.ipowi": power,
    }


def assert_integers(got, wanted, width, name):
    defined = [n is not UNDEFINED for n in wanted]
    expected = stored([n or 0 for n in wanted], width)
    assert got.dtype == expected.dtype, name
    np.testing.assert_array_equal(got[defined], expected[defined], name)


@pytest.mark.parametrize("width", WIDTHS)
def test_integer_arithmetic(width, build):
    a, b = zip(*itertools.product(edges(width), repeat=2))
    t, flags, ops = tensor(f"i{width}", "?"), tensor("i1", "?"), integer_ops(width)
    lines = [(f"{name} %a, %b : {t}", t) for name in ops]
    lines += [(f"math.{name} %a : {t}", t) for name in ("absi", "ctpop", "ctlz", "cttz")]
    lines += [(f"arith.mul{s}i_extended %a, %b : {t}", t, t) for s in "su"]
    lines += [(f"arith.addui_extended %a, %b : {t}, {flags}", t, flags)]
    *got, carry = build(program(f"%a: {t}, %b: {t}", lines))(stored(a, width), stored(b, width))

    ua, ub = ([n % 2**width for n in each] for each in (a, b))
    bits = [format(n, f"0{width}b") for n in ua]
    wanted = {name: list(map(function, a, b)) for name, function in ops.items()} | {
        "absi": list(map(abs, a)),
        "ctpop": [each.count("1") for each in bits],
        "ctlz": [width - len(each.lstrip("0")) for each in bits],
        "cttz": [width - len(each.rstrip("0")) for each in bits],
        "signed low": [x * y for x, y in zip(a, b)],
        "signed high": [x * y >> width for x, y in zip(a, b)],
        "unsigned low": [x * y for x, y in zip(ua, ub)],
        "unsigned high": [x * y >> width for x, y in zip(ua, ub)],
        "sum": [x + y for x, y in zip(a, b)],
    }
    for result, (name, numbers) in zip(got, wanted.items(), strict=True):
        assert_integers(result, numbers, width, name)
    assert carry.tolist() == [x + y >= 2**width for x, y in zip(ua, ub)]


@pytest.mark.parametrize("width", WIDTHS)
def test_integer_predicates(width, build):
    a, b = zip(*itertools.product(edges(width), repeat=2))
    t = tensor(f"i{width}", "?")
    names = ["eq", "ne", *(sign + order for sign in "su" for order in ("lt", "le", "gt", "ge"))]
    lines = [(f"arith.cmpi {name}, %a, %b : {t}", tensor("i1", "?")) for name in names]
    got = build(program(f"%a: {t}, %b: {t}", lines))(stored(a, width), stored(b, width))
    for name, result in zip(names, got):
        read = (lambda n: n % 2**width) if name[0] == "u" else int
        compare = getattr(operator, name[-2:])
        assert result.tolist() == [compare(read(x), read(y)) for x, y in zip(a, b)], name


@pytest.mark.parametrize("width", WIDTHS)
def test_casts_from_integers(width, build):
    a, t, cases = edges(width), tensor(f"i{width}", "?"), []
    ua = [n % 2**width for n in a]
    for other in set(WIDTHS) - {width}:
        ops = {"trunci": a} if other < width else {"extsi": a, "extui": ua}
        cases += [(op, f"i{other}", stored(numbers, other)) for op, numbers in ops.items()]
    cases.append(("index_cast", "index", stored(a, 64)))
    for name in ("f16", "f32"):
        with np.errstate(over="ignore"):
            cases.append(("sitofp", name, np.array(a, np.int64).astype(BY_NAME[name])))
            cases.append(("uitofp", name, np.array(ua, np.uint64).astype(BY_NAME[name])))
    lines = [(f"arith.{op} %a : {t} to {tensor(e, '?')}", tensor(e, "?")) for op, e, _ in cases]
    got = build(program(f"%a: {t}", lines))(stored(a, width))
    assert_same(got, tuple(wanted for *_, wanted in cases))


def test_casts_from_floats(build):
    x, t = np.float32([0.0, 0.9, 1.0, 1.5, 127.9, 1.00048828125]), tensor("f32", 6)
    cases = [
        ("fptosi %n", "i8", np.int8([0, 0, -1, -1, -127, -1])),
        ("fptosi %n", "i64", np.int64([0, 0, -1, -1, -127, -1])),
        ("fptoui %twice", "i8", np.uint8([0, 1, 2, 3, 255, 2]).view("i1")),
        ("truncf %x", "f16", x.astype("f2")),
        ("truncf %x", "bf16", x.astype(BY_NAME["bf16"])),
        ("bitcast %n", "i32", (-x).view("i4")),
    ]
    lines = [(f"arith.{op} : {t} to {tensor(e, 6)}", tensor(e, 6)) for op, e, _ in cases]
    got = build(program(f"%x: {t}, %n: {t}, %twice: {t}", lines))(x, -x, 2 * x)
    assert_same(got, tuple(wanted for *_, wanted in cases))


def float_pairs(name):
    values = [0.0, -0.0, 1.0, -1.5, 2.5, 0.5, 3.0, np.inf, -np.inf, np.nan]
    return np.array([*itertools.product(values, repeat=2)]).T.astype(BY_NAME[name], order="C")


def skip_demoted(name, build):
    from castwise.runtime.selection import select_device

    if name == "f64" and build.__name__ == "on_device" and not select_device().target.double:
        pytest.skip("the device has no double")


@pytest.mark.parametrize("name", FLOATS)
def test_float_arithmetic_and_predicates(name, build):
    skip_demoted(name, build)
    (a, b), t = float_pairs(name), tensor(name, "?")
    x, y = a.astype(float), b.astype(float)
    zeros, unordered = (x == 0) & (y == 0), np.isnan(x) | np.isnan(y)
    with np.errstate(all="ignore"):
        exact = {
            "arith.addf": x + y,
            "arith.subf": x - y,
            "arith.mulf": x * y,
            "arith.maximumf": np.where(zeros, x + y, np.maximum(x, y)),
            "arith.minimumf": np.where(zeros, -(-x - y), np.minimum(x, y)),
            "math.copysign": np.copysign(x, y),
        }
        either_zero = {"arith.maxnumf": np.fmax(x, y), "arith.minnumf": np.fmin(x, y)}
    ordered = {"eq": x == y, "gt": x > y, "ge": x >= y, "lt": x < y, "le": x <= y, "ne": x != y}
    truths = {"ord": ~unordered, "uno": unordered, "false": x < -np.inf, "true": ~(x < -np.inf)}
    truths |= {f"o{k}": v & ~unordered for k, v in ordered.items()}
    truths |= {f"u{k}": v | unordered for k, v in ordered.items()}
    lines = [(f"{op} %a, %b : {t}", t) for op in exact | either_zero]
    lines += [(f"arith.cmpf {op}, %a, %b : {t}", tensor("i1", "?")) for op in truths]
    got = iter(build(program(f"%a: {t}, %b: {t}", lines))(a, b))
    for wanted in exact.values():
        assert_same(next(got), wanted.astype(a.dtype))
    for wanted in either_zero.values():
        assert_same(next(got), wanted.astype(a.dtype), rtol=1e-300)
    assert_same(tuple(got), tuple(truths.values()))


UNARY = {
    **{n: getattr(np, n) for n in ["cbrt", "ceil", "cos", "cosh", "exp", "exp2", "expm1", "floor"]},
    **{n: getattr(np, n) for n in ["log", "log10", "log1p", "log2", "sin", "sinh", "sqrt", "tan"]},
    **{f"a{n}": getattr(np, f"arc{n}") for n in ["cos", "cosh", "sin", "sinh", "tan", "tanh"]},
    **{"tanh": np.tanh, "trunc": np.trunc, "absf": np.abs, "roundeven": np.rint},
    "erf": scipy.special.erf,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": lambda x: np.copysign(np.floor(abs(x) + 0.5), x),
}


@pytest.mark.parametrize("name", only(["f16", "f32"], FLOATS))
def test_math_functions(name, build):
    skip_demoted(name, build)
    (a, b), t, ints = float_pairs(name), tensor(name, "?"), tensor("i32", "?")
    n = np.resize(np.int32([0, 1, 2, -3, 2**24 + 1, 5, -2]), len(a))
    x, y = a.astype(float), b.astype(float)
    lines = [(f"math.{op} %a : {t}", t) for op in UNARY] + [(f"arith.negf %a : {t}", t)]
    lines += [(f"{op} %a, %b : {t}", t) for op in ("math.atan2", "math.powf", "arith.divf")]
    lines += [(f"math.fpowi %a, %n : {t}, {ints}", t)]
    got = build(program(f"%a: {t}, %b: {t}, %n: {ints}", lines))(a, b, n)
    with np.errstate(all="ignore"):
        wanted = [*(f(x) for f in UNARY.values()), -x, np.arctan2(x, y), x**y, x / y, x**n]
        wanted = tuple(each.astype(a.dtype) for each in wanted)
    assert_same(got, wanted, rtol={"f16": 1e-3, "bf16": 8e-3, "f32": 2e-6, "f64": 1e-14}[name])


@pytest.mark.parametrize(
    ("name", "a", "b", "c", "fused"),
    [
        ("f32", 1 + 2.0**-12, 1 + 2.0**-12, -1 - 2.0**-11, 2.0**-24),
        # The product is a tie in float16, which a term below float32's last digit breaks.
        ("f16", 683.0, 3.0, 2.0**-20, 2050.0),
    ],
)
def test_only_fma_is_contracted(name, a, b, c, fused, build):
    t, dtype = tensor(name, 1), BY_NAME[name]
    lines = [(f"math.fma %a, %b, %c : {t}", t), (f"arith.mulf %a, %b : {t}", t)]
    lines += [(f"arith.addf %r1_0, %c : {t}", t)]
    a, b, c = (np.array([each], dtype) for each in (a, b, c))
    got = build(program(f"%a: {t}, %b: {t}, %c: {t}", lines))(a, b, c)
    assert_same(got, (np.array([fused], dtype), a * b, a * b + c))
    assert got[0] != got[2]


def test_index_arithmetic_on_sizes_keeps_its_signs(build):
    """These stay index expressions, and must agree with the same ops on data."""
    ops = {k: v for k, v in integer_ops(64).items() if "div" in k or "rem" in k or "min" in k}
    lines = [("arith.constant 0 : index", "index"), ("arith.constant 3 : index", "index")]
    lines += [("tensor.dim %x, %r0_0 : tensor<?xf32>", "index")]
    lines += [("arith.constant 5 : index", "index"), ("arith.subi %r2_0, %r3_0 : index", "index")]
    for k, name in enumerate(ops):
        first = 5 + 4 * k
        lines += [
            (f"{name} %r4_0, %r1_0 : index", "index"),
            (f"arith.maxsi %r{first}_0, %r4_0 : index", "index"),
            (f"arith.subi %r{first + 1}_0, %r4_0 : index", "index"),
            (f"tensor.empty(%r{first + 2}_0) : tensor<?xi8>", "tensor<?xi8>"),
        ]
        if name.endswith("ui"):  # of a negative number, far too long for a tensor
            lines[-1] = ("tensor.empty(%r0_0) : tensor<?xi8>", "tensor<?xi8>")
    function = build(program("%x: tensor<?xf32>", lines))
    for length in (0, 1, 3, 5, 9):
        got = function(np.zeros(length, "f4"))
        for k, (name, op) in enumerate(ops.items()):
            wanted = signed(op(length - 5, 3), 64)
            assert got[5 + 4 * k] == wanted, name
            assert name.endswith("ui") or len(got[8 + 4 * k]) == max(wanted - length + 5, 0), name


def test_what_mlir_leaves_undefined_has_one_value(build):
    t, floats = tensor("i32", 2), tensor("f32", 2)
    dividing = [name for name in integer_ops(32) if "div" in name or "rem" in name]
    lines = [(f"{name} %a, %zero : {t}", t) for name in dividing]
    lines += [(f"arith.{name} %a, %wide : {t}", t) for name in ("shli", "shrui", "shrsi")]
    lines += [(f"arith.fptosi %x : {floats} to {t}", t)]
    source = program(f"%a: {t}, %zero: {t}, %wide: {t}, %x: {floats}", lines)
    got = build(source)(*np.int32([[5, -5], [0, 0], [32, 99]]), np.float32([np.nan, 1e20]))
    wanted = [[0, 0]] * (len(dividing) + 2) + [[0, -1], [0, 2**31 - 1]]
    assert_same(got, tuple(np.int32(wanted)))
