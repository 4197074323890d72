"""The forward sweep for one `array.jvp`. It adds to ops, loops and branches where they stand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.ir import dtypes
from castwise.ir.attributes import TensorType
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.types import Tensor, type_of
from castwise.passes.push_forward.custom import push_custom
from castwise.passes.push_forward.pushes import push
from castwise.rewriting.builder import Value
from castwise.rewriting.derivatives.elementwise import widened
from castwise.rewriting.derivatives.paths import Path
from castwise.rewriting.steps import StepBuilder


def _tangent_type(value: SSAValue) -> Tensor:
    dtype, shape, _ = type_of(value)
    return Tensor(dtypes.wide(dtype), shape)


class Sweep:
    """`seeds` has the tangent of each variable."""

    def __init__(
        self, builder: StepBuilder, path: Path, seeds: Mapping[SSAValue, SSAValue]
    ) -> None:
        self._builder, self._path, self._seeds = builder, path, seeds
        self._active = path.active()
        self._tangents: dict[SSAValue, Value] = {}

    def run(self) -> None:
        self._push_all(self._path.ops)

    def _known(self, value: SSAValue) -> Value | None:
        """None for a value that stands still. It emits where the builder is."""
        if value not in self._seeds:
            return self._tangents.get(value)
        seed = Value(self._builder, self._seeds[value])
        # A constant may be defined later than its variable.
        seed = widened(seed if seed.constant is None else seed.like(seed.constant))
        return seed + self._tangents[value] if value in self._tangents else seed

    def tangent(self, value: SSAValue) -> Value:
        known = self._known(value)
        return self._builder.constant(0, *_tangent_type(value)[:2]) if known is None else known

    def _push_all(self, ops: Iterable[Op]) -> None:
        for op in list(ops):
            if self._active.isdisjoint(op.results):
                continue
            self._builder.location = op.location
            if isinstance(op, array.LoopOp):
                self._push_loop(op)
            elif isinstance(op, array.BranchOp):
                self._push_branch(op)
            else:
                with self._builder.before(op.next_op):
                    self._push(op)

    def _push(self, op: Op) -> None:
        given = [self._known(operand) for operand in op.operands]
        if all(each is None for each in given):
            return
        if not isinstance(op, array.CustomVjpOp):
            found = [push(self._builder, op, given, self._path.variables)]
        elif self._path.follows_rule(op):
            self._path.take_rule(op, self._active)
            found = list(push_custom(self._builder, op, given[len(op.results) :]))
        else:
            found = given[: len(op.results)]
        self._tangents.update((v, t) for v, t in zip(op.results, found) if t is not None)

    def _yielded_tangents(self, op: Op, slot: int) -> list[Value]:
        found = []
        for region in op.regions:
            with self._builder.before(region.block.last_op):
                found.append(self.tangent(yielded(region.block)[slot]))
        return found

    def _add_results(self, op: Op, slots: Iterable[int]) -> None:
        for k in slots:
            self._builder.location, result = op.location, op.results[k]
            given = self._yielded_tangents(op, k)
            self._tangents[result] = self._builder.add_result(op, given, _tangent_type(result))

    def _push_loop(self, op: array.LoopOp) -> None:
        builder, body = self._builder, op.block()
        slots = [k for k, pair in enumerate(zip(op.results, body.args)) if self._active & {*pair}]
        with builder.before(op):
            op.operands = (*op.operands, *(self.tangent(op.operands[k]).ssa for k in slots))
        for k in slots:
            tensor = TensorType.of(_tangent_type(body.args[k]))
            self._tangents[body.args[k]] = Value(builder, body.insert_arg(tensor, len(body.args)))
        self._push_all(ops_of(body))
        self._add_results(op, slots)

    def _push_branch(self, op: array.BranchOp) -> None:
        for region in op.regions:
            self._push_all(ops_of(region.block))
        self._add_results(op, [k for k, result in enumerate(op.results) if result in self._active])
