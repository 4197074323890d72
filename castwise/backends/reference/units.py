"""The meaning of the ops on fragments. A value has one row for each work-item of each warp."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.dialects import kernel
from castwise.dialects.kernel.units import unit_shape
from castwise.dialects.target import WARP


def fragments(op: kernel.FragmentsOp, rows: Any) -> Any:
    """From the 8 elements that each work-item points to."""
    blocks = rows.reshape(-1, 4, 8, 8)
    blocks = blocks.swapaxes(2, 3) if op.transposed.data else blocks
    words = np.ascontiguousarray(blocks).view(np.uint32)
    return words.reshape(-1, 4, WARP).swapaxes(1, 2).reshape(-1, 4)


def _matrices(held: Any, rows: int, format_: str) -> Any:
    """The registers go through the blocks of 8 rows first, and then through those of 4 words."""
    words = held.reshape(-1, 8, 4, held.shape[1] // (rows // 8), rows // 8)
    words = np.ascontiguousarray(words.transpose(0, 4, 1, 3, 2)).reshape(len(words), rows, -1)
    if format_ == "bf16":
        return (words.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return words.view(np.float16).astype(np.float32) if format_ == "f16" else words


def multiply(op: kernel.MultiplyOp, left: Any, right: Any, totals: Any) -> Any:
    rows, depth = unit_shape(op, op.format.data)
    a, b = _matrices(left, rows, op.format.data), _matrices(right, 8, op.format.data)
    with np.errstate(all="ignore"):
        for k in range(depth):
            terms = (a[:, :, None, k] * b[:, None, :, k]).reshape(len(a), rows // 8, WARP, 2)
            totals = totals + terms.swapaxes(1, 2).reshape(totals.shape)
    return totals
