"""Under "stable", beside float32, only wide integers bring a double into the source."""

import contextlib
import itertools
import re

import numpy as np
import pytest
import scipy.special
from all_dtypes import NAMES
from tracing import without_source

import castwise as cw
from castwise.dialects.array import CastOp, ConstantOp
from castwise.dialects.function import first_function, options_of, result_types
from castwise.ir import dtypes
from castwise.ir.op import ops_of
from castwise.ir.types import type_of

NARROW = [np.ones(4, dtype) for dtype in NAMES if not dtypes.is_double(dtype)]
WIDE_INTEGERS = [a for a in NARROW if dtypes.is_integer(a.dtype) and a.itemsize > 2]
FEW_BITS = [a for a in NARROW if dtypes.is_inexact(a.dtype) or a.itemsize <= 2]
UFUNCS = sorted(
    {u for u in vars(np).values() if isinstance(u, np.ufunc) and not u.signature} - {np.isnat},
    key=lambda ufunc: ufunc.__name__,
) + [getattr(scipy.special, n) for n in ("erf", "erfc", "expit", "logit", "gammaln", "xlogy")]


@without_source
def every_call(ufuncs, arrays, numbers):
    results = []
    for ufunc in ufuncs:
        for case in itertools.product([*arrays, *numbers], repeat=ufunc.nin):
            if any(operand is array for operand in case for array in arrays):
                with contextlib.suppress(TypeError):
                    results.append(ufunc(*case))
    assert results
    return results


def test_no_ufunc_on_any_pair_of_dtypes_gives_a_double_and_only_wide_integers_compute_in_one():
    numbers = [3, 1.5, 2j, np.float64(0.3), np.complex128(2j)]
    fn = cw.jit(lambda arrays: every_call(UFUNCS, arrays, numbers))
    func = first_function(fn.lower(NARROW, target="nvidia").module("array"))
    assert {t.dtype for t in result_types(func)} == {array.dtype for array in NARROW}
    assert options_of(func).carried
    wide = {v for v in func.args if any(type_of(v).dtype == a.dtype for a in WIDE_INTEGERS)}
    for op in ops_of(func.body.block):
        if wide.intersection(op.operands):
            wide.update(op.results)
        elif any(dtypes.is_double(t.dtype) for t in op.types):  # an operand of a wide op, at most
            assert isinstance(op, CastOp | ConstantOp)


def assert_no_double_in_source(ufuncs, arrays):
    fn = cw.jit(lambda arrays, k: every_call(ufuncs, arrays, [k]))
    code = re.sub("//.*", "", fn.lower(arrays, 0.3, target="nvidia").source)
    assert "double" not in code and "fp64" not in code
    assert not re.search(r"(?<![\w.])(\d+\.\d*(e[-+]?\d+)?|0x[\da-f.]+p[-+]?\d+)(?![\w.+-])", code)


def test_no_ufunc_spells_a_double_on_a_target_that_has_it():
    assert_no_double_in_source(UFUNCS, [np.ones(4, "i2"), np.ones(4, "f4")])


@pytest.mark.long
@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_nor_does_it_for_any_other_pair_of_dtypes(ufunc):
    assert_no_double_in_source([ufunc], FEW_BITS)
