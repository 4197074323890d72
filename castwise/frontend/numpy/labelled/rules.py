"""What NumPy's functions do with labelled operands. One without a rule sees plain arrays."""

from __future__ import annotations

import functools
import inspect
import string
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from castwise.errors import AttributeMissingError, TraceError
from castwise.frontend.numpy.labelled import indexing, reductions
from castwise.frontend.numpy.labelled.alignment import aligned, joined, named_axes
from castwise.frontend.numpy.labelled.labels import Labels, is_pandas_2, kind_of
from castwise.frontend.numpy.labelled.tracer import (
    LabelledTracer,
    derived,
    labelled,
    labels_of,
    lifted,
    plain,
    without_labels,
)
from castwise.frontend.python import trees
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes

_OF_ANY_OPERAND = Library()
"""Rules for a call with a labelled operand anywhere. Each gets the function and its traced form."""
_OF_THE_FIRST = Library()
"""The same, for functions that hand over to a method of their first operand."""


def _as_numpy(function: Any, traced: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return traced(*without_labels(args), **without_labels(kwargs))


def _fitting(result: Any, labels: Labels | None) -> Any:
    """A plain operand may have added axes, for which there are no labels."""
    if isinstance(result, tuple):
        return tuple(_fitting(each, labels) for each in result)
    if isinstance(result, Tracer) and labels and result.ndim != len(labels.axes):
        return result
    return labelled(result, labels)


@_OF_ANY_OPERAND.implements(np.ufunc)
def _ufunc(_: Any, traced: Any, ufunc: np.ufunc, /, *inputs: Any, **options: Any) -> Any:
    values, labels = aligned(inputs)
    if labels and not labels.by_name and ufunc in (np.floor_divide, np.remainder, np.divmod):
        _check_integer_division(*values)
    result = _fitting(traced(ufunc, *values, **without_labels(options)), labels)
    out = options.get("out", ())
    return out[0] if len(out) == 1 and labels_of(out[0]) else result


def _check_integer_division(dividend: Any, divisor: Any) -> None:
    operands = dividend, divisor
    if not any(dtypes.is_inexact(primitives.type_of(each).dtype) for each in operands):
        if type(divisor) is int and divisor:
            return
        message = "pandas divides integers by zero as floats; convert them with astype(float)"
        primitives.check(operands[1] == 0, ValueError, message)


@_OF_ANY_OPERAND.implements(np.clip)
def _clip(function: Any, traced: Any, /, *args: Any, **kwargs: Any) -> Any:
    options = inspect.signature(function).bind(*args, **kwargs).arguments
    array = options.pop("a")
    low, high = (options.pop(f"a_{end}", options.pop(end, None)) for end in ("min", "max"))
    (values, low, high), labels = aligned([array, low, high])
    options = without_labels({**options.pop("kwargs", {}), **options})
    if (own := labels_of(array)) and own.kind in ("Series", "DataFrame"):
        if all(end is not None and not primitives.type_of(end).shape for end in (low, high)):
            ends = [primitives.cast(end, traced(values, low, high).dtype) for end in (low, high)]
            low, high = np.where(ends[1] < ends[0], ends[::-1], ends)
        # A bound that is NaN is no bound.
        values = values if low is None else np.where(values < low, low, values)
        values = values if high is None else np.where(values > high, high, values)
        return _fitting(primitives.deliver(values, options.get("out")), labels)
    return _fitting(traced(values, low, high, **options), labels)


@_OF_THE_FIRST.implements(np.round, np.around, np.fix, np.real, np.imag, np.isposinf, np.isneginf)
def _pointwise(function: Any, traced: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = _as_numpy(function, traced, array, *args, **kwargs)
    is_kept = array.labels.by_name or function not in (np.real, np.imag)
    return labelled(result, array.labels) if is_kept else result


@_OF_THE_FIRST.implements(np.ndarray.astype)
def _astype(function: Any, traced: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = _as_numpy(function, traced, array, *args, **kwargs)
    if (
        dtypes.is_float(array.dtype)
        and dtypes.is_integer(result.dtype)
        and not array.labels.by_name
    ):
        message = "pandas converts no NaN or infinity to an integer"
        primitives.check(~np.isfinite(array.values), ValueError, message)
    return labelled(result, array.labels)


@_OF_THE_FIRST.implements(np.amin, np.amax, *(getattr(np, name) for name in reductions.NAMES))
def _reduction(function: Any, traced: Any, /, *args: Any, **kwargs: Any) -> Any:
    return reductions.as_function(function, *args, **kwargs)


@_OF_ANY_OPERAND.implements(np.ufunc.reduce, np.ufunc.accumulate)
def _ufunc_method(function: Any, traced: Any, ufunc: Any, array: Any, /, **options: Any) -> Any:
    result, labels = _as_numpy(function, traced, ufunc, array, **options), labels_of(array)
    if labels is None or labels.by_name:
        return result
    if result.ndim == 1 and array.ndim == 2:
        return labelled(result, labels.with_axes([labels.axes[1 - options.get("axis", 0) % 2]]))
    return labelled(result, labels) if function is np.ufunc.accumulate else result


@_OF_THE_FIRST.implements(np.ndarray.__getitem__)
def _get(function: Any, traced: Any, array: Any, key: Any) -> Any:
    return indexing.get(array, key)


@_OF_THE_FIRST.implements(np.ndarray.__setitem__)
def _put(function: Any, traced: Any, array: Any, key: Any, value: Any) -> None:
    indexing.put(array, key, value)


@_OF_THE_FIRST.implements(np.transpose)
def _transpose(function: Any, traced: Any, array: Any, /, axes: Any = None) -> Any:
    labels, axes = array.labels, (axes,) if isinstance(axes, str | int) else axes
    order = reductions.numbers(labels, reversed(range(array.ndim)) if axes is None else axes)
    result = traced(array.values, order)
    moved = [labels.axes[k] for k in order]
    if not labels.by_name:
        moved = [replace(axis, name=name) for axis, name in zip(moved, labels.names)]
    return derived(result, labels.with_axes(moved))


@_OF_THE_FIRST.implements(np.squeeze)
def _squeeze(function: Any, traced: Any, array: Any, /, axis: Any = None) -> Any:
    labels = array.labels
    if axis is None:
        gone = [k for k, length in enumerate(array.shape) if length == 1]
    else:
        gone = reductions.numbers(labels, axis if isinstance(axis, tuple | list) else [axis])
        gone = [k % array.ndim for k in gone if labels.by_name or array.shape[k] == 1]
    kept = [each for k, each in enumerate(labels.axes) if k not in gone]
    return derived(traced(array.values, tuple(gone)), labels.with_axes(kept))


@_OF_THE_FIRST.implements(np.flip)
def _flip(function: Any, traced: Any, array: Any, /, axis: Any = None) -> Any:
    result = traced(array.values, axis)
    if array.labels.kind == "DataFrame":
        return result
    several = (
        range(array.ndim) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
    )
    flipped = {int(k) % array.ndim for k in several}
    return array[tuple(slice(None, None, -1 if k in flipped else None) for k in range(array.ndim))]


@_OF_THE_FIRST.implements(np.swapaxes, np.reshape, np.isreal, np.diagflat, np.ediff1d)
@_OF_THE_FIRST.implements(np.argpartition)
@_OF_THE_FIRST.implements(np.delete, np.insert, np.split, np.array_split, np.hsplit, np.vsplit)
def _wrapped(function: Any, traced: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    """NumPy hands its result back to xarray, which names the axes as it did the operand's."""
    result, labels = _as_numpy(function, traced, array, *args, **kwargs), array.labels
    if not labels.by_name:
        return result
    if isinstance(result, list):
        apart = [labels.with_axes(a.picked(part.node) for a in labels.axes) for part in result]
        return list(map(_fitting, result, apart))
    return _fitting(result, labels)


@_OF_THE_FIRST.implements(np.argsort)
def _argsort(function: Any, traced: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    if array.labels.kind != "Series":
        return _wrapped(function, traced, array, *args, **kwargs)
    if is_pandas_2() and dtypes.is_float(array.dtype):
        message = "pandas 2 gives no position for NaN; use np.argsort(x.values)"
        primitives.check(np.isnan(array.values), ValueError, message)
    return labelled(_as_numpy(function, traced, array, *args, **kwargs), array.labels)


@_OF_THE_FIRST.implements(np.ndarray.sort, np.ndarray.partition)
def _in_place(function: Any, traced: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    name = function.__name__
    raise AttributeMissingError(f"a {array.labels.kind} has no {name!r}; use np.{name}(x)")


@_OF_THE_FIRST.implements(np.ptp)
def _range(function: Any, traced: Any, array: Any, /, axis: Any = None, **options: Any) -> Any:
    if array.labels.kind != "DataFrame" or axis is None or options:
        return _as_numpy(function, traced, array, axis, **options)
    return np.maximum.reduce(array, axis=axis) - np.minimum.reduce(array, axis=axis)


@_OF_THE_FIRST.implements(np.take, np.repeat)
def _picking(function: Any, traced: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    labels = array.labels
    options = inspect.signature(function).bind(array, *args, **kwargs).arguments
    if labels.by_name or (labels.kind == "DataFrame" and function is np.repeat):
        return _wrapped(function, traced, array, *args, **kwargs)
    key, axis = options.get("indices", options.get("repeats")), options.get("axis") or 0
    result = traced(array.values, plain(key), axis)
    axes = list(labels.axes)
    axes[axis] = indexing.picked(axes[axis].picked(function), key)
    return _fitting(result, labels.with_axes(axes))


@_OF_ANY_OPERAND.implements(np.matmul)
def _product(function: Any, traced: Any, left: Any, right: Any, /, **options: Any) -> Any:
    ours, theirs = labels_of(left), labels_of(right)
    if ours and theirs and ours.by_name and theirs.by_name and not options:
        return _over_shared_dimensions(left, right)
    result = _as_numpy(function, traced, left, right, **options)
    aligning = [
        each if each and each.kind in ("Series", "DataFrame") else None for each in (ours, theirs)
    ]
    match aligning:
        case [Labels() as first, Labels() as second]:
            joined(first.kind, first.axes[-1], second.axes[0])
            axes = [*first.axes[:-1], *second.axes[1:]]
        case [Labels(kind="DataFrame") as first, None]:
            axes = [first.axes[0], *(indexing.counted(result, 1) for _ in result.dims[1:2])]
        case [None, Labels(kind="DataFrame") as second]:
            axes = [*(indexing.counted(result, 0) for _ in result.dims[1:2]), second.axes[1]]
        case _:
            return result
    return labelled(result, Labels("DataFrame", ()).with_axes(axes))


def _over_shared_dimensions(left: Any, right: Any) -> Any:
    axes = named_axes([left, right])
    letters = dict(zip(axes, string.ascii_letters))
    kept = [name for name in axes if (name in left.labels.names) != (name in right.labels.names)]
    first, second, out = (
        "".join(map(letters.__getitem__, names))
        for names in (left.labels.names, right.labels.names, kept)
    )
    result = np.einsum(f"{first},{second}->{out}", left.values, right.values)
    return labelled(result, left.labels.with_axes(map(axes.__getitem__, kept)))


def _method(array: LabelledTracer, name: str, /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = trees.map_leaves(lifted, (args, kwargs))
    if name != "dot":
        return reductions.as_method(array, name, *args, **kwargs)
    if len(args) != 1 or kwargs:
        raise TraceError(f"{array.labels.kind}.dot can be compiled with one operand alone")
    return np.matmul(array, args[0])


def _minding(function: Any, traced: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(traced)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not any(labels_of(leaf) or kind_of(leaf) for leaf in trees.flatten((args, kwargs))[0]):
            return traced(*args, **kwargs)
        rule = _OF_ANY_OPERAND.get(function)
        if args and (type(args[0]) is LabelledTracer or kind_of(args[0])):
            rule = rule or _OF_THE_FIRST.get(function)
        elif not args and "a" in kwargs:
            return call(kwargs.pop("a"), **kwargs)
        if rule is None:
            return _as_numpy(function, traced, *args, **kwargs)
        args, kwargs = trees.map_leaves(lifted, (args, kwargs))
        return rule(function, traced, *args, **kwargs)

    return call


class _Minding(Library):
    """Gives each function of another library with its rule in front."""

    def __init__(self, library: Library) -> None:
        self.update(library)

    def __getitem__(self, function: Any) -> Callable[..., Any]:
        if function is LabelledTracer:
            return _method
        return _minding(function, super().__getitem__(function))

    def get(self, function: Any, default: Any = None, /) -> Any:
        return default if super().get(function) is None else self[function]


def minding_labels(library: Library) -> Library:
    """`library`, with these rules in front of it if pandas or xarray is in use."""
    return _Minding(library) if "pandas" in sys.modules else library  # xarray imports pandas
