"""The nested loops and the moves of whole states that a CPU's products are written with."""

from __future__ import annotations

from collections.abc import Callable

from castwise.dialects import kernel
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index
from castwise.ir.types import Tensor
from castwise.passes.schedule.products.terms import Position
from castwise.rewriting.loops import LoopBuilder, State


class Statements:
    def __init__(self, out: LoopBuilder) -> None:
        self.out = out

    def renamed(self, over: Bounds) -> Bounds:
        """With their extents in the variables of the new IR."""
        return tuple((name, self.out.renamed(extent)) for name, extent in over)

    def nested(self, over: Bounds, state: State, body: Callable[[Position, State], State]) -> State:
        """A loop for each variable."""
        if not over:
            return body({}, state)
        (name, extent), *inner = over

        def step(k: Index, state: State) -> State:
            return self.nested(tuple(inner), state, lambda at, s: body({name: k, **at}, s))

        return self.out.count(extent, state, step)

    def read(self, buffers: State, at: Index) -> State:
        return [self.out.one(kernel.LoadOp, (b,), Tensor(b.dtype), at=at) for b in buffers]

    def write(self, values: State, buffers: State, at: Index) -> None:
        for value, buffer in zip(values, buffers, strict=True):
            self.out.store(value, buffer, at)
