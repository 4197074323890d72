"""Records calls on device arrays, and runs them together when a value is needed.

Each thread records into one batch, which only its waiting arrays keep alive. All of it happens
under the lock `WRITING`, so that no write comes between a call's operands and its record.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

from castwise.api.eager.forecasts import Kind, forecast
from castwise.api.eager.forms import NUMBERS, Form
from castwise.api.eager.fused import Call
from castwise.api.eager.routes import Route, Routes, caller_of
from castwise.frontend.python import trees
from castwise.frontend.tracing import context
from castwise.ir import dtypes
from castwise.runtime.binding import cl
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.device_array import WRITING, DeviceArray

_NUMBER_TYPES = frozenset((*NUMBERS, *(dtype.type for dtype in dtypes.NUMPY_DTYPES)))
_MOST_UPLOADED = 1 << 20
"""The bytes of a NumPy operand that are worth copying, since its owner may change it."""
_TRACING = context.THREAD


class LazyArray(DeviceArray):
    """While it has a `_batch` it is waiting: it has a `_kind` and a `_number`, and no `_data`."""

    __slots__ = ("_batch", "_kind", "_number", "_writes")

    def __init__(self, data: DeviceData, scalar: bool = True) -> None:
        self._data, self._scalar, self._footprint = data, scalar and not data.shape, None
        self._batch: Batch | None = None
        self._writes = 0
        """How often it was written to, by which its views know that they are out of date."""
        self._kind: Kind
        self._number: int

    def _as_operand(self) -> tuple[LazyArray, tuple[Any, ...]]:
        """An array that can be recorded, and the `forms.fixed` indices that lead from it to this."""
        return self, ()

    def _computed(self) -> DeviceData:
        with WRITING:
            if self._batch is not None:
                self._batch.run()
            return self._data


class Batch:
    __slots__ = ("__weakref__", "arguments", "is_open", "numbers", "results", "route")

    def __init__(self) -> None:
        self.route = _ROUTES.root
        self.arguments: list[Any] = []
        """Numbers, and arrays over the data that the operands had when they were passed."""
        self.numbers: dict[Any, int] = {}
        """By the id of a buffer, the source that stands for it."""
        self.results: list[weakref.ref[LazyArray]] = []
        self.is_open = True

    def run(self) -> None:
        """Computes the results that are still in use. If that fails, it can be tried again."""
        self.is_open = False
        arrays, numbers = [], []
        for number, reference in enumerate(self.results):
            array = reference()
            if array is not None and array._batch is self and array._number == number:
                arrays.append(array)
                numbers.append(number)
        if arrays:
            wanted, route = tuple(numbers), self.route
            program = route.programs.get(wanted) or route.program(wanted)
            trace, _TRACING.trace = _TRACING.trace, None
            try:
                for array, data in zip(arrays, program(self.arguments)):
                    DeviceArray._data.__set__(array, data)  # type: ignore[attr-defined]
                    array._batch = None
            finally:
                _TRACING.trace = trace
        self.arguments, self.numbers = [], {}

    def forget_from(self, count: int) -> None:
        """Takes back the arguments of a call that was not recorded."""
        del self.arguments[count:]
        self.numbers = {key: source for key, source in self.numbers.items() if ~source < count}


class _Thread(threading.local):
    batch: Any = staticmethod(lambda: None)
    """A weak reference to the one that this thread records into."""


_THREAD = _Thread()
_ROUTES = Routes()
_BATCHES: set[weakref.ref[Batch]] = set()
_forget = _BATCHES.discard


def record(
    array_class: type[LazyArray],
    form: Form,
    operands: Sequence[Any],
    frame: FrameType,
    device: Device | None = None,
    into: LazyArray | None = None,
) -> Any:
    """The call's results, as waiting arrays; or None if it must run at once.

    `frame` makes the call. `device` is for a call without arrays, and `into` takes its one result.
    """
    if _TRACING.trace is not None or cl.forked:
        return None
    with WRITING:
        batch = _THREAD.batch()
        if batch is None or not batch.is_open:
            batch = Batch()
            _THREAD.batch = reference = weakref.ref(batch, _forget)
            _BATCHES.add(reference)
        arguments, numbers = batch.arguments, batch.numbers
        count, caller, route = len(arguments), caller_of(frame), None
        key = [form, device, id(caller.f_code), caller.f_lasti]
        sources, on_host = [], False
        try:
            for operand in operands:
                kind = type(operand)
                if kind is array_class:
                    if operand._batch is batch:
                        source = operand._number
                    elif (source := numbers.get(id((data := operand._data).buffer))) is None:
                        source = numbers[id(data.buffer)] = ~len(arguments)
                        arguments.append(DeviceArray(data, operand._scalar))
                        key += data.storage, data.shape, data.device, data.shared
                    key += source, operand._scalar
                else:
                    if kind is np.ndarray:
                        key += operand.dtype, operand.shape
                        on_host = True
                    elif kind not in _NUMBER_TYPES:
                        return None
                    source = ~len(arguments)
                    arguments.append(operand)
                    key.append(kind)
                sources.append(source)
            for found in batch.route.next.get(known := tuple(key), ()):
                if found.holds_for is None or found.holds_for(operands):
                    break
            else:
                found = _explore(batch, count, known, form, operands, sources, device, frame)
            if found.call is not None:
                if on_host:
                    _upload(arguments, count, found.device)
                route = found
        finally:
            if route is None:
                batch.forget_from(count)
        if route is None:
            if not found.forecast.results:
                return None
            batch.run()
            return record(array_class, form, operands, frame, device, into)

        made = []
        for result in route.forecast.results:
            if into is None:
                array = _new(array_class)
                array._scalar, array._footprint, array._writes = result.scalar, None, 0
            else:
                array = into
                array._writes += 1
            array._kind, array._number = result, len(batch.results)
            batch.results.append(weakref.ref(array))
            was_waiting, array._batch = into is None or array._batch, batch
            if not was_waiting:
                del array._data
            made.append(array)
        batch.route = route
        structure = route.forecast.structure
        return made[0] if structure is None else trees.unflatten(structure, made)


_new = object.__new__


def _explore(
    batch: Batch,
    count: int,
    key: tuple[Any, ...],
    form: Form,
    operands: Sequence[Any],
    sources: Sequence[int],
    device: Device | None,
    frame: FrameType,
) -> Route:
    """For a call that has not yet followed those of `batch`. Its new arguments start at `count`."""
    arrays = [each for each in operands if isinstance(each, LazyArray)]
    stored = [each._data for each in arrays if each._batch is None]
    devices = {each._kind.device if each._batch else each._data.device for each in arrays}
    devices |= {device} if device else set()
    on_host = [each for each in operands if type(each) is np.ndarray]
    if (
        len(devices) != 1
        or any(data.shared or data.storage.floats for data in stored)
        or not all(dtypes.name_of(a.dtype) and a.nbytes <= _MOST_UPLOADED for a in on_host)
    ):
        return _ROUTES.dead_end(batch.route, key)
    (device,) = devices
    kinds = [_kind_of(each, device) for each in operands]
    found = forecast(form, kinds, device)
    scalars = tuple([type(each) is Kind and each.scalar for each in kinds])
    call = Call(form, tuple(sources), scalars, found.working_float, len(found.results))
    new = {source: each for source, each in zip(sources, kinds) if ~source >= count}
    size = sum(each.nbytes for each in new.values() if type(each) is Kind)
    return _ROUTES.extend(batch.route, key, found, call, size, frame)


def _kind_of(operand: Any, device: Device) -> Any:
    """A number stands for itself."""
    if type(operand) in _NUMBER_TYPES:
        return operand
    return Kind(operand.dtype, operand.shape, device, getattr(operand, "_scalar", False))


def _upload(arguments: list[Any], start: int, device: Any) -> None:
    for position in range(start, len(arguments)):
        if type(values := arguments[position]) is np.ndarray:
            arguments[position] = DeviceArray(DeviceData.upload(device, values), scalar=False)


def run_readers_of(data: DeviceData) -> None:
    """Before the buffer of `data` is changed. The caller holds `WRITING`."""
    for reference in list(_BATCHES):
        if (batch := reference()) is not None and id(data.buffer) in batch.numbers:
            batch.run()


def run_own() -> None:
    """Runs what this thread has recorded."""
    with WRITING:
        if (batch := _THREAD.batch()) is not None and batch.is_open:
            batch.run()
