"""A run of ops between two control ops, and which of its values stay in a buffer that exists."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.dialects.target import Target
from castwise.ir.interfaces import Alias
from castwise.ir.op import Op
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.passes.fuse.costs import cost_of, in_memory
from castwise.passes.fuse.plan import PlannedBuffer
from castwise.passes.fuse.policy import Policy
from castwise.passes.fuse.products import sides_of


class Output(NamedTuple):
    """A value that a segment leaves in a buffer which holds nothing else."""

    value: SSAValue
    buffer: PlannedBuffer
    """A new one, in which it is stored unless it is in one that it `accepts` already."""
    accepts: Callable[[PlannedBuffer], bool]


class Segment(NamedTuple):
    ops: Sequence[Op]
    inputs: Mapping[SSAValue, PlannedBuffer]
    spent: AbstractSet[PlannedBuffer]
    """The buffers whose content nothing needs afterwards."""
    outputs: Sequence[Output]
    target: Target
    sizes: Sizes
    names: frozenset[str]
    """The sizes and the moving names."""
    in_loop: bool
    flags: AbstractSet[SSAValue] = frozenset()
    """The results that stand for errors, if the host gains from learning them early."""


class Residence:
    """Chooses the updates that are made in place, in one sweep from the inputs on.

    `staged` updates read what they overwrite, so in place they would need a temporary.
    """

    def __init__(self, segment: Segment, staged: AbstractSet[Op]) -> None:
        self.segment, self.sizes = segment, segment.sizes
        self.costs = {v: in_memory(v, order=buffer.order) for v, buffer in segment.inputs.items()}
        self.policy = Policy(segment.target, self.sizes, self.costs, segment.in_loop)
        self.buffers = dict(segment.inputs)
        """Where the inputs are, and the results of the updates in place."""
        self.in_place: dict[Op, SSAValue] = {}
        """Each of those updates, with the value that it overwrites."""
        self.left: set[SSAValue] = set()
        """The outputs that stay where they are."""
        self.to_store: list[tuple[SSAValue, PlannedBuffer]] = []
        self._free = {value for value, buffer in self.buffers.items() if buffer in segment.spent}
        self._new: set[PlannedBuffer] = set()
        self._sweep(staged)
        self.results = [self._leave(output) for output in segment.outputs]

    def _sweep(self, staged: AbstractSet[Op]) -> None:
        needed = {self._unreshaped(output.value) for output in self.segment.outputs}
        depth, in_thread = 0, self.segment.in_loop and self.segment.target.cpu
        for op in self.segment.ops:
            operands = [self.costs[value] for value in op.operands]
            cost = cost_of(op, operands, self.sizes, self.segment.in_loop)
            if isinstance(op, array.FoldOp) and (sides := sides_of(op, self.sizes, in_thread)):
                self.policy.products[op], cost = sides, cost._replace(product=cost.depth)
            self.costs.update(dict.fromkeys(op.results, cost))
            depth = max(depth, cost.depth)
            if not isinstance(op, array.UpdateOp):
                continue
            base = self._unreshaped(op.base)
            if self.sizes.is_empty(type_of(op.part).shape) or base in needed:
                continue
            if op in staged and self.policy.replaces_most(op):
                continue
            if base in self._free:
                self._free.remove(base)
                buffer = self.buffers[base]
            elif base not in self.buffers and (
                self.policy.is_worth_a_buffer(op) or self.policy.sets_a_border(op)
            ):
                if base in self.in_place.values():
                    continue
                self._new.add(buffer := PlannedBuffer.holding(self.sizes, op.type))
            else:
                continue
            self.in_place[op], self.buffers[op.result] = base, buffer
            self._free.add(op.result)
            self.costs[op.result] = in_memory(op.result, depth)  # it follows the folds before it

    def _unreshaped(self, value: SSAValue) -> SSAValue:
        """A value with the same elements in C order, which needs no division to index."""
        while value not in self.buffers and isinstance(op := value.owner, array.ReshapeOp):
            source = op.source
            if self.sizes.moves(*op.type.shape, *op.source_shape):
                break
            if source in self.buffers and not self.buffers[source].dense:
                break
            value = source
        return value

    def _leave(self, output: Output) -> PlannedBuffer:
        value, wanted, accepts = output
        if self.sizes.is_empty(type_of(value).shape):
            return wanted
        value = self._unreshaped(value) if wanted.dense else value
        if value in self._free:
            buffer = self.buffers[value]
            if buffer in self._new and buffer.dense and wanted.dense:
                buffer.type = wanted.type
            if accepts(buffer):
                self._free.remove(value)
                self.left.add(value)
                return buffer
        self.to_store.append((value, wanted))
        return wanted

    def is_flag(self, op: Op) -> bool:
        """Whether it is a reduction that only the host reads, to see if the call has failed."""
        flag = isinstance(op, array.FoldOp) and op.results[0] in self.segment.flags
        alone = len(op.results) == 1 and op.results[0].has_one_use()
        return flag and alone and not self.in_place and self.policy.tests_ahead(op)

    def order(self) -> list[Op]:
        """The ops, with independent folds side by side, and each view before an overwrite."""
        numbers: dict[object, float] = {op: number for number, op in enumerate(self.segment.ops)}
        deadlines = {base: numbers[op] - 0.5 for op, base in self.in_place.items()}
        for op in self.segment.ops if deadlines else ():
            if isinstance(op, Alias) and op.source in deadlines:
                deadlines[op.results[0]] = deadlines[op.source]
                numbers[op] = min(numbers[op], deadlines[op.source])
        for op in self.segment.ops if self.segment.in_loop else ():
            if (
                not any(tensor.shape for tensor in (*op.inputs, *op.types))
                and op not in self.in_place
            ):
                depth = self.costs[op.results[0]].depth
                own = (v.owner for v in op.operands if self.costs[v].depth == depth)
                before = (each for each in own if not isinstance(each, array.FoldOp))
                if all(numbers.get(each, -1) < -0.5 for each in before):
                    numbers[op] = -1  # so that it joins the kernel of the fold that it follows

        tested = {op for op in self.segment.ops if self.is_flag(op)}
        for op in reversed(self.segment.ops) if tested else ():
            if any(use.operation in tested for value in op.results for use in value.uses):
                tested.add(op)

        def rank(op: Op) -> tuple[int, int, float]:
            depth = self.costs[op.results[0]].depth
            if self.is_flag(op):  # flags follow what they test, and so come before its other uses
                return depth - 1, 2, numbers[op]
            kind = 0 if isinstance(op, array.FoldOp) else 1 if op in tested else 3
            return depth, kind, numbers[op]

        return sorted(self.segment.ops, key=rank)
