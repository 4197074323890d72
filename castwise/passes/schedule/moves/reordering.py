"""Runs a launch in the order of its operands, and a second one transposes its results."""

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
from castwise.passes.schedule.moves.layout import Chain, order_of
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.strategy import Candidate
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder, traits

_WHY = "it is computed in the order of its operands, and then transposed"
_SHORT_RUN = 15
_TILE = 2**15
_MANY_RESULTS, _MANY_LOADS = 2**17, 5


def _stores(launch: kernel.LaunchOp) -> list[kernel.StoreOp]:
    return [op for op in launch.walk() if isinstance(op, kernel.StoreOp)]


def _order_of_results(nest: Nest) -> Chain:
    """From the slowest variable on. None, unless each point stores all of them in this order."""
    names, stores = [name for name, _ in nest.launch.over.data], _stores(nest.launch)
    orders = {order_of(op.at.data, names)[::-1] for op in stores}
    plain = all(
        op.parent_op() is nest.launch and not (op.when.data or op.once.data) for op in stores
    )
    return order if plain and len(orders) == 1 and len(order := orders.pop()) == len(names) else ()


def _crossing(nest: Nest) -> Crossing | None:
    """If most of the accesses have another order than the results. On a GPU, they must be many."""
    if (found := crossing_of(nest, _SHORT_RUN)) is None:
        return None
    layout = found.layout
    whole = [op for op in layout.moves if len(layout.order(op)) == len(layout.names)]
    alike = [op for op in whole if layout.order(op) == found.other.order]
    many = nest.target.cpu or len(alike) >= _MANY_LOADS
    return found if many and 2 * len(alike) > len(whole) else None


class _Reorderer(LoopBuilder):
    def __init__(self, nest: Nest, computing: Chain) -> None:
        super().__init__(nest.func, nest.sizes)
        self.bounds = dict(nest.launch.over.data)
        self.computing, self.storing = computing, _order_of_results(nest)
        self.kept: dict[Op, Value] = {}

    def _shape(self, order: Chain) -> list[Index]:
        return [self.bounds[name] for name in order]

    def _place(self) -> Index:
        return flatten([self.names[name] for name in self.computing], self._shape(self.computing))

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if op not in self.kept:
            return super().rewrite(op, operands)
        self.store(operands[0], self.kept[op], self._place())
        return []

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        stores, shape = _stores(op), self._shape(self.computing)
        for store in stores:
            tensor = Tensor(type_of(store.buffer).dtype, tuple(shape))
            self.kept[store] = self.one(kernel.AllocOp, (), tensor)

        def compute(*position: Index) -> None:
            with self.assuming(dict(zip(self.computing, position))):
                self.inline(op.block(), ())

        def copy(*position: Index) -> None:
            with self.assuming(dict(zip(self.storing, position))):
                for store in stores:
                    self.location, kept = store.location, self.kept[store]
                    value = self.one(kernel.LoadOp, [kept], Tensor(kept.dtype), at=self._place())
                    self.store(value, self.values[store.buffer], self.renamed(store.at.data))

        self.launch(shape, compute, wide=op.wide.data, why=_WHY)
        self.location = op.location
        self.launch(self._shape(self.storing), copy, **traits(op))


def candidates(nest: Nest) -> Iterator[Candidate]:
    """The variables of a launch that reduces already follow what it reads."""
    if len(nest.shape) < 2 or not nest.large or nest.sizes.moves(*nest.shape):
        return
    if not (order := _order_of_results(nest)):
        return
    if not nest.loops and (crossing := _crossing(nest)):
        yield Candidate(Schedule("reordered"), estimates.of_reordered(crossing, _TILE), "reordered")
    scatters = order[-1] != nest.launch.over.data[-1][0]
    if nest.loops and nest.only_merged and scatters and nest.points >= _MANY_RESULTS:
        yield Candidate(Schedule("reordered"), estimates.of_reduced(nest, _TILE), "reordered")


def apply(nest: Nest, schedule: Schedule) -> None:
    crossing = None if nest.loops else _crossing(nest)
    own = tuple(name for name, _ in nest.launch.over.data)
    _Reorderer(nest, own if crossing is None else crossing.other.order[::-1]).run()
