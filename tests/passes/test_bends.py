"""Rolls and padded margins are one read each, whose index wraps or bends."""

import itertools

import numpy as np
import pytest
from marks import only

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.ir import bends, extents, ranges

RANDOM = np.random.default_rng(0)


def data(*shape, dtype=np.int32):
    return RANDOM.integers(0, 100, shape).astype(dtype)


def test_the_bounds_of_a_wrap_hold_beyond_its_period_too():
    i, n = extents.symbol("i"), extents.symbol("n")
    for shift, size, count in itertools.product((-9, -1, 0, 2, 9), (1, 4), (1, 5, 12)):
        index, limits = extents.wrap(i + shift, n), {"i": count}
        found = [extents.evaluate(index, {"i": k, "n": size}) for k in range(count)]
        low, high = (bound(index, limits) for bound in (ranges.least, ranges.greatest))
        assert extents.evaluate(low, {"n": size}) <= min(found)
        assert extents.evaluate(high, {"n": size}) >= max(found)


def test_only_the_outermost_lane_of_an_aligned_vector_bends():
    i, n = extents.symbol("i"), extents.symbol("n")
    proves = bends.prover_for({"i": n // 4})
    lanes = [bends.straightened(extents.wrap(4 * i + k, n), proves) for k in (-1, 0, 3, 4)]
    assert list(map(str, lanes)) == [
        "wrap(4 * i - 1, n)",
        "4 * i",
        "4 * i + 3",
        "wrap(4 * i + 4, n)",
    ]


def chained(x):
    for k in range(1, 31):
        x = np.roll(x[::-1], (k, -2 * k), (0, 1)) + 1
    return x


@pytest.mark.parametrize("shape", [(5, 7), (400, 300)])
def test_rolls_of_rolls_make_one_wrap_for_each_axis(shape):
    def unrolled(x):
        for shifts in [(3, -4), (-1, 2), (4, 6), (4, 6), (-2, 1)] * 4:
            x = np.roll(x[::-1], shifts, (0, 1)) + 1
        return x

    lowered = cw.jit(unrolled).lower(x := data(*shape), target="minimal")
    loads = [line for line in lowered.ir("kernel").splitlines() if "kernel.load" in line]
    assert len(lowered.kernels) == 1 and max(line.count("wrap") for line in loads) <= 2
    np.testing.assert_array_equal(evaluate(lowered.module("kernel"), [x])[0], unrolled(x))


def test_a_roll_and_its_inverse_leave_nothing():
    lowered = cw.jit(lambda x: np.roll(np.roll(x, 3, 1) * 2, -3, 1)).lower(data(9, 9))
    assert "wrap(" not in lowered.ir("kernel")


def energy(x):
    return (x * np.roll(x, 1, 1) + np.roll(x, (-5, -1), (0, 1))).sum(1, dtype=np.int32)


def margins(x):
    modes = ("edge", "reflect", "symmetric", "wrap", "constant")
    return sum(np.pad(x, ((1, 2), (3, 5)), mode) for mode in modes).max(1)


def corners(x):
    return np.roll(x, (1, -1), (0, 1))[0, -1] + np.pad(x, 2, "wrap")[-1, 0] * np.roll(x, 7)


CASES = [(f, shape) for f in (energy, margins, corners, chained) for shape in ((6, 7), (130, 264))]


@pytest.mark.parametrize(("function", "shape"), only(CASES[1:4:2] + CASES[4:5], CASES))
def test_bends_on_the_device(device, function, shape):
    x = data(*shape)
    np.testing.assert_array_equal(cw.jit(function, device=device)(x), function(x))


@pytest.mark.parametrize("target", only(["nvidia"], ["cpu", "nvidia"]))
@pytest.mark.parametrize("function", [energy, margins])
def test_vectors_of_a_reduction_stay_in_bounds(function, target):
    x = data(130, 264)
    module = cw.jit(function).lower(x, target=target).module("kernel")
    np.testing.assert_array_equal(evaluate(module, [x])[0], function(x))
