"""`legalize-sorts`: each sort works on unsigned keys, and gives only what is read of it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import array, function
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, F32, F64, I32, U32
from castwise.ir.extents import Index, Shape, axis_symbols
from castwise.ir.index_maps import replaced
from castwise.ir.interfaces import host_ops
from castwise.ir.op import Op, place_of
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.legalize_sorts import keys, uses
from castwise.rewriting import needs, networks
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas.integers import ones_up_to
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import Rewriter

_LONGEST = 2**30
_LONGEST_FORMULA = 49
"""Up to this many elements, one place of their order is a formula, which fuses like any other."""
_MEASURED_ON_CPUS, _MEASURED_ON_GPUS = 2**15, 2**18
"""From this length on, the passes that a narrow range of integers saves pay for finding it."""


class _Legalizer(Rewriter):
    def __init__(self, func: FuncOp) -> None:
        super().__init__(func)
        self.sizes, self.target = function.sizes_of(func), function.target_of(func)
        self.float64 = function.float64_form(func)
        self._views: dict[Op, tuple[Value, Shape]] = {}
        """For a view of a sort: what it reads instead, and where."""
        self._gathers: dict[Op, _Sort] = {}

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, array.SortOp):
            return [self._sort(op, *operands)]
        if op in self._gathers:
            return [self._gathers[op].at_ranks(operands[1])]
        if op in self._views:
            return [self.view(*self._views[op], op.type.shape)]
        return super().rewrite(op, operands)

    def _sort(self, op: array.SortOp, x: Value, *ranks: Value) -> Value:
        """Where its users are given something else to read, this gives only a stand-in."""
        axis, sizes = op.axis.data, self.sizes
        length, count = x.shape[axis], op.type.shape[axis]
        if sizes.is_empty(x.shape):
            return self.constant(0, op.type.dtype, op.type.shape)
        if not sizes.moves(length):
            fits = Condition(length, "<", _LONGEST)
            sizes.require(fits, "this axis is too long to sort", place_of(op))
        if ranks:
            return _Sort(self, op, x).at_ranks(ranks[0])
        sort = _Sort(self, op, x)
        windows, gathers = uses.readers_of(op, sizes) if count == length else ([], [])
        found = sort.for_windows(windows) if windows else []
        if found is None or not (windows or gathers):
            return sort.first(count)
        for (view, _, _), (source, place) in zip(windows, found):
            self._views[view] = source, replaced(view.at.data, axis, place)
        self._gathers.update(dict.fromkeys(gathers, sort))
        return x

    def bound(self, value: Value, limit: int) -> Index:
        names = (f"w{number}" for number in itertools.count())
        name = next(n for n in names if n not in self.sizes.moving and n not in self.sizes.values)
        self.sizes.moving[name] = limit
        self.emit(array.BindOp, [value], (), over=((name, limit),))
        return extents.symbol(name)


class _Sort:
    """The ways to compute one sort, or a part of it."""

    def __init__(self, out: _Legalizer, op: array.SortOp, x: Value) -> None:
        self.out, self.op, self.sizes, self.axis = out, op, out.sizes, op.axis.data
        self.length, self.positions = x.shape[self.axis], op.positions.data
        self.x = x.astype(F32) if x.dtype == F64 and out.float64 == "demote" else x
        self.bits: Index = 1 if x.dtype == BOOL else op.bits.data
        if op.bits.data == array.ALL_BITS:
            self.keys = (keys.tied_key_of if self.positions else keys.key_of)(self.x)
        else:
            narrow = self.positions and x.dtype.itemsize > 4 and self.sizes.at_most(self.bits, 32)
            self.keys = x.astype(U32 if narrow else dtypes.unsigned(x.dtype))

    def _sorted(self, given: Sequence[Value], count: Index, bits: Index) -> Value:
        dtype = I32 if self.positions else given[0].dtype
        tensor = Tensor(dtype, replaced(self.x.shape, self.axis, count))
        fields = {"axis": self.axis, "positions": self.positions, "bits": bits}
        return self.out.one(array.SortOp, given, tensor, **fields)

    def _result(self, found: Value) -> Value:
        if not self.positions and self.op.bits.data == array.ALL_BITS:
            found = keys.number_of(found, self.x.dtype)
        return found.astype(self.op.type.dtype)

    def _is_measured(self) -> bool:
        """Whether to find the range of the keys first."""
        cpu, dtype = self.out.target.cpu, self.x.dtype
        wide = dtypes.is_integer(dtype) and dtype.itemsize >= 4 and self.bits == array.ALL_BITS
        shortest = _MEASURED_ON_CPUS if cpu else _MEASURED_ON_GPUS
        return wide and self.sizes.exceeds(self.length, shortest)

    def first(self, count: Index) -> Value:
        out, axes = self.out, range(len(self.x.shape))
        if count != self.length or not self._is_measured():
            return self._result(self._sorted([self.keys], count, self.bits))
        least, most = (out.reduce(kind, self.keys, axes) for kind in ("minimum", "maximum"))
        used = fn.bitwise_count(ones_up_to(most - least)).astype(I32)
        bits = out.bound(used, 8 * least.dtype.itemsize + 1)
        found = self._sorted([self.keys - out.broadcast(least, self.x.shape)], count, bits)
        return self._result(found if self.positions else found + out.broadcast(least, found.shape))

    def _last(self, count: Index) -> Value:
        """From the largest down. Equal ones come in the reverse of their order."""
        at, end = axis_symbols(len(self.x.shape)), self.length - 1
        turned = ~self.keys
        if not self.positions:
            return self._result(~self._sorted([turned], count, array.ALL_BITS))
        turned = self.out.view(turned, replaced(at, self.axis, end - at[self.axis]), turned.shape)
        found = self._sorted([turned], count, array.ALL_BITS)
        return self._result(self.out.index(end, I32, found.shape) - found)

    def at_ranks(self, ranks: Value) -> Value:
        return self._result(self._sorted([self.keys, ranks], ranks.shape[self.axis], self.bits))

    def for_windows(self, windows: list[uses.Window]) -> list[tuple[Value, Index]] | None:
        """For each window, a smaller result and its index in that; or None if all is needed."""
        reads = [window.view.at.data[self.axis] for window in windows]
        if formulas := self._as_formulas(windows):
            return [(formula, 0) for formula in formulas]
        if count := uses.short_end([w.last + 1 for w in windows], self.length, self.sizes):
            smallest = self.first(count)
            return [(smallest, read) for read in reads]
        reaches = [self.length - window.first for window in windows]
        if count := uses.short_end(reaches, self.length, self.sizes):
            largest = self._last(count)
            return [(largest, self.length - 1 - read) for read in reads]
        if self.positions:
            return None
        places, starts = uses.few_places(windows, self.length, self.sizes)
        if not places:
            return None
        picked = self.at_ranks(self._listed(places))
        return [(picked, read - w.first + start) for read, w, start in zip(reads, windows, starts)]

    def _listed(self, places: list[Index]) -> Value:
        out, shape = self.out, replaced(self.x.shape, self.axis, len(places))
        number = out.index(extents.symbol(f"d{self.axis}"), I32, shape)
        ranks = out.index(places[0], I32, shape)
        for k, place in enumerate(places[1:], 1):
            ranks = fn.where(number == k, out.index(place, I32, shape), ranks)
        return ranks

    def _as_formulas(self, windows: list[uses.Window]) -> list[Value]:
        """One for each window, if they read single places of a few elements."""
        sizes, shape = self.sizes, self.x.shape
        worth = isinstance(self.length, int) or sizes.is_large(extents.product(shape))
        costly = self.x.dtype == F64 and self.out.float64 == "emulate"
        if self.positions or costly or not worth or any(w.first != w.last for w in windows):
            return []
        if not (length := sizes.exactly(self.length, _LONGEST_FORMULA)):
            return []
        places = [sizes.exactly(window.first, length - 1) for window in windows]
        known = [place for place in places if place is not None and place >= 0]
        if len(known) < len(places):
            return []
        at, line = axis_symbols(len(shape)), replaced(shape, self.axis, 1)
        each = [self.out.view(self.keys, replaced(at, self.axis, k), line) for k in range(length)]
        order = networks.in_order([[key] for key in each])
        return [self._result(order[place][0]) for place in known]


@dataclass(frozen=True)
class LegalizeSorts(TargetedPass):
    """Gives each sort unsigned keys, which no later pass has to rewrite, and makes it a selection
    if little of it is read.

    Before: `array.view` of the first five of an `array.sort %x : f32[n]`
    After:  an `array.sort` that gives `u32[5]`, between the formulas to and from the keys
    """

    name = "legalize-sorts"
    needs = (needs.WRITTEN_GRADIENTS,)

    def has_work(self, func: FuncOp) -> bool:
        return any(isinstance(op, array.SortOp) for op in host_ops(func.body.block))

    def run(self, func: FuncOp) -> None:
        legalizer = _Legalizer(func)
        legalizer.run()
        function.set_sizes(func, legalizer.sizes)
