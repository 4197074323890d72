"""Dask arrays, on Dask's threads in this process."""

import dask
import dask.array as da
import numpy as np
import pytest
from dask_blocks import evaluated_blocks
from numpy.lib.stride_tricks import sliding_window_view

import castwise as cw
from castwise.api.dask import worker

X = np.random.default_rng(0).normal(3, 1, (50, 14)).astype(np.float32)


@pytest.fixture
def without_a_driver():
    with evaluated_blocks():
        yield


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def interior(x):
    result = np.zeros_like(x)
    result[1:-1] = x[2:] - x[:-2]
    return result


PROGRAMS = {
    "elementwise": lambda x: np.where(x > 3, x * x, -x),
    "sum": np.sum,
    "columns": lambda x: x.sum(axis=0),
    "centred": lambda x: (x - x.mean()) / x.std(axis=0),
    "argmax": np.argmax,
    "argmin along": lambda x: np.argmin(np.floor(x), axis=0),
    "nested": lambda x: x.var(axis=1).max(),
    "softmax": softmax,
    "gram": lambda x: x.T @ x,
    "outer": lambda x: x[:, 0, None] - x[None, :, 0],
    "stencil": lambda x: x[2:, 1:-1] + x[:-2, 1:-1] - 2 * x[1:-1, 1:-1],
    "flip": lambda x: x[::-1, ::3].T,
    "positions": lambda x: np.triu(x) + np.arange(x.shape[0])[:, None].astype(np.float32),
    "reshape": lambda x: x.reshape(35, 20) * 2,
    "unit axes": lambda x: np.exp(x).reshape(1, *x.shape, 1),
    "one row": lambda x: np.exp(x.reshape(1, -1)).reshape(x.shape) + x,
    "diagonal": np.diagonal,
    "window": lambda x: sliding_window_view(x, 3, axis=0).sum(axis=-1),
    "empty slice": lambda x: np.exp(x)[7, 5:5:2],
    "cumsum": lambda x: np.cumsum(x, axis=0),
    "long cumsum": np.cumsum,
    "concatenate": lambda x: np.concatenate([x, x * 2]),
    "gather": lambda x: x[np.argmax(x, axis=0)],
    "assignment": interior,
    "constant": np.ones_like,
    "complex": lambda x: np.mean(np.exp(1j * x), axis=0),
}


@pytest.mark.parametrize(
    "chunks",
    [pytest.param((20, -1), marks=pytest.mark.long), ((1, 0, 30, 19), (9, 5))],
    ids=["rows", "ragged"],
)
@pytest.mark.parametrize("name", PROGRAMS)
def test_blocks_give_what_the_whole_gives(without_a_driver, name, chunks):
    expected = PROGRAMS[name](X)
    lazy = cw.jit(PROGRAMS[name])(da.from_array(X, chunks))
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(lazy.compute(), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "blocks"),
    [
        *((name, (5, 2)) for name in ("elementwise", "centred", "softmax", "stencil", "constant")),
        ("columns", (2,)),
        ("window", (5, 2)),
        ("unit axes", (1, 5, 2, 1)),
        ("cumsum", (5, 2)),
        ("assignment", (5, 2)),
        ("concatenate", (10, 2)),
        ("reshape", (5, 1)),
    ],
)
def test_only_the_axes_that_cannot_be_split_are_merged(name, blocks):
    assert cw.jit(PROGRAMS[name])(da.from_array(X, (10, 7))).numblocks == blocks


def test_a_call_reads_no_data():
    def refuse():
        raise AssertionError("computed")

    block = da.from_delayed(dask.delayed(refuse)(), (10**12,), np.float32)
    assert cw.jit(lambda x: x - x.mean())(da.concatenate([block, block])).shape == (2 * 10**12,)


def test_other_arguments_and_nested_results(without_a_driver):
    def step(state, weights, *, rate):
        moved = state["x"] - rate * state["y"] * weights
        return {"x": moved, "same": (state["y"], moved + 1, moved.max())}

    weights = np.arange(14, dtype=np.float32)
    lazy = {"x": da.from_array(X, (20, 5)), "y": da.from_array(X + 1, (7, 14))}
    compiled = cw.jit(step)
    results = dask.compute(*(compiled(lazy, weights, rate=rate) for rate in (0.5, 0.25)))
    for rate, result in zip((0.5, 0.25), results):
        expected = step({"x": X, "y": X + 1}, weights, rate=rate)
        np.testing.assert_array_equal(result["x"], expected["x"])
        for got, want in zip(result["same"], expected["same"], strict=True):
            np.testing.assert_array_equal(got, want)


