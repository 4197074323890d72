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


class _Chooser(Rewriter):
    def __init__(self, func: FuncOp) -> None:
        super().__init__(func)
        self.target = function.target_of(func)
        native = self.target.double and function.float64_form(func) == "native"
        self.floats = (F32, F64) if native else (F32,)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, array.ShortcutOp):
            return super().rewrite(op, operands)
        (plain, *others), kind, target = operands, op.kind.data, self.target
        if kind == array.IN_THREAD:
            return others if target.cpu else [plain]
        if target.cpu or target.max_group < _LEAST_GROUP or plain.dtype not in self.floats:
            return [plain]
        return [self.one(array.PanelOp, others, op.type, kind=kind)]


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
        _Chooser(func).run()
