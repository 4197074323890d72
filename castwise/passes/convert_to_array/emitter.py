"""A builder that also knows which integers are index expressions, and checks what MLIR assumes."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray
from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.errors import IRError, printable
from castwise.ir import dtypes, extents, ranges
from castwise.ir.dtypes import I64, U64
from castwise.ir.extents import Index, Shape
from castwise.ir.op import place_at
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.rewriting.builder import Builder, Scope, Value

MOST_FROM_DATA = 2**30 - 1
"""Of an extent that nothing else bounds. Up to this, a kernel's indices have 32 bits."""
_LARGEST_FACTOR, _LONGEST_INDEX = 2**30, 300
"""Beyond these an integer counts as data, whose arithmetic wraps round as MLIR's does."""


class Failure(NamedTuple):
    """What a check raises."""

    kind: str
    text: str


class Points(NamedTuple):
    """The points at which a region of scalar ops is computed all at once.

    Each of its values has no axes, or else these, with an extent of 1 where it does not vary.
    """

    shape: Shape
    mask: Value | None = None
    """True at the points where MLIR would run the ops at hand."""


def joined(*shapes: Shape) -> Shape:
    """The shape of what is computed from values of these shapes at the same `Points`."""
    axes = zip(*(shape for shape in shapes if shape), strict=True)
    return tuple(next((extent for extent in axis if extent != 1), 1) for axis in axes)


