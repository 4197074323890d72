"""Takes some ops out of their function, and writes them again for windows of their arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.dialects import array, function
from castwise.ir import extents, ranges
from castwise.ir.extents import Index
from castwise.ir.index_maps import long_axes
from castwise.ir.op import Op, ops_of
from castwise.ir.types import Tensor, type_of
from castwise.partition import pieces
from castwise.partition.lines import Axis, axes_of, shift_of
from castwise.rewriting.builder import Builder, Value
from castwise.rewriting.liveness import names_in
from castwise.rewriting.renaming import Copier, FreshNames

FIRST, STEPS = "round_start", "round_length"
"""The sizes that say which steps a round takes."""
_UNIFORM = array.ConstantOp, array.BroadcastOp


def hoist_invariants(op: array.LoopOp | array.BranchOp) -> None:
    """Moves what no step changes before a loop, if it would tie an axis down: `np.arange`, say."""
    invariant: dict[Op, None] = {}
    controls = (each for each in op.walk() if isinstance(each, array.ControlOp))
    moving = {name for each in controls for name, _ in each.defines}

    def visit(loop: Op) -> None:
        for each in ops_of(loop.block()) if isinstance(loop, array.LoopOp) else ():
            visit(each)
            owners = (operand.owner for operand in each.operands)
            is_fixed = all(owner in invariant or not op.is_ancestor(owner) for owner in owners)
            if isinstance(each, array.ArrayOp) and is_fixed and moving.isdisjoint(names_in(each)):
                invariant[each] = None

    visit(op)
    picks = (e for e in op.walk() if isinstance(e, array.ViewOp) and names_in(e) & moving)
    moved = {*filter(_ties_down, invariant), *(each.source.owner for each in picks)}
    for each in reversed(invariant):
        if each in moved:
            moved.update(operand.owner for operand in each.operands)
    assert op.parent is not None
    for each in filter(moved.__contains__, invariant):
        assert each.parent is not None
        op.parent.insert_op_before(each.parent.detach_op(each), op)


def _ties_down(op: Op) -> bool:
    if isinstance(op, array.ReshapeOp):
        return long_axes(op.source_shape) != long_axes(op.type.shape)
    if isinstance(op, array.IndexOp):
        return bool(op.type.shape)
    return isinstance(op, array.FoldOp | array.GatherOp)


class _Names(FreshNames):
    """A copy is a function of its own. So equal loops get equal text, wherever they stood."""

    def __init__(self) -> None:
        super().__init__(FuncOp("", ((), ())))


class _Unshared(Builder):
    def gives_the_same(self, op: type[Op], operands: Sequence[SSAValue]) -> bool:
        return False


class _Extractor(Copier):
    """Makes an argument of each value from outside.

    Each use of a constant or a broadcast gets its own. Else the zeros that a square's first row and
    its first column are set to would tie its two axes together.
    """

    def __init__(self, func: FuncOp) -> None:
        super().__init__(_Unshared(), _Names(), function.stated_sizes(func).values)
        self.inputs: list[SSAValue] = []
        self._top = self.builder.scope

    def argument(self, value: SSAValue) -> Value:
        self.inputs.append(value)
        with self.builder.inside(self._top):
            return self.builder.argument(self.tensor(type_of(value)))

    def value(self, value: SSAValue) -> Value:
        if isinstance(value.owner, _UNIFORM):
            return self.copy(value.owner)[0]
        if value not in self.values:
            self.values[value] = self.argument(value)
        return self.values[value]


class Isolated:
    """A copy of `ops`, at the sizes at hand. A loop must be the only one."""

    def __init__(self, func: FuncOp, ops: Sequence[Op], results: Sequence[SSAValue]) -> None:
        extractor, self._func = _Extractor(func), func
        is_loop = len(ops) == 1 and isinstance(ops[0], array.LoopOp)
        starts = [extractor.argument(value).ssa for value in ops[0].operands if is_loop]
        extractor.copy_all(op for op in ops if not isinstance(op, _UNIFORM))
        self.results = [extractor.value(value).ssa for value in results]
        block, last = extractor.builder.scope.block, self.results[0].owner
        self.loop = last if isinstance(last, array.LoopOp) else None
        self.ops = [op for op in block.ops if isinstance(op, Op)]
        self.made: Sequence[SSAValue] = self.results
        """The values whose axes are those of the results: for a loop, what it carries."""
        self.count: int | None = 1
        self.takes_rounds = False
        if (loop := self.loop) is not None:
            loop.operands, self.made = starts, loop.block().args
            self.takes_rounds = loop.inputs == loop.types == list(map(type_of, self.made))
            self.count = max(0, extents.evaluate(loop.defines[0][1], {})) if loop.defines else None
        self.arguments = [a for a in block.args if a.first_use is not None or a in self.results]
        self.inputs = [extractor.inputs[argument.index] for argument in self.arguments]
        """What the arguments stand for."""
        self.given = [*self.made[: len(starts)], *self.arguments[len(starts) :]]
        """The values whose axes are those of the arguments."""

    def module(
        self, moved: Callable[[Axis, int], Index], extent: Callable[[Axis], Index], in_rounds: bool
    ) -> ModuleOp:
        """`extent` gives an axis's length in a window, and `moved` what to add to an index."""
        builder, loop = Builder(), self.loop
        writer = _Writer(builder, moved, extent)
        for argument, given in zip(self.arguments, self.given):
            writer.values[argument] = builder.argument(writer.like(given, argument))
        writer.copy_all(op for op in self.ops if op is not loop)
        if loop is not None:
            over = loop.defines
            if in_rounds:
                name = over[0][0] if over else "round_step"
                writer.names[name] = extents.symbol(name) + extents.symbol(FIRST)
                over = ((name, extents.symbol(STEPS)),)
            writer.write(loop, list(map(writer.like, self.made, loop.results)), {"over": over})
        results = list(map(writer.value, self.results))
        return pieces.module_of(self._func, builder, self.inputs, results)


