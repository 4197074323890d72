"""Everything that castwise raises or warns about."""

import builtins
import functools
import importlib
import re
from typing import Any, NamedTuple, Self


class Place(NamedTuple):
    """A position in the user's Python or IR file."""

    file: str
    line: int
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f":{self.column}" if self.column else "")


class Error(Exception):
    """Base of every error. `place` is the user's line, where one is to blame."""

    raises = ""
    """If a check in a compiled program failed, the text that it has in the IR."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        Exception.__init__(self, message)
        self.message = message
        self.place = place

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class DTypeError(Error, TypeError):
    """A dtype, or a combination of dtypes, is not allowed here."""


class TraceError(Error, TypeError):
    """The Python code does something that cannot be compiled."""


class UnknownFunctionError(TraceError):
    """A function of NumPy's or SciPy's that has no traced form."""

    function: str

    OUTSIDE = "call it outside the compiled function, and pass its result in"

    @classmethod
    def of(cls, function: str, remedy: str = OUTSIDE, place: Place | None = None) -> Self:
        error = cls(f"{function} cannot be compiled: {remedy}", place)
        error.function = function
        return error


class PlainArrayError(TraceError):
    """A traced array would have to become a NumPy array, or be written into one."""


class TruthError(TraceError, ValueError):
    """An array with axes is tested by `if`."""


class SharedMemoryError(TraceError):
    """A write to one array would miss another that shares its memory."""


class AttributeMissingError(TraceError, AttributeError):
    """An array attribute or method that castwise does not have."""


class ArgumentError(Error, ValueError):
    """A shape, an option or a value is wrong."""


class IndexingError(Error, IndexError):
    """An index is out of range or malformed."""


class AxisError(Error, ValueError, IndexError):
    """An axis that the array does not have."""


class RangeError(Error, OverflowError):
    """A number does not fit the type that it must take."""


class IRError(Error, ValueError):
    """The IR is malformed, or is not in the form that a pass needs."""


class DeviceError(Error, RuntimeError):
    """No device works, or the device cannot do what was asked."""


class DeviceMemoryError(DeviceError, MemoryError):
    """The device cannot hold the data."""


class PrecisionWarning(UserWarning):
    """float64 is being computed as float32, because the device has no double."""


class _FailedCheck(Error):
    """Base of the classes that are made on demand, which pickle cannot find by name."""

    def __reduce__(self) -> tuple[Any, ...]:
        return failed_check, (self.raises,)


@functools.cache
def _class_for(kind: str) -> type[Error]:
    """An `Error` that is also Python's or NumPy's exception `kind`, or else a `ValueError`."""
    named = {"IndexError": IndexingError, "ValueError": ArgumentError, "OverflowError": RangeError}
    home = importlib.import_module("numpy.linalg") if kind == "LinAlgError" else builtins
    builtin = getattr(home, kind, None)
    is_exception = isinstance(builtin, type) and issubclass(builtin, Exception)
    if kind in named or not is_exception or builtin is ExceptionGroup:
        return named.get(kind, ArgumentError)
    assert builtin is not None
    return type(kind, (_FailedCheck, builtin), {"__module__": __name__})


def failed_check(raises: str) -> Error:
    """The error that a check's `raises` stands for, such as `IndexError: model.py:7: text`."""
    kind, _, message = raises.partition(": ")
    place = None
    if found := re.match(r"(.*?):(\d+): ", message):
        place, message = Place(found[1], int(found[2])), message[found.end() :]
    error = _class_for(kind)(message, place)
    error.raises = raises
    return error


def printable(text: str) -> str:
    """A name or a line of the user's must not steer the terminal, or fail to encode."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
