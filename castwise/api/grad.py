"""`cw.grad`, `cw.value_and_grad` and `cw.vjp`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.api.array import Array
from castwise.api.jit import Jitted
from castwise.dialects.function import Options
from castwise.errors import ArgumentError, DTypeError
from castwise.frontend import gradients
from castwise.frontend.arguments import Static
from castwise.frontend.python import trees
from castwise.frontend.tracing.context import THREAD
from castwise.frontend.tracing.scalars import is_number
from castwise.ir import dtypes


class _Derived(Jitted[..., Any]):
    """`transform(fn, *settings, ...)`, compiled with the options of `fn` if that is jitted.

    Called within a trace, it is simply a part of that trace, under the rules that hold there.
    """

    def __init__(self, transform: Callable[..., Any], fn: Any, *settings: Any) -> None:
        if not callable(fn):
            raise DTypeError(f"only a function can be differentiated, not {type(fn).__name__}")
        function = functools.partial(transform, fn, *settings)
        functools.update_wrapper(function, fn, updated=())
        inherited = (fn.device, fn.options) if isinstance(fn, Jitted) else (None, Options())
        super().__init__(function, *inherited)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return (super().__call__ if THREAD.trace is None else self.function)(*args, **kwargs)


def _positions(argnums: Any) -> int | tuple[int, ...]:
    several = isinstance(argnums, tuple | list | range)
    numbers = tuple(argnums) if several else (argnums,)
    if not numbers or not all(isinstance(number, int | np.integer) for number in numbers):
        raise DTypeError(f"argnums must be an int or a tuple of ints, not {argnums!r}")
    return tuple(map(int, numbers)) if several else int(argnums)


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Jitted[..., Any]:
    """The gradient of a function that returns a real scalar, as a compiled function.

    argnums: the position of the argument to differentiate by, or a tuple of such for a tuple of
    gradients. A gradient has its argument's nesting, shapes and dtypes. For a complex `x + iy` it
    is `df/dx + i df/dy`.
    """
    return _Derived(gradients.grad, fn, _positions(argnums))


def value_and_grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Jitted[..., Any]:
    """Like `grad`, but the function that it makes returns the value of `fn` and the gradient."""
    return _Derived(gradients.value_and_grad, fn, _positions(argnums))


@functools.lru_cache(maxsize=32)
def _forward(fn: Static) -> _Derived:
    return _Derived(gradients.forward, fn.value)


def _seed(output: Any, cotangent: Any) -> Any:
    """A cotangent in its output's shape and dtype, so that `np.ones` brings in no double."""
    if not (is_number(output) or hasattr(output, "dtype")):
        return None
    dtype, shape = np.result_type(getattr(output, "dtype", output)), np.shape(output)
    if cotangent is None or is_number(cotangent):
        return np.broadcast_to(np.asarray(cotangent or 0).astype(dtype), shape)
    if dtypes.is_inexact(dtype) and np.shape(cotangent) != shape:
        raise ArgumentError(
            f"a cotangent has the shape {np.shape(cotangent)}, but its result has {shape}"
        )
    if isinstance(cotangent, Array) or hasattr(type(cotangent), "__dask_graph__"):
        return cotangent if cotangent.dtype == dtype else cotangent.astype(dtype)
    return np.asarray(cotangent, dtype)


def vjp(fn: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`fn(*primals)`, and a function from a cotangent of that result to a tuple of gradients.

    The cotangent has the result's nesting and shapes. A bool or integer primal gets None.
    """
    if THREAD.trace is not None:
        return gradients.vjp(fn, *primals)
    result, backward = _forward(Static(fn))(*primals)
    outputs, nesting = trees.flatten(result)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        seeds = map(_seed, outputs, gradients.leaves_like(nesting, cotangent))
        found: tuple[Any, ...] = backward(list(seeds))
        return found

    return result, pullback
