"""`cw.grad`, `cw.value_and_grad` and `cw.vjp`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise import tracebacks
from castwise.api.array import Array
from castwise.api.jit import Jitted
from castwise.dialects.function import Options
from castwise.errors import DTypeError
from castwise.frontend import gradients
from castwise.frontend.arguments import Static
from castwise.frontend.python import trees
from castwise.frontend.tracing.context import THREAD
from castwise.frontend.tracing.scalars import is_number
from castwise.ir import dtypes


def expect_function(fn: Any) -> Any:
    if not callable(fn):
        raise DTypeError(
            f"only a function can be differentiated or mapped, not {type(fn).__name__}"
        )
    return fn


class Derived(Jitted[..., Any]):
    """`transform(fn, *settings, ...)`, compiled with the options of `fn` if that is jitted.

    Called within a trace, it is simply a part of that trace, under the rules that hold there.
    """

    def __init__(self, transform: Callable[..., Any], fn: Any, *settings: Any) -> None:
        function = functools.partial(transform, expect_function(fn), *settings)
        functools.update_wrapper(function, fn, updated=())
        inherited = (fn.device, fn.options) if isinstance(fn, Jitted) else (None, Options())
        super().__init__(function, *inherited)

    @tracebacks.entry
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return (super().__call__ if THREAD.trace is None else self.function)(*args, **kwargs)


def positions(argnums: Any, option: str = "argnums") -> int | tuple[int, ...]:
    several = isinstance(argnums, tuple | list | range)
    numbers = tuple(argnums) if several else (argnums,)
    if not numbers or not all(isinstance(number, int | np.integer) for number in numbers):
        raise DTypeError(f"{option} must be an int or a tuple of ints, not {argnums!r}")
    return tuple(map(int, numbers)) if several else int(argnums)


@tracebacks.entry
def grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Jitted[..., Any]:
    """The gradient of a function that returns a real scalar, as a compiled function.

    argnums: the position of the argument to differentiate by, or a tuple of such for a tuple of
    gradients. A gradient has its argument's nesting, shapes and dtypes. For a complex `x + iy` it
    is `df/dx + i df/dy`.
    has_aux: `fn` returns `(scalar, aux)`, and the new function `(gradient, aux)`.
    """
    return Derived(gradients.grad_and_aux if has_aux else gradients.grad, fn, positions(argnums))


@tracebacks.entry
def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Jitted[..., Any]:
    """Like `grad`, but the function that it makes returns what `fn` does, and the gradient."""
    transform = gradients.value_aux_and_grad if has_aux else gradients.value_and_grad
    return Derived(transform, fn, positions(argnums))


@functools.lru_cache(maxsize=32)
def derived_once(transform: Callable[..., Any], fn: Static, has_aux: bool) -> Derived:
    """For the transforms that are called with the function each time."""
    return Derived(transform, fn.value, has_aux)


def _seed(value: Any, seed: Any) -> Any:
    """A cotangent in its output's shape and dtype, so that `np.ones` brings in no double."""
    if not (is_number(value) or hasattr(value, "dtype")):
        return None
    dtype, shape = np.result_type(getattr(value, "dtype", value)), np.shape(value)
    if seed is None or is_number(seed):
        return np.broadcast_to(np.asarray(seed or 0).astype(dtype), shape)
    if dtypes.is_inexact(dtype) and np.shape(seed) != shape:
        raise gradients.wrong_shape("cotangent", np.shape(seed), shape)
    if isinstance(seed, Array) or hasattr(type(seed), "__dask_graph__"):
        return seed if seed.dtype == dtype else seed.astype(dtype)
    return np.asarray(seed, dtype)


@tracebacks.entry
def vjp(fn: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn(*primals)`, and a function from a cotangent of that result to a tuple of gradients.

    The cotangent has the result's nesting and shapes. A bool or integer primal gets None.
    has_aux: `fn` returns a pair, whose second item is not differentiated, and comes third here.
    """
    if THREAD.trace is not None:
        return gradients.vjp(fn, has_aux, *primals)
    (result, *aux), backward = derived_once(gradients.forward, Static(fn), has_aux)(*primals)
    outputs, nesting = trees.flatten(gradients.with_fields(result))

    @tracebacks.entry
    def pullback(cotangent: Any) -> tuple[Any, ...]:
        seeds = gradients.leaves_like(nesting, cotangent)
        if THREAD.trace is None:
            seeds = list(map(_seed, outputs, seeds))
        found: tuple[Any, ...] = backward(seeds)
        return found

    return result, pullback, *aux
