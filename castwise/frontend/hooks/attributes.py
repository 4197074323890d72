"""Reads and writes attributes in the steps that Python takes, so that each can be seen."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Iterable
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from castwise.errors import AttributeMissingError, TraceError
from castwise.frontend.hooks import libraries
from castwise.frontend.hooks.libraries import Nature
from castwise.frontend.hooks.refusals import Refusals
from castwise.frontend.python import classes, frames
from castwise.frontend.python.intent import GROWING
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.scipy.names import is_sparse_class
from castwise.frontend.state import runs
from castwise.frontend.state.lists import ListTracer
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import (
    ATTRIBUTE,
    CLASS,
    ENTRY,
    MEMBER,
    MISSING,
    Access,
    Reached,
)
from castwise.frontend.state.runs import GrownList
from castwise.frontend.tracing.tracer import Tracer

Callee = Callable[[Any], Callable[..., Any]]

_PLAIN_SETTERS: tuple[Any, ...] = (
    object.__setattr__,
    FunctionType.__setattr__,
    SimpleNamespace.__setattr__,
)
_OF_LISTS_ALONE = frozenset(vars(list)) - frozenset(vars(np.ndarray)) | {"sort"}
_LAZY_MODULES = ("castwise", "scipy")
"""Their `__getattr__` only imports a part and binds its name, so that need not be followed."""


def type_of(value: Any) -> type:
    """What `type` gives in plain Python."""
    kind: type = value.imitated if is_stand_in(value) else type(value)
    return kind


def _missing(owner: Any, name: str) -> AttributeError:
    message = f"{type(owner).__name__!r} object has no attribute {name!r}"
    return AttributeError(message, name=name, obj=owner)


def _call_method(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


def _call_on_host(name: str, owner: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    array = np.array(old := owner.forced())
    result = getattr(array, name)(*args, **kwargs)
    if array.tobytes() != old.tobytes():
        owner[...] = array
    return result


def _is_data_descriptor(found: Any) -> bool:
    return hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")


class Attributes:
    def __init__(self, outside: Outside, refusals: Refusals, callee: Callee) -> None:
        self._outside, self._refusals, self._callee = outside, refusals, callee
        self.originals: dict[int, tuple[Any, Any]] = {}
        """By the id of a copy that a `match` statement looks into: the copy, and its original."""
        self.append: Callable[[Any, Any], None] = outside.append
        """The loops put their own here."""

    # Classes

    def _in_classes(self, bases: Iterable[type], name: str) -> Any:
        for base in bases:
            if classes.is_users(base):
                found = self._outside.read(
                    CLASS, self._outside.entry(base, base.__name__), name, name
                )
            else:
                found = vars(base).get(name, MISSING)
            if found is not MISSING:
                return found
        return MISSING

    def _bound(self, found: Any, instance: Any, kind: type, name: str) -> Any:
        """What a class's attribute is, when it is reached through `instance`, which may be None."""
        form = type(found)
        if form is staticmethod or form is classmethod:
            function = self._outside.hold(found.__func__)
            return function if form is staticmethod else MethodType(function, kind)
        if not hasattr(form, "__get__") or is_stand_in(found):
            return found
        if classes.has_attributes(form):
            return self.special(found, "__get__")(found, instance, kind)
        if instance is not None and form is property and found.fget:
            return self._callee(found.fget)(instance)
        if instance is not None and form is functools.cached_property:
            self.store(instance, name, value := self._callee(found.func)(instance))
            return value
        if form is MemberDescriptorType and id(instance) in self._outside.reached:
            value = self._outside.read(MEMBER, self._outside.reached[id(instance)], found, name)
            if value is MISSING:
                raise _missing(instance, name)
            return value
        if instance is not None and form is functools.singledispatchmethod:

            def dispatched(*args: Any, **kwargs: Any) -> Any:
                chosen = found.dispatcher.dispatch(type_of(args[0]))
                return self._callee(self._bound(chosen, instance, kind, name))(*args, **kwargs)

            return dispatched
        value = found.__get__(instance, kind)
        computed = _is_data_descriptor(found) and id(instance) in self._outside.reached
        return self._outside.hold(value, name) if computed else value

    def special(self, owner: Any, name: str) -> Any:
        """The user's own special method, followed and not yet bound. None if there is none."""
        kind = type(owner)
        if not classes.defines(kind, name):
            return None
        found = self._in_classes(kind.__mro__, name)
        if type(found) is FunctionType:
            return self._callee(found)
        return lambda _, *args, **kwargs: self._callee(self._bound(found, owner, kind, name))(
            *args, **kwargs
        )

    # Reading

    def get(self, owner: Any, name: str) -> Any:
        kind, outside = type(owner), self._outside
        if id(owner) in self.originals:
            return self.get(self.originals[id(owner)][1], name)
        if kind is GrownList:
            owner, kind = owner.items, list
        if name == "copy" and runs.is_stored(owner):
            return functools.partial(self._callee(list), owner)
        if kind is list and name in GROWING and (outside.trace.regions or outside.has_runs):
            return lambda items: self._grow_list(owner, name, items)  # a partial's list is opened
        if kind in classes.CONTAINERS or kind is ListTracer:
            return self._of_container(owner, name)
        if kind is np.ndarray:
            if name == "flat":
                outside.arrays.expect_write(owner)
            owner = outside.opened(owner)
        if is_sparse_class(type_of(owner)):
            part = (self._of_stand_in if is_stand_in(owner) else self._of_foreign)(owner, name)
            if type(part) is np.ndarray:
                outside.arrays.in_matrices.append(part)
            return part
        if is_stand_in(owner):
            return self._of_stand_in(owner, name)
        if issubclass(kind, ModuleType):
            return self._of_module(owner, name)
        if kind is super and classes.has_attributes(owner.__self_class__):
            instance, mro = owner.__self__, owner.__self_class__.__mro__
            found = self._in_classes(mro[mro.index(owner.__thisclass__) + 1 :], name)
            if found is not MISSING:
                instance = None if instance is owner.__self_class__ else instance
                return self._bound(found, instance, owner.__self_class__, name)
        elif issubclass(kind, type):
            if classes.defines_for_its_classes(kind, name):
                return self._callee(operator.attrgetter(name))(owner)
            if classes.has_attributes(owner) and not _is_data_descriptor(vars(type).get(name)):
                if (found := self._in_classes(owner.__mro__, name)) is not MISSING:
                    return self._bound(found, None, owner, name)
                if name in vars(owner):  # it was deleted
                    raise _missing(owner, name)
        elif classes.is_plain(owner) and classes.is_users(kind):  # a member of an enum, say
            outside.entry(owner)
            return self._of_instance(owner, name)
        elif classes.has_attributes(kind) or (
            kind is FunctionType and id(owner) in outside.reached
        ):
            return self._of_instance(owner, name)
        return self._of_foreign(owner, name)

    def _of_stand_in(self, owner: Any, name: str) -> Any:
        if name == "__class__":
            return owner.imitated
        try:
            found = self._refusals.attempt(getattr, owner, name)
        except AttributeMissingError:
            if not (owner.known and self._outside.arrays.state and hasattr(np.ndarray, name)):
                raise
            found = getattr(owner.forced(), name)  # as for any other array from outside
            return functools.partial(_call_on_host, name, owner) if callable(found) else found
        if isinstance(found, FunctionType | MethodType):
            return functools.partial(self._refusals.attempt, _call_method, name, owner)
        return found

    def _of_container(self, owner: Any, name: str) -> Any:
        outside = self._outside
        found = outside.reached.get(id(owner))
        if found is not None and found.shadow is None:
            if name in GROWING and type(found.real) in (list, collections.deque):
                return functools.partial(self._grow, found, name)
            if name in ("get", "setdefault") and issubclass(type(owner), dict):
                return functools.partial(self._get_entry, name, found)
            if type(owner) is ListTracer and name in _OF_LISTS_ALONE:
                self.as_list(owner)
        owner = outside.readable(owner)
        if type(owner) is GrownList:
            runs.refuse()
        return self._of_stand_in(owner, name) if is_stand_in(owner) else getattr(owner, name)

    def as_list(self, numbers: ListTracer) -> None:
        """From now on, the code gets a real list for this argument."""
        if numbers.cell.first_write is not None:
            raise TraceError(
                "this list of numbers was written to as an array, and is now used as a list; "
                "pass np.array(numbers), or keep its length"
            )
        self._outside.open(self._outside.reached[id(numbers)])

    def _grow_list(self, owner: list[Any], name: str, items: Any) -> None:
        for item in list(self._callee(iter)(items)) if name == "extend" else [items]:
            self.append(owner, item)

    def _grow(self, found: Reached, name: str, items: Any) -> None:
        if type(found.real) is list:
            self._grow_list(found.real, name, items)
        else:
            items = list(self._callee(iter)(items)) if name == "extend" else [items]
            (found.tail if found.shadow is None else found.shadow).extend(items)

    def _get_entry(self, name: str, found: Reached, key: Any, default: Any = None) -> Any:
        if classes.is_plain(key) and self._outside.serves_by_item(found.real):
            value = self._outside.read(ENTRY, found, key, key)
            if value is not MISSING or name == "get":
                return default if value is MISSING else value
        return self._callee(getattr(self._outside.opened(found.real), name))(key, default)

    def _of_module(self, module: ModuleType, name: str) -> Any:
        outside = self._outside
        constant = libraries.nature_of_module(module.__name__) in (Nature.GENERIC, Nature.PURE)
        if (constant and frames.is_library(module)) or name.startswith("__"):
            return outside.entry(vars(module)).real if name == "__dict__" else getattr(module, name)
        if module.__name__ in _LAZY_MODULES:
            getattr(module, name, None)
        found = outside.read(ENTRY, outside.entry(vars(module), None), name, name)
        if found is MISSING and "__getattr__" in vars(module):
            return outside.hold(self._callee(vars(module)["__getattr__"])(name), name)
        return getattr(module, name) if found is MISSING else found

    def _of_foreign(self, owner: Any, name: str) -> Any:
        """Of an object whose class is a library's."""
        outside = self._outside
        found = outside.reached.get(id(owner))
        if found is None or type(owner) is np.ndarray:
            return getattr(owner, name)
        if (variable := outside.variables.get((found, name))) and variable.written:
            return getattr(None, name) if variable.value is MISSING else variable.value
        value = getattr(owner, name)
        if classes.is_random(type(owner)) and libraries.receiver_of(value) is not owner:
            outside.give_up(f"it reads a generator's {name}")
        return value if libraries.receiver_of(value) is owner else outside.hold(value, name)

    def _of_instance(self, owner: Any, name: str) -> Any:
        try:
            if own := self.special(owner, "__getattribute__"):
                return own(owner, name)
            return self.look_up(owner, name)
        except AttributeError as error:
            if isinstance(error, TraceError) or not (own := self.special(owner, "__getattr__")):
                if hasattr(type(owner), "__getattr__") and not isinstance(error, TraceError):
                    return self._of_foreign(owner, name)
                raise
        return own(owner, name)

    def look_up(self, owner: Any, name: str) -> Any:
        """`object.__getattribute__`."""
        kind, outside = type(owner), self._outside
        found = outside.reached.get(id(owner))
        if name == "__dict__" and found is not None and kind.__dictoffset__:
            return outside.attributes_of(found).real
        if (found, name) in outside.variables:  # a library's `__setattr__` will get it
            return self._of_foreign(owner, name)
        declared = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
        if not _is_data_descriptor(declared) and kind.__dictoffset__:
            if found is None:
                value = object.__getattribute__(owner, "__dict__").get(name, MISSING)
            else:
                value = outside.read(ENTRY, outside.attributes_of(found), name, name)
            if value is not MISSING:
                return value
        if (value := self._in_classes(kind.__mro__, name)) is not MISSING:
            return self._bound(value, owner, kind, name)
        if kind is FunctionType or classes.is_transparent(kind):
            raise _missing(owner, name)
        return self._of_foreign(owner, name)

    # Writing

    def set(self, owner: Any, name: str, value: Any) -> None:
        """`MISSING` deletes it."""
        owner = self.originals.get(id(owner), (None, owner))[1]
        given = () if value is MISSING else (value,)
        if own := self.special(owner, "__setattr__" if given else "__delattr__"):
            own(owner, name, *given)
        else:
            self.store(owner, name, value)

    def store(self, owner: Any, name: str, value: Any) -> None:
        """`object.__setattr__`."""
        kind, outside = type(owner), self._outside
        found, given = outside.reached.get(id(owner)), () if value is MISSING else (value,)
        if issubclass(kind, ModuleType):
            return self.write(ENTRY, outside.entry(vars(owner)), name, name, value)
        if issubclass(kind, type) and classes.is_users(owner):
            return self.write(CLASS, outside.entry(owner, owner.__name__), name, name, value)
        if classes.has_attributes(kind) or kind is FunctionType:
            declared = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
            method = getattr(declared, "fset" if given else "fdel", None)
            if type(declared) is property and method:
                self._in_classes(kind.__mro__, name)
                self._callee(method)(owner, *given)
            elif own := self.special(declared, "__set__" if given else "__delete__"):
                own(self._in_classes(kind.__mro__, name), owner, *given)
            elif found and type(declared) is MemberDescriptorType:
                self.write(MEMBER, found, declared, name, value)
            elif found and kind.__dictoffset__ and not _is_data_descriptor(declared):
                if kind.__setattr__ in _PLAIN_SETTERS or classes.defines(kind, "__setattr__"):
                    self.write(ENTRY, outside.attributes_of(found), name, name, value)
                else:
                    self._store_foreign(found, name, value)
            else:
                if found is not None:  # such as `__class__`, which takes effect at once
                    outside.give_up()
                plain: Any = object if classes.is_transparent(kind) else kind
                (plain.__setattr__ if given else plain.__delattr__)(owner, name, *given)
        elif kind is np.ndarray and is_stand_in(value):
            setattr(outside.arrays.lift(owner), name, value)
        elif found is None or issubclass(kind, Tracer | np.ndarray):
            if not (is_stand_in(owner) or isinstance(owner, BaseException)):
                outside.trace.need_certainty(f"this sets an attribute of a {kind.__name__}")
            (setattr if given else delattr)(outside.opened(owner), name, *given)
        else:
            self._store_foreign(found, name, value)
        return None

    def _store_foreign(self, found: Reached, name: str, value: Any) -> None:
        """The library's own code sees it too, since its calls expose what was written."""
        self._outside.give_up()
        self._outside.write(ATTRIBUTE, found, name, name, value)

    def write(self, access: Access, owner: Reached, key: Any, label: Any, value: Any) -> None:
        if value is MISSING and self._outside.read(access, owner, key, label) is MISSING:
            raise _missing(owner.real, label)
        self._outside.write(access, owner, key, label, value)

    def copy_of(self, owner: Any) -> Any:
        """A new instance with the same attributes, which any code can read."""
        kind, outside = type(owner), self._outside
        copy = classes.blank(kind)
        if kind.__dictoffset__:
            vars(copy).update(outside.opened(self.look_up(owner, "__dict__")))
        for member in classes.slots_of(kind):
            try:
                member.__set__(copy, outside.opened(self.look_up(owner, member.__name__)))
            except AttributeError:  # it is not set
                continue
        return copy
