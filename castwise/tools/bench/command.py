"""The command line of `castwise bench`."""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib.util
import itertools
import json
import os
import re
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from castwise.errors import ArgumentError
from castwise.runtime.device import Device
from castwise.runtime.selection import select_device
from castwise.tools import files
from castwise.tools.bench import measure, named, summary
from castwise.tools.bench.cases import SHAPES, WORKLOADS, workload
from castwise.tools.bench.contenders import PEERS
from castwise.tools.bench.crew import Options
from castwise.tools.bench.families import CPU_SIZE, FAMILIES, GPU_SIZE, TINY, generate
from castwise.tools.bench.programs import PROGRAMS, SETS
from castwise.tools.bench.whole import measure as whole_measure
from castwise.tools.bench.whole import summary as whole_summary

_TIMEOUT, _WHOLE_TIMEOUT = 45, 60
_MOST_JOBS = 16
_BYTES_PER_ELEMENT = 64
"""About what the hungriest case needs on the device, or for NumPy in float64."""
_GPU_SCALE, _CPU_SCALE = 8, 1
_GPU_PEERS, _CPU_PEERS = ("jax",), ("numpy", "numba")


def _size(written: str) -> int:
    found = re.fullmatch(r"(?:2\^|2\*\*)(\d\d?)|(\d+)", written)
    size = 0 if not found else 2 ** int(found[1]) if found[1] else int(found[2])
    if size < TINY:
        raise argparse.ArgumentTypeError(f"write a count of at least {TINY}, such as 2^20")
    return size


def _count(written: str) -> int:
    if not re.fullmatch(r"\d+", written):
        raise argparse.ArgumentTypeError("write a whole number, such as 8")
    return int(written)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    every = f"default: all of {', '.join(WORKLOADS)}"
    add("--workloads", nargs="+", choices=WORKLOADS, metavar="NAME", help=every)
    add("--peers", nargs="*", choices=[*PEERS, "numba"], help="default: those that are installed")
    add("--shapes", nargs="+", choices=SHAPES, default=SHAPES, help="default: both")
    add("--size", type=_size, help="elements; default: 2^26 on a GPU, 2^24 on a CPU")
    add("--host", action="store_true", help="NumPy arrays in and out, transfers included")
    add("--device", help="part of a platform's or a device's name")
    add("--json", nargs="?", const="-", metavar="FILE", help="save the report after each case")
    add("--chart", metavar="FILE", help="draw the report, as .png, .svg or .pdf")
    add("--load", metavar="FILE", help="show a saved report, and measure nothing")
    add("--quiet", action="store_true", help="no progress bar")
    limits = f"for a peer on a program; default: {_TIMEOUT}, or {_WHOLE_TIMEOUT} with --programs"
    add("--timeout", type=_count, metavar="SECONDS", help=limits)
    add("--jobs", type=_count, help="processes that compile side by side; default: the cores")
    add("--tune", action="store_true", help="castwise times its schedules, as with tune=True")
    add("--against", metavar="FILE", help="time castwise alone; the peers' times are in FILE")
    add = parser.add_argument_group("in place of the workloads").add_argument
    add("--seed", type=_count, help="generate programs at random")
    add("--count", type=_count, help=f"how many; default: {len(FAMILIES)}, one of each family")
    add("--families", nargs="+", choices=FAMILIES, metavar="NAME", help=", ".join(FAMILIES))
    kinds = f"default: those that suit the device, of {', '.join(named.NAMES)}"
    add("--named", nargs="*", choices=named.NAMES, metavar="NAME", help=kinds)
    add = parser.add_argument_group("whole programs, with loops and branches").add_argument
    names = f"in place of the workloads: the sets {', '.join(SETS)} (default), or programs"
    add("--programs", nargs="*", choices=[*SETS, *PROGRAMS], metavar="NAME", help=names)
    add("--scale", type=_count, help="0 is tiny; default: 8 on a GPU, 1 on a CPU")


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
        timeout = options.timeout or _WHOLE_TIMEOUT
        run = whole_measure.Benchmark(options.device, peers, scale, options.host, timeout)
        with contextlib.closing(run), tqdm(names, unit="program", disable=options.quiet) as bar:
            for name in bar:
                bar.set_description(name)
                run.add(name)
                _save(run.report, options.json)
    return run.report


