import numpy as np
import pytest
from all_dtypes import BY_NAME
from written_ir import before_and_after, function_text

from castwise.passes.expand_reductions import ExpandReductions
from castwise.passes.promote_types import PromoteTypes

ORDERED = ["maximum", "minimum", "fmax", "fmin"]
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]


def expanded(tensor, body, x):
    source = function_text({"x": tensor}, body)
    return before_and_after(source, [PromoteTypes(), ExpandReductions()], [x])


def assert_same(tensor, body, x):
    for line, before, after in zip(body, *expanded(tensor, body, x), strict=True):
        assert after.dtype == before.dtype
        np.testing.assert_array_equal(after.astype(complex), before.astype(complex), line)


@pytest.mark.parametrize(
    ("dtype", "kinds"),
    [
        ("bool", ["logical_and", "logical_or", "logical_xor", *ORDERED]),
        ("i8", ["add", "multiply", "gcd", *ORDERED, *BITWISE]),
        ("u64", ["add", "multiply", *ORDERED, *BITWISE]),
        *((name, ["add", "multiply", *ORDERED]) for name in ("f16", "bf16", "f32", "f64", "c64")),
    ],
)
def test_reductions_of_small_integers_are_the_same_in_any_order(dtype, kinds):
    x = np.random.default_rng(0).choice([-2, -1, 0, 1, 1, 2], (5, 7)).astype(BY_NAME[dtype])
    shapes = {"[0]": "[m]", "[1]": "[n]", "[0, 1]": ""}
    body = [f"reduce {k} %x axes {axes} : {dtype}{s}" for k in kinds for axes, s in shapes.items()]
    assert_same(f"{dtype}[n, m]", body, x)


def test_nan_and_ties_go_as_in_numpy():
    nan, inf = np.nan, np.inf
    x = np.array([[1, 3, 3, 1], [1, nan, 9, nan], [-inf] * 4, [inf] * 4, [nan] * 4], np.float32)
    body = [f"reduce {kind} %x axes [1] : i64[n]" for kind in ("argmax", "argmin")]
    assert_same("f32[n, m]", body + [f"reduce {k} %x axes [1] : f32[n]" for k in ORDERED], x)


def test_an_empty_reduction_gives_the_identity():
    body = [f"reduce {kind} %x axes [0] : f32" for kind in ("add", "multiply")]
    assert expanded("f32[n]", body, np.zeros(0, np.float32)) == ([0, 1], [0, 1])


def test_float16_accumulates_wide():
    x = np.array([60000, 60000, -60000, -60000, 1], np.float16)
    assert expanded("f16[n]", ["reduce add %x axes [0] : f16"], x) == ([1], [1])


def test_deviation_keeps_its_digits_far_from_zero():
    x = (1e6 + np.random.default_rng(0).normal(size=1000)).astype(np.float32)
    before, after = expanded("f32[n]", ["reduce deviation %x axes [0] : f32"], x)
    np.testing.assert_allclose(after, before, rtol=1e-6)


@pytest.mark.parametrize("length", [1, 200])
def test_scans(length):
    x = np.random.default_rng(0).integers(-100, 100, (length, 2), np.int32)
    tensor = f"i32[{length}, 2]"
    kinds = ("add", "maximum", "bitwise_xor")
    assert_same(
        tensor, [f"scan {k} %x axis {axis} : {tensor}" for k in kinds for axis in (0, 1)], x
    )
