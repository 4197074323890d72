"""One random generator in a trace: where its state is, and the draws that have been made from it.

The device's draws change a cell, which loops and branches carry like any other. The host makes its
own draws before the kernels run, so it must first get past those that the device makes before them.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.dialects import array
from castwise.dialects.function import Port
from castwise.errors import Place, TraceError
from castwise.frontend.numpy.random.methods import python_number
from castwise.frontend.numpy.random.standard import DRAWN, Stream
from castwise.frontend.python import classes, containers, trees
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state import scripts
from castwise.frontend.state.scripts import Call, Form, Operand, Repeated
from castwise.frontend.tracing import operands, primitives
from castwise.frontend.tracing.cells import Cell
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.node import Node, Region
from castwise.frontend.tracing.scalars import HostScalar
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents, pcg64, ranges
from castwise.ir.dtypes import F32, F64, U64, DType
from castwise.ir.extents import Expr, Index, Shape
from castwise.ir.index_maps import flatten
from castwise.ir.types import Tensor

_PYTHON = (bool, int, float)
_MOST_BYTES = 2**30
"""Of the draws that the host makes for all the steps of a loop."""


class _Entry(NamedTuple):
    region: Region
    place: Place
    method: str
    arguments: Any
    """The positional and the named ones."""
    form: Form | None = None
    """Of the result, if the host makes it."""
    inputs: Sequence[tuple[Hashable, int, DType | None]] = ()
    """For each input that it fills: the key, 0 for results or 1 for states, and any cast."""


def _as_it_is(leaf: Any) -> Any:
    """Later writes do not reach it."""
    return leaf.copy() if type(leaf) in (Tracer, np.ndarray) else leaf


def _slot_of(trace: Trace, leaf: Any) -> Slot | None:
    """Where the host has an array that is still as it came in."""
    source = trace.source_of(leaf.node) if isinstance(leaf, Tracer) else None
    return source if type(source) is Slot else None


def host_value(trace: Trace, leaf: Any, method: str) -> Any:
    """An argument of a call that the host makes: a `Slot`, or else a constant."""
    if type(leaf) is HostScalar:
        return leaf.slot
    if isinstance(leaf, Expr):
        if trace.symbols.moves(leaf):
            raise _too_early(method)
        return trace.symbols.value(leaf)
    if (slot := _slot_of(trace, leaf)) is not None:
        return slot
    if is_stand_in(leaf):
        if not leaf.known:
            raise _too_early(method)
        return leaf.forced("") if isinstance(leaf, Tracer) else leaf.forced()
    if not (classes.is_plain(leaf) or isinstance(leaf, type | np.ndarray)):
        raise TraceError(f"{method} cannot be compiled with a {type(leaf).__name__}")
    return leaf


class FollowedStream(Stream):
    def __init__(self, trace: Trace, source: Slot, note: Callable[[str, Place], None]) -> None:
        self._note = note
        self._trace, self.source = trace, source
        """A bit generator, or a `RandomState`."""
        self.start = self._known = self._step(scripts.state_of, source)
        """The second is the state after the draws that the host has been through."""
        self._entries: list[_Entry] = []
        self._cell: Tracer | None = None
        self._overshoots = False
        self._shapes: dict[Hashable, Shape] = {}
        """A draw has the same extents in each trial of a loop, or the loop would never settle."""
        state = trace.values[self.start]
        trace.guard(self._step(operator.getitem, self.start, "bit_generator"))
        self.is_legacy = "gauss" in state
        if state["bit_generator"] == "PCG64" and not self.is_legacy:
            words, port = self._step(pcg64.packed, self.start), Port(f"state{len(trace.inputs)}")
            tensor = Tensor(U64, (pcg64.STATE_WORDS,))
            with trace.outermost():
                self._cell = Tracer(trace.input(words, tensor, port, words, known=False))
            self.on_device = True

    def _step(self, function: Any, *given: Any) -> Slot:
        return self._trace.tape.record(self._trace.values, function, *given)

    @property
    def state(self) -> Tracer:
        assert self._cell is not None
        return self._cell.copy()

    def keeps_state_in(self, cell: Cell) -> bool:
        return self._cell is not None and self._cell.cell is cell

    def advance(self, state: Tracer, method: str, shape: Shape, **options: Any) -> None:
        trace = self._trace
        primitives.assign(self._cell, state)
        self._note("on the device", trace.here())
        arguments = trees.map_leaves(_as_it_is, ((), {**options, "size": tuple(shape)}))
        self._entries.append(_Entry(trace.graph.region, trace.here(), method, arguments))

    # The host's draws

    def may_be_steered(self) -> bool:
        top = self._trace.graph.top
        unsure = (each.region is not top or self.lacks(each.arguments) for each in self._entries)
        return self.on_device and (bool(self._trace.regions) or any(unsure))

    def lacks(self, *tree: Any) -> bool:
        return any(
            self._trace.symbols.moves(leaf)
            if isinstance(leaf, Expr)
            else is_stand_in(leaf) and not leaf.known and _slot_of(self._trace, leaf) is None
            for leaf in containers.within(tree)
        )

    def _call(self, entry: _Entry, slots: list[Slot]) -> Call:
        leaves, structure = trees.flatten(entry.arguments)
        for k, leaf in enumerate(leaves):
            leaves[k] = value = host_value(self._trace, leaf, entry.method)
            if type(value) is Slot:
                leaves[k] = Operand(len(slots))
                slots.append(value)
        return Call(entry.method, structure, leaves, entry.form)

    def _steps(self, method: str) -> tuple[Index, int]:
        """Which time this is that the draw is made, and how often it is made."""
        trace, symbols = self._trace, self._trace.symbols
        names = trace.graph.counters()
        counts = [symbols.resolve(symbols.moving[name]) for name in names]
        fixed = len(names) == len(trace.regions) and not symbols.moves(*counts)
        if not fixed or ranges.UNBOUNDED in counts or 0 in (symbols.larger(n, 0) for n in counts):
            raise _uncounted(method)
        number = flatten([extents.symbol(name) for name in names], counts)
        return number, symbols.value(extents.product(counts))

    def draw(self, method: str, args: Any, kwargs: Any, *, narrows: bool) -> Any:
        trace, arguments = self._trace, trees.map_leaves(_as_it_is, (tuple(args), kwargs))
        entry = _Entry(trace.graph.region, trace.here(), method, arguments)
        (number, times), slots = self._steps(method), list[Slot]()
        call = self._call(entry, slots)
        try:
            given = (trace.values[slot] for slot in (self._known, *slots))
            form = Form.of(sample := scripts.result_of(call, *given))
        except Exception:
            self._step(scripts.result_of, call, self._known, *slots)  # later calls must raise too
            raise
        if sample is not None and not dtypes.is_supported(form.dtype):
            raise TraceError(f"{method} gives a {form.kind.__name__} that is no array of numbers")
        if times > 1 and times * math.prod(form.shape) * form.dtype.itemsize > _MOST_BYTES:
            raise TraceError(
                f"the host would draw over 1 GiB with {method} for the steps of this loop; "
                "compile the loop's body alone, and keep the loop outside it"
            )
        self._note(f"{method} is drawn on the host in each call", entry.place)
        inputs: list[tuple[Hashable, int, DType | None]] = []

        def table(part: int, dtype: DType, shape: Shape, cast: bool = False) -> Node:
            key = ("drawn", len(trace.inputs))
            inputs.append((key, part, dtype if cast else None))
            port = Port(f"drawn{len(trace.inputs)}")
            return trace.input(key, Tensor(dtype, (rows, *shape)), port, None, known=False)

        def row(node: Node) -> Tracer:
            shape = trace.dims(node)[1:]
            at = [number if times > 1 else 0, *extents.axis_symbols(len(shape))]
            return primitives.view(Tracer(node), at, shape).copy()

        rows, result = trace.symbols.fresh(times), None
        if self._cell is not None:
            primitives.assign(self._cell, row(table(1, U64, (pcg64.STATE_WORDS,))))
        if sample is not None:
            if (key := (entry.place, form.shape)) not in self._shapes:
                self._shapes[key] = tuple(map(trace.symbols.fresh, form.shape))
            shape = self._shapes[key]
            node = table(0, form.dtype, shape)
            if form.dtype == F64 and narrows and _is_narrow(trace):
                node = operands.with_twin(table(0, F32, shape, cast=True), node, DRAWN)
            result = row(node)
            result.scalar = form.kind is not np.ndarray
        self._entries.append(entry._replace(form=form, inputs=inputs))
        if not trace.regions:
            self.catch_up()
        return python_number(result) if result is not None and form.kind in _PYTHON else result

    def _loops_around(self, entry: _Entry) -> list[Node] | None:
        """The ops that hold it, from the outermost. None if it was made in a trial that is gone."""
        graph, region, found = self._trace.graph, entry.region, list[Node]()
        while region is not graph.top:
            if region.owner is None:
                return None
            found.insert(0, graph.nodes[region.owner])
            region = found[0].region
        return found

    def _count(self, op: Node, method: str, *, is_last: bool) -> int:
        """The last loop may end early. The host draws for all steps; the cell has the state."""
        fields, symbols = dict(op.fields), self._trace.symbols
        if op.op not in (array.LoopOp, array.VmapOp) or symbols.moves(fields["over"][0][1]):
            raise _uncounted(method)
        if fields.get("guarded"):
            if not (is_last and self.on_device):
                raise _uncounted(method)
            self._overshoots = True
        return max(symbols.value(fields["over"][0][1]), 0)

    def catch_up(self) -> None:
        """Takes the host as far as its last draw. No loop or branch may be open."""
        nested = ((entry, self._loops_around(entry)) for entry in self._entries)
        live = [(entry, ops) for entry, ops in nested if ops is not None]
        own = [k for k, (entry, _) in enumerate(live) if entry.form is not None]
        self._entries = [entry for entry, _ in live]
        if not own:
            return
        (last, around), end = live[own[-1]], own[-1] + 1
        while around and end < len(live) and live[end][1][:1] == around[:1]:
            end += 1
        script: list[Call | Repeated] = []
        loops: dict[Node, Repeated] = {}
        slots: list[Slot] = []
        for entry, ops in live[:end]:
            lines = script
            try:
                for op in ops:
                    if op not in loops:
                        count = self._count(op, last.method, is_last=[op] == around[:1])
                        loops[op] = Repeated(count, [])
                        lines.append(loops[op])
                    lines = loops[op].script
                lines.append(self._call(entry, slots))
            except TraceError:
                raise _uncounted(last.method, last.place) from None
            if entry.form is None:
                self._note("the host goes past these numbers too, to a later draw", entry.place)
        played = self._step(scripts.play, script, self._known, *slots)
        self._known, self._entries = self._step(operator.getitem, played, 0), self._entries[end:]
        for number, k in enumerate(own):
            for key, part, dtype in live[k][0].inputs:
                slot = self._step(operator.getitem, played, 1 + 2 * number + part)
                slot = slot if dtype is None else self._step(dtypes.cast, slot, dtype)
                self._trace.inputs[key] = self._trace.inputs[key]._replace(source=slot)

    def final_state(self) -> Node | Slot | None:
        """After `catch_up`. None if nothing was drawn."""
        if self._entries or self._overshoots:
            return self.state.node
        return None if self._known == self.start else self._known


def _is_narrow(trace: Trace) -> bool:
    return trace.mode.name != "numpy" and trace.mode.working == F32


def _too_early(method: str) -> TraceError:
    return TraceError(
        f"{method} is called on the host before the kernels run, so it cannot take what they "
        "compute; pass that in as an argument"
    )


def _uncounted(method: str, place: Place | None = None) -> TraceError:
    return TraceError(
        f"{method} is a random draw that the host makes before the kernels run, but the data "
        "decides how many draws this generator has made by then; draw it earlier, or from a "
        "generator of its own before the loop or the branch, or use default_rng's random, uniform, "
        "integers, normal or exponential, which the device draws",
        place,
    )
