"""Values that some targets compute in a way of their own, and the routines for panels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)

from castwise.dialects.array.base import ArrayOp
from castwise.ir.attributes import IntegerAttr, TensorType, TextAttr
from castwise.ir.boxes import Box
from castwise.ir.dtypes import F32, F64, I64, DType
from castwise.ir.interfaces import Evaluable, Evaluator, Routine, Tile, Tileable
from castwise.ir.traits import RemovedBy
from castwise.ir.types import Tensor

PANELS = ("cholesky", "lower", "unit_lower", "upper", "unit_upper")
COLUMNS = ("lu", "qr")
IN_THREAD = "in_thread"
NARROWED = ("demote", "emulate")
PANEL_STEP = 16
"""A panel with many sides is fastest if its order is a fixed multiple of this."""
PANEL_ROWS = 256
"""No panel has more."""


@irdl_op_definition
class ShortcutOp(ArrayOp, Evaluable, Tileable):
    """`plain`, with a promise that its other operands give the same, but for rounding.

    With the kind `in_thread`, the one other operand is that value, found in a way that suits a CPU.
    With `demote` or `emulate`, it is the tolerance to use in its place where float64 has that form.
    With any other, it is that `part` of the results of an `array.panel` or `array.columns` of them.
    """

    name = "array.shortcut"
    kind = prop_def(TextAttr)
    plain = operand_def(TensorType)
    others = var_operand_def(TensorType)
    part = opt_prop_def(IntegerAttr, IntegerAttr(0))
    result = result_def(TensorType)
    traits = traits_def(RemovedBy("take-shortcuts"))

    LEAD: ClassVar[str] = "kind"

    def check(self) -> None:
        kind, inputs = self.kind.data, self.inputs
        self.expect(kind in (IN_THREAD, *NARROWED, *PANELS, *COLUMNS), f"has no kind '{kind}'")
        self.expect(len(self.others) == 1 + (kind in PANELS), "has the wrong number of operands")
        is_matrix = kind in COLUMNS and len(inputs[-1].shape) == 2
        parts = types_of_columns(kind, inputs[-1]) if is_matrix else inputs[-1:]
        same = [inputs[0]] == [self.type] == parts[self.part.data :][:1]
        self.expect(same, "needs one type from both ways")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return operands[:1]

    def tile(self, box: Box) -> Tile:
        return self.untiled()


@irdl_op_definition
class PanelOp(ArrayOp, Routine):
    """Solves a small triangular system, of which it reads one triangle, for its `sides`.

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
        self.expect(square.shape == (order, order), "needs a square with the rows of its sides")
        fits = self.kind.data != "cholesky" or (isinstance(order, int) and not order % PANEL_STEP)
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


def negligible_square(dtype: DType) -> float:
    """A column whose squares add up to no more is not reflected, since they have lost digits."""
    return float(np.finfo(dtype).tiny / np.finfo(dtype).eps)


def types_of_columns(kind: str, source: Tensor) -> list[Tensor]:
    width, rows = source.shape
    if kind == "qr":
        return [source, Tensor(source.dtype, (width, 1))]
    return [source, Tensor(I64, (1, width)), Tensor(I64, (1, rows))]


@irdl_op_definition
class ColumnsOp(ArrayOp, Routine):
    """Factors a few long columns, which are the rows of `source`, and stores that as LAPACK does.

    `lu` also gives the row that each step took as its pivot, and where each row came from. `qr`
    also gives the scales of its reflectors.
    """

    name = "array.columns"
    kind = prop_def(TextAttr)
    source = operand_def(TensorType)
    factors = var_result_def(TensorType)

    LEAD: ClassVar[str] = "kind"

    def check(self) -> None:
        (source,), kind = self.inputs, self.kind.data
        self.expect(kind in COLUMNS, f"has no kind '{kind}'")
        fits = len(source.shape) == 2 and source.shape[0] in (16, 32) and source.dtype in (F32, F64)
        self.expect(fits, "needs 16 or 32 rows of f32 or f64")
        self.expect(self.types == types_of_columns(kind, source), "has the wrong results")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        x = np.array(operands[0])
        return [x, *(_pivot(x) if self.kind.data == "lu" else _reflect(x))]

    def tile(self, box: Box) -> Tile:
        return self.untiled()


def _pivot(x: Any) -> list[Any]:
    pivots, order = np.zeros((1, len(x)), I64), np.arange(x.shape[1], dtype=I64)[None]
    for k, column in enumerate(x):
        pivots[0, k] = chosen = k + int(np.argmax(abs(column[k:])))
        for each in (x, order):
            each[:, [k, chosen]] = each[:, [chosen, k]]
        column[k + 1 :] /= column[k] or 1
        x[k + 1 :, k + 1 :] -= x[k + 1 :, k, None] * column[k + 1 :]
    return [pivots, order]


def _reflect(x: Any) -> list[Any]:
    scales = np.zeros((len(x), 1), x.dtype)
    for k, column in enumerate(x):
        head, below = column[k], column[k + 1 :] @ column[k + 1 :]
        if below != 0 and not head * head + below <= negligible_square(x.dtype):
            new = -np.copysign(np.sqrt(head * head + below), head)
            scales[k], column[k], column[k + 1 :] = (
                (new - head) / new,
                1,
                column[k + 1 :] / (head - new),
            )
            x[k + 1 :, k:] -= scales[k] * np.outer(x[k + 1 :, k:] @ column[k:], column[k:])
            column[k] = new
    return [scales]
