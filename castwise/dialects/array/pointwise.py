"""The ops that compute each element from those at the same position."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsolatedFromAbove

from castwise.dialects import promotion
from castwise.dialects.array import folding
from castwise.dialects.array.base import ArrayOp, Simpler
from castwise.dialects.elementwise import OPS, Elementwise
from castwise.dialects.function import argument_types, enclosing_function, options_of
from castwise.dialects.promotion import Mode
from castwise.ir import dtypes
from castwise.ir.attributes import IntegerAttr, TensorType, TextAttr
from castwise.ir.dtypes import I32
from castwise.ir.interfaces import Evaluator, Pointwise, Stateful
from castwise.ir.types import Tensor, type_of

CARRIED = "carried"
"""The `why` of a cast into or out of the float64 in which `"stable"` carries a float32 value."""


@irdl_op_definition
class CastOp(ArrayOp, Pointwise):
    """Converts each element. Float to integer saturates, and NaN becomes 0.

    `why` names the rule behind a cast that the user did not write. A weak result is a Python number
    that the device has computed.
    """

    name = "array.cast"
    source = operand_def(TensorType)
    why = opt_prop_def(TextAttr, TextAttr(""))
    result = result_def(TensorType)

    TAKES_WEAK: ClassVar[bool] = True
    GIVES_WEAK: ClassVar[bool] = True

    def check(self) -> None:
        self.expect(type_of(self.source).shape == self.type.shape, "cannot change the shape")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return [dtypes.cast(operands[0], self.type.dtype)]

    def simpler(self) -> Simpler:
        return None if self.type.weak else folding.fold_cast(self.source, self.type.dtype)


@irdl_op_definition
class BitcastOp(ArrayOp, Pointwise):
    """Reads the bits of each element as another real dtype of the same width."""

    name = "array.bitcast"
    source = operand_def(TensorType)
    result = result_def(TensorType)

    WORK: ClassVar[int] = 0

    def check(self) -> None:
        source, result = type_of(self.source), self.type
        self.expect(source.shape == result.shape, "cannot change the shape")
        self.expect(source.dtype.itemsize == result.dtype.itemsize, "cannot change the width")
        kinds = {dtypes.kind(source.dtype), dtypes.kind(result.dtype)}
        self.expect(not kinds & {"b", "c"}, "works on integers and real floats")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return [np.asarray(operands[0]).view(self.type.dtype)]

    def simpler(self) -> Simpler:
        if isinstance(first := self.source.owner, BitcastOp):
            return BitcastOp.make([first.source], self.types, {})
        return folding.fold_bitcast(self.source, self.type.dtype)


@irdl_op_definition
class RepeatOp(ArrayOp, Pointwise, Stateful):
    """For each element alone, applies its region `times` times, giving it the i32 count first."""

    name = "array.repeat"
    initial = var_operand_def(TensorType)
    times = prop_def(IntegerAttr)
    final = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())

    def check(self) -> None:
        self.expect(self.inputs and self.inputs == self.types, "gives the types of its operands")
        self.expect(len({tensor.shape for tensor in self.inputs}) == 1, "needs one shape")
        state = [Tensor(tensor.dtype) for tensor in self.types]
        self.expect_region(0, [Tensor(I32), *state], state)

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        state = list(np.broadcast_arrays(*operands))
        shape = state[0].shape
        for count in range(self.times.data):
            state = on.block(self.block(), [np.array(count, I32), *state])
        return [np.broadcast_to(each, shape) for each in state]


def mode_of(function: FuncOp) -> Mode:
    options = options_of(function)
    if options.explicit:
        return Mode()
    if options.working_float:
        return Mode(options.promotion, dtypes.named(options.working_float))
    arrays = (tensor.dtype for tensor in argument_types(function) if not tensor.weak)
    return Mode(options.promotion, promotion.working_float(arrays))


class ElementwiseOp(ArrayOp, Pointwise):
    """Operands are converted and broadcast as in NumPy, until `promote-types` makes it explicit."""

    result = result_def(TensorType)

    TAKES_WEAK: ClassVar[bool] = True
    ROW: ClassVar[Elementwise]

    @property
    def row(self) -> Elementwise:
        return self.ROW

    def check(self) -> None:
        function, inputs = enclosing_function(self), self.inputs
        loop = self.row.resolve(inputs, mode_of(function))
        result = Tensor(loop.output, promotion.broadcast_shapes([i.shape for i in inputs]))
        if options_of(function).explicit:
            for given, dtype in zip(inputs, loop.inputs):
                wanted = Tensor(dtype, result.shape)
                same = given == wanted and len(set(loop.inputs[-2:])) == 1
                self.expect(
                    same or (given == wanted and self.row.name == "ldexp"),
                    f"converts {given} implicitly; after promote-types that takes "
                    "an array.cast or an array.broadcast",
                )
        self.expect(self.type == result, f"gives {result} here, not {self.type}")

    @property
    def is_explicit(self) -> bool:
        """Whether it neither converts nor broadcasts an operand."""
        loop = self.row.resolve(self.inputs, Mode())
        exact = [Tensor(dtype, self.type.shape) for dtype in (*loop.inputs, loop.output)]
        return self.inputs + self.types == exact

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return [self.row.evaluate(list(operands), self.type.dtype)]

    def simpler(self) -> Simpler:
        if not self.is_explicit:
            return None
        return folding.fold_elementwise(self.row.name, self.operands, self.type.dtype)


def _op_for(row: Elementwise) -> type[ElementwiseOp]:
    members = {
        "__doc__": row.summary,
        "__module__": __name__,
        "__annotations__": {"ROW": ClassVar[Elementwise]},
        "name": f"array.{row.name}",
        "ROW": row,
        **{name: operand_def(TensorType) for name in row.operands},
    }
    made = type(f"{row.name.title().replace('_', '')}Op", (ElementwiseOp,), members)
    return irdl_op_definition(made)


OP_CLASSES: dict[str, type[ElementwiseOp]] = {name: _op_for(row) for name, row in OPS.items()}
