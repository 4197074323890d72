"""Runs the cases, and gathers the report that is saved as JSON. Times are in seconds."""

from __future__ import annotations

import contextlib
import math
import os
import platform
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

from castwise.runtime.selection import select_device
from castwise.tools.bench import check, timing
from castwise.tools.bench.cases import workload
from castwise.tools.bench.contenders import Castwise
from castwise.tools.bench.crew import Crew, Options, Prepared
from castwise.tools.bench.forms import forms
from castwise.tools.bench.problem import Problem
from castwise.tools.bench.worker import Entry

Report = dict[str, Any]
_CACHES = (
    *("CASTWISE_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR", "MESA_SHADER_CACHE_DIR"),
    *("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"),
)
_MOST_WORK = 2**26
_HELD_SHARE = 1 / 3
"""Of the device's memory. The rest is for results, temporaries and each library's idle blocks."""


def data_label(host: bool) -> str:
    return "NumPy arrays in and out" if host else "data on the device"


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


@dataclass(frozen=True, eq=False)
class Case:
    make: Callable[[int], Problem]
    """From a size."""
    group: str
    """Cases of one group share a table and its means."""


_SMALL_CALL = Case(lambda _: workload("bias_gelu", "round", 4096), "")


def _bearable(case: Case, size: int) -> Problem:
    """The problem at the largest size, up to this one, at which NumPy takes seconds."""
    while (problem := case.make(size)).work > _MOST_WORK:
        size //= 4
    return problem


@dataclass(frozen=True)
class _Job:
    case: Case
    problem: Problem
    preparations: dict[str, list[Future[Prepared]]]
    """For each library, one for each of its forms of the program."""


