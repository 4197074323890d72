"""Keeps the user's `except` from catching an error that plain Python would not have raised."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.errors import Error, TraceError
from castwise.frontend.flow.stored import Retrace
from castwise.frontend.python import containers, trees
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state.runs import GrownList
from castwise.frontend.tracing import context
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.scalars import HostScalar
from castwise.frontend.tracing.tracer import Tracer

_Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


class Refused(BaseException):
    """Carries a refusal past `except Exception`."""


def _model(value: Any) -> Any:
    """A plain value of the same type and shape."""
    if type(value) is DeviceNumber:
        return value.kind()
    if type(value) is GrownList:
        return []
    if type(value) is HostScalar:  # its trace may have ended
        return value.trace.values[value.slot]
    if not issubclass(type(value), Tracer):
        return value
    array = np.zeros(value.cell.trace.symbols.typical(value.dims), value.dtype)
    array.flags.writeable = value.writable
    return array[()] if value.scalar else array


def _numpy_raises(error: BaseException, call: _Call) -> bool:
    """Whether the same call, on plain values, raises an error of the same built-in class."""
    function, (args, kwargs) = call[0], trees.map_leaves(_model, call[1:])
    try:
        with context.recording(None), warnings.catch_warnings(action="ignore"):
            function(*args, **kwargs)
    except Exception as own:
        base = next(kind for kind in type(own).__mro__ if kind.__module__ == "builtins")
        return not isinstance(own, Error) and isinstance(error, base)
    return False


class Refusals:
    def __init__(self) -> None:
        self.swallowed: BaseException | None = None
        """The first refusal that has reached a `try` or a `with` of the user's."""
        self._failed: tuple[BaseException, _Call | None] | None = None

    def attempt(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function that could be called again, with no harm."""
        try:
            return function(*args, **kwargs)
        except Exception as error:
            self.note(error, (function, args, kwargs))
            raise

    def note(self, error: Exception, call: _Call, *, repeatable: bool = True) -> None:
        """`call` has raised `error`, which its stand-ins may be to blame for."""
        innermost = self._failed is None or self._failed[0] is not error
        if innermost and any(map(is_stand_in, containers.within(call[1:]))):
            self._failed = error, call if repeatable else None

    def check(self, error: BaseException) -> None:
        """`error` is about to reach code of the user's that may drop it."""
        if self.swallowed is None and self.is_refusal(error):
            self.swallowed = error
        if self.swallowed is not None:
            raise Refused from None

    def is_refusal(self, error: BaseException) -> bool:
        if self._failed is None or self._failed[0] is not error:
            return isinstance(error, TraceError | Retrace) or isinstance(
                error.__cause__, TraceError
            )
        call = self._failed[1]
        return call is None or not _numpy_raises(error, call)
