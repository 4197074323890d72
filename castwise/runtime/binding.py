"""pyopencl and the drivers behind it, loaded on first use: compiling alone needs neither."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from castwise.errors import DeviceError


class _Binding:
    loaded = False
    """The drivers have started their threads, which a forked child does not inherit."""
    forked = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(_import_pyopencl(), name)
        setattr(self, name, value)
        return value


cl: Any = _Binding()


def _import_pyopencl() -> Any:
    if "pyopencl" in sys.modules or "PYOPENCL_NO_CACHE" in os.environ:
        return importlib.import_module("pyopencl")
    # pyopencl's own cache unpickles files, and fails on a read-only home. It reads this once.
    os.environ["PYOPENCL_NO_CACHE"] = "1"
    try:
        return importlib.import_module("pyopencl")
    finally:
        os.environ.pop("PYOPENCL_NO_CACHE", None)


def refuse_after_fork() -> None:
    if cl.forked:
        raise DeviceError(
            "OpenCL cannot be used after fork: the driver's threads stayed in the parent. "
            "Start workers with multiprocessing.get_context('spawn') or 'forkserver'"
        )


def _note_fork() -> None:
    cl.forked = cl.loaded


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
