"""`promote-types`: makes every cast and broadcast explicit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import array
from castwise.dialects.array import ElementwiseOp, mode_of
from castwise.dialects.elementwise import COMPARISONS
from castwise.dialects.function import options_of, set_options
from castwise.dialects.promotion import Mode, broadcast_shapes, check_fits
from castwise.ir import dtypes
from castwise.ir.dtypes import I64, U64, DType
from castwise.ir.op import Op
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.rewriter import Rewriter


class _Promoter(Rewriter):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.mode = mode_of(function)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, ElementwiseOp):
            return [self._elementwise(op, operands)]
        if isinstance(op, array.CombiningOp) and op.kind.data in array.REORDERABLE:
            operands = [self.cast(operands[0], op.type.dtype)]
        return super().rewrite(op, operands)

    def _elementwise(self, op: ElementwiseOp, operands: list[Value]) -> Value:
        types = op.inputs  # a cast to a weak type has by now become a plain one
        loop, shape = op.row.resolve(types, self.mode), broadcast_shapes([t.shape for t in types])

        def prepare(value: Value, dtype: DType) -> Value:
            if value.type.weak and (number := value.constant) is not None:
                check_fits(number, dtype)
            return self.broadcast(self.cast(value, dtype), shape)

        name = op.row.name
        values = [prepare(value, dtype) for value, dtype in zip(operands, loop.inputs)]
        if name == "float_power":
            return fn.power(*values)
        if name not in COMPARISONS:
            result = self.apply(name, *values)
            if result.dtype != loop.output:
                raise op.error(f"gives {result.dtype.name} once its operands are converted")
            return result
        if set(loop.inputs) == {I64, U64}:
            return _compare_mixed_signs(name, *values)
        narrowed = loop.inputs != op.row.resolve(types, Mode()).inputs
        wide = [t.dtype for t in types if dtypes.is_integer(t.dtype) and t.dtype.itemsize > 2]
        if narrowed and wide and dtypes.is_float(loop.inputs[0]) and not any(t.weak for t in types):
            exact = [prepare(value, U64 if wide == [U64] else I64) for value in operands]
            # float32 rounds the integer. That keeps the order, but can make a tie of a near miss.
            return fn.where(
                values[0] == values[1], self.apply(name, *exact), self.apply(name, *values)
            )
        return self.apply(name, *values)


def _compare_mixed_signs(name: str, left: Value, right: Value) -> Value:
    signed_is_left = left.dtype == I64
    negative = (left if signed_is_left else right) < 0
    when_negative = name == "not_equal" or name.startswith("less" if signed_is_left else "greater")
    return fn.where(
        negative, when_negative, left.builder.apply(name, left.astype(U64), right.astype(U64))
    )


@dataclass(frozen=True)
class PromoteTypes(FunctionPass):
    """Makes every cast and broadcast explicit, by the function's promotion mode.

    Before: `array.add %f32_matrix, %i8_row`
    After:  `array.add` of `%f32_matrix` and an `array.broadcast` of an `array.cast` of the row
    """

    name = "promote-types"
    needs_explicit_types = False

    def has_work(self, function: FuncOp) -> bool:
        return not options_of(function).explicit

    def run(self, function: FuncOp) -> None:
        _Promoter(function).run()
        set_options(function, explicit=True)
