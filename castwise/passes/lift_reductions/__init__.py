"""`lift-reductions`: takes accumulations out of loops, where their order changes no bit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects.func import FuncOp

from castwise.dialects import array
from castwise.dialects.array import LoopOp, identity_of
from castwise.dialects.array.control import loops_around
from castwise.dialects.function import options_of, set_sizes, sizes_of
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import I64, U64
from castwise.ir.extents import Index, Shape
from castwise.ir.interfaces import Control, host_ops
from castwise.ir.op import Op, yielded
from castwise.ir.sizes import Condition, undecided
from castwise.passes.lift_reductions.accumulators import Accumulator, checked_sum
from castwise.passes.lift_reductions.widening import Widening, is_always_valid
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.renaming import Copier, FreshNames
from castwise.rewriting.rewriter import Rewriter, all_ops

Step: TypeAlias = Callable[[Index, list[Value]], list[Value]]

_FEW_TERMS = 2**16
"""So many may be stored, however small the data is."""


def _is_counted(op: Op) -> bool:
    return isinstance(op, LoopOp) and not op.guarded.data


def _follows_an_axis(loop: LoopOp) -> bool:
    """Whether its counter indexes an array, which then has as many elements as it has steps."""
    moves = (op for op in host_ops(loop.block()) if isinstance(op, array.ViewOp | array.UpdateOp))
    counter = loop.defines[0][0]
    return any(extents.coefficient(index, counter) for op in moves for index in op.at.data)


class _FromIdentities(Copier):
    def copy(self, op: Op) -> list[Value]:
        if isinstance(op, array.CheckOp) and (found := checked_sum(op)):
            total = self.value(found[0]).ssa.owner
            numbers = map(array.constant_of, total.operands) if isinstance(total, Op) else ()
            if isinstance(total, array.OP_CLASSES["add"]) and 0 in numbers:
                return []
        return super().copy(op)


class _Lifter(Rewriter):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.sizes, self.fresh = sizes_of(function), FreshNames(function)
        self.fast_math = options_of(function).fast_math
        derivatives = array.VjpOp | array.JvpOp
        self.differentiated = any(isinstance(op, derivatives) for op in all_ops(function))

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        results = super().rewrite(op, operands)  # inner loops first
        if not (_is_counted(op) and results):
            return results
        loop = results[0].ssa.owner
        assert isinstance(loop, LoopOp)
        # Stored terms would keep a loop around this one from running in one launch.
        lifted = self._lift(loop, may_store=not any(map(_is_counted, loops_around(op))))
        if lifted is None:
            return results
        self.scope.block.erase_op(loop)
        return lifted

    def _accumulator(self, loop: LoopOp, index: int) -> Accumulator | None:
        found = Accumulator(loop, index, self.fast_math)
        if found.rule is None:
            return None
        # A reduction shares a gradient among equal extremes, which a loop gives to one of them.
        extreme = dtypes.is_inexact(found.type.dtype) and found.rule.kind not in ("add", "multiply")
        if extreme and self.differentiated:
            return None
        if found.at is None:
            return found
        inner = {name for op in loop.walk() if isinstance(op, Control) for name, _ in op.defines}
        part = next(value.owner for value in found.totals if isinstance(value.owner, array.ViewOp))
        steady = inner.isdisjoint(extents.names(*found.at, *found.type.shape))
        return found if steady and is_always_valid(part, self.sizes) else None

    def _lift(self, loop: LoopOp, may_store: bool) -> list[Value] | None:
        count = loop.defines[0][1]
        if loop.inputs != loop.types:
            return None
        steps = count if extents.is_nonnegative(count) else extents.maximum(count, 0)
        terms: dict[Accumulator, Value | None] = {}
        for index, given in enumerate(yielded(loop.block())):
            if (found := self._accumulator(loop, index)) is not None:
                widening = Widening(self, loop, self.sizes, steps)
                terms[found] = widening.terms(found, self._identity(found, found.type.shape))
            elif not (
                loop.types[index].shape and isinstance(given.owner, array.UpdateOp | Control)
            ):
                return None  # its steps depend on each other anyway
        self.location = loop.location
        stored = [each for each, widened in terms.items() if widened is None]
        in_runs = bool(stored) and not _follows_an_axis(loop)
        if not terms or (stored and not may_store) or (in_runs and len(terms) < len(loop.results)):
            return None
        if any(each.at is not None or each.type.shape for each in stored):
            return None
        results = self._without(loop, list(terms), stored, steps, in_runs)
        for each, widened in terms.items():
            start = Value(self, loop.initial[each.index])
            every = results[each.index] if widened is None else widened
            results[each.index] = self._total(each, start, every)
        return results

    def _identity(self, accumulator: Accumulator, shape: Shape) -> Value:
        assert accumulator.rule is not None
        dtype = accumulator.type.dtype
        return self.constant(identity_of(accumulator.rule.kind, dtype), dtype, shape)

    def _loop(self, count: Index, state: Sequence[Value], step: Step) -> list[Value]:
        name, types = self.fresh("t"), [value.type for value in state]
        body = self.region(types, lambda *carried: step(extents.symbol(name), list(carried)))
        return self.emit(LoopOp, state, types, [body], over=((name, count),))

    def _without(
        self,
        loop: LoopOp,
        lifted: list[Accumulator],
        stored: list[Accumulator],
        steps: Index,
        in_runs: bool,
    ) -> list[Value]:
        """The loop, with an array of terms in the place of each of `stored`.

        With `in_runs`, a term is the total of a run of steps, so that there are few.
        """
        ((counter, count),) = loop.defines
        length = steps // _FEW_TERMS + 1 if in_runs else 1

        def copy(t: Index, state: list[Value]) -> list[Value]:
            return _FromIdentities(self, self.fresh, {counter: t}).inline(loop.block(), state)

        def step(t: Index, carried: list[Value]) -> list[Value]:
            state, first = list(carried), t * length
            for each in lifted:
                state[each.index] = self._identity(each, loop.types[each.index].shape)
            if length == 1:
                state = copy(t, state)
            else:
                run = extents.minimum(length, count - first)
                state = self._loop(run, state, lambda k, totals: copy(first + k, totals))
            for each in lifted:
                terms, term = carried[each.index], state[each.index]
                state[each.index] = self.update(terms, term, [t]) if each in stored else terms
            return state

        runs = count if length == 1 else extents.ceil_div(steps, length)
        initial = [Value(self, value) for value in loop.initial]
        for each in stored:
            initial[each.index] = self._identity(each, (steps if length == 1 else runs,))
        return self._loop(runs, initial, step)

    def _total(self, accumulator: Accumulator, whole: Value, terms: Value) -> Value:
        rule, at = accumulator.rule, accumulator.at
        assert rule is not None
        start = whole if at is None else self.view(whole, at, accumulator.type.shape)
        term = self.reduce(rule.kind, terms, [0])
        if rule.tie:
            term = fn.where(term == 0, self._zero(terms, rule.tie), term)
        if rule.test:
            total = fn.where(self.apply(rule.test, term, start), term, start)
        else:
            total = self.apply(
                rule.kind, *((term, start) if rule.tie == "first" else (start, term))
            )
        if accumulator.overflow is not None:
            self._check_sum(accumulator.overflow, terms, start, term, total)
        return total if at is None else self.update(whole, total, at)

    def _zero(self, terms: Value, tie: str) -> Value:
        """The first or the last of the terms that are zero, with its sign."""
        step = extents.symbol("d0")
        order = self.index(
            2 * (terms.shape[0] - step if tie == "first" else step), I64, terms.shape
        )
        ranks = fn.where(terms == 0, order + fn.signbit(terms).astype(I64), 0)
        negative = (self.reduce("maximum", ranks, [0]) & 1) == 1
        return fn.where(negative, self.constant(-0.0, terms.dtype, negative.shape), 0.0)

    def _check_sum(
        self, check: array.CheckOp, terms: Value, start: Value, term: Value, total: Value
    ) -> None:
        """The upper halves of the terms add up to that of their sum, but for a carry from each."""
        count, raises = terms.shape[0], check.raises.data
        carries = fn.right_shift(term, 32) - self.reduce("add", fn.right_shift(terms, 32), [0])
        wrapped = carries.astype(U64) > self.index(count, I64).astype(U64)
        if (too_many := undecided([Condition(count, ">=", 2**32)])) is not None:
            self.emit(array.CheckOp, (), (), when=too_many, raises=raises)
        for flag in (wrapped, ((start ^ total) & (term ^ total)) < 0):
            if flag.constant is not False:
                self.emit(array.CheckOp, [flag], (), raises=raises)


@dataclass(frozen=True)
class LiftReductions(FunctionPass):
    """Turns what a loop only accumulates into a reduction, which leaves its steps independent.

    Before: `array.loop [t0 < n]` that adds `array.view %x at [t0] : i64` to a carried value
    After:  `array.reduce add %x axes [0]`, added to that value's start

    Sums and products of floats keep their order, except under `fast_math`.
    """

    name = "lift-reductions"

    def has_work(self, function: FuncOp) -> bool:
        return any(map(_is_counted, host_ops(function.body.block)))

    def run(self, function: FuncOp) -> None:
        lifter = _Lifter(function)
        lifter.run()
        set_sizes(function, lifter.sizes)