def _cases(options: argparse.Namespace, cpu: bool) -> list[measure.Case]:
    cases = []
    if options.named is not None:
        names = dict.fromkeys(options.named or (named.FOR_CPU if cpu else named.FOR_GPU))
        cases += [measure.Case(functools.partial(named.named, name), "named") for name in names]
    if options.seed is not None:
        for index in range(options.count or len(FAMILIES)):
            make = functools.partial(generate, options.seed, index)
            if not options.families or make(TINY).name in options.families:
                cases.append(measure.Case(make, f"seed {options.seed}"))
    if options.workloads or (options.named is None and options.seed is None):
        for shape, name in itertools.product(options.shapes, options.workloads or WORKLOADS):
            cases.append(measure.Case(functools.partial(workload, name, shape), shape))
    return cases


def _usual_peers(options: argparse.Namespace, cpu: bool) -> Iterable[str]:
    if options.named is None and options.seed is None:
        return PEERS
    return ("numpy", "jax") if cpu else ("jax", "torch")


def _usual_jobs(device: Device, size: int) -> int:
    has_sysconf = hasattr(os, "sysconf")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if has_sysconf else 0
    room = min(memory, device.memory_bytes) // (_BYTES_PER_ELEMENT * size)
    return max(min(os.cpu_count() or 1, _MOST_JOBS, room), 1)


def _against(options: argparse.Namespace) -> dict[str, Any]:
    saved = _load(options.against)
    if "programs" in saved or options.peers:
        raise ArgumentError("--against takes the place of --peers, and is not for whole programs")
    if saved["data"] != measure.data_label(options.host):
        raise ArgumentError(f"{options.against} has {saved['data']}, so --host must match it")
    return saved


def _measure(options: argparse.Namespace) -> dict[str, Any]:
    from tqdm import tqdm

    if "numba" in (options.peers or ()) or options.scale is not None:
        raise ArgumentError("--scale and the peer numba need --programs")
    saved = _against(options) if options.against else None
    with measure.empty_caches():
        device = select_device(options.device)
        cpu = device.target.cpu
        size = options.size or (saved["elements"] if saved else CPU_SIZE if cpu else GPU_SIZE)
        peers = [] if saved else _peers(options, _usual_peers(options, cpu))
        jobs = options.jobs or _usual_jobs(device, size)
        how = Options(options.device, options.host, options.tune, jobs, options.timeout or _TIMEOUT)
        run, cases = measure.Benchmark(peers, size, how, saved), _cases(options, cpu)
        bar = tqdm(total=len(cases), unit="case", disable=options.quiet)
        with bar, contextlib.closing(run.run(cases)) as names:
            for name in names:
                _save(run.report, options.json)
                bar.set_description(name, refresh=False)
                bar.update()
    summary.add_ratios(run.report)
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
    others = options.named is not None or options.seed is not None or options.against
    if options.programs is not None and (others or options.tune or options.jobs):
        raise ArgumentError("--programs takes no --seed, --named, --against, --tune or --jobs")
    if options.seed is None and (options.count is not None or options.families):
        raise ArgumentError("--count and --families need --seed")
    report = loaded or (_measure_programs(options) if whole else _measure(options))
    if options.json:
        files.write_text(options.json, json.dumps(report, indent=1) + "\n")
    piped = options.json == files.STANDARD_STREAM
    print(_summary_for(report).render(report), file=sys.stderr if piped else sys.stdout)
    if options.chart:
        from castwise.tools.bench import chart

        chart.draw(report, options.chart)
    return int(any(name == "castwise" for name, _ in _summary_for(report).problems(report)))
