"""Records calls on device arrays, and runs them together when a value is needed.

Each thread records into one batch, which only its waiting arrays keep alive. All of it happens
under the lock `WRITING`, so that no write comes between a call's operands and its record.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Hashable, Iterator, Sequence
from threading import get_ident
from types import FrameType
from typing import Any

import numpy as np

from castwise.api.eager.forecasts import Kind, forecast
from castwise.api.eager.forms import NUMBERS, Form
from castwise.api.eager.fused import Call
from castwise.api.eager.routes import Route, Routes
from castwise.frontend.python import trees
from castwise.frontend.tracing import context
from castwise.ir import dtypes
from castwise.runtime.binding import refuse_after_fork
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.device_array import WRITING, DeviceArray

_NUMBER_TYPES = frozenset((*NUMBERS, *(dtype.type for dtype in dtypes.NUMPY_DTYPES)))
_MOST_UPLOADED = 1 << 20
"""The bytes of a NumPy operand that are worth copying, since its owner may change it."""
_TRACING = context.THREAD
_new = object.__new__


class LazyArray(DeviceArray):
    """Either its data is `_stored`, or it is result `_number` of a `_batch`, of a known `_kind`."""

    __slots__ = ("_batch", "_kind", "_number", "_stored", "_writes")

    def __init__(self, data: DeviceData, scalar: bool = True) -> None:
        self._stored: DeviceData | None = data
        self._scalar, self._footprint = scalar and not data.shape, None
        self._batch: Batch | None = None
        self._writes = 0
        """How often it was written to, by which its views know that they are out of date."""
        self._kind: Kind
        self._number: int

    @property
    def _data(self) -> DeviceData:
        """Computes it, if it is waiting."""
        while (data := self._stored) is None:
            with WRITING:
                if self._batch is not None:
                    self._batch.run()
        return data

    @_data.setter
    def _data(self, data: DeviceData) -> None:
        self._stored, self._batch = data, None

    def _as_operand(self) -> tuple[LazyArray, tuple[Any, ...]]:
        """An array that can be recorded, and the entry of `Form.views` that leads here."""
        return self, ()


class Batch:
    __slots__ = ("__weakref__", "arguments", "key", "numbers", "results", "route")

    def __init__(self, thread: int) -> None:
        self.key: Hashable = thread
        self.route = _ROUTES.root
        self.arguments: list[Any] = []
        """Numbers, and arrays over the data that the operands had when they were passed."""
        self.numbers: dict[int, int] = {}
        """By the id of a buffer, the source that stands for it."""
        self.results: list[weakref.ref[LazyArray]] = []
        _WAITING[thread] = weakref.ref(self)

    def run(self) -> None:
        """Computes the results that are still in use. If that fails, it can be tried again."""
        arrays, numbers, route = [], [], self.route
        for number, reference in enumerate(self.results):
            array = reference()
            if array is not None and array._batch is self and array._number == number:
                arrays.append(array)
                numbers.append(number)
        trace, _TRACING.trace = _TRACING.trace, None
        try:
            if arrays:
                program = route.programs.get(wanted := tuple(numbers))
                program = program or _ROUTES.program(route, wanted)
                for array, data in zip(arrays, program.run(self.arguments)):
                    array._stored, array._batch = data, None
        except BaseException:
            aside = object()  # so that the thread's later calls do not depend on these
            _WAITING[aside], self.key = _WAITING.pop(self.key), aside
            raise
        finally:
            _TRACING.trace = trace
        del _WAITING[self.key]

    def forget_from(self, count: int) -> None:
        """Takes back the arguments of a call that was not recorded."""
        del self.arguments[count:]
        self.numbers = {key: source for key, source in self.numbers.items() if ~source < count}


_ROUTES = Routes()
_WAITING: dict[Hashable, weakref.ref[Batch]] = {}
"""By the thread that records into each."""
if hasattr(os, "register_at_fork"):  # so that the child's first call is explored, and refused
    os.register_at_fork(after_in_child=_ROUTES.forget)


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
    This is the cost of every operation on an array, and so is written for speed.
    """
    if _TRACING.trace is not None:
        return None
    with WRITING:
        reference = _WAITING.get(thread := get_ident())
        batch = (reference and reference()) or Batch(thread)
        arguments, route, on_host = batch.arguments, None, False
        count = len(arguments)
        key: list[Any] = [form, device, id(frame.f_code), frame.f_lasti]
        try:
            for operand in operands:
                kind = type(operand)
                if kind is not array_class:
                    if kind is np.ndarray:
                        key += operand.dtype, operand.shape
                        on_host = True
                    elif kind not in _NUMBER_TYPES:
                        return None
                    arguments.append(operand)
                    key.append(kind)
                elif operand._batch is batch:
                    key += operand._number, operand._scalar
                else:
                    data = operand._stored or operand._data
                    source = batch.numbers.get(buffer := id(data.buffer))
                    if source is None:
                        source = batch.numbers[buffer] = ~len(arguments)
                        arguments.append(held := _new(DeviceArray))
                        held._data, held._scalar, held._footprint = data, operand._scalar, None
                        key += data.storage, data.shape, data.device, data.shared
                    key += source, operand._scalar
            for found in batch.route.next.get(known := tuple(key), ()):
                if found.holds_for is None or found.holds_for(operands):
                    break
            else:
                found = _explore(batch, count, known, form, operands, device)
            if found.call is not None:
                if on_host:
                    _upload(arguments, count, found.device)
                route = batch.route = found
        finally:
            if route is None and len(arguments) > count:
                batch.forget_from(count)
        if route is None:
            if not found.forecast.results:
                return None
            batch.run()
            return record(array_class, form, operands, frame, device, into)

        made, results, expected = [], batch.results, route.forecast
        for result in expected.results:
            if into is None:
                array = _new(array_class)
                array._scalar, array._footprint, array._writes = result.scalar, None, 0
            else:
                array = into
                array._writes += 1
            array._kind, array._number = result, len(results)
            array._batch, array._stored = batch, None
            results.append(weakref.ref(array))
            if expected.structure is None:
                return array
            made.append(array)
        return trees.unflatten(expected.structure, made)


def _explore(
    batch: Batch,
    count: int,
    key: tuple[Any, ...],
    form: Form,
    operands: Sequence[Any],
    device: Device | None,
) -> Route:
    """For a call that has not yet followed those of `batch`. Its new arguments start at `count`."""
    refuse_after_fork()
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
    sources = list(_sources(batch, count, operands))
    scalars = tuple([each.scalar if type(each) is Kind else None for each in kinds])
    call = Call(form, tuple(sources), scalars, found.working_float, len(found.results))
    new = {source: each for source, each in zip(sources, kinds) if ~source >= count}
    size = sum(each.nbytes for each in new.values() if type(each) is Kind)
    return _ROUTES.extend(batch.route, key, found, call, size)


def _sources(batch: Batch, count: int, operands: Sequence[Any]) -> Iterator[int]:
    """As in a `Call`. The operands have been entered, and the new ones start at `count`."""
    for operand in operands:
        if not isinstance(operand, LazyArray):
            source = ~count
        elif operand._batch is batch:
            source = operand._number
        else:
            source = batch.numbers[id(operand._data.buffer)]
        count += source == ~count
        yield source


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
    for key, reference in list(_WAITING.items()):
        if (batch := reference()) is None:
            del _WAITING[key]
        elif id(data.buffer) in batch.numbers:
            batch.run()


def run_own() -> None:
    """Runs what this thread has recorded."""
    if get_ident() in _WAITING:
        with WRITING:
            if (reference := _WAITING.get(get_ident())) and (batch := reference()):
                batch.run()
