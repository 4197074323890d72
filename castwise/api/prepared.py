"""One trace with its kernels, ready to run on a call's arguments."""

from __future__ import annotations

import contextlib
import copy
import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from castwise.api import writes
from castwise.frontend.overlap import identical
from castwise.frontend.program import Pullback, Result, TracedProgram
from castwise.frontend.python.code import Code
from castwise.frontend.trace import Traced
from castwise.frontend.tracing.tape import Slot
from castwise.ir import dtypes
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.device_array import WRITING, DeviceArray

ArrayClass: TypeAlias = Callable[..., DeviceArray]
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


def _snapshot(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, np.ndarray | DeviceArray) else value


class Prepared:
    """One trace, with its kernels for one set of sizes.

    `same` maps a leaf to an earlier one that was the same array when it was traced. Results that
    stay on the device are given as instances of `array_class`.
    """

    def __init__(
        self,
        traced: Traced,
        leaves: Sequence[Any],
        same: dict[int, int],
        device: Device,
        plan: Callable[[TracedProgram, Device], Any],
        array_class: ArrayClass,
    ) -> None:
        program, sources = traced.program, traced.program.sources
        self.program, self._run, self.same = program, plan(program, device), same
        self._device, self._plan, self._leaves = device, plan, len(leaves)
        self._array_class = array_class
        self._on_device = program.effects.on_device or any(
            isinstance(leaf, DeviceArray) for leaf in leaves
        )
        self.captured = {id(s): s.nbytes for s in sources if type(s) is np.ndarray}
        self._resident = {id(s): _on_device(s, device) for s in sources if _is_worth_keeping(s)}
        self._arguments = self._gatherer(traced)
        steps = (*program.effects.making, *program.effects.storing)
        operands = [*program.outputs, *(each for step in steps for each in step.operands)]
        self._results = list(dict.fromkeys(each for each in operands if type(each) is Result))
        single = program.structure is None and self._results == program.outputs
        self._direct = single and not (steps or program.writes or program.pullback)
        """The kernels give one array, and nothing else is to be done."""
        self._backward: dict[tuple[bool, ...], Prepared] = {}
        """By which of the cotangents are on a device."""

    def _gatherer(self, traced: Traced) -> Callable[[Sequence[Any]], list[Any]]:
        """A function from the tape's values to the arguments of the kernels."""
        code, parts = Code("values"), []
        for position, source in enumerate(traced.program.sources):
            if type(source) is not Slot:
                resident = self._resident.get(id(source))
                parts.append(code.name(source if resident is None else resident._data))
            elif isinstance(value := traced.values[source], DeviceArray):
                apart = (
                    position in traced.program.captured and value._data.device is not self._device
                )
                parts.append(f"values[{source:d}]._data" + ".download()" * apart)
            else:
                parts.append(f"values[{source:d}]")
        code.add(f"return [{', '.join(parts)}]")
        return code.function()

    def attempt(self, given: Sequence[Any]) -> Any:
        """The function's result, or `MISS` if this call needs another trace."""
        program = self.program
        values = program.tape.replay(given)
        if values is None:
            return MISS
        if self._direct and self._on_device:
            result = self._run(self._arguments(values), True)[0]
            return self._array_class(result, self._results[0].scalar)
        if not program.effects.locks:
            return self._checked_run(values)
        with contextlib.ExitStack() as held:
            for lock in dict.fromkeys(values[slot] for slot in program.effects.locks):
                held.enter_context(lock)
            values = program.tape.replay(given)
            return MISS if values is None else self._checked_run(values)

    def _checked_run(self, values: list[Any]) -> Any:
        program = self.program
        if program.writes and not (
            all(identical(values[a], values[b]) for a, b in self.same.items())
            and not writes.aliases(program, values)
        ):
            return MISS
        return self.run(values)

    def run(self, values: list[Any]) -> Any:
        """For the values in the tape's slots."""
        program = self.program
        if program.pullback is not None:
            read = {source for source in program.pullback.program.sources if type(source) is Slot}
            kept = [_snapshot(value) if k in read else value for k, value in enumerate(values)]
        if program.writes:
            with WRITING:
                results = self._run(self._arguments(values), self._on_device)
                writes.write_back(program, values, results)
        else:
            results = self._run(self._arguments(values), self._on_device)
        if self._on_device:
            for position, scalar in self._results:
                data = results[position]
                on_host = position in program.effects.to_host
                results[position] = data.download() if on_host else self._array_class(data, scalar)
        returned = program.nest(results, values, store=True)
        if program.pullback is None:
            return returned
        return returned, functools.partial(self._pull_back, program.pullback, kept)

    def _pull_back(self, pullback: Pullback, forward: list[Any], cotangents: Sequence[Any]) -> Any:
        """It computes the forward values again, fused into its own kernels."""
        traced = Traced(pullback.program, pullback.values(forward, cotangents))
        key = tuple(isinstance(each, DeviceArray) for each in cotangents)
        if key not in self._backward:
            leaves = [*forward[: self._leaves], *cotangents]
            self._backward[key] = Prepared(
                traced, leaves, {}, self._device, self._plan, self._array_class
            )
        return self._backward[key].run(traced.values)
