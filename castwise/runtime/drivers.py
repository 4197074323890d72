"""What castwise knows of each driver, and the `Target` that it reads from a device."""

from __future__ import annotations

import math
import platform
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from castwise.dialects.target import TARGETS, Target
from castwise.ir.extents import power_of_two_within
from castwise.runtime.binding import cl

FAULTS = {
    "nvidia": TARGETS["nvidia"].faults,
    "pocl": "sin.f32 cos.f32 tan.f32 fmod.f32 fmod.f64 power.f64 exp.f64",
    "llvmpipe": "exp.f32 nextafter.f32 add.f32 subtract.f32 multiply.f32 divide.f32",
}
"""For each driver, the built-in functions that it gets wrong."""

ROUNDS_BY_WIDTH = ("pocl", "cpu")
"""The drivers whose `exp` of a scalar can differ in the last bit from that of a vector's lane."""

BUILD_THREADS = {"intel-cpu": 4}
"""How many builds are worth running at once. docs/measure_first_calls.py finds that out.

PoCL builds under one lock. Rusticl compiles in a call for which pyopencl keeps the GIL.
"""

_RANKS = ("gpu", "intel-cpu", "pocl", "cpu", "llvmpipe", "accelerator", "oclgrind")
_SOFTWARE_GPUS = ("basic render driver", "swiftshader")
"""The names of emulators that call themselves GPUs."""
_SUBGROUPS = {"cl_intel_subgroups", "cl_intel_required_subgroup_size"}
_NVIDIA = 0x10DE


def kind_of(device: Any) -> str:
    if device.type & cl.device_type.CPU:
        return "CPU"
    return "GPU" if device.type & cl.device_type.GPU else "accelerator"


def driver_of(device: Any) -> str:
    vendor = device.platform.name.lower()
    if "oclgrind" in vendor:
        return "oclgrind"
    if "llvmpipe" in device.name.lower():
        return "llvmpipe"
    if kind_of(device) != "CPU":
        return "nvidia" if device.vendor_id == _NVIDIA and "nvidia" in vendor else "gpu"
    return "intel-cpu" if "intel" in vendor else "pocl" if "portable" in vendor else "cpu"


def rank_of(device: Any) -> tuple[int, bool]:
    """Lower is better: discrete GPUs, integrated ones, CPUs, and then accelerators and emulators.

    The accelerator that most machines list is Intel's emulator of an FPGA.
    """
    driver = driver_of(device)
    if driver not in ("gpu", "nvidia"):
        return _RANKS.index(driver), False
    if kind_of(device) != "GPU" or any(name in device.name.lower() for name in _SOFTWARE_GPUS):
        return _RANKS.index("accelerator"), False
    return _RANKS.index("gpu"), bool(device.host_unified_memory)


