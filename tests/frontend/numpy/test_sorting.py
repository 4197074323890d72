import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from against_numpy import Comparisons, assert_same
from all_dtypes import BY_NAME
from finite_differences import numeric_gradient
from marks import only
from tracing import assert_like_numpy, run, run_on_device

import castwise as cw
from castwise.frontend.numpy import membership

RNG = np.random.default_rng(0)
f32, f64 = np.float32, np.float64

AGREED = """
np.sort(a), np.sort(a, 0), np.sort(t, axis=None), np.sort(t, -2, "heapsort"), np.sort(f).flags["F"]
np.sort(edges), np.sort(holes, stable=True), np.sort(z, 0), np.sort(m), np.sort(empty, 0)
np.argsort(a), np.argsort(t, None), i.argsort(0, kind="stable"), np.argsort(one), np.argsort(empty)
np.argsort(edges), np.argsort(holes, 0, stable=True), np.argsort(z), np.argsort(m, kind="mergesort")
a.sort(); b[1:, ::2].sort(axis=0, kind="stable"); a, b
np.sort_complex(v), np.sort_complex(i), np.sort_complex(z), np.sort_complex(n)
np.lexsort((a, m)), np.lexsort([i, m, j[:, :1] > a], axis=0), np.lexsort(m)
np.lexsort((z[0], m[0])), np.lexsort(np.tile(holes.round(), (3, 1))), np.lexsort(j[j[:, 0] < 99])
np.partition(v, 3)[3], np.partition(a, [0, -2], axis=0)[[0, -2]], np.partition(t, two, None)[2]
np.argpartition(v, 3)[3], a.argpartition(k[:2], 0)[0], np.partition(empty, 7)
v.partition(2); w = v[2].copy(); v.sort(); w
np.sort(a[:, :1]), np.argsort(a[:1], 0), np.sort(v)[::-1][:2], np.argsort(a)[:, 1]
"""
REFUSED = """
np.sort(a, axis=2)
np.sort(one)
np.sort(a, kind="bubble")
np.sort(a, kind=3)
np.sort(a, kind="stable", stable=True)
np.argsort(a, order="x")
a.sort(axis=None)
np.broadcast_to(v, (2, 7)).sort()
np.lexsort((a, v))
np.lexsort(one)
np.lexsort(j[j[:, 0] > 99])
np.partition(v, 7)
np.partition(v, [1, -8])
np.partition(w, k)
np.argpartition(v, 1.5)
np.partition(v, j)
np.partition(v, 1, kind="quick")
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED


def test_descending_keeps_ties_in_order_and_nan_last():
    def fn(x, n):
        order = x.argsort(descending=True), n.argpartition(1, descending=True)[1]
        x.sort(descending=True)
        n.partition(0, descending=True)
        return order

    x, n = np.array([1, np.nan, 3, -np.inf, 3]), np.int8([-128, 127, 0])
    order, middle = run(fn, x, n)
    assert (order.tolist(), middle, n[0]) == ([2, 4, 0, 3, 1], 2, 127)
    np.testing.assert_array_equal(x, [3, 3, 1, -np.inf, np.nan])


def awkward(dtype, *shape):
    """Few values, so that most are tied, with the dtype's special ones among them."""
    if dtype.kind in "biu":
        ends = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return RNG.choice(np.array([*ends, 0, 1, 7], dtype), shape)
    tiny = ml_dtypes.finfo(dtype).smallest_normal
    values = np.array([-np.nan, np.nan, 0.0, -0.0, -np.inf, np.inf, -1, 1, 2.5, tiny, -tiny], f64)
    if "complex" not in dtype.name:
        return RNG.choice(values, shape).astype(dtype)
    return RNG.choice(values, (*shape, 2)).view(complex)[..., 0].astype(dtype)


def widened(x):
    """NumPy knows no order for the NaNs of ml_dtypes' types."""
    return x.astype({"bfloat16": f32, "complex32": np.complex64}.get(x.dtype.name, x.dtype))


