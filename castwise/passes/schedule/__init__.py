"""`schedule`: shares each kernel's points out among the work-items of one kind of device.

`candidates.py` lists the legal schedules, `costs.py` prices them, and `applying.py` applies one.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.errors import ArgumentError
from castwise.ir.schedules import parse_schedule
from castwise.passes.schedule.applying import schedule_alone, unscheduled
from castwise.rewriting import needs
from castwise.rewriting.function_pass import LaunchPass


@dataclass(frozen=True)
class ApplySchedule(LaunchPass):
    """Gives each launch a work-group size and a strategy, and marks the loops to vectorize.

    It applies the cheapest legal schedule that meets the launch's `schedule`, if that has one, and
    leaves it there in full. If the code would be too long once it is vectorized, it chooses again
    with fewer copies, and then fewer lanes. A launch whose loads may see its own stores stays
    `serial`: a work-item runs a point as written. One with a `team` keeps its order too, and only
    its inner loops are shared out, as `steps`.

    Before: `kernel.launch [i < n] schedule rows(team = 64)` around a reducing `kernel.loop [j < m]`
    After:  64 work-items for each `i`, a `lanes` loop, and a `kernel.combine`
    """

    name = "schedule"

    use: str | None = None
    """A schedule to ask for, such as `"rows(team = 64)"`. Knobs that it leaves out are chosen."""
    launch: int | None = None
    """Which launch `use` is for, counted from 0. By default it is for all."""

    def prepare(self, function: FuncOp) -> None:
        super().prepare(function)
        if self.use is None:
            return
        request, launches = parse_schedule(self.use), unscheduled(function)
        if self.launch is not None and self.launch not in range(len(launches)):
            raise ArgumentError(f"there is no launch {self.launch} among {len(launches)}")
        for launch in launches if self.launch is None else [launches[self.launch]]:
            launch.set(schedule=request)

    def has_work(self, func: FuncOp) -> bool:
        return needs.SCHEDULED.offender(func) is not None

    def run_alone(self, func: FuncOp) -> None:
        schedule_alone(func)
