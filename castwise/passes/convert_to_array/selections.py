"""Recognises a body that keeps the greatest or least element, and other values from its point.

An argmax is one. It becomes a fold that also carries each point's rank, which settles ties as the
order of the loops would.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, SSAValue

from castwise.dialects import array
from castwise.dialects.upstream import written_ops
from castwise.ir import dtypes, extents, index_maps
from castwise.ir.dtypes import I64
from castwise.ir.extents import Shape
from castwise.ir.types import Tensor
from castwise.passes.convert_to_array.emitter import Emitter
from castwise.passes.convert_to_array.formulas import unsigned
from castwise.passes.convert_to_array.reductions import reduced, with_axes
from castwise.rewriting.builder import Value, fn

_OUTCOMES = {
    "arith.cmpi": "= <> < <= > >= < <= > >=".split(),  # noqa: SIM905
    "arith.cmpf": ". = > >= < <= <> <=> =? >? >=? <? <=? <>? ? <=>?".split(),  # noqa: SIM905
}
"""For each predicate, the outcomes of a comparison for which it holds. `?` is a NaN's."""
_FIRST_UNSIGNED = 6
_LAST_RANK = 2**63 - 1


class Preference(NamedTuple):
    """When a candidate replaces the best so far. A NaN never does."""

    greater: bool
    on_ties: bool
    is_unsigned: bool

    @property
    def extremes(self) -> tuple[str, str]:
        """The ops that give the preferred of two floats, and of two integers."""
        name = "arith.max" if self.greater else "arith.min"
        return f"{name}imumf", name + ("ui" if self.is_unsigned else "si")

    def key(self, value: Value) -> Value:
        return unsigned(value) if self.is_unsigned else value

    def beats(self, a: Value, b: Value) -> Value:
        return a > b if self.greater else a < b


class Selection(NamedTuple):
    preference: Preference
    best: int
    """The output that is compared."""
    terms: Sequence[SSAValue]
    """What each output takes at a point that is preferred."""
    spreads_nan: bool
    """The best is updated by `maximumf` or `minimumf`, so nothing is preferred after a NaN."""


def _preference(test: Operation | Block, best: SSAValue, negated: bool) -> Preference | None:
    if not isinstance(test, arith.CmpiOp | arith.CmpfOp) or best not in test.operands:
        return None
    listed, number = _OUTCOMES[test.name], test.predicate.value.data
    if not 0 <= number < len(listed):
        return None
    is_integer, outcomes = isinstance(test, arith.CmpiOp), set(listed[number])
    if negated:
        outcomes = set("<=>" if is_integer else "<=>?") - outcomes
    if outcomes - {"="} not in ({"<"}, {">"}):
        return None
    greater = (">" in outcomes) == (test.rhs is best)
    return Preference(greater, "=" in outcomes, is_integer and number >= _FIRST_UNSIGNED)


def _led_by(block: Block, totals: Sequence[SSAValue], best: int) -> Selection | None:
    assert block.last_op is not None
    ops = [value.owner for value in block.last_op.operands]
    terms, tests, preferences = [], [], set()
    for op, total in zip(ops, totals):
        if not isinstance(op, Operation) or list(op.operands[-2:]).count(total) != 1:
            return None
        terms += [each for each in op.operands[-2:] if each is not total]
        if isinstance(op, arith.SelectOp):
            tests.append(op.cond.owner)
            preferences.add(_preference(op.cond.owner, totals[best], op.lhs is total))
        elif total is not totals[best] or len(op.operands) != 2:
            return None
    if len(preferences) != 1 or (preference := preferences.pop()) is None:
        return None
    update, compared = ops[best], {totals[best], terms[best]}
    assert isinstance(update, Operation)
    if update.name not in ("arith.select", *preference.extremes) or totals[best].type == i1:
        return None
    if any(isinstance(test, Operation) and set(test.operands) != compared for test in tests):
        return None
    # Nothing else may see a total, since the totals on the way are never computed.
    own = [op for op in (*ops, *tests, block.last_op) if isinstance(op, Operation)]
    unseen = {*totals, *(result for op in own for result in op.results)}
    seen = {x for op in written_ops(block) if op not in own for x in op.operands}
    if not unseen.isdisjoint([*terms, *seen]):
        return None
    return Selection(preference, best, terms, update.name == preference.extremes[0])


def selection_of(block: Block, totals: Sequence[SSAValue]) -> Selection | None:
    """`totals` are the block's arguments for its outputs."""
    return next(filter(None, (_led_by(block, totals, k) for k in range(len(totals)))), None)


def _winners(
    emitter: Emitter, preference: Preference, items: Sequence[Value], axes: Sequence[int]
) -> list[Value]:
    """The items at the best point. The first is the key, and the second a rank for equal keys."""

    def join(*both: Value) -> list[Value]:
        a, b = both[: len(items)], both[len(items) :]
        second = preference.beats(b[0], a[0]) | ((a[0] == b[0]) & (b[1] < a[1]))
        return [fn.where(second, y, x) for x, y in zip(a, b)]

    worst = array.extreme_of(items[0].dtype, highest=not preference.greater)
    numbers = [worst, _LAST_RANK, *[0] * len(items)]
    starts = [emitter.constant(number, item.dtype) for number, item in zip(numbers, items)]
    ranked = items[1] != _LAST_RANK
    operands = [fn.where(ranked, items[0], worst), *items[1:], *starts]
    shape = items[0].shape
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    types = [Tensor(item.dtype, tuple(shape[axis] for axis in kept)) for item in items]
    body = emitter.region([start.type for start in starts] * 2, join, closed=True)
    found = emitter.emit(array.FoldOp, operands, types, [body], axes=tuple(axes))
    return [with_axes(emitter, each, kept, len(shape)) for each in found]


def selected(
    emitter: Emitter,
    selection: Selection,
    starts: Sequence[Value],
    terms: Sequence[Value],
    shape: Shape,
    axes: Sequence[int],
) -> list[Value]:
    """The outputs after all the points of `shape` along `axes`, where they have an extent of 1."""
    preference, best, _, spreads_nan = selection
    terms, here = [emitter.broadcast(x, shape) for x in terms], extents.axis_symbols(len(shape))
    order = index_maps.flatten([here[axis] for axis in axes], [shape[axis] for axis in axes])
    step = emitter.index(order, I64, shape)
    rank = -step if preference.on_ties else step
    if dtypes.is_float(terms[best].dtype):
        left_out = fn.isnan(terms[best])
        if spreads_nan:
            last = emitter.constant(_LAST_RANK, I64)
            nans = fn.where(left_out, step, _LAST_RANK)
            first_nan = reduced(emitter, "arith.minsi", last, nans, shape, axes)
            left_out = step >= emitter.broadcast(first_nan, shape)
        rank = fn.where(left_out, _LAST_RANK, rank)
    others = [term for k, term in enumerate(terms) if k != best]
    items = [preference.key(terms[best]), rank, *others]
    key, rank, *results = _winners(emitter, preference, items, axes)
    results.insert(best, key.astype(terms[best].dtype))

    starts = [emitter.broadcast(start, key.shape) for start in starts]
    first = preference.key(starts[best])
    wins = preference.beats(key, first) | ((key == first) & preference.on_ties)
    results = [fn.where(wins & (rank != _LAST_RANK), *pair) for pair in zip(results, starts)]
    if spreads_nan:
        name = preference.extremes[0]
        results[best] = reduced(emitter, name, starts[best], terms[best], shape, axes)
    return results
