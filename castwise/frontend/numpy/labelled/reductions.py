"""Reductions and scans with the defaults of pandas and xarray: their axes, `skipna` and `ddof`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from castwise.errors import ArgumentError, TraceError
from castwise.frontend.numpy.labelled.labels import Labels, is_pandas_2
from castwise.frontend.numpy.labelled.tracer import LabelledTracer, labelled, without_labels
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes

_SCANS = ("cumsum", "cumprod")
NAMES = (*"sum prod mean std var min max any all argmin argmax".split(), *_SCANS)  # noqa: SIM905
_OPTIONS = {"axis", "dim", "skipna", "ddof", "dtype", "out", "keepdims", "initial", "where"}
_LEFT_OUT: Any = object()


def _has_method(labels: Labels, name: str) -> bool:
    if labels.kind == "Index":
        return name in ("min", "max", "argmin", "argmax")
    return labels.kind != "DataFrame" or name not in ("argmin", "argmax")


def _skipping(name: str, labels: Labels, values: Tracer, axis: Any, **options: Any) -> Any:
    """The reduction of the elements that are not NaN."""
    if name == "all" or (name == "any" and labels.by_name) or not dtypes.is_inexact(values.dtype):
        return getattr(np, name)(values, axis, **options)
    if name == "any":
        return np.any((values != 0) & ~np.isnan(values), axis, **options)
    result = getattr(np, f"nan{name}")(values, axis, **options)
    if name in _SCANS and not labels.by_name:
        return np.where(np.isnan(values), values, result)
    return result


def _reduced(array: LabelledTracer, name: str, axis: Any, skipna: Any, **options: Any) -> Any:
    labels, values = array.labels, array.values
    options = without_labels(options)

    def apply(values: Tracer, axis: Any) -> Any:
        if skipna is None or skipna:
            return _skipping(name, labels, values, axis, **options)
        return getattr(np, name)(values, axis, **options)

    several = range(values.ndim) if axis is None else axis if isinstance(axis, tuple) else [axis]
    if name in _SCANS:
        for each in several if labels.by_name or axis is not None else [0]:
            values = apply(values, each)
        return labelled(values, labels)
    result = apply(values, axis)
    gone = {int(each) % values.ndim for each in several}
    if not options.get("keepdims"):
        axes = [each for k, each in enumerate(labels.axes) if k not in gone]
    elif labels.by_name:
        axes = [replace(a, index=None) if k in gone else a for k, a in enumerate(labels.axes)]
    else:
        return result
    return labelled(result, labels.with_axes(axes))


def as_function(function: Callable[..., Any], array: Any, *args: Any, **kwargs: Any) -> Any:
    """`np.std(x)`. NumPy calls the method, but with its own defaults for `axis` and `ddof`."""
    name = {"amin": "min", "amax": "max"}.get(function.__name__, function.__name__)
    if not _has_method(array.labels, name):
        return function(*without_labels((array, *args)), **without_labels(kwargs))
    options = inspect.signature(function).bind(array, *args, **kwargs).arguments
    del options["a"]
    axis = options.pop("axis", None)
    by_columns = name in ("sum", "prod", "std", "var") and array.labels.kind == "DataFrame"
    if axis is None and by_columns and is_pandas_2():
        axis = 0
    return _reduced(array, name, axis, None, **options)


def as_method(array: LabelledTracer, name: str, /, *args: Any, **options: Any) -> Any:
    """`x.std()`."""
    labels = array.labels
    if not _has_method(labels, name):
        return getattr(array.values, name)(*without_labels(args), **without_labels(options))
    if len(args) > 1:
        raise TraceError(
            f"{labels.kind}.{name} has other parameters than NumPy's; pass them by keyword"
        )
    if unknown := sorted(options.keys() - _OPTIONS):
        raise TraceError(f"{labels.kind}.{name} cannot be compiled with {unknown[0]}=")
    axis = args[0] if args else options.pop("dim", _LEFT_OUT)
    if axis is _LEFT_OUT or (axis is None and labels.by_name):
        axis = options.pop("axis", 0 if labels.kind == "DataFrame" else None)
    if not labels.by_name and name in ("std", "var"):
        options.setdefault("ddof", 1)
    if labels.by_name and name in ("argmin", "argmax") and not _is_one_axis(axis):
        raise TraceError(f"{name} over several dimensions gives a dict; name one dimension")
    skipna = options.pop("skipna", None)
    if axis is None and skipna is None:
        return as_function(getattr(np, name), array, **options)
    return _reduced(array, name, _numbered(labels, axis), skipna, **options)


def _is_one_axis(axis: Any) -> bool:
    return axis is not ... and not isinstance(axis, tuple | list)


def _numbered(labels: Labels, axis: Any) -> Any:
    """`axis`, with numbers for names."""
    if axis is ...:
        return None
    if isinstance(axis, tuple | list):
        return tuple(numbers(labels, axis))
    return numbers(labels, [axis])[0]


def numbers(labels: Labels, axes: Iterable[Any]) -> list[Any]:
    """The positions of axes that are given by name or by number."""
    names: tuple[Hashable, ...] = labels.names
    if not labels.by_name:
        names = ("index", "columns")[: len(names)]
    given = list(axes)
    for axis in given:
        if isinstance(axis, str) and axis not in names:
            raise ArgumentError(f"this {labels.kind} has no axis {axis!r}, only {names}")
    return [names.index(axis) if isinstance(axis, str) else axis for axis in given]
