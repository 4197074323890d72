"""Gives the traced function its arguments: stand-ins, in shadows of the caller's containers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from castwise.dialects.function import Port
from castwise.frontend.arguments import ArrayKind, DescribedCall, OfType, Static
from castwise.frontend.numpy import labelled
from castwise.frontend.python import classes, trees
from castwise.frontend.state.arrays import Root, array_input
from castwise.frontend.state.lists import ListTracer
from castwise.frontend.state.outside import Outside
from castwise.frontend.tracing.scalars import HostScalar, scalar_type
from castwise.frontend.tracing.tape import Slot


def _number(outside: Outside, slot: Slot, name: str) -> HostScalar:
    trace = outside.trace
    tensor = scalar_type(trace.values[slot], trace.mode)
    trace.input(slot, tensor, Port(name, scalar=not tensor.weak), slot)
    return HostScalar(trace, slot)


def _array(outside: Outside, slot: Slot, kind: ArrayKind, name: str) -> Any:
    trace = outside.trace
    if kind.listed:
        tracer = outside.add_argument(slot, ListTracer.of(trace, slot, kind, name))
    else:
        tracer = labelled.argument(array_input(trace, slot, kind, name), slot, kind.labels)
    outside.arrays.arguments.append(Root(trace.values[slot], tracer, slot, name))
    return tracer


def stand_ins(
    outside: Outside, call: DescribedCall, names: list[str], same: Mapping[int, int]
) -> tuple[Any, Any]:
    """The positional and the named ones. `same` maps a leaf to an identical earlier one."""
    given = list(call.leaves)
    for k, (kind, name) in enumerate(zip(call.kinds, names)):
        if isinstance(kind, type | tuple):
            outside.trace.tape.mark_argument(Slot(k))
        if k in same:
            given[k] = labelled.argument(given[same[k]], Slot(k), ArrayKind(*kind).labels)
        elif isinstance(kind, type):
            given[k] = _number(outside, Slot(k), name)
        elif isinstance(kind, tuple):
            given[k] = _array(outside, Slot(k), ArrayKind(*kind), name)
    # Without array arguments, the function computes on the arrays in its other arguments.
    inputs = not outside.arrays.arguments
    for k, (leaf, kind, name) in enumerate(zip(call.leaves, call.kinds, names)):
        if isinstance(kind, Static | OfType) and not classes.is_plain(leaf):
            given[k] = outside.add_object(Slot(k), name, inputs=inputs)
    slots = iter(range(len(given), len(call.given)))

    def adopt(made: Any) -> Any:
        slot = next(slots, None)  # the dict of the named arguments comes last, and has none
        return made if slot is None else outside.add_argument(Slot(slot), made)

    args, kwargs = trees.unflatten(call.structure, given, adopt)
    return args, kwargs
