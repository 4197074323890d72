"""The `array` dialect: whole tensors with run-time extents. Index maps name axes d0, d1..."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Dialect, Operation, SSAValue

from castwise.dialects import promotion
from castwise.dialects.elementwise import OP_CLASSES, OPS
from castwise.dialects.function import (
    OptionsAttr,
    PortAttr,
    TargetAttr,
    enclosing_function,
    options_of,
)
from castwise.ir import dtypes, extents
from castwise.ir.attributes import (
    ATTRIBUTES,
    FlagAttr,
    IndexAttr,
    IndicesAttr,
    IntegerAttr,
    IntegersAttr,
    Literal,
    LiteralAttr,
    TextAttr,
)
from castwise.ir.dtypes import I32, I64, Number
from castwise.ir.extents import Shape
from castwise.ir.index_maps import is_one_to_one
from castwise.ir.op import PURE, Field, Op, YieldOp
from castwise.ir.types import Tensor

REORDERABLE = (
    *("add", "multiply", "maximum", "minimum", "fmax", "fmin", "logaddexp", "logaddexp2"),
    *("logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("hypot", "gcd"),
)
"""The elementwise ops that may combine a reduction's elements in any order."""


class ArrayOp(Op):
    traits = PURE

    def verify_(self) -> None:
        super().verify_()
        weak = [tensor for tensor in self.inputs + self.types if tensor.weak]
        self.expect(
            not weak or (isinstance(self, CastOp) and not self.type.weak) or not self.inputs,
            "cannot take or give a weak value; cast it first",
        )

    def is_closed(self, region: int) -> bool:
        return True

    def expect_dtype_kept(self) -> None:
        self.expect(self.inputs[0].dtype == self.type.dtype, "cannot change the dtype")


class ConstantOp(ArrayOp):
    """One number, in every element of the result."""

    name = "array.constant"
    operand_count = 0
    value = Field(LiteralAttr, lead=True)

    def check(self) -> None:
        number, dtype = self.value.number, self.type.dtype
        kind = dtypes.kind(dtype)
        allowed = {"b": (bool,), "f": (int, float), "c": (int, float, complex)}.get(kind, (int,))
        fits = type(number) in allowed
        if fits and isinstance(number, int):
            exact = kind in "iu" and not self.type.weak
            fits = abs(number) < 2**1023 and (not exact or literal(number, dtype) == self.value)
        self.expect(fits, f"cannot hold {self.value} in {dtype.name}")


def constant_of(value: SSAValue) -> Number | None:
    """The number in every element of `value`, if it is a constant."""
    op = value.owner
    if not isinstance(op, ConstantOp):
        return None
    return op.value.number if op.type.weak else dtypes.as_number(op.value.number, op.type.dtype)


def literal(number: Any, dtype: dtypes.DType) -> Literal:
    return Literal(dtypes.as_number(number, dtype))


class IndexOp(ArrayOp):
    """An integer expression of the position, the sizes and any enclosing loop's variables."""

    name = "array.index"
    operand_count = 0
    value = Field(IndexAttr, lead=True)

    def check(self) -> None:
        self.expect(self.type.dtype in (I32, I64) and not self.type.weak, "gives i32 or i64")


class CastOp(ArrayOp):
    """Converts each element. Float to integer saturates, and NaN becomes 0.

    `why` names the rule behind a cast that the user did not write.
    """

    name = "array.cast"
    operand_count = 1
    why = Field(TextAttr, "")

    def check(self) -> None:
        self.expect(self.inputs[0].shape == self.type.shape, "cannot change the shape")


class BitcastOp(ArrayOp):
    """Reads the bits of each element as another real dtype of the same width."""

    name = "array.bitcast"
    operand_count = 1

    def check(self) -> None:
        source, result = self.inputs[0], self.type
        self.expect(source.shape == result.shape, "cannot change the shape")
        self.expect(source.dtype.itemsize == result.dtype.itemsize, "cannot change the width")
        kinds = {dtypes.kind(source.dtype), dtypes.kind(result.dtype)}
        self.expect(not kinds & {"b", "c"}, "works on integers and real floats")


class BroadcastOp(ArrayOp):
    """Adds leading axes, and stretches axes whose extent is the constant 1."""

    name = "array.broadcast"
    operand_count = 1

    def check(self) -> None:
        self.expect_dtype_kept()
        joined = promotion.broadcast_shapes([self.inputs[0].shape, self.type.shape])
        self.expect(joined == self.type.shape, f"cannot make {self.type} of {self.inputs[0]}")


