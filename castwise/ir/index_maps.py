"""Positions in a shape: flattened, through a reshape or a broadcast, and back through a map."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from castwise.ir import extents
from castwise.ir.extents import Index, Shape
from castwise.ir.sizes import Condition


def replaced(items: Sequence[Index], axis: int, *new: Index) -> Shape:
    return (*items[:axis], *new, *items[axis + 1 :])


def long_axes(shape: Iterable[Index]) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def on_long_axes(shape: Shape, indices: Iterable[Index]) -> Shape:
    """The position with `indices` on the axes whose extent is not 1."""
    remaining = iter(indices)
    return tuple(0 if extent == 1 else next(remaining) for extent in shape)


def flatten(position: Sequence[Index], shape: Sequence[Index]) -> Index:
    """The offset of `position` in a C-ordered array."""
    offset: Index = 0
    for index, extent in zip(position, shape, strict=True):
        offset = offset * extent + index
    return offset


def unflatten(offset: Index, shape: Sequence[Index]) -> Shape:
    position: list[Index] = []
    for extent in shape[:0:-1]:
        position.append(offset % extent)
        offset //= extent
    return (offset, *reversed(position)) if shape else ()


def through_broadcast(position: Shape, source: Shape) -> Shape:
    trailing = position[len(position) - len(source) :]
    return tuple(0 if extent == 1 else index for index, extent in zip(trailing, source))


def through_reshape(
    position: Shape,
    result: Shape,
    source: Shape,
    equal: Callable[[Index, Index], bool] = operator.eq,
) -> Shape:
    """The position in `source`. Runs of axes that match on both sides are handled apart."""
    kept = [(index, extent) for index, extent in zip(position, result) if extent != 1]
    wanted = long_axes(source)
    found: list[Index] = []
    while wanted:
        take, give = next(
            (
                (take, give)
                for take in range(1, len(kept))
                for give in range(1, len(wanted))
                if equal(extents.product(e for _, e in kept[:take]), extents.product(wanted[:give]))
            ),
            (len(kept), len(wanted)),
        )
        offset = flatten([i for i, _ in kept[:take]], [e for _, e in kept[:take]])
        found += unflatten(offset, wanted[:give])
        kept, wanted = kept[take:], wanted[give:]
    return on_long_axes(source, found)


class Preimage(NamedTuple):
    position: Shape
    conditions: tuple[Condition, ...]
    """All of them hold exactly where the map reaches the position asked about."""


def invert(at: Shape, shape: Shape, position: Shape) -> Preimage | None:
    """The point of `shape` that `at` sends to `position`, or None if there may be several."""
    # Unknowns get names of their own, since `position` may itself be written in d0, d1...
    unknowns = {f"d{axis}'": extent for axis, extent in enumerate(shape)}
    points = [0 if extent == 1 else extents.symbol(name) for name, extent in unknowns.items()]
    pending = [(extents.at_position(index, points), goal) for index, goal in zip(at, position)]
    solved: dict[str, Index] = {name: 0 for name, extent in unknowns.items() if extent in (0, 1)}
    conditions = [Condition(0, "<", 0)] if 0 in shape else []
    while pending:
        pending = [(extents.substitute(index, solved), goal) for index, goal in pending]
        pending.sort(key=lambda pair: len(extents.names(pair[0]) & unknowns.keys()))
        index, goal = pending.pop(0)
        involved = extents.names(index) & unknowns.keys()
        if not involved:
            conditions.append(Condition(goal, "==", index))
            continue
        name = min(involved)
        step = extents.coefficient(index, name)
        if len(involved) > 1 or step is None:
            return None
        sign = 1 if extents.is_nonnegative(step) else -1
        if not extents.is_nonnegative((stride := sign * step) - 1):
            return None
        distance = (goal - extents.substitute(index, {name: 0})) * sign
        solved[name] = distance // stride
        conditions += [
            Condition(distance, ">=", 0),
            Condition(distance, "<", unknowns[name] * stride),
            Condition(distance % stride, "==", 0),
        ]
    if solved.keys() != unknowns.keys():
        return None
    return Preimage(tuple(solved[name] for name in unknowns), tuple(conditions))


def is_one_to_one(at: Shape, shape: Shape) -> bool:
    """Whether `at` provably sends no two points of `shape` to one position."""
    anywhere = tuple(extents.symbol(f"p{axis}") for axis in range(len(at)))
    return invert(at, shape, anywhere) is not None