def both_sorts(x):
    return np.sort(x), np.argsort(x, kind="stable")


def check_both_sorts(x, call, **options):
    values, order = call(both_sorts, x, **options)
    assert values.dtype == x.dtype
    np.testing.assert_array_equal(order, np.argsort(widened(x), kind="stable"), strict=True)
    for part in np.real, np.imag:
        np.testing.assert_array_equal(part(widened(values)), part(np.sort(widened(x))))


@pytest.mark.parametrize("name", BY_NAME)
def test_every_dtype(name):
    check_both_sorts(awkward(BY_NAME[name], 3, 70), run)


@pytest.mark.parametrize("name", only([], BY_NAME))
def test_every_dtype_on_a_device(name, device):
    x = awkward(BY_NAME[name], 2, 1031)
    if x.dtype in (f64, complex) and not device.target.double:
        x[abs(x) < 1e-30] = 0
    check_both_sorts(x, run_on_device, fp64="auto" if device.target.double else "demote")


@pytest.mark.parametrize("mode", only([], ["demote", "emulate"]))
def test_float64_without_double(mode, device):
    steps = RNG.integers(-50, 50, 99) * (2.0**-40 if mode == "emulate" else 2.0**-20)
    x = np.concatenate([1 + steps, [np.nan, np.inf, -np.inf, 0, -0.0, -3]])
    check_both_sorts(RNG.permutation(x), run_on_device, fp64=mode)


@pytest.mark.parametrize(
    ("call", "k"),
    only([(run, -9000)], [(c, k) for c in (run, run_on_device) for k in (-9000, 700)]),
)
def test_a_partition_deep_inside_a_long_row(call, k):
    x = awkward(BY_NAME["f32"], 2**15, 2)
    order = call(lambda x, k: np.argpartition(x, k, 0), x, k)
    assert np.all(np.arange(len(x)) == np.sort(order, 0).T)
    before, pivot, after = np.split(np.take_along_axis(x, order, 0), [k, k + 1])
    np.testing.assert_array_equal([*np.sort(before, 0), *pivot, *np.sort(after, 0)], np.sort(x, 0))


def test_a_stable_sort_keeps_the_order_of_zeros():
    x = RNG.choice(f32([0, -0.0, 1, -1]), 50)
    assert run(lambda x: np.sort(x, stable=True), x).tobytes() == np.sort(x, stable=True).tobytes()


def test_values_that_are_carried_wide_are_told_apart():
    seconds = 1_700_000_000 + RNG.permutation(20)
    order, gaps = run(lambda t, _: (np.argsort(t / 2), np.diff(np.sort(t / 2))), seconds, f32([0]))
    np.testing.assert_array_equal(order, np.argsort(seconds))
    np.testing.assert_array_equal(gaps, np.full(19, 0.5, f32), strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum(np.sort(x, 0) * np.arange(4)[:, None]),
        lambda x: np.sum(np.sort(x, stable=True)[:, -2:] ** 2),
        lambda x: np.partition(x, 7, None)[7],
    ],
)
def test_gradients(function):
    x = RNG.standard_normal((4, 5))
    np.testing.assert_allclose(
        run(cw.grad(function), x), numeric_gradient(function, [x], 0), atol=1e-7
    )


def test_a_tie_gets_the_gradient_of_its_stable_place():
    slope = run(cw.grad(lambda x: np.sum(np.sort(x) * np.arange(4, dtype=f32))), f32([1, 0, 1, 0]))
    np.testing.assert_array_equal(slope, [2, 0, 3, 1])


def running_statistics(x):
    out = np.zeros((len(x), 3), x.dtype)
    for k in range(1, len(x)):
        out[k] = np.sort(x[:k])[-1], np.median(x[:k]), np.argsort(x[k:], kind="stable")[0]
    return out


@pytest.mark.long
def test_extents_that_move(device):
    assert_like_numpy(running_statistics, RNG.permutation(40).astype(f32), call=run_on_device)


