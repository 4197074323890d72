"""What the compiler needs to know of a device."""

from dataclasses import dataclass
from typing import Any

from castwise.errors import ArgumentError

WARP = 32
"""The work-items that an NVIDIA GPU runs in step."""


@dataclass(frozen=True)
class Target:
    """The defaults are what OpenCL 1.2 guarantees. Stored IR omits them, so they never change."""

    name: str = "minimal"
    cpu: bool = False
    """A work-item is a thread that should loop over long vectors, and not one lane of many."""
    double: bool = False
    half: bool = False
    vector_bytes: int = 16
    max_group: int = 1
    max_argument_bytes: int = 1024
    subnormals: bool = False
    """float32 arithmetic keeps subnormal numbers."""
    exact_division: bool = False
    """float32 division and square root can be correctly rounded."""
    fma: bool = False
    """`fma` rounds once, and costs no more than a multiplication."""
    ptx: bool = False
    """NVIDIA: warp shuffles through inline PTX, and `native_` functions of known accuracy."""
    subgroup: int = 0
    """The size of sub-group to ask for under `cl_intel_subgroups`, or 0."""
    max_iterations: int = 0
    """How many loop iterations a work-item may run in all, or 0 for any number."""
    faults: str = ""
    """Built-in functions that the driver gets wrong, separated by spaces."""
    faulty_widening: bool = False
    """An `int` that was converted to `long` compares wrongly with a constant."""
    faulty_networks: bool = False
    """The compiler crashes on some hundred scalar `min` and `max` of integers in one formula."""
    local_bytes: int = 32768
    """The local memory that one kernel may declare."""
    memory_bytes: int = 2**31
    """The global memory, rounded down to a power of two. A gradient's stores take a share."""
    units: int = 0
    """How many compute units a GPU has, or 0 if that is not known."""
    registers: int = 16
    """How many vector registers a CPU has."""
    register_bytes: int = 16
    capability: int = 0
    """NVIDIA's compute capability, times 10."""

    @property
    def warp(self) -> int:
        """How many work-items can shuffle among themselves, or 0."""
        return WARP if self.ptx else self.subgroup

    @property
    def matrix_units(self) -> bool:
        return self.ptx and self.capability >= 80


def _modern(name: str, max_group: int, **features: Any) -> Target:
    return Target(name, max_group=max_group, subnormals=True, fma=True, **features)


TARGETS = {
    target.name: target
    for target in (
        _modern(
            "nvidia",
            1024,
            double=True,
            exact_division=True,
            ptx=True,
            max_argument_bytes=32764,
            local_bytes=49152,
            units=132,
            capability=90,
            faults="hypot.f64 log2.f64",
        ),
        _modern("amd", 256, double=True, half=True, exact_division=True, local_bytes=65536),
        _modern(
            "intel-xe", 512, half=True, subgroup=16, max_argument_bytes=2048, local_bytes=65536
        ),
        Target("apple-m", max_group=256, fma=True),
        _modern("mali", 256, half=True),
        _modern(
            "cpu",
            1024,
            cpu=True,
            double=True,
            vector_bytes=64,
            local_bytes=262144,
            registers=32,
            register_bytes=64,
        ),
        # Without cl_khr_fp16, clang 14 does not declare vload_half and vstore_half.
        Target("minimal", faults="decode_f16.u16 encode_f16.f32"),
    )
}
"""What the runtime reads from such a device. `cpu` is what Intel's runtime and PoCL both have."""


def named_target(name: str) -> Target:
    if name not in TARGETS:
        raise ArgumentError(f"unknown target {name!r}; choose from {', '.join(TARGETS)}")
    return TARGETS[name]
