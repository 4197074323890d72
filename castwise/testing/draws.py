"""The bounds of an `array.draw`, whose words are exact unless its state or its bounds are not."""

from __future__ import annotations

import numpy as np

from castwise.dialects import array
from castwise.dialects.array.draws import FIXED_BITS
from castwise.ir.interfaces import Evaluator
from castwise.testing.intervals import Interval


def drawn(on: Evaluator, op: array.DrawOp, state: Interval, parameter: Interval) -> Interval:
    (values,) = op.evaluate(on, state.exact, parameter.exact)
    return Interval.of(values).unknown(np.any(state.varies) | np.any(parameter.varies))


def loosened(op: array.BitcastOp, x: Interval) -> Interval:
    """The result of `op`, with room for another last bit if it reads a ziggurat's draws."""
    source = op.source.owner
    while isinstance(source, array.AliasOp):
        source = source.source.owner
    if not isinstance(source, array.DrawOp) or source.kind.data == "integers":
        return x
    if x.is_float:
        slack = abs(x.exact) * np.finfo(op.type.dtype).eps + 2.0**-FIXED_BITS
    else:
        slack = (abs(x.exact) >> 52) + 2
    return x.including(x.exact - slack, x.exact + slack)
