"""Fused loop nests over flat buffers.

Bodies hold the `array` dialect's elementwise ops, on scalars and, after `vectorize`, on vectors.
"""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_region_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import (
    IsolatedFromAbove,
    NoMemoryEffect,
    Pure,
    RecursiveMemoryEffect,
)

from castwise.dialects.array import ATOMICS
from castwise.ir import extents
from castwise.ir.attributes import (
    BoundsAttr,
    ConditionsAttr,
    FlagAttr,
    IndexAttr,
    IndicesAttr,
    IntegerAttr,
    IntegersAttr,
    TensorType,
    TextAttr,
)
from castwise.ir.dtypes import BOOL, I32, I64
from castwise.ir.op import Op
from castwise.ir.schedules import Schedule, ScheduleAttr
from castwise.ir.traits import allocates, reads, writes
from castwise.ir.types import Tensor, type_of

VECTOR_WIDTHS = (2, 4, 8, 16)


def lanes_of(tensor: Tensor) -> int:
    """The width of a vector, or 1 for a scalar."""
    width = tensor.shape[0] if tensor.shape else 1
    assert isinstance(width, int)
    return width


def is_register(tensor: Tensor) -> bool:
    vector = len(tensor.shape) == 1 and tensor.shape[0] in VECTOR_WIDTHS
    return not tensor.weak and (vector or not tensor.shape)


def is_buffer(value: SSAValue) -> bool:
    owner = value.owner
    is_argument = isinstance(owner, Block) and isinstance(owner.parent_op(), FuncOp)
    return is_argument or isinstance(owner, AllocOp)


def is_memory(value: SSAValue) -> bool:
    return is_buffer(value) or isinstance(value.owner, PrivateOp | LocalOp)


@irdl_op_definition
class PrivateOp(Op):
    """A few elements that one point of a launch has to itself, with no content yet."""

    name = "kernel.private"
    buffer = result_def(TensorType)

    traits = traits_def(allocates("buffer"))

    def check(self) -> None:
        shape = self.type.shape
        self.expect(all(isinstance(n, int) and 0 < n <= 4096 for n in shape), "needs a small shape")


@irdl_op_definition
class LocalOp(Op):
    """An array that the work-items of a group share, with no content yet.

    A `kernel.barrier` must stand between a store and another work-item's access to that element.
    Given another such array, it is the same bytes in a different dtype.
    """

    name = "kernel.local"
    base = opt_operand_def(TensorType)
    buffer = result_def(TensorType)

    traits = traits_def(allocates("buffer"))

    def check(self) -> None:
        self.expect(
            all(isinstance(n, int) and n > 0 for n in self.type.shape), "needs a fixed shape"
        )
        if self.base is not None:
            sizes = {extents.product(t.shape) * t.dtype.itemsize for t in (self.type, *self.inputs)}
            same = isinstance(self.base.owner, LocalOp) and len(sizes) == 1
            self.expect(same, "needs a kernel.local of as many bytes")
        launch = self.parent_op()
        scheduled = isinstance(launch, LaunchOp) and launch.group.data
        self.expect(scheduled, "must stand directly in a launch that has a work-group size")


@irdl_op_definition
class AllocOp(Op):
    """A buffer on the device, in C order, with no content yet."""

    name = "kernel.alloc"
    buffer = result_def(TensorType)
    traits = traits_def(allocates("buffer"))


@irdl_op_definition
class LaunchOp(Op):
    """Runs its body for all points of `over` at once. Within a point, a load sees earlier stores.

    After `schedule`, a point is a work-item, the last variable moves fastest, `group` consecutive
    points form a work-group, and `strategy` names the plan. `wide` asks for 64-bit indices.

    With a `team`, its body is a whole program, which `schedule` keeps in order. That many
    work-items run each point together, and share out its outermost `kernel.loop`s.
    """

    name = "kernel.launch"
    over = prop_def(BoundsAttr)
    group = opt_prop_def(IntegerAttr, IntegerAttr(0))
    strategy = opt_prop_def(TextAttr, TextAttr(""))
    team = opt_prop_def(IntegerAttr, IntegerAttr(0))
    wide = opt_prop_def(FlagAttr, FlagAttr(False))
    why = opt_prop_def(TextAttr, TextAttr(""))
    """Why a later kernel reads this one's result from memory, and does not compute it."""
    unordered = opt_prop_def(FlagAttr, FlagAttr(False))
    """No element is written twice, or read once it is written, so accesses may change places."""
    schedule = opt_prop_def(ScheduleAttr, ScheduleAttr(Schedule()))
    """Before the pass `schedule`, the one that is asked for. After it, the one that was applied."""
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    LEAD: ClassVar[str] = "over"

    def check(self) -> None:
        self.expect_region(0, [])


