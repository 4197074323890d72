"""Cuts each block at its control ops and routines, and gives a buffer to what crosses a cut."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.dialects import array, function, kernel
from castwise.ir import extents
from castwise.ir.interfaces import Control, Fusible, Generator, Lookup, Movement, Pointwise, Routine
from castwise.ir.op import Op, ops_of, place_of, yielded
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.passes.fuse.emitter import Emitter
from castwise.passes.fuse.lifetimes import Lifetimes, fills_by_rows
from castwise.passes.fuse.plan import PlannedBuffer
from castwise.passes.fuse.planner import plan
from castwise.passes.fuse.segment import Output, Segment
from castwise.rewriting.builder import Value
from castwise.rewriting.rewriter import replace_body

KINDS = (Generator, Pointwise, Movement, Lookup, array.FoldOp)
"""The ops that can be fused."""

Held = dict[PlannedBuffer, SSAValue | None]
"""The buffers that a block may write, each with the last value that it was given."""


@dataclass
class _Context:
    """What all the blocks of a function share."""

    emitter: Emitter
    lifetimes: Lifetimes = field(default_factory=Lifetimes)
    homes: dict[SSAValue, PlannedBuffer] = field(default_factory=dict)
    loops: int = 0
    """How many are around the current block."""
    conditional: bool = False
    """A control op has been met, so an op may never run."""
    flags: frozenset[SSAValue] = frozenset()


def fuse_function(func: FuncOp, sizes: Sizes) -> None:
    block, emitter = func.body.block, Emitter(func, sizes)
    context = _Context(emitter)
    if not emitter.target.cpu:  # the host can read a flag while a GPU goes on with later kernels
        results = zip(yielded(block), function.result_ports(func))
        context.flags = frozenset(value for value, port in results if port.raises)
    ports = function.argument_ports(func)
    for argument, made, port in zip(block.args, emitter.arguments(block), ports):
        buffer = context.homes[argument] = PlannedBuffer(type_of(argument), port.order)
        emitter.buffers[buffer] = made
    buffers = _BlockFuser(context, block, {}).run()
    replace_body(func, emitter.host.block, [emitter.buffer(buffer) for buffer in buffers])


class _BlockFuser:
    """A step is a segment and the control op after it. The last one ends in the block's yield.

    The yielded values go to `targets`. The function's own block has none.
    """

    def __init__(
        self, context: _Context, block: Block, held: Held, targets: Sequence[PlannedBuffer] = ()
    ) -> None:
        self.context, self.block, self.held, self.targets = context, block, held, targets
        self.emitter, self.homes, self.lifetimes = context.emitter, context.homes, context.lifetimes
        self.sizes = self.emitter.sizes
        self.runs: list[list[Op]] = [[]]
        self.controls: list[Control | Routine] = []
        self.step = 0
        for op in ops_of(block):
            if isinstance(op, Control | Routine):
                self.controls.append(op)
                self.runs.append([])
            else:
                self.runs[-1].append(op)
        self.last_use: dict[SSAValue, float] = {}
        """The step whose segment last needs a value, plus a half if its control op reads it too."""
        for step, ops in enumerate(self.runs):
            ends = step == len(self.controls)
            taken = yielded(block) if ends else self.controls[step].operands
            self._use([*(value for op in ops for value in op.operands), *taken], step)
            self._use(() if ends else self._read_by(self.controls[step]), step + 0.5)
        self.wishes = self._wishes()

    def _use(self, values: Iterable[SSAValue], step: float) -> None:
        self.last_use.update(dict.fromkeys(values, step))

    def _spent(self, time: float) -> Held:
        """The buffers whose content is not needed after `time`."""
        return {b: v for b, v in self.held.items() if v is None or self.last_use.get(v, -1) <= time}

    def _read_by(self, op: Control | Routine) -> list[SSAValue]:
        """The values that `op` reads where they are. It gets a buffer of its own for the others."""
        if isinstance(op, Routine):
            return list(op.operands[len(op.overwritten) :])
        flags = op.operands if isinstance(op, array.BranchOp | array.CheckOp) else ()
        return [*flags, *self.lifetimes.captures(op)]

    def _wishes(self) -> dict[SSAValue, PlannedBuffer]:
        """The target that a value, or a later form of it, will end in."""
        wishes = dict(reversed(list(zip(yielded(self.block), self.targets))))
        for op in reversed(list(ops_of(self.block))) if wishes else ():
            for value in filter(wishes.__contains__, op.results):
                for origin in self.lifetimes.origins(value):
                    if type_of(origin) == type_of(value):
                        wishes.setdefault(origin, wishes[value])
        return wishes

    def _new_for(self, value: SSAValue) -> PlannedBuffer:
        if value in self.wishes:
            return self.wishes[value].another()
        return PlannedBuffer.holding(self.sizes, type_of(value))

    def _give(self, value: SSAValue, buffer: PlannedBuffer) -> None:
        self.homes[value], self.held[buffer] = buffer, value

    def run(self) -> list[PlannedBuffer]:
        for op in self.controls:
            if isinstance(op, Routine):
                self._routine(op)
            elif isinstance(op, array.LoopOp):
                self._loop(op)
            elif isinstance(op, array.BranchOp):
                self._branch(op)
            elif isinstance(op, array.BindOp):
                self._bind(op)
            else:
                op.expect(isinstance(op, array.CheckOp), "cannot be fused")
                self._segment([])
                self._emit(kernel.CheckOp, op, [self.homes[flag] for flag in op.operands])
            self.context.conditional |= isinstance(op, Control)
            self.step += 1
        values = yielded(self.block)
        wanted = [t.another() for t in self.targets] or [PlannedBuffer(type_of(v)) for v in values]
        for target in self.targets:  # a loop's flag, which only the last segment may write
            self.held.setdefault(target, None)
        outputs = [Output(value, buffer, buffer.is_like) for value, buffer in zip(values, wanted)]
        buffers = self._segment(outputs, self.targets)
        self._move({t: buffer for t, buffer in zip(self.targets, buffers) if buffer is not t})
        return buffers

    def _segment(
        self, requests: Sequence[Output], targets: Sequence[PlannedBuffer] = ()
    ) -> list[PlannedBuffer]:
        """Emits the launches of this step. Each request gets a buffer that no value has."""
        ops, step, emitter = self.runs[self.step], self.step, self.emitter
        for op in ops:
            self._admit(op)
        made = dict.fromkeys(value for op in ops for value in op.results)
        kept = [value for value in made if self.last_use.get(value, -1) > step]
        used = [*(value for op in ops for value in op.operands), *(each.value for each in requests)]
        inputs = {value: self.homes[value] for value in used if value not in made}
        if not step and not self.targets:
            inputs = {v: self.homes[v] for v in self.block.args if v in inputs} | inputs
        spent = set(self._spent(step))
        outputs = [*requests, *(Output(v, self._new_for(v), lambda _: True) for v in kept)]
        around = (emitter.target, self.sizes, emitter.size_names, self.context.loops > 0)
        planner = plan(Segment(ops, inputs, spent, outputs, *around, self.context.flags))
        buffers = planner.residence.results
        wishes = [*targets, *(self.wishes.get(each.value) for each in outputs[len(targets) :])]
        free = spent.difference(buffers)
        for buffer, wish in zip(buffers, wishes):
            if (
                wish in free
                and buffer not in self.held
                and planner.overwrites.can_merge(buffer, wish)
            ):
                free.remove(wish)
                buffer.merged, wish.reused = wish, True
        emitter.kernels(planner.kernels)
        buffers = [buffer.memory for buffer in buffers]
        self.held.update(dict.fromkeys(buffers))
        for value, buffer in zip(kept, buffers[len(requests) :]):
            self._give(value, buffer)
        for buffer in buffers:
            emitter.buffer(buffer)
        return buffers[: len(requests)]

    def _admit(self, op: Op) -> None:
        op.expect(
            isinstance(op, KINDS), "cannot be fused: it is of no kind in castwise.ir.interfaces"
        )
        op.expect(not any(t.weak for t in op.inputs), "takes a weak value; run promote-types first")
        for condition, complaint in op.requirements(self.sizes) if isinstance(op, Fusible) else ():
            if not self.context.conditional:
                self.sizes.require(condition, complaint, place_of(op))
            elif not (self.sizes.moves(*condition[::2]) or self.sizes.ask(condition, unknown=True)):
                self.emitter.location = op.location
                raises = f"IndexError: {complaint}: it needs {condition}"
                self.emitter.emit(kernel.CheckOp, (), (), raises=raises)

    def _emit(
        self, new: type[Op], op: Op, buffers: Sequence[PlannedBuffer], bodies: Sequence[Block] = ()
    ) -> None:
        operands = [self.emitter.buffer(buffer) for buffer in buffers]
        fields = {name: value for name, value in op.settings.items() if name != "guarded"}
        self.emitter.location = op.location
        self.emitter.emit(new, operands, (), bodies, **fields)

    def _region(self, block: Block, held: Held, targets: Sequence[PlannedBuffer]) -> Block:
        emitter, host = self.emitter, self.emitter.host
        self.context.conditional = True

        def body() -> None:
            emitter.host = emitter.scope
            _BlockFuser(self.context, block, held, targets).run()

        made = emitter.statements(body)
        emitter.host = host
        return made

    def _bind(self, op: array.BindOp) -> None:
        """Nothing writes the source while the name is in use."""
        buffer = self.homes.get(op.source)
        if buffer and buffer not in self.held:
            self._segment([])
        else:
            self.wishes.pop(op.source, None)
            own = Output(op.source, self._new_for(op.source), lambda b: b not in self.targets)
            (buffer,) = self._segment([own])
            del self.held[buffer]
        self._emit(kernel.BindOp, op, [buffer])

    def _routine(self, op: Routine) -> None:
        emitter, wanted = self.emitter, [self._new_for(value) for value in op.results]
        in_place = self._segment(
            [Output(base, new, new.can_stand_for) for base, new in zip(op.overwritten, wanted)]
        )
        results = [*in_place, *wanted[len(in_place) :]]
        buffers = [*in_place, *(self.homes[value] for value in self._read_by(op)), *results]
        at = tuple(
            buffer.address(extents.axis_symbols(len(tensor.shape)), tensor.shape)
            for buffer, tensor in zip(buffers, op.inputs + op.types)
        )
        operands, emitter.location = [*map(emitter.buffer, buffers)], op.location

        def alone(*given: Value) -> list[Value]:
            return emitter.emit(type(op), given, op.types, emitter.regions(op), **op.settings)

        body = emitter.region(op.inputs, alone, closed=True)
        emitter.emit(kernel.RoutineOp, operands, (), (body,), at=at)
        for value, buffer in zip(op.results, results):
            self._give(value, buffer)

    def _loop(self, op: array.LoopOp) -> None:
        body, requests = op.block(), []
        for initial, argument, after in zip(op.initial, body.args, yielded(body)):
            types = [type_of(value) for value in (argument, initial, after)]
            same = types[0] == types[2]
            wanted = self._new_for(initial) if same else PlannedBuffer.holding(self.sizes, *types)
            requests.append(Output(initial, wanted, wanted.can_stand_for))
        blank = [fills_by_rows(op, slot) for slot in range(len(requests))]
        filled = iter(self._segment([each for each, skip in zip(requests, blank) if not skip]))
        carried = [
            self._blank(each.value) if skip else next(filled) for each, skip in zip(requests, blank)
        ]
        self.homes.update(zip(body.args, carried))
        flags = carried[: op.guarded.data]
        held: Held = dict(list(zip(carried, body.args))[len(flags) :])
        self.context.loops += 1
        self._emit(kernel.StepsOp, op, flags, [self._region(body, held, carried)])
        self.context.loops -= 1
        for value, buffer in zip(op.results, carried):
            self._give(value, buffer)

    def _blank(self, value: SSAValue) -> PlannedBuffer:
        buffer = PlannedBuffer.holding(self.sizes, type_of(value))
        self.emitter.buffer(buffer)
        return buffer

    def _branch(self, op: array.BranchOp) -> None:
        """The arms may write what dies here, and a result stays where the arms find it."""
        self._segment([])
        flags = [self.homes[flag] for flag in op.operands]
        held = {b: value for b, value in self._spent(self.step + 0.5).items() if b not in flags}
        targets: list[PlannedBuffer] = []
        for value in op.results:
            origins = (v for v in self.lifetimes.origins(value) if type_of(v) == type_of(value))
            choices = [*map(self.homes.__getitem__, origins), self.wishes.get(value)]
            free = (each for each in choices if each in held and each not in targets)
            targets.append(next(free, None) or self._new_for(value))
            held.setdefault(targets[-1], None)
            self.emitter.buffer(targets[-1])
        arms = [self._region(region.block, dict(held), targets) for region in op.regions]
        self._emit(kernel.ChooseOp, op, flags, arms)
        for value, buffer in zip(op.results, targets):
            self._give(value, buffer)

    def _move(self, sources: dict[PlannedBuffer, PlannedBuffer]) -> None:
        """Gives each key the content of its value, as if all at once."""
        emitter = self.emitter
        while sources:
            ready = [target for target in sources if target not in sources.values()]
            if not ready:
                target = next(iter(sources))
                ready = [sources[target].another()]
                sources[ready[0]], sources[target] = sources[target], ready[0]
            for target in ready:
                operands = emitter.buffer(sources.pop(target)), emitter.buffer(target)
                emitter.emit(kernel.MoveOp, operands, ())
