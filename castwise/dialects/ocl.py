"""The `ocl` dialect: OpenCL C 1.2 as SSA. Each op is one C expression or statement.

There is no bool here. A scalar truth is an `i32` 0 or 1, and a vector one a signed mask.
A type whose extent is not a constant is a pointer.
"""

from __future__ import annotations

import re

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect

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
    TextAttr,
)
from castwise.ir.dtypes import F32, I32, I64, U16, U32, DType
from castwise.ir.op import PURE, Field, Op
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


def pointer_to(dtype: DType) -> Tensor:
    return Tensor(dtype, (extents.symbol("any"),))


def is_pointer(tensor: Tensor) -> bool:
    return tensor == pointer_to(tensor.dtype)


class KernelOp(Op):
    """A `__kernel` function. After its region's arguments it takes `sizes` integers n0, n1, ...

    `writes` lists the pointers that are not const, and `wide` makes every index a `long`.
    `subgroup` asks Intel's drivers for sub-groups of that size.
    """

    name = "ocl.kernel"
    operand_count = 0
    result_count = 0
    region_counts = (1,)
    symbol = Field(TextAttr, lead=True)
    group = Field(IntegerAttr)
    sizes = Field(IntegerAttr, 0)
    writes = Field(IntegersAttr, ())
    wide = Field(FlagAttr, False)
    contract = Field(FlagAttr, False)
    subgroup = Field(IntegerAttr, 0)

    @property
    def parameters(self) -> list[Tensor]:
        return [type_of(argument) for argument in self.body().args]

    def check(self) -> None:
        valid = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*_k[0-9]+", self.symbol)
        self.expect(valid, "needs a name of letters, digits and underscores that ends like _k0")
        self.expect(self.group > 0 and self.sizes < 1024, "needs a group size, and few sizes")
        self.expect_region(0, self.parameters)
        for tensor in self.parameters:
            plain = is_pointer(tensor) or tensor == Tensor(tensor.dtype)
            self.expect(plain and tensor.dtype in C_NAMES, f"cannot take {tensor}")


class BufferOp(Op):
    """A buffer that the host allocates."""

    name = "ocl.buffer"
    operand_count = 0


class LaunchOp(Op):
    """Enqueues a kernel on `items` work-items, rounded up to whole work-groups.

    A by-value parameter takes the element of its operand that `picks` gives at its position.
    """

    name = "ocl.launch"
    result_count = 0
    kernel = Field(TextAttr, lead=True)
    items = Field(IndexAttr)
    sizes = Field(IndicesAttr, ())
    picks = Field(IntegersAttr, ())
    strategy = Field(TextAttr, "")
    why = Field(TextAttr, "")

    def callee(self) -> KernelOp:
        module = self.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        kernels = (op for op in module.ops if isinstance(op, KernelOp))
        found = next((op for op in kernels if op.symbol == self.kernel), None)
        self.expect(found, f"names no kernel: {self.kernel!r}")
        assert found is not None
        return found

    def check(self) -> None:
        kernel = self.callee()
        matches = [t.dtype.itemsize for t in self.inputs] == [
            t.dtype.itemsize for t in kernel.parameters
        ]
        self.expect(matches and len(self.sizes) == kernel.sizes, "does not match its kernel")
        self.expect(len(self.picks) in (0, len(self.inputs)), "needs a pick for each operand")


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


class IdOp(DeviceOp):
    """Defines `gid` as the global id of the work-item, or `lid` as its local id."""

    name = "ocl.id"
    operand_count = 0
    result_count = 0
    variable = Field(TextAttr, lead=True)

    def check(self) -> None:
        self.expect(self.variable in ("gid", "lid"), "defines gid or lid")


class LetOp(DeviceOp):
    """Defines index variables."""

    name = "ocl.let"
    operand_count = 0
    result_count = 0
    bindings = Field(BindingsAttr, lead=True)


class IndexOp(DeviceOp):
    """An index expression as a value."""

    name = "ocl.index"
    traits = PURE
    operand_count = 0
    value = Field(IndexAttr, lead=True)

    def check(self) -> None:
        self.expect(self.type in (Tensor(I32), Tensor(I64)), "gives i32 or i64")


class TestOp(DeviceOp):
    """1 if all the conditions hold, else 0."""

    name = "ocl.test"
    traits = PURE
    operand_count = 0
    conditions = Field(ConditionsAttr, lead=True)

    def check(self) -> None:
        self.expect(self.type == Tensor(I32), "gives i32")


class ConstantOp(DeviceOp):
    """A literal of exactly the result's type."""

    name = "ocl.constant"
    traits = PURE
    operand_count = 0
    value = Field(LiteralAttr, lead=True)

    def check(self) -> None:
        number, dtype = self.value.number, self.type.dtype
        fits = type(number) is (float if dtypes.is_float(dtype) else int)
        exact = fits and repr(dtypes.as_number(number, dtype)) == repr(number)
        self.expect(exact, f"cannot hold {self.value} exactly in {dtype.name}")


class OperatorOp(DeviceOp):
    """A C operator, on operands of one type."""

    name = "ocl.operator"
    traits = PURE
    symbol = Field(TextAttr, lead=True)

    def check(self) -> None:
        count = len(self.inputs)
        self.expect(self.symbol in OPERATORS.get(count, ()), f"has no {self.symbol!r} of {count}")
        self.expect(len(set(self.inputs[-2:])) == 1, "needs operands of one type")


