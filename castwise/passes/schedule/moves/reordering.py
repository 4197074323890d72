"""Runs a CPU's launch in the order of its operands, and a second one transposes its results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from castwise.dialects import kernel
from castwise.ir.extents import Index
from castwise.ir.index_maps import flatten
from castwise.ir.op import Op
from castwise.ir.schedules import Schedule
from castwise.ir.types import Tensor, type_of
from castwise.passes.schedule.moves import estimates
from castwise.passes.schedule.moves.crossings import Crossing, crossing_of
from castwise.passes.schedule.moves.layout import Chain
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.strategy import Candidate
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder, traits

_WHY = "it is computed in the order of its operands, and then transposed"
_SHORT_RUN = 15
_TILE = 2**15


def _crossing(nest: Nest) -> Crossing | None:
    """If most of the accesses have another order than the result, and no store has a condition."""
    found = crossing_of(nest, _SHORT_RUN)
    if found is None or any(op.when.data or op.once.data for op in found.layout.stores):
        return None
    layout, other = found.layout, found.other
    whole = [op for op in layout.moves if len(layout.order(op)) == len(layout.names)]
    alike = [op for op in whole if layout.order(op) == other.order]
    plain = all(layout.order(op) == found.own.order for op in layout.stores)
    return found if plain and 2 * len(alike) > len(whole) else None


class _Reorderer(LoopBuilder):
    def __init__(self, nest: Nest, order: Chain) -> None:
        super().__init__(nest.func, nest.sizes)
        self.order, self.bounds = order, dict(nest.launch.over.data)
        self.shape = [self.bounds[name] for name in order]
        self.kept: dict[Op, Value] = {}

    def _place(self) -> Index:
        return flatten([self.names[name] for name in self.order], self.shape)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if op not in self.kept:
            return super().rewrite(op, operands)
        self.store(operands[0], self.kept[op], self._place())
        return []

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        stores = [each for each in op.block().ops if isinstance(each, kernel.StoreOp)]
        for store in stores:
            tensor = Tensor(type_of(store.buffer).dtype, tuple(self.shape))
            self.kept[store] = self.one(kernel.AllocOp, (), tensor)

        def compute(*position: Index) -> None:
            with self.assuming(dict(zip(self.order, position))):
                self.inline(op.block(), ())

        def copy(*position: Index) -> None:
            with self.assuming(dict(zip(self.bounds, position))):
                for store in stores:
                    self.location, kept = store.location, self.kept[store]
                    value = self.one(kernel.LoadOp, [kept], Tensor(kept.dtype), at=self._place())
                    self.store(value, self.values[store.buffer], self.renamed(store.at.data))

        self.launch(self.shape, compute, wide=op.wide.data, why=_WHY)
        self.location = op.location
        self.launch(list(self.bounds.values()), copy, **traits(op))


def candidates(nest: Nest) -> Iterator[Candidate]:
    if crossing := _crossing(nest):
        yield Candidate(Schedule("reordered"), estimates.of_reordered(crossing, _TILE), "reordered")


def apply(nest: Nest, schedule: Schedule) -> None:
    crossing = _crossing(nest)
    assert crossing is not None
    _Reorderer(nest, crossing.other.order[::-1]).run()
