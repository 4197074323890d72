"""Kernels, built by a driver. One that was built before, in any process, is not built again.

Each kernel is found by its own code. But every build has a fixed cost, of up to half a second, so
the missing kernels are built in as few batches as keep the driver's threads busy. On disk, a
kernel's entry names its batch, whose entry holds a table of contents and the driver's binary.
"""

from __future__ import annotations

import contextlib
import json
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

from castwise.backends.opencl.splitting import KernelSource, join_sources
from castwise.errors import DeviceError
from castwise.runtime import cache, drivers
from castwise.runtime.binding import cl
from castwise.runtime.counters import Counters

_BATCH_CHARACTERS = 48_000
"""The source that makes a build's fixed cost small beside the rest: about a second's work."""

_ByKey: TypeAlias = Mapping[str, KernelSource]


class _Batch:
    """A built program of the driver's. It lives as long as any of its kernels."""

    def __init__(self, handle: Any, names: dict[str, str]) -> None:
        self.handle = handle
        self.names = names
        """By each kernel's key, its name in this program."""
        self.kernels: weakref.WeakValueDictionary[str, BuiltKernel] = weakref.WeakValueDictionary()


class BuiltKernel:
    """A kernel object, which remembers its arguments and so is not thread-safe."""

    __slots__ = ("__weakref__", "_batch", "_name", "fixed", "handle", "lock", "spares")

    def __init__(self, batch: _Batch, key: str) -> None:
        self._batch, self._name = batch, batch.names[key]
        self.handle = cl.Kernel(batch.handle, self._name)
        self.lock = threading.Lock()
        """Held from setting the first argument until the kernel is enqueued."""
        self.fixed: object = None
        """The list of lasting arguments that are set now."""
        self.spares: list[Any] = []
        """More objects for the same kernel, which nobody is using."""

    def take(self) -> Any:
        """An object that keeps its arguments through a loop. It belongs in `spares` afterwards."""
        try:
            return self.spares.pop()
        except IndexError:
            return cl.Kernel(self._batch.handle, self._name)


def set_pointer(kernel: Any, position: int, buffer: Any) -> None:
    """`set_arg` takes both kinds, but throws a slow C++ exception whenever the kind changes."""
    (kernel._set_arg_svm if type(buffer) is cl.SVM else kernel.set_arg)(position, buffer)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _characters(sources: _ByKey) -> int:
    return sum(len(source.text) for source in sources.values())


def _divided(sources: _ByKey, threads: int) -> list[dict[str, KernelSource]]:
    """Batches of about equal length: one for each thread that has enough to do."""
    by_length = sorted(sources, key=lambda key: -len(sources[key].text))
    for count in range(min(threads, len(sources)), 1, -1):
        batches: list[dict[str, KernelSource]] = [{} for _ in range(count)]
        lengths = [0] * count
        for key in by_length:
            shortest = lengths.index(min(lengths))
            batches[shortest][key] = sources[key]
            lengths[shortest] += len(sources[key].text)
        if min(lengths) >= _BATCH_CHARACTERS:
            return batches
    return [dict(sources)]


