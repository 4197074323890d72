"""A short formula that is written as a loop takes one kernel, and keeps its values and errors."""

import numpy as np
import pytest

import castwise as cw
from castwise.backends.reference import evaluate

X = np.random.default_rng(0).random(40_000, np.float32)


def series(x):
    term, total = np.ones_like(x), np.ones_like(x)
    for k in range(1, 12):
        term = term * x / k
        total += term
    return total


def horner(x, coefficients):
    y = np.zeros_like(x)
    for each in coefficients:
        y = y * x + each
    return y


def taps(x, weights):
    out = np.zeros(len(x) - len(weights) + 1, x.dtype)
    for k in range(len(weights)):
        out += weights[k] * x[k : k + len(out)]
    return out


@pytest.mark.parametrize(
    ("function", "arguments"), [(series, [X]), (horner, [X, X[:10]]), (taps, [X, X[:13]])]
)
def test_it_takes_one_kernel(function, arguments):
    lowered = cw.jit(function).lower(*arguments, target="nvidia")
    assert len(lowered.kernels) == 1
    result = evaluate(lowered.module("array"), lowered.arguments)[0]
    np.testing.assert_array_equal(result, function(*arguments))


def test_another_length_gets_its_own_steps(device):
    compiled = cw.jit(horner)
    for length in (10, 11, 0):
        np.testing.assert_array_equal(compiled(X, X[:length]), horner(X, X[:length]))


def test_a_number_argument_keeps_one_source():
    def halve(x, steps):
        for _ in range(steps):
            x = x / 2
        return x

    few, many = (cw.jit(halve).lower(X, steps, target="nvidia").source for steps in (10, 10**5))
    assert few == many
