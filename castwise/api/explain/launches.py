"""The kernels of a lowered function: what they cover, the bytes they move, why they are apart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.func import FuncOp

from castwise.api.explain.control import repetitions
from castwise.api.explain.report import Entry, Note, label_of
from castwise.api.explain.traffic import Traffic, greatest, of_whole_buffers
from castwise.dialects import function, ocl
from castwise.errors import Place
from castwise.ir.interfaces import host_ops
from castwise.ir.op import place_of
from castwise.ir.sizes import Sizes


def _items(launch: ocl.LaunchOp, sizes: Sizes) -> str:
    if (most := greatest(launch.items.data, sizes)) is None:
        return "a changing number of work-items"
    return f"{'up to ' * sizes.moves(launch.items.data)}{most} work-item{'s' * (most != 1)}"


def _run_after(launch: ocl.LaunchOp) -> Iterator[ocl.LaunchOp]:
    """The launches that follow it with no decision of the host's in between."""
    op = launch.next_op
    while isinstance(op, ocl.LaunchOp | ocl.BufferOp):
        if isinstance(op, ocl.LaunchOp):
            yield op
        op = op.next_op


def _lines(places: set[Place | None]) -> str:
    return ", ".join(dict.fromkeys(map(label_of, sorted(filter(None, places)))))


def _apart(launch: ocl.LaunchOp, later: Sequence[ocl.LaunchOp]) -> Iterator[Note]:
    written = {launch.operands[k] for k in launch.callee().writes.data}
    if readers := [other.kernel.data for other in later if written.intersection(other.operands)]:
        why = launch.why.data or "work-groups cannot wait for each other's results within a kernel"
        yield Note("apart", f"not fused with {', '.join(readers)}: {why}")
    elif launch.why.data:
        yield Note("why", launch.why.data)
    if later and later[0].kernel.data not in readers:
        why = "neither needs the other; they loop differently, or would take too many arguments"
        yield Note("apart", f"not fused with {later[0].kernel.data}: {why}")


def kernel_entries(func: FuncOp, traffic: Sequence[Traffic]) -> list[Entry]:
    """`traffic` has an item for each launch, or is empty."""
    sizes = function.sizes_of(func)
    launches = [op for op in host_ops(func.body.block) if isinstance(op, ocl.LaunchOp)]
    entries = []
    for number, launch in enumerate(launches):
        kernel = launch.callee()
        # Constants are left out: several lines share one, and it names only the first.
        places = {place_of(op) for op in kernel.block().walk() if op.operands}
        notes = [
            Note("lines", _lines(places - {place_of(func)} or places)),
            Note("launch", f"{_items(launch, sizes)} in groups of {kernel.group.data}"),
            *repetitions(launch, sizes),
            Note("memory", str(traffic[number] if traffic else of_whole_buffers(launch, sizes))),
            *_apart(launch, list(_run_after(launch))),
        ]
        entries.append(Entry(launch.kernel.data, launch.strategy.data, notes))
    return entries
