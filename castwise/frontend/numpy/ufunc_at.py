"""`ufunc.at`: an operation in place that is applied once for each time that an index occurs."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.dialects.array.scatters import can_scatter
from castwise.frontend.numpy import gathers, indexing, views
from castwise.frontend.numpy.parameters import converted
from castwise.frontend.numpy.scatters import Targets
from castwise.frontend.numpy.ufuncs import apply_ufunc, requested_loop
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Index

LIBRARY = Library()
implements = LIBRARY.implements

_MODULAR = ("add", "subtract", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor")
"""Integers may be cut to the array's width before these, and not only after."""


@implements(np.ufunc.at)
def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    if not isinstance(a, Tracer):
        return primitives.assign(a, b)  # raises: the target is an array from outside
    others = [] if b is None else [primitives.asarray(b)]
    found = indexing.targets(a, indices)
    if isinstance(found, Tracer):
        spread = (primitives.broadcast(each, found.dims) for each in others)
        return primitives.assign(found, apply_ufunc(ufunc, found, *spread))
    values = [primitives.broadcast(each, found.shape) for each in others]
    types = [primitives.type_of(each) for each in (a, *values)]
    computed = requested_loop(ufunc, types, None, None, "same_kind")[-1]
    if not values or not _can_convert_first(ufunc.__name__, a.dtype, computed):
        return _one_by_one(ufunc, found, values)
    if ufunc is np.subtract:
        return found.store(-converted(values[0], a.dtype), "add")
    return found.store(converted(values[0], a.dtype), ufunc.__name__)


def _can_convert_first(name: str, dtype: dtypes.DType, computed: dtypes.DType) -> bool:
    """Whether the operand may take the array's dtype, although NumPy's loop has another."""
    if not can_scatter("add" if name == "subtract" else name, dtype):
        return False
    if dtypes.is_inexact(dtype) and dtypes.is_complex(dtype) == dtypes.is_complex(computed):
        return True
    wraps = dtype != BOOL and dtypes.is_integer(computed) and name in _MODULAR
    return computed == dtype or wraps


def _one_by_one(ufunc: np.ufunc, found: Targets, values: list[Tracer]) -> None:
    offsets, items = views.ravel(found.flat_offsets()), [views.ravel(each) for each in values]

    def step(k: Index, flat: Tracer) -> list[Tracer]:
        place, *given = (views.sliced(each, 0, k, 1) for each in (offsets, *items))
        new = primitives.cast(apply_ufunc(ufunc, gathers.lookup(flat, place), *given), flat.dtype)
        return [primitives.scatter("replace", flat, new, place, 0)]

    if 0 not in found.shape:
        (changed,) = regions.repeat(offsets.dims[0], [views.ravel(found.x)], step)
        primitives.assign(found.x, primitives.reshape(changed, found.x.dims))
