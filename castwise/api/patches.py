"""A call that writes small parts of a large array gives only those, and the host puts them in."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.api.windows import WindowedListing, window_of
from castwise.dialects import array
from castwise.dialects.function import Port
from castwise.frontend.program import TracedProgram
from castwise.frontend.tracing.emit import Listing
from castwise.frontend.tracing.node import Node
from castwise.ir import extents
from castwise.ir.boxes import Box
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index
from castwise.ir.types import Tensor
from castwise.runtime.device_array import DeviceArray
from castwise.runtime.rectangles import Rectangle

_LARGE = 2**14
"""A pass over fewer elements costs less than one more result does."""
_VERY_LARGE = 2**18
"""A pass over fewer is not worth a search of the IR."""
_MOST_PATCHES = 32


class Patch(NamedTuple):
    position: int
    """The result that holds the part."""
    axes: tuple[tuple[Index, int, int], ...]
    """A start, a count and a step for each axis of the array. A start may come from data."""
    names: Mapping[str, int] = {}
    """The result that holds the value of each name in the starts."""

    def key(self, names: Mapping[str, int]) -> tuple[slice, ...]:
        starts = (extents.evaluate(start, names) for start, _, _ in self.axes)
        return tuple(
            slice(start, start + count * step, step)
            for start, (_, count, step) in zip(starts, self.axes)
        )


def in_parts(
    program: TracedProgram, values: Sequence[Any]
) -> tuple[TracedProgram, dict[int, list[Patch]]]:
    """The program to run, and the patches that stand for a write, by that write's position."""
    listing, found = program.listing, dict[int, list[Patch]]()
    if not program.writes:
        return program, found
    nodes, results = list(listing.nodes), list(listing.results)
    numbered = {node.number: node for node in (*nodes, *(node for node, _ in listing.arguments))}
    named: dict[str, int] = {}
    windows: dict[int, Box] = {}
    for write in program.writes:
        content, port = results[write.position]
        assert port.writes is not None
        updates, target = list[Node](), values[write.leaf]
        while content.op is array.UpdateOp and len(updates) < _MOST_PATCHES:
            updates.insert(0, content)
            content = numbered[content.operands[0]]
        if type(target) is not np.ndarray and not isinstance(target, DeviceArray):
            continue
        shape = listing.symbols.concrete(content.type.shape)
        if content is not listing.arguments[port.writes][0]:
            if content.op is None and (window := _window(listing, write.position, shape)):
                windows[write.position], found[write.position] = window
            continue
        parts = [numbered[update.operands[1]] for update in updates]
        boxes = [box for pair in zip(updates, parts) if (box := _axes(listing, *pair))]
        if not boxes or len(boxes) < len(updates) or not _pays(boxes, shape):
            continue
        positions = [write.position, *range(len(results), len(results) + len(parts) - 1)]
        results[write.position] = parts[0], Port()
        results += [(part, Port()) for part in parts[1:]]
        for name in sorted(extents.names(*(axis[0] for box in boxes for axis in box)) - set(named)):
            nodes.append(node := _value_of(name, updates[-1], max(numbered) + 1))
            numbered[node.number], named[name] = node, len(results)
            results.append((node, Port()))
        found[write.position] = [Patch(k, box, dict(named)) for k, box in zip(positions, boxes)]
    if found:
        listing = dataclasses.replace(listing, nodes=nodes, results=results)
        listing = WindowedListing(**vars(listing), windows=windows) if windows else listing
        program = dataclasses.replace(program, listing=listing)
    return program, found


def _window(
    listing: Listing, position: int, shape: tuple[int, ...]
) -> tuple[Box, list[Patch]] | None:
    """For a write that comes out of a loop or a branch."""
    if math.prod(shape) < _VERY_LARGE or not (box := window_of(listing.module(), position)):
        return None
    sizes = listing.symbols.sizes()
    axes = tuple((extents.evaluate(at, sizes), extents.evaluate(n, sizes), 1) for at, n in box)
    is_worth = all(count > 0 for _, count, _ in axes) and _pays([axes], shape)
    return (box, [Patch(position, axes)]) if is_worth else None


def _axes(listing: Listing, update: Node, part: Node) -> tuple[tuple[Index, int, int], ...]:
    """As in a `Patch`, or () unless slices select the part, with its elements in their order."""
    sizes = listing.symbols.sizes()
    counts = extents.by_axis([extents.substitute(n, sizes) for n in listing.type_of(part).shape])
    at = [extents.substitute(index, sizes) for index in listing.fields_of(update)["at"]]
    long = [name for name, count in counts.items() if count != 1]
    along = [[name for name in long if name in extents.names(index)] for index in at]
    if [names for names in along if names] != [[name] for name in long]:
        return ()
    axes = []
    for index, names in zip(at, along):
        count, step = (counts[names[0]], extents.coefficient(index, names[0])) if names else (1, 1)
        if not (isinstance(count, int) and isinstance(step, int) and step > 0):
            return ()
        axes.append((extents.substitute(index, dict.fromkeys(counts, 0)), count, step))
    return tuple(axes)


def _pays(boxes: Sequence[tuple[tuple[Index, int, int], ...]], shape: tuple[int, ...]) -> bool:
    keys = ([slice(0, count * step, step) for _, count, step in box] for box in boxes)
    rectangles = (Rectangle.of(shape, [tuple(key)]) for key in keys)
    cost = sum(each.cost for each in rectangles if each)
    return math.prod(shape) >= max(_LARGE, 2 * cost)


def _value_of(name: str, like: Node, number: int) -> Node:
    changes: dict[str, Any] = {"operands": (), "fields": (("value", extents.symbol(name)),)}
    return dataclasses.replace(
        like, number=number, op=array.IndexOp, type=Tensor(I64), is_twin=False, **changes
    )
