"""The state of the trace that this thread is recording."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from castwise.dialects.array import BindOp, CheckOp, ConstantOp
from castwise.dialects.function import Port
from castwise.dialects.promotion import Mode
from castwise.errors import Place, TraceError, printable
from castwise.frontend.python import frames
from castwise.frontend.tracing.graph import Graph, Node
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.symbols import Symbols
from castwise.frontend.tracing.tape import Slot, Tape
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Index, Shape
from castwise.ir.op import Op
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.runtime.device_array import DeviceArray

MAX_OPS = 50_000


class TooManyOps(TraceError):
    """Unrolled loops have made the program too long."""


@dataclass
class Scope:
    """A loop's body or a branch's side, while it is traced. All that it does will be undone."""

    opaque: set[int]
    """The ids of the older objects whose state could not be put back."""
    watch: Callable[[Any], None]
    """Takes an older container that the trace has only now come to."""
    cells: dict[Any, Any] = field(default_factory=dict)
    """The older memory that it has changed, each with the state that it had."""
    append: Callable[[Any, Any], bool] | None = None
    """A loop's takes an item for a list, if that list is older than the loop."""
    steps: float = 1
    """About how many the longest nest of loops in it takes."""
    transform: str = ""
    """If it is no step or side but a function under a transform, the name of that."""


class Input(NamedTuple):
    """An argument of the compiled function."""

    node: Node
    port: Port
    source: Any
    """The `Slot` that holds it in each call, or the value itself."""


def _has_version(array: DeviceArray, version: object) -> bool:
    return array._version() is version


def _fail_unless_equal(owner: weakref.ref[Trace], left: Index, right: Index) -> None:
    """A finished program keeps its `Symbols`, which must not keep the trace and its arguments."""
    trace = owner()
    assert trace is not None
    when = "at this step" if trace.in_loop else "for this data"
    message = f"shape mismatch: the lengths of these arrays do not match {when}"
    trace.fail(None, [Condition(left, "!=", right)], ValueError, message, retry=True)


