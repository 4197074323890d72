"""Runs a loop's step or a branch's side into a region of its own, and then undoes its effects."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from castwise.errors import TraceError
from castwise.frontend.flow.heap import Heap, Spot
from castwise.frontend.numbers.nodes import op
from castwise.frontend.state.runs import GrownList
from castwise.frontend.tracing.cells import Cell, State
from castwise.frontend.tracing.context import Scope, Trace
from castwise.frontend.tracing.node import Node, Region
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.sizes import Condition


class Trial:
    """It begins when it is made. In it, `conditions` hold."""

    def __init__(
        self,
        trace: Trace,
        heap: Heap,
        conditions: Sequence[Condition] = (),
        *,
        append: Callable[[Any, Any], bool] | None = None,
    ) -> None:
        self._append = append
        self._trace, self._heap, self._conditions = trace, heap, conditions
        self.region = Region(open=False)
        self.first, self._checks = len(trace.graph.nodes), len(trace.checks)
        self._frozen = len(heap.frozen.entries)
        self.nodes: list[Node] = []
        """Those made until its end, in whatever region."""
        self.spots: dict[Spot, Any] = {}
        self.cells: dict[Cell, State] = {}
        """What it has left in the older ones that it changed."""
        self.refusal: TraceError | None = None
        """Why `spots` is not all that it did."""
        self._running = contextlib.ExitStack()
        self.scope = self._running.enter_context(self._inside())

    @contextlib.contextmanager
    def _inside(self) -> Iterator[Scope]:
        trace, scope = self._trace, Scope(self._heap.opaque, self._heap.add, append=self._append)
        trace.regions.append(scope)
        try:
            with trace.graph.within(self.region), trace.symbols.scope(self._conditions):
                for cell, state in self.cells.items():
                    cell.change(state)
                yield scope
        finally:
            trace.regions.pop()
            self.cells = {cell: cell.state for cell in scope.cells if cell.region.open}
            for cell, state in scope.cells.items():
                cell.state = state

    def end(self) -> None:
        self._running.close()
        self.nodes = self._trace.graph.nodes[self.first :]
        self.spots, self.refusal = self._heap.undo()

    def resumed(self) -> contextlib.AbstractContextManager[Scope]:
        """For reading values as they were at its end."""
        return self._inside()

    def has_checks(self) -> bool:
        return len(self._trace.checks) > self._checks

    def discard(self) -> None:
        """No op will hold the region. Later trials must have been discarded too."""
        while len(self._trace.checks) > self._checks:
            self._trace.checks.popitem()
        del self._heap.frozen.entries[self._frozen :]


def cell_of(part: Any) -> Cell | None:
    """The memory of an array that could be written to through another name."""
    is_array = isinstance(part, Tracer) and type(part) is not GrownList
    return part.cell if is_array and not part.scalar else None


def kin_of(*parts: Any) -> dict[Cell, None]:
    """All the cells that one of these arrays may be in."""
    return {each: None for cell in map(cell_of, parts) if cell for each in (cell, *cell.kin)}


def may_share(left: Any, right: Any) -> bool:
    return cell_of(left) in kin_of(right)


def may_be_one(left: Tracer, right: Tracer) -> bool:
    """Whether the data may decide if `left is right`."""
    return left.cell is not right.cell and not kin_of(left).keys().isdisjoint(kin_of(right))


def same_array(left: Tracer, right: Tracer) -> DeviceNumber:
    if left.path or right.path or not (left.cell.is_whole and right.cell.is_whole):
        raise TraceError("the data decides whether these are one array; keep a flag that says so")
    return DeviceNumber.of_node(op("equal", left.cell.identity(), right.cell.identity()))


def relate(values: Sequence[Any], sources: Sequence[Sequence[Any]]) -> None:
    """`values` are those in one of the rows of `sources`, so they share memory as those do."""
    found = {}
    for k, value in enumerate(values):
        if cell := cell_of(value):
            older = kin_of(*(row[k] for row in sources))
            others = (j for j in range(k) if any(may_share(row[k], row[j]) for row in sources))
            found[cell] = [*(c for c in older if c.region.open), *(values[j].cell for j in others)]
    for cell, kin in found.items():
        cell.relate(kin)
