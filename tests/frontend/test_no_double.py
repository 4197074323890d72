"""Under "stable", with a float32 working float, nothing brings a double into the source."""

import contextlib
import itertools
import re

import numpy as np
import pytest
import scipy.special
from all_dtypes import NAMES

import castwise as cw
from castwise.ir import dtypes
from castwise.ir.op import Op

NARROW = [np.ones(4, dtype) for dtype in NAMES if not dtypes.is_double(dtype)]
UFUNCS = sorted(
    {u for u in vars(np).values() if isinstance(u, np.ufunc) and not u.signature} - {np.isnat},
    key=lambda ufunc: ufunc.__name__,
) + [getattr(scipy.special, n) for n in ("erf", "erfc", "expit", "logit", "gammaln", "xlogy")]


def every_call(ufuncs, arrays, numbers):
    results = []
    for ufunc in ufuncs:
        for case in itertools.product([*arrays, *numbers], repeat=ufunc.nin):
            if any(operand is array for operand in case for array in arrays):
                with contextlib.suppress(TypeError):
                    results.append(ufunc(*case))
    assert results
    return results


def test_no_ufunc_on_any_pair_of_dtypes_gives_or_computes_in_a_double():
    numbers = [3, 1.5, 2j, np.float64(0.3), np.complex128(2j)]
    fn = cw.jit(lambda arrays: every_call(UFUNCS, arrays, numbers))
    module = fn.lower(NARROW, target="nvidia").module("array")
    found = {t.dtype for op in module.walk() if isinstance(op, Op) for t in op.types}
    assert found == {array.dtype for array in NARROW}


def assert_no_double_in_source(ufuncs, arrays):
    fn = cw.jit(lambda arrays, k: every_call(ufuncs, arrays, [k]))
    code = re.sub("//.*", "", fn.lower(arrays, 0.3, target="nvidia").source)
    assert "double" not in code and "fp64" not in code
    assert not re.search(r"(?<![\w.])(\d+\.\d*(e[-+]?\d+)?|0x[\da-f.]+p[-+]?\d+)(?![\w.+-])", code)


def test_no_ufunc_spells_a_double_on_a_target_that_has_it():
    assert_no_double_in_source(UFUNCS, [np.ones(4, "i8"), np.ones(4, "f4")])


@pytest.mark.long
@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_nor_does_it_for_any_pair_of_dtypes(ufunc):
    assert_no_double_in_source([ufunc], NARROW)
