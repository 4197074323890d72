"""One trace with its kernels, ready to run on a call's arguments."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from castwise.api import writes
from castwise.frontend.arguments import DescribedCall
from castwise.frontend.program import Result, TracedProgram
from castwise.frontend.tracing.tape import Slot
from castwise.ir import dtypes
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.device_array import DeviceArray

ArrayClass: TypeAlias = Callable[[DeviceData], DeviceArray]
MISS: Any = object()

_MAX_RESIDENT_BYTES = 1 << 27
_RESIDENT: weakref.WeakValueDictionary[Hashable, DeviceArray] = weakref.WeakValueDictionary()
"""Captured arrays, which are sent to a device once and not for each call."""


def _is_worth_keeping(source: Any) -> bool:
    """Whether a captured array stays on the device.

    Doubles do not: their form on the device depends on the function's options.
    """
    is_array = type(source) is np.ndarray and source.ndim > 0
    return is_array and source.nbytes <= _MAX_RESIDENT_BYTES and not dtypes.is_double(source.dtype)


def _on_device(captured: Any, device: Device) -> DeviceArray:
    """The id is a safe key: a `Prepared` that holds the result also keeps `captured` alive."""
    if (array := _RESIDENT.get((id(captured), device))) is None:
        array = _RESIDENT[id(captured), device] = DeviceArray(DeviceData.upload(device, captured))
    return array


class Prepared:
    """One trace, with its kernels for one set of sizes.

    `same` maps a leaf to an earlier one that was the same array when it was traced. Results that
    stay on the device are given as instances of `array_class`.
    """

    def __init__(
        self,
        program: TracedProgram,
        call: DescribedCall,
        same: dict[int, int],
        device: Device,
        run: Any,
        array_class: ArrayClass,
    ) -> None:
        self._array_class = array_class
        self.program, self.captures, self._run, self.same = program, program.captures, run, same
        self._on_device = any(isinstance(leaf, DeviceArray) for leaf in call.leaves)
        tape, sources = program.tape, program.sources
        self.captured = {id(s): s.nbytes for s in sources if type(s) is np.ndarray}
        self._resident = {
            position: _on_device(source, device)
            for position, source in enumerate(sources)
            if _is_worth_keeping(source)
        }
        self._replay = tape.replay if tape.steps or tape.guards else None
        self._in_order = all(type(s) is Slot and s == k for k, s in enumerate(sources))
        self._single = program.structure is None and type(program.outputs[0]) is Result

    def __call__(self, leaves: Sequence[Any]) -> Any:
        """The function's result, or `MISS` if these leaves need another trace."""
        values = leaves if self._replay is None else self._replay(leaves)
        if values is None:
            return MISS
        program = self.program
        if program.writes and not (
            all(writes.identical(leaves[a], leaves[b]) for a, b in self.same.items())
            and not writes.aliases(program, leaves)
        ):
            return MISS
        given: Any = values if self._in_order else program.arguments(values)
        for position, array in self._resident.items():
            given[position] = array._data
        if self._on_device:
            given = [value._data if isinstance(value, DeviceArray) else value for value in given]
        results = self._run(given, self._on_device)
        if program.writes:
            writes.write_back(program, leaves, results)
        if self._on_device:
            if self._single:
                return self._array_class(results[0])
            results = list(map(self._array_class, results))
        return program.nest(results, values)