class Emitter(Builder):
    def __init__(self) -> None:
        super().__init__()
        self._root = self.scope
        self._indices: collections.ChainMap[SSAValue, Index] = collections.ChainMap()
        self.limits: dict[str, Index] = {}
        """Of the moving names, in the order of their making."""
        self.points: Points | None = None
        self.tables: dict[SSAValue, NDArray[Any]] = {}
        """The arguments that stand for dense constants, with their elements."""
        self.equalities: list[tuple[Index, Index]] = []
        """Extents that every call needs to be equal."""

    @contextlib.contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, self._indices = self._indices, self._indices.new_child()
        with super().inside(scope):
            yield
        self._indices = outer

    @contextlib.contextmanager
    def at(self, points: Points | None) -> Iterator[None]:
        outer, self.points = self.points, points
        yield
        self.points = outer

    def dense(self, elements: NDArray[Any]) -> Value:
        data, size = elements.tobytes(), elements.itemsize
        if data == data[:size] * elements.size:
            number = elements.flat[0] if elements.size else 0
            return self.constant(number, elements.dtype, elements.shape)
        with self.inside(self._root):
            table = self.argument(Tensor(elements.dtype, elements.shape))
        self.tables[table.ssa] = elements
        return table

    def known(self, value: Value) -> Index | None:
        """The integer as an expression of sizes, moving names and its own axes, if it is one."""
        if isinstance(number := value.constant, int) and dtypes.is_integer(value.dtype):
            return number if abs(number) < _LARGEST_FACTOR else None
        return self._indices.get(value.ssa)

    def noting(self, value: Value, index: Index | None) -> Value:
        """`value`, which `known` now gives as `index`."""
        if isinstance(index, int):
            return value.like(index) if abs(index) < _LARGEST_FACTOR else value
        if index is None or len(index.text) > _LONGEST_INDEX:
            return value
        if max(map(abs, index.terms.values())) < _LARGEST_FACTOR:
            self._indices[value.ssa] = index
        return value

    def integer(self, index: Index, shape: Shape = ()) -> Value:
        return self.noting(self.index(index, I64, shape), index)

    def counter(self, shape: Shape, axis: int) -> Value:
        """The position along one axis of `shape`."""
        if shape[axis] == 1:
            return self.integer(0)
        line = tuple(extent if k == axis else 1 for k, extent in enumerate(shape))
        return self.integer(extents.symbol(f"d{axis}"), line)

    def together(self, *values: Value) -> list[Value]:
        shape = joined(*(value.shape for value in values))
        return [self.broadcast(value, shape) for value in values]

    def view(self, value: Value, at: Sequence[Index], shape: Shape) -> Value:
        if isinstance(first := value.ssa.owner, array.ViewOp):
            source, position = Value(self, first.source), first.source_of(tuple(at)).position
            if all(extents.span(index, extents.by_axis(shape)) for index in position):
                value, at = source, position
        axes = zip(at, extents.axis_symbols(len(shape)), shape)
        if value.shape == shape and all(i == axis or extent == 1 for i, axis, extent in axes):
            return value
        return super().view(value, at, shape)

    def moving_name(self, letter: str, limit: Index) -> str:
        self.limits[name := f"{letter}{len(self.limits)}"] = limit
        return name

    def _least(self, index: Index, cap: int) -> Index | None:
        """Over all steps and all sizes, where no name reaches `cap`."""
        names = extents.names(index, *self.limits.values()) - self.limits.keys()
        capped = {k: min(n, cap) if isinstance(n, int) else n for k, n in self.limits.items()}
        return ranges.least(index, dict.fromkeys(sorted(names), cap) | capped)

    def is_nonnegative(self, index: Index) -> bool:
        if isinstance(index, int) or extents.is_nonnegative(index):
            return extents.is_nonnegative(index)
        least = self._least(index, ranges.UNBOUNDED)
        return isinstance(least, int) and least >= 0

    def is_modest(self, index: Index) -> bool:
        """Whether a kernel may compute it in 32 bits, as it does while its names are small."""
        if any(name[0] == "d" for name in extents.names(index)):
            return False
        if not ranges.moves(index, self.limits):
            return True  # the host computes it
        ends = (self._least(each, MOST_FROM_DATA + 1) for each in (index, -index))
        return all(isinstance(end, int) and end > -(2**31) for end in ends)

    def decide(self, condition: Condition) -> bool | None:
        left, relation, right = condition
        if relation in ("<", ">=") and self.is_nonnegative(left - right):
            return relation == ">="
        if relation in ("<", ">=") and self.is_nonnegative(right - left - 1):
            return relation == "<"
        return condition.decide()

    def check(self, failure: Failure, *when: Condition, flag: Value | None = None) -> bool:
        """Ends the call if all of `when` hold and any of `flag` is true. Tells if that is certain.

        Outside any loop or branch, a certain failure is an error of the compilation.
        """
        answers = {condition: self.decide(condition) for condition in when}
        if False in answers.values() or (flag is not None and flag.constant is False):
            return False
        if flag is not None:
            flag = self.reduce("logical_or", flag, range(len(flag.shape)))
        flags = [] if flag is None or flag.constant else [flag]
        open_ = tuple(condition for condition, answer in answers.items() if answer is None)
        certain = not flags and not open_
        if certain and self.scope is self._root:
            raise IRError(failure.text)
        key = (array.CheckOp, open_, *(each.ssa for each in flags))
        if self.scope.find(key) is None:
            self.scope.known[key] = []
            place = None if self.location is None else place_at(self.location)
            where = f"{place.file}:{place.line}: " if place else ""
            raises = printable(f"{failure.kind}: {where}{failure.text}")
            self.emit(array.CheckOp, flags, (), when=open_, raises=raises)
        return certain

    def check_points(self, failure: Failure, flag: Value) -> None:
        """Like `check`, but `flag` counts only at the points where the op at hand runs."""
        shape, mask = self.points or Points(())
        if mask is not None:
            flag = self.apply("bitwise_and", *self.together(flag, mask))
        self.check(failure, *(Condition(extent, ">=", 1) for extent in shape), flag=flag)

    def bind(self, value: Value, limit: Index, *, sizing: bool = False) -> Index:
        """A name for a scalar, which is clamped to lie from 0 to below `limit`."""
        name = self.moving_name("b", limit)
        self.emit(array.BindOp, [value], (), over=((name, limit),), sizing=sizing)
        return extents.symbol(name)

    def named(self, value: Value, limit: Index, failure: Failure, *, sizing: bool = False) -> Index:
        """The scalar as an index. One that comes from data is checked to lie below `limit`."""
        if (index := self.known(value)) is None:
            if self.check(failure, Condition(limit, "<", 1)):
                return 0
            self.check(failure, flag=value.astype(U64) >= self.integer(limit).astype(U64))
            index = self.bind(value, limit, sizing=sizing)
            self.noting(value, index)
        return index

    def extent(self, size: Value | Index, most: Index = MOST_FROM_DATA) -> Index:
        failure = Failure("ValueError", "a size is negative or too large")
        if isinstance(size, Value):
            size = self.named(size, most + 1, failure, sizing=True)
        return 0 if self.check(failure, Condition(size, "<", 0)) else size

    def equate(self, first: Index, second: Index, what: str) -> None:
        if (different := Condition(first, "!=", second)).decide():
            raise IRError(f"{what}: {first} is not {second}")
        if first != second and self.scope is self._root:
            self.equalities.append((first, second))
        self.check(Failure("ValueError", what), different)

    def conform(self, value: Value, shape: Shape, what: str) -> Value:
        """`value`, whose extents must be those of `shape` when the program runs, in that shape."""
        if len(value.shape) != len(shape):
            raise IRError(f"{what}: rank {len(value.shape)} is not {len(shape)}")
        for have, want in zip(value.shape, shape):
            self.equate(have, want, what)
        return self.view(value, extents.axis_symbols(len(shape)), shape)


def plainest(candidates: Sequence[Index]) -> Index:
    """Of extents that must be equal: a constant if there is one, and else the shortest."""
    return min(candidates, key=lambda each: (not isinstance(each, int), len(str(each))))