class Benchmark:
    """With `saved`, castwise alone is measured, and the peers' entries come from that report."""

    def __init__(
        self, peers: Sequence[str], size: int, options: Options, saved: Report | None = None
    ) -> None:
        self.device = device = select_device(options.device)
        self.size, self.options, self.saved = size, options, saved
        self.libraries = [Castwise.name, *peers]
        self.bits = 64 if device.target.double else 32
        self.report: Report = {
            "device": device.name,
            "platform": device.platform,
            "host": f"{platform.machine()}, {os.cpu_count()} cores",
            "versions": {},
            "unavailable": {},
            "elements": size,
            "data": data_label(options.host),
            "tuned": options.tune,
            "jobs": options.jobs,
            "on_cpu": device.target.cpu,
            "small_call": {},
            "copy_bytes_per_second": timing.copy_bandwidth(device, size),
            "cases": [],
        }
        if saved is not None:
            self.report["peers_from"] = f"{saved['device']} ({saved['platform']})"

    def run(self, cases: Sequence[Case]) -> Generator[str, None, None]:
        """Adds the cases to the report, and gives the name of each when it is there."""
        with contextlib.closing(Crew(self.libraries, len(cases), self.options)) as crew:
            for wave in self._waves([_SMALL_CALL, *cases]):
                # Products go first, since XLA tunes each of them for many seconds.
                early = sorted(wave, key=lambda case: not case.make(self.size).product)
                submitted = {case: self._submit(crew, case) for case in early}
                jobs = [submitted[case] for case in wave]
                wait([each for job in jobs for some in job.preparations.values() for each in some])
                self._note_libraries(crew)
                for job in jobs:
                    row = self._row(job, self._time(crew, job))
                    if job.case is _SMALL_CALL:
                        self.report["small_call"] = row["results"]
                    else:
                        self.report["cases"].append(row)
                        yield job.problem.name

    def _waves(self, cases: Sequence[Case]) -> Iterator[list[Case]]:
        """As many cases at a time as can wait with their arguments on the device."""
        wave: list[Case] = []
        held = 0
        for case in cases:
            needs = sum(x.stored_bytes for x in case.make(self.size).operands) * len(self.libraries)
            if wave and held + needs > self.device.memory_bytes * _HELD_SHARE:
                yield wave
                wave, held = [], 0
            wave.append(case)
            held += needs
        yield wave

    def _submit(self, crew: Crew, case: Case) -> _Job:
        problem = case.make(self.size)
        check_on = None if "expected" in self._saved_row(case) else _bearable(case, self.size)
        preparations = {
            name: [
                crew.prepare(name, problem, form, check_on if name == Castwise.name else None)
                for form in forms(name, problem)
            ]
            for name in self.libraries
        }
        return _Job(case, problem, preparations)

    def _note_libraries(self, crew: Crew) -> None:
        for name, greeting in crew.greetings().items():
            if "error" in greeting and name != Castwise.name:
                self.report["unavailable"][name] = greeting["error"]
            else:
                self.report["versions"][name] = greeting.get("version")
        self.libraries = [name for name in self.libraries if name in self.report["versions"]]
        for name, version in self.saved["versions"].items() if self.saved else ():
            self.report["versions"].setdefault(name, version)

    def _time(self, crew: Crew, job: _Job) -> dict[str, list[Entry]]:
        def entry(name: str, prepared: Prepared) -> Entry:
            tune = self.options.tune and name == Castwise.name
            return crew.time(prepared, tune) | {"form": str(prepared.task.form)}

        return {n: [entry(n, x.result()) for x in job.preparations[n]] for n in self.libraries}

    def _saved_row(self, case: Case) -> dict[str, Any]:
        """The saved report's row for the very same program, if it has one."""
        if self.saved is not None and case is _SMALL_CALL:
            return {"results": self.saved["small_call"]}
        program = str(case.make(self.size))
        rows = self.saved["cases"] if self.saved else []
        return next((row for row in rows if row.get("program") == program), {})

    def _row(self, job: _Job, entries: dict[str, list[Entry]]) -> dict[str, Any]:
        problem, saved = job.problem, self._saved_row(job.case)
        (own,) = entries.pop(Castwise.name)
        for entry in entries.get("numpy", ()):  # in its own dtypes it is no witness
            entry.pop("sample", None)
        theirs = [entry for some in entries.values() for entry in some]
        expected = self._compare(problem, own, theirs, saved.get("expected"))
        results = {Castwise.name: own} | {
            name: min(some, key=lambda entry: ("error" in entry, entry.get("time", math.inf)))
            for name, some in entries.items()
            if some
        }
        for name, entry in saved.get("results", {}).items():
            results.setdefault(name, entry)
        return {
            "workload": problem.name,
            "shape": job.case.group,
            "program": str(problem),
            "arguments": [str(x) for x in problem.operands],
            "product": problem.product,
            "results": results,
            **({"expected": expected} if expected else {}),
        }

    def _compare(
        self, problem: Problem, own: Entry, theirs: Sequence[Entry], saved: check.Sample | None
    ) -> check.Sample | None:
        """Marks the entries whose samples are wrong, and gives the right sample if it is known."""
        found: check.Sample | None = own.pop("sample", None)
        expected: check.Sample | None = own.pop("expected", saved)
        if found and saved and (wrong := check.sample_mismatch(problem, found, saved, self.bits)):
            own.setdefault("error", f"against the saved sample, {wrong}")
        # Where NumPy would take too long, the peers vouch for castwise at the full size.
        witness, wanted = ("NumPy", expected) if expected else ("castwise", found)
        agreed = []
        for entry in theirs:
            if (taken := entry.pop("sample", None)) and wanted:
                wrong = check.sample_mismatch(problem, taken, wanted, self.bits)
                agreed.append(not wrong)
                if found and (types := check.float_types(taken)) != check.float_types(found):
                    entry.setdefault("error", f"it gives {types}, unlike castwise")
                elif wrong:
                    entry.setdefault("error", f"against {witness}, in a sample {wrong}")
        if not expected and agreed and not any(agreed):
            own.setdefault("error", "no peer has the same results")
        return expected or (found if any(agreed) else None)
