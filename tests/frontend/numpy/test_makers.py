import functools
import threading
import types

import numpy as np
import pytest
from numpy import ones as bare_ones
from tracing import assert_like_numpy, run

import castwise as cw

X = np.arange(12, dtype=np.float32).reshape(3, 4)
WEIGHTS = np.array([1, 2, 3, 4], np.float32)

MAKERS = [
    lambda x: np.zeros(x.shape),
    lambda x: np.zeros(len(x), dtype=x.dtype, order="F"),
    lambda x: np.ones((2, x.shape[1]), int),
    lambda x: bare_ones([2, 2]),
    lambda x: np.full(3, 2),
    lambda x: np.full(x.shape, x[0]),
    lambda x: np.full((2,), 0.1, np.float16),
    lambda x: np.zeros_like(x, dtype=bool),
    lambda x: np.ones_like(WEIGHTS),
    lambda x: np.full_like(x, 2.5, np.int8, shape=(2,)),
    lambda x: np.eye(3),
    lambda x: np.eye(*x.shape, k=1, dtype=np.int8),
    lambda x: np.identity(2),
    lambda x: np.arange(x.size),
    lambda x: np.arange(9, -2, -4, dtype=np.uint8),
    lambda x: np.arange(stop=3),
    lambda x: np.arange(0.0, 1, 0.1),
    lambda x: np.linspace(0, 1, x.size),
    lambda x: np.linspace(-3, 3, 4, endpoint=False, dtype=int),
    lambda x: np.linspace(x[0, 1], x[2, 3], 5),
    lambda x: np.linspace(x[0], x[1], 3, axis=-1),
    lambda x: np.array([1, 2.5]),
    lambda x: np.array([[1, 2], [3, 4]], ndmin=3),
    lambda x: np.array([x[0], x[1] * 2]),
    lambda x: np.array([[x[0, 1], 2], [0.5, x[1, 1]]]),
    lambda x: np.array(range(3)),
    lambda x: np.asarray(WEIGHTS, np.int16) * 1,
    lambda x: np.copy(WEIGHTS),
    lambda x: np.array([0.1, 2**40 + 1], np.float64),
    lambda x: np.mgrid[0:1:3j, : len(x)],
    lambda x: np.ogrid[:2, :3][1],
    lambda x: np.indices(x.shape),
    lambda x: np.logspace(0, 2, 3),
    lambda x: np.hanning(x.size),
    lambda x: np.tri(3, dtype=bool),
]


@pytest.mark.parametrize("maker", MAKERS)
def test_a_maker_gives_an_array_that_can_be_written_to(maker):
    def fn(x):
        made = maker(x)
        made[..., 0] = x[0, 1]
        return made

    assert_like_numpy(fn, X)


@pytest.mark.parametrize(("given", "working"), [("f2", "f4"), ("u1", "f4"), ("f8", "f8")])
def test_a_maker_without_a_dtype_gives_the_working_float(given, working):
    def fn(x):
        made = np.zeros(2), np.empty(2), np.ones(2), np.full(2, 0.5), np.eye(2), np.ndarray(2)
        made += np.hamming(3), np.mgrid[0:1:3j], x[0] * [0.5, 1, 2, 3]
        return *made, np.array([0.5, 1]), np.array(0.5), np.linspace(0, 1, 3), np.arange(2.0)

    assert {result.dtype for result in run(fn, X.astype(given))} == {np.dtype(working)}
    assert run(lambda x: np.zeros(2, float), X.astype(given)).dtype == np.float64


def test_constants_can_be_looked_at_while_tracing():
    def fn(x):
        matrix = np.eye(4) * 2 + np.array([[0, 1, 0, 0]])
        order = np.argsort(np.array([3, 1, 2]))
        if np.all(matrix >= 0) and np.arange(len(x))[-1] == 2:
            x = x[order, : int(matrix[0, 0])]
        return x, np.linalg.inv(matrix), np.array(["a", "b"]).tolist()

    assert_like_numpy(fn, X, rtol=1e-15)


