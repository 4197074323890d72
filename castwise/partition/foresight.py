"""Works out on the host what decides a loop, a branch or a length, if no lazy array enters it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from castwise.backends.reference.tensors import TensorEvaluator
from castwise.dialects import array, function
from castwise.ir import dtypes
from castwise.ir.op import Op, YieldOp
from castwise.ir.types import type_of
from castwise.rewriting.liveness import names_in, origins


class Foresight(TensorEvaluator):
    """Evaluates only what `wanted` depends on. `given` has the arguments that are at hand."""

    def __init__(
        self, func: FuncOp, given: Mapping[BlockArgument, Any], wanted: Iterable[SSAValue | Op]
    ) -> None:
        super().__init__(function.stated_sizes(func).values)
        self._top, self._given = func.body.block, given
        self._needed = _closure(func, wanted)
        self.steps: Counter[Operation | None] = Counter()
        """How often each loop has run its body."""

    @property
    def is_possible(self) -> bool:
        return all(each in self._given for each in self._top.args if each in self._needed)

    def run(self) -> Foresight:
        arguments = [
            dtypes.cast(np.asarray(self._given[each]), type_of(each).dtype)
            if each in self._needed
            else None
            for each in self._top.args
        ]
        self.block(self._top, arguments)
        return self

    def block(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        owner = block.parent_op()
        if not isinstance(owner, FuncOp | array.ControlOp):
            return super().block(block, arguments)
        self.steps[owner] += 1
        self.values.update(zip(block.args, arguments))
        for op in block.ops:
            if op in self._needed and isinstance(op, Op):
                with np.errstate(all="ignore"):
                    results = self.op(op, list(map(self.values.get, op.operands)))
                self.values.update(zip(op.results, results))
        end = block.last_op
        return list(map(self.values.get, end.operands)) if isinstance(end, YieldOp) else []


def _closure(func: FuncOp, wanted: Iterable[SSAValue | Op]) -> set[SSAValue | Op]:
    """Unlike what is live, it has no check that was not asked for."""
    binds = {op.defines[0][0]: op for op in func.walk() if isinstance(op, array.BindOp)}
    needed: set[SSAValue | Op] = set()
    pending = list(wanted)
    while pending:
        if (each := pending.pop()) in needed:
            continue
        needed.add(each)
        if isinstance(each, SSAValue):
            owner = each.owner.parent_op() if isinstance(each.owner, Block) else each.owner
            pending += [owner, *origins(each)] if isinstance(owner, Op) else []
            continue
        pending += [binds[name] for name in names_in(each) if name in binds]
        if isinstance(parent := each.parent_op(), Op):
            pending.append(parent)
        if isinstance(each, array.LoopOp):
            pending += each.block().args[: each.guarded.data]
        else:
            pending += each.operands
    return needed
