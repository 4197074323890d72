"""One program on one device, for any sizes: compiled once for each size class that is met."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from castwise.backends.opencl.manifest import Manifest
from castwise.dialects import function
from castwise.dialects.function import level_of
from castwise.errors import ArgumentError, DeviceError, PrecisionWarning
from castwise.ir.op import place_of
from castwise.ir.sizes import describe
from castwise.passes import pipeline
from castwise.runtime import cache, size_classes, tuning
from castwise.runtime.binding import refuse_after_fork
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device
from castwise.runtime.host_plan import Plan, Runnable, works_in_place
from castwise.runtime.kernel_cache import BuiltKernel
from castwise.runtime.limits import excess_of
from castwise.runtime.recording import BUILDING, LOWERING, Lowering, Recorder

_PLANS = 64


class Executable:
    """`key` stands for the module that `build` makes afresh, which happens only on a cache miss.

    `oversized` gives a way to run `array` IR whose buffers the device cannot hold.
    """

    def __init__(
        self,
        device: Device,
        key: str,
        build: Callable[[], ModuleOp],
        counters: Counters,
        *,
        oversized: Callable[[ModuleOp], Runnable] | None = None,
        warns: bool = True,
    ) -> None:
        self.device = device
        self._build, self._counters = build, counters
        self._oversized, self._warns = oversized, warns
        self._key = cache.digest(
            cache.COMPILER, np.__version__, device.kernel_cache.driver, device.target, key
        )
        self._variants: dict[int | None, list[Manifest]] = defaultdict(list)
        """By the limit on their groups, which is None unless a driver has asked for less."""
        self._kernels: dict[str, dict[str, BuiltKernel]] = {}
        """By their source."""
        self._plans: dict[tuple[tuple[str, int], ...], Runnable] = {}
        self._lock = threading.RLock()

    def plan(self, sizes: Mapping[str, int]) -> Runnable:
        refuse_after_fork()
        key = tuple(sizes.items())
        with self._lock:
            plan = self._plans.pop(key) if key in self._plans else self._new_plan(sizes)
            self._plans[key] = plan
            if len(self._plans) > _PLANS:
                del self._plans[next(iter(self._plans))]
            return plan

    def _new_plan(self, sizes: Mapping[str, int]) -> Runnable:
        manifest = self._manifest(sizes)
        if self._warns:
            self._warn(manifest)
        if self._oversized is not None and not self._fits(manifest, {**manifest.sizes, **sizes}):
            module = self._module(sizes)
            if level_of(function.first_function(module)) == "array":
                return self._oversized(module)
        manifest, kernels = self._within_limits(manifest, sizes)
        return Plan(self.device, manifest, kernels, {**manifest.sizes, **sizes})

    def _within_limits(
        self, manifest: Manifest, sizes: Mapping[str, int]
    ) -> tuple[Manifest, dict[str, BuiltKernel]]:
        """Builds the kernels, and lowers again for smaller groups until the device can run them.

        Every process takes the same steps, from the cache if it can. Starting from the last one
        would make the order of a sum depend on which sizes had been met before.
        """
        attempts = Counters()
        while True:
            if manifest.source not in self._kernels:
                self._kernels[manifest.source] = self._built(manifest, attempts)
            kernels = self._kernels[manifest.source]
            if (excess := excess_of(self.device, manifest, kernels)) is None:
                self._counters.builds += attempts.builds > 0
                return manifest, kernels
            if not excess.max_group:
                raise DeviceError(excess.cause)
            self._counters.log(f"needs smaller groups: {excess.cause}")
            manifest = self._manifest(sizes, excess.max_group)
            if any(launch.group > excess.max_group for launch in manifest.launches):
                raise DeviceError(
                    f"{excess.cause}. This IR is already scheduled: compile it from the array "
                    "level, or schedule it for this device"
                )

    def _built(self, manifest: Manifest, attempts: Counters) -> dict[str, BuiltKernel]:
        before, start = attempts.builds, time.perf_counter()
        recorder = self.device.recorder
        with recorder.timing(BUILDING) if recorder else contextlib.nullcontext():
            kernels = self.device.build(manifest, attempts)
        if attempts.builds > before:
            self._counters.log(f"was built by the driver in {time.perf_counter() - start:.2f} s")
        else:
            self._counters.log("needs no build: its kernels were in memory or in the disk cache")
        return kernels

    def _manifest(self, sizes: Mapping[str, int], max_group: int | None = None) -> Manifest:
        variants = self._variants[max_group]
        manifest = next((known for known in variants if known.serves(sizes)), None)
        if manifest is None:
            if variants and self._counters.is_logged:
                cause = size_classes.difference(variants[-1], sizes)
                self._counters.log(f"needs kernels for a new size class: {cause}")
            if self.device.recorder is not None:
                manifest = self._recorded(sizes, max_group, self.device.recorder)
            else:
                manifest = self._stored(sizes, max_group) or self._lowered(sizes, max_group)
            variants.append(manifest)
        return manifest

    def _fits(self, manifest: Manifest, sizes: Mapping[str, int]) -> bool:
        pool, needs = self.device.pool, manifest.least_bytes(sizes)
        ports = sum(needs[port.buffer] for port in manifest.arguments + manifest.results)
        return max(needs, default=0) <= pool.largest and (
            ports <= pool.capacity or works_in_place(self.device, manifest)
        )

    def _stored(self, sizes: Mapping[str, int], max_group: int | None) -> Manifest | None:
        manifests = map(Manifest.from_json, cache.read_all(cache.digest(self._key, max_group)))
        return next((manifest for manifest in manifests if manifest.serves(sizes)), None)

    def _module(self, sizes: Mapping[str, int], max_group: int | None = None) -> ModuleOp:
        module = self._build()
        func = function.first_function(module)
        known = function.sizes_of(func)
        known.values.update(sizes)
        for condition in known.assumed:
            if not condition.holds(known.values):
                raise ArgumentError(
                    f"this IR assumes {condition}, but it is called{describe(known.values)[1:]}",
                    place_of(func),
                )
        function.set_sizes(func, known)
        if level_of(func) == "array":
            function.set_target(func, self.device.target)
        if max_group is not None:
            target = dataclasses.replace(function.target_of(func), max_group=max_group)
            function.set_target(func, target)
        return module

    def _recorded(
        self, sizes: Mapping[str, int], max_group: int | None, recorder: Recorder
    ) -> Manifest:
        """A profile needs the lines and the accesses of the `kernel` level, which no cache has."""
        with recorder.timing(LOWERING):
            module = self._module(sizes, max_group)
            tuning.lower(module, self.device, self._counters, "kernel")
        scheduled = module.clone()
        with recorder.timing(LOWERING):
            pipeline.run(module, (each() for each in pipeline.STAGES["ocl"]))
            manifest = Manifest.of(module)
        recorder.lowerings.append(Lowering(scheduled, manifest))
        return manifest

    def _lowered(self, sizes: Mapping[str, int], max_group: int | None) -> Manifest:
        module = self._module(sizes, max_group)
        tuning.lower(module, self.device, self._counters)
        manifest = Manifest.of(module)
        name = f"{cache.digest(self._key, max_group)}-{cache.digest(manifest.assumes)}"
        cache.write(name, manifest.to_json().encode())
        return manifest

    def _warn(self, manifest: Manifest) -> None:
        demotion = (
            f"float64 is computed as float32, because {self.device.name} has no double; "
            'pass fp64="demote" to accept that, or fp64="emulate" for about 48 bits'
        )
        demoted = [(manifest.demoted_at, demotion)] if manifest.demoted_at else []
        for place, text in demoted + manifest.raised_constants():
            if (message := f"{place}: {text}") not in self._counters.warned:
                file, _, line = place.rpartition(":")
                number = int(line) if line.isdigit() else 0
                warnings.warn_explicit(message, PrecisionWarning, file, number)
                self._counters.warned.add(message)
