"""Which bodies of `linalg.generic` lose their order, and that no result shows it."""

import itertools

import numpy as np
import pytest
from all_dtypes import BY_NAME
from marks import only
from mlir_cases import assert_same, converted, function_of, generic, on_device, on_reference, tensor
from mlir_interpreter import Interpreter
from mlir_programs import floats

from castwise.dialects import text

RANDOM = np.random.default_rng(0)


def op_names(source):
    return {op.name for op in converted(source).walk()}


def along_rows(element, body, inputs=1, total=None):
    matrix, vector = tensor(element, "?", "?"), tensor(total or element, "?")
    ins = {f"x{k}": matrix for k in range(inputs)}
    op = generic("%r", "i, j: " + "i, j | " * inputs + "i", ins, {"start": vector}, body)
    arguments = "".join(f"%{name}: {matrix}, " for name in ins) + f"%start: {vector}"
    return function_of(arguments, op, r=vector)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("%p = arith.mulf %a0, %a1 : f32\n%s = arith.addf %o0, %p : f32", "contract"),
        ("%p = arith.mulf %a0, %a1 : f32\n%s = arith.subf %o0, %p : f32", "contract"),
        ("%p = arith.subf %a0, %a1 : f32\n%s = arith.minnumf %p, %o0 : f32", "reduce"),
        ("%p = arith.mulf %a0, %a1 : f32\n%s = arith.subf %p, %o0 : f32", "loop"),
        ("%p = arith.mulf %a0, %o0 : f32\n%s = arith.addf %p, %a1 : f32", "loop"),
        ("%p = arith.addf %a0, %o0 : f32\n%s = arith.addf %p, %o0 : f32", "loop"),
        ("%s = arith.addf %a0, %a1 : f32", "loop"),
    ],
)
def test_only_a_known_combiner_is_reordered(body, wanted, build):
    source = along_rows("f32", f"{body}\nlinalg.yield %s : f32", inputs=2)
    assert op_names(source) & {"array.contract", "array.reduce", "array.loop"} == {
        f"array.{wanted}"
    }
    arguments = *RANDOM.integers(1, 4, (2, 3, 6)).astype("f4"), np.float32([1, -20, 3])
    assert_same(build(source)(*arguments), Interpreter(text.parse(source))("f", *arguments))


def test_fma_sums_products(build):
    source = along_rows("f32", "%s = math.fma %a0, %a1, %o0 : f32\nlinalg.yield %s : f32", inputs=2)
    assert "array.contract" in op_names(source)
    x, y = RANDOM.integers(1, 9, (2, 3, 6)).astype("f4")
    assert_same(build(source)(x, y, x[:, 0]), (x * y).sum(1) + x[:, 0])


def test_a_product_is_rounded_where_the_body_says(build):
    body = """%p = arith.mulf %a0, %a0 : f16
        %w = arith.extf %p : f16 to f32
        %s = arith.addf %o0, %w : f32
        linalg.yield %s : f32"""
    x = np.float16([[1 + 2**-10] * 4])
    got = build(along_rows("f16", body, total="f32"))(x, np.float32([0]))
    assert_same(got, (x * x).sum(1, dtype="f4"))


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_narrow_sums_accumulate_wide(name, build):
    source = along_rows(name, f"%s = arith.addf %a0, %o0 : {name}\nlinalg.yield %s : {name}")
    x = np.ones((1, 4096), BY_NAME[name])
    assert_same(build(source)(x, x[:, 0] * 0), np.array([4096], x.dtype))


@pytest.mark.parametrize(
    ("name", "reduce"),
    [
        *[(name, np.logical_or) for name in ("ori", "maxui", "minsi")],
        *[(name, np.logical_and) for name in ("andi", "muli", "minui", "maxsi")],
        *[(name, np.logical_xor) for name in ("xori", "addi", "subi")],
    ],
)
def test_reductions_of_i1(name, reduce, build):
    x = np.array([*itertools.product([False, True], repeat=4)])
    source = along_rows("i1", f"%s = arith.{name} %o0, %a0 : i1\nlinalg.yield %s : i1")
    compiled = build(source)
    assert_same(compiled(x[:, 1:], x[:, 0]), reduce.reduce(x, 1))
    assert_same(compiled(x[:, :0], x[:, 0]), x[:, 0])


ON_INTEGERS = "addi subi muli andi ori xori maxsi minsi maxui minui".split()  # noqa: SIM905
ON_FLOATS = ["addf", "subf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"]


@pytest.mark.parametrize(
    "element", only(["i8", "f32"], ["i8", "i16", "i32", "i64", "f32", "f16", "bf16", "f64"])
)
def test_a_reduction_of_nothing_leaves_the_output_as_it_was(element):
    dtype = BY_NAME[element]
    if element[0] == "i":
        names, start = ON_INTEGERS, [np.iinfo(dtype).min, -1, 0, 1, np.iinfo(dtype).max]
    else:
        names, start = ON_FLOATS, [-np.inf, -1, 0, np.inf, np.nan]
    for name in names:
        body = f"%s = arith.{name} %o0, %a0 : {element}\nlinalg.yield %s : {element}"
        got = on_reference(along_rows(element, body))(
            np.ones((5, 0), dtype), np.array(start, dtype)
        )
        assert_same(got, np.array(start, dtype))