@pytest.mark.long
def test_a_device_array_is_sorted_in_place(device):
    x = RNG.random((3, 20), f32)
    held = cw.asarray(x)
    held.sort(), x.sort()
    held[1].partition(4)
    np.testing.assert_array_equal(np.asarray(held), x)
    np.testing.assert_array_equal(np.asarray(held.argsort(0)), x.argsort(0))


PAIRS = [("f32", "f32"), ("i64", "u64"), ("f16", "f64"), ("i16", "u8"), ("c64", "c64")]


@pytest.mark.parametrize(("elements", "table"), only(PAIRS[:2], [*PAIRS, ("i8", "f32")]))
def test_isin_with_a_long_table(elements, table):
    x, listed = awkward(BY_NAME[elements], 5, 20), awkward(BY_NAME[table], 40)
    assert_like_numpy(lambda x, t: np.isin(x, t[t != 1], invert=True), x, listed)
    assert_like_numpy(lambda x, t: (np.isin(x, t), np.isin(t, x), np.isin(x, t[t != t])), x, listed)


WHOLE = [("i8", "i8"), ("i1", "u2"), ("u4", "i2"), ("i8", "u1"), ("i4", "i8"), ("u8", "i8")]


@pytest.mark.parametrize(("elements", "table"), only(WHOLE[:1], WHOLE))
def test_isin_of_many_integers_in_a_narrow_range_and_a_wide_one(elements, table, monkeypatch):
    monkeypatch.setattr(membership, "_FEW_KEYS", 0)
    ends = [np.iinfo(elements).min + np.arange(70, dtype=elements), np.arange(70, dtype=elements)]
    x = np.stack([*ends, ~ends[0], ~ends[1]])
    low, steps = np.array(np.iinfo(table).min, table), np.arange(0, 120, 3, dtype=table)
    for listed in (steps, low + steps, ~(low + steps), np.r_[low + steps, steps, ~(low + steps)]):
        found = run(lambda x, t: (np.isin(x, t), np.isin(t, x)), x, listed)
        equal = x.astype(object)[..., None] == listed.astype(object)  # np.isin may round to floats
        np.testing.assert_array_equal(found[0], equal.any(2), strict=True)
        np.testing.assert_array_equal(found[1], equal.any((0, 1)), strict=True)


def test_isin_rounds_integers_that_meet_floats():
    assert_like_numpy(np.isin, 2**53 + np.arange(40), 2.0**53 + 4 * np.arange(50))


def test_a_search_follows_the_order_of_complex_nans():
    z = awkward(BY_NAME["c64"], 40)
    assert_like_numpy(lambda t, z: np.searchsorted(t, z), np.sort(z), z)


def test_positions_keep_the_labels_that_pandas_and_xarray_give_them():
    def weighted(x, y):
        return np.argsort(x) * y, np.sort(x)

    series = pd.Series([3.0, 1.0, 2.0], [2, 0, 1])
    with pytest.raises(cw.Error, match="labels"):
        run(weighted, series, pd.Series([1.0, 2.0, 3.0]))
    field = xr.DataArray(RNG.random((3, 3)), dims=("a", "b"))
    for found, expected in zip(run(weighted, field, field.T), weighted(field, field.T)):
        np.testing.assert_array_equal(found, expected)
    with pytest.raises(AttributeError, match="Series has no 'sort'"):
        run(lambda x: x.sort(), series)


def nearest_neighbours(points, labels, queries):
    distances = ((queries[:, None] - points) ** 2).sum(-1)
    return labels[np.argsort(distances, axis=1)[:, :5]].mean(1)


@pytest.mark.long
def test_nearest_neighbours(device):
    arguments = [RNG.random(shape, f32) for shape in [(900, 3), 900, (50, 3)]]
    assert_same(cw.jit(nearest_neighbours)(*arguments), nearest_neighbours(*arguments))


@pytest.mark.long
def test_small_sizes_share_a_build():
    def source(rows, length):
        return cw.jit(np.sort).lower(np.ones((rows, length), f32), target="cpu").source

    assert source(3, 9) == source(20, 700)
