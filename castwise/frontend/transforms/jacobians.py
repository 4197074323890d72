"""Jacobians and Hessians: one run of the function, and a batch of unit vectors through it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from castwise.dialects import array
from castwise.errors import DTypeError
from castwise.frontend.gradients import Arguments, Linearized
from castwise.frontend.tracing import derivatives, primitives, regions
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.extents import Index, axis_symbols
from castwise.ir.index_maps import flatten

_Linear = Callable[[Sequence[Any]], Sequence[Tracer]]


def _starts(arrays: Sequence[Tracer]) -> list[Index]:
    """Where each array starts if they are flattened and joined, and then their total size."""
    return list(itertools.accumulate((extents.product(x.dims) for x in arrays), initial=0))


def _unit_vector(arrays: Sequence[Tracer], position: Index) -> list[Tracer]:
    def part(x: Tracer, start: Index) -> Tracer:
        places = primitives.index(start + flatten(axis_symbols(x.ndim), x.dims), x.dims)
        return primitives.elementwise("equal", places, primitives.index(position))

    return list(map(part, arrays, _starts(arrays)))


def _blocks(linear: _Linear, arrays: Sequence[Tracer]) -> list[list[Tracer]]:
    """The matrix of `linear`: for each of the `arrays` that it takes, and each that it gives."""
    *starts, count = _starts(arrays)
    if count == 1:
        stacks = [each[None] for each in linear([1] * len(arrays))]
    else:
        stacks = regions.for_each(count, lambda item: linear(_unit_vector(arrays, item)))

    def block(stack: Tracer, x: Tracer, start: Index) -> Tracer:
        (first, *rest), shape = axis_symbols(stack.ndim), stack.dims[1:]
        rows = primitives.view(stack, (start + first, *rest), (extents.product(x.dims), *shape))
        return primitives.reshape(rows, (*x.dims, *shape))

    return [[block(stack, x, start) for stack in stacks] for x, start in zip(arrays, starts)]


def _by_columns(run: Linearized) -> list[list[Tracer]]:
    variables = list(run.variables.values())

    def turned(block: Tracer, x: Tracer) -> Tracer:
        return block.transpose((*range(x.ndim, block.ndim), *range(x.ndim)))  # type: ignore[no-any-return]

    columns = _blocks(run.push, variables)
    return [list(map(turned, row, variables)) for row in zip(*columns)]


def _by_rows(run: Linearized) -> list[list[Tracer]]:
    outputs, variables = list(run.outputs.values()), list(run.variables.values())

    def row(unit: Sequence[Any]) -> list[Tracer]:
        # As a mask, since a cotangent of 0 would make NaN of another element's infinite slope.
        chosen = [primitives.elementwise("where", mask, y, 0) for mask, y in zip(unit, outputs)]
        return derivatives.vjp(chosen, [1] * len(chosen), variables)

    return _blocks(row, outputs)


def _suits_forward_mode(run: Linearized, first_node: int) -> bool:
    """Forward mode takes a pass for each variable's element, and reverse for each result's."""
    trace, variables = current(), list(run.variables.values())
    if any(dtypes.is_complex(x.dtype) for x in variables):
        return False
    outputs = list(run.outputs.values())
    if min(y.itemsize for y in outputs) < max(x.itemsize for x in variables):
        return False  # a tangent is rounded as its result is
    if any(node.op is array.CustomVjpOp for node in trace.graph.nodes[first_node:]):
        return False
    taken, given = _starts(variables)[-1], _starts(outputs)[-1]
    return trace.symbols.moves(given) or (
        not trace.symbols.moves(taken) and trace.symbols.holds(given, ">=", taken)
    )


def jacobian(
    function: Callable[..., Any], argnums: Any, has_aux: bool, /, *args: Any, **kwargs: Any
) -> Any:
    arguments, first_node = Arguments(argnums, args, kwargs), len(current().graph.nodes)
    run = Linearized(functools.partial(arguments.call, function), arguments.chosen, has_aux)
    outputs = list(run.outputs.values())
    if not outputs:
        raise DTypeError("the function returns no float; bools and integers have no Jacobian")
    if any(dtypes.is_complex(y.dtype) for y in outputs):
        raise DTypeError(
            "jacobian needs real results, and hessian real arguments too; "
            "take .real and .imag apart, or use cw.jvp or cw.vjp"
        )
    rows = _by_columns(run) if _suits_forward_mode(run, first_node) else _by_rows(run)

    def finished(block: Tracer, x: Tracer) -> Tracer:
        result = primitives.cast(block, x.dtype).copy()
        result.scalar = not result.ndim
        return result

    blocks = (list(map(finished, row, run.variables.values())) for row in rows)
    found = run.like_result([arguments.picked(run.like_primals(row)) for row in blocks])
    return (found, *run.aux) if has_aux else found


def hessian(
    function: Callable[..., Any], argnums: Any, has_aux: bool, /, *args: Any, **kwargs: Any
) -> Any:
    inner = functools.partial(jacobian, function, argnums, has_aux)
    return jacobian(inner, argnums, has_aux, *args, **kwargs)
