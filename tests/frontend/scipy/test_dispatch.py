"""A function of SciPy's is known however it is reached, and a missing one is named."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.spatial
import scipy.special
import scipy.special as sp
import scipy.stats
from scipy.special import softmax
from tracing import assert_like_numpy, run, traced, without_source

import castwise as cw
from castwise.frontend.scipy import names

X = np.float32([[0.5, -1, 2], [3, 0, 1]])
BY_ROWS = functools.partial(softmax, axis=1)
TABLE = {"f": softmax}


def imported_inside(x):
    from scipy import special

    return special.softmax(x)


@pytest.mark.parametrize(
    "fn",
    [
        softmax,
        BY_ROWS,
        imported_inside,
        lambda x: softmax(x=x, axis=0),
        lambda x: sp.softmax([x[0], x[1]]),
        lambda x: scipy.special.softmax(x),
        lambda x: BY_ROWS(x),
        lambda x: TABLE["f"](x),
        lambda x: list(map(softmax, x))[1],
        lambda x: x * softmax(X),
    ],
)
def test_a_function_is_known_however_it_is_reached(fn):
    assert_like_numpy(fn, X, rtol=1e-6)
    assert not traced(fn, X).program.volatile


def test_a_function_without_source_reaches_them_too():
    norm = scipy.stats.norm

    @without_source
    def fn(x):
        densities = norm.cdf(x) + scipy.stats.norm(x, 2).pdf(1) + norm.ppf(0.9)
        return softmax(x) + sp.logsumexp(x) + sp.erf(x) + densities

    assert_like_numpy(fn, X, rtol=1e-6)
    assert softmax is sp.softmax
    assert not traced(without_source(lambda x: norm.cdf(softmax(x))), X).program.volatile
    with pytest.raises(cw.Error, match=r"scipy\.linalg\.toeplitz cannot be compiled"):
        run(without_source(lambda x: scipy.linalg.toeplitz(x)), X)


def test_objects_that_are_no_python_functions_have_their_names():
    import scipy.fft

    assert names.names_of(scipy.linalg.lapack.dgtsv) == ["scipy.linalg.lapack.dgtsv"]
    assert names.names_of(scipy.fft.rfft) == ["scipy.fft.rfft"]
    assert names.names_of(scipy.stats.norm.cdf) == ["scipy.stats.norm.cdf"]
    assert names.names_of(names.ufunc_in(sp.digamma)) == ["scipy.special.psi"]
    assert names.names_of(np.exp) == names.names_of(imported_inside) == []


def test_a_function_that_the_user_has_put_in_its_place_is_the_users(monkeypatch):
    monkeypatch.setattr(sp, "softmax", sp.log_softmax)
    assert_like_numpy(lambda x: sp.softmax(x), X, rtol=1e-6)
    monkeypatch.setattr(sp, "softmax", lambda x: x + 1)
    assert_like_numpy(lambda x: sp.softmax(x), X)


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (lambda x: scipy.linalg.expm(x[:, :2]), "scipy.linalg.expm"),
        (lambda x: scipy.linalg.lapack.sgehrd(x[:, :2]), "scipy.linalg.lapack.sgehrd"),
        (lambda x: scipy.stats.gamma.cdf(x, 2), "scipy.stats.gamma.cdf"),
        (lambda x: scipy.stats.rankdata(x), "scipy.stats.rankdata"),
        (lambda x: scipy.sparse.diags(x[0]), "scipy.sparse.diags"),
        (lambda x: sp.polygamma(3, x), "scipy.special.polygamma"),
        (lambda x: scipy.stats.gaussian_kde(x[0]), "scipy.stats.gaussian_kde"),
        (lambda x: scipy.stats.gamma(x).cdf(1), "scipy.stats.rv_continuous_frozen.cdf"),
        (lambda x: scipy.spatial.cKDTree(x), "scipy.spatial.cKDTree"),
        (lambda x: scipy.interpolate.CubicSpline([0, 1], [2, 3])(x), "interpolate.CubicSpline"),
        (lambda x: scipy.optimize.brentq(lambda t: t - x[0, 0], -9, 9), "scipy.optimize.brentq"),
        (lambda x: np.ma.masked_less(x, 0), "np.ma.masked_less"),
        (lambda x: np.polynomial.Polynomial.fit(*x, 1), "np.polynomial.polynomial.Polynomial.fit"),
        (lambda x: np.vectorize(abs)(x), "np.vectorize"),
    ],
)
def test_a_missing_function_is_named_with_the_users_line(fn, name):
    with pytest.raises(cw.Error, match=f"{name} cannot be compiled") as caught:
        run(fn, X)
    assert caught.value.place[:2] == (__file__, fn.__code__.co_firstlineno)


def test_a_wrong_parameter_is_named():
    with pytest.raises(TypeError, match=r"scipy\.special\.softmax .* 'dim'"):
        run(lambda x: softmax(x, dim=0), X)


WITH_ARRAY_API = """
import sys
import numpy as np
from tracing import assert_like_numpy, run

assert "scipy" not in sys.modules
run(lambda x: x + 1, np.ones(2))
assert "scipy" not in sys.modules

import pytest
from scipy import ndimage, special
from scipy.stats import norm

x = np.float32([0.25, 0.5])
assert_like_numpy(lambda x: special.erf(x) + special.xlogy(2, x) + special.softmax(x), x, rtol=1e-6)
assert_like_numpy(lambda x: special.expit(x, out=x), x, rtol=1e-6)
assert_like_numpy(lambda x: ndimage.laplace(norm.cdf(x)) + special.entr(x), x, rtol=1e-6)
assert_like_numpy(special.erfc, x, rtol=1e-6)
unwrapped = ndimage._filters.sobel  # which the old `ndimage.filters` gives
assert_like_numpy(lambda x: unwrapped(x), x)
for missing in special.j0, special.zeta:
    with pytest.raises(TypeError, match=f"{missing.__name__} cannot be compiled"):
        run(lambda x: missing(x), x)
"""


@pytest.mark.long
@pytest.mark.parametrize("has_source", [True, False])
def test_scipy_is_not_imported_and_may_follow_the_array_api(has_source, tmp_path):
    (script := tmp_path / "script.py").write_text(WITH_ARRAY_API)
    settings = {"SCIPY_ARRAY_API": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    given = [script] if has_source else ["-c", WITH_ARRAY_API]
    subprocess.run([sys.executable, *given], env=os.environ | settings, check=True)
