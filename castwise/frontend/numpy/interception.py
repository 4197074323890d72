"""Brings `np.zeros` and its kin to the tracer, although NumPy dispatches none of them.

While any thread traces, the `numpy` module has another class, whose attribute look-up gives the
traced form to the user's code on a tracing thread, and the real one to all other code.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from castwise.errors import DTypeError
from castwise.frontend.numpy.catalogue import NUMPY
from castwise.frontend.numpy.joining import Joiner
from castwise.frontend.numpy.makers import Grid
from castwise.frontend.python import bytecode, frames, stand_ins, trees
from castwise.frontend.python.captures import Captures
from castwise.frontend.python.stand_ins import Swap
from castwise.frontend.tracing import context, primitives
from castwise.frontend.tracing.dispatch import call_function
from castwise.frontend.tracing.operands import is_traced
from castwise.frontend.tracing.scalars import HostScalar, compute, is_number, promoted
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes

_MAKERS = """
    arange array asanyarray asarray ascontiguousarray asfortranarray bartlett blackman copy empty
    empty_like eye full full_like geomspace hamming hanning identity indices kaiser linspace
    logspace ndarray ones ones_like tri zeros zeros_like
"""


def _tracing_maker(maker: Callable[..., Any]) -> Any:
    @functools.wraps(maker, updated=())
    def make(*args: Any, **kwargs: Any) -> Any:
        if context.THREAD.trace is not None:
            for ignored in ("like", "device"):
                kwargs.pop(ignored, None)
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
        if len(args) == 1 and is_traced(args):
            return primitives.cast(args[0], dtypes.supported(scalar_type))
        return scalar_type(*args)

    return convert


class _ArrayClass(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return (
            not instance.scalar if isinstance(instance, Tracer) else isinstance(instance, _NDARRAY)
        )

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, _NDARRAY | Tracer)


_NDARRAY = np.ndarray
_TRACED = {name: _tracing_maker(getattr(np, name)) for name in _MAKERS.split()}
_BY_IDENTITY = {id(getattr(np, name)): form for name, form in _TRACED.items() if name != "ndarray"}
_TRACED |= {name: Joiner(getattr(np, name)) for name in ("r_", "c_")}
_TRACED |= {name: Grid(getattr(np, name)) for name in ("mgrid", "ogrid")}
_WHEN_CALLED = {
    "ndarray": _TRACED.pop("ndarray"),
    "isscalar": lambda value: value.scalar if isinstance(value, Tracer) else np.isscalar(value),
    **{
        name: _conversion(value)
        for name, value in vars(np).items()
        if any(value is dtype.type for dtype in dtypes.NUMPY_DTYPES)
    },
}
"""The traced forms of names that are replaced only in a call: `dtype=np.float32` is not."""
_ANY_ARRAY = _ArrayClass("ndarray", (), {})


def _invents_float16(value: Any) -> bool:
    """Whether `value` is a ufunc that gives float16 for bool, as `np.arccos` does."""
    return isinstance(value, np.ufunc) and value.types[0].startswith("e")


def with_promotion(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function`, under the trace's promotion even if it is a ufunc of plain numbers.

    NumPy would compute `np.arccos(False)` in float16 by itself, since no tracer takes part.
    """
    narrow = any(type(arg) in (bool, np.bool_, np.int8, np.uint8) for arg in args)
    if narrow and not kwargs and _invents_float16(function) and all(map(is_number, args)):
        return promoted(function, *args)
    return function(*args, **kwargs)


def _float_ufunc(ufunc: np.ufunc, /, *args: Any, **kwargs: Any) -> Any:
    trace = context.THREAD.trace
    if trace is not None and all(map(is_number, args)):
        return with_promotion(ufunc, *args, **kwargs)
    if trace is not None and trace.thorough:
        return _traced_result(ufunc, *args, **kwargs)
    return ufunc(*args, **kwargs)


_WHEN_CALLED |= {
    name: functools.partial(_float_ufunc, value)
    for name, value in vars(np).items()
    if _invents_float16(value)
}


