"""The accuracy of gradients beyond one elementwise rule: totals, `sinc`, limits and curvatures."""

import numpy as np
import pytest
import scipy.special
from mpmath import mp
from tracing import run, run_on_device

import castwise as cw

INF = np.inf


@pytest.fixture(params=["reference", pytest.param("device", marks=pytest.mark.long)])
def call(request):
    if request.param == "device":
        request.getfixturevalue("device")
    with mp.workprec(400):
        yield run if request.param == "reference" else run_on_device


def slope(function):
    return cw.grad(lambda x: np.sum(function(x)))


def assert_accurate(found, exact, ulps=16):
    info, exact = np.finfo(found.dtype), np.array(exact, float)
    np.testing.assert_allclose(found, exact, ulps * info.eps, info.tiny)


both_floats = pytest.mark.parametrize(
    "dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.long)]
)


@both_floats
def test_sinc(call, dtype):
    x = np.array([0, *np.geomspace(1e-30, 0.01, 15), *np.linspace(-1.2, 1.2, 40)], dtype)
    first, second = call(lambda x: (slope(np.sinc)(x), slope(slope(np.sinc))(x)), x)
    assert_accurate(first, [mp.diff(mp.sincpi, each, h=1e-50) for each in x.tolist()])
    assert_accurate(second[:16], [mp.diff(mp.sincpi, each, 2, h=1e-50) for each in x.tolist()[:16]])


def shares(kind, row):
    row = [mp.mpf(each) for each in row]
    if kind is np.hypot:
        return [each / mp.norm(row) for each in row]
    weights = [mp.power(mp.e if kind is np.logaddexp else 2, each - max(row)) for each in row]
    return [each / sum(weights) for each in weights]


@both_floats
@pytest.mark.parametrize("kind", [np.logaddexp, np.logaddexp2, np.hypot])
def test_the_shares_of_a_total_do_not_depend_on_its_rounding(call, kind, dtype):
    largest = np.finfo(dtype).max
    rows = [[1e6, 1e6 + 1, 1e6 - 2], [0.3, -80.1, 7], [largest] * 3, [3e-37, 4e-37, 1e-37]]
    x = np.array(rows, dtype)
    total, running = call(
        lambda x: [slope(lambda x, f=f: f(x, axis=1))(x) for f in (kind.reduce, kind.accumulate)], x
    )
    assert_accurate(total, [shares(kind, row) for row in x.tolist()])
    prefixes = [[shares(kind, row[:n]) + [0] * (3 - n) for n in (1, 2, 3)] for row in x.tolist()]
    assert_accurate(running, np.sum(prefixes, 1))


def test_an_infinite_term_has_all_of_a_total_or_nothing(call):
    def gradients(x):
        forms = (
            lambda x: np.logaddexp(np.logaddexp(x[:, 0], x[:, 1]), x[:, 2]),
            lambda x: np.logaddexp.reduce(x, 1),
            lambda x: np.logaddexp.accumulate(x, 1)[:, -1],
        )
        return [slope(form)(x) for form in forms]

    x = np.float32([[-INF, -INF, 0.5], [1, INF, -INF], [2, -INF, 2]])
    for found in call(gradients, x):
        np.testing.assert_array_equal(found, [[0, 0, 1], [0, 1, 0], [0.5, 0, 0.5]])


def test_a_running_maximum_keeps_small_cotangents_beside_large_ones(call):
    x = np.float32([0, -1, 3, 9, 8, 14, 20, 1])
    found = call(slope(lambda x: np.exp(np.maximum.accumulate(x))), x)
    assert_accurate(found, np.exp(x.astype(float)) * [2, 0, 1, 2, 0, 1, 2, 0])


LIMITS = {
    np.tanh: [0, 0],
    np.arctan: [0, 0],
    np.arcsinh: [0, 0],
    scipy.special.erf: [0, 0],
    scipy.special.expit: [0, 0],
    lambda x: np.hypot(x, 2): [-1, 1],
    lambda x: np.arctan2(x, 2): [0, 0],
    lambda x: np.logaddexp(x, 2): [0, 1],
    lambda x: x**-1.3: [0, 0],
}


def test_the_slope_at_infinity_is_its_limit(call):
    found = call(lambda x: [slope(function)(x) for function in LIMITS], np.float32([-INF, INF]))
    np.testing.assert_array_equal(found, list(LIMITS.values()))


CURVES = {
    np.tanh: mp.tanh,
    np.arctan: mp.atan,
    scipy.special.erf: mp.erf,
    lambda x: np.logaddexp(x, 0): lambda x: mp.log1p(mp.exp(x)),
}


def test_a_careful_slope_has_an_accurate_slope_too(call):
    x = np.float32([0, 1e-6, -0.3, 0.5, 2, -25, 100])
    found = call(lambda x: [slope(slope(function))(x) for function in CURVES], x)
    for curvature, function in zip(found, CURVES.values()):
        assert_accurate(curvature, [mp.diff(function, each, 2) for each in x.tolist()], 32)


@both_floats
def test_a_power_that_is_written_in_the_code(call, dtype):
    def powers(x):
        forms = (lambda x: x**0.1, lambda x: x**-0.3, lambda x: x**-1.1, lambda x: x**2.5)
        return [slope(form)(x) for form in forms]

    x = np.array([0, *np.geomspace(1e-17, 1e17, 20)], dtype)
    for found, y in zip(call(powers, x), map(mp.mpf, dtype([0.1, -0.3, -1.1, 2.5]).tolist())):
        at_zero = 0 if y > 1 else y * INF
        assert_accurate(found, [at_zero, *(y * each ** (y - 1) for each in x[1:].tolist())])


def test_a_small_whole_power_has_an_exact_slope(call):
    x, y = np.float32([2, -3, 0, 0, 5]), np.float32([3, 2, 1, 2, 0])
    found = call(cw.grad(lambda x, y: np.sum(x**y)), x, y)
    np.testing.assert_array_equal(found, [12, -6, 1, 0, 0])
