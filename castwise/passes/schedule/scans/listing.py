"""The strategies for a launch around a scan. No other is offered such a launch."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.scans import lengthwise, on_cpus, on_gpus, sheets, staged
from castwise.passes.schedule.scans.parts import ScanScheduler
from castwise.passes.schedule.scans.problem import Problem
from castwise.passes.schedule.scans.scan import Scan
from castwise.passes.schedule.strategy import Candidate, Strategy


def _strategy(
    find: Callable[[Problem], Iterable[Candidate]], emit: Callable[[ScanScheduler], None]
) -> Strategy:
    def candidates(nest: Nest) -> Iterable[Candidate]:
        scan = Scan.of_launch(nest.launch)
        return find(Problem(nest, scan)) if scan else ()

    return Strategy(candidates, lambda nest, knobs: ScanScheduler(nest, knobs, emit).run())


ON_GPUS = (
    _strategy(on_gpus.walks, lengthwise.emit),
    _strategy(on_gpus.staged_lines, staged.emit),
)
ON_CPUS = (
    _strategy(on_cpus.walks, lengthwise.emit),
    _strategy(on_cpus.sheets, sheets.emit),
    _strategy(on_cpus.abreast, lengthwise.emit_abreast),
)
