"""Writes through `sliding_window_view(writeable=True)`."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from tracing import assert_like_numpy, digest, run, run_on_device

import castwise as cw


def windows(x, *arguments):
    return sliding_window_view(x, *arguments, writeable=True)


def assert_random_write_agrees(seed, call):
    random = np.random.default_rng(seed)
    x = random.integers(0, 9, random.integers(4, 12, 2), np.int32)
    axes = [[0], [1], [0, 1]][seed % 3]
    lengths = random.integers(1, 5, len(axes)).tolist()
    steps = random.choice([1, 1, 2, 3, 4, -1, -2], 2 + len(axes)).tolist()
    key = tuple(slice(int(random.integers(2)) or None, None, step) for step in steps)
    values = random.integers(10, 99, windows(x, lengths, axes)[key].shape, np.int32)

    def program(x, values):
        chosen = windows(x, lengths, axes)[key]
        if seed % 2:
            chosen += values
        else:
            chosen[...] = values
        return chosen * 2

    assert_like_numpy(program, x, values, call=call)


@pytest.mark.parametrize("seeds", [range(18), pytest.param(range(18, 900), marks=pytest.mark.long)])
def test_windows_with_gaps_and_overlaps(seeds):
    for seed in seeds:
        assert_random_write_agrees(seed, run)


@pytest.mark.parametrize("seeds", [(3,), pytest.param(range(4, 60), marks=pytest.mark.long)])
def test_on_a_device(seeds, device):
    for seed in seeds:
        assert_random_write_agrees(seed, run_on_device)


def test_windows_that_do_not_overlap_take_any_write():
    def program(x):
        apart = windows(x, 2)[::3]
        apart[apart > 6] = -1
        apart[[0, 2], 1] = 50
        np.negative(apart, out=apart, where=apart < 2)

    assert_like_numpy(program, np.arange(12))


def test_other_lengths_share_the_kernels():
    def program(x):
        windows(x, 3)[::2] += 1

    assert digest(program, np.ones(41)) == digest(program, np.ones(77))


def test_the_gradient_goes_to_the_window_that_stays():
    def total(values):
        x = np.zeros(4)
        windows(x, 2)[...] = values
        return np.sum(x * np.arange(1, 5))

    slope = run(lambda values: cw.grad(total)(values), np.ones((3, 2)))
    assert slope.tolist() == [[1, 0], [2, 0], [3, 4]]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda x: sliding_window_view(x, 2).fill(0), "read-only"),
        (lambda x: windows(np.broadcast_to(x, (2, 8)), 2, 1).fill(0), "read-only"),
        (lambda x: windows(x, 2).__setitem__(windows(x, 2) > 3, 0), "windows that overlap"),
        (lambda x: windows(x, 2).__setitem__([0, 3], 0), "windows that overlap"),
        (lambda x: windows(x, (2, 3), (0, 0)).fill(0), "windows of windows"),
    ],
)
def test_a_write_that_cannot_be_compiled_is_refused(write, message):
    with pytest.raises(cw.Error, match=message):
        run(write, np.arange(8.0))
