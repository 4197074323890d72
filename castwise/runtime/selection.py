"""Which devices there are, and which one a user means."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from castwise.errors import ArgumentError, DeviceError
from castwise.runtime import drivers
from castwise.runtime.binding import cl, refuse_after_fork
from castwise.runtime.device import Device
from castwise.tracebacks import entry

_lock = threading.RLock()
_by_queue: weakref.WeakValueDictionary[int, Device] = weakref.WeakValueDictionary()


def _label(handle: Any) -> str:
    return f"{handle.platform.name.strip()}: {handle.name.strip()}"


def _reveal(name: str) -> None:
    """Mesa hides its CPU device, unless it is told otherwise before the first query."""
    if name.lower() in ("rusticl", "llvmpipe") and not cl.loaded:
        os.environ.setdefault("RUSTICL_ENABLE", "llvmpipe")


@functools.cache
def _listed() -> list[Any]:
    """Every device that a driver lists, best first, whether or not it works."""
    _reveal(os.environ.get("CASTWISE_DEVICE", ""))
    cl.loaded = True
    platforms: dict[tuple[str, str], list[Any]] = {}  # a platform can be listed twice
    with contextlib.suppress(cl.Error):  # having no platform, or no device, is an error in OpenCL
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                platforms.setdefault((platform.name, platform.version), platform.get_devices())
    return sorted((each for found in platforms.values() for each in found), key=drivers.rank_of)


@functools.cache
def _untried(handle: Any) -> Device:
    context = cl.Context([handle])  # Intel's queues do not keep their context alive
    return _on_queue(cl.CommandQueue(context))


@functools.cache
def _opened(handle: Any) -> Device | str:
    """The device, or why it does not work."""
    try:
        device = _untried(handle)
        device.try_out()
    except (cl.Error, DeviceError) as error:
        return f"{_label(handle)} does not work ({str(error).splitlines()[0]})"
    return device


def _on_queue(queue: Any) -> Device:
    cl.loaded = True
    device = _by_queue[queue.int_ptr] = _by_queue.get(queue.int_ptr) or Device(queue)
    return device


def _working(handles: Iterable[Any]) -> Iterator[Device]:
    return (device for device in map(_opened, handles) if isinstance(device, Device))


@entry
def devices() -> list[Device]:
    """The devices that build and run a kernel, best first."""
    refuse_after_fork()
    with _lock:
        return list(_working(_listed()))


def select_device(choice: Any = None, *, to_build: bool = False) -> Device:
    """The device for `device=`: None, part of a name, a `Device` or a pyopencl command queue.

    `to_build` says that kernels are about to be built, whose build the device's trial may share.
    """
    refuse_after_fork()
    if isinstance(choice, Device):
        return choice
    if choice is None:
        choice = os.environ.get("CASTWISE_DEVICE", "")
    with _lock:
        if isinstance(choice, str):
            return _named_to_build(choice) if to_build else _named(choice)
        if isinstance(choice, cl.CommandQueue):
            device = _on_queue(choice)
            device.try_out()
            return device
    raise ArgumentError(
        "device must be part of a platform's or device's name, one of cw.devices() or a "
        f"pyopencl.CommandQueue, not {type(choice).__name__}"
    )


def _matching(part: str) -> list[Any]:
    _reveal(part)
    alias = "portable computing" if part == "pocl" else part
    matches = [handle for handle in _listed() if alias in handle.platform.name.lower()]
    matches += [handle for handle in _listed() if part in handle.name.lower()]
    return list(dict.fromkeys(matches))


@functools.lru_cache(maxsize=64)
def _named_to_build(text: str) -> Device:
    """With one candidate the trial cannot change the choice, and so it can wait."""
    matches = _matching(text.strip().lower())
    if len(matches) == 1:
        with contextlib.suppress(cl.Error):
            device = _untried(matches[0])
            device.confirm = functools.partial(select_device, text)
            return device
    return _named(text)


@functools.lru_cache(maxsize=64)
def _named(text: str) -> Device:
    part = text.strip().lower()
    matches = _matching(part)
    if device := next(_working(matches), None):
        return device
    causes = "".join(f"; {_opened(handle)}" for handle in matches)
    if others := [_label(handle) for handle in _listed() if handle not in matches]:
        hint = ". Rusticl's CPU device needs RUSTICL_ENABLE=llvmpipe" * (part == "rusticl")
        raise DeviceError(
            f"no working device matches {text!r}{causes}; choose from {'; '.join(others)}{hint}"
        )
    raise DeviceError(f"no OpenCL device works{causes}. {drivers.installation_advice()}")
