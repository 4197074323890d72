"""Cuts a variable's range where a test changes or an index bends, as at the ends of a stencil."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from castwise.dialects import kernel
from castwise.ir import bends, extents, ranges
from castwise.ir.extents import Index
from castwise.ir.op import Op, indices_of, ops_of
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import type_of

_MOST_SEAMS = 40


class Piece(NamedTuple):
    start: Index
    end: Index

    @property
    def length(self) -> Index:
        return self.end - self.start


Box: TypeAlias = Mapping[str, Piece]


class Seams:
    """Of the straight code in the body of a launch or a loop."""

    def __init__(self, root: kernel.LaunchOp | kernel.LoopOp, sizes: Sizes) -> None:
        self.sizes, self.bounds = sizes, dict(root.over.data)
        ops = list(ops_of(root.block()))
        tests = (op.conditions.data for op in ops if isinstance(op, kernel.TestOp))
        self.conditions = dict.fromkeys(itertools.chain(*tests))
        indices = dict.fromkeys(index for op in ops for index in indices_of(op))
        self.bends = dict.fromkeys(bend for index in indices for bend in bends.bends_in(index))

    def is_tested(self, name: str) -> bool:
        return any(name in extents.names(each.left - each.right) for each in self.conditions)

    def is_bent(self, name: str) -> bool:
        return any(name in extents.names(bend.left, bend.right) for bend in self.bends)

    def _gaps(self) -> Iterator[Index]:
        """Something changes where one of these stops being negative."""
        for left, relation, right in self.conditions:
            yield left - right
            if relation in ("==", "!="):
                yield left - right - 1
        for _, function, left, right in self.bends:
            yield right - left if function == "min" else left - right
            if function == "wrap":
                yield left

    def _places(self, name: str) -> Iterator[Index]:
        for gap in dict.fromkeys(self._gaps()):
            if name in extents.names(gap):
                gap = bends.unbent(gap, name)
                rest, step = extents.substitute(gap, {name: 0}), extents.coefficient(gap, name)
                if step in (1, -1) and extents.names(rest) <= self.sizes.values.keys():
                    yield -rest if step == 1 else rest + 1

    def pieces(self, name: str) -> list[Piece]:
        """In order. Together they are the whole range."""
        extent, exceeds = self.bounds[name], self.sizes.always_exceeds
        places = dict.fromkeys(self._places(name))
        inside = [place for place in places if exceeds(place, 0) and exceeds(extent - place, 0)]
        if len(inside) > _MOST_SEAMS:
            return [Piece(0, extent)]

        def compare(a: Index, b: Index) -> int:
            return 1 if exceeds(a - b, -1) else -1

        inside.sort(key=functools.cmp_to_key(compare))
        found = list(itertools.starmap(Piece, itertools.pairwise([0, *inside, extent])))
        return found if all(exceeds(piece.length, -1) for piece in found) else [Piece(0, extent)]

    def long_pieces(self, name: str, least: int) -> list[Piece]:
        pieces = self.pieces(name)
        return [piece for piece in pieces if self.sizes.always_exceeds(piece.length, least - 1)]


class Within:
    """What the ops of a body come to inside a box: fewer tests, bends and guards."""

    def __init__(self, seams: Seams, box: Box) -> None:
        self._sizes = seams.sizes
        self._limits = {**seams.bounds, **{name: piece.length for name, piece in box.items()}}
        self._shifts = {name: extents.symbol(name) + piece.start for name, piece in box.items()}
        self._proves = functools.cache(self._is_nonnegative)
        self.straightened = functools.cache(self._straightened)

    def _is_nonnegative(self, index: Index) -> bool:
        least = ranges.least(extents.substitute(index, self._shifts), self._limits)
        return least is not None and self._sizes.always_exceeds(least, -1)

    def _straightened(self, index: Index) -> Index:
        return bends.straightened(index, self._proves)

    def _answer(self, condition: Condition) -> bool | None:
        gap, relation = self.straightened(condition.left - condition.right), condition.relation
        if self._proves(-gap - 1):
            return relation in ("<", "!=")
        if not self._proves(gap):
            return None
        if relation in ("<", ">=") or self._proves(gap - 1):
            return relation in (">=", "!=")
        return relation == "==" if self._proves(-gap) else None

    def _open(self, conditions: Sequence[Condition]) -> list[Condition]:
        answers = {condition: self._answer(condition) for condition in conditions}
        if False in answers.values():
            return [Condition(0, "<", 0)]
        return [condition for condition, answer in answers.items() if answer is None]

    def settings(self, op: Op) -> dict[str, Any]:
        fields = op.settings
        if isinstance(op, kernel.TestOp):
            fields["conditions"] = self._open(op.conditions.data)
        elif isinstance(op, kernel.LoadOp) and op.guarded.data and not op.offset:
            at, size = self.straightened(op.at.data), extents.product(type_of(op.buffer).shape)
            fields["guarded"] = not (self._proves(at) and self._proves(size - 1 - at))
        return op.map_indices(fields, self.straightened)
