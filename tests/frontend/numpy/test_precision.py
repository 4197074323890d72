"""Result dtypes in each promotion mode, wide accumulation, and kernels that serve every size."""

import re

import ml_dtypes
import numpy as np
import pytest
from against_numpy import ARRAYS, assert_same, function_of, lines
from all_dtypes import BF16, C32, NAMES
from tracing import digest, run, traced

import castwise as cw
from castwise.dialects import text
from castwise.dialects.function import first_function, options_of, result_types
from castwise.ir import dtypes

BF16, C32 = BF16, C32

TYPED = """
x.sum(), x.prod(0), x.max(), x.argmin(1), x.any(), x.cumsum(1), np.count_nonzero(x), x.trace()
x.mean(), x.var(0), x.std(), np.nanmean(x), np.nanstd(x), np.linalg.norm(x), np.average(x, 0)
x @ x.T, np.concatenate([x, x]), np.pad(x, 1), np.triu(x), np.clip(x, x[0], x[1]), np.isclose(x, x)
"""


@pytest.mark.parametrize("dtype", [d for d in NAMES if d not in (BF16, C32)], ids=str)
def test_numpy_mode_has_numpys_dtypes(dtype):
    x = np.array([[1, 2, 0], [3, 1, 2]]).astype(dtype)
    function, _ = function_of(", ".join(lines(TYPED)), {"x": x})
    assert_same(run(function, x, promotion="numpy"), function(x))


@pytest.mark.parametrize("dtype", [BF16, C32], ids=str)
def test_the_narrow_dtypes_that_numpy_lacks_keep_their_precision(dtype):
    x = np.array([[1, 2, 0], [3, 1, 2]]).astype(dtype)
    source = "x.sum(), x.prod(0), x.cumsum(), x.mean(), x.var(), x.dot(x.T)"
    function, _ = function_of(source, {"x": x})
    for result, exact in zip(
        run(function, x), function(x.astype(np.result_type(dtypes.wide(dtype), float)))
    ):
        wanted = dtype if np.iscomplexobj(exact) else dtypes.real_of(dtype)
        assert_same(result, np.asarray(exact).astype(wanted))


@pytest.mark.parametrize("dtype", [BF16, C32], ids=str)
@pytest.mark.parametrize(("promotion", "wanted"), [("numpy", np.float64), ("stable", np.float32)])
def test_their_norm_is_numpys_double_or_the_working_float(dtype, promotion, wanted):
    x = (np.array([3j, 4]) if dtype == C32 else np.array([3, 4])).astype(dtype)
    assert_same(run(np.linalg.norm, x, promotion=promotion), wanted(5))


INVENTED = """
n.mean(), i.var(), m.std(), np.nanmean(n), np.average(n, weights=a), np.average(i, weights=n)
np.cov(a), np.cov(i), np.corrcoef(a, n), np.cov(a, fweights=n[0]), np.linalg.norm(n), a @ n.T
np.concatenate([a, n]), np.append(a, 0.5), np.where(m, 1.0, 0), np.select([m], [n], 0.5)
np.sinc(n), np.angle(n), np.gradient(n)[0], np.trapezoid(n), np.interp(a, rising, rising)
np.histogram(a, density=True)[0], np.logaddexp.reduce(n), np.polyval([0.5, 1], a)
np.convolve(v, [0.25, 0.5, 0.25]), np.hstack([v, [0.5]])
np.dot(a, 0.5), np.pad(a, 1, "linear_ramp")
"""


@pytest.mark.parametrize("source", lines(INVENTED))
def test_stable_mode_invents_no_double(source):
    function, given = function_of(f"a + 0, {source}", ARRAYS)
    for result, expected in zip(run(function, *given), function(*given), strict=True):
        assert_same(result, np.asarray(expected, np.float32))
    module = cw.jit(function).lower(*given, target="nvidia").module("array")
    func = first_function(module)
    assert not any(dtypes.is_double(tensor.dtype) for tensor in result_types(func))
    if options_of(func).carried:  # as `n`, of 32-bit integers, calls for
        assert re.search(r"\bn\b", source)
    else:
        assert not re.search(r"(?<!weak )(?<!\.)f64", text.render(module))


@pytest.mark.parametrize("source", lines(TYPED))
@pytest.mark.parametrize("name", ["h", "z", "i"])
def test_strict_mode_allows_a_function_its_own_conversions(source, name):
    function, given = function_of(source, {"x": ARRAYS[name]})
    assert_same(run(function, *given, promotion="strict"), run(function, *given))


