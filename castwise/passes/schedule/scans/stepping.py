"""A scan in one step of a kernel's own loop, where there is no room for another launch."""

from __future__ import annotations

from castwise.dialects import kernel
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.passes.schedule.scans.lines import Line
from castwise.passes.schedule.scans.scan import IN_ORDER, Scan
from castwise.passes.schedule.scans.team import Team, local_slots
from castwise.passes.schedule.scans.walk import Walk
from castwise.passes.schedule.sweeper import Sweeper
from castwise.rewriting.joins import WORD_BYTES, word_count

_LIGHT_JOIN = 32
_RUN = 8
_LOCAL_SHARE = 8
"""One scan takes at most this fraction of local memory, since a program can have many."""
_SHARED_FROM = 64
"""With this many elements for each row, a team is faster on the rows in turn than side by side."""


def long_scan(out: Sweeper, op: Op) -> Scan | None:
    scan = Scan.of(op)
    return scan if scan and out.sizes.exceeds(scan.length, IN_ORDER) else None


def needs_the_team(out: Sweeper, rows: kernel.LoopOp, count: Index) -> bool:
    """Whether a loop is over a few long rows, each of which is scanned."""
    scans = filter(None, (long_scan(out, op) for op in rows.block().ops if isinstance(op, Op)))
    return any(out.sizes.exceeds(scan.length - _SHARED_FROM * count, 0) for scan in scans)


def alone(out: Sweeper, scan: Scan, vectors: bool = False) -> None:
    """In one work-item. With `vectors`, it may scan them in registers."""
    light = vectors and scan.join_size <= _LIGHT_JOIN and scan.anchor.stride(scan.name) in (1, 2)
    lanes = Sweeper.width(out, scan.loop, scan.name) if light else 1
    levels = 1 if not scan.rounds else 2 + out.sizes.exceeds(scan.length, 2048 * lanes)
    out.location = scan.location
    Walk(Line(out, scan), levels=levels, lanes=lanes).scan(0, out.renamed(scan.length))


def suits_a_team(out: Sweeper, scan: Scan, size: int) -> bool:
    """A limit on iterations is kept by counting those of the scan as written."""
    squads = size // _squad(out, scan, size)
    needed = local_slots(squads) * WORD_BYTES * word_count(scan.dtypes)
    fits = needed * _LOCAL_SHARE <= out.target.local_bytes
    return fits and not out.target.max_iterations


def _squad(out: Sweeper, scan: Scan, size: int) -> int:
    return out.target.warp if 0 < out.target.warp <= size and scan.join_size <= _LIGHT_JOIN else 1


def together(out: Sweeper, scan: Scan, size: int, member: Index) -> None:
    squad = _squad(out, scan, size)
    line, team = Line(out, scan), Team(size, member, squad)
    walk = Walk(line, team, slots=2) if squad > 1 else Walk(line, team, run=_RUN)
    out.location = scan.location
    walk.scan(0, out.renamed(scan.length))
