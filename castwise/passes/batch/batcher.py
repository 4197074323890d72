"""Batches a block, and the loops, branches, checks and binds in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import Block, SSAValue

from castwise.dialects import array
from castwise.ir import extents, ranges
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index
from castwise.ir.interfaces import Control, host_ops
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.sizes import Condition
from castwise.passes.batch.items import Items, chosen
from castwise.passes.batch.looping import run_in_a_loop
from castwise.passes.batch.rules import BATCHINGS
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.liveness import names_in
from castwise.rewriting.rewriter import blaming
from castwise.rewriting.steps import at_least_zero


def _any(test: Value) -> Value:
    return test.builder.reduce("logical_or", test, [0])


class Batcher:
    def __init__(self, items: Items) -> None:
        self._items, self._out, self._variation = items, items.out, items.variation

    def block(self, block: Block, arguments: Sequence[Value] = ()) -> None:
        items, variation, location = self._items, self._variation, self._out.location
        items.values.update(zip(block.args, arguments, strict=True))
        binds, passed = dict(items.binds), list(items.passed)
        for op in ops_of(block):
            self._out.location = op.location
            run = variation.looped.get(op)
            if not variation.touches(op):
                items.copy(op)
            elif run is None:
                with blaming(op):
                    items.values.update(zip(op.results, self._results(op), strict=True))
            if run is not None and op is run[-1]:
                run_in_a_loop(items, [each for each in run if each in variation])
        items.binds, items.passed, self._out.location = binds, passed, location

    def _results(self, op: Op) -> Sequence[Value]:
        diverges = op in self._variation
        if isinstance(op, array.LoopOp) and diverges:
            return self._masked_loop(op)
        if isinstance(op, array.BranchOp) and diverges:
            return self._masked_branch(op)
        if isinstance(op, array.LoopOp | array.BranchOp):
            return self._in_step(op)
        if isinstance(op, array.CustomVjpOp):
            return self._custom(op)
        if isinstance(op, array.CheckOp):
            self._check(op)
        elif isinstance(op, array.BindOp):
            self._bind(op)
        else:
            return [BATCHINGS[type(op)](self._items, op)]
        return []

    def _region(self, block: Block, finish: Callable[[int, SSAValue], Value]) -> Block:
        """`finish` gives the new form of what `block` yields at a position."""

        def body(*arguments: Value) -> list[Value]:
            self.block(block, arguments)
            return [finish(k, value) for k, value in enumerate(yielded(block))]

        return self._out.region(list(map(self._items.type_of, block.args)), body)

    def _in_step(self, op: array.LoopOp | array.BranchOp) -> list[Value]:
        """All items take the same steps, or the same side."""
        items, results = self._items, op.results
        bodies = [self._region(r.block, lambda k, v: items.like(results[k], v)) for r in op.regions]
        models = results if isinstance(op, array.LoopOp) else op.operands
        operands, types = list(map(items.like, models, op.operands)), map(items.type_of, results)
        return self._out.emit(type(op), operands, list(types), bodies, **op.settings)

    def _custom(self, op: array.CustomVjpOp) -> list[Value]:
        items = self._items

        def cotangent(position: int, value: SSAValue) -> Value:
            each = items.batched(value)
            if items.mask is not None:
                each = chosen(items.mask.active, each, each.like(0))
            is_shared = op.arguments[position] not in self._variation
            return self._out.reduce("add", each, [0]) if is_shared else each

        outputs, body = list(map(items.batched, op.outputs)), self._region(op.block(), cotangent)
        operands, types = [*outputs, *map(items.value, op.arguments)], [v.type for v in outputs]
        return self._out.emit(array.CustomVjpOp, operands, types, [body], **op.settings)

    def _bind(self, op: array.BindOp) -> None:
        items, ((name, limit),) = self._items, op.defines
        number = fn.minimum(items.batched(op.source).astype(I64), items.evaluated(limit - 1))
        items.numbers[name], items.binds[name] = fn.maximum(number, 0), op

    def _check(self, op: array.CheckOp) -> None:
        """Where a name varies, the ops after it become gathers and scatters, which are safe."""
        items, out, when = self._items, self._out, op.when.data
        failed = _any(items.among_active(items.passing(when, op.operands)))
        out.emit(array.CheckOp, [failed], [], raises=op.raises.data)
        if not op.operands:
            items.passed.append(op)
            for condition in self._failed_by_all(when[0]) if len(when) == 1 else ():
                out.emit(array.CheckOp, [], [], when=(condition,), raises=op.raises.data)

    def _failed_by_all(self, condition: Condition) -> list[Condition]:
        """What implies `condition` in each item. An index that does not vary may rely on that."""
        gap = condition.left - condition.right
        sides = {">=": [gap], "<": [-gap - 1]}.get(condition.relation, [])
        bounds = (ranges.least(side, self._items.limits) for side in sides)
        return [Condition(b, ">=", 0) for b in bounds if b is not None and self._out.sizes.moves(b)]

    # Items that go different ways

    def _masked_origin(self, value: SSAValue, block: Block) -> SSAValue | None:
        """The array that idle items still have in `value`, if there is one."""
        if (found := self._variation.origin_of(value, block)) is None:
            return None
        self._items.masked_writes.update(found[1])
        return found[0]

    def _most_steps(self, count: Index) -> Index:
        items = self._items
        if not self._variation.moves(count):
            return count
        counts, bound = items.evaluated(count), ranges.greatest(count, items.limits)
        most = self._out.reduce("maximum", fn.where(items.among_active(counts > 0), counts, 0), [0])
        return self._out.bind(most, ranges.UNBOUNDED if bound is None else at_least_zero(bound) + 1)

    def _masked_loop(self, op: array.LoopOp) -> list[Value]:
        """It runs until the last item has finished. The others keep their state."""
        items, out, body, guarded = self._items, self._out, op.block(), op.guarded.data
        ends = zip(body.args, yielded(body))
        stay = [self._masked_origin(end, body) is start for start, end in ends]
        over = tuple((name, self._most_steps(count)) for name, count in op.defines)
        counter = extents.symbol(over[0][0]) if over else 0
        out.declare(over)

        def going(state: Sequence[Value], step: Index) -> Value:
            counts = (count for _, count in op.defines if self._variation.moves(count))
            active = items.among_active(
                items.passing([Condition(step, "<", n) for n in counts], [])
            )
            return active & state[0] if guarded else active

        def with_flag(state: Sequence[Value], step: Index) -> list[Value]:
            return [_any(going(state, step)), *state] if guarded else list(state)

        def take_step(*carried: Value) -> list[Value]:
            state = carried[guarded:]
            with items.only(active := going(state, counter)):
                self.block(body, state)
            results = zip(map(items.batched, yielded(body)), state, stay)
            kept = [new if stays else chosen(active, new, old) for new, old, stays in results]
            return with_flag(kept, counter + 1)

        first = with_flag(list(map(items.batched, op.operands)), 0)
        types = [value.type for value in first]
        step = out.region(types, take_step)
        return out.emit(array.LoopOp, first, types, [step], over=over, guarded=guarded)[guarded:]

    def _needs_an_item(self, op: array.BranchOp, side: Block) -> bool:
        """Whether a side must be skipped if no item takes it.

        What is the same for all items knows no mask. It could fail, hang, or read at an index that
        only a test of the items' own names keeps in range.
        """
        inner, variation = list(host_ops(side)), self._variation
        if self._items.has_gradients:
            return True
        if any(isinstance(each, Control) and each not in variation for each in inner):
            return True
        tests = [op, *(each for each in inner if isinstance(each, array.CheckOp))]
        shared = (name for each in inner for name in names_in(each) if name not in variation)
        moves = not self._out.sizes.moving.keys().isdisjoint(shared)
        return moves and any(test.when.data for test in tests)

    def _side(
        self, op: array.BranchOp, side: Block, active: Value, origins: Sequence[SSAValue | None]
    ) -> list[Value]:
        items, out = self._items, self._out

        def taken() -> list[Value]:
            with items.only(active):
                self.block(side)
            return list(map(items.batched, yielded(side)))

        if not self._needs_an_item(op, side):
            return taken()
        types = [items.stacked(tensor) for tensor in op.types]

        def skipped() -> list[Value]:
            pairs = zip(origins, types)
            return [items.value(v) if v else out.constant(0, t.dtype, t.shape) for v, t in pairs]

        flag = _any(active)
        return out.emit(
            array.BranchOp, [flag], types, [out.region([], taken), out.region([], skipped)]
        )

    def _masked_branch(self, op: array.BranchOp) -> list[Value]:
        """Both sides run, each for its own items. If both write to an array, they take turns."""
        items, test = self._items, self._items.passing(op.when.data, op.operands)
        blocks = op.block(0), op.block(1)
        first, second = ([self._masked_origin(v, side) for v in yielded(side)] for side in blocks)
        then = self._side(op, blocks[0], items.among_active(test), first)
        shared = {v: k for k, v in enumerate(first) if v is not None and v is second[k]}
        before = {value: items.values[value] for value in shared}
        items.values.update((value, then[k]) for value, k in shared.items())
        otherwise = self._side(op, blocks[1], items.among_active(~test), second)
        items.values.update(before)
        pairs = enumerate(zip(then, otherwise))
        return [b if k in shared.values() else chosen(test, a, b) for k, (a, b) in pairs]
