"""Calls a library's function from traced code. What it may have read decides what is assumed."""

from __future__ import annotations

import collections.abc
import contextlib
import copy
import functools
import queue
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from castwise.errors import TraceError
from castwise.frontend.hooks import exposure, libraries
from castwise.frontend.hooks.libraries import Nature
from castwise.frontend.hooks.plain_arrays import PlainArrays, has_no_value
from castwise.frontend.hooks.refusals import Refusals
from castwise.frontend.numpy import interception, undispatched
from castwise.frontend.python import classes, containers, frames
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import ENTRY, ITEM
from castwise.frontend.state.runs import JOINING, GrownList
from castwise.frontend.tracing.callbacks import Callback
from castwise.frontend.tracing.scalars import HostScalar
from castwise.frontend.tracing.tracer import Tracer

_STORES = (
    *(collections.abc.MutableSequence, collections.abc.MutableMapping, collections.abc.MutableSet),
    *(queue.Queue, queue.SimpleQueue),
)
_MAPPINGS = (collections.OrderedDict, collections.UserDict)
_COMPARING = ("sort", "index", "count", "remove")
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


def _reaches_generator(function: Any, given: tuple[Any, ...]) -> bool:
    if function is copy.deepcopy and any(classes.has_attributes(type(each)) for each in given):
        return True
    return any(classes.is_random(type(each)) for each in given)


