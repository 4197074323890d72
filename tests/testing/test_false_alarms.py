"""Three inputs on which a fixed tolerance fails correct results, and the bound does not.

`pytest --long -s` runs 10,000 trials of each, and prints the counts that docs/testing.md gives.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from all_dtypes import C32
from marks import only

import castwise as cw
from castwise.ir.dtypes import C128, F16, F64

TRIALS = [200, pytest.param(10_000, marks=pytest.mark.long)]


def shuffled(ufunc, terms, rng):
    """Combines each row in an order of its own, rounding to the dtype at every step."""
    total, *rest = np.moveaxis(rng.permuted(terms, axis=-1), -1, 0)
    for term in rest:
        total = ufunc(total, term)
    return total


def narrow_covariance(x, rng):
    centred = x - (shuffled(np.add, x, rng) / F16.type(100))[:, None]
    return shuffled(np.add, centred * centred, rng) / F16.type(99)


def narrow_product(z, rng):
    """With every real multiplication and addition in float16, as a half-precision kernel has."""
    parts = np.ascontiguousarray(rng.permuted(z, axis=-1)).view(F16).reshape(*z.shape, 2)
    (a, b), *rest = parts.transpose(1, 2, 0)
    for c, d in rest:
        a, b = a * c - b * d, a * d + b * c
    return np.stack([a, b], -1).view(C32)[:, 0]


class Problem(NamedTuple):
    function: Callable
    """Of one trial's input."""
    inputs: Callable
    narrow: Callable
    """Of all trials at once."""


PROBLEMS = {
    "mean of sines": Problem(
        lambda x: np.mean(np.sin(x)),
        lambda rng, trials: rng.integers(1, 101, (trials, 4)).astype(F16),
        lambda x, rng: shuffled(np.add, np.sin(x), rng) / F16.type(4),
    ),
    "covariance": Problem(
        lambda x: np.cov(x, dtype=F16),
        lambda rng, trials: rng.integers(1, 101, (trials, 100)).astype(F16),
        narrow_covariance,
    ),
    "complex product": Problem(
        np.prod,
        lambda rng, trials: rng.random((trials, 10, 2)).astype(F16).view(C32)[..., 0],
        narrow_product,
    ),
}


def check(name, maker, results, inputs, accumulate):
    """Asserts that the bound accepts every trial, and gives how many `np.allclose` refuses."""
    function = PROBLEMS[name].function
    for start in range(0, len(inputs), 100):  # one trace for a hundred trials
        some = slice(start, start + 100)
        cw.testing.assert_close(
            list(results[some]),
            lambda rows: [function(row) for row in rows],
            list(inputs[some]),
            accumulate=accumulate,
        )
    wide = C128 if inputs.dtype == C32 else F64
    with np.errstate(all="ignore"):
        expected = np.array([function(row) for row in inputs]).astype(wide)
    alarms = [
        int(np.sum(~np.isclose(results.astype(wide), expected, **tolerance)))
        for tolerance in ({}, {"rtol": 1e-3, "atol": 1e-5})
    ]
    print(f"\n{name}, {maker}: of {len(inputs)}, np.allclose refuses (default, loosened) {alarms}")
    return alarms[0]


@pytest.mark.parametrize("trials", TRIALS)
@pytest.mark.parametrize("name", only(["mean of sines", "complex product"], PROBLEMS))
def test_shuffled_float16_results_raise_no_false_alarm(name, trials):
    rng = np.random.default_rng(1)
    inputs = PROBLEMS[name].inputs(rng, trials)
    with np.errstate(all="ignore"):
        results = PROBLEMS[name].narrow(inputs, rng)
    assert check(name, "shuffled", results, inputs, "narrow") > 0


@pytest.mark.parametrize("trials", [50, TRIALS[-1]])
@pytest.mark.parametrize("name", PROBLEMS)
def test_compiled_results_raise_no_false_alarm(name, trials, device):
    inputs = PROBLEMS[name].inputs(np.random.default_rng(1), trials)
    compiled = cw.jit(PROBLEMS[name].function, device=device)
    results = np.array([compiled(row) for row in inputs])
    assert results.dtype == inputs.dtype
    check(name, "castwise", results, inputs, "wide")
