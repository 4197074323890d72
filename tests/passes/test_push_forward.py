"""`push-forward` gives the slope of the values that the function had before it."""

import numpy as np
import pytest
from written_ir import function_of

from castwise.backends.reference import evaluate
from castwise.dialects import array
from castwise.dialects.verify import verify
from castwise.passes import pipeline

X, T = np.random.default_rng(0).normal(size=(2, 5))


def values(name, x):
    """The function's, with its `array.jvp` replaced by the output that it is the slope of."""
    module = function_of("push_forward", name)
    (op,) = (each for each in module.walk() if isinstance(each, array.JvpOp))
    op.results[0].replace_all_uses_with(op.outputs[0])
    op.parent.erase_op(op)
    return evaluate(module, [x, T])[0]


@pytest.mark.parametrize("name", ["chain_rule", "loop", "late_tangent", "product"])
def test_the_slope_is_the_difference(name):
    module, step = function_of("push_forward", name), 1e-6
    for each in ("promote-types", "push-forward", "differentiate"):
        pipeline.run(module, [pipeline.BY_NAME[each]()])
        verify(module)
    along = step * T * (values(name, X) if name == "late_tangent" else 1)
    wanted = (values(name, X + along) - values(name, X - along)) / (2 * step)
    np.testing.assert_allclose(evaluate(module, [X, T])[0], wanted, 1e-6, 1e-9)
