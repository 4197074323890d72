"""The op that finds where a mask is true."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, result_def

from castwise.dialects.array.base import ArrayOp
from castwise.ir.attributes import TensorType
from castwise.ir.boxes import Box
from castwise.ir.dtypes import BOOL, I32, I64
from castwise.ir.interfaces import Evaluator, Routine, Tile


@irdl_op_definition
class NonzeroOp(ArrayOp, Routine):
    """The rising positions at which `mask` is true, as many as the result holds, and then zeros.

    The result's extent is usually their count, which an `array.bind` has named.
    """

    name = "array.nonzero"
    mask = operand_def(TensorType)
    result = result_def(TensorType)

    def check(self) -> None:
        (mask,) = self.inputs
        self.expect(mask.dtype == BOOL and len(mask.shape) == 1, "needs bools along one axis")
        fits = self.type.dtype in (I32, I64) and len(self.type.shape) == 1
        self.expect(fits, "gives i32 or i64 along one axis")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        result = np.zeros(on.shape(self.type.shape), self.type.dtype)
        found = np.flatnonzero(operands[0])[: len(result)]
        result[: len(found)] = found
        return [result]

    def tile(self, box: Box) -> Tile:
        return self.untiled()
