"""`scipy.special` and `scipy.stats.norm`: SciPy's results, and the accuracy of the formulas."""

import functools
import itertools

import fit_special
import numpy as np
import pytest
import scipy.special as sp
from commands import ROOT
from edges import applying, program
from marks import alternating, only
from mpmath import mp
from op_checks import after
from scipy import stats
from scipy.stats import norm
from tracing import assert_like_numpy, run, traced

import castwise as cw
from castwise.dialects.special import FUNCTIONS
from castwise.dialects.target import TARGETS
from castwise.frontend.scipy.ufuncs import FORMULAS
from castwise.ir.dtypes import NUMPY_DTYPES
from castwise.passes.disambiguate_calls import DisambiguateCalls
from castwise.passes.legalize_f64 import LegalizeF64

INF, NAN = np.inf, np.nan
EDGES = np.array([0, -0.0, 0.25, 0.5, 1, 2, 3.5, 12, 30, -0.5, -1, -2, -3.5, INF, -INF, NAN])
REAL = [dtype for dtype in NUMPY_DTYPES if dtype.kind != "c"]


def quantile(p):
    tail = min(p, 1 - p)
    size = mp.findroot(lambda x: mp.log(mp.ncdf(-x) / tail), -sp.ndtri(float(tail)))
    return size * mp.sign(p - 0.5)


EXACT = {
    "ndtr": mp.ncdf,
    "log_ndtr": lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
    "ndtri": quantile,
    "erfcx": lambda x: mp.exp(x * x) * mp.erfc(x),
    "erfinv": mp.erfinv,
    "gamma": mp.gamma,
    "psi": mp.digamma,
    "i0": lambda x: mp.besseli(0, x),
    "i1": lambda x: mp.besseli(1, x),
    "i0e": lambda x: mp.besseli(0, x) * mp.exp(-abs(x)),
    "i1e": lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
}


