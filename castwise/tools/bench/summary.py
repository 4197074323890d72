"""The ratios and means that follow from a report, and its form for a terminal."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from castwise.api.explain.tables import aligned
from castwise.tools.bench.cases import SHAPES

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


def groups(report: dict[str, Any]) -> list[str]:
    """The workloads' shapes, a seed, or the named programs."""
    return list(dict.fromkeys(case["shape"] for case in report["cases"]))


def _means(cases: Iterable[dict[str, Any]]) -> dict[str, dict[str, float]]:
    ratios: dict[str, list[float]] = {}
    for case in cases:
        for name, ratio in case["speedup"].items():
            ratios.setdefault(name, []).append(ratio)
    return {
        name: {"geometric_mean": statistics.geometric_mean(x), "lowest": min(x), "of": len(x)}
        for name, x in ratios.items()
    }


def add_ratios(report: dict[str, Any]) -> None:
    for case in report["cases"]:
        case["speedup"] = speedups(case)
        for entry in case["results"].values():
            if "time" in entry:
                entry["floor"] = entry["bytes_moved"] / report["copy_bytes_per_second"]
                entry["share_of_copy"] = entry["floor"] / entry["time"]
    report["speedup"] = {group: _means(_cases(report, group)) for group in groups(report)}


def _cell(entry: dict[str, Any], key: str, scale: float = 1, form: str = ",.0f") -> str:
    return "-" if entry.get(key) is None else format(entry[key] * scale, form)


def _label(case: dict[str, Any]) -> str:
    return f"{case['workload']}{' @' * case.get('product', False)}"


def _times(report: dict[str, Any], group: str) -> Iterator[str]:
    names, means = list(report["versions"]), report["speedup"][group]
    against = [name for name in (*names, BEST) if name in means]
    heading = f"{group}{' sizes' * (group in SHAPES)}, us"
    rows = [[heading, *names, "floor", "of copy", "kernels", *(f"vs {n}" for n in against)]]
    for case in _cases(report, group):
        entries, own = [case["results"].get(n, {}) for n in names], case["results"]["castwise"]
        rows.append(
            [
                _label(case),
                *(_cell(entry, "time", 1e6) + "!" * ("error" in entry) for entry in entries),
                _cell(own, "floor", 1e6),
                _cell(own, "share_of_copy", form=".0%"),
                _cell(own, "kernels"),
                *(_cell(case["speedup"], name, form=".2f") for name in against),
            ]
        )
    for key in ("geometric_mean", "lowest") if against else ():
        blanks = [""] * (len(names) + 3)
        rows.append([key.replace("_", " "), *blanks, *(f"{means[n][key]:.2f}" for n in against)])
    return aligned(rows, text_columns=1)


def _values(cases: Iterable[dict[str, Any]], name: str, key: str) -> list[float]:
    return [entry[key] for case in cases if key in (entry := case["results"].get(name, {}))]


def _median_first_call(cases: Iterable[dict[str, Any]], name: str) -> str:
    times = _values(cases, name, "first_call")
    return f"{statistics.median(times) * 1e3:,.0f}" if times else "-"


def _costs(report: dict[str, Any], group: str) -> Iterator[str]:
    names, cases = list(report["versions"]), _cases(report, group)
    rows = [["first call, ms", *names, "peak MB", *names]]
    for case in cases:
        entries = [case["results"].get(name, {}) for name in names]
        firsts = [_cell(entry, "first_call", 1e3) for entry in entries]
        peaks = [_cell(entry, "peak_bytes", 1e-6, ",.1f") for entry in entries]
        rows.append([case["workload"], *firsts, "", *peaks])
    medians = [_median_first_call(cases, name) for name in names]
    return aligned([*rows, ["median", *medians]], text_columns=1)


def _verdict(report: dict[str, Any], group: str) -> Iterator[str]:
    """Against the faster peer, and against NumPy on a CPU: the means, and every loss."""
    cases = _cases(report, group)
    for rival in ["numpy"] * report.get("on_cpu", False) + [BEST]:
        if not (mean := _means(cases).get(rival)):
            continue
        losses = [case for case in cases if case["speedup"].get(rival, 1) < 1]
        yield ""
        yield (
            f"{group} vs {rival}: {mean['geometric_mean']:.2f} in the geometric mean of "
            f"{mean['of']} of {len(cases)} programs, lowest {mean['lowest']:.2f}, "
            f"{len(losses)} slower"
        )
        for kind, product in ("products (@)", True), ("others", False):
            if part := _means(c for c in cases if c["product"] == product).get(rival):
                yield f"  {part['of']} {kind}: {part['geometric_mean']:.2f}"
        for case in sorted(losses, key=lambda case: case["speedup"][rival]):
            yield f"  {case['speedup'][rival]:.2f}  {_label(case)}: {case['program']}"
    firsts = (f"{name} {_median_first_call(cases, name)}" for name in report["versions"])
    yield f"median first call, ms, with {report['jobs']} side by side: {', '.join(firsts)}"


def _page_faults(report: dict[str, Any]) -> Iterator[str]:
    counts = {name: _values(report["cases"], name, "page_faults") for name in report["versions"]}
    cells = [f"{n} {statistics.median(x):,.0f} ({max(x):,.0f})" for n, x in counts.items() if x]
    if cells and report["on_cpu"]:
        yield f"page faults in a timed call, median (most): {', '.join(cells)}"


def _remarks(report: dict[str, Any]) -> Iterator[str]:
    if spent := _values(report["cases"], "castwise", "tuning"):
        yield f"castwise ran with tune=True, for a median of {statistics.median(spent):.1f} s"
    if "peers_from" in report:
        yield f"ONLY CASTWISE WAS MEASURED: the peers' times were saved on {report['peers_from']}"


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
    lines += [*_page_faults(report), *_remarks(report)]
    for group in groups(report):
        lines += ["", *_times(report, group)]
        lines += [] if group in SHAPES else _verdict(report, group)
    shapes = [group for group in groups(report) if group in SHAPES]
    if shapes:  # at a second size, a first call may find its kernels built
        lines += ["", *_costs(report, shapes[0])]
    lines += [f"{name} was not run: {why}" for name, why in report["unavailable"].items()]
    return "\n".join(lines + [f"! {message}" for _, message in problems(report)])
