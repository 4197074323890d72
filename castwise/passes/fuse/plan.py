"""The form of a fusion plan: kernels, their loops, and what is computed at which position."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import flatten, invert
from castwise.ir.op import Op
from castwise.ir.sizes import Condition, undecided
from castwise.ir.types import Tensor, type_of

PICKED = "picked'"
"""Stands for a gather's run-time index in a position."""


@dataclass(eq=False)
class PlannedBuffer:
    type: Tensor
    order: tuple[int, ...] = ()
    """The leading axes from slowest to fastest, when that is not C order."""

    def address(self, position: Shape, shape: Shape) -> Index:
        """Where the element is, for a value of `shape` that fills this buffer."""
        axes = (*self.order, *range(len(self.order), len(shape)))
        return flatten([position[a] for a in axes], [shape[a] for a in axes])


@dataclass(eq=False)
class Level:
    """A launch or a loop. Without folds, a loop holds the part of a row that is only stored."""

    kernel: PlannedKernel
    parent: Level | None
    bounds: Bounds
    folds: list[Computation] = field(default_factory=list)
    loops: dict[tuple[int, Shape], Level] = field(default_factory=dict)
    """Its loops with folds, by their depth and extents."""
    trailing: bool = True
    """It runs along the last axes of what it reads."""

    def outwards(self) -> Iterator[Level]:
        level: Level | None = self
        while level is not None:
            yield level
            level = level.parent

    @property
    def ranges(self) -> dict[str, Index]:
        """Every variable that is defined here, with its extent."""
        return {name: n for level in [*self.outwards()][::-1] for name, n in level.bounds}

    @property
    def length(self) -> Index:
        return extents.product(extent for _, extent in self.bounds)

    def outermost_for(self, position: Shape) -> Level:
        used = extents.names(*position)
        return next(
            level
            for level in self.outwards()
            if level.parent is None or any(name in used for name, _ in level.bounds)
        )


class Site(NamedTuple):
    """Where in a kernel an element of a value is wanted, and which."""

    level: Level
    position: Shape
    guarded: bool = False
    """The position may be outside the value. The element is then not used."""

    def covers(self, shape: Shape) -> bool:
        """Whether every element of `shape` is visited here exactly once."""
        visited = [(str(i), n) for i, n in zip(self.position, shape) if n != 1]
        ranges = self.level.ranges
        return not self.guarded and len(visited) == len(ranges) and dict(visited) == ranges


@dataclass(eq=False)
class Demand:
    value: SSAValue
    site: Site
    whole: bool = False
    """The element is picked at run time, so the value must be in memory."""
    buffer: PlannedBuffer | None = None
    """Where it is read from, if no step computes it."""


@dataclass(eq=False)
class Computation:
    """One op, computed at one site."""

    op: Op
    site: Site
    serves: list[Demand]
    operands: list[Demand] = field(default_factory=list)
    choices: list[tuple[Condition, ...]] = field(default_factory=list)
    """For an op that only moves elements: when each operand but the last is the one taken."""
    loop: Level | None = None


class Patch(NamedTuple):
    """An update that is made in `buffer`, which holds its base until the kernel of `site` runs."""

    op: array.UpdateOp
    site: Site
    buffer: PlannedBuffer

    @property
    def position(self) -> Shape:
        return tuple(extents.at_position(index, self.site.position) for index in self.op.at.data)

    def spares(self, demand: Demand) -> bool:
        """Whether the buffer still holds the element of the base when it is wanted."""
        level, position, _ = demand.site
        if level.kernel is not self.site.level.kernel:
            return level.kernel.number > self.site.level.kernel.number
        if demand.whole:
            return False
        if level is self.site.level and position == self.position:
            return True
        hit = invert(self.op.at.data, type_of(self.op.part).shape, position)
        return hit is not None and undecided(hit.conditions, level.ranges) is None


class Store(NamedTuple):
    demand: Demand
    buffer: PlannedBuffer
    at: Index
    op: Op | None
    """The op whose line it gets."""


@dataclass(eq=False)
class PlannedKernel:
    """Kernels are planned from the results backwards: one with a higher `number` runs earlier."""

    number: int
    why: str
    launch: Level = field(init=False)
    rest: Level | None = None
    """Once the launch is over rows only: the loop along a row."""
    actions: list[Computation | Store] = field(default_factory=list)
    """The last one first."""
    spaces: dict[Shape, Site] = field(default_factory=dict)
    """Where a value with these extents, those of 1 left out, could be computed and stored."""
    ports: set[object] = field(default_factory=set)
    """The buffers that it takes, the values that may yet become buffers, and the sizes."""
    variables: dict[tuple[tuple[str, ...], Shape], Bounds] = field(default_factory=dict)
    """Sibling loops of equal extents share their variables, so that positions compare equal."""
    scans: bool = False
    wide: bool = False
