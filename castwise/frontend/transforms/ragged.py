"""Stacks the results of a batch whose shapes come from each item's data, if those shapes agree."""

from __future__ import annotations

from castwise.frontend.numpy import views
from castwise.frontend.tracing import indices, primitives, regions
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.graph import names_in
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.extents import Expr, Index, axis_symbols

_UNEQUAL = (
    "all input arrays must have the same shape: under cw.vmap, this result's shape differs between "
    "the items, so they cannot be stacked; keep the shape, as np.where(mask, x, 0) does for x[mask]"
)


def differs_by_item(x: Tracer, counter: Expr) -> bool:
    return any(counter.text in names_in(node) for node in current().graph.needed_for([x.node]))


def _room_for(extent: Index, counter: Expr) -> Index:
    """The most that `extent` can be, if it differs by item and the sizes bound it."""
    symbols = primitives.sizes()
    if not symbols.moves(extent) or not differs_by_item(primitives.index(extent), counter):
        return extent
    most = symbols.greatest(extent)
    is_bounded = most is not None and symbols.holds(most, "<", indices.MOST_FROM_DATA // 2)
    return most if most is not None and is_bounded else extent


class Padded:
    """One item's result, in an array that has room for that of any item."""

    def __init__(self, result: Tracer, counter: Expr) -> None:
        result = regions.in_usual_shape(result)
        room = tuple(_room_for(extent, counter) for extent in result.dims)
        self._axes = [axis for axis, most in enumerate(room) if most != result.dims[axis]]
        self.parts = [result, *(primitives.index(result.dims[axis]) for axis in self._axes)]
        """What the item must yield: the array, and its true extents."""
        if self._axes:
            padded = self.parts[0] = primitives.full(room, 0, result.dtype).copy()
            corner = primitives.view(padded, axis_symbols(result.ndim), result.dims)
            primitives.assign(corner, result)

    def trimmed(self, stack: Tracer, *lengths: Tracer) -> Tracer:
        """From the stack of each of `parts`."""
        for axis, each in zip(self._axes, lengths, strict=True):
            longest = each.max(initial=0)
            primitives.check(each != longest, ValueError, _UNEQUAL)
            stack = views.sliced(stack, axis + 1, 0, indices.counted(longest, stack.dims[axis + 1]))
        return stack
