"""A function with a reverse rule of the user's, within a trace: it leaves an `array.custom_vjp`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from castwise.dialects import array
from castwise.errors import AttributeMissingError, DTypeError, TraceError
from castwise.frontend.flow.trials import cell_of
from castwise.frontend.gradients import (
    call,
    checked_seed,
    is_differentiable,
    leaves_like,
    pair_from,
    with_fields,
    with_new_arrays,
)
from castwise.frontend.python import trees
from castwise.frontend.tracing import derivatives, precision, primitives
from castwise.frontend.tracing.context import Scope, current
from castwise.frontend.tracing.node import Region
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.tracer import Tracer

_RULE = "the backward rule of a custom_vjp"


def _may_move(leaf: Any) -> bool:
    is_traced = isinstance(leaf, Tracer) or type(leaf) is DeviceNumber
    return is_traced and not leaf.known and is_differentiable(leaf)


def _copied(leaf: Any) -> Any:
    return leaf.copy("K") if isinstance(leaf, Tracer) else leaf


@contextlib.contextmanager
def _rule_region() -> Iterator[Region]:
    trace, region = current(), Region(open=False)
    scope, checks = Scope(set(), lambda _: None, transform=_RULE), len(trace.checks)
    trace.regions.append(scope)
    try:
        with trace.graph.within(region), trace.symbols.scope():
            yield region
        for cell in (cell for cell in scope.cells if cell.region.open):
            raise TraceError(f"{_RULE} cannot draw, or write to an older array", cell.written_at)
    except BaseException:
        while len(trace.checks) > checks:
            trace.checks.popitem()
        raise
    finally:
        trace.regions.pop()


def _with_rule(
    forward: Callable[..., Any], backward: Callable[..., Any], fixed: Sequence[int], args: Any
) -> Any:
    trace, place = current(), current().here()
    free = [k for k in range(len(args)) if k not in fixed]
    leaves, structure = trees.flatten(with_fields(tuple(args[k] for k in free)))
    tag = len(trace.graph.nodes)
    inputs = {k: derivatives.watch(leaf, tag) for k, leaf in enumerate(leaves) if _may_move(leaf)}
    given = [_copied(inputs.get(k, leaf)) for k, leaf in enumerate(leaves)]
    merged = dict(enumerate(args)) | dict(zip(free, trees.unflatten(structure, given)))
    result, residuals = pair_from(call(forward, *merged.values()), "fwd", "its residuals")
    for cell in (cell for cell in map(cell_of, given) if cell and cell.first_write is not None):
        raise TraceError(
            "in a derivative, a custom_vjp function cannot write to its argument, since the rule "
            "gives no gradient for that; write to a copy",
            cell.written_at,
        )
    result = with_new_arrays(result)
    returned, nesting = trees.flatten(with_fields(result))
    outputs = {k: primitives.asarray(v) for k, v in enumerate(returned) if is_differentiable(v)}
    types = {k: primitives.type_of(output) for k, output in outputs.items()}
    operands = [each.node for each in (*outputs.values(), *inputs.values())]
    if not outputs:
        return result
    with _rule_region() as region:
        seeds = {
            k: Tracer(trace.graph.argument(tensor, precision.of_data(tensor.dtype), place))
            for k, tensor in types.items()
        }
        cotangent = trees.unflatten(nesting, map(seeds.get, range(len(returned))))
        nondiff = (args[k] for k in sorted(fixed))
        found = call(backward, *nondiff, trees.map_leaves(_copied, residuals), cotangent)
        if not isinstance(found, tuple | list) or len(found) != len(free):
            raise DTypeError(
                f"{_RULE} must return a tuple of {len(free)}: a gradient or None for each argument "
                "that is not in nondiff_argnums"
            )
        parts = leaves_like(structure, found, "gradient")
        for k, x in inputs.items():
            part = primitives.full(x.dims, checked_seed(x, parts[k], "gradient"), x.dtype)
            region.yields.append(part.node.number)
    op = trace.graph.control(array.CustomVjpOp, operands, [region], place, tag=tag)
    for position, (k, tensor) in enumerate(types.items()):
        node = trace.graph.result(op, position, tensor, precision.of_data(tensor.dtype))
        returned[k] = derivatives.standing_for(outputs[k], node)
    return trees.unflatten(nesting, returned)


def custom_call(
    function: Callable[..., Any], fixed: Sequence[int], rules: Sequence[Any], /, *args: Any
) -> Any:
    """`rules` are the forward and the backward one, and `fixed` is `nondiff_argnums`."""
    trace = current()
    if not trace.open_gradients:
        return with_new_arrays(call(function, *args))
    if not rules:
        name = getattr(function, "__name__", "f")
        raise AttributeMissingError(f"{name} has no rule yet; call {name}.defvjp(fwd, bwd) first")
    # One derivative takes the rule, so only the others enter it. That also ends the recursion of a
    # forward rule that calls its own function.
    trace.open_gradients -= 1
    try:
        return _with_rule(rules[0], rules[1], fixed, args)
    finally:
        trace.open_gradients += 1
