"""Lines up labelled operands: by dimension name in xarray, and by equal indexes in pandas."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.numpy.labelled.labels import Axis, Labels
from castwise.frontend.numpy.labelled.tracer import labels_of, plain
from castwise.frontend.tracing import primitives

_RANKS = {"Index": 0, "Series": 1, "DataFrame": 2}
"""Of two pandas operands, the higher gives the result its class."""


def joined(kind: str, left: Axis, right: Axis) -> Axis:
    """The axis that results where these two meet."""
    if left.agrees_with(right):
        return right if left.index is None else left
    if kind in _RANKS:
        along = left.name if left.name == right.name else f"{left.name} and {right.name}"
        what, library, align = f"the labels of their {along} differ", "pandas", "a.align(b)"
    else:
        what, library = f"their coordinates along {left.name!r} differ", "xarray"
        align = "xarray.align(a, b)"
    raise ArgumentError(
        f"{library} would align these operands, since {what}, and that cannot be compiled; "
        f"call {align} outside the function, or use .values to pair them by position"
    )


def by_name(value: Any, names: Sequence[Hashable]) -> Any:
    """The values of an xarray operand, with its axes where `names` has them."""
    labels = labels_of(value)
    if labels is None or not labels.by_name:
        return plain(value)
    if labels.names == tuple(names[len(names) - len(labels.names) :]):
        return plain(value)
    order = [labels.names.index(name) for name in names if name in labels.names]
    spread = tuple(slice(None) if name in labels.names else None for name in names)
    return np.transpose(plain(value), order)[spread]


def named_axes(operands: Sequence[Any]) -> dict[Hashable, Axis]:
    """The dimensions of the xarray operands, in the order in which they first appear."""
    axes: dict[Hashable, Axis] = {}
    lengths: dict[Hashable, Any] = {}
    for operand in operands:
        if (labels := labels_of(operand)) is None or not labels.by_name:
            continue
        for axis, length in zip(labels.axes, operand.dims):
            axes[axis.name] = joined(labels.kind, axes.get(axis.name, axis), axis)
            if not primitives.sizes().unify(lengths.setdefault(axis.name, length), length):
                first, second = primitives.sizes().typical((lengths[axis.name], length))
                raise ArgumentError(
                    f"the dimension {axis.name!r} has the lengths {first} and {second}"
                )
    return axes


def aligned(operands: Sequence[Any]) -> tuple[list[Any], Labels | None]:
    """The operands as NumPy is to broadcast them, and the labels of the result."""
    found = [labels for labels in map(labels_of, operands) if labels is not None]
    if not found:
        return list(operands), None
    if found[0].by_name:
        axes = named_axes(operands)
        values = [by_name(operand, list(axes)) for operand in operands]
        return values, found[0].with_axes(axes.values())
    found = [labels for labels in found if not labels.by_name]
    widest = max(found, key=lambda labels: _RANKS[labels.kind])
    for labels in found:  # a Series meets the columns of a DataFrame
        for mine, theirs in zip(reversed(widest.axes), reversed(labels.axes)):
            joined(widest.kind, mine, theirs)
    return [plain(operand) for operand in operands], widest
