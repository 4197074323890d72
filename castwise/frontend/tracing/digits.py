"""Runs a whole library function in float64, where `"stable"` narrows only its operands' types."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from castwise.frontend.tracing import precision
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.node import Precision
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import C64, F32


def with_all_digits(function: Callable[..., Sequence[Tracer]], *arrays: Tracer) -> list[Tracer]:
    """`function(*arrays)`, for one whose loops or ops would round a value that is carried wide.

    If the floats among `arrays` all stand for NumPy's doubles, it gets those doubles. Its own
    floating results then stand for doubles too.
    """
    trace, floats = current(), [each.node for each in arrays if dtypes.is_inexact(each.dtype)]
    if not all(map(precision.is_narrowed, floats)) or not any(map(precision.is_lossy, floats)):
        return list(function(*arrays))
    graph, first = trace.graph, len(trace.graph.nodes)

    def widened(x: Tracer) -> Tracer:
        if not dtypes.is_inexact(x.dtype):
            return x
        return Tracer(graph.in_double(x.node, precision.widened(x.dtype), trace.here()))

    def narrowed(x: Tracer) -> Tracer:
        if not dtypes.is_double(x.dtype):
            return x
        found = Precision(precision.common_grade(floats))
        return Tracer(graph.narrowed(x.node, C64 if dtypes.is_complex(x.dtype) else F32, found))

    results = [narrowed(each) for each in function(*map(widened, arrays))]
    for node in graph.nodes[first:]:
        node.is_twin |= dtypes.is_double(node.type.dtype) and not node.type.weak
    return results
