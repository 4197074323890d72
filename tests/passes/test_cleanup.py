"""`cse`, `dce`, `canonicalize` and `sink-constants` keep every bit, wherever in a pipeline."""

import numpy as np
import pytest
from loop_nests import data
from marks import only
from written_ir import function_of

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects.function import first_function, set_target
from castwise.dialects.verify import verify
from castwise.passes import pipeline
from castwise.passes.sink_constants import SinkConstants
from castwise.rewriting import needs
from castwise.tools.opt import XDSL_PASSES

PASSES = {each.name: each for each in (*XDSL_PASSES, SinkConstants)}
EDGES = np.float32([-0.0, 0.0, 1 + 2**-10, -3.5, np.inf, np.nan])


def bits(results):
    return [(each.dtype, each.shape, each.tobytes()) for each in results]


@pytest.mark.parametrize(
    ("file", "name", "arguments"),
    [
        ("cse", "repeated", [EDGES]),
        ("cse", "two_zeros", []),
        ("cse", "two_roundings", [EDGES]),
        ("cse", "loads", [EDGES]),
        ("dce", "unused", [EDGES]),
        ("dce", "stores_stay", [EDGES]),
        ("canonicalize", "constants", [np.float32(0.1)]),
        ("canonicalize", "kept", [np.float32(-0.0), np.int8(3)]),
        ("canonicalize", "views", [data(5, 6)]),
        ("canonicalize", "in_a_kernel", [EDGES]),
        ("sink_constants", "capped_sum", [np.int32([7, 500, 3])]),
    ],
)
def test_the_written_cases_keep_their_values(file, name, arguments):
    module = function_of(file, name)
    before = bits(evaluate(module, arguments))
    for each in PASSES.values():
        if each is not SinkConstants or file == "sink_constants":
            pipeline.run(module, [each()])
            verify(module)
            assert bits(evaluate(module, arguments)) == before, each.name


def test_a_join_that_cse_has_opened_is_closed_before_it_is_copied(device):
    module = function_of("sink_constants", "capped_sum")
    pipeline.run(module, [PASSES["cse"]()])
    assert needs.CLOSED_JOINS.offender(first_function(module)) is not None
    capped_sum = cw.compile(module, device=device)
    for length in (3, 70_000):  # the long one is split into two kernels
        x = np.zeros(length, np.int32)
        x[[0, -1]] = 20, 30
        assert (capped_sum(x), capped_sum(3 * x)) == (50, 100)


def loss(w, x):
    return np.sum(np.tanh(x[::-1].T @ w) * 1 + w.max()) + np.var(x)


PROGRAMS = {
    "gradient": (cw.grad(loss), [data(7) / 8, data(7, 5)]),
    "halves": (lambda h, k: (h * 1 + h[::-1]).sum() * k, [data(40, dtype=np.float16), 0.5]),
    "complex": (lambda z: (np.prod(z, axis=0), z.T / 1), [data(3, 4, dtype=np.complex64)]),
    "pairs": (lambda x: (np.exp(x).sum(), np.argmax(x)), [data(9, dtype=np.float64) / 3]),
    "integers": (lambda k: (np.gcd.reduce(k * 6), k[k % 3] - k), [data(11, dtype=np.int32)]),
}


@pytest.mark.parametrize(
    ("name", "target"),
    only(
        [("complex", "minimal"), ("gradient", "minimal"), ("halves", "cpu")],
        [(name, target) for name in PROGRAMS for target in ("minimal", "cpu")],
    ),
)
def test_they_may_follow_every_pass(name, target):
    function, arguments = PROGRAMS[name]
    lowered = cw.jit(function, fp64="emulate").lower(*arguments, target=target)
    module = lowered.module()
    set_target(first_function(module), lowered.target)
    for each in (*pipeline.STAGES["array"], *pipeline.STAGES["kernel"]):
        pipeline.run(module, [*(cleanup() for cleanup in XDSL_PASSES), each()])
    expected = evaluate(lowered.module("kernel"), lowered.arguments)
    assert bits(evaluate(module, lowered.arguments)) == bits(expected)