class KernelCache:
    def __init__(self, queue: Any) -> None:
        self._context, self._device = queue.context, queue.device
        device = self._device
        self.driver = cache.digest(
            device.platform.name, device.platform.version, device.name, device.driver_version
        )
        self.threads = min(_cores(), drivers.BUILD_THREADS.get(drivers.driver_of(device), 1))
        """How many batches may be built at once."""
        # The same threads serve every build: Intel's compiler sets itself up once in each.
        self._helpers = ThreadPoolExecutor(thread_name_prefix="castwise-build")
        self._batches: weakref.WeakValueDictionary[str, _Batch] = weakref.WeakValueDictionary()
        """By the key of each kernel that they hold."""
        self._lock = threading.Lock()

    def get(
        self,
        sources: Sequence[KernelSource],
        options: str,
        counters: Counters,
        along: Sequence[KernelSource] = (),
    ) -> dict[str, BuiltKernel]:
        """By name. `along` will be wanted next, and so join a short build if there is one."""
        keys = {source.name: self._key(source, options) for source in sources}
        wanted = {keys[source.name]: source for source in sources}
        with self._lock:
            found = self._find(wanted, options)
            if missing := {key: source for key, source in wanted.items() if key not in found}:
                if _characters(missing) < _BATCH_CHARACTERS:
                    others = {self._key(source, options): source for source in along}
                    known = self._find(others, options)
                    missing |= {key: source for key, source in others.items() if key not in known}
                found |= self._compile(missing, options)
                counters.builds += 1
        return {name: found[key] for name, key in keys.items()}

    def _key(self, source: KernelSource, options: str) -> str:
        return cache.digest(self.driver, options, source.essence())

    def _find(self, sources: _ByKey, options: str) -> dict[str, BuiltKernel]:
        """Those of the kernels that are in memory or on disk."""
        found: dict[str, BuiltKernel] = {}
        refused: set[bytes] = set()
        for key in sources:
            batch = self._batches.get(key)
            if batch is None and (entry := cache.read(f"{key}.kernel")) and entry not in refused:
                batch = self._load(cache.read(entry.decode()), options)
                if batch is None:
                    refused.add(entry)
            if batch is not None:
                with contextlib.suppress(cl.Error):
                    found[key] = self._kernel(batch, key)
        return found

    def _kernel(self, batch: _Batch, key: str) -> BuiltKernel:
        """Made on demand, because Rusticl compiles a kernel when its object is made."""
        kernel = batch.kernels[key] = batch.kernels.get(key) or BuiltKernel(batch, key)
        return kernel

    def _adopt(self, handle: Any, names: dict[str, str]) -> _Batch:
        batch = _Batch(handle, names)
        self._batches.update(dict.fromkeys(names, batch))
        return batch

    # `pyopencl.Program` would add include paths, a cache of its own and warnings about the log.
    def _load(self, entry: bytes | None, options: str) -> _Batch | None:
        names, _, binary = (entry or b"").partition(b"\n")
        if binary:
            with contextlib.suppress(cl.Error):
                handle = cl._cl._Program(self._context, [self._device], [binary])
                handle._build(options.encode(), [self._device])
                return self._adopt(handle, json.loads(names))
        return None

    def _compile(self, sources: _ByKey, options: str) -> dict[str, BuiltKernel]:
        first, *rest = parts = _divided(sources, self.threads)
        pending = [self._helpers.submit(self._build, part, options) for part in rest]
        handles = [self._build(first, options), *(future.result() for future in pending)]
        kernels = {}
        for part, handle in zip(parts, handles):
            names = {key: source.name for key, source in part.items()}
            entry = self._store(handle, names)
            # PoCL compiles once more at the first launch, and files that code apart for source
            # and for binaries. So run the binary, as the next process will.
            reloads = drivers.driver_of(self._device) == "pocl"
            batch = (self._load(entry, options) if reloads else None) or self._adopt(handle, names)
            try:
                kernels.update({key: self._kernel(batch, key) for key in part})
            except cl.Error as error:
                raise self._refusal(handle, error) from None
        return kernels

    def _build(self, sources: _ByKey, options: str) -> Any:
        """The one step that releases the GIL, and so the one that runs on other threads."""
        handle = cl._cl._Program(self._context, join_sources(list(sources.values())))
        try:
            handle._build(options.encode(), [self._device])
        except cl.Error as error:
            raise self._refusal(handle, error) from None
        return handle

    def _refusal(self, handle: Any, error: Exception) -> DeviceError:
        log = handle.get_build_info(self._device, cl.program_build_info.LOG).strip()
        return DeviceError(
            f"the driver of {self._device.name} refused the kernel: {log[:2000] or error}"
        )

    def _store(self, handle: Any, names: dict[str, str]) -> bytes | None:
        """Writes a batch to disk, and gives its entry."""
        if not cache.folder():
            return None
        try:
            position = handle.get_info(cl.program_info.DEVICES).index(self._device)
            binary: bytes = handle.get_info(cl.program_info.BINARIES)[position]
        except cl.Error:
            return None
        name = f"{cache.digest(names)}.binary"
        entry = json.dumps(names).encode() + b"\n" + binary
        cache.write_all({f"{key}.kernel": name.encode() for key in names} | {name: entry})
        return entry
