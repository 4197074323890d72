"""Finds the independent loops, and makes those around plain launches a variable of each launch."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.passes.map_loops.copying import HostCopier, body_of
from castwise.passes.map_loops.dependence import Analysis
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import traits


def _by_memory(launch: kernel.LaunchOp, over: Bounds) -> Bounds:
    """In the order of the axes that they move along, in the largest array that is stored."""
    positions = [op.position.data for op in launch.walk() if isinstance(op, kernel.StoreOp)]
    position = max(positions, key=len, default=())

    def axis(bound: tuple[str, Index]) -> int:
        return max((k for k, i in enumerate(position) if bound[0] in extents.names(i)), default=0)

    return tuple(sorted(over, key=axis))


class Widener(HostCopier):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self._around: Bounds = ()
        for op in function.walk():
            if isinstance(op, kernel.StepsOp) and Analysis(op, self.sizes).is_independent():
                op.set(independent=True)

    def _is_plain(self, op: Op, counters: frozenset[str]) -> bool:
        """Whether it is only launches, which have the same extents for all values of `counters`."""
        if isinstance(op, kernel.LaunchOp):
            lengths = [n for over in analysis.bounds_in(op) for _, n in over]
            return not op.group.data and counters.isdisjoint(extents.names(*lengths))
        if not isinstance(op, kernel.StepsOp) or not op.independent.data:
            return False
        ((name, count),) = op.over.data
        inner = (self._is_plain(each, counters | {name}) for each in body_of(op))
        return counters.isdisjoint(extents.names(count)) and all(inner)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, kernel.StepsOp) or not self._is_plain(op, frozenset()):
            return super().rewrite(op, operands)
        ((name, count),), outer = op.over.data, self._around
        if (number := self.number_of(count)) != 0:
            self._around += ((name, number),)
            self.inline(op.block(), ())
            self._around = outer
        return ()

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        if not self._around:
            return super().rewrite_launch(op)
        over = _by_memory(op, self._around + op.over.data)

        def body(*position: Index) -> None:
            with self.assuming(dict(zip((name for name, _ in over), position))):
                self.inline(op.block(), ())

        fields = traits(op) | {"why": "the steps of its loop are independent"}
        return self.launch(self.extents_of(over), body, **fields)
