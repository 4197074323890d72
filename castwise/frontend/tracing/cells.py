"""The blocks of memory that a trace's arrays lie in.

After `if c: x = y`, or a loop that assigns `x`, the data decides which memory `x` is. It gets a
cell of its own, which is kin to each that it may be, and the device computes which one that is.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES
from castwise.errors import Place, TraceError
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.layouts import Order
from castwise.frontend.tracing.node import Node, Region
from castwise.ir.dtypes import BOOL, I32
from castwise.ir.types import Tensor

IDENTITY = Tensor(I32)
_MAX_TOLD = 4
_UNKNOWN = (
    "the data decides whether this array is the one that was written to under another name; "
    "assign a copy, or write into one array with x[...] = value"
)


class State(NamedTuple):
    """What a loop or a branch can change of a `Cell`."""

    node: Node
    stale: bool
    first_write: int | None
    written_at: Place | None

    def after(self, ends: Sequence[State], node: Node) -> State:
        """The state after an op whose regions end in `ends`."""
        first = next((each for each in ends if each.first_write is not None), self)
        return first._replace(node=node, stale=any(each.stale for each in ends))


@dataclass(eq=False, slots=True)
class Cell:
    trace: Trace
    node: Node
    order: Order = ()
    """The axes from slowest to fastest, if NumPy would not hold them in C order."""
    strides: tuple[int, ...] = ()
    """In elements, of an array that is contiguous in no order."""
    first_write: int | None = None
    last_read: int = -1
    """Both are counts of the trace's ops. An argument that is read after another was written to
    must not overlap that one."""
    written_at: Place | None = None
    region: Region = field(init=False)
    """Where it was made."""
    kin: dict[Cell, None] = field(default_factory=dict)
    """The cells that may be the same memory, as the data decides after `if c: x = y`."""
    stale: bool = False
    """One of those was written to, so its content is not known."""
    origin: Node | int | None = None
    is_whole: bool = True
    """It is no part of one of its kin."""
    is_python: Any = False
    """Of a scalar: a traced bool, true where the data has made it one of Python's numbers."""
    copied_for: str = ""
    """An object that would share its memory in NumPy, but holds a copy. No write could reach it."""

    def __post_init__(self) -> None:
        self.region = self.trace.graph.region

    @property
    def state(self) -> State:
        return State(self.node, self.stale, self.first_write, self.written_at)

    @state.setter
    def state(self, state: State) -> None:
        self.node, self.stale, self.first_write, self.written_at = state

    @property
    def content(self) -> Node:
        if self.stale:
            raise TraceError(_UNKNOWN, self.written_at)
        return self.node

    def change(self, state: State) -> None:
        if (trace := self.trace).regions and self.region is not trace.graph.region:
            trace.regions[-1].cells.setdefault(self, self.state)
        self.state = state

    def write(self, node: Node, *, stale: bool = False) -> None:
        if self.copied_for:
            raise TraceError(f"this write cannot reach the {self.copied_for}; make that afterwards")
        trace, (_, _, first_write, place) = self.trace, self.state
        trace.ops += 1
        if first_write is None:
            first_write, place = trace.ops, trace.here()
        self.change(State(node, self.stale or stale, first_write, place))

    def spoil(self) -> None:
        if self.region.open and not self.stale:
            self.write(self.node, stale=True)

    def relate(self, others: Iterable[Cell]) -> None:
        for other in others:
            self.kin[other] = other.kin[self] = None

    def identity(self) -> Node:
        """A number that two cells share if they are the same memory."""
        if self.origin is None:
            self.origin = self.trace.identities = self.trace.identities + 1
        if isinstance(self.origin, Node):
            return self.origin
        return self.trace.add(array.ConstantOp, (), IDENTITY, value=array.literal(self.origin, I32))

    def _comparable(self, other: Cell) -> bool:
        whole = self.is_whole and other.is_whole and other.region.open and not other.stale
        return whole and self.trace.dims(self.node) == self.trace.dims(other.node)

    def _or_that_of(self, other: Cell, node: Node) -> tuple[Node, Node]:
        """Whether this is `other`, and then its content, or else `node`."""
        add = self.trace.add
        same = add(OP_CLASSES["equal"], [self.identity(), other.identity()], Tensor(BOOL))
        return same, add(OP_CLASSES["where"], [same, other.node, node], node.type)

    def tell_kin(self) -> None:
        """Of a write. In a loop that would cost a pass over each of them for every write."""
        kin = [other for other in self.kin if other.region.open and not other.stale]
        exact = len(kin) <= _MAX_TOLD and not self.trace.in_loop
        for other in kin:
            if exact and other._comparable(self) and other is not self:
                other.write(other._or_that_of(self, other.node)[1])
            else:
                other.spoil()

    def final_content(self) -> Node:
        """If it is stale, one of its kin may turn out to be it, as after `a, b = b, a`."""
        sources = [other for other in self.kin if self.stale and self._comparable(other)]
        if not sources:
            return self.content
        add, node, missed = self.trace.add, self.node, None
        for other in sources:
            same, node = self._or_that_of(other, node)
            differs = add(OP_CLASSES["logical_not"], [same], same.type)
            missed = add(OP_CLASSES["logical_and"], [missed or differs, differs], same.type)
        self.trace.fail(missed, (), TypeError, _UNKNOWN, retry=True, place=self.written_at)
        return node
