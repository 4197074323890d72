"""Sorts the indices of a `cw.Array`, and works out what the basic ones select."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError, Error, IndexingError
from castwise.runtime.rectangles import Rectangle
from castwise.runtime.view_paths import Reshaped, Transposed

_MARGIN = 4
_NO_BYTES = np.dtype([])


def parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_integer(index: object) -> bool:
    return isinstance(index, int | np.integer) and not isinstance(index, bool)


def is_basic(key: Any) -> bool:
    for part in parts(key):
        if not (type(part) in (int, slice) or part is None or part is ... or _is_integer(part)):
            return False
    return True


def is_margin(key: Any) -> bool:
    """Whether a basic index leaves out at most a few elements at each end, as a stencil's does.

    There are so few such that each can be compiled in.
    """
    for part in parts(key):
        if type(part) is slice:
            start, stop = part.start or 0, -1 if part.stop is None else part.stop
            if not (type(start) is type(stop) is int and _MARGIN >= start >= 0 > stop >= -_MARGIN):
                return False
        elif part is not None and part is not ...:
            return False
    return True


def fixed_ends(key: Any) -> Any:
    """With the value that each end of a slice has now, if that is a NumPy integer or an array."""
    if type(key) is tuple:
        return tuple(map(fixed_ends, key))
    if type(key) is not slice:
        return key
    ends = (key.start, key.stop, key.step)
    return slice(*[end.__index__() if hasattr(end, "__index__") else end for end in ends])


def shape_after(shape: tuple[int, ...], key: Any) -> tuple[int, ...]:
    try:
        return np.empty(shape, _NO_BYTES)[key].shape  # type: ignore[no-any-return]
    except (IndexError, TypeError, ValueError) as error:
        raise _refusal(error) from None


def place_of(shape: tuple[int, ...], *keys: Any) -> Rectangle | None:
    """Where the elements are that the keys lead to, if they are basic and run forwards."""
    try:
        are_views = all(type(key) in (Reshaped, Transposed) or is_basic(key) for key in keys)
        return Rectangle.of(shape, keys) if are_views else None
    except (IndexError, TypeError, ValueError) as error:
        raise _refusal(error) from None


def _refusal(error: Exception) -> Error:
    return (ArgumentError if isinstance(error, ValueError) else IndexingError)(str(error))
