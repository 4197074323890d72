"""The ops whose place matters: definitions of names, memory, communication and control."""

from __future__ import annotations

from typing import ClassVar

from xdsl.ir import SSAValue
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
    MemoryReadEffect,
    MemoryWriteEffect,
    NoMemoryEffect,
    RecursiveMemoryEffect,
)

from castwise.dialects.ocl.base import DEFINES_NAMES, DeviceOp, is_pointer
from castwise.dialects.ocl.host import KernelOp
from castwise.ir import dtypes
from castwise.ir.attributes import (
    BindingsAttr,
    BoundsAttr,
    ConditionsAttr,
    FlagAttr,
    IndexAttr,
    IntegerAttr,
    TensorType,
    TextAttr,
)
from castwise.ir.dtypes import I32, I64, U32
from castwise.ir.traits import allocates, reads, writes
from castwise.ir.types import Tensor, type_of


@irdl_op_definition
class IdOp(DeviceOp):
    """Defines `gid` as the global id of the work-item, or `lid` as its local id."""

    name = "ocl.id"
    variable = prop_def(TextAttr)
    traits = traits_def(DEFINES_NAMES)

    LEAD: ClassVar[str] = "variable"

    def check(self) -> None:
        self.expect(self.variable.data in ("gid", "lid"), "defines gid or lid")


@irdl_op_definition
class LetOp(DeviceOp):
    """Defines index variables."""

    name = "ocl.let"
    bindings = prop_def(BindingsAttr)
    traits = traits_def(DEFINES_NAMES)

    LEAD: ClassVar[str] = "bindings"


@irdl_op_definition
class NameOp(DeviceOp):
    """Defines an index variable as the value of its operand."""

    name = "ocl.name"
    source = operand_def(TensorType)
    variable = prop_def(TextAttr)

    traits = traits_def(DEFINES_NAMES)
    LEAD: ClassVar[str] = "variable"

    def check(self) -> None:
        self.expect(self.inputs[0] in (Tensor(I32), Tensor(I64)), "takes a scalar i32 or i64")


@irdl_op_definition
class LoadOp(DeviceOp):
    """`p[at]`, `vloadN`, or if `aligned` one access through a vector pointer.

    It gives 0 without reading, unless the conditions hold. `offset` is added to `at`.
    """

    name = "ocl.load"
    pointer = operand_def(TensorType)
    offset = opt_operand_def(TensorType)
    at = prop_def(IndexAttr)
    when = opt_prop_def(ConditionsAttr, ConditionsAttr(()))
    aligned = opt_prop_def(FlagAttr, FlagAttr(False))
    result = result_def(TensorType)
    traits = traits_def(reads("pointer"))

    POINTERS: ClassVar[tuple[int, ...]] = (0,)

    def check(self) -> None:
        self.expect(
            self.aligned.data or type_of(self.pointer).dtype == self.type.dtype, "changes the dtype"
        )


@irdl_op_definition
class StoreOp(DeviceOp):
    """`p[at] = value`, `vstoreN`, or if `aligned` one access through a vector pointer.

    With `once`, it is an `atomic_cmpxchg` that replaces only 0.
    """

    name = "ocl.store"
    value = operand_def(TensorType)
    pointer = operand_def(TensorType)
    at = prop_def(IndexAttr)
    aligned = opt_prop_def(FlagAttr, FlagAttr(False))
    once = opt_prop_def(FlagAttr, FlagAttr(False))
    traits = traits_def(writes("pointer"))

    POINTERS: ClassVar[tuple[int, ...]] = (1,)

    def check(self) -> None:
        value, pointer = self.inputs
        self.expect(self.aligned.data or value.dtype == pointer.dtype, "changes the dtype")


@irdl_op_definition
class AtomicOp(DeviceOp):
    """Calls an atomic function such as `atomic_add` on `p[at]`, and gives what was there before.

    With a narrower value, `p` is taken as an array of those. `atom_add` is the one for 64 bits.
    """

    name = "ocl.atomic"
    callee = prop_def(TextAttr)
    value = operand_def(TensorType)
    pointer = operand_def(TensorType)
    at = prop_def(IndexAttr)
    before = result_def(TensorType)
    traits = traits_def(reads("pointer"), writes("pointer"))

    LEAD: ClassVar[str] = "callee"
    POINTERS: ClassVar[tuple[int, ...]] = (1,)

    def check(self) -> None:
        of_words = [f"atomic_{name}" for name in ("add", "max", "min", "and", "or", "xor")]
        callees = {Tensor(I32): of_words, Tensor(U32): of_words, Tensor(I64): ["atom_add"]}
        known = self.callee.data in callees.get(self.type, ())
        self.expect(known, f"has no {self.callee.data} of {self.type}")
        self.expect(type_of(self.value) == self.type, "gives the type of its value")


