"""`cw.jit`, and what it returns: a wrapper with options, which binds as a method and pickles."""

from __future__ import annotations

import copy
import functools
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar, overload

from castwise import tracebacks
from castwise.api import debugging
from castwise.api.array import Array
from castwise.api.calls import CallCache
from castwise.api.debugging import DISABLED
from castwise.api.lowered import Lowered
from castwise.dialects.function import Options
from castwise.dialects.target import Target, named_target
from castwise.errors import DTypeError

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

JIT_OPTIONS = ("device", "promotion", "fp64", "fast_math", "tune")


class CacheInfo(NamedTuple):
    traces: int
    """How often the Python function was run."""
    builds: int
    """How often a driver compiled source for it."""


class Jitted(Generic[P, R]):
    """A function that is traced and compiled for each kind of call, when that is first made."""

    def __init__(self, function: Callable[P, R], device: Any, options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.device, self.options = function, device, options
        self._cache = CallCache(function, options, device, Array)
        self._disabled = debugging.is_disabled_by_environment()

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            if DISABLED.get(self._disabled) and debugging.can_run_plainly(self.function):
                return debugging.run_plainly(self.function, args, kwargs, Array)  # type: ignore[no-any-return]
            return self._cache.call(args, kwargs)  # type: ignore[no-any-return]
        except Exception as error:
            tracebacks.hide(error)
            raise

    @tracebacks.entry
    def lower(self, /, *args: Any, target: str | Target | None = None, **kwargs: Any) -> Lowered:
        """The program for these arguments, for a named target or else for the function's device."""
        named = target if target is None or isinstance(target, Target) else named_target(target)
        return self._cache.lower(args, kwargs, named)

    def cache_info(self) -> CacheInfo:
        return CacheInfo(self._cache.counters.traces, self._cache.counters.builds)

    @tracebacks.entry
    def with_options(self, **changes: Any) -> Jitted[P, R]:
        """The same function, with other values for some of `jit`'s options."""
        return jit(self.function, **(self._keywords() | changes))

    def _keywords(self) -> dict[str, Any]:
        given = {"device": self.device, **vars(self.options)}
        return {name: given[name] for name in JIT_OPTIONS}

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Jitted[Concatenate[Any, Q], R], instance: object, owner: type | None = None
    ) -> Jitted[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not isinstance(self.function, FunctionType):
            return self
        return _Method(self, instance)

    @functools.cached_property
    def _plain(self) -> FunctionType:
        """A copy of the wrapped function that can be pickled, named `f._plain`.

        Pickle stores a function as its name, and checks that the name finds that very object. After
        `@jit def f`, the name `f` finds this wrapper, while `f._plain` finds the copy. Stored
        pickles hold that name, so it must stay.
        """
        own: Any = self.function
        plain = FunctionType(own.__code__, own.__globals__, None, own.__defaults__, own.__closure__)
        plain.__kwdefaults__, plain.__qualname__ = own.__kwdefaults__, f"{own.__qualname__}._plain"
        return plain

    def __reduce__(self) -> str | tuple[Any, ...]:
        function: Any = self.function
        name, module = getattr(self, "__qualname__", ""), sys.modules.get(self.__module__)
        found: Any = functools.reduce(
            lambda at, part: getattr(at, part, None), name.split("."), module
        )
        if found is self:
            if self.__module__ != "__main__" or not isinstance(function, FunctionType):
                return name
            function = self._plain  # a worker has no such script, so cloudpickle must send the code
        # A device of this process means nothing to another, which picks its own.
        device = self.device if isinstance(self.device, str) else None
        return functools.partial(jit, **self._keywords() | {"device": device}), (function,)

    def __repr__(self) -> str:
        return f"<compiled function {getattr(self, '__qualname__', self.function)}>"


class _Method(Jitted[..., Any]):
    """A jitted method of one instance. All instances share the class's cache."""

    def __init__(self, unbound: Jitted[..., Any], instance: object) -> None:
        self.__dict__ = own = unbound.__dict__.copy()
        self._unbound, self._instance = unbound, instance
        own["function"] = own["__wrapped__"] = MethodType(unbound.function, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if DISABLED.get(self._disabled) and debugging.can_run_plainly(self.function):
                return debugging.run_plainly(self.function, args, kwargs, Array)
            return self._cache.call((self._instance, *args), kwargs)
        except Exception as error:
            tracebacks.hide(error)
            raise

    @tracebacks.entry
    def lower(self, /, *args: Any, target: str | Target | None = None, **kwargs: Any) -> Lowered:
        return self._unbound.lower(self._instance, *args, target=target, **kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> _Method:
        return _Method(self._unbound, copy.deepcopy(self._instance, memo))

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("__get__", self._instance), (self._unbound,)


@overload
def jit(
    fn: Callable[P, R],
    *,
    device: Any = None,
    promotion: str = "stable",
    fp64: str = "auto",
    fast_math: bool = False,
    tune: bool = False,
) -> Jitted[P, R]: ...
@overload
def jit(
    *,
    device: Any = None,
    promotion: str = "stable",
    fp64: str = "auto",
    fast_math: bool = False,
    tune: bool = False,
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
@tracebacks.entry
def jit(
    fn: Any = None,
    *,
    device: Any = None,
    promotion: str = "stable",
    fp64: str = "auto",
    fast_math: bool = False,
    tune: bool = False,
) -> Any:
    """Compiles a NumPy function into fused OpenCL kernels. Use it as a decorator or a call.

    NumPy arrays in give NumPy arrays out. With a `cw.Array` in, the results stay on the device.

    device: part of a platform's or a device's name, one of `cw.devices()`, or a pyopencl queue.
    promotion: "stable" never invents a precision, "numpy" is NumPy's, "strict" converts nothing.
    fp64: what float64 becomes: "auto", "demote", "emulate" or "require".
    fast_math: permits contraction, wider intermediates and faster functions.
    tune: times the candidate schedules on the device, and remembers the best. It changes no bit.
    """
    options = Options(promotion, fp64, bool(fast_math), tune=bool(tune))
    if fn is None:
        return functools.partial(
            jit, device=device, promotion=promotion, fp64=fp64, fast_math=fast_math, tune=tune
        )
    if not callable(fn):
        raise DTypeError(f"jit takes a function, not {type(fn).__name__}")
    return Jitted(fn.function if isinstance(fn, Jitted) else fn, device, options)
