"""An unrolled loop builds a few kernels, however many steps it has, and gives NumPy's results."""

import re

import numpy as np
import pytest
from marks import only
from tracing import assert_like_numpy, run_on_device

import castwise as cw


def recurrence(x):
    y = x.copy()
    for j in list(range(1, x.shape[1])):
        y[:, j] = (y[:, j - 1] * 3 + x[:, -j] + j) % 1009
    return y


def numbers(*shape):
    return np.random.default_rng(0).integers(0, 99, shape, dtype=np.int32)


@pytest.mark.parametrize("target", only(["cpu"], ["cpu", "nvidia"]))
def test_more_steps_make_no_more_kernels(target):
    short, long = (cw.jit(recurrence).lower(numbers(4001, n), target=target) for n in (24, 48))
    assert len(long.kernels) >= len(short.kernels) + 10
    assert long.source.count("__kernel") <= short.source.count("__kernel") + 1


@pytest.mark.parametrize("rows", only([4001], [5, 4001]))
def test_shared_kernels_give_what_numpy_does(device, rows):
    assert_like_numpy(recurrence, numbers(rows, 20), call=run_on_device)


def test_saved_ir_with_negative_differences_gives_the_same_values(device):
    x = numbers(4001, 20)
    saved = cw.jit(recurrence).lower(x).ir("ocl")
    assert re.search(r"ocl\.launch .* sizes \[.*, -", saved)
    np.testing.assert_array_equal(cw.compile(saved)(x), recurrence(x))
