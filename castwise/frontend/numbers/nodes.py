"""What Python's arithmetic is written with: ops on strong scalars, which promote nothing."""

from __future__ import annotations

from typing import Any

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES
from castwise.dialects.promotion import Mode
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import strong_node
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.numbers import DeviceNumber, carry_wide
from castwise.frontend.tracing.operands import convert, node_of
from castwise.frontend.tracing.scalars import sample_of
from castwise.ir.dtypes import DType
from castwise.ir.types import Tensor


def kind_of(number: Any) -> type:
    """Its type in plain Python."""
    return number.kind if type(number) is DeviceNumber else type(sample_of(number))


def node_as(number: Any, dtype: DType) -> Node:
    """`number` is Python's, or a scalar tracer."""
    source = number.node if type(number) is DeviceNumber else node_of(number)
    node = convert(source, dtype)
    if node is not source or type(number) is DeviceNumber:
        carry_wide(current(), [node])
    return node


def op(name: str, *operands: Node | float) -> Node:
    """A plain number takes the dtype of the last node."""
    trace = current()
    dtype = [each for each in operands if isinstance(each, Node)][-1].type.dtype
    nodes = [
        each
        if isinstance(each, Node)
        else trace.add(array.ConstantOp, (), Tensor(dtype), value=array.literal(each, dtype))
        for each in operands
    ]
    kind = OP_CLASSES[name]
    result = trace.add(
        kind, nodes, Tensor(kind.ROW.resolve([n.type for n in nodes], Mode()).output)
    )
    carry_wide(trace, [result, *(n for n in nodes if n.op is array.ConstantOp)])
    return result


def fail_where(test: Any, error: type[Exception], message: str, *, retry: bool = False) -> None:
    """`test` is a bool, the host's or the device's, or a node."""
    trace = current()
    if isinstance(test, Node):
        trace.fail(test, (), error, message, retry)
    elif type(test) is not DeviceNumber:
        if test:
            trace.fail(None, (), error, message, retry)
    elif test.conditions is None:
        trace.fail(strong_node(test), (), error, message, retry)
    elif False not in map(trace.symbols.decide, test.conditions):
        trace.fail(None, test.conditions, error, message, retry)
        if len(test.conditions) == 1:
            trace.symbols.assume([test.conditions[0].negated()])
