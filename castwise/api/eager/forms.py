"""Splits a NumPy call into its form, which is compiled in, and its operands, which are passed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from castwise import tracebacks
from castwise.errors import TraceError
from castwise.frontend.python import frames

FLOATS = (float, complex)
NUMBERS = (int, *FLOATS)
_SIMPLE = frozenset((int, bool, str, type(None), type(...), type))
"""Two values of one of these types mean the same if they are equal."""
_OPERAND = None
_new = tuple.__new__  # a named tuple's own constructor takes twice as long
NONE = (type(None), None)
"""The part of a form that stands for None."""


class Form(NamedTuple):
    """A call without its operands."""

    function: Callable[..., Any]
    positional: tuple[Any, ...]
    named: tuple[tuple[str, Any], ...] = ()
    views: tuple[tuple[Any, ...], ...] = ()
    """If there are any, for each operand the basic indices that it goes through first.

    Each is a tuple, in which a slice is the tuple of its ends and its step.
    """

    def make(self, *operands: Any) -> Any:
        """Makes the call."""
        given = map(_viewed, operands, self.views) if self.views else iter(operands)
        args = [_filled(part, given) for part in self.positional]
        return self.function(*args, **{name: _filled(part, given) for name, part in self.named})


def of_operands(function: Callable[..., Any], count: int) -> Form:
    """For a call that has operands alone."""
    return Form(function, (_OPERAND,) * count)


@functools.lru_cache(maxsize=1024)
def of_ufunc(ufunc: np.ufunc) -> Form:
    return of_operands(ufunc, ufunc.nin)


def split(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    numbers: tuple[type, ...],
    extents: bool = False,
) -> tuple[Form, list[Any]]:
    """The operands are the arrays, and the positional Python numbers of the types `numbers`.

    With `extents`, so are the ints in positional tuples and slices.
    """
    operands: list[Any] = []
    inner = (int,) if extents else ()
    positional, named = [], []
    for value in args:
        positional.append(_part(value, numbers, inner, operands))
    for name, value in kwargs.items():
        kind = type(value)
        named.append((name, (kind, value) if kind in _SIMPLE else _part(value, (), (), operands)))
    return _new(Form, (function, tuple(positional), tuple(named), ())), operands


def _viewed(operand: Any, indices: tuple[Any, ...]) -> Any:
    for index in indices:
        operand = operand[tuple(slice(*part) if type(part) is tuple else part for part in index)]
    return operand


def _part(
    value: Any, numbers: tuple[type, ...], inner: tuple[type, ...], operands: list[Any]
) -> Any:
    """A hashable outline of `value`: `_OPERAND`, or its type and its content."""
    kind = type(value)
    if kind in _SIMPLE and (kind not in numbers or (inner and value == -1)):  # as in `reshape`
        return kind, value
    if kind in numbers or (hasattr(value, "__array__") and not isinstance(value, type)):
        operands.append(value)
        return _OPERAND
    if kind is slice:
        ends = [_part(end, inner, (), operands) for end in (value.start, value.stop)]
        return slice, (*ends, _part(value.step, (), (), operands))
    if isinstance(value, (tuple, list)):
        group = list if isinstance(value, list) else tuple
        return group, tuple([_part(item, inner, inner, operands) for item in value])
    try:
        hash(value)
    except TypeError:
        raise TraceError(f"a {kind.__name__} cannot be combined with a cw.Array") from None
    if _may_change(value):
        operands.append(value)
        return _OPERAND
    return repr(value), value  # the text keeps apart equal values, such as 0.0 and -0.0


def _may_change(value: Any) -> bool:
    """Whether it is a callback or an object of the user's. Such an operand makes a call run at
    once, and be followed as `jit`'s arguments are."""
    if isinstance(value, FunctionType):
        return tracebacks.is_users_file(value.__code__.co_filename)
    if isinstance(value, (type, np.ufunc)):
        return False
    return callable(value) or not frames.is_library(type(value))


def _filled(part: Any, operands: Iterator[Any]) -> Any:
    if part is _OPERAND:
        return next(operands)
    kind, content = part
    if kind not in (slice, tuple, list):
        return content
    items = [_filled(item, operands) for item in content]
    return slice(*items) if kind is slice else kind(items)


@functools.lru_cache(maxsize=1024)
def of_update(ufunc: np.ufunc) -> Form:
    """From a target and the inputs, to what `ufunc(*inputs, out=target)` would leave there."""

    def updated(target: Any, *inputs: Any) -> Any:
        result = target.copy()
        ufunc(*inputs, out=(result,))
        return result

    return of_operands(updated, 1 + ufunc.nin)
