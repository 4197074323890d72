"""`np.unique`, the set operations, and the other functions that both sort and count."""
# ruff: noqa: E501

import numpy as np
import pytest
from against_numpy import Comparisons, assert_same
from all_dtypes import BY_NAME
from marks import only
from tracing import assert_like_numpy, run, run_on_device

import castwise as cw

RANDOM = np.random.default_rng(4)
ALL = {"return_index": True, "return_inverse": True, "return_counts": True}


class TestSets(Comparisons):
    agreed = """
    np.unique(k), np.unique(i, True, True, True), np.unique(n % 7, True, True, True), np.unique(m, return_counts=True)
    np.unique(holes.round(), True, True, True), np.unique(holes, equal_nan=False), np.unique(edges, return_inverse=True)
    np.unique(z.round(), True, True, True), np.unique(z * holes, return_counts=True), np.unique(one, return_inverse=True)
    np.unique(empty, True, True, True), np.unique(empty, True, True, True, 0), np.unique(empty, True, True, True, 1)
    np.unique(m, True, True, True, 0), np.unique(t > 0, True, True, True, -1), np.unique(holes[k], axis=0), np.unique(k, axis=0)
    np.unique(i[m] % 5, True, True, True), np.unique(n[n > 999], True, True, True), np.unique(j[m[:, 0]], axis=0)
    np.unique_all(holes), np.unique_counts(k).counts, np.unique_inverse(j), np.sort(np.unique_values(k)), np.sort(np.unique(k, sorted=False))
    np.union1d(k, j), np.union1d(v, [1, 2]), np.intersect1d(k, j), np.intersect1d(edges, edges), np.intersect1d(empty, v)
    np.intersect1d(j, k, return_indices=True), np.intersect1d(v, v[::-2], True, True), np.intersect1d(v, v[2:], True)
    np.setdiff1d(j, k), np.setdiff1d(v, v[::2], True), np.setdiff1d([5, 3, 9], k), np.setxor1d(j, k), np.setxor1d(v[:4], v[2:], True)
    np.sort(a[m]), np.argsort(a[m]), np.median(a[m]), np.percentile(a[m], [10, 90]), np.isin(k, j[j > 0])
    np.insert(v, k, w[0]), np.insert(v, k, u[:4]), np.insert(a, [3, 0, 3], c.T, 0), np.insert(v, np.s_[::2], 0), np.insert(v, [], 1)
    np.insert(v, np.flatnonzero(v > 0), 0), np.insert(a[m], [1, 0], w[:2])
    names, group = np.unique(k, return_inverse=True); names[group], np.bincount(group, v[:4]) / np.bincount(group)
    """
    refused = """
    np.unique(a, axis=2)
    np.insert(v, k * 9, 0)
    np.insert(v, j, 0)
    np.insert(v, k, w)
    """


@pytest.mark.parametrize(
    "name", only(["bool", "i8", "u64", "f16", "c64"], [n for n in BY_NAME if n != "c32"])
)
def test_unique_of_every_dtype(name):
    x = RANDOM.integers(-3, 4, 30).astype(BY_NAME[name])
    assert_like_numpy(lambda x: np.unique(x, **ALL), x)


def everything(keys):
    return np.unique(keys, **ALL)


@pytest.mark.parametrize("dtype", only([np.int64], [np.int16, np.uint32, np.int64, np.uint64]))
@pytest.mark.parametrize("on_device", only([False], [False, True]))
def test_many_integers_of_any_range(dtype, on_device, device):
    """A table serves the first three, at either end of the dtype, and a sort the last."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    compiled = cw.jit(everything, device=device) if on_device else lambda x: run(everything, x)
    for ends in ((least, least + 900), (most - 5, most), (7, 7), (least, most)):
        keys = RANDOM.integers(*ends, 9000, dtype, endpoint=True)
        keys[:2] = ends
        assert_same(compiled(keys), everything(keys))
    assert not on_device or compiled.cache_info().traces == 1


def test_wide_rows_are_not_sorted_by_a_kernel_for_each_column(device):
    def distinct(x):
        return np.unique(x, **ALL, axis=0), np.unique(x[:, x[0] > 9], axis=0)

    x = RANDOM.integers(0, 2, (12, 700), np.int16)[RANDOM.integers(0, 12, 30)]
    x[::2, :600] = 1
    compiled = cw.jit(distinct, device=device)
    assert len(compiled.lower(x).kernels) < 50
    assert_same(compiled(x), distinct(x))


def test_the_gradient_of_unique_goes_to_the_first_of_equal_elements():
    slope = run(cw.grad(lambda x: (np.unique(x, True)[0] ** 2).sum()), np.float32([3, 1, 3]))
    assert slope.tolist() == [6, 2, 0]


def statistics_by_key(keys, values):
    names, group = np.unique(keys, return_inverse=True)
    sizes = np.bincount(group)
    centres = np.bincount(group, values) / sizes
    return names, centres, np.sqrt(np.bincount(group, (values - centres[group]) ** 2) / sizes)


def departures(field, season):
    usual = np.stack([np.nanmean(field[season == s], axis=0) for s in range(4)])
    away = field - usual[season]
    return np.median(away, axis=0), away[abs(away) > 2], np.nonzero(away[0] > 1)


@pytest.mark.long
@pytest.mark.parametrize("call", [run, run_on_device])
def test_whole_programs(call):
    keys, values = RANDOM.zipf(1.3, 9000) % 5000, RANDOM.random(9000, np.float32)
    names, *found = call(statistics_by_key, keys, values)
    expected = statistics_by_key(keys, values)
    assert_same((names, *found), (expected[0], *(each.astype("f4") for each in expected[1:])))
    field, season = RANDOM.standard_normal((24, 5, 7), np.float32), np.arange(24) // 3 % 4
    assert_same(call(departures, field, season), departures(field, season))


@pytest.mark.long
def test_float32_weights_bring_no_double():
    lowered = cw.jit(statistics_by_key).lower(np.int32([1, 2]), np.ones(2, "f4"), target="cpu")
    assert "double" not in lowered.source
