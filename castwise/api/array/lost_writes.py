"""Warns of a write that misses an array whose memory NumPy would have shared with its target."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from castwise.frontend.python import frames, trees
from castwise.runtime.device_array import DeviceArray
from castwise.runtime.footprints import Footprint

_COPIES = "a cw.Array's reshapes and transposes are copies, where NumPy's share their memory"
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


def _footprint_of(array: Any) -> Footprint:
    owner, keys = array._origin()
    if owner._footprint is None:
        owner._footprint = Footprint.contiguous(owner.shape, owner.dtype)
        owner._footprint.holders[id(owner)] = owner
    footprint: Footprint = owner._footprint
    return footprint.part(keys) if keys else footprint


def note_views(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    """`result` is that of one of `VIEWS`, on `args` and `kwargs`."""
    options = dict(kwargs)
    if not args:
        args = (options.pop(next(k for k, v in options.items() if isinstance(v, DeviceArray))),)
    source, *others = args
    if not isinstance(source, DeviceArray) or source._scalar:
        return
    if _holds_an_array([*others, *options.values()]):
        for each, made in zip(args, result if isinstance(result, tuple) else ()):
            note_views(operation, (each,), {}, made)  # as for `np.atleast_2d(a, b)`
        return
    footprints = _footprint_of(source).views(operation, *others, **options)
    for array, footprint in zip(
        result if isinstance(result, (list, tuple)) else [result], footprints
    ):
        if array._origin()[0] is not source._origin()[0]:
            array._footprint, array._scalar = footprint, False
            footprint.holders[id(array)] = array


def _holds_an_array(values: Sequence[Any]) -> bool:
    for each in values:
        if _holds_an_array(each) if type(each) in (list, tuple) else isinstance(each, DeviceArray):
            return True
    return False


def is_shared(array: DeviceArray) -> bool:
    """Whether NumPy would keep another living array in the same memory."""
    return array._footprint is not None and len(array._footprint.holders) > 1


def check(array: DeviceArray, keys: tuple[Any, ...]) -> None:
    """Before a write to the part of `array` that these basic indices lead to.

    A copy that is an operand of the write, as in `a += a.T`, is mostly dropped at once. It is left
    to `with_operands`.
    """
    if array._footprint is None or not is_shared(array):
        return
    written = array._footprint.part(keys)
    given = (leaf for leaf in trees.flatten(_THREAD.operands)[0] if isinstance(leaf, DeviceArray))
    operands = {id(leaf._origin()[0]) for leaf in given}
    for reference in written.holders.valuerefs():
        other = reference()
        if other is None or other is array or not written.overlaps(other._footprint):
            continue
        if id(other) not in operands or other._footprint.is_original:
            _warn(_MISSED)
            return
        _THREAD.missed = [*(_THREAD.missed or ()), other]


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
