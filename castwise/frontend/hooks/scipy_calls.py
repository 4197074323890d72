"""Sends a call of SciPy's to its traced form, or says that it has none."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from castwise.errors import TraceError, UnknownFunctionError
from castwise.frontend.hooks.libraries import Nature
from castwise.frontend.hooks.library_calls import LibraryCalls
from castwise.frontend.hooks.missing import call_or_name
from castwise.frontend.hooks.plain_arrays import has_no_value
from castwise.frontend.hooks.refusals import Refusals
from castwise.frontend.numpy.labelled.tracer import without_labels
from castwise.frontend.python import containers
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.scipy import names, portable, sparse
from castwise.frontend.scipy.catalogue import SCIPY
from castwise.frontend.state.outside import Outside
from castwise.frontend.tracing.dispatch import call_implementation
from castwise.frontend.tracing.scalars import HostScalar, compute, is_number
from castwise.frontend.tracing.tracer import Tracer

_WRITTEN = ("out", "output")
"""The parameters for an array that gets the result."""


def _is_traced(held: list[Any]) -> bool:
    """A call that has only numbers and constants is the host's business."""
    kinds = {type(each) for each in held if is_stand_in(each)}
    return bool(kinds - {HostScalar}) or (bool(kinds) and np.ndarray in map(type, held))


def _by_position(function: Any, keywords: tuple[str, ...], *given: Any) -> Any:
    """The last of `given` are passed by these `keywords`."""
    count = len(given) - len(keywords)
    return function(*given[:count], **dict(zip(keywords, given[count:])))


class ScipyCalls:
    def __init__(self, outside: Outside, library: LibraryCalls, refusals: Refusals) -> None:
        self._outside, self._library, self._refusals = outside, library, refusals

    def form_of(self, function: Any) -> Callable[..., Any] | None:
        """What to call in place of `function`, if that is a public function of SciPy's."""
        function = names.ufunc_in(function)
        if general := names.unfrozen(function):
            return functools.partial(self._of_frozen, function, general)
        is_dot = type(function) is MethodType and function.__name__ == "dot"
        if is_dot and sparse.is_sparse(function.__self__):
            return functools.partial(self._dot, function)
        other_class = isinstance(function, type) and not names.is_sparse_class(function)
        if other_class or not (found := names.names_of(function)):
            return None
        if type(function) is np.ufunc:  # the tracers get it as they get NumPy's
            return functools.partial(self._library.call, function)
        if found == ["scipy.stats.norm"]:  # it only keeps its arguments
            return function  # type: ignore[no-any-return]
        if name := next(filter(SCIPY.__contains__, found), None):
            return functools.partial(self._implemented, name, function)
        if portable.is_enabled_for(function):
            return functools.partial(self._portable, function)
        return functools.partial(call_or_name, self._library.call, function)

    def _portable(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Under `SCIPY_ARRAY_API=1`, SciPy computes on traced arrays through their namespace."""
        args, kwargs = self._library.ready(args, kwargs)
        held, call = list(containers.within((args, kwargs))), self._library.call
        if any(map(has_no_value, held)):
            portable.check_axis(function, held, kwargs)
            if portable.is_pure(function, held):
                call = functools.partial(self._library.call_as, Nature.GENERIC)
                args = tuple(map(portable.passed, args))
                kwargs = {name: portable.passed(each) for name, each in kwargs.items()}
        return call_or_name(call, function, *args, **kwargs)

    def _dot(self, method: Any, other: Any) -> Any:
        if isinstance(other, Tracer):
            return sparse.traced_if_sparse(method.__self__).dot(other)
        return self._library.call(method, other)

    def _of_frozen(self, method: Any, general: Any, /, *args: Any, **kwargs: Any) -> Any:
        (name,), frozen = names.names_of(general), method.__self__
        if name in SCIPY and len(given := [*args, *kwargs.values()]) == 1:
            return self._implemented(name, general, *given, *frozen.args, **frozen.kwds)
        if any(map(has_no_value, containers.within((frozen.args, frozen.kwds)))):
            raise UnknownFunctionError.of(name)
        return call_or_name(self._library.call, method, *args, **kwargs)

    def _implemented(self, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self._library.ready(args, kwargs)
        held = list(containers.within((args, kwargs)))
        if _is_traced(held):
            for each in held:
                self._library.unseen(each)
            given = without_labels(self._with_targets(SCIPY[name], args, kwargs))
            try:
                return call_implementation(name, SCIPY[name], *given)
            except Exception as error:
                if any(map(has_no_value, held)) or not isinstance(error, TraceError):
                    self._refusals.note(error, (function, args, kwargs))
                    raise
        numbers = [*args, *kwargs.values()]
        varies = HostScalar in map(type, numbers) and all(map(is_number, numbers))
        if varies and name.startswith("scipy.stats."):  # the host repeats it in each call
            return compute(functools.partial(_by_position, function, tuple(kwargs)), *numbers)
        result = self._library.call_as(Nature.PURE, function, *args, **kwargs)
        if sparse.is_sparse(result):  # it may have kept the arrays that it was given
            kept = containers.within(vars(result).values())
            self._outside.arrays.in_matrices += [each for each in kept if type(each) is np.ndarray]
        return result

    def _with_targets(self, implementation: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        """A plain array that is to get the result is replaced by a tracer."""
        order = list(inspect.signature(implementation).parameters)

        def passed(name: str | None, value: Any) -> Any:
            written = name in _WRITTEN and type(value) is np.ndarray
            return self._outside.arrays.lift(value) if written else value

        positional = (passed(order[k] if k < len(order) else None, a) for k, a in enumerate(args))
        return tuple(positional), {name: passed(name, each) for name, each in kwargs.items()}
