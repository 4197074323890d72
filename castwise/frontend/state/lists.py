"""The stand-in for an argument that is a list of numbers."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from castwise.dialects.function import Port
from castwise.frontend.arguments import ArrayKind
from castwise.frontend.numbers.functions import is_computed
from castwise.frontend.tracing import context
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.indices import python_int
from castwise.frontend.tracing.operands import listed_dtype, with_twin
from castwise.frontend.tracing.scalars import from_slot
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.types import Tensor


def _first_type(items: list[Any]) -> type:
    return type(items[0])


class ListTracer(Tracer):
    """A list of numbers is an array, but its items are Python numbers, as they are in NumPy."""

    __slots__ = ("slot",)
    slot: Slot

    @classmethod
    def of(cls, trace: Trace, slot: Slot, kind: ArrayKind, name: str) -> ListTracer:
        dims = tuple(map(trace.symbols.fresh, kind.shape))
        dtype = listed_dtype(trace.values[slot], kind.dtype, trace.mode)
        source = trace.tape.record(trace.values, np.asarray, slot, dtype)
        node = trace.input(slot, Tensor(dtype, dims), Port(name), source, known=False)
        if dtype != kind.dtype:  # the digits that `stable` has dropped may yet be needed
            whole = trace.tape.record(trace.values, np.asarray, slot, kind.dtype)
            twin = trace.input(whole, Tensor(kind.dtype, dims), Port(name), whole, known=False)
            node = with_twin(node, twin)
        tracer = cls(node)
        tracer.slot = slot
        return tracer

    @property
    def imitated(self) -> type:
        return list

    def __getitem__(self, key: Any) -> Any:
        trace = self.cell.trace
        if is_computed(key) and self.ndim == 1 and self.cell.first_write is None:
            item = super().__getitem__(python_int(key))
            return item if self._holds_numpys() else item.item()
        if not isinstance(key, int) or self.cell.first_write is not None:
            return super().__getitem__(key)
        super().__getitem__(key)  # checks the bounds
        item = trace.tape.record(trace.values, operator.getitem, self.slot, operator.index(key))
        return from_slot(trace, item)

    def _holds_numpys(self) -> bool:
        """Whether its items are NumPy's scalars with a dtype of their own, and not Python's."""
        trace = self.cell.trace
        kind = trace.guard(trace.tape.record(trace.values, _first_type, self.slot))
        return issubclass(kind, np.generic) and not issubclass(kind, float)

    def forced(self, message: str | None = None) -> Any:
        trace = self.cell.trace
        if self.cell.first_write is not None or trace is not context.THREAD.trace:
            return super().forced(message)
        trace.force(trace.tape.record(trace.values, copy.deepcopy, self.slot))
        return np.array(trace.values[self.slot])

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(self.cell.trace.symbols.pin(self.dims[0])))
