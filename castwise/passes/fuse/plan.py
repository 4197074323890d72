"""The form of a fusion plan: kernels, their loops, and what is computed at which position."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import flatten, long_axes, on_long_axes
from castwise.ir.op import Op
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor, type_of

PICKED = "picked'"
"""Stands for a gather's run-time index in a position."""
INDEXED = "it is indexed by an array"


@dataclass(eq=False)
class PlannedBuffer:
    type: Tensor
    order: tuple[int, ...] = ()
    """The leading axes from slowest to fastest, when that is not C order."""
    padded: bool = False
    """Its content has a shape that moves, and takes a corner of it, so that rows stay in place."""
    reused: bool = False
    """A store may replace an element that the same kernel loads."""
    merged: PlannedBuffer | None = None
    """The buffer whose memory it has taken over."""

    @classmethod
    def holding(cls, sizes: Sizes, tensor: Tensor, *others: Tensor) -> PlannedBuffer:
        """A buffer with room for a value of any of these types, at any step."""
        if extents.names(*tensor.shape).isdisjoint(sizes.moving.keys() - sizes.sizing):
            return cls(tensor)
        axes = zip(*(each.shape for each in (tensor, *others)))
        return cls(tensor._replace(shape=tuple(_room(sizes, axis) for axis in axes)), padded=True)

    @property
    def memory(self) -> PlannedBuffer:
        return self.merged or self

    @property
    def dense(self) -> bool:
        """Its content is in C order and without gaps, and so can be seen in any shape."""
        return not self.order and not self.padded

    def another(self) -> PlannedBuffer:
        return PlannedBuffer(self.type, padded=self.padded)

    def is_like(self, other: PlannedBuffer) -> bool:
        return (self.type, self.order, self.padded) == (other.type, other.order, other.padded)

    def can_stand_for(self, other: PlannedBuffer) -> bool:
        """For two buffers that have room for the same value."""
        return self.is_like(other) or (self.dense and other.dense)

    def address(self, position: Shape, shape: Shape) -> Index:
        """Where the element is, for a value of `shape` in this buffer."""
        shape = self.type.shape if self.padded else shape
        axes = (*self.order, *range(len(self.order), len(shape)))
        return flatten([position[a] for a in axes], [shape[a] for a in axes])

    def access(self, level: Level, position: Shape, shape: Shape, guarded: bool = False) -> Access:
        own, at = self.type.shape, self.address(position, shape)
        if not self.padded and shape != own:
            long = (index for index, extent in zip(position, shape) if extent != 1)
            position = on_long_axes(own, long) if long_axes(shape) == long_axes(own) else ()
        return Access(level, at, position, guarded)


def _room(sizes: Sizes, lengths: Shape) -> Index:
    def larger(left: Index, right: Index) -> Index:
        if sizes.moves(left, right):
            return left if extents.is_nonnegative(left - right) else extents.maximum(left, right)
        return left if sizes.ask(Condition(left, ">=", right), unknown=True) else right

    return functools.reduce(larger, [*map(sizes.room, lengths), 0])


class Access(NamedTuple):
    """The elements of a buffer that a load or a store touches as its loops run."""

    level: Level
    at: Index
    by_axis: Shape
    """The position along the buffer's own axes, or () if it is seen in another shape."""
    guarded: bool = False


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
    stored: str = ""
    """Why the value must be in memory, if it must."""
    buffer: PlannedBuffer | None = None
    """Where it is read from, if no step computes it."""

    @property
    def picked(self) -> bool:
        """The element is chosen at run time."""
        return self.stored == INDEXED

    def access(self, buffer: PlannedBuffer) -> Access:
        level, position, guarded = self.site
        return buffer.access(level, position, type_of(self.value).shape, guarded)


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


class Store(NamedTuple):
    demand: Demand
    buffer: PlannedBuffer
    access: Access
    op: Op | None
    """The op whose line it gets."""


class Scanning(NamedTuple):
    """What the scans of one kernel have in common."""

    position: Index
    """The position along their axis: a variable, or the same counted from its end."""
    depth: int
    """Folds of one depth are independent."""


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
    scans: Scanning | None = None
    """If `rest` runs in order, for the scans along it."""
    product: Op | None = None
    """The matrix product that it computes. It then has no other loop."""
    awaits: int = 0
    """The depth of the last product whose epilogue it computes, or 0."""
    wide: bool = False
