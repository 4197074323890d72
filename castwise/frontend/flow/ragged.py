"""Takes an array whose shape the data changes through a loop or a branch.

It goes in the corner of a larger one, and its lengths go beside it.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from castwise.errors import Place
from castwise.frontend.flow.forms import Array, Ragged
from castwise.frontend.flow.variables import GARBAGE
from castwise.frontend.tracing import context, primitives
from castwise.frontend.tracing.indices import MOST_FROM_DATA
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents, ranges
from castwise.ir.extents import Index, Shape
from castwise.ir.sizes import Condition

_LEAST_LENGTH, _FIRST_ELEMENTS = 64, 2**21
"""Of an array that may grow. A call that needs more is made again with more."""


@dataclass(frozen=True)
class Padded(Array):
    place: Place | None = None

    def node(self, part: Any, shape: Shape, over: Node | None = None) -> Node:
        """`over` has that shape. Writing into it costs only what is written."""
        if part is GARBAGE:
            return super().node(part, shape)
        trace, symbols = context.current(), context.current().symbols
        for have, room in zip(part.dims, shape):
            if not symbols.proves(room, ">=", have):
                assert self.place is not None
                message = "this array has outgrown the memory that was set aside for it"
                raises = trace.check(None, [Condition(room, "<", have)], MemoryError, message)
                trace.outgrown[raises] = self.place, symbols.typical((room,))[0]
        whole = primitives.full(shape, False, self.dtype) if over is None else Tracer(over)
        return super().node(primitives.update(whole, part, extents.axis_symbols(len(shape))), shape)


def ragged(
    like: Array,
    first: Shape,
    last: Shape,
    axes: tuple[int, ...],
    inner: Collection[str],
    place: Place,
    *,
    carried: bool,
) -> Ragged:
    """For two arrays that may differ along `axes`. The names `inner` end with their region."""
    trace, symbols = context.current(), context.current().symbols
    limits = {name: symbols.resolve(n) for name, n in symbols.moving.items() if name in inner}
    others = math.prod(symbols.typical(tuple(n for k, n in enumerate(first) if k not in axes)))

    def most(extent: Index) -> Index | None:
        bound = ranges.greatest(extent, limits)
        loosest = None if bound is None else symbols.greatest(bound)
        modest = loosest is not None and symbols.holds(loosest, "<", MOST_FROM_DATA)
        return bound if modest else None

    def room(before: Index, after: Index) -> Index:
        old, new = most(before), most(after)
        if old is not None and new is not None and (not carried or symbols.proves(old, ">=", new)):
            return symbols.larger(symbols.larger(old, new), 2)
        guess = int((_FIRST_ELEMENTS / max(others, 1)) ** (1 / len(axes)))
        return symbols.larger(old or 0, max(_LEAST_LENGTH, trace.outgrew.get(place, guess)))

    shape = tuple(room(*pair) if k in axes else pair[0] for k, pair in enumerate(zip(first, last)))
    padded = Padded(like.dtype, shape, like.found, False, like.order, like.writable, place)
    return Ragged(padded, axes)
