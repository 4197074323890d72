"""The copying rewriter: a function is rebuilt op by op, in one linear sweep."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects.builtin import FunctionType
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from castwise.dialects import array
from castwise.dialects.array import ElementwiseOp
from castwise.errors import Error
from castwise.ir.op import Op, ops_of, place_of, yielded
from castwise.ir.traits import is_pure, writes_a_buffer
from castwise.ir.types import type_of
from castwise.rewriting.builder import Builder, Value
from castwise.rewriting.liveness import remove_idle_control


@contextlib.contextmanager
def blaming(op: Operation) -> Iterator[None]:
    """Gives the place of `op` to an error that has none."""
    try:
        yield
    except Error as error:
        error.place = error.place or place_of(op)
        raise


def all_ops(function: FuncOp) -> Iterator[Op]:
    return (op for op in function.body.walk() if isinstance(op, Op))


def _is_dead(op: Operation) -> bool:
    """xDSL's answer, with the common cases first: it would gather every effect inside a loop."""
    for result in op.results:
        if result.first_use is not None:
            return False
    if is_pure(type(op)):
        return op.next_op is not None
    return not any(writes_a_buffer(type(each)) for each in op.walk()) and is_trivially_dead(op)


def remove_dead_code(block: Block) -> None:
    """One backward sweep. xDSL's `dce` goes to a fixed point, which these blocks never need."""
    for op in reversed(list(block.ops)):
        if _is_dead(op):
            block.erase_op(op, safe_erase=False)
        else:
            for region in op.regions:
                remove_dead_code(region.block)


def replace_body(function: FuncOp, block: Block, results: Sequence[Value]) -> None:
    """Makes `block` the function's body, returning `results`."""
    end, old = ReturnOp(*(result.ssa for result in results)), function.body.block.last_op
    assert old is not None
    end.location = old.location
    block.add_op(end)
    if any(isinstance(op, array.ControlOp) for op in block.ops):
        remove_idle_control(block)
    remove_dead_code(block)
    function.detach_region(0)
    function.add_region(Region(block))
    function.function_type = FunctionType.from_lists(block.arg_types, end.operand_types)


class Rewriter(Builder):
    """Copies a function. A subclass overrides `rewrite`, or `apply` to see every elementwise op."""

    def __init__(self, function: FuncOp) -> None:
        super().__init__()
        self.function = function
        self.values: dict[SSAValue, Value] = {}

    def run(self) -> None:
        old = self.function.body.block
        replace_body(self.function, self.scope.block, self.inline(old, self.arguments(old)))

    def arguments(self, old: Block) -> list[Value]:
        made = [self.argument(type_of(argument)) for argument in old.args]
        for before, after in zip(old.args, made):
            after.ssa.name_hint = before.name_hint
        return made

    def inline(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Rewrites the ops of `block` into the current scope, and gives what it yields."""
        self.values.update(zip(block.args, arguments, strict=True))
        self.rewrite_all(ops_of(block))
        return [self.values[value] for value in yielded(block)]

    def rewrite_all(self, ops: Iterable[Op]) -> None:
        """Rewrites `ops` into the current scope, and notes their new results in `values`."""
        values, location = self.values, self.location
        for op in ops:
            self.location = op.location
            try:
                results = self.rewrite(op, [values[operand] for operand in op._operands])
            except Error as error:
                error.place = error.place or place_of(op)
                raise
            values.update(zip(op.results, results, strict=True))
        self.location = location

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, ElementwiseOp):
            return [self.apply(op.row.name, *operands)]
        if isinstance(op, array.CastOp):
            return [self.cast(operands[0], op.type.dtype, op.why.data)]
        if isinstance(op, array.BitcastOp):
            return [self.bitcast(operands[0], op.type.dtype)]
        if isinstance(op, array.BroadcastOp):
            return [self.broadcast(operands[0], op.type.shape)]
        if isinstance(op, array.InterleaveOp):
            return [self.interleave(operands)]
        return self.emit(type(op), operands, op.types, self.regions(op), **op.settings)

    def regions(self, op: Op) -> list[Block]:
        return [self.copy_region(op, number) for number in range(len(op.regions))]

    def copy_region(self, op: Op, number: int) -> Block:
        block = op.block(number)
        return self.region(
            [type_of(argument) for argument in block.args],
            lambda *arguments: self.inline(block, arguments),
            closed=op.is_closed(number),
        )
