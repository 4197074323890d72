"""Builds loops, adds values to loops and branches that exist, and measures shapes that move."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, OpResult, SSAValue, SSAValues

from castwise.dialects import array
from castwise.dialects.function import sizes_of, target_of
from castwise.ir import extents, ranges
from castwise.ir.attributes import Bounds, TensorType
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index, Shape, axis_symbols
from castwise.ir.interfaces import Control
from castwise.ir.op import Op, ops_of
from castwise.ir.types import Tensor, type_of
from castwise.rewriting.builder import Scope, Value
from castwise.rewriting.graphs import closure
from castwise.rewriting.renaming import FreshNames
from castwise.rewriting.rewriter import Rewriter

TYPICAL = 1024
"""Stands for every size, where two shapes are compared only to choose the cheaper of two ways."""


def typical(index: Index) -> int:
    return max(extents.evaluate(index, collections.defaultdict(lambda: TYPICAL)), 1)


def at_least_zero(index: Index) -> Index:
    return index if extents.is_nonnegative(index) else extents.maximum(index, 0)


def corner(value: Value, shape: Shape, *row: Index) -> Value:
    """The first elements along each axis of `value[row]`."""
    if not row and value.shape == shape:
        return value
    return value.builder.view(value, (*row, *axis_symbols(len(shape))), shape)


def with_corner(base: Value, part: Value, *row: Index) -> Value:
    return base.builder.update(base, part, (*row, *axis_symbols(len(part.shape))))


def padded(value: Value, shape: Shape) -> Value:
    """`value`, in the corner of zeros."""
    if value.shape == shape:
        return value
    return with_corner(value.builder.constant(0, value.dtype, shape), value)


def names_defined(block: Block) -> Bounds:
    """The names that hold for one run of `block`: its loop's counter, and those that it binds."""
    parent = block.parent_op()
    binds = (op for op in ops_of(block) if isinstance(op, array.BindOp))
    return tuple(each for op in (parent, *binds) if isinstance(op, Control) for each in op.defines)


