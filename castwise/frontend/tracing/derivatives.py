"""The ops behind the derivatives, on tracers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from castwise.dialects import array
from castwise.frontend.tracing import precision
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.primitives import asarray, full, order_of, type_of
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.op import Op


def watch(value: Any, tag: int | None = None) -> Tracer:
    """A variable for `vjp` or `jvp`. Keep a `copy()`, in case the traced code writes to it."""
    source, trace = asarray(value), current()
    tag = len(trace.graph.nodes) if tag is None else tag
    node = trace.add(array.WatchOp, [source.node], type_of(source), tag=tag)
    node.known = False  # computing it while tracing would lose its gradient
    return _in_place_of(source, node)


def _in_place_of(source: Tracer, node: Node) -> Tracer:
    result = Tracer(node, order_of([source], source.ndim))
    result.scalar = source.scalar
    return result


def stopped(value: Any) -> Tracer:
    """`value`, with no derivative. If it is carried in float64, it stays so."""
    source, trace = asarray(value), current()
    node = trace.add(array.AttachOp, [source.node], type_of(source))
    if precision.is_narrowed(source.node):
        twin = trace.graph.twin_of(source.node)
        twin = twin and trace.add(array.AttachOp, [twin], twin.type)
        node = trace.graph.regraded(node, source.node.precision, twin)
    return _in_place_of(source, node)


def standing_for(source: Tracer, node: Node) -> Tracer:
    """`node`, which has the value of `source` and another derivative, with the digits of that."""
    graph = current().graph
    if precision.is_lossy(source.node):
        twin = graph.twin_beside(node, stopped(source).node)
        node = graph.regraded(node, source.node.precision, twin)
    return _in_place_of(source, node)


def _fitted(values: Sequence[Any], models: Sequence[Node]) -> list[Node]:
    return [full(m.type.shape, v, m.type.dtype).node for v, m in zip(values, models, strict=True)]


def _results(op: type[Op], operands: Sequence[Node], models: Sequence[Tracer]) -> list[Tracer]:
    """They have the types of `models`, which are some of the operands."""
    if not models:
        return []
    trace, likes = current(), tuple(operands.index(model.node) for model in models)
    node = trace.add(op, operands, models[0].node.type, likes=likes)
    results = [Tracer(trace.add(None, [node], m.node.type, result=k)) for k, m in enumerate(models)]
    for result, model in zip(results, models):
        result.scalar = model.scalar
    return results


def vjp(
    outputs: Sequence[Tracer], seeds: Sequence[Any], variables: Sequence[Tracer]
) -> list[Tracer]:
    """Each variable's gradient. A cotangent is cast and broadcast to the type of its output."""
    results, watched = ([each.node for each in group] for group in (outputs, variables))
    return _results(array.VjpOp, [*results, *_fitted(seeds, results), *watched], variables)


def jvp(
    outputs: Sequence[Tracer], variables: Sequence[Tracer], seeds: Sequence[Any]
) -> list[Tracer]:
    """Each output's tangent. If the seeds were traced before the variables, no op runs twice."""
    results, watched = ([each.node for each in group] for group in (outputs, variables))
    return _results(array.JvpOp, [*results, *watched, *_fitted(seeds, watched)], outputs)
