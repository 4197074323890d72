"""Adds up what was recorded of one call, by kernel, by source line and by kind of transfer."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from castwise.api.profile.rehearsal import TRACING, Rehearsal
from castwise.api.profile.report import KernelTime, LineTime, Profile, TransferTime
from castwise.api.profile.sites import sites_of
from castwise.backends.opencl.manifest import Launch
from castwise.errors import Place
from castwise.runtime.bandwidth import bandwidth_of
from castwise.runtime.recording import BUILDING, LOWERING, TO_DEVICE, TO_HOST, Lowering, Span

Row = TypeVar("Row", KernelTime, LineTime)
_PHASES = (TRACING, LOWERING, BUILDING)


def account_for(rehearsal: Rehearsal) -> Profile:
    """All figures are those of the run with the median time, so that they add up."""
    runs = sorted(rehearsal.runs, key=lambda run: run.seconds)
    run, recorder = runs[(len(runs) - 1) // 2], rehearsal.recorder
    bandwidth = bandwidth_of(rehearsal.device)
    kernels, lines = _by_kernel_and_line(run.spans, recorder.lowerings, bandwidth)
    compiling = [span for span in rehearsal.before if span.what in _PHASES]
    remarks = list(rehearsal.remarks)
    if not recorder.has_timer:
        remarks.append("This driver has no timer, so the host's clock timed each launch.")
    return Profile(
        name=rehearsal.name,
        device=f"{rehearsal.device.name} ({rehearsal.device.platform})",
        bandwidth=bandwidth,
        seconds=run.seconds,
        runs=len(runs),
        kernels=kernels,
        lines=lines,
        transfers=[
            TransferTime(way, len(spans), _seconds(spans), sum(span.nbytes for span in spans))
            for way in (TO_DEVICE, TO_HOST)
            if (spans := [span for span in run.spans if span.what == way and span.nbytes])
        ],
        compiling={phase: _seconds(s for s in compiling if s.what == phase) for phase in _PHASES},
        built=rehearsal.counters.builds > 0,
        remarks=remarks,
        _compiling=compiling,
        _call=[Span(rehearsal.name, run.start, run.seconds), *run.spans],
    )


def _seconds(spans: Iterable[Span]) -> float:
    return sum((span.seconds for span in spans), 0.0)


def _by_kernel_and_line(
    spans: Sequence[Span], lowerings: Sequence[Lowering], bandwidth: float
) -> tuple[list[KernelTime], list[LineTime]]:
    made: dict[int, list[Span]] = collections.defaultdict(list)
    for span in spans:
        if isinstance(span.what, Launch):
            made[id(span.what)].append(span)
    kernels: dict[str, KernelTime] = {}
    lines: dict[Place | None, LineTime] = {}
    for launch, site in (each for lowering in lowerings for each in sites_of(lowering)):
        if not (own := made.get(id(launch))):
            continue
        seconds, shares, name = _seconds(own), site.shares(), launch.kernel
        read, written = site.bytes_moved([span.moving for span in own])
        kernel = kernels.setdefault(name, KernelTime(name, launch.strategy, bandwidth))
        kernel.launches += len(own)
        kernel.seconds += seconds
        kernel.bytes_read += read
        kernel.bytes_written += written
        kernel.places = sorted({*kernel.places, *filter(None, shares)})
        for place, share in shares.items():
            line = lines.setdefault(place, LineTime(place, bandwidth))
            line.seconds += share * seconds
            line.bytes += round(share * (read + written))
            line.kernels += [name] * (name not in line.kernels)
    return _slowest_first(kernels), _slowest_first(lines)


def _slowest_first(rows: dict[Any, Row]) -> list[Row]:
    return sorted(rows.values(), key=lambda row: -row.seconds)
