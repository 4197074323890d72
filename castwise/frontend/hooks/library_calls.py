"""Calls a library's function from traced code. What it may have read decides what is assumed."""

from __future__ import annotations

import collections.abc
import contextlib
import functools
import queue
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from castwise.errors import TraceError
from castwise.frontend.hooks import exposure, libraries
from castwise.frontend.hooks.libraries import Nature
from castwise.frontend.hooks.refusals import Refusals
from castwise.frontend.numpy import interception, undispatched
from castwise.frontend.python import classes, containers, frames
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state.outside import Outside
from castwise.frontend.tracing.callbacks import Callback
from castwise.frontend.tracing.scalars import HostScalar
from castwise.frontend.tracing.tracer import Tracer

_WRITING = (np.copyto, np.putmask, np.put, np.place, np.fill_diagonal, np.put_along_axis)
"""These write into their first argument."""
IN_PLACE = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()  # noqa: SIM905
_WRITING_METHODS = ("fill", "put", "__setitem__", *(f"__i{name}__" for name in IN_PLACE))
_STORES = (
    *(collections.abc.MutableSequence, collections.abc.MutableMapping, collections.abc.MutableSet),
    *(queue.Queue, queue.SimpleQueue),
)
_HARMLESS = ("__init__", "__new__", "__post_init__", "__repr__", "__setattr__", "__delattr__")


def is_users_callable(value: Any) -> bool:
    kind = type(value)
    if kind is MethodType or kind is functools.partial:
        return is_users_callable(value.__func__ if kind is MethodType else value.func)
    if kind is FunctionType:
        inner = getattr(value, "__wrapped__", None)
        return frames.is_users_file(value.__code__.co_filename) or is_users_callable(inner)
    return False


@classes.by_class
def _has_special_methods(kind: type) -> bool:
    items = (item for base in filter(classes.is_users, kind.__mro__) for item in vars(base).items())
    return any(
        name.startswith("__") and name not in _HARMLESS and is_users_callable(value)
        for name, value in items
        if not (classes.is_tuple(kind) and name in ("__getnewargs__", "__annotate_func__"))
    )


def _is_foreign(value: Any) -> bool:
    return not (type(value) in classes.CONTAINERS or classes.is_transparent(type(value)))


def has_no_value(value: Any) -> bool:
    return is_stand_in(value) and not value.known


def without_numbers(values: Any) -> list[Any]:
    """NumPy takes a number's value itself, and then gives a view where it should."""
    parts = values if type(values) is tuple else (values,)
    return [each for each in parts if type(each) is not HostScalar]


def read_only_tracer(array: Any) -> Tracer:
    """For a plain array that is only read. A write through a view of it would be lost."""
    tracer = undispatched.traced_copy(array)
    tracer.writable = False
    return tracer


