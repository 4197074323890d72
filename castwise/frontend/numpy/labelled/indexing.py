"""`x[key]` with labels: pandas looks keys up among them, and xarray indexes each axis alone."""

from __future__ import annotations

import operator
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from castwise.errors import IndexingError, TraceError
from castwise.frontend.numpy.labelled.alignment import by_name, joined, named_axes
from castwise.frontend.numpy.labelled.labels import Axis, Labels, asked, is_pandas_2, on_host
from castwise.frontend.numpy.labelled.tracer import (
    LabelledTracer,
    derived,
    labelled,
    labels_of,
    plain,
    without_labels,
)
from castwise.frontend.numpy.masks import selection_of
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.compaction import true_positions
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes

_ALL = slice(None)


def _is_array(key: Any) -> bool:
    return isinstance(key, list) or (isinstance(key, Tracer | np.ndarray) and key.ndim > 0)


def _is_mask(key: Any) -> bool:
    if isinstance(key, list) and any(isinstance(item, str) for item in key):
        return False
    return _is_array(key) and primitives.asarray(key).dtype == dtypes.BOOL


def sliced(axis: Axis, part: slice) -> Axis:
    bounds = (part.start, part.stop, part.step)
    if axis.index is None:
        return axis
    return axis.sliced(slice(*(None if b is None else operator.index(b) for b in bounds)))


def picked(axis: Axis, key: Any) -> Axis:
    how = primitives.asarray(key)
    if how.dtype == dtypes.BOOL and not how.known:  # so that two spellings of one mask agree
        how = true_positions(how)
    return axis.picked(how.node)


def counted(array: Tracer, axis: int) -> Axis:
    """The labels 0, 1, 2 and so on, which pandas gives an axis that has none."""
    index = on_host(sys.modules["pandas"].RangeIndex, array.shape[axis])
    return Axis(("index", "columns")[axis], index)


def _position(index: Any, label: Any) -> int | None:
    if label in index:
        found = index.get_loc(label)
        return int(found) if isinstance(found, int | np.integer) else None
    return None


