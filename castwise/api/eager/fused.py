"""Runs a sequence of recorded calls as one compiled function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.api.calls import CallCache
from castwise.api.eager.forms import Form
from castwise.api.prepared import MISS
from castwise.dialects.function import Options
from castwise.dialects.promotion import Mode
from castwise.frontend.python import trees
from castwise.frontend.tracing import context, precision, primitives
from castwise.frontend.tracing.graph import Node
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.device_array import DeviceArray


class Call(NamedTuple):
    """One recorded call. Results are numbered from 0, through all the calls of a sequence."""

    form: Form
    sources: tuple[int, ...]
    """For each operand, the number of a result, or `~k` for the sequence's argument `k`."""
    scalars: tuple[bool | None, ...]
    """For each array, whether it stands for a NumPy scalar; and None for each number."""
    working_float: str
    results: int


class Fused:
    """From a sequence's arguments, whose kinds never change, to its results numbered `wanted`."""

    def __init__(self, calls: Sequence[Call], wanted: Sequence[int], device: Device) -> None:
        needed = _needed(calls, wanted)
        used = sorted({~source for call, _ in needed for source in call.sources if source < 0})
        numbers = {~old: ~new for new, old in enumerate(used)}
        numbers |= {old: new for new, old in enumerate(n for _, made in needed for n in made)}
        kept = [c._replace(sources=tuple([numbers[s] for s in c.sources])) for c, _ in needed]
        self.cache = _compiled(tuple(kept), tuple([numbers[each] for each in wanted]))
        self._anchor = [] if set(kept[0].scalars) - {None} else [anchor_on(device)]
        self._used = None if len(kept) == len(calls) and not self._anchor else used
        self._attempt: Callable[[Sequence[Any]], Any] = lambda arguments: MISS

    def run(self, arguments: Sequence[Any]) -> Sequence[DeviceData]:
        if self._used is not None:
            arguments = [arguments[k] for k in self._used] + self._anchor
        results: Sequence[DeviceData] = self._attempt(arguments)
        if results is MISS:
            results = self.cache.call(tuple(arguments), {})
            self._attempt = self.cache.shortcut(tuple(arguments))
        return results


def _needed(calls: Sequence[Call], wanted: Collection[int]) -> list[tuple[Call, range]]:
    """The calls that lead to `wanted`, in order, each with the numbers of its results."""
    live, end, found = set(wanted), sum(call.results for call in calls), []
    for call in reversed(calls):
        made, end = range(end - call.results, end), end - call.results
        if not live.isdisjoint(made):
            live.update(call.sources)
            found.append((call, made))
    return found[::-1]


@functools.lru_cache(maxsize=16)
def anchor_on(device: Device) -> DeviceArray:
    """An empty argument, by which a sequence that only makes arrays still runs on `device`."""
    return DeviceArray(DeviceData.upload(device, np.empty(0, bool)))


@functools.lru_cache(maxsize=1024)
def _compiled(calls: tuple[Call, ...], wanted: tuple[int, ...]) -> CallCache:
    def fused(*arguments: Any) -> tuple[Tracer, ...]:
        trace, results = context.current(), list[Node]()
        for call in calls:
            given = [arguments[~s] if s < 0 else Tracer(results[s]) for s in call.sources]
            trace.mode = Mode("stable", dtypes.named(call.working_float))
            returned = call.form.make(*map(_as_passed, given, call.scalars))
            results += map(_as_stored, trees.flatten(returned)[0])
        trace.mode = trace.declared_mode
        return tuple(Tracer(results[each]) for each in wanted)

    return CallCache(fused, Options(), None, lambda data, scalar: data)


def _as_passed(operand: Any, scalar: bool | None) -> Any:
    if scalar is not None:
        operand = Tracer(operand.node)
        operand.scalar = scalar
    return operand


def _as_stored(result: Any) -> Node:
    """As if it had been stored and loaded: no constant, and with no digits beyond its dtype's."""
    node = primitives.asarray(result).node
    plain = precision.of_data(node.type.dtype)
    if node.known or node.precision != plain:
        node = context.current().graph.regraded(node, plain)
        node.known = False
    return node