def target_of(device: Any) -> Target:
    driver, extensions = driver_of(device), device.extensions.split()
    # llvmpipe and Oclgrind run work-items as lanes, the way a GPU does.
    cpu = driver in ("intel-cpu", "pocl", "cpu")
    config, flags = device.single_fp_config, cl.device_fp_config
    return Target(
        name=driver,
        cpu=cpu,
        double="cl_khr_fp64" in extensions,
        half="cl_khr_fp16" in extensions and _has_ieee_half(device),
        vector_bytes=64 if cpu else 16,
        max_group=min(device.max_work_group_size, device.max_work_item_sizes[0], 1024),
        max_argument_bytes=device.max_parameter_size,
        subnormals=bool(config & flags.DENORM),
        exact_division=bool(config & flags.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        fma=_has_fma(device, driver),
        ptx=driver == "nvidia",
        max_iterations=65535 if driver == "llvmpipe" else 0,
        subgroup=16 if not cpu and _SUBGROUPS.issubset(extensions) else 0,
        faults=FAULTS.get(driver, ""),
        faulty_widening=driver == "llvmpipe",
        faulty_networks=driver == "intel-cpu",
        local_bytes=device.local_mem_size // (2 if driver == "llvmpipe" else 1),  # it counts twice
        memory_bytes=power_of_two_within(device.global_mem_size),
        units=0 if cpu else device.max_compute_units,
        capability=_capability(device) if "cl_nv_device_attribute_query" in extensions else 0,
        **(_vector_registers(device) if cpu else {}),
    )


def _vector_registers(device: Any) -> dict[str, Any]:
    """OpenCL tells their width alone. AVX-512 and 64-bit Arm have 32, and older x86 has 16."""
    width = min(max(4 * device.native_vector_width_float, 16), 64)
    many = width == 64 or platform.machine().lower() in ("aarch64", "arm64")
    return {"registers": 32 if many else 16, "register_bytes": width}


def _capability(device: Any) -> int:
    return int(10 * device.compute_capability_major_nv + device.compute_capability_minor_nv)


def shares_all_memory(device: Any) -> bool:
    """Whether a kernel can be given any of the host's pointers."""
    try:
        return bool(device.svm_capabilities & cl.device_svm_capabilities.FINE_GRAIN_SYSTEM)
    except (cl.Error, AttributeError):  # OpenCL 1.2 has no such query
        return False


class KernelLimits(NamedTuple):
    max_group: int
    local_needed: int
    local_available: float


def limits_of(kernel: Any, device: Any) -> KernelLimits:
    """A built kernel's own limits. Its registers can hold its groups below the device's."""
    driver, query = driver_of(device), cl.kernel_work_group_info
    max_group = min(device.max_work_group_size, device.max_work_item_sizes[0])
    # These two report a small constant, and run any group that the kernel's source requires.
    if driver not in ("nvidia", "llvmpipe"):
        max_group = min(max_group, kernel.get_work_group_info(query.WORK_GROUP_SIZE, device))
    needed = kernel.get_work_group_info(query.LOCAL_MEM_SIZE, device)
    # NVIDIA reports 48 KiB, runs kernels that declare more, and refuses to build the rest.
    return KernelLimits(
        max_group, needed, math.inf if driver == "nvidia" else device.local_mem_size
    )


def _has_ieee_half(device: Any) -> bool:
    """`cl_khr_fp16` alone allows rounding to zero, and flushing subnormals."""
    flags = cl.device_fp_config
    needed = flags.ROUND_TO_NEAREST | flags.INF_NAN | flags.DENORM
    try:
        return bool(device.half_fp_config & needed == needed)
    except cl.Error:
        return False


def _has_fma(device: Any, driver: str) -> bool:
    if driver == "intel-cpu":  # it never sets the flag; processors with 256-bit integers have fma
        return bool(device.native_vector_width_int >= 8)
    return driver != "llvmpipe" and bool(device.single_fp_config & cl.device_fp_config.FMA)


def needs_flush(device: Any) -> bool:
    """A driver need not start queued work before a flush. On Linux, NVIDIA's does."""
    return not (
        device.vendor_id == _NVIDIA and "CUDA" in device.platform.name and sys.platform == "linux"
    )


def finisher(queue: Any) -> Callable[[], object]:
    """A function that waits for all that is in `queue`."""
    if "rusticl" in queue.device.platform.name:
        # Its clFinish overlooks the commands that another thread has already flushed.
        return lambda: cl.enqueue_marker(queue).wait()
    finish: Callable[[], object] = queue.finish
    return finish


_POCL_COMMANDS = {
    "debian": "sudo apt install pocl-opencl-icd",
    "fedora": "sudo dnf install pocl",
    "arch": "sudo pacman -S pocl",
    "suse": "sudo zypper install pocl",
    "alpine": "sudo apk add pocl",
}


_INTEL_COMMAND = 'pip install intel-opencl-rt intel-cmplr-lib-rt "pyopencl>=2026.1.5"'
"""The `cpu` extra, spelt out: castwise is not on PyPI, so pip could not find its extras."""
_CONDA_COMMAND = "pip uninstall pyopencl && conda install -c conda-forge pyopencl pocl"
"""pip's pyopencl has a loader of its own, which does not look among conda's drivers."""


def installation_advice() -> str:
    """How to get a driver on this system."""
    ways = []
    if platform.machine().lower() in ("x86_64", "amd64") and sys.platform != "darwin":
        ways.append(f"{_INTEL_COMMAND} (Intel's runtime, for any x86-64 processor)")
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {}
    families = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    commands = (_POCL_COMMANDS[family] for family in families if family in _POCL_COMMANDS)
    ways.append(f"{next(commands, f'in a conda environment, {_CONDA_COMMAND}')} (PoCL)")
    return f"Install your GPU's OpenCL driver, or one for the CPU: {', or '.join(ways)}"
