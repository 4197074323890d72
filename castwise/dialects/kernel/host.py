"""What the host does between launches. Every value is in a buffer, so these ops give none.

They stay as they are at the `ocl` level. An operand that is tested has one element, which the host
reads back.
"""

from __future__ import annotations

from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
)
from xdsl.traits import MemoryAllocEffect, MemoryWriteEffect, RecursiveMemoryEffect

from castwise.ir.attributes import (
    BoundsAttr,
    ConditionsAttr,
    FlagAttr,
    IndexAttr,
    IntegerAttr,
    TensorType,
    TextAttr,
)
from castwise.ir.dtypes import BOOL, I32, I64
from castwise.ir.interfaces import Control
from castwise.ir.traits import reads, writes
from castwise.ir.types import Tensor, type_of


class HostOp(Control):
    def expect_one(self, *dtypes: object) -> None:
        fits = all(not tensor.shape and tensor.dtype in dtypes for tensor in self.inputs)
        self.expect(fits, f"reads a buffer of one {' or '.join(map(str, dtypes))}")


@irdl_op_definition
class StepsOp(HostOp):
    """Runs its region for each value of the counter in order, for as long as `flag` is true.

    A buffer that is allocated in the region has no content at the start of a step.
    """

    name = "kernel.steps"
    flag = opt_operand_def(TensorType)
    over = prop_def(BoundsAttr)
    independent = opt_prop_def(FlagAttr, FlagAttr(False))
    """No step reads or writes what another one writes, so they may run at once."""
    covers = opt_prop_def(IntegerAttr, IntegerAttr(1))
    """The most steps of the user's loop that one of these stands for."""
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect(), reads("flag"))
    LEAD: ClassVar[str] = "over"

    def check(self) -> None:
        counters = len(self.over.data)
        self.expect(counters == 1 or (self.flag and not counters), "needs one counter, or a flag")
        self.expect_one(BOOL)
        self.expect_region(0, [])


@irdl_op_definition
class ChooseOp(HostOp):
    """Runs its first region if all of `when` hold and `flag` is true, and otherwise its second."""

    name = "kernel.choose"
    flag = opt_operand_def(TensorType)
    when = opt_prop_def(ConditionsAttr, ConditionsAttr(()))
    then = region_def("single_block")
    otherwise = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect(), reads("flag"))

    def check(self) -> None:
        self.expect_one(BOOL)
        for region in (0, 1):
            self.expect_region(region, [])


@irdl_op_definition
class BindOp(HostOp):
    """Names the integer in `source` for the ops after it, clamped to the range in `over`.

    With `sizing`, the shapes of buffers may have the name, and so it must stay on the host.
    """

    name = "kernel.bind"
    source = operand_def(TensorType)
    over = prop_def(BoundsAttr)
    sizing = opt_prop_def(FlagAttr, FlagAttr(False))

    traits = traits_def(reads("source"), MemoryAllocEffect())
    LEAD: ClassVar[str] = "over"

    def check(self) -> None:
        self.expect(len(self.over.data) == 1, "defines one name")
        self.expect_one(I32, I64)


@irdl_op_definition
class CheckOp(HostOp):
    """Ends the call with an error if all of `when` hold and `flag` is not 0.

    `raises` has an error on each line, and `flag` counts them from 1.
    """

    name = "kernel.check"
    flag = opt_operand_def(TensorType)
    when = opt_prop_def(ConditionsAttr, ConditionsAttr(()))
    raises = prop_def(TextAttr)

    traits = traits_def(reads("flag"), MemoryWriteEffect())

    def check(self) -> None:
        self.expect_one(BOOL, I32)


@irdl_op_definition
class MoveOp(HostOp):
    """Gives `target` the content of `source`, which has none afterwards. The host swaps the two."""

    name = "kernel.move"
    source = operand_def(TensorType)
    target = operand_def(TensorType)

    traits = traits_def(reads("source"), writes("target"))

    def check(self) -> None:
        self.expect(type_of(self.source) == type_of(self.target), "needs buffers of one type")


@irdl_op_definition
class RoundsOp(HostOp):
    """Repeats a launch that stops when it has used up its fuel, until none of its work is left.

    `over` names the round, which counts from 0, and the fuel, which the host chooses below its
    limit so that a round is short. The host clears `unfinished` before a round, and the launch sets
    it. If `work` is not negative, that much fuel is sure to be enough.
    """

    name = "kernel.rounds"
    unfinished = operand_def(TensorType)
    over = prop_def(BoundsAttr)
    work = opt_prop_def(IndexAttr, IndexAttr(-1))
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect(), reads("unfinished"), writes("unfinished"))
    LEAD: ClassVar[str] = "over"

    def check(self) -> None:
        self.expect(len(self.over.data) == 2, "names the round and the fuel")
        self.expect(type_of(self.unfinished) == Tensor(I32), "takes a buffer of one i32")
        self.expect_region(0, [])
