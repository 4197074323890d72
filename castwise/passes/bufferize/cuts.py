"""Keeps the straight runs between control ops long, and what passes between them small."""

from __future__ import annotations

import itertools

from xdsl.ir import Block, Operation, OpResult, SSAValue

from castwise.dialects import array
from castwise.ir import dtypes
from castwise.ir.interfaces import Alias, Control, Generator, Lookup, Pointwise, Routine
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.rewriting.rewriter import remove_dead_code
from castwise.rewriting.spelling import is_one_instruction

_FEW_OPS = 8
"""So many ops on indices and constants cost less than a trip through memory."""
_SOME_OPS = 32


def gather_checks(block: Block) -> None:
    """A check of indices alone goes to the start of its run, and one of a flag alone to the end.

    Checks keep their order, so the first one to fail is still the one that is reported.
    """
    first: Operation | None = None
    waiting: list[array.CheckOp] = []
    for op in list(block.ops):
        if isinstance(op, array.CheckOp) and not op.when.data:
            waiting.append(op)
        elif isinstance(op, array.CheckOp) and not op.operands and not waiting:
            if first is not None:
                block.insert_op_before(block.detach_op(op), first)
        elif isinstance(op, Control) or op is block.last_op:
            block.insert_ops_before([block.detach_op(check) for check in waiting], op)
            first, waiting = None, []
            for region in op.regions:
                gather_checks(region.block)
        elif first is None:
            first = op


def _is_simple(op: Operation) -> bool:
    return isinstance(op, array.ElementwiseOp) and is_one_instruction(
        op.row.name, op.inputs[-1].dtype
    )


def repeat_cheap_ops(block: Block, sizes: Sizes) -> None:
    _Repeater(block, sizes).visit(block)
    remove_dead_code(block)


class _Repeater:
    def __init__(self, block: Block, sizes: Sizes) -> None:
        self.arguments, self.sizes = set(block.args), sizes
        self.numbers = itertools.count()
        self.run = next(self.numbers)
        self.runs: dict[Operation, int] = {}
        self.copies: dict[tuple[SSAValue, int], SSAValue] = {}
        self.overwritten: dict[SSAValue, int] = {}
        """The last run so far that could reuse a value's memory."""
        self.generated: dict[SSAValue, int] = {}
        """How many ops make a value that needs no memory."""
        self.derived: dict[SSAValue, int] = dict.fromkeys(block.args, 0)
        """How many simple ops make a value from the function's arguments."""

    def visit(self, block: Block) -> None:
        for op in list(block.ops):
            op.operands = [self._near(value, op) for value in op.operands]
            self._note(op)
            if isinstance(op, array.UpdateOp):
                self._overwrite(op.base)
            elif isinstance(op, array.LoopOp) or op is block.last_op:
                for value in op.operands:
                    self._overwrite(value)
            elif isinstance(op, Routine):
                for value in op.overwritten:
                    self._overwrite(value)
                self.run = next(self.numbers)
            if isinstance(op, Control):
                for region in op.regions:
                    self.run = next(self.numbers)
                    self.visit(region.block)
                self.run = next(self.numbers)

    def _note(self, op: Operation) -> None:
        self.runs[op] = self.run
        if isinstance(op, Generator | Alias | Pointwise) and not op.regions:
            count = 1 + sum(self.generated.get(value, _FEW_OPS) for value in op.operands)
            costly = (
                isinstance(op, Pointwise) and op.type.shape and dtypes.is_inexact(op.type.dtype)
            )
            if count <= _FEW_OPS and not costly:
                self.generated[op.results[0]] = count
        if isinstance(op, Generator | Alias | Lookup | array.CastOp) or _is_simple(op):
            count = 1 + sum(self.derived.get(value, _SOME_OPS) for value in op.operands)
            if count <= _SOME_OPS:
                self.derived[op.results[0]] = count

    def _overwrite(self, value: SSAValue) -> None:
        while isinstance(op := value.owner, array.ReshapeOp):
            self.overwritten[value], value = self.run, op.source
        if value not in self.arguments:
            self.overwritten[value] = self.run

    def _near(self, value: SSAValue, user: Operation) -> SSAValue:
        """`value`, or a copy of it in the current run."""
        if not isinstance(value, OpResult) or self.runs[value.op] == self.run:
            return value
        if (value, self.run) not in self.copies:
            if not (self._is_cheap(value) or self._is_passing(value, user)):
                return value
            copy = value.op.clone()
            copy.location = value.op.location
            copy.operands = [self._near(operand, user) for operand in copy.operands]
            assert user.parent is not None
            user.parent.insert_op_before(copy, user)
            self._note(copy)
            self.copies[value, self.run] = copy.results[0]
        return self.copies[value, self.run]

    def _is_passing(self, value: OpResult, user: Operation) -> bool:
        """A buffer for a length that moves would keep a loop's steps from running at once."""
        beside = value in self.derived and value.op.parent is user.parent
        return beside and self.sizes.moves(*type_of(value).shape)

    def _is_cheap(self, value: OpResult) -> bool:
        if value in self.generated or isinstance(value.op, array.BroadcastOp):
            return True
        source: SSAValue = value
        while isinstance(view := source.owner, array.ViewOp | array.ReshapeOp):
            source = view.source
        return source is not value and self.overwritten.get(source, -1) < self.runs[value.op]