@irdl_op_definition
class LocalOp(DeviceOp):
    """An array of `count` elements in local memory."""

    name = "ocl.local"
    count = prop_def(IntegerAttr)
    pointer = result_def(TensorType)
    traits = traits_def(allocates("pointer"))

    LEAD: ClassVar[str] = "count"
    GIVES_POINTER: ClassVar[bool] = True

    def check(self) -> None:
        self.expect(is_pointer(self.type), "gives a pointer")
        self.expect(isinstance(self.parent_op(), KernelOp), "must be at a kernel's top level")


@irdl_op_definition
class OverlayOp(DeviceOp):
    """An `ocl.local`, as an array of another type."""

    name = "ocl.overlay"
    base = operand_def(TensorType)
    pointer = result_def(TensorType)
    traits = traits_def(NoMemoryEffect())

    POINTERS: ClassVar[tuple[int, ...]] = (0,)
    GIVES_POINTER: ClassVar[bool] = True

    def check(self) -> None:
        self.expect(is_pointer(self.type) and is_local(self.base), "gives a pointer into a local")


def is_local(pointer: SSAValue) -> bool:
    return isinstance(pointer.owner, LocalOp | OverlayOp)


@irdl_op_definition
class PrivateOp(DeviceOp):
    """An array of `count` elements for each work-item."""

    name = "ocl.private"
    count = prop_def(IntegerAttr)
    pointer = result_def(TensorType)

    traits = traits_def(allocates("pointer"))
    LEAD: ClassVar[str] = "count"
    GIVES_POINTER: ClassVar[bool] = True

    def check(self) -> None:
        self.expect(is_pointer(self.type) and self.count.data, "gives a pointer to some elements")


@irdl_op_definition
class BarrierOp(DeviceOp):
    """Waits for the work-group, and makes its writes to local memory visible.

    With `buffers`, it does so for global memory too. With `pins`, no load moves across it.
    """

    name = "ocl.barrier"
    buffers = opt_prop_def(FlagAttr, FlagAttr(False))
    pins = opt_prop_def(FlagAttr, FlagAttr(False))
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())


@irdl_op_definition
class ExchangeOp(DeviceOp):
    """The value of the work-item whose lane differs by the bits of `mask`.

    Every work-item must reach it. It moves within a sub-group if the kernel asks for them, and
    otherwise within NVIDIA's warp.
    """

    name = "ocl.exchange"
    source = operand_def(TensorType)
    mask = prop_def(IntegerAttr)
    result = result_def(TensorType)
    traits = traits_def(NoMemoryEffect())

    def check(self) -> None:
        self.expect(
            type_of(self.source) == self.type == Tensor(U32) and self.mask.data < 32, "moves a u32"
        )


@irdl_op_definition
class ForOp(DeviceOp):
    """A counted loop that carries values.

    `verbatim` asks the driver not to vectorize it, `rolled` not to unroll it, and `unroll` for
    that many copies of its body.
    """

    name = "ocl.for"
    initial = var_operand_def(TensorType)
    over = prop_def(BoundsAttr)
    verbatim = opt_prop_def(FlagAttr, FlagAttr(False))
    rolled = opt_prop_def(FlagAttr, FlagAttr(False))
    unroll = opt_prop_def(IntegerAttr, IntegerAttr(0))
    final = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    LEAD: ClassVar[str] = "over"

    def check(self) -> None:
        self.expect(len(self.over.data) == 1 and self.inputs == self.types, "is malformed")
        self.expect_region(0, self.types, self.types)


@irdl_op_definition
class IfOp(DeviceOp):
    """`if`, with an optional `else`. With results, both regions yield them.

    Given a mask, it also needs some lane of that to be set.
    """

    name = "ocl.if"
    mask = opt_operand_def(TensorType)
    conditions = prop_def(ConditionsAttr)
    outputs = var_result_def(TensorType)
    then = region_def("single_block")
    otherwise = opt_region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    LEAD: ClassVar[str] = "conditions"

    def check(self) -> None:
        masks = [dtypes.kind(tensor.dtype) for tensor in self.inputs]
        self.expect(masks in ([], ["i"]), "takes at most one operand, a signed mask")
        self.expect(len(self.regions) == 2 or not self.results, "needs two regions to give values")
        for region in range(len(self.regions)):
            self.expect_region(region, [], self.types)


@irdl_op_definition
class WhileOp(DeviceOp):
    """Runs its body if the operand is not 0, and again for as long as what it yields is not."""

    name = "ocl.while"
    enters = operand_def(TensorType)
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())

    def check(self) -> None:
        self.expect(self.inputs == [Tensor(I32)], "takes an i32")
        self.expect_region(0, [], self.inputs)


@irdl_op_definition
class ReturnOp(DeviceOp):
    """Ends the work-item."""

    name = "ocl.return"

    traits = traits_def(MemoryWriteEffect())
