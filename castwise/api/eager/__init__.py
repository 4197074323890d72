"""NumPy calls on device arrays outside `jit`: recorded where they can wait, and else run alone."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.api.calls import CallCache
from castwise.api.eager import batches, forms, fused
from castwise.api.eager.batches import LazyArray
from castwise.api.eager.forecasts import for_the_user
from castwise.api.eager.forms import FLOATS, NUMBERS, Form
from castwise.api.eager.routes import caller_of
from castwise.dialects.function import Options
from castwise.errors import Error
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
) -> Any:
    """Positional Python numbers of the types `numbers` are run-time values, and build nothing.

    With `extents`, so are the ints in positional tuples and slices.
    """
    form, operands = forms.split(function, args, kwargs, numbers, extents)
    if (out := kwargs.get("out")) is None:
        return _apply(array_class, form, operands)
    _at_once(array_class, form, operands)
    return out[0] if isinstance(out, tuple) and len(out) == 1 else out


def make(
    array_class: type[LazyArray],
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    device: Device,
) -> Any:
    """Like `call`, for a maker such as `np.zeros`. All its positional numbers are run-time values."""
    form, operands = forms.split(function, args, kwargs, NUMBERS, extents=True)
    return _apply(array_class, form, operands, device)


def update(
    array_class: type[LazyArray], ufunc: np.ufunc, inputs: Sequence[Any], target: LazyArray
) -> bool:
    """Records `ufunc(*inputs, out=target)`, and says whether that could be done."""
    form, operands = forms.split(forms.updated, (ufunc, target, *inputs), {}, NUMBERS)
    return _recorded(array_class, form, operands, None, target) is not None


def _apply(
    array_class: type[LazyArray], form: Form, operands: Sequence[Any], device: Device | None = None
) -> Any:
    result = _recorded(array_class, form, operands, device)
    return _at_once(array_class, form, operands, device) if result is None else result


def _recorded(
    array_class: type[LazyArray],
    form: Form,
    operands: Sequence[Any],
    device: Device | None,
    into: LazyArray | None = None,
) -> Any:
    settled, views = list(operands), list[tuple[Any, ...]]()
    for k, operand in enumerate(operands):
        if type(operand) is not array_class and isinstance(operand, LazyArray):
            settled[k], indices = operand._as_operand()
            if indices:
                views = views or [()] * len(operands)
                views[k] = indices
    if views:
        form = form._replace(views=tuple(views))
    return batches.record(array_class, form, settled, caller_of(sys._getframe(2)), device, into)


def _at_once(
    array_class: type[LazyArray], form: Form, operands: Sequence[Any], device: Device | None = None
) -> Any:
    given = (*operands, fused.anchor_on(device)) if device else tuple(operands)
    try:
        return _cache_for(array_class, form, _fp64_mode(operands)).call(given, {})
    except Error as error:
        raise for_the_user(error) from error.__cause__


@functools.lru_cache(maxsize=512)
def _cache_for(array_class: type[LazyArray], form: Form, fp64: str) -> CallCache:
    gives_nothing = dict(form.named).get("out", forms.NONE) != forms.NONE

    def eager(*operands: Any) -> Any:
        result = form(*operands)
        return None if gives_nothing else result

    return CallCache(eager, Options(fp64=fp64), None, array_class)


def _fp64_mode(operands: Sequence[Any]) -> str:
    """Arithmetic on emulated or demoted float64 stays in that form."""
    stored = (value._data for value in operands if isinstance(value, DeviceArray))
    floats = {data.storage.floats for data in stored if dtypes.is_double(data.dtype)}
    return "emulate" if 2 in floats else "demote" if floats == {1} else "auto"


def outline(value: Any) -> Any:
    """A NumPy array of the same shape and dtype, which takes no memory."""
    return np.broadcast_to(np.zeros((), value.dtype), value.shape)
