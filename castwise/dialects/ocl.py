"""The `ocl` dialect: OpenCL C 1.2 as SSA. Each op is one C expression or statement.

There is no bool here. A scalar truth is an `i32` 0 or 1, and a vector one a signed mask.
A type whose extent is not a constant is a pointer.
"""

from __future__ import annotations

import re
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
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
    MemoryAllocEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoMemoryEffect,
    Pure,
    RecursiveMemoryEffect,
)

from castwise.dialects.kernel import is_register, lanes_of
from castwise.ir import dtypes, extents
from castwise.ir.attributes import (
    BindingsAttr,
    BoundsAttr,
    ConditionsAttr,
    FlagAttr,
    IndexAttr,
    IndicesAttr,
    IntegerAttr,
    IntegersAttr,
    LiteralAttr,
    TensorType,
    TextAttr,
)
from castwise.ir.dtypes import F32, I32, I64, U16, U32, DType
from castwise.ir.op import Op
from castwise.ir.traits import allocates, reads, writes
from castwise.ir.types import Tensor, type_of

C_NAMES = {
    dtypes.named(name): spelling
    for name, spelling in zip(
        ("i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "f32", "f64"),
        "char uchar short ushort int uint long ulong half float double".split(),  # noqa: SIM905
    )
}
VARIABLE = re.compile(r"[ijn][0-9]+|gid|lid")
"""Index variables have names that no keyword, built-in or value of the printer's can have."""

OPERATORS = {
    1: ("-", "~", "!"),
    2: ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "<", "<=", ">", ">=", "==", "!="),
    3: ("?:",),
}
BUILTINS = frozenset(
    """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs
    floor fma fmax fmin fmod hypot isfinite isinf isnan ldexp lgamma log log10 log1p log2 max min
    native_log2 nextafter popcount pow rint select signbit sin sinh sqrt tan tanh trunc unlikely
    """.split()  # noqa: SIM905
)
"""`unlikely` is no built-in but a hint on a mask, which `branch-unlikely` removes."""


_DEFINES_NAMES = MemoryAllocEffect()
"""Index variables and kernels are used by name, so only an effect keeps them from `dce`."""


def pointer_to(dtype: DType) -> Tensor:
    return Tensor(dtype, (extents.symbol("any"),))


def is_pointer(tensor: Tensor) -> bool:
    return tensor == pointer_to(tensor.dtype)


@irdl_op_definition
class KernelOp(Op):
    """A `__kernel` function. After its region's arguments it takes `sizes` integers n0, n1, ...

    `writes` lists the pointers that are not const, and `wide` makes every index a `long`.
    `subgroup` asks Intel's drivers for sub-groups of that size.
    """

    name = "ocl.kernel"
    symbol = prop_def(TextAttr)
    group = prop_def(IntegerAttr)
    sizes = opt_prop_def(IntegerAttr, IntegerAttr(0))
    writes = opt_prop_def(IntegersAttr, IntegersAttr(()))
    wide = opt_prop_def(FlagAttr, FlagAttr(False))
    contract = opt_prop_def(FlagAttr, FlagAttr(False))
    subgroup = opt_prop_def(IntegerAttr, IntegerAttr(0))
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), _DEFINES_NAMES)

    LEAD: ClassVar[str] = "symbol"

    @property
    def parameters(self) -> list[Tensor]:
        return [type_of(argument) for argument in self.block().args]

    def check(self) -> None:
        valid = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*_k[0-9]+", self.symbol.data)
        self.expect(valid, "needs a name of letters, digits and underscores that ends like _k0")
        self.expect(
            self.group.data > 0 and self.sizes.data < 1024, "needs a group size, and few sizes"
        )
        self.expect_region(0, self.parameters)
        for tensor in self.parameters:
            plain = is_pointer(tensor) or tensor == Tensor(tensor.dtype)
            self.expect(plain and tensor.dtype in C_NAMES, f"cannot take {tensor}")


@irdl_op_definition
class BufferOp(Op):
    """A buffer that the host allocates."""

    name = "ocl.buffer"
    buffer = result_def(TensorType)
    traits = traits_def(allocates("buffer"))