def _counts_from_zero(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _takes_positions(index: Any) -> bool:
    """pandas 2 takes an integer for a position where no label could be one."""
    return is_pandas_2() and index.inferred_type in ("string", "datetime64", "timedelta64")


def _looked_up(kind: str, axis: Axis, key: Any) -> Any:
    """The positions of the labels `key`."""
    if not axis.picks:
        if kind == "Series" and not isinstance(key, str) and asked(_takes_positions, axis.index):
            return plain(key)
        if not (_is_array(key) and is_stand_in(key)) and (not is_stand_in(key) or key.known):
            wanted = key.forced() if is_stand_in(key) else key
            wanted = wanted.tolist() if isinstance(wanted, np.ndarray) else wanted
            several = isinstance(wanted, list)
            labels = wanted if several else [wanted]
            labels = [each.forced() if is_stand_in(each) else each for each in labels]
            found = asked(_positions, axis.index, tuple(labels))
            if None in found:
                raise IndexingError(
                    f"a {kind} is indexed by label, and {labels[found.index(None)]!r} is not once "
                    f"among the labels of its {axis.name}; to index by position, use x.values"
                )
            return list(found) if several else found[0]
        if asked(_counts_from_zero, axis.index):
            primitives.check(plain(key) < 0, IndexError, f"a {kind} has no such negative label")
            return plain(key)
    raise TraceError(
        f"a {kind} is indexed by label, and this look-up depends on the data; "
        "to index by position, use x.values"
    )


def _positions(index: Any, labels: tuple[Any, ...]) -> tuple[int | None, ...]:
    return tuple(_position(index, label) for label in labels)


def _in_pandas(labels: Labels, key: Any) -> tuple[Any, Labels | None]:
    first, *others = labels.axes
    if isinstance(key, tuple) and len(key) == 1 and labels.kind == "Series":
        key = key[0]
    if key is ...:
        return key, labels
    if key is None or isinstance(key, tuple):
        return without_labels(key), None
    if isinstance(key, slice):
        return key, labels.with_axes([sliced(first, key), *others])
    if _is_mask(key):
        given = labels_of(key)
        for mine, theirs in zip(labels.axes, given.axes if given and not given.by_name else ()):
            joined(labels.kind, mine, theirs)
        return plain(key), labels.with_axes([picked(first, key), *others])
    if labels.rounded:
        raise TraceError(
            "a DataFrame is compiled in one dtype, and float64 does not hold the integers of this "
            "one; pass its columns as separate arguments"
        )
    if labels.kind != "Index":
        key = _looked_up(labels.kind, labels.axes[-1], key)
    kept = [picked(labels.axes[-1], key)] if _is_array(key) else []
    return (*[_ALL] * len(others), plain(key)), labels.with_axes([*labels.axes[:-1], *kept])


def _in_xarray(labels: Labels, key: Any) -> tuple[Any, Labels | None]:
    items = list(key) if isinstance(key, tuple) else [key]
    ranks = [primitives.asarray(item).ndim if _is_array(item) else 0 for item in items]
    if any(item is None for item in items) or any(
        rank > 1 and (labels_of(item) is None or _is_mask(item)) for item, rank in zip(items, ranks)
    ):
        return without_labels(key), None
    dots = next((k for k, item in enumerate(items) if item is ...), len(items))
    given = [item for item in items if item is not ...]
    items[dots : dots + 1] = [_ALL] * (len(labels.axes) - len(given))
    arrays = [k for k, item in enumerate(items) if _is_array(item)]
    unsliced = [k for k, item in enumerate(items) if not isinstance(item, slice)]
    pointwise = [labels_of(items[k]) for k in arrays if not _is_mask(items[k])]
    paired = len(pointwise) == len(arrays) and all(each and each.by_name for each in pointwise)
    if arrays and (unsliced[-1] - unsliced[0] >= len(unsliced) or (arrays[1:] and not paired)):
        raise TraceError(
            "xarray indexes each dimension by itself, where NumPy would pair these indices; "
            "index one dimension at a time, or use x.values"
        )
    axes = []
    for k, (axis, item) in enumerate(zip(labels.axes, items)):
        if isinstance(item, slice):
            axes.append(sliced(axis, item))
        elif k in arrays and not paired:
            name = axis.name
            if (own := labels_of(item)) and own.by_name:
                name = joined(labels.kind, own.axes[0], replace(axis, name=own.names[0])).name
            axes.append(replace(picked(axis, item), name=name))
        elif arrays and k == arrays[0]:
            new = named_axes([items[j] for j in arrays])
            for j in arrays:
                items[j] = by_name(items[j], list(new))
            axes += [
                picked(axis, item) if name == axis.name else each for name, each in new.items()
            ]
    if len({axis.name for axis in axes}) < len(axes):
        raise TraceError(
            "an index that shares a dimension with the array cannot be compiled; use x.values"
        )
    return without_labels(tuple(items)), labels.with_axes(axes)


def _located(labels: Labels, key: Any) -> tuple[Any, Labels | None]:
    """NumPy's key for the same elements, and their labels."""
    return (_in_xarray if labels.by_name else _in_pandas)(labels, key)


def get(array: LabelledTracer, key: Any) -> Any:
    labels, values = array.labels, array.values
    position, kept = _located(labels, key)
    if labels.kind == "DataFrame" and _is_mask(key) and primitives.asarray(key).ndim == 2:
        return labelled(np.where(position, values, np.nan), labels)
    return derived(values[position], kept)


def _check_whole_numbers(value: Any) -> None:
    """Where NumPy would cut off a fraction, pandas changes the dtype or refuses."""
    found = selection_of(value)
    numbers, used = (value, True) if found is None else (found.whole, found.mask)
    if dtypes.is_float(primitives.type_of(numbers).dtype):
        numbers = primitives.asarray(numbers)
        message = "pandas stores no fraction among integers; convert them with astype(float)"
        primitives.check((numbers != np.trunc(numbers)) & used, ValueError, message)


def put(array: LabelledTracer, key: Any, value: Any) -> None:
    labels, values, given = array.labels, array.values, labels_of(value)
    position, kept = _located(labels, key)
    if kept is not None and not labels.by_name and not dtypes.is_inexact(array.dtype):
        _check_whole_numbers(plain(value))
    if kept is None or given is None or given.by_name != labels.by_name:
        values[position] = plain(value)
    elif labels.by_name:
        if extra := set(given.names) - set(kept.names):
            raise IndexingError(f"the value has dimensions that its place lacks: {extra}")
        for axis in given.axes:
            joined(labels.kind, kept.axes[kept.names.index(axis.name)], axis)
        values[position] = by_name(value, kept.names)
    elif isinstance(key, slice) or (labels.kind == "Series" and not _is_mask(key)):
        values[position] = plain(value)
    elif _is_mask(key) and given.axes[0].picks != kept.axes[0].picks:
        for mine, theirs in zip(labels.axes, given.axes):
            joined(labels.kind, mine, theirs)
        if len(given.axes) != len(labels.axes):
            raise TraceError("a Series cannot be stored under a mask of a DataFrame; use .values")
        mask = primitives.asarray(position)
        mask = mask if mask.ndim == values.ndim else mask[:, None]
        values[...] = np.where(mask, plain(value), values)
    else:
        for mine, theirs in zip(kept.axes, given.axes):
            joined(labels.kind, mine, theirs)
        values[position] = plain(value)
