"""The command line of `castwise bench`."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import re
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from castwise.errors import ArgumentError
from castwise.runtime.selection import select_device
from castwise.tools import files
from castwise.tools.bench import measure, summary
from castwise.tools.bench.cases import SHAPES, WORKLOADS
from castwise.tools.bench.contenders import PEERS
from castwise.tools.bench.programs import PROGRAMS, SETS
from castwise.tools.bench.whole import measure as whole_measure
from castwise.tools.bench.whole import summary as whole_summary

_GPU_ELEMENTS, _CPU_ELEMENTS, _FEWEST = 2**26, 2**24, 2**12
_GPU_SCALE, _CPU_SCALE = 8, 1
_GPU_PEERS, _CPU_PEERS = ("jax",), ("numpy", "numba")


def _size(written: str) -> int:
    found = re.fullmatch(r"(?:2\^|2\*\*)(\d\d?)|(\d+)", written)
    size = 0 if not found else 2 ** int(found[1]) if found[1] else int(found[2])
    if size < _FEWEST:
        raise argparse.ArgumentTypeError(f"write a count of at least {_FEWEST}, such as 2^20")
    return size


def _count(written: str) -> int:
    if not re.fullmatch(r"\d+", written):
        raise argparse.ArgumentTypeError("write a whole number, such as 8")
    return int(written)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    every = f"default: all of {', '.join(WORKLOADS)}"
    add("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS, metavar="NAME", help=every)
    add("--peers", nargs="*", choices=[*PEERS, "numba"], help="default: those that are installed")
    add("--shapes", nargs="+", choices=SHAPES, default=SHAPES, help="default: both")
    add("--size", type=_size, help="elements; default: 2^26 on a GPU, 2^24 on a CPU")
    add("--host", action="store_true", help="NumPy arrays in and out, transfers included")
    add("--device", help="part of a platform's or a device's name")
    add("--json", nargs="?", const="-", metavar="FILE", help="save the report after each case")
    add("--chart", metavar="FILE", help="draw the report, as .png, .svg or .pdf")
    add("--load", metavar="FILE", help="show a saved report, and measure nothing")
    add("--quiet", action="store_true", help="no progress bar")
    add = parser.add_argument_group("whole programs, with loops and branches").add_argument
    names = f"in place of the workloads: the sets {' and '.join(SETS)} (default), or programs"
    add("--programs", nargs="*", choices=[*SETS, *PROGRAMS], metavar="NAME", help=names)
    add("--scale", type=_count, help="0 is tiny; default: 8 on a GPU, 1 on a CPU")
    add("--timeout", type=_count, default=60, metavar="SECONDS", help="for a library on a program")


def _peers(options: argparse.Namespace, usual: Iterable[str]) -> list[str]:
    if options.peers is None:
        return [name for name in usual if importlib.util.find_spec(name)]
    return list(dict.fromkeys(options.peers))


def _summary_for(report: dict[str, Any]) -> ModuleType:
    return whole_summary if "programs" in report else summary


def _save(report: dict[str, Any], path: str | None) -> None:
    """After each case, so that a run that is stopped leaves what it has measured."""
    _summary_for(report).add_ratios(report)
    if path is not None and path != files.STANDARD_STREAM:
        files.write_text(path, json.dumps(report, indent=1) + "\n")


def _measure_programs(options: argparse.Namespace) -> dict[str, Any]:
    from tqdm import tqdm

    names = dict.fromkeys(n for each in options.programs or SETS for n in SETS.get(each, [each]))
    with measure.empty_caches():
        cpu = select_device(options.device).target.cpu
        peers = _peers(options, _CPU_PEERS if cpu else _GPU_PEERS)
        scale = options.scale if options.scale is not None else _CPU_SCALE if cpu else _GPU_SCALE
        run = whole_measure.Benchmark(options.device, peers, scale, options.host, options.timeout)
        with contextlib.closing(run), tqdm(names, unit="program", disable=options.quiet) as bar:
            for name in bar:
                bar.set_description(name)
                run.add(name)
                _save(run.report, options.json)
    return run.report


def _measure(options: argparse.Namespace) -> dict[str, Any]:
    from tqdm import tqdm

    peers = _peers(options, PEERS)
    if "numba" in peers or options.scale is not None:
        raise ArgumentError("--scale and the peer numba need --programs")
    wanted = [(name, shape) for shape in options.shapes for name in options.workloads]
    with measure.empty_caches(), tqdm(total=len(wanted), unit="case", disable=options.quiet) as bar:
        device = select_device(options.device)
        elements = options.size or (_CPU_ELEMENTS if device.target.cpu else _GPU_ELEMENTS)
        run = measure.Benchmark(device, peers, elements, options.host)
        for case in measure.make_cases(wanted, elements):
            bar.set_description(case.function.__name__)
            run.add(case)
            _save(run.report, options.json)
            bar.update()
    return run.report


def _load(path: str) -> dict[str, Any]:
    source = files.read_text(path)
    try:
        report: dict[str, Any] = json.loads(source)
        _summary_for(report).add_ratios(report)
    except (ValueError, LookupError, TypeError):
        raise ArgumentError(f"{path} is no report from `castwise bench --json`") from None
    return report


def run(options: argparse.Namespace) -> int:
    """Check and time workloads or whole programs, beside NumPy, JAX, PyTorch and Numba."""
    if options.chart and not importlib.util.find_spec("matplotlib"):
        raise ArgumentError("--chart needs matplotlib, which castwise's extra `plot` installs")
    loaded = _load(options.load) if options.load else None
    whole = options.programs is not None if loaded is None else "programs" in loaded
    if whole and (options.chart or options.size):
        raise ArgumentError("--chart and --size are for the workloads, and not for whole programs")
    report = loaded or (_measure_programs(options) if whole else _measure(options))
    if options.json:
        files.write_text(options.json, json.dumps(report, indent=1) + "\n")
    piped = options.json == files.STANDARD_STREAM
    print(_summary_for(report).render(report), file=sys.stderr if piped else sys.stdout)
    if options.chart:
        from castwise.tools.bench import chart

        chart.draw(report, options.chart)
    return int(any(name == "castwise" for name, _ in _summary_for(report).problems(report)))
