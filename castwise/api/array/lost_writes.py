"""Warns of a write that misses an array whose memory NumPy would have shared with its target."""

from __future__ import annotations

import functools
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

from castwise.api.eager.routes import caller_of
from castwise.frontend.python import frames, trees
from castwise.runtime.device_array import DeviceArray
from castwise.runtime.footprints import Footprint

_COPIES = "a cw.Array's reshapes, transposes and .real and .imag are copies, unlike NumPy's"
_MISSED = (
    f"this write does not reach another array that is still in use: {_COPIES}; write to the array "
    "itself, do both under cw.jit, or call .copy() to say that a copy is meant"
)
_STALE = (
    f"this array has missed a write to the one that it was made from: {_COPIES}; make it again "
    "after the write, or call .copy() to say that a copy is meant"
)


class _Thread(threading.local):
    operands: Any = None
    """Those of the NumPy call that is running."""
    missed: list[DeviceArray] | None = None
    """Those of them that its write has not reached."""


_THREAD = _Thread()


def note_views(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    """`result` is that of one of `VIEWS`, on `args` and `kwargs`."""
    if not args:
        kwargs = dict(kwargs)
        args = (kwargs.pop(next(k for k, v in kwargs.items() if isinstance(v, DeviceArray))),)
    source, others = args[0], args[1:]
    if not isinstance(source, DeviceArray) or source._scalar:
        return
    if (others or kwargs) and _holds_an_array([*others, *kwargs.values()]):
        for each, made in zip(args, result if isinstance(result, tuple) else ()):
            note_views(operation, (each,), {}, made)  # as for `np.atleast_2d(a, b)`
        return
    owner, keys = source._origin()
    whole = owner._footprint = owner._footprint or Footprint.of_original(owner)
    footprints = (whole.part(keys) if keys else whole).views(operation, *others, **kwargs)
    results = result if isinstance(result, (list, tuple)) else (result,)
    for array, footprint in zip(results, footprints):
        if isinstance(array, DeviceArray) and array is not owner and array._base is None:
            array._footprint, array._scalar = footprint, False
            footprint.holders.add(array)


def _holds_an_array(values: Sequence[Any]) -> bool:
    for each in values:
        if _holds_an_array(each) if type(each) in (list, tuple) else isinstance(each, DeviceArray):
            return True
    return False


def is_shared(array: DeviceArray) -> bool:
    """Whether NumPy would keep another living array in the same memory."""
    return array._footprint is not None and len(array._footprint.holders.living()) > 1


def check(array: DeviceArray, keys: tuple[Any, ...]) -> None:
    """Before a write to the part of `array` that these basic indices lead to.

    A copy that is an operand of the write, as in `a += a.T`, is mostly dropped at once. And a
    library that is written for any kind of array relies on no view. Both are left to
    `with_operands`, and so warn only if the other array is read.
    """
    if array._footprint is None or not is_shared(array):
        return
    written = array._footprint.part(keys)
    given = (leaf for leaf in trees.flatten(_THREAD.operands)[0] if isinstance(leaf, DeviceArray))
    operands = {id(leaf._origin()[0]) for leaf in given}
    for other in written.holders.living():
        if other is array or not written.overlaps(other._footprint):
            continue
        is_dropped = id(other) in operands and not other._footprint.is_original
        if not (is_dropped or (_THREAD.operands is not None and is_a_library_calling())):
            _warn(_MISSED)
            return
        _THREAD.missed = [*(_THREAD.missed or ()), other]


def is_a_library_calling() -> bool:
    return _is_installed(caller_of(sys._getframe(1)).f_code.co_filename)


@functools.lru_cache(maxsize=1024)
def _is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def with_operands(
    operands: Any, mark: Callable[[Any], None], call: Callable[..., Any], /, *args: Any
) -> Any:
    """Makes `call`. Afterwards `mark` gets each of the `operands` that has missed its write."""
    if _THREAD.operands is not None:
        return call(*args)
    _THREAD.operands = operands
    try:
        return call(*args)
    finally:
        missed, _THREAD.missed, _THREAD.operands = _THREAD.missed, None, None
        for array in missed or ():
            mark(array)


def warn_of_stale_copy() -> None:
    _warn(_STALE)


def _warn(message: str) -> None:
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and not frames.is_users(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
