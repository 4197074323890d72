"""The ratios and means that follow from a report on whole programs, and its form for a terminal."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator
from typing import Any

from castwise.api.explain.tables import aligned

Report = dict[str, Any]
_MEANS: dict[str, Callable[[list[float]], float]] = {
    "geometric mean": statistics.geometric_mean,
    "median": statistics.median,
    "lowest": min,
}


def _seconds(entry: dict[str, Any]) -> float | None:
    """A peer that was stopped counts with the time that it had taken, which favours it."""
    return entry.get("time", entry.get("at_least"))


def _speedups(results: dict[str, Any]) -> dict[str, float]:
    """Each peer's time over castwise's. A wrong result from castwise earns none."""
    own = results["castwise"]
    if "error" in own:
        return {}
    times = {name: _seconds(entry) for name, entry in results.items() if name != "castwise"}
    return {name: seconds / own["time"] for name, seconds in times.items() if seconds}


def _sets(report: Report) -> dict[str, list[dict[str, Any]]]:
    rows: dict[str, list[dict[str, Any]]] = {}
    for row in report["programs"]:
        rows.setdefault(row["set"], []).append(row)
    return rows


def add_ratios(report: Report) -> None:
    report["speedup"] = {}
    for group, rows in _sets(report).items():
        ratios: dict[str, list[float]] = {}
        for row in rows:
            row["speedup"] = _speedups(row["results"])
            for name, ratio in row["speedup"].items():
                ratios.setdefault(name, []).append(ratio)
        report["speedup"][group] = {
            name: {key.replace(" ", "_"): mean(x) for key, mean in _MEANS.items()} | {"of": len(x)}
            for name, x in ratios.items()
        }


def _number(value: float | None, scale: float = 1) -> str:
    return "-" if value is None else f"{value * scale:,.2f}"


def _table(report: Report, group: str, rows: list[dict[str, Any]]) -> Iterator[str]:
    names, means = list(report["versions"]), report["speedup"][group]
    compilers = [name for name in names if name != "numpy"]
    against = [name for name in names if name in means]
    table = [[f"{group}, ms", *names, *(f"vs {n}" for n in against), "compile, s", *compilers]]
    for row in rows:
        results = row["results"]
        times = [
            ">" * ("at_least" in entry) + _number(_seconds(entry), 1e3) + "!" * ("error" in entry)
            for entry in (results[name] for name in names)
        ]
        ratios = [_number(row["speedup"].get(name)) for name in against]
        compiling = [_number(results[name].get("compile")) for name in compilers]
        table.append([row["program"], *times, *ratios, "", *compiling])
    blanks = [""] * len(names)
    if against:
        for key in _MEANS:
            table.append(
                [key, *blanks, *(_number(means[n][key.replace(" ", "_")]) for n in against)]
            )
        table.append(["programs counted", *blanks, *(str(means[n]["of"]) for n in against)])
    yield from aligned(table, text_columns=1)
    shared = [row["speedup"] for row in rows if {"numpy", "numba"} <= row["speedup"].keys()]
    if shared:
        own = statistics.geometric_mean(each["numpy"] for each in shared)
        numba = statistics.geometric_mean(each["numpy"] / each["numba"] for each in shared)
        yield (
            f"On the {len(shared)} that Numba takes, castwise is {own:,.1f} times as fast as "
            f"NumPy, and Numba {numba:,.1f} times"
        )


def _gradients(report: Report) -> Iterator[str]:
    for row in report["programs"]:
        gradient, forward = row.get("gradient", {}), row["results"]["castwise"]
        if "time" in gradient and "time" in forward:
            yield (
                f"The gradient of {row['program']} takes {_number(gradient['time'], 1e3)} ms, "
                f"{gradient['time'] / forward['time']:.1f} times its forward pass, "
                f"and compiles in {_number(gradient['compile'])} s"
            )


def problems(report: Report) -> Iterator[tuple[str, str]]:
    """The contender at fault, and what happened."""
    for row in report["programs"]:
        for name, entry in row["results"].items():
            if "error" in entry:
                yield name, f"{name} on {row['program']}: {entry['error']}"
        if error := row.get("gradient", {}).get("error"):
            yield "castwise", f"castwise on the gradient of {row['program']}: {error}"


def render(report: Report) -> str:
    lines = [
        f"{report['device']} ({report['platform']}), scale {report['scale']}, {report['data']}",
        ", ".join(f"{name} {version}" for name, version in report["versions"].items()),
    ]
    for group, rows in _sets(report).items():
        lines += ["", *_table(report, group, rows)]
    lines += _gradients(report)
    lines += [f"{name} was not run: {why}" for name, why in report["unavailable"].items()]
    return "\n".join(lines + [f"! {message}" for _, message in problems(report)])
