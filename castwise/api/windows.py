"""A loop or a branch that changes one small part of a large array works on that window alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue, Use
from xdsl.rewriter import Rewriter

from castwise.dialects import array, function
from castwise.dialects.function import Port
from castwise.frontend.tracing.emit import Listing
from castwise.ir import extents, ranges
from castwise.ir.attributes import TensorType
from castwise.ir.boxes import Box, positions, shape_of
from castwise.ir.extents import Index
from castwise.ir.op import YieldOp, yielded
from castwise.ir.sizes import Condition
from castwise.ir.types import type_of
from castwise.rewriting.builder import Builder, Value
from castwise.rewriting.graphs import closure
from castwise.rewriting.liveness import origins

_Access = array.ViewOp | array.UpdateOp


class _Versions:
    """What an argument holds on the way to the result at `position`, which is its new content."""

    def __init__(self, func: FuncOp, position: int) -> None:
        self.func, self.position = func, position
        writes = function.result_ports(func)[position].writes
        assert writes is not None
        self.first = func.args[writes]
        self.later = closure([yielded(func.body.block)[position]], self._earlier) - {self.first}

    def _earlier(self, value: SSAValue) -> Sequence[SSAValue]:
        owner = value.owner
        if isinstance(owner, array.UpdateOp):
            return [owner.base]
        op = owner if isinstance(owner, Operation) else owner.parent_op()
        if isinstance(op, array.LoopOp):
            slot = (op.results if op is owner else op.block().args).index(value)
            return [*origins(value), op.block().args[slot], op.results[slot]]
        return origins(value) if isinstance(op, array.BranchOp) else ()

    def leads_on(self, use: Use) -> bool:
        """Whether a later version comes of it."""
        op = use.operation
        if isinstance(op, ReturnOp):
            return use.index == self.position
        if isinstance(op, array.UpdateOp):
            return use.index == 0 and op.result in self.later
        owner = op.parent_op() if isinstance(op, YieldOp) else op
        if isinstance(owner, array.LoopOp) or (
            isinstance(owner, array.BranchOp) and owner is not op
        ):
            return owner.results[use.index] in self.later
        return False

    def accesses(self) -> list[_Access] | None:
        """None if anything else makes or uses a later version."""
        found = [value.owner for value in self.later if isinstance(value.owner, array.UpdateOp)]
        uses = [use.operation for v in self.later for use in v.uses if not self.leads_on(use)]
        views = [op for op in uses if isinstance(op, array.ViewOp)]
        alike = all(self._earlier(v) and v.type == self.first.type for v in self.later)
        return [*found, *views] if alike and len(views) == len(uses) else None


def window_of(module: ModuleOp, position: int) -> Box | None:
    """All that is touched of the array whose new content is that result, at the sizes at hand."""
    func = function.first_function(module)
    versions, sizes = _Versions(func, position), function.sizes_of(func)
    if not (accesses := versions.accesses()):
        return None

    def order(index: Index) -> tuple[int, str]:
        return extents.evaluate(index, sizes.values), str(index)

    box, shapes = [], extents.names(*(n for each in func.args for n in type_of(each).shape))
    for axis, extent in enumerate(type_of(versions.first).shape):
        starts: list[Index] = []
        stops: list[Index] = []
        for op in accesses:
            part = op.type if isinstance(op, array.ViewOp) else type_of(op.part)
            names = {**sizes.moving, **extents.by_axis(part.shape)}
            least, most = (end(op.at.data[axis], names) for end in (ranges.least, ranges.greatest))
            starts.append(0 if least is None else least)
            stops.append(extent if most is None else most + 1)
        start = max(0, min(starts, key=order), key=order)
        length = min(extent, max(stops, key=order), key=order) - start
        # A length that follows a number argument would make a new count cost a build.
        box.append((start, length) if extents.names(length) <= shapes else (0, extent))
    return tuple(box)


def _narrow(func: FuncOp, position: int, box: Box) -> None:
    versions, builder, block = _Versions(func, position), Builder(), func.body.block
    for op in versions.accesses() or ():
        op.set(at=tuple(index - start for index, (start, _) in zip(op.at.data, box)))
    onward = [use for use in versions.first.uses if versions.leads_on(use)]
    builder.location = onward[0].operation.location
    window = builder.view(Value(builder, versions.first), positions(box), shape_of(box))
    assert block.first_op is not None
    block.insert_ops_before(builder.detached(), block.first_op)
    for use in onward:
        use.operation.operands[use.index] = window.ssa
    for value in versions.later:
        Rewriter.replace_value_with_new_type(value, TensorType.of(window.type))
    ports = function.result_ports(func)
    ports[position] = Port()
    func.function_type = FunctionType.from_lists(block.arg_types, [v.type for v in yielded(block)])
    function.set_ports(func, function.argument_ports(func), ports)


@dataclass(frozen=True)
class WindowedListing(Listing):
    windows: Mapping[int, Box] = dataclasses.field(default_factory=dict)
    """By the position of a result, the part of it that is given in its place."""

    def digest(self) -> str:
        return f"{super().digest()} {self.windows}"

    def module(self, pinned: Sequence[Condition] = ()) -> ModuleOp:
        module = super().module(pinned)
        for position, box in self.windows.items():
            _narrow(function.first_function(module), position, box)
        return module
