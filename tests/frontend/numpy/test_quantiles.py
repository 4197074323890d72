import re
import warnings

import numpy as np
import pytest
from against_numpy import Comparisons, assert_same
from all_dtypes import BY_NAME
from finite_differences import numeric_gradient
from marks import only
from tracing import assert_like_numpy, digest, run, run_on_device

import castwise as cw
from castwise.frontend.numpy.quantile_places import METHODS, PICKING

RNG = np.random.default_rng(0)
f32, f64 = np.float32, np.float64
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

AGREED = """
np.median(a), np.median(a, 0), np.median(t, (0, 2), keepdims=True), np.median(one), np.median(t, ())
np.median(holes, 1), np.median(i, -1), np.median(m, 0), np.median(z, 1), np.median(h)
np.median(empty, 0)
np.median(a, 1, out=v[:4]), np.median(b.copy(), overwrite_input=True), np.median(empty, 1)
np.nanmedian(holes), np.nanmedian(holes, 0), np.nanmedian(holes[1, ::4])
np.nanmedian(i, 1, keepdims=True)
np.quantile(a, 0.3), np.quantile(a, [0, 0.5, 1], 1), np.quantile(d, rate, (1, 0), keepdims=True)
np.percentile(t, [[5, 20], [60, 95]], (2, 0), keepdims=True), np.percentile(i // 2, 30, 0)
np.percentile(h, two)
np.quantile(n, 1), np.quantile(n, [0, 1], 0), np.quantile(n, 1, method="hazen")
np.quantile(m, 0.7, method="lower")
np.quantile(a, abs(w) / 2, 0), np.percentile(v, d[0] * 50)
np.percentile(a, abs(k), method="higher")
np.quantile(holes, [0.1, 0.9], 0), np.quantile(edges[1:], 0.5)
np.quantile(edges[1:], [0, 1], method="nearest")
np.quantile(a, 0.4, 0, out=b[0]), np.quantile(a, np.linspace(0, 1, 4), 1), np.quantile(one, 0.2)
np.quantile(a, [rate, 0.1]), np.quantile(a, np.float32(0.3)), np.quantile(empty, [0.5], 1)
np.nanquantile(holes, 0.3, 1), np.nanpercentile(holes, [10, 85], 0, method="weibull")
np.nanquantile(n, 0.5)
np.nanquantile(holes[1, ::4], 0.5), np.nanpercentile(empty, 5, 0)
np.nanquantile(holes, abs(w) / 2, keepdims=True)
np.quantile(a, [0, 0.3, 1], 1, method="inverted_cdf", weights=n)
np.quantile(i, rate, method="inverted_cdf", weights=m)
np.percentile(holes, 40, 0, method="inverted_cdf", weights=abs(k))
np.quantile(t, abs(w) / 2, (2, 1), method="inverted_cdf", weights=d.T)
np.nanquantile(holes, [0.2, 1], 1, method="inverted_cdf", weights=d)
np.pad(a, ((1, 2), (3, 0)), "median"), np.pad(i, 2, "median", stat_length=(2, 4))
"""
REFUSED = """
np.median(a, 2)
np.median(a, (0, 0))
np.median(a, 0, out=v)
np.quantile(a, 1.5)
np.quantile(a, two)
np.quantile(a, v)
np.percentile(a, [50, 101])
np.quantile(a, np.nan)
np.quantile(a, abs(t) / 2)
np.quantile(z, 0.5)
np.quantile(m, 0.5)
np.quantile(empty, 0.5)
np.quantile(a, 0.5, method="cubic")
np.quantile(a, 0.5, weights=d)
np.quantile(a, 0.5, method="inverted_cdf", weights=d[0])
np.quantile(a, 0.5, 0, method="inverted_cdf", weights=d[0])
np.quantile(a, 0.5, method="inverted_cdf", weights=a)
np.quantile(a, 0.5, method="inverted_cdf", weights=d * 0)
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED


def holed(*shape, dtype=f64):
    """Row k has k numbers, so that every count occurs."""
    x = RNG.standard_normal(shape).astype(dtype)
    x[np.triu_indices(shape[0], 0, shape[1])] = np.nan
    return RNG.permuted(x, axis=1)


@pytest.mark.parametrize("method", only(["nearest", "midpoint", "median_unbiased"], METHODS))
def test_every_method_at_every_count(method):
    x, q = holed(*[12, 11]), np.arange(21) / 20

    def quantiles(x, traced_q):
        known, given = (np.nanquantile(x, each, 1, method=method) for each in (q, traced_q))
        return known, given, np.quantile(x[-1], 0.7, method=method)

    assert_same(run(quantiles, x, q, promotion="numpy"), quantiles(x, q))


@pytest.mark.parametrize(
    "method", only(["higher"], [*PICKING, "midpoint", "averaged_inverted_cdf"])
)
def test_a_method_that_jumps_follows_the_rounding_of_float64(method):
    """0.29 * 100 is less than 29, and 0.7 * 10 is 7, although 0.7 is less than seven tenths."""
    x = holed(103, 102, dtype=f32)[[10, 11, 50, 51, 100, 101]]
    q = [*(k / 100 for k in range(101)), 1e-300, 1 - 2**-53]
    found = run(lambda x: np.nanquantile(x, q, 1, method=method), x)
    np.testing.assert_allclose(found, np.nanquantile(x, q, 1, method=method), 0, 3e-7)


@pytest.mark.parametrize("name", BY_NAME)
def test_every_dtype(name):
    x = RNG.integers(0, 9, (3, 6)).astype(BY_NAME[name])
    if name != "c32":
        assert_same(run(lambda x: np.median(x, 1), x, promotion="numpy"), np.median(x, 1))
    if name[0] != "c" and name != "bool":
        found = run(lambda x: np.nanpercentile(x, 25, 1), x, promotion="numpy")
        assert_same(found, np.nanpercentile(x, 25, 1))


@pytest.mark.parametrize("dtype", [f32, np.uint8, np.int64])
def test_equal_weights_change_nothing(dtype):
    def deciles(x, **weights):
        return np.percentile(x, list(range(0, 101, 10)), method="inverted_cdf", **weights)

    x = RNG.random(10, f32)
    found = run(lambda x, w: deciles(x, weights=w), x, np.ones(10, dtype))
    np.testing.assert_array_equal(found, deciles(x, weights=np.ones(10)), strict=True)


def medians(x):
    return np.stack([np.median(x, axis=1), np.median(x[:, :3], axis=1), np.nanmedian(x, axis=1)])


@pytest.mark.long
def test_infinities_and_nan(device):
    inf, big = np.inf, 3e38
    x = f32([[inf] * 4, [2, inf, 1, 3], [9, np.nan, 1, 4], [-inf, 6, -inf, -inf], [big, 0, big, 1]])
    assert_like_numpy(medians, x, call=run_on_device)


def summary(x, q):
    rows = np.nanpercentile(x, [5, 95], 1), np.nanquantile(x, q, 0, method="hazen"), np.median(x, 0)
    return *rows, np.quantile(x, q), np.quantile(x, 0.7, method="inverted_cdf", weights=abs(x))


def test_float32_needs_no_double():
    lowered = cw.jit(summary).lower(RNG.random((9, 8), f32), 0.3, target="cpu")
    assert not re.search(r"(?<!weak )f64", lowered.ir("array"))


@pytest.mark.long
def test_a_new_quantile_or_length_builds_nothing(device):
    def tail(x, q):
        return np.percentile(x, q)

    compiled, x = cw.jit(tail), RNG.random(500, f32)
    for q in 1.0, 37.5, 100.0:
        assert_same(compiled(x, q), np.percentile(x, q))
    with pytest.raises(ValueError, match="range"):
        compiled(x, 100.5)
    assert digest(tail, x, 1.0) == digest(tail, x[:77], 60.0)


def test_a_median_of_wide_integers_keeps_its_digits():
    def offsets(t, _=None):
        return np.median(t) - t.min(), np.percentile(t, 30) - t.min()

    seconds = 1_700_000_000 + RNG.permutation(20)
    assert_same(run(offsets, seconds, f32([0])), tuple(map(f32, offsets(seconds))))


@pytest.mark.parametrize(
    ("function", "which"),
    [
        (lambda x, q: np.sum(np.median(x, 0) ** 2) + np.median(x[:3]), 0),
        (lambda x, q: np.sum(np.nanmedian(x, 1) * np.percentile(x, 35, 1)), 0),
        (lambda x, q: np.sum(np.quantile(x, q, 1) ** 2), 0),
        (lambda x, q: np.sum(np.quantile(x, q, 1, method="hazen") ** 2), 1),
    ],
)
def test_gradients(function, which):
    arguments = RNG.standard_normal((4, 5)), np.array([0.33, 0.81])
    found = run(cw.grad(function, which), *arguments)
    np.testing.assert_allclose(found, numeric_gradient(function, arguments, which), atol=1e-7)


def robust_score(x):
    return np.median(x) / (np.percentile(x, 75) - np.percentile(x, 25))


@pytest.mark.parametrize("function", only([np.median], [np.median, np.nanmedian, robust_score]))
def test_one_long_array_is_not_sorted(function):
    lowered = cw.jit(lambda x: function(x)).lower(np.ones(10**5, f32), target="nvidia")
    assert set(re.findall(r"strategy (bitonic|radix|ranks)\b", lowered.ir("kernel"))) == {"ranks"}


def anomalies(temperature):
    anomaly = temperature - temperature.mean(0)
    return np.median(anomaly, axis=0), np.percentile(anomaly, [1, 99]).astype(f32)


@pytest.mark.long
def test_anomalies(device):
    temperature = RNG.standard_normal((72, 20, 30), f32)
    with warnings.catch_warnings(action="error"):
        assert_same(cw.jit(anomalies)(temperature), anomalies(temperature))
