"""The arrays through which the work-items of a group pass values, within the target's budget."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from castwise.dialects import ocl
from castwise.ir import extents
from castwise.ir.dtypes import U32, DType
from castwise.ir.extents import Index
from castwise.ir.types import Tensor
from castwise.passes.lower_to_opencl.control import Control
from castwise.rewriting.builder import Value
from castwise.rewriting.joins import WORD_BYTES, word_count
from castwise.rewriting.loops import State

_ALIGNMENT = 64
"""Each array starts at a multiple of this, so it may take up more than its own bytes."""


def own_bytes(dtypes: Iterable[DType], slots: int) -> int:
    """What `OwnArrays` takes at most. A bool is held as an `i32`, so no slot is under a word."""
    sizes = (slots * WORD_BYTES * word_count([dtype]) for dtype in dtypes)
    return sum(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes)


def declared_bytes(arrays: Iterable[Tensor]) -> int:
    sizes = (extents.evaluate(extents.product(t.shape), {}) * t.dtype.itemsize for t in arrays)
    return sum(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes)


class Slots(Protocol):
    """Numbered places in local memory, each for one state of a reduction."""

    def read(self, slot: Index) -> State: ...

    def write(self, slot: Index, state: State) -> None: ...


def _array(control: Control, dtype: DType, count: int) -> Value:
    with control.out.inside(control.root):
        return control.out.one(ocl.LocalOp, (), ocl.pointer_to(dtype), count=count)


def _load(control: Control, array: Value, at: Index) -> Value:
    spelled = control.variables.spell(at)
    return control.out.one(ocl.LoadOp, (array,), Tensor(array.dtype), at=spelled)


def _store(control: Control, value: Value, array: Value, at: Index) -> None:
    control.out.emit(ocl.StoreOp, (value, array), (), at=control.variables.spell(at))


class OwnArrays:
    """A new array for each value. Nothing else uses them, so they need no barrier beforehand."""

    def __init__(self, control: Control, dtypes: Sequence[DType], slots: int) -> None:
        self.control = control
        self.arrays = [_array(control, dtype, slots) for dtype in dtypes]

    def read(self, slot: Index) -> State:
        return [_load(self.control, array, slot) for array in self.arrays]

    def write(self, slot: Index, state: State) -> None:
        for value, array in zip(state, self.arrays):
            _store(self.control, value, array, slot)


class _Runs(NamedTuple):
    """The common array, cut into one run of `slots` for each word of the state."""

    control: Control
    array: Value
    dtypes: Sequence[DType]
    slots: int

    def read(self, slot: Index) -> State:
        words = (_load(self.control, self.array, k * self.slots + slot) for k in itertools.count())
        return [
            self.control.math.from_words(list(itertools.islice(words, word_count([dtype]))), dtype)
            for dtype in self.dtypes
        ]

    def write(self, slot: Index, state: State) -> None:
        words = (word for value in state for word in self.control.math.to_words(value))
        for k, word in enumerate(words):
            _store(self.control, word, self.array, k * self.slots + slot)


class CommonArray:
    """One array of 32-bit words, lent to one state after another, whatever their dtypes."""

    def __init__(self, control: Control, words: int) -> None:
        self.control, self.words = control, words
        self._array: Value | None = None

    def lend(self, dtypes: Sequence[DType], slots: int) -> Slots:
        out = self.control.out
        if self._array is None:
            self._array = _array(self.control, U32, self.words)
        else:  # some work-items may still be reading the previous state
            out.emit(ocl.BarrierOp, (), ())
        return _Runs(self.control, self._array, dtypes, slots)
