"""An element that a mask or `where=` leaves out adds nothing to a gradient, whatever it holds."""

import numpy as np
import pytest
from finite_differences import numeric_gradient
from tracing import run

import castwise as cw

X = np.array([[4, -1, 0, 800], [0, 0.25, -900, 2]])
W = np.array([0.5, 2, 3, 1.5])


def assigned(x, w):
    y, small = x.copy(), x < 30
    y[small] = np.log1p(np.exp(x[small]))
    return y * w


def in_place(x, w):
    y = x * w
    y[x > 0.1] **= 0.5
    y[x < -0.1] /= x[x < -0.1]
    return y


def one_root_under_two_masks(x, w):
    y, z = np.zeros_like(x), np.zeros_like(x)
    y[x > 1] = np.sqrt(x[x > 1])
    z[x > 0.1] = np.sqrt(x[x > 0.1])
    return y * w + z


def rows(x, w):
    y, chosen = np.zeros(x.shape, complex), x[:, 0] > 1
    ratios = np.stack([x[:, 0]] * 4, 1)
    y[chosen] = np.sqrt((w / ratios[chosen]).astype(complex))
    return y.real


def none_selected(x, w):
    y = x * w
    y[x > 1000] = np.log(x[x > 1000]) * w[0]
    return y


def constant_mask(x, w):
    return np.sqrt(x[X > 0]).sum() * w


def ufunc_where(x, w):
    return np.divide(w, x, out=np.ones_like(x), where=abs(x) > 0.1)


def broadcast_where(x, w):
    return np.sqrt(x[0], out=x * w, where=(x[0] > 0.1) & (x > 1))


def reductions(x, w):
    logs, counts = np.log(x * w), x > 0.1
    total = logs.sum(where=counts) + logs.mean(where=counts) + logs.var(where=counts)
    return total + logs.max(where=counts, initial=0) + logs.prod(where=counts)


def nested_where(x, w):
    return np.where(x > 0.1, np.where(x < 30, np.exp(x * w) * np.log(x), x), 0)


def transposed_where(x, w):
    return np.where(x.T > 0.1, np.sqrt(x * w).T, 0)


FUNCTIONS = [
    *(assigned, in_place, one_root_under_two_masks, rows, none_selected, constant_mask),
    *(ufunc_where, broadcast_where, reductions, nested_where, transposed_where),
]


def loss_of(function):
    return lambda x, w: np.sum(function(x, w))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_gradient_is_that_of_numpys_own_function(function):
    with np.errstate(all="ignore"):
        expected = [numeric_gradient(loss_of(function), [X, W], k, 1e-5) for k in (0, 1)]
    for found, wanted in zip(run(cw.grad(loss_of(function), (0, 1)), X, W), expected):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("function", [assigned, one_root_under_two_masks, broadcast_where])
def test_so_is_the_second_derivative(function):
    gradient = cw.grad(loss_of(function))
    found = run(cw.grad(lambda x, w: np.sum(gradient(x, w))), X, W)
    ahead, behind = (run(gradient, X + step, W) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(found, (ahead - behind) / 2e-6, 1e-5, 1e-8, equal_nan=False)


def test_an_element_that_is_selected_keeps_its_nan():
    def loss(x):
        return np.sum(np.sqrt(x, out=np.zeros_like(x), where=x > -2))

    np.testing.assert_array_equal(run(cw.grad(loss), np.array([-3.0, -1, 0])), [0, np.nan, np.inf])


@pytest.mark.parametrize(
    "function", [assigned, *(pytest.param(f, marks=pytest.mark.long) for f in FUNCTIONS[1:])]
)
def test_on_the_device(function, device):
    gradient, x, w = cw.grad(loss_of(function), (0, 1)), np.float32(X), np.float32(W)
    for found, wanted in zip(gradient(x, w), run(gradient, X, W)):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6, equal_nan=False)


def test_a_row_that_is_left_out_adds_nothing_through_its_own_sum():
    def distances(points, others):
        return np.sqrt(((points[others] - points[0]) ** 2).sum(axis=1)).sum()

    slope = cw.grad(distances)(np.float32([[0, 0], [3, 4]]), np.array([False, True]))
    np.testing.assert_allclose(slope, [[-0.6, -0.8], [0.6, 0.8]], rtol=1e-6)
