"""Gradients through Python's loops and branches, and gradients inside them."""

import math

import numpy as np
import pytest
from finite_differences import numeric_gradient
from tracing import run, traced

import castwise as cw
from castwise.runtime.selection import select_device
from castwise.tools.bench.programs import PROGRAMS, TINY

X = np.random.default_rng(0).uniform(0.2, 0.9, 12)


def early_return(x):
    total = 0.0
    for value in x:
        if value < 0.3:
            continue
        total += math.sin(value * (1 + total))
        if total > 3:
            return total * value
    return total


def descent(x):
    def error(w):
        return np.sum(np.cos(w * x))

    w = x
    for _ in range(9):
        w = w - 0.1 * cw.grad(error)(w)
    return np.sum(w * w)


def powers_of_a_jacobian(x):
    def settle(y):
        for _ in range(9):
            y = np.sin(y) + 0.1 * y[::-1]
        return y

    _, pullback = cw.vjp(settle, x)
    v = x
    for _ in range(9):
        (v,) = pullback(v / np.sum(v))
    return np.sum(v * v)


def rotation(x):
    z = x + 0.5j
    for k in range(len(x)):
        z = z * np.exp(0.3j * z[k].real) / np.sqrt(abs(z))
    return np.sum(z.imag)


@pytest.mark.parametrize(
    "fn",
    [early_return, descent]
    + [pytest.param(fn, marks=pytest.mark.long) for fn in (powers_of_a_jacobian, rotation)],
)
def test_against_a_difference_along_one_direction(fn):
    assert "array.loop" in [op.name for op in traced(fn, X).module().walk()]
    way = np.cos(np.arange(len(X)))
    expected = (run(fn, X + 1e-6 * way) - run(fn, X - 1e-6 * way)) / 2e-6
    np.testing.assert_allclose(run(cw.grad(fn), X) @ way, expected, rtol=1e-6)


def masked_roots(x, steps):
    roots, total = np.sqrt(x), np.zeros_like(x)
    for _ in steps():
        total = total + np.where(x > 0, roots, 0)
    return total.sum()


def last_step_divides_by_zero(x, steps):
    total, scaled, left = x, x, x[0] * 0 + 10
    for _ in steps():
        total, left = total + scaled, left - 1
        scaled = total / left
    return total.sum()


def diverging_elements(x, steps):
    y = x
    for _ in steps():
        y = y * y * y
    return np.where(abs(x) <= 1, y, 0).sum()


@pytest.mark.parametrize("fn", [masked_roots, last_step_divides_by_zero, diverging_elements])
@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float16, marks=pytest.mark.long)])
def test_a_loop_gives_what_its_unrolled_form_gives(fn, dtype):
    x = np.array([-3, 0, 0.5, 1], dtype)
    looped = cw.grad(lambda x: fn(x, lambda: range(10)))
    unrolled = cw.grad(lambda x: fn(x, lambda: [None] * 10))
    assert "array.loop" in [op.name for op in traced(looped, x).module().walk()]
    with np.errstate(all="ignore"):
        found, expected = run(looped, x), run(unrolled, x)
    assert found.dtype == dtype and np.isfinite(found).all()
    np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(dtype).eps)


def test_an_untaken_side_adds_nothing():
    def length(x):
        norm = np.sqrt(np.sum(x * x))
        return np.log(norm) if norm > 0 else np.sum(x)

    with np.errstate(all="ignore"):
        assert run(cw.grad(length), np.zeros(2)).tolist() == [1, 1]
    np.testing.assert_allclose(run(cw.grad(length), np.array([3.0, 4])), [3 / 25, 4 / 25])


def newton_root(a):
    guess = a
    while np.max(np.abs(guess * guess - a) / a) > 1e-6:
        guess = (guess + a / guess) / 2
    return np.sum(guess)


def test_while():
    found = run(cw.grad(newton_root), np.float32([0.25, 4, 100]))
    np.testing.assert_allclose(found, [1, 0.25, 0.05], rtol=1e-4)


@pytest.mark.long
def test_curvature_where_the_slope_is_zero():
    def error(a):
        return (newton_root(a) - 2) ** 2

    np.testing.assert_allclose(run(cw.grad(cw.grad(error)), np.float64(4)), 2 / 4**2, rtol=1e-5)


def waves(x, steps):
    for _ in range(steps):
        x = np.sin(x) + 0.1
    return np.sum(x)


def test_a_new_count_builds_nothing():
    slope, x = cw.value_and_grad(waves), X.astype(np.float32)
    slope(x, 20)
    built = slope.cache_info().builds
    for steps in (7, 2000):
        value, gradient = slope(x, steps)
        np.testing.assert_allclose(value, waves(x, steps), rtol=1e-5)
        np.testing.assert_allclose(gradient, numeric_gradient(waves, [X, steps], 0), atol=1e-5)
    assert slope.cache_info().builds == built


def test_an_index_out_of_range_still_raises():
    def total(x, places):
        result = 0.0
        for place in places:
            result = result / 2 + x[place]
        return result

    with pytest.raises(IndexError):
        run(cw.grad(total), X, np.arange(13))


def test_misfit():
    misfit = PROGRAMS["misfit"]
    arguments = misfit.arguments(TINY)
    expected = numeric_gradient(misfit.function, arguments, 0)
    np.testing.assert_allclose(run(cw.grad(misfit.function), *arguments), expected, rtol=1e-6)


@pytest.mark.long
def test_checkpoints_on_a_device():
    small = select_device(None).with_target(memory_bytes=2**16)
    x = np.linspace(0, 1, 500, dtype=np.float32)

    def drift(x, steps):
        for _ in range(steps):
            x = x + 0.001 * np.sin(x)
        return np.sum(x)

    found = cw.grad(cw.jit(drift, device=small))(x, 1000)
    np.testing.assert_allclose(found, cw.grad(drift)(x, 1000), rtol=1e-5)


def squares(x, count):
    total = 0.0
    for i in range(count):
        total += np.sin(total + x[i])
    return total + x[0]


@pytest.mark.oclgrind
def test_the_way_back_checks_its_own_indices(device):
    slope = cw.grad(cw.jit(squares, device=device))
    forward, backward = slope.lower(X, 20).ir("array").split("array.loop")[1:]
    assert "array.check" in forward and "array.check" in backward
    with pytest.raises(IndexError):
        slope(X.astype(np.float32), 20)


def test_a_negative_count_takes_no_step():
    assert run(cw.grad(squares), X, -3).tolist() == [1] + [0] * 11
