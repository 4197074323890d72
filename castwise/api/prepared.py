"""One trace with its kernels, ready to run on a call's arguments."""

from __future__ import annotations

import contextlib
import copy
import functools
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from castwise import tracebacks
from castwise.api import patches, writes
from castwise.errors import Error
from castwise.frontend.overlap import identical
from castwise.frontend.program import Pullback, Result, TracedProgram
from castwise.frontend.python.trees import Structure
from castwise.frontend.trace import Traced
from castwise.frontend.tracing.context import THREAD
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.transforms.pullbacks import pulled_back
from castwise.ir import dtypes
from castwise.runtime.code import Code
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.device_array import WRITING, DeviceArray

ArrayClass: TypeAlias = Callable[..., DeviceArray]
MISS: Any = object()

_MAX_MOVED = 256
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


def _unwrapping(value: Any, device: Device | None) -> str:
    """What to take of an argument of the kernels. With `device`, it may be on another one."""
    if not isinstance(value, DeviceArray):
        return ""
    return "._data" if device in (None, value._data.device) else "._data.download()"


def _spelt_tree(code: Code, structure: Structure, leaves: Iterator[str]) -> str:
    """Code that does what `trees.unflatten` does. It gives the variable that holds the tree."""
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_spelt_tree(code, child, leaves) for child in children]
    if issubclass(kind, dict):
        tree = "{" + ", ".join(f"{code.name(key)}: {item}" for key, item in zip(keys, items)) + "}"
    else:
        tree = "(" + "".join(f"{item}, " for item in items) + ")"
    if kind not in (dict, tuple):
        tree = f"{code.name(getattr(kind, '_make', kind))}({tree})"
    variable = f"tree_{code.name(None)}"
    code.add(f"{variable} = {tree}")
    return variable


def _snapshot(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, np.ndarray | DeviceArray) else value


