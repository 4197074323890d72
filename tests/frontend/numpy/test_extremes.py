"""Integer arguments beyond 32 bits, and infinities beside elements that NumPy never touches."""

import itertools

import numpy as np
import pytest
from against_numpy import ARRAYS, agrees, lines
from tracing import assert_like_numpy, digest, run, run_on_device

import castwise as cw

LARGE = lines("""
np.roll(v, 2**32 + 1), np.roll(a, (-(2**32) - 3, 2**63 - 1), (0, 1)), np.roll(v, len(v) << 40 | 2)
v[:: 2**32 + 1], v[2**32 :: -(2**32)], v[-(2**32) :], a[1 :: 2**40, :: -(2**33)]
np.split(v, [2, 2**32 + 1]), np.pad(v, 2, "maximum", stat_length=2**32 + 1), windows(v, 3)[:: 2**32]
np.triu(a, 2**32 + 1), np.tril(a, 2**63 - 1), np.eye(len(v), k=2**32 + 1, dtype="f4") + v
np.arange(2**32, 2**32 + len(v)), np.arange(0, len(v) << 32, 2**32), j << 2**32 + 1, j >> 2**32 + 1
v.take(j + 2**32, mode="clip"), np.roll(v, j[0, 0] - (2**63 - 5))
np.unravel_index(j + 2**33, (7, 2**32)), np.broadcast_to(v, (2**32 + 1, 7))[2**32]
""")


@pytest.mark.parametrize(
    "source", [LARGE[0], *(pytest.param(each, marks=pytest.mark.long) for each in LARGE[1:])]
)
def test_a_large_integer_is_not_narrowed(source, device_with_double):
    agrees(source, ARRAYS, device_with_double)


def test_shifts_of_many_turns_share_their_kernels():
    assert digest(np.roll, np.ones(40), 2**32 + 1) == digest(np.roll, np.ones(50), 2**40 + 1)


def test_rounding_integers_to_very_many_places_gives_zero():
    assert run(lambda x: x.round(-(2**31) + 1), np.array([7, -(2**62)])).tolist() == [0, 0]


def every_convolution(a, v):
    modes = ("full", "same", "valid")
    return [f(a, v, mode) for f, mode in itertools.product((np.convolve, np.correlate), modes)]


@pytest.mark.parametrize("special", [np.inf, np.nan])
@pytest.mark.parametrize("length", [2, 3, 7])
def test_a_convolution_multiplies_nothing_beyond_the_ends(special, length):
    for place in (0, -1):
        kernel = np.arange(1.0, length + 1)
        kernel[place] = special
        assert_like_numpy(every_convolution, np.arange(1.0, 6), kernel)


def test_a_convolution_with_an_infinity_on_a_device(device):
    signal, kernel = np.float32([1, 2, 3]), np.float32([np.inf, 1])
    assert run_on_device(np.convolve, signal, kernel).tolist() == [np.inf, np.inf, np.inf, 3]


def test_nor_does_the_gradient_of_a_convolution():
    def slope(kernel, weights):
        return cw.grad(lambda k: np.sum(np.convolve(np.ones(3), k) * weights))(kernel)

    assert run(slope, np.ones(2), np.array([np.inf, 1, 1, 1])).tolist() == [np.inf, 3]


@pytest.mark.parametrize(
    ("ufunc", "values"),
    [(np.multiply, [complex(np.inf, 0), 2]), (np.hypot, [-1.0, 3]), (np.logical_or, [5, 0])],
)
def test_at_leaves_alone_what_no_index_names(ufunc, values):
    assert_like_numpy(lambda x, k: ufunc.at(x, k, 4), np.array(values), np.array([1]))


@pytest.mark.parametrize("places", [[0.0, 2, 4, 6, 8], [0.0, 2, 3, 6, 8]])
def test_a_nan_spreads_in_a_slope_as_far_as_in_numpy(places):
    assert_like_numpy(np.gradient, np.array([1, 2, np.nan, 4, 8]), np.array(places))