class _TracingModule(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value, trace = ModuleType.__getattribute__(self, name), context.THREAD.trace
        if trace is not None and name == "random":
            trace.volatile = True
        if trace is None or not (name in _TRACED or name in _WHEN_CALLED or trace.thorough):
            return value
        frame = sys._getframe(1)
        if not frames.is_users(frame) or frame.f_code.co_name == "<module>":
            return value
        # C code has no frame of its own, and would crash on a tracer from `np.empty`.
        load = bytecode.loads(frame.f_code).get(frame.f_lasti)
        if load is None or load.name != name:
            return value
        if name in _TRACED:
            return _TRACED[name]
        if name == "linalg":
            return _TracingLinalg()
        if isinstance(value, np.ufunc) and load.attribute in ("reduce", "accumulate", "outer"):
            method = functools.partial(_ufunc_method, getattr(value, load.attribute))
            return SimpleNamespace(**{load.attribute: method})
        if load.called:
            return _WHEN_CALLED.get(name) or functools.partial(_traced_result, value)
        return _ANY_ARRAY if name == "ndarray" and "isinstance" in frame.f_code.co_names else value


class _TracingLinalg:
    def __getattr__(self, name: str) -> Any:
        value = getattr(np.linalg, name)
        return value if isinstance(value, type) else functools.partial(_traced_result, value)


def _traced_result(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls NumPy, finding tracers even in a list. A new array comes back as a tracer."""
    if is_traced(args):
        if isinstance(function, np.ufunc):
            args = tuple(primitives.asarray(a) if isinstance(a, list | tuple) else a for a in args)
        elif function in NUMPY:
            return call_function(function, args, kwargs)
    result = function(*args, **kwargs)
    if context.THREAD.trace is None or not isinstance(result, np.ndarray):
        return result
    given = [leaf for leaf in trees.flatten((args, kwargs))[0] if isinstance(leaf, np.ndarray)]
    if not dtypes.is_supported(result.dtype) or any(np.may_share_memory(result, g) for g in given):
        return result
    return call_function(np.array, (result,), {})


def _ufunc_method(method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """As in `np.maximum.reduce([a, b, c])`."""
    listed = [isinstance(arg, list | tuple) and is_traced(arg) for arg in args]
    return method(*(primitives.asarray(a) if own else a for a, own in zip(args, listed)), **kwargs)


class Table(np.ndarray[Any, Any]):
    """Stands in for a captured array, in `TABLE[codes]` or `total = START.copy(); total += x`."""

    def __getitem__(self, key: Any) -> Any:
        if is_traced(key):
            return primitives.asarray(np.asarray(self))[key]
        return super().__getitem__(key)

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        return _traced_result(np.asarray(self).copy, *args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        inputs, options = trees.map_leaves(
            lambda leaf: np.asarray(leaf) if type(leaf) is Table else leaf, (inputs, options)
        )
        return _traced_result(getattr(ufunc, method), *inputs, **options)


def _swaps_for(captures: Captures, thorough: bool) -> list[Swap]:
    """For names bound as by `from numpy import zeros`, and if `thorough` for captured arrays."""
    # Each substitute is a new object, since its id must identify the variable to restore.
    makers = [
        Swap(variables, name, maker, functools.partial(_BY_IDENTITY[id(maker)]))
        for variables, name, maker in captures.called(lambda value: id(value) in _BY_IDENTITY)
    ]
    arrays = captures.arrays() if thorough else []
    return makers + [Swap(variables, name, a, a.view(Table)) for variables, name, a in arrays]


_lock = threading.Lock()
_tracing = 0
_module_class: type = ModuleType


@contextlib.contextmanager
def intercepting(captures: Captures, thorough: bool) -> Iterator[None]:
    """What is swapped stays so until the last thread's trace has ended."""
    global _tracing, _module_class
    swaps = _swaps_for(captures, thorough)
    try:
        with _lock:
            _tracing += 1
            if _tracing == 1:
                _module_class, np.__class__ = type(np), _TracingModule
            stand_ins.swap_in(swaps)
        yield
    finally:
        with _lock:
            _tracing -= 1
            if not _tracing:
                np.__class__ = _module_class
                stand_ins.restore_originals()