class StepBuilder(Rewriter):
    """It knows the range of each moving name, those that it makes too."""

    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.sizes, self.target = sizes_of(function), target_of(function)
        self.fresh = FreshNames(function)
        self._bound: set[str] = set()

    def emit(
        self,
        op: type[Op],
        operands: Sequence[Value],
        types: Sequence[Tensor],
        bodies: Sequence[Block] = (),
        **fields: Any,
    ) -> list[Value]:
        if op is array.BindOp:
            self.declare(fields["over"])
            self._bound.add(fields["over"][0][0])
        return super().emit(op, operands, types, bodies, **fields)

    def declare(self, names: Bounds) -> None:
        """Puts `names` last, since a limit may use only the names before it."""
        for name, limit in names:
            self.sizes.moving.pop(name, None)
            self.sizes.moving[name] = limit

    def follows_data(self, index: Index) -> bool:
        moving = self.sizes.moving
        involved = closure(extents.names(index), lambda name: extents.names(moving.get(name, 0)))
        return not self._bound.isdisjoint(involved)

    def elements(self, shape: Shape) -> Index:
        """The most that `shape` ever holds."""
        return extents.product(map(self.sizes.most, shape))

    def bytes_of(self, tensors: Iterable[Tensor]) -> Index:
        return sum(self.elements(tensor.shape) * tensor.dtype.itemsize for tensor in tensors)

    def room(self, shape: Shape, names: Bounds) -> Shape:
        """A shape that holds `shape` for all values of `names`."""

        def most(extent: Index) -> Index:
            if not ranges.moves(extent, dict(names)):
                return extent
            bound = ranges.greatest(extent, dict(names))
            return ranges.UNBOUNDED if bound is None else at_least_zero(bound)

        return tuple(map(most, shape))

    def bind(self, value: Value, limit: Index) -> Index:
        name = self.fresh("b")
        self.emit(array.BindOp, [value], [], over=((name, limit),))
        return extents.symbol(name)

    def counted(
        self,
        count: Index,
        initial: Sequence[Value],
        step: Callable[..., Sequence[Value]],
        shapes: Callable[[Index], Sequence[Shape]] | None = None,
    ) -> list[Value]:
        """`state = step(counter, *state)`. `shapes` gives those of the state before each step."""
        name = self.fresh("t")
        counter = extents.symbol(name)
        self.declare(((name, count),))

        def types(at: Index) -> list[Tensor]:
            found = shapes(at) if shapes else [value.shape for value in initial]
            return [Tensor(value.dtype, shape) for value, shape in zip(initial, found)]

        def fitted(values: Sequence[Value], at: Index) -> list[Value]:
            return [corner(value, t.shape) for value, t in zip(values, types(at), strict=True)]

        body = self.region(types(counter), lambda *s: fitted(step(counter, *s), counter + 1))
        over = ((name, count),)
        return self.emit(array.LoopOp, fitted(initial, 0), types(count), [body], over=over)

    def guarded(
        self,
        test: Callable[..., Value],
        initial: Sequence[Value],
        step: Callable[..., Sequence[Value]],
    ) -> list[Value]:
        """`while test(*state): state = step(*state)`."""

        def tested(state: Sequence[Value]) -> list[Value]:
            return [test(*state), *state]

        first = tested(initial)
        types = [value.type for value in first]
        body = self.region(types, lambda _, *state: tested(step(*state)))
        return self.emit(array.LoopOp, first, types, [body], over=(), guarded=True)[1:]

    @contextlib.contextmanager
    def before(self, op: Operation | None) -> Iterator[None]:
        """What is emitted goes in front of `op`."""
        assert op is not None and op.parent is not None
        scope = Scope(Block())
        with self.inside(scope):
            yield
        op.parent.insert_ops_before([scope.block.detach_op(o) for o in list(scope.block.ops)], op)

    def just_after(self, value: SSAValue) -> contextlib.AbstractContextManager[None]:
        """There a value can be read before an update in place has overwritten it."""
        owner = value.owner
        return self.before(owner.first_op if isinstance(owner, Block) else owner.next_op)

    def add_result(self, op: Op, given: Sequence[Value], tensor: Tensor | None = None) -> Value:
        """Makes each region of `op` yield one more value. The results that it has stay valid."""
        for region, value in zip(op.regions, given, strict=True):
            end = region.block.last_op
            assert end is not None
            end.operands = (*end.operands, value.ssa)
        result = OpResult(TensorType.of(tensor or given[0].type), op, len(op.results))
        op.results = SSAValues((*op.results, result))
        return Value(self, result)

    def add_carried(self, loop: Op, tensor: Tensor, step: Callable[[Value], Value]) -> Value:
        """Makes `loop` carry one more value, which starts as zeros."""
        with self.before(loop):
            loop.operands = (*loop.operands, self.constant(0, tensor.dtype, tensor.shape).ssa)
        argument = loop.block().insert_arg(TensorType.of(tensor), len(loop.block().args))
        return self.add_result(loop, [step(Value(self, argument))])

    def add_count(self, loop: Op) -> Value:
        """How many steps `loop` takes."""

        def step(count: Value) -> Value:
            with self.before(loop.block().last_op):
                return count + 1

        return self.add_carried(loop, Tensor(I64), step)

    def add_store(self, loop: array.LoopOp, value: SSAValue, shape: Shape) -> Value:
        """`value` at each step of `loop`, in rows of that `shape`."""
        ((counter, count),) = loop.defines

        def step(store: Value) -> Value:
            inside = loop.is_ancestor(value.owner)
            with self.just_after(value if inside else store.ssa):
                return with_corner(store, Value(self, value), extents.symbol(counter))

        rows = at_least_zero(count)
        return self.add_carried(loop, Tensor(type_of(value).dtype, (rows, *shape)), step)
