"""Blocks of the host's memory that a CPU device keeps, for one small call's arrays at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from castwise.runtime.transfers import Bytes

BLOCK_BYTES = 1 << 17
"""Copying this much costs about what handing the driver a new array does."""
BLOCKS = 64
_PAGE = 4096
_STAGGER = 640
"""Loads and stores at one offset in different pages would stall each other."""


class Block(NamedTuple):
    memory: Bytes
    buffer: Any
    """The same memory, as a kernel's argument."""


class Stage:
    """All functions share it, so its size does not depend on how many there are."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        """Held from copying the first argument in, to copying the last result out."""
        self.unfinished = False
        """Kernels may be using the blocks. Only a call that has raised leaves it so."""
        self._blocks: dict[int, Block] = {}

    def block(self, number: int, lend: Callable[[Bytes], Any]) -> Block:
        if number not in self._blocks:
            pages = np.zeros(BLOCK_BYTES + _PAGE, np.uint8)
            memory = pages[(number * _STAGGER - pages.ctypes.data) % _PAGE :][:BLOCK_BYTES]
            self._blocks.setdefault(number, Block(memory, lend(memory)))
        return self._blocks[number]
