"""float64 without double, on the device."""

import warnings

import numpy as np
import pytest
import scipy.special
from edges import grid
from float64_cases import EDGES, assert_emulates, method

import castwise as cw
from castwise.dialects.elementwise import OPS
from castwise.dialects.function import first_function, options_of
from castwise.passes import pipeline
from castwise.passes.legalize_f64 import LegalizeF64


def test_arithmetic_keeps_44_bits(device):
    assert max(method.errors(method.ARITHMETIC, "emulate")) < 2**-44


def test_functions_keep_40_bits(device):
    # With those of haversine and complex abs below, these are all that the others are built from.
    kernels = (np.expm1, np.log1p, np.cbrt, scipy.special.erfc)
    assert max(method.errors({f: method.FUNCTIONS[f] for f in kernels}, "emulate")) < 2**-40


@pytest.mark.long
@pytest.mark.parametrize("ufunc", method.FUNCTIONS, ids=lambda ufunc: ufunc.__name__)
def test_each_function_keeps_40_bits(device, ufunc):
    assert method.errors({ufunc: method.FUNCTIONS[ufunc]}, "emulate")[0] < 2**-40


def test_edge_values(device):
    ufuncs = [np.add, np.multiply, np.divide, np.maximum, np.less, np.equal, np.copysign]
    ufuncs += [np.sqrt, np.floor, np.rint, np.exp, np.log]

    def apply_all(*operands):
        return [ufunc(*operands[: ufunc.nin]) for ufunc in ufuncs]

    arguments = grid(EDGES, EDGES)
    with np.errstate(all="ignore"):
        expected = apply_all(*arguments)
    results = cw.jit(apply_all, device=device, fp64="emulate")(*arguments)
    for ufunc, result, exact in zip(ufuncs, results, expected):
        assert_emulates(result, exact, ufunc.__name__)


@pytest.mark.oclgrind
def test_casts_scalars_and_remainders(device):
    def mixed(x, count, rate):
        return (x * rate).astype(np.int64), count / 4 + x, count % (x + 1), x.astype(np.float16)

    x, count = np.arange(67) + 0.25, np.arange(67) * (2**33 + 1)
    results = cw.jit(mixed, device=device, fp64="emulate")(x, count, 2.0**30 + 1)
    for result, exact in zip(results, mixed(x, count, 2.0**30 + 1)):
        np.testing.assert_array_equal(result, exact, strict=True)


def test_a_sum_of_ten_million_keeps_eleven_digits(device):
    x = np.random.default_rng(0).uniform(0, 1, 10**7)
    assert method.worst_error(cw.jit(np.sum, device=device, fp64="emulate")(x), x.sum()) < 1e-12


@pytest.mark.long
def test_haversine_keeps_eleven_digits(device):
    points = np.random.default_rng(0).uniform(-1, 1, (4, 10_001))
    result = cw.jit(method.haversine, device=device, fp64="emulate")(*points)
    assert method.worst_error(result, method.haversine(*points)) < 1e-11


def test_complex_numbers_gradients_and_statistics_despite_fast_math(device):
    def together(z, x):
        slope = cw.grad(lambda x: np.sum(np.sqrt(x) / (1 + x)))(x)
        return z * z / (z + 2), abs(z), slope, np.var(x), np.argmax(x)

    x = np.linspace(1.5, 2, 101)
    z = x + 1j / x
    *results, top = cw.jit(together, device=device, fp64="emulate", fast_math=True)(z, x)
    slope = (1 - x) / (2 * np.sqrt(x) * (1 + x) ** 2)
    for result, exact in zip(results, (z * z / (z + 2), abs(z), slope, np.var(x))):
        assert result.dtype == exact.dtype
        assert method.worst_error(result, exact) < 2**-42
    assert top == 100


def test_auto_warns_once_and_names_the_line(device):
    def third(x):
        return x / 3

    compiled = cw.jit(third, device=device.with_target(double=False))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [compiled(np.ones(size)) for size in (5, 5, 100_000, (2, 3))]
    assert [warning.category for warning in caught] == [cw.PrecisionWarning]
    assert f"{__file__}:{third.__code__.co_firstlineno + 1}" in str(caught[0].message)
    assert results[0].dtype == np.float64
    np.testing.assert_allclose(results[0], 1 / 3, rtol=3 * 2**-23)


@pytest.mark.parametrize("fp64", ["demote", "emulate"])
def test_an_argument_that_would_overflow_is_named(device, fp64):
    scale = cw.jit(lambda mass, factor: mass * factor, device=device, fp64=fp64)
    with pytest.raises(cw.Error, match="mass"):
        scale(np.array([1, 2e40]), 2.0)
    with pytest.raises(cw.Error, match="factor"):
        scale(np.array([1.0, 2]), 2e40)


@pytest.mark.parametrize("fp64", ["demote", "emulate"])
def test_a_tiny_constant_becomes_the_smallest_normal_number(device, fp64):
    def floored(v):
        return np.maximum(v, 1e-300), np.minimum(v, -2e-50)

    with pytest.warns(cw.PrecisionWarning) as caught:
        above, below = cw.jit(floored, device=device, fp64=fp64)(np.zeros(2))
    assert above[0] == np.finfo(np.float32).tiny == -below[0]
    for warning, number in zip(caught, ("1e-300", "-2e-50"), strict=True):
        assert f"the constant {number} is too small" in str(warning.message)
        assert (warning.filename, warning.lineno) == (__file__, floored.__code__.co_firstlineno + 1)


@pytest.mark.parametrize("fp64", ["demote", "emulate"])
def test_number_arguments_are_treated_like_constants(device, fp64):
    clipped = cw.jit(lambda v, floor, top: np.clip(v, floor, top), device=device, fp64=fp64)
    with pytest.warns(cw.PrecisionWarning, match="'floor' = 1e-300"):
        found = clipped(np.array([0, np.inf]), 1e-300, np.finfo(float).max)
    assert found.tolist() == [np.finfo(np.float32).tiny, np.finfo(np.float32).max]


@pytest.mark.parametrize(("target", "raised"), [("nvidia", 0), ("apple-m", 1)])
def test_a_subnormal_constant_is_raised_only_where_it_would_be_flushed(target, raised):
    lowered = cw.jit(lambda v: v + 1e-40, fp64="demote").lower(np.zeros(2), target=target)
    assert len(lowered.manifest.raised) == raised


@pytest.mark.long
def test_no_formula_of_the_compiler_has_a_constant_that_is_too_small():
    names = [name for name, row in OPS.items() if not row.internal and hasattr(np, name)]
    ufuncs = [u for name in names if isinstance(u := getattr(np, name), np.ufunc)]

    def everything(x, z):
        calls = [
            (u, v)
            for u in ufuncs
            for v in (x, z)
            if f"{v.dtype.char * u.nin}->" in "".join(u.types)
        ]
        return [u(*[v + k for k in range(u.nin)]) for u, v in calls]

    module = cw.jit(everything, fp64="demote").lower(np.ones(2), np.ones(2, complex)).module()
    passes = pipeline.PASSES[: pipeline.PASSES.index(LegalizeF64) + 1]
    pipeline.run(module, [each() for each in passes])
    assert not options_of(first_function(module)).raised
