"""A `kernel.for` that scans, in three: what makes its items, joins them, and uses prefixes."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue
from xdsl.traits import MemoryEffectKind

from castwise.dialects import kernel
from castwise.dialects.array import ElementwiseOp
from castwise.ir import dtypes, extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import unflatten
from castwise.ir.op import Op, indices_of, ops_of, yielded
from castwise.ir.traits import affected
from castwise.ir.types import type_of
from castwise.rewriting import analysis

IN_ORDER = 128
"""A scan of at most this length is computed in order, and so has NumPy's bits."""
BLOCK = 32
"""A sum carries this many steps, then this many such blocks, and then the rest."""

_MOVABLE = (kernel.LoadOp, kernel.StoreOp, kernel.LoopOp, kernel.ForOp, kernel.IfOp, kernel.TestOp)


def _needed(ops: Sequence[Op], values: Iterable[SSAValue], roots: Sequence[Op] = ()) -> list[Op]:
    """The `roots`, and those of `ops` that they or the `values` depend on."""
    wanted, found = set(values), []
    for op in reversed(ops):
        if op in roots or not wanted.isdisjoint(op.results):
            found.append(op)
            wanted.update(value for inner in op.walk() for value in inner.operands)
    return found[::-1]


def _writes(op: Op) -> bool:
    return bool(affected(op, MemoryEffectKind.WRITE))


class Scan:
    """`before` has the ops ahead of the loop that are copied again wherever they are needed."""

    def __init__(self, loop: kernel.ForOp, before: Sequence[Op] = ()) -> None:
        self.loop, self._before = loop, before
        ((self.name, self.length),) = loop.over.data
        body = list(ops_of(loop.block()))
        self.joins = [op for op in body if isinstance(op, kernel.ScanOp)]
        self.location = self.joins[0].location
        """Of the user's scan. The loop has that of the last line that was fused into it."""
        self.items = [item for op in self.joins for item in op.items]
        self.prefixes: list[SSAValue] = [prefix for op in self.joins for prefix in op.prefixes]
        self.dtypes = [type_of(item).dtype for item in self.items]
        starts = dict(zip(yielded(loop.block()), loop.initial))
        self.identities = [starts[prefix] for prefix in self.prefixes]
        self.starting = _needed(before, self.identities)
        self.making = _needed([*before, *body], self.items)
        others = [op for op in body if op not in self.joins]
        self.using = _needed([*before, *others], (), list(filter(_writes, others)))

    @classmethod
    def of(cls, loop: Op, before: Sequence[Op] = ()) -> Scan | None:
        """None unless the scans are all that the loop carries, and no item depends on them."""
        body = loop.block().ops if isinstance(loop, kernel.ForOp) else ()
        if not any(isinstance(op, kernel.ScanOp) for op in body):
            return None
        assert isinstance(loop, kernel.ForOp)
        return scan if (scan := cls(loop, before))._comes_apart() else None

    @classmethod
    def of_launch(cls, launch: kernel.LaunchOp) -> Scan | None:
        *before, last = list(ops_of(launch.block())) or [launch]
        scan = cls.of(last, before)
        own = {name for name, _ in launch.over.data}
        return scan if scan and own.isdisjoint(extents.names(scan.length)) else None

    def _comes_apart(self) -> bool:
        ops = [each for op in (*self._before, self.loop) for each in op.walk()]
        kernels = (op for op in ops if op.name.startswith("kernel.") and op not in self.joins)
        return (
            len(self.items) == len(self.loop.results)
            and all(result.first_use is None for result in self.loop.results)
            and all(isinstance(op, _MOVABLE) for op in kernels)
            and not any(type_of(value).shape for op in ops for value in op.results)
            and not any(op in self.joins or _writes(op) for op in (*self._before, *self.making))
            and not any(extents.names(*indices_of(op)) or op.regions for op in self.starting)
        )

    @functools.cached_property
    def rounds(self) -> bool:
        """Whether it is like a sum of floats, whose error grows with what it carries."""
        ops = (op for join in self.joins for op in join.walk() if isinstance(op, ElementwiseOp))
        return any(op.row.name in ("add", "hypot") and dtypes.is_float(op.type.dtype) for op in ops)

    @functools.cached_property
    def join_size(self) -> int:
        return sum(analysis.op_count(op) - 2 for op in self.joins)

    @functools.cached_property
    def body_size(self) -> int:
        return sum(map(analysis.op_count, {*self.making, *self.using}))

    @functools.cached_property
    def in_place(self) -> bool:
        written = affected(self.loop, MemoryEffectKind.WRITE)
        return not written.isdisjoint(affected(self.loop, MemoryEffectKind.READ))

    @functools.cached_property
    def streams(self) -> list[analysis.Access]:
        """The accesses that move along the axis."""
        found = dict.fromkeys(enumerate(analysis.accesses(self.loop)))
        return [access for _, access in found if access.moves_with(self.name)]

    @functools.cached_property
    def anchor(self) -> analysis.Access:
        """The access whose order in memory matters most: the widest store."""
        none = analysis.Access(extents.symbol(self.name), 4, True)
        return max(self.streams, key=lambda access: (access.store, access.itemsize), default=none)

    def levels(self, steps: int) -> int:
        """In how many tiers it must carry so many steps, to stay about as accurate as a tree."""
        return 1 + (steps > 2 * BLOCK) + (steps > 2 * BLOCK**2) if self.rounds else 1


class Axes(NamedTuple):
    """A launch's variables, as those that lie before the scan's axis in memory and those after."""

    outer: Mapping[str, Index]
    inner: Mapping[str, Index]

    @classmethod
    def of(cls, launch: kernel.LaunchOp, scan: Scan) -> Axes:
        at = scan.anchor.at
        origin = dict.fromkeys(extents.names(at), 1000)

        def stride(name: str) -> int:
            """At sizes for which a product of more of them is the larger."""
            return abs(extents.evaluate(at, origin | {name: 1001}) - extents.evaluate(at, origin))

        inner = {k: n for k, n in launch.over.data if 0 < stride(k) < stride(scan.name)}
        return cls({k: n for k, n in launch.over.data if k not in inner}, inner)

    @property
    def rows(self) -> Index:
        return extents.product(self.outer.values())

    @property
    def columns(self) -> Index:
        return extents.product(self.inner.values())

    def names(self, row: Index, column: Index) -> dict[str, Index]:
        outer = zip(self.outer, unflatten(row, list(self.outer.values())))
        return dict([*outer, *zip(self.inner, unflatten(column, list(self.inner.values())))])
