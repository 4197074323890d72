"""The ops that ask for a gradient, which `differentiate` then writes out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)

from castwise.dialects.array.base import ArrayOp
from castwise.ir import dtypes
from castwise.ir.attributes import IntegerAttr, TensorType
from castwise.ir.interfaces import Evaluable, Evaluator
from castwise.ir.traits import RemovedBy
from castwise.ir.types import type_of


@irdl_op_definition
class WatchOp(ArrayOp, Evaluable):
    """Its operand, as a variable of its own that `array.vjp` can differentiate with respect to."""

    name = "array.watch"
    source = operand_def(TensorType)
    tag = prop_def(IntegerAttr)
    result = result_def(TensorType)
    traits = traits_def(RemovedBy("differentiate"))

    def check(self) -> None:
        self.expect(type_of(self.source) == self.type, "gives the type of its operand")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return operands


@irdl_op_definition
class AttachOp(ArrayOp, Evaluable):
    """`source`, with the gradient of `model`, or with none. The value of `model` is not used."""

    name = "array.attach"
    source = operand_def(TensorType)
    model = opt_operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(RemovedBy("differentiate"))

    def check(self) -> None:
        self.expect(set(self.inputs) == {self.type}, "gives the type of its operands")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return operands[:1]


@irdl_op_definition
class VjpOp(ArrayOp):
    """Takes outputs, a cotangent for each, and variables; gives the gradient of each variable."""

    name = "array.vjp"
    # One list: three would need their lengths written out, and the results already give those.
    values = var_operand_def(TensorType)
    gradients = var_result_def(TensorType)
    traits = traits_def(RemovedBy("differentiate"))

    @property
    def output_count(self) -> int:
        return (len(self.values) - len(self.gradients)) // 2

    def check(self) -> None:
        count, inputs = self.output_count, self.inputs
        self.expect(
            count >= 0 and inputs == inputs[:count] * 2 + self.types,
            "takes outputs, cotangents of their types, and variables of its results' types",
        )
        self.expect(all(dtypes.is_inexact(t.dtype) for t in inputs), "needs floats or complexes")
