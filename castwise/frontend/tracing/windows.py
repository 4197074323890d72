"""Writes through sliding windows, whose index map has two axes in one index: `4 * d0 + d1`.

`array.update` needs a map that can be inverted axis by axis. So the array is folded into rows as
long as the windows' stride, and each window but the last writes its start into its own row.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping

from castwise.dialects import array
from castwise.errors import TraceError
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.graph import Node
from castwise.frontend.tracing.symbols import Symbols
from castwise.ir import extents
from castwise.ir.extents import Index, Shape, axis_symbols
from castwise.ir.index_maps import is_one_to_one, replaced, through_broadcast
from castwise.ir.types import Tensor


@functools.lru_cache(maxsize=4096)
def moving_axes(index: Index, rank: int) -> Mapping[int, Index]:
    """How far `index` moves for a step along each axis of a view that it depends on."""
    steps = ((axis, extents.coefficient(index, f"d{axis}")) for axis in range(rank))
    return {axis: step for axis, step in steps if step}


def _long_steps(symbols: Symbols, index: Index, shape: Shape) -> list[tuple[int, int]]:
    """The axes that move `index` and their steps, the longest step first."""
    moving = moving_axes(index, len(shape)).items()
    steps = [(axis, symbols.pin(step)) for axis, step in moving if shape[axis] != 1]
    return sorted(steps, key=lambda pair: -abs(pair[1]))


def overlap(symbols: Symbols, at: Shape, shape: Shape) -> bool:
    """Whether two points of `shape` may be sent to one position."""
    for index in at:
        if len(moving_axes(index, len(shape))) < 2:
            continue
        match _long_steps(symbols, index, shape):
            case [(outer, stride), (inner, step), *rest]:
                common = math.gcd(stride, step)
                # The first two points that meet lie this far apart on each of the axes.
                apart = {outer: abs(step) // common, inner: abs(stride) // common}
                if rest or all(symbols.holds(n, "<", shape[k]) for k, n in apart.items()):
                    return True
    return False


def _view(trace: Trace, node: Node, at: Shape, shape: Shape) -> Node:
    return trace.add(array.ViewOp, [node], Tensor(node.type.dtype, shape), at=at)


def _reshaped(trace: Trace, node: Node, shape: Shape) -> Node:
    return trace.add(array.ReshapeOp, [node], Tensor(node.type.dtype, shape))


def _store_some(
    trace: Trace, whole: Node, part: Node, at: Shape, axis: int, run: tuple[Index, int, Index]
) -> Node:
    """Stores a slice of `part` along `axis`. `run` is its start, its step and its length."""
    start, step, length = run
    shape = trace.symbols.settle(replaced(trace.dims(part), axis, length))
    position = axis_symbols(len(shape))
    chosen = replaced(position, axis, start + step * position[axis])
    moved = tuple(extents.at_position(index, chosen) for index in at)
    return store(trace, whole, _view(trace, part, chosen, shape), moved)


def store(trace: Trace, whole: Node, part: Node, at: Shape) -> Node:
    """`whole`, with `result[at] = part`. Where windows overlap, the later one stays."""
    symbols, shape = trace.symbols, trace.dims(part)
    if 0 in shape:
        return whole
    position = through_broadcast(axis_symbols(len(shape)), shape)
    at = tuple(extents.at_position(index, position) for index in symbols.resolve_all(at))
    if is_one_to_one(at, shape):
        return trace.add(array.UpdateOp, [whole, part], whole.type, at=at)
    moving = [_long_steps(symbols, index, shape) for index in at]
    axes = [axis for steps in moving for axis, _ in steps]
    if max(map(len, moving)) != 2 or len(set(axes)) < len(axes):
        raise TraceError(
            "a write through windows of windows along one axis, or through a diagonal of windows, "
            "cannot be compiled; write to slices of the array itself"
        )
    along = [len(steps) for steps in moving].index(2)
    for axis, step in moving[along]:
        if step < 0:
            return _store_some(trace, whole, part, at, axis, (shape[axis] - 1, -1, shape[axis]))
    (outer, stride), (inner, step) = moving[along]
    if stride % step:  # windows that lie between each other's elements are stored in turns
        turns = step // math.gcd(stride, step)
        for first in range(symbols.pin(symbols.smaller(shape[outer], turns))):
            count = extents.ceil_div(shape[outer] - first, turns)
            whole = _store_some(trace, whole, part, at, outer, (first, turns, count))
        return whole

    dims, here = trace.dims(whole), axis_symbols(len(at))
    (rows,), width = symbols.settle([shape[outer] - 1]), stride // step
    start = extents.at_position(at[along], [0] * len(shape))
    band_at = replaced(here, along, start + step * here[along])
    band = _view(trace, whole, band_at, replaced(dims, along, rows * width))
    grid = _reshaped(trace, band, replaced(dims, along, rows, width))
    starts = _view(trace, part, axis_symbols(len(shape)), replaced(shape, outer, rows))
    in_grid = replaced(at, along, position[outer], position[inner])
    kept = symbols.smaller(shape[inner], width)
    grid = _store_some(trace, grid, starts, in_grid, inner, (0, 1, kept))
    whole = store(trace, whole, _reshaped(trace, grid, band.type.shape), band_at)
    return _store_some(trace, whole, part, at, outer, (shape[outer] - 1, 1, 1))
