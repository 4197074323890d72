"""What a Dask task runs. It travels as IR text, and each worker compiles it for its own device."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from castwise.backends.opencl import Counters, Device, Executable, select_device
from castwise.dialects import text


@functools.lru_cache(maxsize=128)
def _executable(ir: str, device: Device) -> Executable:
    return Executable(device, ir, functools.partial(text.parse, ir), Counters())


@dataclass(frozen=True, repr=False)
class BlockProgram:
    ir: str
    device: Device | str | None

    def __call__(self, sizes: dict[str, int], *blocks: Any) -> list[Any]:
        return _executable(self.ir, select_device(self.device)).plan(sizes)(blocks, False)