class LibraryCalls:
    def __init__(self, outside: Outside, refusals: Refusals) -> None:
        self._outside, self._refusals = outside, refusals
        self.ran_users_code = False
        """Code of the user's may have run without hooks."""

    def is_opaque(self, value: Any, nature: Nature = Nature.GENERIC) -> bool:
        """Whether library code that gets `value` could read state, or run code, unseen."""
        kind = type(value)
        if is_stand_in(value) or kind in classes.CONTAINERS or kind is np.ndarray:
            return False
        found = self._outside.reached.get(id(value))
        if classes.has_attributes(kind):
            if nature is not Nature.GENERIC and not classes.is_tuple(kind):
                return True
            return found is not None or _has_special_methods(kind)
        return found is not None and any(each.owner is found for each in self._outside.writes)

    def unseen(self, value: Any) -> Any:
        """Python itself is about to run special methods of `value`."""
        if self.is_opaque(value):
            self._outside.give_up()
            if exposure.has_pending_writes(self._outside) and id(value) in self._outside.reached:
                raise TraceError(
                    f"castwise cannot follow the special methods of this {type(value).__name__} "
                    "here, after the function has changed state; call them by name"
                )
        return value

    def needs_tracer(self, *values: Any) -> bool:
        """Whether a plain array that gets these values must be replaced by a tracer."""
        held = [each for each in containers.within(values) if is_stand_in(each)]
        varying = self._outside.arrays.state or any(type(each) is HostScalar for each in held)
        return bool(held and varying) or any(map(has_no_value, held))

    def target(self, array: Any, *values: Any, always: bool = False) -> Any:
        """What to write `values` into, for `array`."""
        if type(array) is not np.ndarray:
            return array
        if (always and any(map(is_stand_in, values))) or self.needs_tracer(*values):
            return self._outside.arrays.lift(array)
        return self._outside.arrays.current(array, to_write=True)

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        outside, nature = self._outside, libraries.nature_of(function)
        receiver = libraries.receiver_of(function)
        if id(receiver) in outside.reached and _is_foreign(receiver):
            nature = Nature.UNKNOWN if isinstance(receiver, _STORES) else nature
        if outside.arrays.redirects:
            args, kwargs = self._current((args, kwargs))
        held = list(containers.within((args, kwargs)))
        opaque = [each for each in (receiver, *held) if self.is_opaque(each, nature)]
        callbacks = any(map(is_users_callable, held))
        if nature is Nature.GENERIC and not opaque and not callbacks:
            if any(map(is_stand_in, held)) or outside.arrays.redirects:
                function, args, kwargs = self._with_targets(function, receiver, args, kwargs)
            return self._refusals.attempt(undispatched.call_numpy, function, *args, **kwargs)
        if nature is Nature.UNKNOWN or opaque:
            outside.give_up()
            self._refuse_to_keep(receiver, held)
        copies: list[tuple[Tracer, Any, Any]] = []
        given = [self._passed(each, nature, copies) for each in args]
        named = {name: self._passed(each, nature, copies) for name, each in kwargs.items()}
        with contextlib.ExitStack() as stack:
            if opaque:
                self.ran_users_code = True
                instances = [each for each in opaque if id(each) in outside.reached]
                stack.enter_context(exposure.exposed(outside, instances))
                stack.enter_context(interception.intercepting(None, outside.trace.thorough))
            try:
                result = function(*given, **named)
            except (TypeError, AttributeError) as error:
                if not callbacks and not opaque:
                    self._refusals.note(error, (function, tuple(given), named), repeatable=False)
                raise
        for tracer, old, new in copies:
            if old.tobytes() != new.tobytes():
                tracer[...] = new
        return self._from_outside(result) if nature is Nature.UNKNOWN else result

    def call_traced(self, form: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`form` stands for a function of NumPy's that would not dispatch."""
        if self._outside.arrays.redirects:
            args, kwargs = self._current((args, kwargs))
        for each in containers.within((args, kwargs)):
            self.unseen(each)
        return self._refusals.attempt(form, *args, **kwargs)

    def _from_outside(self, result: Any) -> Any:
        """What an unknown function gives may exist elsewhere, so writes to it must wait too."""
        mutable = type(result) in classes.CONTAINERS or classes.has_attributes(type(result))
        if mutable and not any(map(is_stand_in, containers.within([result]))):
            return self._outside.hold(result)
        return result

    def _refuse_to_keep(self, receiver: Any, held: list[Any]) -> None:
        kept = id(receiver) in self._outside.reached and isinstance(receiver, _STORES)
        if kept and _is_foreign(receiver) and any(map(has_no_value, held)):
            raise TraceError(
                f"cannot store a traced array in a {type(receiver).__name__}, whose code is not "
                "followed; use a dict, a list, a deque or an instance of your own class"
            )

    def _current(self, value: Any) -> Any:
        """With each array replaced that a tracer has taken over."""
        if classes.is_tuple(type(value)):
            return containers.make_tuple(type(value), *map(self._current, value))
        if type(value) in (list, dict):
            containers.fill(value, *map(self._current, containers.content(value)))
        return self._outside.current(value)

    def _with_targets(
        self, function: Any, receiver: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        """NumPy does not let a tracer take part in all of these, if the first array is plain."""
        name, given = getattr(function, "__name__", ""), (*args, *kwargs.values())
        if (out := kwargs.get("out")) is not None:
            several = out if type(out) is tuple else (out,)
            outs = tuple(self.target(each, *given, always=True) for each in several)
            kwargs = {**kwargs, "out": outs if type(out) is tuple else outs[0]}
        if isinstance(function, np.ufunc):
            outs = tuple(self.target(each, *given, always=True) for each in args[function.nin :])
            args = (*args[: function.nin], *outs)
        elif args and (function in _WRITING or (isinstance(receiver, np.ufunc) and name == "at")):
            args = (self.target(args[0], *given, always=True), *args[1:])
        elif type(receiver) is np.ndarray and name in _WRITING_METHODS:
            function = getattr(self.target(receiver, *given, always=name != "__setitem__"), name)
        elif type(receiver) is np.ndarray and self.needs_tracer(*without_numbers(given)):
            function = getattr(read_only_tracer(receiver), name)
        return function, args, kwargs

    def _passed(self, value: Any, nature: Nature, copies: list[tuple[Tracer, Any, Any]]) -> Any:
        """An argument as the library can take it. `copies` gets the arrays made for it."""
        if is_users_callable(value):
            return Callback(value, concrete=nature is not Nature.GENERIC)
        if nature is Nature.GENERIC or has_no_value(value):
            return value
        if isinstance(value, Tracer) and not value.scalar:
            copies.append((value, old := value.forced(), new := np.array(old)))
            return new
        if classes.is_tuple(type(value)):
            items = [self._passed(each, nature, copies) for each in value]
            return containers.make_tuple(type(value), *items)
        if type(value) in (list, dict):  # the same one, since the library may change it
            items = containers.content(value)
            if any(type(each) is HostScalar or type(each) in (list, dict) for each in items):
                plain = (
                    each if isinstance(each, Tracer) else self._passed(each, nature, copies)
                    for each in items
                )
                containers.fill(value, *plain)
        if isinstance(value, Tracer):
            return value.forced()[()]
        return value.forced() if is_stand_in(value) else value
