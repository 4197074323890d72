import numpy as np
import pytest

import castwise as cw

RNG = np.random.default_rng(0)
X = RNG.integers(1, 9, (300, 200)).astype(np.float32)
LABELS = RNG.integers(-200, 200, 300)

HOISTED = {
    "cast": lambda x, i: x.astype(np.int16).T[i, np.arange(300)],
    "broadcast": lambda x, i: (x - x.max(axis=1, keepdims=True) + x[0] * 2)[np.arange(300), i],
    "rows": lambda x, i: np.where(x > 4, x * x, -1)[i[:9]],
    "pairs": lambda x, i: (-x)[i, i[::-1]],
    "along": lambda x, i: np.take_along_axis(x + np.arange(200, dtype=x.dtype), i[:, None], 1),
}
KEPT = {
    "most": lambda x, i: (x * x)[i],
    "pairs": lambda x, i: (x + x[0])[i, i[::-1]],
    "two tables": lambda x, i: (np.cumsum(x, 0) + np.cumsum(x, 1))[i[:9]],
}


def tables(function):
    lowered = cw.jit(function).lower(X, LABELS, target="nvidia")
    return lowered.ir("kernel").count("it is indexed by an array")


@pytest.mark.parametrize("function", [*HOISTED.values(), *KEPT.values()])
def test_the_same_elements_are_picked(function, device):
    np.testing.assert_array_equal(cw.jit(function, device=device)(X, LABELS), function(X, LABELS))


def test_a_table_is_stored_only_where_that_is_cheaper():
    assert [tables(HOISTED[name]) for name in ("cast", "rows", "pairs")] == [0, 0, 0]
    assert all(map(tables, KEPT.values()))


def test_the_whole_of_a_formula_with_a_reduction_is_not_stored():
    lowered = cw.jit(HOISTED["broadcast"]).lower(X, LABELS, target="nvidia")
    assert "kernel.alloc : f32[s0, s1]" not in lowered.ir("kernel")


def test_a_short_row_of_a_table_is_loaded_as_one_vector():
    image, colours = np.zeros((2867, 5564), np.uint8), np.zeros((256, 4), np.float32)
    lowered = cw.jit(lambda x, table: table[x]).lower(image, colours, target="nvidia")
    assert lowered.ir("kernel").count("kernel.load") == 2
    assert "float4 *)(in1 + " in lowered.source
