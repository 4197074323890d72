"""Gives the caller what a compiled function wrote to its arguments."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.program import TracedProgram
from castwise.runtime.device_array import DeviceArray

_OVERLAP_WORK = 100_000
"""Deciding overlap exactly can take exponential time. Past this effort it is assumed."""


def _overlap(left: Any, right: Any) -> bool:
    if isinstance(left, DeviceArray) and isinstance(right, DeviceArray):
        return left is right or _views_overlap(left, right)
    if not (isinstance(left, np.ndarray) and isinstance(right, np.ndarray)):
        return left is right
    try:
        return np.shares_memory(left, right, _OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _views_overlap(left: DeviceArray, right: DeviceArray) -> bool:
    """NumPy decides, on the same views of a host array of that shape, which is never read."""
    (owner, left_keys), (right_owner, right_keys) = left._origin(), right._origin()
    if owner is not right_owner:
        return False
    shape = owner._data.shape
    strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    model = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), shape, strides)
    views = (functools.reduce(operator.getitem, keys, model) for keys in (left_keys, right_keys))
    return _overlap(*views)


def identical(left: Any, right: Any) -> bool:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return left.__array_interface__ == right.__array_interface__
    return left is right


def aliases(program: TracedProgram, leaves: Sequence[Any]) -> dict[int, int]:
    """Maps each leaf to an earlier one that is the same array, where a write makes that matter.

    It raises if an array that is written to is read-only, or partly overlaps one that is used.
    """
    same: dict[int, int] = {}
    for write in program.writes:
        target = leaves[write.leaf]
        if isinstance(target, np.ndarray) and not target.flags.writeable:
            raise ArgumentError(
                f"the function writes to {program.names[write.leaf]}, which is read-only; "
                "pass a copy",
                write.place,
            )
        for other in write.conflicts:
            if identical(target, leaves[other]):
                first, second = sorted((write.leaf, other))
                same[second] = min(first, same.get(second, first))
            elif _overlap(target, leaves[other]):
                raise ArgumentError(
                    f"{program.names[other]} overlaps {program.names[write.leaf]} in memory, and "
                    "is used after that is written to; pass a copy, or pass the whole array and "
                    "take the views inside the function",
                    write.place,
                )
    return same


def write_back(program: TracedProgram, leaves: Sequence[Any], results: Sequence[Any]) -> None:
    for write in program.writes:
        target, content = leaves[write.leaf], results[write.position]
        if isinstance(target, DeviceArray):
            target._assign(content)
            continue
        if not isinstance(content, np.ndarray):
            content = content.download()
        if isinstance(target, list):
            target[:] = content.tolist()
        else:
            target[...] = content
