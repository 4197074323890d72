"""The generators of `np.random` that a trace follows, and the states that it leaves in them.

A generator is followed only while no other code can reach it. Otherwise the function is traced
again, and NumPy draws from the generator itself, in a trace that serves one call.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from castwise.errors import Place
from castwise.frontend.python import classes
from castwise.frontend.state import scripts
from castwise.frontend.state.streams import FollowedStream
from castwise.frontend.tracing.cells import Cell
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.tape import Slot

DRAWING = threading.RLock()
"""A call holds it from reading a generator's state until it has stored the new one."""
_MOST_DRAWS = 64
"""Outside loops that are ops. More come from an unrolled loop, and would take long to compile."""


class Unfollowed(BaseException):
    """The trace has drawn from a generator, and cannot go on following it."""


@dataclass
class Following:
    """What the traces for one call have found out."""

    obstacle: str = ""
    """Why generators are not followed, if they are not."""
    used: bool = False
    states: dict[int, tuple[Any, scripts.State]] = field(default_factory=dict)
    """By the id of each source that NumPy has drawn from: it, and its state before the call."""

    def restore(self) -> None:
        for source, state in self.states.values():
            scripts.set_state(source, state)


def is_function(value: Any) -> bool:
    """Whether it is a function of `np.random`, or one of its methods before it is bound."""
    module = getattr(value, "__module__", None) if callable(value) else None
    is_own = type(module) is str and module.startswith("numpy.random")
    return is_own and type(value) is type(sys.modules["numpy.random"].default_rng)


def are_distinct(*sources: Any) -> bool:
    return len(set(map(id, sources))) == len(sources)


def _bits_of(generator: Any) -> Any:
    return generator._bit_generator


class Generators:
    def __init__(self, trace: Trace) -> None:
        self._trace, self.following = trace, Following()
        self._streams: dict[int, tuple[FollowedStream, Slot]] = {}
        """By the id of a bit generator, whose slot is given too."""
        self.private: set[int] = set()
        """The ids of the bit generators that the function has made."""
        self.notes: dict[tuple[Place, str], None] = {}
        self.met = False
        self._stopped, self._draws = "", 0

    @property
    def obstacle(self) -> str:
        return self.following.obstacle or self._stopped

    def follows(self, value: Any) -> bool:
        return classes.is_random(type(value)) and not self.obstacle

    def stop(self, reason: str) -> None:
        """From here on, other code may reach the generators."""
        self._stopped = self._stopped or f"at line {self._trace.here().line}, {reason}"
        if self._streams or self.private:
            self.following.obstacle = self._stopped
            raise Unfollowed

    def check(self) -> None:
        """The user's `except` may have dropped what `stop` raised."""
        if self.following.obstacle and (self._streams or self.private):
            raise Unfollowed

    def note(self, text: str, place: Place | None = None) -> None:
        self.notes[place or self._trace.here(), text] = None

    def stream(self, slot: Slot) -> FollowedStream | None:
        """Of a `Generator` or a `RandomState` that is about to draw, if it can be followed."""
        trace, legacy = self._trace, type(self._trace.values[slot]) is np.random.RandomState
        bits = trace.tape.record(trace.values, _bits_of, slot)
        if not classes.is_random(type(trace.values[bits])):
            return None
        self._draws += not trace.regions
        if self._draws > _MOST_DRAWS:
            self.stop(f"it has made {_MOST_DRAWS} draws outside any loop that is compiled as one")
        source, self.following.used = slot if legacy else bits, True
        if (key := id(trace.values[bits])) not in self._streams:
            self._streams[key] = FollowedStream(trace, source, self.note), bits
        stream = self._streams[key][0]
        if trace.values[stream.source] is not trace.values[source]:
            return None
        if stream.source != source:
            trace.tape.expect_object(source, stream.source)
        return stream

    def keeps_state_in(self, cell: Cell) -> bool:
        return any(stream.keeps_state_in(cell) for stream, _ in self._streams.values())

    def remember(self, generator: Any) -> None:
        """NumPy itself is about to draw from it."""
        source = generator if type(generator) is np.random.RandomState else _bits_of(generator)
        if id(source) not in self.following.states:
            self.following.states[id(source)] = source, scripts.state_of(source)

    def finish(self, kept: Iterable[Any]) -> Iterator[tuple[Slot, Node | Slot]]:
        """Each source that gets a new state, with that state. `kept` outlive the call."""
        trace = self._trace
        escapes = any(classes.is_random(type(each)) for each in kept)
        if (
            len(shared := [s for key, (_, s) in self._streams.items() if key not in self.private])
            > 1
        ):
            trace.tape.require(are_distinct, *shared)
        for key, (stream, _) in self._streams.items():
            stream.catch_up()
            state = stream.final_state()
            if state is not None and (escapes or key not in self.private):
                yield stream.source, state
