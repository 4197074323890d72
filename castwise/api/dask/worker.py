"""What a Dask task runs. It travels as IR text, and each worker compiles it for its own device."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from castwise.dialects import text
from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.tracing.operands import host_array
from castwise.ir import dtypes
from castwise.ir.dtypes import DType
from castwise.partition.streaming import streaming_executable
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device
from castwise.runtime.executable import Executable
from castwise.runtime.selection import select_device


@functools.lru_cache(maxsize=512)
def _executable(ir: str, device: Device) -> Executable:
    return streaming_executable(device, ir, functools.partial(text.parse, ir), Counters())


@dataclass(frozen=True, repr=False)
class BlockProgram:
    ir: str
    device: Device | str | None

    def __call__(self, sizes: dict[str, int], *blocks: Any) -> list[Any]:
        return _executable(self.ir, select_device(self.device)).plan(sizes)(blocks, False)

    def join(self, sizes: dict[str, int], *states: list[Any]) -> list[Any]:
        """Runs on several blocks' results, stacked along a new first axis."""
        return self(sizes, *map(np.stack, zip(*states)))


def checked(
    block: Any, key: str, shape: tuple[int, ...], dtype: DType, part: tuple[slice, ...]
) -> NDArray[Any]:
    """A part of the block with this key. Dask itself believes what an array declares."""
    values = host_array(block)
    if values.shape != shape:
        raise ArgumentError(
            f"the Dask block {key} has the shape {values.shape}, but its array declares {shape}; "
            "pass the true chunks= to map_blocks, or call compute_chunk_sizes()"
        )
    if dtypes.supported(values.dtype) != dtypes.supported(dtype):
        raise DTypeError(
            f"the Dask block {key} is {values.dtype.name}, but its array declares {dtype.name}; "
            "pass the true dtype= to map_blocks, or convert the block with astype"
        )
    return values[part] if part else values


def assemble(counts: tuple[int, ...], *parts: NDArray[Any]) -> NDArray[Any]:
    """One array from a grid of `counts` parts, which are listed in C order."""
    joined = list(parts)
    for axis, count in reversed(list(enumerate(counts))):
        if count > 1:
            joined = [
                np.concatenate(joined[k : k + count], axis) for k in range(0, len(joined), count)
            ]
    return joined[0]


def picked(results: list[Any], number: int, part: tuple[slice, ...]) -> Any:
    """A part of one result of a window. It is a copy, so that the window's memory can go."""
    whole = results[number]
    return whole if not part or whole[part].shape == whole.shape else whole[part].copy()


def pasted(block: NDArray[Any], where: tuple[slice, ...], values: NDArray[Any]) -> NDArray[Any]:
    changed = block.copy()
    changed[where] = values
    return changed
