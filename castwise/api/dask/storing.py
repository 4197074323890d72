"""Chooses the values that get a stage of their own, though their users could compute them.

The steps of an unrolled loop then share a few short programs, and none of them computes all the
earlier steps again. The *depth* of a value is the most shifts along a chunked axis and stages that
lie on one path to it, since the last value that was stored.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.api.dask.layout import Layouts
from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.op import Op
from castwise.ir.types import type_of

_DEEPEST = 2


class Storing:
    """It is asked `before` and `after` each op, in order."""

    def __init__(self, func: FuncOp, layouts: Layouts) -> None:
        self._func, self._layouts = func, layouts
        self._depths: dict[SSAValue, int] = {}
        self._edged: set[SSAValue] = set()
        """The values whose program differs from block to block."""
        self.carried: set[SSAValue] = set()
        """What the steps of the unrolled loops leave for the next."""

    def before(self, op: Op, is_stage: bool = False) -> Sequence[SSAValue]:
        """If `op` goes deeper, the value that it is best to start afresh from."""
        if is_stage and (shared := self._shared_edges(op)):
            return shared
        if self._depth(op) < _DEEPEST or not (is_stage or self._shifts(op)):
            return ()
        passed, user = [], op
        while self._depth(user) >= _DEEPEST:
            passed.append(value := max(user.operands, key=self._depth_of))
            if self._is_compact(value) and (value.has_more_than_one_use() or not is_stage):
                self._depths.update(dict.fromkeys(passed, 0))
                self._edged.difference_update(passed)
                return [value]
            assert isinstance(value.owner, Op)
            user = value.owner
        return ()

    def _shared_edges(self, op: Op) -> Sequence[SSAValue]:
        """An assigned or padded array that others use too would else be compiled twice."""
        pending = [value for value in op.operands if value in self._edged]
        while pending:
            if (value := pending.pop()).has_more_than_one_use() and self._is_compact(value):
                self._edged.discard(value)
                self._depths[value] = 0
                return [value]
            assert isinstance(value.owner, Op)
            pending = [each for each in value.owner.operands if each in self._edged]
        return ()

    def after(self, op: Op, is_stage: bool = False) -> Sequence[SSAValue]:
        depth = self._depth(op) + (is_stage or self._shifts(op))
        stored = [value for value in op.results if value in self._layouts.unsplit]
        if not is_stage:
            stored += [value for value in op.results if self._ends_a_step(value, depth)]
        self._depths.update((value, 0 if value in stored else depth) for value in op.results)
        if not is_stage and (self._edged.intersection(op.operands) or self._layouts.has_edges(op)):
            self._edged.update(value for value in op.results if value not in stored)
        return stored

    def _ends_a_step(self, value: SSAValue, depth: int) -> bool:
        if value not in self.carried or not self._is_compact(value):
            return False
        if isinstance(value.owner, array.UpdateOp):
            # A record that is written at another place in each step is best left to the end.
            return depth > 0 and value.has_more_than_one_use()
        return depth > 0 or self._layouts.is_split(value, range(len(type_of(value).shape)))

    def _depth_of(self, value: SSAValue) -> int:
        return self._depths.get(value, 0)

    def _depth(self, op: Op) -> int:
        return max(map(self._depth_of, op.operands), default=0)

    def _shifts(self, op: Op) -> bool:
        if isinstance(op, array.ExtendOp):
            return self._layouts.is_split(op.source, [op.axis.data])
        if not isinstance(op, array.ViewOp):
            return False
        at = enumerate(op.at.data)
        moved = [k for k, index in at if extents.names(index) and not extents.is_name(index)]
        return self._layouts.is_split(op.source, moved)

    def can_store(self, value: SSAValue) -> bool:
        """What a loop carries is held by NumPy too, however large it is."""
        return value in self.carried or self._is_compact(value)

    def _is_compact(self, value: SSAValue) -> bool:
        """Whether it is no view, and no larger than a few arguments."""
        size, *others = (math.prod(self._layouts.shape_of(v)) for v in (value, *self._func.args))
        return not isinstance(value.owner, array.AliasOp) and size <= 4 * max(others)
