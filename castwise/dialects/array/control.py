"""Loops and branches on whole tensors, and the two ops that tie their indices to data."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, ClassVar

from xdsl.ir import Operation
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import MemoryAllocEffect, MemoryWriteEffect, RecursiveMemoryEffect

from castwise.errors import failed_check
from castwise.ir import extents
from castwise.ir.attributes import BoundsAttr, ConditionsAttr, FlagAttr, TensorType, TextAttr
from castwise.ir.dtypes import BOOL, I32, I64
from castwise.ir.extents import Index
from castwise.ir.interfaces import Control, Evaluable, Evaluator
from castwise.ir.types import Tensor, type_of


def _at_step(tensor: Tensor, name: str, step: Index) -> Tensor:
    return tensor._replace(shape=tuple(extents.substitute(n, {name: step}) for n in tensor.shape))


class ControlOp(Control, Evaluable):
    def verify_(self) -> None:
        weak = any(tensor.weak for tensor in self.inputs + self.types)
        self.expect(not weak, "cannot take or give a weak value; cast it first")
        super().verify_()


@irdl_op_definition
class LoopOp(ControlOp):
    """Runs its region for each value of the counter in `over`, in order, and carries values along.

    With `guarded`, the first carried value is a bool, and the loop ends before a step at which that
    is false. Only such a loop may have no counter. In any other, a carried shape may follow the
    counter. A count below 1 gives no step.
    """

    name = "array.loop"
    initial = var_operand_def(TensorType)
    over = prop_def(BoundsAttr)
    guarded = opt_prop_def(FlagAttr, FlagAttr(False))
    final = var_result_def(TensorType)
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())
    LEAD: ClassVar[str] = "over"

    def carried_at(self, step: Index) -> list[Tensor]:
        """The types of the carried values before that step."""
        types = [type_of(argument) for argument in self.block().args]
        for name, _ in self.over.data:
            types = [_at_step(tensor, name, step) for tensor in types]
        return types

    def check(self) -> None:
        over, guarded = self.over.data, self.guarded.data
        self.expect(len(over) == 1 or (guarded and not over), "needs one counter, or `guarded`")
        counter, count = (extents.symbol(over[0][0]), over[0][1]) if over else (0, 0)
        carried = self.carried_at(counter)
        self.expect(self.inputs == self.carried_at(0), "needs an operand for each carried value")
        self.expect(self.types == self.carried_at(count), "gives the carried values at its count")
        self.expect_region(0, carried, self.carried_at(counter + 1))
        if guarded:
            self.expect(carried[:1] == [Tensor(BOOL)], "needs a bool to carry first")
            self.expect(carried == self.inputs, "cannot change a shape if it is guarded")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        state, over = list(operands), self.over.data
        for step in range(*on.shape((over[0][1],))) if over else itertools.count():
            if self.guarded.data and not state[0]:
                break
            on.names.update((name, step) for name, _ in over)
            state = on.block(self.block(), state)
        return state


def loops_around(op: Operation) -> list[LoopOp]:
    """From the innermost outwards."""
    if (parent := op.parent_op()) is None:
        return []
    return [parent, *loops_around(parent)] if isinstance(parent, LoopOp) else loops_around(parent)


class TestingOp(ControlOp):
    """Its test passes if all of `when` hold and its operand, if it has one, is true."""

    flag = opt_operand_def(TensorType)
    when = opt_prop_def(ConditionsAttr, ConditionsAttr(()))

    def check(self) -> None:
        self.expect(self.inputs in ([], [Tensor(BOOL)]), "tests one bool without axes")

    def passes(self, on: Evaluator, operands: Sequence[Any]) -> bool:
        return all(each.holds(on.names) for each in self.when.data) and all(operands)


@irdl_op_definition
class BranchOp(TestingOp):
    """Runs its first region if all of `when` hold and its operand is true, and else its second."""

    name = "array.branch"
    outputs = var_result_def(TensorType)
    then = region_def("single_block")
    otherwise = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())

    def check(self) -> None:
        super().check()
        for region in (0, 1):
            self.expect_region(region, [], self.types)

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return on.block(self.block(0 if self.passes(on, operands) else 1), ())


@irdl_op_definition
class CheckOp(TestingOp):
    """Ends the call with the error `raises` if all of `when` hold and its operand is true.

    The ops after it may rely on `when` not to hold. They must be safe whatever the operand is.
    """

    name = "array.check"
    raises = prop_def(TextAttr)

    traits = traits_def(MemoryWriteEffect())

    def check(self) -> None:
        super().check()
        kind, colon, _ = self.raises.data.partition(": ")
        one_line = "\n" not in self.raises.data
        self.expect(kind.isidentifier() and colon and one_line, 'raises "SomeError: text"')

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        if self.passes(on, operands):
            raise failed_check(self.raises.data)
        return ()


@irdl_op_definition
class BindOp(ControlOp):
    """Names an integer for the index expressions after it, clamped to the range in `over`.

    With `sizing`, an array whose shape has the name takes only the memory that its value calls for.
    The shape of a function's result may have the names that are bound outside any region.
    """

    name = "array.bind"
    source = operand_def(TensorType)
    over = prop_def(BoundsAttr)
    sizing = opt_prop_def(FlagAttr, FlagAttr(False))

    traits = traits_def(MemoryAllocEffect())  # it is used by name, which `dce` would not see
    LEAD: ClassVar[str] = "over"

    def check(self) -> None:
        self.expect(len(self.over.data) == 1, "defines one name")
        self.expect(self.inputs[0] in (Tensor(I32), Tensor(I64)), "takes a scalar i32 or i64")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        ((name, limit),) = self.over.data
        on.names[name] = max(0, min(int(operands[0]), on.shape((limit,))[0] - 1))
        return ()
