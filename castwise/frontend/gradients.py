"""Reverse mode within a trace: it leaves an `array.vjp` for the `differentiate` pass."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from castwise.dialects.function import Port
from castwise.errors import ArgumentError, DTypeError, TraceError
from castwise.frontend.arguments import Outline
from castwise.frontend.hooks.follower import active
from castwise.frontend.numpy import labelled
from castwise.frontend.python import classes, trees
from castwise.frontend.python.trees import Structure
from castwise.frontend.tracing import context, primitives
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.types import Tensor


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    hooks = active()
    return hooks.value(hooks.callee(function)(*args, **kwargs))


def _is_numeric(leaf: Any) -> bool:
    return is_number(leaf) or hasattr(type(leaf), "__array__")


def _is_differentiable(leaf: Any) -> bool:
    return _is_numeric(leaf) and dtypes.is_inexact(primitives.type_of(leaf).dtype)


def leaves_like(structure: Structure, tree: Any) -> list[Any]:
    """The cotangents in `tree`, in the order of the results that `structure` holds."""
    if structure is None:
        return [tree]
    kind, keys, children = structure
    if issubclass(kind, dict) and isinstance(tree, dict) and tree.keys() == set(keys):
        items = [tree[key] for key in keys]
    elif not keys and isinstance(tree, tuple | list) and len(tree) == len(children):
        items = list(tree)
    else:
        raise ArgumentError(
            f"the function returned a {kind.__name__} of {len(children)} items, "
            "so its cotangent must be one with the same items"
        )
    return [leaf for child, item in zip(children, items) for leaf in leaves_like(child, item)]


def _checked_seed(output: Tracer, cotangent: Any) -> Any:
    if cotangent is None:
        return 0
    shape, shown = primitives.type_of(cotangent).shape, primitives.sizes().shown
    if not is_number(cotangent) and not primitives.same_shape(shape, output.dims):
        raise ArgumentError(
            f"a cotangent has the shape {shown(shape)}, but its result has {shown(output.dims)}"
        )
    return cotangent


@classes.by_class
def _fields_of(kind: type) -> type:
    """A kind of named tuple that holds the fields of a dataclass, and unflattens to one."""

    def make(values: Iterable[Any]) -> Any:
        record: Any = object.__new__(kind)
        for field, value in zip(dataclasses.fields(kind), values):
            object.__setattr__(record, field.name, value)
        return record

    return type(kind.__name__, (tuple,), {"_make": staticmethod(make)})


def _unpacked(leaf: Any) -> Any:
    if isinstance(leaf, type) or not dataclasses.is_dataclass(leaf):
        return leaf
    hooks = active()
    values = (hooks.value(hooks.attributes(leaf)[f.name]) for f in dataclasses.fields(leaf))
    return _fields_of(type(leaf))(map(_with_fields, values))


def _with_fields(tree: Any) -> Any:
    return trees.map_leaves(_unpacked, tree)


def vjp(function: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The result, and the function from its cotangent to a gradient for each of `primals`."""
    leaves, structure = trees.flatten(_with_fields(primals))
    variables = {k: primitives.watch(x) for k, x in enumerate(leaves) if _is_differentiable(x)}
    # Copies, on both sides: a later write must not change what is differentiated.
    given = [variables.get(k, leaf) for k, leaf in enumerate(leaves)]
    given = [leaf.copy("K") if isinstance(leaf, Tracer) else leaf for leaf in given]
    given = list(map(labelled.labelled_like, leaves, given))
    trace = context.current()
    trace.open_gradients += 1
    try:
        result = _call(function, *trees.unflatten(structure, given))
    finally:
        trace.open_gradients -= 1
    returned, nesting = trees.flatten(result)
    outputs = {
        k: primitives.asarray(leaf).copy()
        for k, leaf in enumerate(returned)
        if _is_differentiable(leaf)
    }

    def pullback(cotangent: Any) -> Any:
        cotangents = leaves_like(nesting, cotangent)
        seeds = [_checked_seed(output, cotangents[k]) for k, output in outputs.items()]
        found = primitives.vjp(list(outputs.values()), seeds, list(variables.values()))
        for gradient, variable in zip(found, variables.values()):
            gradient.scalar = variable.scalar
        return trees.unflatten(structure, map(dict(zip(variables, found)).get, range(len(leaves))))

    return result, pullback


