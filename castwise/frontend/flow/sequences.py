"""What a `for` runs over, where its length and its item at any position can be traced."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state.arrays import is_compilable
from castwise.frontend.state.lists import ListTracer
from castwise.frontend.state.runs import Column, GrownList
from castwise.frontend.tracing import context, indices, primitives
from castwise.frontend.tracing.moving import Undecided
from castwise.frontend.tracing.numbers import DeviceNumber, number_of
from castwise.frontend.tracing.scalars import HostScalar
from castwise.frontend.tracing.tracer import Flat, Tracer
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index

_ENDLESS = 2**48


class Counted(NamedTuple):
    length: Index
    """It may be negative where there is no item."""
    item: Callable[[Index], Any]


class Steps(NamedTuple):
    real: Callable[[], Iterable[Any]]
    """Makes the object that Python would iterate over."""
    counted: Callable[[], Counted] | None = None
    length: int | None = None
    """None if it is not known, or only the device will know it."""
    varies: bool = False
    """A number argument or the data gives its length."""
    is_pure: bool = True
    """Taking its items has no effect, and comes to an end."""
    is_iterator: bool = False


def of_value(value: Any, hooks: Any) -> Steps:
    kind = type(value)
    if kind is Steps:
        return value  # type: ignore[no-any-return]
    if kind is range:
        return _range(value.start, value.stop, value.step)
    real = functools.partial(hooks.iterable, value)
    if kind is GrownList and value.one_run is not None:
        return _of_rows(value, value.length, hooks)
    if (kind is Tracer or (kind is np.ndarray and is_compilable(value))) and value.ndim:
        return _of_rows(value, value.dims[0] if kind is Tracer else len(value), hooks)
    if kind is Flat:
        return _of_rows(value, value.count, hooks)
    if kind is ListTracer and value.ndim == 1 and value.cell.first_write is None:
        return _of_numbers(value, hooks)
    sized = kind in (
        list,
        tuple,
        dict,
        str,
        set,
        frozenset,
        *map(type, ({}.items(), {}.values(), {}.keys())),
    )
    return Steps(real, length=len(value) if sized else None, is_pure=sized or is_stand_in(value))


def _of_rows(value: Any, count: Index, hooks: Any) -> Steps:
    symbols = context.current().symbols

    def row(at: Index) -> Any:
        return hooks.items(value)[
            DeviceNumber.of_index(at) if symbols.moves(at) else symbols.value(at)
        ]

    moves = symbols.moves(count)
    length = None if moves else symbols.value(count)
    return Steps(lambda: hooks.iterable(value), lambda: Counted(count, row), length, moves)


def _of_numbers(numbers: ListTracer, hooks: Any) -> Steps:
    """An argument that is a list. Unless its items have one type, it is no array of them."""
    trace, steps = context.current(), _of_rows(numbers, numbers.dims[0], hooks)

    def counted() -> Counted:
        (kind, *others) = trace.guard(trace.tape.record(trace.values, _kinds, numbers.slot))
        if others or kind not in (int, float):
            raise Undecided("the numbers in this list differ in type")
        item = lambda at: Column(Tracer(numbers.node), kind).part(number_of(at))  # noqa: E731
        return Counted(numbers.dims[0], item)

    return steps._replace(real=lambda: _Numbers(numbers, hooks), counted=counted)


class _Numbers:
    """It gives each item as it is by then, since a step may make the argument a list again."""

    def __init__(self, numbers: ListTracer, hooks: Any) -> None:
        self._numbers, self._hooks = numbers, hooks

    def __len__(self) -> int:
        return len(self._hooks.value(self._numbers))

    def __getitem__(self, position: int) -> Any:
        return self._hooks.items(self._numbers)[position]

    def __iter__(self) -> Iterator[Any]:
        return map(
            self.__getitem__, itertools.takewhile(lambda k: k < len(self), itertools.count())
        )


def _kinds(items: list[Any]) -> tuple[type, ...]:
    return tuple(dict.fromkeys(map(type, items)))


def _arange(hooks: Any, *given: Any) -> Steps:
    """Of integers. An item is a NumPy scalar that also serves as an index."""
    steps = _range(*given)

    def counted() -> Counted:
        assert steps.counted is not None
        count, item = steps.counted()
        return Counted(count, lambda at: primitives.cast(item(at), I64))

    return steps._replace(real=lambda: hooks.callee(np.arange)(*given), counted=counted)


def _range(*given: Any) -> Steps:
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    ends = [each if type(each) is int else indices.python_int(each) for each in (start, stop, step)]
    if any(type(each) is DeviceNumber and not each.known for each in ends):
        length = None
    else:
        length = len(range(*(e.sample if type(e) is HostScalar else e for e in ends)))
    counted = lambda: Counted(*indices.range_count(*ends))  # noqa: E731
    return Steps(lambda: range(*ends), counted, length, any(map(is_stand_in, ends)))


def _enumerate(items: Steps, start: Any = 0) -> Steps:
    def counted() -> Counted:
        assert items.counted is not None
        count, item = items.counted()
        return Counted(count, lambda at: (first + number_of(at), item(at)))

    first = indices.python_int(start)
    real = lambda: enumerate(items.real(), first)  # noqa: E731
    return items._replace(real=real, counted=items.counted and counted, is_iterator=True)


def _reversed(items: Steps) -> Steps:
    def counted() -> Counted:
        assert items.counted is not None
        count, item = items.counted()
        return Counted(count, lambda at: item(count - 1 - at))

    real = lambda: reversed(items.real())  # type: ignore[call-overload]  # noqa: E731
    return items._replace(real=real, counted=counted, is_iterator=True)


def _together(
    parts: Sequence[Steps],
    real: Callable[..., Iterable[Any]],
    combine: Callable[[list[Counted]], Counted],
    length: Callable[[list[int]], int],
) -> Steps:
    makers = [each.counted for each in parts if each.counted]
    lengths = [each.length for each in parts if each.length is not None]
    return Steps(
        lambda: real(*(each.real() for each in parts)),
        (lambda: combine([make() for make in makers])) if len(makers) == len(parts) else None,
        length(lengths) if len(lengths) == len(parts) else None,
        any(each.varies for each in parts),
        all(each.is_pure for each in parts),
        is_iterator=True,
    )


def _zipped(parts: list[Counted]) -> Counted:
    count = functools.reduce(context.current().symbols.smaller, (each.length for each in parts))
    return Counted(count, lambda at: tuple(each.item(at) for each in parts))


def _multiplied(parts: list[Counted]) -> Counted:
    symbols = context.current().symbols
    counts = [symbols.larger(each.length, 0) for each in parts]

    def item(at: Index) -> Any:
        items = []
        for part, count in zip(reversed(parts[1:]), reversed(counts[1:])):
            items.append(part.item(at % count))
            at //= count
        return parts[0].item(at), *reversed(items)

    return Counted(math.prod(counts), item)


def _product(parts: Sequence[Steps]) -> Steps:
    found = _together(parts, itertools.product, _multiplied, math.prod)
    divisors = all(each.length for each in parts[1:])
    return found if divisors and found.length != 0 else found._replace(counted=None)


def _pool(value: Any) -> Any:
    """`product` takes all the elements before its first step."""
    return value.copy() if type(value) in (Tracer, np.ndarray) and value.ndim == 1 else value


def _ndenumerate(array: Tracer) -> Steps:
    positions = _product([_range(extent) for extent in array.shape])

    def counted() -> Counted:
        assert positions.counted is not None
        count, position = positions.counted()
        return Counted(count, lambda at: (key := position(at), array[key]))

    real = lambda: ((key, array[key]) for key in positions.real())  # noqa: E731
    return positions._replace(real=real, counted=positions.counted and counted)


def _count(start: Any = 0, step: Any = 1) -> Steps:
    """No loop lasts long enough to reach the end of this range."""
    steps = _range(start, start + step * _ENDLESS, step)
    return steps._replace(
        real=lambda: itertools.count(start, step), varies=True, is_pure=False, is_iterator=True
    )


def _is_int(value: Any) -> bool:
    return (value.imitated if is_stand_in(value) else type(value)) is int


def _is_small(value: Any) -> bool:
    return type(value) is int and abs(value) <= 1024


def describe(function: Any, hooks: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The `Steps` of `function(*args)`, or else what that call gives."""
    if function is range and not kwargs and 1 <= len(args) <= 3:
        return _range(*map(hooks.operand, args))
    if function is np.arange and not kwargs and 1 <= len(args) <= 2 and all(map(_is_int, args)):
        return _arange(hooks, *args)
    if function is itertools.count and not kwargs and all(map(_is_small, args)) and all(args[1:]):
        return _count(*args)
    if function is np.ndenumerate and [*map(type, args)] == [Tracer] and args[0].ndim:
        return _ndenumerate(args[0])
    if function is np.ndindex and args and not kwargs:
        shape = args[0] if len(args) == 1 and type(args[0]) is tuple else args
        if shape and all(type(n) not in (int, HostScalar) or n >= 0 for n in shape):
            return _product([_range(extent) for extent in shape])
    elif function is enumerate and 1 <= len(args) + len(kwargs) <= 2 and kwargs.keys() <= {"start"}:
        return _enumerate(of_value(args[0], hooks), *args[1:], **kwargs)
    elif function is reversed and len(args) == 1:
        if (items := of_value(args[0], hooks)).counted and not items.is_iterator:
            return _reversed(items)
    elif function is zip and args and kwargs.keys() <= {"strict"}:
        parts = [of_value(each, hooks) for each in args]
        found = _together(parts, functools.partial(zip, **kwargs), _zipped, min)
        equal = found.length is not None and all(each.length == found.length for each in parts)
        return found if equal or not kwargs.get("strict") else found._replace(counted=None)
    elif function is itertools.product and args and kwargs.keys() <= {"repeat"}:
        parts = [of_value(_pool(each), hooks) for each in args] * kwargs.get("repeat", 1)
        if parts and all(each.is_pure for each in parts):
            return _product(parts)
    given = (each.real() if type(each) is Steps else each for each in args)
    return hooks.value(hooks.callee(function)(*given, **kwargs))


DESCRIBED = (
    range,
    enumerate,
    reversed,
    zip,
    itertools.product,
    np.ndindex,
    np.ndenumerate,
    np.arange,
    itertools.count,
)
