"""An accumulation that is taken out of its loop keeps every bit, and every error."""

import itertools
import math

import numpy as np
import pytest
from written_ir import function_of

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import text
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
    return spelt(evaluate(module, arguments))


def spelt(results):
    """All but the sign of a NaN."""
    return [(each.dtype, repr(each.tolist())) for each in map(np.asarray, results)]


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


def python_max(x):
    best = -math.inf
    for item in x:
        best = max(best, item)
    return best


def last_smallest(x):
    best = x[0]
    for i in range(1, len(x)):
        if x[i] <= best:
            best = x[i]
    return best


def numpy_max(x):
    best = x[0]
    for item in x:
        best = np.maximum(best, item)
    return best


def counts_and_flags(x):
    count, found = 0, False
    for i in range(len(x)):
        if i % 3 and x[i] <= 0:
            count += 2
            found = True
        else:
            count += i
    return count, found


def inversions(x):
    count = 0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            if x[i] > x[j]:
                count += 1
    return count


def checked_total(x):
    total = 0
    for item in (x < 0).astype(np.int64):
        total += int(item)
    return total


def integer_product(x):
    a = (x[:, None] < x).astype(np.int32)
    c = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(len(a)):
            for k in range(len(a)):
                c[i, j] += a[i, k] * a[k, j]
    return c


def new_term_first(x):
    best = x[0]
    for item in x:
        best = max(item, best)  # a NaN replaces it, and is replaced in turn
    return best


def with_its_place(x):
    best, place = x[0], 0
    for i in range(len(x)):
        if x[i] > best:
            best, place = x[i], i
    return place


ZEROS = np.float64([-3, -0.0, np.nan, 0.0, -1, -0.0, 0.0, -2, -0.0, -5])
LOOPS_LEFT = {
    **dict.fromkeys((python_max, last_smallest, numpy_max, counts_and_flags, checked_total), 0),
    **{inversions: 1, integer_product: 2, new_term_first: 1, with_its_place: 1},
}


@pytest.mark.parametrize("function", LOOPS_LEFT)
def test_python_loops_keep_their_bits(function):
    module = lifted(cw.jit(function).lower(ZEROS, target="cpu").module())
    assert text.render(module).count("array.loop") == LOOPS_LEFT[function]
    for x in (ZEROS, -ZEROS, np.nan_to_num(ZEROS[::-1], nan=-7)):
        expected = function(x)
        assert bits(module, [x]) == spelt(expected if isinstance(expected, tuple) else [expected])
