"""Compares a contender's results with NumPy's. At these sizes that needs every core."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from castwise.tools.bench.problem import Problem, as_list

Arrays = Sequence[NDArray[Any]]
Sample = list[dict[str, Any]]
"""For each result its shape, its dtype and a few of its elements, in a form for JSON."""

_TOLERANCES = {7: 3e-2, 10: 4e-3, 23: 2e-5, 52: 1e-11}
"""By the bits of the fraction, relative to the element plus the result's typical magnitude."""
_CHUNK = 1 << 18
_SAMPLED, _AT_EACH_END = 192, 16


def _is_exact(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu"


def expected(problem: Problem, arguments: Arrays) -> list[NDArray[Any]]:
    """NumPy's results in float64. In float16 its own sums over a long axis lose every digit."""
    wide = [x if _is_exact(x.dtype) else x.astype(np.result_type(x, "f8")) for x in arguments]
    return [np.asarray(x) for x in as_list(problem.function(*wide))]


def _count_wrong(found: NDArray[Any], wanted: NDArray[Any], tolerance: float) -> int:
    found, wanted = found.reshape(-1), wanted.reshape(-1)
    typical = np.abs(wanted[:: wanted.size // _CHUNK | 1]).mean(dtype=np.float64)

    def count(start: int) -> int:
        part = slice(start, start + _CHUNK)
        if not tolerance:
            return int(np.count_nonzero(found[part] != wanted[part]))
        exact = wanted[part].astype(np.promote_types(wanted.dtype, np.float32), copy=False)
        near = np.abs(found[part] - exact) <= tolerance * (np.abs(exact) + typical)
        return int(near.size - np.count_nonzero(near))

    with ThreadPoolExecutor() as threads:
        return sum(threads.map(count, range(0, wanted.size, _CHUNK)))


def mismatch(problem: Problem, results: Arrays, wanted: Arrays, bits: int) -> str:
    """What is wrong with `results`, or nothing. `bits` is the widest float that the device has."""
    shapes, wanted_shapes = ([x.shape for x in arrays] for arrays in (results, wanted))
    if shapes != wanted_shapes:
        return f"the results have shapes {shapes}, not {wanted_shapes}"
    for number, (found, right) in enumerate(zip(results, wanted)):
        if _is_exact(found.dtype):
            tolerance, allowed = 0.0, math.ceil(problem.ties * right.size)
            allowed += 3 * math.isqrt(allowed)  # the count is random, which shows in a sample
        else:
            fraction = min(ml_dtypes.finfo(found.dtype).nmant, np.finfo(f"float{bits}").nmant)
            tolerance, allowed = _TOLERANCES[fraction] * problem.condition, 0
        if (wrong := _count_wrong(found, right, tolerance)) > allowed:
            return f"{wrong} of {right.size} elements of result {number} differ"
    return ""


def sample(results: Arrays) -> Sample:
    """The same places for every result of one size: both ends, and some all over."""
    taken = []
    for x in results:
        spread = np.arange(_SAMPLED, dtype=np.int64) * 2_654_435_761
        places = np.r_[np.arange(-_AT_EACH_END, _AT_EACH_END), spread] % x.size
        elements = base64.b64encode(x.flat[np.unique(places)].tobytes()).decode()
        taken.append({"shape": list(x.shape), "dtype": x.dtype.name, "elements": elements})
    return taken


def _elements(taken: Sample) -> list[NDArray[Any]]:
    return [np.frombuffer(base64.b64decode(x["elements"]), x["dtype"]) for x in taken]


def sample_mismatch(problem: Problem, found: Sample, wanted: Sample, bits: int) -> str:
    shapes, wanted_shapes = ([x["shape"] for x in taken] for taken in (found, wanted))
    if shapes != wanted_shapes:
        return f"the results have shapes {shapes}, not {wanted_shapes}"
    return mismatch(problem, _elements(found), _elements(wanted), bits)


def float_types(taken: Sample) -> list[str]:
    """Libraries must agree on these. They differ in the width of a position."""
    return [x["dtype"] for x in taken if not _is_exact(np.dtype(x["dtype"]))]
