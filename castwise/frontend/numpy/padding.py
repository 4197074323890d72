"""`np.pad`, one axis after another, so that corners come out as NumPy's do."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.dialects.array import ExtendOp
from castwise.errors import ArgumentError, TraceError
from castwise.frontend.numpy import quantiles, reductions, statistics, views
from castwise.frontend.numpy.gathers import lookup, positions
from castwise.frontend.numpy.joining import joined
from castwise.frontend.numpy.parameters import (
    axis_of,
    choice,
    converted,
    inexact_dtype,
    is_always,
    is_sequence,
)
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import as_index, asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.extents import Index, axis_symbols
from castwise.ir.index_maps import replaced

LIBRARY = Library()
implements = LIBRARY.implements

_STATISTICS = {
    "maximum": reductions.max_,
    "minimum": reductions.min_,
    "mean": statistics.mean,
    "median": quantiles.median,
}
_MIRRORS = ("wrap", "reflect", "symmetric")
_OPTIONS: dict[str, tuple[str, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(("edge", "wrap", "empty"), ("", 0)),
    **dict.fromkeys(("reflect", "symmetric"), ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}
"""Each mode's one option, and its default."""


def _pairs(value: Any, rank: int, name: str) -> list[tuple[Any, Any]]:
    """`value`, broadcast to something before and something after for each axis."""
    rows = list(value) if is_sequence(value) else [value]
    if rows and not is_sequence(rows[0]):
        rows = [rows]
    rows = [list(row) for row in rows]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ArgumentError(f"{name} must be a number, a pair, or a pair for each of {rank} axes")
    return [(rows[axis % len(rows)][0], rows[axis % len(rows)][-1]) for axis in range(rank)]


def _margin(mode: str, x: Tracer, axis: int, width: Index, option: Any) -> Tracer:
    """The `width` elements that pad the start of `axis`."""
    shape, edge = replaced(x.dims, axis, width), views.sliced(x, axis, 0, 1)
    if mode == "linear_ramp":
        dtype = dtypes.wide(inexact_dtype(x))
        start = converted(option, dtype)
        step = (converted(edge, dtype) - start) / converted(width, dtype)
        ramp = converted(positions(shape, axis), dtype) * step + start
        return converted(
            elementwise("floor", ramp) if dtypes.is_integer(x.dtype) else ramp, x.dtype
        )
    if mode in _STATISTICS:
        length = x.dims[axis] if option is None else sizes().smaller(as_index(option), x.dims[axis])
        edge = _STATISTICS[mode](views.sliced(x, axis, 0, length), axis, keepdims=True)
        if mode in ("mean", "median") and dtypes.is_integer(x.dtype):
            edge = elementwise("rint", edge)
    return primitives.broadcast(converted(edge, x.dtype), shape)


def _periodic(mode: str, x: Tracer, axis: int, width: Index, option: Any) -> Tracer:
    """Like `_margin`, for the modes that repeat or mirror `x`: built one period at a time."""
    skip, odd = int(mode == "reflect"), option == "odd"
    period, parts, last = x.dims[axis] - skip, [], x
    while sizes().holds(width, ">=", 1):
        if mode != "wrap":
            mirrored = views.flip(last, axis)
            edge = views.sliced(last, axis, 0, 1)
            last = edge + edge - mirrored if odd else mirrored
        length = sizes().smaller(width, period)
        parts.append(views.sliced(last, axis, period - length, length))
        width -= length
    return joined(parts[::-1], axis) if parts else views.sliced(x, axis, 0, 0)


def _looked_up(mode: str, x: Tracer, axis: int, widths: list[Index]) -> Tracer:
    """For any number of periods."""
    length, skip = primitives.index(x.dims[axis]), int(mode == "reflect")
    places = positions((x.dims[axis] + sum(widths),)) - primitives.index(widths[0])
    period = np.maximum(length if mode == "wrap" else 2 * (length - skip), 1)
    places = places % period
    return lookup(x, np.where(places < length, places, period - 1 + skip - places), axis)


