"""Five bugs of other array stacks that castwise exists to rule out."""

import re

import ml_dtypes
import numpy as np
import pytest
from all_dtypes import C32

import castwise as cw
from castwise.dialects.target import TARGETS

pytestmark = pytest.mark.usefixtures("device")

RANDOM = np.random.default_rng(0)
GAIN, DONE = RANDOM.random(1003, np.float32), RANDOM.random(1003) < 0.3


def code_of(lowered):
    return re.sub(r"//.*|/\*(?s:.*?)\*/", "", lowered.source)


def loss(gain, done):
    return np.sum(gain * (1 - done))


@pytest.mark.oclgrind
def test_a_masked_loss_and_its_gradient_stay_float32():
    both = cw.jit(cw.value_and_grad(loss))
    value, gradient = both(GAIN, DONE)
    assert value.dtype == gradient.dtype == np.float32
    cw.testing.assert_close(value, loss, GAIN, DONE)
    np.testing.assert_array_equal(gradient, ~DONE)
    for target in (None, "nvidia"):
        assert "double" not in code_of(both.lower(GAIN, DONE, target=target))


def test_a_program_that_is_float64_runs_with_or_without_double(device, recwarn):
    fn, gain = cw.jit(loss), GAIN.astype(np.float64)
    for _ in range(2):
        value = fn(gain, DONE)
    assert value.dtype == np.float64
    np.testing.assert_allclose(value, loss(gain, DONE), 1e-14 if device.target.double else 1e-6)
    warned = [w for w in recwarn if issubclass(w.category, cw.PrecisionWarning)]
    assert len(warned) == (not device.target.double)


def mixed(half, single):
    level = np.clip(half, 0, single)
    return np.where(half > 0.5, np.abs(half), level**single), np.minimum(half, 0.25) ** 2.2


def test_float16_mixed_with_float32_builds_and_is_right():
    half, single = (GAIN * 2 - 0.5).astype(np.float16), GAIN[::-1].copy()
    fn = cw.jit(mixed)
    results = fn(half, single)
    assert [result.dtype for result in results] == [np.float32, np.float16]
    cw.testing.assert_close(results, fn, half, single)
    assert all(fn.lower(half, single, target=target).kernels for target in TARGETS)


def test_a_complex_function_keeps_its_precision():
    z, fn = (GAIN + 1j * GAIN[::-1]).astype(np.complex64), cw.jit(np.exp)
    assert fn(z).dtype == np.complex64
    np.testing.assert_allclose(fn(z), np.exp(z.astype(np.complex128)), 1e-6)
    assert "double" not in code_of(fn.lower(z, target="nvidia"))


def narrow_reductions(angles, samples, factors):
    return np.mean(np.sin(angles)), np.cov(samples), np.prod(factors)


def test_narrow_reductions_accumulate_wide_and_round_once():
    angles = np.array([11, 33, 58, 80], np.float16)
    samples = RANDOM.integers(1, 101, 100).astype(np.float16)
    factors = np.array([1e-3 + 1e-3j] * 3 + [100 + 20j] * 4).astype(ml_dtypes.complex32)
    fn = cw.jit(narrow_reductions)
    mean, covariance, product = results = fn(angles, samples, factors)
    cw.testing.assert_close(results, fn, angles, samples, factors)
    assert (mean.dtype, product.dtype) == (np.float16, C32)
    np.testing.assert_allclose(covariance, np.cov(samples.astype(float)), 1e-3)
    np.testing.assert_allclose(complex(product), np.prod(factors.astype(complex)), 1e-3)


@pytest.mark.oclgrind
def test_operand_compute_and_stored_types_are_three_things():
    @cw.jit
    def fn(flags, small, angles, wrapped):
        np.arccos(flags, out=angles)
        np.multiply(small, small, out=wrapped)
        return np.arccos(flags), np.multiply(small, small, dtype=np.int64)

    angles, wrapped = np.zeros(3, np.float32), np.zeros(3, np.int64)
    returned, widened = fn(np.zeros(3, bool), np.full(3, 100, np.int8), angles, wrapped)
    assert returned.dtype == np.float32
    np.testing.assert_array_equal([returned, angles], np.float32(1.5707964))
    assert (wrapped.tolist(), widened.tolist()) == ([16] * 3, [10000] * 3)
