"""Copies a function for one call, without the loops and branches that cannot run in pieces."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from xdsl.dialects.builtin import FunctionType
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Region, SSAValue

from castwise.backends.reference.tensors import TensorEvaluator
from castwise.dialects import array, function
from castwise.dialects.function import Port
from castwise.errors import Error, failed_check
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.interfaces import Generator, Pointwise
from castwise.ir.op import Op
from castwise.ir.types import type_of
from castwise.partition.isolation import hoist_invariants
from castwise.rewriting.analysis import op_count
from castwise.rewriting.builder import Builder, Scope, Value
from castwise.rewriting.renaming import Copier, FreshNames

_MAX_OPS = 100_000


class Host(Protocol):
    """Who runs the pieces. It is given ops and values of the copy."""

    def keeps(self, op: array.LoopOp | array.BranchOp) -> bool:
        """Whether the op can stay, since it runs on windows of its arrays or need not be cut."""

    def can_read(self, value: SSAValue) -> bool: ...

    def carries(self, values: Sequence[SSAValue], initial: Sequence[SSAValue]) -> None:
        """Is told what a step of an unrolled loop has left for the next, and what it began with."""

    def read(self, value: SSAValue, op: Op) -> Any:
        """A scalar that comes from arrays, and that `op` decides by."""

    def refusal(self, op: Op, cause: str) -> Error: ...


def empty_copy(func: FuncOp) -> FuncOp:
    """What `unroll` will fill: the arguments at the sizes at hand. A straight function is kept."""
    if not any(isinstance(op, array.ControlOp) for op in func.body.block.ops):
        return func
    sizes = function.sizes_of(func).values
    builder = Builder()
    copier = Copier(builder, FreshNames(func), sizes)
    for tensor in function.argument_types(func):
        builder.argument(copier.tensor(tensor))
    block = builder.scope.block
    copy = FuncOp(func.sym_name.data, (block.arg_types, ()), Region(block))
    copy.location = func.location
    copy.attributes.update(func.attributes)
    function.set_level(copy, "array")
    function.set_ports(copy, function.argument_ports(func), ())
    return copy


def unroll(func: FuncOp, copy: FuncOp, arguments: Sequence[Any], host: Host) -> None:
    """After the results of `func`, the copy gives one for each check that depends on arrays."""
    if copy is func:
        return
    builder = Builder()
    builder.scope = Scope(copy.body.block)
    unroller = _Unroller(builder, func, host)
    for value, given, port in zip(copy.args, arguments, function.argument_ports(copy)):
        is_number = port.scalar or type_of(value).weak
        if is_number and (number := np.asarray(given)).dtype != object:
            unroller.numbers[value] = number
    results = unroller.inline(func.body.block, [Value(builder, value) for value in copy.args])
    end = ReturnOp(*(result.ssa for result in results), *unroller.checks)
    copy.body.block.add_op(end)
    copy.function_type = FunctionType.from_lists(copy.body.block.arg_types, end.operand_types)
    gives = [*function.result_ports(func), *unroller.checks.values()]
    function.set_ports(copy, function.argument_ports(copy), gives)


class _Unroller(Copier):
    def __init__(self, builder: Builder, func: FuncOp, host: Host) -> None:
        super().__init__(builder, FreshNames(func), function.sizes_of(func).values)
        self.host = host
        self.numbers: dict[SSAValue, Any] = {}
        """The scalars that come from Python numbers and counters alone, which Python would know."""
        self.checks: dict[SSAValue, Port] = {}
        self._count = 0
        self._counters: set[str] = set()

    def copy(self, op: Op) -> list[Value]:
        self._count += 1
        if not isinstance(op, array.ControlOp):
            return self._straight(op)
        operands, results = list(map(self.value, op.operands)), []
        if isinstance(op, array.BindOp):
            ((name, limit),) = op.defines
            number = int(self._read(operands[0], op))
            self.names[name] = max(0, min(number, self._size(limit) - 1))
        elif isinstance(op, array.CheckOp):
            self._check(op, operands)
        elif isinstance(op, array.BranchOp):
            results = self._branch(op, operands)
        else:
            assert isinstance(op, array.LoopOp)
            results = self._kept(op) or self._loop(op, operands)
        self.values.update(zip(op.results, results))
        return results

    def _straight(self, op: Op) -> list[Value]:
        if isinstance(op, array.ViewOp) and (part := self._written(op)) is not None:
            self.values[op.results[0]] = part
            return [part]
        results = super().copy(op)
        made = results[0].ssa.owner
        if isinstance(made, Generator | Pointwise) and not made.type.shape:
            given = [self.numbers[value] for value in made.operands if value in self.numbers]
            if len(given) == len(made.operands):
                with np.errstate(all="ignore"):
                    self.numbers.update(zip(made.results, TensorEvaluator({}).op(made, given)))
        return results

    def _written(self, op: array.ViewOp) -> Value | None:
        """What an earlier step put in that very place. A gradient's store then needs no memory.

        A place that no counter moves is read from its array, which the steps pass on anyway.
        """
        if self._counters.isdisjoint(extents.names(*op.at.data)):
            return None
        at, source = self.indices(op.at.data), self.value(op.source).ssa
        while isinstance(update := source.owner, array.UpdateOp):
            if (update.at.data, type_of(update.part)) == (at, self.tensor(op.type)):
                return Value(self.builder, update.part)
            pairs = zip(at, update.at.data)
            if not any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs):
                break
            source = update.base
        return None

    def _size(self, index: Index) -> int:
        size = self.index(index)
        assert isinstance(size, int)
        return size

    def _holds(self, op: array.BranchOp | array.CheckOp) -> bool:
        return all(each.substitute(self.names).holds({}) for each in op.when.data)

    def _read(self, value: Value, op: Op) -> Any:
        if value.ssa in self.numbers:
            return self.numbers[value.ssa]
        with self._ended():
            return self.host.read(value.ssa, op)

    @contextlib.contextmanager
    def _ended(self) -> Iterator[None]:
        """Makes the copy a whole function, while the host looks at it."""
        block, end = self.builder.scope.block, ReturnOp()
        block.add_op(end)
        yield
        block.erase_op(end)

    def _branch(self, op: array.BranchOp, flags: list[Value]) -> list[Value]:
        if not self._holds(op):
            return self.inline(op.block(1))
        is_open = any(f.ssa not in self.numbers and not self.host.can_read(f.ssa) for f in flags)
        if is_open and (results := self._kept(op)):
            return results
        return self.inline(op.block(0 if all(self._read(flag, op) for flag in flags) else 1))

    def _check(self, op: array.CheckOp, flags: list[Value]) -> None:
        if not self._holds(op):
            return
        if flags and flags[0].ssa not in self.numbers:
            self.checks.setdefault(flags[0].ssa, Port(raises=op.raises.data))
        elif all(self.numbers[flag.ssa] for flag in flags):
            raise failed_check(op.raises.data)

    def _kept(self, op: array.LoopOp | array.BranchOp) -> list[Value]:
        """The results of a copy of the op, if that can stay."""
        block = self.builder.scope.block
        results = Copier(self.builder, self.fresh, self.names, self.values).copy(op)
        made = block.last_op
        assert isinstance(made, array.LoopOp | array.BranchOp)
        hoist_invariants(made)
        with self._ended():
            stays = bool(results) and self.host.keeps(made)
        if not stays:
            block.erase_op(made)
        return results if stays else []

    def _loop(self, op: array.LoopOp, state: list[Value]) -> list[Value]:
        over, guarded, length = op.defines, op.guarded.data, op_count(op)
        count = self._size(over[0][1]) if over else None
        initial = [value.ssa for value in state]
        self._counters.update(name for name, _ in over)
        for step in itertools.count() if count is None else range(count):
            if guarded and not self._read(state[0], op):
                break
            left = 1 if guarded or count is None else count - step
            if self._count + left * length > _MAX_OPS:
                raise self.host.refusal(op, f"this loop unrolls to more than {_MAX_OPS:,} ops")
            self.names.update((name, step) for name, _ in over)
            state = self.inline(op.block(), state)
            self.host.carries([value.ssa for value in state], initial)
        return state
