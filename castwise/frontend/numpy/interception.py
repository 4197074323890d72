"""Brings `np.zeros` and its kin to the tracer from code that has no source, and so no hooks.

While any thread traces such code, the `numpy` module has another class, whose attribute look-up
gives the traced form to the user's code on a tracing thread, and the real one to all other code.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from castwise.frontend.numpy import undispatched
from castwise.frontend.python import bytecode, frames, stand_ins, trees
from castwise.frontend.python.captures import Captures
from castwise.frontend.python.stand_ins import Swap
from castwise.frontend.tracing import context, primitives
from castwise.frontend.tracing.operands import is_traced
from castwise.ir import dtypes

_ALWAYS = undispatched.MAKERS | undispatched.INDEXED


class _TracingModule(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value, trace = ModuleType.__getattribute__(self, name), context.THREAD.trace
        if trace is None or trace.follower is not None:
            return value
        trace.volatile |= name == "random"
        frame = sys._getframe(1)
        if not frames.is_users(frame) or frame.f_code.co_name == "<module>":
            return value
        # C code has no frame of its own, and would crash on a tracer from `np.empty`.
        load = bytecode.loads(frame.f_code).get(frame.f_lasti)
        if load is None or load.name != name:
            return value
        if id(value) in _ALWAYS:
            return _ALWAYS[id(value)]
        if load.called and id(value) in undispatched.WHEN_CALLED:
            return undispatched.WHEN_CALLED[id(value)]
        if not trace.thorough:
            narrow = load.called and undispatched.invents_float16(value)
            return functools.partial(undispatched.call_numpy, value) if narrow else value
        if name == "linalg":
            return _TracingLinalg()
        if isinstance(value, np.ufunc) and load.attribute in ("reduce", "accumulate", "outer"):
            method = functools.partial(undispatched.call_numpy, getattr(value, load.attribute))
            return SimpleNamespace(**{load.attribute: method})
        return functools.partial(_traced_result, value) if load.called else value


class _TracingLinalg:
    def __getattr__(self, name: str) -> Any:
        value = getattr(np.linalg, name)
        return value if isinstance(value, type) else functools.partial(_traced_result, value)


def _traced_result(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls NumPy, finding tracers even in a list. A new array comes back as a tracer."""
    result = undispatched.call_numpy(function, *args, **kwargs)
    if context.THREAD.trace is None or not isinstance(result, np.ndarray):
        return result
    given = [leaf for leaf in trees.flatten((args, kwargs))[0] if isinstance(leaf, np.ndarray)]
    if not dtypes.is_supported(result.dtype) or any(np.may_share_memory(result, g) for g in given):
        return result
    return undispatched.traced_copy(result)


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
        Swap(variables, name, maker, functools.partial(undispatched.MAKERS[id(maker)]))
        for variables, name, maker in captures.called(
            lambda value: id(value) in undispatched.MAKERS
        )
    ]
    arrays = captures.arrays() if thorough else []
    return makers + [Swap(variables, name, a, a.view(Table)) for variables, name, a in arrays]


_lock = threading.Lock()
_tracing = 0
_module_class: type = ModuleType


@contextlib.contextmanager
def intercepting(
    captures: Captures | None, thorough: bool, more: Sequence[Swap] = ()
) -> Iterator[None]:
    """What is swapped stays so until the last thread's trace has ended."""
    global _tracing, _module_class
    swaps = [*_swaps_for(captures, thorough), *more] if captures else []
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
