"""Finds the ops between a derivative's variables and its outputs, and the values that move."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence

from xdsl.ir import OpResult, SSAValue

from castwise.dialects import array
from castwise.errors import TraceError
from castwise.ir import dtypes
from castwise.ir.interfaces import Control, host_ops
from castwise.ir.op import Op, place_of
from castwise.ir.types import type_of
from castwise.rewriting.graphs import closure
from castwise.rewriting.liveness import origins


def is_transform(op: Op) -> bool:
    return isinstance(op, array.VjpOp | array.JvpOp | array.VmapOp)


def with_inner_ops(op: Op) -> Iterator[Op]:
    yield op
    for region in op.regions if isinstance(op, Control) else ():
        yield from host_ops(region.block)


def defined_by(op: Op) -> Iterator[SSAValue]:
    for each in with_inner_ops(op):
        yield from each.results
        yield from each.block().args if isinstance(each, array.LoopOp) else ()


class Path:
    """The `ops` from the first of `variables` to the last of `outputs`.

    `earlier` gives the ops before the derivative, from the latest back. It is read only as far as
    the variables, so many gradient steps take time in proportion.
    """

    def __init__(
        self, earlier: Iterable[Op], outputs: Sequence[SSAValue], variables: Sequence[SSAValue]
    ) -> None:
        self.variables, self._outputs = set(variables), set(outputs)
        watches = (v.owner for v in variables if isinstance(v.owner, array.WatchOp))
        self.owner = 1 + min((watch.tag.data for watch in watches), default=0)
        """It is above that of each derivative around this one."""
        unseen, ops = set(variables), list[Op]()
        for op in earlier:
            if not unseen:
                break
            unseen.difference_update(op.results)
            if ops or not self._outputs.isdisjoint(op.results):
                ops.append(op)
        self.ops = ops[::-1]

    @property
    def is_ready(self) -> bool:
        """Whether the transforms on the way have been written out, as they must be first."""
        return not any(is_transform(each) for op in self.ops for each in with_inner_ops(op))

    def follows_rule(self, op: array.CustomVjpOp) -> bool:
        """Otherwise an inner derivative has used the rule, and this one sees only the values."""
        return op.owner.data <= self.owner

    def take_rule(self, op: array.CustomVjpOp, active: set[SSAValue]) -> None:
        """The outputs must not move with a variable by a way for which the rule gives nothing."""

        def is_argument(value: SSAValue) -> bool:
            watch = value.owner
            return value in op.arguments or (
                isinstance(watch, array.WatchOp) and watch.tag == op.tag
            )

        def sources(value: SSAValue) -> Sequence[SSAValue]:
            return () if is_argument(value) else [v for v in origins(value) if v in active]

        if not all(map(is_argument, self.variables & closure(op.outputs, sources))):
            raise TraceError(
                "this custom_vjp function uses a value that is being differentiated, but its rule "
                "gives no gradient for it; pass that value as an argument outside nondiff_argnums, "
                "or wrap it in cw.stop_gradient",
                place_of(op),
            )
        op.set(owner=self.owner)

    def _sources(self, value: SSAValue) -> Sequence[SSAValue]:
        if isinstance(op := value.owner, array.CustomVjpOp) and not self.follows_rule(op):
            assert isinstance(value, OpResult)
            return [op.outputs[value.index]]
        return origins(value)[isinstance(op, array.AttachOp) :]

    def active(self) -> set[SSAValue]:
        """The values that move with the variables, and with which the outputs move."""
        defined = {value for op in self.ops for value in defined_by(op)}
        users = collections.defaultdict[SSAValue, list[SSAValue]](list)

        def sources(value: SSAValue) -> Sequence[SSAValue]:
            found = self._sources(value) if value in defined else ()
            found = [each for each in found if dtypes.is_inexact(type_of(each).dtype)]
            for each in found:
                users[each].append(value)
            return found

        return closure(self.variables & closure(self._outputs, sources), users.__getitem__)
