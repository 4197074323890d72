"""An accumulation that is taken out of its loop keeps every bit, and every error."""

import itertools

import numpy as np
import pytest
from written_ir import function_of

from castwise.backends.reference import evaluate
from castwise.dialects.verify import verify
from castwise.passes import lift_reductions, pipeline
from castwise.passes.lift_reductions import LiftReductions
from castwise.passes.promote_types import PromoteTypes


def lifted(module):
    module = module.clone()
    pipeline.run(module, [PromoteTypes(), LiftReductions()])
    verify(module)
    return module


def bits(module, arguments):
    return [(each.dtype, each.tobytes()) for each in evaluate(module, arguments)]


INTEGERS = np.int32([3, 0, 7, -2, 1, 1])
CASES = {
    "count_rises": [[np.float32(INTEGERS[:n])] for n in (0, 1, 6)],
    "largest": [
        [np.float32(items), np.float32(start)]
        for start, *items in itertools.product([0.0, -0.0, -1, np.nan], repeat=3)
    ],
    "fast_element": [[np.float32([1, 2]), np.float32(INTEGERS[:n]).reshape(2, -1)] for n in (2, 6)],
    "python_int": [[np.int64([2**62, -(2**62), 2**62, -1, 2**32]), np.int64(5)]],
    "looked_up": [[INTEGERS[:n], np.int32(9)] for n in (0, 6)],
    "triangle": [[np.int64(k)] for k in (0, 3, 12)],
}


@pytest.mark.parametrize("name", CASES)
def test_the_written_cases_keep_their_bits(name, monkeypatch):
    monkeypatch.setattr(lift_reductions, "_FEW_TERMS", 4)
    before = function_of("lift_reductions", name)
    after = lifted(before)
    for arguments in CASES[name]:
        assert bits(after, arguments) == bits(before, arguments), arguments


@pytest.mark.parametrize(
    ("items", "start"), [([2**62] * 4, 0), ([2**62] * 2, 0), ([-(2**62)] * 2, -1), ([1], 2**63 - 1)]
)
def test_a_python_int_never_wraps(items, start):
    with pytest.raises(OverflowError, match="too large"):
        evaluate(lifted(function_of("lift_reductions", "python_int")), [items, start])
