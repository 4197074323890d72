"""Rewrites a product as teams of work-items that each accumulate one tile of the result."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from xdsl.dialects.func import FuncOp

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32, I64
from castwise.ir.extents import Index
from castwise.ir.index_maps import flatten
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.schedule.products.gpu.builder import Array, LocalMemory, TileBuilder
from castwise.passes.schedule.products.gpu.plan import Plan
from castwise.passes.schedule.products.gpu.staging import Stager, pack
from castwise.passes.schedule.products.gpu.tile import Team
from castwise.passes.schedule.products.terms import Position, Terms
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import State, traits

PART_STEP = 64
"""A part of the summed axis is a multiple of this, so that its ends do not depend on the tile."""
_BAND = 8
"""Tiles are visited down this many rows first, so that those which run together share a cache."""
_MOST_LEAVING_OPS = 600
_WHY = "a long or symmetric product runs in parts, which the next kernel joins"


class Tiler(TileBuilder):
    """A team stages slices of both operands, some steps ahead of the one that it multiplies.

    The results leave through local memory. Their stores are then coalesced whatever the engine,
    and the epilogue is emitted once.
    """

    def __init__(self, function: FuncOp, plan: Plan, strategy: str) -> None:
        super().__init__(function)
        self.plan, self.strategy, self.problem, self.tile = plan, strategy, plan.problem, plan.tile
        self.terms = Terms(self, plan.problem.product)
        self.lengths = [operand.own.length for operand in plan.problem.operands]

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        plan, problem, tile = self.plan, self.problem, self.tile
        wide = op.wide.data or not self.sizes.fits_int32(problem.summed.length)
        self.index_dtype = I64 if wide else I32
        self.location = problem.product.loop.location
        self.packed = [
            pack(self, problem, operand) if plan.is_packed(number) else []
            for number, operand in enumerate(problem.operands)
        ]
        self.parts_shape = (tile.parts, problem.batch.length, *self.lengths)
        self.parts = [
            self.one(kernel.AllocOp, (), Tensor(tensor.dtype, self.parts_shape))
            for tensor in problem.product.loop.types * tile.is_joined
        ]
        self.counts = [extents.ceil_div(self.lengths[n], plan.length(n)) for n in (0, 1)]
        groups = extents.ceil_div(problem.batch.length, tile.matrices)
        shape = [groups, tile.parts, extents.product(self.counts), tile.matrices, plan.engine.size]
        fields = traits(op) | {"group": plan.group, "strategy": self.strategy, "wide": wide}
        if self.parts:
            fields |= {"why": _WHY, "strategy": f"{self.strategy} parts"}
        self.launch(shape, self._team, **fields)
        if self.parts:
            self.launch(
                self.extents_of(op.over.data), self._join, **traits(op) | {"strategy": "join"}
            )

    def _tile_at(self, number: Index) -> tuple[Index, Index]:
        down, across = self.counts
        if 1 in self.counts:
            return (0, number) if down == 1 else (number, 0)
        first = self.named(number // (_BAND * across) * _BAND, down)
        height = extents.minimum(_BAND, down - first)
        within = self.named(number - first * across, _BAND * across)
        return self.named(first + within % height, down), self.named(within // height, across)

    def _team(self, group: Index, part: Index, number: Index, team: Index, member: Index) -> None:
        plan, problem, tile = self.plan, self.problem, self.tile
        matrices, matrix = problem.batch.length, group * tile.matrices + team
        self.exists = [Condition(matrix, "<", matrices)] if tile.matrices > 1 else []
        self.matrix = extents.minimum(matrix, matrices - 1) if self.exists else matrix
        self.matrix = self.named(self.matrix, matrices)
        self.member, self.part, self.corner = member, part, self._tile_at(number)
        memory = LocalMemory(self, plan.team_bytes, tile.matrices, team)
        arrays, split = memory.arrays(plan.slices), len(problem.left.dtypes)
        results = memory.arrays(plan.results(plan.leaving))

        def multiply() -> None:
            stagers = [
                Stager(self, plan, n, each, self.packed[n])
                for n, each in enumerate((arrays[:split], arrays[split:]))
            ]
            for stager, corner in zip(stagers, self.corner):
                stager.locate(member, self.matrix, corner)
            state = plan.engine.start(Team(self, member, self._clamped, problem.summed.at))
            self._leave(self._accumulate(state, stagers), results)

        upper = Condition(self.corner[0] * tile.rows, "<", (self.corner[1] + 1) * tile.columns)
        self.branch([upper] * tile.mirrored, multiply)

    def _clamped(self, row: Index, column: Index) -> Position:
        position = self.problem.batch.at(self.matrix)
        for n, (operand, index) in enumerate(zip(self.problem.operands, (row, column))):
            index += self.corner[n] * self.plan.length(n)
            position |= operand.own.at(extents.minimum(index, operand.own.length - 1))
        return position

    def _share(self) -> tuple[Index, Index]:
        """The number of this team's first slice, and how many terms it has."""
        length, tile = self.problem.summed.length, self.tile
        if tile.parts == 1:
            return 0, length
        blocks = extents.ceil_div(length, PART_STEP * tile.parts)
        most = blocks * PART_STEP
        count = extents.maximum(0, extents.minimum(most, length - self.part * most))
        return self.part * blocks * (PART_STEP // tile.depth), self.named(count, most + 1)

    def _arrive(self, pending: int) -> None:
        if self.tile.direct:
            self.emit(kernel.AwaitOp, (), (), pending=pending)

    def _accumulate(self, state: State, stagers: Sequence[Stager]) -> State:
        engine, depth, stages = self.plan.engine, self.tile.depth, self.tile.stages
        (first, count), ahead = self._share(), stages - 1

        def fill() -> None:
            for stage in range(ahead):
                if stage:
                    self._arrive(stages)
                for stager in stagers:
                    stager.prefetch(first + stage)
                for stager in stagers:
                    stager.fetch(first + stage, stage)

        def multiply(step: Index, state: State, terms: Index) -> State:
            stage = self.named(step % stages, stages)
            slices = [stager.slice(stage) for stager in stagers]
            return engine.advance(state, slices, (first + step) * depth, terms)

        def advance(step: Index, state: State) -> State:
            coming, stage = first + step + ahead, self.named((step + ahead) % stages, stages)
            for stager in stagers:
                stager.prefetch(coming)  # a compiler would put off a load that follows the barrier
            self._arrive(ahead - 1)
            # The slice has arrived, and the one before it is no longer in use.
            self.barrier(pins=self.tile.direct != 3)
            early = [s for s in stagers if self.plan.is_direct(s.number)]
            for stager in early:
                stager.fetch(coming, stage)
            state = multiply(step, state, depth)
            for stager in stagers:
                if stager not in early:
                    stager.fetch(coming, stage)
            return state

        length = self.problem.summed.length
        self.branch([Condition(length, ">=", 1)] if self.sizes.moves(length) else [], fill)
        steps = extents.ceil_div(count, depth) if engine.whole_slices else count // depth
        state = self.count(steps, state, advance, unroll=1)
        self._arrive(0)
        self.barrier()
        if not engine.whole_slices and count % depth != 0:
            state = multiply(steps, state, count % depth)
            self.barrier()
        return state

    def _leave(self, state: State, arrays: Sequence[Array]) -> None:
        plan, engine = self.plan, self.plan.engine
        together, turns = plan.leaving, engine.bands // plan.leaving

        def put(turn: int) -> None:
            for band in range(together):
                for slot, column, totals in engine.held(state, turn * together + band):
                    for value, array in zip(totals, arrays):
                        self.write(
                            value, array + ((band * plan.slots + slot) * plan.pitch + column)
                        )

        def leave(turn: Index, _: State) -> State:
            for each in range(turns):
                self.branch([Condition(turn, "==", each)], functools.partial(put, each))
            self.barrier()
            self._finish_bands(turn * together, arrays)
            if turns > 1:
                self.barrier()
            return []

        self.count(turns, [], leave, unroll=1)

    def _finish_bands(self, first: Index, arrays: Sequence[Array]) -> None:
        """Neighbouring work-items take neighbouring vectors of a row."""
        plan, problem, size = self.plan, self.problem, self.plan.engine.size
        ops = sum(map(analysis.op_count, problem.product.epilogue))
        lanes = min(problem.store_lanes, 4 if self.parts else 8)
        while lanes > 1 and lanes * ops > _MOST_LEAVING_OPS:
            lanes //= 2
        each, lines = self.tile.columns // lanes, plan.leaving * plan.slots

        def vector(turn: Index, _: State) -> State:
            number = turn * size + self.member
            line, place = self.named(number // each, max(lines, size // each)), number % each
            row = plan.engine.row(first + line // plan.slots, line % plan.slots)
            row = self.named(
                self.corner[0] * self.tile.rows + row, (self.counts[0] + size) * self.tile.rows
            )
            column = self.corner[1] * each + place

            def element(lane: Index) -> None:
                at = line * plan.pitch + place * lanes + lane
                self._finish([self.read(array + at) for array in arrays], row, column, lanes, lane)

            inside = [
                Condition(line, "<", lines),
                Condition(row, "<", self.lengths[0]),
                Condition(column * lanes, "<", self.lengths[1]),
            ]
            self.branch([*inside, *self.exists], lambda: self.in_lanes(lanes, element))
            return []

        turns = -(-lines * each // size)
        self.count(turns, [], vector, unroll=min(turns, 4 if 4 * lanes * ops < 200 else 1))

    def _finish(self, totals: State, row: Index, vector: Index, lanes: int, lane: Index) -> None:
        problem = self.problem
        if self.parts:
            at = flatten((self.part, self.matrix, row, vector * lanes + lane), self.parts_shape)
            for total, buffer in zip(totals, self.parts):
                self.store(total, buffer, at)
            return
        position = problem.batch.at(self.matrix) | problem.left.own.at(row)
        self.terms.finish(totals, position | problem.right.own.at(vector, lanes, lane))

    def _join(self, *point: Index) -> None:
        problem, loop = self.problem, self.problem.product.loop
        position = dict(zip((name for name, _ in problem.product.launch.over.data), point))
        place = [
            flatten([position[name] for name, _ in axis.over], [n for _, n in axis.over])
            for axis in (problem.batch, problem.left.own, problem.right.own)
        ]

        if self.tile.mirrored:
            place[1:] = extents.minimum(*place[1:]), extents.maximum(*place[1:])

        def item(part: Index) -> list[Value]:
            at = flatten((part, *place), self.parts_shape)
            return [self.read(Array(buffer, at)) for buffer in self.parts]

        totals = self.loop(loop, self.terms.identities(), [self.tile.parts], item)
        self.terms.finish(totals, position)
