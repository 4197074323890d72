"""The calls that a jitted function has seen, each ready to run again."""

from __future__ import annotations

import functools
import logging
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from castwise.api import writes
from castwise.api.lowered import Lowered
from castwise.api.prepared import MISS, ArrayClass, Prepared
from castwise.dialects.function import Options
from castwise.dialects.target import Target
from castwise.errors import DeviceMemoryError, Error, Place, TraceError
from castwise.frontend.arguments import DescribedCall, OfType, describe_call, plain_key
from castwise.frontend.hooks import libraries
from castwise.frontend.program import TracedProgram
from castwise.frontend.python import intent, trees
from castwise.frontend.state import changes
from castwise.frontend.state.records import Experience
from castwise.frontend.trace import (
    Traced,
    definition_place,
    inline,
    keep_source,
    name_of,
    trace_call,
)
from castwise.frontend.tracing.context import THREAD
from castwise.partition.streaming import streaming_executable
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device
from castwise.runtime.device_array import DeviceArray
from castwise.runtime.executable import Executable
from castwise.runtime.host_plan import Runnable
from castwise.runtime.selection import select_device

T = TypeVar("T")

_SIGNATURES = 256
_TRACES_FOR_SIGNATURE = 16
_EXECUTABLES = 64
_MAX_OLD_BYTES = 1 << 26
_LOSSES = 512
_EVICTED = f"its trace was evicted, since only the latest {_SIGNATURES} signatures are kept"
_GROWTH = 8
"""Of the room for a list that a loop has filled."""


def _device_for(traced: Traced, call: DescribedCall, choice: Any) -> Device:
    """The one that was asked for, or else the one that holds the first device array."""
    arrays = (*call.leaves, *traced.program.arguments(traced.values))
    resident = (each._data.device for each in arrays if isinstance(each, DeviceArray))
    return select_device(next(resident, None) if choice is None else choice, to_build=True)


