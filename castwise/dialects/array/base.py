"""What all `array` ops share, and the two that make values from nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from xdsl.interfaces import HasCanonicalizationPatternsInterface
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, result_def, traits_def
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import Pure

from castwise.ir import boxes, dtypes, extents
from castwise.ir.attributes import IndexAttr, Literal, LiteralAttr, TensorType
from castwise.ir.boxes import Box
from castwise.ir.dtypes import I32, I64, Number
from castwise.ir.extents import Index, Shape
from castwise.ir.interfaces import Evaluator, Generator, Requirement, Tile
from castwise.ir.op import Op
from castwise.ir.sizes import Condition, Sizes

Simpler: TypeAlias = SSAValue | Literal | Op | None
"""What an op's one result can be replaced by: a value, a constant, a new op, or nothing."""


class ArrayOp(Op, HasCanonicalizationPatternsInterface):
    traits = traits_def(Pure())

    TAKES_WEAK: ClassVar[bool] = False
    """Its operands may be Python numbers."""
    GIVES_WEAK: ClassVar[bool] = False

    @property
    def named_axes(self) -> int:
        """How many of d0, d1, ... the index expressions in its fields may use."""
        return 0

    def simpler(self) -> Simpler:
        """For `canonicalize`."""
        return None

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (Simplify(),)

    def verify_(self) -> None:
        takes, gives = (any(tensor.weak for tensor in each) for each in (self.inputs, self.types))
        allowed = (self.TAKES_WEAK or not takes) and (self.GIVES_WEAK or not gives)
        self.expect(allowed, "cannot take or give a weak value; cast it first")
        super().verify_()

    def expect_dtype_kept(self) -> None:
        self.expect(self.inputs[0].dtype == self.type.dtype, "cannot change the dtype")


class Simplify(RewritePattern):
    """Replaces an op by what its `simpler` gives.

    Before: `array.multiply %x, %one`, or `array.negative %two`
    After:  `%x`, or `array.constant -2`
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        assert isinstance(op, ArrayOp)
        found = op.simpler()
        if isinstance(found, Literal):
            found = ConstantOp.make((), op.types, {"value": found})
        if isinstance(found, SSAValue):
            rewriter.replace(op, (), (found,))
        elif found is not None:
            found.location = op.location
            rewriter.replace(op, found)


def whole_extents(shape: Shape) -> list[Requirement]:
    """An op that makes up its own shape, such as `n - 2`, requires that it is one."""
    return [Requirement(Condition(extent, ">=", 0), "an extent is negative") for extent in shape]


@irdl_op_definition
class ConstantOp(ArrayOp, Generator):
    """One number, in every element of the result."""

    name = "array.constant"
    value = prop_def(LiteralAttr)
    result = result_def(TensorType)

    LEAD: ClassVar[str] = "value"
    WORK: ClassVar[int] = 0
    GIVES_WEAK: ClassVar[bool] = True

    def check(self) -> None:
        value, dtype = self.value.data, self.type.dtype
        kind = dtypes.kind(dtype)
        allowed = {"b": (bool,), "f": (int, float), "c": (int, float, complex)}.get(kind, (int,))
        fits = type(value.number) in allowed
        if fits and isinstance(number := value.number, int):
            exact = kind in "iu" and not self.type.weak
            fits = abs(number) < 2**1023 and (not exact or literal(number, dtype) == value)
        self.expect(fits, f"cannot hold {value} in {dtype.name}")

    @property
    def number(self) -> Number:
        """Rounded to its dtype, unless it is weak."""
        written, (dtype, _, weak) = self.value.data.number, self.type
        return written if weak else dtypes.as_number(written, dtype)

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        return [np.broadcast_to(np.array(self.number, self.type.dtype), on.shape(self.type.shape))]

    def element(self, position: Shape) -> Literal:
        return Literal(self.number)

    def requirements(self, sizes: Sizes) -> Iterable[Requirement]:
        return whole_extents(self.type.shape)

    def tile(self, box: Box) -> Tile:
        return Tile(box, ())


def constant_of(value: SSAValue) -> Number | None:
    """The number in every element of `value`, if it is a constant."""
    op = value.owner
    return op.number if isinstance(op, ConstantOp) else None


def literal(number: Any, dtype: dtypes.DType) -> Literal:
    return Literal(dtypes.as_number(number, dtype))


@irdl_op_definition
class IndexOp(ArrayOp, Generator):
    """An integer expression of the position, the sizes and any enclosing loop's variables."""

    name = "array.index"
    value = prop_def(IndexAttr)
    result = result_def(TensorType)

    LEAD: ClassVar[str] = "value"

    @property
    def named_axes(self) -> int:
        return len(self.type.shape)

    def check(self) -> None:
        self.expect(self.type.dtype in (I32, I64) and not self.type.weak, "gives i32 or i64")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        (values,) = on.positions([self.value.data], on.shape(self.type.shape))
        return [values.astype(self.type.dtype)]

    def element(self, position: Shape) -> Index:
        return extents.at_position(self.value.data, position)

    def requirements(self, sizes: Sizes) -> Iterable[Requirement]:
        return whole_extents(self.type.shape)

    def tile(self, box: Box) -> Tile:
        return Tile(box, (), {"value": self.element(boxes.positions(box))})