def test_compiled_code_that_calls_a_maker_gets_a_real_array():
    assert_like_numpy(lambda x: x + np.random.default_rng(0).random(4, np.float32), X)


def test_scalar_types_convert_and_remain_dtypes():
    def fn(x, k):
        assert isinstance(x, np.ndarray) and not isinstance(k, np.ndarray)
        assert x.dtype.type is np.float32 and np.finfo(np.float32).bits == 32
        return np.float16(x), np.int32(x[1, 1]), x * np.float32(k), x.astype(np.int8)

    assert_like_numpy(fn, X, 0.1)


def test_a_captured_table_can_be_indexed_by_a_traced_array():
    def fn(codes):
        return WEIGHTS[codes], (WEIGHTS * 2)[codes[0]]

    assert_like_numpy(fn, np.array([3, 0, -1]))
    assert type(WEIGHTS) is np.ndarray


@pytest.mark.parametrize(
    "make", [lambda: WEIGHTS.copy(), lambda: WEIGHTS * 0, lambda: np.tile([1.0, 2.0], 2)]
)
def test_an_array_that_numpy_computed_can_be_written_to(make):
    def fn(x):
        total = alias = make()
        total += x[0]
        total[1:] = x[1, 1:]
        return alias

    assert_like_numpy(fn, X)
    assert WEIGHTS.tolist() == [1, 2, 3, 4]


def test_a_list_of_traced_arrays_is_an_operand():
    def fn(x):
        a, b = x[0], x[1, 1]
        return np.max([a, -a], axis=0), np.linalg.norm([b, b]), np.sqrt([b, b]), np.sum((b, b))

    assert_like_numpy(fn, X, rtol=1e-6)


def test_a_memo_of_constants_outlives_the_trace_that_filled_it():
    @functools.cache
    def ramp(size):
        return np.arange(size, dtype=np.float32)[::-1]

    for _ in range(2):
        assert_like_numpy(lambda x: x * ramp(4) + ramp(4)[1:2], X)
    assert np.asarray(ramp(4)).tolist() == [3, 2, 1, 0]


def test_code_that_is_not_traced_sees_numpy_unchanged():
    zeros, seen = np.zeros, []

    def bystander():
        seen.extend([np.zeros is zeros, type(np.ones(2)), type(bare_ones(2))])

    def fn(x):
        thread = threading.Thread(target=bystander)
        thread.start()
        thread.join()
        return bool(x)

    with pytest.raises(cw.Error):
        run(fn, X)
    assert seen == [True, np.ndarray, np.ndarray]
    assert type(np) is types.ModuleType and np.zeros is zeros and bare_ones is np.ones


def test_a_ufunc_reduces_a_list_of_traced_arrays():
    assert_like_numpy(lambda x: np.maximum.reduce([x, -x, x * x]), X)


def test_isscalar_answers_as_it_would_for_numpy():
    assert_like_numpy(lambda x, k: [np.isscalar(each) for each in (x, x.sum(), k, [k])], X, 2)


def test_the_makers_take_device_like_and_a_dtype_by_position():
    def made(x):
        placed = np.zeros(3, x.dtype, device="cpu"), np.full_like(x, 2, device=None)
        return (
            *placed,
            np.eye(2, dtype=int, like=x),
            np.tri(2, 2, 0, np.float64),
            np.ndarray(0, "f"),
        )

    for found, wanted in zip(run(made, X), made(X), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda x: np.ones_like(x, device="gpu"), "device="),
        (lambda x: np.ndarray(3, np.float32, x), "buffer="),
        (lambda x: np.array(x, ndmax=1), "ndmax="),
    ],
)
def test_what_a_maker_cannot_honour_is_refused_by_name(make, name):
    with pytest.raises(cw.Error, match=name):
        run(make, X)