def forward(function: Callable[..., Any], *primals: Any) -> Any:
    """The result. The trace also keeps the gradients, for cotangents that will be given later."""
    trace, (result, pullback) = context.current(), vjp(function, *primals)
    returned, nesting = trees.flatten(result)
    slots, seeds = {}, list[Any]([None] * len(returned))
    for k, leaf in enumerate(returned):
        if _is_differentiable(leaf):
            output = primitives.asarray(leaf)
            if trace.symbols.moves(*output.dims):
                raise TraceError(
                    "outside cw.jit, cw.vjp needs results whose shapes do not depend on the data; "
                    "call it, and its pullback, inside a compiled function"
                )
            outline = Outline(output.dtype, trace.symbols.concrete(output.dims))
            slot = slots[k] = trace.tape.hold(trace.values, outline)
            trace.tape.mark_argument(slot)
            tensor = Tensor(output.dtype, output.dims)
            seeds[k] = Tracer(trace.input(slot, tensor, Port("cotangent"), slot, known=False))
    trace.pullback = pullback(trees.unflatten(nesting, seeds)), slots
    return result


def _scalar(value: Any) -> Tracer:
    if not _is_numeric(value):
        found, remedy = f"a {type(value).__name__}", "return one number, or use cw.vjp"
    elif (result := primitives.asarray(value)).ndim:
        found = f"an array of shape {primitives.sizes().shown(result.dims)}"
        remedy = "sum it, or use cw.vjp"
    elif dtypes.is_complex(result.dtype):
        found, remedy = result.dtype.name, "take its .real or its abs, or use cw.vjp"
    elif not dtypes.is_float(result.dtype):
        found, remedy = result.dtype.name, "bool and integer values carry no gradient"
    else:
        return result
    raise DTypeError(f"grad needs a function that returns a real scalar, not {found}; {remedy}")


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int], /, *args: Any, **kwargs: Any
) -> tuple[Tracer, Any]:
    numbers = [argnums] if isinstance(argnums, int) else argnums
    for number in numbers:
        if not -len(args) <= number < len(args):
            raise ArgumentError(
                f"argnums names argument {number}, but the call has {len(args)} positional ones"
            )
        leaves = trees.flatten(_with_fields(args[number]))[0]
        if len(leaves) == 1 and hasattr(leaves[0], "__dict__") and not _is_numeric(leaves[0]):
            raise DTypeError(
                f"argument {number} is a {type(leaves[0]).__name__}, whose attributes are "
                "constants; pass its arrays in a tuple, a list, a dict or a dataclass"
            )
        if not any(map(_is_differentiable, leaves)):
            raise DTypeError(
                f"argument {number} holds no float, and bool and integer values carry no gradient; "
                "convert it with astype or float(), or name another in argnums"
            )
    chosen = list(dict.fromkeys(number % len(args) for number in numbers))

    def of_chosen(*variables: Any) -> Tracer:
        merged = dict(enumerate(args)) | dict(zip(chosen, variables))
        return _scalar(_call(function, *merged.values(), **kwargs))

    value, pullback = vjp(of_chosen, *(args[k] for k in chosen))
    found = dict(zip(chosen, pullback(1)))
    gradients = tuple(found[number % len(args)] for number in numbers)
    return value, gradients[0] if isinstance(argnums, int) else gradients


def grad(function: Callable[..., Any], argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    return value_and_grad(function, argnums, *args, **kwargs)[1]
