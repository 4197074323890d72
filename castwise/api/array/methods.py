"""The methods and properties of `np.ndarray` that a `cw.Array` computes by tracing them."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from castwise import tracebacks
from castwise.api.array import lost_writes
from castwise.api.eager.batches import LazyArray, record
from castwise.api.eager.forms import NUMBERS, of_operands
from castwise.api.eager.routes import caller_of
from castwise.errors import AttributeMissingError
from castwise.runtime.footprints import VIEWS

_PROPERTIES = ("T", "mT", "real", "imag")
_METHODS = """
    all any argmax argmin argpartition argsort astype clip compress conj conjugate cumprod cumsum
    diagonal dot flatten max mean min nonzero prod put ravel repeat reshape round squeeze std sum
    swapaxes take trace transpose var view
""".split()  # noqa: SIM905

RUN_TIME: dict[Any, tuple[tuple[type, ...], bool]] = {
    **dict.fromkeys((np.where, np.clip, "clip", np.full_like), (NUMBERS, False)),
    **dict.fromkeys((np.reshape, "reshape", np.broadcast_to), (NUMBERS, True)),
}
"""The `numbers` and `extents` of the functions, and by name the methods, whose ints are no axes."""


def traced(array_class: type[LazyArray], call: Callable[..., Any]) -> dict[str, Any]:
    """By name. `call` is like `eager.call`, without its first parameter."""

    def method(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        run_time, gives_views = RUN_TIME.get(name, ()), name in VIEWS
        alone = of_operands(function, 1)

        @functools.wraps(getattr(np.ndarray, name), ("__name__", "__doc__"), ())
        def member(*args: Any, **kwargs: Any) -> Any:
            try:
                result = None
                if len(args) == 1 and not kwargs:
                    result = record(array_class, alone, args, caller_of(sys._getframe(1)))
                if result is None:
                    result = call(function, args, kwargs, *run_time)
                if gives_views:
                    lost_writes.note_views(name, args, kwargs, result)
            except Exception as error:
                tracebacks.hide(error)
                raise
            return result

        return member

    found: dict[str, Any] = {name: method(name, caller(name)) for name in _METHODS}
    getters = {name: method(name, operator.attrgetter(name)) for name in _PROPERTIES}
    getters |= {name: _view_for_libraries(getters[name], view) for name, view in _VIEWS.items()}
    return found | {name: property(getter) for name, getter in getters.items()}


_VIEWS: dict[str, Callable[[Any, Any], Any]] = {
    "T": lambda xp, array: xp.permute_dims(array, tuple(reversed(range(array.ndim)))),
    "mT": lambda xp, array: xp.matrix_transpose(array),
}


def _view_for_libraries(
    copy: Callable[[Any], Any], view: Callable[[Any, Any], Any]
) -> Callable[[Any], Any]:
    """SciPy writes through `x.T`, and its user could do nothing about a warning."""

    @functools.wraps(copy)
    def transposed(array: Any) -> Any:
        try:
            if lost_writes.is_a_library_calling():
                return view(array.__array_namespace__(), array)
            return copy(array)
        except Exception as error:
            tracebacks.hide(error)
            raise

    return transposed


@functools.cache
def caller(name: str) -> Callable[..., Any]:
    return lambda array, /, *args, **kwargs: getattr(array, name)(*args, **kwargs)


def refusals(kind: type) -> dict[str, property]:
    """For each attribute of NumPy's arrays that `kind` lacks."""

    def refusal(name: str) -> property:
        @tracebacks.entry
        def refuse(self: object) -> NoReturn:
            raise AttributeMissingError(
                f"a cw.Array has no attribute {name!r}; np.asarray(a) gives a NumPy array"
            )

        return property(refuse)

    missing = (name for name in dir(np.ndarray) if name[0] != "_" and not hasattr(kind, name))
    return {name: refusal(name) for name in missing}
