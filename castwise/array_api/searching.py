"""The standard's functions that search, sort, or treat arrays as sets."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.array_api.creation import asarray
from castwise.array_api.data_types import result_type
from castwise.array_api.manipulation import positions
from castwise.array_api.operands import AnyArray, Axes, array, call, fused, is_scalar, pair
from castwise.frontend.numpy.parameters import axis_of
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import I64
from castwise.tracebacks import entry


@entry
def argmax(x: AnyArray, /, *, axis: int | None = None, keepdims: bool = False) -> AnyArray:
    return call(np.argmax, x, axis, keepdims=keepdims)


@entry
def argmin(x: AnyArray, /, *, axis: int | None = None, keepdims: bool = False) -> AnyArray:
    return call(np.argmin, x, axis, keepdims=keepdims)


@entry
def nonzero(x: AnyArray, /) -> tuple[AnyArray, ...]:
    return tuple(call(np.nonzero, x))


def _count_nonzero(x: Tracer, axis: Axes, keepdims: bool) -> Any:
    return np.sum(x != 0, axis, I64, keepdims=keepdims)


@entry
def count_nonzero(x: AnyArray, /, *, axis: Axes = None, keepdims: bool = False) -> AnyArray:
    return fused(_count_nonzero, array(x), axis, keepdims)


def _as_arrays(x1: Any, x2: Any) -> list[AnyArray]:
    """A number among them takes the dtype in which the two meet."""
    operands = pair(x1, x2)
    dtype, device = result_type(*operands), operands[is_scalar(operands[0])].device
    return [asarray(x, dtype=dtype, device=device) if is_scalar(x) else x for x in operands]


@entry
def where(condition: AnyArray, x1: Any, x2: Any, /) -> AnyArray:
    mask = array(condition, [x1, x2])
    if is_scalar(x1) and is_scalar(x2):
        x1 = asarray(x1, dtype=result_type(x1, x2), device=mask.device)
    return fused(np.where, mask, *pair(x1, x2))


@entry
def searchsorted(
    x1: AnyArray, x2: Any, /, *, side: str = "left", sorter: AnyArray | None = None
) -> AnyArray:
    table, wanted = _as_arrays(x1, x2)
    order = None if sorter is None else positions(sorter, table)
    return call(np.searchsorted, table, wanted, side, order)


def _descending_order(x: Tracer, axis: int) -> Any:
    """Equal elements are sorted from last to first, so that the mirror image is stable."""
    order = np.argsort(np.flip(x, axis), axis, stable=True)
    return primitives.index(x.dims[axis_of(axis, x.ndim)] - 1) - np.flip(order, axis)


@entry
def argsort(
    x: AnyArray, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> AnyArray:
    """It is always stable. NaN counts as the largest number."""
    if descending:
        return fused(_descending_order, array(x), axis)
    return call(np.argsort, x, axis, stable=True)


def _descending(x: Tracer, axis: int, stable: bool) -> Any:
    return np.flip(np.sort(np.flip(x, axis), axis, stable=stable), axis)


@entry
def sort(
    x: AnyArray, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> AnyArray:
    """NaN counts as the largest number."""
    if descending:
        return fused(_descending, array(x), axis, stable)
    return call(np.sort, x, axis, stable=stable)


@entry
def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> AnyArray:
    return call(np.isin, *_as_arrays(x1, x2), invert=invert)


@entry
def unique_all(x: AnyArray, /) -> Any:
    """`values`, `indices`, `inverse_indices` and `counts`. The values are sorted."""
    return call(np.unique_all, x)


@entry
def unique_counts(x: AnyArray, /) -> Any:
    """`values` and `counts`."""
    return call(np.unique_counts, x)


@entry
def unique_inverse(x: AnyArray, /) -> Any:
    """`values` and `inverse_indices`."""
    return call(np.unique_inverse, x)


@entry
def unique_values(x: AnyArray, /) -> AnyArray:
    """They are sorted, and each NaN is one of its own."""
    return call(np.unique, x, equal_nan=False)
