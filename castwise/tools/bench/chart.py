"""Draws a report: for each workload, every contender's share of the copy bandwidth."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from castwise.tools import files
from castwise.tools.bench import summary
from castwise.tools.bench.cases import SHAPES

_STYLES = {
    "castwise": ("castwise", "#0072b2"),
    "jax": ("jax.jit", "#e69f00"),
    "torch": ("torch.compile", "#cc79a7"),
    "numpy": ("NumPy", "#999999"),
}


def draw(report: dict[str, Any], path: str) -> None:
    names = [name for name in _STYLES if name in report["versions"]]
    shapes = summary.groups(report)
    workloads = list(dict.fromkeys(case["workload"] for case in report["cases"]))
    size = (2 + 4 * len(shapes), 1.8 + 0.11 * (len(names) + 1) * len(workloads))
    figure = Figure(figsize=size, dpi=110, layout="constrained")
    panels = figure.subplots(1, len(shapes), sharex=True, sharey=True, squeeze=False)[0]
    height = 1 / (len(names) + 1)
    for panel, shape in zip(panels, shapes):
        results = {c["workload"]: c["results"] for c in report["cases"] if c["shape"] == shape}
        for number, name in enumerate(names):
            entries = [results.get(workload, {}).get(name, {}) for workload in workloads]
            label, colour = _STYLES[name]
            bars = panel.barh(
                [row + (number + 1) * height - 0.5 for row in range(len(workloads))],
                [100 * entry.get("share_of_copy", 0) for entry in entries],
                height,
                label=label,
                color=colour,
            )
            panel.bar_label(bars, [_caption(entry) for entry in entries], fontsize=6, padding=2)
        panel.axvline(100, color="black", linewidth=0.6, linestyle=":")
        panel.set(
            title=shape + " sizes" * (shape in SHAPES),
            xlabel="% of copy bandwidth (longer is faster)",
        )
        panel.margins(x=0.14)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(workloads)), workloads)
    panels[0].set_ylim(len(workloads) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle(f"{summary.title(report)}\n{report['data']}", fontsize=10)
    with files.replacing(path) as stream:
        figure.savefig(stream, format=Path(path).suffix[1:] or "png")


def _caption(entry: dict[str, Any]) -> str:
    if "time" not in entry:
        return "failed" if entry else ""
    return f"{entry['time'] * 1e6:,.0f} µs" + " (wrong)" * ("error" in entry)
