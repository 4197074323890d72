"""Reverse mode within a trace: it leaves an `array.vjp` for the `differentiate` pass."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from castwise.dialects.function import Port
from castwise.errors import ArgumentError, DTypeError, TraceError
from castwise.frontend.arguments import Outline
from castwise.frontend.flow.trials import cell_of
from castwise.frontend.hooks.follower import active
from castwise.frontend.numpy import labelled
from castwise.frontend.python import classes, containers, trees
from castwise.frontend.python.trees import Structure
from castwise.frontend.tracing import context, derivatives, primitives
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.types import Tensor


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    hooks = active()
    return hooks.value(hooks.callee(function)(*args, **kwargs))


def is_numeric(leaf: Any) -> bool:
    return is_number(leaf) or hasattr(type(leaf), "__array__")


def is_differentiable(leaf: Any) -> bool:
    return is_numeric(leaf) and dtypes.is_inexact(primitives.type_of(leaf).dtype)


def leaves_like(structure: Structure, tree: Any, role: str = "cotangent") -> list[Any]:
    """The seeds in `tree`, in the order of the values that `structure` holds. None fills a part."""
    if structure is None:
        return [tree]
    (kind, keys, children), tree = structure, with_fields(tree, deep=False)
    if tree is None:
        items = [None] * len(children)
    elif issubclass(kind, dict) and isinstance(tree, dict) and tree.keys() == set(keys):
        items = [tree[key] for key in keys]
    elif not keys and isinstance(tree, tuple | list) and len(tree) == len(children):
        items = list(tree)
    else:
        source = "the function returned" if role == "cotangent" else "the arguments hold"
        raise ArgumentError(
            f"{source} a {kind.__name__} of {len(children)} items, "
            f"so its {role} must be one with the same items"
        )
    pairs = zip(children, items)
    return [leaf for child, item in pairs for leaf in leaves_like(child, item, role)]


def wrong_shape(role: str, given: object, wanted: object) -> ArgumentError:
    owner = "result" if role == "cotangent" else "argument"
    return ArgumentError(f"a {role} has the shape {given}, but its {owner} has {wanted}")


def checked_seed(value: Tracer, seed: Any, role: str = "cotangent") -> Any:
    """A cotangent, a tangent or a gradient for `value`. A number or None fills its shape."""
    if seed is None:
        return 0
    shape, shown = primitives.type_of(seed).shape, primitives.sizes().shown
    if not is_number(seed) and not primitives.same_shape(shape, value.dims):
        raise wrong_shape(role, shown(shape), shown(value.dims))
    return seed


@classes.by_class
def _fields_of(kind: type) -> type:
    """A kind of named tuple that holds the fields of a dataclass, and unflattens to one."""

    def make(values: Iterable[Any]) -> Any:
        record: Any = object.__new__(kind)
        for field, value in zip(dataclasses.fields(kind), values):
            object.__setattr__(record, field.name, value)
        return record

    return type(kind.__name__, (tuple,), {"_make": staticmethod(make)})


def with_fields(tree: Any, *, deep: bool = True) -> Any:
    """`tree`, in which each dataclass counts as a container. Without `deep`, only the outermost."""
    hooks = active()
    tree = hooks.value(tree)  # a plain array that has got traced values is a tracer from then on
    if deep and trees.flatten(tree)[1] is not None:
        return trees.map_leaves(with_fields, tree)
    if isinstance(tree, type) or not dataclasses.is_dataclass(tree):
        return tree
    values = (hooks.value(hooks.attributes(tree)[f.name]) for f in dataclasses.fields(tree))
    return _fields_of(type(tree))(map(with_fields, values) if deep else values)


def pair_from(returned: Any, source: str, second: str) -> tuple[Any, Any]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise DTypeError(f"{source} must return a pair: its result, and {second}")
    return returned[0], returned[1]


def _split(returned: Any, has_aux: bool) -> tuple[Any, tuple[Any, ...]]:
    if not has_aux:
        return returned, ()
    result, aux = pair_from(returned, "with has_aux, the function", "what is not differentiated")
    return result, (aux,)


class Linearized:
    """One run of a function on variables of its own, through which derivatives can be taken.

    `variables` and `outputs` are the floats among the leaves of its arguments and of its result.
    """

    def __init__(self, function: Callable[..., Any], primals: Any, has_aux: bool = False) -> None:
        leaves, self._structure = trees.flatten(with_fields(primals))
        self.variables = {
            k: derivatives.watch(x) for k, x in enumerate(leaves) if is_differentiable(x)
        }
        # Copies, on both sides: a later write must not change what is differentiated.
        given = [self.variables.get(k, leaf) for k, leaf in enumerate(leaves)]
        given = [leaf.copy("K") if isinstance(leaf, Tracer) else leaf for leaf in given]
        given = list(map(labelled.labelled_like, leaves, given))
        trace = context.current()
        trace.open_gradients += 1
        try:
            returned = call(function, *trees.unflatten(self._structure, given))
        finally:
            trace.open_gradients -= 1
        self.result, self.aux = _split(returned, has_aux)
        """`aux` is empty, or holds the one value."""
        results, self._nesting = trees.flatten(with_fields(self.result))
        self.outputs = {
            k: primitives.asarray(y).copy() for k, y in enumerate(results) if is_differentiable(y)
        }

    def like_primals(self, values: Sequence[Any]) -> Any:
        """One value for each variable, nested as the arguments are. Any other leaf gets None."""
        return _nested(self._structure, dict(zip(self.variables, values)))

    def like_result(self, values: Sequence[Any]) -> Any:
        return _nested(self._nesting, dict(zip(self.outputs, values)))

    def pull(self, cotangents: Sequence[Any]) -> list[Tracer]:
        variables = list(self.variables.values())
        return derivatives.vjp(list(self.outputs.values()), cotangents, variables)

    def push(self, tangents: Sequence[Any]) -> list[Tracer]:
        variables = list(self.variables.values())
        return derivatives.jvp(list(self.outputs.values()), variables, tangents)

    def pullback(self, cotangent: Any) -> Any:
        """From a cotangent of the result to a gradient for each argument."""
        given = leaves_like(self._nesting, cotangent)
        seeds = [checked_seed(output, given[k]) for k, output in self.outputs.items()]
        return self.like_primals(self.pull(seeds))


def _nested(structure: Structure, by_position: Mapping[int, Any]) -> Any:
    return trees.unflatten(structure, map(by_position.get, itertools.count()))


def vjp(function: Callable[..., Any], has_aux: bool, *primals: Any) -> tuple[Any, ...]:
    """The result, and the function from its cotangent to a gradient for each of `primals`."""
    run = Linearized(function, primals, has_aux)

    def pullback(cotangent: Any) -> Any:
        return run.pullback(cotangent)

    return run.result, pullback, *run.aux


def forward(function: Callable[..., Any], has_aux: bool, *primals: Any) -> tuple[Any, ...]:
    """The result and any aux. The trace keeps the gradients, for cotangents that come later."""
    trace, run = context.current(), Linearized(function, primals, has_aux)
    slots, seeds = {}, []
    for k, output in run.outputs.items():
        if trace.symbols.moves(*output.dims):
            raise TraceError(
                "outside cw.jit, cw.vjp needs results whose shapes do not depend on the data; "
                "call it, and its pullback, inside a compiled function"
            )
        outline = Outline(output.dtype, trace.symbols.concrete(output.dims))
        slot = slots[k] = trace.tape.hold(trace.values, outline)
        trace.tape.mark_argument(slot)
        tensor = Tensor(output.dtype, output.dims)
        seeds.append(Tracer(trace.input(slot, tensor, Port("cotangent"), slot, known=False)))
    trace.pullback = run.like_primals(run.pull(seeds)), slots
    return run.result, *run.aux


def _new_array(leaf: Any) -> Any:
    if cell_of(leaf) or isinstance(leaf, np.ndarray):
        return leaf.copy("K")
    is_other_array = hasattr(type(leaf), "__array__") and hasattr(type(leaf), "copy")
    return leaf.copy() if is_other_array and not isinstance(leaf, Tracer | np.generic) else leaf


def with_new_arrays(tree: Any) -> Any:
    """`tree`, with a copy of each array, so that a write to either leaves the other as it is."""
    leaves, structure = trees.flatten(with_fields(tree))
    copies = list(map(_new_array, leaves))
    return tree if containers.same_items(copies, leaves) else trees.unflatten(structure, copies)


def stop_gradient(tree: Any) -> Any:
    def stopped(leaf: Any) -> Any:
        if isinstance(leaf, Tracer) and is_differentiable(leaf):
            return labelled.labelled_like(leaf, derivatives.stopped(leaf))
        if type(leaf) is DeviceNumber and is_differentiable(leaf):
            return DeviceNumber.of_node(derivatives.stopped(Tracer(leaf.node)).node, leaf.kind)
        return _new_array(leaf)

    return trees.map_leaves(stopped, with_fields(tree))


def _scalar(value: Any) -> Tracer:
    if not is_numeric(value):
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


class Arguments:
    """A call's arguments, of which `argnums` chooses those to differentiate by."""

    def __init__(self, argnums: int | Sequence[int], args: Sequence[Any], kwargs: Any) -> None:
        self._argnums, self._args, self._kwargs = argnums, args, kwargs
        numbers = [argnums] if isinstance(argnums, int) else argnums
        for number in numbers:
            self._expect_floats(number)
        self._numbers = [number % len(args) for number in numbers]
        self._positions = list(dict.fromkeys(self._numbers))
        self.chosen = tuple(args[k] for k in self._positions)

    def _expect_floats(self, number: int) -> None:
        if not -len(self._args) <= number < len(self._args):
            raise ArgumentError(
                f"argnums names argument {number}, "
                f"but the call has {len(self._args)} positional ones"
            )
        leaves = trees.flatten(with_fields(self._args[number]))[0]
        if len(leaves) == 1 and hasattr(leaves[0], "__dict__") and not is_numeric(leaves[0]):
            raise DTypeError(
                f"argument {number} is a {type(leaves[0]).__name__}, whose attributes are "
                "constants; pass its arrays in a tuple, a list, a dict or a dataclass"
            )
        if not any(map(is_differentiable, leaves)):
            raise DTypeError(
                f"argument {number} holds no float, and bool and integer values carry no gradient; "
                "convert it with astype or float(), or name another in argnums"
            )

    def call(self, function: Callable[..., Any], /, *chosen: Any) -> Any:
        merged = dict(enumerate(self._args)) | dict(zip(self._positions, chosen))
        return call(function, *merged.values(), **self._kwargs)

    def picked(self, each: Sequence[Any]) -> Any:
        """From one for each of `chosen`: one for an int `argnums`, or else a tuple."""
        found = tuple(each[self._positions.index(number)] for number in self._numbers)
        return found[0] if isinstance(self._argnums, int) else found


def _value_and_grad(
    function: Callable[..., Any], arguments: Arguments, has_aux: bool
) -> tuple[Any, ...]:
    def scalar(*chosen: Any) -> Any:
        result, aux = _split(arguments.call(function, *chosen), has_aux)
        return _scalar(result), aux

    run = Linearized(scalar, arguments.chosen, has_aux=True)
    return run.result, arguments.picked(run.pullback(1)), *run.aux[0]


# Stored pickles hold the names of the next two functions, and their settings.


def value_and_grad(function: Callable[..., Any], argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _value_and_grad(function, Arguments(argnums, args, kwargs), has_aux=False)


def grad(function: Callable[..., Any], argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    return value_and_grad(function, argnums, *args, **kwargs)[1]


def value_aux_and_grad(
    function: Callable[..., Any], argnums: Any, /, *args: Any, **kwargs: Any
) -> Any:
    value, gradient, aux = _value_and_grad(function, Arguments(argnums, args, kwargs), has_aux=True)
    return (value, aux), gradient


def grad_and_aux(function: Callable[..., Any], argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _value_and_grad(function, Arguments(argnums, args, kwargs), has_aux=True)[1:]
