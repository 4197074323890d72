"""`expand-transforms` and the launches of its passes, for each way of computing an FFT."""

import math

import numpy as np
import pytest
from marks import only

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import array
from castwise.dialects.target import TARGETS
from castwise.dialects.verify import verify
from castwise.passes import pipeline
from castwise.passes.expand_transforms import plans

GPU = {"cpu": False, "vector_bytes": 16, "ptx": False, "max_group": 64}
PLANS = {
    "own": {},
    "gpu": GPU,
    "little local memory": GPU | {"max_group": 256, "local_bytes": 16384},
    "groups of 1": GPU | {"max_group": 1, "fma": False},
    "narrow vectors": {"cpu": True, "register_bytes": 16, "local_bytes": 2048},
}


def case(name, shape, axis, dtype):
    """A function, its argument, and its result in double. `shape` has the transform's length."""
    random, n = np.random.default_rng(0), shape[axis]
    x = random.standard_normal(shape).astype(dtype)
    if name not in ("rfft", "ihfft"):
        x = x + 1j * random.standard_normal(shape).astype(dtype)
    if name in ("irfft", "hfft"):
        x = x.take(range(n // 2 + 1), axis)
    transform = getattr(np.fft, name)
    exact = transform(x.astype(np.result_type(x, np.float64)), n, axis)
    return lambda x: transform(x, n, axis), x, exact


def assert_accurate(result, exact, epsilon):
    assert result.shape == exact.shape
    assert np.linalg.norm(result - exact) <= 4 * epsilon * np.linalg.norm(exact)


def expanded(function, x, target, **options):
    module = cw.jit(function, **options).lower(x, target=target).module("array")
    pipeline.run(module, [pipeline.BY_NAME["expand-transforms"]()])
    verify(module)
    return module


@pytest.mark.parametrize("name", ["fft", "irfft", "rfft"])
@pytest.mark.parametrize(
    ("target", "n"),
    [
        ("cpu", 1),
        ("cpu", 2),
        ("cpu", 45),
        ("nvidia", 360),
        ("minimal", 1240),
        ("cpu", 74),
        ("minimal", 39),
    ],
)
def test_the_passes_give_the_transform(name, target, n):
    function, x, exact = case(name, (2, n, 3), 1, "f8" if TARGETS[target].double else "f4")
    assert_accurate(*evaluate(expanded(function, x, target), [x]), exact, np.finfo(x.dtype).eps)


@pytest.mark.parametrize(("name", "n"), [("ifft", 90), ("hfft", 24), ("ihfft", 74)])
def test_emulated_float64_takes_plain_sums(name, n):
    function, x, exact = case(name, (n, 2), 0, "f8")
    module = expanded(function, x, "apple-m", fp64="emulate")
    assert not any(isinstance(op, array.ButterfliesOp) for op in module.walk())
    assert_accurate(*evaluate(module, [x]), exact, 2**-52)


@pytest.mark.parametrize("target", only(["cpu", "nvidia", "minimal"], TARGETS))
@pytest.mark.parametrize("n", [2**20, 3**11, 100_003])
def test_the_work_grows_as_n_log_n(target, n):
    module = expanded(np.fft.fft, np.empty(n, np.complex64), target)
    passes = [op for op in module.walk() if isinstance(op, array.ButterfliesOp)]
    work = sum(op.length * sum(op.radices.data) for op in passes)
    assert 0 < work < (5 if plans.is_smooth(n) else 40) * n * math.log2(n)


def test_factors_are_few_and_even():
    assert plans.factors(1920, 16) == (16, 12, 10)
    assert plans.factors(4096, 2048) == (64, 64)
    assert plans.factors(31 * 30, 10) == (31, 6, 5)


def test_a_lone_transform_copies_nothing():
    lowered = cw.jit(np.fft.fft).lower(np.empty((500, 64), np.complex64), target="nvidia")
    assert len(lowered.kernels) == 2  # its table of roots, and one pass


CASES = [
    ("fft", (19, 60), 1),
    ("irfft", (48, 17), 0),
    ("rfft", (5, 36), 1),
    ("ifft", (2, 210, 3), 1),
    ("rfft", (3, 56, 20), 1),
    ("hfft", (18, 100), 1),
    ("ihfft", (4, 33), 1),
    ("fft", (3840,), 0),
    ("rfft", (2**15,), 0),
    ("irfft", (3, 18000), 1),
    ("ifft", (4096, 18), 0),
    ("fft", (2, 17 * 31), 1),
    ("fft", (3, 1009), 1),
    ("rfft", (2 * 41, 2), 0),
    ("irfft", (3, 43), 1),
    ("rfft", (7, 4), 1),
    ("irfft", (6, 45), 1),
    ("rfft", (35, 19), 0),
    ("hfft", (21, 16), 0),
    ("irfft", (3**8,), 0),
    ("rfft", (120, 9001), 0),
    ("ifft", (3**4 * 5000,), 0),
]
QUICK = [(*CASES[0], "own"), (*CASES[1], "own"), (*CASES[2], "gpu")]


@pytest.mark.parametrize(
    ("name", "shape", "axis", "plan"), only(QUICK, [(*c, plan) for c in CASES for plan in PLANS])
)
def test_each_plan_on_a_device(device, name, shape, axis, plan):
    double = device.target.double and shape[0] % 2 == 0
    function, x, exact = case(name, shape, axis, "f8" if double else "f4")
    limits = {k: min(v, getattr(device.target, k)) for k, v in PLANS[plan].items() if k != "cpu"}
    compiled = cw.jit(function, device=device.with_target(**PLANS[plan] | limits))
    assert_accurate(compiled(x), exact, np.finfo(x.dtype).eps)


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("name", "shape", "axis"),
    only(
        [("rfft", (3, 40), 1)], [("rfft", (3, 40), 1), ("irfft", (36, 3), 0), ("fft", (1200,), 0)]
    ),
)
def test_groups_have_no_race(device, name, shape, axis):
    function, x, exact = case(name, shape, axis, "f4")
    assert_accurate(cw.jit(function, device=device.with_target(**GPU))(x), exact, 2**-23)


@pytest.mark.long
@pytest.mark.parametrize(("fp64", "epsilon"), [("demote", 2**-23), ("emulate", 2**-46)])
def test_complex128_without_double(device, fp64, epsilon):
    function, x, exact = case("rfft", (3, 48), 1, "f8")
    compiled = cw.jit(function, device=device, fp64=fp64)
    assert_accurate(compiled(x), exact, epsilon)
    assert compiled(x).dtype == np.complex128 and "double" not in compiled.lower(x).source


def test_a_line_is_not_spoilt_by_its_neighbours(device):
    function, x, exact = case("rfft", (5, 36), 1, "f4")
    x[0, 3], x[2, 0], x[4] = np.nan, np.inf, -1
    result = cw.jit(function, device=device)(x)
    assert_accurate(result[[1, 3]], exact[[1, 3]], 2**-23)
    assert not np.isfinite(result[[0, 2]]).any()
    assert np.angle(result[4, 0]) > 0 and not result[1, [0, -1]].imag.any()


@pytest.mark.long
def test_an_argument_in_fortran_order(device):
    function, x, exact = case("fft", (20, 48, 3), 1, "f4")
    assert_accurate(cw.jit(function, device=device)(np.asfortranarray(x)), exact, 2**-23)
