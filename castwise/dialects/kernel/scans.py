"""A scan inside a kernel, and the ops that `schedule` shares one out with."""

from __future__ import annotations

from typing import ClassVar

from xdsl.ir import BlockArgument
from xdsl.irdl import (
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsolatedFromAbove, NoMemoryEffect, RecursiveMemoryEffect

from castwise.dialects.kernel.nests import VECTOR_WIDTHS, ForOp
from castwise.ir.attributes import BoundsAttr, IntegerAttr, TensorType
from castwise.ir.op import Op, yielded
from castwise.ir.types import Tensor


@irdl_op_definition
class ScanOp(Op):
    """Joins `items` to what the `kernel.for` around it carries, and gives the next such values.

    The join is associative and commutative, and the loop starts from its identities. So `schedule`
    may find these prefixes in any order.
    """

    name = "kernel.scan"
    carried = var_operand_def(TensorType)
    items = var_operand_def(TensorType)
    prefixes = var_result_def(TensorType)
    join = region_def("single_block")
    irdl_options = (SameVariadicOperandSize(),)
    traits = traits_def(NoMemoryEffect(), IsolatedFromAbove())

    def is_closed(self, region: int) -> bool:
        return True

    def check(self) -> None:
        state, loop = self.types, self.parent_op()
        self.expect(self.inputs == state * 2 and not any(t.shape for t in state), "joins scalars")
        self.expect_region(0, state * 2, state)
        self.expect(isinstance(loop, ForOp), "must stand in a kernel.for")
        assert isinstance(loop, ForOp)
        for before, after in zip(self.carried, self.prefixes):
            own = isinstance(before, BlockArgument) and before.block is loop.block()
            self.expect(own and before.has_one_use(), "must be the one user of what it carries")
            assert isinstance(before, BlockArgument)
            self.expect(yielded(loop.block())[before.index] is after, "must give what is carried")


@irdl_op_definition
class LanesOp(Op):
    """Runs its body on each lane of its vectors, in any order, and makes vectors of the results."""

    name = "kernel.lanes"
    vectors = var_operand_def(TensorType)
    over = prop_def(BoundsAttr)
    made = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    LEAD: ClassVar[str] = "over"

    def check(self) -> None:
        shape = tuple(extent for _, extent in self.over.data)
        self.expect(len(shape) == 1 and shape[0] in VECTOR_WIDTHS, "needs the width of a vector")
        whole = all(tensor.shape == shape for tensor in self.inputs + self.types)
        self.expect(whole, f"takes and gives vectors of {shape[0]}")
        takes, gives = ([Tensor(t.dtype) for t in each] for each in (self.inputs, self.types))
        self.expect_region(0, takes, gives)


@irdl_op_definition
class ExchangeOp(Op):
    """The scalar of the work-item whose number is this one's xor `mask`.

    The two share a warp or a sub-group, all of which must reach it.
    """

    name = "kernel.exchange"
    source = operand_def(TensorType)
    mask = prop_def(IntegerAttr)
    result = result_def(TensorType)
    traits = traits_def(NoMemoryEffect())

    def check(self) -> None:
        self.expect(self.inputs == self.types and not self.type.shape, "moves a scalar")
        self.expect(self.mask.data > 0, "needs a positive mask")
