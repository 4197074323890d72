"""Sorts the indices of a `cw.Array`, and works out what the basic ones select."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError, Error, IndexingError
from castwise.runtime.rectangles import Rectangle
from castwise.runtime.view_paths import Reshaped, Transposed

_MARGIN = 4
"""There are so few margins up to this width that each can be compiled in."""
_PLAIN_ENDS = {int, type(None)}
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


def margin(key: Any) -> tuple[Any, ...] | None:
    """A basic index as in `Form.views`, if it leaves out at most a few elements at each end."""
    found: list[Any] = []
    for part in parts(key):
        if type(part) is slice:
            start, stop = part.start or 0, -1 if part.stop is None else part.stop
            if not _MARGIN >= start >= 0 > stop >= -_MARGIN:
                return None
            part = part.start, part.stop, part.step
        elif part is not None and part is not ...:
            return None
        found.append(part)
    return tuple(found)


def may_move(key: Any) -> bool:
    """Whether a loop may give it other positions in each round, which are then passed."""
    return is_basic(key) and margin(fixed_ends(key)) is None


def fixed_ends(key: Any) -> Any:
    """With the value that each end of a slice has now, if that is a NumPy integer or an array."""
    if type(key) is tuple:
        return tuple(map(fixed_ends, key))
    if type(key) is not slice or {type(key.start), type(key.stop), type(key.step)} <= _PLAIN_ENDS:
        return key
    ends = (key.start, key.stop, key.step)
    return slice(*[end.__index__() if hasattr(end, "__index__") else end for end in ends])


def composed(shape: tuple[int, ...], first: Any, second: Any) -> tuple[Any, ...] | None:
    """One index for two valid basic ones in turn. None if `second` empties a new axis."""
    outer = _spelt_out(first, len(shape))
    inner = _spelt_out(second, sum(not _is_integer(part) for part in outer))
    extents, joined = iter(shape), list[Any]()
    for part in outer:
        if _is_integer(part):
            joined.append(range(next(extents))[part])
            continue
        while (then := inner.pop(0)) is None:
            joined.append(None)
        if part is not None:
            extent = next(extents)
            joined.append(_as_index(range(extent)[part][then], extent))
        elif type(then) is slice:
            if not range(1)[then]:
                return None
            joined.append(None)
    return (*joined, *inner, ...)


def _spelt_out(key: Any, axes: int) -> list[Any]:
    """With a part for each axis, and no ellipsis."""
    given = list(parts(key))
    rest = [slice(None)] * (axes - sum(part is not None and part is not ... for part in given))
    at = given.index(...) if ... in given else len(given)
    return given[:at] + rest + given[at + 1 :]


def _as_index(places: int | range, extent: int) -> int | slice:
    """A slice's stop counts from the axis's end, as a margin's does."""
    if isinstance(places, int):
        return places
    if not places:
        return slice(0, 0)
    stop = places.stop - extent if 0 <= places.stop < extent else None
    is_from_the_end = places.step < 0 and places.start == extent - 1
    return slice(None if is_from_the_end else places.start, stop, places.step)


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
