"""How values flow through one step of a `kernel.stencil`."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import array, kernel
from castwise.ir import extents
from castwise.ir.op import Op, indices_of, ops_of, yielded
from castwise.rewriting.spelling import is_one_instruction

_FUNCTION = 12


class Reach(NamedTuple):
    """Along one axis, how far the points lie that a value depends on."""

    before: int = 0
    after: int = 0

    def moved(self, by: int) -> Reach:
        return Reach(max(self.before - by, 0), max(self.after + by, 0))


class Flow:
    def __init__(self, stencil: kernel.StencilOp) -> None:
        launch, block = stencil.parent_op(), stencil.block()
        assert isinstance(launch, kernel.LaunchOp)
        self.stencil, self.shape = stencil, stencil.grid
        self.variables = [name for name, _ in launch.over.data]
        ((self.counter, self.count),) = stencil.over.data
        self.ops = list(ops_of(block))
        self.before: list[SSAValue] = list(block.args)
        self.after = list(yielded(block))
        self.changing = set(self.before)
        """The values that are computed again at each step."""
        self.axes = {v: frozenset(range(len(t.shape))) for v, t in zip(self.before, stencil.inputs)}
        """Along which a value differs from point to point."""
        self.level = dict.fromkeys(self.before, 0)
        """How many exchanges between neighbours a value waits for."""
        self.reach = dict.fromkeys(self.before, [Reach()] * len(self.shape))
        self.shared: dict[SSAValue, list[tuple[int, ...]]] = {}
        """The values that neighbours read, with their offsets."""
        for op in self.ops:
            self._follow(op)
        self.levels = max(self.level.values())
        self.step_reach = self._furthest(self.after)

    def _furthest(self, values: Iterable[SSAValue]) -> list[Reach]:
        found = [[Reach()] * len(self.shape), *(self.reach[value] for value in values)]
        return [Reach(*map(max, zip(*along))) for along in zip(*found)]

    def _follow(self, op: Op) -> None:
        (value,), names = op.results, extents.names(*indices_of(op))
        operands = [operand for operand in op.operands if operand in self.level]
        own = frozenset(axis for axis, name in enumerate(self.variables) if name in names)
        self.axes[value] = own.union(*(self.axes[operand] for operand in operands))
        self.level[value] = max((self.level[operand] for operand in operands), default=0)
        self.reach[value] = self._furthest(operands)
        if isinstance(op, kernel.NeighbourOp) and self.axes[value]:
            self.shared.setdefault(op.source, []).append(op.offsets)
            self.level[value] += 1
            self.reach[value] = [each.moved(by) for each, by in zip(self.reach[value], op.offsets)]
            self.changing.add(value)
        elif self.counter in names or not self.changing.isdisjoint(operands):
            self.changing.add(value)

    @functools.cached_property
    def fields(self) -> list[SSAValue]:
        """The values before a step of the fields that have axes."""
        return [value for value in self.before if self.axes[value]]

    @functools.cached_property
    def coefficients(self) -> list[SSAValue]:
        """What each step uses that differs from point to point, but not from step to step."""
        steps = (op for op in self.ops if op.results[0] in self.changing)
        used = dict.fromkeys([*(operand for op in steps for operand in op.operands), *self.after])
        return [value for value in used if self.axes.get(value) and value not in self.changing]

    @functools.cached_property
    def per_point(self) -> list[Op]:
        """The ops that each point runs at each step."""
        ops = (op for op in self.ops if not isinstance(op, kernel.NeighbourOp | array.BitcastOp))
        return [op for op in ops if op.results[0] in self.changing and self.axes[op.results[0]]]

    @functools.cached_property
    def instructions(self) -> int:
        """About how many they come to."""
        functions = (op for op in self.per_point if isinstance(op, array.ElementwiseOp))
        long = sum(not is_one_instruction(op.row.name, op.inputs[-1].dtype) for op in functions)
        return len(self.per_point) + _FUNCTION * long

    @functools.cached_property
    def streamed(self) -> list[Op]:
        """The ops that need the point's position, as a load of `forcing[t, i, j]` does."""
        variables = set(self.variables)
        return [op for op in self.per_point if variables & extents.names(*indices_of(op))]
