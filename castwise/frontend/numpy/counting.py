"""`np.bincount`, whose length follows the largest of the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import on_data
from castwise.frontend.numpy.gathers import integers, possible_range
from castwise.frontend.numpy.parameters import constant, converted, stable
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.compaction import limit_of, reaches_its_limit
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import (
    MOST_FROM_DATA,
    counted,
    is_from_data,
    sized_by,
    usually,
)
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import F64, I32, I64, U64
from castwise.ir.extents import Index

LIBRARY = Library()
shaped_by_data = on_data.implementer(LIBRARY)

_NEGATIVE = "np.bincount takes no negative elements"


def _length(keys: Tracer, least: Index) -> Index:
    """One more than the largest key, or `least` if that is more."""
    trace, limit = current(), limit_of(keys.node)
    if 0 in keys.dims:
        return least
    if keys.known:
        values = keys.forced().astype(I64)
        if values.min() < 0:
            raise ArgumentError(_NEGATIVE)
        return sizes().larger(least, int(values.max()) + 1)
    if reaches_its_limit(keys.node) and limit is not None:
        return sizes().larger(limit, least)
    wide = converted(keys, I64)
    if limit is None:
        low, high = possible_range(keys)
        limit = high + 1
        if low < 0 or keys.dtype == U64:
            primitives.check(wide < 0, ValueError, _NEGATIVE)
    if sizes().proves(least, ">=", limit):
        return least
    top = np.max(wide, initial=-1)
    if least != 0 and trace.in_loop and trace.may_hope():  # a loop can carry this shape
        trace.hope((top >= primitives.index(least)).node, (), "no key reaches minlength")
        return least
    length = np.maximum(np.minimum(top, MOST_FROM_DATA) + 1, primitives.index(least))
    if isinstance(limit, int) and limit > MOST_FROM_DATA:
        extent = sized_by(length)
        return usually(extent, least) if least != 0 else extent
    return counted(length, sizes().larger(limit, least))


@shaped_by_data(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Tracer:
    keys = integers(x)
    if keys.ndim != 1:
        raise ArgumentError(f"np.bincount needs keys along one axis, not {keys.ndim}")
    if minlength is None:
        raise DTypeError("use 0 instead of None for minlength")
    if not is_from_data(minlength) and sizes().proves(primitives.as_index(minlength), "<", 0):
        raise ArgumentError("minlength must not be negative")
    (least,) = primitives.checked_shape((minlength,))
    amounts = constant(1, I64)
    if weights is not None:
        given = asarray(weights)
        primitives.check_cast(given.dtype, F64, "safe")
        if given.ndim != 1 or not sizes().unify(given.dims[0], keys.dims[0]):
            raise ArgumentError("np.bincount needs one weight for each key")
        amounts = amounts if 0 in keys.dims else converted(given, stable(F64, given))
    totals = primitives.full((_length(keys, least),), 0, amounts.dtype)
    if 0 in keys.dims:
        return totals
    places = keys if keys.dtype in (I32, I64) else converted(keys, I32)
    return primitives.scatter("add", totals, amounts, places, 0)
