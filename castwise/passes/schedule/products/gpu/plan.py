"""What follows from a problem and a tile, before anything is emitted."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from castwise.ir.dtypes import DType
from castwise.passes.schedule.products.gpu.builder import room_for
from castwise.passes.schedule.products.gpu.problem import VECTOR_BYTES, Problem
from castwise.passes.schedule.products.gpu.tile import Engine, Tile
from castwise.rewriting.joins import WORD_BYTES, word_count

_SPARE_COLUMNS = 8
"""They put the rows of results that are written together in different banks."""
_FREE_BYTES = 2**14
"""This much local memory keeps no other group from running."""


@dataclass(frozen=True)
class Plan:
    problem: Problem
    tile: Tile
    make_engine: Callable[[Problem, Tile], Engine]

    @functools.cached_property
    def engine(self) -> Engine:
        return self.make_engine(self.problem, self.tile)

    def with_tile(self, **knobs: int) -> Plan:
        return replace(self, tile=self.tile._replace(**knobs))

    @property
    def group(self) -> int:
        return self.engine.size * self.tile.matrices

    def is_packed(self, operand: int) -> bool:
        return bool(self.tile.packed >> operand & 1)

    def is_direct(self, operand: int) -> bool:
        return bool(self.tile.direct >> operand & 1)

    def length(self, operand: int) -> int:
        return (self.tile.rows, self.tile.columns)[operand]

    def turns(self, operand: int) -> bool:
        """Whether it is transposed on its way to local memory."""
        source = self.problem.operands[operand]
        return self.engine.layout(operand, source.dtypes[0]).along_sum != source.along_sum

    def lanes(self, operand: int) -> int:
        """The elements that a work-item fetches at a time."""
        source = self.problem.operands[operand]
        if self.turns(operand) and self.is_direct(operand):
            return 1
        lanes = packed_lanes(source.dtypes) if self.is_packed(operand) else source.lanes
        return min(lanes, self.tile.depth if source.along_sum else self.length(operand))

    def fetches(self, operand: int) -> int:
        """How often each work-item does so for one slice."""
        vectors = self.length(operand) * self.tile.depth // self.lanes(operand)
        return -(-vectors // self.engine.size)

    @property
    def state_words(self) -> int:
        words = word_count(tensor.dtype for tensor in self.problem.product.loop.types)
        return words * self.tile.rows * self.tile.columns // self.engine.size

    @property
    def fetched_words(self) -> int:
        """What a work-item holds of the next slice while it multiplies."""
        return sum(
            self.fetches(number) * -(-self.lanes(number) * dtype.itemsize // WORD_BYTES)
            for number, operand in enumerate(self.problem.operands)
            for dtype in operand.dtypes
            if not self.is_direct(number)
        )

    @property
    def registers(self) -> int:
        operands = int(10 * self.state_words**0.5)
        return min(255, 12 + self.state_words + operands + self.fetched_words // 2)

    @functools.cached_property
    def slices(self) -> list[tuple[DType, int]]:
        """The local arrays of the left operand's values, and then of the right one's."""
        return [
            (dtype, self.tile.stages * self.engine.layout(number, dtype).size)
            for number, operand in enumerate(self.problem.operands)
            for dtype in operand.dtypes
        ]

    @property
    def slots(self) -> int:
        return self.tile.rows // self.engine.bands

    @property
    def pitch(self) -> int:
        return self.tile.columns + _SPARE_COLUMNS

    def results(self, bands: int) -> list[tuple[DType, int]]:
        """The local arrays through which this many bands of the result leave."""
        types = self.problem.product.loop.types
        return [(tensor.dtype, bands * self.slots * self.pitch) for tensor in types]

    @functools.cached_property
    def leaving(self) -> int:
        """How many bands leave at a time."""
        room = max(room_for(self.slices)[-1], _FREE_BYTES // self.tile.matrices)
        bands = self.engine.bands
        while bands > 1 and room_for(self.results(bands))[-1] > room:
            bands //= 2
        return bands

    @functools.cached_property
    def team_bytes(self) -> int:
        return max(room_for(self.slices)[-1], room_for(self.results(self.leaving))[-1])

    @property
    def local_bytes(self) -> int:
        return self.team_bytes * self.tile.matrices


def packed_lanes(dtypes: list[DType]) -> int:
    """The rows of a packed operand are whole vectors of this many elements."""
    return int(VECTOR_BYTES // max(dtype.itemsize for dtype in dtypes))
