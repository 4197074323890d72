"""Whether two traced values are one computation, as the masks of `a[v > t] = b[t < v]` are.

The graph merges only exact repeats. Two nodes stay apart if sizes were found equal in between, if a
number is passed once for each, or if the operands of a symmetric op were written the other way.
"""

from __future__ import annotations

import heapq
from collections.abc import Hashable
from typing import Any

from castwise.dialects.array import ElementwiseOp
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.graph import Graph, Node
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tape import Slot
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Expr

_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
_ON_BOOLS = {
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
_SYMMETRIC = (
    *("add", "multiply", "equal", "not_equal", "hypot"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "logical_and", "logical_or", "logical_xor"),
)


def _unshared(graph: Graph, left: Node, right: Node) -> list[Node]:
    """The nodes of either, back to where the two meet, each after its operands."""
    sides = {left.number: {"left"}, right.number: {"right"}}
    pending, found = sorted(-number for number in sides), []
    while pending:
        node = graph.nodes[-heapq.heappop(pending)]  # the latest, so all its users have been seen
        if len(sides[node.number]) == 1:
            found.append(node)
            for operand in node.operands:
                if operand not in sides:
                    heapq.heappush(pending, -operand)
                sides.setdefault(operand, set()).update(sides[node.number])
    return found[::-1]


def _spelling(node: Node, operands: list[int]) -> Hashable:
    """One of the ways to write the op on these operands, the same for all of them."""
    if node.op is None or not issubclass(node.op, ElementwiseOp):
        return node.op, *operands
    name = node.op.ROW.name
    if name in _MIRRORED:
        return _MIRRORED[name], *reversed(operands)
    name = _ON_BOOLS.get(name, name) if node.type.dtype == BOOL else name
    return name, *(sorted(operands) if name in _SYMMETRIC else operands)


def are_equal(trace: Trace, left: Node, right: Node) -> bool:
    if left is right:
        return True
    numbers = {
        given.node: repr(given.source)
        for given in trace.inputs.values()
        if type(given.source) is not Slot and is_number(given.source)
    }

    def resolved(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(resolved, value))
        return trace.symbols.resolve(value) if isinstance(value, Expr) else value

    first_with_form: dict[Hashable, int] = {}
    standing_for: dict[int, int] = {}
    for node in _unshared(trace.graph, left, right):
        operands = [standing_for.get(number, number) for number in node.operands]
        is_input = node.op is None and not operands
        origin = numbers.get(node, node) if is_input else _spelling(node, operands)
        form = origin, resolved((node.type, node.fields))
        standing_for[node.number] = first_with_form.setdefault(form, node.number)
    return standing_for.get(left.number) == standing_for.get(right.number)
