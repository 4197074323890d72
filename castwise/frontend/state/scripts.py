"""Random draws that the host makes in each call: on a copy of the generator, before the kernels."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.frontend.python import trees
from castwise.frontend.python.trees import Structure
from castwise.ir import pcg64
from castwise.runtime.device_array import DeviceArray

State = dict[str, Any]
"""A bit generator's, or with the key `gauss` a `RandomState`'s."""


class Operand(int):
    """The position of a value that is another in each call."""


class Form(NamedTuple):
    """What the trace has assumed of a result."""

    kind: type
    dtype: Any
    shape: tuple[int, ...]

    @staticmethod
    def of(result: Any) -> Form:
        return Form(type(result), np.asarray(result).dtype, np.shape(result))


class Call(NamedTuple):
    method: str
    structure: Structure
    leaves: Sequence[Any]
    form: Form | None = None
    """None if the device makes this draw too, and the host only has to get past it."""


class Repeated(NamedTuple):
    times: int
    script: list[Call | Repeated]


class _Copies(threading.local):
    def __init__(self) -> None:
        self.generators: dict[tuple[str, bool], Any] = {}


_COPIES = _Copies()


def state_of(source: Any) -> State:
    """`source` is a bit generator or a `RandomState`."""
    legacy = isinstance(source, np.random.RandomState)
    state: State = source.get_state(legacy=False) if legacy else source.state
    return state


def set_state(source: Any, state: State) -> None:
    if isinstance(source, np.random.RandomState):
        source.set_state(state)
    else:
        source.state = state


def set_words(source: Any, words: Any) -> None:
    source.state = pcg64.unpacked(words)


def copy_at(state: State) -> tuple[Any, Any]:
    """This thread's own generator of that kind, and its source. It serves until the next."""
    key = state["bit_generator"], "gauss" in state
    if key not in _COPIES.generators:
        kind = np.random.RandomState if key[1] else np.random.Generator
        _COPIES.generators[key] = kind(getattr(np.random, key[0])(0))
    generator = _COPIES.generators[key]
    set_state(source := generator if key[1] else generator.bit_generator, state)
    return generator, source


def arguments(structure: Structure, leaves: Sequence[Any], operands: Sequence[Any]) -> Any:
    given = (operands[each] if type(each) is Operand else each for each in leaves)
    on_host = (np.asarray(each) if isinstance(each, DeviceArray) else each for each in given)
    return trees.unflatten(structure, on_host)


def result_of(call: Call, state: State, *operands: Any) -> Any:
    args, kwargs = arguments(call.structure, call.leaves, operands)
    return getattr(copy_at(state)[0], call.method)(*args, **kwargs)


def _skip(source: Any, words: int) -> None:
    state = source.state
    source.advance(words)  # which forgets the spare half
    source.state = state | {"state": source.state["state"]}


class _Player:
    def __init__(self, state: State, operands: Sequence[Any]) -> None:
        (self.generator, self.source), self.operands = copy_at(state), operands
        self.follows = state["bit_generator"] == "PCG64" and "gauss" not in state
        self.results: dict[int, list[Any]] = {}
        self.states: dict[int, list[Any]] = {}

    def play(self, script: Sequence[Call | Repeated]) -> None:
        for line in script:
            if isinstance(line, Call):
                self._call(line)
            else:
                for _ in range(line.times):
                    self.play(line.script)

    def _call(self, call: Call) -> None:
        args, kwargs = arguments(call.structure, call.leaves, self.operands)
        if call.form is None and call.method == "random" and kwargs["dtype"] == np.float64:
            return _skip(self.source, int(np.prod(kwargs["size"])))
        result = getattr(self.generator, call.method)(*args, **kwargs)
        if call.form is not None:
            if Form.of(result) != call.form:
                raise ValueError(f"{call.method} gives another shape or dtype than when traced")
            self.results.setdefault(id(call), []).append(result)
            states = self.states.setdefault(id(call), [])
            states += [pcg64.packed(self.source.state)] if self.follows else []
        return None


def play(script: Sequence[Call | Repeated], state: State, *operands: Any) -> tuple[Any, ...]:
    """The state after it. Then, for each of the host's own draws, the results and the states.

    Those have a row for each time that the draw is made. Only a PCG64 `Generator` has the second.
    """
    player = _Player(state, operands)
    player.play(script)
    rows = (each[key] for key in player.results for each in (player.results, player.states))
    stacked = (np.asarray(each[0])[None] if len(each) == 1 else np.array(each) for each in rows)
    return state_of(player.source), *stacked
