"""Sends the calls of `np.random` to the device, to the host's part of each call, or to NumPy."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError, TraceError
from castwise.frontend.hooks import libraries
from castwise.frontend.hooks.library_calls import LibraryCalls
from castwise.frontend.hooks.refusals import Refusals
from castwise.frontend.numpy.labelled.tracer import without_labels
from castwise.frontend.numpy.parameters import axis_of
from castwise.frontend.numpy.random import methods
from castwise.frontend.python import classes, containers, trees
from castwise.frontend.state import scripts
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.scripts import Operand
from castwise.frontend.state.streams import Stream, host_value, is_computed
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.operands import is_traced
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer

_NO_DRAWS = ("spawn", "get_state", "set_state", "permuted", "bytes")
"""Their results are no arrays of numbers, or may be written to."""
_OUT = {"random": 2, "standard_normal": 2, "standard_exponential": 3, "standard_gamma": 3}
"""The position of `out` among a `Generator`'s arguments."""
_PICKING = {
    "choice": ("a", "size", "replace", "p", "axis", "shuffle"),
    **dict.fromkeys(("permutation", "shuffle"), ("x", "axis")),
}
"""The parameters of those that give elements of their first. A `RandomState` stops at `axis`."""


def _made(maker: Any, _: object, structure: Any, leaves: Any, *operands: Any) -> Any:
    args, kwargs = scripts.arguments(structure, leaves, operands)
    return maker(*args, **kwargs)


