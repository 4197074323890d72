"""The standard's inspection API: what the namespace can do, its devices and its dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.array_api.data_types import isdtype
from castwise.array_api.operands import default_float, is_tracing
from castwise.frontend.tracing.standard import TRACED_DEVICE
from castwise.ir.dtypes import I64, DType, complex_of
from castwise.runtime import selection
from castwise.tracebacks import entry

_NAMES = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128
"""
_MAX_DIMENSIONS = 64


def device_for(choice: Any) -> Any:
    """For any `device=`. In a trace, every array is on the device of the compiled function."""
    return TRACED_DEVICE if is_tracing() else selection.select_device(choice)


class Info:
    """No answer depends on the device: one without double computes float64 in another form."""

    __slots__ = ()

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _MAX_DIMENSIONS,
        }

    @entry
    def default_device(self) -> Any:
        return device_for(None)

    @entry
    def devices(self) -> tuple[Any, ...]:
        return (TRACED_DEVICE,) if is_tracing() else tuple(selection.devices())

    @entry
    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        _check(device)
        real = default_float()
        return {
            "real floating": real,
            "complex floating": complex_of(real),
            "integral": I64,
            "indexing": I64,
        }

    @entry
    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        _check(device)
        every = {name: np.dtype(name) for name in _NAMES.split()}
        return {name: each for name, each in every.items() if kind is None or isdtype(each, kind)}


def _check(device: Any) -> None:
    if device is not None:
        device_for(device)


def __array_namespace_info__() -> Info:
    return Info()
