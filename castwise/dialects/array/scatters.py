"""Writes at places that an array of indices names, and the plain form that they are expanded to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.ir import SSAValue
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
from castwise.dialects.array.reductions import REORDERABLE
from castwise.dialects.elementwise import OPS
from castwise.errors import DTypeError
from castwise.ir import dtypes
from castwise.ir.attributes import FlagAttr, IndexAttr, IntegerAttr, TensorType, TextAttr
from castwise.ir.boxes import Box
from castwise.ir.dtypes import I32, I64, U32, DType
from castwise.ir.index_maps import replaced
from castwise.ir.interfaces import Evaluable, Evaluator, Routine, Stateful, Tile, Tileable
from castwise.ir.op import Op
from castwise.ir.traits import RemovedBy
from castwise.ir.types import Tensor, type_of

REPLACE = "replace"
"""The kind of scatter in which the last value for a place stays."""
ATOMICS: dict[str, tuple[DType, ...]] = {
    "add": (I32, U32, I64),
    **dict.fromkeys(("maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"), (I32, U32)),
}
"""The ops that many work-items can apply to one element at once, with the dtypes that they take."""


def places(indices: Any, axis: int, items: tuple[int, ...], base: tuple[int, ...]) -> Any:
    """For each item, the flat position in the base that it goes to, or -1."""
    indices = np.broadcast_to(indices, items).astype(np.intp)
    position = [*np.indices(items, sparse=True)]
    position[axis] = indices
    flat = sum(at * np.prod(base[k + 1 :], dtype=np.intp) for k, at in enumerate(position))
    return np.where((indices >= 0) & (indices < base[axis]), flat, -1)


def _turns(targets: Any) -> list[Any]:
    """The flat positions of the first item for each place, then of the second, and so on."""
    kept = np.flatnonzero(targets >= 0)
    order = kept[np.argsort(targets.flat[kept], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(*[targets.flat[order]] * 2)
    return np.split(order[np.argsort(ranks, kind="stable")], np.cumsum(np.bincount(ranks)))[:-1]


def _check_shapes(op: Op, base: Tensor, items: Tensor, indices: Tensor, axis: int) -> None:
    op.expect(indices.dtype in (I32, I64), "needs i32 or i64 indices")
    ranks = {len(each.shape) for each in (base, items, indices)}
    op.expect(len(ranks) == 1 and axis < len(base.shape), "has the wrong rank or axis")
    same = replaced(base.shape, axis) == replaced(items.shape, axis)
    op.expect(same, "needs values that differ from its base only along its axis")
    fits = all(have in (1, want) for have, want in zip(indices.shape, items.shape))
    op.expect(fits, "needs indices that broadcast to its values")


@irdl_op_definition
class ScatterOp(ArrayOp, Evaluable, Tileable):
    """`base`, with each of `values` joined to the element that its index names along `axis`.

    `kind` is `replace`, for which the last value stays, or an elementwise op that may take them in
    any order, as in a reduction. Narrow floats accumulate wide.
    The index `first` names the first element, and one outside the axis drops its value. `unique`
    promises that no two others are equal.
    """

    name = "array.scatter"
    kind = prop_def(TextAttr)
    base = operand_def(TensorType)
    values = operand_def(TensorType)
    indices = operand_def(TensorType)
    axis = prop_def(IntegerAttr)
    unique = opt_prop_def(FlagAttr, FlagAttr(False))
    first = opt_prop_def(IndexAttr, IndexAttr(0))
    result = result_def(TensorType)
    traits = traits_def(RemovedBy("expand-scatters"))

    LEAD: ClassVar[str] = "kind"

    def check(self) -> None:
        (base, values, indices), kind = self.inputs, self.kind.data
        self.expect(base == self.type, "gives the type of its first operand")
        self.expect(values.dtype == base.dtype, "needs values of its base's dtype")
        _check_shapes(self, base, values, indices, self.axis.data)
        self.expect(can_scatter(kind, base.dtype), f"cannot join with '{kind}'")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        (base, values, indices), kind, dtype = operands, self.kind.data, self.type.dtype
        indices = indices.astype(np.intp) - on.shape((self.first.data,))[0]
        targets = places(indices, self.axis.data, values.shape, base.shape)
        held = dtype if kind == REPLACE else dtypes.wide(dtype)
        if kind == "add" and dtypes.is_inexact(dtype):  # any order is allowed, so take the best
            held = np.result_type(held, dtypes.F64)
        result = np.array(dtypes.cast(base, held), order="C").reshape(-1)
        items, kept = dtypes.cast(values, held), targets >= 0
        if kind == REPLACE:
            result[targets[kept]] = items[kept]
        else:
            getattr(np, kind).at(result, targets[kept], items[kept])
        return [dtypes.cast(result.reshape(base.shape), dtype)]

    def tile(self, box: Box) -> Tile:
        """A part of the axis looks at all the items. That would not pay for a permutation."""
        axis, whole = self.axis.data, self.whole_along(self.axis.data, box)
        if self.unique.data:
            return whole
        return Tile(box, [box, *whole.operands[1:]], {"first": self.first.data + box[axis][0]})


def can_scatter(kind: str, dtype: DType) -> bool:
    if kind not in REORDERABLE:
        return kind == REPLACE
    try:
        loop = OPS[kind].resolve([Tensor(dtype)] * 2, promotion.Mode())
    except DTypeError:
        return False
    return {*loop.inputs, loop.output} == {dtype}


@irdl_op_definition
class PutOp(ArrayOp, Routine, Stateful):
    """The general scatter: n bases, n tensors of items, indices, and a region that joins them.

    The region takes the bases' elements and then the items, in order along `axis`. With `unique`,
    items that share a place are equal and replace it. With `atomic`, the region is that elementwise
    op, on integers. In both cases they can be taken all at once.
    """

    name = "array.put"
    bases = var_operand_def(TensorType)
    items = var_operand_def(TensorType)
    indices = operand_def(TensorType)
    axis = prop_def(IntegerAttr)
    unique = opt_prop_def(FlagAttr, FlagAttr(False))
    atomic = opt_prop_def(TextAttr, TextAttr(""))
    changed = var_result_def(TensorType)
    join = region_def("single_block")
    irdl_options = (SameVariadicOperandSize(),)
    traits = traits_def(IsolatedFromAbove())

    @property
    def overwritten(self) -> Sequence[SSAValue]:
        return self.bases

    def check(self) -> None:
        bases, items = ([*map(type_of, each)] for each in (self.bases, self.items))
        self.expect(bases and bases == self.types, "gives the types of its bases")
        alike = all(len({t.shape for t in each}) == 1 for each in (bases, items))
        self.expect(alike, "needs bases of one shape, and items of one shape")
        _check_shapes(self, bases[0], items[0], type_of(self.indices), self.axis.data)
        state = [Tensor(tensor.dtype) for tensor in bases]
        self.expect_region(0, state + [Tensor(tensor.dtype) for tensor in items], state)
        if kind := self.atomic.data:
            fits = all(tensor.dtype in ATOMICS.get(kind, ()) for tensor in bases + items)
            self.expect(fits, f"has no atomic '{kind}' of these dtypes")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        *both, indices = operands
        bases, items = both[: len(self.bases)], both[len(self.bases) :]
        targets = places(indices, self.axis.data, items[0].shape, bases[0].shape)
        results = [np.array(base, order="C").reshape(-1) for base in bases]
        for turn in _turns(targets):
            at = targets.flat[turn]
            given = [*(each[at] for each in results), *(each.flat[turn] for each in items)]
            for result, joined in zip(results, on.block(self.join.block, given)):
                result[at] = joined
        return [result.reshape(bases[0].shape) for result in results]

    def tile(self, box: Box) -> Tile:
        return self.whole_along(self.axis.data, box)