class ViewOp(ArrayOp):
    """`result[d0, d1, ...] = source[at]`, for an affine map: a slice, transpose, flip or window."""

    name = "array.view"
    operand_count = 1
    at = Field(IndicesAttr)

    def check(self) -> None:
        self.expect_dtype_kept()
        _check_map(self, self.at, self.inputs[0].shape, self.type.shape)


class UpdateOp(ArrayOp):
    """The first operand, with `result[at] = second[d0, d1, ...]`. No element is written twice."""

    name = "array.update"
    operand_count = 2
    at = Field(IndicesAttr)

    def check(self) -> None:
        base, value = self.inputs
        self.expect(base == self.type, "gives the type of its first operand")
        self.expect(value.dtype == base.dtype, "needs operands of one dtype")
        _check_map(self, self.at, base.shape, value.shape)
        self.expect(is_one_to_one(self.at, value.shape), "may write an element twice")


def _check_map(op: Op, at: Shape, whole: Shape, part: Shape) -> None:
    op.expect(len(at) == len(whole), f"needs one index for each of {len(whole)} axes")
    ranges = extents.by_axis(part)
    for index, extent in zip(at, whole):
        reach = extents.span(index, ranges)
        op.expect(reach, f"needs an affine index, not {index}")
        assert reach is not None
        outside = any(extents.is_nonnegative(x) for x in (-reach[0] - 1, reach[1] - extent))
        op.expect(0 in part or not outside, f"has index {index} outside an extent of {extent}")


class ReshapeOp(ArrayOp):
    """The same elements in C order, in another shape."""

    name = "array.reshape"
    operand_count = 1

    def check(self) -> None:
        self.expect_dtype_kept()
        gap = extents.product(self.inputs[0].shape) - extents.product(self.type.shape)
        self.expect(gap == 0 or not isinstance(gap, int), "cannot change the number of elements")


class InterleaveOp(ArrayOp):
    """Stacks its operands along a new last axis."""

    name = "array.interleave"

    def check(self) -> None:
        self.expect(len(set(self.inputs)) == 1, "needs operands of one type")
        first = self.inputs[0]
        result = Tensor(first.dtype, (*first.shape, len(self.inputs)))
        self.expect(self.type == result, f"gives {result} here")


class GatherOp(ArrayOp):
    """`np.take_along_axis`. Indices are clamped to the axis; the source's other axes broadcast."""

    name = "array.gather"
    operand_count = 2
    axis = Field(IntegerAttr)

    def check(self) -> None:
        source, index = self.inputs
        self.expect_dtype_kept()
        self.expect(index.dtype in (I32, I64), "needs i32 or i64 indices")
        self.expect(index.shape == self.type.shape, "gives the shape of its indices")
        self.expect(self.axis < len(source.shape) == len(index.shape), "has the wrong rank or axis")
        for axis, (have, want) in enumerate(zip(source.shape, index.shape)):
            self.expect(axis == self.axis or have in (1, want), f"cannot broadcast axis {axis}")


def reduced_shape(op: Op, shape: Shape, axes: tuple[int, ...]) -> Shape:
    valid = list(axes) == sorted(set(axes)) and all(axis < len(shape) for axis in axes)
    op.expect(valid, f"needs increasing axes below {len(shape)}")
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def _check_combining(op: Op, kind: str) -> None:
    op.expect(kind in REORDERABLE, f"cannot combine with '{kind}'")
    element = Tensor(op.type.dtype)
    loop = OPS[kind].resolve([element, element], promotion.Mode())
    op.expect(loop.output == element.dtype, f"cannot give {element} with '{kind}'")
    explicit = options_of(enclosing_function(op)).explicit
    op.expect(
        not explicit or op.inputs[0].dtype == element.dtype,
        "converts its operand implicitly; after promote-types that takes an array.cast",
    )


