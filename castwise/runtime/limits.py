"""Whether built kernels can run as they were scheduled, which only the driver can tell."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from castwise.backends.opencl.manifest import Manifest
from castwise.runtime import drivers
from castwise.runtime.device import Device
from castwise.runtime.kernel_cache import BuiltKernel
from castwise.runtime.pool import amount


class Excess(NamedTuple):
    max_group: int
    """The largest group that is worth trying next. It is 0 if there is none."""
    cause: str


def excess_of(
    device: Device, manifest: Manifest, kernels: Mapping[str, BuiltKernel]
) -> Excess | None:
    """The worst way in which a kernel asks more than the device gives it, if there is one."""
    found = []
    for name, group in {launch.kernel: launch.group for launch in manifest.launches}.items():
        limits = drivers.limits_of(kernels[name].handle, device.queue.device)
        if group > limits.max_group:
            cause = (
                f"{name} needs groups of {group} work-items, but {device.name} can run it in "
                f"groups of at most {limits.max_group}"
            )
            found.append(Excess(limits.max_group, cause))
        if limits.local_needed > limits.local_available:
            cause = (
                f"{name} needs {amount(limits.local_needed)} of local memory, but {device.name} "
                f"has {amount(int(limits.local_available))}"
            )
            found.append(Excess(group // 2, cause))  # local arrays have a place for each work-item
    return min(found, default=None)
