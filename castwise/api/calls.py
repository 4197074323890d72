"""The calls that a jitted function has seen, each ready to run again."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from castwise.api import writes
from castwise.api.lowered import Lowered
from castwise.api.prepared import MISS, ArrayClass, Prepared
from castwise.dialects.function import Options
from castwise.dialects.target import Target
from castwise.frontend.arguments import DescribedCall, Static, describe_call, plain_key
from castwise.frontend.program import TracedProgram
from castwise.frontend.python import trees
from castwise.frontend.python.captures import Captures
from castwise.frontend.trace import definition_place, inline, trace_call
from castwise.frontend.tracing.context import THREAD
from castwise.partition.streaming import streaming_executable
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device
from castwise.runtime.device_array import DeviceArray
from castwise.runtime.executable import Executable
from castwise.runtime.selection import select_device

T = TypeVar("T")

_SIGNATURES = 256
_TRACES_FOR_SIGNATURE = 16
_EXECUTABLES = 64
_MAX_OLD_BYTES = 1 << 26


def _device_for(call: DescribedCall, choice: Any) -> Device:
    """The one that was asked for, or else the one that holds the first device array."""
    resident = (leaf._data.device for leaf in call.leaves if isinstance(leaf, DeviceArray))
    return select_device(next(resident, None) if choice is None else choice, to_build=True)


def _has_dask_arrays(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return "dask" in sys.modules and any(
        hasattr(type(leaf), "__dask_graph__") and leaf.__dask_graph__() is not None
        for leaf in trees.flatten((args, kwargs))[0]
    )


def _remember(cache: dict[Any, T], key: Hashable, value: T, limit: int) -> T:
    cache.pop(key, None)
    cache[key] = value
    if len(cache) > limit:
        del cache[next(iter(cache))]
    return value


class CallCache:
    """Runs a function's calls, tracing and compiling it for each kind of call that is new.

    `array_class` is `cw.Array`. It is passed in, since that class computes by means of this one.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        options: Options,
        device: Any,
        array_class: ArrayClass,
    ) -> None:
        self._array_class = array_class
        self._function, self._options, self._device = function, options, device
        self._place = definition_place(function)
        self.counters = Counters()
        self._prepared: dict[Hashable, tuple[Prepared, ...]] = {}
        """By the call's signature, newest first. It is read without the lock."""
        self._executables: dict[Hashable, Executable] = {}
        self._captures: Captures | None = None
        self._latest: list[tuple[Hashable, TracedProgram]] = []
        """What `lower` traced last, since a call often follows it."""
        self._loose = False
        """Outside state has changed between calls, so its numbers are passed at run time."""
        self._lock = threading.RLock()

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if THREAD.trace is not None:
            return inline(self._function, self._options.promotion, args, kwargs)
        leaves: Sequence[Any] = args
        described = None
        if kwargs or (key := plain_key(args)) is None:
            if _has_dask_arrays(args, kwargs):
                from castwise.api.dask import call_lazily  # an optional dependency

                return call_lazily(self.lower, self._device, args, kwargs)
            described = describe_call(args, kwargs)
            key, leaves = described.key, described.leaves
        for prepared in self._prepared.get(key, ()):
            if prepared.captures.unchanged() and (result := prepared(leaves)) is not MISS:
                return result
        return self._run_new(described or describe_call(args, kwargs))

    def lower(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], target: Target | None = None
    ) -> Lowered:
        call = describe_call(args, kwargs)
        program, values = self._traced(call)
        return Lowered(program, values, lambda: target or _device_for(call, self._device).target)

    def _traced(self, call: DescribedCall) -> tuple[TracedProgram, list[Any]]:
        """A program for the call, and its tape's values. It assumes no array is passed twice."""
        key = call.key
        with self._lock:
            known = [p.program for p in self._prepared.get(key, ()) if not p.same]
            for program in known + [p for k, p in self._latest if k == key]:
                values = program.tape.replay(call.leaves)
                if values is not None and program.captures.unchanged():
                    return program, values
            program = self._trace(call, {})
            self._latest = [] if program.volatile else [(key, program)]
        values = program.tape.replay(call.leaves)
        assert values is not None
        return program, values

    def _trace(self, call: DescribedCall, same: dict[int, int]) -> TracedProgram:
        statics = [kind.value for kind in call.kinds if type(kind) is Static]
        shared = self._captures
        if shared is not None and not shared.unchanged():
            shared, self._loose = None, True
        if shared is None:
            shared = self._captures = Captures([self._function])
        reachable = Captures([self._function, *statics]) if _may_hold_state(statics) else shared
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

    def _run_new(self, call: DescribedCall) -> Any:
        """For a call that nothing in `_prepared` serves."""
        key = call.key
        tried = self._prepared.get(key, ())
        with self._lock:
            # Another thread may have traced it while this one waited.
            others = [p for p in self._prepared.get(key, ()) if p not in tried]
            others = [p for p in others if p.captures.unchanged()]
            own = None if others else self._prepare(key, call)
        for prepared in others:
            if (result := prepared(call.leaves)) is not MISS:
                return result
        return self._run_new(call) if own is None else own(call.leaves)

    def _prepare(self, key: Hashable, call: DescribedCall) -> Prepared:
        known = self._prepared.get(key, ())
        kept = [prepared for prepared in known if prepared.captures.unchanged()]
        self._loose |= len(kept) < len(known)
        program = self._traced(call)[0]
        same: dict[int, int] = {}
        while found := writes.aliases(program, call.leaves):
            same |= found
            program = self._trace(call, same)
        device = _device_for(call, self._device)
        prepared = Prepared(
            program, call, same, device, self._plan(program, device), self._array_class
        )
        if program.volatile:
            self._loose = True
            return prepared
        _remember(self._prepared, key, (prepared, *kept)[:_TRACES_FOR_SIGNATURE], _SIGNATURES)
        if prepared.captured:
            self._forget_large_constants(prepared)
        return prepared

    def _forget_large_constants(self, newest: Prepared) -> None:
        """Forgets the old signatures whose own constants, such as grids, take too much room."""
        held: dict[int, int] = {}
        for key, entries in reversed(list(self._prepared.items())[:-1]):
            for entry in entries:
                held |= {k: n for k, n in entry.captured.items() if k not in newest.captured}
            if sum(held.values()) > _MAX_OLD_BYTES:
                del self._prepared[key]

    def _plan(self, program: TracedProgram, device: Device) -> Any:
        listing = program.listing
        if not listing.results:
            return lambda arguments, on_device: []
        key = (device, listing.digest())
        executable = self._executables.get(key)
        if executable is None:
            executable = streaming_executable(device, key[1], listing.module, self.counters)
        _remember(self._executables, key, executable, _EXECUTABLES)
        return executable.plan(listing.symbols.sizes())


def _may_hold_state(statics: Sequence[Any]) -> bool:
    return any(not (value is None or isinstance(value, bool)) for value in statics)
