"""Kinds of fault that have been reported against other array stacks, one small case for each."""

import functools
import operator

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy import array, inf, nan

import castwise as cw

pytestmark = [pytest.mark.usefixtures("device"), pytest.mark.filterwarnings("ignore")]

RANDOM = np.random.default_rng(1)


def reals(shape, dtype="f4", low=-1.0, high=1.0):
    return RANDOM.uniform(low, high, shape).astype(dtype)


def whole(shape, dtype, low, high):
    return RANDOM.integers(low, high, shape, dtype)


def holed():
    rows = reals((4, 1031))
    rows[[0, 1, 2], [0, 500, 1030]] = nan
    return rows


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


EXACT = {
    "uint8 wraps before it is divided": (
        lambda a, b: (a + b) // 2,
        array([200, 255, 128, 7], "u1"),
        array([100, 255, 128, 9], "u1"),
    ),
    "bool adds as or": (
        lambda p, q: (p + q) * 3 + p * q,
        array([1, 1, 0, 0], bool),
        array([1, 0, 1, 0], bool),
    ),
    "a Python float is no double": (lambda x, k: k * x, reals(33), 0.1),
    "float64 crosses the boundary": (lambda x: 1.0 - x, np.arange(10) / 4),
    "a narrowing cast is kept": (lambda x: x - x.astype("f2").astype("f4"), reals(37, "f4", 1, 99)),
    "bfloat16 rounds at each step": (
        lambda big, small: (big + small) - big,
        array([256, 512, 64, 1], bfloat16),
        array([0.75, 3, 0.375, 0.5], bfloat16),
    ),
    "division floors": (
        operator.floordiv,
        array([-9, 9, -9, 125, -128, -128], "i1"),
        array([4, -4, -4, -30, 3, -1], "i1"),
    ),
    "division by zero": (
        lambda a, b: a // b + a % b,
        array([17, 0, -17, -(2**31), -17], "i4"),
        array([0, 0, 0, -1, 5], "i4"),
    ),
    "long and negative shifts": (
        lambda x, n: (x << n) ^ (x >> n),
        array([[5], [-5]], "i4"),
        array([0, 1, 31, 32, 33, 64, -1], "i4"),
    ),
    "max and min keep NaN": (lambda x: x.max(1) - x.min(1), holed()),
    "clip and sign keep NaN": (
        lambda x: np.stack([np.clip(x, -2, 3), np.sign(x)]),
        array([-inf, -4, 0, 0.5, nan, 7, inf], "f4"),
    ),
    "integer casts wrap": (
        lambda x: x.astype("i4").astype("u1"),
        array([-3.9, -0.9, 2.5, 3.5, 255.9, 256, 1000.2], "f4"),
    ),
    "empty reductions": (lambda x: x.sum(0) + 2 * x.prod(0), np.zeros((0, 3), "f4")),
    "C order with Fortran order": (
        operator.sub,
        whole((3, 5), "i4", 0, 99),
        whole((5, 3), "i4", 0, 99).T,
    ),
    "out aliases a transpose": (
        lambda x: np.subtract(x, x.T, out=x),
        whole((300, 300), "i4", -999, 999),
    ),
    "vector masks become ones": (lambda x, y: (x < y).astype("i2") + (x > 0), reals(67), reals(67)),
    "a tail divides by no padding": (
        operator.mod,
        whole((3, 7), "i8", -500, 500),
        whole(7, "i8", 2, 30),
    ),
    "literals that are not finite": (
        lambda x: np.where(x < -1, -inf, np.where(x > 1, nan, np.minimum(x, inf))),
        array([-3, 0.5, 3], "f4"),
    ),
    "a literal keeps its digits": (lambda x: x * (1 / 7), reals(257)),
    "a subnormal literal": (lambda x: np.where(x > 0, x, 3e-42), array([-1, 2], "f4")),
    "more arguments than a kernel takes": (
        lambda *terms: functools.reduce(operator.add, terms),
        *whole((140, 6), "i4", -99, 99),
    ),
}

CLOSE = {
    "scalars alone widen nothing": (1e-6, lambda x, dt: x + (dt * dt / 2) * x, reals(9), 0.3),
    "sums of scalars": (1e-6, lambda x, g, a, b: g * (2 * (a + b)) * x, *reals((2, 8)), 0.2, 0.7),
    "integer division": (5e-7, lambda n: (n / 7).astype("f4"), whole(11, "i4", -1000, 1000)),
    "float16 mean": (1e-3, np.mean, reals(5000, "f2", 100, 300)),
    "float16 sqrt": (2e-3, np.sqrt, reals(19, "f2", 0.01, 500)),
    "a literal exponent": (2e-6, lambda x: np.maximum(x, 0.5) ** 0.4, reals(19, "f4", -2, 20)),
    "complex abs": (1e-6, np.abs, array([3e25 + 4e25j, 5e-27 - 12e-27j, -8 + 6j], "c8")),
    "complex division": (
        2e-6,
        operator.truediv,
        array([6e28 + 2e28j, 3e-28 - 1e-28j, 1 + 2j], "c8"),
        array([1e28 - 2e28j, 1e-28 + 1e-28j, 3 - 1j], "c8"),
    ),
    "the cut of sqrt": (1e-6, np.sqrt, array([-9 + 0j, complex(-9, -0.0), -(0.25 + 0j)], "c8")),
}


def check(fn, arguments, rtol, wanted=None):
    def fresh():
        return [a.copy("K") if isinstance(a, np.ndarray) else a for a in arguments]

    wanted = fn(*fresh()) if wanted is None else wanted
    got = cw.jit(fn, promotion="numpy")(*fresh())
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    wide = complex if got.dtype.kind == "c" else float
    np.testing.assert_allclose(got.astype(wide), wanted.astype(wide), rtol)


@pytest.mark.parametrize("name", EXACT)
def test_it_is_exactly_numpys(name):
    fn, *arguments = EXACT[name]
    check(fn, arguments, 0)


@pytest.mark.parametrize("name", CLOSE)
def test_it_is_close_to_numpys(name):
    rtol, fn, *arguments = CLOSE[name]
    check(fn, arguments, rtol)


@pytest.mark.parametrize(
    ("fn", "x", "rtol"),
    [
        (np.var, reals(4000, "f2", 900, 1100), 2e-3),
        (softmax, reals((2, 3000), bfloat16, -0.25, 0.25), 2e-2),
    ],
)
def test_a_narrow_reduction_is_the_exact_answer_rounded(fn, x, rtol):
    check(fn, [x], rtol, fn(x.astype(float)).astype(x.dtype))


@pytest.mark.long
def test_six_hundred_arguments():
    check(lambda *terms: sum(terms), whole((600, 6), "i4", -99, 99), 0)


@pytest.mark.long
def test_more_than_four_billion_elements():
    row = whole(66_000, "u1", 0, 4)
    total = cw.jit(lambda row: np.broadcast_to(row, (66_000, 66_000)).sum())(row)
    assert total == 66_000 * int(row.sum()) and total.dtype == np.uint64
