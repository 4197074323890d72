"""Gives the caller what a compiled function wrote into its arguments and other arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from castwise.api.patches import Patch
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


def write_back(
    program: TracedProgram,
    patches: Mapping[int, Sequence[Patch]],
    leaves: Sequence[Any],
    results: Sequence[Any],
) -> None:
    for write in program.writes:
        target, content = leaves[write.leaf], results[write.position]
        if write.position in patches:
            _patch(target, patches[write.position], results)
        elif isinstance(target, DeviceArray):
            target._assign(content)
        elif isinstance(target, list):
            target[:] = _on_host(content).tolist()
        else:
            target[...] = _on_host(content)


def _patch(target: Any, patches: Sequence[Patch], results: Sequence[Any]) -> None:
    names = {name: int(_on_host(results[k])) for name, k in patches[0].names.items()}
    for patch in patches:
        key, content = patch.key(names), results[patch.position]
        if isinstance(target, DeviceArray):
            target._assign_part(key, content)
        else:
            target[key] = _on_host(content).reshape([count for _, count, _ in patch.axes])


def _on_host(result: Any) -> Any:
    return result if isinstance(result, np.ndarray) else result.download()
