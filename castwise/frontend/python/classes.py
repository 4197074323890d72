"""Sorts Python's objects by how much of their state can be seen."""

from __future__ import annotations

import abc
import argparse
import collections
import datetime
import decimal
import enum
import fractions
import functools
import io
import logging
import operator
import pathlib
import re
import sys
import threading
import types
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from castwise.frontend.python import frames

T = TypeVar("T")

CONTAINERS = frozenset(
    (dict, list, set, collections.OrderedDict, collections.defaultdict, collections.Counter)
) | {collections.deque}
"""Exactly these types. A subclass may do anything."""

NUMBERS = (int, float, complex, np.number, np.bool_)
LOCKS = (type(threading.Lock()), type(threading.RLock()))
_PLAIN = (
    *(*NUMBERS, np.generic, str, bytes, range, slice, np.dtype, enum.Enum, re.Pattern),
    *(types.NoneType, types.EllipsisType, types.NotImplementedType, pathlib.PurePath),
    *(type(sys.float_info), type(sys.int_info), type(sys.version_info)),
    *(fractions.Fraction, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta),
)
_TUPLE_FIELD = type(vars(collections.namedtuple("Record", "field"))["field"])
_FIXED = (
    *(type, types.ModuleType, types.FunctionType, types.CodeType, types.UnionType),
    *(types.GenericAlias, types.MethodDescriptorType, types.WrapperDescriptorType, np.ufunc),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, property, staticmethod, classmethod),
    *(functools.cached_property, functools.partialmethod, functools.singledispatchmethod),
    *(type(functools.cache(len)), type(np.sum), np.finfo, np.iinfo, np.errstate),
    *(*map(type, (np.r_, np.c_, np.s_, np.mgrid, np.ogrid)), *LOCKS),
    *(operator.itemgetter, operator.attrgetter, _TUPLE_FIELD),
    *(logging.Logger, logging.LoggerAdapter, io.IOBase, BaseException),
)
_IMMUTABLE = 1 << 8
"""The flag of most classes that are written in C."""
NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
_STATELESS = frozenset(
    ("abc", "typing", "collections.abc", "contextlib", "numpy.lib.mixins", "argparse")
)
"""Modules whose base classes add methods and no state."""


def by_class(function: Callable[[type], T]) -> Callable[[type], T]:
    """Remembers the answers."""
    return functools.lru_cache(maxsize=1024)(function)


def is_plain(value: Any) -> bool:
    """Whether it cannot change, and equal ones serve alike."""
    kind = type(value)
    if kind is tuple or kind is frozenset:
        return all(map(is_plain, value))
    return issubclass(kind, _PLAIN) and kind is not np.void


def is_fixed(value: Any) -> bool:
    """Whether it is enough to know which object it is. What a call of it does is another matter."""
    kind = type(value)
    own = kind.__module__ == "typing" or is_own(kind)
    return own or kind is object or issubclass(kind, _FIXED)


@by_class
def is_random(kind: type) -> bool:
    """Whether it is one of NumPy's own generators, bit generators or seeds."""
    names = "Generator RandomState SeedSequence MT19937 PCG64 PCG64DXSM Philox SFC64"
    is_numpys = str(kind.__module__).startswith("numpy.random")
    return is_numpys and any(kind is getattr(np.random, name) for name in names.split())


def is_own(kind: type) -> bool:
    return str(kind.__module__).startswith("castwise.") and not is_users(kind)


@by_class
def is_users(kind: type) -> bool:
    """Whether the user has written it, in Python."""
    compiled = (types.WrapperDescriptorType, types.BuiltinFunctionType)
    special = (vars(kind).get(name) for name in ("__new__", "__init__", "__call__", "__repr__"))
    if kind.__flags__ & _IMMUTABLE or any(
        isinstance(each, compiled) and getattr(each, "__objclass__", kind) is kind
        for each in special
    ):
        return False
    # `make_dataclass` and `new_class` give the module `types` to the user's classes.
    module = {"types": types, "abc": abc}.get(kind.__module__)
    made = module is not None and vars(module).get(kind.__name__) is not kind
    return made or not frames.is_library(kind)


def has_attributes(kind: type) -> bool:
    """Whether the attributes of its instances are looked up by the hooks."""
    return kind in NAMESPACES or (is_users(kind) and not issubclass(kind, type | enum.Enum))


@by_class
def is_transparent(kind: type) -> bool:
    """Whether all the state of an instance is in its attributes."""
    bases = (base for base in kind.__mro__[:-1] if base not in NAMESPACES)
    return has_attributes(kind) and all(is_users(b) or b.__module__ in _STATELESS for b in bases)


def is_tuple(kind: type) -> bool:
    return kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def blank(kind: Any) -> Any:
    """An instance with no attributes, of a class whose state is all in those."""
    return (types.SimpleNamespace if issubclass(kind, types.SimpleNamespace) else object).__new__(
        kind
    )


def defines(kind: type, *names: str) -> bool:
    """Whether the user has written one of these methods for it."""
    bases = filter(is_users, kind.__mro__) if has_attributes(kind) else ()
    return any(vars(base).get(name) is not None for base in bases for name in names)


def defines_for_its_classes(meta: type, name: str) -> bool:
    """Whether a metaclass of the user's may have a say in this attribute of a class."""
    own = [vars(base) for base in meta.__mro__ if is_users(base)]
    return any(name in each or "__getattr__" in each or "__getattribute__" in each for each in own)


@by_class
def slots_of(kind: type) -> list[Any]:
    members = (each for base in filter(is_users, kind.__mro__) for each in vars(base).values())
    return [each for each in members if type(each) is types.MemberDescriptorType]
