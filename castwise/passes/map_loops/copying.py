"""Copies the host's ops, with their names replaced by index expressions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents, ranges
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index
from castwise.ir.op import Op, ops_of
from castwise.ir.sizes import Condition, undecided
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder


def body_of(op: Op, region: int = 0) -> list[Op]:
    return list(ops_of(op.block(region)))


class HostCopier(LoopBuilder):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.offsets: dict[SSAValue, Index] = {}
        """Where the content of an old buffer now starts."""
        names = (f"t{number}" for number in itertools.count())
        self._counters = (name for name in names if name not in self.size_names)

    def new_name(self) -> str:
        return next(self._counters)

    def number_of(self, count: Index) -> Index:
        """The number of steps that a loop with this count takes."""
        fewest = ranges.least(count, self.sizes.moving)
        counts = fewest is not None and extents.is_nonnegative(fewest)
        return count if counts else extents.maximum(0, count)

    def steps(self, count: Index, body: Callable[[Index], object], *, independent: bool) -> None:
        name = self.new_name()
        block = self.statements(lambda: body(extents.symbol(name)))
        self.emit(kernel.StepsOp, (), (), (block,), over=((name, count),), independent=independent)

    def only_if(self, conditions: Iterable[Condition], body: Callable[[], object]) -> None:
        if left := undecided(conditions):
            arms = self.statements(body), self.statements(lambda: None)
            self.emit(kernel.ChooseOp, (), (), arms, when=left)
        elif left is not None:
            body()

    def bounds(self, over: Bounds) -> Bounds:
        return tuple((name, self.renamed(limit)) for name, limit in over)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, kernel.HostOp):
            return super().rewrite(op, operands)
        fields = self.settings(op) | ({"over": self.bounds(op.defines)} if op.defines else {})
        return self.emit(type(op), operands, (), self.regions(op), **fields)
