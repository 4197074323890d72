"""Runs a `kernel.loop` in one work-item, as nested counted loops that add long sums in blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from castwise.dialects import kernel
from castwise.dialects.array import ElementwiseOp
from castwise.ir import dtypes, extents
from castwise.ir.extents import Index
from castwise.rewriting.loops import Advance, State
from castwise.rewriting.rewriter import Rewriter

_BLOCK = 16
"""A sum adds this many terms in order, then this many such blocks, and then the rest."""

Count: TypeAlias = Callable[[Index, State, Advance], State]
"""Emits a counted loop, from its extent, its first state and one iteration."""
Innermost: TypeAlias = Callable[[kernel.LoopOp, Index, State, Advance], State]
"""Like `Count`, for the loop that holds the body of the `kernel.loop`."""
Visit: TypeAlias = Callable[[Sequence[Index], State], State]
"""One point of a nest: from its position and the carried values, to the next carried values."""


def _joins_by(op: kernel.LoopOp, *names: str) -> bool:
    ops = (each for each in op.joining.ops if isinstance(each, ElementwiseOp)) if op.results else ()
    return any(each.row.name in names and dtypes.is_float(each.type.dtype) for each in ops)


def rounds(op: kernel.LoopOp) -> bool:
    return _joins_by(op, "add", "multiply", "hypot")


def divides(op: kernel.LoopOp) -> bool:
    return _joins_by(op, "divide")


class SerialLoops:
    """Where a method takes a `kernel.loop`, it reduces as that does. With None it only repeats."""

    def __init__(self, out: Rewriter, count: Count, innermost: Innermost | None = None) -> None:
        self._out, self._count, self._innermost = out, count, innermost

    def starts(self, op: kernel.LoopOp) -> State:
        return [self._out.values[identity] for identity in op.identities]

    def join(self, op: kernel.LoopOp, left: State, right: State) -> State:
        return self._out.inline(op.joining, left + right) if left else []

    def reduce(
        self,
        op: kernel.LoopOp,
        shape: Sequence[Index],
        state: State,
        items: Callable[[Sequence[Index]], State],
    ) -> State:
        """Joins to `state` the `items` of each position in `shape`."""
        return self.nest(op, shape, state, lambda at, total: self.join(op, total, items(at)))

    def nest(
        self, op: kernel.LoopOp | None, shape: Sequence[Index], state: State, visit: Visit
    ) -> State:
        if not shape:
            return visit((), state)

        def outer(first: Index, state: State) -> State:
            if op is None or not shape[1:]:
                return self.nest(op, shape[1:], state, lambda rest, s: visit((first, *rest), s))
            inner = self.nest(op, shape[1:], self.starts(op), lambda r, s: visit((first, *r), s))
            return self.join(op, state, inner)

        return self.along(op, shape[0], state, outer)

    def along(
        self,
        op: kernel.LoopOp | None,
        count: Index,
        state: State,
        advance: Advance,
        most: int | None = None,
    ) -> State:
        """One loop, in blocks if `op` is a long sum. `most` bounds `count`, where that is known."""
        most = most or extents.upper_bound(count)
        if op is None or not rounds(op) or (most is not None and most <= _BLOCK):
            if op is None or self._innermost is None:
                return self._count(count, state, advance)
            return self._innermost(op, count, state, advance)
        size = _BLOCK if most is not None and most <= _BLOCK**2 else _BLOCK**2

        def block(which: Index, state: State) -> State:
            left, first = extents.minimum(size, count - which * size), which * size
            total = self.along(op, left, self.starts(op), lambda k, s: advance(first + k, s), size)
            return self.join(op, state, total)

        return self._count(extents.ceil_div(count, size), state, block)
