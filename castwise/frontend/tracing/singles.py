"""Broadcasts an array whose length comes from data, in the calls in which that length is 1.

An axis that may be stretched must be read through a gather. So a trace first hopes that none is.
"""

from __future__ import annotations

from collections.abc import Sequence

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import counted, fail_if
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.numbers import COUNT, index_node
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.dtypes import BOOL, I64
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import replaced
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor


def is_count(extent: Index) -> bool:
    """Whether it follows a number of elements that the data has chosen."""
    return any((COUNT, name) in current().symbols.memo for name in extents.names(extent))


def _may_stretch(have: Index, want: Index) -> bool:
    """If that is still thought not to happen, it says no, and leaves a check."""
    trace, symbols = current(), current().symbols
    if have == want or not is_count(have) or symbols.proves(have, "==", want):
        return False
    tests = [Condition(have, "==", 1), Condition(want, "!=", 1)]
    if False in map(symbols.decide, tests):
        return False
    hopes = trace.may_hope() and not symbols.proves(have, "!=", want)
    if hopes:
        trace.hope(None, tests, "no array whose length comes from data is broadcast")
    return not hopes


def stretched_to(node: Node, shape: Shape) -> Node:
    """`node`, with the extent of `shape` along each axis where its own may be 1."""
    trace = current()
    for axis, want in zip(reversed(range(len(node.type.shape))), reversed(shape)):
        dims = trace.dims(node)
        if _may_stretch(dims[axis], want):
            differs = [Condition(dims[axis], "!=", each) for each in (1, want)]
            fail_if(differs, ValueError, "the shapes of these arrays cannot be broadcast together")
            wanted, along = replaced(dims, axis, want), extents.symbol(f"d{axis}")
            places = trace.add(array.IndexOp, (), Tensor(I64, wanted), value=along)
            tensor = Tensor(node.type.dtype, wanted)
            node = trace.add(array.GatherOp, [node, places], tensor, axis=axis)  # which clamps
    return node


def _joint(first: Index, second: Index) -> Index:
    trace, symbols = current(), current().symbols
    if 1 in (first, second):
        return first * second
    if not any([_may_stretch(first, second), _may_stretch(second, first)]):
        return first
    if not all(map(is_count, (first, second))):
        return second if is_count(first) else first
    ours, theirs, one = (index_node(trace, each) for each in (first, second, 1))
    is_single = trace.add(OP_CLASSES["equal"], [ours, one], Tensor(BOOL))
    length = trace.add(OP_CLASSES["where"], [is_single, theirs, ours], Tensor(I64))
    most = [symbols.greatest(each) or 0 for each in (first, second)]
    return counted(Tracer(length), symbols.larger(*most))


def stretched_together(nodes: Sequence[Node]) -> Sequence[Node]:
    """The operands of an elementwise op."""
    shapes = list(map(current().dims, nodes))
    if not any(is_count(extent) for shape in shapes for extent in shape):
        return nodes
    joint: list[Index] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis in range(-len(shape), 0):
            joint[axis] = _joint(joint[axis], shape[axis])
    return [stretched_to(node, tuple(joint)) for node in nodes]
