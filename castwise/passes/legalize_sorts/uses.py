"""Finds how much of a sort's result is read."""

from __future__ import annotations

import functools
from typing import NamedTuple

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import replaced
from castwise.ir.sizes import Sizes

_FEWER = 4
"""An end is selected if the whole has this many times more elements."""
_MOST_PLACES = 16
_MOST_SELECTIONS, _SHORT = 3, 2**16
"""More selections, or several of a short row, cost more than one sort."""


class Window(NamedTuple):
    """A view of a sort, and the first and last places of the order that it reads."""

    view: array.ViewOp
    first: Index
    last: Index


class Readers(NamedTuple):
    windows: list[Window]
    gathers: list[array.GatherOp]
    """Each picks along the sorted axis, once each time that the sort runs."""


def readers_of(op: array.SortOp, sizes: Sizes) -> Readers:
    """All its users, or none if the whole order is the best way to serve them."""
    found, axis = Readers([], []), op.axis.data
    for user in dict.fromkeys(use.operation for use in op.result.uses):
        if isinstance(user, array.ViewOp):
            span = extents.span(user.at.data[axis], extents.by_axis(user.type.shape))
            if span is None:
                return Readers([], [])
            found.windows.append(Window(user, *span))
        elif isinstance(user, array.GatherOp) and _picks_ranks(user, op):
            found.gathers.append(user)
        else:
            return Readers([], [])
    selections = len(found.gathers) + bool(found.windows)
    if selections > 1:
        few = all(sizes.at_most(each.type.shape[axis], _MOST_PLACES) for each in found.gathers)
        if not few or selections > _MOST_SELECTIONS or sizes.at_most(op.type.shape[axis], _SHORT):
            return Readers([], [])
    return found


def _picks_ranks(gather: array.GatherOp, op: array.SortOp) -> bool:
    axis = op.axis.data
    same_lines = replaced(gather.type.shape, axis) == replaced(op.type.shape, axis)
    picks = not op.positions.data and gather.indices is not op.result and gather.axis.data == axis
    return picks and same_lines and gather.parent is op.parent


def short_end(reaches: list[Index], length: Index, sizes: Sizes) -> Index | None:
    """The greatest of `reaches`, if it is a small part of `length`."""
    count = functools.reduce(extents.maximum, map(sizes.most, reaches))
    if not sizes.exceeds(count, 0) or not sizes.at_most(_FEWER * count - sizes.most(length), 0):
        return None
    return extents.minimum(count, length) if sizes.moves(length) else count


def few_places(windows: list[Window], length: Index, sizes: Sizes) -> tuple[list[Index], list[int]]:
    """The places that the windows read, and where each one's start among them; or none if many."""
    places: list[Index] = []
    starts: dict[tuple[Index, Index], int] = {}
    for first, last in dict.fromkeys(window[1:] for window in windows):
        known = extents.names(first) & sizes.moving.keys() <= extents.names(length)
        count = sizes.exactly(last - first + 1, _MOST_PLACES - len(places)) if known else None
        if count is None or count < 1:
            return [], []
        starts[first, last] = len(places)
        places += [first + k for k in range(count)]
    return places, [starts[window[1:]] for window in windows]
