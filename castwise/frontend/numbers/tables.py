"""Lists and tuples of numbers, indexed or searched by a number that the device computes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.frontend.numbers.nodes import kind_of
from castwise.frontend.numbers.operators import is_any_number
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current, recording
from castwise.frontend.tracing.indices import python_int, strong_node
from castwise.frontend.tracing.moving import undecided
from castwise.frontend.tracing.numbers import FULL, DeviceNumber, carry_wide, joined_bounds, within
from castwise.frontend.tracing.tracer import Tracer

_MAX_COMPUTED_ITEMS = 64
_DOUBLES = (float, complex, np.float64, np.complex128)


def item_of(items: Sequence[Any], key: Any) -> Any:
    """`items[key]`, if the items are numbers of one type, or tuples of such."""
    if items and all(type(each) is tuple and len(each) == len(items[0]) for each in items):
        return tuple(item_of(column, key) for column in zip(*items))
    kinds = {kind_of(each) if is_any_number(each) else None for each in items}
    if len(kinds) != 1 or (kind := kinds.pop()) is None:
        raise undecided()
    bounds = joined_bounds(items) if kind is int else FULL
    computed = any(map(is_stand_in, items))
    if not within(bounds, FULL) or (computed and len(items) > _MAX_COMPUTED_ITEMS):
        raise undecided()
    start = len(current().graph.nodes)
    table: Any
    if computed:
        table = np.stack([Tracer(strong_node(each)) for each in items])
    else:
        with recording(None):
            values: Any = np.array(items, kind)
        table = primitives.asarray(values)
    element = table[python_int(key)]
    if issubclass(kind, np.generic) and kind not in _DOUBLES:
        return element
    node = element.node
    carry_wide(current(), current().graph.nodes[start:])
    return DeviceNumber.of_node(node, kind, bounds)


def contains(items: Sequence[Any], value: Any) -> Any:
    """`value in items`, for numbers."""
    found = functools.reduce(operator.or_, [value == each for each in items], False)
    return DeviceNumber.of_node(found.node) if isinstance(found, Tracer) else found