@pytest.mark.parametrize(
    "source", ["a @ h.T", "np.concatenate([a, i])", "np.average(a, weights=h)", "np.isclose(a, d)"]
)
def test_strict_mode_refuses_two_dtypes(source):
    function, given = function_of(source, ARRAYS)
    with pytest.raises(cw.Error, match=r"<case .*>:1.*strict"):
        traced(function, *given, promotion="strict")


WIDE = """
x.mean(), x.std(), np.nanmean(x), np.nanstd(x), x.std(where=x > 0)
np.corrcoef(x, dtype=x.dtype), np.average(x, 1, np.ones_like(x))
np.linalg.norm(x[0, :3]).astype(x.dtype), np.linalg.norm(x[:, :3], 7, 1).astype(x.dtype)
x.mean(1), np.cov(x[0] * 0 + x[0, 0]).astype(x.dtype)
"""


@pytest.mark.parametrize("source", lines(WIDE))
@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BF16], ids=str)
def test_a_finite_answer_is_finite(source, dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    x = (np.random.default_rng(0).uniform(0.2, 0.5, (2, 500)) * largest).astype(dtype)
    function, _ = function_of(source, {"x": x})
    assert_same(
        run(function, x), tuple(np.asarray(e).astype(dtype) for e in function(x.astype(float)))
    )


def test_the_correlation_of_tiny_bfloat16_is_finite():
    x = np.random.default_rng(0).uniform(-1e-30, 1e-30, (2, 50)).astype(BF16)
    assert_same(run(np.corrcoef, x), np.corrcoef(x.astype(float)).astype(np.float32))


def test_nanvar_of_integers_is_var():
    assert run(lambda n: np.nanvar(n, ddof=2), np.array([1, 2])) == np.inf


def test_a_narrow_covariance_and_product_round_once():
    x = np.random.default_rng(0).integers(1, 101, (2, 100)).astype(np.float16)
    wide = x.astype(float)
    covariance, product = run(lambda x: (np.cov(x, dtype=x.dtype), (x - 50) @ (x - 50).T / 128), x)
    np.testing.assert_array_equal(covariance, np.cov(wide).astype(np.float16), strict=True)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(product, ((wide - 50) @ (wide - 50).T).astype(x.dtype) / 128)


def test_variance_is_stable_under_a_large_mean():
    x = (1e6 + np.random.default_rng(0).normal(size=5000)).astype(np.float32)
    results = run(lambda x: (x.var(), np.nanvar(x), x.var(where=x > 0), np.cov(x, ddof=0)), x)
    np.testing.assert_allclose(results, x.astype(float).var(), rtol=1e-6)


ANY_SIZE = """
x.mean(0), x.var(ddof=1), x.argmax(), x.cumsum(), np.cov(x), np.linalg.norm(x, axis=1), x @ x.T
x.reshape(-1, 2), x.T.ravel(), np.flip(x), x.diagonal()
windows(x, (2, 3)), np.triu(x), np.diag(x[0])
np.concatenate([x, x]), np.split(x, 2), np.roll(x, -3, 1), np.tile(x, 2), x.repeat(2, 0)
np.pad(x, 2, "reflect"), np.pad(x, 1, "wrap")
np.diff(x), np.gradient(x), np.convolve(x[0], x[1, :3])
x[x.argmax(0)], x[np.arange(len(x)), x.argmax(1)], np.take_along_axis(x, x.argmax(1)[:, None], 1)
"""


@pytest.mark.parametrize("source", lines(ANY_SIZE))
def test_another_size_is_the_same_program(source):
    function, _ = function_of(source, {"x": None})
    small, large = np.zeros((20, 31), np.float32), np.zeros((64, 100), np.float32)
    assert digest(function, small) == digest(function, large)


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("w[k]", IndexError),
        ("np.take(w, -k - 1)", IndexError),
        ("a[np.arange(4), k * 2]", IndexError),
        ("w[k] = 0; w", IndexError),
        ("np.choose(k, [1, 2])", ValueError),
        ("np.unravel_index(k, (2, 2))", ValueError),
        ("np.nanargmax(holes[1, ::4])", ValueError),
        ("np.average(v, weights=v * 0)", ValueError),
        ("np.digitize(v, u)", ValueError),
    ],
)
def test_bad_data_raises_when_the_kernel_has_run(source, error):
    function, given = function_of(source, ARRAYS)
    traced(function, *given)
    with pytest.raises(error, match=r"<case .*>:1"):
        run(function, *given)
