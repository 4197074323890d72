"""The evaluator itself promotes first, so the value before the pass is NumPy's own."""

import itertools

import numpy as np
import pytest
from all_dtypes import BY_NAME, NAMES
from written_ir import before_and_after, function_text

from castwise.passes.promote_types import PromoteTypes

NUMPY_TYPES = [name for name in BY_NAME if name not in ("bf16", "c32")]


def promoted(arguments, body, values, options=""):
    return before_and_after(function_text(arguments, body, options), [PromoteTypes()], values)[1]


@pytest.mark.parametrize("left", NUMPY_TYPES)
def test_numpy_mode_gives_numpys_values_for_every_pair(left):
    x = np.array([[0], [1], [100]]).astype(BY_NAME[left])
    others = {name: np.array([1, 3, 127, 7]).astype(BY_NAME[name]) for name in NUMPY_TYPES}
    pairs = list(itertools.product(["multiply", "divide", "less"], others))
    expected = [getattr(np, op)(x, others[name]) for op, name in pairs]
    body = [f"{op} %x, %{n} : {NAMES[e.dtype]}[n, m]" for (op, n), e in zip(pairs, expected)]
    arguments = {"x": f"{left}[n, 1]"} | {name: f"{name}[m]" for name in others}
    results = promoted(arguments, body, [x, *others.values()], "promotion = numpy")
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def test_integers_wrap_in_their_own_type_before_a_cast():
    body = ["multiply %x, %x : i8[n]", "cast %0 : i64[n]", "reduce add %x axes [0] : i64"]
    _, product, total = promoted({"x": "i8[n]"}, body, [np.array([100, 100], np.int8)])
    assert product.tolist() == [16, 16]
    assert total == 200


@pytest.mark.parametrize(
    ("types", "a", "b"),
    [
        (("i64", "u64"), [-1, 2**63 - 1, 5], [2**64 - 1, 2**63, 5]),
        (("i32", "f32"), [2**24 + 1, -(2**24) - 1, 5], [2.0**24, -(2.0**24), 5]),
    ],
)
def test_comparisons_are_exact_without_a_common_type(types, a, b):
    arguments = {name: f"{each}[n]" for name, each in zip("ab", types)}
    body = [f"{op} %a, %b : bool[n]" for op in ("less", "equal", "greater")]
    values = [np.array(each, BY_NAME[name]) for each, name in zip((a, b), types)]
    results = np.stack(promoted(arguments, body, values), axis=1)
    assert results.tolist() == [[x < y, x == y, x > y] for x, y in zip(a, b)]