def _has_many_periods(length: Index, widths: list[Index]) -> bool:
    if sizes().moves(length, *widths):
        return True
    return any(sizes().holds(width, ">=", length + 1) for width in widths)


def _is_one_op(mode: str, length: Index, widths: list[Index], options: tuple[Any, Any]) -> bool:
    """Whether `array.extend` gives these margins, which it does for up to one period."""
    if mode not in ExtendOp.MODES or "odd" in options or sizes().moves(length, *widths):
        return False
    period = length - (mode == "reflect")
    return mode == "edge" or all(sizes().holds(period, ">=", width) for width in widths)


def _surrounded(x: Tracer, widths: list[list[Index]], value: Any) -> Tracer:
    shape = tuple(extent + sum(pair) for extent, pair in zip(x.dims, widths))
    at = [index + pair[0] for index, pair in zip(axis_symbols(x.ndim), widths)]
    return primitives.update(primitives.full(shape, value, x.dtype), x, at)


def _filled(x: Tracer, axis: int, widths: list[Index], values: tuple[Any, Any]) -> Tracer:
    before, after = (
        primitives.full(replaced(x.dims, axis, width), value, x.dtype)
        for width, value in zip(widths, values)
    )
    return joined([before, x, after], axis)


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Tracer:
    x = asarray(array)
    if callable(mode):
        raise TraceError(f"np.pad is compiled for the modes {', '.join(_OPTIONS)}")
    name, default = _OPTIONS[choice(mode, "mode", tuple(_OPTIONS))]
    if extra := options.keys() - {name}:
        raise ArgumentError(f"np.pad's mode {mode!r} takes no {', '.join(sorted(extra))}")
    if isinstance(pad_width, dict):
        given = {
            axis_of(axis, x.ndim): _pairs(w, 1, "pad_width")[0] for axis, w in pad_width.items()
        }
        pad_width = [given.get(axis, (0, 0)) for axis in range(x.ndim)]
    settings = _pairs(options.get(name, default), x.ndim, name)
    margins = [list(map(as_index, pair)) for pair in _pairs(pad_width, x.ndim, "pad_width")]
    if any(views.is_negative(width) for pair in margins for width in pair):
        raise ArgumentError("np.pad cannot take a negative width")
    values = [value for pair in settings for value in pair]
    if mode in ("constant", "empty") and values and all(each is values[0] for each in values):
        return primitives.like(_surrounded(x, margins, values[0]), array, "A")
    for axis, widths in enumerate(margins):
        if widths == [0, 0]:
            continue
        if mode in ("constant", "empty"):
            x = _filled(x, axis, widths, settings[axis])
            continue
        message = f"np.pad cannot extend the empty axis {axis} in the mode {mode!r}"
        primitives.require_elements([x.dims[axis]], message)
        repeats = mode in _MIRRORS and "odd" not in settings[axis]
        if repeats and _has_many_periods(x.dims[axis], widths):
            x = _looked_up(mode, x, axis, widths)
            continue
        if _is_one_op(mode, x.dims[axis], widths, settings[axis]):
            x = primitives.extend(x, axis, widths[0], x.dims[axis] + sum(widths), mode)
            continue
        periodic = mode in _MIRRORS and not is_always(x.dims[axis], 1)
        margin: Callable[..., Tracer] = functools.partial(_periodic if periodic else _margin, mode)
        parts = [x]
        if widths[0] != 0:
            parts.insert(0, margin(x, axis, widths[0], settings[axis][0]))
        if widths[1] != 0:
            mirrored = margin(views.flip(x, axis), axis, widths[1], settings[axis][1])
            parts.append(views.flip(mirrored, axis))
        x = joined(parts, axis)
    padded = primitives.like(x, array, "A")
    padded.scalar = False  # without axes, too, it is an array that can be assigned to
    return padded
