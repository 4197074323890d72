"""`np.isin`: by all pairs, by a binary search, or by a flag for each integer of a range."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.dialects.array import REPLACE
from castwise.errors import ArgumentError
from castwise.frontend.numpy import reductions, sorting, views
from castwise.frontend.numpy.gathers import lookup
from castwise.frontend.numpy.parameters import (
    choice,
    common_dtype,
    constant,
    converted,
)
from castwise.frontend.numpy.searching import searchsorted
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import MOST_FROM_DATA
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, C128, F64, I32, I64, U64

LIBRARY = Library()
implements = LIBRARY.implements

_SHORT_TABLE = 32
"""`isin` compares all pairs if one side has at most this many elements."""
_FEW_KEYS = 2**13
"""A search among so few stays in the cache."""
_FLAGS_FOR_A_KEY = 8
"""Clearing so many, for each element of the longer side, costs far less than its search."""


def _is_short(x: Tracer) -> bool:
    most = sizes().greatest(extents.product(x.dims))
    return most is not None and sizes().holds(most, "<", _SHORT_TABLE + 1)


def _found(x: Tracer, rising: Tracer) -> tuple[Tracer, Any]:
    """The first place at which each element could stand, and whether it does.

    The search only names a candidate, so between two integer dtypes a cast may wrap round.
    """
    whole = all(dtypes.is_integer(each.dtype) for each in (x, rising))
    place = searchsorted(rising, primitives.cast(x, rising.dtype) if whole else x)
    return place, (place < primitives.index(rising.dims[0])) & (lookup(rising, place) == x)


def _is_listed(x: Tracer, table: Tracer) -> Any:
    """Only the smaller side is sorted, so the other can come in pieces."""
    count, length = extents.product(x.dims), table.dims[0]
    if sizes().moves(count, length) or sizes().holds(length, "<", count + 1):
        return _found(x, sorting.in_order(table, 0))[1]
    if (common := common_dtype("isin", [x, table])) in (F64, C128):  # which may round integers
        x = x if dtypes.is_integer(table.dtype) else converted(x, common)
    rising = sorting.in_order(views.ravel(x), 0)
    place, is_there = _found(table, rising)
    named = elementwise("where", is_there, place, -1)
    marks = primitives.full(rising.dims, False, BOOL)
    marks = primitives.scatter(REPLACE, marks, constant(True, BOOL), named, 0)
    place, is_there = _found(x, rising)
    return is_there & lookup(marks, place)


def _suits_flags(x: Tracer, table: Tracer) -> bool:
    """Both sides are long, and hold integers that int64 holds too."""
    counts = extents.product(x.dims), table.dims[0]
    if any(not dtypes.is_integer(each.dtype) or each.dtype == U64 for each in (x, table)):
        return False
    if sizes().moves(*counts) or current().straight:
        return False
    return not any(sizes().holds(n, "<", _FEW_KEYS) for n in counts)


def _is_flagged(x: Tracer, table: Tracer) -> Tracer:
    """The device takes the flags if the table's range allows it."""
    current().has_shortcuts = True
    longer = extents.maximum(extents.product(x.dims), table.dims[0])
    room = extents.minimum(_FLAGS_FOR_A_KEY * longer, MOST_FROM_DATA)
    low = converted(reductions.min_(table), I64)

    def place(values: Tracer) -> tuple[Tracer, Any]:
        offset = converted(values, I64) - low
        fits = primitives.bitcast(offset, U64) < converted(primitives.index(room), U64)
        return converted(offset, I32), fits

    def by_flags() -> list[Tracer]:
        blank = primitives.full((room,), False, BOOL)
        flags = primitives.scatter(REPLACE, blank, True, place(table)[0], 0, unique=True)
        offset, fits = place(x)
        return [fits & lookup(flags, offset)]

    fits = place(reductions.max_(table))[1]
    return regions.either(fits, by_flags, lambda: [_is_listed(x, table)])[0]


@implements(np.isin)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: Any = False,
    invert: Any = False,
    *,
    kind: Any = None,
) -> Any:
    """`kind` picks one of NumPy's algorithms, which all give the same."""
    given, table = asarray(element), views.ravel(test_elements)
    is_table = kind is not None and choice(kind, "kind", ("sort", "table")) == "table"
    if is_table and any(dtypes.is_inexact(each.dtype) for each in (given, table)):
        raise ArgumentError('kind="table" is only for bool and integer arrays')
    if _is_short(table) or _is_short(given):
        found = reductions.reduce(np.logical_or, views.expand_dims(given, -1) == table, -1)
    elif _suits_flags(given, table):
        found = _is_flagged(given, table)
    else:
        found = _is_listed(given, table)
    return (~found if invert else found).copy()
