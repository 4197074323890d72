"""The traced forms of those functions of Python's that look at an object's type or state."""

from __future__ import annotations

import builtins
import cmath
import collections
import copy
import dataclasses
import functools
import itertools
import math
import operator
import sys
import typing
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from castwise.errors import DTypeError, TraceError
from castwise.frontend.flow import loose
from castwise.frontend.hooks import libraries
from castwise.frontend.hooks.attributes import Attributes, Callee, type_of
from castwise.frontend.hooks.library_calls import LibraryCalls, is_users_callable
from castwise.frontend.hooks.operators import Operators
from castwise.frontend.hooks.plain_arrays import IN_PLACE, has_no_value
from castwise.frontend.numbers import functions as numbers
from castwise.frontend.python import classes, containers
from castwise.frontend.python.intent import Intent
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import MISSING
from castwise.frontend.state.runs import GrownList, stored_in
from castwise.frontend.tracing import context
from castwise.frontend.tracing.callbacks import Callback, plain_if_known
from castwise.frontend.tracing.numbers import DeviceNumber, number_of
from castwise.frontend.tracing.scalars import HostScalar, compute, is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes

_MAX_ADDED_IN_TURN = 64
_ASKING = (
    *(
        callable,
        issubclass,
        slice,
        super,
        property,
        staticmethod,
        classmethod,
        object,
    ),
    *(functools.partial, functools.wraps, functools.update_wrapper, typing.cast),
    *(dataclasses.fields, dataclasses.is_dataclass, collections.namedtuple),
)
"""These look into none of their arguments."""
_COLLECTING = (zip, enumerate, reversed, list, tuple, collections.deque, itertools.chain)
"""These only iterate over them."""
_APPLYING = (map, filter, functools.reduce, itertools.starmap, collections.defaultdict)
"""These also call the first."""
_OF_THE_FRAME = (eval, exec, locals, dir)
_STRUCTURAL_METHODS = frozenset(
    "append appendleft clear copy insert items keys popitem popleft reverse rotate values".split()  # noqa: SIM905
)
_OF_NUMBERS = frozenset(
    id(each)
    for each in (*vars(math).values(), *vars(cmath).values(), int, float, complex)
    if callable(each)
)
_BY_SPECIAL_METHOD = {
    id(getattr(builtins, name)): f"__{name}__"
    for name in "len abs int float complex round str repr format hash next reversed".split()  # noqa: SIM905
}


