"""Searches through a sorter, and interpolation at infinities and over a period."""

import numpy as np
import pytest
from against_numpy import Comparisons
from tracing import assert_like_numpy, run

import castwise as cw

AGREED = """
np.searchsorted(rising[::-1], a, sorter=[5, 4, 3, 2, 1, 0])
np.interp(a * 9, v, u, period=3), np.interp(v, w, z[0, :3], 5, 5, -rate)
np.interp(a, w[:1], w[:1], period=2), np.interp(edges, w, w, period=7)
np.interp(edges, rising[:1], w[:1]), np.interp(edges, [0, 1], [2, 2])
np.isin(j, k, kind="table"), np.isin(a, a[0], kind="sort")
"""
REFUSED = """
np.searchsorted(rising, v, sorter=k)
np.searchsorted(rising, v, sorter=rising)
np.searchsorted(rising[:4], v, sorter=k + 9)
np.interp(v, w, w, period=0)
np.interp(v, w, w, period=two - 2)
np.isin(a, a, kind="table")
np.isin(i, i, kind="hash")
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED


def test_a_sorter_gives_the_order_of_the_table():
    table = np.random.default_rng(0).normal(size=37).astype(np.float32)
    table[5] = np.nan

    def search(table, order):
        return [np.searchsorted(table, table, side, order) for side in ("left", "right")]

    assert_like_numpy(search, table, np.argsort(table).astype(np.uint8))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_infinite_values_at_the_knots_are_numpys(dtype):
    values = np.array([-np.inf, 3, np.inf, np.inf, 1, np.nan, 2, np.inf, -np.inf], dtype)
    points = np.append(np.arange(-1, 9.5, 0.5), np.nan)
    found, wanted = (
        run(np.interp, points, np.arange(9.0), values),
        np.interp(points, range(9), values),
    )
    np.testing.assert_array_equal(found.view(float), wanted.view(float))


@pytest.mark.parametrize("count", [2, 4, 5, 13])
def test_periodic_knots_come_in_any_order(count):
    knots, values, points = np.random.default_rng(count).uniform(-720, 720, (3, count))
    assert_like_numpy(np.interp, points, knots, values, None, None, 360, rtol=1e-11)


@pytest.mark.long
def test_a_period_on_the_device(device):
    knots = np.float32([190, -190, 350, -350, 45])
    points, values = np.arange(-400, 400, 25, np.float32), np.float32([5, 10, 3, 4, -1])
    found = cw.jit(np.interp, device=device)(points, knots, values, period=360)
    np.testing.assert_allclose(found, np.interp(points, knots, values, period=360), atol=2e-6)


def test_the_gradient_of_a_periodic_table_is_its_weights():
    knots, points = np.array([350.0, 10, 100]), np.array([-5.0, 55])
    slope = run(cw.grad(lambda fp: np.interp(points, knots, fp, period=360).sum()), np.ones(3))
    np.testing.assert_allclose(slope, [0.75, 0.25 + 0.5, 0.5])
