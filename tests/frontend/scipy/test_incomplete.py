"""The incomplete gamma and beta functions, and the distributions that rest on them."""

import itertools

import numpy as np
import pytest
import scipy.special as sp
from marks import only
from mpmath import mp
from tracing import run, run_on_device

import castwise as cw
from castwise.frontend.scipy.incomplete import FORMULAS

EDGES = [0, -1, 0.25, 1, 3, 40, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("name", only(["gammaincc", "stdtr"], FORMULAS))
def test_it_has_scipys_values_and_edges(name):
    ufunc = getattr(sp, name)
    operands = np.array(list(itertools.product(EDGES, repeat=ufunc.nin))).T.copy()
    np.testing.assert_allclose(run(ufunc, *operands), ufunc(*operands), rtol=1e-12, atol=1e-15)


def samples(name, dtype):
    """Parameters of all sizes, and points out to the far tails."""
    rng = np.random.default_rng(0)
    (a, b), z = 10 ** rng.uniform(-1, 5, (2, 2000)), rng.normal(0, 4, 2000)
    spread = np.sqrt(a * b / (a + b + 1)) / (a + b)
    given = {
        "gamma": (a, abs(a + z * a**0.5)),
        "chdtr": (a, abs(a + z * a**0.5)),
        "betai": (a, b, np.clip(a / (a + b) + z * spread, 1e-6, 1 - 1e-6)),
        "stdtr": (a, z),
    }.get(name[:5], (a, b, np.exp(z / 10)))
    return [each.astype(dtype) for each in given]


@pytest.mark.long
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FORMULAS)
def test_accuracy_on_a_device(name, dtype, device):
    if dtype is np.float64 and not device.target.double:
        pytest.skip("the device has no double")
    ufunc, given = getattr(sp, name), samples(name, dtype)
    found, exact = run_on_device(ufunc, *given), ufunc(*(each.astype(float) for each in given))
    assert found.dtype == dtype
    np.testing.assert_allclose(found, exact, 3000 * np.finfo(dtype).eps, 1e-30)
    np.testing.assert_allclose(found, exact, 0, 200 * np.finfo(dtype).eps)


@pytest.mark.long
def test_a_large_parameter():
    """SciPy's own series stops too early here."""
    a, x = 808588.0, 804228.5
    with mp.workdps(40):
        exact = float(1 - mp.gammainc(a, x, mp.inf, regularized=True))
    np.testing.assert_allclose(run(sp.gammainc, np.array(a), np.array(x)), exact, 1e-11)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "point"),
    [
        *[("gammainc", at) for at in ((2.0, 1.5), (2.0, 5.0), (30.5, 28.0))],
        *[("betainc", at) for at in ((2.0, 1.0, 0.3), (3.5, 12.0, 0.6))],
        *[("stdtr", at) for at in ((4.0, 0.0), (4.0, -2.5))],
    ],
)
def test_gradients_follow_the_differences(name, point):
    """At whole parameters the fractions end, and their derivatives do not."""
    ufunc, at = getattr(sp, name), np.array(point)
    steps = 1e-5 * np.eye(len(at))
    expected = [(ufunc(*(at + step)) - ufunc(*(at - step))) / 2e-5 for step in steps]
    np.testing.assert_allclose(run(cw.grad(lambda x: ufunc(*x)), at), expected, 1e-6, 1e-9)
