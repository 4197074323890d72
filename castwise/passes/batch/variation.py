"""Finds what differs between the items of an `array.vmap`, and what must run item by item."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from xdsl.ir import Block, OpResult, SSAValue

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.interfaces import Control, host_ops
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.types import Tensor, type_of
from castwise.rewriting.derivatives.paths import with_inner_ops
from castwise.rewriting.graphs import closure
from castwise.rewriting.liveness import names_in, origins


def _shape_names(tensors: Iterable[Tensor]) -> frozenset[str]:
    return extents.names(*(extent for tensor in tensors for extent in tensor.shape))


def used_by(op: Op) -> Iterator[SSAValue | str]:
    """The values and the names that `op` uses, in its regions too."""
    for each in with_inner_ops(op):
        yield from each.operands
        yield from sorted(names_in(each) | _shape_names(each.inputs))
        for region in each.regions if isinstance(each, Control) else ():
            yield from yielded(region.block)


def _causes(op: Op) -> Iterator[tuple[Hashable, Iterable[Hashable]]]:
    """Each thing that `op` defines, with what makes it vary. `op` itself stands for all of them."""
    if isinstance(op, array.LoopOp):
        carried = op.block().args
        yield op, [*names_in(op), *_shape_names(op.inputs), *carried[: op.guarded.data]]
        yield from ((value, [op, *origins(value)]) for value in (*carried, *op.results))
    elif isinstance(op, array.BranchOp):
        yield op, [*names_in(op), *op.operands]
        yield from ((value, [op, *origins(value)]) for value in op.results)
    else:
        names = [name for name, _ in op.defines] if isinstance(op, array.BindOp) else []
        cotangents = op.block().args if isinstance(op, array.CustomVjpOp) else ()
        yield op, used_by(op)
        yield from ((each, [op]) for each in (*op.results, *names, *cotangents))


class Variation:
    """`thing in variation` says whether a value or a name differs by item.

    For a loop or a branch it says whether the items take different steps or sides. `runs_alone`
    says whether an op that varies is to run item by item.
    """

    def __init__(self, vmap: array.VmapOp, runs_alone: Callable[[Op, Variation], bool]) -> None:
        self._runs_alone, ops = runs_alone, list(host_ops(vmap.block()))
        effects = collections.defaultdict[Hashable, list[Hashable]](list)
        for op in ops:
            for effect, causes in _causes(op):
                for cause in causes:
                    effects[cause].append(effect)
        inner = (region.block for op in ops if isinstance(op, Control) for region in op.regions)
        blocks = [vmap.block(), *inner]
        self._varying: set[Hashable] = set()
        self.looped: dict[Op, Sequence[Op]] = {}
        """Each op that runs item by item, with all those that share its loop over the batch."""
        roots: list[Hashable] = [vmap.defines[0][0]]
        while not self._varying.issuperset(roots):
            self._varying = closure(roots, effects.__getitem__)
            runs = (run for block in blocks for run in self._runs(block))
            self.looped = {op: run for run in runs for op in run}
            roots += [op for op in self.looped if self.touches(op)]

    def __contains__(self, thing: Hashable) -> bool:
        return thing in self._varying

    def moves(self, *indices: Index) -> bool:
        return not self._varying.isdisjoint(extents.names(*indices))

    def touches(self, op: Op) -> bool:
        return op in self._varying or not self._varying.isdisjoint(used_by(op))

    def _is_ragged(self, value: SSAValue | str) -> bool:
        return isinstance(value, SSAValue) and self.moves(*type_of(value).shape)

    def _runs(self, block: Block) -> Iterator[list[Op]]:
        """Each is an op that runs alone, or goes from a ragged array to its last use."""
        run: list[Op] = []
        awaited: set[SSAValue | str] = set()
        for op in reversed(list(ops_of(block))):
            own = op in self and self._runs_alone(op, self)
            ragged = [v for v in used_by(op) if self._is_ragged(v) and _is_made_in(block, v)]
            if own or awaited or ragged or any(map(self._is_ragged, op.results)):
                run.append(op)
                awaited = awaited.union(ragged).difference(op.results)
            elif run:
                yield run[::-1]
                run = []
        if run:
            yield run[::-1]

    def origin_of(self, value: SSAValue, block: Block) -> tuple[SSAValue, list[Op]] | None:
        """The array from before `block` of which `value` is a changed form, with the writes.

        If a mask is applied to each of those writes, the items outside it keep their array at no
        cost. Otherwise it would take a pass over the whole array.
        """
        writes, wanted = list[Op](), type_of(value)
        while isinstance(value, OpResult) and value.op.parent is block:
            op, slot = value.op, value.index
            if op in self.looped:
                return None
            if isinstance(op, array.UpdateOp | array.ScatterOp):
                writes.append(op)
                value = op.base
            elif isinstance(op, array.ReshapeOp):
                value = op.source
            elif isinstance(op, array.LoopOp | array.BranchOp):
                sides = [self.origin_of(yielded(r.block)[slot], r.block) for r in op.regions]
                found = [side for side in sides if side]
                is_loop, starts = isinstance(op, array.LoopOp), [start for start, _ in found]
                if len(found) < len(sides):
                    return None
                if starts[0] is not (op.block().args[slot] if is_loop else starts[1]):
                    return None
                writes += [write for _, inner in found for write in inner]
                value = op.operands[slot] if is_loop else starts[0]
            else:
                return None
        return (value, writes) if value in self and type_of(value) == wanted else None


def _is_made_in(block: Block, value: SSAValue | str) -> bool:
    return isinstance(value, OpResult) and value.op.parent is block
