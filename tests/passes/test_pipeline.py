"""Whole-pipeline cases: passes left out, and constants that a driver would fold wrongly."""

import gc

import numpy as np
import pytest

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import text
from castwise.dialects.function import first_function, level_of
from castwise.passes import pipeline
from castwise.passes.fuse import Fuse
from castwise.passes.promote_types import PromoteTypes
from castwise.rewriting.needs import UnmetNeed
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


def test_a_pass_that_is_needed_and_decides_nothing_is_run_for_the_one_that_needs_it():
    lowered = cw.jit(lambda x, by: (x * by).sum()).lower(np.float32([1, 2]), 0.5, target="cpu")
    module = lowered.module("array")
    with pytest.raises(UnmetNeed, match="run bind-scalars before fuse"):
        Fuse().apply(text.context(), module)  # a pass alone never runs another
    pipeline.run(module, [Fuse()])
    assert level_of(first_function(module)) == "kernel"
    assert evaluate(module, lowered.arguments) == [1.5]


def test_every_need_names_a_pass_that_comes_earlier_or_is_run_on_demand():
    order = [each.name for each in pipeline.PASSES]
    for position, each in enumerate(pipeline.PASSES):
        for need in getattr(each, "needs", ()):
            on_demand = need.automatic and need.provider in pipeline.BY_NAME
            assert on_demand or need.provider in order[:position], (each.name, need.provider)


def test_castwise_verify_finds_a_pass_that_breaks_the_ir(monkeypatch):
    def reverse(self, function):
        block = function.body.block
        block.insert_op_before(block.detach_op(block.last_op.prev_op), block.first_op)

    monkeypatch.setattr(PromoteTypes, "run", reverse)
    lowered = cw.jit(lambda x: -np.exp(x)).lower(np.float32([1]), target="cpu")
    monkeypatch.setenv("CASTWISE_VERIFY", "0")
    pipeline.run(lowered.module(), [PromoteTypes()])
    monkeypatch.setenv("CASTWISE_VERIFY", "1")
    with pytest.raises(cw.Error, match="uses a value that is not in scope"):
        lowered.module("array")
