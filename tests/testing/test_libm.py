"""`assert_close` accepts NumPy's and SciPy's own results, and little else on their account."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from all_dtypes import BF16, C32
from commands import environment
from edges import edge_values
from marks import only
from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__

from castwise.dialects.elementwise import OPS
from castwise.ir import dtypes
from castwise.ir.dtypes import C64, C128, F16, F32, F64
from castwise.testing import assert_close
from castwise.testing.bounds import assert_as_promised
from castwise.testing.real import ULPS

COUNT = 500
SCIPYS = [name for name in ULPS if not isinstance(getattr(np, name, None), np.ufunc)]
DISPATCHED = [name for name in __cpu_dispatch__ if __cpu_features__[name]]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def numbers(rng, dtype):
    """Of every size, and crowded near 1, where `exp` overflows, and at the top of the range."""
    if dtypes.is_complex(dtype):
        return OPS["complex"].reference(*(numbers(rng, dtypes.real_of(dtype)) for _ in "ri"))
    least, most = (
        float(getattr(dtypes.finfo(dtype), end)) for end in ("smallest_subnormal", "max")
    )
    sizes = [
        10.0 ** rng.uniform(-3, 2, 2 * COUNT),
        np.exp(rng.uniform(np.log(least), np.log(most), COUNT)),
        1 + rng.normal(size=COUNT) * 10.0 ** rng.uniform(-8, 0, COUNT),
        np.log(most) * rng.uniform(0.9, 2.2, COUNT),
        most * rng.uniform(0.3, 1, COUNT),
        rng.choice(edge_values(dtype), COUNT).astype(F64),
    ]
    values = rng.permutation(np.concatenate(sizes))
    return dtypes.cast(values * rng.choice([-1, 1], len(values)), dtype)


@pytest.mark.parametrize(
    "dtype", only([F16, F32, F64, C64], [F16, BF16, F32, F64, C32, C64, C128]), ids=str
)
def test_every_function_accepts_the_librarys_result(dtype):
    rng, is_complex = np.random.default_rng(0), dtypes.is_complex(dtype)
    for name in (*ULPS, "multiply", "square", "absolute", "sign"):
        ufunc = getattr(scipy.special if name in SCIPYS else np, name)
        if is_complex and not (name not in SCIPYS and any("D" in loop for loop in ufunc.types)):
            continue
        operands = [numbers(rng, dtype) for _ in range(ufunc.nin)]
        assert_close(ufunc(*operands), ufunc, *operands, promotion="numpy")


@pytest.mark.skipif(not DISPATCHED, reason="NumPy already runs its baseline loops")
@pytest.mark.parametrize("kept", only([0], [0, 1]), ids=["baseline", "one-level-above"])
def test_so_it_does_on_an_older_processor(kept):
    """NumPy then calls the C library where it would have used its own SIMD loops."""
    tests = [
        f"{__file__}::test_every_function_accepts_the_librarys_result[{t}]" for t in (F32, F64)
    ]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests],
        env=environment(NPY_DISABLE_CPU_FEATURES=" ".join(DISPATCHED[kept:])),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def off(value, ulps):
    return value + ulps * np.spacing(value)


INF, NAN = np.inf, np.nan
BIG, ERFC_20 = np.complex64(3e38 + 3e38j), 5.3958656116079005e-176


@pytest.mark.parametrize(
    ("function", "operands", "librarys", "wrong"),
    [
        (np.cbrt, [np.float64(27)], off(3.0, 4), [off(3.0, 5)]),
        (np.log2, [np.float32(8)], off(np.float32(3), 4), [off(np.float32(3), 5)]),
        (np.expm1, [np.complex64(300)], complex(INF, NAN), [complex(NAN, 0), complex(-INF, 0), 1]),
        (np.expm1, [np.complex128(710 + 1e-9j)], complex(INF, INF), [complex(INF, NAN), 1e308]),
        (np.log1p, [np.complex64(1e-9 + 1e-9j)], 1e-9j, [1e-6 + 1e-9j, 1e-9 + 1e-5j]),
        (np.log1p, [BIG], complex(INF, np.pi / 4), [complex(INF, 0), 80 + 1j * np.pi / 4]),
        (np.sign, [BIG], 1j, [-1j, -1, NAN]),
        (np.divide, [np.complex64(1e38), BIG], 0, [1, INF, NAN]),
        (np.reciprocal, [np.complex128(1.5e308 + 1.5e308j)], 0, [1e-300, NAN]),
        (np.power, [np.complex64(1e30j), np.complex64(-3)], complex(NAN, NAN), [1e-30, INF]),
        (scipy.special.erfc, [np.float64(20)], off(ERFC_20, 100), [off(ERFC_20, 500), 0]),
        (scipy.special.expit, [np.float64(-720)], 0, [1e-310, NAN]),
        (scipy.special.gammaln, [np.float64(1e-320)], INF, [700, NAN]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_an_allowance_covers_the_librarys_error_but_not_castwises(
    function, operands, librarys, wrong
):
    operands = [np.array([each]) for each in operands]
    assert_close(np.array([librarys]), function, *operands)
    with pytest.raises(AssertionError, match="outside the error bound"):
        assert_as_promised(np.array([librarys]), function, *operands)
    for result in wrong:
        with pytest.raises(AssertionError, match="outside the error bound"):
            assert_close(np.array([result]), function, *operands)


@pytest.mark.parametrize("function", [np.expm1, np.sign, np.reciprocal, lambda z: z**-3 / z])
def test_ordinary_complex_operands_get_no_allowance(function):
    z = np.complex64([0.5 + 0.25j, -30 + 30j, 1e-3j])
    for wrong in (function(z) * np.float32(1.0001), 0 * z, NAN * z):
        with pytest.raises(AssertionError, match="3 of 3"):
            assert_close(wrong, function, z)


def test_a_fused_product_keeps_digits_that_long_double_drops():
    x = np.array([1 + 2.0**-40])
    assert_close(np.array([2.0**-80]), lambda x: x * x - (1 + 2.0**-39), x)
    with pytest.raises(AssertionError):
        assert_close(np.array([2.0**-55]), lambda x: x * x - (1 + 2.0**-39), x)
