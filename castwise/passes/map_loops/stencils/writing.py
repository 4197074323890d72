"""Writes a step's formulas as the body of a `kernel.stencil`.

A read becomes a `kernel.neighbour` if, wherever its value is used, it is of a point nearby. So the
choices by which `np.roll` wraps round drop out, however they are spelled. A border's stay.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable, Mapping, Sequence

from xdsl.ir import SSAValue

from castwise.dialects import array, kernel
from castwise.ir import extents, ranges
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor, type_of
from castwise.passes.map_loops.stencils.grid import BORDER, Grid, NoStencil
from castwise.passes.map_loops.stencils.terms import Choice, Content, Formula, Read, Step, Term
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder

Margins = Mapping[Tensor, Sequence[int]]
"""For each type of buffer that lies on the grid, how much shorter each axis is."""

_Pins = frozenset[Index]
"""Expressions that are 0 wherever a term is used."""


class BodyWriter:
    """`given` has the value at this point of each content with which a step starts."""

    def __init__(
        self,
        out: LoopBuilder,
        step: Step,
        grid: Grid,
        margins: Margins,
        given: Mapping[Content, Value],
    ) -> None:
        self.out, self.step, self.grid, self.margins = out, step, grid, margins
        self._contents: dict[Content, Value | None] = dict(given)

    def value_of(self, content: Content) -> Value | None:
        """The element of `content` at this point, if there is one."""
        if content not in self._contents:
            if content.store is None:
                raise NoStencil
            tensor = type_of(content.buffer)
            margins = self.margins[tensor]
            position = tuple(at - margin // 2 for at, margin in zip(self.grid.point, margins))
            root = self.step.element(content, position)
            self.out.location = content.store.location
            self._contents[content] = _Tree(self, root, self.inside(tensor, position)).write()
        return self._contents[content]

    def inside(self, tensor: Tensor, position: Sequence[Index]) -> int:
        """The mask of the points at which `position` may be in a buffer of this type."""
        ends = (axis.extent - margin for axis, margin in zip(self.grid.axes, self.margins[tensor]))
        conditions = [Condition(index, ">=", 0) for index in position]
        conditions += [Condition(index, "<", end) for index, end in zip(position, ends)]
        return self.grid.split(conditions, self.grid.everywhere)[0]

    def neighbour(self, content: Content, by: Sequence[int]) -> Value | None:
        if (value := self.value_of(content)) is None or value.constant is not None:
            return value
        if isinstance(earlier := value.ssa.owner, kernel.NeighbourOp):
            value = Value(self.out, earlier.source)
            by = [a + b for a, b in zip(by, earlier.offsets)]
        return (
            self.out.one(kernel.NeighbourOp, [value], value.type, by=tuple(by))
            if any(by)
            else value
        )

    def where(self, conditions: Sequence[Condition], then: Value, otherwise: Value) -> Value:
        test = self.out.one(kernel.TestOp, (), Tensor(BOOL), conditions=tuple(conditions))
        return self.out.apply("where", test, then, otherwise)

    def formula(self, term: Formula, operands: list[Value]) -> Value:
        out, op, fields = self.out, term.op, dict(term.fields)
        out.location = op.location
        if isinstance(op, kernel.LoadOp):  # it now runs at points that its launch did not have
            fields["guarded"] = bool(operands) or not self._is_safe(op.buffer, fields["at"])
            return out.one(kernel.LoadOp, [out.values[op.buffer], *operands], op.type, **fields)
        if isinstance(op, kernel.TestOp | array.IndexOp):
            return out.one(type(op), operands, op.type, **fields)
        return out.rewrite(op, operands)[0]

    def _is_safe(self, buffer: SSAValue, at: Index) -> bool:
        size = extents.product(type_of(buffer).shape)
        known = {**self.grid.sizes.moving, **self.out.ranges}
        gaps = (ranges.greatest(gap, known) for gap in (-at, at - size + 1))
        return all(gap is not None and extents.is_nonnegative(-gap) for gap in gaps)


class _Tree:
    """One term, which is wanted at the points of `mask`."""

    def __init__(self, writer: BodyWriter, root: Term, mask: int) -> None:
        self.writer, self.grid, self.root, self.mask = writer, writer.grid, root, mask
        self.wanted: dict[Term, tuple[int, _Pins]] = {root: (mask, frozenset())}
        self.order = list(writer.step.terms.values())
        for term in reversed(self.order):
            if term in self.wanted:
                self._pass_on(term, *self.wanted[term])
        self.values: dict[Formula, Value | None] = {}
        self._leaves = functools.cache(self._find_leaves)
        self._value = functools.cache(self._write)

    def _pass_on(self, term: Term, mask: int, pins: _Pins) -> None:
        def want(part: Term, mask: int, pins: _Pins) -> None:
            if mask:
                elsewhere, others = self.wanted.get(part, (0, pins))
                self.wanted[part] = mask | elsewhere, pins & others

        if isinstance(term, Choice):
            then, otherwise = self.grid.split(term.conditions, mask)
            zeros = {c.left - c.right for c in term.conditions if c.relation == "=="}
            want(term.then, then, pins | zeros)
            want(term.otherwise, otherwise, pins)
        elif isinstance(term, Formula):
            for operand in term.operands:
                want(operand, mask, pins)

    def write(self) -> Value | None:
        for term in self.order:
            if isinstance(term, Formula) and term in self.wanted:
                operands = [self._value(each, self.wanted[term][0]) for each in term.operands]
                known = [operand for operand in operands if operand is not None]
                whole = len(known) == len(operands)
                self.values[term] = self.writer.formula(term, known) if whole else None
        return self._value(self.root, self.mask)

    def _relative(self, read: Read) -> list[Index]:
        """Its position. That of `u[k]` under the test `i == k` is `i`."""
        position = list(read.position)
        for k, axis in enumerate(self.grid.axes[: len(position)]):
            for zero, sign in itertools.product(sorted(self.wanted[read][1], key=str), (1, -1)):
                gap = position[k] + sign * zero - axis.point
                if isinstance(gap, int) and abs(gap) <= BORDER:
                    position[k] = axis.point + gap
        return position

    def _offsets(self, read: Read, mask: int) -> list[dict[int, int]] | None:
        """For each axis, the offset at each case that is wanted. None if it is never in range."""
        tensor, position = type_of(read.content.buffer), self._relative(read)
        if not (mask := mask & self.writer.inside(tensor, position)):
            return None
        found = []
        margins = self.writer.margins[tensor]
        for axis, slabs, index, margin in zip(self.grid.axes, self.grid.slabs, position, margins):
            offsets = axis.offsets(index + margin // 2)
            cases = [case for case, slab in enumerate(slabs) if slab & mask]
            found.append({case: by for case in cases if (by := offsets[case]) is not None})
            if len(found[-1]) < len(cases):
                raise NoStencil
        return found

    def _find_leaves(self, term: Term, mask: int) -> dict[Hashable, tuple[Term, int]]:
        """The different values that its choices can lead to, each with a term and mask for it."""
        if term is None or not mask:
            return {}
        if isinstance(term, Choice):
            then, otherwise = self.grid.split(term.conditions, mask)
            return self._leaves(term.then, then) | self._leaves(term.otherwise, otherwise)
        if isinstance(term, Formula):
            return {term: (term, mask)}
        if (offsets := self._offsets(term, mask)) is None:
            return {}
        ways = [set(each.values()) for each in offsets]
        if any(len(each) > 1 for each in ways):
            return {(term, mask): (term, mask)}
        return {(term.content, *map(min, ways)): (term, mask)}

    def _write(self, term: Term, mask: int) -> Value | None:
        leaves = list(self._leaves(term, mask).values())
        if not leaves[1:]:
            term, mask = leaves[0] if leaves else (None, 0)
        if isinstance(term, Choice):
            then, otherwise = self.grid.split(term.conditions, mask)
            first, second = self._value(term.then, then), self._value(term.otherwise, otherwise)
            if first is None or second is None:
                return second if first is None else first
            unsure = [c for c in term.conditions if mask & ~self.grid.truth(c)[0]]
            return self.writer.where(unsure, first, second)
        if isinstance(term, Read):
            return self._pick(term.content, self._offsets(term, mask) or [], ())
        return None if term is None else self.values[term]

    def _pick(
        self, content: Content, offsets: Sequence[Mapping[int, int]], by: tuple[int, ...]
    ) -> Value | None:
        """A read whose offset changes near an end, as a clamped one does, chooses a neighbour."""
        if len(by) == len(offsets):
            return self.writer.neighbour(content, by)
        axis, cases = self.grid.axes[len(by)], offsets[len(by)]
        ways = list(cases.values())
        inner = [way for case, way in cases.items() if axis.places[case] is None]
        usual = max(inner or ways, key=ways.count)
        value = self._pick(content, offsets, (*by, usual))
        for case, way in cases.items():
            if way != usual and value is not None and (place := axis.places[case]) is not None:
                other = self._pick(content, offsets, (*by, way))
                assert other is not None
                value = self.writer.where([Condition(axis.point, "==", place)], other, value)
        return value
