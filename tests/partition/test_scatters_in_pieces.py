"""A scatter is cut along its items if they are many, and else along its result."""

import dask.array as da
import numpy as np
import pytest
from marks import only

import castwise as cw
from castwise.frontend.numpy import convolution, membership
from castwise.runtime.binding import cl
from castwise.runtime.selection import select_device

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(-9, 9, 5000).astype(np.float32)
K = RANDOM.integers(-7, 7, 5000, np.int32)


def many_items(x, k):
    table = x[:7] * 2
    np.add.at(table, k, x + table[k])
    table[k[::2] // 2] = x[1::2]
    return table


def few_items(x, k):
    changed = x * 2
    changed[k[:9] * 700] = x[:9]
    np.maximum.at(changed, k[9:20] * 699, 5)
    return changed


def rows(x, k):
    table = np.zeros((7, 4), np.float32)
    np.add.at(table, k[::4], x.reshape(-1, 4))
    return table


PROGRAMS = {
    "many items": many_items,
    "few items": few_items,
    "rows": rows,
    "histogram": lambda x, k: np.histogram(x, 6, weights=k)[0],
    "long table": lambda x, k: np.isin(np.arange(-30, 30), k),
}


@pytest.fixture(scope="module")
def small(device):
    made = select_device(cl.CommandQueue(device.context, device.queue.device))
    made.pool.largest = 8192
    return made


@pytest.fixture(scope="module")
def streamed(small):
    return lambda function, *arrays: cw.jit(function, device=small)(*arrays)


@pytest.fixture(scope="module")
def by_dask(small):
    def call(function, *arrays):
        lazy = (da.from_array(each, 1700) if each.size > 9 else each for each in arrays)
        return cw.jit(function, device=small)(*lazy).compute(scheduler="synchronous")

    return call


WAYS = ["streamed", "by_dask"]
QUICK = [("rows", "by_dask"), ("rows", "streamed"), ("few items", "streamed")]


@pytest.mark.parametrize(("name", "way"), only(QUICK, [(n, w) for n in PROGRAMS for w in WAYS]))
def test_pieces_give_what_the_whole_gives(request, device, name, way):
    found = request.getfixturevalue(way)(PROGRAMS[name], X, K)
    np.testing.assert_array_equal(found, PROGRAMS[name](X, K), strict=True)


@pytest.mark.parametrize("way", only([], WAYS))
def test_a_sum_stays_wide_between_pieces(request, device, way):
    def deposit(x, k):
        table = np.zeros(2, np.float16)
        np.add.at(table, k, x)
        return table

    x = np.repeat(np.float16([1000, -1000, 2]), 4096)
    found = request.getfixturevalue(way)(deposit, x, np.arange(len(x), dtype=np.int32) % 2)
    np.testing.assert_array_equal(found, np.float16([4096, 4096]), strict=True)


@pytest.mark.parametrize("way", only([], WAYS))
def test_the_gradient_of_a_lookup(request, device, way):
    slope = cw.grad(lambda table, k, x: np.sum(table[k] * x))
    found = request.getfixturevalue(way)(slope, X[:7], K, X)
    np.testing.assert_array_equal(found, np.bincount(K % 7, X))


@pytest.mark.parametrize("way", only(WAYS[:1], WAYS))
@pytest.mark.parametrize("function", only([np.isin], [np.isin, np.correlate]))
def test_a_shortcut_that_cannot_be_cut_is_left_out(request, monkeypatch, function, way):
    monkeypatch.setattr(membership, "_FEW_KEYS", 0)
    monkeypatch.setattr(convolution, "_LONG", 8)
    listed = np.arange(40, dtype=np.int32) * 3
    found = request.getfixturevalue(way)(lambda k: function(k, listed), K)
    np.testing.assert_array_equal(found, function(K, listed), strict=True)


def test_a_write_to_a_few_elements_keeps_the_chunks():
    assert cw.jit(few_items)(da.from_array(X, 1000), K).numblocks == (5,)


@pytest.mark.long
def test_one_long_sort_is_refused(streamed):
    with pytest.raises(cw.Error, match=r"largest buffer.*in pieces"):
        streamed(np.sort, X)
