"""A loop in which all the points of a launch take each step together, and read their neighbours."""

from __future__ import annotations

from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure, RecursiveMemoryEffect

from castwise.dialects.kernel.nests import AllocOp, LaunchOp, LoadOp
from castwise.ir import extents
from castwise.ir.attributes import BoundsAttr, IndicesAttr, TensorType
from castwise.ir.extents import Index, Shape
from castwise.ir.op import Op, ops_of
from castwise.ir.sizes import Condition
from castwise.ir.traits import is_pure, reads, writes
from castwise.ir.types import Tensor, type_of


@irdl_op_definition
class StencilOp(Op):
    """Takes the steps of `over` on its fields, in place. It is all that its launch holds.

    Its region takes one element of each field at a point, and yields their next values. A field has
    an axis for each variable of the launch, and starts at the point `margins // 2`, where `margins`
    is how much shorter it is. A field without axes is the same at every point.
    """

    name = "kernel.stencil"
    fields = var_operand_def(TensorType)
    over = prop_def(BoundsAttr)
    margins = prop_def(IndicesAttr)
    """For each axis of each field."""
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect(), reads("fields"), writes("fields"))
    LEAD: ClassVar[str] = "over"

    @property
    def grid(self) -> Shape:
        launch = self.parent_op()
        assert isinstance(launch, LaunchOp)
        return tuple(extent for _, extent in launch.over.data)

    def margins_of(self, field: int) -> Shape:
        first = sum(len(tensor.shape) for tensor in self.inputs[:field])
        return self.margins.data[first : first + len(self.inputs[field].shape)]

    def element(self, field: int, point: Shape) -> tuple[Index, list[Condition]]:
        """Where a field holds the value at `point` of the launch, and what must hold if it does."""
        at: Index = 0
        inside = []
        for index, extent, margin in zip(point, self.inputs[field].shape, self.margins_of(field)):
            own = index - margin // 2
            at = at * extent + own
            inside += [Condition(own, ">=", 0)] * (margin // 2 != 0)
            inside += [Condition(own, "<", extent)] * (margin != 0)
        return at, inside

    def check(self) -> None:
        launch = self.parent_op()
        alone = isinstance(launch, LaunchOp) and list(ops_of(launch.block())) == [self]
        self.expect(alone and self.grid, "must be the only op of a launch with variables")
        self.expect(len(self.over.data) == 1, "has one counter")
        fixed = extents.names(*self.grid, self.over.data[0][1])
        assert isinstance(launch, LaunchOp)
        self.expect(fixed.isdisjoint(dict(launch.over.data)), "takes the same steps at every point")
        made = all(isinstance(field.owner, AllocOp) for field in self.fields)
        distinct = len(set(self.fields)) == len(self.fields) > 0
        self.expect(made and distinct, "works on different results of kernel.alloc")
        ranks, margins = [len(tensor.shape) for tensor in self.inputs], self.margins.data
        self.expect(set(ranks) <= {0, len(self.grid)}, "needs fields with the axes of its launch")
        counted = all(isinstance(margin, int) and margin >= 0 for margin in margins)
        self.expect(counted and len(margins) == sum(ranks), "needs a count for each axis as margin")
        elements = [Tensor(tensor.dtype) for tensor in self.inputs]
        self.expect_region(0, elements, elements)
        for op in ops_of(self.block()):
            constant = isinstance(op, LoadOp) and op.buffer not in self.fields
            scalar = not op.regions and not any(tensor.shape for tensor in op.types)
            fits = scalar and (constant or is_pure(type(op)))
            op.expect(
                fits, "cannot be in a stencil, which computes scalars and reads other buffers"
            )


def stencil_in(op: Op) -> StencilOp | None:
    first = op.block().first_op if isinstance(op, LaunchOp) else None
    return first if isinstance(first, StencilOp) else None


@irdl_op_definition
class NeighbourOp(Op):
    """Its operand as the point has it that lies `by` further on. Each axis wraps round."""

    name = "kernel.neighbour"
    source = operand_def(TensorType)
    by = prop_def(IndicesAttr)
    result = result_def(TensorType)

    traits = traits_def(Pure())

    @property
    def offsets(self) -> tuple[int, ...]:
        return tuple(offset for offset in self.by.data if isinstance(offset, int))

    def check(self) -> None:
        stencil = self.parent_op()
        self.expect(isinstance(stencil, StencilOp), "must be in a kernel.stencil")
        assert isinstance(stencil, StencilOp)
        whole = len(self.offsets) == len(self.by.data) == len(stencil.grid)
        self.expect(whole, "needs an integer for each variable of its launch")
        self.expect(type_of(self.source) == self.type, "gives its operand's type")
