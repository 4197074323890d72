"""The ops that ask for a derivative, which `differentiate` and `push-forward` then write out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import RecursiveMemoryEffect

from castwise.dialects.array.base import ArrayOp
from castwise.dialects.array.control import ControlOp
from castwise.ir import dtypes
from castwise.ir.attributes import IntegerAttr, TensorType
from castwise.ir.interfaces import Evaluable, Evaluator
from castwise.ir.traits import RemovedBy
from castwise.ir.types import type_of


@irdl_op_definition
class WatchOp(ArrayOp, Evaluable):
    """Its operand, as a variable of its own for `array.vjp` or `array.jvp`."""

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


@irdl_op_definition
class JvpOp(ArrayOp):
    """Takes outputs, variables, and a tangent for each variable; gives each output's tangent."""

    name = "array.jvp"
    values = var_operand_def(TensorType)
    tangents = var_result_def(TensorType)
    traits = traits_def(RemovedBy("push-forward"))

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.values[: len(self.tangents)]

    @property
    def variables(self) -> Sequence[SSAValue]:
        return self.values[len(self.tangents) : (len(self.values) + len(self.tangents)) // 2]

    @property
    def seeds(self) -> Sequence[SSAValue]:
        return self.values[len(self.tangents) + len(self.variables) :]

    def check(self) -> None:
        self.expect(
            self.inputs == self.types + [*map(type_of, self.variables)] * 2,
            "takes outputs of its results' types, variables, and tangents of their types",
        )
        inexact = all(dtypes.is_inexact(t.dtype) for t in self.inputs)
        self.expect(inexact, "needs floats or complexes")


@irdl_op_definition
class CustomVjpOp(ControlOp):
    """Takes a function's outputs and its arguments, and gives the outputs with a rule of their own.

    The region runs only in a gradient. It takes a cotangent for each output, and yields one for
    each argument. `tag` is that of the arguments' watches. The innermost derivative to use the
    rule is its `owner`, and those around that one go through the outputs' own ops.
    """

    name = "array.custom_vjp"
    values = var_operand_def(TensorType)
    tag = prop_def(IntegerAttr)
    owner = opt_prop_def(IntegerAttr, IntegerAttr(0))
    ruled = var_result_def(TensorType)
    backward = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect(), RemovedBy("differentiate"))

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.values[: len(self.ruled)]

    @property
    def arguments(self) -> Sequence[SSAValue]:
        return self.values[len(self.ruled) :]

    def check(self) -> None:
        count, inputs = len(self.ruled), self.inputs
        self.expect(inputs[:count] == self.types, "gives the types of its first operands")
        self.expect(all(dtypes.is_inexact(t.dtype) for t in inputs), "needs floats or complexes")
        self.expect_region(0, self.types, inputs[count:])

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return operands[: len(self.ruled)]
