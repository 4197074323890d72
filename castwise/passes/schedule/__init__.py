"""`schedule`: shares each kernel's points out among the work-items of one kind of device."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import function, kernel
from castwise.dialects.target import Target
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.op import Op, indices_of, ops_of
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.passes.schedule.cpu import CpuScheduler
from castwise.passes.schedule.gpu import GpuScheduler
from castwise.passes.schedule.growth import Room, code_size, less_room
from castwise.passes.schedule.reshape import Reshaper, StepReshaper
from castwise.passes.schedule.split import Splitter
from castwise.passes.schedule.teams import TeamScheduler, ThreadScheduler
from castwise.rewriting import analysis, needs
from castwise.rewriting.function_pass import LaunchPass

_MOST_ADDED_OPS = 100
"""By unrolling the short axes in the program of one thread."""
_SERIAL_GROUP = 64


def _launches(func: FuncOp) -> list[kernel.LaunchOp]:
    return [op for op in ops_of(func.body.block) if isinstance(op, kernel.LaunchOp)]


def _keep_order(launch: kernel.LaunchOp, target: Target) -> None:
    """Every other strategy shares a point out, or moves its accesses past each other."""
    if not (launch.group.data or launch.unordered.data) and analysis.depends_on_order(
        launch.block()
    ):
        launch.set(
            group=1 if target.cpu else min(_SERIAL_GROUP, target.max_group), strategy="serial"
        )


def _choose_index_width(launch: kernel.LaunchOp, sizes: Sizes) -> None:
    """Marks the launch `wide` unless its buffers, extents and sizes all suit 32-bit indices."""
    named = [op.over.data for op in launch.walk() if isinstance(op, kernel.LetOp)]
    bounds = [bound for over in (*analysis.bounds_in(launch), *named) for bound in over]
    variables = {name for name, _ in bounds}
    amounts: list[Index] = [analysis.length(launch.over.data)]
    amounts += [extent for _, extent in bounds]
    for op in launch.walk():
        if isinstance(op, kernel.LoadOp | kernel.StoreOp):
            amounts.append(extents.product(type_of(op.buffer).shape))
        if isinstance(op, Op):
            amounts += map(extents.symbol, sorted(extents.names(*indices_of(op))))
    fixed = (amount for amount in dict.fromkeys(amounts) if not extents.names(amount) & variables)
    if not all(map(sizes.fits_int32, fixed)):
        launch.set(wide=True)


def _schedule(func: FuncOp, room: Room) -> None:
    """Gives the function a new body, and leaves the old one as it is."""
    Reshaper(func, room).run()
    while (splitter := Splitter(func)).plans:
        splitter.run()
    for launch in _launches(func):
        _choose_index_width(launch, splitter.sizes)
    function.set_sizes(func, splitter.sizes)
    (CpuScheduler if splitter.target.cpu else GpuScheduler)(func, room).run()
    sizes = function.sizes_of(func)
    for launch in _launches(func):
        if not sizes.fits_int32(analysis.length(launch.over.data)):
            launch.set(wide=True)
    function.set_sizes(func, sizes)


def _schedule_program(func: FuncOp, launch: kernel.LaunchOp, target: Target) -> None:
    sizes = function.sizes_of(func)
    _choose_index_width(launch, sizes)
    if not sizes.fits_int32(analysis.length(launch.over.data) * launch.team.data):
        launch.set(wide=True)
    function.set_sizes(func, sizes)
    if not (target.cpu and launch.team.data == 1):
        return TeamScheduler(func, Room()).run()
    written, most = func.body, analysis.op_count(launch) + _MOST_ADDED_OPS
    StepReshaper(func, Room()).run()
    if sum(map(analysis.op_count, _launches(func))) > most:
        func.detach_region(0)
        func.add_region(written)
        StepReshaper(func, Room(copies=1)).run()
    return ThreadScheduler(func, Room()).run()


@dataclass(frozen=True)
class Schedule(LaunchPass):
    """Gives each launch a work-group size and a strategy, and marks the loops to vectorize.

    Variables are merged and tiny ones unrolled, and a long reduction becomes two kernels. Then a
    launch is a `map`, runs down `columns`, shares out `rows`, or tiles a `transpose` or `stencil`.
    One whose loads may see its own stores stays `serial`: a work-item runs a point as written.
    One with a `team` keeps its order too, and only its inner loops are shared out, as `steps`.
    If the code would be too long once it is vectorized, it gets fewer copies, and then fewer lanes.

    Before: `kernel.launch [i < n]` around a reducing `kernel.loop [j < m]`
    After:  on a GPU, a team of work-items for each `i`, a `lanes` loop, and a `kernel.combine`
    """

    name = "schedule"

    def has_work(self, func: FuncOp) -> bool:
        return needs.SCHEDULED.offender(func) is not None

    def run_alone(self, func: FuncOp) -> None:
        (launch,), target = _launches(func), function.target_of(func)
        if launch.team.data:
            _schedule_program(func, launch, target)
            return
        _keep_order(launch, target)
        fused, room = func.body, Room()
        while True:
            _schedule(func, room)
            sizes = function.sizes_of(func)
            size = max((code_size(op.block(), target.cpu) for op in _launches(func)), default=0)
            less = less_room(room, size, launch, sizes, target.cpu)
            function.set_sizes(func, sizes)
            if less is None:
                return
            func.detach_region(0)
            func.add_region(fused)
            room = less
