"""Two calls share their kernels when their traces have one digest."""

import math

import numpy as np
import pytest
from tracing import assert_like_numpy, digest, traced

from castwise.dialects import function


def grid(*shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape) % 17


def stencil(u):
    n, m = u.shape
    out = np.zeros(u.shape, u.dtype)
    out[1 : n - 1, 1 : m - 1] = u[2:n, 1 : m - 1] - u[0 : n - 2, 2:]
    return out


def history(u):
    out = np.zeros((12, *u.shape), u.dtype)
    for t in range(12):
        out[t, 1 : len(u) - 1] = u[2:] * 0.5
    return out


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x[1:, :-1] + x[:-1, 1:],
        lambda x: x[::2, -3:] * x[-1, 0],
        lambda x: x / x.shape[0] + 1 / x.shape[1],
        lambda x: x * math.sqrt(x.size),
        lambda x: x.reshape(x.size) + np.arange(x.size, dtype=x.dtype),
        lambda x: x[: len(x) // 2] - x[len(x) // 2 :],
        lambda x: x[len(x) - 1] + np.linspace(0, 1, x.shape[1], dtype=x.dtype),
        lambda x: x * np.hanning(x.shape[1]).astype(x.dtype),
        stencil,
        history,
    ],
)
def test_new_sizes_give_the_same_program_and_the_right_answer(fn):
    arrays = [grid(40, 40), grid(30, 70), grid(300, 21)]
    assert len({digest(fn, x) for x in arrays}) == 1
    for x in (*arrays, grid(4, 4), grid(6, 7), grid(10, 9)):
        assert_like_numpy(fn, x, rtol=1e-6)


def test_extents_that_are_equal_but_written_differently():
    def fn(x, y):
        return x[::2] + y[::3], x.reshape(-1, 4)[:, 0] * y.reshape(-1, 6)[:, 0]

    assert_like_numpy(fn, grid(12), grid(18))
    assert digest(fn, grid(12), grid(18)) == digest(fn, grid(24), grid(36))


def test_an_extent_of_one_broadcasts_wherever_it_comes_from():
    assert_like_numpy(lambda x, y: x[1:] + y, grid(2), grid(5))


def test_an_unrolled_loop_over_a_size_is_right_for_each():
    def fn(x):
        return sum(x[i] for i in range(len(x)))

    assert_like_numpy(fn, grid(30))
    assert_like_numpy(fn, grid(31))


def test_exported_ir_pins_the_sizes_that_python_has_read():
    def serves(fn, size):
        known = function.sizes_of(next(function.functions(traced(fn, grid(9)).module())))
        return all(c.holds(dict.fromkeys(known.values, size)) for c in known.assumed)

    assert serves(lambda x: x[3:] * 2, 50)
    assert not serves(lambda x: x[3:] * 2, 2)
    assert serves(lambda x: x / len(x), 9)
    assert not serves(lambda x: x / len(x), 50)