def sample(name, dtype, count):
    """The usual range, the tails up to where the result leaves `dtype`, and beside the poles."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    tiny = np.exp(rng.uniform(np.log(info.tiny), 0, count))
    close = np.exp(rng.uniform(np.log(info.eps), 0, count))
    if name in ("ndtri", "erfinv"):
        return np.concatenate([rng.random(count), tiny, 1 - close]).astype(dtype)
    reach = np.log(float(info.max))
    reach = {"erfcx": reach**0.5, "gamma": reach / 4 + 15}.get(name, reach + 5)
    reach = (2 * reach) ** 0.5 if "ndtr" in name else reach
    sizes = [rng.uniform(0, 4, count), rng.uniform(4, 25, count), rng.uniform(0, reach, count)]
    sizes += [tiny, 1e7 * close, rng.integers(1, 30, count) + close * rng.choice([-1, 1], count)]
    x = (np.concatenate(sizes) * rng.choice([-1, 1], 6 * count)).astype(dtype)
    return x[x != np.rint(x)]


def worst_ulps(name, x, got, epsilon, info):
    with mp.workdps(40):
        exact = [EXACT[name](mp.mpf(each)) for each in x.tolist()]
        inside = [info.tiny / epsilon < abs(each) < info.max for each in exact]
        errors = [float(abs(g / e - 1)) for g, e in zip(got.tolist(), exact)]
    errors, exact = np.array(errors) / epsilon, np.array(exact, float)
    if name == "psi":  # left of zero, two terms cancel at each of its zeros
        errors *= np.where(x < 0, np.minimum(abs(exact) / np.log(3 + abs(x)), 1), 1)
    with np.errstate(all="ignore"):
        outside = np.logical_not(inside)
        wanted = exact[outside].astype(info.dtype)
        np.testing.assert_allclose(got[outside], wanted, 1e-5, 2 * float(info.tiny))
    return errors[inside].max()


@pytest.mark.long
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_reference_is_exact(name):
    x = sample(name, np.float64, 8)
    assert worst_ulps(name, x, FUNCTIONS[name](x), 2**-52, np.finfo(np.float64)) < 2


@pytest.mark.parametrize(("name", "dtype"), alternating(FUNCTIONS, [np.float32, np.float64]))
def test_a_formula_is_within_a_few_ulps(name, dtype):
    x, info = sample(name, dtype, 8), np.finfo(dtype)
    (got,) = after([DisambiguateCalls], program(applying([name]), [x], TARGETS["cpu"]), [x])
    assert worst_ulps(name, x, got, float(info.eps), info) < 5


@pytest.mark.long
@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_emulated_float64_keeps_40_bits(name):
    x = sample(name, np.float32, 40).astype(np.float64)
    module = program(applying([name]), [x], TARGETS["apple-m"], fp64="emulate")
    (got,) = after([LegalizeF64], module, [x])
    assert worst_ulps(name, x, got, 2**-40, np.finfo(np.float32)) < 1


@pytest.mark.long
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_formulas_are_within_a_few_ulps_on_the_device(dtype, device):
    if dtype is np.float64 and not device.target.double:
        pytest.skip("the device has no float64")
    samples, info = [sample(name, dtype, 100) for name in FUNCTIONS], np.finfo(dtype)
    ufuncs = [getattr(sp, name) for name in FUNCTIONS]
    results = cw.jit(lambda xs: [f(x) for f, x in zip(ufuncs, xs)], device=device)(samples)
    cases = zip(FUNCTIONS, samples, results)
    worst = {name: worst_ulps(name, x, got, float(info.eps), info) for name, x, got in cases}
    assert max(worst.values()) < 6, worst


@pytest.mark.long
def test_the_coefficients_are_those_that_the_script_fits():
    assert (ROOT / "castwise/rewriting/formulas/fitted.py").read_text() == fit_special.source()


def test_factorials_are_exact():
    x = np.arange(1.0, 24)
    (got,) = after([DisambiguateCalls], program(applying(["gamma"]), [x], TARGETS["cpu"]), [x])
    np.testing.assert_array_equal(got, np.cumprod([1, *x[:-1]]))


@pytest.mark.parametrize("name", [*FUNCTIONS, *FORMULAS])
def test_a_ufunc_has_scipys_edge_values(name):
    ufunc = getattr(sp, name)
    edges = EDGES[np.isfinite(EDGES) & (EDGES != 0)] if "beta" in name else EDGES
    operands = [each.ravel() for each in np.meshgrid(*[edges] * ufunc.nin)]
    got, wanted = run(ufunc, *operands), ufunc(*operands)
    if name == "beta":  # at a double pole, SciPy's sign follows no rule
        wanted[np.isinf(wanted)] = INF
    np.testing.assert_allclose(got, wanted, rtol=1e-12, atol=1e-15)
    if name in FUNCTIONS:
        np.testing.assert_array_equal(np.signbit(got[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("name", only(["entr"], [*FUNCTIONS, *FORMULAS]))
def test_a_ufunc_has_scipys_dtypes(name):
    ufunc = getattr(sp, name)
    small = [np.array([[0, 1, 3]]).astype(dtype) for dtype in REAL] + [np.ones((0, 2))]
    assert_like_numpy(lambda xs: [ufunc(*[x] * ufunc.nin) for x in xs], small, rtol=1e-5)


@pytest.mark.long
def test_numpys_i0():
    arrays = [np.array([[0, 1, 9]]).astype(dtype) for dtype in REAL]
    arrays += [EDGES[~np.isinf(EDGES)], np.array(2.0)]
    assert_like_numpy(lambda xs: [np.i0(x) for x in xs], arrays, rtol=5e-3)
    np.testing.assert_array_equal(run(np.i0, np.array([INF, -INF])), INF)  # older NumPy gives NaN


def test_a_formula_takes_a_ufuncs_options():
    def fn(x, out):
        return sp.entr(x, out=out, where=x > 1), sp.beta(x, 2, dtype=np.float64), sp.entr(x[0])

    assert_like_numpy(fn, np.float32([0.5, 2]), np.zeros(2), rtol=1e-6)
    with pytest.raises(TypeError, match="entr is not defined for"):
        run(sp.entr, np.ones(2, complex))


def test_complex_operands_are_scipys_if_they_are_constants():
    def fn(x):
        return sp.gamma(np.arange(2) + 1j).real * x

    assert_like_numpy(fn, np.ones(2))
    with pytest.raises(TypeError, match="gamma of complex numbers cannot be compiled"):
        run(sp.gamma, np.ones(2, complex))


@pytest.mark.long
def test_betaln_does_not_cancel_for_large_operands():
    a, b = (each.ravel() for each in np.meshgrid(*[np.float32([0.5, 3, 11, 1e3, 1e7])] * 2))
    exact = [float(mp.log(mp.beta(*pair))) for pair in zip(a.tolist(), b.tolist())]
    np.testing.assert_allclose(run(sp.betaln, a, b), exact, rtol=1e-6)


def test_another_librarys_ufunc_of_the_same_name_is_not_scipys(monkeypatch):
    gamma = sp.gamma
    monkeypatch.delattr(sp, "gamma")
    with pytest.raises(TypeError, match="the ufunc gamma cannot be compiled"):
        run(lambda x: gamma(x), EDGES)


A = np.random.default_rng(0).normal(0, 30, (3, 4, 5))
B = np.random.default_rng(1).normal(size=(4, 5))
HOLES = np.array([[-INF, -INF], [INF, 1], [NAN, 1], [0, -40], [1000, 1000], [-INF, -0.0]])


@pytest.mark.parametrize(
    ("operands", "options"),
    [
        ([A], {}),
        ([A], {"axis": (0, -1), "keepdims": True}),
        ([A, B], {"axis": 1}),
        ([A, B], {"axis": 2, "return_sign": True}),
        ([A + 1j * B], {"axis": 0}),
        ([A + 1j * B, B], {"axis": 0, "return_sign": True}),
        ([A.astype(np.int8), 2.5], {"axis": 0}),
        ([A > 0], {"axis": 0}),
        ([HOLES], {"axis": 1}),
        ([HOLES, np.array([0.0, 2])], {"axis": 1, "return_sign": True}),
        ([np.array([[0.0, 0], [0, -1]]), np.array([np.inf, 1])], {"axis": 1}),
        ([np.array(2.0)], {"keepdims": True}),
        ([np.ones((0, 3))], {"axis": 0, "return_sign": True}),
    ],
)
def test_logsumexp(operands, options):
    def fn(a, b=None):
        return sp.logsumexp(a, b=b, **options)

    assert_like_numpy(fn, *operands, rtol=1e-13)


@pytest.mark.parametrize("function", only([sp.softmax], [sp.logsumexp, sp.softmax, sp.log_softmax]))
def test_the_exponentials_have_scipys_dtypes(function):
    arrays = [np.array([[3, 3], [1, 2]], dtype)[: 1 + (dtype.kind != "u")] for dtype in REAL[1:]]
    assert_like_numpy(lambda xs: [function(x, 1) for x in xs], arrays, rtol=2e-3)
    assert_like_numpy(lambda x: function(x, axis=1), HOLES, rtol=1e-14)


def test_the_gradient_of_logsumexp_is_softmax_also_at_a_tie():
    x, weights = np.array([1.0, 3, 3, -INF]), np.array([1.0, 2, 5, 1])
    np.testing.assert_allclose(run(cw.grad(sp.logsumexp), x), sp.softmax(x), atol=1e-15)
    weighted = run(cw.grad(lambda x: sp.logsumexp(x, b=weights)), x)
    np.testing.assert_allclose(weighted, sp.softmax(x + np.log(weights)), atol=1e-15)


METHODS = ["pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf"]


def test_the_results_of_norm_are_in_c_order():
    def fn(x):
        results = [method(x.T, *more) for method in (norm.cdf, norm.ppf) for more in ((), (1, 2))]
        for each in results:
            each.ravel()[1] = -1
        return results

    assert_like_numpy(fn, np.full((2, 3), 0.5))


@pytest.mark.parametrize("name", only(["logpdf", "ppf"], METHODS))
def test_norm(name):
    method, scales = getattr(norm, name), np.array([[2], [0], [-1], [NAN]])

    def fn(x, loc, scale):
        frozen = getattr(stats.norm(loc, scale=3), name)
        return method(x), method(x, loc, scale), method(x[2], scale=0.5), frozen(x), method(x[:0])

    assert_like_numpy(fn, EDGES, 0.5, scales, rtol=1e-12)
    assert not traced(fn, EDGES, 0.5, scales).program.volatile
    arrays = [np.array([0, 1]).astype(dtype) for dtype in REAL[1:]]
    assert_like_numpy(lambda xs: [method(x, 1) for x in xs], arrays, rtol=1e-12)


@pytest.mark.long
def test_a_frozen_normal_from_outside_is_watched(device):
    prior = norm(1.0, scale=2.0)
    compiled = cw.jit(lambda x, level: prior.logpdf(x) + norm.ppf(level), device=device)
    x = np.float32([0, 3])
    for level, scale in (0.9, 2.0), (0.95, 2.0), (0.9, 4.0):
        prior.kwds["scale"] = scale
        np.testing.assert_allclose(compiled(x, level), compiled.function(x, level), rtol=1e-5)
        assert compiled.cache_info().traces == 1 + (scale == 4)


def test_what_norm_lacks_is_named():
    with pytest.raises(TypeError, match=r"scipy\.stats\.norm\.entropy cannot be compiled"):
        run(lambda x: norm(0, x).entropy(), EDGES)


SMOOTH = [getattr(sp, name) for name in (*FUNCTIONS, *FORMULAS)] + [norm.logcdf, norm.isf]


@pytest.mark.long
@pytest.mark.parametrize("function", SMOOTH, ids=lambda each: each.__name__)
def test_two_derivatives_follow_the_differences(function):
    def fn(x):
        return function(*[x, 30 * x * x][: getattr(function, "nin", 1)]).sum()

    x, step = np.array([0.1, 0.45, 0.8]), 1e-4
    slope = cw.grad(fn)
    first, second = run(lambda x: (slope(x), cw.grad(lambda x: slope(x).sum())(x)), x)
    low, middle, high = np.array([[fn(np.array([p + d])) for p in x] for d in (-step, 0, step)])
    np.testing.assert_allclose(first, (high - low) / (2 * step), rtol=1e-5)
    np.testing.assert_allclose(second, (high - 2 * middle + low) / step**2, rtol=1e-4, atol=1e-5)


@pytest.mark.long
def test_float32_needs_no_double():
    def fn(x):
        functions = [sp.beta, sp.rel_entr, functools.partial(norm.ppf, scale=2), norm.pdf]
        values = [f(x, x) for f in functions], sp.logsumexp(x), norm.cdf(x, 1, 2.5), sp.gamma(x)
        return list(itertools.chain(values[0], values[1:]))

    x = np.float32([0.25, 0.5])
    assert {each.dtype for each in run(fn, x)} == {x.dtype}
    assert "double" not in cw.jit(fn).lower(x, target="nvidia").source


def implied_volatility(price, strike, years):
    sigma, root = np.full_like(strike, 0.3), np.sqrt(years)
    for _ in range(4):
        d = (np.log(100 / strike) + sigma**2 / 2 * years) / (sigma * root)
        value = 100 * norm.cdf(d) - strike * norm.cdf(d - sigma * root)
        sigma -= (value - price) / (100 * norm.pdf(d) * root)
    return sigma


@pytest.mark.long
def test_implied_volatility(device):
    rng = np.random.default_rng(0)
    given = [rng.uniform(*ends, 50).astype(np.float32) for ends in [(12, 15), (95, 105), (0.5, 2)]]
    compiled = cw.jit(implied_volatility, device=device)
    np.testing.assert_allclose(compiled(*given), implied_volatility(*given), rtol=2e-5)
    assert "double" not in compiled.lower(*given, target="nvidia").source
