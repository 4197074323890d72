"""Emits the arithmetic of a scan along one line, or along a vector of lines side by side."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition, undecided
from castwise.ir.types import Tensor
from castwise.passes.schedule.scans.scan import BLOCK, Scan
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.loops import LoopBuilder, State

Start: TypeAlias = State | None
"""What comes before some items. None is for nothing, and saves a join."""
Step: TypeAlias = Callable[[Index, Start], State]
"""From the number of a step and its start, to the total of its items."""


def width_of(state: State) -> int:
    return kernel.lanes_of(state[0].type)


class Line:
    """`names` gives the launch's variables for each of its `width` lanes."""

    def __init__(
        self,
        out: LoopBuilder,
        scan: Scan,
        names: Callable[[Index], Mapping[str, Index]] = lambda lane: {},
        width: int = 1,
    ) -> None:
        self.out, self.scan, self.names, self.width = out, scan, names, width

    def identity(self, width: int = 0) -> State:
        self.out.rewrite_all(self.scan.starting)
        scalars = [self.out.values[value] for value in self.scan.identities]
        return self.spread(scalars, width or self.width)

    def spread(self, state: State, width: int) -> State:
        return [self.out.broadcast(value, (width,) if width > 1 else ()) for value in state]

    def pick(self, parts: Sequence[Value], lanes: Sequence[int]) -> Value:
        tensor = Tensor(parts[0].dtype, (len(lanes),) if lanes[1:] else ())
        return self.out.one(kernel.ShuffleOp, parts, tensor, pick=tuple(lanes))

    def join(self, left: Start, right: State) -> State:
        """A scalar on the left is joined to each lane on the right."""
        if left is None:
            return right
        shared = left if width_of(left) < width_of(right) else []

        def scalars(lane: Index, both: State) -> State:
            first, second = shared or both[: len(right)], both[-len(right) :]
            joined: State = []
            for op in self.scan.joins:
                own = slice(len(joined), len(joined) + len(op.results))
                joined += self.out.inline(op.block(), first[own] + second[own])
            return joined

        return self.out.each_of(width_of(right), right if shared else left + right, scalars)

    def after(self, left: Start, right: Start) -> Start:
        return left if right is None else self.join(left, right)

    def either(self, conditions: Sequence[Condition], chosen: State, otherwise: Start) -> State:
        if undecided(conditions, self.out.ranges) == ():
            return chosen
        width = width_of(chosen)
        (test,) = self.spread([self.out.test(conditions)], width)
        return [fn.where(test, *pair) for pair in zip(chosen, otherwise or self.identity(width))]

    def item(self, lane: Index, at: Index) -> State:
        with self.out.assuming({**self.names(lane), self.scan.name: at}):
            self.out.rewrite_all(self.scan.making)
        return [self.out.values[item] for item in self.scan.items]

    def use(self, lane: Index, at: Index, prefix: State) -> State:
        self.out.values.update(zip(self.scan.prefixes, prefix))
        with self.out.assuming({**self.names(lane), self.scan.name: at}):
            self.out.rewrite_all(self.scan.using)
        return []

    def items(self, at: Index) -> State:
        return self.out.each_of(self.width, [], lambda lane, _: self.item(lane, at))

    def finish(self, at: Index, prefixes: State) -> None:
        self.out.each_of(self.width, prefixes, lambda lane, own: self.use(lane, at, own))

    def in_order(
        self, first: Index, count: Index, start: Start, *, stores: bool, base: Start = None
    ) -> State:
        """Joins `count` items to `start`. The prefixes that it `stores` come after `base`."""

        def advance(k: Index, state: State) -> State:
            state = self.join(state, self.items(first + k))
            if stores:
                self.finish(first + k, self.join(base, state))
            return state

        return self.out.count(count, start or self.identity(), advance)

    def chain(self, count: Index, levels: int, base: Start, step: Step, width: int = 0) -> State:
        """The total of `count` steps, without `base`. It is carried in `levels` tiers of blocks."""
        size = BLOCK ** (levels - 1)

        def advance(k: Index, own: State) -> State:
            start = self.join(base, own)
            if levels == 1:
                return self.join(own, step(k, start))
            left = extents.minimum(size, count - k * size)
            inner = self.chain(left, levels - 1, start, lambda j, s: step(k * size + j, s), width)
            return self.join(own, inner)

        return self.out.count(extents.ceil_div(count, size), self.identity(width), advance)

    def total(self, states: Sequence[State]) -> State:
        return functools.reduce(self.join, states)

    def read(self, arrays: Sequence[Value], at: Index, aligned: bool = False) -> State:
        """A state, from one array for each of its values."""
        shape = (self.width,) if self.width > 1 else ()
        fields = {"at": at, "aligned": aligned and bool(shape)}
        return [self.out.one(kernel.LoadOp, (a,), Tensor(a.dtype, shape), **fields) for a in arrays]

    def write(
        self, state: State, arrays: Sequence[Value], at: Index, aligned: bool = False
    ) -> None:
        for value, array in zip(state, arrays):
            self.out.store(value, array, at, aligned=aligned and self.width > 1)
