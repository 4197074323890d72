"""Loops of the kinds that other array compilers have been reported to get wrong."""

import numpy as np
import pytest

import castwise as cw

pytestmark = pytest.mark.oclgrind
f32 = np.float32


def assert_as_numpy(function, device, *arguments, rtol=0):
    found = cw.jit(function, device=device)(*arguments)
    np.testing.assert_allclose(found, function(*arguments), rtol=rtol, strict=True)


def test_continue_and_break_leave_the_counter_where_python_does(device):
    def spend_until(prices, budget):
        spent = np.zeros((), prices.dtype)
        for k in range(len(prices)):
            if prices[k] < 0:
                continue
            if spent + prices[k] > budget:
                break
            spent = spent + prices[k]
        return spent * 100 + k

    assert_as_numpy(spend_until, device, np.int32([-1, 4, -2, 6, -3, 9, 1, 1]), 15)


def test_loops_that_never_run(device):
    def never(rows, total):
        for k in range(len(rows)):
            total = total + rows[k]
        while total.max() > 100:
            total = total / 2
        return total

    assert_as_numpy(never, device, np.zeros((0, 3), f32), f32([1, 2, 3]))


def test_a_carried_value_widens_twice(device):
    def widening(x, n):
        level = 0  # a Python int, then int8, then float32
        for k in range(6):
            level = level + n[k] if k < 3 else level * x[k] + 1
        return level

    rng = np.random.default_rng(1)
    x, n = rng.uniform(-1, 1, (6, 5)).astype(f32), rng.integers(60, 120, (6, 5), np.int8)
    assert_as_numpy(widening, device, x, n, rtol=1e-6)


def test_a_gradient_through_while(device):
    def root_by_newton(a):
        guess = a
        while np.max(np.abs(guess * guess - a) / a) > 1e-6:
            guess = (guess + a / guess) / 2
        return guess.sum()

    slopes = cw.jit(cw.grad(root_by_newton), device=device)(f32([0.25, 4, 100]))
    np.testing.assert_allclose(slopes, f32([1, 0.25, 0.05]), rtol=1e-4, strict=True)
