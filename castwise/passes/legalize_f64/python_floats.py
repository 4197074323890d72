"""Keeps every bit of the Python floats that steer a loop, such as `t` in `while t < end: t += dt`.

With a pair of float32 such a loop would take another number of steps than Python's. So a scalar
is computed in integers if no float array has a part in it, and a test, an int or a result needs it.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import FunctionType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.dialects import array, function
from castwise.dialects.array import ElementwiseOp
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, F64, I64, U64
from castwise.ir.interfaces import host_ops
from castwise.ir.op import Op, yielded
from castwise.ir.types import Tensor, type_of
from castwise.passes.legalize_f64 import soft
from castwise.rewriting.builder import Value
from castwise.rewriting.graphs import closure
from castwise.rewriting.liveness import origins
from castwise.rewriting.rewriter import Rewriter, replace_body

_FORMULAS = soft.ARITHMETIC | soft.COMPARISONS | soft.TESTS
_Region = array.LoopOp | array.BranchOp
_Move = array.ViewOp | array.UpdateOp
"""A gradient keeps its checkpoints with these, and must take the same sides from them."""


def _doubles(values: Sequence[SSAValue]) -> list[SSAValue]:
    return [value for value in values if type_of(value).dtype == F64]


def _can_give_exactly(op: Op) -> bool:
    if isinstance(op, array.CastOp):
        source = type_of(op.source)
        is_whole = source.dtype == BOOL or dtypes.is_integer(source.dtype)
        return source.weak or (is_whole and source.dtype != U64 and not source.shape)
    if isinstance(op, ElementwiseOp):
        return op.row.name in soft.ARITHMETIC and not op.type.shape
    return isinstance(op, array.ConstantOp | _Region | _Move)


def _decides(op: Op) -> bool:
    """A test that can only raise an error, as for a divisor of 0, is not worth the cost."""
    if isinstance(op, array.CastOp):
        return op.type in (Tensor(I64), Tensor(BOOL))
    if not isinstance(op, ElementwiseOp) or op.row.name not in soft.COMPARISONS or op.type.shape:
        return False
    return not all(isinstance(use.operation, array.CheckOp) for use in op.results[0].uses)


def exact_values(func: FuncOp) -> set[SSAValue]:
    """The float64 values that keep all their bits on every device."""
    block = func.body.block
    ops = list(host_ops(block))
    if not any(isinstance(op, _Region) for op in ops):
        return set()  # the host has done all of Python's arithmetic
    ports = zip(block.args, function.argument_ports(func))
    inexact: list[SSAValue] = [v for v, port in ports if not (port.scalar or type_of(v).weak)]
    sources = collections.defaultdict[SSAValue, list[SSAValue]](list)
    for op in ops:
        inexact += () if _can_give_exactly(op) else op.results
        for result in _doubles(op.results):
            sources[result] += _doubles(origins(result))
            if isinstance(op, array.LoopOp):  # the two have one type
                sources[result].append(argument := op.block().args[op.results.index(result)])
                sources[argument].append(result)
    users = collections.defaultdict[SSAValue, list[SSAValue]](list)
    for value, found in sources.items():
        for each in found:
            users[each].append(value)
    from_data = closure(inexact, users.__getitem__)

    def needed() -> Iterator[list[SSAValue]]:
        yield from (_doubles(op.operands) for op in ops if _decides(op))
        for value, port in zip(yielded(block), function.result_ports(func)):
            if type_of(value) == Tensor(F64) and port.writes is None:
                yield [value]

    wanted = (value for values in needed() if from_data.isdisjoint(values) for value in values)
    return closure(wanted, sources.__getitem__)


class _InIntegers(Rewriter):
    """An exact value is a bitcast of its bits. Where the bits are wanted, the two casts cancel."""

    def __init__(self, func: FuncOp, exact: set[SSAValue]) -> None:
        super().__init__(func)
        self.exact = exact
        self._given: dict[SSAValue, Value] = {}
        """The bits of an argument, which the host passes beside its pair."""

    def _bits(self, value: Value) -> Value:
        return self._given[value.ssa] if value.ssa in self._given else value.bitcast(I64)

    def _lowered(self, values: Sequence[Value], exact: Sequence[bool]) -> list[Value]:
        return [self._bits(value) if is_exact else value for value, is_exact in zip(values, exact)]

    def _raised(self, values: Sequence[Value], exact: Sequence[bool]) -> list[Value]:
        return [value.bitcast(F64) if is_exact else value for value, is_exact in zip(values, exact)]

    def _stored(self, value: SSAValue) -> Tensor:
        return type_of(value)._replace(dtype=I64) if value in self.exact else type_of(value)

    def convert(self) -> None:
        func, old = self.function, self.function.body.block
        takes, gives = function.argument_ports(func), function.result_ports(func)
        takes = [
            dataclasses.replace(port, source=port.source_at(k)) for k, port in enumerate(takes)
        ]
        arguments = self.arguments(old)
        for before, after, port in zip(old.args, arguments, list(takes)):
            if before in self.exact:
                self._given[after.ssa] = self.argument(self._stored(before))
                takes.append(dataclasses.replace(port, host=port.host or after.type))
        results = self.inline(old, arguments)
        for k, (value, port) in enumerate(zip(yielded(old), gives)):
            if value in self.exact and not type_of(value).shape and port.writes is None:
                gives[k] = dataclasses.replace(port, host=port.host or results[k].type)
                results[k] = self._bits(results[k])
        replace_body(func, block := self.scope.block, results)
        for argument in reversed(block.args):
            if argument in self._given and argument.first_use is None:  # it may be out of range
                del takes[argument.index]
                block.erase_arg(argument)
        func.function_type = FunctionType.from_lists(block.arg_types, [v.ssa.type for v in results])
        function.set_ports(func, takes, gives)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        gives = [result in self.exact for result in op.results]
        takes = [operand in self.exact for operand in op.operands]
        if any(gives) and isinstance(op, _Region | _Move):
            bodies = [self._region(region.block, gives) for region in op.regions]
            given = self._lowered(operands, gives if isinstance(op, array.LoopOp) else takes)
            types = list(map(self._stored, op.results))
            return self._raised(self.emit(type(op), given, types, bodies, **op.settings), gives)
        doubles = [value.dtype == F64 for value in operands]
        varying = (value for value in _doubles(op.operands) if array.constant_of(value) is None)
        is_test = any(takes) and self.exact.issuperset(varying)
        if isinstance(op, ElementwiseOp) and op.row.name in _FORMULAS:
            if any(gives) or (is_test and op.type == Tensor(BOOL)):
                found = _FORMULAS[op.row.name](*self._lowered(operands, doubles))
                return self._raised([found], gives)
        elif isinstance(op, array.CastOp) and any(gives):
            return [soft.from_integer(operands[0].astype(I64)).bitcast(F64)]
        elif isinstance(op, array.CastOp) and is_test and _decides(op):
            bits = self._bits(operands[0])
            return [soft.to_integer(bits) if op.type.dtype == I64 else (bits << 1) != 0]
        return super().rewrite(op, operands)

    def _region(self, block: Block, exact: Sequence[bool]) -> Block:
        def body(*arguments: Value) -> list[Value]:
            return self._lowered(self.inline(block, self._raised(arguments, exact)), exact)

        return self.region(list(map(self._stored, block.args)), body)


def keep_python_floats(func: FuncOp) -> None:
    if exact := exact_values(func):
        _InIntegers(func, exact).convert()