class CallOp(DeviceOp):
    """A built-in function. Its arguments have one type, so exactly one overload matches."""

    name = "ocl.call"
    traits = PURE
    callee = Field(TextAttr, lead=True)

    def check(self) -> None:
        self.expect(self.callee in BUILTINS, f"knows no built-in {self.callee!r}")
        same = self.inputs[:-1] if self.callee in ("select", "ldexp") else self.inputs
        self.expect(len(set(same)) == 1, "is ambiguous: its arguments differ in type")


class ConvertOp(DeviceOp):
    """`convert_T`, or `convert_T_sat`."""

    name = "ocl.convert"
    traits = PURE
    operand_count = 1
    saturate = Field(FlagAttr, False)

    def check(self) -> None:
        self.expect(self.inputs[0].shape == self.type.shape, "cannot change the number of lanes")


class ReinterpretOp(DeviceOp):
    """`as_T`."""

    name = "ocl.reinterpret"
    traits = PURE
    operand_count = 1

    def check(self) -> None:
        before, after = (t.dtype.itemsize * lanes_of(t) for t in (self.inputs[0], self.type))
        self.expect(before == after, "cannot change the number of bytes")


class HalfOp(DeviceOp):
    """float16 bits to f32, or f32 to the nearest float16 bits, through a private copy."""

    name = "ocl.half"
    traits = PURE
    operand_count = 1

    def check(self) -> None:
        source = self.inputs[0]
        valid = {source.dtype, self.type.dtype} == {U16, F32} and source.shape == self.type.shape
        self.expect(valid, "converts between u16 and f32")


class SwizzleOp(DeviceOp):
    """Some lanes of a vector."""

    name = "ocl.swizzle"
    traits = PURE
    operand_count = 1
    pick = Field(IntegersAttr)

    def check(self) -> None:
        source = self.inputs[0]
        valid = source.shape and len(self.pick) == lanes_of(self.type)
        self.expect(valid and max(self.pick) < lanes_of(source), "picks lanes that do not match")


class VectorOp(DeviceOp):
    """A vector literal, from one scalar for all lanes or from pieces."""

    name = "ocl.vector"
    traits = PURE

    def check(self) -> None:
        lanes = sum(map(lanes_of, self.inputs))
        valid = self.type.shape and lanes in (1, lanes_of(self.type))
        self.expect(valid and {t.dtype for t in self.inputs} == {self.type.dtype}, "is malformed")


class LoadOp(DeviceOp):
    """`p[at]`, `vloadN`, or if `aligned` one access through a vector pointer.

    It gives 0 without reading, unless the conditions hold. A second operand is added to `at`.
    """

    name = "ocl.load"
    at = Field(IndexAttr)
    when = Field(ConditionsAttr, ())
    aligned = Field(FlagAttr, False)

    def check(self) -> None:
        self.expect(len(self.inputs) <= 2, "takes a pointer and at most one offset")
        self.expect(self.aligned or self.inputs[0].dtype == self.type.dtype, "changes the dtype")


class StoreOp(DeviceOp):
    """`p[at] = value`, `vstoreN`, or if `aligned` one access through a vector pointer."""

    name = "ocl.store"
    operand_count = 2
    result_count = 0
    at = Field(IndexAttr)
    aligned = Field(FlagAttr, False)

    def check(self) -> None:
        value, pointer = self.inputs
        self.expect(self.aligned or value.dtype == pointer.dtype, "changes the dtype")


class LocalOp(DeviceOp):
    """An array of `count` elements in local memory."""

    name = "ocl.local"
    operand_count = 0
    count = Field(IntegerAttr, lead=True)

    def check(self) -> None:
        self.expect(is_pointer(self.type), "gives a pointer")
        self.expect(isinstance(self.parent_op(), KernelOp), "must be at a kernel's top level")


class BarrierOp(DeviceOp):
    """Waits for the work-group, and makes its writes to local memory visible."""

    name = "ocl.barrier"
    operand_count = 0
    result_count = 0


class ExchangeOp(DeviceOp):
    """The value of the work-item whose lane differs by the bits of `mask`.

    It moves within a sub-group if the kernel asks for them, and otherwise within NVIDIA's warp.
    """

    name = "ocl.exchange"
    operand_count = 1
    mask = Field(IntegerAttr)

    def check(self) -> None:
        self.expect(self.inputs[0] == self.type == Tensor(U32) and self.mask < 32, "moves a u32")


class ForOp(DeviceOp):
    """A counted loop that carries values."""

    name = "ocl.for"
    result_count = None
    region_counts = (1,)
    over = Field(BoundsAttr, lead=True)

    def check(self) -> None:
        self.expect(len(self.over) == 1 and self.inputs == self.types, "is malformed")
        self.expect_region(0, self.types, self.types)


class IfOp(DeviceOp):
    """`if`, with an optional `else`. With results, both regions yield them.

    Given a mask, it also needs some lane of that to be set.
    """

    name = "ocl.if"
    result_count = None
    region_counts = (1, 2)
    conditions = Field(ConditionsAttr, lead=True)

    def check(self) -> None:
        masks = [dtypes.kind(tensor.dtype) for tensor in self.inputs]
        self.expect(masks in ([], ["i"]), "takes at most one operand, a signed mask")
        self.expect(len(self.regions) == 2 or not self.results, "needs two regions to give values")
        for region in range(len(self.regions)):
            self.expect_region(region, [], self.types)


Ocl = Dialect("ocl", [KernelOp, BufferOp, LaunchOp, *DeviceOp.__subclasses__()], [])
