"""NumPy calls on device arrays outside `jit`: recorded where they can wait, and else run alone."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.api.calls import CallCache
from castwise.api.eager import batches, forms
from castwise.api.eager.batches import LazyArray
from castwise.api.eager.forecasts import for_the_user
from castwise.api.eager.forms import FLOATS, NUMBERS, Form
from castwise.api.eager.fused import anchor_on
from castwise.api.eager.routes import caller_of
from castwise.dialects.function import Options
from castwise.errors import Error
from castwise.frontend.hooks.follower import active
from castwise.frontend.tracing.callbacks import Callback
from castwise.ir import dtypes
from castwise.runtime.device import Device
from castwise.runtime.device_array import DeviceArray


def call(
    array_class: type[LazyArray],
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    numbers: tuple[type, ...] = FLOATS,
    extents: bool = False,
    minding: Callable[..., Any] | None = None,
    can_wait: bool = True,
) -> Any:
    """Positional Python numbers of the types `numbers` are run-time values, and build nothing.

    With `extents`, so are the ints in positional tuples and slices. If the call runs at once, it
    may write: `minding` then gets its arguments, and a function that makes the call.
    """
    form, operands = forms.split(function, args, kwargs, numbers, extents)
    out = kwargs.get("out")
    if can_wait and out is None and (result := recorded(array_class, form, operands)) is not None:
        return result
    run = functools.partial(_run, array_class, form, operands)
    result = minding(args, run) if minding else run()
    if out is None:
        return result
    return out[0] if isinstance(out, tuple) and len(out) == 1 else out


def make(
    array_class: type[LazyArray],
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    device: Device,
) -> Any:
    """Like `call`, for a maker such as `np.zeros`. Its positional numbers are run-time values."""
    form, operands = forms.split(_traced(function), args, kwargs, NUMBERS, extents=True)
    result = recorded(array_class, form, operands, device)
    return _run(array_class, form, [*operands, anchor_on(device)]) if result is None else result


@functools.lru_cache(maxsize=128)
def _traced(maker: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy does not dispatch a call without arrays, so the trace's hooks must find its form."""
    return lambda *args, **kwargs: active().callee(maker)(*args, **kwargs)


def recorded(
    array_class: type[LazyArray],
    form: Form,
    operands: Sequence[Any],
    device: Device | None = None,
    into: LazyArray | None = None,
) -> Any:
    """Like `batches.record`, and its operands may be views."""
    for operand in operands:
        if type(operand) is not array_class and isinstance(operand, LazyArray):
            pairs = [o._as_operand() if isinstance(o, LazyArray) else (o, ()) for o in operands]
            operands, views = zip(*pairs)
            form = Form(*form[:3], views) if any(views) else form
            break
    return batches.record(array_class, form, operands, caller_of(sys._getframe(2)), device, into)


def _run(array_class: type[LazyArray], form: Form, operands: Sequence[Any]) -> Any:
    kind: Any = array_class  # mypy takes the hash of its instances for its own
    try:
        return _cache_for(form, _fp64_mode(operands), kind).call(tuple(operands), {})
    except Error as error:
        raise for_the_user(error) from error.__cause__


@functools.lru_cache(maxsize=512)
def _cache_for(form: Form, fp64: str, array_class: Any) -> CallCache:
    gives_nothing = dict(form.named).get("out", forms.NONE) != forms.NONE

    def eager(*operands: Any) -> Any:
        result = form.make(*[Callback(each) if callable(each) else each for each in operands])
        return None if gives_nothing else result

    return CallCache(eager, Options(fp64=fp64), None, array_class)


def _fp64_mode(operands: Sequence[Any]) -> str:
    """Arithmetic on emulated or demoted float64 stays in that form."""
    floats = {
        data.storage.floats
        for value in operands
        if isinstance(value, DeviceArray) and dtypes.is_double((data := value._data).dtype)
    }
    return "emulate" if 2 in floats else "demote" if floats == {1} else "auto"


def outline(value: Any) -> Any:
    """A NumPy array of the same shape and dtype, which takes no memory."""
    return np.broadcast_to(np.zeros((), value.dtype), value.shape)
