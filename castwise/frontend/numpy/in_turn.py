"""`x[indices] = values` in a loop's step, as a loop of its own that costs only what it touches."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from castwise.dialects import array
from castwise.frontend.tracing import aliasing, precision, primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import bound
from castwise.frontend.tracing.node import Region
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.primitives import sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.extents import Index, axis_symbols
from castwise.ir.types import Tensor

_SHORT_SEARCH = 16
_LONG_SEARCH = 1024
"""Between these lengths, a search that runs in parallel is the faster way for many indices."""
_DENSE = 16
"""Constant indices that name one element in so many are served by one pass over the array."""


def pays(x: Tracer, indices: Mapping[int, Tracer], values: Tracer, searched: Index) -> bool:
    """The alternative is that each of `searched` elements looks at every index."""
    trace = current()
    if not any(scope.append for scope in trace.regions):
        return False
    if precision.is_narrowed(x.cell.node) and precision.is_narrowed(values.node):
        return False  # the loop would have to carry the digits that float32 lacks
    joint = sizes().broadcast([each.dims for each in indices.values()])
    (length,), count = sizes().typical((searched,)), math.prod(sizes().typical(joint))
    if all(each.node in trace.evaluated for each in indices.values()) and _DENSE * count >= length:
        return False
    return length > _LONG_SEARCH or (length > _SHORT_SEARCH and count <= 4 * length)


def store(
    x: Tracer, indices: Mapping[int, Tracer], values: Tracer, start: int, kind: str | None
) -> None:
    """`indices` are in range, and their joint axes are those of `values` from `start` on."""
    primitives.require_writable(x)
    joint = sizes().broadcast([each.dims for each in indices.values()])
    end = start + len(joint)
    kept = (*values.dims[:start], *values.dims[end:])
    along = axis_symbols(len(kept))

    def write(target: Tracer, point: tuple[Index, ...]) -> None:
        if len(point) < len(joint):
            return _repeat(target, joint[len(point)], lambda same, k: write(same, (*point, k)))

        def position(axis: int) -> Index:
            named = primitives.view(primitives.broadcast(indices[axis], joint), point, ())
            return bound(DeviceNumber.of_node(named.node), x.dims[axis])

        others = iter(along)
        at = [position(axis) if axis in indices else next(others) for axis in range(x.ndim)]
        part = primitives.view(target, at, kept)
        new = primitives.view(values, (*along[:start], *point, *along[start:]), kept)
        primitives.assign(part, primitives.elementwise(kind, part, new) if kind else new)

    write(x, ())


def _repeat(x: Tracer, count: Index, step: Callable[[Tracer, Index], None]) -> None:
    """Records an `array.loop` whose steps write only to `x`, which they get under a new name."""
    if count == 1:
        return step(x, 0)
    trace, before, region = current(), x.cell.content, Region(open=False)
    tensor, place = Tensor(before.type.dtype, trace.dims(before)), trace.here()
    found = precision.of_data(tensor.dtype)
    with trace.graph.within(region), trace.symbols.scope():
        counter = trace.symbols.enter("t", count)
        trace.graph.define(counter.text)
        carried = Tracer(trace.graph.argument(tensor, found, place))
        same = carried
        for each in x.path:
            same = same.through(each, Tensor(x.dtype, x.dims))
        step(same, counter)
        region.yields = [carried.node.number]
    over = ((counter.text, count),)
    loop = trace.graph.control(array.LoopOp, [before], [region], place, over=over, guarded=False)
    aliasing.write(x.cell, (), trace.graph.result(loop, 0, tensor, found))
