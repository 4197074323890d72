"""Reductions and scans by a named op, and the general fold that they are expanded into."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.irdl import (
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsolatedFromAbove

from castwise.dialects import promotion
from castwise.dialects.array.base import ArrayOp
from castwise.dialects.elementwise import OPS
from castwise.dialects.function import enclosing_function, options_of
from castwise.ir import dtypes
from castwise.ir.attributes import FlagAttr, IntegerAttr, IntegersAttr, TensorType, TextAttr
from castwise.ir.boxes import Box
from castwise.ir.dtypes import BOOL, F64, I64, DType, Number
from castwise.ir.extents import Shape
from castwise.ir.interfaces import Evaluable, Evaluator, Stateful, Tile, Tileable
from castwise.ir.op import Op
from castwise.ir.traits import RemovedBy
from castwise.ir.types import Tensor, type_of

REORDERABLE = (
    *("add", "multiply", "maximum", "minimum", "fmax", "fmin", "logaddexp", "logaddexp2"),
    *("logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("hypot", "gcd"),
)
"""The elementwise ops that may combine a reduction's elements in any order."""


def extreme_of(dtype: DType, *, highest: bool) -> Number:
    if dtype == BOOL:
        return highest
    if dtypes.is_integer(dtype):
        return int(np.iinfo(dtype).max if highest else np.iinfo(dtype).min)
    infinity = math.inf if highest else -math.inf
    return complex(infinity, infinity) if dtypes.is_complex(dtype) else infinity


def identity_of(kind: str, dtype: DType) -> Number:
    if kind in ("fmax", "fmin") and dtypes.is_inexact(dtype):
        return complex(math.nan, math.nan) if dtypes.is_complex(dtype) else math.nan
    if kind in ("maximum", "fmax", "logaddexp", "logaddexp2", "minimum", "fmin"):
        return extreme_of(dtype, highest=kind in ("minimum", "fmin"))
    return {"multiply": 1, "logical_and": 1, "bitwise_and": -1}.get(kind, 0)


def neutral_of(kind: str, dtype: DType) -> Number:
    """Like `identity_of`, but -0.0 for a sum of floats: 0.0 would turn -0.0 into 0.0."""
    if kind == "add" and dtypes.is_inexact(dtype):
        return complex(-0.0, -0.0) if dtypes.is_complex(dtype) else -0.0
    return identity_of(kind, dtype)


def reduced_shape(op: Op, shape: Shape, axes: tuple[int, ...]) -> Shape:
    valid = list(axes) == sorted(set(axes)) and all(axis < len(shape) for axis in axes)
    op.expect(valid, f"needs increasing axes below {len(shape)}")
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def _widened(values: Any) -> Any:
    return dtypes.cast(values, dtypes.wide(values.dtype))


class CombiningOp(ArrayOp, Evaluable):
    """It combines the elements of `source` in the way that `kind` names."""

    kind = prop_def(TextAttr)
    source = operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(RemovedBy("expand-reductions"))

    LEAD: ClassVar[str] = "kind"

    def check_combining(self) -> None:
        kind, element = self.kind.data, Tensor(self.type.dtype)
        self.expect(kind in REORDERABLE, f"cannot combine with '{kind}'")
        loop = OPS[kind].resolve([element, element], promotion.Mode())
        self.expect(loop.output == element.dtype, f"cannot give {element} with '{kind}'")
        explicit = options_of(enclosing_function(self)).explicit
        self.expect(
            not explicit or type_of(self.source).dtype == element.dtype,
            "converts its operand implicitly; after promote-types that takes an array.cast",
        )


@irdl_op_definition
class ReduceOp(CombiningOp):
    """Combines elements along `axes`, in any order. Narrow floats accumulate wide.

    `kind` is a commutative elementwise op; `argmax` or `argmin`, along one axis; or `deviation`,
    the sum of squared distances from the mean.
    """

    name = "array.reduce"
    axes = prop_def(IntegersAttr)

    def check(self) -> None:
        kind, axes = self.kind.data, self.axes.data
        shape = reduced_shape(self, type_of(self.source).shape, axes)
        self.expect(self.type.shape == shape, f"gives the shape {list(shape)} here")
        if kind in ("argmax", "argmin"):
            self.expect(len(axes) == 1 and self.type.dtype == I64, "takes one axis, gives i64")
        elif kind == "deviation":
            self.expect_dtype_kept()
            self.expect(dtypes.is_float(self.type.dtype), "needs real floats for 'deviation'")
        else:
            self.check_combining()

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        total = _reduce(self.kind.data, _widened(operands[0]), self.axes.data)
        return [dtypes.cast(total, self.type.dtype)]


