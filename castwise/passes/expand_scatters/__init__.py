"""`expand-scatters`: states each scatter in puts whose result is the same in any order of work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import array, function
from castwise.ir.op import Op
from castwise.passes.expand_scatters.scatter import Scatter
from castwise.rewriting import needs
from castwise.rewriting.builder import Value
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import Rewriter


class _Expander(Rewriter):
    def __init__(self, func: FuncOp) -> None:
        super().__init__(func)
        self.sizes, self.target = function.sizes_of(func), function.target_of(func)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, array.ScatterOp):
            return super().rewrite(op, operands)
        (base, values, indices), kind, axis = operands, op.kind.data, op.axis.data
        scatter = Scatter(self, self.sizes, self.target, kind, base, values, indices, axis)
        return [scatter.in_order(unique=op.unique.data)]


@dataclass(frozen=True)
class ExpandScatters(TargetedPass):
    """Turns each `array.scatter` into `array.put`s, which the legalization passes can rewrite."""

    name = "expand-scatters"

    def has_work(self, func: FuncOp) -> bool:
        return needs.PUTS.offender(func) is not None

    def run(self, func: FuncOp) -> None:
        expander = _Expander(func)
        expander.run()
        function.set_sizes(func, expander.sizes)
