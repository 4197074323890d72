"""Finds the folds that reuse their operands as a matrix product does, whatever they compute."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.extents import Shape
from castwise.ir.interfaces import Alias, Generator, Pointwise
from castwise.ir.sizes import Sizes

_TINY_SUM = 8
"""A sum of so few terms is written out, and costs less to repeat than to store."""
_THIN = 4
"""Of so few rows or columns, no tile can be made."""
_LITTLE_WORK = 2**15
"""So few terms take less time than another launch."""
_LITTLE_IN_THREAD = 2**11
"""A small step of a CPU's loop runs in one thread, where a launch costs nothing."""
_MOST_VALUES = 256


class Sides(NamedTuple):
    """The axes of a product's result along which only its left operand moves, or only its right."""

    rows: frozenset[int]
    columns: frozenset[int]

    def are_apart(self, position: Shape) -> bool:
        """Whether rows and columns are visited independently, which a diagonal's are not."""
        rows, columns = (extents.names(*(position[axis] for axis in side)) for side in self)
        return bool(rows - columns and columns - rows)


def _factors(op: array.FoldOp) -> set[frozenset[int]]:
    """For each array that the terms are computed from: the axes of the terms that it moves with."""
    names = extents.axis_symbols(len(op.item_shape))
    start = tuple(0 if extent == 1 else name for name, extent in zip(names, op.item_shape))
    pending: list[tuple[SSAValue, Shape]] = [(item, start) for item in op.items]
    seen, found = set(pending), set[frozenset[int]]()
    while pending:
        value, position = pending.pop()
        owner, used = value.owner, extents.names(*position)
        whole = used == extents.names(*start) and len(seen) < _MOST_VALUES
        sources: list[tuple[SSAValue, Shape]] = []
        if isinstance(owner, Alias):
            sources = [(owner.source, owner.source_of(position).position)]
        elif isinstance(owner, Pointwise) and whole and owner.parent is op.parent:
            sources = [(operand, position) for operand in owner.operands]
        elif not isinstance(owner, Generator):
            found.add(frozenset(axis for axis, name in enumerate(names) if str(name) in used))
        pending += [source for source in sources if source not in seen]
        seen.update(sources)
    return found


def sides_of(op: array.FoldOp, sizes: Sizes, in_thread: bool) -> Sides | None:
    """None unless `op` is large, and each array under its sum lacks the rows or the columns."""
    shape, summed = op.item_shape, op.axes.data
    kept = [axis for axis in range(len(shape)) if axis not in summed]
    if op.running.data or sum(shape[axis] != 1 for axis in kept) < 2:
        return None
    factors = sorted((each for each in _factors(op) if not each.isdisjoint(summed)), key=sorted)
    for left, right in itertools.combinations(factors, 2):
        rows, columns = (left - right).difference(summed), (right - left).difference(summed)
        if not (rows and columns) or any(each & rows and each & columns for each in factors):
            continue
        limits = (
            (range(len(shape)), _LITTLE_IN_THREAD if in_thread else _LITTLE_WORK),
            (summed, _TINY_SUM),
            (sorted(rows), _THIN),
            (sorted(columns), _THIN),
        )
        if all(sizes.exceeds(extents.product(shape[a] for a in axes), n) for axes, n in limits):
            return Sides(*(frozenset(map(kept.index, side)) for side in (rows, columns)))
    return None
