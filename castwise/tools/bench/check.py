"""Compares a contender's results with NumPy's. At these sizes that needs every core."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TOLERANCES = {16: 4e-3, 32: 2e-5, 64: 1e-11}
"""By the bits of the float type, relative to the element plus the result's typical magnitude."""
_NEAR_TIES = 1e-5
"""The share of positions from argmin or argmax that rounding may change."""
_CHUNK = 1 << 18


def _count_wrong(found: NDArray[Any], wanted: NDArray[Any], tolerance: float) -> int:
    found, wanted = found.reshape(-1), wanted.reshape(-1)
    typical = np.abs(wanted[:_CHUNK]).mean(dtype=np.float64)

    def count(start: int) -> int:
        part = slice(start, start + _CHUNK)
        exact = wanted[part].astype(np.promote_types(wanted.dtype, np.float32), copy=False)
        near = np.abs(found[part] - exact) <= tolerance * (np.abs(exact) + typical)
        return int(near.size - np.count_nonzero(near))

    with ThreadPoolExecutor() as threads:
        return sum(threads.map(count, range(0, wanted.size, _CHUNK)))


def mismatch(results: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]], bits: int) -> str:
    """What is wrong with `results`, or nothing. `bits` is the widest float that the device has."""
    shapes, wanted_shapes = ([x.shape for x in arrays] for arrays in (results, expected))
    if shapes != wanted_shapes:
        return f"the results have shapes {shapes}, not {wanted_shapes}"
    for number, (found, wanted) in enumerate(zip(results, expected)):
        inexact = found.dtype.kind in "fc"
        tolerance = _TOLERANCES[min(np.finfo(found.dtype).bits, bits)] if inexact else 0
        wrong = _count_wrong(found, wanted, tolerance)
        if wrong > (0 if inexact else _NEAR_TIES * wanted.size):
            return f"{wrong} of {wanted.size} elements of result {number} differ from NumPy's"
    return ""
