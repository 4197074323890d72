"""Names the function of NumPy's or SciPy's whose own code has failed on traced values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from traceback import walk_tb
from typing import Any

import numpy as np

from castwise.errors import TraceError, UnknownFunctionError
from castwise.frontend.hooks import libraries
from castwise.frontend.hooks.plain_arrays import has_no_value
from castwise.frontend.python import containers, frames
from castwise.frontend.scipy import names

_PACKAGES = ("scipy.", "numpy.lib.", "numpy.ma.", "numpy.polynomial.", "numpy.testing.")
"""Their code runs on tracers as it is written. NumPy's other functions dispatch."""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _holder(function: Any) -> Any:
    """The class of a method or of a callable object, and otherwise `function` itself."""
    owner = libraries.receiver_of(function)
    return function if owner is None else owner if isinstance(owner, type) else type(owner)


def _home(function: Any) -> str:
    return f"{getattr(_holder(function), '__module__', None)}."


def _name_of(function: Any) -> str:
    """Such as `scipy.interpolate.CubicSpline`, for that class and for a call of its instance."""
    if found := names.names_of(names.unfrozen(function) or function):
        return found[0]
    holder, modules = _holder(function), _home(function).split(".")
    public = itertools.takewhile(lambda name: name[:1].isalpha() and name != "core", modules)
    is_method = holder is not function and holder is not type(function)
    parts = [*public, holder.__name__, *([function.__name__] if is_method else [])]
    return ".".join(parts).replace("numpy.", "np.", 1)


def may_be_missing(function: Any) -> bool:
    holder = _holder(function)
    return holder is np.vectorize or holder is np.poly1d or _home(function).startswith(_PACKAGES)


def _is_to_blame(error: Exception, function: Any, given: Any) -> bool:
    """Whether the library has failed for want of values, and no code of the user's has."""
    if frames.blamed_place(error.__traceback__) is not None:
        return False
    is_refusal = isinstance(error, TraceError)
    if any(map(has_no_value, containers.within(given))):
        return is_refusal or isinstance(error, TypeError) or not _home(function).startswith("numpy")
    # A value may also have come in an object, or from a callback.
    passed = (frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__))
    return is_refusal and any(str(module).startswith(_PACKAGES) for module in passed)


def call_or_name(call: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`call(function, ...)`. What tracers offer may be enough for the library's code."""
    try:
        return call(function, *args, **kwargs)
    except Exception as error:
        if not _is_to_blame(error, function, (args, kwargs)):
            raise
        inner = next((e for e in _causes(error) if isinstance(e, UnknownFunctionError)), None)
    cause = f"it calls {inner.function}, which cannot be; " if inner else ""
    raise UnknownFunctionError.of(_name_of(function), cause + UnknownFunctionError.OUTSIDE)
