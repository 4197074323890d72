"""The routine that stands for a loop gives what the loop gives."""

import numpy as np
import pytest
from matrix_cases import assert_near, function, positive, random

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import text
from castwise.passes import pipeline
from castwise.passes.promote_types import PromoteTypes
from castwise.passes.take_shortcuts import TakeShortcuts


@pytest.mark.parametrize(
    ("source", "op"),
    [
        ("la.cholesky(p)", "array.panel cholesky"),
        ("sl.solve_triangular(p, a[0], check_finite=False)", "array.panel upper"),
        ("sl.lu_factor(a, check_finite=False)", "array.columns lu"),
        ("la.qr(a[:, :33], 'r')", "array.columns qr"),
    ],
)
def test_both_ways_agree(source, op):
    arrays = [random(97, 97), positive(97, 97)]
    lowered = cw.jit(function(source, "ap")).lower(*arrays, target="nvidia")
    module = text.parse(lowered.ir("array"))
    taken = [x for name, x in zip("ap", arrays) if f"%{name}:" in text.render(module)]
    before = evaluate(module, taken)
    pipeline.run(module, [PromoteTypes(), TakeShortcuts(target="nvidia")])
    assert op in text.render(module)
    assert_near(
        [np.asarray(x) for x in evaluate(module, taken)], [np.asarray(x) for x in before], 2000
    )
