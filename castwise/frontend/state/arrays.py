"""The arrays that exist outside a trace, and which of them share memory.

An argument, or an array that is state, is an input of the program, and the code holds a tracer for
it. Any other NumPy array is a constant, and the code holds the array itself. When a traced value is
written into a constant, a tracer takes its place, and that of its views, from then on.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from castwise.dialects.function import Port
from castwise.errors import ArgumentError, SharedMemoryError, TraceError
from castwise.frontend import overlap
from castwise.frontend.arguments import ArrayKind, kind_of_array
from castwise.frontend.python.equality import Content
from castwise.frontend.state import views
from castwise.frontend.state.changes import kind_change
from castwise.frontend.state.records import Experience
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.extents import Shape
from castwise.ir.types import Tensor
from castwise.runtime.device_array import DeviceArray

_ON_DEVICE = "((d := {0}._data).dtype, d.shape, d.device, {0}._scalar) == {1}"


def _state_change(kind: Any, array: Any) -> str:
    return kind_change(kind, kind_of_array(array))


class Root(NamedTuple):
    """An array, and the tracer that stands for it."""

    real: Any
    tracer: Tracer
    slot: Slot | None
    """None if the traced code has made the array."""
    name: str

    @property
    def written(self) -> bool:
        return self.tracer.cell.first_write is not None


class Constant(NamedTuple):
    real: NDArray[Any]
    slot: Slot
    content: Content
    """As it was before the trace."""
    name: str
    path: tuple[Hashable, ...]


def _compacted(values: Any, axes: tuple[int, ...]) -> Any:
    return values[tuple(slice(1 if axis in axes else None) for axis in range(values.ndim))]


def array_input(
    trace: Trace, slot: Slot, kind: ArrayKind, name: str, *, known: bool = False, dims: Shape = ()
) -> Tracer:
    dims = dims or tuple(map(trace.symbols.fresh, kind.shape))
    stored = tuple(1 if axis in kind.repeated else extent for axis, extent in enumerate(dims))
    source = slot
    if kind.repeated:
        source = trace.tape.record(trace.values, _compacted, slot, kind.repeated)
    port = Port(name, order=kind.order)
    tracer = Tracer(trace.input(slot, Tensor(kind.dtype, stored), port, source, known=known))
    tracer.cell.order, tracer.cell.strides, tracer.scalar = kind.order, kind.strides, kind.scalar
    if kind.swapped:
        trace.swapped.add(tracer.cell.node)
    return primitives.broadcast(tracer, dims) if kind.repeated else tracer


def is_compilable(array: Any) -> bool:
    if isinstance(array, DeviceArray):
        return True
    return type(array) is np.ndarray and dtypes.is_supported(array.dtype)


def _owner(array: NDArray[Any]) -> NDArray[Any]:
    """The outermost array that it is a view of."""
    owner = base = array
    while (base := getattr(base, "base", None)) is not None:  # type: ignore[assignment]
        owner = base if type(base) is np.ndarray else owner
    return owner


def _place_in(whole: NDArray[Any], view: NDArray[Any]) -> tuple[Any, ...]:
    offset = view.ctypes.data - whole.ctypes.data
    return offset, view.shape, view.strides, view.dtype, whole.strides, view.flags.writeable


class Arrays:
    def __init__(self, trace: Trace, experience: Experience) -> None:
        self._trace, self._experience = trace, experience
        self.views: dict[int, tuple[Tracer, Slot]] = {}
        """By their ids, the tracers for outside arrays that are views of a root."""
        self.arguments: list[Root] = []
        self.state: list[Root] = []
        self.lifted: list[Root] = []
        """Constants that a traced value was written into."""
        self.constants: list[Constant] = []
        self.in_matrices: list[NDArray[Any]] = []
        """Those that a sparse matrix on the host holds. SciPy would miss a write to a tracer."""
        self._shared: list[Root] = []
        """The roots whose memory the code can also reach through a plain array."""
        self._exposed: set[Slot] = set()
        """The constants that NumPy may have written to."""
        self._aliased = False
        """Two arrays that were reached separately share memory."""

    def roots(self) -> list[Root]:
        return [*self.arguments, *self.state, *self.lifted]

    def add_constant(self, slot: Slot, name: str, path: tuple[Hashable, ...]) -> None:
        array = self._trace.values[slot]
        if self._experience.shares_memory and type(array) is np.ndarray:
            self._add_owner(slot, name)
        content = self._trace.tape.expect_content(slot, array)
        self.constants.append(Constant(array, slot, content, name, path))
        for root in self.roots():
            if overlap.overlaps(root.real, array):
                self._share(root)

    def add_state(self, slot: Slot, name: str, dims: Shape = ()) -> Tracer:
        """With `dims`, the caller sees to it that the array has those, and is contiguous."""
        trace, array = self._trace, self._trace.values[slot]
        if self._experience.shares_memory and type(array) is np.ndarray:
            self._add_owner(slot, name)
        for root in self.roots():
            if root.real is array and root.slot is not None:
                trace.tape.expect_object(slot, root.slot)
                return root.tracer
            if isinstance(array, np.ndarray) and overlap.overlaps(root.real, array):
                if root.slot is not None and (recipe := views.recipe_between(root.real, array)):
                    trace.guard(trace.tape.record(trace.values, _place_in, root.slot, slot))
                    view: Tracer = recipe(root.tracer)[...]
                    self.views[id(view)] = view, slot
                    return view
                self._aliased = True
        kind = kind_of_array(array)
        change = functools.partial(_state_change, kind)
        if dims:
            trace.tape.check("{}.dtype == {}", slot, array.dtype, change=change)
        elif isinstance(array, DeviceArray):
            trace.tape.check(_ON_DEVICE, slot, kind, change=change)
        else:
            trace.tape.check("{}({}) == {}", kind_of_array, slot, kind, change=change)
        with trace.outermost():
            name_in_ir = f"captured{len(trace.inputs)}"
            tracer = array_input(trace, slot, ArrayKind(*kind), name_in_ir, known=True, dims=dims)
        self.state.append(root := Root(array, tracer, slot, name))
        if any(overlap.overlaps(array, each.real) for each in self.constants):
            self._share(root)
        return tracer

    def _add_owner(self, slot: Slot, name: str) -> None:
        trace, array = self._trace, self._trace.values[slot]
        owner = _owner(array)
        if owner is not array and is_compilable(owner) and views.recipe_between(owner, array):
            self.add_state(trace.tape.record(trace.values, _owner, slot), name)

    def _share(self, root: Root) -> None:
        self._aliased = True
        if not any(root is each for each in self._shared):
            self._shared.append(root)

    @property
    def redirects(self) -> bool:
        return bool(self._shared)

    def current(self, array: NDArray[Any], *, to_write: bool = False) -> Any:
        """`array`, or the tracer that has its elements now."""
        for root in self._shared:
            if (to_write or root.written) and overlap.overlaps(root.real, array):
                return self._view(root, array)
        return array

    def _view(self, root: Root, array: NDArray[Any]) -> Any:
        if (recipe := views.recipe_between(root.real, array)) is None:
            raise SharedMemoryError(
                f"this array shares memory with {root.name}, which the function writes to; "
                "take the view after the write, or use a copy"
            )
        return recipe(root.tracer)

    def lift(self, array: NDArray[Any]) -> Any:
        """The tracer into which to write in place of `array`."""
        found = self.current(array, to_write=True)
        if found is not array or not (is_compilable(array) and array.size):
            return found
        if not array.flags.writeable:
            raise ArgumentError("assignment destination is read-only; copy it first")
        if any(overlap.overlaps(each, array) for each in self.in_matrices):
            raise TraceError(
                "traced values cannot be written into a sparse matrix that SciPy has worked on; "
                "make one of them, as in csr_array((values, indices, indptr), shape)"
            )
        around = [each for each in self.constants if overlap.overlaps(each.real, array)]
        if around:
            whole, slot, _, name, _ = max(around, key=lambda each: each.real.size)
            self._aliased |= len(around) > 1
        else:
            whole = _owner(array) if _owner(array).dtype == array.dtype else array
            slot, name = None, "another"
        with self._trace.outermost():
            root = Root(whole, primitives.asarray(whole).copy(), slot, name)
        root.tracer.scalar = False
        self.lifted.append(root)
        self._shared.append(root)
        return self._view(root, array)

    def expect_write(self, array: NDArray[Any]) -> None:
        """NumPy may be about to write to `array`."""
        self._trace.need_certainty("this may write to a NumPy array that castwise does not follow")
        self.expose(array)

    def expose(self, array: NDArray[Any]) -> None:
        """Like `expect_write`, where the caller will see for itself whether that happened."""
        hit = (c for c in self.constants if np.may_share_memory(c.real, array))
        self._exposed.update(each.slot for each in hit)

    def undo_host_writes(self) -> list[tuple[Constant, NDArray[Any]]]:
        """Restores the constants that NumPy has written to, and gives what it had left in them."""
        # Only those that this code may have written to: other threads' writes must stay.
        ours = [c for c in self.constants if c.slot in self._exposed and c.real.flags.writeable]
        ours = [c for c in ours if c.real.shape == c.content.form[0]]
        changed = [(c, c.real.copy()) for c in ours if not c.content.matches(c.real)]
        for constant, _ in changed:
            constant.real[...] = constant.content.values()
        return changed

    def guard_writes(self, on_host: list[Constant]) -> None:
        """Makes sure, now and in later calls, that no write has missed an array that shares it."""
        tape, inputs = self._trace.tape, [*self.arguments, *self.state]
        targets = [root for root in self.roots() if root.written and root.slot is not None]
        if not ((self.state or self.constants) and (targets or on_host)):
            return
        pairs = itertools.chain(
            itertools.product(on_host, inputs),
            itertools.product(targets, self.state),
            itertools.product([root for root in self.state if root.written], self.arguments),
        )
        for target, other in pairs:
            if target is not other and overlap.overlaps(target.real, other.real):
                raise SharedMemoryError(
                    f"{other.name} shares memory with {target.name}, which the function writes "
                    "to; take the view inside the function, or keep a copy"
                )
        for root in targets:
            if isinstance(root.real, np.ndarray) and root.real.flags.writeable:
                tape.check("{}.flags.writeable", root.slot)
        written = dict.fromkeys([*(r.slot for r in targets), *(c.slot for c in on_host)])
        every = dict.fromkeys(
            [*written, *(r.slot for r in inputs), *(c.slot for c in self.constants)]
        )
        slots = [slot for slot in every if slot is not None]
        if self._aliased or not overlap.apart(
            len(written), *(self._trace.values[s] for s in slots)
        ):
            cause = "writes to an array that shares memory with another that it uses"
            tape.unchecked = tape.unchecked or (self._trace.place, cause)
        else:
            tape.require(overlap.apart, len(written), *slots)
