"""What passes, evaluators and the partitioner ask of an op on whole tensors.

They ask these interfaces, and refuse an op that has none of those they know. Each op that reaches
`fuse` is of exactly one kind, by how an element of its result comes about:

    Generator   from its position alone
    Pointwise   from the operands' elements at the same position
    Movement    a copy of an element, from a place that the sizes fix (`Alias`: of one operand)
    Lookup      a copy of an element, from a place that another operand gives

or else it is `array.fold`, into which every reduction is expanded, a `Routine`, or a `Control` op.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from xdsl.ir import Block, SSAValue
from xdsl.irdl import operand_def

from castwise.ir import boxes
from castwise.ir.attributes import Bounds, BoundsAttr, Literal, TensorType
from castwise.ir.boxes import Box
from castwise.ir.extents import Index, Shape
from castwise.ir.op import Op, ops_of
from castwise.ir.sizes import Condition, Sizes


class Evaluator(Protocol):
    """What an op may ask while it is evaluated on NumPy arrays."""

    names: dict[str, Any]
    """The value of each size, and of each name that moves."""

    def shape(self, shape: Shape) -> tuple[int, ...]: ...

    def positions(self, at: Sequence[Index], shape: tuple[int, ...]) -> tuple[Any, ...]:
        """An index map over `shape`, as a NumPy index."""

    def block(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        """What a region yields."""


class Evaluable(Op):
    """It has a reference meaning, against which every pass and every device is tested."""

    @abstractmethod
    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        """The results, from NumPy arrays of the operands' types."""


class Trim(NamedTuple):
    """Cuts a surplus off a value: a reshape to `flat`, and then a view `at` with `shape`."""

    flat: Shape
    at: Shape
    shape: Shape


class Tile(NamedTuple):
    """The same op on a part of its data."""

    box: Box
    """What it computes of each result."""
    operands: Sequence[Box]
    """What it needs of each operand."""
    fields: Mapping[str, Any] = {}
    """The fields that change, because positions now count from each box's corner."""
    trim: Trim | None = None
    """For the first operand, if its box holds more elements than the op is to take."""


class Tileable(Op):
    """It can be computed in pieces, for streaming and for Dask."""

    @abstractmethod
    def tile(self, box: Box) -> Tile:
        """The smallest tile whose box holds `box`. `self.untiled()` is always right."""

    def untiled(self) -> Tile:
        return Tile(boxes.whole(self.type.shape), [boxes.whole(t.shape) for t in self.inputs])

    def whole_along(self, axis: int, box: Box) -> Tile:
        """For an op that is cut only along the other axes, to which its operands broadcast."""
        others = [k for k in range(len(box)) if k != axis]
        needed = [boxes.only(boxes.stretched(box, t.shape), t.shape, others) for t in self.inputs]
        return Tile(boxes.only(box, self.type.shape, others), needed)


class Requirement(NamedTuple):
    condition: Condition
    complaint: str


class Fusible(Evaluable, Tileable):
    """An op of one of the kinds below: `fuse` computes its elements wherever they are wanted."""

    WORK: ClassVar[int] = 1
    """About how many instructions one element takes."""

    def requirements(self, sizes: Sizes) -> Iterable[Requirement]:
        """What keeps its accesses in bounds, but depends on sizes that the verifier cannot know."""
        return ()


class Generator(Fusible):
    """It has no operands."""

    @abstractmethod
    def element(self, position: Shape) -> Literal | Index: ...


class Pointwise(Fusible):
    """It broadcasts its operands, and is the same op on a kernel's scalars and vectors."""

    def tile(self, box: Box) -> Tile:
        return Tile(box, [boxes.stretched(box, tensor.shape) for tensor in self.inputs])


class Copying(Fusible):
    """It computes nothing, so it works alike on each part of a complex number or an interval."""


class Source(NamedTuple):
    """An element that a result's element may be a copy of."""

    operand: SSAValue
    position: Shape
    when: tuple[Condition, ...] = ()
    inside: bool = True
    """`position` is within the operand even where the conditions fail."""
    largest: Index = 0
    """A bound on the numbers that go into `position`, if they can exceed every extent."""


class Movement(Copying):
    @abstractmethod
    def sources(self, position: Shape, sizes: Sizes) -> Sequence[Source]:
        """The first one whose conditions hold is the element at `position`. The last has none."""


class Alias(Movement):
    """It shows one operand's elements at other positions, and so needs no memory of its own."""

    source = operand_def(TensorType)

    @abstractmethod
    def source_of(self, position: Shape) -> Source: ...

    def sources(self, position: Shape, sizes: Sizes) -> Sequence[Source]:
        return [self.source_of(position)]


class Lookup(Copying):
    """Each of `indices`, clamped, picks a place along one axis of `source`; 0 if that is empty."""

    source = operand_def(TensorType)
    indices = operand_def(TensorType)

    @property
    @abstractmethod
    def picked_axis(self) -> int: ...

    @abstractmethod
    def source_position(self, position: Shape, picked: Index) -> Shape:
        """Where the element at `position` is, if the index at that position is `picked`."""


class Routine(Evaluable, Tileable):
    """No element of its results can be had alone, so it runs as launches of its own.

    `fuse` puts its operands and results in memory, and `expand-routines` writes those launches.
    """

    @property
    def overwritten(self) -> Sequence[SSAValue]:
        """Its first operands, if its first results are changed forms of them, made in place."""
        return ()


class Stateful(Op):
    """Its operands and results are states, which only its closed region computes with.

    So it keeps its meaning when each value is replaced by its parts, side by side.
    """

    def is_closed(self, region: int) -> bool:
        return True


class Control(Op):
    """It decides what runs. Its regions are like a function's body, and see the values before it.

    If it has the field `over`, that defines moving names: for its regions, or if it has none, for
    the ops after it. No two in a function are the same.
    """

    @property
    def defines(self) -> Bounds:
        over = self.properties.get("over")
        return over.data if isinstance(over, BoundsAttr) else ()

    @property
    def is_sizing(self) -> bool:
        """Whether memory is set aside for the values of its names, and not for their limits."""
        return bool(getattr(self.properties.get("sizing"), "data", False))


def host_ops(block: Block) -> Iterator[Op]:
    """The ops of `block` and of the `Control` ops in it, in order, and none inside any other."""
    for op in ops_of(block):
        yield op
        for region in op.regions if isinstance(op, Control) else ():
            yield from host_ops(region.block)
