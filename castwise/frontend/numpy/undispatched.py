"""The traced forms of `np.zeros` and of every other call that NumPy would not hand to a tracer."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.errors import DTypeError
from castwise.frontend.numbers.nodes import node_as
from castwise.frontend.numpy.joining import Joiner
from castwise.frontend.numpy.makers import Grid
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing import context, primitives
from castwise.frontend.tracing.dispatch import call_function
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.operands import is_traced
from castwise.frontend.tracing.scalars import HostScalar, compute, is_number, promoted
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes

_MAKERS = """
    arange array asanyarray asarray ascontiguousarray asfortranarray bartlett blackman copy empty
    empty_like eye full full_like geomspace hamming hanning identity indices kaiser linspace
    logspace ones ones_like tri zeros zeros_like
"""


def _tracing_maker(maker: Callable[..., Any]) -> Any:
    @functools.wraps(maker, updated=())
    def make(*args: Any, **kwargs: Any) -> Any:
        if context.THREAD.trace is not None:
            try:
                return call_function(maker, args, kwargs)
            except DTypeError:  # strings, say, which are the host's business
                if is_traced((args, kwargs)):
                    raise
        return maker(*args, **kwargs)

    return make


def _conversion(scalar_type: type) -> Callable[..., Any]:
    def convert(*args: Any) -> Any:
        if len(args) == 1 and type(args[0]) is HostScalar:
            return compute(scalar_type, args[0])
        is_double = dtypes.is_double(np.dtype(scalar_type))
        if len(args) == 1 and type(args[0]) is DeviceNumber and is_double:
            return DeviceNumber.of_node(node_as(args[0], np.dtype(scalar_type)), scalar_type)
        if len(args) == 1 and is_traced(args):
            return primitives.cast(args[0], dtypes.supported(scalar_type))
        return scalar_type(*args)

    return convert


def _is_scalar(value: Any) -> bool:
    if isinstance(value, Tracer):
        return value.scalar
    return type(value) is DeviceNumber or np.isscalar(value)


MAKERS = {id(maker := getattr(np, name)): _tracing_maker(maker) for name in _MAKERS.split()}
MAKERS |= {id(maker): _tracing_maker(maker) for maker in (np.fft.fftfreq, np.fft.rfftfreq)}
INDEXED: dict[int, Any] = {
    **{id(each): Joiner(each) for each in (np.r_, np.c_)},
    **{id(each): Grid(each) for each in (np.mgrid, np.ogrid)},
}
WHEN_CALLED: dict[int, Callable[..., Any]] = {
    id(np.ndarray): _tracing_maker(np.ndarray),
    id(np.isscalar): _is_scalar,
    **{id(dtype.type): _conversion(dtype.type) for dtype in dtypes.NUMPY_DTYPES},
}
"""These have other uses too, as in `dtype=np.float32`. All three tables go by the id."""


def traced_form(function: Any) -> Callable[..., Any] | None:
    return MAKERS.get(id(function)) or WHEN_CALLED.get(id(function))


def traced_copy(array: Any) -> Tracer:
    copy: Tracer = call_function(np.array, (array,), {})
    return copy


def invents_float16(value: Any) -> bool:
    """Whether `value` is a ufunc that gives float16 for bool, as `np.arccos` does."""
    return isinstance(value, np.ufunc) and value.types[0].startswith("e")


def _hides_a_tracer(value: Any) -> bool:
    """Whether it is a list that holds a tracer with no value, which NumPy would ask for."""
    if isinstance(value, list | tuple):
        return any(not item.known if is_stand_in(item) else _hides_a_tracer(item) for item in value)
    return False


def call_numpy(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function`, and lets the tracers take part where NumPy would not look for them."""
    trace = context.THREAD.trace
    if trace is None:
        return function(*args, **kwargs)
    # NumPy would compute `np.arccos(False)` in float16 by itself, against the trace's promotion.
    narrow = any(type(arg) in (bool, np.bool_, np.int8, np.uint8) for arg in args)
    if narrow and not kwargs and invents_float16(function) and all(map(is_number, args)):
        return promoted(function, *args)
    if isinstance(getattr(function, "__self__", function), np.ufunc):
        count = getattr(function, "nin", 2 if function.__name__ == "outer" else 1)
        lists = [k < count and _hides_a_tracer(arg) for k, arg in enumerate(args)]
        args = tuple(primitives.asarray(a) if own else a for a, own in zip(args, lists))
    elif type(function) is type(np.sum) and function in trace.library:
        dispatches = args and is_stand_in(args[0]) and type(args[0]) is not HostScalar
        if not dispatches and _hides_a_tracer([*args, *kwargs.values()]):
            return call_function(function, args, kwargs)
    return function(*args, **kwargs)