class ReduceOp(ArrayOp):
    """Combines elements along `axes`, in any order. Narrow floats accumulate wide.

    `kind` is a commutative elementwise op; `argmax` or `argmin`, along one axis; or `deviation`,
    the sum of squared distances from the mean.
    """

    name = "array.reduce"
    operand_count = 1
    kind = Field(TextAttr, lead=True)
    axes = Field(IntegersAttr)

    def check(self) -> None:
        shape = reduced_shape(self, self.inputs[0].shape, self.axes)
        self.expect(self.type.shape == shape, f"gives the shape {list(shape)} here")
        if self.kind in ("argmax", "argmin"):
            self.expect(len(self.axes) == 1 and self.type.dtype == I64, "takes one axis, gives i64")
        elif self.kind == "deviation":
            self.expect_dtype_kept()
            self.expect(dtypes.is_float(self.type.dtype), "needs real floats for 'deviation'")
        else:
            _check_combining(self, self.kind)


class ScanOp(ArrayOp):
    """Every prefix along `axis`, combined with the commutative elementwise op `kind`."""

    name = "array.scan"
    operand_count = 1
    kind = Field(TextAttr, lead=True)
    axis = Field(IntegerAttr)

    def check(self) -> None:
        reduced_shape(self, self.inputs[0].shape, (self.axis,))
        self.expect(self.type.shape == self.inputs[0].shape, "cannot change the shape")
        _check_combining(self, self.kind)


class FoldOp(ArrayOp):
    """The general reduction: n tensors, n scalar identities, and a region that joins two states.

    With `running` it gives every prefix along its one axis, computed in order.
    """

    name = "array.fold"
    result_count = None
    region_counts = (1,)
    axes = Field(IntegersAttr)
    running = Field(FlagAttr, False)

    def check(self) -> None:
        count = len(self.results)
        self.expect(count and len(self.inputs) == 2 * count, "needs two operands for each result")
        shape = self.inputs[0].shape
        kept = reduced_shape(self, shape, self.axes)
        self.expect(len(self.axes) == 1 or not self.running, "runs along one axis")
        state = [Tensor(tensor.dtype) for tensor in self.types]
        wanted = [Tensor(scalar.dtype, shape) for scalar in state] + state
        self.expect(self.inputs == wanted, f"needs operands ({', '.join(map(str, wanted))})")
        result = shape if self.running else kept
        self.expect(all(t.shape == result for t in self.types), f"gives shape {list(result)} here")
        self.expect_region(0, state + state, state)


class RepeatOp(ArrayOp):
    """For each element alone, applies its region `times` times, giving it the i32 count first."""

    name = "array.repeat"
    result_count = None
    region_counts = (1,)
    times = Field(IntegerAttr)

    def check(self) -> None:
        self.expect(self.inputs and self.inputs == self.types, "gives the types of its operands")
        self.expect(len({tensor.shape for tensor in self.inputs}) == 1, "needs one shape")
        state = [Tensor(tensor.dtype) for tensor in self.types]
        self.expect_region(0, [Tensor(I32), *state], state)


class WatchOp(ArrayOp):
    """Its operand, as a variable of its own that `array.vjp` can differentiate with respect to."""

    name = "array.watch"
    operand_count = 1
    tag = Field(IntegerAttr)

    def check(self) -> None:
        self.expect(self.inputs[0] == self.type, "gives the type of its operand")


class VjpOp(ArrayOp):
    """Takes outputs, a cotangent for each, and variables; gives the gradient of each variable."""

    name = "array.vjp"
    result_count = None

    @property
    def output_count(self) -> int:
        return (len(self.operands) - len(self.results)) // 2

    def check(self) -> None:
        count, inputs = self.output_count, self.inputs
        self.expect(
            count >= 0 and inputs == inputs[:count] * 2 + self.types,
            "takes outputs, cotangents of their types, and variables of its results' types",
        )
        self.expect(all(dtypes.is_inexact(t.dtype) for t in inputs), "needs floats or complexes")


VIEWS = (BroadcastOp, ViewOp, ReshapeOp)
"""The ops that show one operand's elements at other positions."""
MOVES = (*VIEWS, UpdateOp, InterleaveOp)
"""The ops that only move elements, to places that do not depend on the data."""


_OPERATIONS: list[type[Operation]] = [
    ConstantOp,
    IndexOp,
    CastOp,
    BitcastOp,
    BroadcastOp,
    ViewOp,
    UpdateOp,
    ReshapeOp,
    InterleaveOp,
    GatherOp,
    ReduceOp,
    ScanOp,
    FoldOp,
    RepeatOp,
    WatchOp,
    VjpOp,
    YieldOp,
    *OP_CLASSES.values(),
]
Array = Dialect("array", _OPERATIONS, [*ATTRIBUTES, OptionsAttr, TargetAttr, PortAttr])
