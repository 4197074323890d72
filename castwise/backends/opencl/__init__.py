"""Prints `ocl` IR as OpenCL C, and runs it."""

from castwise.backends.opencl.data import DeviceData
from castwise.backends.opencl.device import Device
from castwise.backends.opencl.executable import Executable
from castwise.backends.opencl.manifest import Manifest
from castwise.backends.opencl.printer import print_source
from castwise.backends.opencl.programs import Counters
from castwise.backends.opencl.selection import devices, select_device

__all__ = [
    "Counters",
    "Device",
    "DeviceData",
    "Executable",
    "Manifest",
    "devices",
    "print_source",
    "select_device",
]
