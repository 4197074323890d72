"""The command line of `castwise bench`."""

from __future__ import annotations

import argparse
import importlib.util
import json
import re
import sys
from typing import Any

from castwise.errors import ArgumentError
from castwise.runtime.selection import select_device
from castwise.tools import files
from castwise.tools.bench import measure, summary
from castwise.tools.bench.cases import SHAPES, WORKLOADS
from castwise.tools.bench.contenders import PEERS

_GPU_ELEMENTS, _CPU_ELEMENTS, _FEWEST = 2**26, 2**24, 2**12


def _size(written: str) -> int:
    found = re.fullmatch(r"(?:2\^|2\*\*)(\d\d?)|(\d+)", written)
    size = 0 if not found else 2 ** int(found[1]) if found[1] else int(found[2])
    if size < _FEWEST:
        raise argparse.ArgumentTypeError(f"write a count of at least {_FEWEST}, such as 2^20")
    return size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    every = f"default: all of {', '.join(WORKLOADS)}"
    add("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS, metavar="NAME", help=every)
    add("--peers", nargs="*", choices=PEERS, help="default: those that are installed")
    add("--shapes", nargs="+", choices=SHAPES, default=SHAPES, help="default: both")
    add("--size", type=_size, help="elements; default: 2^26 on a GPU, 2^24 on a CPU")
    add("--host", action="store_true", help="NumPy arrays in and out, transfers included")
    add("--device", help="part of a platform's or a device's name")
    add("--json", nargs="?", const="-", metavar="FILE", help="save the report after each case")
    add("--chart", metavar="FILE", help="draw the report, as .png, .svg or .pdf")
    add("--load", metavar="FILE", help="show a saved report, and measure nothing")
    add("--quiet", action="store_true", help="no progress bar")


def _measure(options: argparse.Namespace) -> dict[str, Any]:
    from tqdm import tqdm

    installed = [name for name in PEERS if importlib.util.find_spec(name)]
    peers = installed if options.peers is None else list(dict.fromkeys(options.peers))
    wanted = [(name, shape) for shape in options.shapes for name in options.workloads]
    with measure.empty_caches(), tqdm(total=len(wanted), unit="case", disable=options.quiet) as bar:
        device = select_device(options.device)
        elements = options.size or (_CPU_ELEMENTS if device.target.cpu else _GPU_ELEMENTS)
        run = measure.Benchmark(device, peers, elements, options.host)
        for case in measure.make_cases(wanted, elements):
            bar.set_description(case.function.__name__)
            run.add(case)
            summary.add_ratios(run.report)
            if options.json not in (None, files.STANDARD_STREAM):
                files.write_text(options.json, json.dumps(run.report, indent=1) + "\n")
            bar.update()
    return run.report


def _load(path: str) -> dict[str, Any]:
    source = files.read_text(path)
    try:
        report: dict[str, Any] = json.loads(source)
        summary.add_ratios(report)
    except (ValueError, LookupError, TypeError):
        raise ArgumentError(f"{path} is no report from `castwise bench --json`") from None
    return report


def run(options: argparse.Namespace) -> int:
    """Check and time the workloads, beside NumPy, jax.jit and torch.compile."""
    if options.chart and not importlib.util.find_spec("matplotlib"):
        raise ArgumentError("--chart needs matplotlib, which castwise's extra `plot` installs")
    report = _load(options.load) if options.load else _measure(options)
    if options.json:
        files.write_text(options.json, json.dumps(report, indent=1) + "\n")
    piped = options.json == files.STANDARD_STREAM
    print(summary.render(report), file=sys.stderr if piped else sys.stdout)
    if options.chart:
        from castwise.tools.bench import chart

        chart.draw(report, options.chart)
    return int(any(name == "castwise" for name, _ in summary.problems(report)))
