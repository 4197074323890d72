"""Whether a stencil gains from taking several steps a launch.

Times are counted in the bytes that memory moves meanwhile.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from castwise.dialects import kernel
from castwise.dialects.target import Target
from castwise.ir import extents
from castwise.ir.extents import Shape
from castwise.ir.op import ops_of
from castwise.ir.sizes import Sizes
from castwise.ir.types import bytes_of, type_of
from castwise.rewriting.stencils import tiles
from castwise.rewriting.stencils.flow import Flow


class _Machine(NamedTuple):
    fewest_points: int
    """Up to this, one work-group or one thread takes all the steps as quickly."""
    launch: float
    instruction: float
    """For one point, or on a CPU for one vector."""
    exchange: float
    """What a step on a tile adds to each of those, for each value that neighbours read."""
    cache: float
    """Arrays that take no more are read at a fraction of the cost."""


_GPU = _Machine(2**11, 2**24, 0.12, 0.4, 2**25)
_CPU = _Machine(2**17, 2**18, 3, 15, 2**22)
_CACHED = 0.5
_FEWEST_STEPS = 3
_SHORTEST_ROW = 16
"""A thread computes a whole vector for each row, however few of its lanes are points."""
_GAIN = 1.2


def _launches(loop: kernel.StepsOp) -> list[kernel.LaunchOp]:
    return [op for op in ops_of(loop.block()) if isinstance(op, kernel.LaunchOp)]


def _covers(launch: kernel.LaunchOp, shape: Shape, sizes: Sizes) -> bool:
    """Whether it has most of the grid's points, as a tile computes them all at each step."""
    spare = 2 * extents.product(n for _, n in launch.over.data) - extents.product(shape)
    return not sizes.moves(spare) and sizes.exceeds(spare, 0)


def could_pay(loop: kernel.StepsOp, shape: Shape, target: Target, sizes: Sizes) -> bool:
    ((_, count),) = loop.over.data
    if isinstance(count, int) and count < _FEWEST_STEPS:
        return False
    if tiles.runs_in_threads(target) and not target.cpu:
        return False
    if target.cpu and not sizes.exceeds(shape[-1], _SHORTEST_ROW - 1):
        return False
    fewest = (_CPU if target.cpu else _GPU).fewest_points
    wide = any(_covers(launch, shape, sizes) for launch in _launches(loop))
    return wide and sizes.exceeds(extents.product(shape), fewest)


def _traffic(launch: kernel.LaunchOp, rank: int) -> int:
    """For each point of the grid."""
    accesses = (op for op in launch.walk() if isinstance(op, kernel.LoadOp | kernel.StoreOp))
    buffers = [type_of(buffer) for _, buffer in {(type(op), op.buffer) for op in accesses}]
    return sum(tensor.dtype.itemsize for tensor in buffers if len(tensor.shape) >= rank)


def pays(loop: kernel.StepsOp, stencil: kernel.StencilOp, target: Target, sizes: Sizes) -> bool:
    flow, machine = Flow(stencil), _CPU if target.cpu else _GPU
    if not flow.shared or (target.cpu and flow.streamed):
        return False
    about = tiles.magnitudes(flow, sizes)
    points, lanes = math.prod(about), tiles.vector_lanes(flow, target) if target.cpu else 1
    held = bytes_of(flow.fields) + bytes_of(flow.coefficients)
    byte = _CACHED if points * (held + bytes_of(flow.fields)) <= machine.cache else 1
    formula = flow.instructions * machine.instruction / lanes
    launches = _launches(loop)
    moved = byte * sum(
        _traffic(op, len(about)) for op in launches if _covers(op, flow.shape, sizes)
    )
    plain = formula + 2 * sum(map(len, flow.shared.values())) * machine.instruction / lanes
    each = moved + plain if target.cpu else max(moved, plain)
    untiled = len(launches) * machine.launch + points * each
    step = formula + len(flow.shared) * machine.exchange / lanes

    def tiled(tiling: tiles.Tiling) -> float:
        count, sides = tiles.counts_and_sides(flow, tiling, about, target)
        steps = min(tiling.steps, flow.count) if isinstance(flow.count, int) else tiling.steps
        own = count * math.prod(sides) * (held * byte + steps * step)
        return (machine.launch + points * bytes_of(flow.fields) * byte + own) / steps

    return any(_GAIN * tiled(tiling) < untiled for tiling in tiles.tilings(flow, target, sizes))