class _Writer(Copier):
    """Its copy is a function of its own, so the moving names can stay."""

    def __init__(
        self, builder: Builder, moved: Callable[[Axis, int], Index], extent: Callable[[Axis], Index]
    ) -> None:
        super().__init__(builder, _Names())
        self._moved, self._extent = moved, extent
        self._limits: dict[str, Index] = {}

    def type_of(self, value: SSAValue) -> Tensor:
        return type_of(value)._replace(shape=self.indices(tuple(map(self._extent, axes_of(value)))))

    def like(self, carried: SSAValue, value: SSAValue) -> Tensor:
        """The type of `value`, which `carried` starts or ends as. Only there do no extents move."""
        own, shapes = self.type_of(carried), (type_of(carried).shape, type_of(value).shape)
        shape = (new if inner == outer else outer for new, inner, outer in zip(own.shape, *shapes))
        return own._replace(shape=tuple(shape))

    def copy(self, op: Op) -> list[Value]:
        fields: dict[str, object] = {}
        if isinstance(op, array.ViewOp):
            fields["at"] = self._map(op.at.data, op.result, op.source)
        elif isinstance(op, array.UpdateOp):
            fields["at"] = self._map(op.at.data, op.part, op.result)
        elif isinstance(op, array.ExtendOp):
            fields["start"] = self.index(shift_of(op))
        elif isinstance(op, array.ControlOp) and op.defines:
            fields["over"] = tuple((name, self.index(limit)) for name, limit in op.defines)
        return self.write(op, list(map(self.type_of, op.results)), fields)

    def write(self, op: Op, types: list[Tensor], changed: dict[str, object]) -> list[Value]:
        if isinstance(op, array.ControlOp):
            self._limits.update(op.defines)
        fields = op.map_indices(op.settings, self.index) | changed
        regions = [self._body(op, number) for number in range(len(op.regions))]
        self.builder.location = op.location
        operands = list(map(self.value, op.operands))
        results = self.builder.emit(type(op), operands, types, regions, **fields)
        self.values.update(zip(op.results, results))
        return results

    def _body(self, op: Op, number: int) -> Block:
        block = op.block(number)
        return self.builder.region(
            list(map(self.type_of, block.args)),
            lambda *arguments: self.inline(block, arguments),
            closed=op.is_closed(number),
        )

    def _map(self, at: Sequence[Index], part: SSAValue, whole: SSAValue) -> tuple[Index, ...]:
        limits = self._limits | extents.by_axis(type_of(part).shape)
        lows = (ranges.least(index, limits) for index in at)
        return tuple(
            self.index(index) + self._moved(axis, low if isinstance(low, int) else 0)
            for index, axis, low in zip(at, axes_of(whole), lows)
        )
