"""The op that asks for a batch of calls, which `batch` then writes out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.irdl import irdl_op_definition, prop_def, region_def, traits_def, var_result_def
from xdsl.traits import RecursiveMemoryEffect

from castwise.dialects.array.control import ControlOp
from castwise.ir.attributes import BoundsAttr, TensorType
from castwise.ir.interfaces import Evaluator
from castwise.ir.traits import RemovedBy


@irdl_op_definition
class VmapOp(ControlOp):
    """Runs its region for each item that `over` counts, and stacks what it yields along axis 0.

    The items are independent. If several of them fail a check, any of those errors is raised.
    """

    name = "array.vmap"
    over = prop_def(BoundsAttr)
    stacks = var_result_def(TensorType)
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect(), RemovedBy("batch"))
    LEAD: ClassVar[str] = "over"

    def check(self) -> None:
        self.expect(len(self.over.data) == 1, "needs one counter")
        count = self.over.data[0][1]
        stacked = all(tensor.shape[:1] == (count,) for tensor in self.types)
        self.expect(stacked, f"gives arrays whose first extent is {count}")
        self.expect_region(0, [], [t._replace(shape=t.shape[1:]) for t in self.types])

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        ((name, count),) = self.over.data
        stacks = [np.empty(on.shape(tensor.shape), tensor.dtype) for tensor in self.types]
        for item in range(*on.shape((count,))):
            on.names[name] = item
            for stack, value in zip(stacks, on.block(self.block(), ())):
                stack[item] = value
        return stacks
