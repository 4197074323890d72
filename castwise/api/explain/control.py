"""The loops and branches of a function: which run on the host, in a kernel, or while tracing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from castwise.api.explain.report import Entry, Note, label_of, source_at
from castwise.api.explain.traffic import enclosing, greatest
from castwise.dialects import array, function, kernel, ocl
from castwise.errors import Place
from castwise.ir.interfaces import host_ops
from castwise.ir.op import place_of
from castwise.ir.sizes import Sizes

_HOST_CONTROL = (kernel.StepsOp, kernel.ChooseOp)
_TOPICS: dict[type[Operation], str] = {
    array.LoopOp: "loop",
    kernel.StepsOp: "loop",
    array.BranchOp: "branch",
    kernel.ChooseOp: "branch",
}


def _line(op: Operation) -> Place | None:
    place = place_of(op)
    return place and place._replace(column=0)


def _site(op: Operation) -> tuple[Place | None, str]:
    return _line(op), _TOPICS[type(op)]


def _steps(loop: kernel.StepsOp, sizes: Sizes) -> tuple[int | None, bool]:
    """The most steps that it takes, if that is known, and whether it always takes them all."""
    for _, count in loop.over.data:
        if isinstance(most := greatest(count, sizes), int):
            return max(most, 0), loop.flag is None and not sizes.moves(count)
    return None, False


def repetitions(launch: ocl.LaunchOp, sizes: Sizes) -> Iterator[Note]:
    """How often a launch is made in a call, unless that is once."""
    around = list(enclosing(launch))
    loops = [op for op in around if isinstance(op, kernel.StepsOp)]
    branches = [op for op in around if isinstance(op, kernel.ChooseOp)]
    times, exact, parts = 1, not branches, []
    for loop in loops:
        most, always = _steps(loop, sizes)
        times, exact = -1 if most is None or times < 0 else times * most, exact and always
    if loops:
        count = f"{'' if exact else 'up to '}{times} time{'s' * (times != 1)}, " * (times >= 0)
        covers = loops[0].covers.data
        when = f"once for every {covers} steps" if covers > 1 else "at each step"
        parts.append(f"{count}{when} of the loop at {label_of(place_of(loops[0]))}")
    if branches:
        parts.append(f"on one side of the branch at {label_of(place_of(branches[0]))}")
    if any(isinstance(op, kernel.RoundsOp) for op in around):
        parts.append("in rounds that each return to the host, until its work is done")
    if parts:
        yield Note("runs", ", ".join(parts))


def _on_host(op: kernel.StepsOp | kernel.ChooseOp, sizes: Sizes) -> Note:
    names = dict.fromkeys(each.kernel.data for each in op.walk() if isinstance(each, ocl.LaunchOp))
    launches = f", around {', '.join(names)}" if names else ""
    if isinstance(op, kernel.ChooseOp):
        basis = "reads its test back" if op.flag else "needs no data to decide"
        return Note("branch", f"on the host{launches}; it {basis}")
    if op.covers.data > 1:
        return Note("loop", f"a stencil: {', '.join(names)} takes {op.covers.data} steps a launch")
    most, always = _steps(op, sizes)
    steps = "" if most is None else f"{'' if always else 'up to '}{most} step{'s' * (most != 1)} "
    waits = "; it reads its test back at each step" if op.flag else ""
    return Note("loop", f"{steps}on the host{launches}{waits}")


def _in_kernels(op: Operation, covered: dict[ocl.LaunchOp, set[Place | None]]) -> Note:
    lines = {_line(each) for each in op.walk() if each.operands}
    if isinstance(op, array.LoopOp) and len(lines) > 1:
        lines.discard(_line(op))  # other kernels may set its first values
    inside = [launch for launch, places in covered.items() if places & lines]
    named = dict.fromkeys(f"{each.kernel.data} ({each.strategy.data})" for each in inside)
    text = f"inside {', '.join(named)}" if named else "nothing is left of it to run"
    return Note(_TOPICS[type(op)], text)


def control_entries(
    traced: FuncOp, lowered: FuncOp | None, unrolled: Iterable[tuple[Place | None, str]]
) -> list[Entry]:
    """`lowered` is `traced` at the `ocl` level, unless it does not compile."""
    notes: dict[Place | None, list[Note]] = defaultdict(list)
    if lowered is not None:
        sizes, ops = function.sizes_of(lowered), list(host_ops(lowered.body.block))
        sources = [op for op in host_ops(traced.body.block) if type(op) in _TOPICS]
        written = set(map(_site, sources))
        # Passes add branches of their own, which are not the user's concern.
        on_host = [op for op in ops if isinstance(op, _HOST_CONTROL) and _site(op) in written]
        for control in on_host:
            notes[_line(control)].append(_on_host(control, sizes))
        left = written - set(map(_site, on_host))
        launches = [op for op in ops if isinstance(op, ocl.LaunchOp)] if sources else []
        covered = {op: set(map(_line, op.callee().block().walk())) for op in launches}
        for op in sources:
            if _site(op) in left:
                notes[_line(op)].append(_in_kernels(op, covered))
    for place, reason in unrolled:
        notes[place and place._replace(column=0)].append(Note("loop", f"unrolled: {reason}"))
    return [
        Entry(label_of(line), source_at(line), list(dict.fromkeys(notes[line])))
        for line in sorted(notes, key=lambda line: line or Place("", 0))
    ]