class Trace:
    def __init__(self, mode: Mode, leaves: Sequence[Any], place: Place, library: Library) -> None:
        self.library = library
        """The functions that can be called on this trace's values."""
        self.declared_mode = self.mode = mode
        """`mode` differs from the declared one inside a nested `jit`."""
        self.place = place
        """Where the function is defined."""
        self.root: FrameType | None = None
        self.graph = Graph()
        self.symbols = Symbols(functools.partial(_fail_unless_equal, weakref.ref(self)))
        self.tape = Tape(len(leaves))
        self.values = list(leaves)
        """What each slot holds in this call."""
        self.inputs: dict[Hashable, Input] = {}
        self.swapped: set[Node] = set()
        """The inputs whose bytes the user has in the other order than the device."""
        self.reshaped: list[Any] = []
        """The tracers whose `shape` has been assigned."""
        self.checks: dict[Node, str] = {}
        """The `array.check` nodes, each with its `raises`."""
        self.retried: set[str] = set()
        """The `raises` of those that Python would not raise, and that unrolling may avoid."""
        self.outgrown: dict[str, tuple[Place, int]] = {}
        """By the `raises` of a check that a list has room, or of a hope: its place and the room."""
        self.outgrew: Mapping[Place, int] = {}
        """The places at which such a check has failed in an earlier call, with their new room."""
        self.regions: list[Scope] = []
        """The loops and branches that are being traced, from the outermost."""
        self.catching: list[Callable[[type[BaseException]], bool]] = []
        """For each `try` of the user's that is running: whether it might catch such an error."""
        self.forced = False
        """The traced code has seen the value of a number that changes between calls."""
        self.is_lazy = False
        """Its arrays are only outlined, as Dask's are, so no count can be read from them."""
        self.straight = False
        """It may be cut into pieces, so the library should add no loop that the data steers."""
        self.has_shortcuts = False
        """The library has added what it would have left out of a `straight` trace."""
        self.thorough = False
        """Every array that NumPy computes for code without source is made a tracer."""
        self.follower: Any = None
        """What the hooks in the user's rewritten code turn to."""
        self.paused_follower: Any = None
        """The follower, while `follower` is None because code runs that is not followed."""
        self.has_pending_writes: Callable[[], bool] = bool
        """Whether the code has written to something outside, which has not got it yet."""
        self.pullback: tuple[Any, dict[int, Slot]] | None = None
        """Gradients for a later call to compute, and the slots for their cotangents."""
        self.open_gradients = 0
        """How many functions that are to be differentiated are running."""
        self.loose_numbers = self.identities = 0
        self.evaluated: dict[Node, Any] = {}
        self.ops = 0

    @property
    def volatile(self) -> bool:
        """It depends on what cannot be checked, such as a random draw, so it serves one call."""
        return self.tape.unchecked is not None

    @volatile.setter
    def volatile(self, value: bool) -> None:
        """The line that first sets it is kept, for the log."""
        if value and self.tape.unchecked is None:
            self.tape.unchecked = self.here(), "uses something that castwise cannot follow"

    @property
    def loose(self) -> bool:
        """Whether a number that the code has computed may be another in the next call."""
        return self.forced or bool(self.symbols.read)

    @property
    def in_loop(self) -> bool:
        return any(scope.append for scope in self.regions)

    def source_of(self, node: Node) -> Any:
        """Where the host has the value of an input, or else None."""
        return next((each.source for each in self.inputs.values() if each.node is node), None)

    def here(self) -> Place:
        return frames.user_place(self.place, self.root)

    def add(
        self, op: type[Op] | None, operands: Sequence[Node], tensor: Tensor, **fields: Any
    ) -> Node:
        self.ops += op is not ConstantOp
        if self.ops > MAX_OPS:
            raise TooManyOps(
                f"this function traces to more than {MAX_OPS:,} ops, since a loop in it has to be "
                "unrolled; compile the loop's body alone, and keep the loop outside it"
            )
        return self.graph.add(op, operands, tensor, tuple(fields.items()), self.here())

    def input(
        self, key: Hashable, tensor: Tensor, port: Port, source: Any, *, known: bool = True
    ) -> Node:
        if key not in self.inputs:
            self.inputs[key] = Input(
                self.graph.input(tensor, self.place, known=known), port, source
            )
        return self.inputs[key].node

    @contextlib.contextmanager
    def outermost(self) -> Iterator[None]:
        """For what existed before the function was called, wherever the code first meets it."""
        regions, self.regions = self.regions, []
        try:
            with self.graph.within(self.graph.top):
                yield
        finally:
            self.regions = regions

    def need_certainty(self, what: str) -> None:
        """`what` is about to happen, and cannot be undone or left to the device."""
        if self.regions:
            where = self.regions[-1].transform or "a loop or a branch that runs on the device"
            raise TraceError(f"{what}, which cannot be done in {where}")

    def need_a_run(self, what: str) -> None:
        """Like `need_certainty`, for what may happen once on behalf of all the items of a batch."""
        if not all(scope.transform for scope in self.regions):
            self.need_certainty(what)

    def bind(self, node: Node, limit: Index, *, sizing: bool = False) -> Index:
        """A moving name for the scalar integer `node`, clamped to below `limit`."""
        name = self.symbols.enter("b", limit)
        fields = {"over": ((name.text, limit),), **({"sizing": True} if sizing else {})}
        self.graph.define(name.text, self.add(BindOp, [node], node.type, **fields))
        return name

    def fail(
        self,
        flag: Node | None,
        conditions: Sequence[Condition],
        error: type[BaseException],
        message: str,
        retry: bool = False,
        place: Place | None = None,
    ) -> str:
        """Makes the call raise here, if `flag` is true and all `conditions` hold.

        With `retry`, Python itself would go on, and the function is traced again with its loops
        unrolled. It gives the check's `raises`.
        """
        if not retry and any(catches(error) for catches in self.catching):
            raise TraceError(
                f"the data decides whether {error.__name__} is raised here, and an enclosing `try` "
                "or `with` could catch it; test the condition with `if`, or catch it outside"
            )
        raises = self.check(flag, conditions, error, message, place)
        if retry:
            self.retried.add(raises)
        return raises

    def check(
        self,
        flag: Node | None,
        conditions: Sequence[Condition],
        error: type[BaseException],
        message: str,
        place: Place | None = None,
    ) -> str:
        """Like `fail`, whatever `try` there may be."""
        raises = printable(f"{error.__name__}: {place or self.here()}: {message}")
        operands = [] if flag is None else [flag]
        node = self.add(CheckOp, operands, Tensor(BOOL), when=tuple(conditions), raises=raises)
        self.checks[node] = raises
        return raises

    def may_hope(self) -> bool:
        """Whether no call has yet failed a `hope` at this place of the user's."""
        return self.here() not in self.outgrew

    def hope(self, flag: Node | None, conditions: Sequence[Condition], what: str) -> None:
        """Assumes the usual, cheaper case. A call in which the test passes is traced again."""
        message = (
            f"this program was lowered on the assumption that {what}; "
            "call the compiled function with such data once, and lower it again"
        )
        raises = self.check(flag, conditions, ValueError, message)
        self.outgrown[raises] = self.here(), 1

    def dims(self, node: Node) -> Shape:
        return self.symbols.resolve_all(node.type.shape)

    def guard(self, slot: Slot) -> Any:
        """The value in `slot`, on which the trace is now specialised."""
        value = self.values[slot]
        if self.root is not None:  # else the function has returned, and no line of it runs
            self.tape.needed_at.setdefault(slot, self.here())
        if isinstance(value, DeviceArray):
            self.tape.require(_has_version, slot, value._version())
            return value._data.download()
        if isinstance(value, np.ndarray):
            return self.tape.expect_content(slot, value).values()
        self.tape.expect(slot, value)
        return value

    def force(self, slot: Slot) -> Any:
        """Like `guard`, for a value from which the traced code may go on to compute others."""
        self.forced = True
        return self.guard(slot)


class _Thread(threading.local):
    trace: Trace | None = None


THREAD = _Thread()


def escaped() -> TraceError:
    return TraceError(
        "a traced value was kept, and is used outside the call that made it; "
        "return it from the compiled function instead of storing it"
    )


def current() -> Trace:
    if THREAD.trace is None:
        raise escaped()
    return THREAD.trace


@contextlib.contextmanager
def recording(trace: Trace | None) -> Iterator[None]:
    outer, THREAD.trace = THREAD.trace, trace
    try:
        yield
    finally:
        THREAD.trace = outer