def has_dask_arrays(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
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


def _counters_for(function: Callable[..., Any], place: Place, name: str | None) -> Counters:
    if name or (libraries.is_own(function) and not hasattr(function, "__wrapped__")):
        return Counters(subject=name or "an operation on a cw.Array", level=logging.DEBUG)
    return Counters(subject=f"{name_of(function)} ({place})")


class CallCache:
    """Runs a function's calls, tracing and compiling it for each kind of call that is new.

    `array_class` is `cw.Array`. It is passed in, since that class computes by means of this one.
    `name` is what the log calls a function that is not the user's, at the level DEBUG.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        options: Options,
        device: Any,
        array_class: ArrayClass,
        *,
        name: str | None = None,
    ) -> None:
        self._array_class = array_class
        self._function, self._options, self._device = function, options, device
        self._place = definition_place(function)
        keep_source(function)
        self.counters = _counters_for(function, self._place, name)
        self._prepared: dict[Hashable, tuple[Prepared, ...]] = {}
        """By the call's signature, newest first. It is read without the lock."""
        self._for_instances: dict[Hashable, Prepared] = {}
        """By the signature and the ids of the objects in it, for many objects of one class."""
        self._executables: dict[tuple[Device, str], Executable] = {}
        self._latest: list[tuple[Hashable, TracedProgram]] = []
        """What was traced last, since a call often follows `lower`."""
        self._losses: dict[int, str] = {}
        """By the hash of a signature, why its trace was not kept."""
        self._experience = Experience()
        self._lock = threading.RLock()

    @functools.cached_property
    def _logs(self) -> list[tuple[Any, ...]]:
        return intent.logs(self._function)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if THREAD.trace is not None:
            return inline(self._function, self._options.promotion, args, kwargs)
        given: Sequence[Any] = args
        described = None
        if kwargs or (key := plain_key(args)) is None:
            if has_dask_arrays(args, kwargs):
                from castwise.api.dask import call_lazily  # an optional dependency

                lower = functools.partial(self.lower, straight=True)
                return call_lazily(lower, self._device, args, kwargs)
            described = describe_call(args, kwargs, self._logs)
            key, given = described.key, described.given
        tried = self._prepared.get(key, ())
        try:
            for prepared in tried:
                if (result := prepared.attempt(given)) is not MISS:
                    return result
            return self._run_new(described or describe_call(args, kwargs), tried)
        except Error as error:
            programs = [each.program for each in self._prepared.get(key, ())]
            latest = [program for known, program in self._latest if known == key]
            # The device's draws cannot be made in pieces, but NumPy's can be streamed.
            too_large = type(error) is DeviceMemoryError and any(
                each.draws or each.has_shortcuts for each in programs + latest
            )
            if too_large or any(error.raises in program.retried for program in programs):
                return self._run_unrolled(described or describe_call(args, kwargs), error)
            if not (
                full := [p.outgrown[error.raises] for p in programs if error.raises in p.outgrown]
            ):
                raise
        self._make_room(key, *max(full))
        return self.call(args, kwargs)

    def shortcut(self, args: tuple[Any, ...]) -> Callable[[Sequence[Any]], Any]:
        """For flat arguments of the kinds that a call has just had. It gives a result or `MISS`."""
        known = self._prepared.get(plain_key(args), ())
        return known[0].attempt if known else lambda arguments: MISS

    def _make_room(self, key: Hashable, loop: Place, rows: int) -> None:
        """A call that fails has written nothing, so it can be made again."""
        with self._lock:
            self._experience.rows[loop] = rows * _GROWTH
            self._prepared.pop(key, None)
            self._for_instances.clear()
            self._latest = []
            self._note_loss(key, f"the data goes beyond what it had allowed for at {loop}")

    def _note_loss(self, key: Hashable, cause: str) -> None:
        _remember(self._losses, hash(key), cause, _LOSSES)

    def _run_unrolled(self, call: DescribedCall, failure: Error) -> Any:
        """A loop has met what only Python can do, such as an int of over 64 bits."""
        cause = f"its loops must be unrolled, after this error: {failure}"
        try:
            with self._lock:
                prepared, values = self._prepare(call.key, call, (), cause)
        except TraceError:
            raise failure from None
        return prepared.run(values)

    def lower(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        target: Target | None = None,
        *,
        straight: bool = False,
        unroll: bool = False,
    ) -> Lowered:
        call = describe_call(args, kwargs, self._logs)
        with self._lock:
            if straight or unroll:
                cause = "it has Dask arrays" if straight else "its loops are to be unrolled"
                traced = self._trace(call, {}, cause, unroll, straight)
            else:
                traced = self._traced(call)
        return Lowered(
            *traced, target or functools.partial(_device_for, traced, call, self._device)
        )

    def _traced(self, call: DescribedCall) -> Traced:
        """It assumes that no array is passed twice."""
        known = [each.program for each in self._prepared.get(call.key, ()) if not each.same]
        for program in (*known, *(program for key, program in self._latest if key == call.key)):
            if (values := program.tape.replay(call.given)) is not None:
                return Traced(program.at(values), values)
            self._experience.changes |= program.tape.outdated
        traced = self._trace(call, {}, self._cause(call) if self.counters.is_logged else "")
        self._latest = [] if traced.program.volatile else [(call.key, traced.program)]
        if traced.program.volatile:
            self._note_loss(call.key, changes.unchecked(traced.program.tape))
        return traced

    def _cause(self, call: DescribedCall) -> str:
        """Why no earlier trace serves `call`."""
        if not self.counters.traces:
            return "this is its first call"
        if lost := self._losses.get(hash(call.key)):
            return lost
        programs = [program for key, program in self._latest if key == call.key]
        programs += [each.program for each in self._prepared.get(call.key, ())]
        if programs:
            found = changes.in_tape(self._function, call, programs[0].tape)
            return found or "it had got one array twice, and must see whether it does now"
        if known := [*self._prepared, *(key for key, _ in self._latest)]:
            return changes.in_signature(self._function, call, known)
        return "no earlier trace could be kept"

    def _trace(
        self,
        call: DescribedCall,
        same: dict[int, int],
        cause: str,
        unroll: bool = False,
        straight: bool = False,
    ) -> Traced:
        self.counters.log(f"is traced{' again' * bool(self.counters.traces)}: {cause}")
        self.counters.traces += 1
        self._losses.pop(hash(call.key), None)
        return trace_call(
            self._function,
            call,
            self._options,
            self._experience,
            same=same,
            place=self._place,
            unroll=unroll,
            straight=straight,
        )

    def _run_new(self, call: DescribedCall, tried: Sequence[Prepared]) -> Any:
        """For a call that none of `tried` serves."""
        key = call.key
        objects = [id(leaf) for leaf, kind in zip(call.leaves, call.kinds) if type(kind) is OfType]
        with self._lock:
            # Another thread may have traced it while this one waited.
            others = [*self._prepared.get(key, ()), self._for_instances.get((key, *objects))]
            untried = [each for each in others if each is not None and each not in tried]
            if not untried:
                own, values = self._prepare(key, call, tried)
                if objects and not own.program.volatile:
                    _remember(self._for_instances, (key, *objects), own, _SIGNATURES)
                untried = [own] if own.program.effects.locks else []  # it must read under them
        for prepared in untried:
            if (result := prepared.attempt(call.given)) is not MISS:
                return result
        return self._run_new(call, [*tried, *untried]) if untried else own.run(values)

    def _prepare(
        self, key: Hashable, call: DescribedCall, tried: Sequence[Prepared], unrolling: str = ""
    ) -> tuple[Prepared, list[Any]]:
        """`unrolling` is the reason to unroll its loops, if there is one."""
        unroll = bool(unrolling)
        self._experience.changes |= any(each.program.tape.outdated for each in tried)
        traced = self._trace(call, {}, unrolling, unroll) if unroll else self._traced(call)
        same: dict[int, int] = {}
        while found := writes.aliases(*traced):
            same |= found
            traced = self._trace(call, same, "it writes to an array that it gets twice", unroll)
        device = _device_for(traced, call, self._device)
        prepared = Prepared(traced, call.leaves, same, device, self._plan, self._array_class)
        if traced.program.volatile:
            self._experience.changes = True
            return prepared, traced.values
        obsolete = [each for each in tried if each.program.tape.is_obsolete()]
        kept = [each for each in self._prepared.get(key, ()) if each not in obsolete]
        if key not in self._prepared and len(self._prepared) == _SIGNATURES:
            self._note_loss(next(iter(self._prepared)), _EVICTED)
        _remember(self._prepared, key, (prepared, *kept)[:_TRACES_FOR_SIGNATURE], _SIGNATURES)
        for name, each in list(self._for_instances.items()):
            if each in obsolete or each.program.tape.is_orphaned():
                del self._for_instances[name]
        if prepared.captured:
            self._forget_large_constants(prepared)
        return prepared, traced.values

    def _forget_large_constants(self, newest: Prepared) -> None:
        """Forgets the old signatures whose own constants, such as grids, take too much room."""
        held: dict[int, int] = {}
        for key, entries in reversed(list(self._prepared.items())[:-1]):
            for entry in entries:
                held |= {k: n for k, n in entry.captured.items() if k not in newest.captured}
            if sum(held.values()) > _MAX_OLD_BYTES:
                del self._prepared[key]
                self._note_loss(key, "its trace was evicted, to free its large constant arrays")

    def _plan(self, program: TracedProgram, device: Device) -> Runnable:
        listing = program.listing
        if not listing.nodes and not listing.results:
            return lambda arguments, on_device: []
        key = (device, listing.digest())
        with self._lock:
            executable = self._executables.get(key)
            if executable is None:
                self.counters.log(f"needs kernels: {self._novelty(device)}")
                executable = streaming_executable(device, key[1], listing.module, self.counters)
            _remember(self._executables, key, executable, _EXECUTABLES)
        return executable.plan(listing.symbols.sizes())

    def _novelty(self, device: Device) -> str:
        """Why a trace has no executable yet."""
        if all(known is not device for known, _ in self._executables):
            return f"it has not run on {device.name} before"
        if len(self._executables) == _EXECUTABLES:
            return (
                f"this trace is none of the latest {_EXECUTABLES} programs, which are all it keeps"
            )
        return "this trace differs from the earlier ones in its ops, dtypes or constants"
