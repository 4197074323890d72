"""A loop over rows builds a few kernels, however many rows it has, and gives NumPy's results."""

import numpy as np
import pytest
from tracing import assert_like_numpy, run_on_device

import castwise as cw
from castwise.dialects import text
from castwise.passes import pipeline


def recurrence(x):
    y = x.copy()
    for j in range(1, x.shape[1]):
        y[:, j] = (y[:, j - 1] * 3 + x[:, -j] + j) % 1009
    return y


def substitution(lower, b):
    x = np.zeros_like(b)
    for i in reversed(range(len(b))):
        x[i] = (b[i] - lower[i, i + 1 :] @ x[i + 1 :]) % 1009
    return x


def numbers(*shape):
    return np.random.default_rng(0).integers(0, 99, shape, dtype=np.int32)


@pytest.mark.parametrize("target", ["cpu", "nvidia"])
def test_more_steps_make_no_more_kernels(target):
    short, long = (cw.jit(recurrence).lower(numbers(4001, n), target=target) for n in (24, 48))
    assert len(long.kernels) >= len(short.kernels) + 10
    assert long.source.count("__kernel") <= short.source.count("__kernel") + 1


@pytest.mark.parametrize("rows", [5, 4001])
def test_shared_kernels_give_what_numpy_does(device, rows):
    assert_like_numpy(recurrence, numbers(rows, 20), call=run_on_device)


def test_saved_ir_with_negative_differences_gives_the_same_values(device):
    arguments = numbers(14, 14), numbers(14)
    lowered = cw.jit(substitution, promotion="numpy").lower(*arguments)
    module = lowered.module("array")
    for each in pipeline.PASSES:
        if each.name != "share-kernels":
            each().apply(text.context(), module)
    assert lowered.source.count("__kernel") < str(module).count("ocl.kernel")
    saved = cw.compile(lowered.ir("ocl"))
    np.testing.assert_array_equal(saved(*arguments), substitution(*arguments))
