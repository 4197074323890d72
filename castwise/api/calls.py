"""The calls that a jitted function has seen, each ready to run again."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from castwise.api import writes
from castwise.api.array import Array, asarray
from castwise.api.interchange import is_pyopencl
from castwise.dialects.function import Options
from castwise.frontend import arguments
from castwise.frontend.arguments import Call, Static
from castwise.frontend.program import Program, Result
from castwise.frontend.python import captures
from castwise.frontend.python.captures import Captures
from castwise.frontend.trace import place_of, trace_call
from castwise.frontend.tracing.tape import Slot
from castwise.ir import dtypes
from castwise.partition.streaming import streaming_executable
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device
from castwise.runtime.executable import Executable
from castwise.runtime.selection import select_device

T = TypeVar("T")
MISS: Any = object()

_SIGNATURES = 256
_TRACES_FOR_SIGNATURE = 16
_EXECUTABLES = 64
_MAX_OLD_BYTES = 1 << 26
_MAX_RESIDENT_BYTES = 1 << 27
_RESIDENT: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()
"""Captured arrays, which are sent to a device once and not for each call."""


def _array_kind(array: Array) -> Hashable:
    data = array._data
    return data.dtype, data.shape, (), (), False, data.device


_kind: Any
for _kind in (Array, *Array.__subclasses__()):
    arguments.KINDS[_kind] = _array_kind
    captures.VERSIONS[_kind] = lambda array: array.copy() if array._data.shared else array._data
arguments.CONVERSIONS.append((is_pyopencl, asarray))


def device_for(call: Call, choice: Any) -> Device:
    """The one that was asked for, or else the one that holds the first device array."""
    resident = (leaf.device for leaf in call.leaves if isinstance(leaf, Array))
    return select_device(next(resident, None) if choice is None else choice)


def _is_worth_keeping(source: Any) -> bool:
    """Doubles are left out: their form on the device depends on the function's options."""
    is_array = type(source) is np.ndarray and source.ndim > 0
    return is_array and source.nbytes <= _MAX_RESIDENT_BYTES and not dtypes.is_double(source.dtype)


def _on_device(captured: Any, device: Device) -> Array:
    """Whoever holds the result holds `captured` too, so its id stays its own."""
    if (array := _RESIDENT.get((id(captured), device))) is None:
        array = _RESIDENT[id(captured), device] = asarray(captured, device)
    return array


class Prepared:
    """One trace, with its kernels for one set of sizes."""

    def __init__(
        self, program: Program, call: Call, same: dict[int, int], device: Device, run: Any
    ) -> None:
        self.program, self.captures, self._run, self.same = program, program.captures, run, same
        self._on_device = any(isinstance(leaf, Array) for leaf in call.leaves)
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
            given = [value._data if isinstance(value, Array) else value for value in given]
        results = self._run(given, self._on_device)
        if program.writes:
            writes.write_back(program, leaves, results)
        if self._on_device:
            if self._single:
                return Array(results[0])
            results = list(map(Array, results))
        return program.nest(results, values)


def _remember(cache: dict[Any, T], key: Hashable, value: T, limit: int) -> T:
    cache.pop(key, None)
    cache[key] = value
    if len(cache) > limit:
        del cache[next(iter(cache))]
    return value


class CallCache:
    def __init__(self, function: Callable[..., Any], options: Options, device: Any) -> None:
        self._function, self._options, self._device = function, options, device
        self._place = place_of(function)
        self.counters = Counters()
        self.prepared: dict[Hashable, tuple[Prepared, ...]] = {}
        """By the call's signature, newest first. It is read without the lock."""
        self._executables: dict[Hashable, Executable] = {}
        self._captures: Captures | None = None
        self._latest: list[tuple[Hashable, Program]] = []
        """What `lower` traced last, since a call often follows it."""
        self._loose = False
        self._lock = threading.RLock()

    def traced(self, call: Call) -> tuple[Program, list[Any]]:
        """A program for the call, and its tape's values. It takes all leaves to be distinct."""
        key = call.key
        with self._lock:
            known = [p.program for p in self.prepared.get(key, ()) if not p.same]
            for program in known + [p for k, p in self._latest if k == key]:
                values = program.tape.replay(call.leaves)
                if values is not None and program.captures.unchanged():
                    return program, values
            program = self._trace(call, {})
            self._latest = [] if program.volatile else [(key, program)]
        values = program.tape.replay(call.leaves)
        assert values is not None
        return program, values

    def _trace(self, call: Call, same: dict[int, int]) -> Program:
        statics = [kind.value for kind in call.kinds if type(kind) is Static]
        shared = self._captures
        if shared is not None and not shared.unchanged():
            shared, self._loose = None, True
        if shared is None:
            shared = self._captures = Captures([self._function])
        reachable = Captures([self._function, *statics]) if _lead_on(statics) else shared
        self.counters.traces += 1
        return trace_call(
            self._function,
            call,
            self._options,
            reachable,
            same=same,
            loose=self._loose,
            place=self._place,
        )

    def run(self, call: Call) -> Any:
        """For a call that nothing in `prepared` serves."""
        key = call.key
        tried = self.prepared.get(key, ())
        with self._lock:
            # Another thread may have traced it while this one waited.
            others = [p for p in self.prepared.get(key, ()) if p not in tried]
            others = [p for p in others if p.captures.unchanged()]
            own = None if others else self._prepare(key, call)
        for prepared in others:
            if (result := prepared(call.leaves)) is not MISS:
                return result
        return self.run(call) if own is None else own(call.leaves)

    def _prepare(self, key: Hashable, call: Call) -> Prepared:
        known = self.prepared.get(key, ())
        kept = [prepared for prepared in known if prepared.captures.unchanged()]
        self._loose |= len(kept) < len(known)
        program = self.traced(call)[0]
        same: dict[int, int] = {}
        while found := writes.aliases(program, call.leaves):
            same |= found
            program = self._trace(call, same)
        device = device_for(call, self._device)
        prepared = Prepared(program, call, same, device, self._plan(program, device))
        if program.volatile:
            self._loose = True
            return prepared
        _remember(self.prepared, key, (prepared, *kept)[:_TRACES_FOR_SIGNATURE], _SIGNATURES)
        if prepared.captured:
            self._shed(prepared)
        return prepared

    def _shed(self, newest: Prepared) -> None:
        """Forgets the old signatures whose own constants, such as grids, take too much room."""
        held: dict[int, int] = {}
        for key, entries in reversed(list(self.prepared.items())[:-1]):
            for entry in entries:
                held |= {k: n for k, n in entry.captured.items() if k not in newest.captured}
            if sum(held.values()) > _MAX_OLD_BYTES:
                del self.prepared[key]

    def _plan(self, program: Program, device: Device) -> Any:
        listing = program.listing
        if not listing.results:
            return lambda arguments, on_device: []
        key = (device, listing.digest())
        executable = self._executables.get(key)
        if executable is None:
            executable = streaming_executable(device, key[1], listing.module, self.counters)
        _remember(self._executables, key, executable, _EXECUTABLES)
        return executable.plan(listing.symbols.sizes())


def _lead_on(statics: Sequence[Any]) -> bool:
    return any(not (value is None or isinstance(value, bool)) for value in statics)
