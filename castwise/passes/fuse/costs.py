"""What it costs to compute one element of a value again, instead of reading it from memory."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.dialects.array import ElementwiseOp
from castwise.ir import extents
from castwise.ir.extents import Shape
from castwise.ir.index_maps import long_axes
from castwise.ir.interfaces import Alias, Fusible, Pointwise
from castwise.ir.op import Op
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.rewriting.spelling import is_one_instruction

_FUNCTION_WORK = 12
_MOST_OPS = 96
"""A value made of more ops than this is never computed twice, so they need not be counted."""


class Cost(NamedTuple):
    ops: Mapping[Op, int] | None = {}
    """The work of each op behind an element, or None if that is too much to count."""
    streams: frozenset[SSAValue] = frozenset()
    """Up to three of the values that it reads in full, and not under a broadcast."""
    reduces: bool = False
    """A fold is behind it, and not under a broadcast."""
    depth: int = 0
    """The most folds on any path from an argument. Folds of one depth are independent."""
    product: int = 0
    """The depth of the last matrix product that is behind it and not under a broadcast, or 0."""
    fastest: int | None = None
    """The axis along which what it reads is contiguous, unless that is its last."""
    crosswise: bool = False
    """The fold behind it reads memory in another order than its own."""

    @property
    def work(self) -> float:
        return math.inf if self.ops is None else sum(self.ops.values())


def _work(op: Op) -> int:
    if isinstance(op, ElementwiseOp):
        return 1 if is_one_instruction(op.row.name, op.inputs[-1].dtype) else _FUNCTION_WORK
    assert isinstance(op, Fusible)
    return op.WORK


def _repeats(op: Op) -> bool:
    """Whether it is a broadcast, or a view that has an axis along which nothing moves."""
    if not isinstance(op, array.ViewOp):
        return isinstance(op, array.BroadcastOp)
    used, axes = extents.names(*op.at.data), extents.by_axis(op.type.shape)
    return any(name not in used and extent != 1 for name, extent in axes.items())


def _unless_last(axis: int | None, shape: Shape) -> int | None:
    return None if axis is None or not long_axes(shape[axis + 1 :]) else axis


def _fastest(op: Op, operands: list[Cost], sizes: Sizes) -> int | None:
    axis = next((cost.fastest for cost in operands if cost.fastest is not None), None)
    if not isinstance(op, Alias):
        return axis if isinstance(op, Pointwise) else None
    if axis is None and isinstance(op, array.ReshapeOp):
        return None
    long = [k for k, extent in enumerate(type_of(op.source).shape) if extent != 1]
    if not long:
        return None
    (source,) = op.sources(extents.axis_symbols(len(op.type.shape)), sizes)
    used = extents.names(source.position[long[-1] if axis is None else axis])
    axes = (k for k in range(len(op.type.shape)) if f"d{k}" in used)
    return _unless_last(max(axes, default=None), op.type.shape)


def cost_of(op: Op, operands: list[Cost], sizes: Sizes, in_loop: bool) -> Cost:
    depth = max((cost.depth for cost in operands), default=0)
    if isinstance(op, array.FoldOp):
        crosswise = any(cost.fastest is not None for cost in operands)
        made = frozenset(op.results)
        return Cost(None, made, not op.running.data, depth + 1, crosswise=crosswise)
    listed = in_loop and isinstance(op, array.InterleaveOp) and not op.inputs[0].shape
    if listed or _repeats(op):  # what is behind it is cheap, or computed once
        return Cost({op: 1}, depth=depth)
    ops: dict[Op, int] | None = None
    if not isinstance(op, array.RepeatOp) and all(cost.ops is not None for cost in operands):
        ops = {op: _work(op)}
        for cost in operands:
            ops.update(cost.ops or {})
    streams = frozenset().union(*(cost.streams for cost in operands))
    return Cost(
        ops if ops is not None and len(ops) <= _MOST_OPS else None,
        frozenset(list(streams)[:3]),
        any(cost.reduces for cost in operands),
        depth,
        max((cost.product for cost in operands), default=0),
        _fastest(op, operands, sizes),
        any(cost.crosswise for cost in operands),
    )


def in_memory(value: SSAValue, depth: int = 0, order: tuple[int, ...] = ()) -> Cost:
    """`order` has the leading axes from slowest to fastest, unless they are in C order."""
    shape = type_of(value).shape
    fastest = _unless_last(order[-1], shape[: len(order)]) if order else None
    return Cost(streams=frozenset([value] if shape else []), depth=depth, fastest=fastest)
