"""Each family of functions as kernels, at sizes with tails. `--long` runs every case there."""

import numpy as np
import pytest
from against_numpy import agrees, lines

import castwise as cw

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "x": RANDOM.uniform(-2, 2, (19, 37)).astype(np.float32),
    "k": RANDOM.integers(-19, 19, 19),
}
FAMILIES = """
np.pad(x, 1, "reflect")[2:, 2:] + np.roll(x, 3, 1) + np.triu(x) + np.gradient(x, axis=0)
x[k] + np.take_along_axis(x, k[:, None], 1) + np.concatenate([x[:, 5:], x[:, :5]], 1)
x.mean(1), x.std(1), np.linalg.norm(x, axis=1), np.nanmax(x, 1), x.argmin(1), x @ x[0]
x.cumsum(), np.einsum("ij,kj->ik", x, x)
x[np.arange(19), k] = 0; x[k, 3] = x[:, 4]; x
"""


@pytest.mark.oclgrind
@pytest.mark.parametrize("source", lines(FAMILIES))
def test_agrees_with_numpy(source, device):
    agrees(source, ARRAYS, device)


@pytest.mark.oclgrind
def test_an_index_out_of_range_raises_and_leaves_the_function_usable(device):
    take, table = cw.jit(lambda table, k: table[k]), ARRAYS["x"][0]
    for wild in (37, -38, 2**40, -(2**62)):
        message = r"test_on_device.py:\d+: an index is out of bounds"
        with pytest.raises(IndexError, match=message) as info:
            take(table, np.array([0, wild, 1]))
        assert info.value.place.file == __file__
    np.testing.assert_array_equal(take(table, np.array([36, -37, 1])), table[[36, 0, 1]])


def test_a_product_is_never_stored():
    x = np.zeros((300, 200), np.float32)
    assert len(cw.jit(lambda x: np.tanh(x @ x.T)).lower(x, target="nvidia").kernels) == 1
