"""Traces a loop's body until it is known what the loop carries, and then makes the op.

The first trial takes the variables as they are. Each later one takes the loop's arguments in place
of all that the one before it has changed. When nothing more changes, the trial stands for any step.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from castwise.dialects import array
from castwise.frontend.flow import forms, rotation, trials
from castwise.frontend.flow.course import Course
from castwise.frontend.flow.forms import Array, Form, Leaf, Loose, Maybe, Mismatch, Number, Same
from castwise.frontend.flow.growing import Growth
from castwise.frontend.flow.heap import Spot
from castwise.frontend.flow.joining import keeps_type
from castwise.frontend.flow.loose import is_python
from castwise.frontend.flow.ragged import Padded
from castwise.frontend.flow.trials import Trial
from castwise.frontend.flow.variables import GARBAGE, Frame
from castwise.frontend.state.records import MISSING
from castwise.frontend.tracing.cells import Cell
from castwise.frontend.tracing.graph import names_in
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents, ranges
from castwise.ir.extents import Index, Shape
from castwise.ir.sizes import Condition

_MAX_TRIALS = 8


@dataclass
class Plan:
    """What a loop carries."""

    forms: dict[str | Spot, Form] = field(default_factory=dict)
    """By a variable's name, or by another place."""
    cells: dict[Cell, Array] = field(default_factory=dict)
    stale: set[Cell] = field(default_factory=set)
    """The older memory that a step may write to under another name."""
    kin: dict[tuple[int, int | Cell], None] = field(default_factory=dict)
    """Pairs that may share memory: a leaf's position, and another's or an older cell."""

    @property
    def leaves(self) -> list[Leaf]:
        return [leaf for form in self.forms.values() for leaf in forms.leaves(form)]


@dataclass
class _Memory:
    """How an earlier run of the same loop went, to spare a nest of loops most of its trials."""

    names: list[str]
    """The variables whose arrays were written to."""
    cells: list[Cell]
    ends: dict[str, Any]
    """The numbers and scalars that variables held after a step."""


