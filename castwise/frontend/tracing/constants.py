"""Brings an array that is no argument, such as a global table, into a trace."""

from __future__ import annotations

import hashlib
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from castwise.dialects import array
from castwise.dialects.function import Port
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.graph import Node
from castwise.ir import dtypes
from castwise.ir.types import Tensor

_COPIES: weakref.WeakValueDictionary[Any, NDArray[Any]] = weakref.WeakValueDictionary()
"""Captured arrays by content, so that the traces for many shapes share one copy."""


def captured(trace: Trace, values: NDArray[Any]) -> Node:
    """An input of the trace that holds a copy of `values`, or a constant for one number."""
    node = _captured(trace, np.asarray(values, dtypes.supported(values.dtype), order="C"))
    if not values.dtype.isnative:
        trace.swapped.add(node)
    return node


def _captured(trace: Trace, values: NDArray[Any]) -> Node:
    if not values.ndim and not trace.loose:
        number = array.literal(values, values.dtype)
        return trace.add(array.ConstantOp, (), Tensor(values.dtype), value=number)
    content = hashlib.sha256(values.reshape(-1).view(np.uint8).data).digest()
    key = (values.dtype, values.shape, content)
    if key in trace.inputs:
        return trace.inputs[key].node
    if (copy := _COPIES.get(key)) is None:
        copy = _COPIES[key] = values.copy()
        copy.flags.writeable = False
    shape = tuple(map(trace.symbols.fresh, copy.shape)) if trace.symbols.read else copy.shape
    node = trace.input(key, Tensor(copy.dtype, shape), Port(f"captured{len(trace.inputs)}"), copy)
    trace.evaluated[node] = copy
    return node
