"""Forward mode within a trace: it leaves an `array.jvp` for the `push-forward` pass."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from castwise.errors import DTypeError
from castwise.frontend.gradients import (
    Linearized,
    checked_seed,
    is_differentiable,
    leaves_like,
    with_fields,
)
from castwise.frontend.python import trees
from castwise.frontend.tracing import primitives
from castwise.ir import dtypes


def jvp(
    function: Callable[..., Any], has_aux: bool, primals: Any, tangents: Any
) -> tuple[Any, ...]:
    leaves, structure = trees.flatten(with_fields(primals))
    seeds = []
    for leaf, tangent in zip(leaves, leaves_like(structure, tangents, "tangent")):
        if is_differentiable(leaf):  # traced first, so that a loop can carry it from its start
            primal = primitives.asarray(leaf)
            seed = checked_seed(primal, tangent, "tangent")
            if dtypes.is_complex(primitives.type_of(seed).dtype) and dtypes.is_float(primal.dtype):
                raise DTypeError(f"a tangent is complex, but its argument is {primal.dtype.name}")
            seeds.append(primitives.full(primal.dims, seed, primal.dtype))
    run = Linearized(function, primals, has_aux)
    return run.result, run.like_result(run.push(seeds)), *run.aux
