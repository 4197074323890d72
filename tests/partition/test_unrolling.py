"""Functions with loops and branches, streamed or on Dask."""

import dask.array as da
import numpy as np
import pytest
from marks import only

import castwise as cw
from castwise.runtime.binding import cl
from castwise.runtime.selection import select_device

GRID = np.random.default_rng(0).integers(-50, 50, (301, 12)).astype(np.float32)


@pytest.fixture(scope="module")
def small(device):
    made = select_device(cl.CommandQueue(device.context, device.queue.device))
    made.pool.largest = 8192
    return made


def sweep(x, steps):
    x = x.copy()
    for k in range(1, steps):
        if k % 2:
            x[:, k] += x[:, k - 1] * k
    return x


def shrink(x, steps):
    time = 0.0
    while time < steps / 4:
        for _ in range(2):
            x = x + time
        time += 0.5
    for _ in range(steps):
        x = x[1:] - x[:-1]
    return x.max(axis=0)


def small_loop(x, steps):
    weights = x[0]
    for _ in range(steps * 10_000):
        weights = -weights
    return x * weights


def by_data(x, steps):
    if x.max() > steps:
        x = x + 1
    return x[:, : int(x[0, 0] % 5) + 1].max()


def centred_if_large(x, steps):
    if x.max() > steps:
        x = x - x.mean()
    return x


def sliced_by_data(x, steps):
    return x[:, : int(x[0, 0] % 5) + 1].max()


def until_small(x, steps):
    while x.max() > steps:
        x = x / 2
    return x


def endless(x, steps):
    for _ in range(steps * 100_000):
        x = x + x.max()
    return x


@pytest.mark.parametrize(
    "function",
    [
        sweep,
        *(pytest.param(each, marks=pytest.mark.long) for each in (shrink, small_loop, by_data)),
    ],
)
def test_streaming_gives_the_whole_answer(small, function):
    result = cw.jit(function, device=small)(GRID, 9)
    np.testing.assert_array_equal(result, function(GRID, 9), strict=True)


def relax(x, steps):
    x = x.copy()
    for _ in range(steps * 20):
        x[1:-1] = np.minimum(x[:-2], x[2:]) + np.roll(x, 2, 0)[1:-1] % 3
        x[0] = x[1]
    return x


def accumulate(x, steps):
    x = x.copy()
    for i in range(1, len(x)):
        x[i] += x[i - 1] % steps
    return x


@pytest.mark.parametrize("function", only([relax], [relax, accumulate]))
def test_a_loop_along_the_only_long_axis_is_streamed(small, function):
    x = GRID.reshape(-1, 2).astype(np.int32)
    np.testing.assert_array_equal(cw.jit(function, device=small)(x, 9), function(x, 9), strict=True)


def test_a_gradient_is_streamed_without_its_store(small):
    def squashed(x):
        for _ in range(12):
            x = x * x * 0.5 + 0.5
        return x.sum()

    found = cw.grad(cw.jit(squashed, device=small))(np.ones_like(GRID))
    np.testing.assert_array_equal(found, np.ones_like(GRID), strict=True)


def test_streaming_reduces_a_single_element(small):
    assert cw.jit(lambda x: x[3, 11:].std() + x[3, 11], device=small)(GRID) == GRID[3, 11]


def test_dask_gives_the_whole_answer(device):
    result = cw.jit(sweep, device=device)(da.from_array(GRID, (160, 12)), 9)
    np.testing.assert_array_equal(result.compute(), sweep(GRID, 9), strict=True)


def test_an_index_out_of_range_raises(small):
    for x in (GRID, da.from_array(GRID)):
        with pytest.raises(IndexError):
            np.asarray(cw.jit(sweep, device=small)(x, 14))


@pytest.mark.parametrize(
    ("function", "x", "cause"),
    [
        (until_small, GRID, "ends by a test of large arrays"),
        (until_small, da.from_array(GRID, 99), r"values of arrays.*x.rechunk\({0: -1}\)"),
        (centred_if_large, da.from_array(GRID, 99), "depends on the values of arrays"),
        (sliced_by_data, da.from_array(GRID), "depends on the values of arrays"),
        (endless, GRID, "unrolls to more than"),
    ],
)
def test_what_cannot_be_cut_is_refused_at_its_line(small, function, x, cause):
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(cw.Error, match=rf"test_unrolling\.py:{line}.*{cause}"):
        cw.jit(function, device=small)(x, 9)
