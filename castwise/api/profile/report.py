"""A profile's figures, and their text, HTML and Chrome trace."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from castwise.api.explain.report import label_of, source_at, tag
from castwise.api.explain.tables import Table
from castwise.api.profile.timeline import chrome_trace
from castwise.errors import Place, printable
from castwise.runtime.pool import amount
from castwise.runtime.recording import BUILDING, Span


def duration(seconds: float) -> str:
    """With three digits, in ASCII, which any terminal can show."""
    units = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6))
    unit, scale = next((each for each in units if seconds >= each[1]), units[-1])
    value = seconds / scale
    return f"{value:.{(0 < value < 100) + (0 < value < 10)}f} {unit}"


def _rate(nbytes: int, seconds: float) -> float:
    return nbytes / seconds if seconds > 0 else 0.0


def _gigabytes(rate: float) -> str:
    return f"{rate / 1e9:,.{(rate < 1e11) + (rate < 1e9)}f}"


def _percent(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole > 0 else "-"


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


@dataclass
class KernelTime:
    """All the launches of one kernel in a call."""

    name: str
    strategy: str
    _ceiling: float = field(repr=False)
    launches: int = 0
    seconds: float = 0.0
    bytes_read: int = 0
    bytes_written: int = 0
    places: list[Place] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return self.bytes_read + self.bytes_written

    @property
    def bandwidth_share(self) -> float:
        """It is 1 at the speed of a plain copy."""
        return _rate(self.bytes, self.seconds) / self._ceiling


@dataclass
class LineTime:
    """A source line's part of the kernels that compute it."""

    place: Place | None
    _ceiling: float = field(repr=False)
    seconds: float = 0.0
    bytes: int = 0
    kernels: list[str] = field(default_factory=list)
    source: str = field(init=False)

    def __post_init__(self) -> None:
        self.source = source_at(self.place)  # now, since the file may be edited

    @property
    def bandwidth_share(self) -> float:
        return _rate(self.bytes, self.seconds) / self._ceiling


@dataclass(frozen=True)
class TransferTime:
    direction: str
    count: int
    seconds: float
    bytes: int


def _transfer_row(transfer: TransferTime) -> list[str]:
    direction, count, seconds, nbytes = astuple(transfer)
    rate = _gigabytes(_rate(nbytes, seconds))
    return [direction, f"{count:,}", duration(seconds), amount(nbytes), rate]


def _lines_of(places: Sequence[Place]) -> str:
    """Such as `model.py:3-5,9`."""
    files: dict[str, list[list[int]]] = {}
    for place in places:
        runs = files.setdefault(label_of(place).rpartition(":")[0], [])
        if runs and runs[-1][-1] == place.line - 1:
            runs[-1][1:] = [place.line]
        else:
            runs.append([place.line])
    spelt = {
        name: ",".join("-".join(map(str, run)) for run in runs) for name, runs in files.items()
    }
    return " ".join(f"{name}:{lines}" for name, lines in spelt.items())


@dataclass(frozen=True, repr=False)
class Profile:
    """What `cw.profile` has measured. Times are in seconds, and are those of one call."""

    name: str
    device: str
    bandwidth: float
    """The bytes that a plain copy on the device reads and writes in a second."""
    seconds: float
    """From the arguments to the results, with nothing left to compile."""
    runs: int
    kernels: Sequence[KernelTime]
    lines: Sequence[LineTime]
    transfers: Sequence[TransferTime]
    compiling: Mapping[str, float]
    """What a first call adds, by phase."""
    built: bool
    """Whether the driver compiled source. If not, the kernels came from a cache."""
    remarks: Sequence[str]
    _compiling: Sequence[Span]
    _call: Sequence[Span]

    @property
    def kernel_seconds(self) -> float:
        return sum((each.seconds for each in self.kernels), 0.0)

    @property
    def transfer_seconds(self) -> float:
        return sum((each.seconds for each in self.transfers), 0.0)

    @property
    def compile_seconds(self) -> float:
        return sum(self.compiling.values())

    def chrome_trace(self) -> dict[str, Any]:
        """The compilation and one call, in Chrome's trace event format."""
        lines = {each.name: _lines_of(each.places) for each in self.kernels}
        return chrome_trace(f"{self.name} on {self.device}", self._compiling, self._call, lines)

    def write_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes `chrome_trace()` as JSON, which Perfetto and chrome://tracing open."""
        Path(path).write_text(json.dumps(self.chrome_trace()), encoding="ascii")

    def _summary(self) -> list[str]:
        cached = any(each.bandwidth_share > 1 for each in self.kernels)
        basis = f"the median of {self.runs} runs" if self.runs > 1 else "measured once"
        return [
            f"{self.name} on {self.device}: {duration(self.seconds)} a call, {basis}",
            f"The device's bandwidth is {_gigabytes(self.bandwidth)} GB/s, by a plain copy."
            + " Data in its caches can move faster." * cached,
            *self.remarks,
        ]

    def _tables(self) -> Iterator[Table]:
        yield Table("One call", ["part", "", "time", "share"], list(self._parts()), 2)
        speed = ["time", "share", "bytes", "GB/s", "of bandwidth"]
        if self.kernels:
            rows = [
                [k.name, _lines_of(k.places), f"{k.launches:,}", *self._speed(k)]
                for k in self.kernels
            ]
            yield Table("Kernels", ["kernel", "lines", "launches", *speed], rows, 2)
            rows = [[label_of(n.place), n.source, *self._speed(n)] for n in self.lines]
            title = "Source lines (a fused kernel is shared out by its lines' instructions)"
            yield Table(title, ["line", "source", *speed], rows, 2)
        if self.transfers:
            rows = list(map(_transfer_row, self.transfers))
            yield Table("Transfers", ["direction", "copies", "time", "bytes", "GB/s"], rows, 1)
        cached = " (from the cache)" * (not self.built)
        rows = [[k + cached * (k == BUILDING), duration(t)] for k, t in self.compiling.items()]
        title = f"Compiling, in the first call only: {duration(self.compile_seconds)}"
        yield Table(title, ["phase", "time"], rows, 1)

    def _parts(self) -> Iterator[list[str]]:
        launches = _counted(sum(each.launches for each in self.kernels), "launch", "launches")
        moved = amount(sum(each.bytes for each in self.transfers)) if self.transfers else "none"
        rest = max(0.0, self.seconds - self.kernel_seconds - self.transfer_seconds)
        for part, what, seconds in (
            ("kernels", launches, self.kernel_seconds),
            ("transfers", moved, self.transfer_seconds),
            ("host", "launching, waiting and converting", rest),
        ):
            yield [part, what, duration(seconds), _percent(seconds, self.seconds)]

    def _speed(self, row: KernelTime | LineTime) -> list[str]:
        rate = _rate(row.bytes, row.seconds)
        time = duration(row.seconds), _percent(row.seconds, self.kernel_seconds)
        return [*time, amount(row.bytes), _gigabytes(rate), _percent(rate, self.bandwidth)]

    def __str__(self) -> str:
        return "\n\n".join(["\n".join(map(printable, self._summary())), *map(str, self._tables())])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        summary = (tag("p", line) for line in self._summary())
        return "\n".join([*summary, *(table.html() for table in self._tables())])