@irdl_op_definition
class LaunchOp(Op):
    """Enqueues a kernel on `items` work-items, rounded up to whole work-groups.

    A by-value parameter takes the element of its operand that `picks` gives at its position.
    """

    name = "ocl.launch"
    arguments = var_operand_def(TensorType)
    kernel = prop_def(TextAttr)
    items = prop_def(IndexAttr)
    sizes = opt_prop_def(IndicesAttr, IndicesAttr(()))
    picks = opt_prop_def(IntegersAttr, IntegersAttr(()))
    strategy = opt_prop_def(TextAttr, TextAttr(""))
    why = opt_prop_def(TextAttr, TextAttr(""))
    traits = traits_def(reads("arguments"), writes("arguments"))

    LEAD: ClassVar[str] = "kernel"

    def callee(self) -> KernelOp:
        module = self.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        kernels = (op for op in module.ops if isinstance(op, KernelOp))
        found = next((op for op in kernels if op.symbol.data == self.kernel.data), None)
        self.expect(found, f"names no kernel: {self.kernel.data!r}")
        assert found is not None
        return found

    def check(self) -> None:
        kernel = self.callee()
        matches = [t.dtype.itemsize for t in self.inputs] == [
            t.dtype.itemsize for t in kernel.parameters
        ]
        self.expect(
            matches and len(self.sizes.data) == kernel.sizes.data, "does not match its kernel"
        )
        self.expect(len(self.picks.data) in (0, len(self.inputs)), "needs a pick for each operand")


class DeviceOp(Op):
    """An op inside an `ocl.kernel`."""

    def verify_(self) -> None:
        for tensor in self.types:
            legal = tensor.dtype in C_NAMES and (is_register(tensor) or isinstance(self, LocalOp))
            self.expect(legal, f"cannot give {tensor}: OpenCL C has no such type")
        pointers = [k for k, tensor in enumerate(self.inputs) if not is_register(tensor)]
        wanted = [0] if isinstance(self, LoadOp) else [1] if isinstance(self, StoreOp) else []
        self.expect(pointers == wanted, "has a pointer where a value belongs, or the reverse")
        super().verify_()


@irdl_op_definition
class IdOp(DeviceOp):
    """Defines `gid` as the global id of the work-item, or `lid` as its local id."""

    name = "ocl.id"
    variable = prop_def(TextAttr)
    traits = traits_def(_DEFINES_NAMES)

    LEAD: ClassVar[str] = "variable"

    def check(self) -> None:
        self.expect(self.variable.data in ("gid", "lid"), "defines gid or lid")


@irdl_op_definition
class LetOp(DeviceOp):
    """Defines index variables."""

    name = "ocl.let"
    bindings = prop_def(BindingsAttr)
    traits = traits_def(_DEFINES_NAMES)

    LEAD: ClassVar[str] = "bindings"


