"""Values that some targets compute in a way of their own, and the routine for triangles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)

from castwise.dialects.array.base import ArrayOp
from castwise.ir.attributes import TensorType, TextAttr
from castwise.ir.boxes import Box
from castwise.ir.dtypes import F32, F64
from castwise.ir.interfaces import Evaluable, Evaluator, Routine, Tile, Tileable
from castwise.ir.traits import RemovedBy

PANELS = ("cholesky", "lower", "unit_lower", "upper", "unit_upper")
IN_THREAD = "in_thread"
PANEL_STEP = 16
"""The order of a panel's triangle is a multiple of this."""


@irdl_op_definition
class ShortcutOp(ArrayOp, Evaluable, Tileable):
    """`plain`, with a promise that its other operands give the same, but for rounding.

    With the kind `in_thread`, the one other operand is that value, found in a way that suits a CPU.
    With any other, an `array.panel` of that kind makes the value from them.
    """

    name = "array.shortcut"
    kind = prop_def(TextAttr)
    plain = operand_def(TensorType)
    others = var_operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(RemovedBy("take-shortcuts"))

    LEAD: ClassVar[str] = "kind"

    def check(self) -> None:
        kind, inputs = self.kind.data, self.inputs
        self.expect(kind in (IN_THREAD, *PANELS), f"has no kind '{kind}'")
        self.expect(len(self.others) == 1 + (kind != IN_THREAD), "has the wrong number of operands")
        self.expect(inputs[0] == inputs[-1] == self.type, "gives the type of its first and last")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return operands[:1]

    def tile(self, box: Box) -> Tile:
        return self.untiled()


@irdl_op_definition
class PanelOp(ArrayOp, Routine):
    """Solves a small triangular system, of which it reads one triangle, for many `sides`.

    For `cholesky`, the sides begin with the `square`, and the system is the transpose of its upper
    factor. So the result begins with that factor, in which a pivot that is not positive stays.
    """

    name = "array.panel"
    kind = prop_def(TextAttr)
    square = operand_def(TensorType)
    sides = operand_def(TensorType)
    result = result_def(TensorType)

    LEAD: ClassVar[str] = "kind"

    def check(self) -> None:
        square, sides = self.inputs
        self.expect(self.kind.data in PANELS, f"has no kind '{self.kind.data}'")
        self.expect(sides == self.type and len(sides.shape) == 2, "gives the type of its sides")
        self.expect(square.dtype == sides.dtype in (F32, F64), "needs f32 or f64")
        order = sides.shape[0]
        fits = isinstance(order, int) and not order % PANEL_STEP and square.shape == (order, order)
        self.expect(fits, f"needs a square whose order is a fixed multiple of {PANEL_STEP}")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        kind, (square, sides) = self.kind.data, operands
        if kind.endswith("upper"):
            square, sides = square[::-1, ::-1], sides[::-1]
        x = np.array(sides)
        for k, row in enumerate(x):
            if kind == "cholesky":
                root = np.sqrt(row[k]) if row[k] > 0 else row[k]
                row[:k], row[k], row[k + 1 :] = 0, root, row[k + 1 :] / root
            elif not kind.startswith("unit"):
                row /= square[k, k]
            factors = row[k + 1 : len(x)] if kind == "cholesky" else square[k + 1 :, k]
            x[k + 1 :] -= factors[:, None] * row
        return [x[::-1] if kind.endswith("upper") else x]

    def tile(self, box: Box) -> Tile:
        return self.untiled()
