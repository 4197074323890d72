"""The versions, features and limits that a bug report needs. None names the user or the host."""

from __future__ import annotations

import dataclasses
import platform
from collections.abc import Iterator
from importlib import metadata
from typing import Any

from castwise.runtime.binding import cl
from castwise.runtime.device import Device
from castwise.runtime.pool import amount
from castwise.version import __version__

_PACKAGES = ("numpy", "ml_dtypes", "xdsl", "pyopencl")
_ROUNDING = ("DENORM", "INF_NAN", "ROUND_TO_NEAREST", "FMA", "CORRECTLY_ROUNDED_DIVIDE_SQRT")


def of_software() -> Iterator[tuple[str, str]]:
    yield "castwise", __version__
    yield "Python", f"{platform.python_version()} on {platform.platform()}"
    yield "packages", ", ".join(f"{name} {metadata.version(name)}" for name in _PACKAGES)


def _arithmetic(config: int) -> str:
    return " ".join(
        name.lower() for name in _ROUNDING if config & getattr(cl.device_fp_config, name)
    )


def of_device(device: Device) -> Iterator[tuple[str, str]]:
    handle: Any = device.queue.device
    extensions = handle.extensions.split()
    yield "device", f"{device.name} ({device.kind}), by {handle.vendor}"
    yield "platform", f"{device.platform}, {handle.platform.version}"
    yield "driver", f"{handle.driver_version}; {handle.version}; {handle.opencl_c_version}"
    yield "compute units", f"{handle.max_compute_units} at {handle.max_clock_frequency} MHz"
    yield (
        "memory",
        f"{amount(device.memory_bytes)}, in buffers of up to {amount(handle.max_mem_alloc_size)}"
        + ", shared with the host" * bool(handle.host_unified_memory),
    )
    yield "local memory", amount(handle.local_mem_size)
    yield "work-groups", f"up to {handle.max_work_group_size}, within {handle.max_work_item_sizes}"
    yield "arguments", f"up to {amount(handle.max_parameter_size)}"
    yield "float32", _arithmetic(handle.single_fp_config)
    yield "float64", "native" if device.target.double else "none, so demoted or emulated"
    yield "float16", "native" if device.target.half else "stored, and computed in float32"
    fields = dataclasses.asdict(device.target)
    yield "target", " ".join(f"{name}={value!r}" for name, value in fields.items())
    yield "extensions", " ".join(sorted(extensions))
