"""Finds the length of a window whose ends come from data, as in `x[k : k + 3]`."""

from __future__ import annotations

import collections
from typing import Any

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.folding import fold
from castwise.frontend.tracing.indices import is_from_data
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.operands import constant_in
from castwise.ir import dtypes

_SIGNS: dict[Any, tuple[int, ...]] = {
    array.CastOp: (1,),
    OP_CLASSES["add"]: (1, 1),
    OP_CLASSES["subtract"]: (1, -1),
}
_MAX_DEPTH = 8


def in_a_batch() -> bool:
    return any(scope.transform == "cw.vmap" for scope in current().regions)


def _number_in(node: Node) -> int | None:
    """A batch needs the length itself, so there the trace is specialised on the host's ints."""
    if isinstance(number := constant_in(node), int):
        return number
    return int(fold(current(), node)) if node.known and in_a_batch() else None


def _add_terms(
    terms: collections.Counter[Node | None], node: Node, factor: int, depth: int
) -> None:
    """Adds `factor * node`. `terms` has the factor of each unknown, and under None a number."""
    if (number := _number_in(node)) is not None:
        terms[None] += factor * number
        return
    given = [current().graph.nodes[each] for each in node.operands]
    narrows = node.op is array.CastOp and node.type.dtype != dtypes.I64
    are_wide = all(each.type.dtype in (dtypes.I32, dtypes.I64) for each in (node, *given))
    if depth and are_wide and not narrows:
        if node.op in _SIGNS:
            for operand, sign in zip(given, _SIGNS[node.op]):
                _add_terms(terms, operand, factor * sign, depth - 1)
            return
        for scale, operand in (given, given[::-1]) if node.op is OP_CLASSES["multiply"] else ():
            if (number := _number_in(scale)) is not None:
                _add_terms(terms, operand, factor * number, depth - 1)
                return
    terms[node] += factor


def constant_gap(start: Any, stop: Any) -> int | None:
    """`stop - start`, if both come from data and that cancels."""
    if not (is_from_data(start) and is_from_data(stop)):
        return None
    terms = collections.Counter[Node | None]()
    _add_terms(terms, stop.node, 1, _MAX_DEPTH)
    _add_terms(terms, start.node, -1, _MAX_DEPTH)
    gap = terms.pop(None, 0)
    return None if any(terms.values()) else gap
