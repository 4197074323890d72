"""What traced arrays and `cw.Array` share of the Python array API standard."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

from castwise.errors import ArgumentError

NAMESPACE = "castwise.array_api"
VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class TracedDevice:
    """The `device` of every traced array. One trace serves any device, so it cannot name one."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<the device of the compiled function>"


TRACED_DEVICE = TracedDevice()


def namespace(api_version: str | None) -> ModuleType:
    """The standard has an array lead to the functions that are built on it, and so upwards."""
    if api_version is not None and api_version not in VERSIONS:
        raise ArgumentError(
            f"api_version must be None or one of {', '.join(VERSIONS)}, not {api_version!r}"
        )
    return importlib.import_module(NAMESPACE)


def check_numpys_device(device: Any) -> None:
    """For the `device=` of one of NumPy's functions."""
    if not (
        device is None or device is TRACED_DEVICE or (isinstance(device, str) and device == "cpu")
    ):
        raise ArgumentError(f'device= must be "cpu" or None, as in NumPy, not {device!r}')


def check_no_stream(stream: Any) -> None:
    if stream is not None:
        raise ArgumentError(f"stream must be None, not {stream!r}: each device has one queue")
