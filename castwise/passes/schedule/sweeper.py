"""What the strategies of both kinds of device are made of: vectors, their width and their edges."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from castwise.dialects import array, kernel
from castwise.dialects.target import Target
from castwise.ir import dtypes, extents
from castwise.ir.extents import Index, power_of_two_within
from castwise.ir.op import Op, indices_of, yielded
from castwise.passes.schedule.growth import Room
from castwise.rewriting import analysis
from castwise.rewriting.loops import Advance, LoopBuilder, State, traits
from castwise.rewriting.sweeps import SerialLoops

SHORT_ROW = 63
"""Up to this length, the scalars at the end of a row would take much of its time."""
_MOST_LANE_OPS = 2400
"""A GPU's compiler makes a copy of the body for each lane."""


class Cut(NamedTuple):
    """A range cut into `head` scalars, then whole vectors, then the scalars that are left."""

    extent: Index
    width: int
    head: Index = 0
    exact: bool = False
    """There is nothing but whole vectors."""
    tail: int = 0
    """At least this many scalars are left."""

    @property
    def vectors(self) -> Index:
        ends = self.head + self.tail
        rest = self.extent if ends == 0 else extents.maximum(0, self.extent - ends)
        return rest // self.width

    @property
    def edges(self) -> Index:
        return 0 if self.exact else self.extent - self.vectors * self.width

    @property
    def most_edges(self) -> Index:
        return self.edges if self.head == 0 else 2 * self.width - 2

    def element(self, vector: Index, lane: Index) -> Index:
        return self.head + vector * self.width + lane

    def edge(self, index: Index) -> Index:
        past_head = 1 if self.head == 0 else _step(index - self.head)
        return index + past_head * self.vectors * self.width


def scheduled(launch: kernel.LaunchOp, strategy: str, group: int) -> dict[str, Any]:
    """The fields of `launch`, once it has this strategy and work-group size."""
    return traits(launch) | {
        "group": group,
        "strategy": f"{strategy} {launch.strategy.data}".strip(),
    }


def _step(index: Index) -> Index:
    """0 for a negative index, and otherwise 1."""
    return extents.minimum(1, extents.maximum(0, index + 1))


class _Setting(Protocol):
    target: Target
    size_names: frozenset[str]
    room: Room


def _main_streams(root: Operation, name: str, sizes: frozenset[str]) -> list[analysis.Access]:
    """The accesses along `name` with the most traffic, as against a bias or a partial sum."""
    found = {a: a.rank(sizes) for a in analysis.accesses(root) if a.stride(name)}
    return [access for access, rank in found.items() if rank == max(found.values())]


def _moving(root: Operation, name: str) -> Iterator[Op]:
    """The ops whose values depend on the variable `name`."""
    values: set[SSAValue] = set()
    for op in root.walk(region_first=True):
        if isinstance(op, Op) and op is not root:
            inner = (value for region in op.regions for value in yielded(region.block))
            if not values.isdisjoint((*op.operands, *inner)) or name in extents.names(
                *indices_of(op)
            ):
                values.update(op.results)
                yield op


def width_of(setting: _Setting, root: Operation, name: str) -> int:
    """How many values of the variable `name` fill a vector."""
    inner = [extent for over in analysis.bounds_in(root) for _, extent in over]
    if name in extents.names(*inner):
        return 1
    target, size = setting.target, analysis.op_count(root)
    streams = [(a.itemsize, a.stride(name)) for a in _main_streams(root, name, setting.size_names)]
    if target.cpu:
        # Positions are often int64, but take too little time to halve everything else for.
        values = (op for op in _moving(root, name) if not isinstance(op, array.IndexOp))
        types = [tensor.dtype for op in values for tensor in op.types]
        floats = list(filter(dtypes.is_float, types))
        widest = max((dtype.itemsize for dtype in floats or types), default=4)
        width = min(16, target.vector_bytes // widest) if streams or size > 32 else 1
    elif streams:
        widest = max(itemsize * (stride if stride <= 2 else 1) for itemsize, stride in streams)
        width = min(16, max(2, target.vector_bytes // widest), _MOST_LANE_OPS // size)
    else:
        width = 1
    return min(power_of_two_within(width), setting.room.lanes)


class Sweeper(LoopBuilder):
    """A `kernel.loop` that is not given another treatment becomes nested `kernel.for`s."""

    def __init__(self, function: FuncOp, room: Room) -> None:
        super().__init__(function)
        self.room = room
        self.serial = SerialLoops(self, self.count, self.innermost)

    def rewrite_loop(self, op: kernel.LoopOp, starts: State) -> State:
        shape = self.extents_of(op.over.data)
        return self.serial.reduce(op, shape, starts, lambda at: self.body_at(op, at))

    def innermost(self, op: kernel.LoopOp, count: Index, state: State, advance: Advance) -> State:
        return self.count(count, state, advance)

    def lanes(self, op: kernel.LoopOp | None, width: int, body: Callable[[Index], State]) -> State:
        """A loop for `vectorize`. It reduces the way `op` does."""
        if width == 1:
            return body(0)
        if op is not None:
            return self.loop(op, self.serial.starts(op), [width], body, lanes=True)
        with self.points([width], "j") as (over, (lane,)):
            block = self.statements(lambda: body(lane))
        return self.emit(kernel.LoopOp, (), (), (block,), over=over, lanes=True)

    def width(self, root: Operation, name: str) -> int:
        return self.room.take_lanes(width_of(self, root, name))

    def keep(self, op: kernel.LaunchOp) -> None:
        """Copies a launch as it is, to be scheduled on its own."""
        buffers = {old: new.ssa for old, new in self.values.items() if kernel.is_buffer(old)}
        self.scope.block.add_op(op.clone(buffers))

    def cut(self, root: Operation, name: str, extent: Index, width: int, large: bool) -> Cut:
        """On a GPU, vectors start where the widest store, or else the widest load, is aligned."""
        variables = frozenset(self.ranges)
        if width == 1 or extent % width == 0:
            exact = True
        else:  # a range of its own is not worth a size class; the rows of a matrix are
            rows = large and bool(variables) and extents.names(extent) <= self.size_names
            exact = rows and self.sizes.is_multiple(extent, width)
        streams = _main_streams(root, name, self.size_names)
        if self.target.cpu or not large or not streams or width == 1:
            return Cut(extent, width, 0, exact)
        anchor = max(streams, key=lambda a: (a.store, a.itemsize))
        start = extents.substitute(anchor.at, self.names | {name: 0}) // anchor.stride(name)
        steady = extents.names(anchor.at) <= self.size_names | self.names.keys() | {name}
        forward = extents.coefficient(anchor.at, name) != -1
        if not steady or not forward or analysis.is_multiple(start, width, variables, self.sizes):
            return Cut(extent, width, 0, exact)
        return Cut(extent, width, (start + width - 1) // width * width - start)
