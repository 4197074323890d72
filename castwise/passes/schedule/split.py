"""Splits a long reduction into a kernel that reduces its parts and one that joins them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import flatten
from castwise.ir.op import Op, ops_of
from castwise.ir.types import Tensor
from castwise.passes.schedule.tiles import Tiling
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder, State, traits

ROW_PART = 2**14
"""The elements in one part of a contiguous reduction: a work-group's share, or a CPU thread's."""
COLUMN_PART = 128
PREFETCHED_ROWS = 12
FEW_CPU_POINTS = 64
LONGEST_COLUMN = 4096
"""Three levels of blocks keep a sum of this length as accurate as a pairwise one."""
BUSY_POINTS = 2**20
"""About how many columns fill a large GPU."""
MOST_MOVING_POINTS = 2**36
"""The parts get room for the most that an extent can be, which may be far more than it ever is."""
_WHY = "a long reduction runs in parts, which the next kernel joins"


class Splitter(LoopBuilder):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.plans = {
            op: plan
            for op in ops_of(function.body.block)
            if isinstance(op, kernel.LaunchOp) and not op.group.data and (plan := self._plan(op))
        }

    def _plan(self, launch: kernel.LaunchOp) -> tuple[kernel.LoopOp, Index] | None:
        """The loop to split, and the number of points in a part."""
        loops, sizes = analysis.loops_of(launch), self.sizes
        if not loops or not all(loop.results for loop in loops):
            return None
        for loop in loops:
            length = extents.product(extent for _, extent in loop.over.data)
            if not extents.names(length) <= self.size_names:
                continue
            points = length * extents.product(extent for _, extent in launch.over.data)
            if sizes.moves(points) and not sizes.at_most(points, MOST_MOVING_POINTS):
                continue
            if analysis.runs_along_rows(launch, loop) or self._joins_parts(launch):
                whole = not launch.over.data and not launch.strategy.data and not sizes.values
                if whole or sizes.exceeds(length, 4 * ROW_PART):
                    return loop, ROW_PART
            elif len(loops) == 1 and (rows := self._column_part(launch, loop, length)):
                return loop, rows
        return None

    def _column_part(self, launch: kernel.LaunchOp, loop: kernel.LoopOp, length: Index) -> Index:
        """How many rows one part of a reduction down columns takes, or 0 to leave it whole."""
        sizes, points = self.sizes, analysis.length(launch.over.data)
        if not analysis.is_large(launch, sizes):
            return 0
        rank = len(launch.over.data) + len(loop.over.data)
        streams = [
            access.itemsize
            for access in analysis.accesses(loop)
            if access.rank(self.size_names) == rank
        ]
        if self.target.cpu and streams and not launch.strategy.data:
            # A prefetcher follows only so many rows. The parts are a twelfth of what is read.
            state = sum(tensor.dtype.itemsize for tensor in loop.types)
            rows = PREFETCHED_ROWS * max(1, -(-state // sum(streams)))
            return rows if sizes.exceeds(length, 2 * rows) else 0
        if not sizes.exceeds(length, 2 * COLUMN_PART):
            return 0
        if self.target.max_iterations and len(list(analysis.bounds_in(loop))) > 1:
            return COLUMN_PART  # Rusticl's limit counts the iterations of nested loops too
        enough = FEW_CPU_POINTS if self.target.cpu else BUSY_POINTS // 4
        if not sizes.exceeds(length, LONGEST_COLUMN) and not sizes.at_most(points, enough):
            return 0
        share = extents.maximum(COLUMN_PART, sizes.most(length * points) // BUSY_POINTS)
        return extents.minimum(LONGEST_COLUMN, share)

    def _joins_parts(self, launch: kernel.LaunchOp) -> bool:
        return launch.strategy.data == "join" and not self.target.cpu

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        if op not in self.plans:
            return super().rewrite_launch(op)
        loop, points = self.plans[op]
        inner = [extent for _, extent in loop.over.data]
        largest = Tiling.of([self.sizes.most(extent) for extent in inner], points)
        tiling = Tiling(inner, largest.tile)
        outer, counts = self.extents_of(op.over.data), tiling.counts
        names = [name for name, _ in op.over.data]
        shape = (extents.product(counts), *outer)
        room = (extents.product(largest.counts), *map(self.sizes.most, outer))
        self.location = loop.location
        parts = [self.one(kernel.AllocOp, (), Tensor(t.dtype, room)) for t in loop.types]

        def reduce_part(*position: Index) -> None:
            which, row = position[: len(counts)], position[len(counts) :]

            def item(*at: Index) -> State:
                return self.body_at(loop, [a + b for a, b in zip(tiling.origin(which), at)])

            with self.assuming(dict(zip(names, row))):
                for each in ops_of(op.block()):
                    if each is loop:
                        break
                    if not isinstance(each, kernel.StoreOp):
                        self._copy(each)
                self.location = loop.location
                totals = self.loop(loop, self._operands(loop), tiling.extents(which), item)
            for total, buffer in zip(totals, parts):
                self.store(total, buffer, flatten(position, [*counts, *outer]))

        def join_parts(*row: Index) -> None:
            def item(part: Index) -> State:
                at = flatten((part, *row), shape)
                return [self.one(kernel.LoadOp, (p,), Tensor(p.dtype), at=at) for p in parts]

            with self.assuming(dict(zip(names, row))):
                for each in ops_of(op.block()):
                    self.location = each.location
                    if each is loop:
                        totals = self.loop(loop, self._operands(loop), shape[:1], item)
                        self.values.update(zip(loop.results, totals))
                    else:
                        self._copy(each)

        self.launch([*counts, *outer], reduce_part, wide=op.wide.data, why=_WHY, strategy="parts")
        self.location = op.location
        self.launch(outer, join_parts, **traits(op) | {"strategy": "join"})
        return None

    def _operands(self, op: Op) -> State:
        return [self.values[operand] for operand in op.operands]

    def _copy(self, op: Op) -> None:
        self.location = op.location
        results: Sequence[Value] = self.rewrite(op, self._operands(op))
        self.values.update(zip(op.results, results))