class Carrier:
    """`count` is None for a `while`. The variable `go` guards the steps."""

    def __init__(
        self, course: Course, frame: Frame, key: Hashable, count: Index | None, go: str | None
    ) -> None:
        self._course, self._trace, self._frame, self._key = course, course.trace, frame, key
        self._count, self._go, symbols = count, go, course.trace.symbols
        self._heap, self.before = course.heap(frame), frame.own()
        self._outer, self._mark = set(symbols.moving), symbols.mark()
        self.counter = self._enter()
        self._joiner = course.joiner(self._heap, frame, self.counter)
        self._joiner.makes_choices = type(self._entered()) is not bool
        self._joiner.follows_data = self._entered() is None
        self._plan, self.trials = Plan(), 0
        self._initial: dict[str | Spot, Any] = {}
        self._final: dict[str | Spot, Any] = {}
        self._given: list[Any] = []
        """The value of each leaf at the start of the step."""
        self._growths: dict[int, Growth] = {}
        self.guessed: list[tuple[list[Any], Exception]] = []
        """The `Outside.guesses` of the latest trial."""
        self._depth = len(course.trace.regions) + 1
        self._recall()

    def _enter(self) -> extents.Expr:
        self._trace.symbols.rewind(self._mark)
        return self._trace.symbols.enter(
            "t", ranges.UNBOUNDED if self._count is None else self._count
        )

    @property
    def changes_types(self) -> bool:
        """Whether the first step must be traced apart, to do just what Python does."""
        return self._joiner.strict

    @property
    def needs_a_step(self) -> bool:
        """Whether an op that takes no step is useless, or would give a value another type."""
        pairs = zip(self._plan.leaves, self._rows(self._plan)[0])
        return (
            self._count == 0 or bool(self._growths) or not all(keeps_type(*pair) for pair in pairs)
        )

    @property
    def loses_an_argument(self) -> bool:
        """Whether it may write to an array from outside under another name."""
        roots = (root for root in self._course.outside.arrays.roots() if root.slot is not None)
        return any(root.tracer.cell in self._plan.stale for root in roots) and not self._rotation()

    def _recall(self) -> None:
        if (memory := self._course.plans.get(self._key)) is None:
            return
        variables = self._frame.variables()
        cells = [trials.cell_of(variables.get(name)) for name in memory.names]
        for cell in (*cells, *memory.cells):
            if cell and cell.region.open and cell.node.region.open:
                self._plan.cells[cell] = self._joiner.content(cell.node, cell.node)
        for name, (kind, form) in memory.ends.items():
            if _signature(self.before[name]) == kind:
                self._plan.forms[name], self._initial[name] = form, self.before[name]

    def _remember(self) -> None:
        plan, variables = self._plan, {**self._frame.variables(), **self.before}
        names = [name for name, value in variables.items() if trials.cell_of(value) in plan.cells]
        ends = {
            name: (_signature(self.before[name]), form)
            for name, form in plan.forms.items()
            if isinstance(name, str) and isinstance(form, Number | Array | Loose)
            if not (isinstance(form, Array) and form.shape)
        }
        self._course.plans[self._key] = _Memory(names, list(plan.cells), ends)

    # Trials

    def begin(self) -> None:
        plan, graph, site = self._plan, self._trace.graph, self._frame.site
        self.trials += 1
        self._guesses = len(self._course.outside.guesses)
        self._enter()
        self._trial = Trial(self._trace, self._heap, append=self._append)
        for growth in self._growths.values():
            growth.begin(self._depth)
        graph.define(self.counter.text)
        pending = {
            n: v if n in (*site.live, *site.captured) else GARBAGE for n, v in self.before.items()
        }
        self._frame.pending = pending
        place = self._frame.place
        self._given = [
            leaf.value(graph.argument(leaf.tensor, leaf.precision, place)) for leaf in plan.leaves
        ]
        for cell, leaf in plan.cells.items():
            cell.write(leaf.content(graph.argument(leaf.tensor, leaf.precision, place)))
        self._starts = {cell: cell.node for cell in plan.cells}
        for cell in plan.stale:
            cell.spoil()
        for k, other in plan.kin:
            self._given[k].cell.relate(
                [self._given[other].cell if isinstance(other, int) else other]
            )
        self._assign(self._given)
        if self._go:
            pending[self._go] = True

    def _append(self, items: list[Any], item: Any) -> bool:
        outside, place = self._course.outside, self._frame.place
        if not self._heap.has(items):
            return False
        if id(items) not in self._growths:
            growth = Growth(outside, items, self._joiner, self.counter, self._count, place)
            self._growths[id(items)] = growth
            growth.begin(self._depth)
        self._growths[id(items)].append(self._course.as_value(item, None)[0])
        return True

    def _assign(self, values: list[Any]) -> None:
        taken = iter(values)
        for key, form in self._plan.forms.items():
            self._put(key, forms.built(form, taken.__next__))

    def _put(self, key: str | Spot, value: Any) -> None:
        if isinstance(key, str):
            self._frame.pending[key] = value
        else:
            key.set(value)

    def abandon(self) -> None:
        """After `end`."""
        self._trial.discard()
        self._trace.symbols.rewind(self._mark)
        self._frame.pending = dict(self.before)

    def end(self) -> None:
        self._ends = self._frame.own()
        for growth in self._growths.values():
            growth.end()
        self._trial.end()
        guesses = self._course.outside.guesses
        self.guessed, guesses[self._guesses :] = guesses[self._guesses :], []

    def is_settled(self) -> bool:
        """Whether the trial that has ended stands for every step."""
        if self._trial.refusal:
            raise self._trial.refusal
        plan = self._next_plan()
        guarded = self._go in plan.forms
        settled = [each.settle(guarded=guarded) for each in self._growths.values()]
        for items, error in self.guessed:
            if id(items) not in self._growths or all(settled):
                raise error
        if plan == self._plan and all(settled):
            return True
        if self.trials == _MAX_TRIALS:
            raise Mismatch("the types of its variables keep changing")
        self._plan = plan
        self._trial.discard()
        return False

    def _next_plan(self) -> Plan:
        site, trial, joiner, old = self._frame.site, self._trial, self._joiner, self._plan
        joiner.start()
        plan = Plan(stale=old.stale | {c for c, state in trial.cells.items() if state.stale})
        plan.stale -= {cell for cell in plan.stale if cell.stale}
        pairs: dict[str | Spot, tuple[Any, Any]] = {}
        for name in sorted((*site.live, *site.captured), key=lambda name: name != self._go):
            pairs[name] = self.before[name], self._ends[name]
        for spot in (*(key for key in old.forms if isinstance(key, Spot)), *trial.spots):
            pairs[spot] = (initial := spot.get()), trial.spots.get(spot, initial)
        for key, pair in pairs.items():
            self._initial[key], self._final[key] = pair = self._course.as_value(*pair)
            if isinstance(key, Spot):
                form = self._course.join_spot(joiner, key, *pair)
            else:
                label = "what the function returns" if key[0] == "." else repr(key)
                form = joiner.variable(label, *pair, pair[0], lenient=key in site.captured)
            if key == self._go and (self._count is None or form != Same(True)):
                form = Number(bool)
            if form != Same(pair[0]):
                plan.forms[key] = form
        for cell, state in trial.cells.items():
            if state.node is not self._starts.get(cell, cell.node):
                plan.cells[cell] = joiner.content(cell.node, state.node)
        self._relate(plan)
        self._check_growth(plan)
        return plan

    def _rows(self, plan: Plan) -> list[list[Any]]:
        """What each leaf is before the loop, and after a step."""
        return [
            [part for key, form in plan.forms.items() for _, part in forms.parts(form, row[key])]
            for row in (self._initial, self._final)
        ]

    def _relate(self, plan: Plan) -> None:
        rows = self._rows(plan)
        arrays = [
            k for k, leaf in enumerate(plan.leaves) if isinstance(leaf, Array) and not leaf.scalar
        ]
        for k in arrays:
            older = trials.kin_of(rows[0][k], rows[1][k])
            plan.kin |= {(k, cell): None for cell in older if cell.region.open}
            others = (j for j in arrays if j < k)
            plan.kin |= {
                (k, j): None for j in others if any(trials.may_share(r[k], r[j]) for r in rows)
            }

    def _check_growth(self, plan: Plan) -> None:
        symbols = self._trace.symbols
        for extent in (n for leaf in plan.leaves for n in leaf.tensor.shape):
            if self.counter.text in extents.names(extent):
                if self._count is None or self._go in plan.forms:
                    raise Mismatch(
                        "an array changes its shape, and the number of steps is not known"
                    )
                (last,) = self._at((extent,), self._count)
                if not (symbols.proves(self._count, ">=", 0) and symbols.proves(last, ">=", 0)):
                    raise Mismatch("an array changes its shape by unequal steps")

    def _at(self, shape: Shape, step: Index) -> Shape:
        return tuple(extents.substitute(n, {self.counter.text: step}) for n in shape)

    def touches_only_numbers(self) -> bool:
        """Whether plain Python can run the loop, without an array or a value from the device."""
        nodes, first = self._trace.graph.nodes, self._trial.first
        rows = {cell for growth in self._growths.values() for cell in growth.cells}
        if self._plan.cells.keys() - rows or any(
            each.has_arrays for each in self._growths.values()
        ):
            return False
        for node in self._trial.nodes:
            older = (nodes[n] for n in node.operands if n < first or nodes[n].region.open)
            if any(each.type.shape or not each.known for each in older):
                return False
            if (node.type.shape and not rows) or names_in(node) & self._outer:
                return False
        initial, final = self._rows(self._plan)
        if any(
            isinstance(p, Tracer) and (p.ndim or p.cell.region.open) for p in (*initial, *final)
        ):
            return False
        return DeviceNumber not in map(type, initial)

    @property
    def is_endless(self) -> bool:
        stays = self._count is None and self._ends[self._go or ""] is True
        return stays and not self._trial.has_checks()

    @property
    def inner_steps(self) -> float:
        return self._trial.scope.steps

    # The op

    def emit(self) -> None:
        plan, graph, trial = self._plan, self._trace.graph, self._trial
        leaves, rows = [*plan.leaves, *plan.cells.values()], self._rows(plan)
        with trial.resumed():
            parts = [*rows[1], *(cell.node for cell in plan.cells)]
            yields = self._nodes(leaves, parts, self.counter + 1, self._given)
        initial = self._nodes(leaves, [*rows[0], *(cell.node for cell in plan.cells)], 0)
        trial.region.yields = [node.number for node in yields]
        over = () if self._count is None else ((self.counter.text, self._count),)
        guarded = self._go in plan.forms
        loop = graph.control(
            array.LoopOp, initial, [trial.region], self._frame.place, over=over, guarded=guarded
        )
        self._trace.ops += 1
        made: dict[tuple[Node, Node], Node] = {}
        for k, (leaf, *pair) in enumerate(zip(leaves, initial, yields)):
            if (key := (pair[0], pair[1])) not in made:
                shape = self._at(leaf.tensor.shape, self._count or 0)
                node = graph.result(loop, k, leaf.tensor._replace(shape=shape), leaf.precision)
                leaf.mark(node)
                changes = shape != leaf.tensor.shape
                made[key] = (
                    forms.reshaped(node, self._trace.symbols.settle(shape)) if changes else node
                )
        self._remember()
        self._leave(rows, [made[pair] for pair in zip(initial, yields)])
        for growth in self._growths.values():
            if (run := growth.run()) is not None:
                self._course.outside.append(growth.items, run)

    def _nodes(
        self, leaves: list[Leaf], parts: list[Any], step: Index, before: Sequence[Any] = ()
    ) -> list[Node]:
        def node(k: int, leaf: Leaf) -> Node:
            shape = self._at(leaf.tensor.shape, step)
            if isinstance(leaf, Padded) and before:
                return leaf.node(parts[k], shape, before[k].cell.node)
            return leaf.node(parts[k], shape)

        return [node(k, leaf) for k, leaf in enumerate(leaves)]

    def _entered(self) -> Any:
        """Whether there is a first step: a bool, which may be traced. None if that is not known."""
        count, symbols = self._count, self._trace.symbols
        if self._go and self.before[self._go] is not True:
            return None
        if count is None or not symbols.moves(count):
            return count is None or symbols.value(count) > 0
        return DeviceNumber.of_conditions(Condition(count, ">=", 1))

    def _leave(self, rows: list[list[Any]], nodes: list[Node]) -> None:
        plan, site, entered = self._plan, self._frame.site, self._entered()
        values: list[Any] = [leaf.value(node) for leaf, node in zip(plan.leaves, nodes)]
        for (cell, leaf), node in zip(plan.cells.items(), nodes[len(values) :]):
            cell.change(cell.state.after([self._trial.cells[cell]], leaf.content(node)))
        rotated = self._rotate(rows[0], values)
        for cell in plan.stale - {values[k].cell for k in rotated}:
            cell.spoil()
        sources = [[None if k in rotated else p for k, p in enumerate(row)] for row in rows]
        trials.relate(values, sources[entered is True :])
        kept = (*site.live, *site.captured)
        self._frame.pending = {n: v if n in kept else GARBAGE for n, v in self.before.items()}
        taken = iter(values)
        for key, form in plan.forms.items():
            value = forms.built(form, taken.__next__)
            is_set = forms.split_unsure(self._final[key])[0]
            decides = entered is True or (entered is not None and self._initial[key] is MISSING)
            if isinstance(form, Maybe) and is_set is True and decides:
                value = forms.unsure(entered, forms.split_unsure(value)[1])
            if isinstance(form, Loose) and entered is True and is_python(self._final[key]) is False:
                value.cell.is_python = False
            self._put(key, value)

    def _rotation(self) -> dict[int, int]:
        moves = self._count is None or self._trace.symbols.moves(self._count)
        if moves or self._go in self._plan.forms:
            return {}
        initial, final = self._rows(self._plan)
        return rotation.sources_of(initial, self._given, final)

    def _rotate(self, initial: list[Any], values: list[Any]) -> set[int]:
        """Gives each such leaf the very array that it has in Python, and says which they are."""
        sources = self._rotation()
        for k in sources:
            steps = max(self._trace.symbols.value(self._count or 0), 0)
            held = initial[rotation.origin(sources, k, steps)]
            if held.cell in self._plan.stale:
                held.cell.write(values[k].node)
            values[k] = held
        return set(sources)


def _signature(value: Any) -> Hashable:
    """Two scalars that agree in this can be carried in the same form."""
    if type(value) is Tracer:
        kind = value.dtype, value.scalar, value.cell.node.precision, is_python(value) is False
        return object() if value.ndim else kind
    if type(value) is DeviceNumber:
        return value.kind, value.bounds if value.kind is int else None
    return (type(value), repr(value)) if type(value) in (bool, int, float) else object()
