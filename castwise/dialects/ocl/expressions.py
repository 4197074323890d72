"""The ops that compute a value in registers, with no effect."""

from __future__ import annotations

from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import (
    Pure,
)

from castwise.dialects.kernel import lanes_of
from castwise.dialects.ocl.base import DeviceOp
from castwise.ir import dtypes
from castwise.ir.attributes import (
    ConditionsAttr,
    FlagAttr,
    IndexAttr,
    IntegersAttr,
    LiteralAttr,
    TensorType,
    TextAttr,
)
from castwise.ir.dtypes import F32, I32, I64, U16
from castwise.ir.types import Tensor, type_of

OPERATORS = {
    1: ("-", "~", "!"),
    2: ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "<", "<=", ">", ">=", "==", "!="),
    3: ("?:",),
}
BUILTINS = frozenset(
    """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs
    floor fma fmax fmin fmod hypot isfinite isinf isnan ldexp lgamma log log10 log1p log2 max min
    mul_hi native_log2 nextafter popcount pow rint select signbit sin sinh sqrt tan tanh trunc
    unlikely
    """.split()  # noqa: SIM905
)
"""`unlikely` is no built-in but a hint on a mask, which `branch-unlikely` removes."""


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
