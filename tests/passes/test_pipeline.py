"""The passes that only prepare or tune the others can be left out."""

import gc

import numpy as np

import castwise as cw
from castwise.dialects import text
from castwise.passes import pipeline

OPTIONAL = ("bind-scalars", "expand-reductions", "cheapen-math", "share-kernels", "branch-unlikely")


def test_the_main_passes_alone_give_a_program_that_runs(device):
    def program(x, z, rate):
        return (x * rate).sum(axis=0), np.exp(z)

    arguments = np.ones((5, 7), np.float16), np.linspace(0, 2j, 9, dtype=np.complex64), 0.5
    module = cw.jit(program, device=device).lower(*arguments).module("array")
    for each in pipeline.PASSES:
        if each.name not in OPTIONAL:
            each().apply(text.context(), module)
    cw.testing.assert_close(cw.compile(module, device=device)(*arguments), program, *arguments)


def test_lowering_leaves_the_garbage_collector_as_it_was():
    before = gc.get_threshold()
    assert cw.jit(np.exp).lower(np.ones(3, np.float32), target="cpu").source
    assert gc.get_threshold() == before


def test_an_integer_that_cancels_itself_is_a_true_zero(device):
    n = np.arange(-2, 3, dtype=np.int16)
    for result in cw.jit(lambda n: ((n > n) / n, (n - n) / n, (n ^ n) / n), device=device)(n):
        np.testing.assert_array_equal(result, [0, 0, np.nan, 0, 0])
