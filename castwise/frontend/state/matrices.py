"""Brings a sparse matrix from outside into a trace. Its three arrays become inputs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.frontend.scipy import sparse
from castwise.frontend.scipy.compressed import PARTS, Stored
from castwise.frontend.scipy.twins import Twin
from castwise.frontend.state.arrays import Arrays
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.scalars import HostScalar
from castwise.frontend.tracing.tape import Slot
from castwise.ir import dtypes
from castwise.ir.extents import Index


def can_enter(value: Any) -> bool:
    return sparse.is_sparse(value) and dtypes.is_supported(value.dtype)


def _compressed(matrix: Any) -> Any:
    """The matrix itself if its arrays can be used as they are, and else a copy."""
    if matrix.format not in PARTS:
        return matrix.tocsr()
    parts = [getattr(matrix, name) for name in PARTS[matrix.format]]
    plain = all(type(each) is np.ndarray and each.flags.c_contiguous for each in parts)
    count = len(parts[2]) if matrix.format == "coo" else parts[2][-1]
    return matrix if plain and len(parts[0]) == len(parts[1]) == count else matrix.copy()


def _extent(trace: Trace, slot: Slot) -> Index:
    """A size that the host reads in each call. The trace serves any, unless it is asked for."""
    named = primitives.as_index(HostScalar(trace, slot))
    return trace.guard(slot) if trace.symbols.holds(named, "<", 2) else named


def enter(
    trace: Trace, arrays: Arrays, slot: Slot, name: str, give_up: Callable[[], None]
) -> sparse.SparseTracer:
    def step(function: Callable[..., Any], *operands: Any) -> Slot:
        return trace.tape.record(trace.values, function, *operands)

    def real() -> Any:
        give_up()
        for each in slots:  # SciPy may change them, and what was traced so far must not see that
            trace.values[each] = trace.values[each].copy()
        return matrix

    matrix = trace.values[slot]
    trace.tape.check("type({0}) is {1} and {0}.ndim == 2", slot, type(matrix))
    compressed = step(_compressed, slot)
    format = trace.values[compressed].format
    labels = PARTS[format]
    slots = [step(getattr, compressed, label) for label in labels]
    count = _extent(trace, step(len, slots[0]))
    lengths = [(count,), (count,), (count,) * (format == "coo")]
    parts = [arrays.add_state(s, f"{name}.{k}", n) for s, k, n in zip(slots, labels, lengths)]
    shape = step(getattr, slot, "shape")
    dims = tuple(_extent(trace, step(operator.getitem, shape, axis)) for axis in (0, 1))
    is_converted = trace.guard(step(operator.is_not, compressed, slot))
    stored = Stored.checked(format, parts, dims)._replace(is_converted=is_converted)
    return sparse.SparseTracer(type(matrix), Twin(stored, real))
