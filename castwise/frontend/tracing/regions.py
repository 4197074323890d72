"""Loops and branches for the library's own functions, whose source is not rewritten.

A step or a side may read any array, and may write to those that it is given or makes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from castwise.dialects import array
from castwise.frontend.tracing import operands, precision, primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.node import Node, Region
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Index
from castwise.ir.types import Tensor


def _yields(values: Sequence[Any], types: Sequence[Tensor]) -> list[int]:
    pairs = zip(values, types, strict=True)
    fitted = (primitives.full(tensor.shape, value, tensor.dtype) for value, tensor in pairs)
    return [operands.convert(each.node, each.dtype).number for each in fitted]


def _results(control: Node, types: Sequence[Tensor]) -> list[Tracer]:
    graph = current().graph
    found = (precision.of_data(tensor.dtype) for tensor in types)
    return [Tracer(graph.result(control, k, *pair)) for k, pair in enumerate(zip(types, found))]


def repeat(
    count: Index,
    state: Sequence[Any],
    step: Callable[..., Sequence[Any]],
    *,
    guarded: bool = False,
) -> list[Tracer]:
    """`state = step(k, *state)` for each `k` below `count`, as an `array.loop`.

    `k` is a moving name. The state keeps its dtypes and shapes. If the loop is `guarded`, the first
    of the state is a bool, and no step begins once that is false.
    """
    trace, given = current(), [primitives.asarray(each) for each in state]
    types, place = [primitives.type_of(each) for each in given], trace.here()
    starts = [operands.convert(each.node, each.dtype) for each in given]
    region = Region(open=False)
    with trace.graph.within(region), trace.symbols.scope():
        counter = trace.symbols.enter("t", count)
        trace.graph.define(counter.text)
        carried = [trace.graph.argument(t, precision.of_data(t.dtype), place) for t in types]
        region.yields = _yields(step(counter, *map(Tracer, carried)), types)
    over = ((counter.text, count),)
    loop = trace.graph.control(array.LoopOp, starts, [region], place, over=over, guarded=guarded)
    return _results(loop, types)


def either(
    flag: Any, then: Callable[[], Sequence[Any]], otherwise: Callable[[], Sequence[Any]]
) -> list[Tracer]:
    """An `array.branch`. The first side gives the dtypes and shapes, which must not move in it."""
    trace, test, types = current(), primitives.asarray(flag, BOOL).node, list[Tensor]()
    sides = Region(open=False), Region(open=False)
    for region, side in zip(sides, (then, otherwise)):
        with trace.graph.within(region), trace.symbols.scope():
            values = [primitives.asarray(each) for each in side()]
            types = types or [primitives.type_of(each) for each in values]
            region.yields = _yields(values, types)
    return _results(
        trace.graph.control(array.BranchOp, [test], sides, trace.here(), when=()), types
    )
