"""`np.unique` and the set operations. Integers of a modest range go into a table, unsorted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from castwise.frontend.numpy import gathers, joining, on_data, reductions, views
from castwise.frontend.numpy.compacting import kept
from castwise.frontend.numpy.parameters import axis_of, constant, converted
from castwise.frontend.numpy.sorting import in_order, order_of, order_of_stacked
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.compaction import known_below, position_dtype, true_positions
from castwise.frontend.tracing.indices import MOST_FROM_DATA, counted
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, I32, I64, U64
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition

LIBRARY = Library()
shaped_by_data = on_data.implementer(LIBRARY)

Groups: TypeAlias = dict[str, Tracer]
"""The `values`, and whichever of `indices`, `inverse_indices` and `counts` were wanted."""

_INDICES, _INVERSE, _COUNTS = _EXTRAS = ("indices", "inverse_indices", "counts")
_FEW_KEYS = 2**13
"""So many are sorted sooner than the kernels for a table would be built."""
_SLOTS_FOR_A_KEY = 8
"""A table with more costs more to go through than a sort."""

# NumPy's named tuples are public only as the types of what its functions give.
_RESULTS: dict[Any, Any] = {
    function: type(function(np.zeros(0)))
    for function in (np.unique_all, np.unique_counts, np.unique_inverse)
}


def _runs(ordered: Tracer, differs: Tracer, order: Tracer | None, wanted: Sequence[str]) -> Groups:
    """Of sorted items, given whether each but the first `differs` from the one before it."""
    length = ordered.dims[0]
    first = primitives.full((length,), True, BOOL)
    first[1:] = differs
    starts = true_positions(first)
    found = {"values": gathers.lookup(ordered, starts)}
    if _COUNTS in wanted:
        after = gathers.positions(starts.dims) + 1
        is_last = after == primitives.index(starts.dims[0])
        ends = np.where(is_last, primitives.index(length), gathers.lookup(starts, after))
        found[_COUNTS] = converted(ends - starts, starts.dtype)
    if order is not None:
        found[_INDICES] = converted(gathers.lookup(order, starts), starts.dtype)
        ranks = primitives.scan("add", converted(first, starts.dtype), 0) - 1
        blank = primitives.full((length,), 0, starts.dtype)
        found[_INVERSE] = primitives.scatter("replace", blank, ranks, order, 0, unique=True)
    return found


def _by_sorting(keys: Tracer, wanted: Sequence[str], equal_nan: bool) -> Groups:
    order = order_of(keys, 0) if {_INDICES, _INVERSE} & {*wanted} else None
    ordered = in_order(keys, 0) if order is None else gathers.lookup(keys, order)
    differs = ordered[1:] != ordered[:-1]
    if equal_nan and dtypes.is_inexact(keys.dtype):
        differs &= ~np.isnan(ordered[:-1])  # all that follow one are NaN too
    return _runs(ordered, differs, order, wanted)


def _by_table(keys: Tracer, low: Tracer, slots: Index, wanted: Sequence[str]) -> Groups:
    """For integers from the i64 `low` to below `low + slots`."""
    places, dtype = converted(converted(keys, I64) - low, I32), position_dtype(keys.dims[0])
    if _COUNTS in wanted:
        zeros = primitives.full((slots,), 0, dtype)
        tallies = primitives.scatter("add", zeros, constant(1, dtype), places, 0)
        present = tallies != 0
    else:
        absent = primitives.full((slots,), False, BOOL)
        present = primitives.scatter("replace", absent, True, places, 0, unique=True)
    used = true_positions(present)
    found = {"values": primitives.cast(converted(used, I64) + low, keys.dtype)}
    if _COUNTS in wanted:
        found[_COUNTS] = gathers.lookup(tallies, used)
    if _INDICES in wanted:
        late = primitives.full((slots,), constant(np.iinfo(dtype).max, dtype), dtype)
        firsts = primitives.scatter("minimum", late, gathers.positions(keys.dims), places, 0)
        found[_INDICES] = gathers.lookup(firsts, used)
    if _INVERSE in wanted:
        ranks = primitives.scan("add", converted(present, dtype), 0) - 1
        found[_INVERSE] = gathers.lookup(ranks, places)
    return found


def _by_range(keys: Tracer, wanted: Sequence[str]) -> Groups:
    """The device takes the table if the range allows it. Either side pads what it finds."""
    (length,), limits, names = keys.dims, np.iinfo(keys.dtype), ("values", *wanted)
    low = converted(reductions.min_(keys, initial=constant(limits.max, keys.dtype)), I64)
    high = converted(reductions.max_(keys, initial=constant(limits.min, keys.dtype)), I64)
    span, room = high - low, extents.minimum(_SLOTS_FOR_A_KEY * length, MOST_FROM_DATA)

    def padded(found: Groups) -> list[Tracer]:
        blanks = (primitives.full((length,), 0, found[name].dtype) for name in names)
        (count,), at = found["values"].dims, extents.axis_symbols(1)
        sizes().assume([Condition(length, ">=", count)])
        parts = [primitives.update(blank, found[name], at) for name, blank in zip(names, blanks)]
        return [primitives.index(count), *parts]

    count, *parts = regions.either(
        primitives.bitcast(span, U64) < converted(primitives.index(room), U64),
        lambda: padded(_by_table(keys, low, counted(span + 1, room), wanted)),
        lambda: padded(_by_sorting(keys, wanted, equal_nan=False)),
    )
    extent = counted(count, length)
    return {
        name: part if name == _INVERSE else views.sliced(part, 0, 0, extent).copy()
        for name, part in zip(names, parts)
    }


def _of_elements(keys: Tracer, wanted: Sequence[str], equal_nan: bool) -> Groups:
    most = sizes().greatest(keys.dims[0])
    if dtypes.is_inexact(keys.dtype):
        return _by_sorting(keys, wanted, equal_nan)
    if keys.itemsize > 1 and most is not None and sizes().holds(most, "<", _FEW_KEYS):
        return _by_sorting(keys, wanted, equal_nan)
    if keys.itemsize > 2:
        return _by_range(keys, wanted)
    low, high = gathers.possible_range(keys)
    return _by_table(keys, constant(low, I64), high - low + 1, wanted)


def _of_slabs(x: Tracer, wanted: Sequence[str]) -> Groups:
    """Along the first axis. No slab that holds a NaN equals another."""
    rows = primitives.reshape(x.copy(), (x.dims[0], extents.product(x.dims[1:])))
    order = order_of_stacked(rows.T[::-1], 0)
    ordered = gathers.lookup(rows, order)
    found = _runs(ordered, (ordered[1:] != ordered[:-1]).any(axis=1), order, wanted)
    values = found["values"]
    return found | {"values": primitives.reshape(values, (values.dims[0], *x.dims[1:]))}


def _groups(ar: Any, wanted: Sequence[str], axis: Any, equal_nan: bool) -> list[Tracer]:
    x = asarray(ar)
    along = 0 if axis is None else axis_of(axis, x.ndim)
    items = views.ravel(x) if axis is None else views.moveaxis(x, along, 0)
    if items.dims[0] == 0:
        found = {"values": items.copy()} | {name: primitives.full((0,), 0, I64) for name in wanted}
    elif items.ndim > 1:
        found = _of_slabs(items, wanted)
    else:
        found = _of_elements(items, wanted, equal_nan)
    extras = {name: converted(found[name], I64) for name in wanted}
    if _INVERSE in wanted:
        inverse = primitives.reshape(extras[_INVERSE], x.dims if axis is None else items.dims[:1])
        extras[_INVERSE] = known_below(inverse, found["values"].dims[0], reached=True)
    return [
        views.moveaxis(found["values"], 0, along) if along else found["values"],
        *extras.values(),
    ]


@shaped_by_data(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
    sorted: Any = True,
) -> Any:
    """The values are sorted in any case."""
    flags = return_index, return_inverse, return_counts
    found = _groups(ar, [name for name, flag in zip(_EXTRAS, flags) if flag], axis, equal_nan)
    return tuple(found) if found[1:] else found[0]


@shaped_by_data(np.unique_values)
def _values(x: Any) -> Any:
    return unique(x, equal_nan=False)


def _named(kind: Any) -> Any:
    return lambda x: kind(*_groups(x, kind._fields[1:], None, equal_nan=False))


for _function, _kind in _RESULTS.items():
    shaped_by_data(_function)(_named(_kind))


@shaped_by_data(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(joining.concatenate([ar1, ar2], None))


def _as_set(items: Any, assume_unique: Any) -> Tracer:
    found: Tracer = views.ravel(items) if assume_unique else unique(items)
    return found


def _sorted_together(ar1: Any, ar2: Any, assume_unique: Any) -> Tracer:
    return in_order(joining.concatenate([_as_set(each, assume_unique) for each in (ar1, ar2)]), 0)


@shaped_by_data(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False, return_indices: Any = False) -> Any:
    """In both sets sorted together, a common value stands twice: first that of `ar1`."""
    if not return_indices:
        both = _sorted_together(ar1, ar2, assume_unique)
        return kept(both[:-1], both[1:] == both[:-1])
    sets = [
        (flat, gathers.positions(flat.dims)) if assume_unique else unique(flat, return_index=True)
        for flat in map(views.ravel, (ar1, ar2))
    ]
    values, places = (joining.concatenate(pair) for pair in zip(*sets))
    order = order_of(values, 0)
    values, places = gathers.lookup(values, order), gathers.lookup(places, order)
    twice = values[1:] == values[:-1]
    return kept(values[:-1], twice), kept(places[:-1], twice), kept(places[1:], twice)


@shaped_by_data(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Tracer:
    both = _sorted_together(ar1, ar2, assume_unique)
    alone, differs = primitives.full(both.dims, True, BOOL), both[1:] != both[:-1]
    alone[1:] = differs
    alone[:-1] &= differs
    return kept(both, alone)


@shaped_by_data(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Tracer:
    first = _as_set(ar1, assume_unique)
    return kept(first, asarray(np.isin(first, asarray(ar2), invert=True)))
