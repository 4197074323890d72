"""Builds IR so that a formula reads like mathematics: `fn.exp(x) * fn.cos(y)`.

The builder numbers values, so a repeated pure expression is emitted once. It also folds constants.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Operation, SSAValue

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES, folding
from castwise.dialects.elementwise import OPS
from castwise.dialects.promotion import Mode
from castwise.ir.attributes import Literal, TensorType
from castwise.ir.dtypes import I32, DType, Number
from castwise.ir.extents import Index, Shape, axis_symbols
from castwise.ir.op import Op, YieldOp
from castwise.ir.syntax import fields_of
from castwise.ir.traits import is_pure
from castwise.ir.types import Tensor, type_of

Operand: TypeAlias = "Value | Number"


def _binary(name: str, *, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return self.builder.apply(name, *((other, self) if swap else (self, other)))

    return method


class Value:
    """An SSA value with NumPy's operators. Both sides need one type; a number takes the other's."""

    __slots__ = ("builder", "dtype", "shape", "ssa", "type")

    def __init__(self, builder: Builder, ssa: SSAValue) -> None:
        self.builder = builder
        self.ssa = ssa
        self.type = type_of(ssa)
        self.dtype, self.shape, _ = self.type

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", swap=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", swap=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", swap=True)
    __and__, __or__, __xor__ = _binary("bitwise_and"), _binary("bitwise_or"), _binary("bitwise_xor")
    __lshift__, __rshift__ = _binary("c_shift_left"), _binary("c_shift_right")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the methods above

    def __neg__(self) -> Value:
        return self.builder.apply("negative", self)

    def __invert__(self) -> Value:
        return self.builder.apply("invert", self)

    def __abs__(self) -> Value:
        return self.builder.apply("absolute", self)

    def __bool__(self) -> bool:
        raise TypeError("an IR value has no truth at compile time; use fn.where")

    @property
    def constant(self) -> Number | None:
        return array.constant_of(self.ssa)

    def like(self, number: Number) -> Value:
        return self.builder.constant(number, self.dtype, self.shape)

    def astype(self, dtype: DType) -> Value:
        return self.builder.cast(self, dtype)

    def bitcast(self, dtype: DType) -> Value:
        return self.builder.bitcast(self, dtype)


class _Functions:
    """`fn.NAME(...)` applies the elementwise op of that name."""

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name not in OPS:
            raise AttributeError(name)

        def apply(*operands: Operand) -> Value:
            builder = next(o.builder for o in operands if isinstance(o, Value))
            return builder.apply(name, *operands)

        return apply


fn = _Functions()


@functools.lru_cache(maxsize=4096)
def _result_of(name: str, *takes: Tensor) -> Tensor:
    loop, shape = OPS[name].resolve(takes, Mode()), takes[0].shape
    assert list(takes) == [Tensor(dtype, shape) for dtype in loop.inputs], (
        f"{name} of {', '.join(map(str, takes))} needs a cast or broadcast"
    )
    return Tensor(loop.output, shape)


@dataclass(eq=False)
class Scope:
    """A block under construction, and the pure ops that can be reused from within it."""

    block: Block
    parent: Scope | None = None
    closed: bool = False
    """It is in a region that may hold only elementwise ops."""
    known: dict[Hashable, list[Value]] = field(default_factory=dict)

    def find(self, key: Hashable) -> list[Value] | None:
        scope: Scope | None = self
        while scope is not None and key not in scope.known:
            scope = scope.parent
        return None if scope is None else scope.known[key]


class Builder:
    def __init__(self) -> None:
        self.scope = Scope(Block())
        self.location: LocationAttr | None = None
        """Given to every op that is emitted."""

    @contextlib.contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    def detached(self) -> list[Operation]:
        """The ops that were built, for insertion into a block that exists."""
        return [self.scope.block.detach_op(op) for op in list(self.scope.block.ops)]

    def argument(self, tensor: Tensor) -> Value:
        block = self.scope.block
        return Value(self, block.insert_arg(TensorType.of(tensor), len(block.args)))

    def region(
        self,
        takes: Sequence[Tensor],
        body: Callable[..., Sequence[Value] | None],
        *,
        closed: bool = False,
    ) -> Block:
        """A block that yields `body(*arguments)`. A `closed` one uses no value from outside."""
        scope, location = Scope(Block(), None if closed else self.scope, closed), self.location
        with self.inside(scope):
            self.emit(YieldOp, body(*map(self.argument, takes)) or (), ())
        self.location = location
        return scope.block

    def statements(self, body: Callable[[], object]) -> Block:
        """A region that yields nothing, whatever `body` gives."""

        def silent() -> None:
            body()

        return self.region([], silent)

    def emit(
        self,
        op: type[Op],
        operands: Sequence[Value],
        types: Sequence[Tensor],
        bodies: Sequence[Block] = (),
        **fields: Any,
    ) -> list[Value]:
        inputs = tuple([operand.ssa for operand in operands])
        key = None
        if types and not bodies and self.gives_the_same(op, inputs):
            known = fields_of(op)
            given = [item for item in fields.items() if item[1] != known[item[0]].default]
            key = (op, inputs, tuple(types), frozenset(given))
            if (found := self.scope.find(key)) is not None:
                return found
        made = op.make(inputs, types, fields, bodies, self.location)
        self.scope.block.add_op(made)
        results = [Value(self, result) for result in made.results]
        if key is not None:
            self.scope.known[key] = results
        return results

    def gives_the_same(self, op: type[Op], operands: Sequence[SSAValue]) -> bool:
        """Whether an earlier op with the same operands and fields can stand in for this one."""
        return is_pure(op)

    def one(self, op: type[Op], operands: Sequence[Value], tensor: Tensor, **fields: Any) -> Value:
        return self.emit(op, operands, (tensor,), (), **fields)[0]

    def constant(self, number: Any, dtype: DType, shape: Shape = ()) -> Value:
        value = array.literal(number, dtype)
        return self.one(array.ConstantOp, (), Tensor(dtype, shape), value=value)

    def index(self, value: Index, dtype: DType, shape: Shape = ()) -> Value:
        if isinstance(value, int):
            return self.constant(value, dtype, shape)
        return self.one(array.IndexOp, (), Tensor(dtype, shape), value=value)

    def coerce(self, name: str, operands: Sequence[Operand]) -> list[Value]:
        """`operands`, with each number made a constant of the type that its place calls for."""
        peers = [o for o in operands[name == "where" :] if isinstance(o, Value)]
        if not peers:
            raise TypeError(f"{name} needs a value to take its type from; use Value.like")
        if len(peers) == len(operands):
            return peers
        values = [o if isinstance(o, Value) else peers[0].like(o) for o in operands]
        if name == "ldexp" and not isinstance(operands[1], Value):
            values[1] = self.constant(operands[1], I32, peers[0].shape)
        return values

    def apply(self, name: str, *operands: Operand) -> Value:
        """An elementwise op, on operands that need no conversion and no broadcast."""
        values = self.coerce(name, operands)
        tensor = _result_of(name, *[value.type for value in values])
        folded = folding.fold_elementwise(name, [value.ssa for value in values], tensor.dtype)
        return self._unless(folded, OP_CLASSES[name], values, tensor)

    def cast(self, value: Value, dtype: DType, why: str = "") -> Value:
        folded = folding.fold_cast(value.ssa, dtype)
        return self._unless(folded, array.CastOp, (value,), Tensor(dtype, value.shape), why=why)

    def bitcast(self, value: Value, dtype: DType) -> Value:
        if value.dtype != dtype and isinstance(value.ssa.owner, array.BitcastOp):
            return self.bitcast(Value(self, value.ssa.owner.source), dtype)
        folded = folding.fold_bitcast(value.ssa, dtype)
        return self._unless(folded, array.BitcastOp, (value,), Tensor(dtype, value.shape))

    def _unless(
        self,
        folded: SSAValue | Literal | None,
        op: type[Op],
        operands: Sequence[Value],
        tensor: Tensor,
        **fields: Any,
    ) -> Value:
        """The op, unless it was `folded`."""
        if folded is None:
            return self.one(op, operands, tensor, **fields)
        if isinstance(folded, Literal):
            return self.constant(folded.number, tensor.dtype, tensor.shape)
        return Value(self, folded)

    def _rearrange(self, op: type[Op], value: Value, shape: Shape, **fields: Any) -> Value:
        if (number := value.constant) is not None:
            return self.constant(number, value.dtype, shape)
        if value.shape == shape and fields.get("at") in (None, axis_symbols(len(shape))):
            return value
        return self.one(op, (value,), Tensor(value.dtype, shape), **fields)

    def broadcast(self, value: Value, shape: Shape) -> Value:
        return self._rearrange(array.BroadcastOp, value, shape)

    def reshape(self, value: Value, shape: Shape) -> Value:
        return self._rearrange(array.ReshapeOp, value, shape)

    def view(self, value: Value, at: Sequence[Index], shape: Shape) -> Value:
        return self._rearrange(array.ViewOp, value, shape, at=tuple(at))

    def update(self, base: Value, value: Value, at: Sequence[Index]) -> Value:
        return self.one(array.UpdateOp, (base, value), base.type, at=tuple(at))

    def interleave(self, parts: Sequence[Value]) -> Value:
        tensor = Tensor(parts[0].dtype, (*parts[0].shape, len(parts)))
        at, views = axis_symbols(len(parts[0].shape)), [part.ssa.owner for part in parts]
        wholes = {
            op.source if isinstance(op, array.ViewOp) and op.at.data == (*at, k) else None
            for k, op in enumerate(views)
        }
        if len(wholes) == 1 and (whole := wholes.pop()) is not None and type_of(whole) == tensor:
            return Value(self, whole)
        return self.one(array.InterleaveOp, parts, tensor)

    def reduce(self, kind: str, value: Value, axes: Sequence[int]) -> Value:
        if not axes:
            return value
        shape = tuple(extent for axis, extent in enumerate(value.shape) if axis not in axes)
        tensor = Tensor(value.dtype, shape)
        return self.one(array.ReduceOp, (value,), tensor, kind=kind, axes=tuple(sorted(axes)))

    def gather(self, source: Value, indices: Value, axis: int) -> Value:
        tensor = Tensor(source.dtype, indices.shape)
        return self.one(array.GatherOp, (source, indices), tensor, axis=axis)

    def scatter(
        self, kind: str, base: Value, values: Value, indices: Value, axis: int, unique: bool = False
    ) -> Value:
        fields = {"kind": kind, "axis": axis, "unique": unique}
        return self.one(array.ScatterOp, (base, values, indices), base.type, **fields)

    def argsort(self, keys: Value, axis: int, bits: Index = array.ALL_BITS) -> Value:
        """The stable order, as i32. `bits` promises integers from 0 to below 2 to that power."""
        fields = {"axis": axis, "positions": True, "bits": bits}
        return self.one(array.SortOp, (keys,), Tensor(I32, keys.shape), **fields)

    def contract(
        self, first: Value, left: Sequence[int], second: Value, right: Sequence[int], rank: int
    ) -> Value:
        """`array.contract` with a result of `rank` axes, or a plain product if none is summed."""
        lengths = dict(zip((*left, *right), (*first.shape, *second.shape)))
        shape = tuple(lengths[label] for label in range(rank))
        if len(lengths) > rank:
            fields = {"left": tuple(left), "right": tuple(right)}
            return self.one(array.ContractOp, (first, second), Tensor(first.dtype, shape), **fields)
        at = axis_symbols(rank)
        sides = ((first, left), (second, right))
        x, y = (self.view(value, [at[k] for k in labels], shape) for value, labels in sides)
        return x * y

    def repeat(
        self, times: int, state: Sequence[Value], step: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """`state = step(count, *state)`, `times` times. All that `step` uses must be in `state`."""
        scalars = [Tensor(I32), *(Tensor(value.dtype) for value in state)]
        body = self.region(scalars, step, closed=True)
        return self.emit(array.RepeatOp, state, [v.type for v in state], (body,), times=times)
