"""Chooses the chunks of each value of a function, from those of its arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.ir import SSAValue

from castwise.api.dask.blocks import Chunks, Grid, block_box
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.types import type_of
from castwise.partition import pieces

_WHOLE: Chunks = ()
"""The chunks of an axis that cannot be split, since any part needs all of it computed."""


def _agreed(wishes: Sequence[Chunks | None]) -> Chunks | None:
    stated = [chunks for chunks in wishes if chunks is not None]
    return _WHOLE if _WHOLE in stated else max(stated, key=len, default=None)


def _fitted(chunks: Chunks, extent: int) -> Chunks:
    """As many chunks, for an axis that a slice or a reshape has given another extent."""
    if sum(chunks) == extent or not chunks:
        return chunks
    count = len(chunks)
    return tuple((extent + k) // count for k in reversed(range(count)))


class Layouts:
    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._wishes: dict[SSAValue, tuple[Chunks | None, ...]] = {}
        """None for an axis along which any chunks will do."""
        self._by_extent: dict[Index, Chunks] = {}

    def given(self, value: SSAValue, grid: Grid | None) -> None:
        """`value` is a Dask array with these chunks, or else is on the host."""
        shape = type_of(value).shape
        self._wishes[value] = (None,) * len(shape) if grid is None else grid
        self._by_extent = dict(zip(shape, grid or ())) | self._by_extent

    def follow(self, op: Op) -> None:
        """A result's axis is chunked like the operands' axes that move with it."""
        box = block_box(len(op.type.shape))
        computed, needed = pieces.needs(op, box)
        shape = [extents.evaluate(extent, self._sizes) for extent in op.type.shape]
        wishes: list[list[Chunks]] = [[] if a == b else [_WHOLE] for a, b in zip(computed, box)]
        for operand, ranges in zip(op.operands, needed):
            for chunks, (first, _) in zip(self._wishes[operand], ranges):
                moving = [
                    k for k, (at, _) in enumerate(box) if extents.names(at) <= extents.names(first)
                ]
                if chunks is not None and moving:
                    axis = max(moving, key=shape.__getitem__)  # not the inside of a sliding window
                    wishes[axis].append(_fitted(chunks, shape[axis]))
        self._wishes.update(dict.fromkeys(op.results, tuple(map(_agreed, wishes))))

    def is_split(self, value: SSAValue, axes: Sequence[int]) -> bool:
        return any(len(self._wishes[value][axis] or ()) > 1 for axis in axes)

    def grid(self, *values: SSAValue) -> Grid:
        """An axis that none of the values decides follows the argument whose extent it has."""
        grid = []
        for extent, *wishes in zip(
            type_of(values[0]).shape, *map(self._wishes.__getitem__, values)
        ):
            chunks = _agreed(wishes)
            if chunks is None:
                chunks = self._by_extent.get(extent, _WHOLE)
            grid.append(tuple(filter(None, chunks)) or (extents.evaluate(extent, self._sizes),))
        return tuple(grid)
