"""Sends the calls of `np.random` to the device, to the host's part of each call, or to NumPy."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.errors import DTypeError
from castwise.frontend.hooks import libraries
from castwise.frontend.hooks.library_calls import LibraryCalls
from castwise.frontend.hooks.plain_arrays import has_no_value
from castwise.frontend.hooks.refusals import Refusals
from castwise.frontend.numpy.labelled.tracer import without_labels
from castwise.frontend.numpy.random import methods, picks
from castwise.frontend.numpy.random.standard import Stream
from castwise.frontend.python import classes, containers, trees
from castwise.frontend.state import scripts
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.scripts import Operand
from castwise.frontend.state.streams import host_value
from castwise.frontend.tracing.primitives import sizes
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.extents import Expr

_NO_DRAWS = ("spawn", "get_state", "set_state", "bytes")
"""Their results are no arrays of numbers."""
_OUT = {"random": 2, "standard_normal": 2, "standard_exponential": 3, "standard_gamma": 3}
"""The position of `out` among a `Generator`'s arguments."""
_ON_VALUES = {*methods.SCALED, *picks.METHODS}
"""The device applies their arguments to a draw that needs none of them."""


def _made(maker: Any, _: object, structure: Any, leaves: Any, *operands: Any) -> Any:
    args, kwargs = scripts.arguments(structure, leaves, operands)
    return maker(*args, **kwargs)


def _on_copy(kind: type, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(kind(np.random.PCG64(0)), name)(*args, **kwargs)


def _is_array(value: Any) -> bool:
    return (isinstance(value, Tracer) and value.ndim > 0) or type(value) is np.ndarray


class _Unfollowed(Stream):
    """A generator from which NumPy draws while tracing."""

    def __init__(self, generator: Any, library: LibraryCalls) -> None:
        self._generator, self._library = generator, library
        self.is_legacy = type(generator) is np.random.RandomState

    def lacks(self, *tree: Any) -> bool:
        return any(map(has_no_value, containers.within(tree)))

    def draw(self, method: str, args: Any, kwargs: Any, *, narrows: bool) -> Any:
        def plain(leaf: Any) -> Any:
            return sizes().pin(leaf) if isinstance(leaf, Expr) else leaf

        args, kwargs = trees.map_leaves(plain, (args, kwargs))
        return self._library.call(getattr(self._generator, method), *args, **kwargs)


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
        stream: Stream | None = None
        ready = self._library.ready(args, kwargs)
        if name == "seed":
            outside.hold(generator)
        found = outside.reached.get(id(generator))
        if found is not None and not generators.obstacle and name not in _NO_DRAWS:
            stream = generators.stream(found.slot)
        if stream is None or not _can_follow(stream, name, *ready):
            outside.give_up(f"it calls {name} in a way that is not followed")
            generators.remember(generator)
            generators.note(f"NumPy draws this while tracing, in every call: {generators.obstacle}")
            if not (name in _ON_VALUES and any(map(has_no_value, containers.within(ready)))):
                return usual(*args, **kwargs)
            stream = _Unfollowed(generator, self._library)
        args, kwargs = without_labels(ready)
        try:
            return self._from(stream, name, args, kwargs)
        except Exception as error:
            self._refusals.note(error, (_on_copy, (type(generator), name, *args), kwargs))
            raise

    def _from(self, stream: Stream, name: str, args: Any, kwargs: Any) -> Any:
        if name in methods.ON_DEVICE and (stream.on_device or _has_out(stream, name, args, kwargs)):
            return self._applied(methods.ON_DEVICE[name], stream, name, args, kwargs)
        if name in picks.METHODS:
            return self._applied(picks.METHODS[name], stream, name, args, kwargs)
        steered = name == "lognormal" and stream.may_be_steered()
        if name in methods.SCALED and (steered or stream.lacks(args, kwargs)):
            return self._applied(methods.SCALED[name], stream, name, args, kwargs)
        return stream.draw(name, args, kwargs, narrows=not _names_dtype(args, kwargs))

    def _applied(self, method: Any, stream: Stream, name: str, args: Any, kwargs: Any) -> Any:
        try:
            given = inspect.signature(method).bind(stream, *args, **kwargs)
        except TypeError as error:
            raise DTypeError(f"{name}: {error}") from None
        written = "x" if name == "shuffle" else "out"
        if type(array := given.arguments.get(written)) is np.ndarray:
            given.arguments[written] = self._outside.arrays.lift(array)
        return method(*given.args, **given.kwargs)


def _has_out(stream: Stream, name: str, args: Any, kwargs: Any) -> bool:
    if stream.is_legacy or name not in _OUT:
        return False
    return kwargs.get("out") is not None or len(args) > _OUT[name]


def _can_follow(stream: Stream, name: str, args: Any, kwargs: Any) -> bool:
    """The host's draws are made on copies, so they cannot write to an argument."""
    if name == "shuffle":
        return _is_array(args[0] if args else kwargs.get("x"))
    return name in methods.ON_DEVICE or not _has_out(stream, name, args, kwargs)


def _names_dtype(args: Any, kwargs: Any) -> bool:
    named = (isinstance(each, type | np.dtype | str) for each in args)
    return kwargs.get("dtype") is not None or any(named)
