"""Sends a NumPy call on traced values to its implementation, or says why there is none."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from castwise.errors import TraceError, UnknownFunctionError
from castwise.frontend.python import trees
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing import callers, context
from castwise.frontend.tracing.moving import Undecided, undecided


def call_function(function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    trace = context.THREAD.trace
    implementation = None if trace is None else trace.library.get(function)
    module = getattr(function, "__module__", None) or "numpy"
    name = f"{module.replace('numpy', 'np', 1)}.{function.__name__}"
    if implementation is None:
        return unsupported(name, function, arguments, options)
    return call_implementation(name, implementation, arguments, options)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    trace = context.THREAD.trace
    if trace is None:
        return unsupported(ufunc.__name__, getattr(ufunc, method), inputs, options)
    if method == "__call__" and ufunc.signature is None:
        return trace.library[np.ufunc](ufunc, *inputs, **options)
    if len(options.get("out", ())) == 1:
        options["out"] = options["out"][0]
    if method == "__call__":
        return call_function(ufunc, inputs, options)
    name = f"np.{ufunc.__name__}.{method}"
    implementation = trace.library.get(getattr(np.ufunc, method))
    if implementation is None:
        return unsupported(name, getattr(ufunc, method), inputs, options)
    return call_implementation(name, implementation, (ufunc, *inputs), options)


def call_implementation(
    name: str, target: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    try:
        return callers.call(name, target, arguments, options)
    except Undecided as error:
        error.message = undecided(name).message
        raise
    except TypeError:
        try:
            inspect.signature(target).bind(*arguments, **options)
        except TypeError as error:
            raise TraceError(f"{name} cannot be compiled with these arguments: {error}") from None
        raise


def unsupported(
    name: str, function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    """NumPy computes it now if its operands are constants. Anything else is refused."""
    leaves, structure = trees.flatten((tuple(arguments), dict(options)))
    if not all(leaf.known for leaf in leaves if is_stand_in(leaf)):
        context.current()  # outside any trace, the cause is another
        raise UnknownFunctionError.of(name)
    values = [leaf.forced() if is_stand_in(leaf) else leaf for leaf in leaves]
    arguments, options = trees.unflatten(structure, values)
    with context.recording(None):
        return function(*arguments, **options)
