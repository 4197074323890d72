"""The overlapping tiles on which a `kernel.stencil` can take several steps.

Each step spoils the points at a tile's edges, whose neighbours are missing. What is left after the
last is its *core*, and the cores of all the tiles cover the grid.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.dialects.target import Target
from castwise.ir import extents
from castwise.ir.dtypes import BOOL
from castwise.ir.sizes import Sizes
from castwise.ir.types import bytes_of, type_of
from castwise.rewriting.stencils.flow import Flow
from castwise.rewriting.stencils.planes import Planes

Point = tuple[int, ...]

_STEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)
_LEAST_CORE = 0.1
"""Of a tile's points."""
_GROUPS: tuple[tuple[Point, Point], ...] = (
    ((256,), (8,)),
    ((256,), (4,)),
    ((128,), (2,)),
    ((64,), (1,)),
    ((8, 32), (8, 4)),
    ((16, 32), (4, 4)),
    ((16, 16), (4, 4)),
    ((16, 32), (4, 2)),
    ((8, 32), (4, 2)),
    ((16, 16), (2, 2)),
    ((8, 8), (2, 2)),
    ((8, 8, 8), (2, 2, 4)),
    ((4, 8, 8), (4, 2, 4)),
    ((8, 8, 8), (2, 2, 2)),
)
"""The work-items of a group along the last axes, and the points that each of them holds."""
_CHANNELS = 4
"""A last axis that is no longer, and has no neighbours along it, goes to one work-item."""
_MOST_REGISTERS, _GROUP_REGISTERS, _SPARE_REGISTERS = 200, 2**16, 24
_MOST_OPS = 1200
"""For all the points of a work-item. The driver's time follows it."""
_CACHE_BYTES = 2**19
_PARTS = (0.95, 0.7, 0.25)
_ROWS = (128, 256, 512)
_ALIGNMENT = 64
_LONGEST = 2**11


class Tiling(NamedTuple):
    steps: int
    items: Point
    """The work-items of a group, along each axis."""
    block: Point
    """The points of each."""
    vector: int
    """Along the last axis, so many points are read and written together."""
    start: Point
    """Of the core, within the tile."""
    core: Point

    @property
    def sides(self) -> Point:
        return tuple(a * b for a, b in zip(self.items, self.block))

    @property
    def group(self) -> int:
        return math.prod(self.items)

    @property
    def useful(self) -> float:
        return math.prod(self.core) / math.prod(self.sides)


def runs_in_threads(target: Target) -> bool:
    """Whether a tile belongs to one work-item, and not to a group."""
    return target.cpu or target.max_group < min(math.prod(items) for items, _ in _GROUPS)


def points_of(block: Sequence[int]) -> Iterator[Point]:
    return itertools.product(*map(range, block))


def owner_of(point: Point, by: Point, block: Point) -> tuple[Point, Point]:
    """How many work-items further on a neighbour is held, and as which of that one's points."""
    places = [divmod(index + offset, side) for index, offset, side in zip(point, by, block)]
    return tuple(item for item, _ in places), tuple(own for _, own in places)


def edges(flow: Flow, block: Point) -> dict[SSAValue, list[Point]]:
    """The points of a block at which other work-items read each shared value."""
    found = {}
    for value, offsets in flow.shared.items():
        places = (owner_of(point, by, block) for by in offsets for point in points_of(block))
        found[value] = sorted({own for item, own in places if any(item)})
    return found


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def exchanged_bytes(flow: Flow, block: Point, group: int) -> int:
    slots = edges(flow, block).items()
    return sum(_aligned(bytes_of([value]) * len(points) * group) for value, points in slots)