@irdl_op_definition
class IndexOp(DeviceOp):
    """An index expression as a value."""

    name = "ocl.index"
    value = prop_def(IndexAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    LEAD: ClassVar[str] = "value"

    def check(self) -> None:
        self.expect(self.type in (Tensor(I32), Tensor(I64)), "gives i32 or i64")


@irdl_op_definition
class TestOp(DeviceOp):
    """1 if all the conditions hold, else 0."""

    name = "ocl.test"
    conditions = prop_def(ConditionsAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    LEAD: ClassVar[str] = "conditions"

    def check(self) -> None:
        self.expect(self.type == Tensor(I32), "gives i32")


@irdl_op_definition
class ConstantOp(DeviceOp):
    """A literal of exactly the result's type."""

    name = "ocl.constant"
    value = prop_def(LiteralAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    LEAD: ClassVar[str] = "value"

    def check(self) -> None:
        number, dtype = self.value.data.number, self.type.dtype
        fits = type(number) is (float if dtypes.is_float(dtype) else int)
        exact = fits and repr(dtypes.as_number(number, dtype)) == repr(number)
        self.expect(exact, f"cannot hold {self.value.data} exactly in {dtype.name}")


@irdl_op_definition
class OperatorOp(DeviceOp):
    """A C operator, on operands of one type."""

    name = "ocl.operator"
    arguments = var_operand_def(TensorType)
    symbol = prop_def(TextAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    LEAD: ClassVar[str] = "symbol"

    def check(self) -> None:
        count = len(self.inputs)
        self.expect(
            self.symbol.data in OPERATORS.get(count, ()), f"has no {self.symbol.data!r} of {count}"
        )
        self.expect(len(set(self.inputs[-2:])) == 1, "needs operands of one type")


@irdl_op_definition
class CallOp(DeviceOp):
    """A built-in function. Its arguments have one type, so exactly one overload matches."""

    name = "ocl.call"
    arguments = var_operand_def(TensorType)
    callee = prop_def(TextAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    LEAD: ClassVar[str] = "callee"

    def check(self) -> None:
        self.expect(self.callee.data in BUILTINS, f"knows no built-in {self.callee.data!r}")
        same = self.inputs[:-1] if self.callee.data in ("select", "ldexp") else self.inputs
        self.expect(len(set(same)) == 1, "is ambiguous: its arguments differ in type")


@irdl_op_definition
class ConvertOp(DeviceOp):
    """`convert_T`, or `convert_T_sat`."""

    name = "ocl.convert"
    source = operand_def(TensorType)
    saturate = opt_prop_def(FlagAttr, FlagAttr(False))
    result = result_def(TensorType)
    traits = traits_def(Pure())

    def check(self) -> None:
        self.expect(
            type_of(self.source).shape == self.type.shape, "cannot change the number of lanes"
        )


@irdl_op_definition
class ReinterpretOp(DeviceOp):
    """`as_T`."""

    name = "ocl.reinterpret"
    source = operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    def check(self) -> None:
        before, after = (t.dtype.itemsize * lanes_of(t) for t in (type_of(self.source), self.type))
        self.expect(before == after, "cannot change the number of bytes")


@irdl_op_definition
class HalfOp(DeviceOp):
    """float16 bits to f32, or f32 to the nearest float16 bits, through a private copy."""

    name = "ocl.half"
    source = operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    def check(self) -> None:
        source = type_of(self.source)
        valid = {source.dtype, self.type.dtype} == {U16, F32} and source.shape == self.type.shape
        self.expect(valid, "converts between u16 and f32")


@irdl_op_definition
class SwizzleOp(DeviceOp):
    """Some lanes of a vector."""

    name = "ocl.swizzle"
    source = operand_def(TensorType)
    pick = prop_def(IntegersAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    def check(self) -> None:
        source = type_of(self.source)
        valid = source.shape and len(self.pick.data) == lanes_of(self.type)
        self.expect(
            valid and max(self.pick.data) < lanes_of(source), "picks lanes that do not match"
        )


@irdl_op_definition
class VectorOp(DeviceOp):
    """A vector literal, from one scalar for all lanes or from pieces."""

    name = "ocl.vector"
    parts = var_operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    def check(self) -> None:
        lanes = sum(map(lanes_of, self.inputs))
        valid = self.type.shape and lanes in (1, lanes_of(self.type))
        self.expect(valid and {t.dtype for t in self.inputs} == {self.type.dtype}, "is malformed")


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

    def check(self) -> None:
        self.expect(
            self.aligned.data or type_of(self.pointer).dtype == self.type.dtype, "changes the dtype"
        )


@irdl_op_definition
class StoreOp(DeviceOp):
    """`p[at] = value`, `vstoreN`, or if `aligned` one access through a vector pointer."""

    name = "ocl.store"
    value = operand_def(TensorType)
    pointer = operand_def(TensorType)
    at = prop_def(IndexAttr)
    aligned = opt_prop_def(FlagAttr, FlagAttr(False))
    traits = traits_def(writes("pointer"))

    def check(self) -> None:
        value, pointer = self.inputs
        self.expect(self.aligned.data or value.dtype == pointer.dtype, "changes the dtype")


@irdl_op_definition
class LocalOp(DeviceOp):
    """An array of `count` elements in local memory."""

    name = "ocl.local"
    count = prop_def(IntegerAttr)
    pointer = result_def(TensorType)
    traits = traits_def(allocates("pointer"))

    LEAD: ClassVar[str] = "count"

    def check(self) -> None:
        self.expect(is_pointer(self.type), "gives a pointer")
        self.expect(isinstance(self.parent_op(), KernelOp), "must be at a kernel's top level")


@irdl_op_definition
class BarrierOp(DeviceOp):
    """Waits for the work-group, and makes its writes to local memory visible."""

    name = "ocl.barrier"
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
    """A counted loop that carries values."""

    name = "ocl.for"
    initial = var_operand_def(TensorType)
    over = prop_def(BoundsAttr)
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


Ocl = Dialect("ocl", [KernelOp, BufferOp, LaunchOp, *DeviceOp.__subclasses__()], [])