@irdl_op_definition
class LoopOp(Op):
    """Runs its body for each point of `over`, in any order.

    With results it reduces: its operands are the identities, and its second region joins two
    states. `lanes` marks a loop whose points may run at once, as the lanes of vector ops.
    One that `contracts` is a matrix product: `fma` may join the products that its body yields.
    """

    name = "kernel.loop"
    identities = var_operand_def(TensorType)
    over = prop_def(BoundsAttr)
    lanes = opt_prop_def(FlagAttr, FlagAttr(False))
    contracts = opt_prop_def(FlagAttr, FlagAttr(False))
    totals = var_result_def(TensorType)
    body = region_def("single_block")
    join = opt_region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    LEAD: ClassVar[str] = "over"

    @property
    def joining(self) -> Block:
        """For a loop with results."""
        assert self.join is not None
        return self.join.block

    def captured_by_join(self) -> list[SSAValue]:
        """The values from outside that the second region uses. Only constants may be among them."""
        ops = [op for region in self.regions[1:] for block in region.blocks for op in block.ops]
        own = {value for op in ops for value in op.results}
        own.update(a for region in self.regions[1:] for block in region.blocks for a in block.args)
        return [value for op in ops for value in op.operands if value not in own]

    def is_closed(self, region: int) -> bool:
        return region == 1

    def check(self) -> None:
        state = self.types
        self.expect(self.inputs == state, "needs one identity for each result")
        self.expect(len(self.regions) == 1 + bool(state), "needs a second region only to reduce")
        self.expect_region(0, [], state)
        if state:
            self.expect_region(1, state + state, state)
        over = self.over.data
        vector = len(over) == 1 and over[0][1] in VECTOR_WIDTHS
        self.expect(
            vector or not self.lanes.data, f"needs one extent of {VECTOR_WIDTHS} for `lanes`"
        )


@irdl_op_definition
class ForOp(Op):
    """Runs its body for each value of one variable, in order, and carries values along.

    `unroll` asks the driver for that many copies of the body.
    """

    name = "kernel.for"
    initial = var_operand_def(TensorType)
    over = prop_def(BoundsAttr)
    unroll = opt_prop_def(IntegerAttr, IntegerAttr(0))
    final = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    LEAD: ClassVar[str] = "over"

    def check(self) -> None:
        self.expect(len(self.over.data) == 1, "has one variable")
        self.expect(self.inputs == self.types, "needs one initial value for each result")
        self.expect_region(0, self.types, self.types)


@irdl_op_definition
class IfOp(Op):
    """Runs its first region if the conditions hold and `flag` is true, and else its second."""

    name = "kernel.if"
    flag = opt_operand_def(TensorType)
    conditions = prop_def(ConditionsAttr)
    then = region_def("single_block")
    otherwise = opt_region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    LEAD: ClassVar[str] = "conditions"

    def check(self) -> None:
        self.expect(self.inputs in ([], [Tensor(BOOL)]), "takes at most a bool")
        for region in range(len(self.regions)):
            self.expect_region(region, [])


