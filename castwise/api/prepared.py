"""One trace with its kernels, ready to run on a call's arguments."""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from castwise.api import writes
from castwise.frontend.overlap import identical
from castwise.frontend.program import Result, TracedProgram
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
        self._resident = {
            position: _on_device(source, device)
            for position, source in enumerate(sources)
            if _is_worth_keeping(source)
        }
        given = program.arguments(traced.values)
        self._unwrapped = [k for k, each in enumerate(given) if isinstance(each, DeviceArray)]
        self._elsewhere = [
            k
            for k in self._unwrapped
            if k in program.captured and given[k]._data.device is not device
        ]
        self._in_order = all(type(s) is Slot and s == k for k, s in enumerate(sources))
        steps = (*program.effects.making, *program.effects.storing)
        operands = [*program.outputs, *(each for step in steps for each in step.operands)]
        self._results = [each for each in dict.fromkeys(o for o in operands if type(o) is Result)]
        self._single = program.structure is None and self._results == program.outputs and not steps
        self._replay: Callable[[Sequence[Any]], list[Any] | None] = self._first_replay

    def _first_replay(self, given: Sequence[Any]) -> list[Any] | None:
        self._replay = self.program.tape.replay
        return self._replay(given)

    def __call__(self, given: Sequence[Any]) -> Any:
        """The function's result, or `MISS` if this call needs another trace."""
        values = self._replay(given)
        if values is None:
            return MISS
        if self.program.writes and not (
            all(identical(values[a], values[b]) for a, b in self.same.items())
            and not writes.aliases(self.program, values)
        ):
            return MISS
        return self.run(values)

    def run(self, values: list[Any]) -> Any:
        """For the values in the tape's slots."""
        if self.program.pullback is None:
            return self._results_for(values)
        backward = self.program.pullback.program
        saved = dict.fromkeys(s for s in backward.sources if type(s) is Slot)
        kept = [_snapshot(value) if k in saved else value for k, value in enumerate(values)]
        return self._results_for(values), functools.partial(self._pull_back, kept)

    def _pull_back(self, forward: list[Any], cotangents: Sequence[Any]) -> Any:
        """It computes the forward values again, fused into its own kernels."""
        assert self.program.pullback is not None
        traced = Traced(
            self.program.pullback.program, self.program.pullback.values(forward, cotangents)
        )
        leaves = [*forward[: self._leaves], *cotangents]
        plan = lambda *_: self._backward_run  # noqa: E731
        return Prepared(traced, leaves, {}, self._device, plan, self._array_class).run(
            traced.values
        )

    @functools.cached_property
    def _backward_run(self) -> Any:
        assert self.program.pullback is not None
        return self._plan(self.program.pullback.program, self._device)

    def _results_for(self, values: list[Any]) -> Any:
        program = self.program
        if program.writes:
            with WRITING:
                results = self._launch(values)
                writes.write_back(program, values, results)
        else:
            results = self._launch(values)
        if self._on_device:
            if self._single:
                return self._array_class(results[0], self._results[0].scalar)
            for position, scalar in self._results:
                data = results[position]
                on_host = position in program.effects.to_host
                results[position] = data.download() if on_host else self._array_class(data, scalar)
        return program.nest(results, values, store=True)

    def _launch(self, values: list[Any]) -> list[Any]:
        given = values.copy() if self._in_order else self.program.arguments(values)
        for position, array in self._resident.items():
            given[position] = array._data
        for position in self._unwrapped:
            given[position] = given[position]._data
        for position in self._elsewhere:
            given[position] = given[position].download()
        results: list[Any] = self._run(given, self._on_device)
        return results
