"""Traces both sides of a branch, and gives each variable the value of the side that is taken."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES
from castwise.frontend.flow import forms, trials
from castwise.frontend.flow.course import Course
from castwise.frontend.flow.forms import Form, Leaf
from castwise.frontend.flow.trials import Trial
from castwise.frontend.flow.variables import GARBAGE, Frame, tested
from castwise.frontend.tracing import precision, singles
from castwise.frontend.tracing.cells import Cell
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.ir import dtypes
from castwise.ir.interfaces import Generator, Pointwise
from castwise.ir.sizes import Condition

_MAX_SPECULATED = 12
"""Sides with so few scalar ops are both computed, and a `where` picks."""

_Target = tuple[Callable[[Any], None], Form, tuple[Any, Any]]
"""What assigns a place, the form of its value, and its value after each side."""


class Fork:
    """A branch on a traced bool. Each side runs between `begin` and `end`."""

    def __init__(self, course: Course, frame: Frame, condition: DeviceNumber) -> None:
        self._course, self._trace, self._frame = course, course.trace, frame
        self._condition, (self._flag, self._when) = condition, tested(condition)
        self._heap, self._before = course.heap(frame), frame.own()
        self._joiner = course.joiner(self._heap, frame)
        self._joiner.makes_choices = not condition.known
        tests_count = any(singles.is_count(each.left - each.right) for each in self._when)
        self._joiner.follows_data = tests_count or (self._flag is not None and not condition.known)
        self._trials: list[Trial] = []
        self._ends: list[dict[str, Any] | None] = []
        """The variables after each side. None if it raises."""
        self._results: list[Any] = []
        self._error: BaseException | None = None
        self._is_flat = False
        """The first side only raises. It has become a check, and the second needs no region."""
        self.result: Any = None
        """Of an expression."""

    def _otherwise(self) -> Sequence[Condition]:
        return [self._when[0].negated()] if len(self._when) == 1 else ()

    def begin(self) -> None:
        if not self._is_flat:
            conditions = self._otherwise() if self._trials else self._when
            self._trials.append(Trial(self._trace, self._heap, conditions))

    def end(self, error: BaseException | None, result: Any = None) -> bool:
        """Says whether `error` was taken care of."""
        if self._is_flat:
            self.result = result
            return False
        course, trial, first = self._course, self._trials[-1], not self._ends
        deferred = error is not None and course.can_defer(error)
        only_raises = first and not trial.has_checks()
        try:
            if error is not None and deferred and not only_raises:
                course.defer(error, True)
            if not first and error is None:
                self._ends.append(self._frame.own())
                self._results.append(result)
        finally:
            trial.end()
        if error is not None and not deferred:
            self._trials[0].discard()
            return course.refuse_in_branch(error)
        if error is not None and self._error is not None:  # both sides raise
            self._chosen([], [])
            return False
        if error is None and trial.refusal:
            raise course.in_branch(trial.refusal)
        if first or error is not None:
            self._ends.append(self._frame.own() if error is None else None)
            self._results.append(GARBAGE if error else result)
            self._error = error
        if not first:
            self._merge()
            return error is not None
        self._frame.pending = dict(self._before)
        if error is not None and only_raises:
            course.defer(error, self._condition)
            self._trace.symbols.assume(self._otherwise())
            self._is_flat = True
        return error is not None

    def _merge(self) -> None:
        site, joiner, values = self._frame.site, self._joiner, self._course.as_value
        targets: list[_Target] = []
        pending = dict.fromkeys(site.names, GARBAGE)
        try:
            for name in (*site.live, *site.captured):
                pair = values(*(GARBAGE if each is None else each[name] for each in self._ends))
                label = "what the function returns" if name[0] == "." else repr(name)
                form = joiner.variable(
                    label, *pair, self._before[name], lenient=name in site.captured
                )
                targets.append((functools.partial(pending.__setitem__, name), form, pair))
            sides = [(trial, end is not None) for trial, end in zip(self._trials, self._ends)]
            for spot in {spot: None for trial, alive in sides if alive for spot in trial.spots}:
                given = (t.spots[spot] if spot in t.spots else spot.get() for t in self._trials)
                pair = values(*(v if alive else GARBAGE for v, (_, alive) in zip(given, sides)))
                targets.append((spot.set, self._course.join_spot(joiner, spot, *pair), pair))
            pair = values(*self._results)
            form = joiner.named("the value", *pair, None)
            targets.append((lambda value: setattr(self, "result", value), form, pair))
            self._emit(targets, [*{c: None for t, alive in sides if alive for c in t.cells}])
        except forms.Mismatch as error:
            self._trials[0].discard()
            raise self._course.in_branch(error) from None
        self._frame.pending = pending

    def _emit(self, targets: list[_Target], cells: list[Cell]) -> None:
        leaves = [leaf for _, form, _ in targets for leaf in forms.leaves(form)]
        rows = [
            [part for _, form, pair in targets for _, part in forms.parts(form, pair[side])]
            for side in (0, 1)
        ]
        states = [[trial.cells.get(cell, cell.state) for trial in self._trials] for cell in cells]
        contents = [self._joiner.content(first.node, second.node) for first, second in states]
        given = []
        for side, trial in enumerate(self._trials):
            with trial.resumed():
                parts = [*rows[side], *(pair[side].node for pair in states)]
                pairs = zip([*leaves, *contents], parts)
                given.append([leaf.node(part, leaf.tensor.shape) for leaf, part in pairs])
        nodes = self._chosen([*leaves, *contents], list(zip(*given)))
        for cell, pair, leaf, node in zip(cells, states, contents, nodes[len(leaves) :]):
            changed = pair[0].node is not pair[1].node
            cell.change(cell.state.after(pair, leaf.content(node) if changed else cell.node))
        values = [self._value(leaf, node) for leaf, node in zip(leaves, nodes)]
        if (whole := self._conjunction(rows, nodes)) is not None:
            values = [whole]
        trials.relate(values, rows)
        taken = iter(values)
        for put, form, _ in targets:
            put(forms.built(form, taken.__next__))

    def _value(self, leaf: Leaf, node: Node) -> Any:
        return (
            self._condition
            if leaf == forms.Number(bool) and node is self._flag
            else leaf.value(node)
        )

    def _conjunction(self, rows: list[list[Any]], nodes: list[Node]) -> Any:
        """`0 < i and i < n` stays a list of conditions, from which more can be proved."""
        if len(nodes) != 1 or not (self._when and rows[0]) or rows[1][0] is not False:
            return None
        (second,) = rows[0]
        more = () if second is True else type(second) is DeviceNumber and second.conditions
        if (
            more is None
            or more is False
            or any(n.op is array.BindOp for n in self._trials[0].nodes)
        ):
            return None
        return DeviceNumber.of_conditions(*self._when, *more)

    def _chosen(self, leaves: list[Leaf], pairs: list[tuple[Node, ...]]) -> list[Node]:
        """One node for each pair."""
        trace, graph = self._trace, self._trace.graph
        regions = [trial.region for trial in self._trials]
        wanted = {p: leaf for leaf, p in zip(leaves, pairs) if p[0] is not p[1]}
        inner = [n for n in graph.nodes[self._trials[0].first :] if n.region in regions]
        if self._can_speculate(inner, list(wanted.values())):
            for node in inner:
                node.region = graph.region
            found = {pair: self._picked(leaf, *pair) for pair, leaf in wanted.items()}
        else:
            for side, region in enumerate(regions):
                region.yields = [pair[side].number for pair in wanted]
            flags = [self._flag] if self._flag else []
            branch = graph.control(
                array.BranchOp, flags, regions, self._frame.place, when=self._when
            )
            found = {
                pair: graph.result(branch, k, leaf.tensor, leaf.precision)
                for k, (pair, leaf) in enumerate(wanted.items())
            }
        trace.ops += 1
        return [found.get(pair, pair[0]) for pair in pairs]

    def _can_speculate(self, inner: list[Node], leaves: list[Leaf]) -> bool:
        """Never with arithmetic for a float: a NaN on the other side would reach its gradient."""
        floats = any(dtypes.is_inexact(leaf.tensor.dtype) for leaf in leaves)
        made = array.ConstantOp if self._when else Generator  # an index may rely on `when`
        kinds = (made, array.CastOp if floats else Pointwise)
        simple = all(n.op and issubclass(n.op, kinds) and not n.type.shape for n in inner)
        small = len(inner) <= _MAX_SPECULATED and not any(leaf.tensor.shape for leaf in leaves)
        return simple and small

    def _picked(self, leaf: Leaf, first: Node, second: Node) -> Node:
        trace, flag = self._trace, self._condition.node
        if leaf.tensor.dtype == dtypes.BOOL:
            constants = precision.constant_in(first), precision.constant_in(second)
            if constants == (True, False):
                return flag
            if constants == (False, True):
                return trace.add(OP_CLASSES["logical_not"], [flag], leaf.tensor)
        node = trace.add(OP_CLASSES["where"], [flag, first, second], leaf.tensor)
        leaf.mark(node)
        return node


class Branching(Fork):
    """What the user's `if` statement turns to."""

    first = second = True

    @property
    def rebinds(self) -> bool:
        return bool(self._frame.pending)

    def values(self) -> list[Any]:
        return self._frame.values()

    def __enter__(self) -> None:
        self.begin()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        return self.end(error)


def choose(course: Course, frame: Frame, condition: DeviceNumber, *sides: Callable[[], Any]) -> Any:
    """The value of a conditional expression."""
    fork = Fork(course, frame, condition)
    for side in sides:
        fork.begin()
        try:
            result = side()
        except BaseException as error:
            if not fork.end(error):
                raise
        else:
            fork.end(None, result)
    return fork.result
