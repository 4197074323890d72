"""Reorders loops, so that one independent loop holds all the steps that can run at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents, ranges
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import flatten, unflatten
from castwise.ir.op import Op
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor, type_of
from castwise.passes.map_loops.copying import HostCopier, body_of
from castwise.passes.map_loops.dependence import Analysis, allocated, touches, written
from castwise.passes.map_loops.interchange import Axis, Interchange, find_interchange
from castwise.passes.map_loops.policy import Policy
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import traits

_SKEWS = (0, 1, 2, 3)
_SHORT_FRONT = 15
_ENOUGH_CPU_POINTS = 7
_ENOUGH_GPU_POINTS = 127
_CPU_RUN = {True: 512, False: 16}
"""The points that a thread takes through all the steps together, by whether they are neighbours."""


class _Nest(NamedTuple):
    """A loop that holds another, and before it only scalar work that can be done again."""

    outer: kernel.StepsOp
    before: list[Op]
    inner: kernel.StepsOp
    columns: Index
    """The most steps that the inner loop takes."""


class Reorderer(HostCopier):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.policy = Policy(function, self.sizes)
        self._in_parallel = False
        self._parts: dict[Op, dict[str | int, tuple[Index, Index]]] = {}
        """For the ops of an interchanged loop: the start and the length of each of their axes."""

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, kernel.AllocOp) and op.buffer in self.values:
            return [self.values[op.buffer]]  # it now stands before its loop
        if isinstance(op, kernel.MoveOp) and op in self._parts:
            self._copy(operands[0], operands[1], self._parts[op])
            return ()
        if not isinstance(op, kernel.StepsOp):
            return super().rewrite(op, operands)
        outer = self._in_parallel
        if op.independent.data:
            self._in_parallel = True
            self._independent(op)
        elif outer or not (self._interchanged(op) or self._as_wavefront(op)):
            super().rewrite(op, operands)
        self._in_parallel = outer
        return ()

    # Nests

    def _nest(self, op: kernel.StepsOp) -> _Nest | None:
        body = body_of(op)
        if op.flag or not body or not isinstance(inner := body[-1], kernel.StepsOp) or inner.flag:
            return None
        before, local = body[:-1], allocated(body[:-1])
        changed = written([inner]).keys()
        if any(isinstance(each, kernel.StepsOp) for first in before for each in first.walk()):
            return None
        if not written(before).keys() <= local.keys() or not self.policy.is_scalar(before):
            return None
        if not changed.isdisjoint([*local, *(touch.buffer for touch in touches(before))]):
            return None
        bound = [name for each in before for name in _defined(each)]
        count = inner.over.data[0][1]
        columns = ranges.greatest(count, dict(op.over.data))
        if columns is None or not extents.names(count).isdisjoint(bound):
            return None
        return _Nest(op, before, inner, columns)

    def _step_of(self, nests: Sequence[_Nest], position: Shape) -> None:
        """One step of the innermost loop, if the loops have one at that position."""
        nest, *deeper = nests
        (name, _), (inner, count) = *nest.outer.over.data, *nest.inner.over.data

        def body() -> None:
            if deeper:
                self._step_of(deeper, position[1:])
            else:
                self.inline(nest.inner.block(), ())

        with self.assuming({name: position[0], inner: position[1]}):
            self.rewrite_all(nest.before)
            within = Condition(position[1], "<", self.renamed(count))
            self.only_if([within] * (count != nest.columns), body)

    def _independent(self, op: kernel.StepsOp) -> None:
        """Independent loops in a nest become one, unless the outer one has steps enough."""
        nests: list[_Nest] = []
        shape = [self.number_of(op.over.data[0][1])]
        while (
            nest := self._nest(nests[-1].inner if nests else op)
        ) and nest.inner.independent.data:
            counters = [each.outer.over.data[0] for each in (*nests, nest)]
            columns = ranges.greatest(nest.columns, dict(counters))
            enough = self.target.cpu and self.sizes.exceeds(extents.product(shape), 63)
            bound = {name for each in nests for b in each.before for name in _defined(b)}
            if columns is None or enough or not bound.isdisjoint(extents.names(columns)):
                break
            nests.append(nest._replace(columns=columns))
            shape.append(self.number_of(columns))
        if not nests:
            super().rewrite(op, [])
            return

        whole = list(map(self.renamed, shape))
        self.steps(
            extents.product(whole),
            lambda k: self._step_of(nests, unflatten(k, whole)),
            independent=True,
        )

    def _wavefront_of(self, op: kernel.StepsOp) -> tuple[_Nest, int] | None:
        """The nest and its skew. Of three loops, the inner two have the longer fronts."""
        nest = None if self.policy.full_team == 1 else self._nest(op)
        if nest is None or nest.inner.independent.data or self._wavefront_of(nest.inner):
            return None
        found = Analysis(op, self.sizes)
        skew = next((each for each in _SKEWS if found.allows_wavefront(nest.inner, each)), None)
        if skew is None or not self.policy.suits_wavefront(body_of(nest.inner)):
            return None
        return (nest, skew) if self.sizes.exceeds(nest.columns, _SHORT_FRONT) else None

    def _as_wavefront(self, op: kernel.StepsOp) -> bool:
        """A GPU runs a recurrence in two dimensions by its diagonals."""
        if (found := self._wavefront_of(op)) is None:
            return False
        nest, skew = found
        rows, columns = self.renamed(op.over.data[0][1]), self.renamed(nest.columns)

        def front(number: Index) -> None:
            first: Index = 0
            end = rows
            if skew:
                first = (extents.maximum(0, number - columns + 1) + skew - 1) // skew
                end = extents.minimum(rows, number // skew + 1)

            def step(k: Index) -> None:
                self._step_of([nest], (first + k, number - skew * (first + k)))

            self.steps(end - first, step, independent=True)

        self._in_parallel = True
        self.steps(columns + skew * (rows - 1), front, independent=False)
        return True

    # Interchange

    def _interchanged(self, op: kernel.StepsOp) -> bool:
        cpu, policy = self.target.cpu, self.policy
        if policy.is_scalar([op]) or not policy.can_sink([op]):
            return False
        if (found := find_interchange(op, policy)) is None:
            return False
        if any(policy.loses_reuse(*each) for axis in found.axes for each in axis.variables.items()):
            return False
        runs = [1] * len(found.axes)
        if cpu and (neighbours := self._are_neighbours(found.axes[-1])) is not None:
            runs[-1] = _CPU_RUN[neighbours]
        counts = [extents.ceil_div(axis.extent, run) for axis, run in zip(found.axes, runs)]
        enough = _ENOUGH_CPU_POINTS if cpu else _ENOUGH_GPU_POINTS
        if not self.sizes.exceeds(extents.product(counts), enough):
            return False
        self._in_parallel = True
        self._loop_at_each_point(op, found, list(map(self.renamed, counts)), runs)
        return True

    def _are_neighbours(self, axis: Axis) -> bool | None:
        """None if some launch runs along another axis in memory, and so has vectors of its own."""
        launches = [(op, v) for op, v in axis.variables.items() if isinstance(op, kernel.LaunchOp)]
        if any(op.over.data[-1][0] != variable for op, variable in launches):
            return None
        return all(
            access.stride(str(variable))
            for op, variable in launches
            for access in analysis.accesses(op)
            if access.store
        )

    def _loop_at_each_point(
        self, op: kernel.StepsOp, found: Interchange, counts: Sequence[Index], runs: Sequence[int]
    ) -> None:
        local = allocated([op])
        for buffer in written([op]):
            if buffer in local and buffer not in found.repeated:
                self.values[buffer] = self.one(kernel.AllocOp, (), type_of(buffer))
        # Another point may not yet have read the first value when one has computed the last.
        carried = {buffer: self.values[buffer] for buffer in found.repeated if buffer not in local}
        finals = [self.one(kernel.AllocOp, (), value.type) for value in carried.values()]

        def point(number: Index) -> None:
            for axis, which, run in zip(found.axes, unflatten(number, counts), runs):
                left = self.renamed(axis.extent) - which * run
                part = which * run, 1 if run == 1 else extents.minimum(run, left)
                for each, variable in axis.variables.items():
                    self._parts.setdefault(each, {})[variable] = part
            own: dict[SSAValue, Value] = {}
            for buffer, first in carried.items():
                own[buffer] = self.values[buffer] = self.one(kernel.AllocOp, (), first.type)
                self._copy(first, own[buffer], {})
            HostCopier.rewrite(self, op, [self.values[flag] for flag in op.operands])

            def hand_over() -> None:
                for last, final in zip(own.values(), finals):
                    self._copy(last, final, {})

            if own:
                self.only_if([Condition(number, "==", 0)], hand_over)

        self.steps(extents.product(counts), point, independent=True)
        self.values.update(carried)
        for final, first in zip(finals, carried.values()):
            self.emit(kernel.MoveOp, (final, first), ())

    def _copy(
        self, source: Value, target: Value, parts: dict[str | int, tuple[Index, Index]]
    ) -> None:
        boxes = [parts.get(axis, (0, extent)) for axis, extent in enumerate(source.shape)]

        def body(*position: Index) -> None:
            at = flatten([start + i for (start, _), i in zip(boxes, position)], source.shape)
            self.store(self.one(kernel.LoadOp, [source], Tensor(source.dtype), at=at), target, at)

        self.launch([length for _, length in boxes], body)

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        parts = self._parts.get(op, {})
        boxes = [parts.get(name, (0, self.renamed(extent))) for name, extent in op.over.data]

        def body(*position: Index) -> None:
            self.body_at(op, [start + index for (start, _), index in zip(boxes, position)])

        self.launch([length for _, length in boxes], body, **traits(op))


def _defined(op: Op) -> list[str]:
    return [name for name, _ in op.defines] if isinstance(op, kernel.BindOp) else []
