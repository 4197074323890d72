"""Copies ops under other moving names, since a function may define each name only once."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.dialects.function import sizes_of
from castwise.ir import extents
from castwise.ir.extents import Index, Shape
from castwise.ir.interfaces import Control
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.types import Tensor, type_of
from castwise.rewriting.builder import Builder, Value


class FreshNames:
    """Moving names that a function does not define yet."""

    def __init__(self, function: FuncOp) -> None:
        self._taken = set(sizes_of(function).moving)
        self._numbers = itertools.count()

    def __call__(self, letter: str) -> str:
        """`t` for a loop's counter, `b` for an integer that is bound."""
        names = (f"{letter}{number}" for number in self._numbers)
        return next(name for name in names if name not in self._taken)


class Copier:
    """Makes one copy of some ops, wherever `builder` is. What they define gets a fresh name.

    `names` and `values` say what stands for a name or a value in the copy, and grow with it. One
    that is in neither stands for itself.
    """

    def __init__(
        self,
        builder: Builder,
        fresh: FreshNames,
        names: Mapping[str, Index] | None = None,
        values: Mapping[SSAValue, Value] | None = None,
    ) -> None:
        self.builder, self.fresh = builder, fresh
        self.names, self.values = dict(names or {}), dict(values or {})

    def index(self, index: Index) -> Index:
        return extents.substitute(index, self.names)

    def indices(self, indices: Shape) -> Shape:
        return tuple(map(self.index, indices))

    def tensor(self, tensor: Tensor) -> Tensor:
        return tensor._replace(shape=self.indices(tensor.shape))

    def value(self, value: SSAValue) -> Value:
        return self.values[value] if value in self.values else Value(self.builder, value)

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Copies the ops of `block`, and gives what it yields."""
        self.values.update(zip(block.args, arguments, strict=True))
        self.copy_all(ops_of(block))
        return [self.value(value) for value in yielded(block)]

    def copy_all(self, ops: Iterable[Op]) -> None:
        for op in ops:
            self.copy(op)

    def copy(self, op: Op) -> list[Value]:
        builder, location = self.builder, self.builder.location
        builder.location = op.location
        fields = op.map_indices(op.settings, self.index)
        if isinstance(op, Control) and op.defines:
            fields["over"] = tuple(self._define(name, limit) for name, limit in op.defines)
        regions = [self._region(op, number) for number in range(len(op.regions))]
        operands, types = list(map(self.value, op.operands)), list(map(self.tensor, op.types))
        results = builder.emit(type(op), operands, types, regions, **fields)
        self.values.update(zip(op.results, results))
        builder.location = location
        return results

    def _define(self, name: str, limit: Index) -> tuple[str, Index]:
        bound = self.fresh(name[0]), self.index(limit)
        self.names[name] = extents.symbol(bound[0])
        return bound

    def _region(self, op: Op, number: int) -> Block:
        block = op.block(number)
        return self.builder.region(
            [self.tensor(type_of(argument)) for argument in block.args],
            lambda *arguments: self.inline(block, arguments),
            closed=op.is_closed(number),
        )
