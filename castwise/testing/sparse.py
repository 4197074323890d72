"""What a product with a sparse matrix may give, whatever the order of its sums."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.dialects import array
from castwise.ir import dtypes
from castwise.testing import complexes, real
from castwise.testing.intervals import Enclosure, Interval, by_parts, rearrange
from castwise.testing.rounding import Rounding
from castwise.testing.scatters import Scattered


def product(
    op: array.SparseProductOp,
    zeros: Enclosure,
    operands: tuple[Any, ...],
    rounding: Rounding,
    total: Callable[[Enclosure], Enclosure],
) -> Any:
    """`zeros` has the result's shape, and `total` sums rows. A doubtful pattern bounds nothing."""
    (values, columns, starts, dense), dtype = operands, op.type.dtype
    if not (values.exact.size and dense.exact.size):
        return zeros
    read, written = op.places(columns.exact, starts.exact, len(dense.exact), len(zeros.exact))
    upright = (-1, *(1 for _ in dense.exact.shape[1:]))
    factors: list[Any] = [
        rearrange(lambda v: np.broadcast_to(v.reshape(upright), dense.exact[read].shape), values),
        rearrange(lambda v: v[read], dense),
    ]
    if dtypes.is_complex(dtype):
        terms: Any = complexes.apply("multiply", factors, rounding)
    else:
        terms = real.apply("multiply", factors, dtype, rounding)
    scattered = Scattered(0, zeros, terms, Interval.of(written.reshape(upright)))
    doubtful = np.any(columns.varies) or np.any(starts.varies)
    return by_parts(lambda part: part.unknown(doubtful), scattered.combined("add", dtype, total))
