"""Finds how much of a sort's result is read."""

from __future__ import annotations

import functools
from typing import NamedTuple

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import replaced
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of

_FEWER = 4
"""An end is selected if the whole has this many times more elements."""
_MOST_PLACES = 16


class Window(NamedTuple):
    """A view of a sort, and the first and last places of the order that it reads."""

    view: array.ViewOp
    first: Index
    last: Index


def windows_of(op: array.SortOp) -> list[Window]:
    """All its users, or none if one of them is no view."""
    found = []
    for view in dict.fromkeys(use.operation for use in op.result.uses):
        if not isinstance(view, array.ViewOp):
            return []
        span = extents.span(view.at.data[op.axis.data], extents.by_axis(view.type.shape))
        if span is None:
            return []
        found.append(Window(view, *span))
    return found


def only_gather(op: array.SortOp) -> array.GatherOp | None:
    """Its one user, if that picks along the sorted axis, once each time that the sort runs."""
    users, axis = [use.operation for use in op.result.uses], op.axis.data
    if len(users) != 1 or not isinstance(gather := users[0], array.GatherOp):
        return None
    same_lines = replaced(type_of(gather.indices).shape, axis) == replaced(op.type.shape, axis)
    picks = gather.source is op.result and gather.axis.data == axis and same_lines
    return gather if picks and gather.parent is op.parent else None


def short_end(reaches: list[Index], length: Index, sizes: Sizes) -> Index | None:
    """The greatest of `reaches`, if it is a small part of `length`."""
    count = functools.reduce(extents.maximum, map(sizes.most, reaches))
    if not sizes.exceeds(count, 0) or not sizes.at_most(_FEWER * count - sizes.most(length), 0):
        return None
    return extents.minimum(count, length) if sizes.moves(length) else count


def few_places(windows: list[Window], length: Index, sizes: Sizes) -> list[Index]:
    """The places that the windows read, each window's side by side; or none if they are many."""
    places: list[Index] = []
    for first, last in dict.fromkeys(window[1:] for window in windows):
        count = last - first + 1
        known = not sizes.moves(first) or extents.names(first) <= extents.names(length)
        if not known or not isinstance(count, int) or len(places) + count > _MOST_PLACES:
            return []
        places += [first + k for k in range(count)]
    return places
