"""`cw.grad`, `cw.value_and_grad` and `cw.vjp`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.api.array import Array
from castwise.api.jit import Jitted
from castwise.dialects.function import Options
from castwise.errors import DTypeError
from castwise.frontend import gradients
from castwise.frontend.arguments import Static
from castwise.frontend.python import trees
from castwise.frontend.tracing.context import THREAD
from castwise.frontend.tracing.operands import is_traced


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


def _forward(fn: Callable[..., Any], *primals: Any) -> Any:
    return gradients.vjp(fn, *primals)[0]


def _backward(fn: Callable[..., Any], *primals: Any, cotangent: Any) -> Any:
    return gradients.vjp(fn, *primals)[1](cotangent)


@functools.lru_cache(maxsize=32)
def _both_ways(fn: Static) -> tuple[_Derived, _Derived]:
    return _Derived(_forward, fn.value), _Derived(_backward, fn.value)


def _snapshot(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray | Array) else leaf


def _in_dtype_of(output: Any, cotangent: Any) -> Any:
    """A host cotangent in its output's dtype, so that a float64 `np.ones` brings in no double."""
    on_host = isinstance(cotangent, np.ndarray | list) and not is_traced(cotangent)
    if on_host and hasattr(output, "dtype"):
        return np.asarray(cotangent, output.dtype)
    return cotangent


def vjp(fn: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`fn(*primals)`, and a function from a cotangent of that result to a tuple of gradients.

    The cotangent has the result's nesting and shapes. A bool or integer primal gets None.
    """
    if THREAD.trace is not None:
        return gradients.vjp(fn, *primals)
    forward, backward = _both_ways(Static(fn))
    # The pullback computes the forward values again, fused into its own kernels.
    saved = trees.map_leaves(_snapshot, primals)
    result = forward(*primals)
    outputs, nesting = trees.flatten(result)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        seeds = map(_in_dtype_of, outputs, gradients.leaves_like(nesting, cotangent))
        found: tuple[Any, ...] = backward(*saved, cotangent=trees.unflatten(nesting, seeds))
        return found

    return result, pullback
