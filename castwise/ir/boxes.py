"""Rectangular parts of a tensor, with run-time corners."""

from __future__ import annotations

from collections.abc import Container
from typing import TypeAlias

from castwise.ir import extents
from castwise.ir.extents import Index, Shape

Range: TypeAlias = tuple[Index, Index]
"""A start and a length."""
Box: TypeAlias = tuple[Range, ...]


def whole(shape: Shape) -> Box:
    return tuple((0, extent) for extent in shape)


def shape_of(box: Box) -> Shape:
    return tuple(length for _, length in box)


def positions(box: Box) -> Shape:
    """The position in the whole value, of the position d0, d1, ... in the box."""
    return tuple(start + d for (start, _), d in zip(box, extents.axis_symbols(len(box))))


def only(box: Box, shape: Shape, axes: Container[int]) -> Box:
    """`box`, widened to all of every axis but `axes`."""
    return tuple(box[k] if k in axes else (0, extent) for k, extent in enumerate(shape))


def stretched(box: Box, source: Shape) -> Box:
    """The box of `source` that broadcasts to `box`."""
    return tuple((0, 1) if e == 1 else r for e, r in zip(source, box[len(box) - len(source) :]))
