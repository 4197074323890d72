"""Brings SciPy's traced forms to code that has no source, and so no hooks.

While such code is traced, its variables that hold SciPy's modules and functions hold proxies.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from castwise.frontend.hooks.scipy_calls import ScipyCalls
from castwise.frontend.python import containers
from castwise.frontend.python.captures import Captures
from castwise.frontend.python.stand_ins import Swap, is_stand_in
from castwise.frontend.scipy import names
from castwise.frontend.tracing import context


class _Thread(threading.local):
    calls: ScipyCalls | None = None


_THREAD = _Thread()


def _needs_proxy(value: Any) -> bool:
    if type(value) is ModuleType:
        return value.__name__.partition(".")[0] == "scipy"
    if is_stand_in(value) or isinstance(value, type | np.ufunc):
        return False
    frozen = names.is_frozen_normal(value) or names.unfrozen(value)
    return bool(frozen or (callable(value) and names.names_of(names.ufunc_in(value))))


def _seen(value: Any) -> Any:
    return _Proxy(value) if _needs_proxy(value) else value


class _Proxy:
    """To other threads, and for plain arguments, it does what its original does."""

    __slots__ = ("_original",)

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return _seen(getattr(self._original, name))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function, calls = self._original, _THREAD.calls
        if calls is None or context.THREAD.trace is None:
            return function(*args, **kwargs)
        frozen = function.__self__ if names.unfrozen(function) else None
        given = (args, kwargs, frozen and (frozen.args, frozen.kwds))
        if any(map(is_stand_in, containers.within(given))):
            function = calls.form_of(function) or function
        return _seen(function(*args, **kwargs))


@contextlib.contextmanager
def proxies(captures: Captures, calls: ScipyCalls) -> Iterator[list[Swap]]:
    """The swaps for what the code can reach. This thread's proxies turn to `calls`."""
    outer, _THREAD.calls = _THREAD.calls, calls
    try:
        yield [Swap(*found, _Proxy(found[2])) for found in captures.named(_needs_proxy)]
    finally:
        _THREAD.calls = outer
