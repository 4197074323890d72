"""`cw.disable_jit`: compiled functions run as the plain NumPy that they are written in."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from castwise.frontend.hooks import libraries
from castwise.frontend.python import containers, trees
from castwise.frontend.python.equality import Content
from castwise.frontend.tracing.context import THREAD
from castwise.ir import dtypes
from castwise.runtime.data import DeviceData
from castwise.runtime.device_array import DeviceArray
from castwise.runtime.interchange import from_pyopencl, is_pyopencl
from castwise.runtime.view_paths import followed

DISABLED: contextvars.ContextVar[bool] = contextvars.ContextVar("castwise.disable_jit")
"""It is unset outside `disable_jit`, where the environment decides."""


@contextlib.contextmanager
def disable_jit() -> Iterator[None]:
    """A context in which compiled functions run as plain NumPy, so `print` and pdb see values.

    It holds for the thread or the task that enters it. Derivatives and `vmap` are still compiled.
    """
    token = DISABLED.set(True)
    try:
        yield
    finally:
        DISABLED.reset(token)


def is_disabled_by_environment() -> bool:
    return os.environ.get("CASTWISE_DISABLE_JIT", "") not in ("", "0")


def can_run_plainly(function: Callable[..., Any]) -> bool:
    """A transform has a meaning only in a trace, and so has all that is called from one."""
    while isinstance(function, functools.partial):
        function = function.func
    return THREAD.trace is None and not libraries.is_own(function)


def run_plainly(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    array_class: Callable[..., DeviceArray],
) -> Any:
    """Device arrays among the arguments come to the host, and the results then go to the device."""
    if not _holds_device_arrays((args, kwargs)):
        return function(*args, **kwargs)
    visit = _HostVisit(array_class)
    args, kwargs = visit.to_host((args, kwargs))
    try:
        return visit.to_device(function(*args, **kwargs))
    finally:
        visit.write_back()


def _is_on_device(value: Any) -> bool:
    return isinstance(value, DeviceArray) or is_pyopencl(value)


def _holds_device_arrays(tree: Any) -> bool:
    return any(map(_is_on_device, trees.flatten(tree)[0]))


class _HostVisit:
    """The host's copies of one call's device arrays, and of the containers that hold them."""

    def __init__(self, array_class: Callable[..., DeviceArray]) -> None:
        self._array_class = array_class
        self._copies: dict[int, Any] = {}
        """By the id of an argument, or of something in one."""
        self._originals: dict[int, Any] = {}
        """By the id of its copy."""
        self._owners: dict[int, tuple[DeviceArray, Any, Content]] = {}
        """Each array that owns its elements, with its copy and what that held at first."""
        self._containers: list[tuple[Any, list[Any]]] = []
        """Each copy of a list or a dict, with what it held at first."""

    def to_host(self, value: Any) -> Any:
        if id(value) not in self._copies and _holds_device_arrays(value):
            made = self._download(value) if _is_on_device(value) else _mapped(self.to_host, value)
            self._copies[id(value)], self._originals[id(made)] = made, value
            if isinstance(made, list | dict):
                self._containers.append((made, containers.content(made)))
        return self._copies.get(id(value), value)

    def _download(self, array: Any) -> Any:
        """Views of one array become views of one copy, and so see each other's writes."""
        if is_pyopencl(array):
            array = self._array_class(from_pyopencl(array, None), False)
        owner, keys = array._origin()
        if id(owner) not in self._owners:
            values = owner._data.download().copy()
            self._owners[id(owner)] = owner, values, Content(values)
        view = followed(self._owners[id(owner)][1], keys)
        return view[()] if array._scalar else view

    def to_device(self, value: Any) -> Any:
        if id(value) in self._originals:
            return self._originals[id(value)]
        if isinstance(value, np.ndarray | np.generic) and dtypes.is_supported(value.dtype):
            device = next(iter(self._owners.values()))[0]._data.device
            data = DeviceData.upload(device, np.asarray(value))
            return self._array_class(data, isinstance(value, np.generic))
        return value if trees.flatten(value)[1] is None else _mapped(self.to_device, value)

    def write_back(self) -> None:
        for owner, values, before in self._owners.values():
            if not before.matches(values):
                owner._assign(values)
        for made, items in self._containers:
            if not containers.same_items(now := containers.content(made), items):
                old = {id(item) for item in items} - self._originals.keys()
                given = (item if id(item) in old else self.to_device(item) for item in now)
                containers.fill(self._originals[id(made)], *given)


def _mapped(function: Callable[[Any], Any], container: Any) -> Any:
    """A tuple, a list or a dict of the same class. It is `container` itself if no item changes."""
    items = containers.content(container)
    mapped = list(map(function, items))
    if containers.same_items(mapped, items):
        return container
    if isinstance(container, tuple):
        return containers.make_tuple(type(container), *mapped)
    containers.fill(made := copy.copy(container), *mapped)
    return made
