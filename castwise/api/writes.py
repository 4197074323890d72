"""Gives the caller what a compiled function wrote into its arguments and other arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.overlap import identical, overlaps
from castwise.frontend.program import TracedProgram
from castwise.runtime.device_array import DeviceArray


def aliases(program: TracedProgram, leaves: Sequence[Any]) -> dict[int, int]:
    """Maps each leaf to an earlier one that is the same array, where a write makes that matter.

    It raises if an array that is written to is read-only, or partly overlaps one that is used.
    """
    same: dict[int, int] = {}
    for write in program.writes:
        target = leaves[write.leaf]
        if isinstance(target, np.ndarray) and not target.flags.writeable:
            raise ArgumentError(
                f"the function writes to {write.name}, which is read-only; pass a copy",
                write.place,
            )
        for other, name in write.conflicts.items():
            if identical(target, leaves[other]):
                first, second = sorted((write.leaf, other))
                same[second] = min(first, same.get(second, first))
            elif overlaps(target, leaves[other]):
                raise ArgumentError(
                    f"{name} overlaps {write.name} in memory, and "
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
