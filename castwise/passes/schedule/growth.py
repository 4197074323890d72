"""Bounds a kernel's code, which unrolling and vectorizing multiply. A driver's time follows it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.op import Op, ops_of
from castwise.ir.sizes import Sizes
from castwise.rewriting import analysis

_FEW_POINTS = 2**10
"""A launch with no more work than this takes microseconds, however it is scheduled."""
_GUARDED_VECTOR = 12
"""The statements of a load that may cross the end of its buffer."""


@dataclass
class Room:
    """The most copies of a body and lanes of a vector. It notes the most that were taken."""

    copies: int = analysis.MAX_STRIDE
    lanes: int = kernel.VECTOR_WIDTHS[-1]
    taken_copies: int = 1
    taken_lanes: int = 1

    def take_copies(self, count: int) -> int:
        count = min(count, self.copies)
        self.taken_copies = max(self.taken_copies, count)
        return count

    def take_lanes(self, count: int) -> int:
        count = min(count, self.lanes)
        self.taken_lanes = max(self.taken_lanes, count)
        return count


def code_size(block: Block, cpu: bool, lane: str = "", width: int = 1) -> int:
    """About how many operations a driver's compiler will see, once `lanes` loops are vectors."""
    total = 0
    for op in ops_of(block):
        if isinstance(op, kernel.LoopOp) and op.lanes.data:
            ((name, count),) = op.over.data
            assert isinstance(count, int)
            total += sum(code_size(region.block, cpu, name, count) for region in op.regions)
        else:
            total += _cpu_size(op, lane, width) if cpu else width
            total += sum(code_size(region.block, cpu, lane, width) for region in op.regions)
    return total


def _cpu_size(op: Op, lane: str, width: int) -> int:
    """A CPU has vector arithmetic, but moves elements that are not neighbours one by one."""
    if isinstance(op, kernel.TestOp):
        return len(op.conditions.data) * (2 if width > 1 else 1)
    if width == 1 or not isinstance(op, kernel.LoadOp | kernel.StoreOp):
        return 1
    step = extents.coefficient(op.at.data, lane)
    loads = isinstance(op, kernel.LoadOp)
    guarded = isinstance(op, kernel.LoadOp) and op.guarded.data
    if step in (-1, 0, 1) and not (loads and op.operands[1:]):
        return _GUARDED_VECTOR if guarded and step != 0 else 1
    return 2 * width + _GUARDED_VECTOR * guarded


def _needs_unrolling(launch: kernel.LaunchOp) -> bool:
    """Vectors along a short row serve a plain map well, but not a reduction or a shuffle."""
    if analysis.loops_of(launch) or not launch.over.data:
        return True
    row = launch.over.data[-1][0]
    steps = (extents.coefficient(access.at, row) for access in analysis.accesses(launch))
    return None in steps or analysis.transposed_variable(launch) is not None


def less_room(
    room: Room, size: int, launch: kernel.LaunchOp, sizes: Sizes, cpu: bool
) -> Room | None:
    """The room to try next, if `size` is too much code for `launch`, which is as `fuse` left it."""
    plain = analysis.op_count(launch)
    if size <= (100 if cpu else 400) + 2 * plain or room.taken_copies == room.taken_lanes == 1:
        return None
    if sizes.at_most(analysis.work(launch), _FEW_POINTS):
        return Room(1, 1)
    spare = 4000 if not cpu or _needs_unrolling(launch) else 400
    if size <= spare + (6 if cpu else 1) * plain:
        return None
    if room.taken_copies > 1:  # copies go first, since lanes gain more
        return Room(room.taken_copies // 2, room.lanes)
    return Room(1, room.taken_lanes // 2)