def _on_copy(kind: type, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(kind(np.random.PCG64(0)), name)(*args, **kwargs)


def _is_array(value: Any) -> bool:
    return (isinstance(value, Tracer) and value.ndim > 0) or type(value) is np.ndarray


class Draws:
    def __init__(self, outside: Outside, library: LibraryCalls, refusals: Refusals) -> None:
        self._outside, self._library, self._refusals = outside, library, refusals
        self._generators = outside.generators

    def form_of(self, function: Any, usual: Callable[..., Any] | None) -> Callable[..., Any] | None:
        """What to call in place of `function`. `usual` is its form when NumPy draws by itself."""
        if (module := sys.modules.get("numpy.random")) is None:
            return None
        usual = usual or functools.partial(self._library.call, function)
        if function is module.default_rng or (
            isinstance(function, type) and classes.is_random(function)
        ):
            return functools.partial(self._make, function, usual)
        if function is module.seed:
            generator, name = module.mtrand._rand, "seed"
        else:
            generator, name = libraries.receiver_of(function), getattr(function, "__name__", "_")
        if type(generator) not in (module.Generator, module.RandomState) or name[0] == "_":
            return None
        return functools.partial(self._draw, generator, name, usual)

    def _make(self, maker: Any, usual: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Each call makes its own, from that call's seed."""
        outside, generators = self._outside, self._generators
        if generators.obstacle:
            return usual(*args, **kwargs)
        generators.following.used = True
        outside.trace.need_certainty("this makes a random generator")
        leaves, structure = trees.flatten(self._library.ready(args, kwargs))
        slots, is_new = list[Slot](), True
        for k, leaf in enumerate(leaves):
            value: Any
            if classes.is_random(type(leaf)) and id(leaf) in outside.reached:
                value = outside.reached[id(leaf)].slot
                is_new &= type(leaf) is np.random.SeedSequence
            else:
                value = host_value(outside.trace, leaf, maker.__name__)
            if type(value) is Slot:
                slots.append(value)
                value = Operand(len(slots) - 1)
            leaves[k] = value.copy() if type(value) is np.ndarray else value
        slot = outside.step(_made, maker, object(), structure, leaves, *slots)
        made = outside.reach(slot, (maker.__name__,))
        if is_new:
            generators.private.add(id(getattr(made, "_bit_generator", made)))
        return made

    def _draw(self, generator: Any, name: str, usual: Any, /, *args: Any, **kwargs: Any) -> Any:
        outside, generators = self._outside, self._generators
        stream, ready = None, self._library.ready(args, kwargs)
        if name == "seed":
            outside.hold(generator)
        found = outside.reached.get(id(generator))
        if found is not None and not generators.obstacle and name not in _NO_DRAWS:
            stream = generators.stream(found.slot)
        if stream is None or not self._can_follow(stream, generator, name, *ready):
            outside.give_up(f"it calls {name} in a way that is not followed")
            generators.remember(generator)
            generators.note(f"NumPy draws this while tracing, in every call: {generators.obstacle}")
            return usual(*args, **kwargs)
        args, kwargs = without_labels(ready)
        try:
            if stream.on_device and name in methods.ON_DEVICE:
                return self._on_device(methods.ON_DEVICE[name], stream, name, args, kwargs)
            if name in methods.SCALED and self._is_computed(args, kwargs):
                return self._on_device(methods.SCALED[name], stream, name, args, kwargs)
            if name in _PICKING:
                return self._pick(stream, name, args, kwargs)
            return stream.draw(name, args, kwargs, narrows=not _names_dtype(args, kwargs))
        except Exception as error:
            self._refusals.note(error, (_on_copy, (type(generator), name, *args), kwargs))
            raise

    def _can_follow(
        self, stream: Stream, generator: Any, name: str, args: Any, kwargs: Any
    ) -> bool:
        """The host's draws are made on copies, so they cannot write to an argument."""
        if name == "shuffle":
            return _is_array(args[0] if args else kwargs.get("x"))
        if stream.on_device and name in methods.ON_DEVICE:
            return True
        position = _OUT.get(name) if type(generator) is np.random.Generator else None
        return kwargs.get("out") is None and (position is None or len(args) <= position)

    def _is_computed(self, *tree: Any) -> bool:
        return any(is_computed(self._outside.trace, each) for each in containers.within(tree))

    def _on_device(self, method: Any, stream: Stream, name: str, args: Any, kwargs: Any) -> Any:
        try:
            given = inspect.signature(method).bind(stream, *args, **kwargs)
        except TypeError as error:
            raise DTypeError(f"{name}: {error}") from None
        if type(out := given.arguments.get("out")) is np.ndarray:
            given.arguments["out"] = self._outside.arrays.lift(out)
        return method(*given.args, **given.kwargs)

    def _pick(self, stream: Stream, name: str, args: Any, kwargs: Any) -> Any:
        """The positions are drawn alone, and the device takes the elements."""
        order = _PICKING[name]
        order = order[: order.index("axis")] if stream.is_legacy else order
        given = dict(zip(order, args))
        if (
            len(args) > len(order)
            or given.keys() & kwargs
            or order[0] not in (given := given | kwargs)
        ):
            raise DTypeError(f"{name} takes the arguments {', '.join(order)}")
        source = given.pop(order[0])
        is_weighted = given.get("replace", True) is True and self._is_computed(given.get("p"))
        if name == "shuffle" and type(source) is np.ndarray:
            source = self._outside.arrays.lift(source)
        if type(source) in (list, tuple, np.ndarray) and (is_weighted or is_traced(source)):
            source = primitives.asarray(source)
        if not (isinstance(source, Tracer) and source.ndim):
            if name == "shuffle":
                raise TraceError("shuffle cannot be compiled for an array that holds no numbers")
            if not is_weighted:
                return stream.draw(name, (source,), given, narrows=type(source) is not np.ndarray)
            found = methods.weighted_positions(stream, source, given["p"], given.get("size"))
            return methods.result(found, given.get("size"))
        if stream.is_legacy and name == "choice" and source.ndim > 1:
            raise ArgumentError("a must be 1-dimensional")
        axis = axis_of(0 if stream.is_legacy else given.pop("axis", 0), source.ndim)
        if is_weighted:
            at = methods.weighted_positions(
                stream, source.dims[axis], given["p"], given.get("size")
            )
        else:
            method = "choice" if name == "choice" else "permutation"
            at = stream.draw(method, (source.dims[axis],), given, narrows=False)
        picked = np.take(source, at, axis)
        if name != "shuffle":
            return picked
        source[...] = picked
        return None


def _names_dtype(args: Any, kwargs: Any) -> bool:
    named = (isinstance(each, type | np.dtype | str) for each in args)
    return kwargs.get("dtype") is not None or any(named)
