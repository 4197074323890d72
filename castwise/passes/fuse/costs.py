"""What it costs to compute one element of a value again, instead of reading it from memory."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.dialects.array import ElementwiseOp
from castwise.ir import extents
from castwise.ir.interfaces import Fusible
from castwise.ir.op import Op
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


def cost_of(op: Op, operands: list[Cost], in_loop: bool) -> Cost:
    depth = max((cost.depth for cost in operands), default=0)
    if isinstance(op, array.FoldOp):
        return Cost(None, frozenset(op.results), not op.running.data, depth + 1)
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
    )


def in_memory(value: SSAValue, depth: int = 0) -> Cost:
    return Cost(streams=frozenset([value] if type_of(value).shape else []), depth=depth)
