"""Whole-pipeline cases: passes left out, and constants that a driver would fold wrongly."""

import gc

import numpy as np
import pytest

import castwise as cw
from castwise.passes import pipeline
from castwise.testing.bounds import assert_as_promised

OPTIONAL = ("bind-scalars", "expand-reductions", "cheapen-math", "share-kernels", "branch-unlikely")


def test_the_main_passes_alone_give_a_program_that_runs(device):
    def program(x, z, rate):
        return (x * rate).sum(axis=0), np.exp(z)

    arguments = np.ones((5, 7), np.float16), np.linspace(0, 2j, 9, dtype=np.complex64), 0.5
    module = cw.jit(program, device=device).lower(*arguments).module("array")
    pipeline.run(module, [each() for each in pipeline.PASSES if each.name not in OPTIONAL])
    assert_as_promised(cw.compile(module, device=device)(*arguments), program, *arguments)


def test_lowering_leaves_the_garbage_collector_as_it_was():
    before = gc.get_threshold()
    assert cw.jit(np.exp).lower(np.ones(3, np.float32), target="cpu").source
    assert gc.get_threshold() == before


@pytest.mark.filterwarnings("ignore::castwise.PrecisionWarning")
def test_an_integer_that_cancels_itself_is_a_true_zero(device):
    n = np.arange(-2, 3, dtype=np.int16)
    for result in cw.jit(lambda n: ((n > n) / n, (n - n) / n, (n ^ n) / n), device=device)(n):
        np.testing.assert_array_equal(result, [0, 0, np.nan, 0, 0])


def test_a_literal_nan_reaches_every_element(device):
    def program(x):
        return x // np.nan, np.nan % x, np.floor(x + np.nan), np.rint(x / np.nan), x // 0.3

    *nans, _ = cw.jit(program, device=device)(np.full(17, 3e38, np.float32))
    assert np.isnan(nans).all()
