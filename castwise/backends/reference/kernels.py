"""The meaning of each `kernel` op. All the points of a launch run at once, as rows of an array.

A value has one row for each point, or one row for all, and one column for each lane.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from castwise.backends.reference import host, units
from castwise.backends.reference.tensors import TensorEvaluator
from castwise.dialects import array, kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.interfaces import Pointwise
from castwise.ir.op import Op
from castwise.ir.sizes import RELATIONS, Condition


class KernelEvaluator(TensorEvaluator):
    """It refuses an access that is out of bounds, or that is not aligned as it claims."""

    active: Any = True
    """The points that run the current op."""
    ended: Any = False
    points = 1
    group = 1
    copies: list[list[tuple[Any, Any, Any]]]
    """The batches that are under way. Each copy is made as late as it may be."""

    def _at(self, index: Index) -> Any:
        return np.reshape(extents.evaluate_on_arrays(index, self.names), (-1, 1))

    def _holds(self, conditions: Sequence[Condition]) -> Any:
        result = np.ones((1, 1), bool)
        for left, relation, right in conditions:
            result = result & RELATIONS[relation](self._at(left), self._at(right))
        return result

    def _where(self, mask: Any, op: Op, region: int, arguments: Sequence[Any]) -> list[Any]:
        outer, self.active = self.active, self.active & mask
        results = self.block(op.block(region), arguments)
        self.active = outer & ~np.asarray(self.ended)
        return results

    def op(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if (rule := rule_for(type(op))) is None:
            raise op.error("has no meaning in a kernel")
        return rule(self, op, *operands)

    def _alloc(self, op: kernel.AllocOp | kernel.PrivateOp | kernel.LocalOp) -> list[Any]:
        # Not zeros, so that an element which no kernel writes is noticed.
        count = int(np.prod(self.shape(op.type.shape))) * op.type.dtype.itemsize
        return [np.full(count, 0x55, np.uint8).view(op.type.dtype)]

    def _launch(self, op: kernel.LaunchOp) -> list[Any]:
        shape = self.shape(tuple(extent for _, extent in op.over.data))
        self.points, self.active, self.ended = int(np.prod(shape)), True, False
        self.group, self.copies = op.group.data or 1, [[]]
        grid = np.indices(shape).reshape(len(shape), self.points)
        self.names.update(zip((name for name, _ in op.over.data), grid))
        return self.block(op.block(), ()) if self.points else []

    def _private(self, op: kernel.PrivateOp) -> list[Any]:
        return [np.tile(self._alloc(op)[0], (self.points, 1))]

    def _local(self, op: kernel.LocalOp, *base: Any) -> list[Any]:
        if base:
            return [base[0].view(op.type.dtype)]
        return [np.tile(self._alloc(op)[0], (-(-self.points // self.group), 1))]

    def _if(self, op: kernel.IfOp, flag: Any = True) -> list[Any]:
        taken = self._holds(op.conditions.data) & flag
        for region, mask in zip(range(len(op.regions)), (taken, ~taken)):
            if np.any(self.active & mask):
                self._where(mask, op, region, ())
        return []

    def _while(self, op: kernel.WhileOp, running: Any) -> list[Any]:
        while np.any(self.active & running):
            running = running & self._where(running, op, 0, ())[0]
        return []

    def _let(self, op: kernel.LetOp, value: Any) -> list[Any]:
        self.names[op.over.data[0][0]] = np.where(self.active, value, 0).astype(int).reshape(-1)
        return []

    def _exit(self, op: kernel.ExitOp) -> list[Any]:
        self.ended, self.active = self.ended | self.active, np.zeros((1, 1), bool)
        return []

    def _own_part(self, memory: SSAValue, buffer: Any) -> tuple[Any, int]:
        """Where the elements that each point can reach start, and how many they are."""
        if kernel.is_buffer(memory):
            return 0, buffer.size
        sharing = self.group if isinstance(memory.owner, kernel.LocalOp) else 1
        return np.arange(self.points)[:, None] // sharing * buffer.shape[1], buffer.shape[1]

    def _shuffle(self, op: kernel.ShuffleOp, *values: Any) -> list[Any]:
        rows = max(len(value) for value in values)
        parts = [np.broadcast_to(value, (rows, value.shape[1])) for value in values]
        return [np.concatenate(parts, axis=1)[:, op.pick.data]]

    def _constant(self, op: array.ConstantOp) -> list[Any]:
        return [np.full((1, kernel.lanes_of(op.type)), np.array(op.number, op.type.dtype))]

    def _loop(self, op: kernel.LoopOp | kernel.ForOp, *initial: Any) -> list[Any]:
        state = list(initial)
        limits = [self._at(extent) for _, extent in op.over.data]
        for position in itertools.product(*(range(int(limit.max())) for limit in limits)):
            self.names.update(zip((name for name, _ in op.over.data), position))
            running = np.ones((1, 1), bool)
            for index, limit in zip(position, limits):
                running = running & (index < limit)
            after = self._where(running, op, 0, state if isinstance(op, kernel.ForOp) else ())
            if isinstance(op, kernel.LoopOp) and state:
                after = self.block(op.joining, state + after)
            state = [np.where(running, new, old) for new, old in zip(after, state)]
        return state

    def _lanes(self, op: kernel.LanesOp, *vectors: Any) -> list[Any]:
        ((name, width),), lanes = op.over.data, []
        for lane in range(extents.evaluate(width, {})):
            self.names[name] = lane
            lanes.append(self.block(op.block(), [vector[:, [lane]] for vector in vectors]))
        return [np.concatenate(np.broadcast_arrays(*scalars), axis=1) for scalars in zip(*lanes)]

    def _exchange(self, op: kernel.ExchangeOp, value: Any) -> list[Any]:
        partners = np.arange(self.points) ^ op.mask.data
        op.expect(partners.max() < self.points, "needs whole warps")
        active = np.broadcast_to(self.active, (self.points, 1))
        op.expect(np.all(active == active[partners]), "is not reached by both work-items")
        return [np.broadcast_to(value, (self.points, 1))[partners]]

    def _addresses(self, op: kernel.LoadOp | kernel.StoreOp, first: Any, lanes: int) -> Any:
        op.expect(
            not op.aligned.data or not np.any(self.active & (first % lanes != 0)), "is not aligned"
        )
        return first + np.arange(lanes)

    def _load(self, op: kernel.LoadOp, buffer: Any, offset: Any = 0) -> list[Any]:
        first, size = self._own_part(op.buffer, buffer)
        at = self._addresses(op, self._at(op.at.data) + offset, kernel.lanes_of(op.type))
        inside = (at >= 0) & (at < size)
        op.expect(op.guarded.data or not np.any(self.active & ~inside), "reads outside its buffer")
        padded = np.append(buffer, np.zeros(1, buffer.dtype))
        return [padded[np.where(inside, first + at, buffer.size)]]

    def _store(self, op: kernel.StoreOp, value: Any, buffer: Any) -> list[Any]:
        at = self._addresses(op, self._at(op.at.data), value.shape[1])
        (first, size), taken = (
            self._own_part(op.buffer, buffer),
            self.active & self._holds(op.when.data),
        )
        at, first, value, taken = np.broadcast_arrays(at, first, value, taken)
        op.expect(np.all((at[taken] >= 0) & (at[taken] < size)), "writes outside its buffer")
        elements, places, new = buffer.reshape(-1), (first + at)[taken], value[taken]
        if op.once.data:
            new = np.where(elements[places] == 0, new, elements[places])
        if op.atomic.data:
            getattr(np, op.atomic.data).at(elements, places, new)
        else:
            elements[places] = new
        return []

    def _routine(self, op: kernel.RoutineOp, *buffers: Any) -> list[Any]:
        tensors, count = op.routine.inputs + op.routine.types, len(op.sources)
        places = [self.positions([at], self.shape(t.shape)) for at, t in zip(op.at.data, tensors)]
        operands = [buffer.reshape(-1)[at] for buffer, at in zip(buffers[:count], places)]
        results = TensorEvaluator(self.names).block(op.block(), operands)
        for buffer, at, result in zip(buffers[count:], places[count:], results):
            buffer.reshape(-1)[at] = result
        return []

    def _run(self, op: Op, memory: SSAValue, buffer: Any, at: Index, count: int, on: Any) -> Any:
        """The places of `count` aligned elements, for each point that is `on`."""
        (first, size), start = self._own_part(memory, buffer), np.where(on, self._at(at), 0)
        op.expect(not np.any(start % count), "is not aligned")
        op.expect(np.all((start >= 0) & (start + count <= size)), "reaches outside its buffer")
        return np.broadcast_to(first + start + np.arange(count), (self.points, count))

    def _copy(self, op: kernel.CopyOp, source: Any, target: Any) -> list[Any]:
        count, reads = op.count.data, self.active & self._holds(op.when.data)
        read = source.reshape(-1)[self._run(op, op.buffer, source, op.at.data, count, reads)]
        places = self._run(op, op.target, target, op.to.data, count, self.active)
        taken, values = np.broadcast_to(self.active, places.shape), np.where(reads, read, 0)
        self.copies[-1].append((target.reshape(-1), places[taken], values[taken]))
        return []

    def _await(self, op: kernel.AwaitOp) -> list[Any]:
        while len(self.copies) > op.pending.data:
            for elements, places, values in self.copies.pop(0):
                elements[places] = values
        self.copies.append([])
        return []

    def _fragments(self, op: kernel.FragmentsOp, buffer: Any) -> list[Any]:
        places = self._run(op, op.buffer, buffer, op.at.data, 8, self.active)
        return [units.fragments(op, buffer.reshape(-1)[places])]

    def _multiply(self, op: kernel.MultiplyOp, *values: Any) -> list[Any]:
        return [
            units.multiply(op, *(np.broadcast_to(v, (self.points, v.shape[1])) for v in values))
        ]

    def _stencil(self, op: kernel.StencilOp, *fields: Any) -> list[Any]:
        launch, ((counter, count),) = op.parent_op(), op.over.data
        assert isinstance(launch, kernel.LaunchOp)
        point = tuple(extents.symbol(name) for name, _ in launch.over.data)
        elements = [op.element(k, point) for k in range(len(fields))]
        places = [np.broadcast_arrays(self._at(at), self._holds(inside)) for at, inside in elements]
        state = [field[at * inside] for field, (at, inside) in zip(fields, places)]
        for step in range(*self.shape((count,))):
            self.names[counter] = step
            state = self.block(op.block(), state)
        for field, place, value in zip(fields, places, state):
            at, inside, value = np.broadcast_arrays(*place, value)
            field[at[inside]] = value[inside]
        return []

    def _neighbour(self, op: kernel.NeighbourOp, value: Any) -> list[Any]:
        stencil = op.parent_op()
        assert isinstance(stencil, kernel.StencilOp)
        grid = np.broadcast_to(value, (self.points, 1)).reshape(self.shape(stencil.grid))
        return [np.roll(grid, [-by for by in op.offsets], range(grid.ndim)).reshape(-1, 1)]

    def _combine(self, op: kernel.CombineOp, *own: Any) -> list[Any]:
        teams = -1, op.across.data, op.apart.data
        grouped = (np.broadcast_to(v, (self.points, 1)).reshape(teams) for v in own)
        state: list[Any] = [v.transpose(0, 2, 1).reshape(-1, op.across.data) for v in grouped]
        while half := state[0].shape[1] // 2:
            halves = [v[:, :half] for v in state] + [v[:, half:] for v in state]
            state = [np.broadcast_to(v, halves[0].shape) for v in self.block(op.block(), halves)]
        each = (value.reshape(-1, 1, op.apart.data) for value in state)
        return [np.repeat(value, op.across.data, axis=1).reshape(-1, 1) for value in each]


_RULES: dict[type, Callable[..., Sequence[Any]]] = {
    **host.RULES,
    kernel.AllocOp: KernelEvaluator._alloc,
    kernel.PrivateOp: KernelEvaluator._private,
    kernel.LocalOp: KernelEvaluator._local,
    kernel.WhileOp: KernelEvaluator._while,
    kernel.LetOp: KernelEvaluator._let,
    kernel.ExitOp: KernelEvaluator._exit,
    kernel.BarrierOp: lambda on, op: [],
    kernel.RoutineOp: KernelEvaluator._routine,
    kernel.LaunchOp: KernelEvaluator._launch,
    kernel.LoopOp: KernelEvaluator._loop,
    kernel.ForOp: KernelEvaluator._loop,
    kernel.IfOp: KernelEvaluator._if,
    kernel.TestOp: lambda on, op: [on._holds(op.conditions.data)],
    kernel.LoadOp: KernelEvaluator._load,
    kernel.StoreOp: KernelEvaluator._store,
    kernel.ShuffleOp: KernelEvaluator._shuffle,
    kernel.StencilOp: KernelEvaluator._stencil,
    kernel.NeighbourOp: KernelEvaluator._neighbour,
    kernel.CombineOp: KernelEvaluator._combine,
    kernel.ScanOp: lambda on, op, *both: on.block(op.block(), both),
    kernel.LanesOp: KernelEvaluator._lanes,
    kernel.ExchangeOp: KernelEvaluator._exchange,
    kernel.CopyOp: KernelEvaluator._copy,
    kernel.AwaitOp: KernelEvaluator._await,
    kernel.FragmentsOp: KernelEvaluator._fragments,
    kernel.MultiplyOp: KernelEvaluator._multiply,
    array.IndexOp: lambda on, op: [on._at(op.value.data).astype(op.type.dtype)],
    array.ConstantOp: KernelEvaluator._constant,
    array.BroadcastOp: lambda on, op, x: [np.repeat(x, kernel.lanes_of(op.type), axis=1)],
    Pointwise: lambda on, op, *operands: op.evaluate(on, *operands),
}
"""A rule takes the evaluator, the op and its operands, and gives the results."""


def rule_for(op: type[Op]) -> Callable[..., Sequence[Any]] | None:
    return next((_RULES[base] for base in op.__mro__ if base in _RULES), None)
