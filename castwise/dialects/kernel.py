"""The `kernel` dialect: fused loop nests over flat buffers.

Bodies hold the `array` dialect's elementwise ops, on scalars and, after `vectorize`, on vectors.
"""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Dialect, SSAValue

from castwise.ir.attributes import (
    BoundsAttr,
    ConditionsAttr,
    FlagAttr,
    IndexAttr,
    IntegerAttr,
    IntegersAttr,
    TextAttr,
)
from castwise.ir.dtypes import BOOL, I32, I64
from castwise.ir.op import PURE, Field, Op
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


class AllocOp(Op):
    """A buffer on the device, in C order, with no content yet."""

    name = "kernel.alloc"
    operand_count = 0


class LaunchOp(Op):
    """Runs its body once for each point of `over`, in any order.

    After `schedule`, a point is a work-item, the last variable moves fastest, `group` consecutive
    points form a work-group, and `strategy` names the plan. `wide` asks for 64-bit indices.
    """

    name = "kernel.launch"
    operand_count = 0
    result_count = 0
    region_counts = (1,)
    over = Field(BoundsAttr, lead=True)
    group = Field(IntegerAttr, 0)
    strategy = Field(TextAttr, "")
    wide = Field(FlagAttr, False)
    why = Field(TextAttr, "")
    """Why a later kernel reads this one's result from memory, and does not compute it."""

    def check(self) -> None:
        self.expect_region(0, [])


class LoopOp(Op):
    """Runs its body for each point of `over`, in any order.

    With results it reduces: its operands are the identities, and its second region joins two
    states. `lanes` marks a loop that `vectorize` is to turn into vector ops.
    """

    name = "kernel.loop"
    result_count = None
    region_counts = (1, 2)
    over = Field(BoundsAttr, lead=True)
    lanes = Field(FlagAttr, False)

    def is_closed(self, region: int) -> bool:
        return region == 1

    def check(self) -> None:
        state = self.types
        self.expect(self.inputs == state, "needs one identity for each result")
        self.expect(len(self.regions) == 1 + bool(state), "needs a second region only to reduce")
        self.expect_region(0, [], state)
        if state:
            self.expect_region(1, state + state, state)
        vector = len(self.over) == 1 and self.over[0][1] in VECTOR_WIDTHS
        self.expect(vector or not self.lanes, f"needs one extent of {VECTOR_WIDTHS} for `lanes`")


class ForOp(Op):
    """Runs its body for each value of one variable, in order, and carries values along."""

    name = "kernel.for"
    result_count = None
    region_counts = (1,)
    over = Field(BoundsAttr, lead=True)

    def check(self) -> None:
        self.expect(len(self.over) == 1, "has one variable")
        self.expect(self.inputs == self.types, "needs one initial value for each result")
        self.expect_region(0, self.types, self.types)


class IfOp(Op):
    """Runs its first region if all the conditions hold, and otherwise its second."""

    name = "kernel.if"
    operand_count = 0
    result_count = 0
    region_counts = (1, 2)
    conditions = Field(ConditionsAttr, lead=True)

    def check(self) -> None:
        for region in range(len(self.regions)):
            self.expect_region(region, [])


class TestOp(Op):
    """Whether all the conditions hold."""

    name = "kernel.test"
    traits = PURE
    operand_count = 0
    conditions = Field(ConditionsAttr, lead=True)

    def check(self) -> None:
        self.expect(self.type == Tensor(BOOL), "gives bool")


class LoadOp(Op):
    """The element at `at`, plus a second operand if there is one; or a vector from there on.

    A `guarded` load may fall outside the buffer, and gives 0 there. An `aligned` one starts at a
    multiple of its own width.
    """

    name = "kernel.load"
    traits = PURE
    at = Field(IndexAttr)
    guarded = Field(FlagAttr, False)
    aligned = Field(FlagAttr, False)

    def check(self) -> None:
        self.expect(self.operands and is_buffer(self.operands[0]), "reads from a buffer")
        self.expect(self.inputs[0].dtype == self.type.dtype, "gives its buffer's dtype")
        offsets: tuple[list[Tensor], ...] = ([], [Tensor(I32)], [Tensor(I64)])
        self.expect(self.inputs[1:] in offsets, "takes at most one scalar i32 or i64 offset")


class StoreOp(Op):
    """Writes a scalar or a vector at `at` in an allocated buffer, if the conditions hold."""

    name = "kernel.store"
    operand_count = 2
    result_count = 0
    at = Field(IndexAttr)
    when = Field(ConditionsAttr, ())
    aligned = Field(FlagAttr, False)

    def check(self) -> None:
        value, buffer = self.operands
        self.expect(isinstance(buffer.owner, AllocOp), "writes to the result of a kernel.alloc")
        self.expect(type_of(value).dtype == type_of(buffer).dtype, "needs its buffer's dtype")


class ShuffleOp(Op):
    """Picks lanes from its operands, which are counted through from the first to the last."""

    name = "kernel.shuffle"
    traits = PURE
    pick = Field(IntegersAttr)

    def check(self) -> None:
        available = sum(map(lanes_of, self.inputs))
        self.expect({t.dtype for t in self.inputs} == {self.type.dtype}, "needs one dtype")
        self.expect(len(self.pick) == lanes_of(self.type), "needs one pick for each lane")
        self.expect(max(self.pick) < available, f"has only {available} lanes to pick from")


class CombineOp(Op):
    """Joins the scalars of each `across` consecutive work-items, and gives each the result."""

    name = "kernel.combine"
    traits = PURE
    result_count = None
    region_counts = (1,)
    across = Field(IntegerAttr)

    def is_closed(self, region: int) -> bool:
        return True

    def check(self) -> None:
        state = self.types
        self.expect(self.inputs == state and not any(t.shape for t in state), "joins scalars")
        self.expect_region(0, state + state, state)
        launch = self.parent_op()
        self.expect(isinstance(launch, LaunchOp), "must be reached by every work-item of a launch")
        assert isinstance(launch, LaunchOp)
        fits = self.across.bit_count() == 1 and launch.group and launch.group % self.across == 0
        self.expect(fits, "needs a power of two that divides the work-group")


Kernel = Dialect(
    "kernel",
    [AllocOp, LaunchOp, LoopOp, ForOp, IfOp, TestOp, LoadOp, StoreOp, ShuffleOp, CombineOp],
    [],
)
