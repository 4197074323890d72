"""`batch` gives what the reference meaning of `array.vmap` does, item by item."""

import numpy as np
import pytest
from written_ir import before_and_after, function_of

from castwise.dialects import text
from castwise.passes.batch import Batch
from castwise.passes.promote_types import PromoteTypes

X = np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)
AT = np.array([3, 0, 4, 1])


def compared(name, *arguments):
    source = text.render(function_of("batch", name))
    return before_and_after(source, [PromoteTypes(), Batch()], arguments)


@pytest.mark.parametrize("name", ["product", "position", "counts", "sides", "ragged"])
def test_values_stay(name):
    (before,), (after,) = compared(name, X, X[::-1].copy() if name == "product" else AT)
    np.testing.assert_allclose(after, before, 1e-6, strict=True)
