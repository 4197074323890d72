"""Python's floats in loops, where float64 is demoted or emulated."""

import math

import numpy as np
import pytest
from edges import program

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import text
from castwise.passes import pipeline
from castwise.passes.legalize_f64 import LegalizeF64, soft

FORMULAS = soft.ARITHMETIC | soft.COMPARISONS | soft.TESTS


def in_integers(formula, *arguments):
    bits = [each.view(np.int64) for each in arguments]
    return evaluate(program(lambda *values: [formula(*values)], bits), bits)[0]


def operands():
    rng = np.random.default_rng(0)
    edges = [0, 5e-324, 3e-320, 2.0**-1022, 0.1, 0.5, 1, 1.5, 2.5, 3, 2.0**52 - 0.5, 2.0**53]
    edges = np.array([*edges, 1 - 2.0**-53, 2.0**63, np.finfo(float).max, np.inf, np.nan])
    x, y = (each.ravel() for each in np.meshgrid(*[np.r_[edges, -edges]] * 2))
    any_bits = rng.integers(-(2**63), 2**63, (2, 3000)).view(np.float64)
    near = rng.standard_normal((2, 3000)) * 2.0 ** rng.integers(-30, 30, (2, 3000))
    tenths = rng.integers(-99, 99, (2, 3000)) * 0.1
    return np.concatenate([[x, y], any_bits, near, near * 1e-310, tenths], axis=1)


@pytest.mark.parametrize("name", sorted(set(FORMULAS) - {"where"}))
def test_each_formula_gives_the_very_double(name):
    ufunc, (x, y) = getattr(np, name), operands()
    with np.errstate(all="ignore"):
        if name in ("fmod", "remainder", "floor_divide"):
            x = np.where(np.isfinite(x) & (abs(x) > 2.0**279 * abs(y)) & (y != 0), 1e-300, x)
        expected = ufunc(*(x, y)[: ufunc.nin])
    found = in_integers(FORMULAS[name], *(x, y)[: ufunc.nin]).view(expected.dtype)
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


def test_ints_convert_both_ways():
    whole = np.random.default_rng(0).integers(-(2**63), 2**63, 2000) >> np.arange(2000) % 64
    whole = np.r_[whole, -(2**63), 2**63 - 1, 2**62 + 513, 2**53 + 1]
    assert (in_integers(soft.from_integer, whole).view(np.float64) == whole.astype(float)).all()
    x = operands()[0]
    limited = np.clip(np.nan_to_num(x), -1e19, 1e19).tolist()
    expected = [max(-(2**63), min(int(each), 2**63 - 1)) for each in limited]
    assert in_integers(soft.to_integer, x).tolist() == expected


def clock(x, dt):
    t, size = 0.0, 1.0
    while t < 1.5:
        x = x + t + math.floor(t / 0.3)
        t += dt
        if t % 0.5 < dt:
            size *= 1e-30
    return x, t, size


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_clock_takes_the_steps_that_python_takes(dtype):
    x = np.zeros(3, dtype)
    module = text.parse(cw.jit(clock, fp64="demote").lower(x, 0.1, target="minimal").ir("array"))
    pipeline.run(module, [LegalizeF64()])
    for dt in (0.1, 0.05, 0.3):
        found, expected = evaluate(module, [x, dt]), clock(x, dt)
        np.testing.assert_allclose(found[0], expected[0], rtol=1e-6)
        assert tuple(found[1:]) == expected[1:]


def test_a_clock_is_exact_on_the_device(device):
    x = np.zeros(3, np.float32)
    found = cw.jit(clock, fp64="emulate", device=device)(x, 0.1)
    np.testing.assert_allclose(found[0], clock(x, 0.1)[0], rtol=1e-6)
    assert found[1:] == clock(x, 0.1)[1:]
