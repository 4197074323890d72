"""Prints `ocl` IR as OpenCL C, and its host's part as a manifest."""

from castwise.backends.opencl.manifest import Manifest
from castwise.backends.opencl.printer import print_source

__all__ = ["Manifest", "print_source"]
