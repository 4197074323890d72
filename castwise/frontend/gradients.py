"""Reverse mode within a trace: it leaves an `array.vjp` for the `differentiate` pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.python import trees
from castwise.frontend.python.trees import Structure
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes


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
    shape, concrete = primitives.type_of(cotangent).shape, primitives.sizes().concrete
    if not is_number(cotangent) and concrete(shape) != concrete(output.dims):
        raise ArgumentError(
            f"a cotangent has the shape {concrete(shape)}, but its result has "
            f"{concrete(output.dims)}"
        )
    return cotangent


def vjp(function: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The result, and the function from its cotangent to a gradient for each of `primals`."""
    leaves, structure = trees.flatten(primals)
    variables = {k: primitives.watch(x) for k, x in enumerate(leaves) if _is_differentiable(x)}
    # Copies, on both sides: a later write must not change what is differentiated.
    given = [variables.get(k, leaf) for k, leaf in enumerate(leaves)]
    given = [leaf.copy() if isinstance(leaf, Tracer) else leaf for leaf in given]
    result = function(*trees.unflatten(structure, given))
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


def _scalar(value: Any) -> Tracer:
    if not _is_numeric(value):
        found, remedy = f"a {type(value).__name__}", "return one number, or use cw.vjp"
    elif (result := primitives.asarray(value)).ndim:
        found = f"an array of shape {primitives.sizes().concrete(result.dims)}"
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
        leaves = trees.flatten(args[number])[0]
        if len(leaves) == 1 and hasattr(leaves[0], "__dict__") and not _is_numeric(leaves[0]):
            raise DTypeError(
                f"argument {number} is a {type(leaves[0]).__name__}, whose attributes are "
                "constants; pass its arrays in a tuple, a named tuple, a list or a dict"
            )
        if not any(map(_is_differentiable, leaves)):
            raise DTypeError(
                f"argument {number} holds no float, and bool and integer values carry no gradient; "
                "convert it with astype or float(), or name another in argnums"
            )
    chosen = list(dict.fromkeys(number % len(args) for number in numbers))

    def of_chosen(*variables: Any) -> Tracer:
        merged = dict(enumerate(args)) | dict(zip(chosen, variables))
        return _scalar(function(*merged.values(), **kwargs))

    value, pullback = vjp(of_chosen, *(args[k] for k in chosen))
    found = dict(zip(chosen, pullback(1)))
    gradients = tuple(found[number % len(args)] for number in numbers)
    return value, gradients[0] if isinstance(argnums, int) else gradients


def grad(function: Callable[..., Any], argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    return value_and_grad(function, argnums, *args, **kwargs)[1]
