"""The knobs of a tiled product, and what an engine that multiplies a tile must offer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from castwise.ir.dtypes import DType
from castwise.ir.extents import Index
from castwise.ir.schedules import Schedule
from castwise.passes.schedule.products.gpu.builder import Array, TileBuilder
from castwise.passes.schedule.products.terms import Position
from castwise.rewriting.loops import State


class Tile(NamedTuple):
    """All but `stages`, `parts` and the sets of operands are powers of two."""

    rows: int
    columns: int
    depth: int
    """The terms that are staged at a time."""
    height: int
    width: int
    """The rows and columns of one work-item, or with matrix units, of one warp."""
    stages: int = 2
    """How many such slices local memory holds: one in use, and the others on their way."""
    parts: int = 1
    """The summed axis is cut into this many, which another launch joins."""
    matrices: int = 1
    """The tiles of the batch that one work-group takes side by side."""
    packed: int = 0
    """The operands that an earlier launch copies into aligned rows: 1 is the left, 2 the right."""
    direct: int = 0
    """Those that go to local memory without passing through registers."""
    mirrored: int = 0
    """The product is symmetric. Tiles below the diagonal are left out, and a join fills them in."""

    @property
    def is_joined(self) -> bool:
        return self.parts > 1 or bool(self.mirrored)

    @staticmethod
    def of(schedule: Schedule) -> Tile:
        return Tile(*(schedule[knob] for knob in Tile._fields))


class Layout(NamedTuple):
    """How one slice of a staged value lies in local memory."""

    size: int
    address: Callable[[Index, Index], Index]
    """From the position along the operand's own axis, and along the summed one."""
    along_sum: bool
    """Which of the two is contiguous, in runs of at least 16 bytes."""


class Team(NamedTuple):
    """Where the work-items of one tile are."""

    out: TileBuilder
    member: Index
    position: Callable[[Index, Index], Position]
    """The batch, row and column variables at a row and a column of the tile."""
    term: Callable[[Index], Position]
    """The summed variables at a place on that axis."""


class Held(NamedTuple):
    """Neighbouring columns of one row of the result, in the registers of one work-item."""

    slot: Index
    column: Index
    totals: State


Slices = Sequence[Sequence[Array]]
"""For each operand, one slice of each staged value."""


class Engine(Protocol):
    """Accumulates a tile in registers. Its rows form `bands`, each with a row for every slot.

    A work-item holds the same slot of every band.
    """

    size: int
    """The work-items of a team."""
    bands: int
    whole_slices: bool
    """It cannot stop within a slice, so both operands must be 0 past the end of the sum."""

    def layout(self, operand: int, dtype: DType) -> Layout: ...

    def row(self, band: Index, slot: Index) -> Index: ...

    def instructions(self, term: float) -> float:
        """The time of one slice in a work-item's instructions, if one term takes this many."""

    def start(self, team: Team) -> State: ...

    def advance(self, state: State, slices: Slices, first: Index, count: Index) -> State:
        """Adds `count` terms. `first` is the place of the slice on the summed axis."""

    def held(self, state: State, band: int) -> Iterator[Held]: ...
