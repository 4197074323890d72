"""Runs whole programs, and gathers the report that is saved as JSON. Times are in seconds."""

from __future__ import annotations

import functools
import os
import platform
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from castwise.runtime.selection import select_device
from castwise.tools.bench.programs import SETS
from castwise.tools.bench.programs.program import mismatch
from castwise.tools.bench.whole.contenders import PEERS
from castwise.tools.bench.whole.server import Server, Task
from castwise.tools.bench.worker import Worker

_DIFFERENTIATED = "misfit"


class Benchmark:
    """Its workers run one at a time, so that each has the whole machine."""

    def __init__(
        self, device: str | None, peers: Sequence[str], scale: int, host: bool, timeout: float
    ) -> None:
        chosen = select_device(device)
        self.scale, self.host, self.timeout = scale, host, timeout
        self.bits = 64 if chosen.target.double else 32
        unavailable = {name: "it has no whole programs" for name in peers if name not in PEERS}
        names = ["castwise", *(name for name in peers if name in PEERS)]
        self.workers = {name: Worker(functools.partial(Server, name, device)) for name in names}
        for name in names[1:]:
            if error := self.workers[name].greeting().get("error"):
                unavailable[name] = error
                self.workers.pop(name).close()
        self.report: dict[str, Any] = {
            "device": chosen.name,
            "platform": chosen.platform,
            "host": f"{platform.machine()}, {os.cpu_count()} cores",
            "versions": {n: each.greeting().get("version") for n, each in self.workers.items()},
            "unavailable": unavailable,
            "scale": scale,
            "data": "NumPy arrays in and out" if host else "data on the device",
            "programs": [],
        }

    def add(self, name: str) -> None:
        task = Task(name, self.scale, self.host)
        results = {n: each.run(task, self.timeout) for n, each in self.workers.items()}
        self._compare(results)
        group = next(key for key, programs in SETS.items() if name in programs)
        row: dict[str, Any] = {"program": name, "set": group, "results": results}
        if name == _DIFFERENTIATED:
            task = replace(task, gradient=True)
            row["gradient"] = self.workers["castwise"].run(task, self.timeout)
            row["gradient"].pop("outcome", None)
        self.report["programs"].append(row)

    def _compare(self, results: dict[str, dict[str, Any]]) -> None:
        """Above scale 1, castwise's outcome is also compared with each peer's."""
        outcomes = {name: entry.pop("outcome", None) for name, entry in results.items()}
        own = outcomes.pop("castwise")
        for name, theirs in outcomes.items():
            if own is not None and theirs is not None:
                problem = mismatch(own, theirs, self.bits)
                results[name]["agrees"] = not problem
                if problem:
                    blamed, other = ("castwise", name) if name == "numpy" else (name, "castwise")
                    results[blamed].setdefault("error", f"against {other}, {problem}")

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()
