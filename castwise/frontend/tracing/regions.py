"""Loops, branches and batches for the library's own functions, whose source is not rewritten.

A step or a side may read any array, and may write to those that it is given or makes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from castwise.dialects import array
from castwise.errors import TraceError
from castwise.frontend.tracing import operands, precision, primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import as_usual
from castwise.frontend.tracing.node import Node, Region
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Expr, Index, axis_symbols
from castwise.ir.types import Tensor


def _yields(values: Sequence[Any], types: Sequence[Tensor]) -> list[int]:
    pairs = zip(values, types, strict=True)
    fitted = (primitives.full(tensor.shape, value, tensor.dtype) for value, tensor in pairs)
    return [operands.convert(each.node, each.dtype).number for each in fitted]


def _results(control: Node, types: Sequence[Tensor]) -> list[Tracer]:
    graph = current().graph
    found = (precision.of_data(tensor.dtype) for tensor in types)
    return [Tracer(graph.result(control, k, *pair)) for k, pair in enumerate(zip(types, found))]


def counter_for(count: Index) -> Expr:
    """A new name that runs to below `count`, for the present region."""
    counter = current().symbols.enter("t", count)
    current().graph.define(counter.text)
    return counter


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
        counter = counter_for(count)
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


def in_usual_shape(x: Tracer) -> Tracer:
    """The length of `np.bincount(keys, minlength=n)` comes from data, but is `n` for most."""
    shape = tuple(map(as_usual, x.dims))
    return x if shape == x.dims else primitives.view(x, axis_symbols(x.ndim), shape)


def rows_of(values: Sequence[Any]) -> list[tuple[Node, Node | None]]:
    """What one item gives, each with its float64 twin if it has one. Its region must be open."""
    nodes = [in_usual_shape(primitives.asarray(value)).node for value in values]
    return [(node, current().graph.twin_of(node)) for node in nodes]


def stacked(
    region: Region, counter: Expr, rows: Sequence[tuple[Node, Node | None]]
) -> list[Tracer]:
    """Makes `region` that of an `array.vmap`, which yields `rows`."""
    trace, graph = current(), current().graph
    nodes = list(dict.fromkeys(node for row in rows for node in row if node))
    shapes = [trace.dims(node) for node in nodes]
    if not all(map(graph.can_name, shapes)):
        graph.lift_out(region)  # the data that decide an extent may be the same for all items
    count, region.yields = trace.symbols.moving[counter.text], [node.number for node in nodes]
    vmap = graph.control(array.VmapOp, [], [region], trace.here(), over=((counter.text, count),))
    if not all(map(graph.can_name, shapes)):
        raise TraceError(
            "under cw.vmap, this result has a length that comes from data and has no bound, so the "
            "results cannot be stacked; give it a fixed length, as in k + np.arange(3)"
        )
    stacks = {
        node: graph.result(vmap, k, Tensor(node.type.dtype, (count, *shape)), node.precision)
        for k, (node, shape) in enumerate(zip(nodes, shapes))
    }
    for node, twin in rows:
        if twin is not None:
            stacks[node].twin, stacks[twin].is_twin = stacks[twin], True
    return [Tracer(stacks[node]) for node, _ in rows]


def for_each(count: Index, item: Callable[[Index], Sequence[Any]]) -> list[Tracer]:
    """The stacks of what `item(k)` gives for each `k` below `count`, as an `array.vmap`."""
    trace, region = current(), Region(open=False)
    with trace.graph.within(region), trace.symbols.scope():
        counter = counter_for(count)
        rows = rows_of(item(counter))
    return stacked(region, counter, rows)
