"""Gradients from the equations that a result satisfies, and not from the steps that found it.

A correction solves those equations, linearised at the result. Its value is 0, but it moves with the
operands as the result does. Each further correction is right for one more derivative. Since its
factors are constants, a gradient stores no step of a loop.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from castwise.dialects import array
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.tracer import Tracer


def are_wanted() -> bool:
    return current().open_gradients > 0


def moving_as(value: Tracer, *model: Tracer) -> Tracer:
    """`value`, with the gradient of `model`, or with none."""
    tensor = primitives.type_of(value)
    models = (primitives.full(tensor.shape, each, tensor.dtype).node for each in model)
    return Tracer(current().add(array.AttachOp, [value.node, *models], tensor))


def frozen(x: Tracer) -> Tracer:
    return moving_as(x) if are_wanted() else x


def corrected(found: Sequence[Tracer], improve: Callable[..., Sequence[Tracer]]) -> list[Tracer]:
    """`found` comes from `frozen` operands. `improve` adds a correction to each of its values."""
    results = list(found)
    for _ in range(current().open_gradients):
        results = [moving_as(*pair) for pair in zip(found, improve(*results), strict=True)]
    return results
