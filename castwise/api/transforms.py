"""`cw.vmap`, `cw.jvp`, `cw.jacobian`, `cw.hessian`, `cw.stop_gradient` and `cw.custom_vjp`."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from castwise import tracebacks
from castwise.api.grad import Derived, derived_once, expect_function, positions
from castwise.api.jit import Jitted
from castwise.errors import ArgumentError, DTypeError
from castwise.frontend import gradients
from castwise.frontend.arguments import Static
from castwise.frontend.python import trees
from castwise.frontend.tracing.context import THREAD
from castwise.frontend.transforms import batching, custom, forward, jacobians
from castwise.ir import dtypes

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class _Batched(Derived):
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def _checked_axes(axes: Any, option: str) -> Any:
    for axis in trees.flatten(gradients.with_fields(axes))[0]:
        if axis is not None and (isinstance(axis, bool) or not isinstance(axis, int | np.integer)):
            raise DTypeError(f"{option} must be an int, None, or a nesting of those, not {axes!r}")
    return axes


@tracebacks.entry
def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Jitted[..., Any]:
    """`fn` for a whole batch at once, as a compiled function: it gives `np.stack` of the calls.

    in_axes: the axis of the batch in the positional arguments, or None for what all items share.
    It is one for all, or a tuple with an entry for each, which may be nested as that argument is.
    out_axes: likewise, where the results get that axis.
    """
    axes = _checked_axes(in_axes, "in_axes"), _checked_axes(out_axes, "out_axes")
    if isinstance(in_axes, dict):
        raise DTypeError("in_axes needs a tuple with an entry for each positional argument")
    return _Batched(batching.vmap, fn, *axes)


def _fitted(primal: Any, tangent: Any) -> Any:
    """An array in the dtype of its primal, so that `np.ones` brings in no double."""
    dtype = getattr(primal, "dtype", None)
    if dtype is None or getattr(tangent, "dtype", dtype) == dtype:
        return tangent
    if not dtypes.is_inexact(dtype):
        return None
    loses_a_part = dtypes.is_complex(tangent.dtype) and not dtypes.is_complex(dtype)
    return tangent if loses_a_part else tangent.astype(dtype)  # the trace refuses the first


@tracebacks.entry
def jvp(
    fn: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fn(*primals)`, and its derivative along `tangents`, by forward mode.

    The tangents have the primals' nesting and shapes. A bool or integer result gets None.
    has_aux: `fn` returns a pair, whose second item is not differentiated, and comes third here.
    """
    expect_function(fn)
    for name, given in (("primals", primals), ("tangents", tangents)):
        if not isinstance(given, tuple | list):
            raise DTypeError(f"{name} must be a tuple or a list, with an entry for each argument")
    if THREAD.trace is not None:
        return forward.jvp(fn, has_aux, tuple(primals), tuple(tangents))
    leaves, structure = trees.flatten(gradients.with_fields(tuple(primals)))
    seeds = trees.unflatten(
        structure, map(_fitted, leaves, gradients.leaves_like(structure, tangents, "tangent"))
    )
    found: tuple[Any, ...] = derived_once(forward.jvp, Static(fn), has_aux)(tuple(primals), seeds)
    return found


@tracebacks.entry
def jacobian(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Jitted[..., Any]:
    """The derivative of each real result by each element of an argument, as a compiled function.

    For one array in and one out, its shape is `result.shape + argument.shape`. Otherwise it is
    nested as the result is, and within that as the argument. The options are those of `grad`.
    """
    return Derived(jacobians.jacobian, fn, positions(argnums), bool(has_aux))


@tracebacks.entry
def hessian(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Jitted[..., Any]:
    """The Jacobian of the Jacobian. For a scalar function of one array `x`, of `x.shape * 2`."""
    return Derived(jacobians.hessian, fn, positions(argnums), bool(has_aux))


@tracebacks.entry
def stop_gradient(x: T) -> T:
    """A copy of `x` that is a constant for every derivative. It may be nested."""
    stopped: T = (gradients.stop_gradient if THREAD.trace else gradients.with_new_arrays)(x)
    return stopped


class custom_vjp(Generic[P, R]):
    """A decorator that gives a function a gradient of your own, which `defvjp` then defines.

    nondiff_argnums: the positions of arguments that have no gradient, and need not be arrays.
    """

    @tracebacks.entry
    def __init__(self, fn: Callable[P, R], nondiff_argnums: Sequence[int] = ()) -> None:
        expect_function(fn)
        fixed = positions(nondiff_argnums, "nondiff_argnums") if np.size(nondiff_argnums) else ()
        functools.update_wrapper(self, fn, updated=())
        self._plain, self._fixed = fn, (fixed,) if isinstance(fixed, int) else fixed
        self._set_rules()

    def _set_rules(self, *rules: Callable[..., Any]) -> None:
        # A compiled function checks `function` in each call, and so notices a new rule.
        self.function = functools.partial(custom.custom_call, self._plain, self._fixed, rules)

    @tracebacks.entry
    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """In a derivative, `fwd(*args)` runs instead, and gives the result and any residuals.

        `bwd(*nondiff_args, residuals, cotangent)` gives a tuple, with a gradient or None for each
        of the other arguments.
        """
        self._set_rules(expect_function(fwd), expect_function(bwd))

    @tracebacks.entry
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if THREAD.trace is None:
            result: R = gradients.with_new_arrays(self._plain(*args, **kwargs))
            return result
        given = self._by_position(args, kwargs)
        if not all(0 <= position < len(given) for position in self._fixed):
            raise ArgumentError(
                f"nondiff_argnums is {self._fixed}, but the call has {len(given)} arguments"
            )
        result = self.function(*given)
        return result

    def _by_position(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """With the defaults, so that the rules get the same arguments from every call."""
        if not (kwargs or inspect.isfunction(inspect.unwrap(self._plain))):
            return args
        bound = inspect.signature(self._plain).bind(*args, **kwargs)
        bound.apply_defaults()
        for name in kwargs.keys() & bound.kwargs.keys():
            raise DTypeError(f"the rules of a custom_vjp cannot get the keyword-only {name!r}")
        return bound.args

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<custom_vjp function {getattr(self, '__qualname__', self._plain)}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        if name and getattr(sys.modules.get(self.__module__), name, None) is self:
            if self.__module__ != "__main__" or not inspect.isfunction(self._plain):
                return name
            # A worker has no such script, so cloudpickle must send the code. For pickle itself, the
            # function gets a name that leads to it: its own leads to this wrapper.
            self._plain.__qualname__ = f"{name}._plain"
        # The rules are set afterwards, since they may refer to this very object.
        return custom_vjp, (self._plain, self._fixed), self.function.args[-1]

    def __setstate__(self, rules: Sequence[Callable[..., Any]]) -> None:
        self._set_rules(*rules)