class BuiltinForms:
    def __init__(
        self,
        outside: Outside,
        attributes: Attributes,
        operators: Operators,
        library: LibraryCalls,
        callee: Callee,
    ) -> None:
        self._outside, self._attributes, self._operators = outside, attributes, operators
        self._library, self._callee = library, callee

    def form_of(self, function: Any) -> Callable[..., Any] | None:
        if (form := _FORMS.get(id(function))) is not None:
            return functools.partial(form, self, function)
        if any(function is each for each in _ASKING):
            return typing.cast("Callable[..., Any]", function)
        if any(function is each for each in _OF_THE_FRAME):
            self._outside.give_up()
            if (
                function is not locals
                and function is not dir
                and self._outside.has_pending_writes()
            ):
                raise TraceError(f"{function.__name__} would not see the state that was changed")
            return typing.cast("Callable[..., Any]", function)
        name, receiver = getattr(function, "__name__", None), libraries.receiver_of(function)
        if type(function) is BuiltinFunctionType and type(receiver) in classes.CONTAINERS:
            if name == "copy" and type(receiver) is list:
                return functools.partial(self._collect, list, receiver)
            if name in _STRUCTURAL_METHODS:
                return typing.cast("Callable[..., Any]", function)
            if name == "sort":
                return functools.partial(self._sort, function)
            if name in ("extend", "extendleft", "update", "setdefault", "get", "pop"):
                return functools.partial(self._moving, function)
        of_object = getattr(function, "__objclass__", None) is object
        if of_object and name in ("__setattr__", "__delattr__", "__getattribute__", "__init__"):
            given = () if receiver is function else (receiver,)  # through `super()` it is bound
            return functools.partial(self._of_object, name, *given)
        if name == "shuffle" and isinstance(receiver, _generators()):
            return functools.partial(self._shuffle, function)
        return None

    def _of_object(self, name: str, owner: Any, *args: Any) -> Any:
        if name == "__init__":
            return None
        if name == "__getattribute__":
            return self._attributes.look_up(owner, *args)
        return self._attributes.store(owner, *(*args, MISSING)[:2])

    def _moving(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A container's method that looks into no item, only into a key."""
        if args and self._library.is_opaque(args[0]):
            if not method.__name__.startswith("extend"):
                return self._library.call(method, *args, **kwargs)
            args = (self._operators.iterable(args[0]),)
        return method(*args, **kwargs)

    def _sort(self, sort: Any, /, key: Any = None, **options: Any) -> None:
        if key is None:
            self._library.call(sort, **options)
        else:
            sort(key=Callback(key), **options)

    def _shuffle(self, shuffle: Any, /, *args: Any, **kwargs: Any) -> None:
        """NumPy would swap the rows of what is no ndarray through views, and lose some."""
        array = args[0] if args else kwargs.pop("x")
        if not has_no_value(array):
            self._library.call(shuffle, array, *args[1:], **kwargs)
            return
        axis = args[1] if len(args) > 1 else kwargs.get("axis", 0)
        self._library.call(shuffle, order := np.arange(array.shape[axis]))
        array[...] = np.take(array, order, axis)

    def _type(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return type_of(args[0]) if len(args) == 1 else function(*args, **kwargs)

    def _isinstance(self, _: Any, value: Any, kinds: Any) -> bool:
        if is_stand_in(value):
            # An outside `cw.Array` passes as one too.
            own = [type(root.real) for root in self._outside.arrays.state if root.tracer is value]
            return any(issubclass(each, kinds) for each in (type_of(value), *own))
        every = containers.within([kinds, typing.get_args(kinds)])
        if any(
            getattr(each, "_is_protocol", False) is True for each in every
        ):  # it reads attributes
            return bool(self._library.call(isinstance, value, kinds))
        return isinstance(value, kinds)

    def _range(self, function: Any, /, *args: Any) -> Any:
        return function(*map(self._library.unseen, args))

    def _getattr(self, _: Any, owner: Any, name: Any, default: Any = MISSING) -> Any:
        if default is MISSING or (is_stand_in(owner) and hasattr(type_of(owner), name)):
            return self._attributes.get(owner, name)
        if is_stand_in(owner) and type_of(owner) is not type(owner):
            return default
        try:
            return self._attributes.get(owner, name)
        except AttributeError as error:
            if isinstance(error, TraceError) and not is_stand_in(owner):
                raise
            return default

    def _hasattr(self, function: Any, owner: Any, name: Any) -> bool:
        if is_stand_in(owner) and hasattr(type_of(owner), name):
            return True
        return self._getattr(function, owner, name, default := object()) is not default

    def _setattr(self, _: Any, owner: Any, name: Any, value: Any = MISSING) -> None:
        self._attributes.set(owner, name, value)

    def _vars(self, _: Any, *args: Any) -> Any:
        if args:
            return self._attributes.get(args[0], "__dict__")
        self._outside.give_up()
        return sys._getframe(1).f_locals

    def _globals(self, _: Any) -> Any:
        return self._outside.entry(sys._getframe(1).f_globals).real

    def _id(self, _: Any, value: Any) -> int:
        if (slot := self._operators.slot_of(value)) is None:
            self._outside.give_up()
            return id(value)
        return int(self._outside.trace.guard(self._outside.step(id, slot)))

    def _collect(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if function is reversed and classes.has_attributes(type(args[0])):
            return self._by_special_method(function, *args)
        if function is list and args and (stored := stored_in(args[0])) is not None:
            return [stored.sliced(slice(None))]
        made = function(*map(self._operators.iterable, args), **kwargs)
        return self._operators.lists.made(made, *args) if function is list else made

    def _apply(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        args = (bool, *args[1:]) if function is filter and args[0] is None else args
        first = [each if each is None else Callback(each) for each in args[:1]]
        count = 2 if function is functools.reduce else len(args)
        return function(
            *first, *map(self._operators.iterable, args[1:count]), *args[count:], **kwargs
        )

    def _order(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`sorted`, `min` and `max`, which look only at what `key` gives."""
        chooses = function is not sorted and not kwargs
        if chooses and len(args) == 1 and type(args[0]) is GrownList:
            stored = stored_in(args[0])
            if stored is not None and not (stored.record or stored.columns[0].kind):
                return stored.extreme(function)
            return args[0].reduced(functools.partial(self._order, function))
        if chooses and len(args) == 1 and _is_vector(args[0]):
            return numbers.extreme_element(function, args[0])
        args = (self._operators.iterable(args[0]),) if len(args) == 1 else args
        if kwargs.get("key") is not None:
            return function(*args, **{**kwargs, "key": Callback(kwargs["key"])})
        args = (list(args[0]),) if len(args) == 1 else args
        items = args[0] if len(args) == 1 else args
        if function is not sorted and _are_computed(items):
            return functools.reduce(functools.partial(loose.extreme, function), items)
        return self._library.call(function, *args, **kwargs)

    def _sum(self, function: Any, items: Any, /, start: Any = 0) -> Any:
        if type(items) is GrownList:
            if (stored := stored_in(items)) is not None:
                stored.check_sum()
            return items.summed(functools.partial(self._sum, function), start)
        if type(items) is Tracer and items.ndim and _is_long(items):
            first = np.zeros_like(items, shape=()) + start  # each sum keeps the dtype of this one
            total = self._operators.binary("add", start, items.sum(0, first.dtype))
            if type(total) is Tracer and context.current().symbols.moves(rows := items.dims[0]):
                total.cell.is_python = (number_of(rows) < 1) & loose.is_python(start)
            return total
        items = list(self._operators.iterable(items))
        if all(map(is_number, items)) and not any(map(is_stand_in, items)):
            return function(items, start)  # which may compensate for rounding
        return functools.reduce(functools.partial(self._operators.binary, "add"), items, start)

    def _any(self, function: Any, items: Any) -> Any:
        """`any` and `all`."""
        if type(items) is GrownList:
            return items.reduced(functools.partial(self._any, function))
        if _is_vector(items):
            return numbers.LIBRARY[bool](items.any() if function is any else items.all())
        if type(items) in (list, tuple) and _are_computed(items := self._outside.opened(items)):
            truths = map(functools.partial(self._bool, bool), items)
            return functools.reduce(operator.or_ if function is any else operator.and_, truths)
        return self._library.call(function, items)

    def _product(self, function: Any, items: Any, /, *, start: Any = 1) -> Any:
        if type(items) in (list, tuple) and _are_computed(items := self._outside.opened(items)):
            return functools.reduce(operator.mul, items, start)
        return self._by_special_method(function, items, start=start)

    def _iter(self, function: Any, /, *args: Any) -> Any:
        if len(args) == 1:
            return function(self._operators.iterable(args[0]))
        return self._library.call(function, *args)

    def _bool(self, function: Any, value: Any = False) -> Any:
        if numbers.is_computed(value):
            return numbers.LIBRARY[bool](value)
        return bool(self._operators.truth(value))

    def _by_special_method(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = _BY_SPECIAL_METHOD.get(id(function))
        own = self._attributes.special(args[0], name) if name and args else None
        if own and (len(args) == 1 or function is not next):
            return own(*args, **kwargs)
        if function in numbers.LIBRARY and _are_computed([*args, *kwargs.values()]):
            return self._library.call_traced(numbers.LIBRARY[function], *args, **kwargs)
        if function is len and type(items := self._outside.readable(args[0])) is GrownList:
            return number_of(items.length)
        if function is len and isinstance(args[0], Tracer) and args[0].ndim:
            return number_of(args[0].dims[0])
        if function is len and not (is_stand_in(args[0]) or classes.has_attributes(type(args[0]))):
            return len(args[0])
        if function is next and not self._library.is_opaque(args[0]):
            return next(*args)
        varies = any(type(each) is HostScalar for each in args)
        if id(function) in _OF_NUMBERS and varies and not kwargs and all(map(is_number, args)):
            return compute(function, *args)
        if function in (str, repr, format):
            args = tuple(map(plain_if_known, args))
        return self._library.call(function, *args, **kwargs)

    def _pow(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """With a modulus, Python asks only the first operand for its method."""
        if len(args) == 3 and all(map(numbers.is_scalar, args)):
            if all(map(is_number, args)) and HostScalar in map(type, args):
                return compute(pow, *args)
            args = tuple(n.forced() if type(n) in (DeviceNumber, HostScalar) else n for n in args)
        return self._library.call(function, *args, **kwargs)

    def _copy(self, function: Any, value: Any) -> Any:
        kind = type(value)
        own = classes.defines(kind, "__copy__", "__reduce__", "__reduce_ex__", "__getstate__")
        if classes.is_transparent(kind) and not own:
            return self._attributes.copy_of(value)
        return (
            function(value) if kind in classes.CONTAINERS else self._library.call(function, value)
        )

    def _of_fields(self, function: Any, record: Any, /, **options: Any) -> Any:
        """`asdict` and `astuple`, which can work on a copy of a flat record."""
        if classes.is_transparent(type(record)) and not options:
            copy = self._attributes.copy_of(record)
            fields = [getattr(copy, each.name) for each in dataclasses.fields(copy)]
            if not any(map(self._library.is_opaque, containers.within(fields))):
                return function(copy)
        return self._library.call(function, record, **options)

    def _replace(self, function: Any, record: Any, /, **changes: Any) -> Any:
        if not dataclasses.is_dataclass(record):
            return function(record, **changes)
        names = [f.name for f in dataclasses.fields(record) if f.init and f.name not in changes]
        kept = {name: self._outside.opened(self._attributes.get(record, name)) for name in names}
        return self._callee(type(record))(**kept, **changes)

    def _operator(self, function: Any, /, *args: Any) -> Any:
        name = function.__name__.rstrip("_")
        if name == "getitem":
            return self._operators.get_item(*args)
        if name == "setitem":
            return self._operators.set_item(*args)
        if name.startswith("i"):
            return self._operators.in_place(name[1:], *args)
        return self._operators.binary(name, *args)

    def cached(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """An `lru_cache` from outside. What it computes is kept, so it must see no stand-in."""
        outside, reads = self._outside, Intent()
        reads.enter(function.__wrapped__)
        if changed := reads.read & {each.label for each in outside.writes}:
            raise TraceError(
                f"{function.__name__} is cached, so it would not see that {min(changed)} was just "
                "changed; pass that as an argument"
            )

        def operand(value: Any) -> Any:
            if is_stand_in(value) and type_of(value) in (np.ndarray, list):
                raise DTypeError(f"{function.__name__} is cached, and an array is unhashable")
            if is_stand_in(value):
                return value.forced()[()] if not is_number(value) else value.forced()
            if type(value) is tuple:
                return tuple(map(operand, value))
            return value

        def slot_or(value: Any) -> Any:
            found = outside.reached.get(id(value))
            outside.trace.volatile |= found is None and (
                is_users_callable(value) or classes.has_attributes(type(value))
            )
            return found.slot if found else operand(value)

        given = [slot_or(each) for each in (function, *args, *kwargs.values())]
        with context.recording(None):
            slot = outside.step(_call_by_names, tuple(kwargs), *given)
        return outside.reach(slot, (getattr(function, "__name__", None), slot))


def _are_computed(values: Sequence[Any]) -> bool:
    """Whether they are all scalars, and only the device will know some of them."""
    return any(map(numbers.is_computed, values)) and all(map(numbers.is_scalar, values))


def _is_long(array: Tracer) -> bool:
    """Whether to sum its rows as NumPy would. Narrow floats round too coarsely for that."""
    symbols, rows = context.current().symbols, array.dims[0]
    coarse = dtypes.wide(array.dtype) != array.dtype
    return not coarse and (symbols.moves(rows) or symbols.value(rows) > _MAX_ADDED_IN_TURN)


def _is_vector(value: Any) -> bool:
    return type(value) is Tracer and value.ndim == 1 and not value.known


def _call_by_names(names: tuple[str, ...], function: Any, *values: Any) -> Any:
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:])))


def _generators() -> tuple[type, ...]:
    loaded = sys.modules.get("numpy.random")
    return (loaded.Generator, loaded.RandomState) if loaded else ()


_OPERATORS = "add sub mul truediv floordiv mod pow matmul and_ or_ xor getitem setitem"
_OPERATORS += "".join(f" i{name}" for name in IN_PLACE)
_FORMS: dict[int, Callable[..., Any]] = {
    **dict.fromkeys([*_OF_NUMBERS, *_BY_SPECIAL_METHOD], BuiltinForms._by_special_method),
    **dict.fromkeys(map(id, _COLLECTING), BuiltinForms._collect),
    **dict.fromkeys(map(id, _APPLYING), BuiltinForms._apply),
    **dict.fromkeys(map(id, (sorted, min, max)), BuiltinForms._order),
    **dict.fromkeys(map(id, (setattr, delattr)), BuiltinForms._setattr),
    **{id(getattr(operator, name)): BuiltinForms._operator for name in _OPERATORS.split()},
    **{
        id(each): getattr(BuiltinForms, f"_{each.__name__}")
        for each in (type, isinstance, getattr, hasattr, vars, globals, id, sum, iter, bool, range)
    },
    **dict.fromkeys(map(id, (dataclasses.asdict, dataclasses.astuple)), BuiltinForms._of_fields),
    **dict.fromkeys(map(id, (any, all)), BuiltinForms._any),
    id(math.prod): BuiltinForms._product,
    id(pow): BuiltinForms._pow,
    id(copy.copy): BuiltinForms._copy,
    id(dataclasses.replace): BuiltinForms._replace,
}
