"""`error_bound` and `assert_close`, as a user calls them. No test here needs a device."""

import inspect
from fractions import Fraction

import numpy as np
import pytest
from all_dtypes import BF16, C32, NAMES

import castwise as cw
from castwise.ir.dtypes import C64, F16, F32, F64
from castwise.testing import assert_close, error_bound


def uniform(shape, dtype=F32, low=0.0, high=1.0, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def accepts(result, fn, *args, **options):
    try:
        assert_close(result, fn, *args, **options)
    except AssertionError:
        return False
    return True


def rows_outside(result, fn, *args, **options):
    exact, bound = error_bound(fn, *args, **options)
    return abs(result.astype(exact.dtype) - exact) > bound


def test_exact_value_has_no_rounding_error():
    x = np.array([17, 39, 61, 83], F16)
    exact, bound = error_bound(lambda x: np.mean(np.sin(x)), x)
    assert exact == pytest.approx(np.mean(np.sin(x.astype(F64))), rel=1e-14)
    assert 0 < bound < 2e-3


def test_float64_is_evaluated_with_more_digits():
    x = uniform(100, F64)
    exact, bound = error_bound(np.sum, x)
    true = sum(map(Fraction, x))
    assert abs(Fraction(*exact.as_integer_ratio()) - true) < bound / 100
    assert bound < 100 * np.spacing(x.sum())


@pytest.mark.parametrize("dtype", NAMES, ids=str)
def test_every_dtype_accepts_numpy_and_refuses_a_wrong_element(dtype):
    def fn(x, y):
        return x * y + x

    x, y = uniform(20, dtype, 1, 5), uniform(20, dtype, 1, 5, seed=1)
    result = fn(x, y)
    assert_close(result, fn, x, y)
    result[7] = 0
    assert not accepts(result, fn, x, y)


@pytest.mark.parametrize("dtype", [F16, F32, F64], ids=str)
def test_catches_an_element_dropped_from_a_sum_of_1000(dtype):
    x = uniform(1000, dtype, 0.5, 1) if dtype != F16 else uniform(1000, dtype, 0.75, 1)
    total = np.sum(x, dtype=F64)
    assert_close(dtype.type(total), np.sum, x)
    assert rows_outside((total - x).astype(dtype), np.sum, x).all()
    assert not accepts(np.sum(x[:-1]), np.sum, x)


@pytest.mark.parametrize("reduce", [np.sum, np.mean])
def test_catches_a_float16_accumulator_only_where_a_wide_one_was_promised(reduce):
    x = uniform(3000, F16)
    narrow = np.cumsum(x)[-1] / (1 if reduce is np.sum else F16.type(3000))
    assert not accepts(narrow, reduce, x)
    assert_close(narrow, reduce, x, accumulate="narrow")
    assert_close(reduce(x, dtype=F32).astype(F16), reduce, x)


def test_catches_a_dropped_cast():
    def residue(x):
        return x - x.astype(F16).astype(F32)

    def scaled(x):
        return (x + 0.25).astype(BF16).astype(F32) * 3

    x = uniform(37, F32, 1, 100)
    assert_close(residue(x), residue, x)
    assert_close(scaled(x), scaled, x)
    assert not accepts(x - x, residue, x)
    assert not accepts((x + 0.25) * 3, scaled, x)


@pytest.mark.parametrize("ulps", [4, -4, 2])
def test_catches_a_float32_sum_of_two_arrays_off_by_a_few_ulps(ulps):
    x, y = uniform(1000, F32, -1), uniform(1000, F32, -1, seed=1)
    assert_close(x + y, np.add, x, y)
    assert rows_outside(x + y + ulps * np.spacing(x + y), np.add, x, y).all()
    assert not accepts(x + y + ulps * np.spacing(x + y), np.add, x, y)


def test_cancellation_keeps_the_error_of_the_large_terms():
    def fn(big, small):
        return (big + small) - big

    big, small = np.array([2048, 1], F16), np.array([0.75, 0.5], F16)
    exact, bound = error_bound(fn, big, small)
    assert exact.tolist() == [0.75, 0.5]
    assert 0.75 <= bound[0] < 1.1
    assert bound[1] == 0
    assert fn(big, small)[0] == 0
    assert_close(fn(big, small), fn, big, small)


def test_a_fused_multiply_add_is_accepted():
    def fn(a, b, c):
        return a * b + c

    a, b = uniform(500), uniform(500, seed=1)
    assert_close((a.astype(F64) * b - a * b).astype(F32), fn, a, b, -(a * b))


def test_float32_may_flush_subnormals_and_float16_may_not():
    x = np.array([1e-20], F32)
    assert_close(x * x, np.square, x)
    assert_close([0.0], np.square, x)
    assert not accepts([1e-37], np.square, x)
    half = np.array([1e-3], F16)
    assert_close(half * half, np.square, half)
    assert not accepts([0.0], np.square, half)


def test_overflow_is_accepted_only_where_it_can_happen():
    x = np.array([60000, 60000, -60000], F16)
    assert_close(F16.type(60000), np.sum, x)
    assert not accepts(np.inf, np.sum, x)
    assert_close(np.inf, np.sum, x, accumulate="narrow")
    assert not accepts(-np.inf, np.sum, x, accumulate="narrow")
    assert not accepts(np.nan, np.sum, x, accumulate="narrow")
    assert_close(np.inf, np.sum, x[:2])
    assert not accepts(1.0, np.sum, x[:2])
    assert error_bound(np.sum, x[:2]) == (120000, np.inf)


def test_nan_and_infinity_must_be_where_they_belong():
    x = np.array([-1, 0, np.inf, np.nan, 2], F32)
    exact, bound = error_bound(np.log, x)
    np.testing.assert_array_equal(exact, [np.nan, -np.inf, np.inf, np.nan, np.log(2)])
    assert bound[:4].tolist() == [0] * 4
    for at, wrong in enumerate([0, np.inf, 3e38, 0, np.nan]):
        assert not accepts(np.where(np.arange(5) == at, wrong, exact), np.log, x)


def test_a_tie_at_a_comparison_allows_both_sides():
    def fn(x):
        return np.where(np.sin(x) ** 2 + np.cos(x) ** 2 > x, 10, 20), x > 1

    x = np.array([1, 0.5, 2], F32)
    for close in (10, 20):
        assert_close(([close, 10, 20], x > 1), fn, x)
    assert not accepts(([10, 20, 20], x > 1), fn, x)
    assert not accepts(([30, 10, 20], x > 1), fn, x)
    assert not accepts(([10, 10, 20], x >= 1), fn, x)


@pytest.mark.parametrize("keepdims", [False, True])
def test_a_tie_at_an_argmax_allows_just_the_tied_positions(keepdims):
    def fn(x):
        return np.argmax(np.exp(x), keepdims=keepdims)

    x = np.array([0, 1, 0.5, np.nextafter(F32.type(1), 2), 0], F32)
    found = [accepts([k] if keepdims else k, fn, x) for k in range(-1, 6)]
    assert found == [False, False, True, False, True, False, False]


def test_an_exact_tie_goes_to_the_first():
    x = np.array([1, 5, 5], F32)
    assert error_bound(np.argmax, x) == (1, 0)
    assert not accepts(2, np.argmax, x)


def test_an_uncertain_index_may_pick_either_element():
    def fn(x, labels):
        return np.take(labels, np.argmax(np.exp(x)))

    x, labels = np.array([1, 1, 0], F32), np.array([5, 6, 9])
    assert [accepts(label, fn, x, labels) for label in labels] == [True, True, False]


def test_integers_are_exact_and_wrap():
    x = np.array([2**62 + 1, -3])
    exact, bound = error_bound(lambda x: x * 3, x)
    assert exact.tolist() == (x * 3).tolist()
    assert not bound.any()
    assert not accepts(x * 3 + 1, lambda x: x * 3, x)


def test_a_branch_cut_that_is_too_close_to_call_allows_both_sides():
    def fn(x):
        return np.sqrt(-4 + 1j * (np.exp(np.log(x)) - x))

    x = np.array([3], F32)
    assert_close([2j], fn, x)
    assert_close([-2j], fn, x)
    below = np.array([complex(-4, -0.0)], C64)
    assert_close([-2j], np.sqrt, below)
    assert not accepts([2j], np.sqrt, below)


def test_catches_the_one_pass_variance_that_cancels():
    x = uniform(100, F32, 1e4, 1e4 + 1)
    assert_close(np.var(x), np.var, x)
    assert not accepts(np.mean(x * x) - np.mean(x) ** 2, np.var, x)


def test_a_failure_shows_the_element_its_bound_and_the_line_that_adds_most():
    def fn(x):
        small = np.exp(x) * 1e-3
        shifted = x + 1000
        back = shifted - 1000
        return back + small

    x = uniform((3, 4))
    result = fn(x)
    result[1, 2] += 1
    result[0, 0] += 0.1
    with pytest.raises(AssertionError) as caught:
        assert_close(result, fn, x)
    text, line = str(caught.value), inspect.getsourcelines(fn)[1] + 2
    assert isinstance(caught.value, cw.Error)
    assert "2 of 12 elements" in text
    assert f"result[1, 2] = {result[1, 2]!s}" in text
    assert f"{error_bound(fn, x).bound[1, 2]:.3g}" in text
    assert f"{__file__}:{line}\n    shifted = x + 1000" in text


def test_nested_arguments_and_results():
    def fn(pair, scale=1.0):
        return {"sum": pair[0] + pair[1], "rest": (np.max(pair[0]) * scale, None, len(pair))}

    pair = (uniform(5), uniform(5, seed=1))
    exact, bound = error_bound(fn, pair, scale=0.3)
    assert exact["sum"].shape == bound["sum"].shape == (5,)
    assert exact["rest"][1:] == (None, 2)
    result = fn(pair, 0.3)
    assert_close(dict(reversed(result.items())), fn, pair, scale=0.3)
    for wrong, message in [
        (result | {"sum": result["sum"][:4]}, r"result\['sum'\] has shape \(4,\)"),
        (result | {"rest": (9.0, None, 2)}, r"result\['rest'\]\[0\]"),
        (result | {"rest": (result["rest"][0], None, 3)}, "is 3, but the function gives 2"),
        (result | {"rest": (9.0,)}, "should be a tuple of 3"),
        (result["sum"], "should be a dict"),
    ]:
        with pytest.raises(AssertionError, match=message):
            assert_close(wrong, fn, pair, scale=0.3)


def test_arguments_are_not_written_to():
    def fn(x):
        x[1:] += 1
        return x

    x = np.zeros(3, F32)
    assert error_bound(fn, x).exact.tolist() == [0, 1, 1]
    assert not x.any()


def test_options_come_from_keywords_or_the_jitted_function():
    def fn(x, n):
        return x * n

    x, n = uniform(50), np.arange(1, 51) * 1001
    single = (x * n).astype(F32)
    assert_close(single, fn, x, n)
    assert not accepts(single, fn, x, n, promotion="numpy")
    jitted = cw.jit(fn, promotion="numpy", fp64="require")
    assert not accepts(single, jitted, x, n)
    assert_close(single, jitted, x, n, fp64="demote")
    assert jitted.cache_info().traces == 0


def test_each_form_of_float64_has_its_own_bound():
    x = uniform(50, F64, 1, 2)
    bounds = [error_bound(np.exp, x, fp64=form).bound for form in ("auto", "emulate", "demote")]
    for bound, digits in zip(bounds, (48, 37, 18)):
        assert np.all((2.0 ** -(digits + 5) < bound) & (bound < 2.0**-digits * np.exp(x)))


def test_fast_math_loosens_functions_but_not_casts():
    x = uniform(50, F32, 1, 2)
    assert not accepts(np.exp(x) * 1.0001, np.exp, x)
    assert_close(np.exp(x) * 1.0001, np.exp, x, fast_math=True)
    assert not accepts(x, lambda x: x.astype(F16), x, fast_math=True)


def test_gradients_have_bounds():
    x = uniform(30)
    gradient = cw.grad(lambda x: np.sum(np.sin(x) * x))
    assert_close(np.cos(x) * x + np.sin(x), gradient, x)
    assert not accepts(np.cos(x) * x, gradient, x)


def test_empty_arrays():
    x = np.zeros((0, 3), C32)
    assert_close((np.zeros(3), np.ones(3), x), lambda x: (x.sum(0), x.prod(0), np.exp(x)), x)


def test_bad_input_is_refused_by_name():
    x = uniform(3)
    with pytest.raises(cw.Error, match="accumulate must be 'wide' or 'narrow'"):
        error_bound(np.sum, x, accumulate="half")
    with pytest.raises(cw.Error, match=r"result: .*dtype"):
        assert_close("1.5", np.sum, x)
    with pytest.raises(IndexError):
        error_bound(lambda x, at: x[at], x, np.array([3]))


def test_a_jitted_function_needs_no_device(monkeypatch):
    monkeypatch.setenv("CASTWISE_DEVICE", "no such device")
    x = uniform(5, F64)
    assert_close(np.exp(x), cw.jit(np.exp), x)
    assert not accepts(np.exp(x.astype(F32)), cw.jit(np.exp), x)


def test_float64_where_long_double_is_only_double(monkeypatch):
    def fn(x):
        return np.sum(np.exp(x) * x)

    x = uniform(1000, F64, -1)
    true, sharp = error_bound(fn, x)
    monkeypatch.setattr(np, "longdouble", np.float64)
    exact, bound = error_bound(fn, x)
    assert exact.dtype == F64
    assert abs(exact - true) + sharp < bound < 10 * sharp


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: np.mean(x, axis=0),
        lambda x: np.var(x, axis=0),
        lambda x: np.std(x, axis=0),
        lambda x: np.linalg.norm(x, axis=0),
        lambda x: np.cumsum(x, axis=0),
        lambda x: np.einsum("ij,ij->j", x, x),
        lambda x: np.corrcoef(x.T, dtype=F16),
    ],
)
def test_narrow_covers_numpy_and_wide_is_far_tighter(fn):
    x = uniform((300, 3), F16)
    assert_close(fn(x), fn, x, accumulate="narrow")
    wide, narrow = (error_bound(fn, x, accumulate=how).bound for how in ("wide", "narrow"))
    assert np.max(wide) < np.max(narrow) / 10
    assert np.all(wide <= 2 * np.spacing(np.max(abs(fn(x)))))


def test_a_narrow_covariance_of_float16_may_overflow_though_castwise_gives_float32():
    x = uniform(100, F16, 1, 200)
    assert_close(np.inf, np.cov, x, accumulate="narrow")
    assert not accepts(np.inf, np.cov, x)


@pytest.mark.parametrize("x", [np.float16(0.1), np.float32(0.1), 0.1])
def test_a_function_of_lone_numbers_has_a_bound_too(x):
    assert accepts(np.nextafter(np.sin(x), np.inf), np.sin, x)
    assert not accepts(np.sin(x) * 1.01, np.sin, x)
    assert accepts(x, lambda x: x if x > 0 else -x, x)


def test_a_broadcast_position_takes_no_memory_for_each_of_its_candidates():
    def everywhere(x):
        return np.broadcast_to(np.argmax(x), x.shape)

    x = np.zeros(2**20, np.float32)
    x[77] = 1
    cw.testing.assert_close(everywhere(x), everywhere, x)
    with pytest.raises(AssertionError, match=r"possible positions: \[77\]"):
        cw.testing.assert_close(everywhere(x) + 1, everywhere, x)