def _with_users_errors(
    run: Callable[..., Any], errors: Mapping[str, Callable[[], BaseException]], *arguments: Any
) -> Any:
    try:
        return run(*arguments)
    except Error as error:
        if error.raises not in errors:
            raise
        own = errors[error.raises]()
        own.add_note(f"raised at {error.place}")
        if error.place:
            tracebacks.blame(own, error.place)
        raise own from None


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
        narrowed, self._patches = patches.in_parts(program, traced.values)
        self.program, self._run, self.same = program, plan(narrowed, device), same
        if program.errors:
            self._run = functools.partial(_with_users_errors, self._run, program.errors)
        self._device, self._plan, self._leaves = device, plan, len(leaves)
        self._array_class = array_class
        self._on_device = program.effects.on_device or any(
            isinstance(leaf, DeviceArray) for leaf in leaves
        )
        self.captured = {id(s): s.nbytes for s in sources if type(s) is np.ndarray}
        self._resident = {id(s): _on_device(s, device) for s in sources if _is_worth_keeping(s)}
        self._suffixes = [
            _unwrapping(value, device if position in program.captured else None)
            for position, value in enumerate(program.arguments(traced.values))
        ]
        steps = (*program.effects.making, *program.effects.storing)
        operands = [*program.outputs, *(each for step in steps for each in step.operands)]
        self._results = list(dict.fromkeys(each for each in operands if type(each) is Result))
        self._direct = not (
            steps or program.writes or program.pullback or program.offsets or program.effects.locks
        )
        """Nothing is to be done but to run the kernels and to nest their results."""
        self._backward: dict[tuple[bool, ...], Prepared] = {}
        """By which of the cotangents are on a device."""
        self._offsets = program.offsets_in(traced.values)
        self._moved: dict[tuple[int, ...], Prepared] = {}
        """The same trace, for other offsets."""

    def _spelt_arguments(self, code: Code, variable: str) -> str:
        """The list of the kernels' arguments. `variable` is the format of a slot's value."""
        parts = []
        for source, suffix in zip(self.program.sources, self._suffixes):
            if type(source) is Slot:
                parts.append(variable.format(source) + suffix)
            else:
                resident = self._resident.get(id(source))
                parts.append(code.name(source if resident is None else resident._data))
        return f"[{', '.join(parts)}]"

    @functools.cached_property
    def _arguments(self) -> Callable[[Sequence[Any]], list[Any]]:
        code = Code("values")
        code.add(f"return {self._spelt_arguments(code, 'values[{:d}]')}")
        return code.function()

    @functools.cached_property
    def attempt(self) -> Callable[[Sequence[Any]], Any]:
        """From a call's leaves to its result, or to `MISS` if it needs another trace."""
        if not self._direct:
            return self._attempt
        code = self.program.tape.replaying(MISS)
        arguments = self._spelt_arguments(code, "v{:d}")
        code.add(f"results = {code.name(self._run)}({arguments}, {self._on_device})")
        for k, scalar in self._results:
            if self._on_device:
                code.add(f"r{k} = {code.name(self._array_class)}(results[{k}], {scalar})")
            else:
                code.add(f"r{k} = results[{k}]")
        leaves = (self._spelt_output(code, each) for each in self.program.outputs)
        code.add(f"return {_spelt_tree(code, self.program.structure, leaves)}")
        return code.function()

    def _spelt_output(self, code: Code, output: Any) -> str:
        if type(output) is Result:
            return f"r{output.position}" + "[()]" * (output.scalar and not self._on_device)
        return f"v{output:d}" if type(output) is Slot else code.name(output)

    @functools.cached_property
    def _fixed_locks(self) -> list[Any] | None:
        """None if it takes a replay to find them, which makes the host's random draws once more."""
        origins = [self.program.tape.origin(slot) for slot in self.program.effects.locks]
        fixed = [held[0] for function, held in origins if function is None and held]
        return fixed if len(fixed) == len(origins) else None

    def _attempt(self, given: Sequence[Any]) -> Any:
        program = self.program
        if (locks := self._fixed_locks) is None:
            if (values := program.tape.replay(given)) is None:
                return MISS
            locks = [values[slot] for slot in program.effects.locks]
        elif not locks:
            values = program.tape.replay(given)
            return MISS if values is None else self._checked_run(values)
        with contextlib.ExitStack() as held:
            for lock in dict.fromkeys(locks):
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
        if program.offsets and (offsets := program.offsets_in(values)) != self._offsets:
            return (self._moved.get(offsets) or self._move(offsets, values)).run(values)
        if program.pullback is not None:
            read = {source for source in program.pullback.program.sources if type(source) is Slot}
            kept = [_snapshot(value) if k in read else value for k, value in enumerate(values)]
        if program.writes:
            with WRITING:
                results = self._run(self._arguments(values), self._on_device)
                writes.write_back(program, self._patches, values, results)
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

    def _move(self, offsets: tuple[int, ...], values: list[Any]) -> Prepared:
        traced, leaves = Traced(self.program.at(values), values), values[: self._leaves]
        moved = Prepared(traced, leaves, self.same, self._device, self._plan, self._array_class)
        if len(self._moved) < _MAX_MOVED:  # offsets come round in turn, so the first are kept
            self._moved[offsets] = moved
        return moved

    def _pull_back(self, pullback: Pullback, forward: list[Any], cotangents: Sequence[Any]) -> Any:
        """It computes the forward values again, fused into its own kernels."""
        if THREAD.trace is not None:
            return pulled_back(pullback, forward, cotangents)
        traced = Traced(pullback.program, pullback.values(forward, cotangents))
        key = tuple(isinstance(each, DeviceArray) for each in cotangents)
        if key not in self._backward:
            leaves = [*forward[: self._leaves], *cotangents]
            self._backward[key] = Prepared(
                traced, leaves, {}, self._device, self._plan, self._array_class
            )
        return self._backward[key].run(traced.values)
