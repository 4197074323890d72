"""The ratios and means that follow from a report, and its form for a terminal."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from typing import Any

from castwise.tools.bench.cases import SHAPES
from castwise.tools.tables import aligned

BEST = "faster peer"
_COMPILERS = ("jax", "torch")


def speedups(case: dict[str, Any]) -> dict[str, float]:
    """Each peer's time over castwise's. A wrong result from castwise earns none."""
    results = case["results"]
    if "error" in results["castwise"]:
        return {}
    ratios = {
        name: entry["time"] / results["castwise"]["time"]
        for name, entry in results.items()
        if name != "castwise" and "time" in entry
    }
    if compilers := [ratios[name] for name in _COMPILERS if name in ratios]:
        ratios[BEST] = min(compilers)
    return ratios


def _cases(report: dict[str, Any], shape: str) -> list[dict[str, Any]]:
    return [case for case in report["cases"] if case["shape"] == shape]


def add_ratios(report: dict[str, Any]) -> None:
    for case in report["cases"]:
        case["speedup"] = speedups(case)
        for entry in case["results"].values():
            if "time" in entry:
                rate = entry["bytes_moved"] / entry["time"]
                entry["share_of_copy"] = rate / report["copy_bytes_per_second"]
    report["speedup"] = {}
    for shape in SHAPES:
        ratios: dict[str, list[float]] = {}
        for case in _cases(report, shape):
            for name, ratio in case["speedup"].items():
                ratios.setdefault(name, []).append(ratio)
        report["speedup"][shape] = {
            name: {"geometric_mean": statistics.geometric_mean(x), "lowest": min(x), "of": len(x)}
            for name, x in ratios.items()
        }


def _cell(entry: dict[str, Any], key: str, scale: float = 1, form: str = ",.0f") -> str:
    return "-" if entry.get(key) is None else format(entry[key] * scale, form)


def _times(report: dict[str, Any], shape: str) -> Iterator[str]:
    names, means = list(report["versions"]), report["speedup"][shape]
    against = [name for name in (*names, BEST) if name in means]
    rows = [[f"{shape} sizes, us", *names, "of copy", "kernels", *(f"vs {n}" for n in against)]]
    for case in _cases(report, shape):
        results, own = case["results"], case["results"]["castwise"]
        rows.append(
            [
                case["workload"],
                *(_cell(results[n], "time", 1e6) + "!" * ("error" in results[n]) for n in names),
                _cell(own, "share_of_copy", form=".0%"),
                _cell(own, "kernels"),
                *(_cell(case["speedup"], name, form=".2f") for name in against),
            ]
        )
    for key in ("geometric_mean", "lowest") if against else ():
        blanks = [""] * (len(names) + 2)
        rows.append([key.replace("_", " "), *blanks, *(f"{means[n][key]:.2f}" for n in against)])
    return aligned(rows, text_columns=1)


def _costs(report: dict[str, Any], shape: str) -> Iterator[str]:
    names, cases = list(report["versions"]), _cases(report, shape)
    rows = [["first call, ms", *names, "peak MB", *names]]
    for case in cases:
        entries = [case["results"][name] for name in names]
        firsts = [_cell(entry, "first_call", 1e3) for entry in entries]
        peaks = [_cell(entry, "peak_bytes", 1e-6, ",.1f") for entry in entries]
        rows.append([case["workload"], *firsts, "", *peaks])
    medians = []
    for name in names:
        times = [t for case in cases if (t := case["results"][name].get("first_call"))]
        medians.append(f"{statistics.median(times) * 1e3:,.0f}" if times else "-")
    return aligned([*rows, ["median", *medians]], text_columns=1)


def problems(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The contender at fault, and what happened."""
    labelled = [(f"{c['workload']} ({c['shape']})", c["results"]) for c in report["cases"]]
    for label, results in [("the small call", report["small_call"]), *labelled]:
        for name, entry in results.items():
            if "error" in entry:
                yield name, f"{name} on {label}: {entry['error']}"


def title(report: dict[str, Any]) -> str:
    return f"{report['device']} ({report['platform']}), {report['elements']:,} elements"


def render(report: dict[str, Any]) -> str:
    small = (f"{n} {_cell(e, 'time', 1e6, '.1f')}" for n, e in report["small_call"].items())
    lines = [
        f"{title(report)}, {report['data']}",
        ", ".join(f"{name} {version}" for name, version in report["versions"].items()),
        f"copy ceiling: {report['copy_bytes_per_second'] / 1e9:,.1f} GB/s",
        f"small call, us: {', '.join(small)}",
    ]
    shapes = [shape for shape in SHAPES if _cases(report, shape)]
    for shape in shapes:
        lines += ["", *_times(report, shape)]
    if shapes:  # at a second size, a first call may find its kernels built
        lines += ["", *_costs(report, shapes[0])]
    lines += [f"{name} was not run: {why}" for name, why in report["unavailable"].items()]
    return "\n".join(lines + [f"! {message}" for _, message in problems(report)])
