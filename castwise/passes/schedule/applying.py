"""Chooses the schedule of one launch, and applies it."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp

from castwise.dialects import function, kernel
from castwise.ir.interfaces import host_ops
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Sizes
from castwise.passes.schedule.candidates import Option, options, room_of
from castwise.passes.schedule.growth import Room, code_size, less_room
from castwise.passes.schedule.nest import launches_of
from castwise.passes.schedule.reshape import StepReshaper
from castwise.passes.schedule.strategy import Candidate
from castwise.passes.schedule.teams import TeamScheduler, ThreadScheduler
from castwise.rewriting import analysis
from castwise.rewriting.loops import LoopBuilder
from castwise.rewriting.outlining import Outliner

_MOST_ADDED_OPS = 100
"""By unrolling the short axes in the program of one thread."""
_SERIAL_GROUP = 64
_NAMED_IN_ERRORS = 6


def _as_written(launch: kernel.LaunchOp) -> Schedule:
    """The one schedule of a launch that must keep its order, if it must."""
    if launch.team.data:
        return Schedule("steps")
    ordered = not launch.unordered.data and analysis.depends_on_order(launch.block())
    picks = any(isinstance(op, kernel.LetOp | kernel.WhileOp) for op in launch.walk())
    return Schedule("serial" if ordered or picks else "")


def _keep_order(func: FuncOp, launch: kernel.LaunchOp) -> None:
    sizes, target, team = function.sizes_of(func), function.target_of(func), launch.team.data
    analysis.choose_index_width(launch, sizes)
    if not sizes.fits_int32(analysis.length(launch.over.data) * max(team, 1)):
        launch.set(wide=True)
    function.set_sizes(func, sizes)
    if not team:
        group = 1 if target.cpu else min(_SERIAL_GROUP, target.max_group)
        launch.set(group=group, strategy="serial")
        return LoopBuilder(func).run()  # which merges repeated loads
    if not (target.cpu and team == 1):
        return TeamScheduler(func, Room()).run()
    written, most = func.body, analysis.op_count(launch) + _MOST_ADDED_OPS
    StepReshaper(func, Room()).run()
    if sum(map(analysis.op_count, launches_of(func))) > most:
        func.detach_region(0)
        func.add_region(written)
        StepReshaper(func, Room(copies=1)).run()
    return ThreadScheduler(func, Room()).run()


def _apply(option: Option) -> FuncOp:
    """It uses up the option's nest."""
    nest, schedule = option.nest, option.candidate.schedule
    func, sizes = nest.func, nest.sizes
    analysis.choose_index_width(nest.launch, sizes)
    nest.launch.properties.pop("schedule", None)
    function.set_sizes(func, sizes)
    option.strategy.apply(nest, schedule)
    sizes.assumed.update(function.stated_sizes(func).assumed)
    launches = launches_of(func)
    scheduled = [launch for launch in launches if launch.group.data]
    for launch in scheduled:
        amounts = [analysis.length(launch.over.data), *analysis.buffer_lengths(launch)]
        if not all(map(sizes.fits_int32, amounts)):
            launch.set(wide=True)
    for launch in scheduled[:1]:
        launch.set(schedule=schedule)
    function.set_sizes(func, sizes)
    return func


def _refuse(launch: kernel.LaunchOp, legal: list[Schedule]) -> Exception:
    request = launch.schedule.data
    near = [each for each in legal if each.strategy == request.strategy] or legal
    named = "; ".join(map(str, near[:_NAMED_IN_ERRORS])) + "; ..." * (len(near) > _NAMED_IN_ERRORS)
    return launch.error(f"cannot have the schedule {request}; it can have {named}")


def _choose(fused: FuncOp, sizes: Sizes) -> tuple[list[Option], FuncOp | None]:
    """The options, of which the first was taken, and what that made of the function."""
    (launch,), cpu = launches_of(fused), function.target_of(fused).cpu
    request = launch.schedule.data
    room = room_of(request)
    while every := options(fused, sizes, room):
        found = [each for each in every if not request or each.candidate.schedule.meets(request)]
        if not found:
            raise _refuse(launch, [each.candidate.schedule for each in every])
        found.sort(key=lambda each: each.candidate.schedule != request)
        made = _apply(found[0])
        size = max((code_size(op.block(), cpu) for op in launches_of(made)), default=0)
        less = None if request else less_room(found[0].nest.room, size, launch, sizes, cpu)
        if less is None:
            return found, made
        room = less
    return [], None


def candidates_of(func: FuncOp) -> dict[kernel.LaunchOp, list[Candidate]]:
    """For each launch that has yet to be scheduled, with the one that `schedule` takes first.

    A launch that asks for a schedule has only those that meet it. The function keeps its body, and
    gains the assumptions that the lists rest on.
    """
    outliner, listed = Outliner(func, schedule_alone, schedule_alone), {}
    for launch in unscheduled(func):
        if only := _as_written(launch):
            listed[launch] = [Candidate(only, ())]
            continue
        alone = outliner.alone(launch)
        found, _ = _choose(alone, sizes := function.sizes_of(alone))
        listed[launch] = [option.candidate for option in found]
        outliner.sizes.assumed.update(sizes.assumed)
    function.set_sizes(func, outliner.sizes)
    return listed


def unscheduled(func: FuncOp) -> list[kernel.LaunchOp]:
    ops = host_ops(func.body.block)
    return [op for op in ops if isinstance(op, kernel.LaunchOp) and not op.group.data]


def schedule_alone(func: FuncOp) -> None:
    """Rewrites a function of one launch."""
    (launch,), sizes = launches_of(func), function.sizes_of(func)
    if launch.group.data:
        return
    if only := _as_written(launch):
        if launch.schedule.data and not only.meets(launch.schedule.data):
            raise _refuse(launch, [only])
        _keep_order(func, launch)
        return
    _, made = _choose(func, sizes)
    function.set_sizes(func, sizes)
    if made is None:
        func.body.block.erase_op(launch)
        return
    func.detach_region(0)
    func.add_region(made.detach_region(0))
    if not all(op.group.data for op in launches_of(func)):
        Outliner(func, schedule_alone, schedule_alone).run(lambda op: not op.group.data)
