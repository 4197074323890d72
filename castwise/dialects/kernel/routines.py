"""A sort, a scatter or another such op between `fuse` and `expand-routines`."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, region_def, traits_def, var_operand_def
from xdsl.traits import IsolatedFromAbove

from castwise.dialects.kernel.nests import AllocOp, is_buffer
from castwise.ir.attributes import IndicesAttr, TensorType
from castwise.ir.interfaces import Routine
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.traits import RemovedBy, reads, writes


@irdl_op_definition
class RoutineOp(Op):
    """Runs the one `array` op in its region on buffers: one for each operand, then for each result.

    `at` gives the place of the element d0, d1, ... in each buffer. A result that overwrites an
    operand has that one's buffer.
    """

    name = "kernel.routine"
    buffers = var_operand_def(TensorType)
    at = prop_def(IndicesAttr)
    body = region_def("single_block")

    traits = traits_def(
        reads("sources"), writes("targets"), IsolatedFromAbove(), RemovedBy("expand-routines")
    )

    @property
    def routine(self) -> Routine:
        op = self.block().first_op
        assert isinstance(op, Routine)
        return op

    @property
    def sources(self) -> Sequence[SSAValue]:
        return self.buffers[: len(self.block().args)]

    @property
    def targets(self) -> Sequence[SSAValue]:
        return self.buffers[len(self.block().args) :]

    @property
    def named_axes(self) -> int:
        return max(len(tensor.shape) for tensor in self.routine.inputs + self.routine.types)

    def check(self) -> None:
        ops = list(ops_of(self.block()))
        self.expect(len(ops) == 1 and isinstance(ops[0], Routine), "holds one op with a routine")
        op = self.routine
        direct = (*op.operands, *op.results) == (*self.block().args, *yielded(self.block()))
        self.expect(direct, "hands its op the region's arguments, and yields the results")
        held = [tensor.dtype for tensor in op.inputs + op.types]
        fits = [tensor.dtype for tensor in self.inputs] == held and len(self.at.data) == len(held)
        self.expect(fits and all(map(is_buffer, self.buffers)), "needs a buffer and place for each")
        self.expect(all(isinstance(b.owner, AllocOp) for b in self.targets), "writes an argument")
        in_place = len(op.overwritten)
        same = list(self.targets[:in_place]) == list(self.sources[:in_place])
        self.expect(same, "needs one buffer for an operand and the result that overwrites it")
