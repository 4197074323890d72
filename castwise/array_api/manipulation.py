"""The standard's functions that rearrange, join, repeat or pick elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.api import eager
from castwise.api.array import rearranged
from castwise.array_api.operands import (
    AnyArray,
    Axes,
    array,
    as_arrays,
    by_numpy,
    call,
    is_scalar,
    is_tracing,
)
from castwise.errors import ArgumentError
from castwise.frontend.numpy.parameters import axes_of
from castwise.frontend.state.runs import GrownList
from castwise.ir.dtypes import I64, U64
from castwise.tracebacks import entry


@entry
def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(by_numpy(np.broadcast_shapes, *shapes))


@entry
def broadcast_to(x: AnyArray, /, shape: tuple[int, ...]) -> AnyArray:
    return call(np.broadcast_to, x, shape)


@entry
def broadcast_arrays(*arrays: AnyArray) -> tuple[AnyArray, ...]:
    given = as_arrays(arrays)
    if is_tracing():
        return tuple(np.broadcast_arrays(*given))
    shape = broadcast_shapes(*(x.shape for x in given))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in given)


@entry
def concat(arrays: Sequence[AnyArray], /, *, axis: int | None = 0) -> AnyArray:
    return _joined(np.concatenate, arrays, axis)


@entry
def stack(arrays: Sequence[AnyArray], /, *, axis: int = 0) -> AnyArray:
    return _joined(np.stack, arrays, axis)


def _joined(function: Callable[..., Any], arrays: Any, axis: int | None) -> AnyArray:
    if type(arrays) is GrownList:  # a compiled loop has appended to it
        return arrays.joined(function, axis)
    if not (given := as_arrays(arrays)):
        raise ArgumentError("there must be at least one array to join")
    return function(given, axis)


@entry
def unstack(x: AnyArray, /, *, axis: int = 0) -> tuple[AnyArray, ...]:
    rows = moveaxis(x, axis, 0)  # rows need no kernel, however many they are
    return tuple(rows[k, ...] for k in range(rows.shape[0]))


def _reshaped(function: Callable[..., Any], x: Any, argument: Any) -> AnyArray:
    """`function` only changes the shape. The result is a view wherever NumPy's is."""
    source = array(x)
    if not is_tracing():
        shape = by_numpy(function, eager.outline(source), argument).shape
        if rearranged.can_reshape(source, shape):
            return rearranged.reshaped(source, shape)
    return function(source, argument)


def transposed(function: Callable[..., Any], x: Any, *arguments: Any) -> AnyArray:
    """`function` only permutes the axes. The result is a view."""
    if is_tracing():
        return function(array(x), *arguments)
    return rearranged.transposed(array(x), lambda model: by_numpy(function, model, *arguments))


@entry
def expand_dims(x: AnyArray, /, axis: int | tuple[int, ...]) -> AnyArray:
    return _reshaped(np.expand_dims, x, axis)


@entry
def squeeze(x: AnyArray, /, axis: int | tuple[int, ...]) -> AnyArray:
    return _reshaped(np.squeeze, x, axis)


@entry
def flip(x: AnyArray, /, *, axis: Axes = None) -> AnyArray:
    source = array(x)
    axes = axes_of(axis, source.ndim)
    return source[*(slice(None, None, -1 if k in axes else None) for k in range(source.ndim)), ...]


@entry
def moveaxis(
    x: AnyArray, source: int | tuple[int, ...], destination: int | tuple[int, ...], /
) -> AnyArray:
    return transposed(np.moveaxis, x, source, destination)


@entry
def permute_dims(x: AnyArray, /, axes: tuple[int, ...]) -> AnyArray:
    return transposed(np.transpose, x, axes)


@entry
def reshape(x: AnyArray, /, shape: tuple[int, ...], *, copy: bool | None = None) -> AnyArray:
    source = array(x)
    if copy or is_tracing():
        return np.reshape(source, shape, copy=copy)
    wanted = by_numpy(np.reshape, eager.outline(source), shape).shape
    if copy is False and source.ndim and not rearranged.can_reshape(source, wanted):
        raise ArgumentError("copy=False was asked for, but this view needs a copy for that shape")
    return _reshaped(np.reshape, source, wanted)


@entry
def diag(x: AnyArray, /, k: int = 0) -> AnyArray:
    """The standard lacks it, but SciPy's `RBFInterpolator` calls it."""
    return call(np.diag, x, k)


@entry
def roll(x: AnyArray, /, shift: int | tuple[int, ...], *, axis: Axes = None) -> AnyArray:
    return call(np.roll, x, shift, axis)


@entry
def tile(x: AnyArray, repetitions: tuple[int, ...], /) -> AnyArray:
    return call(np.tile, x, repetitions)


def positions(indices: Any, x: AnyArray) -> AnyArray:
    """Indices or counts for `x`. NumPy refuses uint64 for some, and the standard does not."""
    found = array(indices, [x])
    return found.astype(I64) if found.dtype == U64 else found


@entry
def repeat(x: AnyArray, repeats: Any, /, *, axis: int | None = None) -> AnyArray:
    source = array(x)
    return call(
        np.repeat, source, repeats if is_scalar(repeats) else positions(repeats, source), axis
    )


@entry
def take(x: AnyArray, indices: AnyArray, /, *, axis: int | None = None) -> AnyArray:
    source = array(x)
    if axis is None and source.ndim != 1:
        raise ArgumentError(f"take needs axis= for an array of {source.ndim} axes")
    return call(np.take, source, positions(indices, source), 0 if axis is None else axis)


@entry
def take_along_axis(x: AnyArray, indices: AnyArray, /, *, axis: int = -1) -> AnyArray:
    source = array(x)
    return call(np.take_along_axis, source, positions(indices, source), axis)