def registers(flow: Flow, block: Point) -> int:
    """The points hold their fields and coefficients, and most of what they share."""
    held = {*flow.fields, *flow.coefficients, *flow.shared}
    words = sum(-(-bytes_of([value]) // 4) for value in held if type_of(value).dtype != BOOL)
    return _SPARE_REGISTERS + math.ceil(1.5 * words * math.prod(block))


def vector_lanes(flow: Flow, target: Target) -> int:
    """For a thread."""
    widest = max(bytes_of([value]) for value in flow.level if flow.axes[value])
    return max(1, min(kernel.VECTOR_WIDTHS[-1], target.vector_bytes // widest))


def padding(flow: Flow, sides: Point) -> int:
    """A thread's arrays have so many more elements at each end, for the neighbours of an edge."""
    offsets = (by for each in flow.shared.values() for by in each)
    furthest = (sum(abs(k) * math.prod(sides[a + 1 :]) for a, k in enumerate(by)) for by in offsets)
    return _aligned(max(furthest, default=0))


def _for_steps(flow: Flow, items: Point, block: Point, vector: int) -> Iterator[Tiling]:
    for fewer, steps in itertools.pairwise((0, *_STEPS)):
        if isinstance(flow.count, int) and flow.count <= fewer:
            return
        start = [steps * reach.before for reach in flow.step_reach]
        start[-1] += -start[-1] % vector
        ends = zip(items, block, flow.step_reach, start)
        core = [a * b - steps * reach.after - first for a, b, reach, first in ends]
        core[-1] -= core[-1] % vector
        tiling = Tiling(steps, items, block, vector, tuple(start), tuple(core))
        if min(core) > 0 and tiling.useful >= _LEAST_CORE:
            yield tiling


def _for_groups(flow: Flow, target: Target, sizes: Sizes) -> Iterator[Tiling]:
    rank, row = len(flow.shape), flow.shape[-1]
    channels = not any(flow.step_reach[-1]) and sizes.exactly(row, _CHANNELS)
    narrowest = min(bytes_of([value]) for value in flow.fields)
    for items, block in _GROUPS:
        if channels:
            items, block = (*items, 1), (*block[:-1], max(1, block[-1] // 2), channels)
        group, others = math.prod(items), (1,) * (rank - len(items))
        if len(items) > rank or group > target.max_group:
            continue
        items, block = others + items, others + block
        if any(a * b <= sum(reach) for a, b, reach in zip(items, block, flow.step_reach)):
            continue
        if (
            registers(flow, block) <= min(_MOST_REGISTERS, _GROUP_REGISTERS // group)
            and flow.instructions * math.prod(block) <= _MOST_OPS
            and exchanged_bytes(flow, block, group) <= target.local_bytes
        ):
            most = min(block[-1], target.vector_bytes // narrowest)
            widths = (n for n in reversed(kernel.VECTOR_WIDTHS) if n <= most and block[-1] % n == 0)
            vector = next((n for n in widths if sizes.is_multiple(row, n)), 1)
            yield from _for_steps(flow, items, block, vector)


def _thread_sides(flow: Flow, points: int, about: Point, lanes: int) -> Iterator[Point]:
    """Rows of a few lengths, and the rest shared equally among the axes that have neighbours."""
    spread = [axis for axis, reach in enumerate(flow.step_reach[:-1]) if any(reach)]
    for row in _ROWS if spread else (min(points, _LONGEST),):
        sides = [1] * len(about)
        # An odd number of vectors keeps the rows out of each other's sets in the cache.
        sides[-1] = (min(row, 2 * about[-1]) // lanes | 1) * lanes
        for axis in spread or range(len(about) - 1)[-1:]:
            sides[axis] = max(1, int((points // sides[-1]) ** (1 / (len(spread) or 1))))
        yield tuple(sides)


def _for_threads(flow: Flow, target: Target, sizes: Sizes) -> Iterator[Tiling]:
    arrays = [(flow.axes[v], copies * bytes_of([v])) for v, copies in Planes(flow).arrays]
    each = sum(size for axes, size in arrays if len(axes) == len(flow.shape))
    budget, about = min(target.local_bytes, _CACHE_BYTES), magnitudes(flow, sizes)
    lanes = vector_lanes(flow, target)
    every = (_thread_sides(flow, int(budget * part) // each, about, lanes) for part in _PARTS)
    for sides in dict.fromkeys(itertools.chain(*every)):
        spare = 2 * padding(flow, sides)
        taken = (size * (math.prod(sides[k] for k in axes) + spare) for axes, size in arrays)
        if sum(map(_aligned, taken)) <= target.local_bytes:
            yield from _for_steps(flow, (1,) * len(sides), sides, 1)


def counts_and_sides(flow: Flow, tiling: Tiling, about: Point, target: Target) -> tuple[int, Point]:
    """How many tiles a grid of about that size takes, and how large each is."""
    counts = [-(-n // core) for n, core in zip(about, tiling.core)]
    if not runs_in_threads(target):
        return math.prod(counts), tiling.sides
    halos = (side - core for side, core in zip(tiling.sides, tiling.core))
    sides = [-(-n // count) + halo for n, count, halo in zip(about, counts, halos)]
    sides[-1] += -sides[-1] % vector_lanes(flow, target)
    return math.prod(counts), tuple(sides)


def magnitudes(flow: Flow, sizes: Sizes) -> Point:
    """About how long each axis is."""
    most = {1: 2**22, 2: 2**12}.get(len(flow.shape), 2**9)
    return tuple(sizes.magnitude(extent, 4, most, 2) for extent in flow.shape)


def tilings(flow: Flow, target: Target, sizes: Sizes) -> list[Tiling]:
    if not flow.fields or not sizes.fits_int32(extents.product(flow.shape)):
        return []
    return list((_for_threads if runs_in_threads(target) else _for_groups)(flow, target, sizes))
