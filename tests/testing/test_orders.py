"""The error bound of a sort holds every order that rounding allows, and no other."""

import numpy as np
import pytest

from castwise.testing import assert_close, error_bound

f32 = np.float32


def statistics(x):
    y = np.exp(x) / 3
    return np.sort(y), np.argsort(y), np.median(y, 1), np.nanpercentile(y, [30, 45], 0).astype(f32)


def test_numpy_is_within_the_bound():
    x = np.random.default_rng(0).random((5, 9), f32)
    x[1, 3] = np.nan
    assert_close(statistics(x), statistics, x, promotion="numpy")


def test_a_value_keeps_the_bound_that_it_had():
    x = f32([3, -2, 0.5])
    _, bound = error_bound(lambda x: np.sort(np.exp(x)), x)
    np.testing.assert_array_equal(bound, error_bound(np.exp, np.sort(x))[1])


def order(x):
    return np.argsort(np.exp(x))


def test_only_elements_that_rounding_may_confuse_can_change_places():
    x = f32([1, np.nextafter(f32(1), 2), 2, 0])
    assert_close(np.array([3, 1, 0, 2]), order, x)
    with pytest.raises(AssertionError):
        assert_close(np.array([3, 0, 2, 1]), order, x)
