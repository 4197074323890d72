"""Whether a value that a trace has assumed is still the same, and if not, how it differs."""

from __future__ import annotations

import enum
import reprlib
import weakref
from types import FunctionType
from typing import Any

import numpy as np


def same_value(left: Any, right: Any) -> bool:
    """Equality for which NaN is NaN, and 0.0 is neither -0.0 nor 0."""
    kind = type(left)
    if kind is not type(right):
        return False
    if kind is float and left and left == right:
        return True
    if issubclass(kind, np.generic):  # NumPy's print options may hide digits
        return bool(left.tobytes() == right.tobytes() and left.dtype == right.dtype)
    if kind in (tuple, list):
        return len(left) == len(right) and all(map(same_value, left, right))
    return repr(left) == repr(right) if kind in (float, complex, slice) else bool(left == right)


def shown(value: Any) -> str:
    """For a message. It runs no code of the user's, and reads nothing from a device."""
    if isinstance(value, np.generic | np.dtype):
        return str(value)
    if type(value) in (bool, int, float, complex, str, bytes, range, slice, type(None)):
        return reprlib.repr(value)
    if type(value) is tuple:
        return f"({', '.join([*map(shown, value[:6]), *['...'] * (len(value) > 6)])})"
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, type | FunctionType | np.ufunc):
        return value.__name__
    return f"an object of type {type(value).__name__}"


class Content:
    """A copy of an array's bytes. It does not keep the array alive."""

    def __init__(self, values: Any) -> None:
        self.form = (values.shape, values.dtype, values.strides)
        self.data = bytearray(values.tobytes())
        self.array = weakref.ref(values)

    def matches(self, values: Any) -> bool:
        if (values.shape, values.dtype, values.strides) != self.form:
            return False
        flat = np.ascontiguousarray(values).reshape(-1)
        return self.data.__eq__(flat.view(np.uint8) if flat.itemsize else b"") is True

    def change(self, values: Any) -> str:
        """How `values` differ, if they do not match."""
        for aspect, old in zip(("shape", "dtype", "strides"), self.form):
            if (new := getattr(values, aspect)) != old:
                return f"changed its {aspect} from {old} to {new}"
        return "changed its elements, and is a constant; as an argument it would need no new trace"

    def values(self) -> Any:
        return np.frombuffer(self.data, self.form[1]).reshape(self.form[0])

    def is_current(self) -> bool:
        """Whether the array that it was copied from still exists, and has not changed."""
        return (values := self.array()) is not None and self.matches(values)


_CONTENTS: weakref.WeakValueDictionary[int, Content] = weakref.WeakValueDictionary()
"""By the array's id, so that all the traces that read an array share one copy."""


def content_of(values: Any) -> Content:
    content = _CONTENTS.get(id(values))
    if content is None or content.array() is not values or not content.matches(values):
        content = _CONTENTS[id(values)] = Content(values)
    return content
