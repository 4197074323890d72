"""Writes at arrays of indices, `ufunc.at`, `reduceat` and histograms."""

import numpy as np
import pytest
from against_numpy import ARRAYS, Comparisons, agrees
from all_dtypes import BY_NAME
from finite_differences import numeric_gradient
from marks import only
from tracing import run

import castwise as cw

AGREED = """
t[[1, 0, 1], :, [2, 2, 2]] = a[:3, :4]; f[k] = b; f.T[k, 1:] = c[:4]; t
t[:, k[:, None], j] = 1.5; a[::-1, 1:][k, k] = v[:4]; z.real[k] = b; t
s[np.arange(4), np.arange(4)] = v[:4]; a[np.arange(4)[:, None], np.arange(5)] = b; s
v[k[:0]] = 1; empty[k[:0]] = w; a[:, k[:0]] = 2; np.add.at(u, [], 1); v
np.add.at(a, (slice(None), k), s); np.add.at(t, (1, ..., k), 2); np.multiply.at(b, k, w[0]); a
np.add.at(v, slice(1, 4), w); v
np.add.at(a, 2, b[0]); np.negative.at(b, (0, 1)); np.add.at(one, (), 1); v
np.minimum.at(edges, k, holes[:, 2]); np.fmax.at(v, k, holes[:, 2]); np.hypot.at(u, k, 1); v
np.add.at(i, k, np.int64(300)); i
np.bitwise_xor.at(n, k, n[0]); np.gcd.at(j, k, 6); np.logical_or.at(m, k, m[1]); i
np.add.at(i, k, -1.5); np.maximum.at(k, [0, 0], np.int64(2**32 + 1)); np.add.at(m, [0, 0], True); i
np.divide.at(a, k, d); a
np.power.at(d, (k, k), 1.5); np.floor_divide.at(i, k, 3); np.subtract.at(n, k, 5); a
np.negative.at(v, k); np.sqrt.at(d, (k, 1)); np.less.at(u, k, 0.5); np.add.at(z, k, a); v
np.add.at(a, np.array([True, False, True, True]), 1); np.logaddexp.at(d, k, d[0]); a
np.add.reduceat(v, [0, 2, 2, 5, 1])
np.add.reduceat(i, [3, 0], 1), np.maximum.reduceat(holes, k % 4)
np.multiply.reduceat(t, [1, 3], -1), np.subtract.reduceat(v, [0, 3, 1]), np.add.reduceat(m, [0, 3])
np.add.reduceat(h, [0, 1], dtype=float), np.hypot.reduceat(v, [0, 1, 2]), np.add.reduceat(a, k[:0])
np.add.reduceat(a, [0, 2], (0,), out=b[:2])
counts, found = np.histogram(v, rising); found *= 2; counts
np.logical_and.reduceat(a > -1, [0, 2], 1), np.add.reduceat(z, [1])
np.histogram(edges, 4, (-1.5, 2.5))
np.histogram(edges, [-np.inf, 0, 0, np.inf]), np.histogram(empty)
np.histogram(h, 3)
np.histogram(m, 3), np.histogram(n, 7, weights=i), np.histogram(one), np.histogram(a, 1)
np.histogram(a, 5, (-rate, rate)), np.histogram(i, 4, (w.min(), 50)), np.histogram(d, 4, weights=z)
np.histogram_bin_edges(a, 6), np.histogram(a, len(v), (-2, 2))
np.histogram_bin_edges(i, [1, 2]), np.histogram(a, rising, density=True)
np.histogram2d(v, u, 3), np.histogram2d(v, edges, [2, rising], [(-1, 1), None], weights=u)
h = np.histogram2d(v, u, 3)[0]; h.ravel()[0] = -1; h[1].ravel()[1] = -2; h
h = np.histogram2d(v, u, 3, density=True)[0]; h.ravel()[0] = -1; h
np.histogram2d(d[0], i[0], rising, density=True), np.histogramdd(c, (2, 3, 1)), np.histogramdd(v, 4)
np.histogramdd([v, u, v], 2, [None, (0, 1), None], True), np.histogramdd(empty, 2)
np.histogram(a[m], 4), np.histogram(a[a > 9]), np.histogram(a, m.sum())
np.add.at(a, a > 0, 1); np.multiply.at(b, (m[:, 0], 1), 2); np.add.reduceat(a[m], [0, 2])
"""
REFUSED = """
np.add.at(v, [7], 1)
np.add.at(v, k, w)
np.bitwise_or.at(v, k, 1)
np.add.at(v, a, 1)
np.add.reduceat(v, [0, 7])
np.add.reduceat(v, [-1])
np.add.reduceat(v, j)
np.add.reduceat(one, [0])
np.histogram(edges)
np.histogram(v, 3, (2, 1))
np.histogram(v, 3, (0, np.inf))
np.histogram(v, [0, 2, 1])
np.histogram(v, weights=w)
np.histogram(v, 100, (1, 1.000001))
np.histogram2d(v, w)
np.histogram2d(a[0], b[0], weights=z[0])
np.histogram(v, "best")
np.histogram(v, "fd", weights=v)
np.histogramdd(c, (2, 3))
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED


RULES = ["a, 'auto'", "d, 'doane'", "t, 'scott', (-1, 1)", "m, 'rice'", "empty, 'fd'"]
RULES += ["i, 'fd'", "s, 'sqrt'", "one, 'auto'", "s, 'sturges'", "a, 'auto', (5, 6)"]


@pytest.mark.parametrize("arguments", only(RULES[:5], RULES))
def test_a_rule_for_the_number_of_bins(arguments):
    agrees(f"np.histogram({arguments})", ARRAYS)


@pytest.mark.parametrize("name", only(["bool", "i8", "u64", "f16", "f32", "c64"], BY_NAME))
def test_every_dtype(name):
    x = np.array([3, 1, 0, 2, 2, 5]).astype(BY_NAME[name])
    arrays = {"x": x, "y": x[::-1].copy(), "k": np.array([1, 1, 4, 0, 1, 4], np.uint8)}
    agrees("x[k] = y; np.add.at(y, k, x); np.add.reduceat(x, k)", arrays)
    if name not in ("bf16", "c32", "c64", "c128"):
        agrees("np.histogram(x, 4), np.histogram(k, 3, weights=x)", arrays)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("limits", [(0.1, 0.9), (-3, 1000.7), (1000, 1000.1), None])
def test_values_on_and_beside_the_edges_fall_as_in_numpy(dtype, limits):
    edges = np.linspace(*limits or (0.3, 7), 98).astype(dtype)
    x = np.concatenate([edges, np.nextafter(edges, -np.inf)[1:], np.nextafter(edges, np.inf)[:-1]])

    def counts(x):
        return np.histogram(x, 97, limits)[0], np.histogram2d(x, x[::-1], 97, [limits] * 2)[0]

    for found, expected in zip(run(counts, x), counts(x)):
        np.testing.assert_array_equal(found, expected)


def test_timestamps_keep_their_digits_beside_float32():
    seconds, x = 1_700_000_000 + np.arange(50) * 3, np.arange(50, dtype=np.float32) % 7
    found = run(lambda t, x: np.histogram2d(t, x, 4)[0], seconds, x)
    np.testing.assert_array_equal(found, np.histogram2d(seconds, x, 4)[0])


@pytest.mark.long
def test_a_histogram_of_float32_needs_no_double():
    x = np.ones(100, np.float32)
    compiled = cw.jit(lambda x: (np.histogram(x, 10, (0.1, 0.7), weights=x), np.histogram(x)))
    assert "double" not in compiled.lower(x, target="nvidia").source


def test_long_segments_are_summed_by_blocks(device):
    random = np.random.default_rng(0)
    x, starts = random.integers(-9, 9, 20_000), [0, 5, 512, 1024, 1030, 700, 19_999, 3, 9000]
    found = cw.jit(np.add.reduceat, device=device)(x, np.array(starts))
    np.testing.assert_array_equal(found, np.add.reduceat(x, starts))


INDICES = np.array([3, 0, -1, 3, 3, 1])


def scattered(kind):
    def function(base, values):
        changed = base * 1.0
        if kind == "replace":
            changed[INDICES] = values
        else:
            getattr(np, kind).at(changed, INDICES, values)
        return changed

    return function


def in_a_loop(base, values):
    total = values * 0.0
    for k in range(40):
        total = total * 0.9 + np.sin(np.tile(base, (9, 1))[INDICES + k % 3])
        total[INDICES[:3]] = total[:3] * values[k % 6]
    return total


DIFFERENTIABLE = {
    **{kind: scattered(kind) for kind in ("replace", "add", "subtract", "multiply", "divide")},
    **{kind: scattered(kind) for kind in ("maximum", "fmin", "hypot", "logaddexp")},
    "gathers": lambda a, b: a[INDICES] * b[:, [1, 1]] + a[INDICES, INDICES % 2][:, None],
    "roll": lambda a, b: np.roll(a, (b[0, 0] * 0 + 2).astype(int), 0),
    "reduceat": lambda a, b: np.add.reduceat(b, [0, 4, 1]) * np.maximum.reduceat(a, [0, 2, 3]),
    "histogram": lambda a, b: np.histogram(INDICES, 3, weights=b[:, 0])[0] * a[0, 0],
    "loop": in_a_loop,
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradient(name):
    random = np.random.default_rng(1)
    given = random.normal(size=(5, 2)), random.uniform(0.7, 1.5, (6, 2))
    given[1][0, 0] *= name != "multiply"

    def loss(*arrays):
        return np.sum(np.sin(DIFFERENTIABLE[name](*arrays)))

    found = run(cw.grad(loss, argnums=(0, 1)), *given)
    for which, gradient in enumerate(found):
        np.testing.assert_allclose(gradient, numeric_gradient(loss, given, which), atol=1e-6)


@pytest.mark.long
def test_a_remainder_is_checked_only_if_it_can_leave_the_axis(device):
    indices = np.arange(-20, 20)
    by_length = cw.jit(lambda x, k: x[k % len(x)], device=device)
    by_number = cw.jit(lambda x, k, n: x[k % n] + np.zeros(n, int).sum(), device=device)
    for x in (np.arange(7), np.arange(12)):
        np.testing.assert_array_equal(by_length(x, indices), x[indices % len(x)])
        for n in (5, len(x)):
            np.testing.assert_array_equal(by_number(x, indices, n), x[indices % n])
        with pytest.raises(IndexError):
            by_number(x, indices, len(x) + 1)
    assert len(by_length.lower(x, indices).kernels) == 1
    with pytest.raises(IndexError):
        cw.jit(lambda x, k: x[k % 9], device=device)(np.arange(7), indices)
