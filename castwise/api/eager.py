"""NumPy calls on device arrays outside `jit`: each form of call becomes a small jitted function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from castwise.api.calls import CallCache
from castwise.api.prepared import ArrayClass
from castwise.dialects.function import Options
from castwise.errors import Error, TraceError, UnknownFunctionError
from castwise.frontend.python.frames import user_place
from castwise.ir import dtypes
from castwise.runtime.device_array import DeviceArray

_OPERAND = object()


class _Fixed(NamedTuple):
    """A value that is compiled in. `text` keeps apart equal values: 1 and True, 0.0 and -0.0."""

    value: Any
    text: str


class _Group(NamedTuple):
    kind: type
    items: tuple[Any, ...]


def _form(value: Any, numbers: tuple[type, ...], operands: list[Any]) -> Any:
    """A hashable outline of `value`, whose arrays and `numbers` move to `operands`."""
    if type(value) in numbers or (hasattr(value, "__array__") and not isinstance(value, type)):
        operands.append(value)
        return _OPERAND
    if isinstance(value, slice):
        value, kind = (value.start, value.stop, value.step), slice
        return _Group(kind, tuple(_form(item, (), operands) for item in value))
    if isinstance(value, tuple | list):
        group = list if isinstance(value, list) else tuple
        return _Group(group, tuple(_form(item, (), operands) for item in value))
    try:
        hash(value)
    except TypeError:
        raise TraceError(f"a {type(value).__name__} cannot be combined with a cw.Array") from None
    return _Fixed(value, repr(value))


def _filled(form: Any, operands: Iterator[Any]) -> Any:
    if form is _OPERAND:
        return next(operands)
    if isinstance(form, _Fixed):
        return form.value
    items = [_filled(item, operands) for item in form.items]
    return slice(*items) if form.kind is slice else form.kind(items)


@functools.lru_cache(maxsize=512)
def _cache_for(
    array_class: ArrayClass,
    function: Callable[..., Any],
    positional: tuple[Any, ...],
    named: tuple[tuple[str, Any], ...],
    fp64: str,
) -> CallCache:
    def eager(*operands: Any) -> Any:
        given = iter(operands)
        args = [_filled(form, given) for form in positional]
        kwargs = {name: _filled(form, given) for name, form in named}
        result = function(*args, **kwargs)
        return result if kwargs.get("out") is None else None

    return CallCache(eager, Options(fp64=fp64), None, array_class)


def call(
    array_class: ArrayClass,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    numbers: tuple[type, ...] = (float, complex),
) -> Any:
    """Positional Python numbers of the types `numbers` are run-time values, and build nothing."""
    operands: list[Any] = []
    positional = tuple([_form(value, numbers, operands) for value in args])
    named = tuple([(name, _form(value, (), operands)) for name, value in kwargs.items()])
    try:
        cache = _cache_for(array_class, function, positional, named, _fp64_mode(operands))
        result = cache.call(tuple(operands), {})
    except Error as error:
        error.place = error.place and user_place(error.place, None)
        if isinstance(error, UnknownFunctionError):  # the user has written no compiled function
            remedy = "pass it np.asarray(a), a copy on the host"
            raise UnknownFunctionError.of(error.function, remedy, error.place) from None
        raise
    out = kwargs.get("out")
    if out is None:
        return result
    return out[0] if isinstance(out, tuple) and len(out) == 1 else out


def _fp64_mode(operands: list[Any]) -> str:
    """Arithmetic on emulated or demoted float64 stays in that form."""
    stored = (value._data for value in operands if isinstance(value, DeviceArray))
    forms = {data.storage.floats for data in stored if dtypes.is_double(data.dtype)}
    return "emulate" if 2 in forms else "demote" if forms == {1} else "auto"


def outline(value: Any) -> Any:
    """A NumPy array of the same shape and dtype, which takes no memory."""
    return np.broadcast_to(np.zeros((), value.dtype), value.shape)
