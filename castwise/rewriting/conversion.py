"""The one engine that replaces illegal dtypes. A pass names the types and does the arithmetic.

A value of an illegal dtype becomes one or two values of a legal one: its parts. Ops that only move
elements are applied to each part. In memory the parts are interleaved along a new last axis.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.dialects import array, function
from castwise.dialects.array import ElementwiseOp
from castwise.dialects.function import Port
from castwise.errors import IRError
from castwise.ir.dtypes import DType, Number
from castwise.ir.extents import axis_symbols
from castwise.ir.interfaces import Control, Copying, Stateful
from castwise.ir.op import Op, ops_of, place_of, yielded
from castwise.ir.traits import remover_of
from castwise.ir.types import Tensor, type_of
from castwise.rewriting.builder import Builder, Value
from castwise.rewriting.needs import Need
from castwise.rewriting.rewriter import all_ops, blaming, replace_body

Parts: TypeAlias = Sequence[Value]


def without_dtype(provider: str, test: Callable[[DType], bool]) -> Need:
    """That the pass `provider` has removed the dtypes that pass `test`."""
    return Need(provider, lambda func: uses_dtype(func, test))


def uses_dtype(func: FuncOp, test: Callable[[DType], bool]) -> Op | FuncOp | None:
    """The first op that takes or gives such a dtype, or else the function if it does, or None."""
    for op in all_ops(func):
        if any(test(tensor.dtype) for tensor in op.types + op.inputs):
            return op
    return func if any(test(t.dtype) for t in function.argument_types(func)) else None


class Conversion(Builder):
    """The hooks are called only for ops that touch an illegal dtype."""

    def __init__(self, func: FuncOp) -> None:
        super().__init__()
        self.function = func
        self.parts: dict[SSAValue, Parts] = {}

    def is_illegal(self, dtype: DType) -> bool:
        raise NotImplementedError

    def part_types(self, dtype: DType) -> Sequence[DType]:
        """The dtype of each part of an illegal one. They are all the same."""
        raise NotImplementedError

    def split(self, number: Number, dtype: DType) -> Sequence[Number]:
        """The parts of a constant."""
        raise NotImplementedError

    def compute(self, op: ElementwiseOp, operands: list[Parts]) -> Parts:
        raise NotImplementedError

    def convert(self, value: Parts, source: DType, result: DType) -> Parts:
        """A cast."""
        raise NotImplementedError

    def reinterpret(self, value: Parts, source: DType, result: DType) -> Parts:
        """A bitcast."""
        raise NotImplementedError

    def run(self) -> None:
        func, old = self.function, self.function.body.block
        if uses_dtype(func, self.is_illegal) is None:
            return
        takes = self._ports(function.argument_ports(func), function.argument_types(func))
        gives = self._ports(function.result_ports(func), function.result_types(func))
        self.location = func.location
        results = self._block(old, [self._unpack(argument) for argument in old.args])
        packed = [parts[0] if len(parts) == 1 else self.interleave(parts) for parts in results]
        replace_body(func, self.scope.block, packed)
        function.set_ports(func, takes, gives)
        if (left := uses_dtype(func, self.is_illegal)) is not None:
            raise IRError(f"'{left.name}' still has an illegal type", place_of(left))

    def _ports(self, ports: list[Port], types: list[Tensor]) -> list[Port]:
        return [
            dataclasses.replace(port, host=port.host or t) if self.is_illegal(t.dtype) else port
            for port, t in zip(ports, types)
        ]

    def _types(self, tensor: Tensor) -> list[Tensor]:
        parts = self.part_types(tensor.dtype) if self.is_illegal(tensor.dtype) else [tensor.dtype]
        return [Tensor(dtype, tensor.shape) for dtype in parts]

    def _unpack(self, argument: SSAValue) -> Parts:
        types = self._types(type_of(argument))
        dtype, shape, _ = types[0]
        stored = self.argument(Tensor(dtype, (*shape, len(types)) if types[1:] else shape))
        stored.ssa.name_hint = argument.name_hint
        if len(types) == 1:
            return [stored]
        return [self.view(stored, (*axis_symbols(len(shape)), k), shape) for k in range(len(types))]

    def _group(self, flat: Sequence[Value], types: Sequence[Tensor]) -> list[Parts]:
        remaining = iter(flat)
        return [[next(remaining) for _ in self._types(tensor)] for tensor in types]

    def _block(self, block: Block, arguments: Sequence[Parts]) -> list[Parts]:
        self.parts.update(zip(block.args, arguments, strict=True))
        for op in ops_of(block):
            self.location = op.location
            with blaming(op):
                results = self._op(op, [self.parts[operand] for operand in op.operands])
            self.parts.update(zip(op.results, results, strict=True))
        return [self.parts[value] for value in yielded(block)]

    def _region(self, block: Block, closed: bool) -> Block:
        takes = [type_of(argument) for argument in block.args]

        def body(*flat: Value) -> list[Value]:
            return [
                part for parts in self._block(block, self._group(flat, takes)) for part in parts
            ]

        flat = [t for tensor in takes for t in self._types(tensor)]
        return self.region(flat, body, closed=closed)

    def _op(self, op: Op, operands: list[Parts]) -> Sequence[Parts]:
        touched = any(self.is_illegal(tensor.dtype) for tensor in op.types + op.inputs)
        if isinstance(op, Stateful | Control) or not touched:
            flat = [part for parts in operands for part in parts]
            types = [t for tensor in op.types for t in self._types(tensor)]
            bodies = [self._region(op.block(k), op.is_closed(k)) for k in range(len(op.regions))]
            return self._group(self.emit(type(op), flat, types, bodies, **op.settings), op.types)
        types = self._types(op.type)
        if isinstance(op, array.ConstantOp):
            number = array.constant_of(op.results[0])
            assert number is not None
            numbers = self.split(number, op.type.dtype)
            return [[self.constant(n, t.dtype, t.shape) for n, t in zip(numbers, types)]]
        if isinstance(op, ElementwiseOp) and op.row.name == "where":
            return [[self.apply("where", operands[0][0], *pair) for pair in zip(*operands[1:])]]
        if isinstance(op, ElementwiseOp):
            return [self.compute(op, operands)]
        if isinstance(op, array.CastOp | array.BitcastOp):
            source, result = type_of(op.source).dtype, op.type.dtype
            hook = self.convert if isinstance(op, array.CastOp) else self.reinterpret
            return [operands[0] if source == result else hook(operands[0], source, result)]
        if not isinstance(op, Copying):
            remover = remover_of(type(op))
            raise op.error("cannot be legalized" + f"; run {remover} first" * bool(remover))
        # An operand of a legal dtype, such as an index, serves every part.
        spread = [list(parts) * (len(types) // len(parts)) for parts in operands]
        return [[self.one(type(op), each, types[0], **op.settings) for each in zip(*spread)]]