def _reduce(kind: str, values: Any, axes: tuple[int, ...]) -> Any:
    if kind in ("argmax", "argmin"):
        return getattr(np, kind)(values, axes[0])
    if kind == "deviation":
        exact = values.astype(F64)
        count = max(1, np.prod([values.shape[axis] for axis in axes]))
        return np.sum((exact - np.sum(exact, axes, keepdims=True) / count) ** 2, axes)
    if kind == "add" and dtypes.is_inexact(values.dtype):
        # NumPy sums pairwise only along the last axis; along others it needs the extra digits.
        return np.add.reduce(values, axes, np.result_type(values, F64))
    ufunc = OPS[kind].reference
    assert isinstance(ufunc, np.ufunc)
    if not values.size:
        kept = [n for axis, n in enumerate(values.shape) if axis not in axes]
        return np.full(kept, identity_of(kind, values.dtype)).astype(values.dtype)
    along = functools.partial(ufunc.reduce, dtype=values.dtype)
    return functools.reduce(lambda total, axis: along(np.asarray(total), axis), axes[::-1], values)


@irdl_op_definition
class ScanOp(CombiningOp):
    """Every prefix along `axis`, combined with the commutative elementwise op `kind`."""

    name = "array.scan"
    axis = prop_def(IntegerAttr)

    def check(self) -> None:
        shape = type_of(self.source).shape
        reduced_shape(self, shape, (self.axis.data,))
        self.expect(self.type.shape == shape, "cannot change the shape")
        self.check_combining()

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        wide = _widened(operands[0])
        prefixes = getattr(np, self.kind.data).accumulate(wide, self.axis.data, wide.dtype)
        return [dtypes.cast(prefixes, self.type.dtype)]


@irdl_op_definition
class FoldOp(ArrayOp, Evaluable, Tileable, Stateful):
    """The general reduction: n tensors, n scalar identities, and a region that joins two states.

    With `running` it gives every prefix along its one axis. They are computed in order, unless it
    is also `unordered`: then the join must be associative and commutative, as for a reduction.
    With `contracts` it adds, and may join the products that its items are by `fma`.
    """

    name = "array.fold"
    items = var_operand_def(TensorType)
    identities = var_operand_def(TensorType)
    axes = prop_def(IntegersAttr)
    running = opt_prop_def(FlagAttr, FlagAttr(False))
    contracts = opt_prop_def(FlagAttr, FlagAttr(False))
    unordered = opt_prop_def(FlagAttr, FlagAttr(False))
    totals = var_result_def(TensorType)
    join = region_def("single_block")
    irdl_options = (SameVariadicOperandSize(),)
    traits = traits_def(IsolatedFromAbove())

    @property
    def item_shape(self) -> Shape:
        return type_of(self.items[0]).shape

    def check(self) -> None:
        self.expect(0 < len(self.items) == len(self.totals), "needs two operands for each result")
        shape, running = self.item_shape, self.running.data
        kept = reduced_shape(self, shape, self.axes.data)
        self.expect(len(self.axes.data) == 1 or not running, "runs along one axis")
        state = [Tensor(tensor.dtype) for tensor in self.types]
        wanted = [Tensor(scalar.dtype, shape) for scalar in state] + state
        self.expect(self.inputs == wanted, f"needs operands ({', '.join(map(str, wanted))})")
        result = shape if running else kept
        self.expect(all(t.shape == result for t in self.types), f"gives shape {list(result)} here")
        self.expect_region(0, state + state, state)

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        axes, count = self.axes.data, len(self.items)
        moved = [np.moveaxis(value, axes, range(len(axes))) for value in operands[:count]]
        length, kept = math.prod(moved[0].shape[: len(axes)]), moved[0].shape[len(axes) :]
        items = [value.reshape(length, *kept) for value in moved]
        start = [np.broadcast_to(identity, (1, *kept)) for identity in operands[count:]]

        def join(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
            joined = on.block(self.join.block, [*left, *right])
            return [np.broadcast_to(value, left[0].shape) for value in joined]

        if self.running.data:
            states = [start]
            for k in range(length):
                states.append(join(states[-1], [item[k : k + 1] for item in items]))
            return [np.moveaxis(np.concatenate(part)[1:], 0, axes[0]) for part in zip(*states)]
        items = [np.concatenate(pair) for pair in zip(start, items)]
        while (length := len(items[0])) > 1:
            even = length - length % 2
            joined = join([item[0:even:2] for item in items], [item[1:even:2] for item in items])
            items = [np.concatenate([pairs, item[even:]]) for pairs, item in zip(joined, items)]
        return [item[0, ...] for item in items]

    def tile(self, box: Box) -> Tile:
        shape, running, count = self.item_shape, self.running.data, len(self.items)
        kept = [axis for axis in range(len(shape)) if axis not in self.axes.data]
        ranges = dict(enumerate(box) if running else zip(kept, box))
        source = tuple(ranges[k] if k in kept else (0, e) for k, e in enumerate(shape))
        return Tile(source if running else box, [source] * count + [()] * count)
