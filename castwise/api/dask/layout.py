"""Chooses the chunks of each value of a function, from those of its arguments."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.api.dask.blocks import Chunks, Grid
from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.extents import Index, Shape
from castwise.ir.op import Op, yielded
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.partition import tiles
from castwise.partition.windows import Cut, Windows


class Origin(NamedTuple):
    """An axis of an argument."""

    name: str
    axis: int
    chunks: int


class _Wish(NamedTuple):
    """An axis is to be chunked like one with the chunks `model`."""

    model: Chunks
    origin: Origin | None = None
    density: float = 1
    """Its elements for each of the model's: a half, for every other row."""

    def splits_as_it_is(self, extent: int) -> bool:
        """Whether the model's own chunks fit the axis, and are several."""
        return len(self.model) > 1 and sum(self.model) == extent and self.density == 1

    def chunks(self, extent: int) -> Chunks:
        total, count = sum(self.model), len(self.model)
        if count < 2 or not total or not extent:
            return (extent,)
        if extent == total and self.density == 1:
            return self.model
        share = extent / (total * self.density)
        count = min(extent, math.ceil(count * share - 1e-9) if share < 1 else round(count * share))
        count = max(count, 1)
        return tuple((extent + k) // count for k in reversed(range(count)))


_WHOLE = _Wish(())
"""For an axis that cannot be split, since any part needs all of it computed."""


def _agreed(wishes: Sequence[_Wish | None], extent: int) -> _Wish | None:
    stated = [wish for wish in dict.fromkeys(wishes) if wish is not None]
    if len(stated) < 2 or _WHOLE in stated:
        return _WHOLE if _WHOLE in stated else next(iter(stated), None)

    def rank(wish: _Wish) -> tuple[int, bool]:
        # A slice of a slightly longer array may have one chunk more, which is no finer a cut.
        return len(wish.chunks(extent)) + wish.splits_as_it_is(extent), sum(wish.model) == extent

    return max(stated, key=rank)


def _kept(old: _Wish | None, new: _Wish | None, extent: int) -> _Wish | None:
    """For an axis whose `old` values are replaced by `new` ones."""
    return old if old is not None and old.splits_as_it_is(extent) and new != _WHOLE else new


def _assigned_to(op: Op, number: int) -> SSAValue | None:
    """The array from before a loop or a branch that a result is the new state of."""
    if isinstance(op, array.LoopOp):
        return op.initial[number]
    for region in op.regions:
        value = yielded(region.block)[number]
        while isinstance(value.owner, array.UpdateOp) and op.is_ancestor(value.owner):
            value = value.owner.base
        if not op.is_ancestor(value.owner):
            return value
    return None


class Layouts:
    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._wishes: dict[SSAValue, tuple[_Wish | None, ...]] = {}
        """None for an axis along which any chunks will do."""
        self._by_shape: dict[Shape, Grid] = {}
        self._by_extent: dict[Index, Chunks] = {}
        self._by_chunks: dict[Chunks, _Wish] = {}
        self._replaced: dict[SSAValue, SSAValue] = {}
        """For what a loop or a branch leaves in an array, what was in it before."""
        self.unsplit: dict[SSAValue, list[int]] = {}
        """Axes that are computed as a whole, from host arrays. Their users may still be chunked."""

    def shape_of(self, value: SSAValue) -> list[int]:
        return [extents.evaluate(extent, self._sizes) for extent in type_of(value).shape]

    def argument(self, value: SSAValue, name: str, grid: Grid | None) -> None:
        """`value` is a Dask array with these chunks, or else is on the host."""
        shape = type_of(value).shape
        self._wishes[value] = (None,) * len(shape)
        if grid is not None:
            grid = tuple(tuple(int(n) for n in chunks if n) or (0,) for chunks in grid)
            wishes = [_Wish(own, Origin(name, k, len(own))) for k, own in enumerate(grid)]
            self._wishes[value] = tuple(wishes)
            self._by_shape.setdefault(shape, grid)
            for extent, wish in zip(shape, wishes):
                self._by_extent.setdefault(extent, wish.model)
                self._by_chunks.setdefault(wish.model, wish)

    def replaces(self, value: SSAValue, old: SSAValue) -> None:
        """`value`, which is yet to be laid out, is to keep the chunks of `old`."""
        if type_of(value).shape == type_of(old).shape:
            self._replaced[value] = old

    def _keep_chunks(self, op: Op) -> None:
        for value in filter(self._replaced.__contains__, op.results):
            # A step may leave an array that was made before the one that it replaces.
            if old := self._wishes.get(self._replaced[value]):
                new = self._wishes[value]
                self._wishes[value] = tuple(map(_kept, old, new, self.shape_of(value)))

    def windowed(self, op: Op, windows: Windows) -> None:
        """Lays out the results of a loop or a branch that runs on `windows`."""
        for number, result in enumerate(op.results):
            grid = windows.grid(number)
            leaders = (windows.leader(number, axis) for axis in range(len(grid)))
            origins = (leader and self.origin(*leader) for leader in leaders)
            self._wishes[result] = tuple(map(_Wish, grid, origins))
            if (old := _assigned_to(op, number)) is not None:
                self.replaces(result, old)
        self._keep_chunks(op)

    def origin(self, value: SSAValue, axis: int) -> Origin | None:
        """Where an axis has its chunks from."""
        wish = self._wishes[value][axis] or self._by_chunks.get(self.grid(value)[axis])
        return wish and wish.origin

    def follow(self, op: Op) -> None:
        """A result's axis is chunked like the operands' axes that move with it."""
        if isinstance(op, array.ExtendOp):
            self._wishes[op.result] = self._wishes[op.source]
        elif isinstance(op, array.UpdateOp) and (steps := tiles.steps_of(op, Sizes(self._sizes))):
            self._wishes[op.result] = tuple(self._updated(op, *each) for each in enumerate(steps))
        elif isinstance(op, array.FoldOp) and op.running.data and op.unordered.data:
            wishes = zip(*(self._wishes[each] for each in op.items))
            agreed = tuple(map(_agreed, wishes, self.shape_of(op.results[0])))
            self._wishes.update(dict.fromkeys(op.results, agreed))
        elif isinstance(op, array.ScatterOp) and self.has_split_items(op):
            grid, axis = self.grid(op.values), op.axis.data
            own = [_Wish(chunks, self.origin(op.values, k)) for k, chunks in enumerate(grid)]
            own[axis] = _Wish((self.shape_of(op.base)[axis],))
            self._wishes[op.result] = tuple(own)
        else:
            self._wishes.update(dict.fromkeys(op.results, self._by_tile(op)))
        self._keep_chunks(op)

    def has_split_items(self, op: array.ScatterOp) -> bool:
        axis, items = op.axis.data, (op.values, op.indices)
        count, length = (self.shape_of(each)[axis] for each in (op.values, op.base))
        return count > length and any(self.is_split(each, [axis]) for each in items)

    def _updated(self, op: array.UpdateOp, axis: int, step: tiles.Step) -> _Wish | None:
        """The base's chunks stay. If it has none, the longest part that is chunked decides."""
        base, extent = self._wishes[op.base][axis], self.shape_of(op.base)[axis]
        part = None if step.axis is None else self._wishes[op.part][step.axis]
        if part is None or self.shape_of(op.part)[step.axis or 0] == extent:
            return _kept(base, _agreed([base, part], extent), extent)
        part = part._replace(density=part.density * abs(step.stride))
        split = [wish for wish in (base, part) if wish is not None and len(wish.model) > 1]
        is_short = 2 * self.shape_of(op.part)[step.axis or 0] * abs(step.stride) < extent
        otherwise = base if is_short else base or part
        return max(split, key=lambda w: (sum(w.model) == extent, sum(w.model)), default=otherwise)

    def _by_tile(self, op: Op) -> tuple[_Wish | None, ...]:
        shape = self.shape_of(op.results[0])
        box = tiles.any_box(len(shape))
        tile, wishes = tiles.tile_of(op, box), [list[_Wish]() for _ in shape]
        whole = {str(start): 0 for start, _ in box} | {str(n): k for (_, n), k in zip(box, shape)}
        for operand, ranges in zip(op.operands, tile.operands):
            for wish, span in zip(self._wishes[operand], ranges):
                moving = [k for k, (at, _) in enumerate(box) if str(at) in extents.names(span[0])]
                if wish is None or not moving:
                    continue
                axis = max(moving, key=shape.__getitem__)  # not the inside of a sliding window
                if span != box[axis] and wish != _WHOLE:
                    read = extents.evaluate(span[1], {**self._sizes, **whole})
                    ratio = shape[axis] / read if read > 0 and not moving[1:] else 1
                    wish = wish._replace(density=wish.density * (ratio or 1))
                wishes[axis].append(wish)
        widened = [k for k, (a, b) in enumerate(zip(tile.box, box)) if a != b and shape[k] > 1]
        if widened and not any(wish for each in op.operands for wish in self._wishes[each]):
            self.unsplit.update(dict.fromkeys(op.results, widened))
        else:
            for axis in widened:
                wishes[axis].append(_WHOLE)
        return tuple(map(_agreed, wishes, shape))

    def has_edges(self, op: Op) -> bool:
        """Whether it does one thing in some blocks and another in others."""
        if not isinstance(op, array.UpdateOp | array.ExtendOp):
            return False
        box = tiles.any_box(len(op.type.shape))
        widened = [k for k, own in enumerate(tiles.tile_of(op, box).box) if own != box[k]]
        return any(len(self.grid(op.results[0])[k]) > 1 for k in widened)

    def cut(self, value: SSAValue, axis: int) -> Cut:
        return Cut(self.grid(value)[axis], firm=self._wishes[value][axis] is not None)

    def is_split(self, value: SSAValue, axes: Sequence[int]) -> bool:
        wishes, shape = self._wishes[value], self.shape_of(value)
        return any(len((wishes[k] or _WHOLE).chunks(shape[k])) > 1 for k in axes)

    def own_grid(self, value: SSAValue) -> Grid:
        """That in which it is best computed, if it gets a stage."""
        whole = self.unsplit.get(value, ())
        return tuple((sum(own),) if k in whole else own for k, own in enumerate(self.grid(value)))

    def grid(self, *values: SSAValue) -> Grid:
        """An axis that none of the values decides follows an argument with its shape or extent."""
        shape, grid = type_of(values[0]).shape, []
        alike = self._by_shape.get(shape) or [self._by_extent.get(extent, ()) for extent in shape]
        for axis, (chunks, extent) in enumerate(zip(alike, self.shape_of(values[0]))):
            wish = _agreed([self._wishes[value][axis] for value in values], extent)
            grid.append((wish or _Wish(chunks)).chunks(extent))
        return tuple(grid)
