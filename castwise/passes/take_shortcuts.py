"""`take-shortcuts`: keeps, of two ways to a value, the one that suits the target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import array, function
from castwise.ir.dtypes import F32, F64
from castwise.ir.op import Op
from castwise.rewriting import needs
from castwise.rewriting.builder import Value
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import Rewriter

_LEAST_GROUP = 256
"""With fewer work-items, a panel does not fit their registers."""
_LONGEST_COLUMN = 2**14
"""One work-group takes longer over more rows than several launches for each column."""


class _Chooser(Rewriter):
    def __init__(self, func: FuncOp) -> None:
        super().__init__(func)
        self.target, self.sizes = function.target_of(func), function.sizes_of(func)
        self.form = function.float64_form(func)
        self.floats = (F32, F64) if self.target.double and self.form == "native" else (F32,)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, array.ShortcutOp):
            return super().rewrite(op, operands)
        (plain, *others), kind, target = operands, op.kind.data, self.target
        last = others[-1]
        if kind == array.IN_THREAD:
            return others if target.cpu else [plain]
        if kind in array.NARROWED:
            return others if kind == self.form else [plain]
        if target.cpu or target.max_group < _LEAST_GROUP or last.dtype not in self.floats:
            return [plain]
        if kind not in array.COLUMNS:
            fits = self.sizes.at_most(last.shape[0], array.PANEL_ROWS)
            return [self.one(array.PanelOp, others, op.type, kind=kind) if fits else plain]
        if not self.sizes.at_most(last.shape[1], _LONGEST_COLUMN):
            return [plain]
        types = array.types_of_columns(kind, last.type)
        return [self.emit(array.ColumnsOp, others, types, kind=kind)[op.part.data]]


@dataclass(frozen=True)
class TakeShortcuts(TargetedPass):
    """Replaces each `array.shortcut` by one of its ways, and drops the code of the other.

    Before: a loop that substitutes row by row, and `array.shortcut lower` of its result
    After:  on a GPU an `array.panel lower`, and on a CPU the loop
    """

    name = "take-shortcuts"

    def has_work(self, func: FuncOp) -> bool:
        return needs.ONE_WAY.offender(func) is not None

    def run(self, func: FuncOp) -> None:
        chooser = _Chooser(func)
        chooser.run()
        function.set_sizes(func, chooser.sizes)
