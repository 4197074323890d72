"""Builds the candidates of one launch, and times them."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence

from castwise.backends.opencl.manifest import Manifest
from castwise.backends.opencl.splitting import split_source
from castwise.dialects import kernel
from castwise.errors import DeviceError, Error
from castwise.passes.schedule.strategy import Candidate
from castwise.runtime.binding import cl
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device
from castwise.runtime.kernel_cache import BuiltKernel
from castwise.runtime.launches import enqueue, ready_launches
from castwise.runtime.limits import excess_of
from castwise.runtime.tuning.legs import Legs
from castwise.runtime.tuning.scratch import Scratch
from castwise.runtime.tuning.subjects import Lowering, Subject

_BATCH_SECONDS = 1e-3
"""Long beside the wait at the end of a batch."""
_MOST_RUNS = 32


def failures() -> tuple[type[Exception], ...]:
    """The ways in which a candidate can turn out not to suit a device."""
    return Error, cl.Error, MemoryError


class Trial:
    """A candidate that is ready to run."""

    def __init__(
        self,
        device: Device,
        candidate: Candidate,
        lowering: Lowering,
        kernels: Mapping[str, BuiltKernel],
        sizes: Mapping[str, int],
    ) -> None:
        self.candidate, (self.manifest, self.approximations) = candidate, lowering
        self.times: list[float] = []
        """Of one run, in each batch so far."""
        self._device, self._runs = device, 1
        self._legs = Legs(self.manifest, kernels, sizes) if self.manifest.program else None
        self._steps = [] if self._legs else ready_launches(self.manifest, kernels, sizes)

    @property
    def seconds(self) -> float:
        return min(self.times)

    def _run(self, scratch: Scratch, runs: int) -> float:
        device, slots = self._device, scratch.slots(self.manifest)
        device.finish()
        start = time.perf_counter()
        for _ in range(runs):
            if self._legs:
                self._legs.enqueue(device, slots)
            else:
                enqueue(device, self._steps, slots)
        device.finish()
        return (time.perf_counter() - start) / runs

    def warm_up(self, scratch: Scratch) -> float:
        """A first run, in which the driver may still compile."""
        return self._run(scratch, 1)

    def time(self, scratch: Scratch) -> float:
        scratch.refresh()
        self.times.append(self._run(scratch, self._runs))
        self._runs = max(1, min(_MOST_RUNS, int(_BATCH_SECONDS / max(self.seconds, 1e-9))))
        return self.times[-1]

    def checksum(self, scratch: Scratch) -> int:
        """Of what one run makes of the same data as any other candidate gets."""
        scratch.reset()
        self._run(scratch, 1)
        return scratch.checksum()


def _built(
    device: Device, manifests: Sequence[Manifest], counters: Counters
) -> list[dict[str, BuiltKernel] | None]:
    """In one build, since each has a fixed cost. If the driver refuses that, one by one."""
    own = [split_source(manifest.source) for manifest in manifests]
    sources = [
        source.renamed(f"{source.name}_{number}")
        for number, kernels in enumerate(own)
        for source in kernels
    ]
    try:
        built = device.kernel_cache.get(sources, manifests[0].build_options, counters)
    except DeviceError:
        if len(manifests) == 1:
            return [None]
        return [_built(device, [manifest], counters)[0] for manifest in manifests]
    return [{s.name: built[f"{s.name}_{k}"] for s in kernels} for k, kernels in enumerate(own)]


def trials_of(
    device: Device, subject: Subject, candidates: Sequence[Candidate], counters: Counters
) -> list[Trial]:
    """Those of the candidates that can be built, and that keep to their kernels' limits."""
    assert subject.sizes is not None
    lowered = []
    for candidate in candidates:
        with contextlib.suppress(Error):
            lowering = subject.lowered(candidate.schedule)
            if lowering.manifest.program is None or kernel.stencil_in(subject.launch):
                lowered.append((candidate, lowering))
    built = _built(device, [each.manifest for _, each in lowered], counters) if lowered else []
    return [
        Trial(device, candidate, lowering, kernels, subject.sizes)
        for (candidate, lowering), kernels in zip(lowered, built)
        if kernels is not None and excess_of(device, lowering.manifest, kernels) is None
    ]
