"""The backward sweep for one `array.vjp`, which enters the regions of loops and branches."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, OpResult, SSAValue

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.extents import Shape
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.types import type_of
from castwise.passes.differentiate.cotangents import Cotangent
from castwise.passes.differentiate.custom import pull_custom
from castwise.passes.differentiate.ledger import Ledger
from castwise.passes.differentiate.loops import BackwardLoop
from castwise.passes.differentiate.pulls import Pulls
from castwise.passes.differentiate.residuals import Residuals
from castwise.rewriting.builder import Value
from castwise.rewriting.derivatives.paths import Path, defined_by
from castwise.rewriting.graphs import closure
from castwise.rewriting.liveness import origins
from castwise.rewriting.steps import StepBuilder, corner, names_defined, padded


def _builds_on_itself(loop: array.LoopOp, slot: int) -> bool:
    """Whether each element of a carried value counts in the next one, as in `total += term`."""

    def sources(value: SSAValue) -> Sequence[SSAValue]:
        if not isinstance(value, OpResult) or value.op.parent is not loop.block():
            return ()
        if isinstance(op := value.op, array.LoopOp):
            return [op.operands[value.index]] if _builds_on_itself(op, value.index) else ()
        is_sum = isinstance(op, array.ElementwiseOp) and op.row.name in ("add", "subtract")
        return op.operands if is_sum else ()

    return loop.block().args[slot] in closure([yielded(loop.block())[slot]], sources)


class Sweep:
    def __init__(self, builder: StepBuilder, path: Path) -> None:
        self.builder, self._path, self._active = builder, path, path.active()
        self._pulls = Pulls(builder, path.variables, self._active)
        self._around: list[Block] = []
        self._in_loop = False

    def run(self, ledger: Ledger) -> None:
        """From the outputs' cotangents in `ledger` to those of the variables."""
        self._pull_all(self._path.ops, ledger)

    def _pull_all(self, ops: Sequence[Op], ledger: Ledger) -> None:
        builder, location = self.builder, self.builder.location
        for op in reversed(ops):
            if not any(result in ledger and result in self._active for result in op.results):
                continue
            builder.location = op.location
            if isinstance(op, array.LoopOp):
                self._pull_loop(op, ledger)
            elif isinstance(op, array.BranchOp):
                self._pull_branch(op, ledger)
            elif isinstance(op, array.CustomVjpOp):
                pull_custom(builder, op, self._path, self._active, ledger)
            else:
                self._pulls.pull(op, ledger, sparingly=self._in_loop)
        builder.location = location

    def _captured(self, op: Op) -> list[SSAValue]:
        """The values from before `op` that its regions hand a cotangent to."""
        inside = dict.fromkeys(filter(self._active.__contains__, defined_by(op)))
        initial = int(isinstance(op, array.LoopOp))
        own = {*op.results, *op.block().args}
        used = (v for value in inside for v in origins(value)[initial * (value in own) :])
        return list(dict.fromkeys(v for v in used if v in self._active and v not in inside))

    def _draft(
        self,
        block: Block,
        seeds: Sequence[Cotangent],
        slots: Sequence[int],
        captured: Sequence[SSAValue],
        totals: Sequence[Value | None],
    ) -> list[Value]:
        """From `seeds` for what `block` yields in `slots`: the cotangents of its arguments in them.

        After those come the `totals` of the captured values, each with this run's part added.
        """
        ledger, given = Ledger(self.builder), yielded(block)
        for value, total in zip(captured, totals):
            if total is not None:
                ledger.replace(value, total)
        for k, seed in zip(slots, seeds):
            if given[k] in self._active:
                ledger.add(given[k], seed)
        self.builder.declare(names_defined(block))
        self._around.append(block)
        self._pull_all(list(ops_of(block)), ledger)
        self._around.pop()
        arguments = [block.args[k] for k in slots] if block.args else []
        return [ledger.total(value) for value in (*arguments, *captured)]

    def _residuals(self, block: Block, draft: Block) -> Residuals:
        return Residuals(self.builder, block, draft, [*self._around, block])

    def _pull_loop(self, op: array.LoopOp, ledger: Ledger) -> None:
        builder, body, active = self.builder, op.block(), self._active
        slots = [k for k, pair in enumerate(zip(op.results, body.args)) if active & set(pair)]
        never_runs = any(extents.is_nonnegative(-count) for _, count in op.defines)
        captured = [] if never_runs else self._captured(op)
        full = [ledger.is_full(op.results[k]) and _builds_on_itself(op, k) for k in slots]
        found = [ledger.total(value) for value in (*(op.results[k] for k in slots), *captured)]
        if not never_runs:
            ends = (*(yielded(body)[k] for k in slots), *captured)
            types = [type_of(end)._replace(dtype=g.dtype) for end, g in zip(ends, found)]

            def step(*carried: Value) -> list[Value]:
                seeds = list(map(Cotangent.handed_over, carried, full))
                return self._draft(body, seeds, slots, captured, carried[len(slots) :])

            outer, self._in_loop = self._in_loop, True
            draft = builder.region(types, step)
            self._in_loop = outer
            found = BackwardLoop(op, self._residuals(body, draft)).run(found)
        for value, total in zip(captured, found[len(slots) :]):
            ledger.replace(value, total)
        for k, part, is_full in zip(slots, found, full):
            if (initial := op.operands[k]) in active:
                whole = corner(part, type_of(initial).shape)
                ledger.add(initial, Cotangent.handed_over(whole, is_full))

    def _pull_branch(self, op: array.BranchOp, ledger: Ledger) -> None:
        builder, captured = self.builder, self._captured(op)
        slots = [k for k, result in enumerate(op.results) if result in ledger]
        given = [op.results[k] for k in slots]
        seeds = [Cotangent.handed_over(ledger.total(v), ledger.is_full(v)) for v in given]
        totals = [ledger.total(value) if value in ledger else None for value in captured]

        def backward(side: int) -> Block:
            block = op.block(side)
            draft = builder.region([], lambda: self._draft(block, seeds, slots, captured, totals))
            residuals = self._residuals(block, draft)
            kept = {v: self._add_output(op, side, v, room) for v, room in residuals.stored.items()}
            return builder.region(
                [], lambda: residuals.emit({}, lambda value, shape: corner(kept[value], shape))
            )

        bodies, flag = [backward(0), backward(1)], [Value(builder, v) for v in op.operands]
        types = [type_of(value) for value in yielded(bodies[0])]
        results = builder.emit(array.BranchOp, flag, types, bodies, **op.settings)
        for value, total in zip(captured, results):
            ledger.replace(value, total)

    def _add_output(self, op: Op, side: int, value: SSAValue, room: Shape) -> Value:
        """Brings `value` out of one side of a branch. The other side gives zeros for it."""
        builder = self.builder
        with builder.just_after(value):
            taken = padded(Value(builder, value), room)
        with builder.before(op.block(1 - side).last_op):
            zeros = taken.like(0)
        return builder.add_result(op, [zeros, taken] if side else [taken, zeros])
