"""What the backward code of a region takes from its forward run: stored, or computed again.

The backward code is first written as a draft, which uses the forward values as if they were in
scope. The fewest bytes from which those follow are then stored. So a step that reads a few elements
of a large carried array stores these elements, and a linear step stores nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from xdsl.ir import Block, OpResult, SSAValue

from castwise.dialects import array
from castwise.ir import dtypes, extents
from castwise.ir.extents import Index, Shape
from castwise.ir.interfaces import Control, host_ops
from castwise.ir.op import Op, ops_of
from castwise.ir.types import Tensor, type_of
from castwise.rewriting.builder import Value
from castwise.rewriting.graphs import closure, lightest_cut
from castwise.rewriting.liveness import names_in, remove_idle_control
from castwise.rewriting.renaming import Copier
from castwise.rewriting.steps import TYPICAL, StepBuilder, corner, names_defined, typical

_WINDOWS = 8
"""A view whose place moves is taken to show at most this fraction of its source."""


def block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


def guards_memory(op: Op) -> bool:
    """Whether it is a check that keeps an index in range. All code with that index must repeat it.

    A kernel that fails a check stops, but those after it run before the host learns of that.
    """
    return isinstance(op, array.CheckOp) and not op.operands


def _recipe(value: SSAValue) -> Sequence[SSAValue] | None:
    """The operands from which it can be computed again. No loop or branch is run again for that."""
    if isinstance(value, OpResult) and not isinstance(value.op, Control):
        return value.op.operands
    return None


class Residuals:
    """`around` holds `forward`, and the regions around it whose backward code is being drafted."""

    def __init__(
        self, builder: StepBuilder, forward: Block, draft: Block, around: Sequence[Block]
    ) -> None:
        self.builder, self.forward, self.draft, self._around = builder, forward, draft, around
        remove_idle_control(draft)
        operands = (value for op in draft.walk() for value in op.operands)
        wanted = dict.fromkeys(value for value in operands if block_of(value) in around)
        self._again: list[Op] = []
        self.stored: dict[SSAValue, Shape] = {}
        """Each value that the forward run must keep, with a shape that holds it in any run."""
        self._select(set(wanted), self._cheapest(list(wanted)))

    @property
    def types(self) -> list[Tensor]:
        return [Tensor(type_of(value).dtype, shape) for value, shape in self.stored.items()]

    @property
    def is_in_a_loop(self) -> bool:
        return any(isinstance(block.parent_op(), array.LoopOp) for block in self._around[:-1])

    def _decisions(self) -> set[SSAValue]:
        """The flags and indices that come from floats. Computed again, they might round apart."""

        def sources(value: SSAValue) -> Sequence[SSAValue]:
            return (_recipe(value) or ()) if block_of(value) is self.forward else ()

        def is_fragile(value: SSAValue) -> bool:
            return any(dtypes.is_inexact(type_of(v).dtype) for v in closure([value], sources))

        ops = (*ops_of(self.forward), *host_ops(self.draft))
        deciding = (op for op in ops if isinstance(op, array.BindOp | array.BranchOp))
        flags = (v for op in deciding for v in op.operands if block_of(v) is self.forward)
        return set(filter(is_fragile, flags))

    def _cheapest(self, wanted: Sequence[SSAValue]) -> set[SSAValue]:
        """Where to stop on the way back from `wanted`.

        The search goes on into the regions around, which would have to store what is taken from
        them, but only once for all steps of a loop.
        """
        decisions, edges = self._decisions(), dict[SSAValue, Sequence[SSAValue]]()
        binds = (op.source for op in ops_of(self.forward) if isinstance(op, array.BindOp))
        starts = [*wanted, *(value for value in binds if block_of(value) is self.forward)]

        def sources(value: SSAValue) -> Sequence[SSAValue]:
            recipe = () if value in decisions else _recipe(value) or ()
            return edges.setdefault(value, [v for v in recipe if block_of(v) in self._around])

        closure(starts, sources)
        loop = self.forward.parent_op()
        steps = 1
        if isinstance(loop, array.LoopOp):
            counts = (typical(self.builder.sizes.most(count)) for _, count in loop.defines)
            steps = min([TYPICAL, *counts])

        def weight(value: SSAValue) -> int:
            return self._size(value) * (steps if block_of(value) is self.forward else 1)

        ends = [value for value in edges if _recipe(value) is None]
        return decisions | lightest_cut(edges, starts, ends, weight)

    def _size(self, value: SSAValue) -> int:
        size, op = typical(self.builder.bytes_of([type_of(value)])), value.owner
        if isinstance(op, array.ViewOp) and self.builder.sizes.moves(*op.at.data):
            whole = typical(self.builder.bytes_of(op.inputs))
            return min(size, whole // _WINDOWS) if TYPICAL < size <= whole else size
        return size

    def _select(self, wanted: set[SSAValue], cut: set[SSAValue]) -> None:
        names = {name for op in host_ops(self.draft) for name in names_in(op)}
        stored: list[SSAValue] = []
        for op in reversed(list(ops_of(self.forward))):
            used = [value for value in op.results if value in wanted]
            bound = isinstance(op, array.BindOp) and op.defines[0][0] in names
            if bound or guards_memory(op) or not cut.issuperset(used):
                self._again.append(op)
                wanted.update(op.operands)
                names |= names_in(op)
            else:
                stored += reversed(used)
                names |= extents.names(*(n for value in used for n in type_of(value).shape))
        defined = names_defined(self.forward)
        for value in (*(a for a in self.forward.args if a in wanted), *reversed(stored)):
            self.stored[value] = self.builder.room(type_of(value).shape, defined)

    def emit(
        self,
        names: Mapping[str, Index],
        load: Callable[[SSAValue, Shape], Value],
        arguments: Sequence[Value] = (),
    ) -> list[Value]:
        """The backward code, in place of the draft. `load` gives a stored value in that shape."""
        copier, again = Copier(self.builder, self.builder.fresh, names), set(self._again)

        def restore(values: Sequence[SSAValue]) -> None:
            for value in filter(self.stored.__contains__, values):
                copier.values[value] = load(value, copier.indices(type_of(value).shape))

        restore(self.forward.args)
        for op in ops_of(self.forward):
            if op in again:
                copier.copy(op)
            restore(op.results)
        shapes = (copier.indices(type_of(argument).shape) for argument in self.draft.args)
        results = copier.inline(self.draft, list(map(corner, arguments, shapes)))
        self.draft.drop_all_references()
        return results