class LibraryCalls:
    def __init__(self, outside: Outside, refusals: Refusals) -> None:
        self._outside, self._refusals, self.arrays = outside, refusals, PlainArrays(outside)
        self.ran_users_code = False
        """Code of the user's may have run without hooks."""

    def is_foreign(self, value: Any) -> bool:
        """Whether it is from outside, and what it holds or does cannot be seen."""
        found = self._outside.reached.get(id(value))
        return found is not None and found.foreign

    def is_opaque(self, value: Any, nature: Nature = Nature.GENERIC) -> bool:
        """Whether library code that gets `value` could read state, or run code, unseen."""
        kind = type(value)
        if is_stand_in(value) or kind in classes.CONTAINERS:
            return False
        if (trace := self._outside.trace).regions and id(value) in trace.regions[-1].opaque:
            trace.need_certainty(f"this uses an older {kind.__name__}, and may change its state")
        if kind is np.ndarray:
            return bool(value.dtype.hasobject) and self._outside.gave_up
        if issubclass(kind, type):
            return classes.is_users(kind)
        found = self._outside.reached.get(id(value))
        if classes.has_attributes(kind):
            if nature is not Nature.GENERIC and not classes.is_tuple(kind):
                return True
            return found is not None or _has_special_methods(kind)
        if found is None or not found.foreign:
            return False
        self_contained = libraries.nature_of_module(kind.__module__) in (
            Nature.VARYING,
            Nature.PURE,
        )
        return not self_contained or any(each.owner is found for each in self._outside.writes)

    def unseen(self, value: Any) -> Any:
        """Python itself is about to run special methods of `value`."""
        if self.is_opaque(value):
            self._outside.give_up()
            users = classes.has_attributes(type(value)) and id(value) in self._outside.reached
            if users and self._outside.has_pending_writes():
                raise TraceError(
                    f"castwise cannot follow the special methods of this {type(value).__name__} "
                    "here, after the function has changed state; call them by name"
                )
        return value

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.call_as(libraries.nature_of(function), function, *args, **kwargs)

    def call_as(self, nature: Nature, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        outside = self._outside
        receiver, name = libraries.receiver_of(function), getattr(function, "__name__", "")
        if args and type(args[0]) is GrownList and any(function is each for each in JOINING):
            return args[0].joined(function, *args[1:], **kwargs)
        args, kwargs = self.ready(args, kwargs)
        looks_inside = type(receiver) in classes.CONTAINERS and name in _COMPARING
        held = list(containers.within((args, kwargs, receiver if looks_inside else None)))
        if outside.generators.met and _reaches_generator(function, (receiver, *held)):
            outside.give_up(f"{name or 'a library'} gets a generator")
        opaque = [each for each in (receiver, *held) if self.is_opaque(each, nature)]
        writes = self.arrays.may_write(function, receiver, args, kwargs)
        redirected = writes and self.arrays.is_redirected(function)
        if nature is not Nature.GENERIC or (writes and not redirected):
            for array in (each for each in (receiver, *held) if type(each) is np.ndarray):
                outside.arrays.expect_write(array)
        callbacks = any(map(is_users_callable, held))
        if nature is Nature.GENERIC and not opaque and not callbacks:
            if any(map(is_stand_in, held)) or outside.arrays.redirects or redirected:
                function, args, kwargs = self.arrays.with_targets(function, receiver, args, kwargs)
            return self._refusals.attempt(undispatched.call_numpy, function, *args, **kwargs)
        stores = isinstance(receiver, _STORES) or name == "__setitem__"
        if stores and self.is_foreign(receiver):
            if name == "__setitem__" and self._stored_later(receiver, *args):
                return None
            self._refuse_to_keep(receiver, held)
            nature = Nature.VARYING if nature is Nature.GENERIC else nature
        if nature in (Nature.VARYING, Nature.UNKNOWN) or opaque:
            outside.give_up()
        copies: list[tuple[Tracer, Any, Any]] = []
        given = [self._passed(each, nature, copies) for each in args]
        named = {name: self._passed(each, nature, copies) for name, each in kwargs.items()}
        exposes = bool(opaque) or nature is Nature.UNKNOWN
        try:
            with self._exposed(opaque) if exposes else contextlib.nullcontext():
                result = function(*given, **named)
        except (TypeError, AttributeError) as error:
            if not callbacks and not opaque:
                self._refusals.note(
                    error, (function, tuple(given), named), repeatable=nature is Nature.PURE
                )
            raise
        for tracer, old, new in copies:
            if old.tobytes() != new.tobytes():
                tracer[...] = new
        # It may exist elsewhere too, so writes to it must wait, as they do for all from outside.
        return outside.hold(result) if exposes else result

    def ready(self, *tree: Any) -> Any:
        """The library will look inside its arguments, where no hook has been."""
        outside = self._outside
        if outside.arrays.redirects or any(map(outside.is_closed, containers.within(tree))):
            return self.arrays.current(tree)
        return tree

    def call_unknown(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """For a library's wrapper around code of the user's, which takes stand-ins."""
        self._outside.give_up()
        self.ran_users_code = True
        with self._exposed(list(containers.within((args, kwargs)))):
            result = function(*args, **kwargs)
        return self._outside.hold(result)

    @contextlib.contextmanager
    def _exposed(self, opaque: list[Any]) -> Iterator[None]:
        outside = self._outside
        self.ran_users_code |= any(classes.is_users(type(each)) for each in opaque)
        instances = [each for each in opaque if classes.has_attributes(type(each))]
        with (
            exposure.exposed(outside, [each for each in instances if id(each) in outside.reached]),
            interception.intercepting(None, outside.trace.thorough),
        ):
            yield

    def items_of(self, iterable: Any) -> Iterator[Any]:
        """Of something whose iteration is not followed."""
        iterator, end = self.call(iter, iterable), object()
        while True:
            with self._exposed([iterable]):
                item = next(iterator, end)
            if item is end:
                return
            yield self._outside.opened(self._outside.hold(item))

    def call_traced(self, form: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`form` stands for a function of NumPy's that would not dispatch."""
        return self.call_own(functools.partial(self._refusals.attempt, form), *args, **kwargs)

    def call_own(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """For a function of castwise's that takes stand-ins, and reads only its arguments."""
        args, kwargs = self.ready(args, kwargs)
        for each in containers.within((args, kwargs)):
            self.unseen(each)
        return function(*args, **kwargs)

    def _stored_later(self, mapping: Any, key: Any, value: Any) -> bool:
        """Makes an item of a mapping a variable, where storing it is known to do nothing else."""
        found, kind = self._outside.reached[id(mapping)], type(mapping)
        in_dict = issubclass(kind, dict) and not issubclass(kind, collections.OrderedDict)
        simple = isinstance(mapping, _MAPPINGS) and not classes.defines(kind, "__setitem__")
        if not (classes.is_plain(key) and (in_dict or simple)):
            return False
        self._outside.write(ENTRY if in_dict else ITEM, found, key, key, value)
        return True

    def _refuse_to_keep(self, receiver: Any, held: list[Any]) -> None:
        if any(map(has_no_value, held)):
            raise TraceError(
                f"cannot store a traced array in a {type(receiver).__name__}, whose code is not "
                "followed; use a dict, a list, a deque or an instance of your own class"
            )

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