@irdl_op_definition
class TestOp(Op):
    """Whether all the conditions hold."""

    name = "kernel.test"
    conditions = prop_def(ConditionsAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    LEAD: ClassVar[str] = "conditions"

    def check(self) -> None:
        self.expect(self.type == Tensor(BOOL), "gives bool")


@irdl_op_definition
class LoadOp(Op):
    """The element at `at`, plus `offset` if there is one; or a vector from there on.

    A `guarded` load may fall outside the buffer, and gives 0 there. An `aligned` one starts at a
    multiple of its own width.
    """

    name = "kernel.load"
    buffer = operand_def(TensorType)
    offset = opt_operand_def(TensorType)
    at = prop_def(IndexAttr)
    guarded = opt_prop_def(FlagAttr, FlagAttr(False))
    aligned = opt_prop_def(FlagAttr, FlagAttr(False))
    position = opt_prop_def(IndicesAttr, IndicesAttr(()))
    """`at`, axis by axis. `fuse` gives it inside a loop, for the dependence analysis."""
    result = result_def(TensorType)
    traits = traits_def(reads("buffer"))

    def check(self) -> None:
        self.expect(is_memory(self.buffer), "reads from a buffer")
        self.expect(type_of(self.buffer).dtype == self.type.dtype, "gives its buffer's dtype")
        whole = self.offset is None or type_of(self.offset) in (Tensor(I32), Tensor(I64))
        self.expect(whole, "takes at most one scalar i32 or i64 offset")


@irdl_op_definition
class StoreOp(Op):
    """Writes a scalar or a vector at `at` in an allocated buffer, if the conditions hold.

    With `once`, it writes an i32 only where there is 0. Of several points that try, one succeeds.
    With `atomic`, it joins an integer to the element by that op, which many points may do at once.
    """

    name = "kernel.store"
    value = operand_def(TensorType)
    buffer = operand_def(TensorType)
    at = prop_def(IndexAttr)
    when = opt_prop_def(ConditionsAttr, ConditionsAttr(()))
    aligned = opt_prop_def(FlagAttr, FlagAttr(False))
    position = opt_prop_def(IndicesAttr, IndicesAttr(()))
    once = opt_prop_def(FlagAttr, FlagAttr(False))
    atomic = opt_prop_def(TextAttr, TextAttr(""))

    traits = traits_def(writes("buffer"))

    def check(self) -> None:
        value, buffer = self.value, self.buffer
        made = isinstance(buffer.owner, AllocOp | PrivateOp | LocalOp)
        self.expect(made, "writes to the result of a kernel.alloc")
        self.expect(type_of(value).dtype == type_of(buffer).dtype, "needs its buffer's dtype")
        word = type_of(value) == Tensor(I32) and not isinstance(buffer.owner, PrivateOp)
        self.expect(word or not self.once.data, "needs one i32 in shared memory for `once`")
        if kind := self.atomic.data:
            fits = type_of(value) in map(Tensor, ATOMICS.get(kind, ()))
            self.expect(fits, f"has no atomic '{kind}' of {type_of(value)}")


@irdl_op_definition
class ShuffleOp(Op):
    """Picks lanes from its operands, which are counted through from the first to the last."""

    name = "kernel.shuffle"
    parts = var_operand_def(TensorType)
    pick = prop_def(IntegersAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    def check(self) -> None:
        available = sum(map(lanes_of, self.inputs))
        self.expect({t.dtype for t in self.inputs} == {self.type.dtype}, "needs one dtype")
        self.expect(len(self.pick.data) == lanes_of(self.type), "needs one pick for each lane")
        self.expect(max(self.pick.data) < available, f"has only {available} lanes to pick from")


@irdl_op_definition
class CombineOp(Op):
    """Joins the scalars of each `across` work-items, and gives each the result.

    They are consecutive, or so many `apart`.
    """

    name = "kernel.combine"
    state = var_operand_def(TensorType)
    across = prop_def(IntegerAttr)
    apart = opt_prop_def(IntegerAttr, IntegerAttr(1))
    totals = var_result_def(TensorType)
    join = region_def("single_block")
    traits = traits_def(NoMemoryEffect(), IsolatedFromAbove())

    def is_closed(self, region: int) -> bool:
        return True

    def check(self) -> None:
        state = self.types
        self.expect(self.inputs == state and not any(t.shape for t in state), "joins scalars")
        self.expect_region(0, state + state, state)
        launch = outer = self.parent_op()
        if isinstance(launch, LoopOp) and launch.lanes.data:
            launch = launch.parent_op()
        while isinstance(launch, ForOp) and isinstance(launch.over.data[0][1], int):
            launch = launch.parent_op()
        while isinstance(outer, Op) and not isinstance(outer, LaunchOp):
            outer = outer.parent_op()
        if isinstance(outer, LaunchOp) and outer.team.data:  # a team takes each branch together
            launch = outer
        self.expect(isinstance(launch, LaunchOp), "must be reached by every work-item of a launch")
        assert isinstance(launch, LaunchOp)
        across, group = self.across.data, launch.group.data
        fits = across.bit_count() == 1 and group and group % across == 0
        self.expect(fits, "needs a power of two that divides the work-group")
        self.expect(self.apart.data in (1, group // across), "must span the group, to be `apart`")
