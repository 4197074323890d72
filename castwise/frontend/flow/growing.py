"""Makes an array of what a loop appends to an older list: each item goes into the next row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from castwise.errors import Place, TraceError
from castwise.frontend.flow import forms, trials
from castwise.frontend.flow.forms import Array, Mismatch, Number
from castwise.frontend.flow.joining import Joiner
from castwise.frontend.python import trees
from castwise.frontend.state.frozen import Snapshot
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.runs import Column, GrownList, Hidden, Nested, Run, parts_of, record_of
from castwise.frontend.tracing import indices, numbers, operands, primitives
from castwise.frontend.tracing.aliasing import Affine, Cell
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents, ranges
from castwise.ir.extents import Expr, Index
from castwise.ir.sizes import Condition

_FIRST_ROWS, _FIRST_BYTES = 4096, 1 << 24
"""Of a list whose length the data decides. A call that needs more is made again with more."""
_MAX_EARLIER = 16
"""If the list had no more items than this, the loop can read them too."""


class _Layout(NamedTuple):
    record: Any
    leaves: tuple[Number | Array, ...]
    each_step: int
    """How many items every step appends. 0 if that varies."""
    is_exact: bool
    """The number of steps is known when the loop begins, too."""


class Growth:
    """One list in one loop. `count` is None for a `while`, which has no counter."""

    def __init__(
        self,
        outside: Outside,
        items: list[Any],
        joiner: Joiner,
        counter: Expr,
        count: Index | None,
        place: Place,
    ) -> None:
        self._joiner = joiner
        self._outside, self._trace, self.items = outside, outside.trace, items
        self._counter, self._count, self._place = counter, count, place
        self._layout: _Layout | None = None
        self._columns: list[Column] = []
        self._earlier: int | None = None
        """How many rows repeat the items that the list had. None if they do not fit."""

    def begin(self, depth: int) -> None:
        """Of a trial, which is at that `depth` among the trace's regions."""
        self._depth, self._seen, self._is_steady = depth, list[Any](), self._count is not None
        self._apart: list[tuple[Any, list[Any]]] = []
        """The record and the parts of each item in `_seen`."""
        self._is_nested = False
        """An item has come from a branch or an inner loop."""
        self._has_missed = False
        """An item has not fitted the rows."""
        self._is_marked = self._layout is not None and not self._outside.is_closed(self.items)
        if self._is_marked:  # or a library that reaches the list would take it for a shorter one
            self.items.append(Hidden())
        self._outside.growing[id(self.items)] = self._read

    def end(self) -> None:
        del self._outside.growing[id(self.items)]
        if self._is_marked:
            self.items[:] = [each for each in self.items if type(each) is not Hidden]

    @property
    def cells(self) -> list[Cell]:
        return [self._filled.cell, *(c.rows.cell for c in self._columns)] if self._layout else []

    @property
    def has_arrays(self) -> bool:
        return any(isinstance(leaf, Tracer | Run) for leaf in trees.flatten(self._seen)[0])

    # In a step

    def append(self, item: Any) -> None:
        trace, layout = self._trace, self._layout
        self._is_nested |= len(trace.regions) != self._depth
        self._is_steady &= not self._is_nested
        self._seen.append(item)
        self._apart.append((record_of(item), parts_of(item)))
        if type(item) is list:
            self._outside.frozen.add(trace.here(), Snapshot.of(item))
        if layout is None or not self._holds(layout, item):
            self._has_missed = True
            return
        if layout.each_step:
            position = self._steady_length(len(self._seen) - 1)
            if not layout.is_exact:
                self._check_room(None, [Condition(position, ">=", self._room)])
        else:
            filled = DeviceNumber.of_node(self._filled.node, int, numbers.ROOMY)
            if not self._is_roomy:
                self._check_room((Tracer(filled.node) >= primitives.index(self._room)).node, [])
            position = indices.bound(filled, self._room)
        for column, part in zip(self._columns, parts_of(item)):
            self._write(column.rows, position, part)
        self._filled.cell.write(numbers.index_node(trace, position + 1))

    def _steady_length(self, appended: int) -> Index:
        assert self._layout is not None
        return (self._earlier or 0) + self._counter * self._layout.each_step + appended

    def _check_room(self, flag: Any, conditions: list[Condition]) -> None:
        if not self._is_roomy:
            message = "this list has outgrown the memory that was set aside for it"
            raises = self._trace.check(flag, conditions, MemoryError, message, self._place)
            self._trace.outgrown[raises] = self._place, self._trace.symbols.value(self._room)

    def _write(self, rows: Tracer, position: Index, part: Any) -> None:
        node = operands.implied(operands.as_array(operands.node_of(part)), rows.dtype)
        step = Affine((position, *extents.axis_symbols(rows.ndim - 1)), rows.dims[1:])
        rows.cell.write(step.write(self._trace, rows.cell.node, forms.reshaped(node, step.shape)))
        rows.cell.relate(trials.kin_of(part))  # the list holds the array itself, and no copy

    def _read(self) -> Any:
        """What the code gets for the list."""
        layout = self._layout
        if layout is None:
            seen = [self._blank()] * len(self._seen) if self._is_nested else self._seen
            return GrownList(self.items, [*self._before(), *seen])
        if self._earlier is None:
            raise TraceError("this reads a list that the loop appends to")
        length = self._steady_length(len(self._seen)) if layout.each_step else self._length()
        return GrownList(self.items, [self._run(self._columns, length)])

    def _run(self, columns: list[Column], length: Index) -> Run:
        assert self._layout is not None
        return Run(columns, self._layout.record, length, self._outside.frozen)

    def _blank(self) -> Any:
        """For an item that was made in an inner region. This trial will not be the last."""
        record, leaves = self._form()
        columns = columns_for(record, leaves, 2)
        return Run(columns, record, 2, self._outside.frozen).item(0)

    def _before(self) -> list[Any]:
        if self._outside.is_closed(self.items):
            raise TraceError("this reads a list that the loop appends to")
        return self.items

    def _length(self) -> Index:
        filled = DeviceNumber.of_node(self._filled.node, int, numbers.ROOMY)
        return indices.bound(filled, self._room + 1)

    # Between trials

    def _form(self) -> tuple[Any, tuple[Number | Array, ...]]:
        """The `record` and the `leaves` for the items of this trial."""
        records, parts = zip(*self._apart)
        if len({*zip(records, map(len, parts))}) > 1:
            raise Mismatch("the items that it appends differ in form")
        return records[0], tuple(map(self._joiner.item, zip(*parts)))

    def _holds(self, layout: _Layout, item: Any) -> bool:
        parts = parts_of(item)
        alike = (record_of(item), len(parts)) == (layout.record, len(layout.leaves))
        return alike and all(map(self._joiner.holds, layout.leaves, parts))

    def settle(self, *, guarded: bool) -> bool:
        """Whether the rows were as the trial needed them. If not, it makes new ones."""
        if not self._seen:
            return self._layout is None or self._lay_out(None)
        exact = self._is_steady and not guarded
        layout = _Layout(*self._form(), len(self._seen) * self._is_steady, exact)
        if layout == self._layout and self._has_missed:
            raise Mismatch("the numbers that it appends to a list differ in type")
        return layout == self._layout or self._lay_out(layout)

    def _lay_out(self, layout: _Layout | None) -> bool:
        self._layout, self._earlier = layout, None
        if layout is None:
            return False
        few = not self._outside.is_closed(self.items) and len(self.items) <= _MAX_EARLIER
        if few and all(self._holds(layout, each) for each in self.items):
            self._earlier = len(self.items)
        self._room, self._is_roomy = self._rows_for(layout)
        self._filled = primitives.full((), self._earlier or 0, dtypes.I64)
        self._columns = columns_for(layout.record, layout.leaves, self._room)
        self._repeated = [
            Snapshot.of(e) for e in self.items[: self._earlier or 0] if type(e) is list
        ]
        for k, item in enumerate(self.items[: self._earlier or 0]):
            for column, part in zip(self._columns, parts_of(item)):
                self._write(column.rows, k, part)
        return False

    def _rows_for(self, layout: _Layout) -> tuple[Index, bool]:
        """And whether they are sure to be enough."""
        symbols, earlier = self._trace.symbols, self._earlier or 0
        most = None if self._count is None else symbols.greatest(self._count)
        needed = None if most is None else earlier + layout.each_step * most
        if needed is not None and symbols.value(needed) >= ranges.UNBOUNDED // 2**20:
            needed = None
        if needed is not None and layout.is_exact:
            return (needed if symbols.value(needed) > 1 + earlier else 2 + earlier), True
        sizes = (
            extents.product(each.tensor.shape) * each.tensor.dtype.itemsize
            for each in layout.leaves
        )
        first = min(_FIRST_ROWS, _FIRST_BYTES // max(1, symbols.value(sum(sizes))))
        rows = max(self._outside.experience.rows.get(self._place, first), earlier + 2)
        return symbols.named(rows, "k"), False

    # After the loop

    def run(self) -> Run | None:
        layout, symbols, earlier = self._layout, self._trace.symbols, self._earlier or 0
        if layout is None:
            return None
        if self._is_roomy and self._count is not None:
            steps = self._count
            if symbols.moves(steps):
                steps = symbols.larger(steps, 0)
            length = layout.each_step * (
                steps if symbols.moves(steps) or symbols.value(steps) > 0 else 0
            )
        else:
            filled = DeviceNumber.of_node(self._filled.node, int, numbers.ROOMY)
            length = indices.bound(
                filled - earlier if earlier else filled, self._room - earlier + 1
            )
        for column in self._columns:
            if column.rows.cell.kin:  # one array may be in it twice, so no row can be written to
                column.rows.cell.relate([column.rows.cell])
        self._outside.frozen.add(self._place, *self._repeated)
        run = self._run([c._replace(rows=_after(c.rows, earlier)) for c in self._columns], length)
        if earlier:
            run.earlier = self.items[:earlier]
            run.with_earlier = self._run(self._columns, earlier + length)
        return run


def columns_for(record: Any, leaves: Sequence[Number | Array], *room: Index) -> list[Column]:
    columns = []
    kind: type | None
    for k, leaf in enumerate(leaves):
        if isinstance(leaf, Number):
            weak = leaf.tensor._replace(weak=leaf.kind is not bool)
            dtype, kind = operands.default_dtype(weak), leaf.kind
        else:
            dtype, kind = leaf.dtype, record.kinds[k] if type(record) is Nested else None
        zero = 0.0 if dtypes.is_inexact(dtype) else False
        rows = primitives.full((*room, *leaf.tensor.shape), zero, dtype)
        rows.cell.is_whole = False
        columns.append(Column(rows, kind))
    return columns


def _after(rows: Tracer, skipped: int) -> Tracer:
    first, *others = extents.axis_symbols(rows.ndim)
    return primitives.view(
        rows, (first + skipped, *others), (rows.dims[0] - skipped, *rows.dims[1:])
    )
