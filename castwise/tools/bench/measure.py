"""Runs the cases, and gathers the report that is saved as JSON. Times are in seconds."""

from __future__ import annotations

import contextlib
import functools
import os
import platform
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from castwise.runtime.device import Device
from castwise.tools import diagnostics
from castwise.tools.bench import check, timing
from castwise.tools.bench.cases import Case, as_list
from castwise.tools.bench.contenders import PEERS, Castwise, Contender

SMALL_CALL = ("bias_gelu", "round", 4096)
_CACHES = (
    *("CASTWISE_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR", "MESA_SHADER_CACHE_DIR"),
    *("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"),
)
_BYTES_PER_ELEMENT = 80
"""About what the hungriest case needs while NumPy evaluates it in float64."""


@contextlib.contextmanager
def empty_caches() -> Iterator[None]:
    """So that every contender's first call compiles."""
    saved = {name: os.environ[name] for name in _CACHES if name in os.environ}
    with tempfile.TemporaryDirectory(prefix="castwise-", ignore_cleanup_errors=True) as folder:
        os.environ.update({name: os.path.join(folder, name) for name in _CACHES})
        try:
            yield
        finally:
            for name in _CACHES:
                os.environ.pop(name, None)
            os.environ.update(saved)


def make_cases(wanted: Sequence[tuple[str, str]], elements: int) -> Iterator[Case]:
    """Makes as many at once as the cores and the memory allow, but never during a timing."""
    has_sysconf = hasattr(os, "sysconf")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if has_sysconf else 0
    count = max(1, min(os.cpu_count() or 1, memory // (_BYTES_PER_ELEMENT * elements)))
    for start in range(0, len(wanted), count):
        group = wanted[start : start + count]
        with ThreadPoolExecutor(count) as threads:
            cases = list(threads.map(functools.partial(Case.make, n=elements), *zip(*group)))
        while cases:
            yield cases.pop(0)


class Benchmark:
    def __init__(self, device: Device, peers: Sequence[str], elements: int, host: bool) -> None:
        self.host = host
        self.contenders: list[Contender] = [Castwise(device)]
        unavailable = {}
        for name in peers:
            try:
                self.contenders.append(PEERS[name](device))
            except Exception as error:  # a peer may fail in any way, and the run goes on
                unavailable[name] = diagnostics.cause(error)
        # The small call comes first, so that no workload's first call pays for a library's start.
        small = Case.make(*SMALL_CALL)
        self.report: dict[str, Any] = {
            "device": device.name,
            "platform": device.platform,
            "host": f"{platform.machine()}, {os.cpu_count()} cores",
            "versions": {each.name: each.version for each in self.contenders},
            "unavailable": unavailable,
            "elements": elements,
            "data": "NumPy arrays in and out" if host else "data on the device",
            "small_call": {each.name: self._attempt(each, small) for each in self.contenders},
            "copy_bytes_per_second": timing.copy_bandwidth(device, elements),
            "cases": [],
        }

    def add(self, case: Case) -> None:
        self.report["cases"].append(
            {
                "workload": case.function.__name__,
                "shape": case.shape,
                "arguments": [f"{x.dtype}{list(x.shape)}" for x in case.arguments],
                "results": {each.name: self._attempt(each, case) for each in self.contenders},
            }
        )

    def _attempt(self, contender: Contender, case: Case) -> dict[str, Any]:
        try:
            return self._measure(contender, case)
        except Exception as error:
            if diagnostics.keeps_tracebacks():
                raise
            return {"error": diagnostics.cause(error)[:500]}

    def _measure(self, contender: Contender, case: Case) -> dict[str, Any]:
        compiled = contender.compile(case.function, case.arguments)
        arguments = [contender.put(x) for x in case.arguments]
        contender.wait(arguments)
        call = functools.partial(compiled, *arguments)
        if self.host:
            call = functools.partial(contender.call_from_host, compiled, case.arguments)

        start = time.perf_counter()
        contender.wait(result := call())
        entry: dict[str, Any] = {"first_call": time.perf_counter() - start}
        results = result if self.host else [contender.fetch(value) for value in as_list(result)]
        entry["bytes_moved"] = sum(x.nbytes for x in (*case.arguments, *results))
        if contender.name != Contender.name:
            bits = 64 if contender.device.target.double else 32
            if problem := check.mismatch(results, case.expected, bits):
                entry["error"] = problem
        del result, results

        entry["peak_bytes"] = contender.peak_bytes(compiled, arguments)
        entry["time"] = timing.seconds_per_call(call, contender.wait)
        if isinstance(contender, Castwise):
            entry["kernels"] = len(compiled.lower(*arguments).kernels)
        return entry
