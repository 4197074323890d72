"""Walks MLIR's blocks, and hands each op to the rule that states it in `array` ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from castwise.errors import Error, IRError
from castwise.ir.op import place_of
from castwise.passes.convert_to_array.emitter import Emitter
from castwise.passes.convert_to_array.types import dimensions_of, dtype_of, is_tensor
from castwise.rewriting.builder import Value

Rule: TypeAlias = Callable[["Converter", Any], Sequence[Value]]
"""Given an op, it emits what the op computes, and gives the results."""


class Converter:
    """A block can be converted any number of times: for each call of it, for instance."""

    def __init__(self, rules: Mapping[str, Rule], functions: Mapping[str, FuncOp]) -> None:
        self.rules, self.functions = rules, functions
        self.emitter = Emitter()
        self.values: dict[SSAValue, Value] = {}
        self.counters: Sequence[Value] = ()
        """What `linalg.index` gives in the body at hand."""
        self.elements: dict[SSAValue, Sequence[Value]] = {}
        """Of the tensors that were made from scalars, in C order."""

    def value(self, operand: SSAValue) -> Value:
        value = self.values[operand]
        if value.shape and not is_tensor(operand.type) and self.emitter.points is None:
            raise IRError("takes a comparison of tensors for one i1")  # as xDSL types it
        return value

    def each(self, operands: Iterable[SSAValue]) -> list[Value]:
        return [self.value(operand) for operand in operands]

    def block(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Converts its ops into the current scope, and gives the operands of its last one."""
        if len(arguments) != len(block.args):
            raise IRError(f"needs a region with {len(arguments)} arguments")
        for argument, value in zip(block.args, arguments):
            self.values[argument] = self.fitted(value, argument.type)
        *ops, end = block.ops
        location = self.emitter.location
        for op in ops:
            self.emitter.location = op.location if place_of(op) else location
            self._convert(op)
        self.emitter.location = location
        return self.each(end.operands)

    def _convert(self, op: Operation) -> None:
        try:
            results = self.rules[op.name](self, op)
            if len(results) != len(op.results):
                raise IRError(f"gives {len(results)} results, not {len(op.results)}")
            for result, value in zip(op.results, results):
                self.values[result] = self.fitted(value, result.type)
        except Error as error:
            if error.place is not None:
                raise
            raise IRError(f"in '{op.name}': {error.message}", place_of(op)) from None

    def fitted(self, value: Value, declared: Attribute) -> Value:
        """`value`, with the constant extents of the type that the IR gives it."""
        mismatch, dimensions = f"a value does not have its type {declared}", dimensions_of(declared)
        tensor = is_tensor(declared)
        if value.dtype != dtype_of(declared) or (tensor and len(dimensions) != len(value.shape)):
            raise IRError(f"{mismatch}, but {value.type}")
        if not tensor:
            return value
        shape = tuple(have if n is None else n for have, n in zip(value.shape, dimensions))
        return self.emitter.conform(value, shape, mismatch)
