"""The pullback of a `vjp` that has already run, when it is called within a later trace."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from castwise.frontend.gradients import checked_seed
from castwise.frontend.program import Pullback, Result
from castwise.frontend.tracing import operands, primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.grafting import Graft
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer


def _seed(outline: Any, cotangent: Any) -> Node:
    output = primitives.full(outline.shape, 0, outline.dtype)
    seed = primitives.full(outline.shape, checked_seed(output, cotangent), outline.dtype)
    return operands.convert(seed.node, outline.dtype)


def pulled_back(pullback: Pullback, forward: Sequence[Any], cotangents: Sequence[Any]) -> Any:
    """The backward program becomes a part of this trace, and reads the saved values `forward`."""
    trace, program = current(), pullback.program
    seeds = {slot: _seed(forward[slot], cotangents[k]) for k, slot in pullback.seeds.items()}
    graft, needed, inputs = Graft(program.listing), set(program.listing.nodes), {}
    saved = zip(program.listing.arguments, program.sources, program.arguments(forward))
    for (node, port), source, value in saved:
        if type(source) is Slot and source in seeds:
            inputs[node] = seeds[source]
        elif node in needed:
            slot, tensor = trace.tape.hold(trace.values, value), graft.type_of(node)
            port = dataclasses.replace(port, name=f"saved{len(trace.inputs)}")
            inputs[node] = trace.input(("saved", slot, tensor), tensor, port, slot, known=False)
            inputs[node].is_twin = node.is_twin
    results = list(map(Tracer, graft.results(inputs)))
    steps = (operand for step in program.effects.making for operand in step.operands)
    for output in (*program.outputs, *steps):
        if type(output) is Result:
            results[output.position].scalar = output.scalar
    return program.nest(results, forward)