def choosing(element, test, update, negated):
    """Over two axes, it keeps an element and its position along each."""
    kind = "cmpf" if element[0] == "f" else "cmpi"

    def select(new, old, declared):
        return f"arith.select %t, {', '.join([new, old][:: -1 if negated else 1])} : {declared}"

    best = f"arith.{update} %a0, %o1 : {element}" if update else select("%a0", "%o1", element)
    body = f"""%j = linalg.index 0 : index
        %k = linalg.index 2 : index
        %t = arith.{kind} {test} : {element}
        %best = {best}
        %at_j = {select("%j", "%o0", "index")}
        %at_k = {select("%k", "%o2", "index")}
        linalg.yield %at_j, %best, %at_k : index, {element}, index"""
    cube, vector, places = tensor(element, 2, "?", "?"), tensor(element, "?"), tensor("index", "?")
    outs = [("none", places), ("start", vector), ("none", places)]
    op = generic("%p, %r, %q", "j, i, k: j, i, k | i | i | i", {"x": cube}, outs, body)
    arguments = f"%x: {cube}, %start: {vector}, %none: {places}"
    return function_of(arguments, op, p=places, r=vector, q=places)


def awkward(element):
    floats = [-np.inf, np.inf, np.nan, 1, 2, 2, 3, 3]
    values = np.array(floats if element == "f32" else [-128, 127, -1, 0, 0, 5], BY_NAME[element])
    x = RANDOM.choice(values, (2, 24, 2))
    x[:, : len(values)] = values[:, None]
    return x, RANDOM.choice(values, 24), np.full(24, -1)


SELECTIONS = [
    ("f32", "ogt, %a0, %o1", "maximumf", False, "fold"),
    ("f32", "ole, %a0, %o1", "minimumf", False, "fold"),
    ("f32", "ogt, %o1, %a0", "", False, "fold"),
    ("f32", "oge, %a0, %o1", "", False, "fold"),
    ("i8", "uge, %o1, %a0", "", True, "fold"),
    ("i8", "sle, %a0, %o1", "minsi", False, "fold"),
    ("f32", "ogt, %o1, %a0", "", True, "loop"),  # a NaN is taken, and then so is the next
    ("f32", "ogt, %a0, %o1", "maxnumf", False, "loop"),
    ("f32", "ogt, %a0, %o1", "minimumf", False, "loop"),
    ("i8", "sgt, %a0, %o1", "maxui", False, "loop"),
    ("i8", "ne, %a0, %o1", "", False, "loop"),
]


@pytest.mark.parametrize("case", SELECTIONS, ids=str)
def test_selections_break_ties_and_meet_nans_as_the_loops_would(case, build):
    source, arguments = choosing(*case[:4]), awkward(case[0])
    assert op_names(source) & {"array.fold", "array.loop"} == {f"array.{case[4]}"}
    compiled, oracle = build(source), Interpreter(text.parse(source))
    assert_same(compiled(*arguments), oracle("f", *arguments))
    nothing = arguments[0][:, :, :0], *arguments[1:]
    assert_same(compiled(*nothing), oracle("f", *nothing))


@pytest.mark.parametrize("length", only([], [100_000]))
def test_a_long_argmax(length, device):
    x = RANDOM.integers(0, 1000, (2, 1, length)).astype("f4")
    got = on_device(choosing(*SELECTIONS[0][:4]))(x, np.float32([0]), np.int64([-1]))
    j, _, k = np.unravel_index(x.argmax(), x.shape)
    assert_same(got, (np.array([j]), np.float32([999]), np.array([k])))


CONVOLUTIONS = ["nchw_fchw", "nhwc_hwcf", "nhwc_fhwc", "ngchw_fgchw", "ngchw_gfchw", "nhwgc_gfhwc"]


@pytest.mark.parametrize("layout", CONVOLUTIONS)
def test_each_layout_of_a_convolution(layout, build):
    image, kernel = layout.split("_")
    result, shared = image.replace("c", "f"), {"n": 2, "g": 2, "c": 3, "f": 4}
    shapes = [
        [(shared | {"h": h, "w": w})[axis] for axis in axes]
        for axes, h, w in ((image, 7, 6), (kernel, 3, 2), (result, 3, 4))
    ]
    x, k, start = (floats(*shape, dtype=t) for shape, t in zip(shapes, ("i1", "i1", "i4")))
    a, b, c = (tensor(t, *shape) for shape, t in zip(shapes, ("i8", "i8", "i32")))
    op = f"""%r = linalg.conv_2d_{layout}
        {{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}}
        ins(%x, %k : {a}, {b}) outs(%c : {c}) -> {c}"""
    got = build(function_of(f"%x: {a}, %k: {b}, %c: {c}", op, r=c))(x, k, start)

    h, w = image.index("h"), image.index("w")
    windows = np.lib.stride_tricks.sliding_window_view(x.astype("i4"), (3, 3), (h, w))
    windows = windows.take([0, 2, 4], h)[..., ::2]
    taps = kernel.replace("h", "i").replace("w", "j")
    assert_same(got, start + np.einsum(f"{image}ij,{taps}->{result}", windows, k))
