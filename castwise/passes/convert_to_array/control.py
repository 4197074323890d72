"""The rules for `scf`, calls and assertions. Loops and branches stay ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.dialects import cf, func, scf
from xdsl.ir import Block, Region

from castwise.dialects import array
from castwise.dialects.upstream import written_ops
from castwise.errors import IRError
from castwise.ir import extents, ranges
from castwise.ir.dtypes import I64, U64
from castwise.ir.extents import Index, Shape
from castwise.ir.op import YieldOp
from castwise.ir.types import Tensor
from castwise.passes.convert_to_array.arithmetic import cast, compute
from castwise.passes.convert_to_array.converter import Converter, Rule
from castwise.passes.convert_to_array.emitter import Emitter, Failure, Points
from castwise.passes.convert_to_array.formulas import truncated
from castwise.passes.convert_to_array.types import is_tensor
from castwise.rewriting.builder import Scope, Value, fn

Side: TypeAlias = Callable[[], list[Value]]
Step: TypeAlias = Callable[[list[Index], list[Value]], list[Value]]
"""From the counters of the loops and the carried values, it gives the next carried values."""

_CHANGING = "a value that the loop carries changes its shape"


def needs_single_points(converter: Converter, block: Block) -> bool:
    """Whether the block, or a function that it calls, holds a loop or makes a tensor."""
    for op in written_ops(block):
        makes = op.name != "arith.constant" and any(map(is_tensor, op.result_types))
        if makes or isinstance(op, scf.ForOp | scf.WhileOp | scf.ParallelOp):
            return True
        if isinstance(op, func.CallOp) and needs_single_points(converter, _callee(converter, op)):
            return True
    return False


def _callee(converter: Converter, op: func.CallOp) -> Block:
    return converter.functions[op.callee.root_reference.data].body.block


def _expect_alike(values: Sequence[Value], others: Sequence[Value]) -> None:
    forms = [[(x.dtype, len(x.shape)) for x in each] for each in (values, others)]
    if forms[0] != forms[1]:
        raise IRError("a region yields values of the wrong types")


def _conformed(emitter: Emitter, values: list[Value], shapes: list[Shape]) -> list[Value]:
    return [emitter.conform(value, shape, _CHANGING) for value, shape in zip(values, shapes)]


def _closed(emitter: Emitter, scope: Scope, values: Sequence[Value]) -> Block:
    with emitter.inside(scope):
        emitter.emit(YieldOp, values, ())
    return scope.block


def _loop(
    emitter: Emitter,
    count: Index,
    state: list[Value],
    step: Callable[[Index, list[Value]], list[Value]],
    growth: Sequence[Shape] = (),
) -> list[Value]:
    """`growth` is what a step adds to each carried extent. A conversion without it finds that."""

    def types_at(t: Index) -> list[Tensor]:
        grown = (tuple(n + t * g for n, g in zip(x.shape, each)) for x, each in zip(state, growth))
        return [Tensor(x.dtype, next(grown, x.shape)) for x in state]

    name, scope = emitter.moving_name("t", count), Scope(Block(), emitter.scope)
    counter = extents.symbol(name)
    wanted = [tensor.shape for tensor in types_at(counter + 1)]
    with emitter.inside(scope):
        after = step(counter, [emitter.argument(tensor) for tensor in types_at(counter)])
    _expect_alike(after, state)
    gaps = [[a - b for a, b in zip(x.shape, shape)] for x, shape in zip(after, wanted)]
    if growth and any(gap != 0 for each in gaps for gap in each):
        raise IRError(f"{_CHANGING}, and not by a constant")
    found = [tuple(gap if isinstance(gap, int) else 0 for gap in each) for each in gaps]
    if any(map(any, found)):
        steps = count if emitter.is_nonnegative(count) else extents.maximum(count, 0)
        return _loop(emitter, steps, state, step, found)
    with emitter.inside(scope):
        after = _conformed(emitter, after, wanted)
    body = _closed(emitter, scope, after)
    return emitter.emit(array.LoopOp, state, types_at(count), [body], over=((name, count),))


def loops(emitter: Emitter, counts: Sequence[Index], state: list[Value], step: Step) -> list[Value]:
    """A nest of loops, the first outermost. A count below 1 gives no step."""
    if not counts:
        return step([], state)
    if extents.is_nonnegative(-counts[0]):
        return state

    def inner(first: Index, carried: list[Value]) -> list[Value]:
        return loops(emitter, counts[1:], carried, lambda rest, now: step([first, *rest], now))

    return inner(0, state) if counts[0] == 1 else _loop(emitter, counts[0], state, inner)


def _count(emitter: Emitter, start: Value, stop: Value, stride: Value) -> Index:
    emitter.check(Failure("ValueError", "a loop's step must be positive"), flag=stride < 1)
    first, end, length = map(emitter.known, (start, stop, stride))
    if first is not None and end is not None and isinstance(length, int) and length > 0:
        gap = end - first
        plain = length == 1 or emitter.is_nonnegative(gap)
        return extents.ceil_div(gap if plain else extents.maximum(gap, 0), length)
    steps = fn.floor_divide((stop - start - 1).astype(U64), stride.astype(U64)) + 1
    steps = fn.minimum(steps, ranges.UNBOUNDED - 1).astype(I64)
    return emitter.bind(fn.where((stop > start) & (stride > 0), steps, 0), ranges.UNBOUNDED)


def _counted(
    emitter: Emitter,
    bounds: Sequence[Sequence[Value]],
    state: list[Value],
    step: Callable[[list[Value], list[Value]], list[Value]],
) -> list[Value]:
    """Loops from a start to a stop by a stride each. `step` takes their induction variables."""
    wide = [[cast(emitter, "arith.index_cast", x, I64) for x in each] for each in bounds]

    def variable(k: int, counter: Index) -> Value:
        start, _, stride = wide[k]
        moved = compute(emitter, "arith.muli", emitter.integer(counter), stride)
        value = compute(emitter, "arith.addi", start, moved)
        return emitter.noting(truncated(value, bounds[k][0].dtype), emitter.known(value))

    def each_step(counters: list[Index], carried: list[Value]) -> list[Value]:
        return step([variable(k, counter) for k, counter in enumerate(counters)], carried)

    return loops(emitter, [_count(emitter, *each) for each in wide], state, each_step)


def _for(converter: Converter, op: scf.ForOp) -> list[Value]:
    def step(variables: list[Value], carried: list[Value]) -> list[Value]:
        return converter.block(op.body.block, [*variables, *carried])

    bounds = converter.each((op.lb, op.ub, op.step))
    return _counted(converter.emitter, [bounds], converter.each(op.iter_args), step)


def _parallel(converter: Converter, op: scf.ParallelOp) -> list[Value]:
    end = op.body.block.last_op
    assert isinstance(end, scf.ReduceOp)

    def step(variables: list[Value], totals: list[Value]) -> list[Value]:
        terms = converter.block(op.body.block, variables)
        joins = zip(end.reductions, totals, terms)
        return [converter.block(join.block, [total, term])[0] for join, total, term in joins]

    bounds = [*zip(*map(converter.each, (op.lowerBound, op.upperBound, op.step)))]
    return _counted(converter.emitter, bounds, converter.each(op.initVals), step)


def _while(converter: Converter, op: scf.WhileOp) -> list[Value]:
    """The test runs once before the loop, and then at the end of each step."""
    emitter, before, after = converter.emitter, op.before_region.block, op.after_region.block
    if not isinstance(before.last_op, scf.ConditionOp):
        raise IRError("its first region must end in scf.condition")
    state = converter.block(before, converter.each(op.arguments))

    def step(_: Value, *carried: Value) -> list[Value]:
        following = converter.block(before, converter.block(after, carried))
        return _conformed(emitter, following, [value.shape for value in state])

    types = [value.type for value in state]
    body = emitter.region(types, step)
    return emitter.emit(array.LoopOp, state, types, [body], over=(), guarded=True)[1:]


def _selected(emitter: Emitter, points: Points, flag: Value, *sides: Side) -> list[Value]:
    """Both sides are computed at all points. Only their checks heed the flag."""
    results = []
    for taken, side in zip((flag, ~flag), sides):
        mask = taken if points.mask is None else compute(emitter, "arith.andi", points.mask, taken)
        with emitter.at(Points(points.shape, mask)):
            results.append(side())
    if [x.dtype for x in results[0]] != [x.dtype for x in results[1]]:
        raise IRError("a region yields values of the wrong types")
    return [compute(emitter, "arith.select", flag, a, b) for a, b in zip(*results)]


def _branch(emitter: Emitter, flag: Value, *sides: Side) -> list[Value]:
    if flag.constant is not None:
        return sides[0 if flag.constant else 1]()
    if emitter.points is not None:
        return _selected(emitter, emitter.points, flag, *sides)
    outer, scopes, results = set(emitter.limits), [], []
    for side in sides:
        scopes.append(Scope(Block(), emitter.scope))
        with emitter.inside(scopes[-1]):
            results.append(side())
    _expect_alike(*results)

    def emit(yields: Sequence[Sequence[Value]]) -> list[Value]:
        bodies = [_closed(emitter, scope, values) for scope, values in zip(scopes, yields)]
        return emitter.emit(array.BranchOp, [flag], [x.type for x in yields[0]], bodies)

    pairs = [[*zip(a.shape, b.shape)] for a, b in zip(*results)]
    uneven = [*dict.fromkeys(pair for each in pairs for pair in each if pair[0] != pair[1])]
    if not uneven:
        return emit(results)
    # A first branch gives only the extents, which then have names when the second is converted.
    lengths = []
    for scope, own in zip(scopes, zip(*uneven)):
        with emitter.inside(scope):
            lengths.append([emitter.index(extent, I64) for extent in own])
    inner, names = emitter.limits.keys() - outer, {}
    for (a, b), length in zip(uneven, emit(lengths)):
        limit = ranges.UNBOUNDED if inner & extents.names(a, b) else extents.maximum(a, b) + 1
        names[a, b] = emitter.bind(length, limit, sizing=True)
    shapes = [tuple(names.get(pair, pair[0]) for pair in each) for each in pairs]
    return _branch(emitter, flag, *(lambda s=s: _conformed(emitter, s(), shapes) for s in sides))


def _side(converter: Converter, region: Region) -> Side:
    return lambda: converter.block(region.block, []) if region.blocks else []


def _if(converter: Converter, op: scf.IfOp) -> list[Value]:
    sides = (_side(converter, region) for region in op.regions)
    return _branch(converter.emitter, converter.value(op.cond), *sides)


def _index_switch(converter: Converter, op: scf.IndexSwitchOp) -> list[Value]:
    chosen, rest = converter.value(op.arg), _side(converter, op.default_region)
    for number, region in reversed([*zip(op.cases.get_values(), op.case_regions)]):
        side = _side(converter, region)
        rest = functools.partial(_branch, converter.emitter, chosen == number, side, rest)
    return rest()


def _call(converter: Converter, op: func.CallOp) -> list[Value]:
    return converter.block(_callee(converter, op), converter.each(op.arguments))


def _assert(converter: Converter, op: cf.AssertOp) -> list[Value]:
    failure = Failure("AssertionError", op.msg.data)
    converter.emitter.check_points(failure, ~converter.value(op.arg))
    return []


RULES: dict[str, Rule] = {
    "cf.assert": _assert,
    "func.call": _call,
    "scf.execute_region": lambda converter, op: converter.block(op.region.block, []),
    "scf.for": _for,
    "scf.if": _if,
    "scf.index_switch": _index_switch,
    "scf.parallel": _parallel,
    "scf.while": _while,
}
