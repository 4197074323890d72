"""Computes, while tracing, a value that depends on no array argument."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from castwise.backends.reference import evaluate
from castwise.dialects import array
from castwise.dialects.function import Options, Port
from castwise.frontend.tracing import precision
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.emit import Listing
from castwise.frontend.tracing.graph import Node, names_in
from castwise.frontend.tracing.tape import Slot
from castwise.ir import dtypes, extents


def fold(trace: Trace, node: Node) -> NDArray[Any]:
    """The elements of a `known` node, read-only."""
    if node not in trace.evaluated:
        nodes = trace.graph.needed_for([node])
        needed = set(nodes)
        inputs = [given for given in trace.inputs.values() if given.node in needed]
        values = [trace.force(s) if type(s) is Slot else s for _, _, s in inputs]
        for name in sorted(trace.symbols.values.keys() & frozenset().union(*map(names_in, nodes))):
            trace.symbols.reveal((extents.symbol(name),))
        mode = trace.declared_mode
        options = Options(mode.name, working_float=dtypes.name_of(mode.working))
        arguments = [(given.node, Port(scalar=given.port.scalar)) for given in inputs]
        listing = Listing(
            "constant", trace.place, options, trace.symbols, nodes, arguments, [(node, Port())]
        )
        (trace.evaluated[node],) = evaluate(listing.module(), values)
        trace.evaluated[node].flags.writeable = False
    result: NDArray[Any] = trace.evaluated[node]
    return result


def fold_for_python(trace: Trace, node: Node) -> NDArray[Any]:
    """Like `fold`, for `float()` and its kin: a value that is carried wide keeps its digits."""
    if precision.is_lossy(node):
        node = trace.add(array.CastOp, [node], precision.widened_type(node.type))
    return fold(trace, node)
