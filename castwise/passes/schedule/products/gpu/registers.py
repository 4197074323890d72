"""The engine for any product on any GPU: each work-item keeps a block of the result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from castwise.ir.dtypes import DType
from castwise.ir.extents import Index, power_of_two_within
from castwise.passes.schedule.products.gpu.builder import Array
from castwise.passes.schedule.products.gpu.problem import VECTOR_BYTES, Problem, moves_with
from castwise.passes.schedule.products.gpu.tile import Held, Layout, Slices, Team, Tile
from castwise.passes.schedule.products.terms import Position, Terms
from castwise.rewriting.builder import Value
from castwise.rewriting.joins import WORD_BYTES
from castwise.rewriting.loops import State

_MOST_UNROLLED = 2200
"""Instructions in one slice. More would overflow the instruction cache, and be slow to build."""


def _run_length(dtypes: Sequence[DType], most: int) -> int:
    return int(min(4, most, VECTOR_BYTES // max(dtype.itemsize for dtype in dtypes)))


class Registers:
    """A work-item's rows and columns come in runs of one vector, spread evenly over the tile.

    Neighbouring work-items then read neighbouring vectors of local memory.
    """

    whole_slices = False

    def __init__(self, problem: Problem, tile: Tile) -> None:
        self.problem, self.tile = problem, tile
        self.counts = tile.rows // tile.height, tile.columns // tile.width
        self.size, self.bands = self.counts[0] * self.counts[1], tile.height
        self.runs = (
            _run_length(problem.left.dtypes, tile.height),
            _run_length(problem.right.dtypes, tile.width),
        )
        self.lanes = tile.width if problem.pair_in_vectors else 1
        self._cells = tile.width // self.lanes
        """The vectors of one row, each of which has a whole state."""

    def layout(self, operand: int, dtype: DType) -> Layout:
        # The spare vector puts the rows in different banks, for an operand that is transposed.
        pitch = (self.tile.rows, self.tile.columns)[operand] + VECTOR_BYTES // dtype.itemsize
        return Layout(self.tile.depth * pitch, lambda own, k: k * pitch + own, along_sum=False)

    def _spread(self, operand: int, which: Index, slot: Index) -> Index:
        run = self.runs[operand]
        return (which // run * self.counts[operand] + slot) * run + which % run

    def row(self, band: Index, slot: Index) -> Index:
        return self._spread(0, band, slot)

    def instructions(self, term: float) -> float:
        tile = self.tile
        left, right = (sum(d.itemsize for d in operand.dtypes) for operand in self.problem.operands)
        words = (tile.height * left + tile.width * right) / WORD_BYTES
        # Local memory gives a word to a quarter of the work-items that could compute meanwhile,
        # and to twice as many where neighbours read the same vector.
        return tile.depth * max(tile.height * tile.width * term + words, 2.5 * words)

    def start(self, team: Team) -> State:
        out, (down, across) = team.out, self.counts
        # Local memory is twice as fast where each square of four work-items reads only two vectors.
        near = min(down, 2)
        low, column, high = out.digits(team.member, near, across, down // near)
        self.team, self.slots = team, (high * near + low, column)
        self.terms = Terms(out, self.problem.product)
        self._places = [self._prepare(i, j) for i in range(self.bands) for j in range(self._cells)]
        shape = (self.lanes,) if self.lanes > 1 else ()
        return [out.broadcast(each, shape) for each in self.terms.identities()] * len(self._places)

    def _prepare(self, row: int, cell: int) -> Position:
        """Works out what the pair needs at one place and never changes, ahead of the loop."""
        product, out = self.problem.product, self.team.out
        if not moves_with([*product.pair, *product.fixed], product.launch.over.data):
            return {}
        column = self._spread(1, cell, self.slots[1])
        position = self.team.position(self.row(row, self.slots[0]), column)
        with out.assuming(position):
            out.rewrite_all(product.fixed)
        return position

    def _block(self, operand: int, array: Array, k: Index) -> list[Value]:
        """This work-item's part of one term of a staged value."""
        address, run = self.layout(operand, array.buffer.dtype).address, self.runs[operand]
        firsts = range(0, (self.tile.height, self.tile.width)[operand], run)
        places = (self._spread(operand, first, self.slots[operand]) for first in firsts)
        return [self.team.out.read(array + address(place, k), run) for place in places]

    def advance(self, state: State, slices: Slices, first: Index, count: Index) -> State:
        out, tile, lanes = self.team.out, self.tile, self.lanes

        def term(k: Index, state: State) -> State:
            left, right = ([self._block(n, array, k) for array in slices[n]] for n in (0, 1))
            rows = [[out.pick(each, [i]) for each in left] for i in range(tile.height)]
            spans = (range(j, j + lanes) for j in range(0, tile.width, lanes))
            columns = [
                [[out.pick(each, span[::way]) for each in right] for way in (1, -1)]
                for span in spans
            ]
            summed, after = self.team.term(first + k), []
            for n, place in enumerate(self._places):
                i, j = divmod(n, self._cells)
                row, column = rows[i], columns[j][self._is_reversed(i)]
                after += self.terms.add(self._totals(state, n), row, column, {**place, **summed})
            return after

        copies = _MOST_UNROLLED // (tile.height * tile.width * self.problem.term_ops)
        unroll = min(tile.depth, power_of_two_within(copies))
        return out.count(count, state, term, unroll=unroll if count == tile.depth else 1)

    def _is_reversed(self, row: int) -> bool:
        """The lanes of every other row run backwards, so each term shares a factor with the last.

        A GPU then has one register less to read.
        """
        return self.lanes > 1 and row % 2 == 1

    def _totals(self, state: State, cell: int) -> State:
        width = len(self.problem.product.loop.results)
        return state[cell * width : (cell + 1) * width]

    def held(self, state: State, band: int) -> Iterator[Held]:
        cells = [self._totals(state, band * self._cells + j) for j in range(self._cells)]
        out, run = self.team.out, self.runs[1]
        lanes = range(self.tile.width)[:: -1 if self._is_reversed(band) else 1]
        for first in range(0, self.tile.width, run):
            totals = [out.pick(each, lanes[first : first + run]) for each in zip(*cells)]
            yield Held(self.slots[0], self._spread(1, first, self.slots[1]), totals)