def test_gradients(without_a_driver):
    def loss(w, x):
        return np.sum((x @ w) ** 2)

    w = np.linspace(0, 1, 14, dtype=np.float32)
    lazy = cw.jit(cw.grad(loss))(w, da.from_array(X, (20, -1)))
    np.testing.assert_allclose(lazy.compute(), 2 * X.T @ (X @ w), rtol=1e-5)


def test_the_gradient_of_a_window_over_narrow_chunks(without_a_driver):
    def loss(x, weights):
        return np.sum(sliding_window_view(x, 4) * weights)

    weights = np.arange(4, dtype=np.float32)
    lazy = cw.jit(cw.grad(loss))(da.from_array(X[0], 3), da.from_array(weights, 2))
    np.testing.assert_array_equal(lazy.compute(), np.convolve(np.ones(11), weights))


def test_many_blocks_are_combined_in_a_tree(without_a_driver):
    x = 1e4 + X.ravel()
    result = cw.jit(np.var)(da.from_array(x, 10)).compute()
    np.testing.assert_allclose(result, np.var(x.astype(np.float64)), rtol=1e-5)


def test_blocks_are_combined_in_the_wide_type(device):
    # Each block's sum overflows float16, and their total is small.
    x = np.repeat(np.array([100, -100, 100, -99.5], np.float16), 1000)
    total = cw.jit(np.sum, device=device)(da.from_array(x, 1000))
    assert total.dtype == np.float16
    assert total.compute() == 500


def test_an_index_out_of_range_raises_when_computed(device):
    take = cw.jit(lambda table, at: table[at], device=device)
    lazy = take(X[0], da.from_array(np.array([0, 3, 99, 1]), 2))
    with pytest.raises(IndexError, match=r"test_dask\.py"):
        lazy.compute()


def test_what_cannot_be_lazy_is_refused():
    def double(x):
        x *= 2

    x = da.from_array(X, 10)
    with pytest.raises(cw.Error, match="cannot write to an argument"):
        cw.jit(double)(x)
    with pytest.raises(cw.Error, match="compute_chunk_sizes"):
        cw.jit(np.sum)(x[x > 3])
    with pytest.raises(cw.Error, match="masked"):
        cw.jit(np.sum)(da.ma.masked_greater(x, 3))
    with pytest.raises(cw.Error, match="is no Dask array"):
        cw.jit(np.sum)(dask.delayed(X))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda block: block[:5], r"shape \(5, 14\), but its array declares \(25, 14\)"),
        (lambda block: np.tile(block, 2), r"shape \(25, 28\)"),
        (lambda block: block.T, r"shape \(14, 25\)"),
        (lambda block: block.astype(np.int32), "is int32, but its array declares float32"),
        (np.ma.masked_invalid, "masked"),
    ],
)
@pytest.mark.parametrize("program", [np.mean, lambda x: x[1:3] + x[:2]])
def test_a_block_must_be_as_its_array_declares(without_a_driver, program, spoil, words):
    spoilt = da.from_array(X, chunks=(25, 14)).map_blocks(spoil, meta=X[:0, :0])
    with pytest.raises(cw.Error, match=words):
        cw.jit(program)(spoilt).compute()


def test_no_kernel_is_launched_on_an_array_of_the_wrong_size(device):
    program = worker.BlockProgram(cw.jit(np.negative).lower(X).ir("array"), device)
    np.testing.assert_array_equal(program({}, X)[0], -X)
    with pytest.raises(cw.Error, match=r"shape \(2, 14\), but the kernels are for \(50, 14\)"):
        program({}, X[:2])


def test_a_length_from_data_is_refused_with_its_remedy():
    with pytest.raises(cw.Error, match=r"test_dask.py:\d+: .* select with Dask outside"):
        cw.jit(lambda x: x[x > 0])(da.ones(4))
