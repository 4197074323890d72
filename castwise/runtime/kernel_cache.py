"""OpenCL C, built by a driver. Source that was built before, in any process, is not built again."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterable
from typing import Any

from castwise.errors import DeviceError
from castwise.runtime import cache
from castwise.runtime.binding import cl
from castwise.runtime.counters import Counters
from castwise.runtime.drivers import driver_of


class BuiltKernel:
    """A kernel object, which remembers its arguments and so is not thread-safe."""

    __slots__ = ("handle", "sizes")

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.sizes: object = None
        """The size arguments that are set now."""


class Batch:
    def __init__(self, kernels: Iterable[Any] = ()) -> None:
        self.kernels = {kernel.function_name: BuiltKernel(kernel) for kernel in kernels}
        self.lock = threading.Lock()
        """Held from setting a kernel's first argument until it is enqueued."""


class KernelCache:
    def __init__(self, queue: Any) -> None:
        self._context, self._device = queue.context, queue.device
        device = self._device
        self.driver = cache.digest(
            device.platform.name, device.platform.version, device.name, device.driver_version
        )
        self._built: weakref.WeakValueDictionary[str, Batch] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def get(self, source: str, options: str, counters: Counters) -> Batch:
        if not source:
            return Batch()
        name = cache.digest(self.driver, source, options) + ".binary"
        with self._lock:
            program = self._built.get(name) or self._load(name, options)
            if program is None:
                program = self._compile(name, source, options)
                counters.builds += 1
                if driver_of(self._device) == "pocl":
                    # It compiles once more at the first launch, and files that code apart for
                    # source and for binaries. So run the binary, as the next process will.
                    program = self._load(name, options) or program
            self._built[name] = program
            return program

    # `pyopencl.Program` would add include paths, a cache of its own and warnings about the log.
    def _load(self, name: str, options: str) -> Batch | None:
        if binary := cache.read(name):
            with contextlib.suppress(cl.Error):
                handle = cl._cl._Program(self._context, [self._device], [binary])
                handle._build(options.encode(), [self._device])
                return Batch(handle.all_kernels())
        return None

    def _compile(self, name: str, source: str, options: str) -> Batch:
        handle = cl._cl._Program(self._context, source)
        try:
            handle._build(options.encode(), [self._device])
            program = Batch(handle.all_kernels())
        except cl.Error as error:
            log = handle.get_build_info(self._device, cl.program_build_info.LOG).strip()
            raise DeviceError(
                f"the driver of {self._device.name} refused the kernel: {log[:2000] or error}"
            ) from None
        if cache.folder():
            with contextlib.suppress(cl.Error):
                position = handle.get_info(cl.program_info.DEVICES).index(self._device)
                cache.write(name, handle.get_info(cl.program_info.BINARIES)[position])
        return program
