"""Rewrites a function's float64 ops: first into those that pairs have, then into float32."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp

from castwise.dialects.array import ElementwiseOp, FoldOp
from castwise.dialects.function import options_of, set_options, target_of
from castwise.errors import DTypeError
from castwise.ir.dtypes import F32, F64, DType, Number
from castwise.passes.legalize_f64.arithmetic import ARITHMETIC
from castwise.passes.legalize_f64.casts import from_pair, to_pair
from castwise.passes.legalize_f64.composites import COMPOSITES
from castwise.passes.legalize_f64.functions import FUNCTIONS
from castwise.passes.legalize_f64.narrowing import Narrowing
from castwise.passes.legalize_f64.pair import Pair, PairBuilder, split_number
from castwise.rewriting.builder import Operand, Value
from castwise.rewriting.conversion import Parts
from castwise.rewriting.formulas import formula_of
from castwise.rewriting.rewriter import Rewriter, all_ops

_ON_PAIRS = ARITHMETIC | FUNCTIONS


class _Simplifier(Rewriter):
    def apply(self, name: str, *operands: Operand) -> Value:
        values = self.coerce(name, operands)
        known = all(value.constant is not None for value in values)
        if values[0].dtype != F64 or name in _ON_PAIRS or known:
            return super().apply(name, *values)
        # Pairs are not evenly spaced, so the formula for `spacing` does not hold for them.
        formula = None if name == "spacing" else COMPOSITES.get(name) or formula_of(name, F64)
        if formula is None and options_of(self.function).carried:
            return self.apply(name, *(value.astype(F32) for value in values)).astype(F64)
        if formula is None:
            raise DTypeError(
                f"{name} has no emulation for float64; apply it to x.astype(np.float32), "
                "or use a device that has double"
            )
        return formula(*values)


class _Emulation(Narrowing, PairBuilder):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.target = target_of(function)

    def part_types(self, dtype: DType) -> Sequence[DType]:
        return [F32, F32]

    def split(self, number: Number, dtype: DType) -> Sequence[Number]:
        return split_number(self.within_range(number))

    def compute(self, op: ElementwiseOp, operands: list[Parts]) -> Parts:
        result = _ON_PAIRS[op.row.name](*(Pair(*p) if len(p) == 2 else p[0] for p in operands))
        return [result.high, result.low] if isinstance(result, Pair) else [result]

    def convert(self, value: Parts, source: DType, result: DType) -> Parts:
        if source == F64:
            return [from_pair(Pair(*value), result)]
        pair = to_pair(value[0])
        return [pair.high, pair.low]


def emulate(function: FuncOp) -> None:
    # Contraction would erase the very rounding errors that the low words record.
    set_options(function, fast_math=False)
    for op in all_ops(function):
        if isinstance(op, FoldOp) and op.type.dtype == F64:
            op.properties.pop("contracts", None)
    _Simplifier(function).run()
    _Emulation(function).run()
